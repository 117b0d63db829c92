//! Parsing of line tables.
//!
//! Tables are found by scanning `.debug_line`, because an image may have no units that refer to
//! them. Line programs are executed in this module, because gimli's row iterator silently omits a
//! sequence whose address decreases.

use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;

use gimli::{LineInstruction, Section, SectionId};
use rayon::prelude::*;

use super::unit::Unit;
use super::units::DebugInfo;
use super::{Problem, Reader, Value, describe_error};

pub(crate) type Program<'d> = gimli::IncompleteLineProgram<Reader<'d>>;

pub(crate) struct LineTable<'i, 'd> {
    pub(crate) info: &'i DebugInfo<'d>,
    pub(crate) group_index: usize,
    pub(crate) offset: usize,
    /// The first unit whose `DW_AT_stmt_list` refers to the table.
    unit: Option<&'i Unit<'d>>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Row {
    pub(crate) address: u64,
    pub(crate) file: u64,
    /// The line number, or 0 for code without a source line.
    pub(crate) line: u64,
    pub(crate) is_statement: bool,
}

impl<'d> DebugInfo<'d> {
    /// Applies `operation` to every line table in parallel, and returns the results in table order.
    pub(crate) fn map_line_tables<T: Send>(
        &self,
        operation: impl Fn(&LineTable<'_, 'd>) -> T + Sync,
    ) -> Vec<T> {
        let owners: HashMap<_, _> = self
            .units
            .iter()
            .rev()
            .filter_map(|unit| Some((unit.line_table?, unit)))
            .collect();
        let mut tables = Vec::new();
        for (group_index, sections) in self.section_groups.iter().enumerate() {
            let section = *sections.dwarf.debug_line.reader();
            let mut remaining = section;
            while !remaining.is_empty() {
                let offset = remaining.offset_from(section);
                let length = match gimli::Reader::read_initial_length(&mut remaining) {
                    Ok((length, _)) => length,
                    Err(_) => usize::MAX,
                };
                remaining = remaining.range_from(length.min(remaining.len())..);
                // A length of 0 is linker padding.
                if length > 0 {
                    tables.push(LineTable {
                        info: self,
                        group_index,
                        offset,
                        unit: owners.get(&(group_index, offset)).copied(),
                    });
                }
            }
        }
        tables.par_iter().map(&operation).collect()
    }
}

impl<'d> LineTable<'_, 'd> {
    pub(crate) fn create_problem(&self, message: impl Into<String>) -> Problem {
        self.info.section_groups[self.group_index].create_problem(
            SectionId::DebugLine,
            self.offset,
            "line table",
            message,
        )
    }

    pub(crate) fn parse_program(&self) -> Result<Program<'d>, Problem> {
        let section = &self.info.section_groups[self.group_index].dwarf.debug_line;
        let program = section.program(
            gimli::DebugLineOffset(self.offset),
            self.info.main.address_size,
            None,
            None,
        );
        program.map_err(|error| {
            self.create_problem(format!(
                "the header cannot be read: {}",
                describe_error(error)
            ))
        })
    }

    /// Calls `visit` with the rows and the end address of each sequence of live code.
    ///
    /// Returns the length of each sequence that starts at address 0 and is treated as discarded.
    pub(crate) fn visit_sequences(
        &self,
        program: &mut Program<'d>,
        mut visit: impl FnMut(&[Row], u64),
    ) -> Result<Vec<u64>, Problem> {
        let convert_error = |error| {
            self.create_problem(format!(
                "the line program cannot be executed: {}",
                describe_error(error)
            ))
        };
        let mut instructions = program.header().instructions();
        let mut state = gimli::LineRow::new(program.header());
        let mut rows = Vec::<Row>::new();
        let mut is_discarded = self.info.is_discarded(0);
        let mut starts_at_zero = false;
        let mut zero_based_lengths = Vec::new();
        while let Some(instruction) = instructions
            .next_instruction(program.header())
            .map_err(convert_error)?
        {
            if let LineInstruction::SetAddress(address) = instruction {
                is_discarded = self.info.is_discarded(address);
                starts_at_zero = is_discarded && address == 0;
                if !is_discarded && !rows.is_empty() && address < state.address() {
                    let previous_address = state.address();
                    return Err(self.create_problem(format!(
                        "a sequence's address decreases from {previous_address:#x} to {address:#x}"
                    )));
                }
            }
            if !state.execute(instruction, program).map_err(convert_error)? {
                continue;
            }
            if state.end_sequence() {
                if !rows.is_empty() {
                    visit(&rows, state.address());
                }
                if std::mem::take(&mut starts_at_zero) {
                    zero_based_lengths.push(state.address());
                }
                rows.clear();
                is_discarded = self.info.is_discarded(0);
            } else if !is_discarded {
                let line = state.line().map_or(0, u64::from);
                rows.push(Row {
                    address: state.address(),
                    file: state.file_index(),
                    line,
                    is_statement: state.is_stmt(),
                });
            }
            state.reset(program.header());
        }
        match rows.first() {
            Some(first) => Err(self.create_problem(format!(
                "the sequence at {:#x} has no DW_LNE_end_sequence",
                first.address
            ))),
            None => Ok(zero_based_lengths),
        }
    }

    /// Calls `visit` with each row that has a line and is at an instruction. The second argument is
    /// whether the row is a marker: a later row at the same address describes the instruction.
    pub(crate) fn visit_instruction_rows(
        &self,
        program: &mut Program<'d>,
        mut visit: impl FnMut(&Row, bool),
    ) -> Result<(), Problem> {
        self.visit_sequences(program, |rows, end| {
            for (index, row) in rows.iter().enumerate() {
                if row.line != 0 && row.address < end {
                    let next_row = rows.get(index + 1);
                    visit(
                        row,
                        next_row.is_some_and(|next| next.address == row.address),
                    );
                }
            }
        })?;
        Ok(())
    }

    pub(crate) fn read_string(&self, value: Value<'d>) -> gimli::Result<Reader<'d>> {
        let dwarf = &self.info.section_groups[self.group_index].dwarf;
        match self.unit {
            Some(unit) => dwarf.attr_string(&unit.raw, value),
            None => dwarf.attr_line_string(value),
        }
    }

    /// Returns the recorded path of `file_index`, joined to the compilation directory if known.
    pub(crate) fn get_file_path(&self, program: &Program<'d>, file_index: u64) -> Option<PathBuf> {
        let header = program.header();
        let file = header.file(file_index)?;
        let read_string = |value| self.read_string(value).ok();
        let compilation_directory = header
            .directory(0)
            .and_then(read_string)
            .or(self.unit.and_then(|unit| unit.raw.comp_dir));
        let directory = match file.directory_index() {
            0 => None,
            _ => file.directory(header).and_then(read_string),
        };
        let file_name = read_string(file.path_name())?;
        Some(join_path([
            compilation_directory,
            directory,
            Some(file_name),
        ]))
    }
}

/// Returns the valid file indices of `program`, which start at 0 in DWARF 5 and at 1 before.
pub(crate) fn get_file_indices(program: &Program) -> Range<u64> {
    let first_index = u64::from(program.header().version() < 5);
    first_index..first_index + program.header().file_names().len() as u64
}

/// Joins the `components` that are present. An absolute component replaces the preceding path.
pub(crate) fn join_path<'d>(components: impl IntoIterator<Item = Option<Reader<'d>>>) -> PathBuf {
    components
        .into_iter()
        .flatten()
        .map(|component| component.to_string_lossy().into_owned())
        .collect()
}
