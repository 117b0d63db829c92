//! One source of settings: the flags, the variables, or a table of `dbgtest.toml`.
//!
//! Each layer stores values in command-line syntax, so that one parser validates all layers.

use std::collections::BTreeMap;
use std::error::Error;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::sync::LazyLock;

use clap::error::{ContextKind, ErrorKind};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, ValueHint};
use dbgtest_core::diagnostic::{Span, find_similar_name};
use dbgtest_core::environment::Environment;
use dbgtest_core::process::quote_shell_argument;
use dbgtest_engine::diagnostic::{FileDiagnostic, SourceFile, suggest_name};
use dbgtest_runners::named_debugger::split_debugger_name;
use toml::{Spanned, Value};

use crate::options::Options;

/// The value of one option in one layer.
#[derive(Debug, Clone)]
pub struct Setting {
    /// The values, or `true` or `false` for a switch.
    pub values: Vec<OsString>,
    /// The flag, the variable or the file and line that set the values.
    pub origin: String,
}

/// Settings by the option's long name.
pub type Layer = BTreeMap<&'static str, Setting>;

/// The parser of the options, without subcommands or paths.
pub static PARSER: LazyLock<Command> = LazyLock::new(|| {
    let mut parser = Options::augment_args(Command::new("dbgtest"))
        .no_binary_name(true)
        .disable_help_flag(true);
    parser.build();
    parser
});

/// Returns the long name and the definition of every option.
pub fn list_options() -> impl Iterator<Item = (&'static str, &'static Arg)> + Clone {
    let options: Vec<_> = PARSER.get_arguments().collect();
    options
        .into_iter()
        .filter_map(|option| Some((option.get_long()?, option)))
}

fn is_switch(option: &Arg) -> bool {
    matches!(option.get_action(), ArgAction::SetTrue)
}

fn is_repeatable(option: &Arg) -> bool {
    matches!(option.get_action(), ArgAction::Append)
}

/// Converts `layer` to options.
pub fn parse_options(layer: &Layer) -> Result<Options, clap::Error> {
    let mut arguments = Vec::new();
    for (name, option) in list_options() {
        for value in layer
            .get(name)
            .into_iter()
            .flat_map(|setting| &setting.values)
        {
            let mut argument = OsString::from(format!("--{name}"));
            if !is_switch(option) {
                argument.extend([OsStr::new("="), value]);
            } else if value == "false" {
                continue;
            }
            arguments.push(argument);
        }
    }
    Options::from_arg_matches(&PARSER.clone().try_get_matches_from(arguments)?)
}

/// Reads the options that the command line sets.
pub fn read_flags(matches: &ArgMatches) -> Layer {
    let mut layer = Layer::new();
    for (name, option) in list_options() {
        let id = option.get_id().as_str();
        if let Ok(Some(values)) = matches.try_get_raw(id)
            && matches.value_source(id) == Some(ValueSource::CommandLine)
        {
            let setting = Setting {
                values: values.map(OsStr::to_owned).collect(),
                origin: format!("--{name}"),
            };
            layer.insert(name, setting);
        }
    }
    layer
}

/// Reads the options that `DBGTEST_*` variables set. An empty variable is ignored.
pub fn read_environment(environment: &Environment) -> Result<Layer, FileDiagnostic> {
    const PREFIX: &str = "DBGTEST_";
    let mut options_by_suffix = BTreeMap::new();
    for (name, option) in list_options() {
        for alias in option.get_all_aliases().into_iter().flatten().chain([name]) {
            options_by_suffix.insert(alias.to_uppercase().replace('-', "_"), (name, option));
        }
    }
    let mut layer = Layer::new();
    for (variable, text) in environment.iter().filter(|(_, text)| !text.is_empty()) {
        let Some(suffix) = variable.to_str().unwrap_or_default().strip_prefix(PREFIX) else {
            continue;
        };
        let Some(&(name, option)) = options_by_suffix.get(suffix) else {
            // Wrapper scripts define other variables, so only a probable typo is an error.
            let similar_suffix =
                find_similar_name(suffix, options_by_suffix.keys().map(String::as_str));
            if let Some(similar_suffix) = similar_suffix
                && similar_suffix.len() > 3
            {
                let error = FileDiagnostic::new(format!("unknown variable {PREFIX}{suffix}"));
                return Err(error.with_help(format!("did you mean {PREFIX}{similar_suffix}?")));
            }
            continue;
        };
        let setting = Setting {
            values: split_variable(option, text),
            origin: format!("{PREFIX}{suffix}"),
        };
        validate_setting(name, option, &setting)
            .map_err(|reason| FileDiagnostic::new(format!("{PREFIX}{suffix}: {reason}")))?;
        layer.insert(name, setting);
    }
    Ok(layer)
}

/// Converts the `text` of an environment variable to the values of `option`.
fn split_variable(option: &Arg, text: &OsStr) -> Vec<OsString> {
    match text.to_str() {
        Some(value) if is_switch(option) => vec![normalize_boolean(value).into()],
        // Compiler flags can contain commas, as in `-Wl,-z`.
        Some(list) if is_repeatable(option) && option.get_value_hint() != ValueHint::Other => list
            .split(',')
            .map(str::trim)
            .filter(|item| !item.is_empty())
            .map(OsString::from)
            .collect(),
        _ => vec![text.to_owned()],
    }
}

fn normalize_boolean(text: &str) -> &str {
    match text.to_lowercase().as_str() {
        "1" | "true" | "yes" | "on" => "true",
        "0" | "false" | "no" | "off" => "false",
        _ => text,
    }
}

/// A table of options in TOML.
pub type Table = BTreeMap<Spanned<String>, Spanned<Value>>;

/// Reads the options in `table`. Relative paths are resolved against the directory of `file`.
pub fn read_table(file: &SourceFile, table: &Table) -> Result<Layer, FileDiagnostic> {
    let directory = file.path.parent().unwrap_or(Path::new("/"));
    let keys = list_options().filter(|(name, _)| !matches!(*name, "config" | "profile"));
    let mut layer = Layer::new();
    for (key, value) in table {
        let Some((name, option)) = keys.clone().find(|(name, _)| name == key.get_ref()) else {
            let help = suggest_name(&key.get_ref().replace('_', "-"), keys.map(|(name, _)| name));
            return Err(file
                .create_diagnostic(key.span(), format!("unknown key `{}`", key.get_ref()))
                .with_help(help));
        };
        let create_error = |message: String| file.create_diagnostic(value.span(), message);
        let arguments = convert_toml_value(value.get_ref()).ok_or_else(|| {
            create_error(format!("`{name}` must be a string, a number or a list"))
        })?;
        let values = arguments
            .into_iter()
            .map(|argument| resolve_paths(name, option, argument, directory))
            .collect();
        let location = file.locate_span(Span {
            start: key.span().start,
            end: key.span().end,
        });
        let setting = Setting {
            values,
            origin: format!("{}:{}", location.path, location.line),
        };
        validate_setting(name, option, &setting).map_err(create_error)?;
        layer.insert(name, setting);
    }
    Ok(layer)
}

/// Converts `value` to command-line values. A table becomes `KEY=VALUE` pairs, as for `toolchain`.
fn convert_toml_value(value: &Value) -> Option<Vec<String>> {
    let convert_scalar = |value: &Value| match value {
        Value::String(text) => Some(text.clone()),
        Value::Integer(number) => Some(number.to_string()),
        Value::Float(number) => Some(number.to_string()),
        Value::Boolean(flag) => Some(flag.to_string()),
        _ => None,
    };
    match value {
        Value::Array(items) => items.iter().map(convert_scalar).collect(),
        Value::Table(table) => table
            .iter()
            .map(|(key, value)| Some(format!("{key}={}", convert_scalar(value)?)))
            .collect(),
        _ => convert_scalar(value).map(|argument| vec![argument]),
    }
}

/// Resolves a path or a command's program against `directory`. A bare program name is unchanged.
fn resolve_paths(name: &str, option: &Arg, argument: String, directory: &Path) -> OsString {
    let prefix_length = match argument.find('=') {
        Some(offset) if name == "toolchain" => offset + 1,
        Some(offset)
            if name == "debugger" && split_debugger_name(&argument, directory).is_some() =>
        {
            offset + 1
        }
        _ => 0,
    };
    let (prefix, text) = argument.split_at(prefix_length);
    let path = directory.join(text);
    let resolved_text = match option.get_value_hint() {
        ValueHint::FilePath | ValueHint::DirPath => path.into(),
        ValueHint::CommandName if text.contains('/') && (path.exists() || !text.contains(' ')) => {
            path.into()
        }
        ValueHint::CommandName | ValueHint::CommandString => resolve_command(text, directory)
            .unwrap_or(text.into())
            .into(),
        _ => OsString::from(text),
    };
    OsString::from_iter([OsStr::new(prefix), &resolved_text])
}

fn resolve_command(command: &str, directory: &Path) -> Option<String> {
    let arguments = shlex::split(command)?;
    let (program, program_arguments) = arguments.split_first()?;
    if !program.contains('/') {
        return None;
    }
    let mut quoted_arguments = vec![quote_shell_argument(directory.join(program))];
    quoted_arguments.extend(program_arguments.iter().map(quote_shell_argument));
    Some(quoted_arguments.join(" "))
}

/// Returns an error message if `setting` is invalid for `option`.
fn validate_setting(name: &'static str, option: &Arg, setting: &Setting) -> Result<(), String> {
    if !is_repeatable(option) && setting.values.len() != 1 {
        return Err(format!("`{name}` must be a single value"));
    }
    if is_switch(option) && setting.values[0] != "true" && setting.values[0] != "false" {
        return Err(format!("`{name}` must be true or false"));
    }
    parse_options(&Layer::from([(name, setting.clone())]))
        .map(drop)
        .map_err(|error| {
            let value = error
                .get(ContextKind::InvalidValue)
                .map(ToString::to_string)
                .unwrap_or_default();
            let reason = match (error.source(), error.get(ContextKind::ValidValue)) {
                (Some(reason), _) => reason.to_string(),
                (None, Some(valid)) if error.kind() == ErrorKind::InvalidValue => {
                    format!("choose from: {valid}")
                }
                _ => error.kind().to_string(),
            };
            format!("`{value}` is not a value of `{name}`: {reason}")
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn manual_lists_every_option() {
        let mut table = String::from("| Option | Meaning |\n|---|---|\n");
        for (name, option) in list_options() {
            let mut syntax = format!("--{name}");
            let mut help = option.get_help().unwrap().to_string();
            if let Some(short_name) = option.get_short() {
                syntax = format!("-{short_name}, {syntax}");
            }
            if !is_switch(option) {
                if let Some(value_names) = option.get_value_names() {
                    syntax.push_str(&format!(" {}", value_names[0]));
                }
                if let Some(default) = option.get_default_values().first() {
                    help.push_str(&format!(" [default: {}]", default.display()));
                }
            }
            let cells = [format!("`{syntax}`"), help].map(|cell| cell.replace('|', "\\|"));
            table.push_str(&format!("| {} |\n", cells.join(" | ")));
        }
        assert!(
            include_str!("../../../docs/configuration.md").contains(&table),
            "the table should be:\n{table}"
        );
    }
}
