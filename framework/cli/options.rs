//! Defines the options, which the flags, the environment variables and `dbgtest.toml` share.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use clap::{Args, ColorChoice, ValueEnum, ValueHint};
use dbgtest_core::arch::Arch;
use dbgtest_engine::plan::ShardSpec;
use regex::Regex;

const TOOLS_HEADING: &str = "Tools";
const DEVICES_HEADING: &str = "Devices";
const SELECTION_HEADING: &str = "Choosing tests";
const RUNNING_HEADING: &str = "Running";
const AUDIT_HEADING: &str = "Audits";
const OUTPUT_HEADING: &str = "Output";
const CONFIGURATION_HEADING: &str = "Configuration";

/// The options of a run.
#[derive(Debug, Clone, Args)]
pub struct Options {
    /// A GPU compiler: hipcc, nvcc or clang, or a wrapper of one (repeatable)
    #[arg(long, alias = "gpu-cc-path", value_name = "PATH", value_hint = ValueHint::CommandName, help_heading = TOOLS_HEADING)]
    pub gpu_cc: Vec<String>,
    /// The C compiler [default: $CC, else one on the search path]
    #[arg(long, value_name = "PATH", value_hint = ValueHint::CommandName, help_heading = TOOLS_HEADING)]
    pub cc: Option<String>,
    /// The C++ compiler, which also builds for the CPU device [default: $CXX, else one on the search path]
    #[arg(long, value_name = "PATH", value_hint = ValueHint::CommandName, help_heading = TOOLS_HEADING)]
    pub cxx: Option<String>,
    /// The compiler of any language (repeatable)
    #[arg(long, value_name = "LANG=PATH", value_parser = parse_toolchain, value_hint = ValueHint::CommandName, help_heading = TOOLS_HEADING)]
    pub toolchain: Vec<(String, String)>,
    /// Compiler flags for all languages, or for one language (repeatable)
    #[arg(long, value_name = "[LANG:]FLAGS", value_parser = parse_compile_flags, allow_hyphen_values = true, value_hint = ValueHint::Other, help_heading = TOOLS_HEADING)]
    pub compile_flags: Vec<(Option<String>, ShellArguments)>,
    /// Flags for every link (repeatable)
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true, value_hint = ValueHint::Other, help_heading = TOOLS_HEADING)]
    pub link_flags: Vec<ShellArguments>,
    /// A debugger, which NAME=PATH renames in cases and reports (repeatable) [default: the best LLDB and the best of the GDB family]
    #[arg(long, value_name = "NAME|PATH|NAME=PATH", value_hint = ValueHint::CommandName, help_heading = TOOLS_HEADING)]
    pub debugger: Vec<String>,
    /// The debug server, or `none` [default: the debugger's own]
    #[arg(long, value_name = "PATH|none", value_hint = ValueHint::CommandName, help_heading = TOOLS_HEADING)]
    pub debug_server: Option<String>,
    /// A command to put before the debugger and the probes, such as an emulator
    #[arg(long, value_name = "COMMAND", value_hint = ValueHint::CommandString, help_heading = TOOLS_HEADING)]
    pub launcher: Option<ShellArguments>,

    /// Where kernels run; `auto` takes the CPU device only where there is no GPU
    #[arg(long, value_name = "auto|gpu|cpu|none", default_value = "auto", help_heading = DEVICES_HEADING)]
    pub device: DeviceChoice,
    /// The architectures to build for, or `native` or `all` [default: the GPU's, else one that the compiler accepts]
    #[arg(long, value_name = "LIST", help_heading = DEVICES_HEADING)]
    pub gpu_arch: Vec<ArchChoice>,
    /// The architectures that `--gpu-arch all` means, and that the default is taken from
    #[arg(long, value_name = "LIST", help_heading = DEVICES_HEADING)]
    pub all_archs: Vec<ArchList>,
    /// The lanes in a wave of the CPU device [default: 64 for HIP, 32 for CUDA]
    #[arg(long, value_name = "32|64", value_parser = parse_wave_size, help_heading = DEVICES_HEADING)]
    pub cpu_wave_size: Option<u32>,
    /// A condition that the machine must meet; if false, exit 3 before any test (repeatable)
    #[arg(long, value_name = "COND", help_heading = DEVICES_HEADING)]
    pub require: Vec<String>,

    /// The suite to run when no path is given [default: gpu-tests, else the built-in suite]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath, help_heading = SELECTION_HEADING)]
    pub suite: Option<PathBuf>,
    /// Run this vendor's directory and the vendor-independent tests (repeatable) [default: the vendors of --gpu-cc, else all]
    #[arg(long, value_name = "NAME", help_heading = SELECTION_HEADING)]
    pub gpu_type: Vec<String>,
    /// Only the cases whose names match; a malformed file is always reported
    #[arg(long, value_name = "REGEX", help_heading = SELECTION_HEADING)]
    pub filter: Option<Regex>,
    /// Only the cases that failed or did not run in the output directory's last run
    #[arg(long, help_heading = SELECTION_HEADING)]
    pub rerun_failed: bool,
    /// Only the Kth of N parts, from 1
    #[arg(long, value_name = "K/N", help_heading = SELECTION_HEADING)]
    pub shard: Option<ShardSpec>,
    /// The cases that are known to fail in this configuration
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, help_heading = SELECTION_HEADING)]
    pub known_failures: Option<PathBuf>,

    /// How many cases run at once [default: the number of processors]
    #[arg(short, long, value_name = "N", value_parser = parse_job_count, help_heading = RUNNING_HEADING)]
    pub jobs: Option<NonZeroUsize>,
    /// The timeout of each case, and of each compile
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = parse_timeout, help_heading = RUNNING_HEADING)]
    pub timeout: Duration,
    /// Try a failed case up to N more times, and let `flaky` count as a pass
    #[arg(long, value_name = "N", default_value = "0", help_heading = RUNNING_HEADING)]
    pub retries: u32,
    /// Run each case N times
    #[arg(long, value_name = "N", default_value = "1", help_heading = RUNNING_HEADING)]
    pub repeat: NonZeroU32,
    /// Skip the remaining cases after a failure
    #[arg(long, help_heading = RUNNING_HEADING)]
    pub fail_fast: bool,
    /// Replace the `?` of each `expect A == ?` with the observed value
    #[arg(long, help_heading = RUNNING_HEADING)]
    pub update: bool,
    /// Exit 125 if a debugger or a compiler cannot run, for `git bisect run`
    #[arg(long, help_heading = RUNNING_HEADING)]
    pub bisect: bool,
    /// Start a fresh debugger for each case
    #[arg(long, help_heading = RUNNING_HEADING)]
    pub isolate: bool,
    /// Compile and probe without reading the cache
    #[arg(long, help_heading = RUNNING_HEADING)]
    pub no_cache: bool,
    /// Only fill the cache, for this machine or for one with a GPU
    #[arg(long, help_heading = RUNNING_HEADING)]
    pub build_only: bool,
    /// The cache [default: dbgtest in the user's cache directory]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath, help_heading = RUNNING_HEADING)]
    pub cache: Option<PathBuf>,
    /// The size that the cache is trimmed to
    #[arg(long, value_name = "MIB", default_value = "4096", help_heading = RUNNING_HEADING)]
    pub cache_limit: u32,

    /// The debugger of an audit's reference runs [default: one of another family than the debugger under test]
    #[arg(long, value_name = "NAME|PATH", value_hint = ValueHint::CommandName, help_heading = AUDIT_HEADING)]
    pub reference_debugger: Option<String>,
    /// Fail an audit of optimised code if a smaller percentage of the values is available
    #[arg(long, value_name = "PERCENT", value_parser = parse_percentage, help_heading = AUDIT_HEADING)]
    pub min_available: Option<f64>,

    /// The output directory
    #[arg(long, value_name = "DIR", default_value = DEFAULT_OUT, value_hint = ValueHint::DirPath, help_heading = OUTPUT_HEADING)]
    pub out: PathBuf,
    /// Also write a JUnit report
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, help_heading = OUTPUT_HEADING)]
    pub junit: Option<PathBuf>,
    /// Keep the debugger's transcript of every case, not only of failing ones
    #[arg(long, help_heading = OUTPUT_HEADING)]
    pub keep_transcripts: bool,
    #[command(flatten)]
    pub display: DisplayOptions,

    /// Use the settings of [profile.NAME] in dbgtest.toml
    #[arg(long, value_name = "NAME", help_heading = CONFIGURATION_HEADING)]
    pub profile: Option<String>,
    /// The configuration [default: the nearest dbgtest.toml]
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, help_heading = CONFIGURATION_HEADING)]
    pub config: Option<PathBuf>,
}

/// The default output directory.
pub const DEFAULT_OUT: &str = "dbgtest-out";

/// The verbosity and colour options.
#[derive(Debug, Clone, Args)]
pub struct DisplayOptions {
    /// Show every case
    #[arg(short, long, help_heading = OUTPUT_HEADING)]
    pub verbose: bool,
    /// Show only failures and the totals
    #[arg(short, long, help_heading = OUTPUT_HEADING)]
    pub quiet: bool,
    /// When to use colour; `auto` respects NO_COLOR
    #[arg(long, value_name = "WHEN", default_value = "auto", help_heading = OUTPUT_HEADING)]
    pub color: ColorChoice,
}

/// The value of `--device`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum DeviceChoice {
    /// A GPU if the machine has one for the test's language, else the CPU device
    Auto,
    /// A GPU, never the CPU device
    Gpu,
    /// The CPU device
    Cpu,
    /// No device: run the real toolchain's binary, and skip tests with GPU statements
    None,
}

/// The value of `--gpu-arch`.
#[derive(Debug, Clone)]
pub enum ArchChoice {
    /// The architectures of the host's GPUs.
    Native,
    /// The architectures of `--all-archs`.
    All,
    /// An explicit list.
    List(ArchList),
}

impl FromStr for ArchChoice {
    type Err = <ArchList as FromStr>::Err;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim() {
            "native" => Ok(Self::Native),
            "all" => Ok(Self::All),
            list => list.parse().map(Self::List),
        }
    }
}

/// A list of architectures, in any supported list syntax.
#[derive(Debug, Clone)]
pub struct ArchList(pub Vec<Arch>);

impl FromStr for ArchList {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let archs = Arch::parse_list(text).map_err(|error| error.to_string())?;
        match archs
            .iter()
            .find(|arch| matches!(arch.as_str(), "native" | "all"))
        {
            Some(keyword) => Err(format!("`{keyword}` cannot be part of a list")),
            None => Ok(Self(archs)),
        }
    }
}

/// Arguments that were split by the shell's quoting rules.
#[derive(Debug, Clone, Default)]
pub struct ShellArguments(pub Vec<String>);

impl FromStr for ShellArguments {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        shlex::split(text)
            .map(Self)
            .ok_or("the value contains an unterminated quote")
    }
}

fn parse_toolchain(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(language, path)| (language.into(), path.into()))
        .ok_or("write LANG=PATH")
}

fn parse_compile_flags(text: &str) -> Result<(Option<String>, ShellArguments), &'static str> {
    if let Some((language, flags)) = text.split_once(':')
        && language.starts_with(char::is_alphabetic)
        && !language.contains([' ', '/', '='])
    {
        return Ok((Some(language.into()), flags.parse()?));
    }
    Ok((None, text.parse()?))
}

fn parse_job_count(text: &str) -> Result<NonZeroUsize, &'static str> {
    match text.parse::<NonZeroUsize>() {
        Ok(count) if count.get() <= 1024 => Ok(count),
        _ => Err("write a number from 1 to 1024"),
    }
}

fn parse_wave_size(text: &str) -> Result<u32, &'static str> {
    match text.parse() {
        Ok(size @ (32 | 64)) => Ok(size),
        _ => Err("write 32 or 64"),
    }
}

fn parse_percentage(text: &str) -> Result<f64, &'static str> {
    match text.strip_suffix('%').unwrap_or(text).parse() {
        Ok(percentage) if (0.0..=100.0).contains(&percentage) => Ok(percentage),
        _ => Err("write a percentage from 0 to 100"),
    }
}

fn parse_timeout(text: &str) -> Result<Duration, &'static str> {
    let timeout = match text.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => humantime::parse_duration(text).unwrap_or_default(),
    };
    if timeout.is_zero() {
        return Err("write a positive duration, such as 90s or 5m");
    }
    Ok(timeout)
}
