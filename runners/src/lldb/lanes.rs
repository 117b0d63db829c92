//! Groups the threads of a GPU plugin's target into waves, and classifies GPU exceptions.
//!
//! A plugin either puts a thread's coordinates in the thread name, or reports each thread's wave id
//! and lane index.

use dbgtest_core::lane::{Grid, Lane};
use dbgtest_core::session::{Result, SessionError};
use dbgtest_core::stop::Fault;
use serde::Deserialize;

use super::dialect::ThreadCoordinates;
use crate::vendors::{LLDB_DIALECTS, faults, locate_lane};

/// The bridge's description of a thread in a GPU target.
#[derive(Debug, Deserialize)]
pub(crate) struct GpuThread {
    pub number: u64,
    name: Option<String>,
    /// Distinguishes the threads of concurrent kernel launches, which can have equal coordinates.
    #[serde(rename = "launch")]
    launch_id: Option<String>,
    #[serde(rename = "simd")]
    pub wave_id: Option<u64>,
    /// The thread's index in the wave, if the plugin reports the index.
    pub lane_index: Option<u32>,
    /// Whether the wave's execution mask includes the thread, if the plugin reports the mask.
    #[serde(rename = "active")]
    is_active: Option<bool>,
    pub pc: u64,
    /// Whether `pc` is the address of an enabled breakpoint.
    #[serde(default)]
    pub is_at_breakpoint: bool,
}

/// The thread of a lane that is active at the wave's stop.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct LaneThread {
    pub thread_number: u64,
    /// The lane's coordinates, if the coordinates are known.
    pub lane: Option<Lane>,
}

/// The threads of one wave.
#[derive(Debug)]
pub(crate) struct WaveThreads {
    pub thread_numbers: Vec<u64>,
    /// The lanes that are active at the stop, sorted by coordinates.
    pub active_lanes: Vec<LaneThread>,
    /// False if the plugin does not report wave membership, so that only one thread is known.
    pub is_complete: bool,
    pub grid: Option<Grid>,
    pub launch_id: Option<u64>,
    /// The lane count of a full wave, or `None` until the active lanes have coordinates.
    pub size: Option<u32>,
}

/// Returns whether `name` is the name of a plugin's placeholder thread.
pub(crate) fn is_placeholder_thread(name: Option<&str>) -> bool {
    let name = name.unwrap_or_default();
    LLDB_DIALECTS
        .iter()
        .any(|dialect| name.ends_with(dialect.get_placeholder_thread_name()))
}

impl GpuThread {
    pub(crate) fn is_active_lane(&self) -> bool {
        self.is_active != Some(false) && !is_placeholder_thread(self.name.as_deref())
    }

    pub(crate) fn has_coordinates(&self) -> bool {
        self.parse_coordinates().is_some()
    }

    fn parse_coordinates(&self) -> Option<ThreadCoordinates> {
        let name = self.name.as_deref()?;
        LLDB_DIALECTS
            .iter()
            .find_map(|dialect| dialect.parse_thread_name(name))
    }

    /// Returns the lane whose coordinates are in the thread name, and the size of the lane's wave.
    fn parse_lane(&self, grid: Option<Grid>) -> Option<(Lane, u32)> {
        let ThreadCoordinates {
            block,
            thread,
            wave_size,
        } = self.parse_coordinates()?;
        Some((
            locate_lane(block, thread, grid?.threads, wave_size)?,
            wave_size,
        ))
    }
}

impl LaneThread {
    /// Returns the lane's index in the wave. `threads` are all threads of the target.
    pub(crate) fn find_index(self, threads: &[GpuThread]) -> Option<u32> {
        match self.lane {
            Some(lane) => Some(lane.index),
            None => {
                threads
                    .iter()
                    .find(|thread| thread.number == self.thread_number)?
                    .lane_index
            }
        }
    }
}

impl WaveThreads {
    /// Fails unless the plugin reports wave membership.
    pub(crate) fn require_complete(&self) -> Result<()> {
        if !self.is_complete {
            return Err(SessionError::Refused(
                "LLDB's plugin does not report which threads belong to a wave".into(),
            ));
        }
        Ok(())
    }

    /// Selects from `threads` the wave of `stopped_thread`, whose launch has the dimensions `grid`.
    pub(crate) fn from_thread(
        threads: &[GpuThread],
        stopped_thread: &GpuThread,
        grid: Option<Grid>,
    ) -> Self {
        let mut wave = Self {
            thread_numbers: Vec::new(),
            active_lanes: Vec::new(),
            is_complete: true,
            grid,
            launch_id: None,
            size: None,
        };
        if let Some((stopped_lane, wave_size)) = stopped_thread.parse_lane(grid) {
            wave.size = Some(wave_size);
            for thread in threads {
                if thread.launch_id == stopped_thread.launch_id
                    && let Some((lane, _)) = thread.parse_lane(grid)
                    && lane.block == stopped_lane.block
                    && lane.wave == stopped_lane.wave
                {
                    wave.add_thread(thread, Some(lane), stopped_thread.pc);
                }
            }
            wave.active_lanes
                .sort_by_key(|lane_thread| lane_thread.lane);
        } else if stopped_thread.wave_id.is_some() {
            for thread in threads {
                if thread.wave_id == stopped_thread.wave_id {
                    wave.add_thread(thread, None, stopped_thread.pc);
                }
            }
        } else {
            wave.is_complete = false;
            wave.add_thread(stopped_thread, None, stopped_thread.pc);
        }
        wave
    }

    fn add_thread(&mut self, thread: &GpuThread, lane: Option<Lane>, stop_pc: u64) {
        self.thread_numbers.push(thread.number);
        if thread.is_active_lane() && thread.pc == stop_pc {
            self.active_lanes.push(LaneThread {
                thread_number: thread.number,
                lane,
            });
        }
    }

    pub(crate) fn find_active_lane(&self, thread_number: u64) -> Option<LaneThread> {
        self.active_lanes
            .iter()
            .copied()
            .find(|lane_thread| lane_thread.thread_number == thread_number)
    }
}

/// Classifies a plugin's exception description, or a signal name.
pub(crate) fn classify_fault(description: &str) -> Option<Fault> {
    let uppercase = description.to_uppercase();
    let mut tokens = uppercase.split(|character: char| !character.is_ascii_alphanumeric());
    if let Some(fault) = tokens.find_map(faults::classify_signal) {
        return Some(fault);
    }
    LLDB_DIALECTS
        .iter()
        .find_map(|dialect| dialect.classify_exception(description))
}

#[cfg(test)]
mod tests {
    use dbgtest_core::lane::Coordinates;

    use super::*;

    /// Two blocks of 12 by 4 threads.
    const GRID: Grid = Grid {
        blocks: Coordinates { x: 2, y: 1, z: 1 },
        threads: Coordinates { x: 12, y: 4, z: 1 },
    };

    /// Creates a thread in a sequence of launches of [`GRID`]. Odd and even threads have diverged.
    fn create_thread(number: u64) -> GpuThread {
        let block_index = number / 48 % 2;
        let x = number % 12;
        let y = number % 48 / 12;
        GpuThread {
            number,
            name: Some(format!(
                "blockIdx(x={block_index} y=0 z=0) threadIdx(x={x} y={y} z=0)"
            )),
            launch_id: Some((number / 96).to_string()),
            wave_id: None,
            lane_index: None,
            is_active: None,
            pc: number % 2,
            is_at_breakpoint: false,
        }
    }

    #[test]
    fn warp_is_selected_by_launch_block_and_linear_thread_index() {
        let threads: Vec<_> = (0..192).rev().map(create_thread).collect();
        let wave = WaveThreads::from_thread(&threads, &create_thread(48 + 40), Some(GRID));
        assert_eq!(wave.thread_numbers.len(), 16);
        assert_eq!(wave.active_lanes.len(), 8);
        let lane = Lane {
            block: Coordinates { x: 1, y: 0, z: 0 },
            thread: Coordinates { x: 8, y: 2, z: 0 },
            wave: 1,
            index: 0,
        };
        assert_eq!(
            wave.active_lanes[0],
            LaneThread {
                thread_number: 80,
                lane: Some(lane)
            }
        );
    }

    #[test]
    fn exited_lanes_do_not_change_other_lane_indices() {
        let threads: Vec<_> = (0..48)
            .filter(|number| number % 12 < 4)
            .map(create_thread)
            .collect();
        let wave = WaveThreads::from_thread(&threads, &create_thread(38), Some(GRID));
        let indices: Vec<_> = wave
            .active_lanes
            .iter()
            .map(|lane_thread| lane_thread.lane.unwrap())
            .map(|lane| (lane.wave, lane.index))
            .collect();
        assert_eq!(indices, [(1, 4), (1, 6)]);
        assert!(!WaveThreads::from_thread(&threads, &create_thread(38), None).is_complete);
    }

    #[test]
    fn classify_fault_recognizes_nvidia_and_amd_descriptions() {
        for (description, expected) in [
            (
                "CUDA Exception(6): Warp - Misaligned address",
                Some(Fault::Misaligned),
            ),
            (
                "CUDA Exception: Warp Illegal Instruction",
                Some(Fault::IllegalInstruction),
            ),
            (
                "CUDA Exception(14): Warp - Illegal address",
                Some(Fault::Memory),
            ),
            ("CUDA Exception(20): Warp Tensor Memory Leak", None),
            ("Memory access violation", Some(Fault::Memory)),
            ("CUDA Exception: Warp Assert", Some(Fault::Assert)),
            ("Assert trap", Some(Fault::Trap)),
            ("Illegal instruction", Some(Fault::IllegalInstruction)),
            ("Trap instruction", Some(Fault::Trap)),
            ("Integer divide by zero", Some(Fault::Arithmetic)),
            ("Hardware fatal halt", None),
        ] {
            assert_eq!(classify_fault(description), expected, "{description}");
        }
    }
}
