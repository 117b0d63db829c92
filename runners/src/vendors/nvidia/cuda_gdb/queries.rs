//! Answers the session's queries about cuda-gdb's warps, lanes and memory.

use super::{CudaBackend, StoppedWarp, memory, tables};
use crate::backend::{DebuggerBackend, FrameId, MemoryLocation};
use crate::gdb::Gdb;
use crate::gdb::lanes;
use crate::session::{
    GpuBackend, MemoryRequest, SessionContext, create_inactive_index_error,
    create_unknown_wave_error,
};
use crate::vendors::{faults, nvidia};
use dbgtest_core::lane::{Lane, Wave, WaveId};
use dbgtest_core::session::{
    GpuTarget, MAX_FRAME_COUNT, Result, SessionError, StateError, TargetOrigin,
};
use dbgtest_core::stop::{Fault, Frame};

impl GpuBackend<Gdb> for CudaBackend {
    fn get_target(&mut self, context: &mut SessionContext<Gdb>) -> Result<Option<GpuTarget>> {
        let arch = tables::find_device_arch(&mut context.backend)?;
        Ok(arch.map(|arch| GpuTarget {
            arch,
            origin: TargetOrigin::Created,
        }))
    }

    fn get_wave(&mut self, _: &mut SessionContext<Gdb>) -> Result<Wave> {
        Ok(self.get_stopped_warp()?.warp.wave.clone())
    }

    fn get_focused_lane(&mut self, _: &mut SessionContext<Gdb>) -> Result<Lane> {
        let StoppedWarp { focus, warp, .. } = self.get_stopped_warp()?;
        warp.find_active_lane(focus.thread)
            .ok_or_else(|| SessionError::Refused("the focused lane is not active".into()))
    }

    fn focus_lane(&mut self, context: &mut SessionContext<Gdb>, lane: Lane) -> Result<()> {
        let StoppedWarp { focus, warp, .. } = self
            .stopped_warp
            .as_mut()
            .ok_or(StateError::NoStoppedWave)?;
        lanes::require_active_lane(&warp.wave, lane)?;
        focus.thread = lane.thread;
        focus.switch_focus(&mut context.backend)?;
        Ok(())
    }

    fn list_stopped_waves(&mut self, context: &mut SessionContext<Gdb>) -> Result<Vec<WaveId>> {
        let mut ids = Vec::new();
        for warp in tables::list_warps(&mut context.backend)? {
            ids.push(self.register_warp(warp.first_thread));
        }
        Ok(ids)
    }

    fn focus_wave(&mut self, context: &mut SessionContext<Gdb>, wave: WaveId) -> Result<()> {
        let focus = *self
            .listed_warps
            .get(wave.0 as usize)
            .ok_or_else(|| create_unknown_wave_error(wave))?;
        let has_faulted = self
            .stopped_warp
            .as_ref()
            .is_some_and(|warp| warp.has_faulted);
        focus.switch_focus(&mut context.backend)?;
        let stopped_warp = self.cache_focused_warp(&mut context.backend, focus)?;
        stopped_warp.has_faulted = has_faulted;
        match stopped_warp.warp.wave.lanes.first() {
            Some(&lane) => self.focus_lane(context, lane),
            None => Err(create_unknown_wave_error(wave)),
        }
    }

    fn focus_lane_index(&mut self, context: &mut SessionContext<Gdb>, index: u32) -> Result<()> {
        let lanes = &self.get_stopped_warp()?.warp.wave.lanes;
        let lane = *lanes
            .iter()
            .find(|lane| lane.index == index)
            .ok_or_else(|| create_inactive_index_error(index))?;
        self.focus_lane(context, lane)
    }

    fn get_lane_position(&mut self, context: &mut SessionContext<Gdb>) -> Result<(WaveId, u32)> {
        let focus = self.get_stopped_warp()?.focus;
        Ok((
            self.register_warp(focus),
            self.get_focused_lane(context)?.index,
        ))
    }

    fn get_faulting_lane(&mut self, _: &mut SessionContext<Gdb>) -> Result<Lane> {
        let StoppedWarp {
            warp, has_faulted, ..
        } = self.get_stopped_warp()?;
        let (fault, candidates) = match warp.exceptions.first() {
            _ if !has_faulted => (None, Vec::new()),
            Some((_, description)) => {
                let fault = nvidia::classify_exception(description).unwrap_or(Fault::Trap);
                let lanes = warp.exceptions.iter().map(|(lane, _)| *lane).collect();
                (Some(fault), lanes)
            }
            // A trap raises no exception, and every active lane executed the trap.
            None => (Some(Fault::Trap), warp.wave.lanes.clone()),
        };
        faults::select_faulting_lane("cuda-gdb", fault, &candidates)
    }

    fn get_backtrace(&mut self, context: &mut SessionContext<Gdb>) -> Result<Vec<Frame>> {
        let lane = context.backend.get_selected_lane();
        context.backend.list_frames(lane, MAX_FRAME_COUNT)
    }

    fn get_frame_id(&self, frame_index: usize) -> Result<FrameId> {
        Ok(FrameId::new(self.get_stopped_warp()?.context, frame_index))
    }

    fn locate_memory(
        &mut self,
        context: &mut SessionContext<Gdb>,
        frame_id: FrameId,
        request: MemoryRequest<'_>,
    ) -> Result<MemoryLocation> {
        memory::locate_memory(context, frame_id, request)
    }
}
