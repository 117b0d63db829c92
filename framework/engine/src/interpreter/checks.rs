//! Executes `expect`.

use std::os::fd::AsFd;

use dbgtest_core::arch::Arch;
use dbgtest_core::diagnostic::Span;
use dbgtest_core::event::{Stage, Verdict};
use dbgtest_core::session::GpuTarget;
use dbgtest_core::transcript::CaptureBuffer;
use dbgtest_core::value::Value;
use dbgtest_script::{
    ActualOperand, Check, Expression, Operator, Pattern, ScriptValue, Spanned, Template,
    validate_tolerance,
};

use super::Interpreter;
use super::compare::{MismatchKind, compare_with_tolerance, describe_actual};
use super::failure::{
    OrFail, StatementResult, create_failure, create_test_error, quote_last_lines,
};
use super::optimized_out::compare_available_parts;
use super::registers::join_vector_register;
use crate::message::{Actual, Message, Note};
use crate::outcome::{ObservedValue, Outcome};

impl Interpreter<'_, '_> {
    pub(super) fn execute_check(&mut self, check: &Check, span: Span) -> StatementResult<()> {
        match check {
            Check::Compare {
                actual: subject,
                operator,
                expected: value,
                tolerance: within,
                allows_optimized_out,
            } => self.expect_value(
                subject,
                *operator,
                value,
                within.as_ref(),
                *allows_optimized_out,
            ),
            Check::Placeholder(placeholder) => self.observe_placeholder(placeholder),
            Check::OptimizedOut(operand) => match self.read_operand(operand)? {
                ScriptValue::Scalar(Value::OptimizedOut) => Ok(()),
                actual => Err(self.create_availability_failure(operand, "optimized out", &actual)),
            },
            Check::Rejected(operand, pattern) => match (self.read_operand(operand)?, pattern) {
                (ScriptValue::Scalar(Value::Unreadable(message)), Some(pattern)) => {
                    self.expect_match(pattern, "error", &message)
                }
                (ScriptValue::Scalar(Value::Unreadable(_)), None) => Ok(()),
                (actual, _) => Err(self.create_availability_failure(operand, "refused", &actual)),
            },
            Check::At(label) => self.expect_location(label),
            Check::Backtrace(patterns) => self.expect_backtrace(patterns),
            Check::GpuTarget(arch) => self.expect_gpu_target(arch.as_ref()),
            Check::NoGpuTarget => self.expect_no_gpu_target(),
            Check::OutputContains(text) => self.expect_output_contains(text, span, Stage::Value),
            Check::OutputMatches(pattern) => self.expect_output_matches(pattern),
            Check::ReplyMatches(pattern) => {
                let reply = self.get_last_reply(span)?;
                self.expect_match(pattern, "reply", &reply)
            }
            Check::ReplyLacks(pattern) => self.expect_reply_lacks(pattern, span),
        }
    }

    fn expect_value(
        &mut self,
        operand: &Spanned<ActualOperand>,
        operator: Operator,
        expected_expression: &Spanned<Expression>,
        tolerance_expression: Option<&Spanned<Expression>>,
        allows_optimized_out: bool,
    ) -> StatementResult<()> {
        let mut expected = self.variables.evaluate_expression(expected_expression)?;
        let tolerance = match tolerance_expression {
            Some(expression) => Some(self.evaluate_tolerance(expression)?),
            None => None,
        };
        let mut actual = self.read_operand(operand)?;
        match &operand.value {
            ActualOperand::Register(_) if expected.to_number().is_some() => {
                actual = join_vector_register(actual);
            }
            ActualOperand::Program(template)
                if matches!(operator, Operator::Equal | Operator::NotEqual) =>
            {
                let expression = self.variables.expand_expression(template, operand.span)?;
                self.resolve_enumerators(
                    &expression,
                    &actual,
                    &mut expected,
                    allows_optimized_out,
                    expected_expression.span,
                )?;
            }
            _ => {}
        }
        let Err(mut mismatch) =
            compare_with_tolerance(&actual, operator, &expected, tolerance.as_ref())
        else {
            return Ok(());
        };
        if allows_optimized_out {
            match compare_available_parts(&actual, operator, &expected, tolerance.as_ref()) {
                Ok(()) => return self.require_known_type(operand),
                Err(available_mismatch) => mismatch = available_mismatch,
            }
        }
        let span = Span {
            start: operand.span.start,
            end: expected_expression.span.end,
        };
        let observed = match mismatch.kind {
            MismatchKind::Wrong | MismatchKind::Incomparable => ObservedValue::Different,
            MismatchKind::OptimizedOut | MismatchKind::Unknown => ObservedValue::Unavailable,
        };
        let mut failure =
            self.create_operand_failure(operand, observed, mismatch.to_message(), span);
        if !mismatch.path.is_empty() {
            failure.notes.push(Note::new("expected", expected));
            failure.notes.push(Note::new("got", actual));
        }
        Err(failure)
    }

    /// Checks that the debugger can describe the type of `operand`. A debugger may report any member of
    /// a variable without a location as optimized out, including a member that does not exist.
    fn require_known_type(&mut self, operand: &Spanned<ActualOperand>) -> StatementResult<()> {
        if let ActualOperand::Program(template) = &operand.value {
            let expression = self.variables.expand_expression(template, operand.span)?;
            self.session.describe_type(&expression).or_fail(
                Stage::Value,
                format_args!("find the type of `{expression}`"),
            )?;
        }
        Ok(())
    }

    pub(super) fn evaluate_tolerance(
        &self,
        expression: &Spanned<Expression>,
    ) -> StatementResult<ScriptValue> {
        let tolerance = self.variables.evaluate_expression(expression)?;
        validate_tolerance(&tolerance)
            .map_err(|message| create_test_error(expression.span, message))?;
        Ok(tolerance)
    }

    /// Returns the failure of `expect OPERAND is EXPECTED_STATE` for an operand with the value
    /// `actual`.
    fn create_availability_failure(
        &mut self,
        operand: &Spanned<ActualOperand>,
        expected_state: &str,
        actual: &ScriptValue,
    ) -> Box<Outcome> {
        let actual = describe_actual(actual);
        let observed = match actual {
            Actual::Value(_) => ObservedValue::Different,
            _ => ObservedValue::Unavailable,
        };
        let message = Message::new_mismatch(format!("the value to be {expected_state}"), actual);
        self.create_operand_failure(operand, observed, message, operand.span)
    }

    /// Returns the debugger's GPU target, and records the target's origin for the results.
    pub(super) fn query_gpu_target(&mut self) -> StatementResult<Option<GpuTarget>> {
        let target = self
            .session
            .get_gpu_target()
            .or_fail(Stage::Target, "query the GPU target")?;
        if let Some(target) = &target {
            self.gpu_target = Some(target.origin);
        }
        Ok(target)
    }

    fn expect_no_gpu_target(&mut self) -> StatementResult<()> {
        let Some(target) = self.query_gpu_target()? else {
            return Ok(());
        };
        let actual = Actual::Value(format!("one for {}", target.arch));
        let message = Message::new_mismatch("no GPU target", actual);
        Err(create_failure(Stage::Target, message).into())
    }

    fn expect_gpu_target(&mut self, arch: Option<&Spanned<Expression>>) -> StatementResult<()> {
        let Some(target) = self.query_gpu_target()? else {
            return Err(create_failure(Stage::Target, "the debugger has no GPU target").into());
        };
        let Some(arch) = arch else {
            return Ok(());
        };
        let expected_arch = self
            .variables
            .evaluate_expression(arch)?
            .to_unquoted_string();
        if Arch::describes_target(&expected_arch, &target.arch) {
            return Ok(());
        }
        let message = Message::new_mismatch(
            format!("a target for {expected_arch}"),
            Actual::Value(target.arch),
        );
        Err(create_failure(Stage::Target, message)
            .with_span(arch.span)
            .into())
    }

    pub(super) fn expect_output_contains(
        &self,
        template: &Template,
        span: Span,
        stage: Stage,
    ) -> StatementResult<()> {
        let text = self.variables.expand_string(template, span)?;
        if text.is_empty() {
            return Err(create_test_error(
                span,
                "the expected text is empty, so the check could not fail",
            ));
        }
        let output =
            self.wait_for_output(&format!("{text:?}"), stage, |output| output.contains(&text))?;
        if output.contains(&text) {
            return Ok(());
        }
        let message = if output.is_empty() {
            let actual = Actual::Event("the output is empty".into());
            Message::new_mismatch(format!("the output to contain {text:?}"), actual)
        } else {
            format!("the output does not contain {text:?}").into()
        };
        let mut failure = create_failure(stage, message);
        failure.notes = quote_last_lines("output", &output);
        Err(escalate_if_truncated(
            failure,
            &self.context.terminal.get_output(),
        ))
    }

    fn expect_output_matches(&mut self, pattern: &Pattern) -> StatementResult<()> {
        let regex = self.variables.compile_pattern(pattern)?;
        let output = self.wait_for_output(&format!("/{regex}/"), Stage::Value, |output| {
            regex.is_match(output)
        })?;
        self.expect_match(pattern, "output", &output)
            .map_err(|failure| escalate_if_truncated(*failure, &self.context.terminal.get_output()))
    }

    /// Returns the program's output since the last `restart`. If the program is detached, first
    /// waits until that output satisfies `predicate` or the program exits. `description` names the
    /// expected output.
    fn wait_for_output(
        &self,
        description: &str,
        stage: Stage,
        predicate: impl Fn(&str) -> bool,
    ) -> StatementResult<String> {
        let terminal = self.context.terminal;
        if self.is_detached() {
            let child_fd = self.child.as_ref().map(AsFd::as_fd);
            terminal
                .wait_for_output(
                    |output| predicate(self.strip_earlier_output(output)),
                    child_fd,
                    &self.context.launch.deadline,
                )
                .or_fail(stage, format_args!("see {description} in the output"))?;
        }
        Ok(self.strip_earlier_output(&terminal.get_output()).to_owned())
    }

    /// Returns the part of the terminal's `output` that follows the last `restart`.
    fn strip_earlier_output<'t>(&self, output: &'t str) -> &'t str {
        &output[output.ceil_char_boundary(self.output_offset)..]
    }

    /// Checks that `pattern` matches `text`, and defines a variable for each named group. `topic`
    /// names `text` in the failure message.
    pub(super) fn expect_match(
        &mut self,
        pattern: &Pattern,
        topic: &'static str,
        text: &str,
    ) -> StatementResult<()> {
        let regex = self.variables.compile_pattern(pattern)?;
        if let Some(captures) = regex.captures(text) {
            self.variables.define_groups(pattern, &captures);
            return Ok(());
        }
        let message = Message::NoMatch {
            subject: topic,
            pattern: regex.to_string(),
            is_empty: text.is_empty(),
        };
        let mut failure = create_failure(Stage::Value, message).with_span(pattern.span);
        failure.notes = quote_last_lines(topic, text);
        Err(failure.into())
    }
}

/// Changes the verdict of `failure` to `error` if `output` is truncated, because the expected text
/// may be in the discarded range.
fn escalate_if_truncated(mut failure: Outcome, output: &str) -> Box<Outcome> {
    if output.len() > CaptureBuffer::MAX_SIZE {
        let limit_mib = CaptureBuffer::MAX_SIZE >> 20;
        failure = failure.with_note(
            "note",
            format!("the output exceeds the limit of {limit_mib} MiB, so the middle was discarded"),
        );
        failure.verdict = Verdict::Error;
        failure.stage = Some(Stage::Parse);
    }
    failure.into()
}
