//! Reads the functions, scopes and variable locations of one unit in a single pass.

use std::collections::HashMap;
use std::ops::Range;

use gimli::{AttributeSpecification, EntriesRaw, Operation, UnitOffset};

use super::{ByteTotals, FunctionId};
use crate::dwarf::entry::MAX_ORIGINS;
use crate::dwarf::expression::DecodedOperation;
use crate::dwarf::lists::{Location, RangeAttributes};
use crate::dwarf::unit::Unit;
use crate::dwarf::units::ReferenceTarget;
use crate::dwarf::{DebugInfo, Problem, Ranges, Reader, Value, describe_error};
use crate::query::{describes_location, is_in_discarded_data, iter_operations, uses_frame_base};

/// An out-of-line or inlined copy of a function that has code.
pub(super) struct Instance<'d> {
    pub(super) id: FunctionId<'d>,
    /// The index of the instance's code in [`UnitEntries::scopes`].
    pub(super) scope_index: usize,
    /// The index of the out-of-line instance that contains this instance.
    pub(super) root_index: usize,
    /// The `DW_AT_frame_base` of the out-of-line instance.
    pub(super) frame_base: Option<Value<'d>>,
    /// The code of the calls that are inlined into the instance.
    pub(super) inlined_calls: Vec<Range<u64>>,
    pub(super) variables: Vec<VariableEntry<'d>>,
}

/// A named parameter or local variable of an [`Instance`].
pub(super) struct VariableEntry<'d> {
    pub(super) name: &'d [u8],
    pub(super) scope_index: usize,
    pub(super) constant: Option<Value<'d>>,
    /// The indices of the usable locations in [`UnitEntries::locations`].
    pub(super) location_indices: Range<usize>,
}

#[derive(Default)]
pub(super) struct UnitEntries<'d> {
    pub(super) parameters: ByteTotals,
    pub(super) locals: ByteTotals,
    /// The instances. A caller precedes its inlined callees.
    pub(super) instances: Vec<Instance<'d>>,
    pub(super) scopes: Vec<Ranges>,
    pub(super) locations: Vec<Location<'d>>,
}

/// The state that an entry passes to its children.
#[derive(Clone, Default)]
struct Context {
    /// The entry's own ranges, including discarded code.
    ranges: Vec<Range<u64>>,
    /// The size of the innermost scope that has ranges.
    scope_bytes: u64,
    /// Whether `llvm-dwarfdump` skips the entry, which is in a declaration or an abstract instance.
    is_skipped: bool,
    /// The indices of the enclosing instance and scope, if the scope has live code.
    owner: Option<(usize, usize)>,
}

#[derive(Default)]
struct Attributes<'d> {
    code: RangeAttributes<'d>,
    name: Option<Value<'d>>,
    linkage_name: Option<Value<'d>>,
    line: Option<u64>,
    /// `DW_AT_abstract_origin` or `DW_AT_specification`.
    origin: Option<Value<'d>>,
    location: Option<Value<'d>>,
    constant: Option<Value<'d>>,
    frame_base: Option<Value<'d>>,
    is_declaration: bool,
    is_abstract: bool,
}

impl<'d> Attributes<'d> {
    fn read_from(
        entries: &mut EntriesRaw<'_, Reader<'d>>,
        specs: &[AttributeSpecification],
    ) -> gimli::Result<Self> {
        let mut attributes = Self::default();
        for spec in specs {
            let attribute = entries.read_attribute(*spec)?;
            let field = match spec.name() {
                gimli::DW_AT_low_pc => &mut attributes.code.low_pc,
                gimli::DW_AT_high_pc => &mut attributes.code.high_pc,
                gimli::DW_AT_ranges => &mut attributes.code.ranges,
                gimli::DW_AT_name => &mut attributes.name,
                gimli::DW_AT_linkage_name | gimli::DW_AT_MIPS_linkage_name => {
                    &mut attributes.linkage_name
                }
                gimli::DW_AT_abstract_origin | gimli::DW_AT_specification => &mut attributes.origin,
                gimli::DW_AT_location => &mut attributes.location,
                gimli::DW_AT_const_value => &mut attributes.constant,
                gimli::DW_AT_frame_base => &mut attributes.frame_base,
                name => {
                    attributes.is_declaration |= name == gimli::DW_AT_declaration;
                    attributes.is_abstract |= name == gimli::DW_AT_inline;
                    if name == gimli::DW_AT_decl_line {
                        attributes.line = attribute.udata_value();
                    }
                    continue;
                }
            };
            *field = Some(attribute.value());
        }
        Ok(attributes)
    }
}

/// The attributes that an entry has or inherits from its origins.
#[derive(Clone, Copy, Default)]
struct Declaration<'d> {
    name: Option<&'d [u8]>,
    linkage_name: Option<&'d [u8]>,
    line: Option<u64>,
    constant: Option<Value<'d>>,
    /// A single location expression, which a static local variable has in the abstract instance.
    expression: Option<Reader<'d>>,
}

struct UnitReader<'i, 'd> {
    info: &'i DebugInfo<'d>,
    unit: &'i Unit<'d>,
    /// The declaration of each origin that has been read, by unit index and offset.
    origins: HashMap<(usize, UnitOffset), Declaration<'d>>,
    result: UnitEntries<'d>,
}

pub(super) fn read_unit<'d>(
    info: &DebugInfo<'d>,
    unit: &Unit<'d>,
) -> Result<UnitEntries<'d>, Problem> {
    let mut reader = UnitReader {
        info,
        unit,
        origins: HashMap::new(),
        result: UnitEntries::default(),
    };
    let mut offset = unit.raw.header.root_offset();
    match reader.read_entries(&mut offset) {
        Ok(()) => Ok(reader.result),
        Err(error) => Err(info.create_problem(unit, offset, describe_error(error))),
    }
}

impl<'d> UnitReader<'_, 'd> {
    /// Reads every entry. Sets `offset` to the current entry, for error reporting.
    fn read_entries(&mut self, offset: &mut UnitOffset) -> gimli::Result<()> {
        let mut entries = self.unit.raw.entries_raw(None)?;
        let mut contexts = vec![Context::default()];
        while !entries.is_empty() {
            *offset = entries.next_offset();
            contexts.truncate(entries.next_depth().max(0) as usize + 1);
            let parent = &contexts[contexts.len() - 1];
            let Some(abbreviation) = entries.read_abbreviation()? else {
                continue;
            };
            let tag = abbreviation.tag();
            let specs = abbreviation.attributes();
            match tag {
                gimli::DW_TAG_subprogram
                | gimli::DW_TAG_inlined_subroutine
                | gimli::DW_TAG_lexical_block => {
                    let attributes = Attributes::read_from(&mut entries, specs)?;
                    let context = self.add_scope(tag, &attributes, parent)?;
                    if abbreviation.has_children() {
                        contexts.push(context);
                    }
                    continue;
                }
                gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter
                    if parent.scope_bytes > 0 =>
                {
                    let attributes = Attributes::read_from(&mut entries, specs)?;
                    self.add_variable(tag, &attributes, parent)?;
                }
                _ => entries.skip_attributes(specs)?,
            }
            if abbreviation.has_children() {
                let is_transparent = tag == gimli::DW_TAG_GNU_formal_parameter_pack;
                contexts.push(Context {
                    ranges: Vec::new(),
                    scope_bytes: parent.scope_bytes,
                    is_skipped: parent.is_skipped || tag == gimli::DW_TAG_subroutine_type,
                    owner: parent.owner.filter(|_| is_transparent),
                });
            }
        }
        Ok(())
    }

    /// Records a function, an inlined call or a block, and returns the context of the children.
    fn add_scope(
        &mut self,
        tag: gimli::DwTag,
        attributes: &Attributes<'d>,
        parent: &Context,
    ) -> gimli::Result<Context> {
        let ranges = self.info.read_all_ranges(self.unit, &attributes.code)?;
        let mut size = 0u64;
        for range in &ranges {
            size = size.saturating_add(range.end.saturating_sub(range.start));
        }
        let is_block = tag == gimli::DW_TAG_lexical_block;
        let is_live = |range: &&Range<u64>| !self.info.is_discarded(range.start);
        let code: Ranges = ranges.iter().filter(is_live).cloned().collect();
        let scope_index = self.result.scopes.len();
        let owner = match parent.owner {
            _ if is_block && ranges.is_empty() => parent.owner,
            _ if code.is_empty() => None,
            _ if tag == gimli::DW_TAG_subprogram => Some(self.add_instance(attributes, code, None)),
            Some((instance_index, _)) if is_block => {
                self.result.scopes.push(code);
                Some((instance_index, scope_index))
            }
            Some((caller_index, _)) => {
                Some(self.add_instance(attributes, code, Some(caller_index)))
            }
            None => None,
        };
        Ok(Context {
            ranges,
            scope_bytes: if size > 0 { size } else { parent.scope_bytes },
            is_skipped: parent.is_skipped || attributes.is_declaration || attributes.is_abstract,
            owner,
        })
    }

    /// Returns the indices of the new instance and of the instance's scope.
    fn add_instance(
        &mut self,
        attributes: &Attributes<'d>,
        code: Ranges,
        caller_index: Option<usize>,
    ) -> (usize, usize) {
        let declaration = self.resolve_declaration(self.unit, attributes, MAX_ORIGINS);
        let instance_index = self.result.instances.len();
        let scope_index = self.result.scopes.len();
        let mut instance = Instance {
            id: FunctionId {
                symbol: declaration
                    .linkage_name
                    .or(declaration.name)
                    .unwrap_or_default(),
                line: declaration.line.unwrap_or(0) as u32,
            },
            scope_index,
            root_index: instance_index,
            frame_base: attributes.frame_base,
            inlined_calls: Vec::new(),
            variables: Vec::new(),
        };
        if let Some(caller_index) = caller_index {
            let caller = &mut self.result.instances[caller_index];
            caller.inlined_calls.extend(code.iter().cloned());
            instance.root_index = caller.root_index;
            instance.frame_base = caller.frame_base;
        }
        self.result.instances.push(instance);
        self.result.scopes.push(code);
        (instance_index, scope_index)
    }

    fn add_variable(
        &mut self,
        tag: gimli::DwTag,
        attributes: &Attributes<'d>,
        parent: &Context,
    ) -> gimli::Result<()> {
        if tag == gimli::DW_TAG_variable && attributes.is_declaration {
            return Ok(());
        }
        let first_index = self.result.locations.len();
        if let Some(value) = attributes.location {
            self.info
                .read_all_locations(self.unit, value, &mut self.result.locations)?;
        }
        if !parent.is_skipped {
            let locations = &self.result.locations[first_index..];
            let totals = self.count_bytes(attributes.constant.is_some(), locations, parent);
            match tag {
                gimli::DW_TAG_variable => self.result.locals += totals,
                _ => self.result.parameters += totals,
            }
        }
        let Some((instance_index, scope_index)) = parent.owner else {
            return Ok(());
        };
        let declaration = self.resolve_declaration(self.unit, attributes, MAX_ORIGINS);
        let Some(name) = declaration.name else {
            return Ok(());
        };
        if attributes.location.is_none()
            && let Some(expression) = declaration.expression
        {
            self.result.locations.push((None, expression));
        }
        let has_frame_base = self.result.instances[instance_index].frame_base.is_some();
        let mut end_index = first_index;
        for index in first_index..self.result.locations.len() {
            if self.is_usable(&self.result.locations[index], has_frame_base) {
                self.result.locations.swap(end_index, index);
                end_index += 1;
            }
        }
        self.result.instances[instance_index]
            .variables
            .push(VariableEntry {
                name,
                scope_index,
                constant: declaration.constant,
                location_indices: first_index..end_index,
            });
        Ok(())
    }

    /// Returns whether a debugger can read a value from `location`.
    fn is_usable(&self, location: &Location<'d>, has_frame_base: bool) -> bool {
        let (range, expression) = location;
        let encoding = self.unit.raw.encoding();
        let machine = self.info.main.machine;
        let is_discarded = match range {
            Some(range) => self.info.is_discarded(range.start),
            None => is_in_discarded_data(self.info, self.unit, *expression),
        };
        !is_discarded
            && describes_location(*expression, encoding, machine)
            && (has_frame_base || !uses_frame_base(*expression, encoding, machine))
    }

    /// Counts the bytes of one variable as `llvm-dwarfdump` does. Each list entry is intersected
    /// with the ranges of the variable's direct `parent`.
    fn count_bytes(
        &self,
        is_constant: bool,
        locations: &[Location<'d>],
        parent: &Context,
    ) -> ByteTotals {
        let mut totals = ByteTotals {
            scope_bytes: parent.scope_bytes,
            ..ByteTotals::default()
        };
        if is_constant || locations.iter().any(|(range, _)| range.is_none()) {
            totals.covered_bytes = parent.scope_bytes;
            return totals;
        }
        for (range, expression) in locations {
            let Some(range) = range else { continue };
            let mut size = 0u64;
            for scope in &parent.ranges {
                let start = range.start.max(scope.start);
                size = size.saturating_add(range.end.min(scope.end).saturating_sub(start));
            }
            totals.covered_bytes = totals.covered_bytes.saturating_add(size);
            if self.has_entry_value(*expression) {
                totals.entry_value_bytes = totals.entry_value_bytes.saturating_add(size);
            }
        }
        totals
    }

    fn has_entry_value(&self, expression: Reader<'d>) -> bool {
        let opcodes = [gimli::DW_OP_entry_value.0, gimli::DW_OP_GNU_entry_value.0];
        // The search for the opcode avoids decoding most expressions.
        expression.iter().any(|byte| opcodes.contains(byte))
            && iter_operations(expression, self.unit.raw.encoding(), self.info.main.machine).any(
                |operation| {
                    matches!(
                        operation,
                        DecodedOperation::Standard(Operation::EntryValue { .. })
                    )
                },
            )
    }

    /// Combines the `attributes` of an entry in `unit` with those of at most `depth` origins.
    fn resolve_declaration(
        &mut self,
        unit: &Unit<'d>,
        attributes: &Attributes<'d>,
        depth: usize,
    ) -> Declaration<'d> {
        let inherited = attributes
            .origin
            .and_then(|reference| self.read_origin(unit, reference, depth))
            .unwrap_or_default();
        let unit_ref = self.info.get_unit_ref(unit);
        let read_string =
            |value: Option<Value<'d>>| Some(unit_ref.attr_string(value?).ok()?.slice());
        let expression = attributes.location.and_then(|value| value.exprloc_value());
        Declaration {
            name: read_string(attributes.name).or(inherited.name),
            linkage_name: read_string(attributes.linkage_name).or(inherited.linkage_name),
            line: attributes.line.or(inherited.line),
            constant: attributes.constant.or(inherited.constant),
            expression: expression.map(|bytes| bytes.0).or(inherited.expression),
        }
    }

    fn read_origin(
        &mut self,
        unit: &Unit<'d>,
        reference: Value<'d>,
        depth: usize,
    ) -> Option<Declaration<'d>> {
        let info = self.info;
        let ReferenceTarget::Within(unit, offset) = info.resolve_reference(unit, reference)? else {
            return None;
        };
        if let Some(declaration) = self.origins.get(&(unit.index, offset)) {
            return Some(*declaration);
        }
        let mut entries = unit.raw.entries_raw(Some(offset)).ok()?;
        let specs = entries.read_abbreviation().ok()??.attributes();
        let attributes = Attributes::read_from(&mut entries, specs).ok()?;
        let declaration = self.resolve_declaration(unit, &attributes, depth.checked_sub(1)?);
        self.origins.insert((unit.index, offset), declaration);
        Some(declaration)
    }
}
