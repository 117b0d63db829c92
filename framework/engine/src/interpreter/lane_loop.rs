//! Executes lane loops. Each GPU stop reports the active lanes of one wave, and waves arrive in any
//! order.

use std::collections::HashSet;

use dbgtest_core::event::{Stage, Verdict};
use dbgtest_core::lane::{Coordinates, Grid, Lane, Wave};
use dbgtest_core::session::Focus;
use dbgtest_core::stop::{BreakpointLocation, TargetKind};
use dbgtest_script::{Bounds, LaneLoop, LiveStatement, Statement, Xfail};

use super::Interpreter;
use super::failure::{StatementResult, create_failure};
use super::lane_count::PendingLaneCount;
use super::lane_report::LaneLoopResults;
use super::sample::{LaneSample, count_grid_lanes};

/// The statistics of one lane loop.
#[derive(Debug, Default)]
pub(super) struct LaneLoopStats {
    /// The number of lanes on which the body ran.
    pub(super) lane_count: usize,
    /// The number of waves on which the body ran.
    pub(super) wave_count: usize,
    /// Whether all expected lanes arrived.
    pub(super) is_complete: bool,
}

/// Returns whether `lanes`, given as blocks and threads, include every lane of `grid`.
fn is_whole_launch(lanes: &HashSet<(Coordinates, Coordinates)>, grid: &Grid) -> bool {
    let is_within = |point: Coordinates, dimensions: Coordinates| {
        point.x < dimensions.x && point.y < dimensions.y && point.z < dimensions.z
    };
    let grid_lanes = lanes.iter().filter(|(block, thread)| {
        is_within(*block, grid.blocks) && is_within(*thread, grid.threads)
    });
    grid_lanes.count() == count_grid_lanes(grid)
}

impl Interpreter<'_, '_> {
    pub(super) fn execute_lane_loop(
        &mut self,
        lane_loop: &LaneLoop,
        statement: &Statement<LiveStatement>,
    ) -> StatementResult<()> {
        self.last_lane_loop = LaneLoopStats::default();
        let expected_count = self
            .variables
            .evaluate_integer(&lane_loop.lane_count, Bounds::LANE_COUNT)?;
        let mut results = LaneLoopResults::new(expected_count);
        let loop_result = self.visit_lanes(lane_loop, &statement.xfails, &mut results);
        let mut visited_waves = HashSet::new();
        for result in &results.lane_results {
            visited_waves.insert((result.lane.block, result.lane.wave));
        }
        self.last_lane_loop = LaneLoopStats {
            lane_count: results.lane_results.len(),
            wave_count: visited_waves.len(),
            is_complete: loop_result.is_ok(),
        };
        match loop_result {
            Ok(()) => results.into_result(),
            Err(cause) => Err(results.into_aborted_outcome(*cause, statement.span).into()),
        }
    }

    /// Runs the program until the expected number of lanes has arrived, and executes the loop body
    /// on each selected lane.
    fn visit_lanes(
        &mut self,
        lane_loop: &LaneLoop,
        xfails: &[Xfail],
        results: &mut LaneLoopResults,
    ) -> StatementResult<()> {
        let expected_count = results.expected_count;
        let sample_size = match &lane_loop.sample_size {
            Some(size) => {
                let bounds = Bounds::for_sample_size(expected_count as i128);
                Some(self.variables.evaluate_integer(size, bounds)?)
            }
            None => None,
        };
        let location = self.resolve_location(&lane_loop.location)?;
        let mut should_resume = !self.has_uncounted_wave_at(&location);
        let breakpoint = self.insert_breakpoint(TargetKind::Gpu, location, None)?;
        let mut sample = None;
        let mut grid = None;
        let mut launch_id = None;
        while results.arrived_lanes.len() < expected_count {
            if should_resume {
                self.run_to_breakpoint(&breakpoint)?;
            }
            should_resume = true;
            let wave = self.take_stopped_wave()?;
            grid = wave.grid;
            launch_id = wave.launch_id;
            if let Some(grid) = grid {
                results.launch_shape.get_or_insert((grid, wave.size));
            }
            results.validate_lane_count(&wave.lanes)?;
            if let Some(sample_size) = sample_size
                && sample.is_none()
            {
                sample = Some(LaneSample::new(sample_size, expected_count, &wave));
            }
            for lane in wave.lanes {
                let arrival_index = results.arrived_lanes.len();
                if !results.arrived_lanes.insert((lane.block, lane.thread)) {
                    continue;
                }
                if let Some(sample) = &mut sample
                    && !sample.select_lane(&lane, arrival_index, expected_count - arrival_index)
                {
                    continue;
                }
                self.visit_lane(lane, &lane_loop.body, results)?;
            }
        }
        if grid.is_some_and(|grid| is_whole_launch(&results.arrived_lanes, &grid)) {
            return self.delete_breakpoint(breakpoint.id);
        }
        self.pending_lane_counts.push(PendingLaneCount {
            location: breakpoint.location,
            breakpoint_id: Some(breakpoint.id),
            expected_count,
            arrived_lanes: results.arrived_lanes.clone(),
            grid,
            launch_id,
            span: Some(lane_loop.lane_count.span),
            xfails: xfails.to_vec(),
        });
        Ok(())
    }

    fn has_uncounted_wave_at(&self, location: &BreakpointLocation) -> bool {
        let Some(wave) = &self.uncounted_wave else {
            return false;
        };
        match location {
            BreakpointLocation::Line(line) => self.source_map.is_frame_at_line(&wave.frame, line),
            BreakpointLocation::Function(function) => {
                wave.entered_function.as_ref() == Some(function)
            }
        }
    }

    /// Returns the stopped wave, and marks the wave as counted.
    fn take_stopped_wave(&mut self) -> StatementResult<Wave> {
        self.uncounted_wave = None;
        match self.get_stopped_wave()? {
            Some(wave) if !wave.lanes.is_empty() => Ok(wave),
            _ => {
                let message = "the GPU stopped, but the debugger reports no active lane";
                Err(create_failure(Stage::Target, message).into())
            }
        }
    }

    /// Executes `body` with the focus on `lane`. A failed check is recorded in `results`, and any
    /// other failure aborts the loop.
    fn visit_lane(
        &mut self,
        lane: Lane,
        body: &[Statement<LiveStatement>],
        results: &mut LaneLoopResults,
    ) -> StatementResult<()> {
        self.context
            .launch
            .transcript
            .record_message(&lane.to_string());
        let is_lowest_lane = results.is_below_failed_lanes(&lane);
        self.should_diagnose = is_lowest_lane;
        self.visited_lane = Some(lane);
        let result = self
            .set_focus(Focus::Lane(lane))
            .and_then(|()| self.execute_block(body));
        self.should_diagnose = true;
        self.visited_lane = None;
        match result {
            Ok(_) => results.record_pass(lane),
            Err(failure) if failure.verdict != Verdict::Fail => {
                return Err(failure.with_note("on", lane).into());
            }
            Err(mut failure) => {
                if is_lowest_lane {
                    failure.replay = Some(self.session.create_replay());
                }
                results.record_failure(lane, *failure);
            }
        }
        Ok(())
    }
}
