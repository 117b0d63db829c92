//! Defines [`Session`], the debugger-independent interface to one program, and the errors and state
//! of a session.

use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::deadline::{Deadline, WaitError};
use crate::lane::{Lane, Wave, WaveId};
use crate::object_type::ObjectType;
use crate::stop::{BreakpointId, BreakpointLocation, Frame, Stop, TargetId, TargetKind};
use crate::value::Value;
use crate::variable::{TypeCache, Variable, VariableRequest};

/// The maximum length of a backtrace. A backtrace of this length may omit outer frames.
pub const MAX_FRAME_COUNT: usize = 10_000;

/// The error of a session operation.
#[derive(Debug, thiserror::Error)]
pub enum SessionError {
    /// A debugger command failed. For a read, the message is always the debugger's error. The
    /// session remains usable.
    #[error("{0}")]
    Refused(String),
    /// dbgtest rejected the request's arguments or the debugger's response. The error does not show
    /// that the debugger cannot read a value. The session remains usable.
    #[error("{0}")]
    InvalidRequest(String),
    /// dbgtest rejected the request because of the process state. The session remains usable.
    #[error(transparent)]
    InvalidState(#[from] StateError),
    /// The test's expression is malformed, or the value exceeds a limit of dbgtest. The verdict is
    /// `error` even under `xfail`. The session remains usable.
    #[error("{0}")]
    InvalidExpression(String),
    /// The debugger or device lacks a capability, which was detected at run time. The case is
    /// skipped.
    #[error("{0}")]
    Unsupported(String),
    /// Launching the program, attaching to the process or opening the core file failed.
    #[error("{0}")]
    Launch(String),
    /// The deadline expired.
    #[error("timed out")]
    TimedOut,
    /// The run was cancelled.
    #[error("interrupted")]
    Cancelled,
    /// The debugger or server terminated or violated the protocol. Contains the last output.
    #[error("{0}")]
    Crashed(String),
    /// An I/O operation of dbgtest failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<WaitError> for SessionError {
    fn from(error: WaitError) -> Self {
        match error {
            WaitError::TimedOut => Self::TimedOut,
            WaitError::Cancelled => Self::Cancelled,
            WaitError::Io(error) => Self::Io(error),
        }
    }
}

/// The result of a session operation.
pub type Result<T> = std::result::Result<T, SessionError>;

/// The granularity of a step.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    /// To the next line of the current function.
    Over,
    /// To the next line, entering calls.
    Into,
    /// Out of the selected frame.
    Out,
    /// One instruction.
    Instruction,
}

/// The thread or lane whose frames and variables are read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Focus {
    /// The host thread that stopped last, or else the main thread.
    Host,
    /// A lane of the stopped wave.
    Lane(Lane),
    /// The lane that caused the GPU fault.
    FaultingLane,
}

/// The processes that stay under the debugger at a `fork` or `vfork`. A followed process is also
/// followed through `exec`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum FollowMode {
    /// The parent. The child runs without the debugger.
    #[default]
    Parent,
    /// The child. The debugger detaches from the parent.
    Child,
    /// The parent and the child, which stop and resume together.
    Both,
}

/// The way in which a raw command is passed to the debugger.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CommandMode {
    /// A command-line command. A command that resumes the program returns at the next stop.
    Foreground,
    /// A command-line command that returns while the program runs.
    Background,
    /// A GDB/MI command, which returns as a foreground command does. The output has one line for
    /// the result record and for each notification, and the decoded stream output.
    Mi,
}

/// A GPU address space.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AddressSpace {
    /// Memory that is visible to every lane.
    Global,
    /// Memory of one block.
    Shared,
    /// Memory of one lane.
    Private,
    /// Read-only memory.
    Constant,
    /// The flat address space that contains the other address spaces.
    Generic,
}

/// The way in which the GPU target was created.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TargetOrigin {
    /// The debugger created the target automatically.
    Created,
    /// dbgtest attached the debugger to the target.
    Attached,
}

/// The debugger's description of the GPU.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct GpuTarget {
    /// The GPU architecture, or `cpu` for the CPU device.
    pub arch: String,
    /// The way in which the target was created.
    pub origin: TargetOrigin,
}

/// The result of a raw command.
#[derive(Debug, Clone, PartialEq)]
pub struct CommandResult {
    /// Whether the debugger accepted the command.
    pub succeeded: bool,
    /// The output of the command, including errors.
    pub text: String,
    /// The stop or exit, if the command resumed or terminated the program.
    pub stop: Option<Stop>,
}

/// A script that reproduces the state of a session in an interactive debugger.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Replay {
    /// Shell commands to run in the directory that contains `files`. The last command runs the
    /// debugger with the script's arguments.
    pub shell: String,
    /// The name and contents of each file that the commands read.
    pub files: Vec<(String, String)>,
}

/// A debugger with one program loaded. Every call returns by the session's deadline. The session is
/// the only owner of the process state, the focus and the selected frame. Reads use the selected
/// frame of the focused thread or lane. A stop selects the innermost frame of the thread or lane
/// that stopped.
pub trait Session: Send {
    /// Replaces the deadline, for example to inspect a program after a timeout.
    fn set_deadline(&mut self, deadline: Deadline);

    /// Sets a breakpoint, before or after launch. The breakpoint may stay pending until the code is
    /// loaded. Each wave that reaches a GPU breakpoint reports one hit.
    fn insert_breakpoint(
        &mut self,
        side: TargetKind,
        location: &BreakpointLocation,
        condition: Option<&str>,
    ) -> Result<BreakpointId>;

    /// Adds `location` to the breakpoint `id`.
    fn extend_breakpoint(
        &mut self,
        id: BreakpointId,
        side: TargetKind,
        location: &BreakpointLocation,
        condition: Option<&str>,
    ) -> Result<()>;

    /// Sets a breakpoint at the load address `address` in the process of the focused thread or of
    /// the focused lane on the CPU device.
    fn insert_address_breakpoint(&mut self, address: u64) -> Result<BreakpointId>;

    /// Sets a watchpoint on the object that `expression` currently names.
    fn watch(&mut self, expression: &str) -> Result<BreakpointId>;

    /// Sets a watchpoint on the register `name` of the focused thread or lane.
    fn watch_register(&mut self, name: &str) -> Result<BreakpointId>;

    /// Deletes the breakpoint or watchpoint `id`.
    fn delete(&mut self, id: BreakpointId) -> Result<()>;

    /// Launches the program, or resumes the host and the GPU, without waiting.
    fn resume(&mut self) -> Result<()>;

    /// Waits for the next stop of the resumed program.
    fn wait_for_stop(&mut self) -> Result<Stop>;

    /// Launches or resumes the program, and waits until the debugger first has the GPU target. That
    /// stop is a host stop with the reason `Interrupted`; any other stop occurred earlier. Fails if
    /// the GPU target exists already.
    fn resume_to_gpu_target(&mut self) -> Result<Stop>;

    /// Steps the focused thread or lane, and waits for the next stop.
    fn step(&mut self, step: Step) -> Result<Stop>;

    /// Stops the running program: on the GPU if a kernel is running, otherwise on the host.
    fn interrupt(&mut self) -> Result<Stop>;

    /// Attaches to the process `pid`, and stops the process as [`Session::interrupt`] does.
    fn attach(&mut self, pid: u32) -> Result<Stop>;

    /// Detaches from the host and the GPU.
    fn detach(&mut self) -> Result<()>;

    /// Detaches from a process that the debugger launched, and retains the process's exit status
    /// for [`Session::wait_for_exit`].
    fn detach_and_monitor_exit(&mut self) -> Result<()>;

    /// Waits for the exit of the process of [`Session::detach_and_monitor_exit`].
    fn wait_for_exit(&mut self) -> Result<Stop>;

    /// Kills every process of the program.
    fn kill(&mut self) -> Result<()>;

    /// Kills any process and returns to [`ProcessState::NotStarted`]. The next resume launches the
    /// program as process 1, with the same breakpoints and follow mode.
    fn restart_program(&mut self) -> Result<()>;

    /// Sets the follow mode for later forks. Host and GPU breakpoints apply to every followed
    /// process, and the exit of each followed process is a stop event.
    fn set_follow_mode(&mut self, mode: FollowMode) -> Result<()>;

    /// Focuses the host thread of the live process `number`. The program is process 1, and followed
    /// children are numbered in order of creation.
    fn focus_process(&mut self, number: u32) -> Result<()>;

    /// Returns the number of the process that stopped or exited last. After an exit, the focus is
    /// on the remaining process with the lowest number, if any. Sends no command.
    fn get_stopped_process_number(&self) -> u32;

    /// Writes a core file to `path`, and possibly further files to the same directory.
    fn save_core(&mut self, path: &Path) -> Result<()>;

    /// Kills any live process and opens the core file at `path`.
    fn open_core(&mut self, path: &Path) -> Result<Stop>;

    /// Queries the debugger's GPU target.
    fn get_gpu_target(&mut self) -> Result<Option<GpuTarget>>;

    /// Returns the stopped wave, or `None` if the GPU is not stopped in a kernel.
    fn wave(&mut self) -> Result<Option<Wave>>;

    /// Returns the number of active lanes, which a debugger may report without lane coordinates.
    fn count_active_lanes(&mut self) -> Result<usize> {
        match self.wave()? {
            Some(wave) => Ok(wave.lanes.len()),
            None => Ok(0),
        }
    }

    /// Returns the focused lane, or `None` if the focus is on the host.
    fn focused_lane(&mut self) -> Result<Option<Lane>>;

    /// Moves the focus. Fails for a lane that is not active in the stopped wave.
    fn focus(&mut self, focus: Focus) -> Result<()>;

    /// Lists the stopped waves of the focused process, at any location and also at a host stop.
    /// Omits a wave that has no active lane.
    fn list_stopped_waves(&mut self) -> Result<Vec<WaveId>>;

    /// Makes `wave` the wave of lane queries, and focuses the wave's first active lane.
    fn focus_wave(&mut self, wave: WaveId) -> Result<()>;

    /// Focuses the active lane at `index` in the current wave. Requires no grid coordinates.
    fn focus_lane_index(&mut self, index: u32) -> Result<()>;

    /// Returns the current wave and the index of that wave's most recently focused lane, or `None`
    /// if no wave is current. Requires no grid coordinates.
    fn get_lane_position(&mut self) -> Result<Option<(WaveId, u32)>>;

    /// Returns the focused stack, innermost frame first, up to `main` or the kernel.
    fn backtrace(&mut self) -> Result<Vec<Frame>>;

    /// Selects the frame at `index` in the backtrace.
    fn select_frame(&mut self, index: usize) -> Result<()>;

    /// Evaluates `expression` in the program. Fails for an unknown identifier.
    fn evaluate_expression(&mut self, expression: &str) -> Result<Value>;

    /// Reads the parameters and local variables that are visible in the selected frame, and the
    /// named variables of `request`. `type_cache` must belong to the frame's code address.
    fn read_variables(
        &mut self,
        request: VariableRequest<'_>,
        type_cache: &mut TypeCache,
    ) -> Result<Vec<Variable>>;

    /// Returns the load address of the global symbol `name` in the current host process.
    fn get_symbol_address(&mut self, name: &str) -> Result<u64>;

    /// Writes `bytes` immediately below the stack pointer of the focused thread.
    fn write_below_stack_pointer(&mut self, bytes: &[u8]) -> Result<()>;

    /// Returns the normalized type name of `expression`.
    fn get_type_name(&mut self, expression: &str) -> Result<String>;

    /// Describes the type of `expression` without evaluating `expression`.
    fn describe_type(&mut self, expression: &str) -> Result<ObjectType>;

    /// Returns the names and values of the enumerators of the enumeration type of `expression`.
    fn list_enumerators(&mut self, expression: &str) -> Result<Vec<(String, i128)>>;

    /// Reads the register `name`.
    fn read_register(&mut self, name: &str) -> Result<Value>;

    /// Reads `length` bytes at the address that `expression` evaluates to.
    fn read_memory(
        &mut self,
        space: Option<AddressSpace>,
        expression: &str,
        length: usize,
    ) -> Result<Vec<u8>>;

    /// Writes `bytes` at the address that `expression` evaluates to, in one request.
    fn write_memory(
        &mut self,
        space: Option<AddressSpace>,
        expression: &str,
        bytes: &[u8],
    ) -> Result<()>;

    /// Assigns the C literal `value` to the object that `expression` names.
    fn assign_value(&mut self, expression: &str, value: &str) -> Result<()>;

    /// Writes the C literal `value` to the register `name`.
    fn set_register(&mut self, name: &str, value: &str) -> Result<()>;

    /// Executes `command` as at the debugger's prompt. After a stop or a change of focus or frame,
    /// the command uses the session's selection, and otherwise the selection that the previous
    /// command left.
    fn execute_command(&mut self, command: &str) -> Result<CommandResult> {
        self.send_command(command, CommandMode::Foreground)
    }

    /// Executes `command` in `mode`, with the selection of [`Session::execute_command`]. A
    /// background command may leave the state [`ProcessState::Running`].
    fn send_command(&mut self, command: &str, mode: CommandMode) -> Result<CommandResult>;

    /// Waits until `is_match` accepts the debugger's output since the last background command or
    /// successful wait. `succeeded` is false if the program stopped or exited without a match.
    fn wait_for_reply(&mut self, is_match: &dyn Fn(&str) -> bool) -> Result<CommandResult>;

    /// Returns the text that the debugger prints for the last stop or exit.
    fn get_stop_text(&mut self) -> Result<String>;

    /// Returns whether a launch, attach or core file was requested. Sends no command.
    fn has_started(&self) -> bool;

    /// Returns the number of stops and exits that the session has reported. Sends no command.
    fn get_stop_count(&self) -> u64;

    /// Returns the state of the current process. Sends no command.
    fn get_state(&self) -> ProcessState;

    /// Returns the focused side and the selected frame. Sends no command.
    fn get_selection(&self) -> Selection;

    /// Returns a script that reproduces the current state. Sends no command.
    fn create_replay(&self) -> Replay;

    /// Kills the program and all descendant processes. If the case `passed`, the debugger process
    /// may be reused. Dropping a session also terminates the debugger.
    fn close(self: Box<Self>, passed: bool) -> Result<()>;
}

/// The state of a host process, including the GPU that the process uses.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum ProcessState {
    /// The process has not been launched or attached to.
    #[default]
    NotStarted,
    /// The process is running under the debugger.
    Running,
    /// The given side stopped the process.
    Stopped(TargetKind),
    /// A core file of a stop on the given side is open.
    Core(TargetKind),
    /// The process exited or was killed.
    Exited,
    /// The debugger detached from the process.
    Detached,
}

impl ProcessState {
    /// Returns whether the debugger has a live process or a core file.
    pub fn has_process(self) -> bool {
        !matches!(self, Self::NotStarted | Self::Exited | Self::Detached)
    }

    /// Returns whether frames and variables can be read.
    pub fn is_readable(self) -> bool {
        matches!(self, Self::Stopped(_) | Self::Core(_))
    }

    fn description(self) -> &'static str {
        match self {
            Self::NotStarted => "the program has not started",
            Self::Running => "the program is running",
            Self::Stopped(_) => "the program is stopped",
            Self::Core(_) => "the target is a core file, not a live process",
            Self::Exited | Self::Detached => "the program has ended or the debugger has detached",
        }
    }
}

/// The side and the frame that reads and steps apply to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Selection {
    /// The focused side.
    pub side: TargetKind,
    /// The index of the selected frame in the backtrace.
    pub frame_index: usize,
}

impl Selection {
    /// Creates a selection of the innermost frame of `side`.
    pub const fn new(side: TargetKind) -> Self {
        Self {
            side,
            frame_index: 0,
        }
    }
}

/// The precondition of a session operation that was not met.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum StateError {
    /// The operation is invalid in the state of the process.
    #[error("{}", .state.description())]
    Process {
        /// The id of the process.
        process: TargetId,
        /// The state of the process.
        state: ProcessState,
    },
    /// The debugger lists a process after an exit, kill or detach.
    #[error("the debugger still lists the process after its exit, kill or detach")]
    StaleProcess,
    /// The operation requires a focused host thread.
    #[error("no host thread has the focus")]
    NoHostThread,
    /// The operation requires a stopped wave.
    #[error("no wave is stopped")]
    NoStoppedWave,
    /// The operation requires a GPU target.
    #[error("cannot read a GPU address space: the debugger has no GPU target")]
    NoGpuTarget,
}

impl SessionError {
    /// Returns whether the debugger or dbgtest rejected a well-formed request.
    pub fn is_rejection(&self) -> bool {
        matches!(
            self,
            Self::Refused(_) | Self::InvalidRequest(_) | Self::InvalidState(_)
        )
    }
}
