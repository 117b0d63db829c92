//! Tracks the possible process states through a test, and reports statements that are invalid in
//! every possible state, such as a read before the launch.

use dbgtest_core::diagnostic::Diagnostic;
use dbgtest_core::session::{CommandMode, FollowMode};

use super::group_by_on_block;
use crate::{
    ActualOperand, Check, ExpectedStop, FocusTarget, LiveStatement, Statement, TemplatePart,
};

/// A set of process states, with one bit for each state.
type StateSet = u8;

const NOT_STARTED: StateSet = 1;
/// The process was started without the debugger.
const UNATTACHED: StateSet = 2;
const STOPPED: StateSet = 4;
const DETACHED: StateSet = 8;
const EXITED: StateSet = 16;
const CORE_FILE: StateSet = 32;
const ALL_STATES: StateSet = StateSet::MAX;

/// The message and the help of a diagnostic.
type OrderError = (&'static str, &'static str);

/// Returns a diagnostic for each statement that is out of order. A statement in an `on` block is
/// treated as optional, so a specialised test may have more diagnostics.
pub fn check_order(statements: &[Statement<LiveStatement>]) -> Vec<Diagnostic> {
    let mut checker = OrderChecker {
        states: NOT_STARTED,
        ..OrderChecker::default()
    };
    checker.check_statements(statements, 0);
    checker.diagnostics
}

/// The origin of the text that `expect reply` checks.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum ReplySource {
    #[default]
    None,
    Command,
    /// A command that returned while the program runs, so that the output is incomplete.
    BackgroundCommand,
    Stop,
}

impl ReplySource {
    fn is_command(self) -> bool {
        matches!(self, Self::Command | Self::BackgroundCommand)
    }
}

/// A loop that controls the focus.
#[derive(Clone, Copy, PartialEq, Eq)]
enum FocusLoop {
    Lanes,
    Waves,
}

#[derive(Default)]
struct OrderChecker {
    states: StateSet,
    reply_source: ReplySource,
    has_sent_command: bool,
    has_completed_lane_loop: bool,
    /// Whether an earlier statement has set a named breakpoint or a watchpoint.
    has_named_breakpoint: bool,
    /// Whether the current process has stopped on the GPU in every case of the test.
    has_gpu_stop: bool,
    /// Whether an earlier `follow both` may have left several processes under the debugger.
    follows_both: bool,
    enclosing_loop: Option<FocusLoop>,
    /// Whether the current statement or an enclosing loop is in an `on` block.
    is_in_on_block: bool,
    /// Whether the checker is in the second pass over a loop body. Nested loops then need only one
    /// pass.
    is_second_pass: bool,
    diagnostics: Vec<Diagnostic>,
}

impl OrderChecker {
    fn check_statements(&mut self, statements: &[Statement<LiveStatement>], depth: usize) {
        for (is_on_block, group) in group_by_on_block(statements, depth) {
            if is_on_block {
                let states_if_skipped = self.states;
                let source_if_skipped = self.reply_source;
                self.check_statements(group, depth + 1);
                self.states |= states_if_skipped;
                if source_if_skipped.is_command() || self.reply_source.is_command() {
                    self.reply_source = ReplySource::Command;
                }
            } else {
                for statement in group {
                    self.check_statement(statement);
                }
            }
        }
    }

    fn check_statement(&mut self, statement: &Statement<LiveStatement>) {
        let was_in_on_block = self.is_in_on_block;
        self.is_in_on_block |= statement.is_in_on_block;
        let (valid_states, next_state) = get_transition(&statement.kind);
        let error = self
            .find_loop_error(&statement.kind, next_state.is_some())
            .or_else(|| self.find_missing_prerequisite(&statement.kind))
            .or_else(|| self.find_state_error(&statement.kind, valid_states));
        if let Some((message, help)) = error {
            self.diagnostics
                .push(Diagnostic::new(statement.span, message).with_help(help));
        }
        if let Some(next_state) = next_state {
            self.states = next_state;
            if self.follows_both && next_state & (EXITED | DETACHED) != 0 {
                // Another process may remain.
                self.states |= STOPPED;
            }
            if next_state == NOT_STARTED {
                self.reply_source = ReplySource::None;
            } else if reports_stop(&statement.kind) {
                self.reply_source = ReplySource::Stop;
            }
        }
        self.apply_statement(&statement.kind);
        self.is_in_on_block = was_in_on_block;
    }

    /// Checks the body of `statement`, and records the effects other than a state transition.
    fn apply_statement(&mut self, statement: &LiveStatement) {
        if statement.get_expected_stop().is_some() && statement.get_gpu_location().is_some() {
            self.has_gpu_stop |= !self.is_in_on_block;
        }
        match statement {
            LiveStatement::Restart => self.has_gpu_stop = false,
            LiveStatement::Break { .. } | LiveStatement::Watch { .. } => {
                self.has_named_breakpoint = true;
            }
            LiveStatement::WaitForReply(_) => self.reply_source = ReplySource::Command,
            LiveStatement::Send { .. } => {
                self.has_sent_command = true;
                self.reply_source = if is_background_command(statement) {
                    ReplySource::BackgroundCommand
                } else {
                    ReplySource::Command
                };
                // The command may start, attach to or select a process.
                self.states |= STOPPED;
            }
            LiveStatement::Follow(mode) => self.follows_both |= *mode == FollowMode::Both,
            LiveStatement::LaneLoop(lane_loop) => {
                self.check_loop_body(FocusLoop::Lanes, &lane_loop.body);
                self.has_completed_lane_loop = true;
            }
            LiveStatement::WaveLoop(body) => self.check_loop_body(FocusLoop::Waves, body),
            LiveStatement::RangeLoop { body, .. } => {
                let initial_states = self.states;
                self.check_statements(body, 0);
                if self.states != initial_states && !self.is_second_pass {
                    self.is_second_pass = true;
                    self.check_statements(body, 0);
                    self.is_second_pass = false;
                }
            }
            _ => {}
        }
    }

    fn check_loop_body(&mut self, kind: FocusLoop, body: &[Statement<LiveStatement>]) {
        let outer_loop = self.enclosing_loop.replace(kind);
        self.check_statements(body, 0);
        self.enclosing_loop = outer_loop;
    }

    /// Returns an error if `statement` resumes the program or moves the focus against the enclosing
    /// loop.
    fn find_loop_error(
        &self,
        statement: &LiveStatement,
        changes_state: bool,
    ) -> Option<OrderError> {
        let kind = self.enclosing_loop?;
        let moves_focus = match statement {
            LiveStatement::Focus(FocusTarget::Lane { .. } | FocusTarget::LaneIndex(_)) => {
                kind == FocusLoop::Lanes
            }
            LiveStatement::Focus(_) | LiveStatement::WaveLoop(_) => true,
            _ => false,
        };
        if !changes_state && !moves_focus {
            return None;
        }
        let message = match kind {
            FocusLoop::Lanes => "a lane loop controls program execution and the focus",
            FocusLoop::Waves => "a wave loop controls program execution and the focused wave",
        };
        Some((message, "move the statement after the loop"))
    }

    /// Returns an error if `statement` depends on an earlier statement that the script lacks.
    fn find_missing_prerequisite(&self, statement: &LiveStatement) -> Option<OrderError> {
        let reads_visit_count = statement.get_actual_operand().is_some_and(|operand| {
            matches!(
                operand.value,
                ActualOperand::LanesVisited | ActualOperand::WavesVisited
            )
        });
        Some(match statement {
            LiveStatement::Expect(Check::ReplyLacks(_))
                if self.reply_source == ReplySource::BackgroundCommand =>
            {
                (
                    "the reply to a background command has none of the command's later output",
                    "write `wait for reply /…/` first",
                )
            }
            LiveStatement::Continue(stop)
                if matches!(stop.value, ExpectedStop::GpuTarget)
                    && self.has_gpu_stop
                    && !self.has_sent_command
                    && !self.follows_both =>
            {
                (
                    "the GPU target already exists, because the program has stopped on the GPU",
                    "move the statement before the first GPU stop, or write `expect gpu target`",
                )
            }
            LiveStatement::WaveLoop(body)
                if !body.is_empty()
                    && body
                        .iter()
                        .all(|nested| matches!(nested.kind, LiveStatement::Let { .. })) =>
            {
                (
                    "the wave loop has only `let` statements, whose variables are local to the loop",
                    "add a check to the body, or write `expect waves stopped >= 1`",
                )
            }
            LiveStatement::Expect(Check::ReplyMatches(_) | Check::ReplyLacks(_)) => {
                match self.reply_source {
                    ReplySource::None => ("no reply has been received", "`send` a command first"),
                    ReplySource::Stop if !self.is_in_on_block => (
                        "no reply has been received since the last stop, whose text is specific to one debugger",
                        "`send` a command first, or move the statement into an `on gdb:` or `on lldb:` block",
                    ),
                    _ => return None,
                }
            }
            LiveStatement::Audit(_) if self.has_named_breakpoint => (
                "an audit cannot run with the test's own breakpoints or watchpoints",
                "move the statement before the first `break` or `watch`",
            ),
            LiveStatement::WaitForReply(_) if !self.reply_source.is_command() => (
                "no command has been sent since the last stop",
                "write `send \"…\" in background` first",
            ),
            LiveStatement::Focus(FocusTarget::Process(_)) if !self.follows_both => (
                "the debugger follows only one process",
                "write `follow both` before the program forks",
            ),
            _ if reads_visit_count && !self.has_completed_lane_loop => (
                "no lane loop has ended yet",
                "move the statement after a lane loop",
            ),
            _ => return None,
        })
    }

    /// Returns an error if no possible process state is among the `valid_states` of `statement`.
    fn find_state_error(
        &self,
        statement: &LiveStatement,
        valid_states: StateSet,
    ) -> Option<OrderError> {
        Some(match statement {
            _ if self.states & valid_states != 0 => return None,
            // A raw command may have detached from the program.
            LiveStatement::WaitForExit(_)
                if self.states & STOPPED != 0 && self.has_sent_command =>
            {
                return None;
            }
            LiveStatement::WaitForExit(_) if self.states & STOPPED != 0 => (
                "the program is stopped under the debugger",
                "write `continue to exit N`, or `detach` first",
            ),
            LiveStatement::Audit(_) => (
                "an audit launches the program, but the program has already been launched",
                "move the statement before the launch, or into a separate `test`",
            ),
            LiveStatement::Attach => (
                "cannot attach: no program is running",
                "start the program with `start until output \"…\"`",
            ),
            _ if self.states & NOT_STARTED != 0 => (
                "the program has not started yet",
                "start the program with `run to`",
            ),
            _ if self.states & UNATTACHED != 0 => (
                "the program is running without the debugger",
                "`attach` to the program first",
            ),
            _ if self.states & STOPPED != 0 => (
                "the program has already started",
                "resume the program with `continue to`",
            ),
            _ if self.states & CORE_FILE != 0 => (
                "a core file is read-only",
                "move the statement before `open core`",
            ),
            _ if self.states & DETACHED != 0 => (
                "the debugger has detached from the program",
                "move the statement before `detach`",
            ),
            _ => (
                "the program has already ended",
                "move the statement earlier, or into a separate `test`, or `restart` the program",
            ),
        })
    }
}

/// Returns whether `statement` is a `send` that must succeed and that does not wait for a stop.
fn is_background_command(statement: &LiveStatement) -> bool {
    let LiveStatement::Send {
        command,
        mode,
        error_pattern: None,
    } = statement
    else {
        return false;
    };
    *mode == CommandMode::Background
        || matches!(command.0.last(), Some(TemplatePart::Text(text)) if text.trim_end().ends_with('&'))
}

/// Returns whether `statement` ends in a stop or an exit that the debugger reports.
fn reports_stop(statement: &LiveStatement) -> bool {
    matches!(
        statement,
        LiveStatement::Run(_)
            | LiveStatement::Continue(_)
            | LiveStatement::Step(_)
            | LiveStatement::LaneLoop(_)
            | LiveStatement::Attach
            | LiveStatement::Interrupt
            | LiveStatement::OpenCore { .. }
    )
}

/// Returns the states in which `statement` is valid, and the next state if the statement controls
/// execution.
fn get_transition(statement: &LiveStatement) -> (StateSet, Option<StateSet>) {
    let state_at_stop = match statement.get_expected_stop() {
        Some(ExpectedStop::Exit(_)) => EXITED,
        _ => STOPPED,
    };
    match statement {
        LiveStatement::Run(_) => (NOT_STARTED, Some(state_at_stop)),
        LiveStatement::Continue(_) | LiveStatement::Step(_) => (STOPPED, Some(state_at_stop)),
        LiveStatement::LaneLoop(_) => (NOT_STARTED | STOPPED, Some(STOPPED)),
        LiveStatement::Audit(_) => (NOT_STARTED, Some(NOT_STARTED)),
        LiveStatement::Start(_) => (NOT_STARTED, Some(UNATTACHED)),
        LiveStatement::Attach => (UNATTACHED, Some(STOPPED)),
        LiveStatement::Interrupt => (UNATTACHED | STOPPED, Some(STOPPED)),
        LiveStatement::Detach => (STOPPED, Some(DETACHED)),
        LiveStatement::Kill => (STOPPED, Some(EXITED)),
        LiveStatement::Restart => (STOPPED | EXITED, Some(NOT_STARTED)),
        LiveStatement::WaitForExit(_) => (UNATTACHED | DETACHED, Some(EXITED)),
        LiveStatement::WaveLoop(_) => (STOPPED | CORE_FILE, None),
        LiveStatement::OpenCore { .. } => (ALL_STATES, Some(CORE_FILE)),
        LiveStatement::Break { .. } | LiveStatement::Delete(_) | LiveStatement::Follow(_) => {
            (NOT_STARTED | UNATTACHED | STOPPED, None)
        }
        LiveStatement::Watch { .. } | LiveStatement::Set { .. } | LiveStatement::SaveCore(_) => {
            (STOPPED, None)
        }
        LiveStatement::Expect(Check::OutputContains(_) | Check::OutputMatches(_)) => {
            (ALL_STATES & !NOT_STARTED, None)
        }
        LiveStatement::Expect(Check::Rejected(..)) => {
            (STOPPED | CORE_FILE | DETACHED | EXITED, None)
        }
        LiveStatement::Expect(
            Check::NoGpuTarget | Check::ReplyMatches(_) | Check::ReplyLacks(_),
        )
        | LiveStatement::Let { .. }
        | LiveStatement::Shell(_)
        | LiveStatement::RangeLoop { .. }
        | LiveStatement::WaitForReply(_)
        | LiveStatement::Send { .. } => (ALL_STATES, None),
        LiveStatement::Expect(_)
        | LiveStatement::Capture { .. }
        | LiveStatement::Focus(_)
        | LiveStatement::Frame(_) => {
            match statement.get_actual_operand().map(|operand| &operand.value) {
                Some(
                    ActualOperand::Computed(_)
                    | ActualOperand::HitCount(_)
                    | ActualOperand::LanesVisited
                    | ActualOperand::WavesVisited,
                ) => (ALL_STATES, None),
                _ => (STOPPED | CORE_FILE, None),
            }
        }
    }
}
