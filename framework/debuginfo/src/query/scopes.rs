//! Queries for the scopes, declarations and location expressions of the variables in a range of
//! code.

use std::ops::Range;

use gimli::{Operation, Reader as _};

use super::functions::get_display_name;
use super::types::compute_size;
use crate::dwarf::entry::Entry;
use crate::dwarf::expression::{DecodedOperation, read_operation};
use crate::dwarf::{DebugInfo, Problem, Ranges, Reader};

/// A concrete instance of a function, with the variables that the source declares.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FunctionScope {
    /// The qualified name.
    pub name: String,
    /// The address ranges of the instance.
    pub code: Ranges,
    /// Whether the instance is inlined into a caller.
    pub is_inlined: bool,
    /// The parameters and local variables. Variables of inner blocks follow variables of outer
    /// blocks.
    pub variables: Vec<ScopedVariable>,
}

/// A parameter, a local variable or a global variable.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ScopedVariable {
    /// The name, which is qualified for a global.
    pub name: String,
    /// The addresses at which the variable is in scope.
    pub scope: Ranges,
    /// The size in bytes, if the size is constant.
    pub size: Option<u64>,
    /// The line of the declaration, for a local variable with automatic storage duration.
    pub declaration_line: Option<u64>,
    /// Whether the variable has `DW_AT_location`, as opposed to a constant value or no value.
    pub has_location: bool,
    /// The text of each location expression, with the addresses at which the expression applies.
    pub locations: Vec<(Option<Range<u64>>, String)>,
}

impl DebugInfo<'_> {
    /// Returns each function instance that overlaps `addresses`. A caller precedes its inlined
    /// callees.
    pub fn list_function_scopes(&self, addresses: &Ranges) -> Result<Vec<FunctionScope>, Problem> {
        let mut functions = Vec::new();
        let tags = [gimli::DW_TAG_subprogram, gimli::DW_TAG_inlined_subroutine];
        for entry in self.find_entries(&tags)? {
            let code = entry.read_code()?.unwrap_or_default();
            if code.iter().any(|range| addresses.overlaps(range)) {
                functions.push(FunctionScope {
                    name: get_display_name(entry),
                    is_inlined: entry.tag() == gimli::DW_TAG_inlined_subroutine,
                    variables: list_local_variables(entry, &code)?,
                    code,
                });
            }
        }
        Ok(functions)
    }

    /// Returns the variables that are defined outside functions, and that have a location.
    pub fn list_global_variables(&self) -> Result<Vec<ScopedVariable>, Problem> {
        let mut variables = Vec::new();
        for entry in self.find_entries(&[gimli::DW_TAG_variable])? {
            let mut scopes = std::iter::successors(entry.parent(), |scope| scope.parent());
            if entry.get_attribute(gimli::DW_AT_location).is_some()
                && scopes.all(|scope| scope.tag() != gimli::DW_TAG_subprogram)
            {
                let name = get_display_name(entry);
                variables.push(read_variable(entry, name, &self.main.code)?);
            }
        }
        Ok(variables)
    }
}

fn list_local_variables(function: Entry, code: &Ranges) -> Result<Vec<ScopedVariable>, Problem> {
    let mut variables = Vec::new();
    let mut scopes = vec![(function, code.clone())];
    while let Some((scope, code)) = scopes.pop() {
        for child in scope.children() {
            let has_attribute = |name| child.find_inherited_attribute(name).is_some();
            match child.tag() {
                gimli::DW_TAG_lexical_block => {
                    // GCC emits a block with no addresses for dead code.
                    scopes.push((child, child.read_code()?.unwrap_or_default()));
                }
                // Debuggers may hide a variable that the compiler generated.
                gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter
                    if !has_attribute(gimli::DW_AT_artificial)
                        && !has_attribute(gimli::DW_AT_declaration) =>
                {
                    if let Some(name) = child.get_string(gimli::DW_AT_name) {
                        variables.push(read_variable(child, name, &code)?);
                    }
                }
                _ => {}
            }
        }
    }
    Ok(variables)
}

fn read_variable(entry: Entry, name: String, scope: &Ranges) -> Result<ScopedVariable, Problem> {
    let mut locations = Vec::new();
    if let Some((owner, value)) = entry.find_inherited_attribute(gimli::DW_AT_location) {
        let convert_error = |error| owner.create_read_problem("location list", error);
        let location_list = entry.info.iter_locations(owner.unit, value);
        for location in location_list.map_err(convert_error)? {
            let (range, expression) = location.map_err(convert_error)?;
            locations.push((range, format_expression(owner, expression)));
        }
    } else if let Some((_, value)) = entry.find_inherited_attribute(gimli::DW_AT_const_value) {
        let text = match (value.udata_value(), value.sdata_value()) {
            (Some(number), _) => format!("DW_AT_const_value {number}"),
            (None, Some(number)) => format!("DW_AT_const_value {number}"),
            (None, None) => "DW_AT_const_value".to_owned(),
        };
        locations.push((None, text));
    }
    let is_static = locations
        .iter()
        .any(|(_, text)| text.starts_with("DW_OP_addr") || text.contains("tls_address"));
    let mut declaration_line = None;
    if entry.tag() == gimli::DW_TAG_variable && !is_static {
        declaration_line = entry.get_number(gimli::DW_AT_decl_line);
    }
    Ok(ScopedVariable {
        name,
        scope: scope.clone(),
        size: entry.get_type_entry().and_then(compute_size),
        declaration_line,
        has_location: entry
            .find_inherited_attribute(gimli::DW_AT_location)
            .is_some(),
        locations,
    })
}

/// Formats the location `expression` of `owner`. Uncommon operands are formatted as bytes.
fn format_expression(owner: Entry, mut expression: Reader) -> String {
    let encoding = owner.unit.raw.encoding();
    let mut operations = Vec::new();
    while !expression.is_empty() {
        let bytes = expression.slice();
        let operation = match read_operation(&mut expression, encoding, owner.info.main.machine) {
            Ok(DecodedOperation::Unknown(_)) | Err(_) => {
                expression.empty();
                None
            }
            Ok(DecodedOperation::Standard(operation)) => Some(operation),
            Ok(_) => None,
        };
        let opcode = gimli::DwOp(bytes[0]);
        let mut text = match opcode.static_string() {
            Some(name) => name.to_owned(),
            None => format!("DW_OP_{:#04x}", opcode.0),
        };
        let operand_bytes = &bytes[1..bytes.len() - expression.len()];
        match operation.and_then(|operation| format_operand(opcode, &operation)) {
            _ if operand_bytes.is_empty() => {}
            Some(operand) => text += &format!(" {operand}"),
            None => text.extend(operand_bytes.iter().map(|byte| format!(" {byte:#04x}"))),
        }
        operations.push(text);
    }
    operations.join(", ")
}

fn format_operand(opcode: gimli::DwOp, operation: &Operation<Reader>) -> Option<String> {
    Some(match *operation {
        Operation::FrameOffset { offset } => format!("{offset:+}"),
        Operation::RegisterOffset { offset, .. }
            if ![gimli::DW_OP_bregx, gimli::DW_OP_regval_type].contains(&opcode) =>
        {
            format!("{offset:+}")
        }
        Operation::Address { address } => format!("{address:#x}"),
        Operation::UnsignedConstant { value } | Operation::PlusConstant { value } => {
            value.to_string()
        }
        Operation::SignedConstant { value } => value.to_string(),
        Operation::Piece { size_in_bits, .. } if opcode == gimli::DW_OP_piece => {
            (size_in_bits / 8).to_string()
        }
        _ => return None,
    })
}
