//! Evaluates each kind of `ImageCheck` on one image.

use std::collections::{BTreeSet, HashMap};

use dbgtest_core::names::{get_base_name, is_same_type, matches_function_name, may_match_function};
use dbgtest_core::session::AddressSpace;
use dbgtest_core::stop::{BreakpointLocation, SourceLine};
use dbgtest_debuginfo::{self as debuginfo, CoverageRatio, Function, LineRow};
use dbgtest_script::{ImageCheck, VariableSpec};

use super::failure::CheckFailure;
use super::image::LoadedImage;
use crate::message::{DebugInfoMismatch as Mismatch, Note};

type CheckResult<T = ()> = Result<T, CheckFailure>;

impl LoadedImage<'_> {
    /// Evaluates `check`. Adds each construct that the check skipped to `notes`.
    pub(super) fn run_check(
        &self,
        check: &ImageCheck,
        labels: &HashMap<String, SourceLine>,
        notes: &mut BTreeSet<Note>,
    ) -> CheckResult {
        match check {
            ImageCheck::DwarfIsValid => self.verify_dwarf(notes),
            ImageCheck::Kernel { name, present } => self.check_kernel(name, *present),
            ImageCheck::Section { name, present } => self.check_section(name, *present),
            ImageCheck::Function { name, present } => self.check_function(name, *present),
            ImageCheck::Code { at, present } => {
                let line = resolve_label(labels, &at.value)?;
                self.check_code(&BreakpointLocation::Line(line.clone()), *present)
            }
            ImageCheck::Parameters { function, names } => self.check_parameters(function, names),
            ImageCheck::Variable { variable, present } => self.check_variable(variable, *present),
            ImageCheck::VariableType { variable, name } => self.check_variable_type(variable, name),
            ImageCheck::VariableSpace { variable, space } => {
                self.check_address_space(variable, *space)
            }
            ImageCheck::AddressClass { variable, class } => {
                self.check_address_class(variable, *class)
            }
            ImageCheck::VariableLocation { variable, at } => {
                self.check_variable_location(variable, resolve_label(labels, &at.value)?)
            }
            ImageCheck::VariableCoverage {
                variable,
                min_basis_points,
            } => self.check_coverage(variable, *min_basis_points),
            ImageCheck::TypeSize { name, size } => self.check_type_size(name, *size),
        }
    }

    fn check_kernel(&self, name: &str, is_expected: bool) -> CheckResult {
        let kernels = &self.image.kernels;
        let is_present = kernels
            .iter()
            .any(|kernel| matches_function_name(name, &kernel.name) || name == kernel.symbol);
        let kernel_names = kernels.iter().map(|kernel| &kernel.name);
        if !is_expected && !is_present {
            return check_no_possible_match(name, kernel_names);
        }
        check_presence("kernel", name, is_expected, is_present)
            .map_err(|failure| failure.with_list("kernels", kernel_names))
    }

    fn check_function(&self, name: &str, is_expected: bool) -> CheckResult {
        self.check_code(&BreakpointLocation::Function(name.to_owned()), is_expected)?;
        if !is_expected {
            check_no_possible_match(name, &self.require_entries()?.list_function_names()?)?;
        }
        Ok(())
    }

    fn check_section(&self, name: &str, is_expected: bool) -> CheckResult {
        let mut section_names = self.image.list_section_names();
        let is_present = section_names.iter().any(|section| section == name);
        // The note is truncated, so the debug sections come first.
        section_names.sort_by_key(|section| !section.starts_with(".debug"));
        check_presence("section", name, is_expected, is_present)
            .map_err(|failure| failure.with_list("sections", section_names))
    }

    fn check_code(&self, location: &BreakpointLocation, is_expected: bool) -> CheckResult {
        let ranges = self.find_code_ranges(location)?;
        let Some(first_range) = ranges.iter().next() else {
            let has_symbol = matches!(location, BreakpointLocation::Function(name) if self.image.defines_function(name));
            if is_expected || has_symbol {
                return Err(self.describe_missing_code(location));
            }
            return Ok(());
        };
        if is_expected {
            return Ok(());
        }
        Err(CheckFailure::new(Mismatch::UnexpectedCode {
            location: location.clone(),
            address: first_range.start,
        }))
    }

    /// Returns every instance of the function `name`. Fails if there is no instance.
    fn require_functions(&self, name: &str) -> CheckResult<Vec<Function>> {
        let functions = self.require_entries()?.find_functions(name)?;
        if functions.is_empty() {
            return Err(self.describe_missing_code(&BreakpointLocation::Function(name.to_owned())));
        }
        Ok(functions)
    }

    /// Checks that at least one overload of the function `name` has the `expected` parameters.
    fn check_parameters(&self, name: &str, expected: &[String]) -> CheckResult {
        let mut parameter_lists = Vec::new();
        for function in self.require_functions(name)? {
            if function.parameters == expected {
                return Ok(());
            }
            parameter_lists.push(function.parameters);
        }
        Err(CheckFailure::new(Mismatch::Parameters {
            name: name.into(),
            actual: parameter_lists,
        }))
    }

    /// Returns the variables of each instance of `variable.function`. For a global `variable`,
    /// returns one list of the globals with that name.
    fn find_scopes(&self, variable: &VariableSpec) -> CheckResult<Vec<Vec<debuginfo::Variable>>> {
        let Some(function_name) = &variable.function else {
            return Ok(vec![self.require_entries()?.find_globals(&variable.name)?]);
        };
        let functions = self.require_functions(function_name)?;
        Ok(functions
            .into_iter()
            .map(|function| function.variables)
            .collect())
    }

    /// Returns the entries that match `variable` in each scope. Fails if no entry matches.
    fn require_variables(
        &self,
        variable: &VariableSpec,
    ) -> CheckResult<Vec<Vec<debuginfo::Variable>>> {
        let mut scopes = self.find_scopes(variable)?;
        if scopes
            .iter()
            .flatten()
            .any(|entry| is_match(entry, variable))
        {
            for scope in &mut scopes {
                scope.retain(|entry| is_match(entry, variable));
            }
            return Ok(scopes);
        }
        let name = &variable.name;
        Err(match &variable.function {
            Some(function) => CheckFailure::new(Mismatch::MissingLocal {
                name: name.clone(),
                function: function.clone(),
            })
            .with_list(
                "variables",
                scopes.iter().flatten().map(|entry| &entry.name),
            ),
            None => create_presence_failure("global variable", name, false)
                .with_help(format!("for a local, write `variable {name} in FUNCTION`")),
        })
    }

    fn check_variable(&self, variable: &VariableSpec, is_expected: bool) -> CheckResult {
        if is_expected {
            self.require_variables(variable)?;
            return Ok(());
        }
        let scopes = self.find_scopes(variable)?;
        let is_present = scopes
            .iter()
            .flatten()
            .any(|entry| is_match(entry, variable));
        check_presence("variable", &variable.name, is_expected, is_present)
    }

    fn check_variable_type(&self, variable: &VariableSpec, expected: &str) -> CheckResult {
        let scopes = self.require_variables(variable)?;
        let actual: Vec<_> = scopes
            .into_iter()
            .flatten()
            .map(|entry| entry.type_name)
            .collect();
        let is_expected = |type_name: &Option<String>| {
            type_name
                .as_ref()
                .is_some_and(|type_name| is_same_type(type_name, expected))
        };
        if actual.iter().all(is_expected) {
            return Ok(());
        }
        let name = variable.name.clone();
        Err(CheckFailure::new(Mismatch::VariableType { name, actual }))
    }

    /// Checks the address space of each instance of `variable`. An instance that is optimized out
    /// has no address space and is ignored.
    fn check_address_space(&self, variable: &VariableSpec, expected: AddressSpace) -> CheckResult {
        let actual: Vec<_> = self
            .require_variables(variable)?
            .iter()
            .flatten()
            .filter_map(|entry| entry.space.map(convert_address_space))
            .collect();
        if !actual.is_empty() && actual.iter().all(|&space| space == expected) {
            return Ok(());
        }
        let name = variable.name.clone();
        Err(CheckFailure::new(Mismatch::AddressSpace { name, actual }))
    }

    fn check_address_class(&self, variable: &VariableSpec, expected: Option<u64>) -> CheckResult {
        let name = variable.name.clone();
        for entry in self.require_variables(variable)?.iter().flatten() {
            let Some(pointer) = entry.pointer else {
                return Err(CheckFailure::new(Mismatch::NotPointer { name }));
            };
            if pointer.address_class != expected {
                let actual = pointer.address_class;
                return Err(CheckFailure::new(Mismatch::AddressClass { name, actual }));
            }
        }
        Ok(())
    }

    /// Checks that `variable` has a location at each address where a breakpoint on `line` would
    /// stop with `variable` in scope.
    fn check_variable_location(&self, variable: &VariableSpec, line: &SourceLine) -> CheckResult {
        let scopes = self.require_variables(variable)?;
        let rows = self.find_line_rows(line)?;
        if rows.is_empty() {
            return Err(self.describe_missing_code(&BreakpointLocation::Line(line.clone())));
        }
        let functions = match &variable.function {
            Some(function_name) => self.require_functions(function_name)?,
            None => Vec::new(),
        };
        let name = variable.name.clone();
        let line = line.clone();
        let mut is_in_scope = false;
        for (index, scope) in scopes.iter().enumerate() {
            let Some((address, entry)) = find_first_stop(&rows, functions.get(index), scope) else {
                continue;
            };
            is_in_scope = true;
            if !entry.located_ranges.contains(address) {
                let message = Mismatch::MissingLocation {
                    name,
                    line,
                    address,
                };
                let ranges = entry
                    .located_ranges
                    .iter()
                    .map(|range| format!("[{:#x}, {:#x})", range.start, range.end));
                return Err(CheckFailure::new(message).with_list("location ranges", ranges));
            }
        }
        if !is_in_scope {
            return Err(CheckFailure::new(Mismatch::OutOfScope { name, line }));
        }
        Ok(())
    }

    /// Checks the fraction of the bytes in the scope of `variable` that have a location, summed over
    /// every instance of the function.
    fn check_coverage(&self, variable: &VariableSpec, min_basis_points: u64) -> CheckResult {
        let mut coverage = CoverageRatio::default();
        for entry in self.require_variables(variable)?.iter().flatten() {
            coverage += CoverageRatio {
                covered: entry
                    .located_ranges
                    .intersection(&entry.scope)
                    .count_bytes(),
                total: entry.scope.count_bytes(),
            };
        }
        let minimum = CoverageRatio {
            covered: min_basis_points,
            total: 10_000,
        };
        if coverage.covered > 0 && !coverage.is_below(minimum) {
            return Ok(());
        }
        Err(CheckFailure::new(Mismatch::Coverage {
            name: variable.name.clone(),
            covered_bytes: coverage.covered,
            scope_bytes: coverage.total,
        }))
    }

    fn check_type_size(&self, name: &str, expected: u64) -> CheckResult {
        let debug_info = self.require_entries()?;
        let mut types = debug_info.find_type_sizes(name)?;
        if types.is_empty() {
            let failure = create_presence_failure("type", name, false);
            // nvcc records no namespaces, so a type from nvcc has only a base name.
            let similar_types = debug_info.find_type_sizes(&get_base_name(name))?;
            if similar_types.is_empty() {
                return Err(failure);
            }
            let type_names = similar_types
                .iter()
                .map(|(type_name, _)| format!("`{type_name}`"));
            return Err(failure.with_list("types with that base name", type_names));
        }
        if types
            .iter()
            .any(|(type_name, _)| is_same_type(type_name, name))
        {
            types.retain(|(type_name, _)| is_same_type(type_name, name));
        }
        let mut actual = Vec::new();
        for (type_name, size) in types {
            if let Some(size) = size {
                actual.push((type_name, size));
            }
        }
        if !actual.is_empty() && actual.iter().all(|(_, size)| *size == expected) {
            return Ok(());
        }
        Err(CheckFailure::new(Mismatch::TypeSize {
            name: name.into(),
            actual,
        }))
    }
}

pub(super) fn resolve_label<'a>(
    labels: &'a HashMap<String, SourceLine>,
    label: &str,
) -> CheckResult<&'a SourceLine> {
    labels
        .get(label)
        .ok_or_else(|| CheckFailure::new(format!("no line has the label @{label}")))
}

fn check_presence(
    kind: &'static str,
    name: &str,
    is_expected: bool,
    is_present: bool,
) -> CheckResult {
    if is_expected == is_present {
        return Ok(());
    }
    Err(create_presence_failure(kind, name, is_present))
}

fn create_presence_failure(kind: &'static str, name: &str, is_present: bool) -> CheckFailure {
    CheckFailure::new(Mismatch::Presence {
        kind,
        name: name.into(),
        is_present,
    })
}

/// Fails if `name` could denote one of the functions `candidates`, so that absence is unproven.
fn check_no_possible_match<'a>(
    name: &str,
    candidates: impl IntoIterator<Item = &'a String>,
) -> CheckResult {
    for candidate in candidates {
        if may_match_function(name, candidate) {
            return Err(CheckFailure::new(Mismatch::PossibleMatch {
                name: name.into(),
                candidate: candidate.clone(),
            }));
        }
    }
    Ok(())
}

fn is_match(entry: &debuginfo::Variable, variable: &VariableSpec) -> bool {
    matches_function_name(&variable.name, &entry.name)
}

/// Returns the first address in `rows` at which one of `variables` is in scope, and the innermost
/// such variable. Rows with `is_stmt` take precedence.
fn find_first_stop<'a>(
    rows: &[LineRow],
    function: Option<&Function>,
    variables: &'a [debuginfo::Variable],
) -> Option<(u64, &'a debuginfo::Variable)> {
    let statement_rows = rows.iter().filter(|row| row.is_statement);
    for row in statement_rows.chain(rows) {
        if function.is_some_and(|function| is_in_inlined_callee(row, function)) {
            continue;
        }
        let address = row.addresses.start;
        if let Some(variable) = variables
            .iter()
            .rfind(|entry| entry.scope.contains(address))
        {
            return Some((address, variable));
        }
    }
    None
}

/// Returns whether `row` belongs to a call that is inlined into `caller`, where the variables of
/// `caller` are not visible. A marker row for the call site belongs to `caller`.
fn is_in_inlined_callee(row: &LineRow, caller: &Function) -> bool {
    let is_call_site_marker = row.is_marker && caller.calling_lines.contains(&row.line);
    caller.inlined_calls.contains(row.addresses.start) && !is_call_site_marker
}

fn convert_address_space(space: debuginfo::AddressSpace) -> AddressSpace {
    match space {
        debuginfo::AddressSpace::Global => AddressSpace::Global,
        debuginfo::AddressSpace::Shared => AddressSpace::Shared,
        debuginfo::AddressSpace::Private => AddressSpace::Private,
        debuginfo::AddressSpace::Constant => AddressSpace::Constant,
        debuginfo::AddressSpace::Generic => AddressSpace::Generic,
    }
}
