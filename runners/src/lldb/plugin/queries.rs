//! Answers the session's queries about the waves, lanes and memory of a plugin's target.

use super::{LldbGpuPlugin, query_gpu_target, require_coordinates};
use crate::backend::{DebuggerBackend, FrameId, MemoryLocation};
use crate::lldb::driver::Lldb;
use crate::session::{
    GpuBackend, MemoryRequest, SessionContext, create_inactive_index_error,
    create_inactive_lane_error,
};
use crate::vendors::faults;
use dbgtest_core::arch::Arch;
use dbgtest_core::lane::{Lane, Wave, WaveId};
use dbgtest_core::session::{
    GpuTarget, MAX_FRAME_COUNT, Result, SessionError, StateError, TargetOrigin,
};
use dbgtest_core::stop::Frame;

impl GpuBackend<Lldb> for LldbGpuPlugin {
    fn get_target(&mut self, context: &mut SessionContext<Lldb>) -> Result<Option<GpuTarget>> {
        let Some(gpu_target) = query_gpu_target(&mut context.backend)? else {
            return Ok(None);
        };
        let triple = context.backend.get_triple(gpu_target)?;
        let arch = match Arch::from_triple(&triple) {
            Some(arch) => arch.into(),
            // A triple without an architecture must not equal the device's architecture.
            None => triple,
        };
        Ok(Some(GpuTarget {
            arch,
            origin: TargetOrigin::Created,
        }))
    }

    fn get_wave(&mut self, context: &mut SessionContext<Lldb>) -> Result<Wave> {
        let wave = &self.locate_stopped_wave(&mut context.backend)?.wave;
        let lanes = wave
            .active_lanes
            .iter()
            .copied()
            .map(require_coordinates)
            .collect::<Result<_>>()?;
        let Some(size) = wave.size else {
            return Err(SessionError::Refused(
                "LLDB's plugin does not report the wave size".into(),
            ));
        };
        Ok(Wave {
            lanes,
            size,
            grid: wave.grid,
            launch_id: wave.launch_id,
        })
    }

    fn count_active_lanes(&mut self, _: &mut SessionContext<Lldb>) -> Result<usize> {
        let wave = &self.get_stopped_wave()?.wave;
        wave.require_complete()?;
        Ok(wave.active_lanes.len())
    }

    fn get_focused_lane(&mut self, context: &mut SessionContext<Lldb>) -> Result<Lane> {
        require_coordinates(self.locate_stopped_wave(&mut context.backend)?.focused_lane)
    }

    fn focus_lane(&mut self, context: &mut SessionContext<Lldb>, lane: Lane) -> Result<()> {
        let stopped = self.locate_stopped_wave(&mut context.backend)?;
        stopped.focused_lane = *stopped
            .wave
            .active_lanes
            .iter()
            .find(|lane_thread| lane_thread.lane == Some(lane))
            .ok_or_else(|| create_inactive_lane_error(lane))?;
        Ok(())
    }

    fn list_stopped_waves(&mut self, context: &mut SessionContext<Lldb>) -> Result<Vec<WaveId>> {
        self.list_waves(&mut context.backend)
    }

    fn focus_wave(&mut self, context: &mut SessionContext<Lldb>, wave: WaveId) -> Result<()> {
        self.select_wave(&mut context.backend, wave)
    }

    fn focus_lane_index(&mut self, _: &mut SessionContext<Lldb>, index: u32) -> Result<()> {
        let stopped = self
            .stopped_wave
            .as_mut()
            .ok_or(StateError::NoStoppedWave)?;
        stopped.focused_lane = *stopped
            .wave
            .active_lanes
            .iter()
            .find(|lane| lane.find_index(&self.cached_threads) == Some(index))
            .ok_or_else(|| create_inactive_index_error(index))?;
        Ok(())
    }

    fn get_lane_position(&mut self, _: &mut SessionContext<Lldb>) -> Result<(WaveId, u32)> {
        let lane = self.get_stopped_wave()?.focused_lane;
        match lane.find_index(&self.cached_threads) {
            Some(index) => Ok((WaveId(lane.thread_number), index)),
            None => Err(SessionError::Refused(
                "LLDB's plugin does not report a lane's index".into(),
            )),
        }
    }

    fn get_faulting_lane(&mut self, context: &mut SessionContext<Lldb>) -> Result<Lane> {
        let stopped = self.locate_stopped_wave(&mut context.backend)?;
        let lane_thread = faults::select_faulting_lane(
            "LLDB's plugin",
            stopped.fault,
            &stopped.fault_candidates,
        )?;
        require_coordinates(lane_thread)
    }

    fn get_backtrace(&mut self, context: &mut SessionContext<Lldb>) -> Result<Vec<Frame>> {
        context
            .backend
            .list_frames(self.get_frame_id(0)?.context, MAX_FRAME_COUNT)
    }

    fn get_frame_id(&self, frame_index: usize) -> Result<FrameId> {
        let thread = self.get_stopped_wave()?.get_focused_thread();
        Ok(FrameId::new(thread, frame_index))
    }

    fn locate_memory(
        &mut self,
        context: &mut SessionContext<Lldb>,
        frame_id: FrameId,
        request: MemoryRequest<'_>,
    ) -> Result<MemoryLocation> {
        let host = context.processes.current_id();
        let lldb = &mut *context.backend;
        if frame_id.get_target() != host {
            return lldb.locate_lane_memory(frame_id, request);
        }
        let Some(space) = request.space else {
            return Ok(MemoryLocation::new(host, request.address));
        };
        let gpu_target = lldb.find_gpu_target()?.ok_or(StateError::NoGpuTarget)?;
        lldb.locate_in_space(gpu_target, space, request.address)
    }
}
