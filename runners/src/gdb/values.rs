//! Evaluates expressions to structured values without GDB's Python support.
//!
//! GDB prints the value, and the evaluator queries the type of each element whose text is
//! ambiguous: `2` may be an integer, a float or an enumeration value.

use std::collections::{BTreeSet, HashMap};

use dbgtest_core::number::FloatFormat;
use dbgtest_core::session::{Result, SessionError};
use dbgtest_core::value::Value;
use dbgtest_core::variable::TypeCache;

use super::connection::{Connection, Response, format_console_command};
use super::mi::quote_argument;
use super::scalars::{parse_enumerators, parse_float, parse_pointer, parse_scalar};
use super::types;
use super::value_parser::{MAX_DEPTH, ValueNode, parse_value, split_token};
use crate::gpu_types;

/// The maximum total number of elements and members in a value.
const MAX_NODE_COUNT: usize = 65_536;

/// GDB's representation of the contents of an empty structure.
const NO_DATA_FIELDS: ValueNode<'_> = ValueNode::Scalar("<No data fields>");

/// Evaluates `expression` in the thread and frame that the MI `options` select.
pub fn evaluate_expression(
    connection: &mut Connection,
    options: &str,
    expression: &str,
) -> Result<Value> {
    let mut evaluator = Evaluator::new(options);
    let path = format!("({expression})");
    // The type query joins the first batch, so that a scalar needs only one round trip.
    evaluator.query_type(&path);
    loop {
        evaluator.node_count = 0;
        let value = evaluator.convert_expression(expression, &path, 0);
        if evaluator.node_count > MAX_NODE_COUNT {
            return Err(SessionError::InvalidExpression(format!(
                "the value has more than {MAX_NODE_COUNT} nodes; read one member or element"
            )));
        }
        if evaluator.pending_queries.is_empty() {
            return match value {
                Some(Value::Unreadable(reason)) if evaluator.is_gdb_message(&reason) => {
                    Err(classify_error_message(reason))
                }
                Some(Value::Unreadable(reason)) => Err(SessionError::InvalidExpression(reason)),
                Some(value) => Ok(value),
                None => Err(SessionError::InvalidRequest(
                    "gdb printed a value that cannot be parsed".into(),
                )),
            };
        }
        evaluator.execute_pending_queries(connection)?;
    }
}

/// Returns the name and value of each enumerator of the type of `expression`.
pub fn list_enumerators(
    connection: &mut Connection,
    options: &str,
    expression: &str,
) -> Result<Vec<(String, i128)>> {
    let mut evaluator = Evaluator::new(options);
    let path = format!("({expression})");
    loop {
        if let Some(definition) = evaluator.query_type(&path) {
            let definition = definition.map_err(classify_error_message)?;
            let enumerators = parse_enumerators(&definition)
                .unwrap_or_default()
                .into_iter()
                .map(|(name, number)| Some((name, evaluator.apply_signedness(&path, number)?)))
                .collect();
            if let Some(enumerators) = enumerators {
                return Ok(enumerators);
            }
        }
        evaluator.execute_pending_queries(connection)?;
    }
}

/// Converts the `message` with which GDB rejected an expression to a [`SessionError`].
pub fn classify_error_message(message: String) -> SessionError {
    const SYNTAX_ERROR_PREFIXES: [&str; 6] = [
        "A syntax error",
        "Invalid character",
        "Invalid number",
        "Junk after end",
        "Unmatched single quote",
        "Unterminated string",
    ];
    let is_syntax_error = SYNTAX_ERROR_PREFIXES
        .iter()
        .any(|prefix| message.starts_with(prefix));
    // dbgtest sets `max-value-size`, so exceeding the limit is not a debugger failure.
    if is_syntax_error || message.contains("max-value-size") {
        SessionError::InvalidExpression(message)
    } else {
        SessionError::Refused(message)
    }
}

/// Applies [`classify_error_message`] to the `error` of a command that evaluates an expression.
pub fn classify_expression_error(error: SessionError) -> SessionError {
    match error {
        SessionError::Refused(message) => classify_error_message(message),
        error => error,
    }
}

/// The output or the error message of a query.
type QueryResult = std::result::Result<String, String>;

fn convert_response(response: Response) -> QueryResult {
    if let Some(message) = response.error {
        return Err(message);
    }
    let text = match response.fields.get_string("value") {
        Some(value) => value,
        None => response.console_output.trim().trim_start_matches("type = "),
    };
    Ok(text.to_owned())
}

/// Converts a value in repeated passes, with one batch of queries between passes.
///
/// A method returns `None` if the result of a required query is still pending. A `path`
/// parameter is an expression with the type of the node: all array elements use the path of
/// element 0.
pub(super) struct Evaluator<'a> {
    options: &'a str,
    /// The results of executed queries, by command.
    results: HashMap<String, QueryResult>,
    pending_queries: BTreeSet<String>,
    node_count: usize,
    /// The results of `ptype`, by path.
    types: TypeCache,
}

impl<'a> Evaluator<'a> {
    fn new(options: &'a str) -> Self {
        Self {
            options,
            results: HashMap::new(),
            pending_queries: BTreeSet::new(),
            node_count: 0,
            types: TypeCache::new(),
        }
    }

    /// Creates an evaluator that takes the contents of `type_cache` until [`Self::store_types`].
    pub(super) fn with_type_cache(options: &'a str, type_cache: &mut TypeCache) -> Self {
        Self {
            types: std::mem::take(type_cache),
            ..Self::new(options)
        }
    }

    pub(super) fn store_types(self, type_cache: &mut TypeCache) {
        *type_cache = self.types;
    }

    pub(super) fn has_pending_queries(&self) -> bool {
        !self.pending_queries.is_empty()
    }

    /// Converts the variable `name`, whose value GDB listed as `text`.
    pub(super) fn convert_variable(&mut self, name: &str, text: &str) -> Option<Value> {
        self.node_count = 0;
        let path = format!("({name})");
        // A listing prints references and errors in another syntax than an evaluation.
        let needs_evaluation =
            text.contains("@0x") || text.starts_with('@') || text.starts_with("<error reading");
        match parse_value(text) {
            Some(node) if !needs_evaluation => self.convert_node(&node, &path, 0),
            _ => self.convert_expression(name, &path, 0),
        }
    }

    fn get_or_queue_query(&mut self, command: String) -> Option<QueryResult> {
        let result = self.results.get(&command).cloned();
        if result.is_none() {
            self.pending_queries.insert(command);
        }
        result
    }

    pub(super) fn execute_pending_queries(&mut self, connection: &mut Connection) -> Result<()> {
        let commands = Vec::from_iter(std::mem::take(&mut self.pending_queries));
        let responses = connection.execute_batch(&commands)?;
        for (command, response) in commands.into_iter().zip(responses) {
            self.results.insert(command, convert_response(response));
        }
        Ok(())
    }

    /// Returns whether `message` comes from GDB's output and not from the evaluator.
    pub(super) fn is_gdb_message(&self, message: &str) -> bool {
        self.results
            .values()
            .any(|(Ok(text) | Err(text))| text.contains(message))
    }

    fn query_value(&mut self, expression: &str) -> Option<QueryResult> {
        let argument = quote_argument(expression);
        self.get_or_queue_query(format!(
            "-data-evaluate-expression {} {argument}",
            self.options
        ))
    }

    /// Returns the type of `path` with typedefs resolved, without qualifiers or a reference's `&`.
    fn query_type(&mut self, path: &str) -> Option<QueryResult> {
        if let Some(result) = self.types.get(path) {
            return Some(result.clone());
        }
        let command = format_console_command(self.options, &format!("ptype {path}"));
        let result = self.get_or_queue_query(command)?;
        let result = result.map(|type_name| types::remove_qualifiers(&type_name));
        self.types.insert(path.to_owned(), result.clone());
        Some(result)
    }

    fn convert_expression(&mut self, expression: &str, path: &str, depth: usize) -> Option<Value> {
        let text = match self.query_value(expression)? {
            Ok(text) => text,
            Err(message) if message == "value has been optimized out" => {
                return Some(Value::OptimizedOut);
            }
            Err(message) => return self.convert_unavailable(&message, path),
        };
        // GDB prints a function as `{int (int)} 0x1139 <name>`.
        if let Some(signature) = text.strip_prefix('{')
            && let Some(address) = split_token(signature).1.strip_prefix("} ")
            && address.starts_with("0x")
            && let Some(pointer) = parse_pointer(address)
        {
            return Some(pointer);
        }
        match parse_value(&text) {
            Some(node) if depth < MAX_DEPTH => self.convert_node(&node, path, depth),
            _ => Some(Value::Unreadable(format!(
                "the value nests more than {MAX_DEPTH} deep, or is malformed"
            ))),
        }
    }

    fn convert_node(&mut self, node: &ValueNode<'_>, path: &str, depth: usize) -> Option<Value> {
        self.node_count += 1;
        if self.node_count > MAX_NODE_COUNT {
            return None;
        }
        match node {
            ValueNode::Scalar(text) => self.convert_scalar(text, path, depth),
            ValueNode::Characters(code_units) => self.convert_characters(code_units, path),
            ValueNode::Aggregate(children) if self.is_array(children, path)? => {
                let element_path = format!("{path}[0]");
                // Visit every element before returning `None`, so that all queries share a batch.
                let mut elements = Vec::new();
                for (_, child) in children {
                    elements.push(self.convert_node(child, &element_path, depth + 1));
                }
                Some(Value::Array(elements.into_iter().collect::<Option<_>>()?))
            }
            ValueNode::Aggregate(children) => self.convert_struct(children, path, depth),
        }
    }

    fn convert_struct(
        &mut self,
        children: &[(&str, ValueNode<'_>)],
        path: &str,
        depth: usize,
    ) -> Option<Value> {
        let mut flattened = Vec::new();
        flatten_members(children, "", &mut flattened);
        let mut name_counts = HashMap::new();
        for member in &flattened {
            *name_counts.entry(member.name).or_insert(0) += 1;
        }
        let mut members = Vec::new();
        for Member {
            base_class,
            name,
            node,
        } in flattened
        {
            let is_shadowed = !base_class.is_empty() && name_counts[name] > 1;
            let member_path = if is_shadowed {
                format!("{path}.{base_class}::{name}")
            } else {
                format!("{path}.{name}")
            };
            let value = self.convert_node(node, &member_path, depth + 1);
            members.push(value.map(|value| (name.to_owned(), value)));
        }
        let members = members.into_iter().collect::<Option<Vec<_>>>()?;
        if !gpu_types::has_storage_member(&members) {
            return Some(Value::Struct(members));
        }
        // `ptype` prints `struct NAME {…}`, with typedefs resolved.
        let definition = self.query_type(path)?.unwrap_or_default();
        let type_name = definition.split(' ').nth(1).unwrap_or_default();
        Some(gpu_types::convert_struct(type_name, members))
    }

    /// Converts a node for which GDB printed `message` instead of a value. GDB treats
    /// `std::nullptr_t` as `void`, although the type's only value is known.
    fn convert_unavailable(&mut self, message: &str, path: &str) -> Option<Value> {
        if matches!(
            message,
            "incomplete type" | "Attempt to dereference a generic pointer."
        ) && let Ok(type_name) = self.get_or_queue_query(format_console_command(
            self.options,
            &format!("whatis {path}"),
        ))? && (type_name.ends_with("nullptr_t") || type_name.ends_with("decltype(nullptr)"))
        {
            return Some(Value::Pointer {
                address: 0,
                text: None,
            });
        }
        Some(Value::Unreadable(message.to_owned()))
    }

    fn is_array(&mut self, children: &[(&str, ValueNode<'_>)], path: &str) -> Option<bool> {
        if children
            .iter()
            .any(|(name, node)| !name.is_empty() || *node == NO_DATA_FIELDS)
        {
            return Some(false);
        }
        if children
            .iter()
            .any(|(_, node)| !matches!(node, ValueNode::Aggregate(_)))
        {
            return Some(true);
        }
        // An array of structures has the same syntax as a structure of anonymous members.
        Some(
            self.query_type(path)?
                .is_ok_and(|type_name| type_name.ends_with(']')),
        )
    }

    fn convert_characters(&mut self, code_units: &[u32], path: &str) -> Option<Value> {
        let length = self.query_value(&format!("sizeof({path})/sizeof({path}[0])"));
        let element_size = self.query_value(&format!("sizeof({path}[0])"));
        // The signedness of the element type affects only non-ASCII code units.
        let minus_one = if code_units.iter().all(|&unit| unit < 0x80) {
            Some(Ok(String::new()))
        } else {
            self.query_value(&format!("(__typeof__({path}[0]))-1"))
        };
        let parse_size = |result: QueryResult| result.ok()?.parse::<usize>().ok();
        let (Some(length), Some(element_size @ 1..=4), Ok(minus_one)) =
            (parse_size(length?), parse_size(element_size?), minus_one?)
        else {
            return Some(Value::Unreadable(
                "gdb reported no size for a character array".into(),
            ));
        };
        self.node_count += length;
        let is_signed = minus_one.starts_with('-');
        let extension_bit_count = if is_signed { 64 - 8 * element_size } else { 0 };
        let mut elements = Vec::new();
        for index in 0..length.min(MAX_NODE_COUNT) {
            let code_unit = i64::from(code_units.get(index).copied().unwrap_or(0));
            elements.push(Value::Char(
                code_unit << extension_bit_count >> extension_bit_count,
            ));
        }
        Some(Value::Array(elements))
    }

    fn convert_scalar(&mut self, text: &str, path: &str, depth: usize) -> Option<Value> {
        if let Some(address) = text.strip_prefix('@') {
            // Reading a reference through its address avoids repeating a call in the expression.
            let referent = if address.contains("0x") {
                format!("*(__typeof__(&{path})){address}")
            } else {
                format!("*&{path}")
            };
            return self.convert_expression(&referent, &format!("({referent})"), depth + 1);
        }
        if text == "<optimized out>" {
            return Some(Value::OptimizedOut);
        }
        if let Some(annotation) = text
            .strip_prefix('<')
            .and_then(|text| text.strip_suffix('>'))
        {
            return self.convert_unavailable(annotation.trim_start_matches("error: "), path);
        }
        if let Some(pointer) = parse_pointer(text) {
            // GDB prints a zero-length array as an address.
            if self
                .query_type(path)?
                .is_ok_and(|type_name| is_empty_array(&type_name))
            {
                return Some(Value::Array(Vec::new()));
            }
            return Some(pointer);
        }
        if text.ends_with('\'')
            && let Some((digits, _)) = text.split_once(' ')
            && let Ok(character_code) = digits.parse()
        {
            return Some(Value::Char(character_code));
        }
        let type_name = match self.query_type(path)? {
            Ok(_) if text == "void" => {
                return Some(Value::Unreadable("the expression has no value".into()));
            }
            Ok(type_name) => type_name,
            Err(message) => return Some(Value::Unreadable(message)),
        };
        let value = match parse_scalar(text, &type_name) {
            Some(Value::Enum { name, number }) => Some(Value::Enum {
                name,
                number: self.apply_signedness(path, number)?,
            }),
            // Unless the type is a float, plain digits are an integer of more than 128 bits.
            None if types::is_wide_float(&type_name) || text.contains(['.', 'e', 'n']) => {
                let size_text = self
                    .query_value(&format!("sizeof({path})"))?
                    .unwrap_or_default();
                if let Ok(size) = size_text.parse()
                    && let Some(format) = FloatFormat::from_type(&type_name, size)
                {
                    parse_float(text, format)
                } else {
                    None
                }
            }
            value => value,
        };
        Some(value.unwrap_or_else(|| {
            Value::Unreadable(format!("`{text}` is not a value of a known type"))
        }))
    }

    /// Converts the enumerator value `number` to unsigned if the type of `path` is unsigned. GDB
    /// prints every enumerator as a signed 64-bit number.
    fn apply_signedness(&mut self, path: &str, number: i128) -> Option<i128> {
        if number >= 0 {
            return Some(number);
        }
        match self
            .query_value(&format!("(__typeof__({path}))-1 < 0"))?
            .as_deref()
        {
            Ok("false" | "0") => Some(number + (1 << 64)),
            _ => Some(number),
        }
    }
}

/// Returns whether `type_name` is a zero-length array, such as `int [0]` or `struct S {…} [][2]`.
/// A pointer to such an array, `int (*)[0]`, does not match.
fn is_empty_array(type_name: &str) -> bool {
    let declarator = type_name.rsplit('}').next().unwrap_or_default();
    let Some((prefix, bounds)) = declarator.split_once('[') else {
        return false;
    };
    !prefix.ends_with(')') && (bounds.starts_with(']') || bounds.starts_with("0]"))
}

struct Member<'a> {
    /// The base class that declares the member, or an empty string.
    base_class: &'a str,
    name: &'a str,
    node: &'a ValueNode<'a>,
}

/// Appends `children` to `members`, flattening base classes and anonymous members.
fn flatten_members<'a>(
    children: &'a [(&str, ValueNode<'a>)],
    base_class: &'a str,
    members: &mut Vec<Member<'a>>,
) {
    for (name, node) in children {
        let nested_base = name
            .strip_prefix('<')
            .and_then(|name| name.strip_suffix('>'));
        match node {
            ValueNode::Aggregate(nested) if name.is_empty() || nested_base.is_some() => {
                flatten_members(nested, nested_base.unwrap_or(base_class), members);
            }
            _ if name.is_empty() || name.starts_with("_vptr.") || name.starts_with("_vptr$") => {}
            _ => members.push(Member {
                base_class,
                name,
                node,
            }),
        }
    }
}
