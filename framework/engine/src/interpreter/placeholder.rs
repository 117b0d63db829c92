//! Executes `expect A == ?`, which records the value for `--update`.

use dbgtest_core::event::Stage;
use dbgtest_core::value::Value;
use dbgtest_script::{ActualOperand, Placeholder, ScriptValue};

use super::Interpreter;
use super::compare::describe_actual;
use super::failure::{StatementResult, create_failure};
use super::registers::join_vector_register;
use crate::message::{Actual, Message};
use crate::outcome::ObservedValue;
use crate::update::Observation;

impl Interpreter<'_, '_> {
    pub(super) fn observe_placeholder(&mut self, placeholder: &Placeholder) -> StatementResult<()> {
        let operand = &placeholder.actual;
        let tolerance = match &placeholder.tolerance {
            Some(expression) => Some(self.evaluate_tolerance(expression)?),
            None => None,
        };
        let mut value = self.read_operand(operand)?;
        if let ActualOperand::Register(_) = operand.value {
            value = join_vector_register(value);
        }
        if let Some(part) = find_unavailable_part(&value) {
            let actual = describe_actual(part);
            if placeholder.allows_optimized_out && actual == Actual::OptimizedOut {
                return Ok(());
            }
            let message = Message::new_mismatch("a value to write", actual);
            let observed = ObservedValue::Unavailable;
            return Err(self.create_operand_failure(operand, observed, message, operand.span));
        }
        // The value is known to be wrong, and must not become the expected value.
        if self.is_under_xfail {
            let actual = describe_actual(&value);
            let message = Message::new_mismatch("the value of a case without `xfail`", actual);
            return Err(create_failure(Stage::Value, message).into());
        }
        // A formula for `$lane` would be `$lane`, and the check could not fail.
        let is_lane_formula = self.depends_on_lane_variable(&operand.value);
        self.observations.push(Observation {
            span: placeholder.span,
            value,
            tolerance,
            lane: self.visited_lane.filter(|_| !is_lane_formula),
            counters: self.loop_counters.clone(),
        });
        Ok(())
    }

    /// Returns whether dbgtest computes `operand` from `$thread`, `$block` or `$lane`.
    fn depends_on_lane_variable(&mut self, operand: &ActualOperand) -> bool {
        let ActualOperand::Computed(expression) = operand else {
            return false;
        };
        let focused_lane = self.variables.focused_lane.take();
        let result = expression.evaluate(&self.variables);
        self.variables.focused_lane = focused_lane;
        result.is_err()
    }
}

/// Returns the first part of `value` that is optimized out or unreadable.
fn find_unavailable_part(value: &ScriptValue) -> Option<&ScriptValue> {
    match value {
        ScriptValue::Scalar(Value::OptimizedOut | Value::Unreadable(_)) => Some(value),
        ScriptValue::List(elements) => elements.iter().find_map(find_unavailable_part),
        ScriptValue::Struct(members) => members
            .iter()
            .find_map(|(_, member)| find_unavailable_part(member)),
        _ => None,
    }
}
