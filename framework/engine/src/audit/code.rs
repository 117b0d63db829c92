//! Describes the audited source files, and the code that one binary has for those files.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use dbgtest_core::device::{CPU_DEVICE_PATH_MARKER, DeviceKind};
use dbgtest_core::diagnostic::find_similar_name;
use dbgtest_core::event::{Stage, Verdict};
use dbgtest_core::lane::uses_built_in_variable;
use dbgtest_core::names::{matches_function_name, remove_template_arguments};
use dbgtest_core::source_path::is_same_file;
use dbgtest_core::stop::{SourceLine, TargetKind};
use dbgtest_debuginfo::{FunctionScope, ScopedVariable};

use crate::build::Workspace;
use crate::debug_info::{SourceCode, list_host_sources, read_source_code};
use crate::diagnostic::SourceFile;
use crate::outcome::Outcome;

/// A line of an audited file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct LineId {
    /// The index in [`Sources::paths`].
    pub file_index: usize,
    pub number: u32,
}

/// The audited files: the compiled sources, and the headers under the test's directory.
pub(super) struct Sources {
    pub paths: Vec<PathBuf>,
    /// The lines of each file.
    lines: Vec<Vec<String>>,
    test_directory: PathBuf,
}

impl Sources {
    /// Finds the audited files of the program in `workspace`.
    pub fn find(workspace: &Workspace, test_directory: &Path) -> Result<Self, Box<Outcome>> {
        let mut paths = workspace.compiled_sources.clone();
        for path in list_host_sources(&workspace.executable)? {
            // A test in the root directory does not own the system's headers.
            if path.starts_with(test_directory)
                && test_directory.parent().is_some()
                && path.is_file()
                && !path.to_string_lossy().contains(CPU_DEVICE_PATH_MARKER)
                && !paths.iter().any(|other| is_same_file(other, &path))
            {
                paths.push(path);
            }
        }
        let mut lines = Vec::new();
        for path in &paths {
            let text = SourceFile::read_lossy(path).map(|file| file.text);
            lines.push(text.unwrap_or_default().lines().map(String::from).collect());
        }
        Ok(Self {
            paths,
            lines,
            test_directory: test_directory.to_owned(),
        })
    }

    pub fn get_lines(&self, file_index: usize) -> &[String] {
        &self.lines[file_index]
    }

    /// Returns the text of `line`, which is empty if the file has no such line.
    pub fn get_text(&self, line: LineId) -> &str {
        let index = (line.number as usize).wrapping_sub(1);
        self.lines[line.file_index]
            .get(index)
            .map_or("", |text| text)
    }

    pub fn get_source_line(&self, line: LineId) -> SourceLine {
        SourceLine {
            file: self.paths[line.file_index].clone(),
            line: line.number,
        }
    }

    /// Returns the path of the file at `file_index`, relative to the test's directory if possible.
    pub fn format_path(&self, file_index: usize) -> String {
        let path = &self.paths[file_index];
        let relative_path = path.strip_prefix(&self.test_directory).unwrap_or(path);
        relative_path.display().to_string()
    }

    /// Formats `line` as `FILE:NUMBER`.
    pub fn format_line(&self, line: LineId) -> String {
        format!("{}:{}", self.format_path(line.file_index), line.number)
    }

    /// Returns whether `line` has only punctuation or a jump. Compilers attribute different code to
    /// such a line.
    pub fn has_no_expression(&self, line: LineId) -> bool {
        const KEYWORDS: [&str; 7] = [
            "break", "continue", "default", "do", "else", "return", "try",
        ];
        let code = self.get_text(line).split("//").next().unwrap_or_default();
        split_identifiers(code).all(|identifier| KEYWORDS.contains(&identifier))
    }
}

fn split_identifiers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_alphanumeric() && character != '_')
        .filter(|token| !token.is_empty())
}

/// The code of one line.
#[derive(Default)]
struct LineCode {
    /// The address range of each statement row, in ascending order.
    rows: Vec<Range<u64>>,
    /// The lowest row in each function instance.
    first_rows: Vec<Range<u64>>,
    /// Whether the line has the entry point of a function.
    has_prologue: bool,
    /// Whether the code of another line is between two rows in one function instance.
    is_split: bool,
    /// The index of the innermost function that contains the first row.
    function_index: Option<usize>,
}

/// The lines, functions and variables that a binary has for the audited files on one side.
pub(super) struct CodeMap {
    lines: BTreeMap<LineId, LineCode>,
    pub functions: Vec<FunctionScope>,
    globals: Vec<ScopedVariable>,
    /// The lines of each element of `functions`.
    function_lines: Vec<BTreeSet<LineId>>,
}

impl CodeMap {
    /// Reads the code for `side` from the `binary` that runs on `device`.
    pub fn read(
        binary: &Path,
        sources: &Sources,
        side: TargetKind,
        device: &DeviceKind,
    ) -> Result<Self, Box<Outcome>> {
        let (image_kind, chip) = match device {
            DeviceKind::Gpu(arch) => (side, Some(arch.chip())),
            DeviceKind::Cpu | DeviceKind::None => (TargetKind::Host, None),
        };
        let mut map = Self {
            lines: BTreeMap::new(),
            functions: Vec::new(),
            globals: Vec::new(),
            function_lines: Vec::new(),
        };
        for code in read_source_code(binary, image_kind, chip, &sources.paths)? {
            map.add_image(code);
        }
        Ok(map)
    }

    fn add_image(&mut self, code: SourceCode) {
        let mut rows = Vec::new();
        for (file_index, file_rows) in code.rows.iter().enumerate() {
            for row in file_rows.iter().filter(|row| row.is_statement) {
                let number = row.line as u32;
                rows.push((LineId { file_index, number }, row.addresses.clone()));
            }
        }
        rows.sort_by_key(|(_, addresses)| addresses.start);
        for (line, addresses) in &rows {
            let line_code = self.lines.entry(*line).or_default();
            line_code.rows.push(addresses.clone());
        }
        for function in code.functions {
            let mut seen_lines = BTreeSet::new();
            let mut previous_line = None;
            for range in function.code.iter() {
                let start = rows.partition_point(|(_, row)| row.start < range.start);
                let end = rows.partition_point(|(_, row)| row.start < range.end);
                for (line, row) in &rows[start..end] {
                    let line_code = self.lines.entry(*line).or_default();
                    if seen_lines.insert(*line) {
                        line_code.first_rows.push(row.clone());
                    } else if previous_line != Some(*line) {
                        line_code.is_split = true;
                    }
                    line_code.has_prologue |= get_entry_address(&function) == Some(row.start);
                    previous_line = Some(*line);
                    if line_code.rows.first() == Some(row) {
                        line_code.function_index = Some(self.functions.len());
                    }
                }
            }
            self.function_lines.push(seen_lines);
            self.functions.push(function);
        }
        self.globals.extend(code.globals);
    }

    /// Returns each line that has code.
    pub fn iter_lines(&self) -> impl Iterator<Item = LineId> {
        self.lines.keys().copied()
    }

    /// Fails unless the code has a function that matches `name`.
    pub fn require_function(&self, name: &str) -> Result<(), Box<Outcome>> {
        let names = self.functions.iter().map(|function| function.name.as_str());
        if names
            .clone()
            .any(|other| matches_function_name(name, other))
        {
            return Ok(());
        }
        let message = format!("the audited sources have no code for a function `{name}`");
        let help = match find_similar_name(name, names) {
            Some(similar_name) => format!("did you mean `{similar_name}`?"),
            None => "name a function that is defined in the test's sources or directory".into(),
        };
        let outcome = Outcome::new_failure(Verdict::Error, Stage::DebugInfo, message);
        Err(outcome.with_help(help).into())
    }

    pub fn has_line(&self, line: LineId) -> bool {
        self.lines.contains_key(&line)
    }

    /// Returns the lines of the function instance at `function_index`.
    pub fn get_function_lines(&self, function_index: usize) -> &BTreeSet<LineId> {
        &self.function_lines[function_index]
    }

    /// Returns the address range of each statement row of `line`.
    pub fn get_rows(&self, line: LineId) -> &[Range<u64>] {
        self.lines.get(&line).map_or(&[], |code| &code.rows)
    }

    /// Returns whether `line` has code, and whether that code is adjacent in each function.
    pub fn is_contiguous(&self, line: LineId) -> bool {
        self.lines.get(&line).is_some_and(|code| !code.is_split)
    }

    /// Returns whether `line` opens a function. Debuggers differ in how far they move a breakpoint on
    /// such a line.
    pub fn has_prologue(&self, line: LineId) -> bool {
        self.lines.get(&line).is_some_and(|code| code.has_prologue)
    }

    /// Returns whether `line` is the only line of a function.
    pub fn has_whole_function(&self, line: LineId) -> bool {
        let mut functions = self.function_lines.iter();
        functions.any(|lines| lines.len() == 1 && lines.contains(&line))
    }

    /// Returns the address after the prologue, if `line` is the only line of one function instance.
    pub fn find_body_address(&self, line: LineId) -> Option<u64> {
        let code = self.lines.get(&line)?;
        if code.first_rows.len() != 1 || !code.has_prologue || !self.has_whole_function(line) {
            return None;
        }
        Some(code.rows.get(1)?.start)
    }

    /// Returns whether `address` is in the first row of `line`, where every debugger stops.
    pub fn is_in_first_row(&self, line: LineId, address: u64) -> bool {
        let rows = self
            .lines
            .get(&line)
            .map_or(&[][..], |code| &code.first_rows);
        rows.iter().any(|row| row.contains(&address))
    }

    /// Returns whether both maps describe the same machine code, and so have equal addresses.
    pub fn has_same_code(&self, other: &Self) -> bool {
        let list_code = |map: &Self| -> Vec<_> {
            let functions = map.functions.iter();
            functions.map(|function| function.code.clone()).collect()
        };
        list_code(self) == list_code(other)
    }

    /// Returns the name of the function that contains `line`, without template arguments.
    pub fn get_function_name(&self, line: LineId) -> Option<String> {
        let function = &self.functions[self.lines.get(&line)?.function_index?];
        Some(remove_template_arguments(&function.name))
    }

    /// Returns the globals whose names occur in the text of the function that contains `line`.
    pub fn list_used_globals(&self, line: LineId, sources: &Sources) -> Vec<String> {
        let Some(function_index) = self.lines.get(&line).and_then(|code| code.function_index)
        else {
            return Vec::new();
        };
        let mut numbers = self.function_lines[function_index]
            .iter()
            .filter(|other| other.file_index == line.file_index)
            .map(|other| other.number);
        let first_number = numbers.next().unwrap_or(line.number);
        let mut identifiers = BTreeSet::new();
        for number in first_number..=numbers.next_back().unwrap_or(first_number) {
            identifiers.extend(split_identifiers(
                sources.get_text(LineId { number, ..line }),
            ));
        }
        let mut names = BTreeSet::new();
        for global in &self.globals {
            if identifiers.contains(&*global.name) && !uses_built_in_variable(&global.name) {
                names.insert(global.name.clone());
            }
        }
        names.into_iter().collect()
    }

    /// Returns the names that a stop on `line` must look up: `globals`, and the locals that have no
    /// location in the functions that contain `line`.
    pub fn list_lookup_names(&self, line: LineId, globals: Vec<String>) -> Vec<String> {
        let mut names = BTreeSet::from_iter(globals);
        for (function, lines) in self.functions.iter().zip(&self.function_lines) {
            for variable in &function.variables {
                if !variable.has_location && lines.contains(&line) {
                    names.insert(variable.name.clone());
                }
            }
        }
        names.into_iter().collect()
    }

    /// Returns the innermost local variable or parameter `name` that is in scope at `address`.
    pub fn find_local(&self, name: &str, address: u64) -> Option<&ScopedVariable> {
        self.functions
            .iter()
            .filter(|function| function.code.contains(address))
            .flat_map(|function| &function.variables)
            .rfind(|variable| variable.name == name && variable.scope.contains(address))
    }

    pub fn find_global(&self, name: &str) -> Option<&ScopedVariable> {
        self.globals.iter().find(|variable| variable.name == name)
    }

    /// Describes the DWARF location of the variable `name` at `address`, or at the first row of
    /// `line` if the stop's file address is unknown.
    pub fn describe_location(&self, name: &str, line: LineId, address: Option<u64>) -> String {
        let first_address = self.get_rows(line).first().map(|row| row.start);
        let Some(address) = address.or(first_address) else {
            return format!("the line table has no row for line {}", line.number);
        };
        let Some(variable) = self.find_local(name, address).or(self.find_global(name)) else {
            return format!("no variable `{name}` is in scope at {address:#x}");
        };
        for (range, expression) in &variable.locations {
            match range {
                None => return format!("`{name}` at {address:#x} is {expression}"),
                Some(range) if range.contains(&address) => {
                    return format!("`{name}` at {address:#x} is {expression}, for {range:#x?}");
                }
                Some(_) => {}
            }
        }
        format!("`{name}` has no location at {address:#x}")
    }
}

/// Returns the address of the first instruction of `function`, unless `function` is inlined.
pub(super) fn get_entry_address(function: &FunctionScope) -> Option<u64> {
    let range = function.code.iter().next()?;
    (!function.is_inlined).then_some(range.start)
}
