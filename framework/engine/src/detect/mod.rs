//! The detection phase: queries the host for everything that planning needs.
//!
//! Only the tools and aspects that the given tests use are probed. The results are plain data, so
//! the planner needs no access to the host.

mod aspects;
mod program;
mod target;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use dbgtest_core::device::{Device, DeviceKind};
use dbgtest_core::event::Stage;
use dbgtest_core::features::Features;
use dbgtest_core::runner::DebuggerFactory;
use dbgtest_core::tool::ToolUnavailableError;
use dbgtest_script::Body;

pub use self::aspects::AspectProber;
pub use self::program::{ProgramResolver, UserFlags};
pub use self::target::TargetConfig;
use crate::build::Program;
use crate::host::DeviceSelection;
use crate::outcome::Outcome;
use crate::suite::{ProgramOrigin, TestFile, Variant};

/// The detection results for a test file. A malformed file has no variants.
pub struct DetectedFile<'a> {
    pub(crate) file: &'a Arc<TestFile>,
    pub(crate) variants: Vec<DetectedVariant<'a>>,
}

/// The detection results for a test in one language.
pub(crate) struct DetectedVariant<'a> {
    pub variant: Variant<'a>,
    /// The build with the native toolchains, if the variant has a case without a debugger.
    pub native_build: Option<DetectedBuild>,
    /// Whether each GPU language of the variant has a native compiler.
    pub has_native_toolchains: bool,
    /// The host features that the variant's conditions reference.
    pub host_features: Features,
    /// The devices of the live cases, or the outcome that replaces the live cases.
    pub devices: Result<Vec<DetectedDevice>, Box<Outcome>>,
}

/// The toolchains of a variant for one device.
pub(crate) struct DetectedBuild {
    /// The program, or the outcome for a missing compiler.
    pub program: Result<Program, Box<Outcome>>,
    /// An error that takes precedence over the skip conditions, such as an unusable compiler.
    pub precondition: Result<(), Box<Outcome>>,
}

impl DetectedBuild {
    /// Returns the features of the main source's compiler.
    pub fn get_compiler_features(&self) -> Features {
        match &self.program {
            Ok(program) => program.get_compiler_features(),
            Err(_) => Features::default(),
        }
    }
}

/// The detection results for a variant on one device.
pub(crate) struct DetectedDevice {
    pub device: Arc<dyn Device>,
    pub broken_debuggers: Vec<(String, ToolUnavailableError)>,
    pub debugging: Result<DetectedDebuggerSetup, ToolUnavailableError>,
}

/// The detection results for a variant on a device that has a usable debugger.
pub(crate) struct DetectedDebuggerSetup {
    pub debuggers: Vec<Arc<dyn DebuggerFactory>>,
    pub build: DetectedBuild,
    /// The referenced aspects that the device has. Probe errors are in `build.precondition`.
    pub aspects: Features,
}

/// Runs the detection phase.
pub struct Detector<'a> {
    /// Resolves toolchains and architectures.
    pub resolver: ProgramResolver<'a>,
    /// Runs the aspect probes.
    pub prober: &'a AspectProber,
    /// The features that the known-failure file references, which are detected for every test.
    pub extra_features: &'a BTreeSet<String>,
    /// Whether the run only builds programs.
    pub build_only: bool,
}

impl Detector<'_> {
    /// Detects the tools, devices and aspects that the tests in `files` use.
    pub fn detect_files<'f>(&self, files: &'f [Arc<TestFile>]) -> Vec<DetectedFile<'f>> {
        tracing::info!(file_count = files.len(), "phase: detect");
        self.prefetch_tools(files);
        let mut detected_files = Vec::new();
        for file in files {
            let variants = Variant::list_all(file)
                .into_iter()
                .map(|variant| self.detect_variant(variant))
                .collect();
            detected_files.push(DetectedFile { file, variants });
        }
        detected_files
    }

    /// Probes the compilers and the default debuggers in parallel. The host caches the results.
    fn prefetch_tools(&self, files: &[Arc<TestFile>]) {
        let resolver = self.resolver;
        let mut languages = HashSet::new();
        let mut has_live_test = false;
        for variant in files.iter().flat_map(Variant::list_all) {
            languages.extend(variant.list_all_sources().map(|source| source.language));
            has_live_test |= !matches!(variant.loaded_test.test.body, Body::Static(_));
        }
        std::thread::scope(|scope| {
            for language in languages {
                scope.spawn(move || {
                    if let Ok(toolchain) = resolver.host.find_toolchain(language, None) {
                        resolver.select_archs(&*toolchain, None, &[]);
                    }
                });
            }
            if has_live_test && !self.build_only {
                let _ = resolver.host.find_debuggers(&DeviceKind::None);
            }
        });
    }

    fn detect_variant<'f>(&self, variant: Variant<'f>) -> DetectedVariant<'f> {
        let host = self.resolver.host;
        let gpu_languages = variant.list_gpu_languages(self.resolver.environment);
        let has_native_toolchains = gpu_languages
            .iter()
            .all(|language| host.has_feature(&format!("lang.{language}")));
        let is_static = matches!(variant.loaded_test.test.body, Body::Static(_));

        let mut host_features = Features::default();
        let mut aspect_names = Vec::new();
        for name in variant
            .list_referenced_features()
            .chain(self.extra_features.iter().map(String::as_str))
        {
            if variant.file.directory_config.aspects.contains_key(name) {
                aspect_names.push(name);
            } else if host.has_feature(name) {
                host_features = host_features.with_feature(name);
            }
        }
        let devices = if is_static {
            Ok(Vec::new())
        } else {
            self.detect_devices(&variant, &aspect_names)
        };
        let audits = variant.loaded_test.test.body.list_audits();
        let has_device_code = has_native_toolchains
            && audits.iter().all(|audit| !audit.function.value.is_empty())
            && !gpu_languages.is_empty()
            && variant.loaded_test.prebuilt.is_none();
        let mut native_build = None;
        if self.build_only || is_static || has_device_code {
            native_build = Some(DetectedBuild {
                program: self.resolver.resolve_program(&variant, None),
                precondition: self.resolver.check_toolchains(&variant, None),
            });
        }
        DetectedVariant {
            variant,
            native_build,
            has_native_toolchains,
            host_features,
            devices,
        }
    }

    fn detect_devices(
        &self,
        variant: &Variant<'_>,
        aspect_names: &[&str],
    ) -> Result<Vec<DetectedDevice>, Box<Outcome>> {
        let host = self.resolver.host;
        let languages = variant.list_kernel_languages(self.resolver.environment);
        let devices = match host.select_devices(&languages) {
            DeviceSelection::Devices(devices) => devices,
            DeviceSelection::Excluded(reason) => return Err(Box::new(Outcome::skip(reason))),
            DeviceSelection::Unusable(error) => {
                return Err(Box::new(Outcome::from_unavailable_tool(
                    Stage::Target,
                    &error,
                )));
            }
        };
        // Only a program that dbgtest builds can run on the CPU device.
        let prebuilt = variant.loaded_test.prebuilt.as_ref();
        if prebuilt.is_some_and(|program| program.origin != ProgramOrigin::Artifact)
            && let Some(language) = languages.last()
            && !devices
                .iter()
                .any(|device| matches!(device.kind(), DeviceKind::Gpu(_)))
        {
            return Err(Box::new(Outcome::skip(format!(
                "the prebuilt program requires a GPU that runs {language}, and this run has none"
            ))));
        }
        let mut detected_devices = Vec::new();
        for device in &devices {
            // Every device except the CPU device uses the native build.
            if self.build_only && *device.kind() != DeviceKind::Cpu {
                continue;
            }
            let debugging = host.find_debuggers(device.kind()).map(|debuggers| {
                let mut build = DetectedBuild {
                    program: self.resolver.resolve_program(variant, Some(&**device)),
                    precondition: self.resolver.check_device(variant, &**device, &devices),
                };
                let mut aspects = Features::default();
                if build.precondition.is_ok() {
                    let probes = &variant.file.directory_config.aspects;
                    match self.prober.detect_aspects(
                        self.resolver,
                        aspect_names,
                        probes,
                        &**device,
                        languages.first().copied(),
                    ) {
                        Ok(features) => aspects = features,
                        Err(outcome) => build.precondition = Err(outcome),
                    }
                }
                DetectedDebuggerSetup {
                    debuggers,
                    build,
                    aspects,
                }
            });
            detected_devices.push(DetectedDevice {
                device: Arc::clone(device),
                broken_debuggers: host.list_broken_debuggers(device.kind()),
                debugging,
            });
        }
        Ok(detected_devices)
    }
}
