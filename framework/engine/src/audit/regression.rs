//! Writes `regression.dbgtest`, an ordinary script that fails on the first defect of an audit.

use std::path::Path;

use dbgtest_core::audit::ValueClass;
use dbgtest_core::event::Artifacts;
use dbgtest_core::lane::Coordinates;
use dbgtest_core::number::Float;
use dbgtest_core::process::quote_shell_argument;
use dbgtest_core::value::Value;
use dbgtest_script::Directives;

use super::code::LineId;
use super::findings::{DifferenceKind, ValueFinding};
use super::results::{Defect, SideResult};
use super::sampling::ThreadKey;
use super::scalars::{
    ABSOLUTE_TOLERANCE, RELATIVE_TOLERANCE, convert_to_double, get_integer, is_address,
};
use crate::build::Program;

const SCRIPT_FILE: &str = "regression.dbgtest";

/// The comment that marks the line in a copy of a source file.
const MARKER: &str = "/* the line of regression.dbgtest */";

/// Adds the script for the first defect of `result` that a script can reach, if any, to `artifacts`.
/// `program` and `directives` are those of the subject.
pub(super) fn add_regression_script(
    result: &SideResult,
    program: &Program,
    directives: &Directives,
    artifacts: &mut Artifacts,
) {
    let mut defects = result.list_defects().into_iter();
    let Some((defect, statements)) =
        defects.find_map(|defect| Some((defect, format_statements(result, defect)?)))
    else {
        return;
    };
    let description = result.format_defect(defect).replace(char::is_control, " ");
    let mut lines = vec![format!("# {description}")];
    lines.extend(format_program(
        result,
        program,
        defect.get_line(),
        artifacts,
    ));
    lines.extend(format_invocation(directives));
    lines.extend(statements);
    artifacts.add_file(SCRIPT_FILE, lines.join("\n") + "\n");
}

/// Returns the directives that build `program` and that define the label `@defect` on `line`. A
/// pattern can only label a unique line, so the sources are copied if `line` is not unique.
fn format_program(
    result: &SideResult,
    program: &Program,
    line: LineId,
    artifacts: &mut Artifacts,
) -> Vec<String> {
    let sources = &result.sources;
    let text = sources.get_text(line).trim();
    let file_lines = sources.get_lines(line.file_index).iter();
    let is_unique = file_lines.filter(|other| other.trim() == text).count() == 1;
    let mut pattern = format!(r"^\s*{}\s*$", regex::escape(text));
    let mut include_flags = Vec::new();
    let format_path = |path: &Path| {
        let is_copied = !is_unique && sources.paths.iter().any(|source| source == path);
        let name = path.file_name().filter(|_| is_copied);
        quote_string(&name.map_or(path, Path::new).to_string_lossy())
    };
    if !is_unique {
        pattern = regex::escape(MARKER);
        for (file_index, path) in sources.paths.iter().enumerate() {
            let mut lines = sources.get_lines(file_index).to_vec();
            if let Some(text) = lines.get_mut((line.number as usize).wrapping_sub(1))
                && file_index == line.file_index
            {
                text.insert_str(0, MARKER);
            }
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            artifacts.add_file(&name, lines.join("\n") + "\n");
            include_flags.push(format!("-I{}", path.parent().unwrap_or(path).display()));
        }
        include_flags.dedup();
    }
    let mut directives = Vec::new();
    let mut languages = Vec::new();
    for unit in &program.units {
        let language = unit.toolchain.language();
        directives.push(format!(
            "source {} as {language}",
            format_path(&unit.source)
        ));
        let flags = [&unit.flags[..], &include_flags].concat();
        if !languages.contains(&language) && !flags.is_empty() {
            languages.push(language);
            directives.push(format!("flags {language} {}", quote_flags(&flags, program)));
        }
    }
    if !program.link_flags.is_empty() {
        directives.push(format!(
            "link {}",
            quote_flags(&program.link_flags, program)
        ));
    }
    directives.push(format!(
        "label defect = {} /{}/",
        format_path(&sources.paths[line.file_index]),
        pattern.replace('/', r"\/")
    ));
    directives
}

fn format_invocation(directives: &Directives) -> Vec<String> {
    let mut lines = Vec::new();
    if !directives.args.is_empty() {
        let arguments: Vec<_> = directives
            .args
            .iter()
            .map(|text| quote_string(text))
            .collect();
        lines.push(format!("args {}", arguments.join(" ")));
    }
    for (name, value) in &directives.env {
        lines.push(format!("env {name}={}", quote_string(value)));
    }
    if let Some(text) = &directives.stdin {
        lines.push(format!("stdin {}", quote_string(text)));
    }
    lines
}

/// Returns the statements that stop at `defect` and check the defect, or `None` if the stop came from
/// the breakpoint of another line.
fn format_statements(result: &SideResult, defect: Defect<'_>) -> Option<Vec<String>> {
    let (thread, mut hit_count) = match defect {
        Defect::Value(_, finding) => (finding.position.thread, finding.position.breakpoint_hit?),
        Defect::Line(_, _, difference) => (difference.thread, difference.breakpoint_hit?),
    };
    let caller = result.find_enclosing_caller(defect.get_line());
    let mut condition = String::new();
    let mut checks = Vec::new();
    if let ThreadKey::Lane { block, thread } = thread {
        let block_condition = format_condition("blockIdx", block);
        let thread_condition = format_condition("threadIdx", thread);
        condition = format!(" if \"{block_condition} && {thread_condition}\"");
        checks.push(format!("focus block{block} thread{thread}"));
    }
    match defect {
        Defect::Value(_, finding) => {
            checks.push(format_value_check(finding, result.kind.has_same_code))
        }
        Defect::Line(_, DifferenceKind::Unreached, _) => checks = vec!["expect at @defect".into()],
        Defect::Line(_, DifferenceKind::Extra, _) => {
            hit_count -= 1;
            let action = if hit_count == 0 && caller.is_none() {
                "run"
            } else {
                "continue"
            };
            checks = vec![format!("{action} to exit {}", result.exit_status?)];
        }
        Defect::Line(_, DifferenceKind::Backtrace, difference) => {
            let names = difference.expected_functions.iter();
            let patterns: Vec<_> = names.map(|name| quote_string(name)).collect();
            checks.push(format!("expect backtrace == [{}]", patterns.join(", ")));
        }
    }
    let side = result.side;
    let mut statements = Vec::new();
    let mut action = "run";
    // The breakpoints of callees were set at the first stop in the audited function.
    if let Some(function) = caller {
        statements.push(format!("run to {side} {}", quote_string(function)));
        action = "continue";
    }
    statements.push(format!("break {side} @defect{condition} as defect"));
    if hit_count > 0 {
        statements.push(format!("{action} to defect"));
    }
    if hit_count > 1 {
        statements.push(format!("for hit in 1..{hit_count}:"));
        statements.push("  continue to defect".into());
    }
    statements.extend(checks);
    Some(statements)
}

fn format_condition(variable: &str, Coordinates { x, y, z }: Coordinates) -> String {
    format!("{variable}.x == {x} && {variable}.y == {y} && {variable}.z == {z}")
}

fn format_value_check(finding: &ValueFinding, is_exact: bool) -> String {
    let subject = format!("expect `{}`", finding.expression);
    let expected = &finding.expected;
    match &finding.actual {
        // The correct value at this stop is unknown, and the observed value is incorrect.
        Some(actual) if !finding.is_aligned && finding.class >= ValueClass::Stale => {
            format!("{subject} != {} or optimized out", format_literal(actual))
        }
        _ if matches!(expected, Value::Pointer { text: None, .. }) && is_address(expected) => {
            format!("{subject} != null")
        }
        _ => match Float::from_value(expected).map(convert_to_double) {
            Some(number) if !is_exact && number.is_finite() => {
                let tolerance = (number.abs() * RELATIVE_TOLERANCE).max(ABSOLUTE_TOLERANCE);
                format!("{subject} == {expected} within {tolerance:e}")
            }
            _ => format!("{subject} == {}", format_literal(expected)),
        },
    }
}

fn format_literal(value: &Value) -> String {
    match (value, get_integer(value)) {
        (
            Value::Pointer {
                text: Some(text), ..
            },
            _,
        ) => quote_string(text),
        (Value::Char(_) | Value::Enum { .. }, Some(number)) => number.to_string(),
        _ => value.to_string(),
    }
}

/// Returns the string literal for the list `flags`, in which the test's directory is expanded.
fn quote_flags(flags: &[String], program: &Program) -> String {
    let directory = program.test_directory.to_string_lossy();
    let mut arguments = Vec::new();
    for flag in flags {
        arguments.push(quote_shell_argument(
            flag.replace("${test_directory}", &directory),
        ));
    }
    // A compiler runs in the source's directory, from which a relative include path is resolved.
    quote_string(&arguments.join(" "))
}

/// Returns the string literal of the test language for `text`.
fn quote_string(text: &str) -> String {
    let mut literal = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' | '$' => literal.extend(['\\', character]),
            '\n' => literal += r"\n",
            '\r' => literal += r"\r",
            _ => literal.push(character),
        }
    }
    literal + "\""
}
