//! Runs smoke tests to distinguish a broken debugger or device from a failing test, so that all
//! cases with the same cause report the same error.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use dbgtest_core::cache::Recorder;
use dbgtest_core::deadline::CancellationToken;
use dbgtest_core::device::Lease;
use dbgtest_core::event::{Artifacts, Stage, Verdict};
use dbgtest_core::probe::{PROBE_TIMEOUT, ProbeCache};

use super::session::{Attempt, LiveTest, SessionParams, run_script};
use crate::build::{Builder, Program, Workspace};
use crate::detect::{ProgramResolver, TargetConfig};
use crate::host::DeviceSelection;
use crate::outcome::Outcome;
use crate::suite::{DiscoveryOptions, Suite, Variant};

/// The maximum number of lines of each output stream that a health-check error quotes.
const MAX_QUOTED_LINES: usize = 5;

/// The result of a health check: the attempt that every case reports, or `None` for a pass.
type CachedHealthResult = Arc<OnceLock<Option<Attempt>>>;

/// The result of a smoke test.
pub(super) enum SmokeTestResult {
    Passed,
    /// The value is the reason why the smoke test did not run.
    NotRun(String),
    Failed(Box<Attempt>),
}

/// The dependencies of a [`HealthChecker`].
pub struct HealthConfig<'a> {
    /// Resolves the toolchains of the smoke tests.
    pub resolver: ProgramResolver<'a>,
    /// Builds the smoke tests.
    pub builder: &'a Builder,
    /// Caches, across runs, which debuggers have passed on which GPUs.
    pub probe_cache: &'a ProbeCache,
    /// The directory that contains a host test and a kernel test.
    pub smoke_test_directory: PathBuf,
    /// The default timeout of a case.
    pub case_timeout: Duration,
    /// Aborts a running smoke test.
    pub cancellation: &'a CancellationToken,
}

/// Runs tests that pass with every working debugger and device.
pub struct HealthChecker<'a> {
    config: HealthConfig<'a>,
    results: Mutex<HashMap<String, CachedHealthResult>>,
}

impl<'a> HealthChecker<'a> {
    /// Creates a checker. The smoke tests are loaded and built on demand.
    pub fn new(config: HealthConfig<'a>) -> Self {
        Self {
            config,
            results: Mutex::default(),
        }
    }

    /// Runs the smoke test of `target`, and describes the result for `dbgtest doctor`.
    pub fn describe_health(&self, target: &TargetConfig) -> String {
        let deadline = self
            .config
            .cancellation
            .create_deadline(self.config.case_timeout);
        let result = match target.device.acquire_lease(&deadline) {
            Ok(mut lease) => self.run_smoke_test(target, &mut *lease),
            Err(error) => SmokeTestResult::NotRun(error.to_string()),
        };
        match result {
            SmokeTestResult::Passed => "works".into(),
            SmokeTestResult::NotRun(reason) => format!("not tried: {reason}"),
            SmokeTestResult::Failed(attempt) => {
                let mut lines = vec![attempt.outcome.format_message()];
                lines.extend(attempt.outcome.format_notes());
                lines.join("\n")
            }
        }
    }

    /// Returns the failure of an earlier health check of `target` in this run.
    pub(super) fn get_cached_failure(
        &self,
        target: &TargetConfig,
        lease: &dyn Lease,
    ) -> Option<Attempt> {
        self.get_result_slot(&format_cache_key(target, lease))
            .get()?
            .clone()
    }

    /// Checks `target` once per run and GPU, and returns the failure. With `use_disk_cache`, a pass
    /// remains valid until the debugger or the device changes.
    pub(super) fn check_health(
        &self,
        target: &TargetConfig,
        lease: &mut dyn Lease,
        use_disk_cache: bool,
    ) -> Option<Attempt> {
        let key = format_cache_key(target, lease);
        let slot = self.get_result_slot(&key);
        let failure = slot.get_or_init(|| {
            let probe_cache = if use_disk_cache {
                self.config.probe_cache.clone()
            } else {
                ProbeCache::default()
            };
            // The cache stores only `Ok` values.
            let result = probe_cache.get_or_compute(&key, |recorder: &Recorder| {
                match self.run_smoke_test(target, lease) {
                    SmokeTestResult::Passed => {
                        recorder.add_input(&target.debugger.tool().path);
                        if let Some(server) = target.debugger.server() {
                            recorder.add_input(&server.path);
                        }
                        Ok(())
                    }
                    result => Err(result),
                }
            });
            let Err(SmokeTestResult::Failed(mut attempt)) = result else {
                return None;
            };
            // The defect may be specific to this GPU. The last GPU stays in the pool, so that the
            // remaining cases report a defect of the debugger.
            if let Some(gpu_name) = lease.disable_unless_last() {
                attempt.outcome = attempt.outcome.with_note(
                    "device",
                    format!("{gpu_name} was removed from the device pool"),
                );
            }
            Some(*attempt)
        });
        failure.clone()
    }

    /// Checks `target` again, because a GPU or a debugger can break after a pass.
    pub(super) fn recheck_health(
        &self,
        target: &TargetConfig,
        lease: &mut dyn Lease,
    ) -> Option<Attempt> {
        self.lock_results().remove(&format_cache_key(target, lease));
        self.check_health(target, lease, false)
    }

    /// Runs the first smoke test that `target` supports.
    pub(super) fn run_smoke_test(
        &self,
        target: &TargetConfig,
        lease: &mut dyn Lease,
    ) -> SmokeTestResult {
        let config = &self.config;
        tracing::debug!(
            debugger = target.debugger.name(),
            device = target.device.kind().name(),
            "health check"
        );
        let options = DiscoveryOptions {
            paths: std::slice::from_ref(&config.smoke_test_directory),
            configured_suite: None,
            vendors: None,
            marker_files: &[],
        };
        let files = match Suite::discover_tests(&options, config.resolver.environment) {
            Ok(suite) => suite.files,
            Err(error) => return SmokeTestResult::NotRun(error.to_string()),
        };
        for variant in files.iter().flat_map(Variant::list_all) {
            let Some(program) = self.resolve_program(&variant, target) else {
                continue;
            };
            // A compiler error is not a debugger defect, and each case reports the error.
            let workspace = match Workspace::create(
                config.builder,
                &program,
                variant.loaded_test,
                &mut String::new(),
            ) {
                Ok(workspace) => workspace,
                Err(failure) => {
                    return SmokeTestResult::NotRun(failure.format_message());
                }
            };
            let features = target.extend_features(program.get_compiler_features());
            let test = LiveTest {
                additional_env: &[],
                loaded_test: variant.loaded_test,
                test_directory: variant.file.get_directory(),
                workspace: &workspace,
                features: &features,
                target,
            };
            let timeout = PROBE_TIMEOUT.min(config.case_timeout.saturating_mul(4));
            let params = SessionParams {
                requires_new_debugger: true,
                allows_reuse: false,
                deadline: config.cancellation.create_deadline(timeout),
            };
            let attempt = run_script(test, &params, lease, || {});
            if attempt.outcome.verdict == Verdict::Pass {
                return SmokeTestResult::Passed;
            }
            return SmokeTestResult::Failed(Box::new(create_health_error(target, attempt)));
        }
        SmokeTestResult::NotRun(
            "the smoke test has no compiler, or the debugger does not support this device".into(),
        )
    }

    /// Returns the program of `variant`, or `None` if `variant` cannot run on `target`.
    fn resolve_program(&self, variant: &Variant<'_>, target: &TargetConfig) -> Option<Program> {
        let resolver = self.config.resolver;
        let languages = variant.list_kernel_languages(resolver.environment);
        let DeviceSelection::Devices(devices) = resolver.host.select_devices(&languages) else {
            return None;
        };
        if !devices
            .iter()
            .any(|device| device.get_fingerprint() == target.device.get_fingerprint())
        {
            return None;
        }
        resolver
            .check_device(variant, &*target.device, &devices)
            .ok()?;
        target
            .check_capabilities(&variant.loaded_test.test.body)
            .ok()?;
        resolver
            .resolve_program(variant, Some(&*target.device))
            .ok()
    }

    fn get_result_slot(&self, key: &str) -> CachedHealthResult {
        Arc::clone(self.lock_results().entry(key.into()).or_default())
    }

    fn lock_results(&self) -> MutexGuard<'_, HashMap<String, CachedHealthResult>> {
        self.results.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Returns a key that identifies `target` on the single GPU of `lease`.
fn format_cache_key(target: &TargetConfig, lease: &dyn Lease) -> String {
    format!(
        "{:?} under {:?} on {} with {:?}",
        target.debugger.tool(),
        target.debugger.server(),
        target.device.get_fingerprint(),
        lease.get_environment()
    )
}

/// Converts a failed smoke test to the error that each case on `target` reports.
fn create_health_error(target: &TargetConfig, attempt: Attempt) -> Attempt {
    let debugger = target.debugger.name();
    let device = target.device.kind().name();
    let cause = attempt.outcome.format_message();
    let message = format!("{debugger} failed the smoke test (device: {device}): {cause}");
    let stage = match attempt.outcome.stage {
        Some(Stage::Launch) => Stage::Launch,
        _ => Stage::Target,
    };
    let mut outcome = Outcome::new_failure(Verdict::Error, stage, message);
    let transcript = attempt
        .artifacts
        .get_file(Artifacts::TRANSCRIPT)
        .unwrap_or_default();
    let warnings = transcript
        .lines()
        .filter(|line| line.to_lowercase().contains("warning"));
    for line in warnings.take(MAX_QUOTED_LINES) {
        outcome = outcome.with_note(format!("{debugger} output"), line.trim());
    }
    // A smoke test prints only the GPU runtime's errors, such as an outdated driver.
    let output = attempt
        .artifacts
        .get_file(Artifacts::OUTPUT)
        .unwrap_or_default();
    for line in output.lines().take(MAX_QUOTED_LINES) {
        outcome = outcome.with_note("program output", line.trim());
    }
    outcome.notes.extend(attempt.outcome.notes);
    Attempt {
        outcome: outcome.with_help("`dbgtest doctor` shows the tools and devices in use"),
        ..attempt
    }
}
