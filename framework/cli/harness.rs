//! Connects the settings and the host to the engine's phases, for the commands and the library.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use dbgtest_core::deadline::CancellationToken;
use dbgtest_core::device::{Device, DeviceKind};
use dbgtest_core::diagnostic::Span;
use dbgtest_core::environment::Environment;
use dbgtest_core::event::{FORMAT_VERSION, RunStart, ToolUse};
use dbgtest_core::features::Features;
use dbgtest_core::tool::Tool;
use dbgtest_engine::build::{BuildSettings, Builder};
use dbgtest_engine::detect::{AspectProber, Detector, ProgramResolver, UserFlags};
use dbgtest_engine::diagnostic::FileDiagnostic;
use dbgtest_engine::host::{DeviceSelection, HostEnvironment};
use dbgtest_engine::plan::{Case, CaseKind, PreviousRun, Selection, plan_cases};
use dbgtest_engine::run::{Executor, HealthChecker, HealthConfig, RunOptions};
use dbgtest_engine::suite::TestFile;
use dbgtest_runners::devices::GpuDetection;
use dbgtest_runners::registry::DebuggerRegistry;
use dbgtest_script::SkipCondition;

use crate::error::Error;
use crate::host::LocalHost;
use crate::options::{DeviceChoice, Options};
use crate::project::Project;
use crate::settings::Settings;
use crate::{embedded, platform};

/// The maximum number of cases after `--repeat`, which bounds the memory of a plan.
const MAX_REPEATED_CASES: usize = 1_000_000;

/// The components of a run.
pub struct Harness {
    pub host: LocalHost,
    pub builder: Arc<Builder>,
    pub cancellation: CancellationToken,
    pub run_options: RunOptions,
    user_flags: UserFlags,
    aspect_prober: AspectProber,
    /// Declared last, so that a temporary cache outlives the debuggers that read the cache.
    pub project: Project,
}

/// The selected cases and the first event of a run.
pub struct Plan {
    pub cases: Vec<Case>,
    pub start: RunStart,
}

impl Harness {
    /// Validates `settings`, and probes the tools that `settings` names explicitly.
    pub fn new(settings: Settings, environment: &Environment) -> Result<Self, Error> {
        let (project, toolchains) = Project::load_settings(settings, environment)?;
        let options = &project.settings.options;
        let cache = &project.cache;
        let host = LocalHost::new(
            options,
            toolchains,
            environment,
            &project.probe_cache,
            embedded::get_extraction_directory(&cache.work_directory),
        )
        .map_err(Error::UnusableTool)?;
        let cancellation = CancellationToken::new()?;
        let build_settings = BuildSettings {
            cache_directory: cache.path.clone(),
            work_directory: cache.work_directory.clone(),
            store: project.probe_cache.get_store().clone(),
            max_cache_size: u64::from(options.cache_limit) << 20,
            timeout: options.timeout,
        };
        let builder = Arc::new(Builder::new(build_settings, cancellation.clone()));
        let job_count = match options
            .jobs
            .or_else(|| std::thread::available_parallelism().ok())
        {
            Some(count) => count.get(),
            None => 1,
        };
        Ok(Self {
            run_options: RunOptions {
                job_count,
                timeout: options.timeout,
                retry_count: options.retries,
                isolate: options.isolate,
                fail_fast: options.fail_fast,
                fail_unsupported: project.requires_cpu_device(),
                keep_transcripts: options.keep_transcripts,
                observation_log: Arc::default(),
            },
            user_flags: UserFlags {
                compile: options
                    .compile_flags
                    .iter()
                    .map(|(language, flags)| (language.clone(), flags.0.clone()))
                    .collect(),
                link: options
                    .link_flags
                    .iter()
                    .flat_map(|flags| flags.0.clone())
                    .collect(),
            },
            aspect_prober: AspectProber::new(
                Arc::clone(&builder),
                host.launcher.clone(),
                cancellation.clone(),
            ),
            builder,
            host,
            cancellation,
            project,
        })
    }

    pub fn options(&self) -> &Options {
        &self.project.settings.options
    }

    pub fn create_resolver(&self) -> ProgramResolver<'_> {
        ProgramResolver {
            host: &self.host,
            environment: &self.project.environment,
            user_flags: &self.user_flags,
        }
    }

    pub fn create_health_checker(&self) -> HealthChecker<'_> {
        HealthChecker::new(HealthConfig {
            resolver: self.create_resolver(),
            builder: &self.builder,
            probe_cache: &self.project.probe_cache,
            smoke_test_directory: self.project.smoke_test_directory.clone(),
            case_timeout: self.run_options.timeout,
            cancellation: &self.cancellation,
        })
    }

    pub fn create_executor(&self) -> Executor<'_> {
        Executor::new(
            &self.host,
            &self.builder,
            &self.project.known_failures,
            self.create_health_checker(),
            &self.run_options,
            &self.cancellation,
        )
    }

    /// Runs the detection and planning phases for `files`.
    pub fn plan_files(&self, files: &[Arc<TestFile>]) -> Vec<Case> {
        let build_only = self.options().build_only;
        let detector = Detector {
            resolver: self.create_resolver(),
            prober: &self.aspect_prober,
            extra_features: self.project.known_failures.features(),
            build_only,
        };
        plan_cases(&detector.detect_files(files), build_only)
    }

    /// Discovers, plans and selects the tests in `paths`. `rerun` selects only the cases that
    /// failed or were not executed in that run.
    pub fn plan_paths(
        &self,
        paths: &[PathBuf],
        rerun: Option<&PreviousRun>,
    ) -> Result<Plan, Error> {
        let suite = self
            .project
            .discover_tests(paths, &self.host.gpu_cc_vendors)?;
        let mut cases = self.plan_files(&suite.files);

        let options = self.options();
        let repeat_count = options.repeat.get();
        let selection = Selection {
            filter: options.filter.clone(),
            debugger_names: &DebuggerRegistry::list_default_names(),
            rerun,
            shard: options.shard,
            repeat_count,
        };
        let unfiltered_count = cases.len();
        selection.filter_cases(&mut cases);
        let filtered_out = unfiltered_count - cases.len();
        if repeat_count > 1
            && cases.len().saturating_mul(repeat_count as usize) > MAX_REPEATED_CASES
        {
            let origin = self.project.settings.get_origin("repeat");
            let message = format!(
                "{origin}: the repeated cases exceed the limit of {MAX_REPEATED_CASES} \
                     per run"
            );
            return Err(FileDiagnostic::new(message)
                .with_help("reduce the repeat count or the number of tests")
                .into());
        }
        let shard =
            selection.select_shard(&suite, &mut cases, || self.project.digest_sources(&suite));
        selection.repeat_cases(&mut cases);

        let mut start = RunStart {
            filtered_out,
            shard,
            ..self.create_start_event(&cases)
        };
        let extraction_directory =
            embedded::get_extraction_directory(&self.project.cache.work_directory);
        if paths.is_empty() && suite.root.starts_with(extraction_directory) {
            start.notes.push(
                "using the built-in suite, because no suite was specified or found in the \
                     current directory"
                    .into(),
            );
        }
        for (vendor, is_searched) in &suite.vendors {
            if !is_searched {
                start.notes.push(format!(
                    "the tests of vendor `{vendor}` are omitted; --gpu-type selects vendors"
                ));
            }
        }
        Ok(Plan { cases, start })
    }

    /// Returns the first event of a run of `cases`.
    pub fn create_start_event(&self, cases: &[Case]) -> RunStart {
        let no_debugger_case = cases
            .iter()
            .find(|case| matches!(case.kind, CaseKind::NoDebugger(_)));
        RunStart {
            format: FORMAT_VERSION,
            dbgtest: env!("CARGO_PKG_VERSION").into(),
            start_time: SystemTime::UNIX_EPOCH
                .elapsed()
                .unwrap_or_default()
                .as_secs(),
            platform: platform::get_name(),
            tools: list_tools(cases),
            notes: self.collect_notes(cases).into_iter().collect(),
            case_count: cases.len(),
            allow_flaky: self.run_options.retry_count > 0,
            build_only: self.options().build_only,
            unmet_requirement: no_debugger_case.and_then(|case| case.get_planned_result()?.message),
            ..RunStart::default()
        }
    }

    fn collect_notes(&self, cases: &[Case]) -> BTreeSet<String> {
        let mut notes = BTreeSet::new();
        let units = cases
            .iter()
            .filter_map(Case::get_program)
            .flat_map(|program| program.list_units());
        let languages: HashSet<_> = units.map(|unit| unit.toolchain.language()).collect();
        for language in languages {
            if !self.host.has_feature(&format!("lang.{language}")) {
                notes.insert(format!(
                    "no {language} compiler was found, so no real device code is \
                     checked; specify a compiler with --gpu-cc"
                ));
            }
        }
        for target in cases.iter().filter_map(Case::get_target) {
            if target.debugger.server().is_some() {
                continue;
            }
            let debugger = target.debugger.name();
            notes.insert(match self.options().debug_server.as_deref() {
                None | Some("none" | "default") => {
                    format!("{debugger} launches programs directly, with no debug server")
                }
                Some(server) => format!(
                    "{debugger} launches programs directly, and does not use `--debug-server \
                     {server}`"
                ),
            });
        }
        for error in self.host.find_default_debuggers(&DeviceKind::None).missing {
            notes.insert(error.to_string());
        }
        if self.project.cache.temp_directory.is_some() {
            notes.insert(
                "no cache directory is writable, so builds and replays are deleted after \
                 this run; specify a directory with --cache"
                    .into(),
            );
        }
        if let Some(error) = self.project.probe_cache.get_store().get_tracing_error() {
            notes.insert(format!(
                "builds are not cached, because file access tracing is unavailable ({error})"
            ));
        }
        notes
    }

    /// Fails unless the host satisfies `--device gpu` and each `--require` condition.
    pub fn check_requirements(&self) -> Result<(), FileDiagnostic> {
        let build_only = self.options().build_only;
        if self.options().device == DeviceChoice::Gpu && !build_only {
            self.require_gpu()?;
        }
        for condition in &self.project.requirements {
            let features = self.detect_all_features(&condition.get_feature_names())?;
            let requirement = SkipCondition {
                condition: condition.clone(),
                is_required: true,
                reason: String::new(),
                span: Span::default(),
            };
            let is_unmet = if build_only {
                requirement.should_skip_build(&features, &self.project.environment.catalog)
            } else {
                requirement.should_skip(&features)
            };
            if is_unmet {
                let origin = self.project.settings.get_origin("require");
                let message =
                    format!("this machine does not meet the requirement `{condition}` ({origin})");
                return Err(FileDiagnostic::new(message)
                    .with_help("`dbgtest doctor` lists the machine's features"));
            }
        }
        Ok(())
    }

    fn require_gpu(&self) -> Result<(), FileDiagnostic> {
        let mut diagnostic =
            FileDiagnostic::new("`--device gpu` requires a GPU, but no GPU was detected")
                .with_help("use `--device cpu` to run kernels on the CPU device");
        for (_, gpus) in self.host.list_vendor_gpus() {
            match gpus {
                GpuDetection::Usable(_) => return Ok(()),
                GpuDetection::Unusable(error) => diagnostic = error.clone().into(),
                GpuDetection::Absent => {}
            }
        }
        Err(diagnostic)
    }

    /// Returns the null device, and each device of each GPU language together with that language.
    pub fn list_devices(&self) -> Vec<(Arc<dyn Device>, Option<&str>)> {
        let gpu_languages = self.project.environment.list_gpu_languages().map(Some);
        let mut all_devices = Vec::new();
        for language in std::iter::once(None).chain(gpu_languages) {
            let DeviceSelection::Devices(devices) = self.host.select_devices(language.as_slice())
            else {
                continue;
            };
            for device in devices {
                if language.is_none() || *device.kind() != DeviceKind::None {
                    all_devices.push((device, language));
                }
            }
        }
        all_devices
    }

    /// Returns the aspects among `names` that `device` has, with probes compiled as `gpu_language`.
    pub fn detect_aspects(
        &self,
        names: &[&str],
        device: &dyn Device,
        gpu_language: Option<&str>,
    ) -> Result<Features, FileDiagnostic> {
        self.aspect_prober
            .detect_aspects(
                self.create_resolver(),
                names,
                &self.project.aspects,
                device,
                gpu_language,
            )
            .map_err(|failure| FileDiagnostic::new(failure.format_message()))
    }

    /// Returns the union of the features of all toolchains, debuggers and devices. The result
    /// contains only the aspects and host features that are in `names`.
    fn detect_all_features(&self, names: &[&str]) -> Result<Features, FileDiagnostic> {
        let mut features = Features::default();
        for language in &self.project.environment.languages {
            if let Ok(toolchain) = self.host.find_toolchain(&language.name, None) {
                features = features.with_features(&toolchain.get_features());
            }
        }
        for (device, language) in self.list_devices() {
            features = features.with_features(&device.get_features());
            for debugger in self.host.find_debuggers(device.kind()).unwrap_or_default() {
                features = features.with_features(&debugger.get_features());
            }
            features = features.with_features(&self.detect_aspects(names, &*device, language)?);
        }
        for &name in names {
            if self.host.has_feature(name) {
                features = features.with_feature(name);
            }
        }
        Ok(features)
    }
}

/// Returns the distinct compilers, debuggers and debug servers of `cases`.
fn list_tools(cases: &[Case]) -> Vec<ToolUse> {
    let mut tools = Vec::<ToolUse>::new();
    let mut add_tool = |role: &str, tool: &Tool| {
        if !tools
            .iter()
            .any(|entry| entry.role == role && entry.tool == *tool)
        {
            tools.push(ToolUse {
                role: role.into(),
                tool: tool.clone(),
            });
        }
    };
    for unit in cases
        .iter()
        .filter_map(Case::get_program)
        .flat_map(|program| program.list_units())
    {
        add_tool(unit.toolchain.language(), unit.toolchain.tool());
    }
    for target in cases.iter().filter_map(Case::get_target) {
        add_tool("debugger", target.debugger.tool());
        if let Some(server) = target.debugger.server() {
            add_tool("server", server);
        }
    }
    tools
}
