//! Derives the reference's debugger, device and program from the subject's.

use std::path::Path;
use std::sync::LazyLock;

use dbgtest_core::device::DeviceKind;
use dbgtest_core::event::{Stage, Verdict};
use dbgtest_core::stop::TargetKind;
use regex::Regex;

use crate::build::{CompileUnit, Program, SetupStep};
use crate::detect::TargetConfig;
use crate::host::HostEnvironment;
use crate::outcome::Outcome;

/// Matches an optimisation level, also inside a flag such as `-Xcompiler=-O2`.
static LEVEL_PATTERN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(^|[=,])-O(\d?|s|z|g|fast)($|,)").expect("a valid pattern"));

/// The prefixes of the flags that optimise, or that change the debug info or the float results.
const SUBJECT_FLAG_PREFIXES: [&str; 9] = [
    "--use_fast_math",
    "-fdebug-",
    "-ffast-math",
    "-ffile-prefix-map",
    "-flto",
    "-fomit-frame-pointer",
    "-funsafe-math",
    "-g",
    "-use_fast_math",
];

/// A program with the debugger and the device that run the program.
#[derive(Clone)]
pub(crate) struct Configuration {
    pub program: Program,
    pub target: TargetConfig,
}

impl Configuration {
    /// Returns the reference for `side` of this subject. If the second element exists, that element
    /// replaces a first element that does not build.
    pub(super) fn list_references(
        &self,
        side: TargetKind,
        host: &dyn HostEnvironment,
    ) -> Result<Vec<Self>, Box<Outcome>> {
        if self.program.units.is_empty() {
            let message = "an audit builds its reference from source, but the program is prebuilt";
            let outcome = Outcome::new_failure(Verdict::Error, Stage::Build, message);
            return Err(outcome.with_help("replace `program` with `source`").into());
        }
        let has_gpu = matches!(self.target.device.kind(), DeviceKind::Gpu(_));
        let mut reference = self.clone();
        reference.target.debugger = host
            .find_reference_debugger(&*self.target.debugger, has_gpu && side == TargetKind::Host)
            .map_err(|error| Outcome::from_unavailable_tool(Stage::Debugger, &error))?;
        for unit in reference.iter_units() {
            unit.flags = convert_flags(&unit.flags);
        }
        let link_flags = &mut reference.program.link_flags;
        *link_flags = convert_flags(link_flags);
        link_flags.retain(|flag| !["-s", "-Wl,-s", "-Wl,--strip-all"].contains(&flag.as_str()));
        if has_gpu {
            reference.replace_gpu(side, host)?;
        }
        // A defect of the compiler under test must not be in the reference too.
        let mut independent_reference = reference.clone();
        for unit in independent_reference.iter_units() {
            if let Some(toolchain) = host.find_reference_toolchain(&*unit.toolchain) {
                unit.toolchain = toolchain;
            }
        }
        let mut references = vec![independent_reference, reference];
        references.dedup_by(|left, right| left.is_same_as(right));
        references.retain(|reference| !reference.is_same_as(self));
        if references.is_empty() {
            let message = format!(
                "the subject is the same configuration as its reference ({}), so the audit could \
                 find no difference",
                self.format_description()
            );
            let help = "name another debugger with --reference-debugger, or audit another device, \
                        compiler or optimisation level";
            let outcome = Outcome::new_failure(Verdict::Error, Stage::Debugger, message);
            return Err(outcome.with_help(help).into());
        }
        Ok(references)
    }

    /// Makes the debugger independent of the GPU. Kernels are audited on the CPU device. Host code is
    /// audited with the GPU, whose properties the host code may read.
    fn replace_gpu(
        &mut self,
        side: TargetKind,
        host: &dyn HostEnvironment,
    ) -> Result<(), Box<Outcome>> {
        let features = self.target.device.get_features();
        let wave_size = features.get_version("wave_size").map(|size| size.major());
        let mut languages = Vec::new();
        for unit in self.program.list_units() {
            if side == TargetKind::Gpu && !unit.archs.is_empty() {
                languages.push(unit.toolchain.language());
            }
        }
        let convert_error = |error| Outcome::from_unavailable_tool(Stage::Target, &error);
        let device = host
            .find_reference_device(&languages, wave_size)
            .map_err(convert_error)?;
        for unit in self.iter_units().filter(|_| side == TargetKind::Gpu) {
            unit.toolchain = host
                .find_toolchain(unit.toolchain.language(), Some(&*device))
                .map_err(convert_error)?;
            unit.archs.clear();
        }
        self.target.device = device;
        Ok(())
    }

    fn iter_units(&mut self) -> impl Iterator<Item = &mut CompileUnit> {
        let steps = self.program.setup_steps.iter_mut();
        let artifact_units = steps.filter_map(|step| match step {
            SetupStep::Build(artifact) => Some(&mut artifact.unit),
            SetupStep::Prepare(_) => None,
        });
        self.program.units.iter_mut().chain(artifact_units)
    }

    fn is_same_as(&self, other: &Self) -> bool {
        let resolve_path = |path: &Path| path.canonicalize().unwrap_or(path.to_owned());
        let get_key = |configuration: &Self| {
            let mut units = Vec::new();
            for unit in configuration.program.list_units() {
                let compiler = resolve_path(&unit.toolchain.tool().path);
                units.push((compiler, unit.flags.clone(), unit.archs.clone()));
            }
            let debugger = &configuration.target.debugger;
            let server = debugger.server().map(|server| resolve_path(&server.path));
            let tools = (resolve_path(&debugger.tool().path), server);
            (tools, units, configuration.program.link_flags.clone())
        };
        get_key(self) == get_key(other)
    }

    /// Returns whether the flags of a source request optimisation.
    pub(super) fn is_optimized(&self) -> bool {
        self.program.units.iter().any(|unit| {
            let mut flags = unit.flags.iter().rev();
            let level = flags.find_map(|flag| LEVEL_PATTERN.captures(flag));
            level.is_some_and(|level| &level[2] != "0")
        })
    }

    /// Describes the debugger, the device and the compiler.
    pub(super) fn format_description(&self) -> String {
        let debugger = self.target.debugger.tool();
        let mut description = format!("{} {}", debugger.name, debugger.version);
        match self.target.device.kind() {
            DeviceKind::None => {}
            DeviceKind::Cpu => description += " on the CPU device",
            DeviceKind::Gpu(arch) => description += &format!(" on {}", arch.chip()),
        }
        if let Some(unit) = self.program.units.first() {
            let compiler = unit.toolchain.tool();
            description += &format!(", built by {} {}", compiler.name, compiler.version);
        }
        description
    }
}

/// Returns the subject's `flags` with every optimisation level replaced by `-O0`, and with `-g` in
/// place of each flag that only the subject gets. The preceding flag may expect an argument.
fn convert_flags(flags: &[String]) -> Vec<String> {
    let mut converted_flags = Vec::new();
    for flag in flags {
        let mut prefixes = SUBJECT_FLAG_PREFIXES.iter();
        if prefixes.any(|prefix| flag.starts_with(prefix)) && !flag.starts_with("-gencode") {
            converted_flags.push("-g".to_owned());
        } else {
            converted_flags.push(LEVEL_PATTERN.replace_all(flag, "${1}-O0${3}").into());
        }
    }
    converted_flags
}

#[cfg(test)]
mod tests {
    #[test]
    fn reference_flags_have_no_optimisation_and_default_debug_info() {
        let flags =
            "-O -Ofast -Xarch_device -O3 -Xcompiler=-Os,-Wall -gdwarf-4 -flto -DX=-Other -I.";
        let flags: Vec<_> = flags.split(' ').map(String::from).collect();
        assert_eq!(
            super::convert_flags(&flags).join(" "),
            "-O0 -O0 -Xarch_device -O0 -Xcompiler=-O0,-Wall -g -g -DX=-Other -I."
        );
    }
}
