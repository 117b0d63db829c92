//! Run control of a GPU plugin's target: filters repeated stop reasons, steps lanes, and resumes
//! waves from breakpoints.
//!
//! AMD's plugin writes GPU memory with ptrace, which fails while the host runs. LLDB writes memory
//! to insert, remove or step over a breakpoint, even after a resume request has returned. The host
//! therefore stays stopped during a lane step, and is resumed only when no wave is at a breakpoint.
//! For the same reason dbgtest evaluates the breakpoint conditions of an AMD GPU: after a false
//! condition, LLDB would step over the breakpoint while the host runs.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use dbgtest_core::session::{Result, SessionError, StateError, Step};
use dbgtest_core::stop::{TargetId, ThreadId};

use super::dialect::Dialect;
use super::driver::{Lldb, get_innermost_frame_id};
use super::lanes::GpuThread;
use super::messages::{StopReason, ThreadStop};
use super::requests::Request;
use super::run_state::PendingEvent;
use crate::backend::{
    BackendBreakpointId, BackendStopReason, DebuggerBackend, FrameId, INITIAL_TARGET,
};

/// A stepping wave is considered blocked or terminated after this time without an event.
const STEP_TIMEOUT: Duration = Duration::from_secs(5);
/// The timeout for a plugin to stop the GPU target after an interrupt.
pub(crate) const INTERRUPT_TIMEOUT: Duration = Duration::from_secs(10);
/// The timeout for NVIDIA's plugin to attach to the driver while the host runs.
const ATTACH_TIMEOUT: Duration = Duration::from_secs(15);

pub(crate) const INTERRUPT_HELP: &str = "older revisions of LLDB's GPU plugins ignore \
     interrupts, which LLDB requires to stop a running GPU target or to change the target's \
     breakpoints";

/// The run control state of a GPU plugin's target.
#[derive(Debug, Default)]
pub(crate) struct GpuRunState {
    pub stop_count: u64,
    /// Whether LLDB lost the connection to the GPU target.
    pub is_disconnected: bool,
    /// The pc of each thread whose stop reason has been handled and whose wave has not been resumed
    /// since. The plugins repeat such a stop reason at later stops.
    handled_stop_pcs: HashMap<u64, u64>,
    step: Option<LaneStep>,
    /// The hits of other waves during an exclusive step, which are queued again after the step.
    deferred_hits: Vec<(ThreadId, Vec<BackendBreakpointId>)>,
    /// The breakpoints of deferred hits whose waves moved before the hit was reported.
    pub missed_hits: Vec<BackendBreakpointId>,
    /// Whether the last exclusive step timed out, so that the next step must resume all waves.
    was_step_blocked: bool,
}

#[derive(Debug)]
struct LaneStep {
    thread: ThreadId,
    wave_threads: Vec<u64>,
    /// Whether the other waves stay stopped, and their hits do not end the step.
    is_exclusive: bool,
    /// Whether the step ended at a breakpoint that LLDB reports only when the wave next executes.
    is_before_hit: bool,
}

impl GpuRunState {
    /// Records the pc of `stop`. Returns false if `stop` repeats an earlier stop reason, or is a
    /// breakpoint hit of an inactive lane.
    fn record_if_new(&mut self, stop: &ThreadStop) -> bool {
        let Some(lane) = &stop.lane else { return true };
        match stop.reason {
            StopReason::Breakpoint if !lane.is_at_breakpoint || lane.is_active == Some(false) => {
                false
            }
            StopReason::Breakpoint | StopReason::Signal | StopReason::Exception => {
                self.handled_stop_pcs.insert(stop.thread, lane.pc) != Some(lane.pc)
            }
            _ => true,
        }
    }
}

impl Lldb {
    /// Returns whether the device's memory is accessible only while the host is stopped.
    pub(crate) fn has_host_dependent_gpu(&self) -> bool {
        self.dialect.is_some_and(Dialect::requires_stopped_host)
    }

    /// Returns whether `target` is a GPU whose memory is accessible only while the host is stopped.
    pub(crate) fn requires_stopped_host(&self, target: TargetId) -> bool {
        self.has_host_dependent_gpu() && self.run_state.is_live_gpu(target)
    }

    /// Stops the host if access to `target` requires a stopped host.
    pub(crate) fn stop_host_if_required(&mut self, target: TargetId) -> Result<()> {
        if self.requires_stopped_host(target) {
            self.ensure_stopped(INITIAL_TARGET)?;
        }
        Ok(())
    }

    /// Returns whether LLDB may still write GPU memory, which requires a stopped host.
    pub(crate) fn must_keep_host_stopped(&self) -> bool {
        let Some(gpu_target) = self.run_state.get_gpu_target() else {
            return false;
        };
        self.requires_stopped_host(gpu_target)
            && (!self.run_state.is_running(gpu_target) || self.run_state.gpu.step.is_some())
    }

    pub(crate) fn list_gpu_threads(&mut self, gpu_target: TargetId) -> Result<Vec<GpuThread>> {
        self.execute_in_process(gpu_target, |target| Request::GpuThreads { target })
    }

    /// Queues the new stop reasons among `stops`, which belong to one stop of `gpu_target`.
    pub(crate) fn queue_gpu_stops(
        &mut self,
        gpu_target: TargetId,
        mut stops: Vec<ThreadStop>,
    ) -> Result<()> {
        self.run_state.gpu.stop_count += 1;
        stops.retain(|stop| self.run_state.gpu.record_if_new(stop));
        if stops.iter().any(|stop| stop.reason != StopReason::Other) {
            self.stop_host_if_required(gpu_target)?;
        }
        if !self.run_state.has_process(gpu_target) {
            return Ok(());
        }
        for stop in stops {
            let thread = ThreadId {
                target: gpu_target,
                number: stop.thread,
            };
            let is_step_end = matches!(stop.reason, StopReason::Stepped | StopReason::Trace);
            let queue_length = self.run_state.pending_events.len();
            self.queue_stop(gpu_target, stop)?;
            if is_step_end
                && let Some(step) = &mut self.run_state.gpu.step
                && step.thread == thread
            {
                step.is_before_hit = self.run_state.pending_events.len() == queue_length;
            }
        }
        if let Some(LaneStep {
            thread,
            is_exclusive: true,
            ..
        }) = self.run_state.gpu.step
            && self.run_state.has_pending_stop(gpu_target)
            && self.is_thread_alive(thread)?
        {
            self.defer_other_hits();
        }
        Ok(())
    }

    fn is_thread_alive(&mut self, thread: ThreadId) -> Result<bool> {
        match self.list_frames(thread.into(), 1) {
            Ok(_) => Ok(true),
            Err(SessionError::Refused(_)) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Moves the pending hits of all waves except the stepping wave to the deferred hits.
    fn defer_other_hits(&mut self) {
        let Some(step) = &self.run_state.gpu.step else {
            return;
        };
        for event in std::mem::take(&mut self.run_state.pending_events) {
            match event {
                PendingEvent::Stop(thread, BackendStopReason::BreakpointHit(hit_ids))
                    if thread.target == step.thread.target
                        && !step.wave_threads.contains(&thread.number) =>
                {
                    self.run_state.gpu.deferred_hits.push((thread, hit_ids));
                }
                event => self.run_state.pending_events.push_back(event),
            }
        }
    }

    /// Queues the deferred hits whose waves have not moved. NVIDIA's plugin resumes every warp
    /// during a step.
    fn restore_deferred_hits(&mut self, gpu_target: TargetId) -> Result<()> {
        let hits = std::mem::take(&mut self.run_state.gpu.deferred_hits);
        if hits.is_empty() || !self.run_state.has_process(gpu_target) {
            return Ok(());
        }
        let mut unmoved_threads = HashSet::new();
        if !self.run_state.is_running(gpu_target) {
            for thread in self.list_gpu_threads(gpu_target)? {
                if self.run_state.gpu.handled_stop_pcs.get(&thread.number) == Some(&thread.pc) {
                    unmoved_threads.insert(thread.number);
                }
            }
        }
        // Only a thread's latest hit can be at the thread's current pc.
        let mut restored_events = Vec::new();
        for (thread, hit_ids) in hits.into_iter().rev() {
            if unmoved_threads.remove(&thread.number) {
                restored_events.push(PendingEvent::Stop(
                    thread,
                    BackendStopReason::BreakpointHit(hit_ids),
                ));
            } else {
                self.run_state.gpu.missed_hits.extend(hit_ids);
            }
        }
        self.run_state
            .pending_events
            .extend(restored_events.into_iter().rev());
        Ok(())
    }

    /// Fails if an existing breakpoint had a hit that can no longer be reported.
    pub(crate) fn check_missed_hits(&self) -> Result<()> {
        if self.run_state.gpu.missed_hits.is_empty() {
            return Ok(());
        }
        Err(SessionError::InvalidRequest(
            "LLDB's GPU plugin ran other waves past a breakpoint during a step, so the \
             breakpoint hits cannot be reported; delete the breakpoint before continuing"
                .into(),
        ))
    }

    /// Starts a step of the lane of `frame_id`, whose wave consists of `wave_threads`.
    pub(crate) fn start_lane_step(
        &mut self,
        frame_id: FrameId,
        step: Step,
        wave_threads: &[u64],
    ) -> Result<()> {
        let thread = frame_id
            .context
            .as_thread()
            .ok_or(StateError::NoStoppedWave)?;
        self.require_stopped_process(thread.target)?;
        self.prepare_to_resume()?;
        let was_blocked = std::mem::take(&mut self.run_state.gpu.was_step_blocked);
        // Without a breakpoint, the other waves cannot end the step.
        let is_exclusive = !was_blocked && self.stoppoints.has_stoppoints(thread.target);
        self.run_state.gpu.step = Some(LaneStep {
            thread,
            wave_threads: wave_threads.to_vec(),
            is_exclusive,
            is_before_hit: false,
        });
        if is_exclusive {
            self.defer_other_hits();
        }
        // Any other pending event ends the step before the step starts.
        if !self.run_state.pending_events.is_empty() {
            return self.end_lane_step();
        }
        if let Err(error) = self.request_lane_step(frame_id, step) {
            self.end_lane_step()?;
            return Err(error);
        }
        self.resume_targets()
    }

    fn request_lane_step(&mut self, frame_id: FrameId, step: Step) -> Result<()> {
        let gpu_state = &mut self.run_state.gpu;
        let Some(lane_step) = &gpu_state.step else {
            return Ok(());
        };
        let is_exclusive = lane_step.is_exclusive;
        gpu_state
            .handled_stop_pcs
            .retain(|number, _| is_exclusive && !lane_step.wave_threads.contains(number));
        self.request_step(frame_id, step, is_exclusive)
    }

    fn end_lane_step(&mut self) -> Result<()> {
        match self.run_state.gpu.step.take() {
            Some(step) => self.restore_deferred_hits(step.thread.target),
            None => Ok(()),
        }
    }

    /// Waits until the current lane step ends or times out. Returns true if the step was
    /// interrupted and must be restarted.
    ///
    /// A step times out if the wave waits at a barrier, waits for the host in `printf`, or has
    /// terminated, which no plugin reports. The host and the other waves are then resumed.
    pub(crate) fn wait_for_lane_step(&mut self) -> Result<bool> {
        let Some(LaneStep {
            thread,
            is_exclusive,
            ..
        }) = self.run_state.gpu.step
        else {
            return Ok(false);
        };
        // NVIDIA's plugin keeps neither the host nor other warps stopped, and needs no timeout.
        let timeout = if self.requires_stopped_host(thread.target) {
            Some(STEP_TIMEOUT)
        } else {
            None
        };
        let is_blocked = !self.wait_for_pending_event(timeout)? && is_exclusive;
        if is_blocked {
            self.ensure_stopped(thread.target)?;
        }
        self.end_lane_step()?;
        if !is_blocked || !self.run_state.pending_events.is_empty() {
            return Ok(false);
        }
        self.discard_step()?;
        self.run_state.gpu.was_step_blocked = self.is_thread_alive(thread)?;
        Ok(self.run_state.gpu.was_step_blocked)
    }

    /// Resumes `gpu_target`, unless stepping a wave over a breakpoint produces a stop to report.
    pub(crate) fn resume_gpu(&mut self, gpu_target: TargetId) -> Result<()> {
        if let Some(step) = &mut self.run_state.gpu.step {
            // The step's thread plan is complete, so a resume would run every wave.
            if std::mem::take(&mut step.is_before_hit) {
                let frame_id = get_innermost_frame_id(step.thread);
                return self.request_lane_step(frame_id, Step::Instruction);
            }
            return self.resume_target(gpu_target);
        }
        if self.requires_stopped_host(gpu_target) && self.stoppoints.has_stoppoints(gpu_target) {
            self.step_waves_over_breakpoints(gpu_target)?;
        }
        if !self.run_state.is_awaiting_resume(gpu_target)
            || self.run_state.has_pending_stop(gpu_target)
        {
            return Ok(());
        }
        self.run_state.gpu.handled_stop_pcs.clear();
        self.resume_target(gpu_target)
    }

    /// Steps each wave that is at a breakpoint by one instruction, until a wave reports a stop.
    fn step_waves_over_breakpoints(&mut self, gpu_target: TargetId) -> Result<()> {
        let mut stepped_waves = HashSet::new();
        loop {
            let mut threads = self.list_gpu_threads(gpu_target)?;
            // The step of an inactive lane does not end until the lane becomes active.
            threads.sort_by_key(|thread| !thread.is_active_lane());
            let stepped_count = stepped_waves.len();
            for lane in threads.iter().filter(|thread| thread.is_at_breakpoint) {
                if !stepped_waves.insert((lane.wave_id.unwrap_or(lane.number), lane.pc)) {
                    continue;
                }
                self.step_wave_instruction(gpu_target, lane, &threads)?;
                if !self.run_state.has_process(gpu_target)
                    || self.run_state.has_pending_stop(gpu_target)
                {
                    return Ok(());
                }
            }
            if stepped_waves.len() == stepped_count {
                return Ok(());
            }
        }
    }

    /// Steps only the wave of `lane` by one instruction. `threads` are all threads of `target`.
    fn step_wave_instruction(
        &mut self,
        target: TargetId,
        lane: &GpuThread,
        threads: &[GpuThread],
    ) -> Result<()> {
        for thread in threads {
            let is_same_wave = lane.wave_id.is_some() && thread.wave_id == lane.wave_id;
            if is_same_wave || thread.number == lane.number {
                self.run_state.gpu.handled_stop_pcs.remove(&thread.number);
            }
        }
        let frame_id = get_innermost_frame_id(ThreadId {
            target,
            number: lane.number,
        });
        self.request_step(frame_id, Step::Instruction, true)?;
        if !self.wait_until_stopped(target, Some(STEP_TIMEOUT))? {
            self.ensure_stopped(target)?;
        }
        self.discard_step()
    }

    /// Runs the host until NVIDIA's plugin has attached to the driver and stopped the GPU target,
    /// or until the host stops.
    pub(crate) fn wait_for_gpu_attach(&mut self) -> Result<()> {
        let deadline = self.connection.deadline.with_timeout(ATTACH_TIMEOUT);
        self.prepare_to_resume()?;
        while self.run_state.gpu.stop_count == 0 && self.run_state.pending_events.is_empty() {
            self.resume_targets()?;
            let Some(event) = self
                .connection
                .wait_for_event(Some(deadline.get_remaining_time()))?
            else {
                break;
            };
            self.handle_event(event)?;
        }
        self.ensure_stopped(INITIAL_TARGET)
    }

    /// Fails if LLDB has lost the connection to the GPU target. Must not be called while the host
    /// may be exiting.
    pub(crate) fn check_gpu_connection(&mut self) -> Result<()> {
        if self.run_state.gpu.is_disconnected {
            return Err(self.connection.record_crash(&format!(
                "LLDB lost the connection to the GPU target: {INTERRUPT_HELP}"
            )));
        }
        Ok(())
    }
}
