//! Selects the debugger and the compiler of an audit's reference.

use std::sync::Arc;

use dbgtest_core::device::DeviceKind;
use dbgtest_core::environment::Environment;
use dbgtest_core::probe::ProbeCache;
use dbgtest_core::runner::DebuggerFactory;
use dbgtest_core::tool::ToolUnavailableError;
use dbgtest_core::toolchain::Toolchain;
use dbgtest_runners::registry::DebuggerRegistry;
use dbgtest_toolchains::Toolchains;

use crate::options::Options;

/// The tools of reference runs, which are independent of the tools under test.
pub struct ReferenceTools {
    /// The value of `--reference-debugger`.
    debugger_name: Option<String>,
    /// The debuggers without the launcher and the debug server that the options name.
    debuggers: DebuggerRegistry,
    /// The toolchains without the compilers that the options name.
    default_toolchains: Toolchains,
}

impl ReferenceTools {
    /// Probes the debugger of `--reference-debugger`. Other tools are probed on first use.
    pub fn new(
        options: &Options,
        environment: &Environment,
        probe_cache: &ProbeCache,
    ) -> Result<Self, ToolUnavailableError> {
        let server = options
            .debug_server
            .as_deref()
            .filter(|name| *name == "none");
        let debuggers = DebuggerRegistry::new(environment, probe_cache, server, &[])
            .with_cpu_backend(dbgtest_cpu_device::create_backend);
        if let Some(name) = &options.reference_debugger {
            debuggers.find_debugger(name)?;
        }
        Ok(Self {
            debugger_name: options.reference_debugger.clone(),
            debuggers,
            default_toolchains: Toolchains::new(environment.clone(), probe_cache.clone()),
        })
    }

    /// Returns the named debugger, or else a default debugger of another family than `subject`.
    /// `registry` replaces the registry that has no launcher.
    pub fn find_debugger(
        &self,
        registry: Option<&DebuggerRegistry>,
        subject: &dyn DebuggerFactory,
    ) -> Result<Arc<dyn DebuggerFactory>, ToolUnavailableError> {
        let registry = registry.unwrap_or(&self.debuggers);
        if let Some(name) = &self.debugger_name {
            return registry.find_debugger(name);
        }
        let defaults = registry.find_defaults(&DeviceKind::None);
        // The first feature of a set names the family.
        let feature_sets = DebuggerRegistry::list_feature_sets();
        let find_family = |debugger: &dyn DebuggerFactory| {
            let features = debugger.get_features();
            let mut families = feature_sets.iter().map(|feature_set| feature_set[0]);
            families.find(|family| features.has(family))
        };
        for debugger in &defaults.factories {
            if find_family(&**debugger) != find_family(subject) {
                return Ok(Arc::clone(debugger));
            }
        }
        let mut cause = format!(
            "an audit of {} requires a reference debugger of another family",
            subject.name()
        );
        let broken_errors = defaults.broken.iter().map(|(_, error)| error);
        for error in broken_errors.chain(&defaults.missing) {
            cause += &format!("; {}", error.cause);
        }
        let help = "install both GDB and LLDB, or name a debugger with --reference-debugger";
        Err(ToolUnavailableError::new(cause, help))
    }

    /// Returns the default C or C++ compiler, if that compiler has the family of `subject`. Families
    /// differ in unspecified behaviour, such as the order in which arguments are evaluated.
    pub fn find_toolchain(&self, subject: &dyn Toolchain) -> Option<Arc<dyn Toolchain>> {
        let language = subject.language();
        if !["c", "cpp"].contains(&language) {
            return None;
        }
        let toolchain = self.default_toolchains.find_toolchain(language).ok()?;
        let is_shared =
            |family| toolchain.get_features().has(family) && subject.get_features().has(family);
        ["gcc", "clang"]
            .into_iter()
            .any(is_shared)
            .then_some(toolchain)
    }
}
