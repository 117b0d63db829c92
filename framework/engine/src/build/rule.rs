//! Runs the steps of a build rule, and computes the rule's cache key.

use std::ffi::OsString;
use std::fmt::Write;
use std::fs;

use dbgtest_core::cache::{CacheStore, Recorder};
use dbgtest_core::deadline::{Deadline, WaitError};
use dbgtest_core::process::{Command, write_executable};
use dbgtest_core::toolchain::{BuildRule, BuildStep};

use super::error::BuildError;

/// Returns a digest of the steps of `rule`, and of the output's `file_name`.
pub(super) fn compute_key(rule: &BuildRule, file_name: Option<&str>, store: &CacheStore) -> String {
    let mut hasher = blake3::Hasher::new();
    let mut hash_field = |bytes: &[u8]| {
        hasher.update(&bytes.len().to_le_bytes()).update(bytes);
    };
    hash_field(env!("CARGO_PKG_VERSION").as_bytes());
    if let Some(name) = file_name {
        hash_field(name.as_bytes());
    }
    hash_steps(&rule.steps, store, &mut hash_field);
    hasher.finalize().to_string()
}

fn hash_steps(steps: &[BuildStep], store: &CacheStore, hash_field: &mut dyn FnMut(&[u8])) {
    for step in steps {
        match step {
            BuildStep::Run(command) => hash_field(format!("{command:?}").as_bytes()),
            BuildStep::Write { path, contents } => {
                hash_field(path.as_os_str().as_encoded_bytes());
                hash_field(contents);
            }
            BuildStep::Transform { name, .. } => {
                hash_field(name.as_bytes());
                // The transform is dbgtest's own code.
                hash_field(store.hash_executable().as_bytes());
            }
            BuildStep::Parallel(sequences) => hash_steps(&sequences.concat(), store, hash_field),
            BuildStep::Conditional { name, steps, .. } => {
                hash_field(name.as_bytes());
                hash_field(store.hash_executable().as_bytes());
                hash_steps(steps, store, hash_field);
            }
        }
    }
}

/// Formats the commands of `rule`, one per line.
pub(super) fn format_commands(rule: &BuildRule) -> String {
    rule.steps.iter().map(format_step).collect()
}

fn format_step(step: &BuildStep) -> String {
    match step {
        BuildStep::Run(command) => format!("{}\n", command.to_shell_command()),
        BuildStep::Write { path, .. } => format!("# dbgtest writes {}\n", path.display()),
        BuildStep::Transform { name, output, .. } => {
            format!("# dbgtest writes {} ({name})\n", output.display())
        }
        BuildStep::Parallel(sequences) => sequences.iter().flatten().map(format_step).collect(),
        BuildStep::Conditional { name, steps, .. } => {
            let commands: String = steps.iter().map(format_step).collect();
            format!("# if {name}:\n{commands}# end if\n")
        }
    }
}

/// Runs the steps of `rule` without the environment variables `removed_variables`. Appends each
/// command and the command's output to `log`.
pub(super) fn run_steps(
    rule: &BuildRule,
    removed_variables: &[OsString],
    recorder: &Recorder,
    deadline: &Deadline,
    log: &mut String,
) -> Result<(), BuildError> {
    run_sequence(&rule.steps, removed_variables, recorder, deadline, log)?;
    if rule.output_path.is_file() {
        Ok(())
    } else {
        Err(BuildError::from_missing_output(&rule.output_path))
    }
}

fn run_sequence(
    steps: &[BuildStep],
    removed_variables: &[OsString],
    recorder: &Recorder,
    deadline: &Deadline,
    log: &mut String,
) -> Result<(), BuildError> {
    for step in steps {
        if !matches!(step, BuildStep::Parallel(_) | BuildStep::Conditional { .. }) {
            log.push_str(&format_step(step));
        }
        match step {
            BuildStep::Run(command) => {
                let mut command = command.clone();
                for name in removed_variables {
                    command = command.env_remove(name);
                }
                let tool = command.program().display().to_string();
                run_command(&command.with_recorder(recorder), &tool, deadline, log)?;
            }
            BuildStep::Write { path, contents } => fs::write(path, contents)?,
            BuildStep::Transform {
                input,
                output,
                apply,
                ..
            } => {
                let input = fs::read(input).map_err(|_| BuildError::from_missing_output(input))?;
                let contents = apply(&input).map_err(BuildError::from_transform_error)?;
                write_executable(output, &contents)?;
            }
            BuildStep::Conditional {
                input,
                condition,
                steps,
                ..
            } => {
                let input = fs::read(input).map_err(|_| BuildError::from_missing_output(input))?;
                if condition(&input) {
                    run_sequence(steps, removed_variables, recorder, deadline, log)?;
                }
            }
            BuildStep::Parallel(sequences) => {
                let mut outcomes = vec![(Ok(()), String::new()); sequences.len()];
                std::thread::scope(|scope| {
                    for (steps, (result, log)) in sequences.iter().zip(&mut outcomes) {
                        scope.spawn(move || {
                            *result =
                                run_sequence(steps, removed_variables, recorder, deadline, log);
                        });
                    }
                });
                for (result, sequence_log) in outcomes {
                    log.push_str(&sequence_log);
                    result?;
                }
            }
        }
    }
    Ok(())
}

/// Runs `command`, which an error message calls `tool`, and appends the output to `log`.
pub(super) fn run_command(
    command: &Command,
    tool: &str,
    deadline: &Deadline,
    log: &mut String,
) -> Result<(), BuildError> {
    let output = command.run(deadline).map_err(|error| match error {
        WaitError::TimedOut => BuildError::TimedOut {
            tool: tool.to_string(),
        },
        WaitError::Cancelled => BuildError::Cancelled,
        WaitError::Io(error) => error.into(),
    })?;
    let _ = write!(log, "{}{}", output.stdout, output.stderr);
    if output.status.success() {
        return Ok(());
    }
    let compiler_output = format!("{}{}", output.stderr, output.stdout);
    Err(BuildError::Failed(format!(
        "{tool} failed ({})\n{}",
        output.status,
        compiler_output.trim_end()
    )))
}
