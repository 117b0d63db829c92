//! The requests that dbgtest sends to the bridge. Each variant of [`Request`] corresponds to the
//! Python handler of the same name, and each field to a parameter of that handler.

use std::borrow::Cow;
use std::path::Path;

use camino::Utf8Path;
use dbgtest_core::session::{Result, SessionError};
use serde::Serialize;
use serde_json::Value as Json;

use super::locations::ResolvedLocation;
use super::variable_path::VariablePath;
use crate::backend::FrameId;

/// A request to the bridge. A `target` field is an index into the bridge's list of targets. In
/// breakpoint requests, `None` selects LLDB's dummy target.
#[derive(Serialize)]
#[serde(rename_all = "snake_case", tag = "name", content = "arguments")]
pub(crate) enum Request<'a> {
    // The debugger.
    Describe {},
    Configure {
        commands: &'a [&'a str],
    },
    ConfigurePrompt {
        commands: &'a [&'a str],
    },
    Set {
        name: &'a str,
        value: &'a str,
    },
    SetEnvironment {
        changes: Vec<(&'a str, Option<Cow<'a, str>>)>,
    },
    Command {
        text: &'a str,
        target: u32,
        scope: Scope,
    },
    RawCommand {
        text: &'a str,
        target: Option<u32>,
        scope: Option<Scope>,
        is_background: bool,
    },
    StopText {
        scope: Scope,
    },
    Reset {
        cached_directories: &'a [&'a str],
    },
    FreeModules {},

    // Targets and processes.
    StartServer {
        path: &'a Utf8Path,
        variables: ServerVariables,
        options: &'a [&'a str],
    },
    CreateTarget {
        program: Option<&'a Utf8Path>,
    },
    Connect {
        target: u32,
        announce: Option<DeviceSymbols>,
    },
    Launch {
        target: u32,
        invocation: LaunchArguments<'a>,
        fixed_addresses: bool,
        /// The executable, if an `exec` may have replaced the executable of the target.
        program: Option<&'a Utf8Path>,
    },
    PrepareLaunch {
        target: u32,
        invocation: LaunchArguments<'a>,
    },
    Attach {
        target: u32,
        pid: u32,
        server: Option<&'a Utf8Path>,
    },
    LoadCore {
        target: u32,
        path: &'a Utf8Path,
    },
    SaveCore {
        target: u32,
        path: &'a Utf8Path,
    },
    LastStop {
        target: u32,
    },
    LastPacket {
        target: u32,
    },
    GetExit {
        target: u32,
    },
    ListTargets {},
    Resume {
        target: u32,
    },
    Step {
        scope: Scope,
        kind: &'a str,
        is_solo: bool,
    },
    Interrupt {
        target: u32,
    },
    Signal {
        target: u32,
        name: &'a str,
    },
    Detach {
        target: u32,
    },
    Kill {
        target: u32,
    },

    // Breakpoints and watchpoints.
    ListBreakpoints {
        target: u32,
    },
    FindFunctions {
        target: Option<u32>,
        base_name: &'a str,
    },
    InsertBreakpoint {
        target: Option<u32>,
        #[serde(rename = "place")]
        location: &'a ResolvedLocation,
        condition: Option<&'a str>,
        name: Option<String>,
    },
    InsertAddressBreakpoint {
        target: u32,
        address: u64,
    },
    IsBreakpointInserted {
        target: u32,
        number: u64,
    },
    Watch {
        scope: Scope,
        subject: Expression<'a>,
    },
    #[serde(rename = "change_trap")]
    UpdateStoppoint {
        target: Option<u32>,
        watchpoint: bool,
        number: u64,
        change: &'a str,
    },

    // A stopped process.
    Threads {
        target: u32,
    },
    Frames {
        scope: Scope,
        limit: usize,
    },
    Evaluate {
        scope: Scope,
        subject: Expression<'a>,
    },
    Variables {
        scope: Scope,
        global_names: &'a [String],
        max_size: usize,
    },
    TypeOf {
        scope: Scope,
        subject: Expression<'a>,
    },
    DescribeType {
        scope: Scope,
        subject: Expression<'a>,
    },
    Enumerators {
        scope: Scope,
        subject: Expression<'a>,
    },
    Register {
        scope: Scope,
        name: &'a str,
    },
    RegisterShape {
        scope: Scope,
        name: &'a str,
    },
    SetRegister {
        scope: Scope,
        name: &'a str,
        value: &'a str,
    },
    SymbolAddress {
        target: u32,
        name: &'a str,
    },
    ReadMemory {
        target: u32,
        address: u64,
        length: usize,
    },
    WriteMemory {
        target: u32,
        address: u64,
        hex: &'a str,
    },

    // A GPU plugin's target.
    Triple {
        target: u32,
    },
    GpuThreads {
        target: u32,
    },
    DescribeGpuThread {
        scope: Scope,
    },
    LaunchShape {
        scope: Scope,
    },
    ReadObject {
        scope: Scope,
        subject: Expression<'a>,
        length: usize,
    },
    ReadSpace {
        target: u32,
        space: &'a str,
        scope: Option<Scope>,
        address: u64,
        length: usize,
    },
}

impl Request<'_> {
    /// Returns the request's name and the JSON object of the request's arguments.
    pub(crate) fn encode(&self) -> Result<(String, Json)> {
        let mut encoded = serde_json::to_value(self).map_err(|error| {
            SessionError::InvalidRequest(format!("cannot encode a request to LLDB: {error}"))
        })?;
        let name = encoded["name"].as_str().unwrap_or_default().to_owned();
        Ok((name, encoded["arguments"].take()))
    }
}

/// A [`FrameId`] in the bridge's format. A target without a process has no thread or frame.
#[derive(Debug, Clone, Copy, Serialize)]
pub(crate) struct Scope {
    target: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    thread: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    frame: Option<usize>,
}

impl From<FrameId> for Scope {
    fn from(frame_id: FrameId) -> Self {
        let thread = frame_id.context.as_thread();
        Self {
            target: frame_id.get_target().0,
            thread: thread.map(|thread| thread.number),
            frame: thread.map(|_| frame_id.index),
        }
    }
}

/// An expression, with the parsed variable path if the expression is a variable path.
#[derive(Serialize)]
pub(crate) struct Expression<'a> {
    expression: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    path: Option<VariablePath<'a>>,
}

impl<'a> Expression<'a> {
    pub(crate) fn new(expression: &'a str) -> Self {
        Self {
            expression,
            path: VariablePath::parse(expression),
        }
    }
}

/// Overrides for the environment of a debug server.
#[derive(Serialize)]
pub(crate) struct ServerVariables {
    #[serde(rename = "PATH", skip_serializing_if = "Option::is_none")]
    pub search_path: Option<&'static str>,
}

/// The symbols through which the bridge detects the CPU device's process.
#[derive(Serialize)]
pub(crate) struct DeviceSymbols {
    /// The function that the host calls when the device process is ready.
    pub hook: &'static str,
    /// The variable that contains the device's process id.
    pub pid: &'static str,
}

/// The arguments, environment, standard streams and working directory of an inferior.
#[derive(Serialize)]
pub(crate) struct LaunchArguments<'a> {
    pub args: &'a [String],
    pub env: &'a [(String, String)],
    /// The paths of standard input, output and error.
    pub files: [&'a Utf8Path; 3],
    pub directory: &'a Utf8Path,
}

/// Returns `path` for a request, or an error if `path` is not UTF-8.
pub(crate) fn encode_path(path: &Path) -> Result<&Utf8Path> {
    Utf8Path::from_path(path).ok_or_else(|| {
        SessionError::Launch(format!(
            "cannot pass the path {} to LLDB: the path is not UTF-8; rename the file",
            path.display()
        ))
    })
}
