//! Parses live statements. The `expect` module parses the operand of `expect`.

use dbgtest_core::diagnostic::Diagnostic;
use dbgtest_core::session::{CommandMode, FollowMode, Step};
use dbgtest_core::stop::{Fault, TargetKind};

use super::ParseResult;
use super::cursor::Cursor;
use super::directives::DIRECTIVE_KEYWORDS;
use super::indentation::Block;
use super::statements::{StatementKind, parse_statement_blocks};
use crate::lexer::starts_with_digit;
use crate::{
    AssignmentTarget, AuditSpec, BreakpointSpec, CoreSource, ExpectedStop, Expression, FocusTarget,
    FrameSelector, LaneLoop, LiveStatement, LocationSpec, Spanned, StartCondition, StepSpec,
    WatchTarget,
};

pub(super) const STATEMENT_KEYWORDS: [&str; 26] = [
    "expect",
    "run",
    "continue",
    "break",
    "watch",
    "delete",
    "step",
    "focus",
    "frame",
    "capture",
    "let",
    "set",
    "for",
    "send",
    "start",
    "attach",
    "interrupt",
    "detach",
    "kill",
    "save",
    "open",
    "follow",
    "restart",
    "wait",
    "shell",
    "audit",
];

const SIGNALS: [&str; 30] = [
    "SIGHUP",
    "SIGINT",
    "SIGQUIT",
    "SIGILL",
    "SIGTRAP",
    "SIGABRT",
    "SIGBUS",
    "SIGFPE",
    "SIGKILL",
    "SIGUSR1",
    "SIGSEGV",
    "SIGUSR2",
    "SIGPIPE",
    "SIGALRM",
    "SIGTERM",
    "SIGCHLD",
    "SIGCONT",
    "SIGSTOP",
    "SIGTSTP",
    "SIGTTIN",
    "SIGTTOU",
    "SIGURG",
    "SIGXCPU",
    "SIGXFSZ",
    "SIGVTALRM",
    "SIGPROF",
    "SIGWINCH",
    "SIGIO",
    "SIGPWR",
    "SIGSYS",
];

const FOLLOW_MODES: [(&str, FollowMode); 3] = [
    ("parent", FollowMode::Parent),
    ("child", FollowMode::Child),
    ("both", FollowMode::Both),
];

/// The keywords that start an expected stop. A breakpoint cannot have any of these names.
const STOP_KEYWORDS: [&str; 4] = ["host", "gpu", "exit", "signal"];

impl StatementKind for LiveStatement {
    fn parse_statement(cursor: &mut Cursor<'_>) -> ParseResult<Self> {
        let Some(keyword) = STATEMENT_KEYWORDS
            .into_iter()
            .find(|keyword| cursor.accept_tokens(keyword))
        else {
            let keywords = STATEMENT_KEYWORDS.into_iter().chain(DIRECTIVE_KEYWORDS);
            return Err(cursor.create_unknown_error("statement", keywords.chain(["test", "on"])));
        };
        Ok(match keyword {
            "expect" => Self::Expect(cursor.parse_check()?),
            "run" => Self::Run(cursor.parse_to_clause()?),
            "continue" => Self::Continue(cursor.parse_to_clause()?),
            "break" => Self::Break {
                breakpoint: cursor.parse_breakpoint_spec()?,
                name: cursor.parse_breakpoint_name()?,
            },
            "watch" => Self::Watch {
                target: cursor.parse_spanned(Cursor::parse_watch_target)?,
                name: cursor.parse_breakpoint_name()?,
            },
            "delete" => Self::Delete(cursor.parse_name()?),
            "step" => Self::Step(cursor.parse_step()?),
            "focus" => Self::Focus(cursor.parse_focus_target()?),
            "frame" => Self::Frame(cursor.parse_frame_selector()?),
            "capture" => Self::Capture {
                name: cursor.parse_definition_name()?,
                operand: cursor.parse_actual_operand()?,
            },
            "let" => Self::Let {
                name: cursor.parse_definition_name()?,
                value: cursor.parse_expression()?,
            },
            "set" => {
                let target = cursor.parse_spanned(Cursor::parse_assignment_target)?;
                cursor.expect_tokens("=")?;
                let value = cursor.parse_expression()?;
                Self::Set { target, value }
            }
            "for" => cursor.parse_loop_header()?,
            "send" => cursor.parse_send()?,
            "wait" => {
                cursor.expect_tokens("for")?;
                match cursor.expect_one_of(&["exit", "reply"])? {
                    "exit" => Self::WaitForExit(cursor.parse_number()?),
                    _ => Self::WaitForReply(cursor.parse_pattern()?),
                }
            }
            "follow" => Self::Follow(cursor.parse_keyword("follow mode", &FOLLOW_MODES)?),
            "restart" => Self::Restart,
            "start" => Self::Start(cursor.parse_start_condition()?),
            "shell" => Self::Shell(cursor.parse_non_empty_template("a command")?),
            "audit" => Self::Audit(AuditSpec {
                target_kind: cursor.parse_target_kind()?,
                function: cursor
                    .parse_spanned(|cursor| cursor.parse_qualified_name("a function"))?,
            }),
            "attach" => Self::Attach,
            "interrupt" => Self::Interrupt,
            "detach" => Self::Detach,
            "kill" => Self::Kill,
            "save" => {
                cursor.expect_tokens("core as")?;
                Self::SaveCore(cursor.parse_name()?)
            }
            _ => Self::OpenCore {
                core: cursor.parse_core_source()?,
                cause: cursor.parse_optional("at", Cursor::parse_core_stop)?,
            },
        })
    }

    fn parse_body(&mut self, blocks: &[Block<'_>], diagnostics: &mut Vec<Diagnostic>) -> bool {
        let Some(body) = self.get_body_mut() else {
            return false;
        };
        *body = parse_statement_blocks(blocks, diagnostics);
        true
    }
}

impl Cursor<'_> {
    /// Parses the text after `send`.
    fn parse_send(&mut self) -> ParseResult<LiveStatement> {
        let is_mi = self.accept_tokens("mi");
        let command = self.parse_non_empty_template("a command")?;
        let mode = if is_mi {
            CommandMode::Mi
        } else if self.accept_tokens("in") {
            self.expect_tokens("background")?;
            CommandMode::Background
        } else {
            CommandMode::Foreground
        };
        let error_pattern = self.parse_optional("fails", |cursor| {
            cursor.expect_tokens("with")?;
            cursor.parse_pattern()
        })?;
        Ok(LiveStatement::Send {
            command,
            mode,
            error_pattern,
        })
    }

    /// Parses the text after `start`.
    fn parse_start_condition(&mut self) -> ParseResult<Option<StartCondition>> {
        if self.is_at_end() {
            return Ok(None);
        }
        self.expect_tokens("until")?;
        Ok(Some(match self.expect_one_of(&["output", "file"])? {
            "output" => StartCondition::Output(self.parse_non_empty_template("some text")?),
            _ => StartCondition::File(self.parse_non_empty_template("a file")?),
        }))
    }

    /// Parses `to STOP`.
    fn parse_to_clause(&mut self) -> ParseResult<Spanned<ExpectedStop>> {
        const HELP: &str =
            "specify the expected stop: `to host @label`, `to gpu @label` or `to exit 0`";
        self.expect_tokens("to")
            .map_err(|error| error.with_help(HELP))?;
        self.parse_spanned(Self::parse_expected_stop)
    }

    fn parse_expected_stop(&mut self) -> ParseResult<ExpectedStop> {
        if self.accept_tokens("gpu fault") {
            let faults = Fault::ALL.map(|fault| (fault.name(), fault));
            self.parse_keyword("fault kind", &faults)
                .map(ExpectedStop::Fault)
        } else if self
            .get_remaining()
            .split_whitespace()
            .eq(["gpu", "target"])
        {
            self.skip_to_end();
            Ok(ExpectedStop::GpuTarget)
        } else if self.accept_tokens("exit") {
            self.parse_number().map(ExpectedStop::Exit)
        } else if self.accept_tokens("signal") {
            let name = self.parse_keyword("signal", &SIGNALS.map(|name| (name, name)))?;
            Ok(ExpectedStop::Signal(name.into()))
        } else if self.is_at("host") || self.is_at("gpu") {
            self.parse_breakpoint_spec().map(ExpectedStop::Breakpoint)
        } else if self.get_remaining() == self.peek_token() && !self.is_at("@") {
            self.parse_name().map(ExpectedStop::NamedBreakpoint)
        } else {
            Err(self.create_unknown_error("kind of stop", STOP_KEYWORDS))
        }
    }

    /// Parses the stop reason that a core file must record.
    fn parse_core_stop(&mut self) -> ParseResult<Spanned<ExpectedStop>> {
        let stop = self.parse_spanned(Self::parse_expected_stop)?;
        if !matches!(stop.value, ExpectedStop::Signal(_) | ExpectedStop::Fault(_)) {
            return Err(Diagnostic::new(
                stop.span,
                "a core records only a `signal` or a `gpu fault`",
            )
            .with_help("check the source line with `expect at @label`"));
        }
        Ok(stop)
    }

    fn parse_target_kind(&mut self) -> ParseResult<TargetKind> {
        Ok(match self.expect_one_of(&["host", "gpu"])? {
            "gpu" => TargetKind::Gpu,
            _ => TargetKind::Host,
        })
    }

    fn parse_breakpoint_spec(&mut self) -> ParseResult<BreakpointSpec> {
        Ok(BreakpointSpec {
            target_kind: self.parse_target_kind()?,
            location: self.parse_spanned(Self::parse_location)?,
            condition: self
                .parse_optional("if", |cursor| cursor.parse_quoted_expression("a condition"))?,
        })
    }

    fn parse_location(&mut self) -> ParseResult<LocationSpec> {
        if self.is_at("@") {
            return Ok(LocationSpec::Label(self.parse_label()?.value));
        }
        let function = self.parse_qualified_name("a `@label` or a function")?;
        Ok(LocationSpec::Function(function))
    }

    /// Parses `as NAME`.
    fn parse_breakpoint_name(&mut self) -> ParseResult<Spanned<String>> {
        const HELP: &str = "add `as NAME`, so that `continue to NAME` can refer to the breakpoint";
        self.expect_tokens("as")
            .map_err(|error| error.with_help(HELP))?;
        let name = self.parse_name()?;
        if STOP_KEYWORDS.contains(&name.value.as_str()) {
            let message = format!("`{}` is reserved for a stop kind", name.value);
            return Err(Diagnostic::new(name.span, message));
        }
        Ok(name)
    }

    fn parse_step(&mut self) -> ParseResult<StepSpec> {
        let step = match self.expect_one_of(&["over", "into", "out", "instruction"])? {
            "into" => {
                let function = self.parse_qualified_name("the function to enter")?;
                return Ok(StepSpec::Into(function));
            }
            "over" => Step::Over,
            "out" => Step::Out,
            _ => Step::Instruction,
        };
        if step == Step::Instruction && self.accept_tokens("until") {
            return Ok(StepSpec::InstructionUntil(self.parse_interrupting_stop()?));
        }
        let has_to_clause = self.accept_tokens("to");
        Ok(match step {
            Step::Over if has_to_clause && self.is_at("@") => {
                StepSpec::Over(Some(self.parse_label()?))
            }
            _ if has_to_clause => StepSpec::Interrupted(step, self.parse_interrupting_stop()?),
            Step::Over => StepSpec::Over(None),
            Step::Out => StepSpec::Out(self.parse_optional("returning", Self::parse_expression)?),
            _ => StepSpec::Instruction,
        })
    }

    /// Parses the stop that interrupts a step, which cannot be a location.
    fn parse_interrupting_stop(&mut self) -> ParseResult<Spanned<ExpectedStop>> {
        let location_span = if self.is_at("@") {
            self.parse_label()?.span
        } else {
            let stop = self.parse_spanned(Self::parse_expected_stop)?;
            if matches!(stop.value, ExpectedStop::GpuTarget) {
                return Err(Diagnostic::new(
                    stop.span,
                    "a step cannot stop at the creation of the GPU target",
                )
                .with_help("write `continue to gpu target`"));
            }
            if !matches!(stop.value, ExpectedStop::Breakpoint(_)) {
                return Ok(stop);
            }
            stop.span
        };
        Err(
            Diagnostic::new(location_span, "only `step over to @label` takes a location")
                .with_help("check the location after any other step with `expect at @label`"),
        )
    }

    fn parse_focus_target(&mut self) -> ParseResult<FocusTarget> {
        let keywords = ["thread", "block", "lane", "faulting", "host", "process"];
        let block = match self.expect_one_of(&keywords)? {
            "lane" => return self.parse_number().map(FocusTarget::LaneIndex),
            "process" => return self.parse_number().map(FocusTarget::Process),
            "host" => return Ok(FocusTarget::Host),
            "faulting" => {
                self.expect_tokens("lane")?;
                return Ok(FocusTarget::FaultingLane);
            }
            "block" => {
                let coordinates = self.parse_coordinates()?;
                self.expect_tokens("thread")?;
                Some(coordinates)
            }
            _ => None,
        };
        let thread = self.parse_coordinates()?;
        Ok(FocusTarget::Lane { block, thread })
    }

    fn parse_coordinates(&mut self) -> ParseResult<Vec<Spanned<Expression>>> {
        let start = self.offset();
        self.expect_tokens("(")?;
        let coordinates = self.parse_list(")", Self::parse_number)?;
        if !(1..=3).contains(&coordinates.len()) {
            let message = format!(
                "expected one to three coordinates, found {}",
                coordinates.len()
            );
            return Err(Diagnostic::new(self.get_span_from(start), message));
        }
        Ok(coordinates)
    }

    fn parse_frame_selector(&mut self) -> ParseResult<FrameSelector> {
        let text = self.get_remaining();
        if starts_with_digit(text) || text.starts_with(['$', '(', '-']) {
            return self.parse_number().map(FrameSelector::Index);
        }
        let function = self.parse_qualified_name("a frame's number or function")?;
        Ok(FrameSelector::Function(function))
    }

    /// Parses the `NAME =` of `let` or `capture`.
    fn parse_definition_name(&mut self) -> ParseResult<Spanned<String>> {
        const HELP: &str = "omit the `$` in the definition of a name";
        let name = self.parse_name().map_err(|error| error.with_help(HELP))?;
        self.expect_tokens("=")?;
        Ok(name)
    }

    fn parse_assignment_target(&mut self) -> ParseResult<AssignmentTarget> {
        if self.accept_contextual_keyword("register") {
            self.parse_program_expression()
                .map(AssignmentTarget::Register)
        } else if self.accept_contextual_keyword("memory") {
            self.parse_memory_range().map(AssignmentTarget::Memory)
        } else {
            self.parse_program_expression()
                .map(AssignmentTarget::Program)
        }
    }

    fn parse_watch_target(&mut self) -> ParseResult<WatchTarget> {
        let start = self.offset();
        // In `watch register as NAME`, `register` is a variable of the program.
        let is_variable = self.get_remaining().split_whitespace().nth(1) == Some("as");
        if !is_variable && self.accept_contextual_keyword("register") {
            return self.parse_program_expression().map(WatchTarget::Register);
        }
        if !is_variable && self.accept_contextual_keyword("memory") {
            return Err(Diagnostic::new(
                self.get_span_from(start),
                "`watch` takes an expression or a register, not a `memory` range",
            )
            .with_help("watch an address with a cast, as in `watch *(int *)$address as NAME`"));
        }
        self.parse_program_expression().map(WatchTarget::Program)
    }

    /// Parses the text after `for`, and returns a loop with an empty body.
    fn parse_loop_header(&mut self) -> ParseResult<LiveStatement> {
        const HELP: &str = "write `for each of N lanes reaching gpu LOCATION:` or `for K sampled \
                            of N lanes …`";
        if self.accept_tokens("each stopped") {
            self.expect_tokens("wave")?;
            return Ok(LiveStatement::WaveLoop(Vec::new()));
        }
        let text = self.get_remaining();
        let sample_size = if self.accept_tokens("each of") {
            None
        } else if text.split_whitespace().any(|token| token == "lanes") && !text.contains("..") {
            let add_help = |error: Diagnostic| error.with_help(HELP);
            let sample_size = self.parse_number().map_err(add_help)?;
            self.expect_tokens("sampled of").map_err(add_help)?;
            Some(sample_size)
        } else {
            return self.parse_range_loop_header();
        };
        let lane_count = self.parse_number()?;
        self.expect_tokens("lanes reaching gpu")?;
        Ok(LiveStatement::LaneLoop(LaneLoop {
            sample_size,
            lane_count,
            location: self.parse_spanned(Self::parse_location)?,
            body: Vec::new(),
        }))
    }

    fn parse_range_loop_header(&mut self) -> ParseResult<LiveStatement> {
        let name = self.parse_name()?;
        self.expect_tokens("in")?;
        let from = self.parse_number()?;
        self.expect_tokens("..")?;
        let to = self.parse_number()?;
        Ok(LiveStatement::RangeLoop {
            name,
            from,
            to,
            body: Vec::new(),
        })
    }

    fn parse_core_source(&mut self) -> ParseResult<CoreSource> {
        self.expect_tokens("core")?;
        if self.is_at("\"") {
            let path = self.parse_spanned(|cursor| cursor.parse_non_empty_template("a file"))?;
            return Ok(CoreSource::File(path));
        }
        self.parse_name().map(CoreSource::Saved)
    }
}
