// The launches that have started, and their resident blocks.
#pragma once

#include <stdlib.h>

#include "wave.h"

namespace dbgtest {
namespace waves {
namespace {

constexpr unsigned min_wave_size = 32;

void *allocate_zeroed(size_t size) {
  void *memory = calloc(size, 1);
  if (!memory) exit_with_error("allocate the state of a block", errno);
  return memory;
}

uint64_t get_volume(Extent extent) { return uint64_t(extent.x) * extent.y * extent.z; }

// A 32-bit `Index` makes the divisions faster.
template <class Index> Extent get_coordinates(Index index, Extent extent) {
  return {unsigned(index % extent.x), unsigned(index / extent.x % extent.y),
          unsigned(index / extent.x / extent.y)};
}

struct Launch {
  Grid grid;
  // The 1-based number of the launch in the device process.
  uint32_t number;
  // The number of blocks that have become resident, that have finished, and that wait at the grid
  // barrier.
  uint64_t admitted_count, finished_count, arrival_count;
  Launch *next;

  uint64_t get_block_count() const { return get_volume(grid.blocks); }
  unsigned get_block_size() const { return get_volume(grid.threads); }

  // Returns the index of the block that becomes resident next. The order is reversed only within
  // groups, so that the same blocks of a large grid run first in both orders.
  uint64_t get_next_block_index() const {
    constexpr uint64_t group_size = 4;
    if (!variation.is_reversed) return admitted_count;
    const uint64_t offset = admitted_count % group_size, start = admitted_count - offset;
    const uint64_t end =
        start + group_size < get_block_count() ? start + group_size : get_block_count();
    return end - 1 - offset;
  }
};

struct Block {
  Launch *launch;
  Extent coordinates;
  Lane *lanes;
  Wave waves[max_block_size / min_wave_size];
  unsigned wave_count;
  BarrierCount pending_barrier, released_barrier;
  // Whether the block's barrier is the grid barrier, and whether all lanes have arrived.
  bool is_grid_barrier, awaits_grid;
  // The runnable block with the lowest ticket runs next.
  uint64_t ticket;
  // The block's shared memory while another block is active. Null until the first switch.
  char *saved_shared;

  Range<Wave> get_waves() { return {waves, waves + wave_count}; }

  bool has_live_lanes() {
    for (const Wave &wave : get_waves()) {
      if (wave.live) return true;
    }
    return false;
  }

  void release_barrier() {
    released_barrier = pending_barrier;
    pending_barrier = {};
    is_grid_barrier = awaits_grid = false;
    for (Wave &wave : get_waves()) wave.at_barrier = 0;
  }

  void save_shared_memory() {
    const Grid &grid = launch->grid;
    const size_t static_size = grid.static_shared.get_size();
    const size_t size = static_size + grid.dynamic_shared.get_size();
    if (!size) return;
    if (!saved_shared) saved_shared = static_cast<char *>(allocate_zeroed(size));
    memcpy(saved_shared, grid.static_shared.first, static_size);
    memcpy(saved_shared + static_size, grid.dynamic_shared.first, size - static_size);
  }

  void restore_shared_memory() const {
    const Grid &grid = launch->grid;
    const size_t static_size = grid.static_shared.get_size();
    if (saved_shared) {
      memcpy(grid.static_shared.first, saved_shared, static_size);
      memcpy(grid.dynamic_shared.first, saved_shared + static_size, grid.dynamic_shared.get_size());
    } else if (variation.has_fill) {
      memset(grid.static_shared.first, variation.fill_byte, static_size);
      memset(grid.dynamic_shared.first, variation.fill_byte, grid.dynamic_shared.get_size());
    }
  }
};

// The block that the built-in variables and the __shared__ variables describe, or null.
Block *active_block;

void activate_block(Block &block) {
  if (active_block == &block) return;
  if (active_block) active_block->save_shared_memory();
  active_block = &block;
  block.restore_shared_memory();
  const Grid &grid = block.launch->grid;
  dbgtest_address_spaces.static_shared = grid.static_shared;
  dbgtest_address_spaces.dynamic_shared = grid.dynamic_shared;
  blockIdx = block.coordinates;
  gridDim = grid.blocks;
  blockDim = grid.threads;
  warpSize = grid.wave_size;
}

// The resident blocks, in order of admission.
class ResidentBlocks {
  Block *blocks[max_resident_blocks] = {};
  unsigned block_count = 0, lane_count = 0;
  uint64_t last_ticket = 0;
  uint32_t last_lane_serial = 0;

 public:
  Range<Block *> get_blocks() { return {blocks, blocks + block_count}; }

  // Makes as many of the remaining blocks of `launch` resident as fit; all or none, if `launch` is
  // cooperative.
  void admit_blocks(Launch &launch) {
    while (const uint64_t remaining_count = launch.get_block_count() - launch.admitted_count) {
      const uint64_t count = launch.grid.is_cooperative ? remaining_count : 1;
      if (block_count + count > max_resident_blocks ||
          lane_count + count * launch.get_block_size() > max_resident_lanes)
        return;
      lane_count += launch.get_block_size();
      blocks[block_count++] = create_block(launch);
    }
  }

  void remove_block(Block &block) {
    unsigned index = 0;
    while (blocks[index] != &block) index++;
    memmove(blocks + index, blocks + index + 1, (--block_count - index) * sizeof *blocks);
    const unsigned size = block.launch->get_block_size();
    lane_count -= size;
    for (unsigned lane = 0; lane < size; lane++) block.lanes[lane].stack.release();
    if (active_block == &block) active_block = nullptr;
    free(block.saved_shared);
    free(&block);
  }

  // Makes every other runnable block run before `block`.
  void defer_block(Block &block) { block.ticket = ++last_ticket; }

  Block *select_next_block() {
    Block *next = nullptr;
    for (Block *block : get_blocks()) {
      if (!block->awaits_grid && (!next || block->ticket < next->ticket)) next = block;
    }
    return next;
  }

  // Calls `action(index, wave)` for each wave with a live lane. Returns the number of such waves.
  template <class Action> unsigned for_each_live_wave(Action action) {
    unsigned count = 0;
    for (Block *block : get_blocks()) {
      for (Wave &wave : block->get_waves()) {
        if (wave.live) action(count++, wave);
      }
    }
    return count;
  }

 private:
  Block *create_block(Launch &launch) {
    const Grid &grid = launch.grid;
    const unsigned size = launch.get_block_size();
    auto *block = static_cast<Block *>(allocate_zeroed(sizeof(Block) + size * sizeof(Lane)));
    block->launch = &launch;
    block->coordinates = get_coordinates(launch.get_next_block_index(), grid.blocks);
    launch.admitted_count++;
    block->lanes = reinterpret_cast<Lane *>(block + 1);
    block->wave_count = (size + grid.wave_size - 1) / grid.wave_size;
    for (unsigned number = 0; number < block->wave_count; number++)
      block->waves[number] = {block, block->lanes + number * grid.wave_size, number};
    for (unsigned index = 0; index < size; index++) {
      // Serial numbers may wrap around, but 0 is reserved for "no lane".
      last_lane_serial += last_lane_serial == UINT32_MAX ? 2 : 1;
      block->lanes[index].serial = last_lane_serial;
      block->lanes[index].thread = get_coordinates(index, grid.threads);
      block->waves[index / grid.wave_size].live |= get_lane_bit(index % grid.wave_size);
    }
    defer_block(*block);
    return block;
  }
} resident_blocks;

}  // namespace
}  // namespace waves
}  // namespace dbgtest
