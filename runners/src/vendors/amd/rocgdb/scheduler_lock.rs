//! Keeps the other waves stopped during a step, because a hit in any wave would abort the step.
//!
//! A wave that runs alone deadlocks at a barrier. An internal breakpoint therefore stops the wave
//! on entry to the barrier function, and the step out of that function resumes all waves.

use dbgtest_core::session::{Result, Step};
use dbgtest_core::stop::{BreakpointLocation, TargetId};

use super::waves::WaveThread;
use crate::backend::{BackendBreakpointId, BackendStopReason, DebuggerBackend};
use crate::gdb::Gdb;
use crate::gdb::journal::Operation;

const BARRIER_FUNCTION: &str = "__syncthreads";

/// The state of GDB's `scheduler-locking` for a lane step.
#[derive(Default)]
pub(super) enum SchedulerLock {
    #[default]
    Unlocked,
    Locked {
        /// The internal breakpoint on [`BARRIER_FUNCTION`], if the step can execute calls.
        barrier_breakpoint: Option<BackendBreakpointId>,
    },
    /// The wave has entered a barrier, so the next step must resume all waves.
    AtBarrier,
}

impl SchedulerLock {
    /// Locks the scheduler to `wave` for `step`, unless `wave` is at a barrier.
    pub fn acquire_for_step(
        &mut self,
        gdb: &mut Gdb,
        host_target: TargetId,
        wave: &WaveThread,
        step: Step,
    ) -> Result<()> {
        if matches!(std::mem::take(self), Self::AtBarrier) {
            return Ok(());
        }
        let mut barrier_breakpoint = None;
        if matches!(step, Step::Over | Step::Out) {
            let location = BreakpointLocation::Function(BARRIER_FUNCTION.into());
            let condition = format!("$_gthread == {}", wave.number);
            barrier_breakpoint =
                Some(gdb.insert_breakpoint(host_target, &location, Some(&condition))?);
        }
        *self = Self::Locked { barrier_breakpoint };
        // The mode `step` resumes all threads if the wave exits, but does not apply to `finish`.
        let mode = if step == Step::Out { "on" } else { "step" };
        set_locking_mode(gdb, Some(mode))
    }

    /// Unlocks the scheduler. Returns whether `stop_reason` is a hit of only the barrier
    /// breakpoint.
    pub fn release_after_step(
        &mut self,
        gdb: &mut Gdb,
        stop_reason: Option<&BackendStopReason>,
    ) -> Result<bool> {
        let Self::Locked { barrier_breakpoint } = std::mem::take(self) else {
            return Ok(false);
        };
        set_locking_mode(gdb, None)?;
        let Some(breakpoint) = barrier_breakpoint else {
            return Ok(false);
        };
        gdb.delete_breakpoint(breakpoint)?;
        let is_at_barrier =
            stop_reason == Some(&BackendStopReason::BreakpointHit(vec![breakpoint]));
        if is_at_barrier {
            *self = Self::AtBarrier;
        }
        Ok(is_at_barrier)
    }
}

/// Overrides `scheduler-locking` with `mode`, or removes the override if `mode` is `None`.
fn set_locking_mode(gdb: &mut Gdb, mode: Option<&str>) -> Result<()> {
    let effective_mode = gdb.override_locking(mode)?;
    gdb.record(Operation::Set(&format!(
        "scheduler-locking {effective_mode}"
    )));
    Ok(())
}
