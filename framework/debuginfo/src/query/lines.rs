//! Queries that map source lines to address ranges.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::path::{Path, PathBuf};

use dbgtest_core::source_path::normalize_path;

use crate::dwarf::lines::{LineTable, Program, get_file_indices, join_path};
use crate::dwarf::{DebugInfo, Problem};

/// An address range generated from one source line.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LineRow {
    /// The 1-based line number.
    pub line: u64,
    /// The address range. Rows that share an instruction have the same range.
    pub addresses: Range<u64>,
    /// Whether the row is a recommended breakpoint location (`is_stmt`).
    pub is_statement: bool,
    /// Whether a later row at the same address describes the instruction.
    pub is_marker: bool,
}

/// The properties that a line table records of a source file at compile time.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SourceVersion {
    /// The path, exactly as recorded.
    pub path: PathBuf,
    /// The MD5 checksum of the contents, which clang records in DWARF 5.
    pub md5: Option<[u8; 16]>,
    /// The size in bytes, which nvcc records.
    pub size: Option<u64>,
}

impl DebugInfo<'_> {
    /// Returns each file entry of each readable line table header.
    pub fn list_source_versions(&self) -> Vec<SourceVersion> {
        self.map_line_tables(list_files).concat()
    }

    /// Returns the source files that have code, with `.` and `..` components removed.
    pub fn list_source_files(&self) -> Result<BTreeSet<PathBuf>, Problem> {
        let table_results: Result<Vec<_>, _> = self
            .map_line_tables(list_files_with_code)
            .into_iter()
            .collect();
        Ok(table_results?
            .into_iter()
            .flatten()
            .map(|path| normalize_path(&path))
            .collect())
    }

    /// Returns the path of each unit's main source and of each file in a line table's header,
    /// exactly as recorded.
    ///
    /// Decodes no line program, and skips unreadable headers.
    pub fn get_recorded_paths(&self) -> BTreeSet<PathBuf> {
        let main_sources = self
            .units
            .iter()
            .filter_map(|unit| Some(join_path([unit.raw.comp_dir, Some(unit.raw.name?)])));
        self.list_source_versions()
            .into_iter()
            .map(|version| version.path)
            .chain(main_sources)
            .collect()
    }

    /// Returns the rows of the files whose recorded path satisfies `path_filter`, sorted by
    /// address.
    pub fn find_line_rows(
        &self,
        path_filter: impl Fn(&Path) -> bool + Sync,
    ) -> Result<Vec<LineRow>, Problem> {
        let table_results: Result<Vec<_>, _> = self
            .map_line_tables(|table| collect_rows(table, &path_filter))
            .into_iter()
            .collect();
        let mut rows = table_results?.concat();
        rows.sort_by_key(|row| (row.addresses.start, row.line));
        Ok(rows)
    }
}

fn list_files(table: &LineTable) -> Vec<SourceVersion> {
    let Ok(program) = table.parse_program() else {
        return Vec::new();
    };
    get_file_indices(&program)
        .filter_map(|index| table.get_source_version(&program, index))
        .collect()
}

impl<'d> LineTable<'_, 'd> {
    /// Returns the entry for `file_index` in the header of `program`.
    pub(crate) fn get_source_version(
        &self,
        program: &Program<'d>,
        file_index: u64,
    ) -> Option<SourceVersion> {
        let file = program.header().file(file_index)?;
        // Zero means that the producer recorded no value.
        Some(SourceVersion {
            path: self.get_file_path(program, file_index)?,
            md5: Some(*file.md5()).filter(|md5| *md5 != [0; 16]),
            size: Some(file.size()).filter(|size| *size != 0),
        })
    }
}

fn list_files_with_code(table: &LineTable) -> Result<Vec<PathBuf>, Problem> {
    let mut program = table.parse_program()?;
    let mut files = BTreeSet::new();
    table.visit_sequences(&mut program, |rows, _| {
        let runs = rows.chunk_by(|left, right| left.file == right.file);
        files.extend(
            runs.filter(|run| run.iter().any(|row| row.line != 0))
                .map(|run| run[0].file),
        );
    })?;
    Ok(files
        .into_iter()
        .filter_map(|file| table.get_file_path(&program, file))
        .collect())
}

fn collect_rows(
    table: &LineTable,
    path_filter: impl Fn(&Path) -> bool,
) -> Result<Vec<LineRow>, Problem> {
    let mut program = table.parse_program()?;
    let mut rows_by_file = HashMap::<_, Vec<_>>::new();
    table.visit_sequences(&mut program, |rows, mut end| {
        for same_address_rows in rows
            .chunk_by(|left, right| left.address == right.address)
            .rev()
        {
            let addresses = same_address_rows[0].address..end;
            for (index, row) in same_address_rows.iter().enumerate() {
                if row.line == 0 || addresses.is_empty() {
                    continue;
                }
                rows_by_file.entry(row.file).or_default().push(LineRow {
                    line: row.line,
                    addresses: addresses.clone(),
                    is_statement: row.is_statement,
                    is_marker: index + 1 < same_address_rows.len(),
                });
            }
            end = addresses.start;
        }
    })?;
    rows_by_file.retain(|&file, _| {
        table
            .get_file_path(&program, file)
            .is_some_and(|path| path_filter(&path))
    });
    Ok(rows_by_file.into_values().flatten().collect())
}
