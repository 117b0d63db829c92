//! Defines the interface to a debugger in terms of targets, threads and frames. The GDB and LLDB
//! backends implement the interface, and `session` adds process state, waves and lanes.

pub(crate) mod hex;
mod inspection;
pub(crate) mod journal;
pub(crate) mod pool;

use std::path::{Path, PathBuf};

use dbgtest_core::deadline::Deadline;
use dbgtest_core::object_type::ObjectType;
use dbgtest_core::session::{CommandMode, FollowMode, Replay, Result, Step};
use dbgtest_core::stop::{
    BreakpointLocation, ExecutionContext, Frame, StopEvent, StopReason, TargetId, ThreadId,
};
use dbgtest_core::value::Value;

pub use self::inspection::FrameInspection;

/// The id that the GDB and LLDB backends assign to the target that loads the executable.
pub const INITIAL_TARGET: TargetId = TargetId(0);

/// A stop event with the debugger's breakpoint ids. A backend reports every stop as a host stop,
/// and a GPU backend identifies the GPU stops.
pub type BackendStop = StopEvent<BackendBreakpointId>;

/// A stop reason with the debugger's breakpoint ids.
pub type BackendStopReason = StopReason<BackendBreakpointId>;

/// A target that has a live process or a core file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Target {
    /// The id of the target.
    pub id: TargetId,
    /// The operating system's process id.
    pub pid: u32,
}

/// A process that the debugger follows after a fork.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FollowedChild {
    /// The target of the process. A child may replace the parent in the parent's target.
    pub target: TargetId,
    /// Whether the debugger has detached from the parent.
    pub replaces_parent: bool,
}

/// An address in an address space.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MemoryLocation {
    /// The target that contains the memory.
    pub target: TargetId,
    /// The debugger's name for the address space, or `None` for the target's default space.
    pub space: Option<String>,
    /// The address within the address space.
    pub address: u64,
}

impl MemoryLocation {
    /// Creates the location of `address` in the default address space of `target`.
    pub fn new(target: TargetId, address: u64) -> Self {
        Self {
            target,
            space: None,
            address,
        }
    }
}

/// A thread of a stopped target.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Thread {
    /// The id of the thread.
    pub id: ThreadId,
    /// The operating system's thread id, which a core file also records.
    pub system_id: u64,
    /// The name of the thread.
    pub name: Option<String>,
}

/// The stack frame that a request applies to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FrameId {
    /// The thread or lane that contains the frame.
    pub context: ExecutionContext,
    /// The index of the frame, where 0 is the innermost frame.
    pub index: usize,
}

impl FrameId {
    /// Creates the id of the frame at index `frame` in `thread`.
    pub fn new(thread: impl Into<ExecutionContext>, frame: usize) -> Self {
        Self {
            context: thread.into(),
            index: frame,
        }
    }

    /// Creates the id for a request to the executable of `target`, which has no process.
    pub fn without_process(target: TargetId) -> Self {
        Self::new(ExecutionContext::Executable(target), 0)
    }

    /// Returns whether the id refers to a thread or lane.
    pub fn has_process(self) -> bool {
        !matches!(self.context, ExecutionContext::Executable(_))
    }

    /// Returns the target that contains the frame.
    pub fn get_target(self) -> TargetId {
        self.context.get_target()
    }
}

/// The result of a command in the debugger's own language.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RawCommandResult {
    /// Whether the debugger accepted the command.
    pub succeeded: bool,
    /// The output of the command, including errors.
    pub text: String,
    /// Whether the command resumed the program. The next wait returns the resulting stop.
    pub has_stop: bool,
    /// Whether the program is still running.
    pub is_running: bool,
    /// Whether a host process exists after the command.
    pub has_process: bool,
}

/// The debugger's id of a breakpoint or watchpoint, which is unique across targets.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct BackendBreakpointId(pub u32);

/// The arguments, environment and streams of a process to launch.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LaunchInfo {
    /// The arguments, which the program receives unchanged.
    pub args: Vec<String>,
    /// Environment variables in addition to dbgtest's environment.
    pub env: Vec<(String, String)>,
    /// The file for standard input.
    pub stdin: PathBuf,
    /// The terminal for standard output and standard error.
    pub terminal: PathBuf,
    /// The working directory.
    pub working_directory: PathBuf,
}

/// A debugger with the test program's executable loaded. When one target stops, other targets may
/// keep running. A request that requires a stopped target stops the target without reporting a
/// stop, and queues any concurrent stop for the next wait.
pub trait DebuggerBackend: ProcessControl + FrameInspection + Send {
    /// Returns the target that has the executable, and accepts breakpoints, before any launch.
    fn get_initial_target(&self) -> TargetId;

    /// Returns an expression that converts the scalar `condition` to a boolean, and that is an
    /// error for a structure, a union or a vector.
    fn convert_to_boolean(&self, condition: &str) -> String {
        format!("({condition}) != 0")
    }

    /// Replaces the deadline of every wait.
    fn set_deadline(&mut self, deadline: Deadline);

    /// Opens a core file of the executable, choosing the target as [`ProcessControl::attach`] does.
    /// Returns the stop of the first thread in the core file.
    fn open_core(&mut self, path: &Path) -> Result<BackendStop>;

    /// Writes a core file of the stopped `target` to `path`.
    fn save_core(&mut self, target: TargetId, path: &Path) -> Result<()>;

    /// Lists the targets that have a process or a core file.
    fn list_targets(&mut self) -> Result<Vec<Target>>;

    /// Sets a breakpoint that stops only `target`. The breakpoint may be pending.
    fn insert_breakpoint(
        &mut self,
        target: TargetId,
        location: &BreakpointLocation,
        condition: Option<&str>,
    ) -> Result<BackendBreakpointId>;

    /// Sets a watchpoint on the object that `expression` names in `frame_id`, for all threads of
    /// the target.
    fn insert_watchpoint(
        &mut self,
        frame_id: FrameId,
        expression: &str,
    ) -> Result<BackendBreakpointId>;

    /// Sets a watchpoint on the register `name` of the thread or lane of `frame_id`.
    fn insert_register_watchpoint(
        &mut self,
        frame_id: FrameId,
        name: &str,
    ) -> Result<BackendBreakpointId>;

    /// Enables or disables the breakpoint or watchpoint `id`.
    fn set_enabled(&mut self, id: BackendBreakpointId, enabled: bool) -> Result<()>;

    /// Deletes the breakpoint or watchpoint `id`.
    fn delete_breakpoint(&mut self, id: BackendBreakpointId) -> Result<()>;

    /// Lists the threads of `target`, starting with the main thread.
    fn list_threads(&mut self, target: TargetId) -> Result<Vec<Thread>>;

    /// Lists at most `limit` frames of `thread`, innermost first, including inlined frames.
    fn list_frames(&mut self, thread: ExecutionContext, limit: usize) -> Result<Vec<Frame>>;

    /// Evaluates `expression` in `frame_id`.
    fn evaluate_expression(&mut self, frame_id: FrameId, expression: &str) -> Result<Value>;

    /// Returns the debugger's name for the type of `expression`.
    fn get_type_name(&mut self, frame_id: FrameId, expression: &str) -> Result<String>;

    /// Describes the type of `expression` without evaluating `expression`.
    fn describe_type(&mut self, frame_id: FrameId, expression: &str) -> Result<ObjectType>;

    /// Lists the names and values of the enumerators of the enumeration type of `expression`.
    fn list_enumerators(
        &mut self,
        frame_id: FrameId,
        expression: &str,
    ) -> Result<Vec<(String, i128)>>;

    /// Assigns the C literal `value` to the object that `expression` names.
    fn assign_value(&mut self, frame_id: FrameId, expression: &str, value: &str) -> Result<()>;

    /// Reads the register `name`. `pc`, `sp` and `fp` are valid on every architecture.
    fn read_register(&mut self, frame_id: FrameId, name: &str) -> Result<Value>;

    /// Writes the C literal `value` to the register `name`.
    fn set_register(&mut self, frame_id: FrameId, name: &str, value: &str) -> Result<()>;

    /// Returns the address of the executable's global symbol `name`. Requires no debug info.
    fn get_symbol_address(&mut self, target: TargetId, name: &str) -> Result<u64>;

    /// Reads exactly `length` bytes at `address`, or fails.
    fn read_memory(&mut self, target: TargetId, address: u64, length: usize) -> Result<Vec<u8>>;

    /// Reads exactly `length` bytes at `location`, as the thread or lane of `frame_id` sees them.
    fn read_location(
        &mut self,
        frame_id: FrameId,
        location: &MemoryLocation,
        length: usize,
    ) -> Result<Vec<u8>>;

    /// Writes `bytes` at `location`. A replay evaluates `expression` in `frame_id` for the address.
    fn write_location(
        &mut self,
        frame_id: FrameId,
        location: &MemoryLocation,
        expression: &str,
        bytes: &[u8],
    ) -> Result<()>;

    /// Writes `bytes` at `offset` from the global symbol `name`. A replay resolves the symbol
    /// again.
    fn write_symbol(
        &mut self,
        target: TargetId,
        name: &str,
        offset: u64,
        bytes: &[u8],
    ) -> Result<()>;

    /// Executes `command` with the debugger's default settings and the settings of earlier raw
    /// commands. Selects `frame_id` first; with `None`, keeps the previous command's selection.
    fn execute_command(
        &mut self,
        frame_id: Option<FrameId>,
        command: &str,
        mode: CommandMode,
    ) -> Result<RawCommandResult>;

    /// Waits for output or a stop after a background command. Returns `None` if no thread runs.
    fn wait_for_output(&mut self) -> Result<Option<RawCommandResult>>;

    /// Returns the text that the debugger prints for the stop in `frame_id`, or for the exit of the
    /// target of a `frame_id` that has no process.
    fn get_stop_text(&mut self, frame_id: FrameId) -> Result<String>;

    /// Configures the debugger so that the raw launch command `command` uses `launch_info`.
    fn prepare_launch(&mut self, launch_info: &LaunchInfo, command: &str) -> Result<()>;

    /// Returns a script that repeats every state-changing request, selects `frame_id`, prints
    /// `notes` and enters the debugger's prompt.
    fn create_replay(&self, frame_id: Option<FrameId>, notes: &[&str]) -> Replay;

    /// Kills every target and all descendant processes. If `reusable`, the debugger process may be
    /// returned to the pool.
    fn close(self: Box<Self>, reusable: bool) -> Result<()>;
}

/// The run control of a [`DebuggerBackend`].
pub trait ProcessControl {
    /// Launches the process of `target` without waiting. A forked child that is not followed runs
    /// without the debugger and without breakpoints.
    fn launch(&mut self, target: TargetId, launch_info: &LaunchInfo) -> Result<()>;

    /// Attaches to the process `pid` of the executable, and leaves the process stopped. Uses the
    /// initial target if that target has no process, and otherwise a new target. A replay evaluates
    /// `pid_expression` in the host to find the process.
    fn attach(&mut self, pid: u32, pid_expression: Option<&str>) -> Result<TargetId>;

    /// Sets the follow mode. The breakpoints of the initial target apply to every followed child.
    fn set_follow_mode(&mut self, mode: FollowMode) -> Result<()>;

    /// Removes and returns the children that were followed since the last call. Sends no command.
    fn take_followed_children(&mut self) -> Vec<FollowedChild>;

    /// Prepares the initial target for another launch, after every process has ended.
    fn prepare_restart(&mut self) -> Result<()>;

    /// Resumes every target.
    fn resume(&mut self) -> Result<()>;

    /// Resumes only `target`, and returns the next stop or exit of `target`, which may have been
    /// queued. The stops of other targets remain queued.
    fn run_target_to_stop(&mut self, target: TargetId) -> Result<BackendStop>;

    /// Starts a step of the thread of `frame_id`, and resumes all other threads and targets.
    fn step(&mut self, frame_id: FrameId, step: Step) -> Result<()>;

    /// Waits for the next stop or exit of any target.
    fn wait_for_stop(&mut self) -> Result<BackendStop>;

    /// Requests a stop of the running targets. The next wait returns one stop, which may have
    /// another reason.
    fn interrupt(&mut self) -> Result<()>;

    /// Removes the breakpoints from `target` and detaches.
    fn detach(&mut self, target: TargetId) -> Result<()>;

    /// Kills the process of `target`, or closes the core file. No stop event follows.
    fn kill(&mut self, target: TargetId) -> Result<()>;
}
