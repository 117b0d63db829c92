//! Spawns the debug server, connects GDB to the server, and detects the server's failures.

use std::cell::Cell;
use std::fs::{self, File};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixListener;

use dbgtest_core::process::{Child, Command, PseudoTerminal, Streams};
use dbgtest_core::session::Result;

use super::Connection;

/// The message that gdbserver prints before hanging if the system denies ptrace.
const PTRACE_DENIED_MESSAGE: &str = "Cannot PTRACE_TRACEME";
/// The prefixes of GDB's messages for a lost server connection or a remote protocol error.
const SERVER_ERROR_PREFIXES: [&str; 10] = [
    "Remote connection closed",
    "Remote communication error",
    "Remote replied unexpectedly",
    "Ignoring packet error",
    "Invalid hex digit",
    "Invalid remote reply",
    "Unknown remote qXfer reply",
    "Remote 'g' packet reply",
    "Truncated register",
    "Malformed packet",
];

#[derive(Debug)]
pub(super) struct ServerProcess {
    pub child: Child,
    /// The terminal that receives the server's standard error.
    log: PseudoTerminal,
    /// The number of bytes of `log` that have been consumed.
    log_offset: Cell<usize>,
}

impl Connection {
    /// Spawns a server that uses its standard streams, and connects GDB to the server through a
    /// socket. GDB's `target extended-remote | SERVER` would make a system call per byte read.
    pub fn spawn_server(&mut self, server_command: &Command) -> Result<()> {
        // A socket path is limited to 108 bytes, and the directory's path may be longer.
        let directory = File::open(self.working_directory())?;
        let _ = fs::remove_file(self.working_directory().join("socket"));
        let socket_path = format!("/proc/self/fd/{}/socket", directory.as_raw_fd());
        let listener = UnixListener::bind(socket_path)?;
        // After this response and its prompt, all of GDB's output concerns the server.
        self.execute_command("-gdb-show confirm")?;
        self.read_record()?;
        self.send_commands(&["-target-select extended-remote socket"])?;
        while self
            .deadline
            .wait_until_readable(&[listener.as_fd(), self.channel.as_fd()])?
            != 0
        {
            if self.read_record()?.is_some() {
                return Err(self.create_crash_error("gdb did not connect to the debug server"));
            }
        }
        let socket = OwnedFd::from(listener.accept()?.0);
        let log = PseudoTerminal::open()?;
        let streams = Streams {
            stdin: Some(socket.try_clone()?),
            stdout: Some(socket),
            stderr: Some(log.open_writer()?),
            ..Streams::default()
        };
        let child = server_command
            .clone()
            .with_current_dir(self.working_directory())
            .spawn(streams)?;
        let server = self.server.insert(ServerProcess {
            child,
            log,
            log_offset: Cell::new(0),
        });
        let is_ptrace_denied = server.log.wait_for_output(
            |output| output.contains(PTRACE_DENIED_MESSAGE),
            Some(self.channel.as_fd()),
            &self.deadline,
        )?;
        if is_ptrace_denied {
            return Err(self.create_crash_error("the debug server cannot trace programs"));
        }
        if let Some(message) = self.read_response(self.last_token)?.error {
            let cause = format!("gdb cannot use the debug server: {message}");
            return Err(self.create_crash_error(&cause));
        }
        Ok(())
    }

    /// Fails if GDB's `message` reports a failure of the debug server.
    pub(super) fn check_server_error(&self, message: &str) -> Result<()> {
        if SERVER_ERROR_PREFIXES
            .iter()
            .any(|prefix| message.starts_with(prefix))
            || message.contains(PTRACE_DENIED_MESSAGE)
        {
            let cause = format!("the debug server failed: {}", message.trim());
            return Err(self.create_crash_error(&cause));
        }
        Ok(())
    }

    /// Returns the server's output since the last call, and copies the output to the transcript.
    pub fn drain_server_output(&self) -> String {
        let Some(server) = &self.server else {
            return String::new();
        };
        let log_text = server.log.get_output();
        let offset = server.log_offset.replace(log_text.len());
        let output = log_text.get(offset..).unwrap_or_default();
        for line in output.lines() {
            self.transcript.record_received(line);
        }
        output.to_owned()
    }
}
