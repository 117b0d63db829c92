//! The interpreter, which executes a live test's statements on a debugger session.
//!
//! This module dispatches statements and applies `xfail`. Each submodule implements one group of
//! statements as methods of [`Interpreter`].

mod assign;
mod breakpoints;
mod checks;
mod commands;
pub mod compare;
mod enumerators;
mod failure;
mod frames;
mod lane_count;
mod lane_loop;
mod lane_report;
mod literals;
mod memory;
mod operands;
mod optimized_out;
mod placeholder;
mod process;
mod registers;
mod rust_api;
mod sample;
mod shell;
mod steps;
mod stops;
mod subscripts;
#[cfg(test)]
mod tests;
mod variables;
mod waves;

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::ControlFlow;
use std::path::Path;

use dbgtest_core::diagnostic::Span;
use dbgtest_core::event::{Stage, Verdict};
use dbgtest_core::features::Features;
use dbgtest_core::lane::Lane;
use dbgtest_core::process::{Child, PseudoTerminal};
use dbgtest_core::runner::LaunchConfig;
use dbgtest_core::session::{ProcessState, Session, TargetOrigin};
use dbgtest_core::stop::{BreakpointId, BreakpointLocation, Frame, SourceLine};
use dbgtest_script::{Bounds, Expression, LiveStatement, Spanned, Statement, Xfail, check_order};

use self::breakpoints::NamedBreakpoint;
use self::commands::Reply;
pub use self::failure::convert_session_error;
pub(crate) use self::failure::quote_last_lines;
use self::failure::{OrFail, StatementResult, create_test_error};
use self::lane_count::PendingLaneCount;
use self::lane_loop::LaneLoopStats;
use self::variables::Variables;
pub(crate) use self::variables::get_lane_accessor;
use crate::build::CaseFiles;
use crate::debug_info::SourceMap;
use crate::outcome::Outcome;
use crate::update::Observation;
use crate::xfail::XfailTracker;

/// The resources of a live case, other than the session.
#[derive(Debug, Clone, Copy)]
pub struct CaseContext<'a> {
    /// The source line of each label, by label name without the `@`.
    pub labels: &'a HashMap<String, SourceLine>,
    /// The launch configuration of the session.
    pub launch: &'a LaunchConfig,
    /// The terminal that receives the program's output.
    pub terminal: &'a PseudoTerminal,
    /// Receives the process that `start` spawned. The owner must drop the process after the
    /// debugger, because a traced process cannot be reaped.
    pub spawned_process: &'a RefCell<Option<Child>>,
    /// The features of the case.
    pub features: &'a Features,
    /// The directory that contains the test file.
    pub test_directory: &'a Path,
    /// The path variables and the artifacts.
    pub files: &'a CaseFiles,
}

/// Executes the specialised `statements` of a test. `xfail` covers the whole test.
///
/// Unless the outcome has a `replay`, `session` remains in the state after the last statement.
pub fn run_test(
    context: &CaseContext<'_>,
    session: &mut dyn Session,
    statements: &[Statement<LiveStatement>],
    xfail: Option<&Xfail>,
) -> Outcome {
    // The statement order is final only after specialisation has resolved the `on` blocks.
    if let Some(diagnostic) = check_order(statements).into_iter().next() {
        return diagnostic.into();
    }
    let mut interpreter = Interpreter::new(*context, session);
    let result =
        interpreter.execute_with_epilogue(statements, xfail, Interpreter::finish_lane_counts);
    let outcome = match result {
        // The `xfail` of one statement does not cover another statement's unresolved breakpoint.
        Ok(outcome) => interpreter.find_unresolved_breakpoint().unwrap_or(*outcome),
        Err(outcome) => *outcome,
    };
    interpreter.finish_case(outcome)
}

/// The state of a running case. Variables, breakpoints and the last reply persist across scripts.
pub struct Interpreter<'a, 's> {
    context: CaseContext<'a>,
    session: &'s mut dyn Session,
    xfail_tracker: XfailTracker,
    variables: Variables,
    source_map: SourceMap,
    /// The requested location of each breakpoint that is set.
    breakpoint_locations: HashMap<BreakpointId, BreakpointLocation>,
    named_breakpoints: HashMap<String, NamedBreakpoint>,
    /// The wave of the last stop, unless a lane loop has already counted the wave.
    uncounted_wave: Option<WaveLocation>,
    /// The process that `start` spawned outside the debugger.
    child: Option<Child>,
    /// Whether `child` was spawned after the last stop or kill, and so has no debugger attached.
    is_child_unattached: bool,
    /// Whether a script has a `wait for exit`, for which `detach` must retain the exit status.
    waits_for_exit: bool,
    /// The length of the program's output at the last `restart`.
    output_offset: usize,
    /// Whether a `shell` command was running when the case timed out.
    has_shell_timeout: bool,
    last_reply: Option<Reply>,
    /// The debugger's asynchronous output that no `wait for reply` has matched.
    unmatched_output: String,
    /// The session's stop count when a Rust test borrowed the session, until the next statement.
    stop_count_at_borrow: Option<u64>,
    last_lane_loop: LaneLoopStats,
    pending_lane_counts: Vec<PendingLaneCount>,
    gpu_target: Option<TargetOrigin>,
    /// Whether a failure will be reported in full, which justifies additional debugger queries.
    should_diagnose: bool,
    /// Whether an `xfail` of the test, the current statement or an enclosing loop applies.
    is_under_xfail: bool,
    /// The current lane of the enclosing lane loop.
    visited_lane: Option<Lane>,
    /// The name and the value of the counter of each enclosing range loop.
    loop_counters: Vec<(String, i128)>,
    observations: Vec<Observation>,
}

/// The location at which a wave stopped.
struct WaveLocation {
    frame: Frame,
    /// The function whose breakpoint stopped the wave, if any.
    entered_function: Option<String>,
}

impl<'a, 's> Interpreter<'a, 's> {
    /// Creates the interpreter for a case whose program has not started.
    pub fn new(context: CaseContext<'a>, session: &'s mut dyn Session) -> Self {
        Self {
            context,
            session,
            xfail_tracker: XfailTracker::default(),
            variables: Variables::new(context.launch.device.name(), context.files),
            source_map: SourceMap::new(&context.launch.program, context.files),
            breakpoint_locations: HashMap::new(),
            named_breakpoints: HashMap::new(),
            uncounted_wave: None,
            child: None,
            is_child_unattached: false,
            waits_for_exit: false,
            output_offset: 0,
            has_shell_timeout: false,
            last_reply: None,
            unmatched_output: String::new(),
            stop_count_at_borrow: None,
            last_lane_loop: LaneLoopStats::default(),
            pending_lane_counts: Vec::new(),
            gpu_target: None,
            should_diagnose: true,
            is_under_xfail: false,
            visited_lane: None,
            loop_counters: Vec::new(),
            observations: Vec::new(),
        }
    }

    /// Executes one script of a Rust test. Returns `Ok` if further scripts can run, which is the
    /// case after a pass or a recoverable expected failure.
    pub fn execute_script(
        &mut self,
        statements: &[Statement<LiveStatement>],
    ) -> StatementResult<Box<Outcome>> {
        // The caller may use the session directly, and must not hit internal breakpoints.
        self.execute_with_epilogue(statements, None, Self::carry_over_lane_counts)
    }

    /// Executes `statements`, and then `epilogue` if every statement ran.
    fn execute_with_epilogue(
        &mut self,
        statements: &[Statement<LiveStatement>],
        xfail: Option<&Xfail>,
        epilogue: fn(&mut Self) -> StatementResult<()>,
    ) -> StatementResult<Box<Outcome>> {
        self.waits_for_exit |= has_wait_for_exit(statements);
        self.is_under_xfail = xfail.is_some();
        let mut was_aborted = false;
        let result = match self.execute_block(statements) {
            Ok(ControlFlow::Continue(())) => epilogue(self),
            Ok(ControlFlow::Break(())) => {
                was_aborted = true;
                Ok(())
            }
            Err(failure) => Err(failure),
        };
        let is_ok = result.is_ok();
        let outcome = std::mem::take(&mut self.xfail_tracker).compute_outcome(xfail, result);
        if was_aborted {
            let note = "the statements after the known failure depend on the failed \
                        statement, and did not run";
            return Err(outcome.with_note("note", note).into());
        }
        if is_ok && !outcome.verdict.is_failure(false) {
            Ok(outcome.into())
        } else {
            Err(outcome.into())
        }
    }

    /// Returns `outcome` with the origin of the GPU target and, after a timeout, a diagnosis.
    pub fn finish_case(mut self, mut outcome: Outcome) -> Outcome {
        if outcome.verdict == Verdict::Timeout && !self.has_shell_timeout {
            self.diagnose_timeout(&mut outcome);
        }
        self.context.spawned_process.replace(self.child);
        outcome.gpu_target = self.gpu_target;
        outcome.observations = self.observations;
        outcome
    }

    /// Executes `statements`. Returns `Break` after an expected failure that is not recoverable.
    fn execute_block(
        &mut self,
        statements: &[Statement<LiveStatement>],
    ) -> StatementResult<ControlFlow<()>> {
        for statement in statements {
            self.context
                .launch
                .transcript
                .record_message(&statement.text);
            let was_under_xfail = self.is_under_xfail;
            self.is_under_xfail |= !statement.xfails.is_empty();
            let result = self.execute_statement(statement);
            self.is_under_xfail = was_under_xfail;
            let (flow, result) = match result {
                Ok(flow) => (flow, Ok(())),
                Err(mut failure) => {
                    // An environment error, such as a failed launch, belongs to no statement.
                    let is_environment_error =
                        failure.verdict == Verdict::Error && failure.stage != Some(Stage::Parse);
                    if !is_environment_error {
                        failure.span.get_or_insert(statement.span);
                    }
                    if self.is_recoverable(&statement.kind, &failure) {
                        (ControlFlow::Continue(()), Err(failure))
                    } else {
                        (ControlFlow::Break(()), Err(failure))
                    }
                }
            };
            self.xfail_tracker
                .record_result(&statement.xfails, result)?;
            if flow.is_break() {
                return Ok(flow);
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Returns whether `failure` leaves the program and the variables in the same state as a
    /// successful `statement`.
    fn is_recoverable(&self, statement: &LiveStatement, failure: &Outcome) -> bool {
        if let Some(pattern) = statement.get_binding_pattern()
            && !pattern.group_names.is_empty()
        {
            return false;
        }
        match statement {
            LiveStatement::Expect(_) => true,
            LiveStatement::Send { error_pattern, .. } => error_pattern.is_some(),
            LiveStatement::Step(_) => failure.stage == Some(Stage::Value),
            LiveStatement::LaneLoop(_) => self.last_lane_loop.is_complete,
            LiveStatement::RangeLoop { body, .. } | LiveStatement::WaveLoop(body) => {
                body.iter().all(|nested| {
                    matches!(
                        nested.kind,
                        LiveStatement::Expect(_) | LiveStatement::Let { .. }
                    )
                })
            }
            _ => false,
        }
    }

    fn execute_statement(
        &mut self,
        statement: &Statement<LiveStatement>,
    ) -> StatementResult<ControlFlow<()>> {
        let deadline = &self.context.launch.deadline;
        deadline
            .check_expiry()
            .or_fail(Stage::Debugger, "execute the next statement")?;
        self.resolve_variables(&statement.references)?;
        let span = statement.span;
        match &statement.kind {
            LiveStatement::RangeLoop {
                name,
                from,
                to,
                body,
            } => {
                return self.execute_range_loop(&name.value, from, to, body);
            }
            LiveStatement::Run(expected) | LiveStatement::Continue(expected) => {
                self.run_to_stop(expected)?
            }
            LiveStatement::Break {
                breakpoint: site,
                name,
            } => self.set_named_breakpoint(site, &name.value)?,
            LiveStatement::Watch { target, name } => self.set_watchpoint(target, &name.value)?,
            LiveStatement::Delete(name) => self.delete_named_breakpoint(name)?,
            LiveStatement::Step(step) => self.execute_step(step)?,
            LiveStatement::Focus(focus) => self.execute_focus(focus)?,
            LiveStatement::Frame(selector) => self.select_frame(selector)?,
            LiveStatement::Capture {
                name,
                operand: subject,
            } => self.capture_operand(&name.value, subject)?,
            LiveStatement::Let { name, value } => {
                let value = self.variables.evaluate_expression(value)?;
                self.variables.set_value(&name.value, value);
            }
            LiveStatement::Set { target, value } => self.execute_assignment(target, value)?,
            LiveStatement::Expect(check) => self.execute_check(check, span)?,
            LiveStatement::LaneLoop(lane_loop) => self.execute_lane_loop(lane_loop, statement)?,
            LiveStatement::Send {
                command,
                mode,
                error_pattern,
            } => self.send_command(command, *mode, error_pattern.as_ref(), span)?,
            LiveStatement::WaitForReply(pattern) => self.wait_for_reply(pattern)?,
            LiveStatement::WaitForExit(status) => self.wait_for_exit(status)?,
            LiveStatement::Follow(mode) => self
                .session
                .set_follow_mode(*mode)
                .or_fail(Stage::Debugger, "set the follow mode")?,
            LiveStatement::Restart => self.restart_process()?,
            LiveStatement::WaveLoop(body) => self.execute_wave_loop(body, span)?,
            LiveStatement::Start(condition) => self.start_process(condition.as_ref(), span)?,
            LiveStatement::Shell(command) => self.execute_shell_command(command, span)?,
            // The executor has run the audits in their own sessions, before this session.
            LiveStatement::Audit(_) => {}
            LiveStatement::Attach => self.attach_process()?,
            LiveStatement::Interrupt => self.interrupt_process()?,
            LiveStatement::Detach => self.detach_process()?,
            LiveStatement::Kill => self.kill_process()?,
            LiveStatement::SaveCore(name) => self.save_core(&name.value)?,
            LiveStatement::OpenCore { core, cause } => self.open_core(core, cause.as_ref())?,
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Executes `for NAME in START..END:`.
    fn execute_range_loop(
        &mut self,
        name: &str,
        start: &Spanned<Expression>,
        end: &Spanned<Expression>,
        body: &[Statement<LiveStatement>],
    ) -> StatementResult<ControlFlow<()>> {
        let range_span = Span {
            start: start.span.start,
            end: end.span.end,
        };
        let start: i128 = self.variables.evaluate_integer(start, Bounds::RANGE_END)?;
        let end: i128 = self.variables.evaluate_integer(end, Bounds::RANGE_END)?;
        if let Err(message) = Bounds::ITERATION_COUNT.validate_number(end - start) {
            return Err(create_test_error(range_span, message));
        }
        for counter in start..end {
            self.variables.set_value(name, counter.into());
            self.loop_counters.push((name.into(), counter));
            let result = self.execute_block(body);
            self.loop_counters.pop();
            let flow = result
                .map_err(|failure| failure.with_note("with", format!("${name} = {counter}")))?;
            if flow.is_break() {
                return Ok(flow);
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Returns whether the program runs without the debugger attached.
    fn is_detached(&self) -> bool {
        match self.session.get_state() {
            ProcessState::Detached => true,
            state => self.is_child_unattached && !state.has_process(),
        }
    }

    /// Returns the source line of `label`, which the script names at `span`.
    fn resolve_label(&self, label: &str, span: Span) -> StatementResult<&'a SourceLine> {
        let line = self.context.labels.get(label);
        line.ok_or_else(|| create_test_error(span, format!("unknown label `@{label}`")))
    }
}

/// Returns whether `statements` or a nested block has a `wait for exit`.
fn has_wait_for_exit(statements: &[Statement<LiveStatement>]) -> bool {
    statements.iter().any(|statement| {
        matches!(statement.kind, LiveStatement::WaitForExit(_))
            || has_wait_for_exit(statement.kind.get_body())
    })
}
