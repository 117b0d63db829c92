//! Splits values into scalars, and compares scalars.

use std::fmt::Write;

use dbgtest_core::number::{Float, FloatFormat};
use dbgtest_core::value::Value;
use dbgtest_core::variable::is_opaque_value;

/// The relative tolerance for floats of at least 32 bits from different machine code.
pub(super) const RELATIVE_TOLERANCE: f64 = 1e-5;
/// The absolute tolerance, for a difference of nearly equal floats.
pub(super) const ABSOLUTE_TOLERANCE: f64 = 1e-6;
/// The relative tolerance for 16-bit floats.
pub(super) const HALF_TOLERANCE: f64 = 1e-2;

/// One step from an aggregate to an element or a member.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Selector<'a> {
    Element(usize),
    /// A member's name, and the number of earlier members of that name, which base classes declare.
    Member(&'a str, usize),
}

/// Calls `visit` with the path and the value of each scalar in `value`, which is at `path`.
pub(super) fn visit_scalars<'a>(
    value: &'a Value,
    path: &mut Vec<Selector<'a>>,
    visit: &mut dyn FnMut(&[Selector<'a>], &'a Value),
) {
    match value {
        Value::Array(elements) => {
            for (index, element) in elements.iter().enumerate() {
                path.push(Selector::Element(index));
                visit_scalars(element, path, visit);
                path.pop();
            }
        }
        Value::Struct(members) => {
            for (index, (name, member)) in members.iter().enumerate() {
                let earlier_members = members[..index].iter();
                let count = earlier_members.filter(|(other, _)| other == name).count();
                path.push(Selector::Member(name, count));
                visit_scalars(member, path, visit);
                path.pop();
            }
        }
        _ => visit(path, value),
    }
}

/// Returns the part of `value` at `path`, or the enclosing part that is unavailable or opaque.
pub(super) fn select_part<'a>(mut value: &'a Value, path: &[Selector<'_>]) -> Option<&'a Value> {
    for selector in path {
        value = match (value, *selector) {
            _ if is_unavailable(value) || is_opaque_value(value) => return Some(value),
            (Value::Array(elements), Selector::Element(index)) => elements.get(index)?,
            (Value::Struct(members), Selector::Member(name, count)) => {
                let mut named_members = members.iter().filter(|(other, _)| other == name);
                &named_members.nth(count)?.1
            }
            _ => return None,
        };
    }
    Some(value)
}

/// Returns the expression for the part of `variable` at `path`, such as `points[2].x`.
pub(super) fn format_path(variable: &str, path: &[Selector<'_>]) -> String {
    let mut expression = variable.to_owned();
    for selector in path {
        let _ = match selector {
            Selector::Element(index) => write!(expression, "[{index}]"),
            Selector::Member(name, _) => write!(expression, ".{name}"),
        };
    }
    expression
}

pub(super) fn is_unavailable(value: &Value) -> bool {
    matches!(value, Value::OptimizedOut | Value::Unreadable(_))
}

/// Returns whether `value` is a pointer other than null.
pub(super) fn is_address(value: &Value) -> bool {
    matches!(value, Value::Pointer { address, .. } if *address != 0)
}

/// Returns the number of an integer, character, boolean or enumeration value.
pub(super) fn get_integer(value: &Value) -> Option<i128> {
    match *value {
        Value::Int(number) | Value::Enum { number, .. } => Some(number),
        Value::Char(code) => Some(code.into()),
        Value::Bool(boolean) => Some(boolean.into()),
        _ => None,
    }
}

/// Returns whether the scalars `left` and `right` are equal. Two pointers are equal if both are
/// null, or if neither is null and their strings do not differ. Every NaN equals every NaN.
pub(super) fn are_scalars_equal(left: &Value, right: &Value, allows_rounding: bool) -> bool {
    if let (Some(left), Some(right)) = (get_integer(left), get_integer(right)) {
        return left == right;
    }
    if let (
        Value::Pointer {
            text: left_text, ..
        },
        Value::Pointer { text, .. },
    ) = (left, right)
    {
        let have_same_text = left_text == text || left_text.is_none() || text.is_none();
        return is_address(left) == is_address(right) && have_same_text;
    }
    if left == right {
        return true;
    }
    let (Some(left), Some(right)) = (Float::from_value(left), Float::from_value(right)) else {
        return false;
    };
    (left.is_nan() && right.is_nan()) || (allows_rounding && are_floats_close(left, right))
}

pub(super) fn convert_to_double(float: Float) -> f64 {
    f64::from_bits(float.round_to(FloatFormat::Double).to_bits() as u64)
}

fn are_floats_close(left: Float, right: Float) -> bool {
    let tolerance = match left.format() {
        FloatFormat::Half | FloatFormat::Bfloat => HALF_TOLERANCE,
        _ => RELATIVE_TOLERANCE,
    };
    let left = convert_to_double(left);
    let right = convert_to_double(right);
    let max_difference = (tolerance * left.abs().max(right.abs())).max(ABSOLUTE_TOLERANCE);
    left.is_finite() && right.is_finite() && (left - right).abs() <= max_difference
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn floats_are_rounded_only_on_request_and_within_the_tolerance() {
        for (left, right, is_equal, is_close) in [
            (1.0, 1.0, true, true),
            (f32::NAN, -f32::NAN, true, true),
            (1000.0, 1000.001, false, true),
            (0.0, 1e-7, false, true),
            (1.0, 1.001, false, false),
            (1.0, f32::INFINITY, false, false),
            (1.0, f32::NAN, false, false),
        ] {
            let values = (Value::F32(left), Value::F32(right));
            assert_eq!(are_scalars_equal(&values.0, &values.1, false), is_equal);
            assert_eq!(are_scalars_equal(&values.0, &values.1, true), is_close);
        }
    }

    #[test]
    fn each_visited_path_selects_the_visited_scalar() {
        let value = Value::Struct(vec![
            ("x".into(), Value::Int(1)),
            ("x".into(), Value::Array(vec![Value::Int(2), Value::Int(3)])),
        ]);
        let mut expressions = Vec::new();
        visit_scalars(&value, &mut Vec::new(), &mut |path, scalar| {
            assert_eq!(select_part(&value, path), Some(scalar));
            expressions.push(format_path("point", path));
        });
        assert_eq!(expressions, ["point.x", "point.x[0]", "point.x[1]"]);
    }
}
