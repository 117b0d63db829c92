//! Implements the GPU backend of the CPU device, a second target that reports one wave at a time.
//!
//! One lane hits a breakpoint before reaching a yield point. The backend records a pending hit
//! for the lane and resumes the program. The scheduler reports when the lane's wave is next to run,
//! and that report is the stop that is visible to the test.

mod address_spaces;
mod breakpoints;
mod control_block;
mod device;
mod events;
mod lane_step;
mod process;
mod run_control;
mod stopped_wave;
mod watchpoints;

use std::borrow::Cow;

use dbgtest_core::lane::{Lane, Wave, WaveId};
use dbgtest_core::session::{GpuTarget, Result, SessionError, StateError};
use dbgtest_core::stop::{Frame, TargetId};
use dbgtest_core::value::Value;
use dbgtest_runners::backend::{DebuggerBackend, FrameId, MemoryLocation};
use dbgtest_runners::session::{
    GpuBackend, MemoryRequest, SessionContext, create_inactive_index_error,
    create_unknown_wave_error,
};

use self::address_spaces::require_address_space;
use self::breakpoints::{DeviceBreakpoint, HostHooks};
use self::device::Device;
use self::lane_step::LaneStep;
use self::stopped_wave::StoppedWave;
use self::watchpoints::SharedWatchpoint;

type Context = SessionContext<dyn DebuggerBackend>;

/// A completed lane step, which is reported when the rest of the wave reaches the same yield point.
struct CompletedStep {
    target: TargetId,
    lane_serial: u32,
    return_value: Option<Value>,
}

#[derive(Default)]
struct CpuBackend {
    hooks: Option<HostHooks>,
    breakpoints: Vec<DeviceBreakpoint>,
    watchpoints: Vec<SharedWatchpoint>,
    /// The device of each host process that has started one.
    devices: Vec<Device>,
    active_step: Option<LaneStep>,
    completed_step: Option<CompletedStep>,
    is_interrupting: bool,
    /// The wave whose lanes have threads: the wave that caused the stop, or the focused wave.
    stopped_wave: Option<StoppedWave>,
    /// Whether the last stop is a fault, which aborts every wave.
    has_fault: bool,
}

/// Creates the GPU backend of the CPU device.
pub fn create_backend() -> Box<dyn GpuBackend<dyn DebuggerBackend>> {
    Box::new(CpuBackend::default())
}

impl CpuBackend {
    /// Returns the index in `devices` of the current host process's device.
    fn find_device_index(&self, context: &Context) -> Option<usize> {
        let host = context.processes.current_id();
        self.devices.iter().position(|device| device.host == host)
    }

    fn find_device(&self, context: &Context) -> Option<&Device> {
        Some(&self.devices[self.find_device_index(context)?])
    }

    /// Returns the stopped wave, if that wave belongs to the current host process's device.
    fn find_current_wave(&self, context: &Context) -> Option<&StoppedWave> {
        let target = self.find_device(context)?.process.target;
        self.stopped_wave
            .as_ref()
            .filter(|wave| wave.get_target() == target)
    }

    /// Makes the resident wave at `wave_index` the stopped wave, if the current device is running a
    /// kernel. The first resident wave replaces a wave that does not exist.
    fn switch_wave(&mut self, context: &mut Context, wave_index: u32) -> Result<()> {
        let Some(device_index) = self.find_device_index(context) else {
            return Ok(());
        };
        let device = &self.devices[device_index];
        if !device.process.is_live() || !device.read_header(context)?.is_running {
            return Ok(());
        }
        if let Some(wave) = &self.stopped_wave {
            wave.require_whole_lines("focusing another wave")?;
        }
        self.insert_hooks(context)?;
        self.stopped_wave = None;
        let device = &mut self.devices[device_index];
        if let Some(report) = device.inspect_wave(context, wave_index)?
            && !report.lanes.is_empty()
        {
            let wave = StoppedWave::new(&mut *context.backend, device.process, report, 0)?;
            self.stopped_wave = Some(wave);
        }
        Ok(())
    }

    fn get_stopped_wave(&self) -> Result<&StoppedWave> {
        Ok(self
            .stopped_wave
            .as_ref()
            .ok_or(StateError::NoStoppedWave)?)
    }
}

impl GpuBackend<dyn DebuggerBackend> for CpuBackend {
    fn get_target(&mut self, context: &mut Context) -> Result<Option<GpuTarget>> {
        let targets = context.backend.list_targets()?;
        match self.find_device(context).map(|device| device.process) {
            Some(process) if targets.iter().any(|target| target.id == process.target) => {
                Ok(Some(GpuTarget {
                    arch: "cpu".to_owned(),
                    origin: process.origin,
                }))
            }
            _ => Ok(None),
        }
    }

    fn get_wave(&mut self, _context: &mut Context) -> Result<Wave> {
        Ok(self.get_stopped_wave()?.to_wave())
    }

    fn get_focused_lane(&mut self, _context: &mut Context) -> Result<Lane> {
        Ok(self.get_stopped_wave()?.get_focused_lane().lane)
    }

    fn focus_lane(&mut self, context: &mut Context, lane: Lane) -> Result<()> {
        let wave = self
            .stopped_wave
            .as_mut()
            .ok_or(StateError::NoStoppedWave)?;
        wave.focus_lane(&mut *context.backend, lane)
    }

    fn list_stopped_waves(&mut self, context: &mut Context) -> Result<Vec<WaveId>> {
        if self.find_current_wave(context).is_none() {
            self.switch_wave(context, 0)?;
        }
        let wave = self.find_current_wave(context);
        Ok(wave.map(StoppedWave::list_wave_ids).unwrap_or_default())
    }

    fn focus_wave(&mut self, context: &mut Context, wave: WaveId) -> Result<()> {
        if !self.list_stopped_waves(context)?.contains(&wave) {
            return Err(create_unknown_wave_error(wave));
        }
        if self.get_stopped_wave()?.get_id() != wave {
            self.switch_wave(context, wave.0 as u32)?;
        }
        let lane = self.get_wave(context)?.lanes[0];
        self.focus_lane(context, lane)
    }

    fn focus_lane_index(&mut self, context: &mut Context, index: u32) -> Result<()> {
        let lanes = self.get_wave(context)?.lanes;
        match lanes.into_iter().find(|lane| lane.index == index) {
            Some(lane) => self.focus_lane(context, lane),
            None => Err(create_inactive_index_error(index)),
        }
    }

    fn get_lane_position(&mut self, context: &mut Context) -> Result<(WaveId, u32)> {
        Ok((
            self.get_stopped_wave()?.get_id(),
            self.get_focused_lane(context)?.index,
        ))
    }

    fn get_faulting_lane(&mut self, _context: &mut Context) -> Result<Lane> {
        let lane = self.get_stopped_wave()?.get_faulting_lane();
        lane.ok_or_else(|| SessionError::Refused("no lane has faulted".into()))
    }

    fn get_backtrace(&mut self, context: &mut Context) -> Result<Vec<Frame>> {
        self.get_stopped_wave()?
            .get_backtrace(&mut *context.backend)
    }

    fn get_frame_id(&self, frame_index: usize) -> Result<FrameId> {
        Ok(self.get_stopped_wave()?.get_frame_id(frame_index))
    }

    /// Each GPU address space is a part of the flat address space of the device process.
    fn locate_memory(
        &mut self,
        context: &mut Context,
        frame_id: FrameId,
        request: MemoryRequest<'_>,
    ) -> Result<MemoryLocation> {
        let target = match (request.space, self.find_device(context)) {
            (None, _) => frame_id.get_target(),
            (Some(space), Some(device)) => {
                let target = device.process.target;
                let pointer = (request.expression, request.address);
                require_address_space(&mut *context.backend, target, pointer, space)?;
                target
            }
            (Some(_), None) => {
                return Err(SessionError::InvalidRequest(
                    "the CPU device has not started".into(),
                ));
            }
        };
        Ok(MemoryLocation::new(target, request.address))
    }

    fn rewrite_lane_expression<'a>(&self, expression: &'a str) -> Cow<'a, str> {
        match &self.stopped_wave {
            Some(wave) => wave.rewrite_expression(expression),
            None => expression.into(),
        }
    }

    fn get_replay_notes(&self) -> &'static [&'static str] {
        &[
            "A wave of the CPU device has stopped. Each thread named lane(x,y,z) is a lane.",
            "To read another lane, select the lane's thread and then the kernel frame.",
            "threadIdx does not follow the selected thread: use the thread name.",
            "A manual step or continue moves lanes separately, and may run the kernel to completion.",
        ]
    }
}
