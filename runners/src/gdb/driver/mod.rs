//! Implements [`crate::backend::DebuggerBackend`] for GDB. Unless a raw command enables non-stop
//! mode, a stop of one thread stops every target.

mod backend;
mod breakpoints;
mod control;
mod cores;
mod data;
mod inspection;
mod memory;
mod pending_exits;
mod raw_commands;
mod raw_output;
mod scheduler_locking;
mod selection;
mod stops;

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use dbgtest_core::deadline::Deadline;
use dbgtest_core::device::DeviceKind;
use dbgtest_core::runner::LaunchConfig;
use dbgtest_core::session::{Result, SessionError};
use dbgtest_core::stop::{SourceLine, TargetId};
use dbgtest_core::transcript::Transcript;

use self::breakpoints::RestrictedBreakpoint;
pub(crate) use self::cores::get_gpu_core_path;
use self::raw_commands::RawCommandState;
use self::scheduler_locking::SchedulerLocking;
use self::selection::SelectedLane;
use super::connection::{Connection, Response, format_console_command};
use super::inferiors::InferiorTable;
use super::installation::Installation;
use super::journal::Operation;
use super::mi::{MiValue, quote_argument};
use super::replay::ReplayRecorder;
use crate::backend::journal::Journal;
use crate::backend::pool::ReuseState;
use crate::backend::{BackendBreakpointId, INITIAL_TARGET, ProcessControl};

/// The timeout for resetting a GDB for reuse. A GDB that exceeds the timeout is killed.
const RESET_TIMEOUT: Duration = Duration::from_secs(5);

/// A GDB process that has loaded one program.
pub struct Gdb {
    installation: Arc<Installation>,
    connection: Connection,
    journal: Journal<ReplayRecorder>,
    program: PathBuf,
    has_gpu: bool,
    device_env: Vec<(OsString, OsString)>,
    inferiors: InferiorTable,
    last_stop: MiValue,
    /// GDB's output for the last stop at each source line. The key of an exit, and of a stop without
    /// a line, is `None`. A lane of the CPU device is not the thread that hit the breakpoint.
    stop_outputs: HashMap<Option<SourceLine>, String>,
    /// Whether a raw command has enabled non-stop mode.
    is_non_stop: bool,
    /// The target of the last `-exec-continue`, unless a step followed.
    continued_target: Option<TargetId>,
    /// GDB's message if the last stop was caused by an error in a breakpoint condition.
    condition_error: Option<String>,
    /// The function name that a hit must match, for each breakpoint that is set on every
    /// instantiation of a template.
    required_instantiations: HashMap<BackendBreakpointId, String>,
    selected_lane: Option<SelectedLane>,
    raw_state: RawCommandState,
    scheduler_locking: SchedulerLocking,
    /// The breakpoints that a condition on `$_inferior` restricts to one target, by number.
    restricted_breakpoints: BTreeMap<u32, RestrictedBreakpoint>,
    /// The target of each breakpoint that was created pending, and therefore has no restriction.
    filtered_breakpoints: HashMap<BackendBreakpointId, TargetId>,
    /// Whether [`ProcessControl::interrupt`] requested the next stop.
    is_interrupt_requested: bool,
    /// Whether the program was last resumed by a step.
    is_stepping: bool,
    /// The only target that a resume applies to, if any.
    exclusive_target: Option<TargetId>,
    /// The number of the thread that was stepped since the last reported stop.
    stepped_thread: Option<u64>,
    /// The number of interrupt signals that have been sent but not reported.
    pending_interrupt_count: u32,
}

impl Gdb {
    /// Creates a backend on `connection` and loads the program of `launch_config`.
    pub(crate) fn new(
        installation: Arc<Installation>,
        mut connection: Connection,
        reuse_state: Option<ReuseState>,
        launch_config: &LaunchConfig,
    ) -> Result<Self> {
        connection.deadline = launch_config.deadline.clone();
        connection.transcript = launch_config.transcript.clone();
        let has_gpu = matches!(launch_config.device, DeviceKind::Gpu(_));
        let mut gdb = Self {
            installation,
            connection,
            journal: Journal::new(ReplayRecorder::new(launch_config), reuse_state),
            program: launch_config.program.clone(),
            has_gpu,
            device_env: if has_gpu || launch_config.has_debugger_env {
                launch_config.device_env.clone()
            } else {
                Vec::new()
            },
            inferiors: InferiorTable::new(),
            last_stop: MiValue::default(),
            stop_outputs: HashMap::new(),
            is_non_stop: false,
            continued_target: None,
            condition_error: None,
            required_instantiations: HashMap::new(),
            selected_lane: None,
            raw_state: RawCommandState::new(&launch_config.device),
            scheduler_locking: SchedulerLocking::default(),
            restricted_breakpoints: BTreeMap::new(),
            filtered_breakpoints: HashMap::new(),
            is_interrupt_requested: false,
            is_stepping: false,
            exclusive_target: None,
            stepped_thread: None,
            pending_interrupt_count: 0,
        };
        gdb.load_program(INITIAL_TARGET)?;
        Ok(gdb)
    }

    /// Stops the program and executes the MI `command`. Fails if the response is an error.
    pub(crate) fn execute_mi_command(&mut self, command: &str) -> Result<Response> {
        self.ensure_stopped()?;
        let had_process = self.inferiors.has_process();
        let response = self.connection.execute_command(command);
        self.process_notifications();
        // If the server dies while GDB reads code or unwinds, GDB silently discards the process.
        let preserves_process = command.starts_with("-break-") || command.starts_with("-stack-");
        if preserves_process && had_process && !self.inferiors.has_process() {
            let cause = "gdb lost the connection to the process, probably because the debug \
                 server terminated";
            return Err(self.connection.create_crash_error(cause));
        }
        response
    }

    /// Executes the MI `command` and returns the fields of the result record.
    pub(crate) fn query_fields(&mut self, command: &str) -> Result<MiValue> {
        Ok(self.execute_mi_command(command)?.fields)
    }

    /// Adds `operation` to the journal.
    pub(crate) fn record(&mut self, operation: Operation<'_>) {
        self.journal.record(&self.inferiors, operation);
    }

    /// Returns the fields of the last `*stopped` record.
    pub(crate) fn last_stop(&self) -> &MiValue {
        &self.last_stop
    }

    /// Returns whether the thread `number` belongs to the process of `target`.
    pub(crate) fn is_thread_of(&self, number: u64, target: TargetId) -> bool {
        self.inferiors
            .find_thread(number)
            .is_none_or(|thread| thread.target == target)
    }

    fn process_notifications(&mut self) {
        while let Some(notification) = self.connection.notifications.pop_front() {
            self.inferiors.apply_notification(notification);
        }
    }

    fn load_program(&mut self, target: TargetId) -> Result<()> {
        let option = self.prepare_target_option(target)?;
        let program = quote_argument(&self.program);
        self.execute_mi_command(&format!("-file-exec-and-symbols {option} {program}"))
            .map_err(|error| self.create_launch_error("gdb cannot load the program", error))?;
        Ok(())
    }

    /// Connects GDB to the debug server, if a server is configured and not yet connected.
    fn connect_server(&mut self) -> Result<()> {
        let Some(server_command) = self.installation.create_server_command() else {
            return Ok(());
        };
        if self.connection.is_server_connected {
            return Ok(());
        }
        self.connection.is_server_connected = true;
        if self.installation.launcher.is_empty() {
            let server_command = server_command.envs(self.device_env.iter().cloned());
            self.connection.spawn_server(&server_command)?;
        } else if let Some(pipe_command) = self.installation.format_server_pipe_command() {
            // The server runs under the launcher only if GDB spawns the server.
            self.execute_mi_command(&format_console_command("", &pipe_command))?;
        }
        Ok(())
    }

    /// Converts a failed command or a ptrace denial to a launch error that starts with `context`.
    fn create_launch_error(&self, context: &str, error: SessionError) -> SessionError {
        let (SessionError::Refused(message) | SessionError::Crashed(message)) = &error else {
            return error;
        };
        let output = format!("{message}\n{}", self.connection.drain_server_output());
        if output
            .lines()
            .chain(self.connection.recent_lines())
            .any(is_ptrace_denial)
        {
            let help = "in a container, add --cap-add=SYS_PTRACE --security-opt seccomp=unconfined";
            return SessionError::Launch(format!("{context}: the system denies ptrace; {help}"));
        }
        match error {
            SessionError::Refused(_) => {
                SessionError::Launch(format!("{context}: {}", output.trim()))
            }
            crash_error => crash_error,
        }
    }

    /// Kills every process, and removes the breakpoints, the additional inferiors and the program.
    fn reset_for_reuse(&mut self) -> Result<()> {
        self.connection.deadline = Deadline::after(RESET_TIMEOUT);
        for (target, _) in Vec::from_iter(self.inferiors.iter_processes()) {
            self.kill(target)?;
        }
        let mut commands = vec!["-break-delete".to_owned()];
        if self.inferiors.entries.len() > 1 {
            commands.push(format_console_command("", "inferior 1"));
            for inferior in &self.inferiors.entries[1..] {
                commands.push(format!("-remove-inferior i{}", inferior.number));
            }
        }
        commands.push("-file-exec-and-symbols".into());
        for response in self.connection.execute_batch(&commands)? {
            response.into_result()?;
        }
        self.connection.notifications.clear();
        Ok(())
    }

    /// Returns the GDB process to the pool, or kills a process that cannot be reused.
    fn release_or_terminate(mut self, is_reusable: bool) -> Result<()> {
        let reuse_state = self.journal.take_reuse_state();
        let is_reset = reuse_state.is_some() && is_reusable && self.reset_for_reuse().is_ok();
        self.connection.drain_server_output();
        match reuse_state {
            Some(reuse_state) if is_reset => {
                self.connection.kill_orphans()?;
                self.connection.transcript = Transcript::default();
                self.installation
                    .pool
                    .release_debugger(self.connection, reuse_state);
            }
            _ => self.connection.terminate_processes()?,
        }
        Ok(())
    }
}

fn is_ptrace_denial(line: &str) -> bool {
    const DENIAL_PATTERNS: [&str; 3] = ["not permitted", "denied", "not implemented"];
    line.contains("ptrace") && DENIAL_PATTERNS.iter().any(|pattern| line.contains(pattern))
}
