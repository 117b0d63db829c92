//! Loads and validates the configuration without probing any tool, and discovers the tests.
//! `dbgtest check` uses only this module.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use dbgtest_core::environment::Environment;
use dbgtest_core::probe::ProbeCache;
use dbgtest_core::vendors::{GpuVendor, VENDORS};
use dbgtest_engine::condition::{ASPECT_PREFIX, list_aspects, parse_condition};
use dbgtest_engine::diagnostic::{FileDiagnostic, format_relative_path, suggest_name};
use dbgtest_engine::known_failures::KnownFailures;
use dbgtest_engine::suite::{
    DEFAULT_SUITE, DiscoveryOptions, Suite, SuiteEnvironment, digest_sources,
};
use dbgtest_runners::registry::DebuggerRegistry;
use dbgtest_script::Condition;
use dbgtest_script::FeatureCatalog;
use dbgtest_toolchains::COMPILER_FEATURE_SETS;
use dbgtest_toolchains::Toolchains;

use crate::cache_directory::{CACHE_TAG, CacheDirectory};
use crate::embedded::{self, EmbeddedDirectory};
use crate::logging::init_logging;
use crate::platform;
use crate::settings::Settings;

/// The files that mark an output directory and a cache, which are not part of a suite.
const MARKER_FILES: &[&str] = &[dbgtest_report::MANIFEST_FILE, CACHE_TAG];

/// The settings, and the languages, features, requirements and known failures that the settings
/// declare.
pub struct Project {
    pub settings: Settings,
    pub cache: CacheDirectory,
    pub probe_cache: ProbeCache,
    pub environment: SuiteEnvironment,
    /// The conditions of `--require`.
    pub requirements: Vec<Condition>,
    /// The probe of each built-in aspect, and of the suite's aspects if a requirement uses any.
    pub aspects: BTreeMap<String, PathBuf>,
    pub known_failures: KnownFailures,
    pub smoke_test_directory: PathBuf,
}

impl Project {
    /// Validates `settings`. Also returns the defined toolchains, which have not been probed.
    pub fn load_settings(
        settings: Settings,
        process_environment: &Environment,
    ) -> Result<(Self, Toolchains), FileDiagnostic> {
        init_logging(process_environment)?;
        let options = &settings.options;
        let cache = CacheDirectory::open(
            options.cache.as_deref(),
            options.no_cache,
            process_environment,
        )?;
        let probe_cache = ProbeCache::new(cache.open_store(process_environment).into());
        let mut toolchains = Toolchains::new(process_environment.clone(), probe_cache.clone());
        if let Some(file) = &settings.config_file {
            for (name, definition) in &file.languages {
                toolchains
                    .define_language(name.get_ref(), definition.clone())
                    .map_err(|error| {
                        file.source
                            .create_diagnostic(name.span(), error.cause)
                            .with_help(error.help)
                    })?;
            }
        }

        let probe_directory = extract_files(&embedded::PROBES, &cache.work_directory)?;
        let mut aspects = BTreeMap::new();
        for name in ["fp64", "managed_memory"] {
            aspects.insert(
                format!("{ASPECT_PREFIX}{name}"),
                probe_directory.join(format!("aspects/{name}.hip")),
            );
        }
        let environment = SuiteEnvironment {
            audits_sources: false,
            languages: toolchains.list_languages(),
            features: platform::list_declared_features(),
            catalog: FeatureCatalog {
                debuggers: DebuggerRegistry::list_feature_sets(),
                compilers: COMPILER_FEATURE_SETS.map(Vec::from).into(),
                vendors: VENDORS.map(GpuVendor::clone).into(),
            },
            aspects: aspects.clone(),
        };
        validate_flag_languages(&settings, &environment)?;
        let known_failures = match &options.known_failures {
            Some(path) => KnownFailures::read_file(path, &environment)?,
            None => KnownFailures::default(),
        };
        let mut project = Self {
            settings,
            cache,
            probe_cache,
            environment,
            requirements: Vec::new(),
            aspects,
            known_failures,
            smoke_test_directory: probe_directory.join("health"),
        };
        project.parse_requirements()?;
        Ok((project, toolchains))
    }

    /// Returns whether a condition of `--require` names the CPU device.
    pub fn requires_cpu_device(&self) -> bool {
        self.requirements
            .iter()
            .flat_map(Condition::get_feature_names)
            .any(|name| name == "device.cpu")
    }

    /// Parses `--require`. A requirement concerns the host and not the selected tests, so the
    /// aspects come from the default suite.
    fn parse_requirements(&mut self) -> Result<(), FileDiagnostic> {
        let conditions = &self.settings.options.require;
        let origin = self.settings.get_origin("require");
        let mut registry = self.environment.create_feature_registry();
        let mut suite_aspects: Vec<_> = conditions
            .iter()
            .flat_map(|text| list_aspects(text))
            .collect();
        suite_aspects.retain(|name| !self.aspects.contains_key(name));
        if !suite_aspects.is_empty() {
            let suite = self.discover_tests(&[], &[])?;
            for (name, probe_path) in suite
                .files
                .iter()
                .flat_map(|file| &file.directory_config.aspects)
            {
                match self.aspects.get(name) {
                    None => {
                        registry.features.push(name.clone());
                        self.aspects.insert(name.clone(), probe_path.clone());
                    }
                    Some(other_path)
                        if other_path != probe_path && suite_aspects.contains(name) =>
                    {
                        let message = format!(
                            "{origin}: `{name}` has two probes, {} and {}",
                            format_relative_path(other_path),
                            format_relative_path(probe_path)
                        );
                        return Err(FileDiagnostic::new(message)
                            .with_help("give each aspect a unique name"));
                    }
                    Some(_) => {}
                }
            }
        }
        for text in conditions {
            let condition = parse_condition(text, &registry).map_err(|mut diagnostic| {
                diagnostic.message = format!("{origin}: in `{text}`: {}", diagnostic.message);
                FileDiagnostic {
                    diagnostic,
                    location: None,
                }
            })?;
            self.requirements.push(condition);
        }
        Ok(())
    }

    /// Discovers the tests in `paths`, or in the default suite if `paths` is empty. Without
    /// `--gpu-type`, a non-empty `compiler_vendors` selects the vendor directories.
    pub fn discover_tests(
        &self,
        paths: &[PathBuf],
        compiler_vendors: &[String],
    ) -> Result<Suite, FileDiagnostic> {
        let configured_suite = self.settings.find_suite_directory();
        let gpu_types = &self.settings.options.gpu_type;
        let vendors = [gpu_types.as_slice(), compiler_vendors]
            .into_iter()
            .find(|vendors| !vendors.is_empty());
        let search_paths = |paths: &[PathBuf], configured_suite: Option<&Path>| {
            Suite::discover_tests(
                &DiscoveryOptions {
                    paths,
                    configured_suite,
                    vendors,
                    marker_files: MARKER_FILES,
                },
                &self.environment,
            )
        };
        let search_default_suite = || {
            let mut directory = PathBuf::from(DEFAULT_SUITE);
            if !directory.is_dir() {
                directory = extract_files(&embedded::SUITE, &self.cache.work_directory)?;
            }
            search_paths(&[directory], None)
        };
        let mut suite = match (paths, &configured_suite) {
            ([], None) => search_default_suite()?,
            ([], Some(directory)) => {
                let suite = search_paths(std::slice::from_ref(directory), Some(directory))?;
                // A configuration may contain only settings, for a suite in another directory.
                let is_explicit =
                    self.settings.options.suite.is_some() || directory.ends_with(DEFAULT_SUITE);
                if suite.files.is_empty() && suite.vendors.is_empty() && !is_explicit {
                    search_default_suite()?
                } else {
                    suite
                }
            }
            _ => search_paths(paths, configured_suite.as_deref())?,
        };
        self.validate_gpu_types(&suite)?;
        self.known_failures.validate_entries(&suite)?;
        if !self.settings.options.update {
            dbgtest_engine::update::reject_placeholders(&mut suite);
        }
        Ok(suite)
    }

    fn validate_gpu_types(&self, suite: &Suite) -> Result<(), FileDiagnostic> {
        for name in &self.settings.options.gpu_type {
            if suite.vendors.contains_key(&name.to_lowercase()) || suite.root.join(name).is_dir() {
                continue;
            }
            let help = if suite.vendors.is_empty() {
                format!("create a directory whose suite.toml contains `vendor = \"{name}\"`")
            } else {
                suggest_name(name, suite.vendors.keys().map(String::as_str))
            };
            let message = format!(
                "{}: the suite has no vendor `{name}`",
                self.settings.get_origin("gpu-type")
            );
            return Err(FileDiagnostic::new(message).with_help(help));
        }
        Ok(())
    }

    /// Returns a digest of the files of `suite`.
    pub fn digest_sources(&self, suite: &Suite) -> String {
        digest_sources(suite, &self.environment.languages, MARKER_FILES)
    }
}

/// Rejects an unknown language in `--compile-flags LANG:FLAGS`.
fn validate_flag_languages(
    settings: &Settings,
    environment: &SuiteEnvironment,
) -> Result<(), FileDiagnostic> {
    let language_names: Vec<_> = environment
        .languages
        .iter()
        .map(|language| language.name.as_str())
        .collect();
    for (language, _) in &settings.options.compile_flags {
        if let Some(name) = language
            && !language_names.contains(&name.as_str())
        {
            let message = format!(
                "{}: `{name}` is not a language",
                settings.get_origin("compile-flags")
            );
            return Err(FileDiagnostic::new(message).with_help(suggest_name(name, language_names)));
        }
    }
    Ok(())
}

fn extract_files(
    directory: &EmbeddedDirectory,
    cache_directory: &Path,
) -> Result<PathBuf, FileDiagnostic> {
    directory.extract_files(cache_directory).map_err(|error| {
        FileDiagnostic::new(format!(
            "cannot write to the cache, {}: {error}",
            cache_directory.display()
        ))
        .with_help("specify another directory with --cache")
    })
}
