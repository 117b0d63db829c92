//! The suite that is built into the binary, run from an empty directory.

use dbgtest_core::environment::Environment;
use dbgtest_core::event::Verdict;
use dbgtest_core::session::TargetOrigin;
use dbgtest_test_macros::requires_tools;

use crate::project::{Project, get_host_debuggers, is_exhaustive_run};

/// Selects every case outside `common/gpu`. Inside that directory, the filter selects each test as
/// HIP under GDB and as CUDA under LLDB, and omits the automatic static cases.
const SAMPLE_FILTER: &str = r"^([^c]|common/[^g])|\{hip[^{]* \[gdb|\{cuda[^{]* \[lldb";

/// Returns the `--filter` that selects all cases in an exhaustive run, and otherwise a sample.
fn get_case_filter() -> &'static str {
    if is_exhaustive_run() {
        "."
    } else {
        SAMPLE_FILTER
    }
}

#[requires_tools("c++", "gdb", "lldb")]
#[test]
fn suite_passes_and_isolated_shard_has_same_verdicts() {
    let project = Project::new();
    let cached_run = project
        .run_dbgtest(&["-q", "--filter", get_case_filter()])
        .assert_exit_status(0)
        .assert_output_contains("the CPU device");
    let passed = cached_run
        .cases
        .iter()
        .filter(|case| case.verdict == Verdict::Pass && case.debugger.is_some());
    assert!(passed.count() >= 100 * get_host_debuggers().len());
    // Building the whole suite without the cache takes minutes, so only a fixed shard is compared.
    let isolated_run = project
        .run_dbgtest(&[
            "-q",
            "--isolate",
            "--no-cache",
            "--shard",
            "1/24",
            "--filter",
            get_case_filter(),
        ])
        .assert_exit_status(0);
    assert!(
        isolated_run
            .cases
            .iter()
            .any(|case| case.verdict == Verdict::Pass && case.debugger.is_some())
    );
    for case in &isolated_run.cases {
        assert_eq!(
            case.verdict,
            cached_run.get_case(&case.name).verdict,
            "{}",
            case.name
        );
    }
}

#[requires_tools("hipcc", "nvcc", "gdb", "lldb")]
#[test]
fn a_gpu_compiler_selects_its_vendor_and_is_exercised() {
    for (compiler, hello_test, other_vendor) in [
        ("hipcc", "amd/hello.hip", "nvidia/"),
        ("nvcc", "nvidia/hello.cu", "amd/"),
    ] {
        let project = Project::new();
        // The wrapper name does not identify the compiler, so dbgtest must probe the compiler.
        project.write_script("compile", &format!("exec {compiler} \"$@\""));
        let plan = project
            .run_dbgtest(&["list", "--gpu-cc", "./compile"])
            .assert_exit_status(0)
            .assert_output_contains("common/")
            .assert_output_contains("mixed/");
        assert!(
            !plan
                .stdout
                .lines()
                .any(|line| line.starts_with(other_vendor)),
            "{}",
            plan.combined_output
        );

        let run = project
            .run_dbgtest(&["--gpu-cc", "./compile", "--filter", "hello"])
            .assert_exit_status(0)
            .assert_verdicts(&[
                (&format!("{hello_test} [gdb, cpu]"), Verdict::Pass),
                (&format!("{hello_test} [lldb, cpu]"), Verdict::Pass),
                (
                    &format!("{hello_test} (device code) [static]"),
                    Verdict::Pass,
                ),
            ]);
        let live = run.get_case(&format!("{hello_test} [gdb, cpu]"));
        assert_eq!(
            (live.test.as_str(), live.device.as_deref()),
            (hello_test, Some("cpu"))
        );
        assert_eq!(live.gpu_target, Some(TargetOrigin::Attached));
    }
}

#[requires_tools("c++", "gdb")]
#[test]
fn kernel_tests_pass_at_the_other_wave_size() {
    for (language, size) in [("hip", "32"), ("cuda", "64")] {
        let filter = format!(r"(lanes|cooperation|divergence)\.hip.*\{{{language}\}} \[gdb");
        let requirement = format!("wave_size == {size}");
        Project::new()
            .run_dbgtest(&[
                "--cpu-wave-size",
                size,
                "--require",
                &requirement,
                "--filter",
                &filter,
            ])
            .assert_exit_status(0);
    }
}

#[test]
fn suite_passes_check_without_tools() {
    Project::new()
        .with_env("PATH", "")
        .run_dbgtest(&["check"])
        .assert_exit_status(0)
        .assert_output_contains("0 problems");
}

#[test]
#[ignore = "requires the path of LLDB 23 in DBGTEST_LLDB_23, which `./dev test` sets"]
fn suite_passes_under_lldb_23() {
    let environment = Environment::from_current_process();
    let lldb_path = environment
        .get("DBGTEST_LLDB_23")
        .expect("DBGTEST_LLDB_23 is not set");
    let filter = if is_exhaustive_run() {
        r"\[lldb"
    } else {
        r"^nvidia/.* \[lldb|(lanes|faults|steps)\.hip.*\{cuda[^{]* \[lldb"
    };
    let run = Project::new()
        .with_env("DBGTEST_DEBUGGER", lldb_path)
        .run_dbgtest(&["-q", "--device", "cpu", "--filter", filter])
        .assert_exit_status(0);
    assert!(
        run.cases
            .iter()
            .any(|case| case.gpu_target == Some(TargetOrigin::Created))
    );
}
