//! Defines the request that reads all variables of a frame, and the result of that request.

use std::collections::HashMap;

use crate::value::Value;

/// The parameters of [`crate::session::Session::read_variables`].
#[derive(Debug, Clone, Copy)]
pub struct VariableRequest<'a> {
    /// The variables to look up by name: globals, and locals that have no storage, which GDB omits
    /// when it lists a frame's variables. A name that is not visible is ignored.
    pub names: &'a [String],
    /// The size in bytes of the largest variable to read.
    pub max_size: usize,
}

/// A variable that is visible in a frame. A shadowed variable is not visible.
#[derive(Debug, Clone, PartialEq)]
pub struct Variable {
    /// The name of the variable.
    pub name: String,
    /// The value, or [`create_opaque_value`] if the variable exceeds the request's `max_size`.
    pub value: Value,
}

/// The debugger's responses to type queries at one code address, by query. A caller that passes the
/// same cache for each read at that address avoids repeating the queries.
pub type TypeCache = HashMap<String, Result<String, String>>;

/// Returns the placeholder for a variable, member or element that dbgtest does not decode, such as
/// a pointer to a member. The placeholder is a structure with no members.
pub fn create_opaque_value() -> Value {
    Value::Struct(Vec::new())
}

/// Returns whether `value` is the placeholder of [`create_opaque_value`].
pub fn is_opaque_value(value: &Value) -> bool {
    matches!(value, Value::Struct(members) if members.is_empty())
}
