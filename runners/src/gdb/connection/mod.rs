//! Owns the GDB and gdbserver processes, sends MI commands, and sorts GDB's output into responses
//! and notifications.

mod server;

use std::collections::VecDeque;
use std::fmt::Write;
use std::io;
use std::path::Path;
use std::time::Duration;

use dbgtest_core::deadline::{Deadline, WaitError};
use dbgtest_core::process::{Channel, Child, Command, Streams};
use dbgtest_core::scratch::TempDirectory;
use dbgtest_core::session::{Result, SessionError};
use dbgtest_core::transcript::Transcript;
use nix::sys::signal::{self, Signal};
use nix::unistd::Pid;

use self::server::ServerProcess;
use super::mi::{self, MiValue, Record, ResultRecord, quote_argument};

/// The maximum number of consecutive non-MI lines. A wrapper script may print a few such lines.
const MAX_NON_MI_LINE_COUNT: usize = 1000;
/// The number of output lines that a crash error quotes.
const RECENT_LINE_COUNT: usize = 12;
const MAX_RECENT_LINE_LENGTH: usize = 400;
const EVENT_POLL_INTERVAL: Duration = Duration::from_millis(50);
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);
/// GDB's response to one command.
#[derive(Debug, Default)]
pub struct Response {
    /// The fields of the result record.
    pub fields: MiValue,
    /// The error message, if the command failed.
    pub error: Option<String>,
    /// The output of the console stream.
    pub console_output: String,
    /// The interleaved output of the console and log streams.
    pub combined_output: String,
}

impl Response {
    /// Converts an error response to a [`SessionError`].
    pub fn into_result(self) -> Result<Self> {
        match self.error {
            Some(message) => Err(SessionError::Refused(message)),
            None => Ok(self),
        }
    }
}

/// An asynchronous record.
#[derive(Debug, Default)]
pub struct Notification {
    /// The record's class, such as `stopped`.
    pub class: String,
    pub fields: MiValue,
    /// For a `*stopped` record, GDB's output since the last result record.
    pub output: String,
}

/// Returns the MI command that executes the CLI `command`. `options` select a thread or frame.
pub fn format_console_command(options: &str, command: &str) -> String {
    let command = quote_argument(command);
    format!("-interpreter-exec {options} console {command}")
}

/// Returns whether `command` is a query that cannot change the selected frame.
fn preserves_selection(command: &str) -> bool {
    const PREFIXES: [&str; 2] = [
        "-data-evaluate-expression  \"",
        "-interpreter-exec  console \"ptype ",
    ];
    PREFIXES.iter().any(|prefix| command.starts_with(prefix))
}

/// A GDB process and its debug server. Both run in a temporary directory whose file names need no
/// quoting.
#[derive(Debug)]
pub struct Connection {
    channel: Channel,
    gdb: Child,
    server: Option<ServerProcess>,
    working_directory: TempDirectory,
    pub is_server_connected: bool,
    /// Whether GDB receives `-gdb-exit`, to release resources, before being killed.
    pub requires_exit_command: bool,
    /// The deadline of every read and write.
    pub deadline: Deadline,
    /// The log of sent and received lines.
    pub transcript: Transcript,
    /// The notifications that have been read but not processed.
    pub notifications: VecDeque<Notification>,
    /// If present, receives the text of each record: stream records decoded, others verbatim.
    pub record_log: Option<String>,
    /// Whether non-MI lines are console output, as during a raw `shell` or `pipe` command.
    pub captures_non_mi_output: bool,
    /// The stream output since the last result record.
    pending_output: Response,
    /// The thread number and frame index that GDB has selected, if known.
    selected_frame: Option<(u64, usize)>,
    /// The token of the last command sent.
    last_token: u64,
    recent_lines: VecDeque<String>,
}

impl Connection {
    /// Spawns GDB with `command`, without waiting for GDB to initialize.
    pub fn spawn(command: &Command, deadline: Deadline) -> Result<Self> {
        let working_directory = TempDirectory::new()?;
        let (channel, gdb_socket) = Channel::create_pair()?;
        let streams = Streams {
            stdin: Some(gdb_socket.try_clone()?),
            stdout: Some(gdb_socket.try_clone()?),
            stderr: Some(gdb_socket),
            ..Streams::default()
        };
        let gdb = command.clone().arg("--interpreter=mi3").spawn(streams)?;
        let cd_command = format!(
            "-environment-cd {}",
            quote_argument(working_directory.path())
        );
        let mut connection = Self {
            channel,
            gdb,
            server: None,
            working_directory,
            is_server_connected: false,
            requires_exit_command: false,
            deadline,
            transcript: Transcript::default(),
            notifications: VecDeque::new(),
            pending_output: Response::default(),
            record_log: None,
            captures_non_mi_output: false,
            selected_frame: None,
            last_token: 0,
            recent_lines: VecDeque::new(),
        };
        connection.send_commands(&[cd_command])?;
        Ok(connection)
    }

    /// Returns GDB's working directory.
    pub fn working_directory(&self) -> &Path {
        self.working_directory.path()
    }

    /// Sends `commands` without waiting for the responses.
    pub fn send_commands(&mut self, commands: &[impl AsRef<str>]) -> Result<()> {
        let mut buffer = String::new();
        for command in commands {
            if !preserves_selection(command.as_ref()) {
                self.selected_frame = None;
            }
            self.last_token += 1;
            let line_offset = buffer.len();
            let _ = writeln!(buffer, "{}{}", self.last_token, command.as_ref());
            self.transcript.record_sent(&buffer[line_offset..]);
        }
        Ok(self.channel.write_text(&buffer, &self.deadline)?)
    }

    /// Executes `commands` in one round trip. Each response may be an error.
    pub fn execute_batch(&mut self, commands: &[impl AsRef<str>]) -> Result<Vec<Response>> {
        let first_token = self.last_token + 1;
        self.send_commands(commands)?;
        (first_token..=self.last_token)
            .map(|token| self.read_response(token))
            .collect()
    }

    /// Selects the frame `frame_index` of the thread `thread_number`, unless that frame is selected.
    pub fn select_frame(&mut self, thread_number: u64, frame_index: usize) -> Result<()> {
        let selection = Some((thread_number, frame_index));
        if self.selected_frame != selection {
            let commands = [
                format!("-thread-select {thread_number}"),
                format!("-stack-select-frame {frame_index}"),
            ];
            for response in self.execute_batch(&commands)? {
                response.into_result()?;
            }
            self.selected_frame = selection;
        }
        Ok(())
    }

    /// Executes `command`, and fails if the response is an error.
    pub fn execute_command(&mut self, command: &str) -> Result<Response> {
        self.try_execute_command(command)?.into_result()
    }

    /// Executes `command` and returns the response, which may be an error.
    pub fn try_execute_command(&mut self, command: &str) -> Result<Response> {
        self.send_commands(&[command])?;
        self.read_response(self.last_token)
    }

    fn read_response(&mut self, expected_token: u64) -> Result<Response> {
        loop {
            let Some(result) = self.read_record()? else {
                continue;
            };
            let output = std::mem::take(&mut self.pending_output);
            if result.token == Some(expected_token) {
                return Ok(Response {
                    error: result
                        .get_error_message()
                        .map(|message| message.trim().to_owned()),
                    fields: result.fields,
                    ..output
                });
            }
        }
    }

    /// Waits until a notification is queued. Fails on `^error`, which may follow `^running`.
    pub fn wait_for_notification(&mut self) -> Result<()> {
        while self.notifications.is_empty() {
            if let Some(result) = self.read_record()?
                && let Some(message) = result.get_error_message()
            {
                return Err(SessionError::Refused(message.to_owned()));
            }
        }
        Ok(())
    }

    /// Waits for a notification of an event that GDB has already collected from a process.
    ///
    /// GDB 13 stops polling for such an event if another target event is selected first. SIGCHLD
    /// makes GDB poll again.
    pub fn wait_for_collected_event(&mut self) -> Result<()> {
        let case_deadline = self.deadline.clone();
        loop {
            self.deadline = case_deadline.with_timeout(EVENT_POLL_INTERVAL);
            let result = self.wait_for_notification();
            self.deadline = case_deadline.clone();
            if !matches!(result, Err(SessionError::TimedOut)) {
                return result;
            }
            case_deadline.check_expiry()?;
            let _ = signal::kill(Pid::from_raw(self.gdb.pid().cast_signed()), Signal::SIGCHLD);
        }
    }

    /// Reads one MI record. Returns a result record, and buffers any other record.
    fn read_record(&mut self) -> Result<Option<ResultRecord>> {
        for _ in 0..MAX_NON_MI_LINE_COUNT {
            let mut line = self.read_line()?;
            let mut record = mi::parse_record(&line);
            if self.captures_non_mi_output {
                if let Some(text) = mi::take_text_before_result(&mut line, self.last_token) {
                    self.transcript.record_received(&text);
                    let text_record = Record::Console(text);
                    self.append_to_log("", Some(&text_record));
                    self.handle_record(text_record)?;
                    record = mi::parse_record(&line);
                } else if record == Ok(Record::NonMiOutput) {
                    record = Ok(Record::Console(format!("{line}\n")));
                }
            }
            if record != Ok(Record::Prompt) {
                self.append_to_log(&line, record.as_ref().ok());
                self.transcript.record_received(&line);
                self.record_recent_line(line);
            }
            match record {
                Ok(Record::NonMiOutput) => {}
                Ok(record) => return self.handle_record(record),
                Err(error) => return Err(self.create_crash_error(&error.to_string())),
            }
        }
        let cause = format!("gdb printed {MAX_NON_MI_LINE_COUNT} consecutive non-MI lines");
        Err(self.create_crash_error(&cause))
    }

    fn read_line(&mut self) -> Result<String> {
        let cause = match self.channel.read_line(&self.deadline) {
            Ok(Some(line)) => return Ok(line),
            Ok(None) => match self
                .gdb
                .wait(&self.deadline.with_timeout(Duration::from_secs(1)))
            {
                Ok(status) => format!("gdb ended unexpectedly ({status})"),
                Err(_) => "gdb ended unexpectedly (standard output is closed)".to_owned(),
            },
            Err(WaitError::Io(error)) if error.kind() == io::ErrorKind::InvalidData => {
                format!("gdb printed invalid output: {error}")
            }
            Err(error) => return Err(error.into()),
        };
        Err(self.create_crash_error(&cause))
    }

    fn handle_record(&mut self, record: Record) -> Result<Option<ResultRecord>> {
        match record {
            Record::Console(_) | Record::Log(_)
                if self.pending_output.combined_output.len() > Channel::MAX_LINE_LENGTH =>
            {
                let max_mebibytes = Channel::MAX_LINE_LENGTH >> 20;
                let cause = format!("gdb's response is longer than {max_mebibytes} MiB");
                return Err(self.create_crash_error(&cause));
            }
            Record::Async { class, fields } => {
                let output = if class == "stopped" {
                    self.selected_frame = None;
                    // The text of a stop is not part of the next command's console output.
                    self.pending_output.console_output.clear();
                    self.pending_output.combined_output.clone()
                } else {
                    String::new()
                };
                self.notifications.push_back(Notification {
                    class,
                    fields,
                    output,
                });
            }
            Record::Console(text) => {
                self.pending_output.combined_output += &text;
                self.pending_output.console_output += &text;
            }
            Record::Log(text) => {
                self.check_server_error(&text)?;
                self.pending_output.combined_output += &text;
            }
            Record::Result(result) => {
                self.check_server_error(result.fields.get_string("msg").unwrap_or_default())?;
                // `*running` follows the result record, so the caller would miss the state change.
                if result.class == "running" {
                    self.notifications.push_back(Notification {
                        class: "resumed".into(),
                        ..Notification::default()
                    });
                }
                return Ok(Some(result));
            }
            Record::Prompt | Record::NonMiOutput => {}
        }
        Ok(None)
    }

    fn append_to_log(&mut self, line: &str, record: Option<&Record>) {
        match (&mut self.record_log, record) {
            (Some(log), Some(Record::Console(text) | Record::Log(text))) => *log += text,
            (Some(log), Some(Record::Result(_) | Record::Async { .. })) => {
                let _ = writeln!(
                    log,
                    "{}",
                    line.trim_start_matches(|character: char| character.is_ascii_digit())
                );
            }
            _ => {}
        }
    }

    /// Waits until a notification or stream output is available.
    pub fn wait_for_output(&mut self) -> Result<()> {
        while self.notifications.is_empty() && self.pending_output.combined_output.is_empty() {
            self.read_record()?;
        }
        Ok(())
    }

    fn record_recent_line(&mut self, mut line: String) {
        if line.starts_with('=') {
            return;
        }
        line.truncate(line.floor_char_boundary(MAX_RECENT_LINE_LENGTH));
        if self.recent_lines.len() == RECENT_LINE_COUNT {
            self.recent_lines.pop_front();
        }
        self.recent_lines.push_back(line);
    }

    /// Returns GDB's most recent output lines, excluding `=` notifications.
    pub fn recent_lines(&self) -> impl Iterator<Item = &str> {
        self.recent_lines.iter().map(String::as_str)
    }

    /// Creates a crash error from `cause` and the most recent output of GDB and the server.
    pub fn create_crash_error(&self, cause: &str) -> SessionError {
        let server_output = self.drain_server_output();
        let skipped_count = server_output
            .lines()
            .count()
            .saturating_sub(RECENT_LINE_COUNT);
        let mut lines: Vec<_> = self.recent_lines().collect();
        lines.extend(server_output.lines().skip(skipped_count));
        SessionError::Crashed(format!("{cause}; last output:\n{}", lines.join("\n")))
    }

    /// Kills the orphaned descendants of the program.
    pub fn kill_orphans(&mut self) -> io::Result<()> {
        match &mut self.server {
            Some(server) => server.child.kill_orphans(),
            None => self.gdb.kill_orphans(),
        }
    }

    /// Kills GDB, the server and their descendants.
    pub fn terminate_processes(mut self) -> io::Result<()> {
        if self.requires_exit_command {
            self.deadline = self.deadline.with_timeout(EXIT_TIMEOUT);
            let _ = self.send_commands(&["-gdb-exit"]);
            let _ = self.gdb.wait(&self.deadline);
        }
        self.gdb.kill()?;
        if let Some(server) = &mut self.server {
            server.child.kill()?;
        }
        Ok(())
    }
}
