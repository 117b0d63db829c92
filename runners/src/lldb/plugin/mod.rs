//! The GPU backend for LLDB's GPU plugins, which present a GPU as a second target with one
//! thread per lane.
//!
//! The GPU target can appear at any time, with any index and triple. dbgtest identifies the GPU
//! target as the target that LLDB created without a request.

mod queries;

use std::collections::BTreeSet;
use std::path::Path;

use dbgtest_core::lane::{Grid, Lane, WaveId};
use dbgtest_core::session::{Result, SessionError, StateError, Step};
use dbgtest_core::stop::{BreakpointId, BreakpointLocation, ExecutionContext, TargetId, ThreadId};

use crate::backend::{
    BackendStop, BackendStopReason, DebuggerBackend, FrameId, LaunchInfo, ProcessControl,
};
use crate::lldb::capabilities::GPU_CORE_UNSUPPORTED;
use crate::lldb::driver::{Lldb, get_innermost_frame_id};
use crate::lldb::lanes::{GpuThread, LaneThread, WaveThreads};
use crate::lldb::messages::ProcessStop;
use crate::lldb::requests::Request;
use crate::lldb::run_state::ProcessState;
use crate::lldb::stopped_wave::StoppedWave;
use crate::session::{
    GpuRunControl, SessionContext, WaitOutcome, create_unknown_wave_error, get_innermost_frame,
};

#[derive(Default)]
pub(crate) struct LldbGpuPlugin {
    /// The GPU threads at one stop, shared by all waves that are reported from that stop.
    cached_threads: Vec<GpuThread>,
    /// The target and stop id for which `cached_threads` is valid.
    cache_key: Option<(TargetId, u64)>,
    stopped_wave: Option<StoppedWave>,
}

fn require_coordinates(lane_thread: LaneThread) -> Result<Lane> {
    lane_thread.lane.ok_or_else(|| {
        SessionError::Refused("LLDB's plugin does not report a lane's grid coordinates".into())
    })
}

/// Returns the live GPU target. Queries the target list, because the event for a new target may not
/// have arrived yet.
fn query_gpu_target(lldb: &mut Lldb) -> Result<Option<TargetId>> {
    let live_targets = lldb.list_targets()?;
    match lldb.find_gpu_target()? {
        Some(id) if live_targets.iter().any(|target| target.id == id) => Ok(Some(id)),
        _ => Ok(None),
    }
}

impl LldbGpuPlugin {
    fn get_stopped_wave(&self) -> Result<&StoppedWave> {
        Ok(self
            .stopped_wave
            .as_ref()
            .ok_or(StateError::NoStoppedWave)?)
    }

    /// Returns the stopped wave, after computing any missing lane coordinates.
    fn locate_stopped_wave(&mut self, lldb: &mut Lldb) -> Result<&mut StoppedWave> {
        let stopped = self
            .stopped_wave
            .as_mut()
            .ok_or(StateError::NoStoppedWave)?;
        stopped.compute_coordinates(lldb, &self.cached_threads)?;
        Ok(stopped)
    }

    fn get_threads(&mut self, lldb: &mut Lldb, gpu_target: TargetId) -> Result<&[GpuThread]> {
        lldb.require_stopped_process(gpu_target)?;
        let process = lldb.run_state.processes.get(&gpu_target.0);
        let cache_key = process.map(|process| (gpu_target, process.stop_id));
        if self.cache_key != cache_key {
            self.cached_threads = lldb.list_gpu_threads(gpu_target)?;
            self.cache_key = cache_key;
        }
        Ok(&self.cached_threads)
    }

    /// Returns the wave that contains the thread `thread_id`.
    fn find_wave(&mut self, lldb: &mut Lldb, thread_id: ThreadId) -> Result<WaveThreads> {
        let threads = self.get_threads(lldb, thread_id.target)?;
        let Some(thread) = threads
            .iter()
            .find(|thread| thread.number == thread_id.number)
        else {
            return Err(SessionError::Refused(format!(
                "LLDB's thread list does not contain the stopped GPU thread {}",
                thread_id.number
            )));
        };
        let mut grid = None;
        if thread.has_coordinates()
            && let (Some(blocks), Some(threads)) = lldb
                .execute_in_frame(get_innermost_frame_id(thread_id), |scope| {
                    Request::LaunchShape { scope }
                })?
        {
            grid = Some(Grid { blocks, threads });
        }
        Ok(WaveThreads::from_thread(threads, thread, grid))
    }

    /// Lists the waves of the GPU target. A wave's id is the thread number of an active lane.
    fn list_waves(&mut self, lldb: &mut Lldb) -> Result<Vec<WaveId>> {
        // A plugin does not stop the GPU when the host stops.
        let target = match lldb.find_gpu_target()? {
            Some(target) if !lldb.run_state.is_running(target) => target,
            _ => return Ok(Vec::new()),
        };
        let mut unvisited: BTreeSet<_> = self
            .get_threads(lldb, target)?
            .iter()
            .filter(|thread| thread.is_active_lane())
            .map(|thread| thread.number)
            .collect();
        let mut ids = Vec::new();
        while let Some(number) = unvisited.pop_first() {
            let wave = self.find_wave(lldb, ThreadId { target, number })?;
            wave.require_complete()?;
            for thread_number in &wave.thread_numbers {
                unvisited.remove(thread_number);
            }
            ids.push(WaveId(number));
        }
        Ok(ids)
    }

    /// Makes the wave `id` the stopped wave, and preserves the fault of the stop.
    fn select_wave(&mut self, lldb: &mut Lldb, id: WaveId) -> Result<()> {
        let target = lldb.find_gpu_target()?.ok_or(StateError::NoStoppedWave)?;
        let wave = self.find_wave(
            lldb,
            ThreadId {
                target,
                number: id.0,
            },
        )?;
        let focused_lane = *wave
            .active_lanes
            .first()
            .ok_or_else(|| create_unknown_wave_error(id))?;
        let (fault, fault_candidates) = match self.stopped_wave.take() {
            Some(previous) => (previous.fault, previous.fault_candidates),
            None => (None, Vec::new()),
        };
        self.stopped_wave = Some(StoppedWave {
            target,
            wave,
            focused_lane,
            fault,
            fault_candidates,
        });
        Ok(())
    }

    /// Makes `wave` the stopped wave. Returns `None` if `stops` contains nothing to report.
    fn select_stopped_wave(
        &mut self,
        lldb: &mut Lldb,
        target: TargetId,
        wave: WaveThreads,
        stops: Vec<(u64, BackendStopReason)>,
    ) -> Result<Option<WaitOutcome>> {
        let Some((stopped, reason)) = StoppedWave::from_stops(lldb, target, wave, stops)? else {
            return Ok(None);
        };
        let thread = stopped.get_focused_thread();
        self.stopped_wave = Some(stopped);
        let frame = get_innermost_frame(lldb, thread.into())?;
        Ok(Some(WaitOutcome::on_gpu(thread.into(), reason, frame)))
    }

    /// Selects a wave after an interrupt, attach or core load: the wave of the first active lane in
    /// `signals`, or otherwise the wave of any active lane.
    fn select_any_wave(
        &mut self,
        lldb: &mut Lldb,
        target: TargetId,
        mut signals: Vec<(u64, BackendStopReason)>,
    ) -> Result<Option<WaitOutcome>> {
        let active_threads: Vec<_> = self
            .get_threads(lldb, target)?
            .iter()
            .filter(|thread| thread.is_active_lane())
            .map(|thread| thread.number)
            .collect();
        let Some(&first_thread) = active_threads.first() else {
            return Ok(None);
        };
        signals.retain(|(number, _)| active_threads.contains(number));
        signals.push((first_thread, BackendStopReason::Interrupted));
        let wave = self.find_wave(
            lldb,
            ThreadId {
                target,
                number: signals[0].0,
            },
        )?;
        self.select_stopped_wave(lldb, target, wave, signals)
    }
}

impl GpuRunControl<Lldb> for LldbGpuPlugin {
    fn can_interrupt_lane_steps(&self) -> bool {
        true
    }

    fn launch(
        &mut self,
        context: &mut SessionContext<Lldb>,
        launch_info: &LaunchInfo,
    ) -> Result<()> {
        if let Some(dialect) = context.backend.dialect {
            dialect.prepare_launch(&mut context.backend)?;
        }
        context
            .backend
            .launch(context.processes.current_id(), launch_info)
    }

    fn insert_breakpoint(
        &mut self,
        context: &mut SessionContext<Lldb>,
        id: BreakpointId,
        location: &BreakpointLocation,
        condition: Option<&str>,
    ) -> Result<()> {
        let gpu_target = context.backend.find_gpu_target()?;
        let backend_id = context
            .backend
            .add_breakpoint(gpu_target, location, condition)?;
        context.breakpoints.insert(backend_id, id);
        Ok(())
    }

    fn set_awaiting_target(
        &mut self,
        context: &mut SessionContext<Lldb>,
        is_awaiting: bool,
    ) -> &'static [&'static str] {
        context.backend.is_awaiting_gpu_target = is_awaiting;
        &[]
    }

    fn step_lane(
        &mut self,
        context: &mut SessionContext<Lldb>,
        frame_id: FrameId,
        step: Step,
    ) -> Result<()> {
        let wave_threads = &self.get_stopped_wave()?.wave.thread_numbers;
        context
            .backend
            .start_lane_step(frame_id, step, wave_threads)
    }

    fn wait_for_stop(&mut self, context: &mut SessionContext<Lldb>) -> Result<WaitOutcome> {
        let lldb = &mut *context.backend;
        if lldb.wait_for_lane_step()? {
            return Ok(WaitOutcome::InternalStop);
        }
        self.stopped_wave = None;
        loop {
            let (thread, reason) = match lldb.wait_for_stop()? {
                BackendStop::Paused {
                    context: ExecutionContext::Thread(thread),
                    reason,
                    ..
                } if !context.processes.contains(thread.target) => (thread, reason),
                host_stop => return Ok(WaitOutcome::Stop(host_stop)),
            };
            let wave = self.find_wave(lldb, thread)?;
            // The stops of other waves stay queued.
            let mut stops = lldb
                .run_state
                .take_stops(thread.target, &wave.thread_numbers);
            stops.insert(0, (thread.number, reason));
            if let Some(outcome) = self.select_stopped_wave(lldb, thread.target, wave, stops)? {
                return Ok(outcome);
            }
            lldb.run_state
                .set_state(thread.target, ProcessState::AwaitingResume);
        }
    }

    fn interrupt(&mut self, context: &mut SessionContext<Lldb>) -> Result<WaitOutcome> {
        context.backend.interrupt()?;
        let outcome = self.wait_for_stop(context)?;
        if let Some(gpu_target) = context.backend.find_gpu_target()?
            && outcome.is_host_interrupt()
            && let Some(gpu_outcome) =
                self.select_any_wave(&mut context.backend, gpu_target, Vec::new())?
        {
            return Ok(gpu_outcome);
        }
        Ok(outcome)
    }

    fn attach(&mut self, context: &mut SessionContext<Lldb>, pid: u32) -> Result<WaitOutcome> {
        context.attach_host(pid)?;
        let host = context.processes.current_id();
        let lldb = &mut *context.backend;
        if query_gpu_target(lldb)?.is_none() {
            if let Some(symbol) = lldb.dialect.and_then(|dialect| dialect.get_driver_symbol()) {
                match lldb.get_symbol_address(host, symbol) {
                    Ok(_) => lldb.wait_for_gpu_attach()?,
                    Err(SessionError::Refused(_)) => {}
                    Err(error) => return Err(error),
                }
            }
            if !lldb.run_state.has_process(host) || lldb.run_state.has_pending_stop(host) {
                return self.wait_for_stop(context);
            }
        }
        if let Some(gpu_target) = query_gpu_target(lldb)? {
            lldb.ensure_stopped(gpu_target)?;
            // The plugin reports the attach as a stop reason of each thread.
            lldb.run_state.discard_stops(gpu_target);
            if let Some(outcome) = self.select_any_wave(lldb, gpu_target, Vec::new())? {
                return Ok(outcome);
            }
        }
        context.create_host_interrupt()
    }

    fn detach(&mut self, context: &mut SessionContext<Lldb>) -> Result<()> {
        let host = context.processes.current_id();
        // NVIDIA's plugin runs the driver's cleanup only if the host is stopped.
        context.backend.ensure_stopped(host)?;
        if let Some(gpu_target) = context.backend.find_gpu_target()? {
            context.backend.detach(gpu_target)?;
        }
        context.backend.detach(host)
    }

    fn kill(&mut self, context: &mut SessionContext<Lldb>) -> Result<()> {
        // A plugin rejects a kill request, and the GPU process ends with the host. A GPU target
        // that remains afterwards is a core file.
        context.backend.kill(context.processes.current_id())?;
        if let Some(core_target) = context.backend.find_gpu_target()? {
            context.backend.kill(core_target)?;
        }
        Ok(())
    }

    fn open_core(
        &mut self,
        context: &mut SessionContext<Lldb>,
        path: &Path,
    ) -> Result<WaitOutcome> {
        let lldb = &mut *context.backend;
        let core_stop = lldb.open_core(path)?;
        let Some(gpu_target) = query_gpu_target(lldb)? else {
            return Ok(WaitOutcome::Stop(core_stop));
        };
        let gpu_stop: ProcessStop =
            lldb.execute_in_process(gpu_target, |target| Request::LastStop { target })?;
        if let Some(outcome) = self.select_any_wave(lldb, gpu_target, gpu_stop.into_signals())? {
            return Ok(outcome);
        }
        if context.processes.contains(core_stop.get_process_id()) {
            return Ok(WaitOutcome::Stop(core_stop));
        }
        Err(SessionError::Launch(format!(
            "no kernel is running in {}",
            path.display()
        )))
    }

    fn save_core(&mut self, _: &mut SessionContext<Lldb>, _: &Path) -> Result<()> {
        Err(SessionError::Refused(GPU_CORE_UNSUPPORTED.into()))
    }
}
