//! The GPU backend for NVIDIA's cuda-gdb.
//!
//! GPU threads are not GDB threads. Every stop record names a host thread, and describes a GPU stop
//! only if the record also has a `CudaFocus` field or a CUDA exception.

mod dialect;
mod memory;
mod pending_hits;
mod queries;
mod tables;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use dbgtest_core::lane::WaveId;
use dbgtest_core::session::{Result, SessionError, StateError, Step};
use dbgtest_core::stop::{
    BreakpointId, BreakpointLocation, ExecutionContext, Fault, Frame, StopReason, TargetKind,
};

pub(crate) use self::dialect::CudaDialect;
use self::pending_hits::{GpuBreakpoint, PendingBreakpointHits};
use self::tables::{CudaThread, Warp};
use crate::backend::{BackendStop, BackendStopReason, DebuggerBackend, FrameId, ProcessControl};
use crate::gdb::Gdb;
use crate::gdb::driver::get_gpu_core_path;
use crate::gdb::journal::Operation;
use crate::gdb::lanes;
use crate::session::{GpuRunControl, SessionContext, WaitOutcome};
use crate::vendors::nvidia;

/// Runtime and driver functions at whose entry a program may first have a CUDA context.
const CONTEXT_HOOKS: &[&str] = &[
    "cudaMalloc",
    "cudaMemcpy",
    "cudaMemset",
    "cudaLaunchKernel",
    "__cudaLaunchKernel",
    "cudaDeviceSynchronize",
    "cuModuleLoadData",
    "cuModuleGetFunction",
    "cuLaunchKernel",
];

/// The GPU state of one cuda-gdb session.
#[derive(Default)]
struct CudaBackend {
    gpu_breakpoints: HashSet<BreakpointId>,
    pending_hits: PendingBreakpointHits,
    stopped_warp: Option<StoppedWarp>,
    /// The result of the next wait, if that result is known without resuming the program.
    queued_outcome: Option<WaitOutcome>,
    has_gpu_core: bool,
    /// A thread of each warp that has been listed, indexed by [`WaveId`].
    listed_warps: Vec<CudaThread>,
    /// The GPU stop at which each core was saved.
    saved_stops: HashMap<PathBuf, SavedStop>,
}

/// The properties of a GPU stop that a core does not record.
#[derive(Clone)]
struct SavedStop {
    grid_id: String,
    focus: CudaThread,
    has_faulted: bool,
}

/// The warp of the current stop.
struct StoppedWarp {
    context: ExecutionContext,
    focus: CudaThread,
    warp: Warp,
    has_faulted: bool,
}

impl CudaBackend {
    fn get_stopped_warp(&self) -> Result<&StoppedWarp> {
        self.stopped_warp
            .as_ref()
            .ok_or(StateError::NoStoppedWave.into())
    }

    /// Selects `focus` in cuda-gdb and caches the active lanes of that thread's warp.
    fn select_stopped_warp(
        &mut self,
        gdb: &mut Gdb,
        focus: CudaThread,
    ) -> Result<&mut StoppedWarp> {
        let pc = focus.focus_and_get_pc(gdb)?;
        let lanes = &self.cache_focused_warp(gdb, focus)?.warp.wave.lanes;
        let thread = lanes.first().map_or(focus.thread, |lane| lane.thread);
        self.pending_hits
            .mark_reported(pc, CudaThread { thread, ..focus });
        self.stopped_warp
            .as_mut()
            .ok_or(StateError::NoStoppedWave.into())
    }

    /// Makes the warp of `focus`, which must have cuda-gdb's focus, the stopped warp.
    fn cache_focused_warp(&mut self, gdb: &mut Gdb, focus: CudaThread) -> Result<&mut StoppedWarp> {
        let warp = tables::query_focused_warp(gdb, focus)?;
        Ok(self.stopped_warp.insert(StoppedWarp {
            context: gdb.get_selected_lane(),
            focus,
            warp,
            has_faulted: false,
        }))
    }

    /// Classifies `stop` as a host, GPU or internal stop.
    fn handle_stop(
        &mut self,
        context: &mut SessionContext<Gdb>,
        stop: BackendStop,
    ) -> Result<WaitOutcome> {
        self.stopped_warp = None;
        let record = context.backend.last_stop().clone();
        let focus = tables::parse_focus(&record)?;
        let BackendStop::Paused { reason, frame, .. } = &stop else {
            return lanes::classify_stop(context, &self.gpu_breakpoints, TargetKind::Host, stop);
        };
        let signal_meaning = record.get_string("signal-meaning");
        let Some(focus) = focus else {
            // There is no focus if the warp that raised an exception has already exited.
            if let BackendStopReason::Signal(signal) = reason
                && signal.starts_with("CUDA_EXCEPTION")
            {
                let reason = get_exception_reason(signal, signal_meaning);
                let frame = Frame::new(None, None, frame.pc);
                return Ok(WaitOutcome::on_gpu(
                    ExecutionContext::SelectedLane(stop.get_process_id()),
                    reason,
                    frame,
                ));
            }
            return lanes::classify_stop(context, &self.gpu_breakpoints, TargetKind::Host, stop);
        };
        let stopped_warp = self.select_stopped_warp(&mut context.backend, focus)?;
        if let BackendStopReason::Signal(signal) = reason {
            let reason = stopped_warp.record_fault(signal, signal_meaning);
            return Ok(WaitOutcome::on_gpu(
                stopped_warp.context,
                reason,
                frame.clone(),
            ));
        }
        lanes::classify_stop(context, &self.gpu_breakpoints, TargetKind::Gpu, stop)
    }

    /// Steps the reported warps off their breakpoints. Returns whether the program can resume,
    /// which is false if one of the steps caused a stop that is now in `queued_outcome`.
    fn prepare_resume(&mut self, context: &mut SessionContext<Gdb>) -> Result<bool> {
        if let Some(stop) = self
            .pending_hits
            .step_off_breakpoints(&mut context.backend)?
        {
            self.queued_outcome = Some(self.handle_stop(context, stop)?);
            return Ok(false);
        }
        self.clear_stop_state();
        Ok(true)
    }

    /// Returns an id for the warp of `thread`.
    fn register_warp(&mut self, thread: CudaThread) -> WaveId {
        self.listed_warps.push(thread);
        WaveId(self.listed_warps.len() as u64 - 1)
    }

    fn clear_stop_state(&mut self) {
        self.listed_warps.clear();
        self.pending_hits.clear();
        self.stopped_warp = None;
        self.queued_outcome = None;
    }

    /// Opens the core at `path`, which this session saved at `saved_stop`.
    fn open_saved_core(
        &mut self,
        gdb: &mut Gdb,
        path: &Path,
        saved_stop: &SavedStop,
    ) -> Result<WaitOutcome> {
        gdb.read_core(path)?;
        let Some(kernel) = tables::find_kernel(gdb, &saved_stop.grid_id)? else {
            return Err(SessionError::Refused(format!(
                "the core does not contain the stopped kernel, whose grid id is {}",
                saved_stop.grid_id
            )));
        };
        let focus = CudaThread {
            kernel,
            ..saved_stop.focus
        };
        let stopped_warp = self.select_stopped_warp(gdb, focus)?;
        let reason = if saved_stop.has_faulted {
            stopped_warp.record_fault("SIGTRAP", None)
        } else {
            StopReason::Interrupted
        };
        lanes::create_lane_stop(gdb, reason)
    }
}

impl StoppedWarp {
    /// Marks the warp as faulted and returns the stop reason for `signal`. A lane's exception takes
    /// precedence over the stop record's `signal_meaning`.
    fn record_fault(&mut self, signal: &str, signal_meaning: Option<&str>) -> BackendStopReason {
        self.has_faulted = true;
        match self.warp.exceptions.first() {
            Some((_, description)) => get_exception_reason(signal, Some(description)),
            None if signal == "SIGTRAP" => StopReason::Fault(Fault::Trap),
            None => get_exception_reason(signal, signal_meaning),
        }
    }
}

/// Returns the stop reason for `signal`, which represents the exception in `description`.
fn get_exception_reason(signal: &str, description: Option<&str>) -> BackendStopReason {
    let Some(description) = description else {
        return StopReason::Signal(signal.to_owned());
    };
    match nvidia::classify_exception(description) {
        Some(fault) => StopReason::Fault(fault),
        None => StopReason::Signal(format!("{signal} ({description})")),
    }
}

impl GpuRunControl<Gdb> for CudaBackend {
    fn can_interrupt_lane_steps(&self) -> bool {
        true
    }

    fn attach(&mut self, context: &mut SessionContext<Gdb>, pid: u32) -> Result<WaitOutcome> {
        self.pending_hits.clear();
        context.attach_host(pid)?;
        let Some(focus) = tables::query_focus(&mut context.backend)? else {
            return context.create_host_interrupt();
        };
        self.select_stopped_warp(&mut context.backend, focus)?;
        lanes::create_lane_stop(&mut context.backend, StopReason::Interrupted)
    }

    fn insert_breakpoint(
        &mut self,
        context: &mut SessionContext<Gdb>,
        id: BreakpointId,
        location: &BreakpointLocation,
        condition: Option<&str>,
    ) -> Result<()> {
        let target = context.processes.current_id();
        let backend_id = context.insert_breakpoint(id, target, location, condition)?;
        context.backend.mark_gpu_breakpoint(backend_id);
        self.gpu_breakpoints.insert(id);
        self.pending_hits.add_breakpoint(GpuBreakpoint {
            id,
            backend_id,
            condition: condition.map(String::from),
        });
        Ok(())
    }

    fn set_awaiting_target(
        &mut self,
        _: &mut SessionContext<Gdb>,
        _: bool,
    ) -> &'static [&'static str] {
        CONTEXT_HOOKS
    }

    fn handle_breakpoint_deleted(&mut self, id: BreakpointId) {
        self.gpu_breakpoints.remove(&id);
        self.pending_hits.remove_breakpoint(id);
    }

    fn resume(&mut self, context: &mut SessionContext<Gdb>) -> Result<()> {
        if self
            .stopped_warp
            .as_ref()
            .is_some_and(|warp| !warp.has_faulted)
            && let Some(hit) = self.pending_hits.find_next_hit(&mut context.backend)?
        {
            self.select_stopped_warp(&mut context.backend, hit.focus)?;
            let reason = BackendStopReason::BreakpointHit(hit.breakpoints);
            self.queued_outcome = Some(lanes::create_lane_stop(&mut context.backend, reason)?);
            return Ok(());
        }
        if self.prepare_resume(context)? {
            context.backend.resume()?;
        }
        Ok(())
    }

    fn step_host(
        &mut self,
        context: &mut SessionContext<Gdb>,
        frame_id: FrameId,
        step: Step,
    ) -> Result<()> {
        if self.prepare_resume(context)? {
            context.backend.step(frame_id, step)?;
        }
        Ok(())
    }

    fn step_lane(
        &mut self,
        context: &mut SessionContext<Gdb>,
        frame_id: FrameId,
        step: Step,
    ) -> Result<()> {
        self.pending_hits.invalidate_snapshot();
        context.backend.step(frame_id, step)
    }

    fn wait_for_stop(&mut self, context: &mut SessionContext<Gdb>) -> Result<WaitOutcome> {
        if let Some(outcome) = self.queued_outcome.take() {
            return Ok(outcome);
        }
        match context.backend.wait_for_next_stop()? {
            Some(stop) => self.handle_stop(context, stop),
            None => Ok(WaitOutcome::StepAborted),
        }
    }

    fn interrupt(&mut self, context: &mut SessionContext<Gdb>) -> Result<WaitOutcome> {
        if self.queued_outcome.is_none() {
            context.backend.interrupt()?;
        }
        self.wait_for_stop(context)
    }

    fn wait_after_raw_command(&mut self, context: &mut SessionContext<Gdb>) -> Result<WaitOutcome> {
        self.pending_hits.clear();
        self.wait_for_stop(context)
    }

    fn kill(&mut self, context: &mut SessionContext<Gdb>) -> Result<()> {
        self.clear_stop_state();
        if self.has_gpu_core {
            self.has_gpu_core = false;
            context.backend.record(Operation::CloseGpuCore);
            context.backend.execute_mi_command("-target-detach")?;
            return Ok(());
        }
        context.backend.kill(context.processes.current_id())
    }

    fn save_core(&mut self, context: &mut SessionContext<Gdb>, path: &Path) -> Result<()> {
        self.saved_stops.remove(path);
        if let Some(warp) = &self.stopped_warp {
            let saved_stop = SavedStop {
                grid_id: tables::get_grid_id(&mut context.backend, warp.focus.kernel)?,
                focus: warp.focus,
                has_faulted: warp.has_faulted,
            };
            self.saved_stops.insert(path.to_owned(), saved_stop);
        }
        let target = context.processes.current_id();
        let response = context.backend.generate_core(target, path)?.into_result()?;
        // cuda-gdb reports a failure to write the GPU core only as a warning.
        if self.stopped_warp.is_some() && !get_gpu_core_path(path).exists() {
            return Err(SessionError::Refused(format!(
                "cuda-gdb wrote no GPU core: {}",
                response.combined_output.trim()
            )));
        }
        Ok(())
    }

    fn open_core(&mut self, context: &mut SessionContext<Gdb>, path: &Path) -> Result<WaitOutcome> {
        let gdb = &mut *context.backend;
        if let Some(saved_stop) = self.saved_stops.get(path).cloned() {
            return self.open_saved_core(gdb, path, &saved_stop);
        }
        if !nvidia::is_gpu_core(path) {
            return Ok(WaitOutcome::Stop(gdb.open_core(path)?));
        }
        gdb.open_gpu_core("cudacore", path)?;
        self.has_gpu_core = true;
        let Some(focus) = tables::query_focus(gdb)? else {
            return Err(SessionError::Launch(format!(
                "no kernel is running in {}",
                path.display()
            )));
        };
        let stopped_warp = self.select_stopped_warp(gdb, focus)?;
        lanes::create_lane_stop(gdb, stopped_warp.record_fault("SIGTRAP", None))
    }
}

#[cfg(test)]
mod tests;
