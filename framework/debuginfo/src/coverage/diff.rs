//! Compares the location coverage and the line tables of two builds of one program.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};

use dbgtest_core::source_path::normalize_path;

use super::measure::measure_image;
use super::{CoverageRatio, FunctionCoverage, FunctionId, ImageCoverage, LocationDigests};
use crate::Image;
use crate::dwarf::lines::LineTable;
use crate::dwarf::{DebugInfo, Problem, Ranges, list_code_sections};

/// A difference between the debug info of an old and a new build.
#[derive(Debug, Clone, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant's comment describes the fields")]
pub enum CoverageChange {
    /// The coverage of `variable` in bytes changed from `old` to `new`, which is `None` if the
    /// variable has no entry. The variable no longer has a location at `lines`.
    VariableLoss {
        function: String,
        variable: String,
        old: CoverageRatio,
        new: Option<CoverageRatio>,
        lines: Vec<u32>,
    },
    /// `function` has code, and no longer has an entry.
    FunctionLoss { function: String },
    /// `lines` of `file` no longer have a row in a line table.
    LineLoss { file: PathBuf, lines: Vec<u32> },
    /// The machine code of `function` is identical, and the locations of `variables` differ.
    LocationChange {
        function: String,
        variables: Vec<String>,
    },
    /// `function` has neither an entry nor a symbol in the new build.
    FunctionRemoved { function: String },
    /// The recorded checksum or size of `file` differs, so its lines are not compared.
    SourceChange { file: PathBuf },
}

impl CoverageChange {
    /// Returns whether the new build has lost debug info.
    pub fn is_loss(&self) -> bool {
        matches!(
            self,
            Self::VariableLoss { .. } | Self::FunctionLoss { .. } | Self::LineLoss { .. }
        )
    }
}

/// The lines of one source file that have a row.
#[derive(Default)]
struct FileLines {
    /// Whether each line has an instruction, as opposed to only a marker.
    lines: BTreeMap<u32, bool>,
    md5: Option<[u8; 16]>,
    size: Option<u64>,
}

/// The debug info of all images that one build has for one architecture.
#[derive(Default)]
pub struct CoverageSnapshot<'d> {
    coverage: ImageCoverage<'d>,
    files: BTreeMap<PathBuf, FileLines>,
    /// The addresses of the function symbols of each name.
    function_symbols: HashMap<&'d [u8], HashSet<u64>>,
    /// The location digests of each out-of-line function, by symbol and digest of the code.
    locations: BTreeMap<(&'d [u8], u64), LocationDigests<'d>>,
}

impl<'d> CoverageSnapshot<'d> {
    /// Adds `image`, whose debug info is `info`.
    pub fn add_image(&mut self, image: &Image, info: &DebugInfo<'d>) -> Result<(), Problem> {
        let mut coverage = measure_image(info, true)?;
        let sections = list_code_sections(&image.bytes);
        for copy in std::mem::take(&mut coverage.copies) {
            let Some(code_digest) = digest_code(&sections, &copy.code) else {
                continue;
            };
            let key = (copy.id.symbol, code_digest);
            self.locations.entry(key).or_insert(copy.location_digests);
        }
        self.coverage.add_coverage(coverage);
        for symbol in info.main.list_symbols() {
            if symbol.is_function {
                let addresses = self.function_symbols.entry(symbol.name).or_default();
                addresses.insert(symbol.address);
            }
        }
        for table_result in info.map_line_tables(read_file_lines) {
            for (path, table_file) in table_result? {
                let file = self.files.entry(path).or_default();
                file.md5 = file.md5.or(table_file.md5);
                file.size = file.size.or(table_file.size);
                for (line, has_instruction) in table_file.lines {
                    *file.lines.entry(line).or_default() |= has_instruction;
                }
            }
        }
        Ok(())
    }

    /// Returns whether no image has a function entry or a line table row.
    pub fn is_empty(&self) -> bool {
        self.coverage.functions.is_empty() && self.files.is_empty()
    }

    /// Returns the differences from `self`, the old build, to `new`.
    pub fn compare_with(&self, new: &CoverageSnapshot) -> Vec<CoverageChange> {
        let mut changes = Vec::new();
        self.compare_functions(new, &mut changes);
        self.compare_lines(new, &mut changes);
        self.compare_locations(new, &mut changes);
        changes
    }

    fn compare_functions(&self, new: &CoverageSnapshot, changes: &mut Vec<CoverageChange>) {
        let old_ids = group_by_symbol(&self.coverage);
        let new_ids = group_by_symbol(&new.coverage);
        // Without a symbol table, a function that has no entry may still have code.
        let is_stripped = new_ids
            .keys()
            .all(|symbol| !new.function_symbols.contains_key(symbol));
        for (symbol, ids) in &old_ids {
            let candidates = new_ids.get(symbol).map_or(&[][..], Vec::as_slice);
            for id in ids {
                // A function that is unique in both builds may have moved within its file.
                let new_id = match (ids.as_slice(), candidates) {
                    ([_], [new_id]) => Some(new_id),
                    _ => candidates.iter().find(|new_id| new_id.line == id.line),
                };
                if let Some(new_id) = new_id {
                    compare_variables(
                        (id, &self.coverage.functions[id]),
                        (new_id, &new.coverage.functions[new_id]),
                        changes,
                    );
                    continue;
                }
                let function = id.format_name();
                let symbol_count = new.function_symbols.get(symbol).map_or(0, HashSet::len);
                if is_stripped || symbol_count > candidates.len() {
                    changes.push(CoverageChange::FunctionLoss { function });
                } else {
                    changes.push(CoverageChange::FunctionRemoved { function });
                }
            }
        }
    }

    fn compare_lines(&self, new: &CoverageSnapshot, changes: &mut Vec<CoverageChange>) {
        for (path, file) in &self.files {
            let new_file = match new.find_file(path) {
                Some(new_file) => new_file,
                None if new.files.is_empty() => &FileLines::default(),
                None => continue,
            };
            if are_known_and_different(file.md5, new_file.md5)
                || are_known_and_different(file.size, new_file.size)
            {
                changes.push(CoverageChange::SourceChange { file: path.clone() });
                continue;
            }
            let mut lines = Vec::new();
            for (line, has_instruction) in &file.lines {
                if *has_instruction && !new_file.lines.contains_key(line) {
                    lines.push(*line);
                }
            }
            if !lines.is_empty() {
                let file = path.clone();
                changes.push(CoverageChange::LineLoss { file, lines });
            }
        }
    }

    /// Returns the file that shares the most trailing components with `path`, since two builds may
    /// have different source directories.
    fn find_file(&self, path: &Path) -> Option<&FileLines> {
        if let Some(file) = self.files.get(path) {
            return Some(file);
        }
        let count_shared_components = |candidate: &Path| {
            let pairs = path.iter().rev().zip(candidate.iter().rev());
            pairs.take_while(|(left, right)| left == right).count()
        };
        let (_, file) = self
            .files
            .iter()
            .filter(|(candidate, _)| candidate.file_name() == path.file_name())
            .max_by_key(|(candidate, _)| count_shared_components(candidate))?;
        Some(file)
    }

    fn compare_locations(&self, new: &CoverageSnapshot, changes: &mut Vec<CoverageChange>) {
        for (key, old_digests) in &self.locations {
            let Some(new_digests) = new.locations.get(key) else {
                continue;
            };
            let mut variables = BTreeSet::new();
            for name in old_digests.keys().chain(new_digests.keys()) {
                if old_digests.get(name).unwrap_or(&0) != new_digests.get(name).unwrap_or(&0) {
                    variables.insert(String::from_utf8_lossy(name).into_owned());
                }
            }
            if !variables.is_empty() {
                let (symbol, _) = *key;
                changes.push(CoverageChange::LocationChange {
                    function: FunctionId { symbol, line: 0 }.format_name(),
                    variables: variables.into_iter().collect(),
                });
            }
        }
    }
}

fn are_known_and_different<T: PartialEq>(old: Option<T>, new: Option<T>) -> bool {
    old.is_some() && new.is_some() && old != new
}

fn group_by_symbol<'d>(coverage: &ImageCoverage<'d>) -> BTreeMap<&'d [u8], Vec<FunctionId<'d>>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for id in BTreeSet::from_iter(coverage.functions.keys()) {
        groups.entry(id.symbol).or_default().push(*id);
    }
    groups
}

fn compare_variables(
    (old_id, old_function): (&FunctionId, &FunctionCoverage),
    (new_id, new_function): (&FunctionId, &FunctionCoverage),
    changes: &mut Vec<CoverageChange>,
) {
    for (name, old) in &old_function.variables {
        let new = new_function.variables.get(name);
        let mut lines = Vec::new();
        let is_loss = match new {
            None => old.bytes.covered > 0,
            Some(new) => {
                lines = new.list_uncovered_lines();
                lines.retain(|line| {
                    let old_line = line.wrapping_sub(new_id.line).wrapping_add(old_id.line);
                    old.covered_lines.binary_search(&old_line).is_ok()
                });
                !lines.is_empty() || new.bytes.is_below(old.bytes)
            }
        };
        if is_loss {
            changes.push(CoverageChange::VariableLoss {
                function: old_id.format_name(),
                variable: String::from_utf8_lossy(name).into_owned(),
                old: old.bytes,
                new: new.map(|new| new.bytes),
                lines,
            });
        }
    }
}

/// Digests the bytes of `code`. `sections` has the address and the contents of each code section,
/// in address order. Returns `None` if the image lacks the bytes.
fn digest_code(sections: &[(u64, &[u8])], code: &Ranges) -> Option<u64> {
    let mut hasher = DefaultHasher::new();
    for range in code.iter() {
        let count = sections.partition_point(|(address, _)| *address <= range.start);
        let (address, bytes) = sections[..count].last()?;
        hasher.write(bytes.get((range.start - address) as usize..(range.end - address) as usize)?);
    }
    Some(hasher.finish())
}

fn read_file_lines(table: &LineTable) -> Result<Vec<(PathBuf, FileLines)>, Problem> {
    let mut program = table.parse_program()?;
    let mut files_by_index = HashMap::<u64, FileLines>::new();
    table.visit_instruction_rows(&mut program, |row, is_marker| {
        let file = files_by_index.entry(row.file).or_default();
        *file.lines.entry(row.line as u32).or_default() |= !is_marker;
    })?;
    let mut files = Vec::new();
    for (index, mut file) in files_by_index {
        if let Some(version) = table.get_source_version(&program, index) {
            file.md5 = version.md5;
            file.size = version.size;
            files.push((normalize_path(&version.path), file));
        }
    }
    Ok(files)
}
