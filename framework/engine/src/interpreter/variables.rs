//! Stores a script's `$name` variables, and evaluates the expressions, templates and patterns that
//! reference the variables.

use std::borrow::Cow;
use std::collections::HashMap;

use dbgtest_core::diagnostic::Span;
use dbgtest_core::event::Stage;
use dbgtest_core::lane::Lane;
use dbgtest_core::number::{Decimal, Float};
use dbgtest_core::stop::TargetKind;
use dbgtest_script::{
    Bounds, Expression, Pattern, ScriptValue, Spanned, Template, VariableResolver, parse_integer,
};
use regex::{Captures, Regex, RegexBuilder};

use super::Interpreter;
use super::failure::{OrFail, StatementResult, create_failure, create_test_error};
use crate::build::CaseFiles;

/// The built-in variables and the variables that the script has defined.
///
/// An evaluation error is an error in the test, which `xfail` does not cover.
pub(super) struct Variables {
    values: HashMap<String, ScriptValue>,
    /// The matched text of each variable that a pattern's named group defined.
    matched_texts: HashMap<String, String>,
    /// The focused lane, or `None` if the lane has not been queried since the focus last moved.
    pub(super) focused_lane: Option<Lane>,
    /// `$process` and `$pid`, which a variable of the script shadows.
    process_values: HashMap<String, ScriptValue>,
}

/// Returns the accessor for `name` if `name` is a built-in variable of the focused lane.
pub(crate) fn get_lane_accessor(name: &str) -> Option<fn(&Lane) -> u32> {
    Some(match name {
        "thread.x" => |lane| lane.thread.x,
        "thread.y" => |lane| lane.thread.y,
        "thread.z" => |lane| lane.thread.z,
        "block.x" => |lane| lane.block.x,
        "block.y" => |lane| lane.block.y,
        "block.z" => |lane| lane.block.z,
        "lane" => |lane| lane.index,
        _ => return None,
    })
}

/// Converts the text of a named group to a number if possible, and otherwise to a string.
fn parse_group_value(text: &str) -> ScriptValue {
    if let Some(integer) = parse_integer(text) {
        return integer.into();
    }
    if text.contains('.')
        && let Some(decimal) = Decimal::parse(text.trim_start_matches('+'))
    {
        return ScriptValue::Decimal(decimal);
    }
    text.into()
}

impl VariableResolver for Variables {
    fn resolve_value(&self, name: &str) -> Result<Cow<'_, ScriptValue>, String> {
        if let Some(accessor) = get_lane_accessor(name)
            && let Some(lane) = &self.focused_lane
        {
            return Ok(Cow::Owned(accessor(lane).into()));
        }
        match self.values.get(name).or(self.process_values.get(name)) {
            Some(value) => Ok(Cow::Borrowed(value)),
            None => Err(format!("`${name}` has no value")),
        }
    }

    fn resolve_text(&self, name: &str) -> Result<String, String> {
        match self.matched_texts.get(name) {
            Some(text) => Ok(text.clone()),
            None => Ok(self.resolve_value(name)?.to_unquoted_string()),
        }
    }
}

impl Variables {
    pub(super) fn new(arch: &str, files: &CaseFiles) -> Self {
        let mut values = HashMap::from([("arch".into(), arch.into())]);
        for (name, path) in files.list_variables() {
            values.insert(name.into(), path.to_string_lossy().as_ref().into());
        }
        Self {
            values,
            matched_texts: HashMap::new(),
            focused_lane: None,
            process_values: HashMap::new(),
        }
    }

    pub(super) fn set_value(&mut self, name: &str, value: ScriptValue) {
        self.values.insert(name.into(), value);
        self.matched_texts.remove(name);
    }

    /// Defines a variable for each named group of `pattern`.
    pub(super) fn define_groups(&mut self, pattern: &Pattern, captures: &Captures<'_>) {
        for name in &pattern.group_names {
            let text = match captures.name(name) {
                Some(group) => group.as_str(),
                None => "",
            };
            self.values.insert(name.clone(), parse_group_value(text));
            self.matched_texts.insert(name.clone(), text.into());
        }
    }

    pub(super) fn evaluate_expression(
        &self,
        expression: &Spanned<Expression>,
    ) -> StatementResult<ScriptValue> {
        let result = expression.value.evaluate(self);
        result.map_err(|message| create_test_error(expression.span, message))
    }

    /// Evaluates `expression` to an integer within `bounds`.
    pub(super) fn evaluate_integer<T: TryFrom<i128>>(
        &self,
        expression: &Spanned<Expression>,
        bounds: Bounds,
    ) -> StatementResult<T> {
        let create_error = |message: String| create_test_error(expression.span, message);
        let integer = expression
            .value
            .evaluate_integer(self)
            .map_err(create_error)?;
        let integer = bounds.validate_number(integer).map_err(create_error)?;
        T::try_from(integer).map_err(|_| create_error(format!("{integer} is too large")))
    }

    /// Substitutes the text of each variable in `template`.
    pub(super) fn expand_string(&self, template: &Template, span: Span) -> StatementResult<String> {
        let result = template.expand_variables(|name| self.resolve_text(name));
        result.map_err(|message| create_test_error(span, message))
    }

    /// Substitutes the text of each variable in `template`, a raw debugger command. A path that
    /// would need quoting is replaced with a symbolic link.
    pub(super) fn expand_command(
        &self,
        template: &Template,
        files: &CaseFiles,
        span: Span,
    ) -> StatementResult<String> {
        let result = template
            .expand_variables(|name| Ok(files.format_for_command(self.resolve_text(name)?)));
        result.map_err(|message| create_test_error(span, message))
    }

    /// Substitutes a C literal for each variable in `template`, an expression for the debugger.
    pub(super) fn expand_expression(
        &self,
        template: &Template,
        span: Span,
    ) -> StatementResult<String> {
        let result = template.expand_variables(|name| self.format_literal(name));
        result.map_err(|message| create_test_error(span, message))
    }

    fn format_literal(&self, name: &str) -> Result<String, String> {
        let literal = match &*self.resolve_value(name)? {
            // The debugger would parse a float's shortest decimal form as a different `double`.
            ScriptValue::Scalar(value) if let Some(float) = Float::from_value(value) => {
                float.to_c_literal()
            }
            _ => self.resolve_text(name)?,
        };
        // Without parentheses, `a-$b` with a negative `$b` would contain a decrement operator.
        if literal.starts_with('-') {
            return Ok(format!("({literal})"));
        }
        Ok(literal)
    }

    /// Compiles `pattern`, with the escaped text of each variable substituted.
    pub(super) fn compile_pattern(&self, pattern: &Pattern) -> StatementResult<Regex> {
        let create_error = |message: String| create_test_error(pattern.span, message);
        let source = pattern
            .source
            .expand_variables(|name| Ok(regex::escape(&self.resolve_text(name)?)))
            .map_err(create_error)?;
        let regex = RegexBuilder::new(&source)
            .multi_line(true)
            .crlf(true)
            .build()
            .map_err(|error| create_error(format!("cannot compile /{source}/: {error}")))?;
        if regex.is_match("") {
            return Err(create_error(format!(
                "/{source}/ matches the empty string, so the check could not fail"
            )));
        }
        Ok(regex)
    }
}

impl Interpreter<'_, '_> {
    /// Queries the debugger for the built-in variables among a statement's `references`, and checks
    /// that every referenced variable has a value.
    pub(super) fn resolve_variables(
        &mut self,
        references: &[Spanned<String>],
    ) -> StatementResult<()> {
        for reference in references {
            let Some(name) = reference.value.strip_prefix('$') else {
                continue;
            };
            if name == "wave_size" {
                let Some(wave_size) = self.get_wave_size()? else {
                    let message = "`$wave_size` has no value: the case has no device";
                    return Err(create_test_error(reference.span, message));
                };
                self.variables.set_value(name, wave_size.into());
            } else if get_lane_accessor(name).is_some() {
                if self.get_cached_focused_lane()?.is_none() {
                    let message = format!("`${name}` has no value: no lane has the focus");
                    return Err(create_failure(Stage::Target, message)
                        .with_span(reference.span)
                        .into());
                }
            } else if !self.variables.values.contains_key(name) {
                let number = self
                    .get_process_variable(name)
                    .map_err(|message| create_test_error(reference.span, message))?;
                self.variables
                    .process_values
                    .insert(name.into(), number.into());
            }
        }
        Ok(())
    }

    /// Returns the value of `$process` or `$pid`, or an error message for any other `name`.
    fn get_process_variable(&self, name: &str) -> Result<u32, String> {
        match (name, &self.child) {
            ("process", _) if self.session.has_started() => {
                Ok(self.session.get_stopped_process_number())
            }
            ("process", _) => Err("`$process` has no value: no process has stopped".into()),
            ("pid", Some(child)) => Ok(child.pid()),
            ("pid", None) => Err("`$pid` has no value: `start` has not started the program".into()),
            _ => Err(format!("`${name}` has not been defined in this case")),
        }
    }

    fn get_cached_focused_lane(&mut self) -> StatementResult<Option<Lane>> {
        if self.variables.focused_lane.is_none() && self.get_focused_side() == TargetKind::Gpu {
            self.variables.focused_lane = self
                .session
                .focused_lane()
                .or_fail(Stage::Target, "query the focused lane")?;
        }
        Ok(self.variables.focused_lane)
    }

    /// Returns the size of the stopped wave, or else the device's default wave size. The sizes
    /// differ if the kernel was compiled for a non-default wave size.
    fn get_wave_size(&mut self) -> StatementResult<Option<u32>> {
        if self.get_focused_side() == TargetKind::Gpu
            && let Some(wave) = self.get_stopped_wave()?
        {
            return Ok(Some(wave.size));
        }
        let default_size = self.context.features.get_version("wave_size");
        Ok(default_size.map(|size| size.major()))
    }
}
