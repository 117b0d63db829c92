//! Finds installed debuggers and debug servers. A program is identified by its `--version` output,
//! never by its file name.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use dbgtest_core::cache::Recorder;
use dbgtest_core::deadline::Deadline;
use dbgtest_core::device::DeviceKind;
use dbgtest_core::environment::Environment;
use dbgtest_core::probe::{PROBE_TIMEOUT, ProbeCache};
use dbgtest_core::process::Command;
use dbgtest_core::runner::DebuggerFactory;
use dbgtest_core::tool::ToolUnavailableError;
use dbgtest_core::vendors::{GpuVendor, VENDORS};

use crate::gdb::GdbRunner;
use crate::lldb::LldbRunner;
use crate::named_debugger::{NamedDebugger, split_debugger_name};
use crate::session::CpuBackendFactory;

/// The debug server that a debugger uses.
#[derive(Debug, Clone, Copy)]
pub enum ServerSelection<'a> {
    /// The server that is installed with the debugger.
    Bundled,
    /// The server at the given path.
    Explicit(&'a Path),
    /// dbgtest starts no server, and the debugger uses its native launch mechanism.
    None,
}

/// The factory for a debugger, or the reason that the debugger is unavailable.
pub type DebuggerLookupResult = Result<Arc<dyn DebuggerFactory>, ToolUnavailableError>;

/// The result of the search for the default debuggers of one device.
#[derive(Clone, Default)]
pub struct DefaultDebuggers {
    /// The usable debuggers, at most one of each family.
    pub factories: Vec<Arc<dyn DebuggerFactory>>,
    /// The name and the error of each debugger that is installed and cannot be used.
    pub broken: Vec<(String, ToolUnavailableError)>,
    /// The reasons that a family has no debugger, or that an installed release is not the default.
    pub missing: Vec<ToolUnavailableError>,
}

/// A group of debuggers that share a backend.
struct Family {
    /// A substring of the debugger's `--version` output.
    marker: &'static str,
    /// A substring of the debug server's `--version` output.
    server_marker: &'static str,
    /// Returns the name of the default debugger for a GPU vendor, or for a device without a vendor.
    get_default_name: fn(Option<&GpuVendor>) -> &'static str,
    /// Returns whether the `--version` output reports an unsupported release.
    is_too_old: fn(&str) -> bool,
    create_factory: fn(&Path, ServerSelection<'_>, &DebuggerRegistry) -> DebuggerLookupResult,
}

const FAMILIES: [Family; 2] = [
    Family {
        marker: "GNU gdb ",
        server_marker: "GNU gdbserver",
        get_default_name: |vendor| match vendor {
            Some(vendor) => vendor.gdb_name,
            None => "gdb",
        },
        is_too_old: crate::gdb::is_too_old,
        create_factory: |path, server, registry| {
            Ok(Arc::new(
                GdbRunner::probe(
                    path,
                    server,
                    &registry.launcher,
                    &registry.environment,
                    &registry.probe_cache,
                )?
                .with_cpu_backend(registry.cpu_backend_factory),
            ))
        },
    },
    Family {
        marker: "lldb version ",
        server_marker: "p[latform]",
        get_default_name: |_| "lldb",
        is_too_old: crate::lldb::is_too_old,
        create_factory: |path, server, registry| {
            Ok(Arc::new(
                LldbRunner::probe(
                    path,
                    server,
                    &registry.launcher,
                    &registry.environment,
                    &registry.probe_cache,
                )?
                .with_cpu_backend(registry.cpu_backend_factory),
            ))
        },
    },
];

/// Substrings of the `--version` output of `lldb-dap` and `lldb-mi`. The output of both front ends
/// also contains a debugger's marker.
const FRONT_END_MARKERS: [&str; 2] = ["liblldb: lldb version", "MI stub on top of LLDB"];

/// The kind of a program, according to the program's `--version` output.
enum ProgramKind {
    Debugger(&'static Family),
    Server(&'static Family),
    FrontEnd,
}

impl ProgramKind {
    fn from_banner(banner: &str) -> Option<Self> {
        if FRONT_END_MARKERS
            .iter()
            .any(|marker| banner.contains(marker))
        {
            return Some(Self::FrontEnd);
        }
        if let Some(family) = FAMILIES
            .iter()
            .find(|family| banner.contains(family.server_marker))
        {
            return Some(Self::Server(family));
        }
        FAMILIES
            .iter()
            .find(|family| banner.contains(family.marker))
            .map(Self::Debugger)
    }
}

/// The installed debuggers. Each debugger has one factory, so all cases share one process pool.
pub struct DebuggerRegistry {
    environment: Environment,
    probe_cache: ProbeCache,
    server: Option<String>,
    launcher: Vec<String>,
    cpu_backend_factory: Option<CpuBackendFactory>,
    factories: Mutex<HashMap<PathBuf, Arc<OnceLock<DebuggerLookupResult>>>>,
}

impl DebuggerRegistry {
    /// Creates a registry. `server` is a program, `none` or `default`. `launcher` is a wrapper
    /// command for each debugger, and may be empty.
    pub fn new(
        environment: &Environment,
        probe_cache: &ProbeCache,
        server: Option<&str>,
        launcher: &[String],
    ) -> Self {
        Self {
            environment: environment.clone(),
            probe_cache: probe_cache.clone(),
            server: match server {
                None | Some("default") => None,
                Some(name) => Some(name.to_owned()),
            },
            launcher: launcher.to_vec(),
            cpu_backend_factory: None,
            factories: Mutex::default(),
        }
    }

    /// Sets the factory of the GPU backend for sessions on the CPU device. Without a factory,
    /// opening such a session fails.
    #[must_use]
    pub fn with_cpu_backend(self, cpu_backend_factory: CpuBackendFactory) -> Self {
        Self {
            cpu_backend_factory: Some(cpu_backend_factory),
            ..self
        }
    }

    /// Returns the name of every debugger that is the default for some device.
    pub fn list_default_names() -> Vec<&'static str> {
        let mut names = Vec::new();
        for vendor in VENDORS.map(Some).into_iter().chain([None]) {
            for family in &FAMILIES {
                names.push((family.get_default_name)(vendor));
            }
        }
        names
    }

    /// Returns the versioned features of each supported debugger. A vendor's fork also has the
    /// feature of the debugger that the fork is based on.
    pub fn list_feature_sets() -> Vec<Vec<&'static str>> {
        let mut feature_sets = Vec::new();
        for family in &FAMILIES {
            let base_name = (family.get_default_name)(None);
            feature_sets.push(vec![base_name]);
            for vendor in VENDORS {
                let name = (family.get_default_name)(Some(vendor));
                if name != base_name {
                    feature_sets.push(vec![base_name, name]);
                }
            }
        }
        feature_sets
    }

    /// Returns the debugger with the path or name `name`. `lldb` also matches `lldb-22`.
    /// `NAME=PATH` returns the debugger at `PATH`, renamed to `NAME`.
    pub fn find_debugger(&self, name: &str) -> DebuggerLookupResult {
        match split_debugger_name(name, Path::new("")) {
            Some((new_name, path)) => {
                let debugger = self.find_program(path)?;
                Ok(Arc::new(NamedDebugger::new(new_name, debugger)))
            }
            None => self.find_program(name),
        }
    }

    fn find_program(&self, name: &str) -> DebuggerLookupResult {
        let Some(path) = self.find_candidates(name).into_iter().next() else {
            return Err(ToolUnavailableError::new(
                format!("the debugger `{name}` was not found"),
                "install the debugger, or specify its path",
            ));
        };
        let (family, _) = self.identify_debugger(&path)?;
        self.get_or_create_factory(family, &path)
    }

    /// Searches for the default debugger of each family for `device`.
    pub fn find_defaults(&self, device: &DeviceKind) -> DefaultDebuggers {
        let vendor = if let DeviceKind::Gpu(arch) = device {
            arch.get_vendor_descriptor()
        } else {
            None
        };
        let mut defaults = DefaultDebuggers::default();
        std::thread::scope(|scope| {
            let search_threads = FAMILIES
                .each_ref()
                .map(|family| scope.spawn(move || self.find_default(family, vendor)));
            for search_thread in search_threads {
                let family_defaults = search_thread
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                defaults.factories.extend(family_defaults.factories);
                defaults.broken.extend(family_defaults.broken);
                defaults.missing.extend(family_defaults.missing);
            }
        });
        defaults
    }

    /// Probes the first candidate of `family` that is a supported release. If the probe fails, no
    /// other candidate is tried.
    fn find_default(&self, family: &Family, vendor: Option<&GpuVendor>) -> DefaultDebuggers {
        let name = (family.get_default_name)(vendor);
        let mut defaults = DefaultDebuggers::default();
        let mut version_error: Option<ToolUnavailableError> = None;
        for path in self.find_candidates(name) {
            let error = match self.get_or_create_factory(family, &path) {
                Ok(factory) => {
                    if let Some(version_error) = version_error {
                        let help = format!("{} is tested instead", path.display());
                        defaults
                            .missing
                            .push(ToolUnavailableError::new(version_error.cause, help));
                    }
                    defaults.factories.push(factory);
                    return defaults;
                }
                Err(error) => error,
            };
            let error = match self.identify_debugger(&path) {
                Ok((_, banner)) if (family.is_too_old)(&banner) => {
                    version_error.get_or_insert(error);
                    continue;
                }
                Ok(_) => error,
                Err(identification_error) => {
                    ToolUnavailableError::new(identification_error.cause, "repair the installation")
                }
            };
            let help = format!(
                "{}; or select the debuggers to test with --debugger",
                error.help
            );
            defaults.broken.push((
                name.to_owned(),
                ToolUnavailableError::new(error.cause, help),
            ));
            return defaults;
        }
        let help = "install the debugger, or select another with --debugger";
        let error = version_error
            .unwrap_or_else(|| ToolUnavailableError::new(format!("{name} was not found"), help));
        match self.find_explicit_server() {
            Ok(Some((server_family, server))) if server_family.marker == family.marker => {
                let cause = format!(
                    "the debug server {} cannot be tested: {}",
                    server.display(),
                    error.cause
                );
                defaults.broken.push((
                    name.to_owned(),
                    ToolUnavailableError::new(cause, error.help),
                ));
            }
            _ => defaults.missing.push(error),
        }
        defaults
    }

    /// Fails if the server that the user specified is not a working debug server.
    pub fn check_server(&self) -> Result<(), ToolUnavailableError> {
        self.find_explicit_server().map(drop)
    }

    /// Returns the paths of the installed programs that match `name`, in order of preference.
    fn find_candidates(&self, name: &str) -> Vec<PathBuf> {
        let mut paths = self.environment.find_versions(name);
        if name.contains('/') {
            return paths;
        }
        let sdk_directories = ["ROCM_PATH", "CUDA_HOME"]
            .iter()
            .filter_map(|variable| self.environment.get_non_empty(variable))
            .map(Path::new)
            .chain(["/opt/rocm", "/usr/local/cuda"].map(Path::new));
        for directory in sdk_directories {
            paths.extend(
                self.environment
                    .find_installed_program(directory.join("bin").join(name)),
            );
        }
        paths
    }

    fn get_or_create_factory(&self, family: &Family, path: &Path) -> DebuggerLookupResult {
        let mut factories = self
            .factories
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let cache_entry = Arc::clone(factories.entry(path.to_owned()).or_default());
        drop(factories);
        let create_factory = || {
            let explicit_server = self.find_explicit_server()?;
            let server = match &explicit_server {
                Some((server_family, server_path)) if server_family.marker == family.marker => {
                    ServerSelection::Explicit(server_path)
                }
                _ if self.server.as_deref() == Some("none") => ServerSelection::None,
                // A server of another family does not affect `family`.
                _ => ServerSelection::Bundled,
            };
            (family.create_factory)(path, server, self)
        };
        cache_entry.get_or_init(create_factory).clone()
    }

    /// Returns the family and path of the server that the user specified, if any.
    fn find_explicit_server(
        &self,
    ) -> Result<Option<(&'static Family, PathBuf)>, ToolUnavailableError> {
        let name = match self.server.as_deref() {
            None | Some("none") => return Ok(None),
            Some(name) => name,
        };
        let help = "pass the path of a gdbserver or an lldb-server, or `none`, to --debug-server";
        let Some(path) = self.environment.find_program(name) else {
            let cause = format!("the debug server `{name}` was not found");
            return Err(ToolUnavailableError::new(cause, help));
        };
        let cause = match self.identify_program(&path, &[]) {
            Ok((ProgramKind::Server(family), _)) => return Ok(Some((family, path))),
            Ok(_) => format!("{} is not a debug server", path.display()),
            Err(output) => format!("{} is not a working debug server: {output}", path.display()),
        };
        Err(ToolUnavailableError::new(cause, help))
    }

    /// Returns the family of the debugger at `path` and its output for `--version`.
    fn identify_debugger(
        &self,
        path: &Path,
    ) -> Result<(&'static Family, String), ToolUnavailableError> {
        let (description, help) = match self.identify_program(path, &self.launcher) {
            Ok((ProgramKind::Debugger(family), banner)) => return Ok((family, banner)),
            Ok((ProgramKind::Server(_), _)) => (
                "is a debug server, not a debugger".to_owned(),
                "pass the path to --debug-server, and pass `gdb` or `lldb` to --debugger",
            ),
            Ok((ProgramKind::FrontEnd, _)) => (
                "is a DAP or MI front end of LLDB, which is not supported".to_owned(),
                "pass the `lldb` program of the same build to --debugger",
            ),
            Err(output) => (
                format!("is not a working GDB or LLDB: {output}"),
                "pass a working `gdb` or `lldb` program to --debugger",
            ),
        };
        Err(ToolUnavailableError::new(
            format!("{} {description}", path.display()),
            help,
        ))
    }

    /// Returns the kind and the `--version` output of the program at `path`. The error quotes
    /// unrecognized output.
    fn identify_program(
        &self,
        path: &Path,
        launcher: &[String],
    ) -> Result<(ProgramKind, String), String> {
        // LLDB initializes Python even for `--version`, which the user's environment can break.
        let command = crate::lldb::create_isolated_command(path, launcher, &self.environment);
        let format_error = |output: &str| format!("`--version` printed `{output}`");
        let output = query_version_banner(&command, &self.probe_cache, |banner| {
            ProgramKind::from_banner(banner).is_some()
        })
        .map_err(|output| format_error(&output))?;
        match ProgramKind::from_banner(&output) {
            Some(kind) => Ok((kind, output)),
            None => Err(format_error(&output)),
        }
    }
}

/// Returns the `--version` output of `command` if the output satisfies `is_expected`. Otherwise the
/// error is the beginning of the output's first line.
pub(crate) fn query_version_banner(
    command: &Command,
    probe_cache: &ProbeCache,
    is_expected: impl Fn(&str) -> bool,
) -> Result<String, String> {
    let validate_output = |output: String| {
        if is_expected(&output) {
            return Ok(output);
        }
        let first_line = output.trim().lines().next().unwrap_or_default();
        Err(first_line.chars().take(200).collect())
    };
    let run_command = |args: &[&str], recorder: &Recorder| {
        let output = command
            .clone()
            .args(args)
            .env("LC_ALL", "C")
            .with_recorder(recorder)
            .run(&Deadline::after(PROBE_TIMEOUT))
            .map_err(|error| error.to_string())?;
        validate_output(output.stdout + &output.stderr)
    };
    // Without `--nx`, GDB executes an init file even for `--version`.
    let query_version = |recorder: &Recorder| {
        run_command(&["--version", "--nx"], recorder)
            .or_else(|_| run_command(&["--version"], recorder))
    };
    let cache_key = format!("version {:?} {:?}", command.program(), command.arguments());
    validate_output(probe_cache.get_or_compute(&cache_key, query_version)?)
}
