//! Reads all variables of a frame with one `-stack-list-variables` command.

use dbgtest_core::session::Result;
use dbgtest_core::value::Value;
use dbgtest_core::variable::{TypeCache, Variable, VariableRequest, create_opaque_value};

use super::connection::{Connection, Response};
use super::mi::quote_argument;
use super::settings::SEPARATE_SETTINGS;
use super::values::Evaluator;

/// The setting that makes GDB reject a large value without reading the value.
const SIZE_SETTING: &str = "max-value-size";

/// Reads the variables of the frame that the MI `options` select, and those that `request` names.
pub fn read_variables(
    connection: &mut Connection,
    options: &str,
    request: VariableRequest<'_>,
    type_cache: &mut TypeCache,
) -> Result<Vec<Variable>> {
    let printed_variables = print_variables(connection, options, request)?;
    let mut evaluator = Evaluator::with_type_cache(options, type_cache);
    loop {
        let mut variables = Vec::new();
        for (name, text) in &printed_variables {
            let value = if text.starts_with('<') && text.contains(SIZE_SETTING) {
                Some(create_opaque_value())
            } else {
                evaluator.convert_variable(name, text)
            };
            variables.push(Variable {
                name: name.clone(),
                value: value.unwrap_or_else(create_opaque_value),
            });
        }
        if !evaluator.has_pending_queries() {
            for variable in &mut variables {
                replace_undecoded_values(&mut variable.value, &evaluator, &printed_variables);
            }
            evaluator.store_types(type_cache);
            return Ok(variables);
        }
        evaluator.execute_pending_queries(connection)?;
    }
}

/// Returns the name and the printed value of each visible variable.
fn print_variables(
    connection: &mut Connection,
    options: &str,
    request: VariableRequest<'_>,
) -> Result<Vec<(String, String)>> {
    let mut commands = vec![
        format!("-gdb-set {SIZE_SETTING} {}", request.max_size),
        format!("-stack-list-variables {options} --no-frame-filters --all-values"),
    ];
    for name in request.names {
        let argument = quote_argument(name);
        commands.push(format!("-data-evaluate-expression {options} {argument}"));
    }
    for setting in SEPARATE_SETTINGS {
        if setting.name == SIZE_SETTING {
            commands.push(format!(
                "-gdb-set {SIZE_SETTING} {}",
                setting.internal_value
            ));
        }
    }
    let mut responses = connection.execute_batch(&commands)?.into_iter().skip(1);
    let listing = responses.next().map(Response::into_result).transpose()?;
    let mut variables = Vec::new();
    for (name, response) in request.names.iter().zip(responses) {
        let text = match response.error.as_deref() {
            Some(message) if message.starts_with("No symbol") => continue,
            Some("value has been optimized out") => "<optimized out>".into(),
            Some(message) => format!("<error: {message}>"),
            None => response
                .fields
                .get_string("value")
                .unwrap_or_default()
                .into(),
        };
        variables.push((name.clone(), text));
    }
    // GDB lists the innermost block first, so a later variable of the same name is shadowed.
    for fields in listing
        .iter()
        .flat_map(|listing| listing.fields.iter_list("variables"))
    {
        if let Some(name) = fields.get_string("name")
            && variables.iter().all(|(other_name, _)| other_name != name)
        {
            let text = fields.get_string("value").unwrap_or_default();
            variables.push((name.to_owned(), text.to_owned()));
        }
    }
    Ok(variables)
}

/// Replaces each part of `value` that GDB printed and that dbgtest cannot decode.
fn replace_undecoded_values(
    value: &mut Value,
    evaluator: &Evaluator<'_>,
    printed_variables: &[(String, String)],
) {
    match value {
        Value::Array(elements) => {
            for element in elements {
                replace_undecoded_values(element, evaluator, printed_variables);
            }
        }
        Value::Struct(members) => {
            for (_, member) in members {
                replace_undecoded_values(member, evaluator, printed_variables);
            }
        }
        Value::Unreadable(reason) => {
            let mut texts = printed_variables.iter().map(|(_, text)| text);
            if reason.contains(SIZE_SETTING)
                || !(evaluator.is_gdb_message(reason) || texts.any(|text| text.contains(&**reason)))
            {
                *value = create_opaque_value();
            }
        }
        _ => {}
    }
}
