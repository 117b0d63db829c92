//! Compares a value that the debugger reported with an expected value, structurally.

use std::cmp::Ordering;
use std::fmt;

use dbgtest_core::names::{normalize_type_name, remove_restrict};
use dbgtest_core::number::{Float, FloatFormat, Number};
use dbgtest_core::value::Value;
use dbgtest_script::{Operator, ScriptValue};

use crate::message::{Actual, Message};

/// The description of a failed comparison.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mismatch {
    /// The category of the failure.
    pub kind: MismatchKind,
    /// The path of the first differing element or member, such as `[2].x`. The path is empty for
    /// the whole value.
    pub path: String,
    /// The expected and the actual value at `path`.
    pub message: String,
    /// The typed form of `message`.
    cause: Box<Message>,
}

/// The category of a failed comparison. Only [`MismatchKind::Wrong`] satisfies `!=`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MismatchKind {
    /// The actual value differs from the expected value.
    Wrong,
    /// The actual value has no location at the current address.
    OptimizedOut,
    /// The debugger could not read the actual value.
    Unknown,
    /// The two values differ in type or shape, or a value is NaN.
    Incomparable,
}

impl Mismatch {
    fn new(kind: MismatchKind, cause: Message) -> Self {
        Self {
            kind,
            path: String::new(),
            message: cause.to_string(),
            cause: cause.into(),
        }
    }

    /// Creates the mismatch of a readable value, which is formatted as `actual`.
    fn from_values(kind: MismatchKind, expected: String, actual: impl ToString) -> Self {
        Self::new(
            kind,
            Message::new_mismatch(expected, Actual::Value(actual.to_string())),
        )
    }

    /// Returns the message of an outcome that fails with this mismatch.
    pub(super) fn to_message(&self) -> Message {
        if self.path.is_empty() {
            return (*self.cause).clone();
        }
        Message::Element {
            path: self.path.clone(),
            cause: self.cause.clone(),
        }
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_message().fmt(formatter)
    }
}

impl std::error::Error for Mismatch {}

/// Checks `actual OPERATOR expected`. For `==` and `!=`, numbers that differ by at most
/// `tolerance` are equal.
///
/// A `float` is compared at `float` precision. A NaN satisfies only `== nan`. A character array or
/// a character pointer equals the string in the array or at the address. With `!=`, an expected
/// enumerator must have a number.
pub fn compare(
    actual: &ScriptValue,
    operator: Operator,
    expected: &ScriptValue,
    tolerance: Option<f64>,
) -> Result<(), Mismatch> {
    compare_with_tolerance(
        actual,
        operator,
        expected,
        tolerance.map(ScriptValue::from).as_ref(),
    )
}

/// Performs [`compare`] with a `tolerance` of any numeric type.
pub(crate) fn compare_with_tolerance(
    actual: &ScriptValue,
    operator: Operator,
    expected: &ScriptValue,
    tolerance: Option<&ScriptValue>,
) -> Result<(), Mismatch> {
    if matches!(operator, Operator::Equal) {
        return check_equal(actual, expected, tolerance);
    }
    let format_expectation = || {
        format!(
            "a value {operator} {expected}{}",
            format_tolerance(tolerance)
        )
    };
    check_available(actual, format_expectation)?;
    let kind = if matches!(operator, Operator::NotEqual) {
        match check_equal(actual, expected, tolerance) {
            Ok(()) => MismatchKind::Wrong,
            Err(mismatch) if mismatch.kind == MismatchKind::Wrong => {
                return check_enumerators_resolved(expected);
            }
            Err(mismatch) => return Err(mismatch),
        }
    } else {
        match compare_numbers(actual, expected) {
            Some(ordering) if operator.is_satisfied_by(ordering) => return Ok(()),
            Some(_) => MismatchKind::Wrong,
            None => MismatchKind::Incomparable,
        }
    };
    Err(Mismatch::from_values(kind, format_expectation(), actual))
}

fn format_tolerance(tolerance: Option<&ScriptValue>) -> String {
    match tolerance {
        Some(tolerance) => format!(" within {tolerance}"),
        None => String::new(),
    }
}

/// Rejects an enumerator without a number in `expected`, the right operand of `!=`.
fn check_enumerators_resolved(expected: &ScriptValue) -> Result<(), Mismatch> {
    match expected {
        ScriptValue::Enumerator(name) if name != "nan" => {
            let message = format!(
                "`{name}` is not a known enumerator, and an unknown identifier differs from every \
                 value; write a number or a string, or use `==`"
            );
            Err(Mismatch::new(MismatchKind::Incomparable, message.into()))
        }
        ScriptValue::List(elements) => elements.iter().try_for_each(check_enumerators_resolved),
        ScriptValue::Struct(members) => members
            .iter()
            .try_for_each(|(_, member)| check_enumerators_resolved(member)),
        _ => Ok(()),
    }
}

/// Returns a mismatch if `actual` is optimized out or unreadable.
fn check_available(
    actual: &ScriptValue,
    format_expectation: impl Fn() -> String,
) -> Result<(), Mismatch> {
    let kind = match actual {
        ScriptValue::Scalar(Value::OptimizedOut) => MismatchKind::OptimizedOut,
        ScriptValue::Scalar(Value::Unreadable(_)) => MismatchKind::Unknown,
        _ => return Ok(()),
    };
    Err(Mismatch::new(
        kind,
        Message::new_mismatch(format_expectation(), describe_actual(actual)),
    ))
}

/// Returns the observed side of a mismatch for the debugger's `value`.
pub(super) fn describe_actual(value: &ScriptValue) -> Actual {
    match value {
        ScriptValue::Scalar(Value::OptimizedOut) => Actual::OptimizedOut,
        ScriptValue::Scalar(Value::Unreadable(reason)) => Actual::Unreadable(reason.clone()),
        _ => Actual::Value(value.to_string()),
    }
}

fn check_equal(
    actual: &ScriptValue,
    expected: &ScriptValue,
    tolerance: Option<&ScriptValue>,
) -> Result<(), Mismatch> {
    let format_expectation = || format!("{expected}{}", format_tolerance(tolerance));
    check_available(actual, format_expectation)?;
    let equality = match (actual, expected) {
        (ScriptValue::List(actual), ScriptValue::List(expected)) => {
            return check_lists_equal(actual, expected, tolerance);
        }
        (ScriptValue::Struct(actual), ScriptValue::Struct(expected)) => {
            return check_members_equal(actual, expected, tolerance);
        }
        _ => compare_scalars(actual, expected, tolerance),
    };
    let kind = match equality {
        Some(true) => return Ok(()),
        Some(false) => MismatchKind::Wrong,
        None => MismatchKind::Incomparable,
    };
    let mut actual_text = format_actual(actual, expected);
    if kind == MismatchKind::Incomparable
        && let ScriptValue::Enumerator(name) = expected
    {
        actual_text +=
            &format!("; in an expected value, `{name}` is an enumerator, never a program variable");
    }
    Err(Mismatch::from_values(
        kind,
        format_expectation(),
        actual_text,
    ))
}

/// Returns whether two scalars or strings are equal, or `None` if the values are incomparable.
fn compare_scalars(
    actual: &ScriptValue,
    expected: &ScriptValue,
    tolerance: Option<&ScriptValue>,
) -> Option<bool> {
    match (actual, expected) {
        (ScriptValue::Scalar(Value::Enum { name, .. }), ScriptValue::Enumerator(expected_name)) => {
            Some(name.as_ref() == Some(expected_name))
        }
        (
            ScriptValue::TypeName(type_name),
            ScriptValue::TypeName(text) | ScriptValue::Text(text) | ScriptValue::Enumerator(text),
        )
        | (ScriptValue::Text(text), ScriptValue::TypeName(type_name)) => {
            Some(is_name_of_type(text, type_name))
        }
        (
            ScriptValue::Text(name) | ScriptValue::Enumerator(name),
            ScriptValue::Enumerator(expected_name),
        ) => Some(name == expected_name),
        (_, ScriptValue::Enumerator(name)) if name == "nan" => Some(actual.to_number()?.is_nan()),
        (ScriptValue::Scalar(Value::Pointer { address: 0, .. }), ScriptValue::Text(_)) => {
            Some(false)
        }
        (container, ScriptValue::Text(text)) | (ScriptValue::Text(text), container) => {
            compare_string(container, text)
        }
        _ => {
            let ordering = compare_numbers(actual, expected)?;
            Some(ordering.is_eq() || is_within_tolerance(actual, expected, tolerance))
        }
    }
}

/// Formats `actual` in the representation that is closest to `expected`.
fn format_actual(actual: &ScriptValue, expected: &ScriptValue) -> String {
    match (actual, expected) {
        (ScriptValue::List(_), ScriptValue::Text(_))
            if let Some(bytes) = get_string_bytes(actual) =>
        {
            let string_bytes = bytes.split(|byte| *byte == 0).next().unwrap_or_default();
            format!("{:?}", String::from_utf8_lossy(string_bytes))
        }
        (ScriptValue::Scalar(Value::Pointer { .. }), ScriptValue::Scalar(_)) => {
            actual.to_unquoted_string()
        }
        (ScriptValue::Scalar(Value::Char(code)), ScriptValue::Scalar(Value::Int(_))) => {
            code.to_string()
        }
        // Unequal floats of different formats can have the same shortest decimal representation.
        (ScriptValue::Scalar(value), _) if actual.to_string() == expected.to_string() => {
            match Float::from_value(value) {
                Some(float) => float.round_to(FloatFormat::Quad).to_string(),
                None => actual.to_string(),
            }
        }
        _ => actual.to_string(),
    }
}

/// Returns the first incomparable mismatch, or else the first mismatch. `!=` therefore checks the
/// shape of every element and member.
fn select_mismatch(mismatches: impl Iterator<Item = Mismatch>) -> Result<(), Mismatch> {
    match mismatches.min_by_key(|mismatch| mismatch.kind != MismatchKind::Incomparable) {
        Some(mismatch) => Err(mismatch),
        None => Ok(()),
    }
}

fn check_lists_equal(
    actual: &[ScriptValue],
    expected: &[ScriptValue],
    tolerance: Option<&ScriptValue>,
) -> Result<(), Mismatch> {
    if actual.len() != expected.len() {
        return Err(Mismatch::from_values(
            MismatchKind::Incomparable,
            format!("a list of {} elements", expected.len()),
            format!(
                "{} elements: {}",
                actual.len(),
                ScriptValue::List(actual.into())
            ),
        ));
    }
    select_mismatch((0..actual.len()).filter_map(|index| {
        let mut mismatch = check_equal(&actual[index], &expected[index], tolerance).err()?;
        mismatch.path.insert_str(0, &format!("[{index}]"));
        Some(mismatch)
    }))
}

/// Compares two structures. `expected` must list every member, in any order.
fn check_members_equal(
    actual: &[(String, ScriptValue)],
    expected: &[(String, ScriptValue)],
    tolerance: Option<&ScriptValue>,
) -> Result<(), Mismatch> {
    let sort_indices_by_name = |members: &[(String, ScriptValue)]| {
        let mut indices: Vec<_> = (0..members.len()).collect();
        indices.sort_by_key(|index| &members[*index].0);
        indices
    };
    let mut index_pairs: Vec<_> = sort_indices_by_name(actual)
        .into_iter()
        .zip(sort_indices_by_name(expected))
        .collect();
    let has_same_names = index_pairs.iter().all(|&(actual_index, expected_index)| {
        actual[actual_index].0 == expected[expected_index].0
    });
    if actual.len() != expected.len() || !has_same_names {
        let expected_names: Vec<_> = expected.iter().map(|(name, _)| name.as_str()).collect();
        return Err(Mismatch::from_values(
            MismatchKind::Incomparable,
            format!("exactly the members {}", expected_names.join(", ")),
            ScriptValue::Struct(actual.into()),
        ));
    }
    index_pairs.sort_unstable();
    select_mismatch(
        index_pairs
            .into_iter()
            .filter_map(|(actual_index, expected_index)| {
                let (name, member) = &actual[actual_index];
                let mut mismatch =
                    check_equal(member, &expected[expected_index].1, tolerance).err()?;
                mismatch.path.insert_str(0, &format!(".{name}"));
                Some(mismatch)
            }),
    )
}

/// Returns the bytes of a string, a character pointer or a character array.
fn get_string_bytes(value: &ScriptValue) -> Option<Vec<u8>> {
    match value {
        ScriptValue::Text(text)
        | ScriptValue::Scalar(Value::Pointer {
            text: Some(text), ..
        }) => Some(text.clone().into_bytes()),
        ScriptValue::List(elements) => elements.iter().map(get_character_byte).collect(),
        _ => None,
    }
}

/// Returns the bit pattern of an 8-bit character, whether or not `char` is signed.
fn get_character_byte(value: &ScriptValue) -> Option<u8> {
    match value {
        ScriptValue::Scalar(Value::Char(code @ -128..=255)) => Some(code.to_le_bytes()[0]),
        _ => None,
    }
}

/// Returns whether the string in `container` equals `text`, or `None` if `container` is not a
/// string. An array may have unused elements after the terminating NUL.
fn compare_string(container: &ScriptValue, text: &str) -> Option<bool> {
    let bytes = get_string_bytes(container)?;
    match bytes.strip_prefix(text.as_bytes()) {
        Some([]) => Some(true),
        Some([0, ..]) => Some(matches!(container, ScriptValue::List(_))),
        _ => Some(false),
    }
}

fn compare_numbers(actual: &ScriptValue, expected: &ScriptValue) -> Option<Ordering> {
    if let Some(byte) = get_character_byte(actual)
        && get_character_byte(expected) == Some(byte)
    {
        return Some(Ordering::Equal);
    }
    let (actual, expected) = round_operands(actual, expected, FloatFormat::Bfloat)?;
    actual.compare(&expected)
}

/// Returns the numbers to compare. If `actual` is a float, `expected` is rounded to the wider of
/// that float's format and `min_format`. For `double` and wider, only a decimal literal is rounded.
fn round_operands(
    actual: &ScriptValue,
    expected: &ScriptValue,
    min_format: FloatFormat,
) -> Option<(Number, Number)> {
    let mut actual = actual.to_number()?;
    let mut expected = expected.to_number()?;
    if let Number::Decimal(decimal) = &actual
        && let Some(expected_format) = expected.get_float_format()
    {
        actual = Number::Float(decimal.round_to(decimal.get_default_format().max(expected_format)));
    }
    if let Some(actual_format) = actual.get_float_format() {
        let format = actual_format.max(min_format);
        if format < FloatFormat::Double || matches!(expected, Number::Decimal(_)) {
            expected = expected.round_if_in_range(format);
        }
    }
    Some((actual, expected))
}

fn is_within_tolerance(
    actual: &ScriptValue,
    expected: &ScriptValue,
    tolerance: Option<&ScriptValue>,
) -> bool {
    let Some(tolerance) = tolerance.and_then(ScriptValue::to_number) else {
        return false;
    };
    let Some((actual, expected)) = round_operands(actual, expected, FloatFormat::Double) else {
        return false;
    };
    actual.is_within(&expected, &tolerance)
}

/// Returns whether `text` names the type `type_name`. `text` may omit every `restrict`.
fn is_name_of_type(text: &str, type_name: &str) -> bool {
    let normalized = normalize_type_name(text);
    normalized == normalize_type_name(type_name) || normalized == remove_restrict(type_name)
}
