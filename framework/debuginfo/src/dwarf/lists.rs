//! Resolution of range lists and location lists.
//!
//! gimli's iterators silently omit an inverted range and retain the ranges of code that GNU ld
//! discarded, so this module resolves the raw entries.

use std::ops::Range;

use gimli::{RawLocListEntry, RawRngListEntry};

use super::unit::Unit;
use super::units::DebugInfo;
use super::{Reader, Value};

/// An address range and the expression that is valid in the range. `None` denotes the whole scope.
pub(crate) type Location<'d> = (Option<Range<u64>>, Reader<'d>);

/// The attributes that specify an entry's address ranges.
#[derive(Default)]
pub(crate) struct RangeAttributes<'d> {
    pub(crate) low_pc: Option<Value<'d>>,
    pub(crate) high_pc: Option<Value<'d>>,
    pub(crate) ranges: Option<Value<'d>>,
}

impl<'d> RangeAttributes<'d> {
    pub(crate) fn from_attributes(get_value: impl Fn(gimli::DwAt) -> Option<Value<'d>>) -> Self {
        Self {
            low_pc: get_value(gimli::DW_AT_low_pc),
            high_pc: get_value(gimli::DW_AT_high_pc),
            ranges: get_value(gimli::DW_AT_ranges),
        }
    }
}

/// The resolved ranges of a [`RangeAttributes`].
#[derive(Default)]
pub(crate) struct CodeRanges {
    /// The unmerged ranges, excluding discarded code.
    pub(crate) live: Vec<Range<u64>>,
    pub(crate) has_discarded_range: bool,
}

/// The state for resolving the entries of one list.
struct Resolver<'i, 'd> {
    info: &'i DebugInfo<'d>,
    unit: gimli::UnitRef<'i, Reader<'d>>,
    /// Addresses below this value are tombstones.
    min_address: u64,
    /// The base address, or `None` if the base address is a tombstone.
    base: Option<u64>,
    /// Whether any resolved entry was a range of discarded code.
    has_discarded_range: bool,
}

impl<'d> DebugInfo<'d> {
    /// Returns whether `address` is a tombstone for discarded code. Linkers write 0, a small offset
    /// from 0, or the top of the address space.
    pub(crate) fn is_discarded(&self, address: u64) -> bool {
        self.is_tombstone(address, self.main.min_live_address)
    }

    fn is_tombstone(&self, address: u64, min_address: u64) -> bool {
        let max_address = u64::MAX >> (64 - 8 * u32::from(self.main.address_size));
        address >= max_address - 1 || address < min_address
    }

    /// Returns the unmerged ranges of `attributes` without discarded code, or `None` if
    /// `attributes` specifies no range.
    pub(crate) fn read_code_ranges(
        &self,
        unit: &Unit<'d>,
        attributes: &RangeAttributes<'d>,
    ) -> gimli::Result<Option<Vec<Range<u64>>>> {
        Ok(self
            .resolve_ranges(unit, attributes)?
            .map(|ranges| ranges.live))
    }

    /// Like [`DebugInfo::read_code_ranges`], but also reports whether a range was discarded.
    pub(crate) fn resolve_ranges(
        &self,
        unit: &Unit<'d>,
        attributes: &RangeAttributes<'d>,
    ) -> gimli::Result<Option<CodeRanges>> {
        self.resolve_ranges_above(unit, attributes, self.main.min_live_address)
    }

    /// Returns the unmerged ranges of `attributes`, including discarded code at a low address.
    pub(crate) fn read_all_ranges(
        &self,
        unit: &Unit<'d>,
        attributes: &RangeAttributes<'d>,
    ) -> gimli::Result<Vec<Range<u64>>> {
        let ranges = self.resolve_ranges_above(unit, attributes, 0)?;
        Ok(ranges.unwrap_or_default().live)
    }

    /// Appends the expression or the list entries of the `DW_AT_location` attribute `value` to
    /// `locations`, including the entries for discarded code at a low address.
    pub(crate) fn read_all_locations(
        &self,
        unit: &Unit<'d>,
        value: Value<'d>,
        locations: &mut Vec<Location<'d>>,
    ) -> gimli::Result<()> {
        if let Some(expression) = value.exprloc_value() {
            locations.push((None, expression.0));
            return Ok(());
        }
        for location in self.resolve_locations_above(unit, value, 0, || {})? {
            locations.push(location?);
        }
        Ok(())
    }

    /// Resolves `attributes`. A range that starts below `min_address` is discarded code.
    fn resolve_ranges_above(
        &self,
        unit: &Unit<'d>,
        attributes: &RangeAttributes<'d>,
        min_address: u64,
    ) -> gimli::Result<Option<CodeRanges>> {
        let unit_ref = self.get_unit_ref(unit);
        if let Some(value) = attributes.ranges {
            let Some(offset) = unit_ref.attr_ranges_offset(value)? else {
                return Ok(None);
            };
            let mut resolver = self.create_resolver(unit, min_address);
            let mut count_cost = self.read_budget.create_counter();
            let mut live = Vec::new();
            for entry in unit_ref.raw_ranges(offset)? {
                count_cost(1)?;
                if let Some(range) = resolver.resolve_entry(entry?)? {
                    live.push(range);
                }
            }
            return Ok(Some(CodeRanges {
                live,
                has_discarded_range: resolver.has_discarded_range,
            }));
        }
        let (Some(low_pc), Some(high_pc)) = (attributes.low_pc, attributes.high_pc) else {
            return Ok(None);
        };
        let Some(start) = unit_ref.attr_address(low_pc)? else {
            return Ok(None);
        };
        let end = match (unit_ref.attr_address(high_pc)?, high_pc.udata_value()) {
            (Some(end), _) => end,
            (None, Some(length)) => start.wrapping_add(length),
            (None, None) => return Ok(None),
        };
        let has_discarded_range = self.is_tombstone(start, min_address);
        let mut live = Vec::new();
        if !has_discarded_range {
            live.push(start..end);
        }
        Ok(Some(CodeRanges {
            live,
            has_discarded_range,
        }))
    }

    /// Iterates over the location list that `value` refers to, if any. Omits the entries for
    /// discarded code, and reports them through `on_discarded`.
    pub(crate) fn resolve_location_list<'i>(
        &'i self,
        unit: &'i Unit<'d>,
        value: Value<'d>,
        on_discarded: impl FnMut() + 'i,
    ) -> gimli::Result<impl Iterator<Item = gimli::Result<Location<'d>>> + 'i> {
        self.resolve_locations_above(unit, value, self.main.min_live_address, on_discarded)
    }

    /// Resolves a location list. An entry that starts below `min_address` is discarded code.
    fn resolve_locations_above<'i>(
        &'i self,
        unit: &'i Unit<'d>,
        value: Value<'d>,
        min_address: u64,
        mut on_discarded: impl FnMut() + 'i,
    ) -> gimli::Result<impl Iterator<Item = gimli::Result<Location<'d>>> + 'i> {
        let unit_ref = self.get_unit_ref(unit);
        let entries = match unit_ref.attr_locations_offset(value)? {
            Some(offset) => Some(unit_ref.raw_locations(offset)?),
            None => None,
        };
        let mut resolver = self.create_resolver(unit, min_address);
        let mut count_cost = self.read_budget.create_counter();
        let mut resolve = move |entry: gimli::Result<RawLocListEntry<Reader<'d>>>| {
            use {RawLocListEntry as Raw, RawRngListEntry as Bounds};
            let (bounds, expression) = match entry? {
                Raw::DefaultLocation { data } => {
                    return count_cost(1 + data.0.len()).map(|()| Some((None, data.0)));
                }
                Raw::BaseAddress { addr } => (Bounds::BaseAddress { addr }, None),
                Raw::BaseAddressx { addr } => (Bounds::BaseAddressx { addr }, None),
                Raw::AddressOrOffsetPair { begin, end, data } => {
                    (Bounds::AddressOrOffsetPair { begin, end }, Some(data))
                }
                Raw::StartxEndx { begin, end, data } => {
                    (Bounds::StartxEndx { begin, end }, Some(data))
                }
                // Before version 5 the length has 4 bytes, and GCC can emit a length of -1.
                Raw::StartxLength {
                    begin,
                    length,
                    data,
                } if length == u64::from(u32::MAX) => (
                    Bounds::StartxLength {
                        begin,
                        length: u64::MAX,
                    },
                    Some(data),
                ),
                Raw::StartxLength {
                    begin,
                    length,
                    data,
                } => (Bounds::StartxLength { begin, length }, Some(data)),
                Raw::OffsetPair { begin, end, data } => {
                    (Bounds::OffsetPair { begin, end }, Some(data))
                }
                Raw::StartEnd { begin, end, data } => (Bounds::StartEnd { begin, end }, Some(data)),
                Raw::StartLength {
                    begin,
                    length,
                    data,
                } => (Bounds::StartLength { begin, length }, Some(data)),
            };
            count_cost(1 + expression.map_or(0, |expression| expression.0.len()))?;
            let range = resolver.resolve_entry(bounds)?;
            if resolver.has_discarded_range {
                on_discarded();
            }
            match (range, expression) {
                (Some(range), Some(expression)) => Ok(Some((Some(range), expression.0))),
                _ => Ok(None),
            }
        };
        Ok(entries
            .into_iter()
            .flatten()
            .filter_map(move |entry| resolve(entry).transpose()))
    }

    fn create_resolver<'i>(&'i self, unit: &'i Unit<'d>, min_address: u64) -> Resolver<'i, 'd> {
        let low_pc = unit.raw.low_pc;
        let base = if low_pc != 0 && self.is_tombstone(low_pc, min_address) {
            None
        } else {
            Some(low_pc)
        };
        Resolver {
            info: self,
            unit: self.get_unit_ref(unit),
            min_address,
            base,
            has_discarded_range: false,
        }
    }
}

impl Resolver<'_, '_> {
    fn resolve_entry(
        &mut self,
        entry: RawRngListEntry<usize>,
    ) -> gimli::Result<Option<Range<u64>>> {
        let make_range = |start: u64, length| start..start.wrapping_add(length);
        let range = match entry {
            RawRngListEntry::BaseAddress { addr } => {
                self.set_base_address(addr);
                return Ok(None);
            }
            RawRngListEntry::BaseAddressx { addr } => {
                self.set_base_address(self.unit.address(addr)?);
                return Ok(None);
            }
            RawRngListEntry::AddressOrOffsetPair { begin, end }
            | RawRngListEntry::OffsetPair { begin, end } => {
                self.has_discarded_range |= self.base.is_none();
                let Some(base) = self.base else {
                    return Ok(None);
                };
                base.wrapping_add(begin)..base.wrapping_add(end)
            }
            RawRngListEntry::StartxEndx { begin, end } => {
                self.unit.address(begin)?..self.unit.address(end)?
            }
            RawRngListEntry::StartxLength { begin, length } => {
                make_range(self.unit.address(begin)?, length)
            }
            RawRngListEntry::StartEnd { begin, end } => begin..end,
            RawRngListEntry::StartLength { begin, length } => make_range(begin, length),
        };
        if self.info.is_tombstone(range.start, self.min_address) {
            self.has_discarded_range = true;
            return Ok(None);
        }
        Ok(Some(range))
    }

    fn set_base_address(&mut self, base: u64) {
        // Before version 5, a base address of 0 is the only way to restore absolute addresses.
        let is_reset = base == 0 && self.unit.header.version() < 5;
        self.base = if is_reset || !self.info.is_tombstone(base, self.min_address) {
            Some(base)
        } else {
            None
        };
    }
}
