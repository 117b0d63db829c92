//! Finds and validates the launcher, the compilers and the debuggers that the options name.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use dbgtest_core::arch::Arch;
use dbgtest_core::environment::Environment;
use dbgtest_core::tool::ToolUnavailableError;
use dbgtest_core::toolchain::Toolchain;
use dbgtest_engine::diagnostic::FileDiagnostic;
use dbgtest_runners::named_debugger::split_debugger_name;
use dbgtest_toolchains::{FindError, Toolchains};

use crate::options::Options;

/// Returns the arguments of `--launcher`. The program path is made absolute, because each debugger
/// has a separate working directory.
pub fn find_launcher(
    options: &Options,
    environment: &Environment,
) -> Result<Vec<String>, ToolUnavailableError> {
    let mut arguments = options.launcher.clone().unwrap_or_default().0;
    if let Some(program) = arguments.first_mut() {
        let create_error = || {
            ToolUnavailableError::new(
                format!("the launcher `{program}` was not found"),
                "install the launcher, or specify the launcher's path",
            )
        };
        *program = environment
            .find_program(&*program)
            .ok_or_else(create_error)?
            .display()
            .to_string();
    }
    Ok(arguments)
}

/// Registers and probes each compiler in `options`, and returns the `--gpu-cc` toolchains.
pub fn register_compilers(
    toolchains: &mut Toolchains,
    options: &Options,
) -> Result<Vec<Arc<dyn Toolchain>>, ToolUnavailableError> {
    let mut compilers: Vec<_> = options
        .toolchain
        .iter()
        .map(|(language, path)| (language.as_str(), path))
        .collect();
    for (language, path) in [("c", &options.cc), ("cpp", &options.cxx)] {
        if let Some(path) = path {
            compilers.push((language, path));
        }
    }
    for (language, path) in &compilers {
        toolchains.set_compiler(language, path)?;
    }
    let mut gpu_languages = Vec::new();
    for path in &options.gpu_cc {
        gpu_languages.extend(toolchains.set_gpu_compiler(path)?);
    }
    let probe_toolchain = |language: &str| {
        toolchains
            .find_toolchain(language)
            .map_err(FindError::into_inner)
    };
    for (language, _) in compilers {
        probe_toolchain(language)?;
    }
    gpu_languages
        .iter()
        .map(|language| probe_toolchain(language))
        .collect()
}

/// Fails if every element of `compilers` would ignore all `archs`, and target a default instead.
pub fn validate_compiler_archs(
    compilers: &[Arc<dyn Toolchain>],
    archs: &[Arch],
) -> Result<(), FileDiagnostic> {
    let is_targeted = |arch: &Arch| {
        arch.vendor().is_none()
            || compilers
                .iter()
                .any(|compiler| compiler.supports_vendor_of(arch))
    };
    match archs.first() {
        Some(arch) if !compilers.is_empty() && !archs.iter().any(is_targeted) => {
            let error = FileDiagnostic::new(format!("no `--gpu-cc` compiler builds for {arch}"));
            Err(error.with_help(
                "name an architecture of the compiler's own vendor, or another compiler",
            ))
        }
        _ => Ok(()),
    }
}

/// Fails unless each `NAME=PATH` among the `--debugger` `arguments` has a path and a unique name
/// that is valid in a case name.
pub fn validate_debugger_names(arguments: &[String]) -> Result<(), FileDiagnostic> {
    let is_name_character =
        |character: char| character.is_alphanumeric() || "_-.+".contains(character);
    let mut paths = HashMap::new();
    for argument in arguments {
        let Some((name, path)) = split_debugger_name(argument, Path::new("")) else {
            continue;
        };
        let (cause, help) = if name.is_empty() || !name.chars().all(is_name_character) {
            (
                "the name is invalid",
                "use letters, digits, `_`, `-`, `.` and `+`",
            )
        } else if name == "none" {
            (
                "`none` denotes a case that has no debugger",
                "choose another name",
            )
        } else if path.is_empty() {
            ("the path is empty", "write NAME=PATH")
        } else if paths.insert(name, path).is_some_and(|other| other != path) {
            (
                "another debugger has the same name",
                "give each debugger a unique name",
            )
        } else {
            continue;
        };
        let message = format!("--debugger {argument}: {cause}");
        return Err(FileDiagnostic::new(message).with_help(help));
    }
    Ok(())
}
