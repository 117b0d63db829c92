//! Defines [`Lldb`], and implements [`ProcessControl`] with requests to the bridge.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use dbgtest_core::device::DeviceKind;
use dbgtest_core::runner::LaunchConfig;
use dbgtest_core::session::{FollowMode, Result, SessionError, Step};
use dbgtest_core::stop::{TargetId, ThreadId};
use serde::de::DeserializeOwned;

use super::breakpoints::StoppointTable;
use super::capabilities::FOLLOW_BOTH_UNSUPPORTED;
use super::connection::Connection;
use super::dialect::{Dialect, find_dialect};
use super::host_hook::HostHook;
use super::installation::Installation;
use super::journal::Operation;
use super::messages::{RawValue, classify_diagnostics};
use super::raw_commands::RawCommandState;
use super::replay::{ReplayRecorder, quote_argument};
use super::requests::{Expression, Request, Scope, encode_path};
use super::run_state::{ProcessKind, RunState};
use crate::backend::journal::Journal;
use crate::backend::pool::ReuseState;
use crate::backend::{BackendStop, FollowedChild, FrameId, LaunchInfo, ProcessControl};

/// An LLDB that has one test program loaded.
#[derive(Debug)]
pub struct Lldb {
    pub(crate) connection: Connection,
    pub(crate) run_state: RunState,
    pub(crate) journal: Journal<ReplayRecorder>,
    pub(crate) installation: Arc<Installation>,
    pub(crate) program: PathBuf,
    pub(crate) device: DeviceKind,
    /// `None` until the test executes a raw command.
    pub(crate) raw_command_state: Option<RawCommandState>,
    pub(crate) stoppoints: StoppointTable,
    pub(crate) host_hook: HostHook,
    /// Cached load addresses, by target index and symbol name.
    pub(crate) symbol_addresses: BTreeMap<(u32, String), u64>,
    /// Whether a debug server has been started and is not yet connected to a target.
    pub(crate) has_idle_server: bool,

    /// The dialect of the GPU plugin for `device`.
    pub(crate) dialect: Option<&'static dyn Dialect>,
    /// The followed children that have not been reported to the session.
    pub(crate) new_children: Vec<FollowedChild>,
    /// Whether the creation of a plugin's target is reported as an interrupt of the host.
    pub(crate) is_awaiting_gpu_target: bool,
    /// Whether the next launch is a restart.
    pub(crate) is_restarting: bool,
}

/// Returns the id of frame 0 of `thread`.
pub(crate) fn get_innermost_frame_id(thread: ThreadId) -> FrameId {
    FrameId::new(thread, 0)
}

impl Lldb {
    /// Starts a session on `connection`, and creates a target for the program of `config`.
    pub(crate) fn load_program(
        installation: Arc<Installation>,
        mut connection: Connection,
        config: &LaunchConfig,
        reuse_state: Option<ReuseState>,
    ) -> Result<Self> {
        connection.transcript = config.transcript.clone();
        connection.deadline = config.deadline.clone();
        let mut lldb = Self {
            connection,
            run_state: RunState::default(),
            journal: Journal::new(ReplayRecorder::new(&config.program), reuse_state),
            installation,
            program: config.program.clone(),
            device: config.device.clone(),
            raw_command_state: None,
            stoppoints: StoppointTable::default(),
            host_hook: HostHook::default(),
            symbol_addresses: BTreeMap::new(),
            has_idle_server: false,
            dialect: find_dialect(&config.device),
            new_children: Vec::new(),
            is_awaiting_gpu_target: false,
            is_restarting: false,
        };
        lldb.has_idle_server = lldb.start_server(&[])?;
        // This search path finds the program's separate debug file, and no system library's.
        let program_directory = config.program.parent().unwrap_or(Path::new("/"));
        lldb.connection.send_request(&Request::Set {
            name: "target.debug-file-search-paths",
            value: &quote_argument(encode_path(program_directory)?.as_str()),
        })?;
        lldb.create_target(Some(&config.program))?;
        Ok(lldb)
    }

    /// Stops the process of `frame_id`, and executes the request that `create_request` returns.
    pub(crate) fn execute_in_frame<'a, T: DeserializeOwned>(
        &mut self,
        frame_id: FrameId,
        create_request: impl FnOnce(Scope) -> Request<'a>,
    ) -> Result<T> {
        if frame_id.has_process() {
            self.require_stopped_process(frame_id.get_target())?;
        }
        match self
            .connection
            .execute_request(&create_request(frame_id.into()))
        {
            Err(SessionError::Refused(diagnostics)) => Err(classify_diagnostics(&diagnostics)),
            result => result,
        }
    }

    /// Stops the process of `target`, and executes the request that `create_request` returns.
    pub(crate) fn execute_in_process<'a, T: DeserializeOwned>(
        &mut self,
        target: TargetId,
        create_request: impl FnOnce(u32) -> Request<'a>,
    ) -> Result<T> {
        self.require_stopped_process(target)?;
        self.connection.execute_request(&create_request(target.0))
    }

    pub(super) fn evaluate_raw(&mut self, frame_id: FrameId, expression: &str) -> Result<RawValue> {
        let subject = Expression::new(expression);
        self.execute_in_frame(frame_id, |scope| Request::Evaluate { scope, subject })
    }

    pub(super) fn kill_native_processes(&mut self) -> Result<()> {
        // The host is last, so that the host's exit does not race with its children's exits.
        let mut targets = self.run_state.get_runnable_targets();
        targets.retain(|&target| self.run_state.get_kind(target) == Some(ProcessKind::Native));
        for target in targets {
            self.kill(target)?;
        }
        Ok(())
    }
}

impl ProcessControl for Lldb {
    fn launch(&mut self, target: TargetId, launch_info: &LaunchInfo) -> Result<()> {
        self.launch_host(target, launch_info)
    }

    fn attach(&mut self, pid: u32, pid_expression: Option<&str>) -> Result<TargetId> {
        self.attach_process(pid, pid_expression)
    }

    fn set_follow_mode(&mut self, mode: FollowMode) -> Result<()> {
        let value = match mode {
            FollowMode::Parent => "parent",
            FollowMode::Child => "child",
            FollowMode::Both => {
                return Err(SessionError::Unsupported(FOLLOW_BOTH_UNSUPPORTED.into()));
            }
        };

        let command = format!("settings set target.process.follow-fork-mode {value}");
        self.connection
            .execute_request::<()>(&Request::ConfigurePrompt {
                commands: &[&command],
            })?;
        self.record(Operation::SetFollowMode { command: &command });
        Ok(())
    }

    fn take_followed_children(&mut self) -> Vec<FollowedChild> {
        std::mem::take(&mut self.new_children)
    }

    fn prepare_restart(&mut self) -> Result<()> {
        self.drain_event_queue()?;
        self.run_state = RunState::default();
        self.end_background_command();
        self.new_children.clear();
        self.is_restarting = true;
        self.move_breakpoints_to_dummy_target()
    }

    fn resume(&mut self) -> Result<()> {
        self.check_missed_hits()?;
        self.prepare_to_resume()?;
        self.resume_targets()
    }

    fn run_target_to_stop(&mut self, target: TargetId) -> Result<BackendStop> {
        self.wait_for_target_stop(target)
    }

    fn step(&mut self, frame_id: FrameId, step: Step) -> Result<()> {
        self.start_step(frame_id, step)
    }

    fn wait_for_stop(&mut self) -> Result<BackendStop> {
        self.wait_for_next_stop()
    }

    fn interrupt(&mut self) -> Result<()> {
        self.interrupt_targets()
    }

    fn detach(&mut self, target: TargetId) -> Result<()> {
        self.execute_in_process::<()>(target, |target| Request::Detach { target })?;
        self.run_state.remove_process(target);
        self.record(Operation::Detach(target));
        Ok(())
    }

    fn kill(&mut self, target: TargetId) -> Result<()> {
        self.ensure_stopped(target)?;
        if self.run_state.has_process(target) {
            self.run_state.remove_process(target);
            self.connection
                .execute_request::<()>(&Request::Kill { target: target.0 })?;
            self.record(Operation::Kill(target));
        }
        self.run_state.discard_exit(target);
        Ok(())
    }
}
