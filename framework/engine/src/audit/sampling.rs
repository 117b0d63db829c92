//! Selects the lanes and the hits that an audit reads. The selection is equal in every run.

use std::collections::HashMap;
use std::fmt;

use dbgtest_core::lane::{Coordinates, Grid, Lane};

/// The number of hits of one line that are read on one thread or lane.
pub(super) const MAX_HIT_COUNT: u32 = 32;
/// The number of hits of one line that are read on each lane of even the largest sample.
const MIN_HIT_COUNT: u32 = 2;
/// The number of reads of one line that the sampled lanes of a launch share.
const READS_PER_LINE: u64 = 512;
/// The number of lanes up to which every lane of a launch is read.
const MAX_LANE_COUNT: u64 = 256;
/// The number of blocks, from the first, that contain the sample of a larger launch.
const MAX_BLOCK_COUNT: u64 = 4;

/// The host's main thread, or the lanes that have the same coordinates in any launch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum ThreadKey {
    Host,
    Lane {
        block: Coordinates,
        thread: Coordinates,
    },
}

impl From<Lane> for ThreadKey {
    fn from(Lane { block, thread, .. }: Lane) -> Self {
        Self::Lane { block, thread }
    }
}

impl fmt::Display for ThreadKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host => formatter.write_str("the host"),
            Self::Lane { block, thread } => write!(formatter, "block{block} thread{thread}"),
        }
    }
}

/// The hit limit of each sampled lane. The first reference run selects the lanes, because only the
/// CPU device is certain to report the dimensions of a launch.
#[derive(Default)]
pub(super) struct LaneSample {
    hit_limits: HashMap<ThreadKey, u32>,
    /// The number of lanes in the largest launch that had a stop.
    pub max_launch_size: u64,
}

impl LaneSample {
    /// Adds `lane` to the sample if the sample of the launch `grid` contains `lane`.
    pub fn add_lane(&mut self, lane: Lane, grid: Grid) {
        let block_size = count_points(grid.threads);
        let launch_size = count_lanes(grid);
        self.max_launch_size = self.max_launch_size.max(launch_size);
        let block_index = flatten_coordinates(lane.block, grid.blocks);
        let mut sample_size = launch_size;
        if launch_size > MAX_LANE_COUNT {
            let candidate_count = block_size * count_points(grid.blocks).min(MAX_BLOCK_COUNT);
            // An odd stride selects both even and odd lanes.
            let stride = candidate_count.div_ceil(MAX_LANE_COUNT) | 1;
            let thread_index = flatten_coordinates(lane.thread, grid.threads);
            let is_selected = (block_index * block_size + thread_index).is_multiple_of(stride)
                || [0, block_size - 1].contains(&thread_index);
            if block_index >= MAX_BLOCK_COUNT || !is_selected {
                return;
            }
            sample_size = candidate_count / stride;
        }
        let hit_count = (READS_PER_LINE / sample_size.max(1)) as u32;
        let hit_limit = self.hit_limits.entry(lane.into()).or_default();
        *hit_limit = hit_count
            .clamp(MIN_HIT_COUNT, MAX_HIT_COUNT)
            .max(*hit_limit);
    }

    /// Returns the number of hits of each line to read on `thread`, or `None` if `thread` is not in
    /// the sample.
    pub fn get_hit_limit(&self, thread: ThreadKey) -> Option<u32> {
        match thread {
            ThreadKey::Host => Some(MAX_HIT_COUNT),
            ThreadKey::Lane { .. } => self.hit_limits.get(&thread).copied(),
        }
    }

    pub fn count_sampled_lanes(&self) -> usize {
        self.hit_limits.len()
    }

    /// Returns the lowest hit limit of any sampled thread or lane.
    pub fn get_min_hit_limit(&self) -> u32 {
        let hit_limits = self.hit_limits.values().copied();
        hit_limits.min().unwrap_or(MAX_HIT_COUNT)
    }
}

/// Returns the number of lanes in the launch `grid`.
pub(super) fn count_lanes(grid: Grid) -> u64 {
    count_points(grid.blocks).saturating_mul(count_points(grid.threads))
}

fn count_points(size: Coordinates) -> u64 {
    (u64::from(size.x) * u64::from(size.y)).saturating_mul(size.z.into())
}

fn flatten_coordinates(point: Coordinates, size: Coordinates) -> u64 {
    let row_index = u64::from(point.z) * u64::from(size.y) + u64::from(point.y);
    row_index * u64::from(size.x) + u64::from(point.x)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample_launch(block_count: u32, block_size: u32) -> LaneSample {
        let create_point = |x| Coordinates { x, y: 0, z: 0 };
        let create_size = |x| Coordinates { x, y: 1, z: 1 };
        let grid = Grid {
            blocks: create_size(block_count),
            threads: create_size(block_size),
        };
        let mut sample = LaneSample::default();
        for index in 0..block_count * block_size {
            let lane = Lane {
                block: create_point(index / block_size),
                thread: create_point(index % block_size),
                wave: 0,
                index: 0,
            };
            sample.add_lane(lane, grid);
        }
        sample
    }

    #[test]
    fn small_launch_is_read_whole_and_large_launch_is_bounded() {
        for (block_count, block_size, lane_count, hit_limit) in [
            (1, 4, 4, 32),
            (2, 32, 64, 8),
            (256, 1, 256, 2),
            (100, 64, 256, 2),
            (100, 1024, 248, 2),
        ] {
            let sample = sample_launch(block_count, block_size);
            assert_eq!(sample.count_sampled_lanes(), lane_count);
            assert_eq!(sample.get_min_hit_limit(), hit_limit);
        }
    }
}
