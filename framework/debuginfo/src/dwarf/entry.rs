//! Navigation from a debugging information entry to its parent, children and referenced entries.
//!
//! gimli's cursors only move forward, so a unit's tree is indexed on first use.

use gimli::{DwAt, DwTag, UnitOffset};

use super::lists::RangeAttributes;
use super::unit::Unit;
use super::units::{DebugInfo, ReferenceTarget};
use super::{Problem, Ranges, Value, describe_error};

/// The maximum nesting depth of entries. Heavily inlined code reaches a depth of about 100.
pub(crate) const MAX_DEPTH: usize = 1000;
/// The maximum length of an origin chain, which terminates cycles. A typical chain is an inlined
/// instance, an abstract instance and a declaration.
pub(crate) const MAX_ORIGINS: usize = 8;

pub(crate) fn describe_depth_limit() -> String {
    format!("entries nest deeper than the limit of {MAX_DEPTH}")
}

/// A node of a unit's entry tree. Nodes are sorted by offset.
pub(super) struct Node {
    offset: UnitOffset,
    tag: DwTag,
    parent: Option<usize>,
    /// The index after the node's last descendant.
    end: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Entry<'i, 'd> {
    pub(crate) info: &'i DebugInfo<'d>,
    pub(crate) unit: &'i Unit<'d>,
    tree: &'i [Node],
    index: usize,
}

impl<'d> DebugInfo<'d> {
    /// Returns every entry whose tag is in `tags`. Fails if any entry is unreadable, because that
    /// entry could match.
    pub(crate) fn find_entries(&self, tags: &[DwTag]) -> Result<Vec<Entry<'_, 'd>>, Problem> {
        if let Some(problem) = self.unit_errors.first() {
            return Err(problem.clone());
        }
        self.read_budget.reset_usage();
        let mut entries = Vec::new();
        for unit in &self.units {
            let tree = self.get_tree(unit)?;
            let indices = (0..tree.len()).filter(|&index| tags.contains(&tree[index].tag));
            entries.extend(indices.map(|index| Entry {
                info: self,
                unit,
                tree,
                index,
            }));
        }
        Ok(entries)
    }

    fn get_tree<'i>(&self, unit: &'i Unit<'d>) -> Result<&'i [Node], Problem> {
        let build_tree = || {
            let mut nodes = Vec::<Node>::new();
            let mut ancestors = Vec::<usize>::new();
            let mut max_depth = 0;
            let result = unit.visit_entries(|offset, tag, depth| {
                for node_index in ancestors.drain((depth.max(0) as usize).min(ancestors.len())..) {
                    nodes[node_index].end = nodes.len();
                }
                max_depth = max_depth.max(ancestors.len());
                nodes.push(Node {
                    offset,
                    tag,
                    parent: ancestors.last().copied(),
                    end: 0,
                });
                ancestors.push(nodes.len() - 1);
            });
            result.map_err(|(offset, error)| {
                self.create_problem(unit, offset, describe_error(error))
            })?;
            if max_depth > MAX_DEPTH {
                return Err(self.create_problem(
                    unit,
                    unit.raw.header.root_offset(),
                    describe_depth_limit(),
                ));
            }
            for node_index in ancestors {
                nodes[node_index].end = nodes.len();
            }
            Ok(nodes)
        };
        unit.tree
            .get_or_init(build_tree)
            .as_deref()
            .map_err(Problem::clone)
    }
}

impl<'d> Entry<'_, 'd> {
    pub(crate) fn tag(self) -> DwTag {
        self.tree[self.index].tag
    }

    /// Returns an identifier that is unique across all units.
    pub(crate) fn id(self) -> (usize, usize) {
        (self.unit.index, self.index)
    }

    pub(crate) fn parent(self) -> Option<Self> {
        Some(Self {
            index: self.tree[self.index].parent?,
            ..self
        })
    }

    pub(crate) fn children(self) -> impl Iterator<Item = Self> {
        let end = self.tree[self.index].end;
        let get_child = move |index| {
            if index < end {
                Some(Self { index, ..self })
            } else {
                None
            }
        };
        std::iter::successors(get_child(self.index + 1), move |previous| {
            get_child(self.tree[previous.index].end)
        })
    }

    /// Returns the attribute `name` of the entry, without following origins.
    pub(crate) fn get_attribute(self, name: DwAt) -> Option<Value<'d>> {
        let mut entries = self
            .unit
            .raw
            .entries_raw(Some(self.tree[self.index].offset))
            .ok()?;
        let specs = entries.read_abbreviation().ok()??.attributes();
        let position = specs.iter().position(|spec| spec.name() == name)?;
        entries.skip_attributes(&specs[..position]).ok()?;
        Some(entries.read_attribute(specs[position]).ok()?.value())
    }

    /// Returns the entry that the attribute `name` refers to.
    pub(crate) fn follow_reference(self, name: DwAt) -> Option<Self> {
        let ReferenceTarget::Within(unit, offset) = self
            .info
            .resolve_reference(self.unit, self.get_attribute(name)?)?
        else {
            return None;
        };
        let tree = self.info.get_tree(unit).ok()?;
        Some(Self {
            info: self.info,
            unit,
            tree,
            index: tree
                .binary_search_by_key(&offset, |node| node.offset)
                .ok()?,
        })
    }

    /// Iterates over the entry and the chain of abstract origins, specifications and type
    /// signatures.
    pub(crate) fn iter_origins(self) -> impl Iterator<Item = Self> {
        let origin_attributes = [
            gimli::DW_AT_abstract_origin,
            gimli::DW_AT_specification,
            gimli::DW_AT_signature,
        ];
        std::iter::successors(Some(self), move |entry| {
            origin_attributes
                .iter()
                .find_map(|&attribute| entry.follow_reference(attribute))
        })
        .take(MAX_ORIGINS)
    }

    /// Returns the first entry in the origin chain that has the attribute `name`, and the
    /// attribute's value.
    pub(crate) fn find_inherited_attribute(self, name: DwAt) -> Option<(Self, Value<'d>)> {
        self.iter_origins()
            .find_map(|entry| Some((entry, entry.get_attribute(name)?)))
    }

    pub(crate) fn get_string(self, name: DwAt) -> Option<String> {
        let (entry, value) = self.find_inherited_attribute(name)?;
        let string = self.info.get_unit_ref(entry.unit).attr_string(value).ok()?;
        Some(string.to_string_lossy().into_owned())
    }

    pub(crate) fn get_number(self, name: DwAt) -> Option<u64> {
        match self.find_inherited_attribute(name)?.1 {
            Value::AddressClass(class) => Some(class.0),
            other => other.udata_value(),
        }
    }

    pub(crate) fn get_type_entry(self) -> Option<Self> {
        self.find_inherited_attribute(gimli::DW_AT_type)?
            .0
            .follow_reference(gimli::DW_AT_type)
    }

    /// Returns the entry's name, qualified by the enclosing namespaces and types.
    pub(crate) fn get_qualified_name(self) -> Option<String> {
        let mut name = self.get_string(gimli::DW_AT_name)?;
        let get_enclosing_scope = |entry: &Self| entry.iter_origins().last()?.parent();
        let scopes =
            std::iter::successors(get_enclosing_scope(&self), get_enclosing_scope).take(MAX_DEPTH);
        for scope in scopes
            .take_while(|scope| scope.tag() == gimli::DW_TAG_namespace || is_type(scope.tag()))
        {
            if let Some(scope_name) = scope.get_string(gimli::DW_AT_name) {
                name = format!("{scope_name}::{name}");
            }
        }
        Some(name)
    }

    /// Returns the entry's address ranges without discarded code, or `None` if the entry has no
    /// range attributes.
    pub(crate) fn read_code(self) -> Result<Option<Ranges>, Problem> {
        let ranges = self.info.read_code_ranges(
            self.unit,
            &RangeAttributes::from_attributes(|name| self.get_attribute(name)),
        );
        Ok(ranges
            .map_err(|error| self.create_read_problem("ranges", error))?
            .map(Ranges::from_iter))
    }

    pub(crate) fn create_read_problem(self, description: &str, error: gimli::Error) -> Problem {
        self.info.create_problem(
            self.unit,
            self.tree[self.index].offset,
            format!(
                "the entry's {description} cannot be read: {}",
                describe_error(error)
            ),
        )
    }
}

pub(crate) fn is_type(tag: DwTag) -> bool {
    matches!(
        tag,
        gimli::DW_TAG_array_type
            | gimli::DW_TAG_atomic_type
            | gimli::DW_TAG_base_type
            | gimli::DW_TAG_class_type
            | gimli::DW_TAG_coarray_type
            | gimli::DW_TAG_const_type
            | gimli::DW_TAG_dynamic_type
            | gimli::DW_TAG_enumeration_type
            | gimli::DW_TAG_file_type
            | gimli::DW_TAG_immutable_type
            | gimli::DW_TAG_interface_type
            | gimli::DW_TAG_packed_type
            | gimli::DW_TAG_pointer_type
            | gimli::DW_TAG_ptr_to_member_type
            | gimli::DW_TAG_reference_type
            | gimli::DW_TAG_restrict_type
            | gimli::DW_TAG_rvalue_reference_type
            | gimli::DW_TAG_set_type
            | gimli::DW_TAG_shared_type
            | gimli::DW_TAG_string_type
            | gimli::DW_TAG_structure_type
            | gimli::DW_TAG_subrange_type
            | gimli::DW_TAG_subroutine_type
            | gimli::DW_TAG_template_alias
            | gimli::DW_TAG_typedef
            | gimli::DW_TAG_union_type
            | gimli::DW_TAG_unspecified_type
            | gimli::DW_TAG_volatile_type
    )
}
