// The scheduler's side of a stop: reports the stop to the session, and gives each stopped lane a
// thread.
#pragma once

#include "block.h"

namespace dbgtest {
namespace waves {
namespace {

// The running lane, or null.
Lane *current_lane;

class StopController {
  uint32_t report_count = 0;
  // The lane for which the session last requested a stop. The breakpoint that the lane hit is
  // disabled until the next report.
  const Lane *pending_hit_lane = nullptr;
  Wave *stepping_wave = nullptr;
  unsigned stepping_index = 0;
  bool is_preempted = false;

 public:
  // Returns whether the scheduler must abandon the selected lanes and select a block again, because
  // the session inspected or steps another wave.
  bool must_reschedule() const { return is_preempted; }
  void clear_preemption() { is_preempted = false; }
  bool has_pending_report() const { return pending_hit_lane; }
  const Wave *get_stepping_wave() const { return stepping_wave; }

  // Runs each of `lanes` until the lane is suspended, and records any stop request from the
  // session. Returns early after a lane that needs the scheduler. Returns the last lane's index.
  unsigned run_lanes(Wave &wave, Mask lanes) {
    running_wave = &wave;
    queued_lanes = lanes;
    begin_run(get_next_lane(lanes)).run();
    queued_lanes = 0;
    current_lane = nullptr;
    dbgtest_wave.current = 0;
    finish_run();
    if (dbgtest_wave.stop_lane) {
      dbgtest_wave.stop_lane = 0;
      wave.stop_requested |= get_lane_bit(running_index);
      pending_hit_lane = wave.lanes + running_index;
    }
    return running_index;
  }

  void run_lane(Wave &wave, unsigned index) { run_lanes(wave, get_lane_bit(index)); }

  // A direct switch between lanes is several times faster than two switches through the scheduler,
  // because the processor predicts the returns.
  __attribute__((always_inline)) void *select_next_context(Lane &lane) {
    if (!queued_lanes || lane.fault != Fault::none || dbgtest_wave.stop_lane)
      return lane.get_scheduler_context();
    const unsigned index = get_next_lane(queued_lanes);
    Lane &next = running_wave->lanes[index];
    if (!next.is_fiber()) return lane.get_scheduler_context();
    // The next lane must acquire a stack before a finished lane releases the stack that is in use.
    void *context = next.take_over_from(lane);
    finish_run();
    begin_run(index);
    return context;
  }

  // Stops before `group` runs if the session requested a stop. Returns the lanes that must run
  // first.
  Mask prepare_round(Wave &wave, Mask group) {
    if (dbgtest_wave.inspect) {
      begin_stop();
      end_stop(serve_inspections(nullptr, 0), wave);
      is_preempted = true;
      return 0;
    }
    const bool at_yield_point =
        wave.lanes[get_first_lane(group)].state == Lane::State::at_yield_point;
    const bool has_hit = pending_hit_lane >= wave.lanes &&
                         pending_hit_lane < wave.lanes + warpSize &&
                         group & get_lane_bit(pending_hit_lane - wave.lanes);
    if (pending_hit_lane && !(at_yield_point && has_hit)) {
      // The report must not list the lanes of an instruction step.
      release_non_stepping_threads();
      report_stop();
    }
    if (stepping_wave && !(dbgtest_wave.step && stepping_wave->live & get_lane_bit(stepping_index)))
      end_step();
    if (at_yield_point && !wave.is_reported) {
      // A breakpoint may have been inserted or enabled since a lane was suspended at this address.
      for_each_lane(group, [&](unsigned index) {
        if (wave.lanes[index].report_count_at_suspend == report_count) return;
        wave.lanes[index].rewind();
        run_lane(wave, index);
      });
      if (group & wave.stop_requested || dbgtest_wave.interrupt) stop_wave(wave, group);
    }
    wave.is_reported = is_preempted;
    return stepping_wave == &wave ? group & get_lane_bit(stepping_index) : 0;
  }

  // Ends the lane threads that were kept for an instruction step, except the stepping lane's.
  void release_non_stepping_threads() {
    end_lane_threads(stepping_wave == threaded_wave ? get_lane_bit(stepping_index) : 0);
  }

  void stop_at_fault(Wave &wave, Mask group) {
    Mask started = 0;
    for_each_lane(group & wave.live, [&](unsigned index) {
      if (wave.lanes[index].state != Lane::State::unstarted) started |= get_lane_bit(index);
    });
    stop_wave(wave, started);
  }

  void finish_block(const Block &block) {
    if (stepping_wave && stepping_wave->block == &block) end_step();
  }

  // This order guarantees a report for a request that observed `running` as true.
  void finish_last_grid() {
    dbgtest_wave.running = false;
    if (pending_hit_lane || dbgtest_wave.interrupt || dbgtest_wave.inspect) report_stop();
    dbgtest_wave.interrupt = dbgtest_wave.inspect = 0;
  }

 private:
  // The wave that was last reported, and the lanes of that wave that have a thread.
  Wave *threaded_wave = nullptr;
  Mask threaded_lanes = 0;

  // The state of run_lanes. `queued_lanes` have not run yet.
  Wave *running_wave = nullptr;
  unsigned running_index = 0;
  Mask queued_lanes = 0;

  __attribute__((always_inline)) Lane &begin_run(unsigned index) {
    Lane &lane = running_wave->lanes[index];
    running_index = index;
    queued_lanes &= ~get_lane_bit(index);
    threadIdx = lane.thread;
    dbgtest_wave.current = lane.serial;
    current_lane = &lane;
    return lane;
  }

  __attribute__((always_inline)) void finish_run() {
    Lane &lane = running_wave->lanes[running_index];
    lane.report_count_at_suspend = report_count;
    running_wave->update_lane_masks(running_index);
    if (lane.state == Lane::State::finished && lane.is_fiber()) lane.stack.release();
  }

  void report_stop() {
    dbgtest_wave_stopped();
    finish_report();
  }

  void finish_report() {
    report_count++;
    pending_hit_lane = nullptr;
  }

  void begin_stop() {
    if (stepping_wave) end_step();
    dbgtest_wave.interrupt = dbgtest_wave.step = dbgtest_wave.keep_threads = 0;
  }

  void stop_wave(Wave &wave, Mask group) {
    begin_stop();
    wave.stop_requested &= ~group;
    Wave *last_reported;
    do {
      dbgtest_wave.repeat_report = 0;
      report_wave(wave, group, false);
      last_reported = serve_inspections(&wave, group);
    } while (dbgtest_wave.repeat_report && !dbgtest_wave.step);
    end_stop(last_reported, wave);
  }

  // Starts the step of a lane of `last_reported` if the session requested a step, and returns to
  // the wave that the scheduler had selected.
  void end_stop(Wave *last_reported, Wave &selected) {
    if (dbgtest_wave.step) {
      stepping_wave = last_reported;
      stepping_index = dbgtest_wave.step - 1;
      stepping_wave->stop_requested &= ~threaded_lanes;
      stepping_wave->is_reported = true;
      is_preempted = stepping_wave != &selected;
    }
    if (!dbgtest_wave.keep_threads) release_non_stepping_threads();
    activate_block(*selected.block);
  }

  // Reports each wave that the session requests, and returns the last wave. `stopped_group` has the
  // active lanes of the wave `stopped`, which is null if no wave caused the stop.
  Wave *serve_inspections(Wave *stopped, Mask stopped_group) {
    while (const uint32_t request = dbgtest_wave.inspect) {
      dbgtest_wave.inspect = 0;
      end_lane_threads(0);
      // The first wave replaces a wave that does not exist.
      Wave *requested = nullptr;
      resident_blocks.for_each_live_wave([&](unsigned index, Wave &wave) {
        if (index == 0 || index == request - 1) requested = &wave;
      });
      activate_block(*requested->block);
      report_wave(*requested, requested == stopped ? stopped_group : find_active_lanes(*requested),
                  true);
    }
    return threaded_wave;
  }

  // Returns the lanes of `wave` that run next, after running each unstarted lane into the kernel.
  Mask find_active_lanes(Wave &wave) {
    for_each_lane(wave.live, [&](unsigned index) {
      if (wave.lanes[index].state != Lane::State::unstarted) return;
      run_lane(wave, index);
      // A fault occurs again when the lane is scheduled.
      wave.lanes[index].fault = Fault::none;
    });
    return wave.get_runnable_lanes() ? wave.select_next_group()
                                     : wave.find_rearmost_lanes(wave.live);
  }

  void report_wave(Wave &wave, Mask group, bool is_inspection) {
    end_lane_threads(0);
    activate_block(*wave.block);
    start_lane_threads(wave, group);
    describe_wave(wave);
    dbgtest_wave.is_inspection = is_inspection;
    Lane *faulted = nullptr;
    for_each_lane(group, [&](unsigned index) {
      if (wave.lanes[index].fault != Fault::none) faulted = wave.lanes + index;
    });
    if (faulted) dbgtest_wave.fault = faulted->fault, dbgtest_wave.current = faulted->serial;
    faulted && faulted->has_invalid_pc ? report_invalid_pc(*faulted) : report_stop();
    dbgtest_wave.fault = Fault::none;
    dbgtest_wave.current = dbgtest_wave.is_inspection = 0;
  }

  // Repeats the jump of `lane` on the lane's thread. A debugger unwinds through an invalid address
  // only in a thread's innermost frame.
  void report_invalid_pc(Lane &lane) {
    dbgtest_wave.is_signal_report = true;
    current_lane = &lane;
    lane.run();
    current_lane = nullptr;
    dbgtest_wave.is_signal_report = false;
    finish_report();
  }

  static void describe_wave(const Wave &wave) {
    dbgtest_wave.wave = wave.number;
    dbgtest_wave.wave_size = warpSize;
    dbgtest_wave.blocks = gridDim;
    dbgtest_wave.threads = blockDim;
    dbgtest_wave.block = blockIdx;
    dbgtest_wave.launch_number = wave.block->launch->number;
    dbgtest_wave.wave_count = resident_blocks.for_each_live_wave([&](unsigned index, Wave &other) {
      if (&other == &wave) dbgtest_wave.wave_index = index;
    });
  }

  void start_lane_threads(Wave &wave, Mask group) {
    for_each_lane(group, [&](unsigned index) { wave.lanes[index].start_thread(); });
    for_each_lane(group, [&](unsigned) { lane_suspended.wait(); });
    for_each_lane(group, [&](unsigned index) {
      const Lane &lane = wave.lanes[index];
      dbgtest_wave.lanes[index] = {lane.thread, lane.serial, lane.thread_id};
      dbgtest_address_spaces.stacks[index] = lane.stack.get_range();
    });
    threaded_wave = &wave;
    threaded_lanes = group;
  }

  // Joins the threads before any other lane runs, because debuggers mishandle a stop during thread
  // exits.
  void end_lane_threads(Mask kept) {
    const Mask ended = threaded_lanes & ~kept;
    for_each_lane(threaded_lanes, [&](unsigned index) { dbgtest_wave.lanes[index] = {}; });
    for_each_lane(ended, [&](unsigned index) { threaded_wave->lanes[index].end_thread(); });
    for_each_lane(ended, [&](unsigned index) { threaded_wave->lanes[index].join_thread(); });
    threaded_lanes = 0;
  }

  void end_step() {
    release_non_stepping_threads();
    Lane &lane = stepping_wave->lanes[stepping_index];
    lane.end_thread();
    lane.join_thread();
    stepping_wave = nullptr;
  }
};

}  // namespace
}  // namespace waves
}  // namespace dbgtest
