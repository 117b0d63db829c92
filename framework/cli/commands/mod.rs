//! Parses the command line, and dispatches to the module of the selected command.

mod audit;
mod bisect;
mod check;
mod console;
mod diff;
mod doctor;
mod inspect;
mod known_failures;
mod list;
mod merge;
mod new;
mod report;
mod run;
mod startup;

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueHint};
use dbgtest_core::diagnostic::{decode_text, find_similar_name};
use dbgtest_core::environment::Environment;
use dbgtest_engine::diagnostic::FileDiagnostic;

use self::console::Console;
use self::startup::Startup;
use crate::error::{Error, exit_code};
use crate::options::{DisplayOptions, Options};
use crate::settings::Settings;

const EXAMPLES: &str = "\
Examples:
  dbgtest --gpu-cc /opt/rocm/bin/hipcc        Run the suite with this compiler
  dbgtest tests/fill.hip --debugger lldb -v   Run one test under one debugger
  dbgtest --device gpu --require gpu.amd      Require a real AMD GPU
  dbgtest new fill.hip                        Write a starter test
  dbgtest inspect ./app --verify              Check the debug info of a GPU program

Every option can also be a variable, such as DBGTEST_GPU_CC, or a key of dbgtest.toml, such as gpu-cc.

Exit status: 0 success; 1 a case failed; 2 invalid usage or input; 3 no case ran, or a requirement is not met.";

/// Test debuggers on GPU programs, with or without a GPU
#[derive(Parser)]
#[command(name = "dbgtest", version, args_conflicts_with_subcommands = true, args_override_self = true, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    tests: TestArgs,
}

impl Cli {
    fn into_command(self) -> Result<Command, Error> {
        let parser = Self::command();
        let commands = parser.get_subcommands().map(clap::Command::get_name);
        if let Some(path) = self.tests.paths.first()
            && !path.exists()
            && let Some(argument) = path.to_str()
            && let Some(command) = find_similar_name(argument, commands)
        {
            let error =
                FileDiagnostic::new(format!("the file or directory `{argument}` does not exist"));
            let help = format!("for the command, write `dbgtest {command}` and then the options");
            return Err(error.with_help(help).into());
        }
        Ok(self.command.unwrap_or(Command::Run(self.tests)))
    }
}

#[derive(Args)]
struct TestArgs {
    /// Test files, or directories of them [default: the suite]
    #[arg(value_name = "PATH", value_hint = ValueHint::AnyPath)]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    options: Options,
}

#[derive(Subcommand)]
enum Command {
    /// Run tests (the default)
    #[command(after_help = EXAMPLES)]
    Run(TestArgs),
    /// Compare every variable on every line and lane of a source with a reference run
    Audit(audit::AuditArgs),
    /// Show the planned cases, and why any will be skipped
    List(TestArgs),
    /// Check tests and configuration, with no tool installed
    Check(TestArgs),
    /// Show the toolchains, debuggers, devices, features and settings, and run a smoke test
    Doctor(Options),
    /// Show the host and GPU images in a binary, and check their debug info
    Inspect(inspect::InspectArgs),
    /// Compare the results of two runs, or the debug info of two binaries
    Diff(diff::DiffArgs),
    /// Write a starter test
    New {
        /// The file to write; the extension selects the language
        file: PathBuf,
    },
    /// Join the results of shards or of different machines
    Merge(WithDisplayOptions<merge::MergeArgs>),
    /// Show a run's results again, and regenerate the reports
    Report(WithDisplayOptions<report::ReportArgs>),
    /// Write or update a known-failure file from a run's results
    KnownFailures(known_failures::KnownFailuresArgs),
    /// Print the completions for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// A command's arguments together with the display options.
#[derive(Args)]
struct WithDisplayOptions<A: Args> {
    #[command(flatten)]
    args: A,
    // `Settings` reads these values.
    #[command(flatten)]
    _display: DisplayOptions,
}

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    let environment = Environment::from_current_process();
    let startup = Startup::new(&Cli::command(), &environment);
    let parsed = Cli::command()
        .try_get_matches()
        .and_then(|matches| Ok((Cli::from_arg_matches(&matches)?, matches)));
    let (cli, matches) = parsed.unwrap_or_else(|error| {
        // `--help` and `--version` are errors to clap, but write to standard output.
        if error.use_stderr() {
            startup.supersede_reports(None);
        }
        error.exit()
    });
    let mut console = Console::default();
    let flags = matches.subcommand().map_or(&matches, |(_, flags)| flags);
    let mut is_bisecting = false;
    let load_settings = |console: &mut Console| {
        let settings = Settings::from_matches(flags, &environment);
        startup.supersede_reports(settings.as_ref().ok().map(|settings| &settings.options));
        let settings = settings?;
        *console = Console::from_options(&settings.options.display);
        is_bisecting = settings.options.bisect;
        Ok(settings)
    };
    let outcome = match cli.into_command() {
        Ok(command) => dispatch_command(command, load_settings, &environment, &mut console),
        Err(error) => {
            startup.supersede_reports(None);
            Err(error)
        }
    };
    match outcome {
        Ok(code) => ExitCode::from(code),
        Err(error) => {
            let code = error.get_exit_code(is_bisecting);
            console.print_diagnostic(&error.into_diagnostic());
            ExitCode::from(code)
        }
    }
}

fn dispatch_command(
    command: Command,
    load_settings: impl FnOnce(&mut Console) -> Result<Settings, FileDiagnostic>,
    environment: &Environment,
    console: &mut Console,
) -> Result<u8, Error> {
    match command {
        Command::Run(tests) => {
            run::run_command(&tests.paths, load_settings(console)?, environment, console)
        }
        Command::Audit(args) => {
            let mut settings = load_settings(console)?;
            // Only the `run` command fills in a `?`.
            settings.options.update = false;
            audit::run_command(&args, settings, environment, console)
        }
        Command::List(tests) => {
            list::run_command(&tests.paths, load_settings(console)?, environment, console)
        }
        Command::Check(tests) => {
            check::run_command(&tests.paths, load_settings(console)?, environment, console)
        }
        Command::Doctor(_) => doctor::run_command(load_settings(console)?, environment, console),
        Command::Inspect(args) => match inspect::run_command(&args, &mut io::stdout().lock()) {
            Ok(true) => Ok(exit_code::SUCCESS),
            Ok(false) => Ok(exit_code::FAILURE),
            Err(error) => Err(FileDiagnostic::new(error.to_string()).into()),
        },
        Command::Diff(args) => diff::run_command(&args, console),
        Command::New { file } => new::run_command(&file, console),
        Command::Merge(WithDisplayOptions { args, .. }) => Ok(merge::run_command(
            args,
            load_settings(console)?.options,
            console.create_terminal(),
        )?
        .get_status()
        .exit_code()),
        Command::Report(WithDisplayOptions { args, .. }) => Ok(report::run_command(
            args,
            load_settings(console)?.options,
            console.create_terminal(),
        )?
        .get_status()
        .exit_code()),
        Command::KnownFailures(args) => {
            known_failures::run_command(&args, &load_settings(console)?.options.out, console)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "dbgtest", &mut script);
            console.print_line(decode_text(&script).trim_end());
            Ok(exit_code::SUCCESS)
        }
    }
}
