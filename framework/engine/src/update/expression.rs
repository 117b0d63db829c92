//! Finds the text of one expression that equals every observation of a placeholder.
//!
//! Each candidate is parsed, evaluated and compared as `expect` would, so the written check passes.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt::Write;

use dbgtest_core::diagnostic::{Diagnostic, Span};
use dbgtest_core::number::{Float, Number};
use dbgtest_core::value::Value;
use dbgtest_script::{Operator, ScriptValue, VariableResolver, parse_expression};

use super::Observation;
use super::formula::{Sample, find_formula};
use crate::interpreter::compare::compare_with_tolerance;
use crate::interpreter::get_lane_accessor;

/// The lane variables that a formula can use, in the order of a flat index.
const LANE_VARIABLES: [&str; 7] = [
    "block.z", "block.y", "block.x", "thread.z", "thread.y", "thread.x", "lane",
];

/// An observation, and the name of the case that made the observation.
#[derive(Clone, Copy)]
pub(super) struct CaseObservation<'a> {
    pub(super) case_name: &'a str,
    pub(super) observation: &'a Observation,
}

/// An observed value, or an element or member of the value.
type Part<'a> = (&'a Observation, &'a ScriptValue);

impl Observation {
    fn get_variable(&self, name: &str) -> Option<i128> {
        if let Some(accessor) = get_lane_accessor(name) {
            return Some(accessor(&self.lane?).into());
        }
        let (_, value) = self.counters.iter().rfind(|(counter, _)| counter == name)?;
        Some(*value)
    }

    /// Returns the names of the variables of the enclosing loops.
    fn list_variables(&self) -> Vec<&str> {
        let mut names = Vec::new();
        if self.lane.is_some() {
            names.extend(LANE_VARIABLES);
        }
        names.extend(self.counters.iter().map(|(name, _)| name.as_str()));
        names
    }
}

impl VariableResolver for Observation {
    fn resolve_value(&self, name: &str) -> Result<Cow<'_, ScriptValue>, String> {
        match self.get_variable(name) {
            Some(value) => Ok(Cow::Owned(value.into())),
            None => Err(format!("`${name}` has no value")),
        }
    }
}

/// Returns an expression that equals all `observations`. An error has no span.
pub(super) fn find_expression(observations: &[CaseObservation]) -> Result<String, Diagnostic> {
    let create_error = |cause: String, help: &str| {
        let message = format!("the `?` is unchanged, because {cause}");
        Err(Diagnostic::new(Span::default(), message).with_help(help))
    };
    let Some(first) = observations.first() else {
        return create_error(
            "no case read a value".into(),
            "run a case that executes the statement, outside an `xfail`",
        );
    };
    let mut parts = Vec::new();
    for CaseObservation { observation, .. } in observations {
        parts.push((*observation, &observation.value));
    }
    if let Some(text) = fit_expression(&parts)
        && is_equal_to_all(&text, &parts)
    {
        return Ok(text);
    }
    if parts.iter().any(|(_, value)| contains_address(value)) {
        return create_error(
            "the value has an address, which can differ in each run".into(),
            "check the pointee or the other members, or compare with a `$name` from `capture`",
        );
    }
    if let Some(conflict) = find_conflict(observations) {
        return create_error(
            conflict,
            "check the values, or write a check for each case under `on`",
        );
    }
    let first_value = &first.observation.value;
    match observations
        .iter()
        .find(|other| other.observation.value != *first_value)
    {
        Some(other) => create_error(
            format!(
                "no formula fits the values, such as {} and {}",
                describe_observation(first),
                describe_observation(other)
            ),
            "write the expected value as an expression",
        ),
        None => create_error(
            format!("the test language has no literal for {first_value}"),
            "check the elements or members separately",
        ),
    }
}

/// Describes two different values at the same lane and loop iteration, if any.
fn find_conflict(observations: &[CaseObservation]) -> Option<String> {
    let mut first_by_position = HashMap::new();
    for current in observations {
        let observation = current.observation;
        let coordinates = observation.lane.map(|lane| (lane.block, lane.thread));
        let first = first_by_position
            .entry((coordinates, &observation.counters))
            .or_insert(current);
        let first_value = &first.observation.value;
        if first_value.to_string() != observation.value.to_string()
            || (*first_value != observation.value && first_value.to_number().is_none())
        {
            let subject = if first.case_name == current.case_name {
                "the value varies"
            } else {
                "the cases disagree"
            };
            return Some(format!(
                "{subject}: {}, and {}",
                describe_observation(first),
                describe_observation(current)
            ));
        }
    }
    None
}

fn describe_observation(described: &CaseObservation) -> String {
    let observation = described.observation;
    let mut text = format!("{} in {}", observation.value, described.case_name);
    if let Some(lane) = observation.lane {
        let _ = write!(text, " on {lane}");
    }
    for (name, value) in &observation.counters {
        let _ = write!(text, " with ${name} = {value}");
    }
    text
}

fn contains_address(value: &ScriptValue) -> bool {
    match value {
        ScriptValue::Scalar(Value::Pointer { address, text }) => *address != 0 && text.is_none(),
        ScriptValue::List(elements) => elements.iter().any(contains_address),
        ScriptValue::Struct(members) => members.iter().any(|(_, member)| contains_address(member)),
        _ => false,
    }
}

fn is_equal_to_all(text: &str, parts: &[Part]) -> bool {
    let Ok(expression) = parse_expression(text) else {
        return false;
    };
    parts.iter().all(|(observation, actual)| {
        let tolerance = observation.tolerance.as_ref();
        expression.evaluate(*observation).is_ok_and(|expected| {
            compare_with_tolerance(actual, Operator::Equal, &expected, tolerance).is_ok()
        })
    })
}

/// Returns a literal, a formula, or a list or structure of those, that equals all `parts`.
fn fit_expression(parts: &[Part]) -> Option<String> {
    let (_, first_value) = parts[0];
    if let Some(text) = format_literal(first_value)
        && is_equal_to_all(&text, parts)
    {
        return Some(text);
    }
    let mut texts = Vec::new();
    match first_value {
        ScriptValue::List(elements) => {
            for index in 0..elements.len() {
                texts.push(fit_child(parts, |value| match value {
                    ScriptValue::List(elements) => elements.get(index),
                    _ => None,
                })?);
            }
            Some(format!("[{}]", texts.join(", ")))
        }
        ScriptValue::Struct(members) => {
            for (name, _) in members {
                let text = fit_child(parts, |value| match value {
                    ScriptValue::Struct(members) => {
                        Some(&members.iter().find(|(other, _)| other == name)?.1)
                    }
                    _ => None,
                })?;
                texts.push(format!("{name}: {text}"));
            }
            Some(format!("{{{}}}", texts.join(", ")))
        }
        _ => fit_number(parts),
    }
}

/// Fits the element or member that `get_child` selects from each of `parts`.
fn fit_child(
    parts: &[Part],
    get_child: impl Fn(&ScriptValue) -> Option<&ScriptValue>,
) -> Option<String> {
    let mut children = Vec::new();
    for (observation, value) in parts {
        children.push((*observation, get_child(value)?));
    }
    fit_expression(&children)
}

fn fit_number(parts: &[Part]) -> Option<String> {
    let names = parts[0].0.list_variables();
    let mut samples = Vec::new();
    let mut is_integer = true;
    for (observation, value) in parts {
        if contains_address(value) {
            return None;
        }
        let number = value.to_number()?;
        is_integer &= matches!(number, Number::Integer(_));
        let inputs = names.iter().map(|name| observation.get_variable(name));
        samples.push(Sample {
            inputs: inputs.collect::<Option<_>>()?,
            output: match value.to_integer() {
                Some(integer) => integer as f64,
                None => value.to_string().parse().ok()?,
            },
        });
    }
    find_formula(&names, &samples, is_integer, |text| {
        is_equal_to_all(text, parts)
    })
}

/// Returns the literal for a scalar or a string, or `None` for any other `value`.
fn format_literal(value: &ScriptValue) -> Option<String> {
    match value {
        ScriptValue::Text(text)
        | ScriptValue::TypeName(text)
        | ScriptValue::Scalar(Value::Pointer {
            text: Some(text), ..
        }) => Some(quote_string(text)),
        ScriptValue::List(elements) => Some(quote_string(&decode_string(elements)?)),
        ScriptValue::Scalar(scalar) if Float::from_value(scalar).is_some_and(Float::is_nan) => {
            Some("nan".into())
        }
        ScriptValue::Struct(_) => None,
        _ if contains_address(value) => None,
        _ => Some(value.to_string()),
    }
}

/// Returns the text in the character array `elements`, unless the array appears to be binary data.
fn decode_string(elements: &[ScriptValue]) -> Option<String> {
    let mut bytes = Vec::new();
    for element in elements {
        let ScriptValue::Scalar(Value::Char(code @ -128..=255)) = element else {
            return None;
        };
        bytes.push(code.to_le_bytes()[0]);
    }
    let length = bytes.iter().take_while(|byte| **byte != 0).count();
    let text = std::str::from_utf8(&bytes[..length]).ok()?;
    let is_binary = |character: char| character.is_control() && !character.is_ascii_whitespace();
    // The bytes after a longer string are ignored, because those may be uninitialised.
    let min_length = if bytes[length..].iter().all(|byte| *byte == 0) {
        1
    } else {
        2
    };
    (length >= min_length && !text.contains(is_binary)).then(|| text.to_owned())
}

fn quote_string(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' | '$' => quoted.extend(['\\', character]),
            '\n' => quoted.push_str("\\n"),
            '\t' => quoted.push_str("\\t"),
            _ if character.is_ascii_control() => {
                let _ = write!(quoted, "\\x{:02x}", u32::from(character));
            }
            _ => quoted.push(character),
        }
    }
    quoted + "\""
}

#[cfg(test)]
mod tests {
    use dbgtest_core::lane::{Coordinates, Lane};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Returns the expression or the error message for the values of 3 blocks of 8×4 threads.
    /// `compute_value` receives `$block.x`, `$thread.y` and `$thread.x`.
    fn fit_lanes<T: Into<ScriptValue>>(compute_value: impl Fn(i64, i64, i64) -> T) -> String {
        let mut observations = Vec::new();
        for index in 0..96 {
            let block = Coordinates {
                x: index / 32,
                ..Coordinates::default()
            };
            let thread = Coordinates {
                x: index % 8,
                y: index % 32 / 8,
                z: 0,
            };
            observations.push(Observation {
                span: Span::default(),
                value: compute_value(block.x.into(), thread.y.into(), thread.x.into()).into(),
                tolerance: None,
                lane: Some(Lane {
                    block,
                    thread,
                    wave: 0,
                    index: index % 32,
                }),
                counters: Vec::new(),
            });
        }
        let observations: Vec<_> = observations
            .iter()
            .map(|observation| CaseObservation {
                case_name: "case",
                observation,
            })
            .collect();
        find_expression(&observations).unwrap_or_else(|error| error.message)
    }

    #[test]
    fn lane_values_become_the_simplest_formula() {
        assert_eq!(fit_lanes(|_, _, _| -7), "-7");
        assert_eq!(
            fit_lanes(|block, y, x| block * 32 + y * 8 + x),
            "$block.x * 32 + $thread.y * 8 + $thread.x"
        );
        assert_eq!(fit_lanes(|_, _, x| 127 - x), "127 - $thread.x");
        assert_eq!(fit_lanes(|_, _, x| -2 * x), "-$thread.x * 2");
        assert_eq!(fit_lanes(|_, _, x| x * x - 1), "$thread.x * $thread.x - 1");
        assert_eq!(fit_lanes(|_, _, x| x % 3 * 5), "$thread.x % 3 * 5");
        assert_eq!(fit_lanes(|_, _, x| x as f32 * 0.25), "$thread.x * 0.25");
        assert_eq!(
            fit_lanes(|block, _, x| vec![x + 1, 4, block]),
            "[$thread.x + 1, 4, $block.x]"
        );
    }

    #[test]
    fn one_outlier_prevents_a_formula() {
        let message = fit_lanes(|block, y, x| x + i64::from((block, y, x) == (2, 3, 5)));
        assert!(message.contains("no formula fits"), "{message}");
    }

    #[test]
    fn special_values_have_literals_and_addresses_have_none() {
        assert_eq!(fit_lanes(|_, _, _| f32::NAN), "nan");
        assert_eq!(fit_lanes(|_, _, _| f64::NEG_INFINITY), "-inf");
        assert_eq!(fit_lanes(|_, _, _| u128::MAX), u128::MAX.to_string());
        let create_array = |codes: [i64; 3]| Value::Array(codes.map(Value::Char).into());
        assert_eq!(fit_lanes(|_, _, _| create_array([104, 36, 0])), r#""h\$""#);
        assert_eq!(fit_lanes(|_, _, _| create_array([65, 0, 7])), "['A', 0, 7]");
        let message = fit_lanes(|_, _, x| Value::Pointer {
            address: 0x1000 + x as u64,
            text: None,
        });
        assert!(message.contains("has an address"), "{message}");
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            cases: 64,
            ..ProptestConfig::default()
        })]

        #[test]
        fn quoted_string_parses_to_the_same_text(text in "[\\x00-\\x7fé]{0,12}") {
            let quoted = fit_lanes(|_, _, _| text.as_str());
            prop_assert!(quoted.starts_with('"') && !quoted.contains(['\n', '\r']), "{}", quoted);
        }
    }
}
