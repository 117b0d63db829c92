// The lanes of a wave, and the selection of the lanes that run in the next round.
#pragma once

#include "lane.h"

namespace dbgtest {
namespace waves {
namespace {

// A bit mask of a wave's lanes.
using Mask = uint64_t;

constexpr Mask get_lane_bit(unsigned index) { return Mask(1) << index; }
unsigned get_first_lane(Mask lanes) { return __builtin_ctzll(lanes); }

// Returns the lane among `lanes` that runs first.
inline __attribute__((always_inline)) unsigned get_next_lane(Mask lanes) {
  return variation.is_reversed ? 63 - __builtin_clzll(lanes) : get_first_lane(lanes);
}

// Returns the lanes that run after lane `index`.
Mask get_lanes_after(unsigned index) {
  return variation.is_reversed ? get_lane_bit(index) - 1 : ~Mask(1) << index;
}

template <class Action>
inline __attribute__((always_inline)) void for_each_lane(Mask lanes, Action action) {
  for (; lanes; lanes &= lanes - 1) action(get_first_lane(lanes));
}

struct Block;

struct Wave {
  Block *block;
  Lane *lanes;
  unsigned number;
  Mask live, at_barrier, at_exchange;
  // The lanes that stop the wave when they are next scheduled.
  Mask stop_requested;
  // The lanes that were last detected spinning, and the lanes that run only after all other lanes.
  Mask spinning, deprioritized;
  // The number of consecutive rounds in which a ready lane was not selected.
  unsigned divergent_round_count;
  // Whether the session has seen the lanes of the next round at their current position.
  bool is_reported;

  Mask get_runnable_lanes() const { return live & ~at_barrier; }

  // Updates the masks from the state of lane `index`.
  __attribute__((always_inline)) void update_lane_masks(unsigned index) {
    const Lane::State state = lanes[index].state;
    at_exchange &= ~get_lane_bit(index);
    if (state == Lane::State::at_exchange) at_exchange |= get_lane_bit(index);
    if (state == Lane::State::at_barrier) at_barrier |= get_lane_bit(index);
    if (state == Lane::State::finished) live &= ~get_lane_bit(index);
  }

  // Returns the lanes of the next round, which share a position or participate in one exchange.
  Mask select_next_group() {
    Mask ready = get_runnable_lanes() & ~find_lanes_awaiting_members();
    // The missing members are at a barrier or in another exchange, and will never arrive.
    if (!ready) ready = get_runnable_lanes();
    if (!(ready & ~deprioritized)) deprioritized = 0;

    Mask group = find_rearmost_lanes(ready & ~deprioritized);
    for (Mask remaining = group & at_exchange; remaining;) {
      const Mask member_mask = lanes[get_first_lane(remaining)].member_mask,
                 arrived_lanes = find_exchanging_lanes(member_mask);
      if (member_mask) group |= arrived_lanes;
      remaining &= ~arrived_lanes;
    }
    divergent_round_count = group == ready ? 0 : divergent_round_count + 1;
    return group;
  }

  // Returns the lanes among `candidates` that have the lowest position.
  Mask find_rearmost_lanes(Mask candidates) const {
    Mask group = 0;
    uint64_t min_position = UINT64_MAX;
    for_each_lane(candidates, [&](unsigned index) {
      if (lanes[index].position < min_position) min_position = lanes[index].position, group = 0;
      if (lanes[index].position == min_position) group |= get_lane_bit(index);
    });
    return group;
  }

 private:
  Mask find_exchanging_lanes(Mask member_mask) const {
    Mask found = 0;
    for_each_lane(at_exchange, [&](unsigned index) {
      found |= lanes[index].member_mask == member_mask ? get_lane_bit(index) : 0;
    });
    return found;
  }

  Mask find_lanes_awaiting_members() const {
    Mask waiting = 0;
    for (Mask remaining = at_exchange; remaining;) {
      const Mask member_mask = lanes[get_first_lane(remaining)].member_mask,
                 arrived_lanes = find_exchanging_lanes(member_mask);
      if (member_mask & live & ~arrived_lanes) waiting |= arrived_lanes;
      remaining &= ~arrived_lanes;
    }
    return waiting;
  }
};

// Detects a spin-wait: a lane returns to a yield point with unchanged registers and stack.
class SpinDetector {
  static constexpr unsigned rounds_between_samples = 64;
  // Some spin-waits do modify state, such as an iteration count, so divergence also has a limit.
  static constexpr unsigned max_divergent_rounds = 1 << 16;

  unsigned rounds = 0, interval = rounds_between_samples;
  const Lane *sampled = nullptr;
  uint64_t position = 0, fingerprint = 0;

 public:
  bool is_spinning(const Wave &wave, const Lane &leader) {
    if (leader.state != Lane::State::at_yield_point) return false;
    if (sampled == &leader && position == leader.position) {
      sampled = nullptr;
      return fingerprint == leader.compute_fingerprint() ||
             wave.divergent_round_count > max_divergent_rounds;
    }
    if (++rounds == interval) {
      interval *= 2;
      sampled = &leader;
      position = leader.position;
      fingerprint = leader.compute_fingerprint();
    }
    return false;
  }
};

}  // namespace
}  // namespace waves
}  // namespace dbgtest
