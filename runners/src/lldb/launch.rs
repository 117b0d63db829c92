//! Gives a target a process or a core file: starts debug servers, launches, and attaches.

use std::path::Path;

use dbgtest_core::device::DeviceKind;
use dbgtest_core::session::{Result, SessionError};
use dbgtest_core::stop::{TargetId, ThreadId};

use super::driver::Lldb;
use super::journal::Operation;
use super::messages::ProcessStop;
use super::requests::{DeviceSymbols, LaunchArguments, Request, ServerVariables, encode_path};
use super::run_state::{ProcessKind, ProcessState};
use crate::backend::{BackendStop, BackendStopReason, DebuggerBackend, INITIAL_TARGET, LaunchInfo};
use crate::session::{DEVICE_PID_SYMBOL, DEVICE_READY_SYMBOL};
use crate::vendors::LLDB_DIALECTS;

/// Converts an `error` that LLDB reported to a launch error that names `operation`.
fn to_launch_error(operation: &str, error: SessionError) -> SessionError {
    let SessionError::Refused(message) = error else {
        return error;
    };
    if message.contains("Operation not permitted") {
        return SessionError::Launch(format!(
            "LLDB cannot {operation}: ptrace is not permitted ({message}); allow ptrace, in a \
             container with --cap-add=SYS_PTRACE --security-opt seccomp=unconfined"
        ));
    }
    SessionError::Launch(format!("LLDB cannot {operation}: {message}"))
}

fn encode_launch_info(launch_info: &LaunchInfo) -> Result<LaunchArguments<'_>> {
    let terminal = encode_path(&launch_info.terminal)?;
    Ok(LaunchArguments {
        args: &launch_info.args,
        env: &launch_info.env,
        files: [encode_path(&launch_info.stdin)?, terminal, terminal],
        directory: encode_path(&launch_info.working_directory)?,
    })
}

impl Lldb {
    pub(crate) fn launch_host(&mut self, target: TargetId, launch_info: &LaunchInfo) -> Result<()> {
        let result = match self.request_launch(target, launch_info, true) {
            // Containers often forbid disabling address space layout randomisation.
            Err(SessionError::Refused(message)) if message.contains("personality") => {
                self.request_launch(target, launch_info, false)
            }
            result => result,
        };
        result.map_err(|error| to_launch_error("start the program", error))?;
        self.symbol_addresses.clear();
        self.run_state
            .add_process(target, ProcessKind::Native, ProcessState::Running, 0);
        self.record(Operation::Launch(launch_info));
        Ok(())
    }

    pub(crate) fn attach_process(
        &mut self,
        pid: u32,
        pid_expression: Option<&str>,
    ) -> Result<TargetId> {
        let target = self.get_or_create_empty_target()?;
        let stop = self
            .request_attach(target, pid)
            .map_err(|error| to_launch_error(&format!("attach to process {pid}"), error))?;
        self.run_state.add_process(
            target,
            ProcessKind::Native,
            ProcessState::Stopped,
            stop.stop_id,
        );
        self.record(Operation::Attach {
            target,
            pid_expression,
        });
        Ok(target)
    }

    pub(crate) fn load_core(&mut self, path: &Path) -> Result<BackendStop> {
        let is_gpu_core = LLDB_DIALECTS
            .iter()
            .any(|dialect| dialect.is_gpu_core(path));
        let (target, kind) = if is_gpu_core {
            (self.create_additional_target(None)?, ProcessKind::GpuCore)
        } else {
            (self.get_or_create_empty_target()?, ProcessKind::Core)
        };
        let request = Request::LoadCore {
            target: target.0,
            path: encode_path(path)?,
        };
        let stop: ProcessStop = self.connection.execute_request(&request).map_err(|error| {
            to_launch_error(&format!("open the core {}", path.display()), error)
        })?;
        self.run_state
            .add_process(target, kind, ProcessState::Stopped, stop.stop_id);
        self.record(Operation::OpenCore(target, path));
        self.drain_event_queue()?;
        if let Some((number, reason)) = stop.into_signals().into_iter().next() {
            return self.create_stop(ThreadId { target, number }, reason);
        }
        match self.list_threads(target)?.first() {
            Some(thread) => self.create_stop(thread.id, BackendStopReason::Interrupted),
            None => Err(SessionError::Launch(format!(
                "the core {} contains no thread",
                path.display()
            ))),
        }
    }

    /// Starts the debug server with `options`. Returns false if no server is configured.
    pub(crate) fn start_server(&mut self, options: &[&str]) -> Result<bool> {
        let Some(server) = &self.installation.server else {
            return Ok(false);
        };
        let mut variables = ServerVariables { search_path: None };
        if self.installation.uses_bundled_server && !matches!(self.device, DeviceKind::Gpu(_)) {
            // `lsb_release` takes a third of the server's run time, unless `PATH` has no tools.
            variables.search_path = Some("/dev/null");
        }
        let request = Request::StartServer {
            path: encode_path(&server.path)?,
            variables,
            options,
        };
        self.connection
            .execute_request::<()>(&request)
            .map_err(|error| to_launch_error("start lldb-server", error))?;
        Ok(true)
    }

    pub(crate) fn create_target(&mut self, program: Option<&Path>) -> Result<TargetId> {
        let program = match program {
            Some(path) => Some(encode_path(path)?),
            None => None,
        };
        match self
            .connection
            .execute_request(&Request::CreateTarget { program })
        {
            Ok(index) => Ok(TargetId(index)),
            Err(error) => Err(to_launch_error("load the program", error)),
        }
    }

    fn create_additional_target(&mut self, program: Option<&Path>) -> Result<TargetId> {
        let target = self.create_target(program)?;
        self.record(Operation::CreateTarget { target, program });
        Ok(target)
    }

    /// Returns the initial target if that target has no process, and otherwise a new target.
    fn get_or_create_empty_target(&mut self) -> Result<TargetId> {
        self.drain_event_queue()?;
        if self.run_state.has_process(INITIAL_TARGET) {
            return self.create_additional_target(Some(&self.program.clone()));
        }
        self.symbol_addresses
            .retain(|(target, _), _| *target != INITIAL_TARGET.0);
        Ok(INITIAL_TARGET)
    }

    /// Connects `target` to the most recently started debug server.
    fn connect_to_server(&mut self, target: TargetId) -> Result<ProcessStop> {
        let mut announce = None;
        if target == INITIAL_TARGET
            && self.device == DeviceKind::Cpu
            && self.installation.supports_accelerator_protocol()
        {
            announce = Some(DeviceSymbols {
                hook: DEVICE_READY_SYMBOL,
                pid: DEVICE_PID_SYMBOL,
            });
        }
        let request = Request::Connect {
            target: target.0,
            announce,
        };
        let stop = match self.connection.execute_request(&request) {
            Err(SessionError::Refused(message)) => {
                return Err(self
                    .connection
                    .record_crash(&format!("lldb-server failed ({message})")));
            }
            result => result?,
        };
        // The exit of the target's previous process must not be attributed to the next process.
        self.drain_event_queue()?;
        Ok(stop)
    }

    /// Connects `target` to the idle debug server or to a new server, if a server is configured.
    fn connect_host(&mut self, target: TargetId) -> Result<()> {
        if std::mem::take(&mut self.has_idle_server) || self.start_server(&[])? {
            self.connect_to_server(target)?;
        }
        Ok(())
    }

    fn request_launch(
        &mut self,
        target: TargetId,
        launch_info: &LaunchInfo,
        disable_aslr: bool,
    ) -> Result<()> {
        self.connect_host(target)?;
        let program = if self.is_restarting {
            Some(encode_path(&self.program)?)
        } else {
            None
        };
        self.connection.execute_request(&Request::Launch {
            program,
            target: target.0,
            invocation: encode_launch_info(launch_info)?,
            fixed_addresses: disable_aslr,
        })
    }

    /// Configures the initial target so that a raw `process launch` command uses `launch_info`.
    pub(crate) fn prepare_raw_launch(&mut self, launch_info: &LaunchInfo) -> Result<()> {
        self.connection
            .execute_request::<()>(&Request::PrepareLaunch {
                target: INITIAL_TARGET.0,
                invocation: encode_launch_info(launch_info)?,
            })?;
        // The idle server was started in another working directory.
        self.has_idle_server = false;
        self.symbol_addresses.clear();
        self.record(Operation::Launch(launch_info));
        self.connect_host(INITIAL_TARGET)
    }

    fn request_attach(&mut self, target: TargetId, pid: u32) -> Result<ProcessStop> {
        let server = match &self.installation.server {
            Some(server) => Some(encode_path(&server.path)?),
            None => None,
        };
        // A GPU plugin attaches to a running kernel only during `SBTarget::Attach`.
        if server.is_none() || matches!(self.device, DeviceKind::Gpu(_)) {
            return self.connection.execute_request(&Request::Attach {
                target: target.0,
                pid,
                server,
            });
        }
        // When attaching over an open connection, LLDB can miss the first stop and then loads no
        // module. The server therefore attaches before LLDB connects.
        let result = self
            .start_server(&["--attach", &pid.to_string()])
            .and_then(|_| self.connect_to_server(target));
        if let Err(SessionError::Crashed(output)) = &result
            && let Some(line) = output
                .lines()
                .find(|line| line.contains("failed to attach"))
        {
            return Err(SessionError::Refused(line.to_owned()));
        }
        result
    }
}
