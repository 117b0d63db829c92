//! Detects the local host's toolchains, debuggers and devices, as selected by the options.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use dbgtest_core::arch::Arch;
use dbgtest_core::device::{Device, DeviceKind};
use dbgtest_core::environment::Environment;
use dbgtest_core::probe::ProbeCache;
use dbgtest_core::runner::{Capability, DebuggerFactory};
use dbgtest_core::tool::ToolUnavailableError;
use dbgtest_core::toolchain::Toolchain;
use dbgtest_engine::diagnostic::FileDiagnostic;
use dbgtest_engine::host::{DeviceSelection, HostEnvironment};
use dbgtest_runners::devices::{CpuDevice, GpuDetection, NoDevice, Vendor};
use dbgtest_runners::registry::{DebuggerRegistry, DefaultDebuggers};
use dbgtest_toolchains::{FindError, Toolchains};

use crate::named_tools::{find_launcher, register_compilers, validate_compiler_archs};
use crate::options::{ArchChoice, DeviceChoice, Options};
use crate::platform;
use crate::reference_tools::ReferenceTools;

type ToolResult<T> = Result<T, ToolUnavailableError>;
type ToolCache<K, T> = Mutex<HashMap<K, ToolResult<T>>>;

/// The host on which dbgtest runs.
pub struct LocalHost {
    options: Options,
    environment: Environment,
    /// The arguments of `--launcher`.
    pub launcher: Vec<String>,
    /// The directory for the CPU device's headers.
    header_directory: PathBuf,
    pub toolchains: Toolchains,
    /// The vendors of the `--gpu-cc` compilers.
    pub gpu_cc_vendors: Vec<String>,
    archs: Vec<Arch>,
    platform_features: Vec<String>,
    debuggers: DebuggerRegistry,
    references: ReferenceTools,
    named_debuggers: Vec<Arc<dyn DebuggerFactory>>,
    gpus: Vec<(Vendor, OnceLock<GpuDetection>)>,
    /// The default debuggers, by device name.
    default_debuggers: Mutex<HashMap<String, DefaultDebuggers>>,
    /// The CPU device's toolchains, by language and wave size.
    cpu_toolchains: ToolCache<(String, u32), Arc<dyn Toolchain>>,
}

impl LocalHost {
    /// Probes the tools that `options` names, and fails if such a tool is missing. Other tools are
    /// probed on first use.
    pub fn new(
        options: &Options,
        mut toolchains: Toolchains,
        environment: &Environment,
        probe_cache: &ProbeCache,
        header_directory: PathBuf,
    ) -> Result<Self, FileDiagnostic> {
        let launcher = find_launcher(options, environment)?;
        let debuggers = DebuggerRegistry::new(
            environment,
            probe_cache,
            options.debug_server.as_deref(),
            &launcher,
        )
        .with_cpu_backend(dbgtest_cpu_device::create_backend);
        debuggers.check_server()?;
        let (gpu_compilers, named_debuggers) = std::thread::scope(|scope| {
            let runners = scope.spawn(|| {
                options
                    .debugger
                    .iter()
                    .map(|name| debuggers.find_debugger(name))
                    .collect::<ToolResult<Vec<_>>>()
            });
            (
                register_compilers(&mut toolchains, options),
                runners
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            )
        });
        let mut named_debuggers = named_debuggers?;
        let mut seen_paths = HashSet::new();
        named_debuggers.retain(|runner| {
            let path = runner.tool().path.canonicalize().ok();
            seen_paths.insert((runner.name().to_owned(), path))
        });
        let gpu_compilers = gpu_compilers?;
        let mut host = Self {
            options: options.clone(),
            environment: environment.clone(),
            launcher,
            header_directory,
            toolchains,
            gpu_cc_vendors: gpu_compilers
                .iter()
                .filter_map(|compiler| compiler.get_default_vendor().map(String::from))
                .collect(),
            archs: Vec::new(),
            platform_features: platform::detect_features(),
            references: ReferenceTools::new(options, environment, probe_cache)?,
            debuggers,
            named_debuggers,
            gpus: Vendor::ALL.map(|vendor| (vendor, OnceLock::new())).into(),
            default_debuggers: Mutex::default(),
            cpu_toolchains: Mutex::default(),
        };
        host.archs = host.resolve_archs()?;
        validate_compiler_archs(&gpu_compilers, &host.archs)?;
        Ok(host)
    }

    /// Returns the default debuggers for `device`. The result is empty with `--debugger`.
    pub fn find_default_debuggers(&self, device: &DeviceKind) -> DefaultDebuggers {
        if !self.named_debuggers.is_empty() {
            return DefaultDebuggers::default();
        }
        let mut by_device = self
            .default_debuggers
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        by_device
            .entry(device.name().to_owned())
            .or_insert_with(|| self.debuggers.find_defaults(device))
            .clone()
    }

    /// Returns the errors of the broken, then the missing, default debuggers for `device`.
    fn list_debugger_errors(&self, device: &DeviceKind) -> Vec<ToolUnavailableError> {
        let DefaultDebuggers {
            broken, missing, ..
        } = self.find_default_debuggers(device);
        broken
            .into_iter()
            .map(|(_, error)| error)
            .chain(missing)
            .collect()
    }

    /// Returns the name and the GPUs of each vendor.
    pub fn list_vendor_gpus(&self) -> impl Iterator<Item = (&'static str, &GpuDetection)> {
        self.gpus
            .iter()
            .map(|(vendor, _)| (vendor.name, self.get_vendor_gpus(vendor.name)))
    }

    fn get_vendor_gpus(&self, name: &str) -> &GpuDetection {
        match self.gpus.iter().find(|(vendor, _)| vendor.name == name) {
            Some((vendor, gpus)) => gpus.get_or_init(|| self.detect_gpus(*vendor)),
            None => &GpuDetection::Absent,
        }
    }

    fn detect_gpus(&self, vendor: Vendor) -> GpuDetection {
        let gpus = vendor.detect_gpus(&self.environment, &self.launcher);
        if let GpuDetection::Usable(pools) = &gpus {
            for pool in pools {
                pool.set_wait_listener(Box::new(dbgtest_report::print_notice));
            }
        }
        gpus
    }

    fn list_native_archs(&self, vendor: &str) -> Vec<Arch> {
        let GpuDetection::Usable(pools) = self.get_vendor_gpus(vendor) else {
            return Vec::new();
        };
        pools
            .iter()
            .filter_map(|pool| {
                if let DeviceKind::Gpu(arch) = pool.kind() {
                    Some(arch.clone())
                } else {
                    None
                }
            })
            .collect()
    }

    fn list_configured_archs(&self) -> impl Iterator<Item = &Arch> {
        self.options.all_archs.iter().flat_map(|list| &list.0)
    }

    fn resolve_archs(&self) -> Result<Vec<Arch>, FileDiagnostic> {
        let mut archs = Vec::new();
        for choice in &self.options.gpu_arch {
            let mut selected_archs = Vec::new();
            match choice {
                ArchChoice::List(list) => selected_archs.extend_from_slice(&list.0),
                ArchChoice::Native => {
                    for vendor in Vendor::ALL {
                        selected_archs.extend(self.list_native_archs(vendor.name));
                    }
                    if selected_archs.is_empty() {
                        let message =
                            "`--gpu-arch native` requires a usable GPU, but none was detected";
                        return Err(FileDiagnostic::new(message)
                            .with_help("name an architecture, such as gfx90a or sm_90"));
                    }
                }
                ArchChoice::All => {
                    selected_archs.extend(self.list_configured_archs().cloned());
                    if selected_archs.is_empty() {
                        let message =
                            "`--gpu-arch all` expands to the list in `all-archs`, which is not set";
                        let help = "add `all-archs = [\"gfx90a\", \"sm_90\"]` to dbgtest.toml, or name the architectures";
                        return Err(FileDiagnostic::new(message).with_help(help));
                    }
                }
            }
            for arch in selected_archs {
                if !archs.contains(&arch) {
                    archs.push(arch);
                }
            }
        }
        Ok(archs)
    }

    /// Returns the GPUs of the first vendor that the toolchains of all `languages` target.
    fn find_compatible_gpus(&self, languages: &[&str]) -> &GpuDetection {
        let targets_vendor =
            |language: &str, vendor: &str| match self.toolchains.find_toolchain(language) {
                Ok(toolchain) => {
                    let is_native = toolchain.get_default_vendor() == Some(vendor);
                    let is_requested = self.archs.iter().any(|arch| {
                        arch.vendor() == Some(vendor) && toolchain.supports_vendor_of(arch)
                    });
                    is_native || is_requested
                }
                Err(_) => self.toolchains.get_default_vendor(language) == Some(vendor),
            };
        for (vendor, gpus) in self.list_vendor_gpus() {
            if !matches!(gpus, GpuDetection::Absent)
                && languages
                    .iter()
                    .all(|language| targets_vendor(language, vendor))
            {
                return gpus;
            }
        }
        &GpuDetection::Absent
    }

    /// Fails if no debugger supports `gpu`. Otherwise every GPU test would be skipped, and the run
    /// would pass.
    fn check_gpu_debuggers(&self, gpu: &DeviceKind) -> ToolResult<()> {
        let mut unsupported_reasons = Vec::new();
        for debugger in self.find_debuggers(gpu)? {
            match debugger.get_unsupported_reason(Capability::Gpu, gpu) {
                Some(reason) => unsupported_reasons.push(reason),
                None => return Ok(()),
            }
        }
        let mut reasons: Vec<_> = self
            .list_debugger_errors(gpu)
            .into_iter()
            .map(|error| error.cause)
            .collect();
        reasons.extend(unsupported_reasons);
        let cause = format!(
            "no available debugger can debug the {} GPU: {}",
            gpu.name(),
            reasons.join("; ")
        );
        Err(ToolUnavailableError::new(
            cause,
            "install the GPU vendor's debugger, or name a debugger with --debugger",
        ))
    }

    /// Returns the wave size for `language`, if `device` is a CPU device that supports `language`.
    fn get_cpu_wave_size(&self, language: &str, device: Option<&dyn Device>) -> Option<u32> {
        let device = device?;
        if *device.kind() != DeviceKind::Cpu {
            return None;
        }
        dbgtest_cpu_device::get_default_wave_size(language)?;
        Some(device.get_features().get_version("wave_size")?.major())
    }
}

impl HostEnvironment for LocalHost {
    fn has_feature(&self, feature: &str) -> bool {
        match feature.strip_prefix("lang.") {
            // A broken compiler counts as present, so that tests report an error, not a skip.
            Some(language) => !matches!(
                self.toolchains.find_toolchain(language),
                Err(FindError::NotInstalled(_))
            ),
            None => self.platform_features.iter().any(|name| name == feature),
        }
    }

    fn find_toolchain(
        &self,
        language: &str,
        device: Option<&dyn Device>,
    ) -> ToolResult<Arc<dyn Toolchain>> {
        let Some(wave_size) = self.get_cpu_wave_size(language, device) else {
            return self
                .toolchains
                .find_toolchain(language)
                .map_err(FindError::into_inner);
        };
        let probe_toolchain = || {
            dbgtest_cpu_device::create_toolchain(
                &self.toolchains,
                language,
                wave_size,
                &self.header_directory,
            )
            .map_err(FindError::into_inner)
        };
        let mut cpu_toolchains = self
            .cpu_toolchains
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        cpu_toolchains
            .entry((language.to_owned(), wave_size))
            .or_insert_with(probe_toolchain)
            .clone()
    }

    fn is_toolchain_broken(&self, language: &str, device: Option<&dyn Device>) -> bool {
        // The C++ compiler builds for the CPU device.
        let language = if self.get_cpu_wave_size(language, device).is_some() {
            "cpp"
        } else {
            language
        };
        matches!(
            self.toolchains.find_toolchain(language),
            Err(FindError::Unusable(_))
        )
    }

    fn get_requested_archs(&self) -> &[Arch] {
        &self.archs
    }

    fn get_default_archs(&self, toolchain: &dyn Toolchain) -> Vec<Arch> {
        let mut candidates = match toolchain.get_default_vendor() {
            Some(vendor) => self.list_native_archs(vendor),
            None => Vec::new(),
        };
        candidates.extend(
            self.list_configured_archs()
                .filter(|arch| arch.vendor() == toolchain.get_default_vendor())
                .cloned(),
        );
        candidates
            .into_iter()
            .find(|arch| toolchain.supports_arch(arch))
            .or_else(|| toolchain.get_default_arch())
            .into_iter()
            .collect()
    }

    fn select_devices(&self, languages: &[&str]) -> DeviceSelection {
        let choice = self.options.device;
        if languages.is_empty() || choice == DeviceChoice::None {
            return DeviceSelection::Devices(vec![Arc::new(NoDevice)]);
        }
        let create_unusable_selection = |error: &ToolUnavailableError| {
            let help = format!("{}; or pass `--device cpu`", error.help);
            DeviceSelection::Unusable(ToolUnavailableError::new(&error.cause, help))
        };
        let gpus = if choice == DeviceChoice::Cpu {
            &GpuDetection::Absent
        } else {
            self.find_compatible_gpus(languages)
        };
        match gpus {
            GpuDetection::Usable(pools) => {
                for pool in pools {
                    if let Err(error) = self.check_gpu_debuggers(pool.kind()) {
                        return create_unusable_selection(&error);
                    }
                }
                DeviceSelection::Devices(pools.iter().map(|pool| Arc::clone(pool) as _).collect())
            }
            GpuDetection::Unusable(error) => create_unusable_selection(error),
            GpuDetection::Absent if choice == DeviceChoice::Gpu => {
                DeviceSelection::Excluded(format!(
                    "`--device gpu` was given, and no GPU runs {}",
                    languages.join(" with ")
                ))
            }
            GpuDetection::Absent => {
                let device = create_cpu_device(languages, self.options.cpu_wave_size);
                DeviceSelection::Devices(vec![device.unwrap_or_else(|| Arc::new(NoDevice))])
            }
        }
    }

    fn find_debuggers(&self, device: &DeviceKind) -> ToolResult<Vec<Arc<dyn DebuggerFactory>>> {
        if !self.named_debuggers.is_empty() {
            return Ok(self.named_debuggers.clone());
        }
        let runners = self.find_default_debuggers(device).factories;
        if !runners.is_empty() {
            return Ok(runners);
        }
        let errors = self.list_debugger_errors(device);
        let causes: Vec<_> = errors.iter().map(|error| error.cause.as_str()).collect();
        let help = match errors.first() {
            Some(error) => error.help.as_str(),
            None => "",
        };
        Err(ToolUnavailableError::new(
            format!("no debugger can be used: {}", causes.join(", and ")),
            help,
        ))
    }

    fn list_broken_debuggers(&self, device: &DeviceKind) -> Vec<(String, ToolUnavailableError)> {
        self.find_default_debuggers(device).broken
    }

    fn find_reference_debugger(
        &self,
        subject: &dyn DebuggerFactory,
        uses_gpu: bool,
    ) -> ToolResult<Arc<dyn DebuggerFactory>> {
        // A launcher may be what provides the GPU.
        let registry = uses_gpu.then_some(&self.debuggers);
        self.references.find_debugger(registry, subject)
    }

    fn find_reference_toolchain(&self, subject: &dyn Toolchain) -> Option<Arc<dyn Toolchain>> {
        self.references.find_toolchain(subject)
    }

    fn find_reference_device(
        &self,
        languages: &[&str],
        wave_size: Option<u32>,
    ) -> ToolResult<Arc<dyn Device>> {
        if languages.is_empty() {
            return Ok(Arc::new(NoDevice));
        }
        create_cpu_device(languages, wave_size).ok_or_else(|| {
            let names = languages.join(" with ");
            ToolUnavailableError::new(
                format!("an audit of kernels requires the CPU device, which cannot run {names}"),
                "audit HIP or CUDA kernels, or use `audit host`",
            )
        })
    }

    fn get_min_available(&self) -> Option<f64> {
        self.options.min_available
    }

    fn report_progress(&self, message: &str) {
        dbgtest_report::print_progress(message);
    }
}

/// Returns the CPU device, or `None` if the CPU device does not support all `languages`. The default
/// for `wave_size` is that of the first language.
fn create_cpu_device(languages: &[&str], wave_size: Option<u32>) -> Option<Arc<dyn Device>> {
    let default_sizes: Vec<u32> = languages
        .iter()
        .map(|language| dbgtest_cpu_device::get_default_wave_size(language))
        .collect::<Option<_>>()?;
    Some(Arc::new(CpuDevice {
        wave_size: wave_size.or(default_sizes.first().copied())?,
    }))
}
