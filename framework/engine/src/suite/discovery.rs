//! Traverses directories, and loads each test file.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use dbgtest_core::language::Language;
use walkdir::WalkDir;

use super::audited_sources::convert_to_audit;
use super::config_lookup::{SUITE_FILE, SuiteFileCache};
use super::directory_config::DirectoryConfig;
use super::environment::SuiteEnvironment;
use super::file::{SCRIPT_EXTENSION, TestFile, TestLoader};
use super::root::find_common_root;
use super::variant::Variant;
use crate::diagnostic::{FileDiagnostic, format_relative_path};

/// The paths and filters of test discovery.
#[derive(Debug, Clone, Copy)]
pub struct DiscoveryOptions<'a> {
    /// The test files and directories.
    pub paths: &'a [PathBuf],
    /// The suite directory that the configuration specifies.
    pub configured_suite: Option<&'a Path>,
    /// The vendors whose directories are searched, or `None` for all vendors. A directory in
    /// `paths` is always searched.
    pub vendors: Option<&'a [String]>,
    /// A directory that contains a file with one of these names belongs to dbgtest, and is skipped.
    pub marker_files: &'a [&'a str],
}

/// The discovered tests.
#[derive(Debug)]
pub struct Suite {
    /// The directory to which test names are relative.
    pub root: PathBuf,
    /// The files that have tests or diagnostics, sorted by name.
    pub files: Vec<Arc<TestFile>>,
    /// Maps each vendor with a directory to whether any directory of that vendor was searched.
    pub vendors: BTreeMap<String, bool>,
}

impl Suite {
    /// Finds, parses and validates tests. A malformed test yields a file with diagnostics. Only a
    /// missing path or an invalid `suite.toml` is an error.
    pub fn discover_tests(
        options: &DiscoveryOptions<'_>,
        environment: &SuiteEnvironment,
    ) -> Result<Self, FileDiagnostic> {
        tracing::info!(paths = ?options.paths, "phase: discover");
        let paths = options
            .paths
            .iter()
            .map(|path| resolve_path(path))
            .collect::<Result<Vec<_>, _>>()?;
        let configured_suite = options
            .configured_suite
            .and_then(|suite| suite.canonicalize().ok());
        let mut suite_files = SuiteFileCache::default();
        let root = find_common_root(&paths, configured_suite.as_deref(), &mut suite_files);
        let mut walker = DirectoryWalker {
            options: *options,
            environment,
            root: &root,
            loader: TestLoader::new(environment),
            suite_files,
            files: BTreeMap::new(),
            vendors: BTreeMap::new(),
        };
        for path in &paths {
            walker.visit_path(path)?;
        }
        let (plain_sources, mut files): (Vec<_>, Vec<_>) = std::mem::take(&mut walker.files)
            .into_values()
            .partition(TestFile::is_plain_source);
        let vendors = std::mem::take(&mut walker.vendors);

        if environment.audits_sources {
            // A source that another file builds is a part of that file's program.
            let is_program = |file: &TestFile| !walker.loader.is_used_source(&file.source.path);
            files.extend(plain_sources.into_iter().filter(is_program));
            for file in &mut files {
                convert_to_audit(file, environment);
            }
        } else {
            for mut file in walker.find_unused_sources(plain_sources, &files, &paths) {
                file.diagnostics = vec![create_unused_source_error(&file, environment)];
                files.push(file);
            }
        }
        files.sort_by(|left, right| left.name.cmp(&right.name));
        Ok(Self {
            root,
            files: files.into_iter().map(Arc::new).collect(),
            vendors,
        })
    }

    /// Returns the machine-independent name of each test variant.
    pub(crate) fn list_variant_names(&self) -> Vec<String> {
        self.files
            .iter()
            .flat_map(Variant::list_all)
            .map(|variant| variant.format_name())
            .collect()
    }
}

/// Returns the absolute form of `path`. Symbolic links to directories are resolved, and a symbolic
/// link to a test keeps the link's name.
fn resolve_path(path: &Path) -> Result<PathBuf, FileDiagnostic> {
    let convert_error = |error| {
        FileDiagnostic::new(format!("cannot open {}: {error}", path.display()))
            .with_help("specify test files, or directories of test files")
    };
    let canonical_path = path.canonicalize().map_err(convert_error)?;
    if !canonical_path.is_dir()
        && let Some(directory) = path.parent()
        && let Some(file_name) = path.file_name()
    {
        let directory = Path::new(".")
            .join(directory)
            .canonicalize()
            .map_err(convert_error)?;
        return Ok(directory.join(file_name));
    }
    Ok(canonical_path)
}

fn create_unused_source_error(file: &TestFile, environment: &SuiteEnvironment) -> FileDiagnostic {
    let comment_prefix = match Language::find_by_source(&environment.languages, &file.source.path) {
        Some(language) => &language.comment_prefix,
        None => "//",
    };
    let help = format!(
        "add a `{comment_prefix} dbgtest:` block, name the file in a test's `source`, or add the file to `ignore` in {SUITE_FILE}"
    );
    file.source
        .create_diagnostic(0..0, "the file contains no test")
        .with_help(help)
}

struct DirectoryWalker<'a> {
    options: DiscoveryOptions<'a>,
    environment: &'a SuiteEnvironment,
    root: &'a Path,
    loader: TestLoader<'a>,
    suite_files: SuiteFileCache,
    files: BTreeMap<PathBuf, TestFile>,
    vendors: BTreeMap<String, bool>,
}

impl DirectoryWalker<'_> {
    /// Returns the elements of `plain_sources` that no test uses. If `test_files` is empty, the
    /// result also contains each source in `requested_paths`.
    fn find_unused_sources(
        mut self,
        mut plain_sources: Vec<TestFile>,
        test_files: &[TestFile],
        requested_paths: &[PathBuf],
    ) -> Vec<TestFile> {
        // The sources of a malformed test are unknown, so every token counts as a source name.
        // Otherwise one syntax error would cause several diagnostics.
        let mut tokens = HashSet::new();
        for file in test_files
            .iter()
            .filter(|file| !file.diagnostics.is_empty())
        {
            tokens.extend(
                file.source
                    .text
                    .split([' ', '\t', '\r', '\n', '/', '"', ','])
                    .map(OsStr::new),
            );
        }
        let is_used = |file: &TestFile, loader: &TestLoader<'_>| {
            let path = &file.source.path;
            tokens.contains(path.file_name().unwrap_or_default()) || loader.is_used_source(path)
        };
        let is_requested = |file: &TestFile| requested_paths.contains(&file.source.path);
        if plain_sources
            .iter()
            .any(|file| !is_used(file, &self.loader) && !is_requested(file))
        {
            // The test that uses the source may be in a directory that was not selected.
            self.options.vendors = None;
            let _ = self.visit_path(self.root);
        }
        plain_sources.retain(|file| {
            !is_used(file, &self.loader) || (is_requested(file) && test_files.is_empty())
        });
        plain_sources
    }

    fn visit_path(&mut self, path: &Path) -> Result<(), FileDiagnostic> {
        let directories: Vec<_> = path
            .ancestors()
            .filter(|ancestor| ancestor.starts_with(self.root) && ancestor.is_dir())
            .collect();
        let mut config = DirectoryConfig::from_environment(self.environment);
        for directory in directories.into_iter().rev() {
            config = config.load_subdirectory(directory, &mut self.suite_files)?;
        }
        if let Some(vendor) = &config.vendor {
            self.vendors.insert(vendor.clone(), true);
        }
        if path.is_dir() {
            return self.visit_directory(path, config);
        }
        if !self.loader.has_test_extension(path) {
            let mut extensions: Vec<_> = self
                .environment
                .languages
                .iter()
                .flat_map(|language| &language.extensions)
                .map(String::as_str)
                .collect();
            extensions.push(SCRIPT_EXTENSION);
            let help = format!("a test's name ends in .{}", extensions.join(", ."));
            return Err(FileDiagnostic::new(format!(
                "{} is not a test",
                format_relative_path(path)
            ))
            .with_help(help));
        }
        self.load_file(path, config);
        Ok(())
    }

    fn visit_directory(
        &mut self,
        directory: &Path,
        config: Arc<DirectoryConfig>,
    ) -> Result<(), FileDiagnostic> {
        let mut config_stack = vec![config];
        let mut entries = WalkDir::new(directory)
            .min_depth(1)
            .follow_links(true)
            .into_iter();
        while let Some(entry) = entries.next() {
            let (path, depth) = match &entry {
                Ok(entry) => (entry.path(), entry.depth()),
                Err(error) => (error.path().unwrap_or(directory), error.depth().max(1)),
            };
            config_stack.truncate(depth);
            let config = Arc::clone(&config_stack[config_stack.len() - 1]);
            let is_hidden = path
                .file_name()
                .unwrap_or_default()
                .as_encoded_bytes()
                .starts_with(b".");
            let is_included = !is_hidden && !config.is_ignored(path);
            match &entry {
                Ok(entry) if entry.file_type().is_dir() => {
                    if is_included
                        && let Some(inner_config) = self.enter_directory(path, &config)?
                    {
                        config_stack.push(inner_config);
                    } else {
                        entries.skip_current_dir();
                    }
                }
                _ if !is_included => {}
                _ if self.loader.has_test_extension(path) => self.load_file(path, config),
                Ok(_) => {
                    if let Some(diagnostic) = self.loader.find_script_in_header(path) {
                        self.add_invalid_file(path, config, diagnostic);
                    }
                }
                // An unreadable directory or a broken symbolic link must not silently hide tests.
                Err(error)
                    if (path.is_dir() || path.extension().is_none())
                        && error.loop_ancestor().is_none() =>
                {
                    let reason = match error.io_error() {
                        Some(io_error) => io_error.to_string(),
                        None => error.to_string(),
                    };
                    let message = format!(
                        "cannot search for tests in {}: {reason}",
                        format_relative_path(path)
                    );
                    let help = format!(
                        "fix the link or the permissions, or add the path to `ignore` in {SUITE_FILE}"
                    );
                    self.add_invalid_file(
                        path,
                        config,
                        FileDiagnostic::new(message).with_help(help),
                    );
                }
                Err(_) => {}
            }
        }
        Ok(())
    }

    /// Returns the settings of `directory`, or `None` if `directory` is skipped.
    fn enter_directory(
        &mut self,
        directory: &Path,
        parent_config: &Arc<DirectoryConfig>,
    ) -> Result<Option<Arc<DirectoryConfig>>, FileDiagnostic> {
        if self
            .options
            .marker_files
            .iter()
            .any(|name| directory.join(name).exists())
        {
            return Ok(None);
        }
        let config = parent_config.load_subdirectory(directory, &mut self.suite_files)?;
        if let Some(vendor) = &config.vendor
            && config.vendor != parent_config.vendor
        {
            let is_selected = self
                .options
                .vendors
                .is_none_or(|names| names.iter().any(|name| name.to_lowercase() == *vendor));
            *self.vendors.entry(vendor.clone()).or_default() |= is_selected;
            if !is_selected {
                return Ok(None);
            }
        }
        Ok(Some(config))
    }

    fn load_file(&mut self, path: &Path, config: Arc<DirectoryConfig>) {
        if !self.files.contains_key(path) {
            let file = self
                .loader
                .load_file(self.get_relative_name(path), path, config);
            self.files.insert(path.to_owned(), file);
        }
    }

    fn add_invalid_file(
        &mut self,
        path: &Path,
        config: Arc<DirectoryConfig>,
        diagnostic: FileDiagnostic,
    ) {
        let file =
            TestFile::from_diagnostic(self.get_relative_name(path), path, config, diagnostic);
        self.files.insert(path.to_owned(), file);
    }

    fn get_relative_name(&self, path: &Path) -> String {
        path.strip_prefix(self.root)
            .unwrap_or(path)
            .display()
            .to_string()
    }
}
