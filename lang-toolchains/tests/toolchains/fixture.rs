//! A temporary directory in which tests write sources and execute recipes, as the engine does.

use std::cell::Cell;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use dbgtest_core::arch::Arch;
use dbgtest_core::cache::CacheStore;
use dbgtest_core::deadline::Deadline;
use dbgtest_core::environment::Environment;
use dbgtest_core::probe::ProbeCache;
use dbgtest_core::process::{Command, Output, write_executable};
use dbgtest_core::tool::ToolUnavailableError;
use dbgtest_core::toolchain::{BuildRule, BuildStep, CompileRequest, LinkRequest, Toolchain};
use dbgtest_toolchains::Toolchains;
use tempfile::TempDir;

pub struct BuildFixture {
    root: TempDir,
    build_count: Cell<u32>,
}

impl BuildFixture {
    /// Creates a directory whose name contains a space, a quote and a non-ASCII character, so that
    /// every test covers such paths.
    pub fn new() -> Self {
        let root = tempfile::Builder::new().prefix("l'été ").tempdir().unwrap();
        Self {
            root,
            build_count: Cell::new(0),
        }
    }

    pub fn get_path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn write_file(&self, name: &str, text: &str) -> PathBuf {
        let path = self.get_path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    pub fn write_script(&self, name: &str, body: &str) -> PathBuf {
        let path = self.write_file(name, &format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    /// Creates a registry whose environment contains only this process's `PATH` and `variables`.
    pub fn create_toolchains(&self, variables: &[(&str, &OsStr)]) -> Toolchains {
        let process = Environment::from_current_process();
        let environment = [("PATH", process.get("PATH").unwrap())]
            .into_iter()
            .chain(variables.iter().copied())
            .collect();
        let store = CacheStore::new(vec![self.get_path("cache")], &environment);
        Toolchains::new(environment, ProbeCache::new(store.into()))
    }

    /// Executes a recipe and returns a copy of the output file. The error is the failed step's
    /// output.
    pub fn execute_recipe(
        &self,
        recipe: impl FnOnce(&Path) -> Result<BuildRule, ToolUnavailableError>,
    ) -> Result<PathBuf, String> {
        let output_directory = tempfile::tempdir_in(self.root.path()).unwrap();
        let recipe = recipe(output_directory.path()).map_err(|reason| reason.to_string())?;
        run_steps(recipe.steps)?;
        let build_index = self.build_count.replace(self.build_count.get() + 1);
        let output_copy = self.get_path(&format!(
            "{build_index}-{}",
            recipe.output_path.file_name().unwrap().display()
        ));
        fs::copy(recipe.output_path, &output_copy).unwrap();
        Ok(output_copy)
    }

    pub fn try_compile(
        &self,
        toolchain: &dyn Toolchain,
        source: &Path,
        archs: &[Arch],
        flags: &[&str],
    ) -> Result<PathBuf, String> {
        self.execute_recipe(|output_directory| {
            toolchain.create_compile_rule(
                &CompileRequest {
                    source,
                    archs,
                    flags: &to_strings(flags),
                    settings: &[],
                },
                output_directory,
            )
        })
    }

    pub fn compile(
        &self,
        toolchain: &dyn Toolchain,
        source: &Path,
        archs: &[Arch],
        flags: &[&str],
    ) -> PathBuf {
        self.try_compile(toolchain, source, archs, flags)
            .unwrap_or_else(|error| panic!("{error}"))
    }

    /// Links with the member of `toolchains` that has the highest link rank.
    pub fn link(
        &self,
        toolchains: &[&dyn Toolchain],
        objects: &[PathBuf],
        flags: &[&str],
    ) -> PathBuf {
        let linker = toolchains
            .iter()
            .max_by_key(|toolchain| toolchain.get_link_rank())
            .unwrap();
        let other_toolchains = toolchains
            .iter()
            .filter(|toolchain| toolchain.language() != linker.language());
        let libraries: Vec<OsString> = other_toolchains
            .flat_map(|toolchain| toolchain.get_link_libraries())
            .collect();
        let archs = &Vec::from_iter(linker.get_default_arch());
        let link = LinkRequest {
            objects,
            archs,
            libraries: &libraries,
            flags: &to_strings(flags),
            test_directory: self.root.path(),
        };
        self.execute_recipe(|output_directory| linker.create_link_rule(&link, output_directory))
            .unwrap_or_else(|error| panic!("{error}"))
    }
}

fn run_steps(steps: Vec<BuildStep>) -> Result<(), String> {
    for step in steps {
        match step {
            BuildStep::Run(command) => run_checked(&command)?,
            BuildStep::Write { path, contents } => fs::write(path, contents).unwrap(),
            BuildStep::Transform {
                input,
                output,
                apply,
                ..
            } => write_executable(&output, &apply(&fs::read(input).unwrap())?).unwrap(),
            BuildStep::Parallel(sequences) => run_steps(sequences.concat())?,
            BuildStep::Conditional {
                input,
                condition,
                steps,
                ..
            } => {
                if condition(&fs::read(input).unwrap()) {
                    run_steps(steps)?;
                }
            }
        }
    }
    Ok(())
}

fn to_strings(values: &[&str]) -> Vec<String> {
    values.iter().copied().map(String::from).collect()
}

pub fn run_command(command: &Command) -> Output {
    command
        .run(&Deadline::after(Duration::from_secs(300)))
        .unwrap()
}

fn run_checked(command: &Command) -> Result<(), String> {
    let Output {
        status,
        stdout,
        stderr,
    } = run_command(command);
    if status.success() {
        Ok(())
    } else {
        Err(format!("{}\n{stdout}{stderr}", command.to_shell_command()))
    }
}

pub fn run_for_exit_code(program: &Path) -> Option<i32> {
    run_command(&Command::new(program)).status.code()
}

/// Returns whether the bytes of `file` contain `text`.
pub fn file_contains(file: &Path, text: &str) -> bool {
    regex::bytes::Regex::new(&regex::escape(text))
        .unwrap()
        .is_match(&fs::read(file).unwrap())
}
