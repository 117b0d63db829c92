//! Reports comparisons whose result does not depend on the debugger, and errors in constant
//! arithmetic.

mod abstract_value;
mod linear;

use std::collections::HashMap;

use dbgtest_core::diagnostic::{Diagnostic, Span};
use dbgtest_core::value::Value;

use self::abstract_value::AbstractValue;
use self::linear::{Interval, Unknowns};
use super::group_by_on_block;
use crate::{
    ActualOperand, ArithmeticOperator, Body, Check, Expression, LiveStatement, Operator,
    ScriptValue, Spanned, StartCondition, Statement, StaticStatement, StepSpec,
};

/// Returns a diagnostic for each comparison in `body` that cannot fail or cannot pass.
pub(super) fn check_comparisons(body: &Body) -> Vec<Diagnostic> {
    let mut analyzer = Analyzer::default();
    match body {
        Body::Live(statements) => analyzer.check_statements(statements, 0),
        Body::Static(statements) => {
            for statement in statements {
                if let StaticStatement::GpuImages(operator, count) = statement.kind
                    && let Some(result) =
                        Interval::NON_NEGATIVE.decide_comparison(operator, count.into())
                {
                    analyzer.report_fixed_result(statement.span, result);
                }
            }
        }
        Body::RustCode => {}
    }
    analyzer.diagnostics
}

#[derive(Default)]
struct Analyzer {
    unknowns: Unknowns,
    /// The variables in scope, keyed by name without the `$`.
    bindings: HashMap<String, AbstractValue>,
    /// Each defined name with the previous binding, for use at the end of the enclosing block.
    replaced_bindings: Vec<(String, Option<AbstractValue>)>,
    /// The number of statements so far that can move the focus, and so change a built-in name such
    /// as `$lane`.
    focus_generation: usize,
    diagnostics: Vec<Diagnostic>,
}

impl Analyzer {
    fn check_statements(&mut self, statements: &[Statement<LiveStatement>], depth: usize) {
        for (is_on_block, group) in group_by_on_block(statements, depth) {
            if !is_on_block {
                for statement in group {
                    self.check_statement(statement);
                }
                continue;
            }
            let first_index = self.replaced_bindings.len();
            self.check_statements(group, depth + 1);
            // After the block, a name that an earlier `on` block also defines can have either
            // value.
            for (name, replaced) in &self.replaced_bindings[first_index..] {
                let (Some(replaced), Some(value)) = (replaced, self.bindings.get_mut(name)) else {
                    continue;
                };
                let interval = self
                    .unknowns
                    .get_interval(&value.form)
                    .join_with(self.unknowns.get_interval(&replaced.form));
                *value = AbstractValue {
                    form: self.unknowns.create_unknown(interval),
                    is_observed: value.is_observed || replaced.is_observed,
                    is_number: if value.is_number == replaced.is_number {
                        value.is_number
                    } else {
                        None
                    },
                    constant: None,
                };
            }
        }
    }

    fn check_statement(&mut self, statement: &Statement<LiveStatement>) {
        let kind = &statement.kind;
        if !matches!(
            kind,
            LiveStatement::Expect(_) | LiveStatement::Let { .. } | LiveStatement::Capture { .. }
        ) {
            self.focus_generation += 1;
        }
        match kind {
            LiveStatement::Expect(Check::Compare {
                actual: subject,
                operator,
                expected: value,
                tolerance: within,
                ..
            }) => {
                self.check_comparison(subject, *operator, value, within.as_ref());
            }
            LiveStatement::Expect(Check::Placeholder(placeholder)) => {
                if let Some(tolerance) = &placeholder.tolerance {
                    self.analyze_tolerance(tolerance);
                }
                if !self.analyze_actual_operand(&placeholder.actual).is_observed {
                    self.report_constant_operands(statement.span);
                }
            }
            LiveStatement::Expect(Check::OutputContains(text))
            | LiveStatement::Start(Some(StartCondition::Output(text))) => {
                let text = Spanned {
                    value: Expression::String(text.clone()),
                    span: statement.span,
                };
                if self.analyze_expression(&text).constant == Some("".into()) {
                    self.report_fixed_result(statement.span, true);
                }
            }
            LiveStatement::Let { name, value } => {
                let value = self.analyze_expression(value);
                self.bind_name(&name.value, value);
            }
            LiveStatement::Capture {
                name,
                operand: subject,
            } => {
                let value = self.analyze_actual_operand(subject);
                self.bind_name(&name.value, value);
            }
            LiveStatement::Set { value, .. } | LiveStatement::Step(StepSpec::Out(Some(value))) => {
                self.analyze_expression(value);
            }
            LiveStatement::RangeLoop {
                name,
                from,
                to,
                body,
            } => {
                let from = self.analyze_expression(from);
                let to = self.analyze_expression(to);
                let max = self
                    .unknowns
                    .get_interval(&to.form)
                    .max
                    .and_then(|end| end.checked_sub(1));
                let form = self.unknowns.create_unknown(Interval {
                    max,
                    ..self.unknowns.get_interval(&from.form)
                });
                let is_observed = from.is_observed || to.is_observed;
                let counter = AbstractValue {
                    form,
                    is_observed,
                    is_number: Some(true),
                    constant: None,
                };
                self.check_loop(Some((&name.value, counter)), body);
            }
            LiveStatement::LaneLoop(lanes) => self.check_loop(None, &lanes.body),
            LiveStatement::WaveLoop(body) => self.check_loop(None, body),
            _ => {}
        }
        if let Some(pattern) = kind.get_binding_pattern() {
            for group in &pattern.group_names {
                let value = self.create_observed_value(Interval::default());
                self.bind_name(group, value);
            }
        }
    }

    fn check_loop(
        &mut self,
        counter: Option<(&str, AbstractValue)>,
        body: &[Statement<LiveStatement>],
    ) {
        let first_index = self.replaced_bindings.len();
        if let Some((name, value)) = counter {
            self.bind_name(name, value);
        }
        self.check_statements(body, 0);
        for (name, replaced) in self.replaced_bindings.drain(first_index..).rev() {
            match replaced {
                Some(value) => self.bindings.insert(name, value),
                None => self.bindings.remove(&name),
            };
        }
    }

    fn bind_name(&mut self, name: &str, value: AbstractValue) {
        let replaced = self.bindings.insert(name.into(), value);
        self.replaced_bindings.push((name.into(), replaced));
    }

    fn check_comparison(
        &mut self,
        subject: &Spanned<ActualOperand>,
        operator: Operator,
        value: &Spanned<Expression>,
        within: Option<&Spanned<Expression>>,
    ) {
        let span = Span {
            start: subject.span.start,
            end: value.span.end,
        };
        let actual = self.analyze_actual_operand(subject);
        let expected = self.analyze_expression(value);
        let tolerance = match within {
            Some(within) => self.analyze_tolerance(within),
            None => Interval::new(0, 0),
        };
        let is_ordering = !matches!(operator, Operator::Equal | Operator::NotEqual);
        if !actual.is_observed && !expected.is_observed {
            self.report_constant_operands(span);
        } else if is_ordering && expected.is_number == Some(false) {
            let message = format!("the right side of `{operator}` must be a number");
            let help = "write a number, or `capture` the program's value and use the `$name`";
            self.diagnostics
                .push(Diagnostic::new(value.span, message).with_help(help));
        } else if let Some(result) = self.decide_comparison(actual, operator, expected, tolerance) {
            self.report_fixed_result(span, result);
        }
    }

    /// Returns the result of the comparison if the result is the same for all values of the
    /// unknowns.
    fn decide_comparison(
        &mut self,
        actual: AbstractValue,
        operator: Operator,
        expected: AbstractValue,
        tolerance: Interval,
    ) -> Option<bool> {
        let double = match expected.constant {
            Some(ScriptValue::Scalar(Value::F64(number))) => Some(number),
            _ => None,
        };
        match (operator, double) {
            (Operator::AtMost, Some(f64::INFINITY))
            | (Operator::AtLeast, Some(f64::NEG_INFINITY)) => {
                return Some(true);
            }
            (Operator::Greater, Some(f64::INFINITY))
            | (Operator::Less, Some(f64::NEG_INFINITY)) => return Some(false),
            _ => {}
        }
        let difference =
            self.unknowns
                .apply_operation(ArithmeticOperator::Subtract, actual.form, expected.form);
        let difference = self.unknowns.get_interval(&difference);
        if !matches!(operator, Operator::Equal | Operator::NotEqual) {
            return difference.decide_comparison(operator, 0);
        }
        let is_always = |operator, limit: Option<i128>| {
            limit.is_some_and(|limit| {
                difference
                    .get_magnitude()
                    .decide_comparison(operator, limit)
                    == Some(true)
            })
        };
        if is_always(Operator::AtMost, tolerance.min.max(Some(0))) {
            Some(operator == Operator::Equal)
        } else if is_always(Operator::Greater, tolerance.max) {
            Some(operator == Operator::NotEqual)
        } else {
            None
        }
    }

    fn report_constant_operands(&mut self, span: Span) {
        let message = "both operands of the comparison are constant, so the result does not \
             depend on the program";
        let help = "compare an expression of the program, or a `$name` from `capture`";
        self.diagnostics
            .push(Diagnostic::new(span, message).with_help(help));
    }

    fn report_fixed_result(&mut self, span: Span, result: bool) {
        let diagnostic = if result {
            Diagnostic::new(
                span,
                "the check passes for every possible value, so the check could not fail",
            )
            .with_help(
                "write the expected value; to check only that a value is readable, \
                 use `capture`",
            )
        } else {
            Diagnostic::new(
                span,
                "no possible value satisfies the check, so the check can never pass",
            )
            .with_help("correct the operator or the expected value")
        };
        self.diagnostics.push(diagnostic);
    }

    fn analyze_tolerance(&mut self, within: &Spanned<Expression>) -> Interval {
        let tolerance = self.analyze_expression(within);
        match tolerance.constant.as_ref().map(crate::validate_tolerance) {
            Some(Err(message)) => {
                self.diagnostics.push(Diagnostic::new(within.span, message));
                Interval::default()
            }
            _ => self.unknowns.get_interval(&tolerance.form),
        }
    }
}
