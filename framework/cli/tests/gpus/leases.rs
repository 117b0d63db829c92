//! Tests GPU leases and the removal of unhealthy GPUs from the pool.

use super::*;

#[requires_tools("hipcc")]
#[test]
fn concurrent_runs_lease_gpus_exclusively() {
    let machine = create_two_gpu_machine(
        r#"mkdir "$root/busy$gpu" || gpu=conflict; echo $gpu >> "$root/used"; sleep 0.1; rmdir "$root/busy$gpu""#,
    );
    let take_used_gpus = || {
        let log_path = machine.root().join("used");
        let log = fs::read_to_string(&log_path).unwrap();
        fs::remove_file(log_path).unwrap();
        let gpu_indices: BTreeSet<_> = log.lines().map(String::from).collect();
        Vec::from_iter(gpu_indices)
    };
    let assert_all_pass = |project: Project| {
        assert_verdicts(
            &project.run_dbgtest(&["a.hip", "--debugger=./rocgdb", "-j8"]),
            |_| Verdict::Pass,
            8,
        )
    };
    std::thread::scope(|scope| {
        scope.spawn(|| assert_all_pass(create_eight_test_project(&machine)));
        assert_all_pass(create_eight_test_project(&machine));
    });
    assert_eq!(take_used_gpus(), ["0", "1"]);
    assert_all_pass(create_eight_test_project(&machine).with_env("HIP_VISIBLE_DEVICES", "1"));
    assert_eq!(take_used_gpus(), ["1"]);
}

#[requires_tools("hipcc")]
#[test]
fn waiting_cases_load_their_programs_before_the_lease() {
    let machine =
        create_two_gpu_machine(r#"until [ "$(wc -l < "$root/loads")" -ge 8 ]; do sleep 0.1; done"#);
    let run = create_eight_test_project(&machine)
        .with_env("HIP_VISIBLE_DEVICES", "0")
        .run_dbgtest(&["a.hip", "--debugger=./rocgdb", "-j9"]);
    assert_verdicts(&run, |_| Verdict::Pass, 8);
    // Only the health check starts a debugger during a lease.
    let loads = fs::read_to_string(machine.root().join("loads")).unwrap();
    assert_eq!(loads.lines().count(), 9);
}

#[requires_tools("hipcc", "flock")]
#[test]
fn wait_for_gpu_lock_is_reported_once() {
    let machine = create_two_gpu_machine(":");
    let lock_path = machine.write_file("tmp/dbgtest-amd-renderD128.lock", "");
    let project = create_eight_test_project(&machine)
        .with_env("HIP_VISIBLE_DEVICES", "0")
        .with_env("LOCK_PATH", &lock_path);
    // The wrapper script keeps the lock file locked until dbgtest reports the wait.
    let lock_wrapper = project.write_script(
        "lock-wrapper",
        r#"exec 9< "$LOCK_PATH"; flock 9
"$@" 9<&- 2>&1 | while read -r line; do echo "$line"; case $line in *waiting*) flock -u 9;; esac; done"#,
    );
    let command = project.create_command(&["a.hip", "--debugger=./rocgdb", "-j8", "--quiet"]);
    let run = project.run_command(&command.with_wrapper(&[lock_wrapper.display().to_string()]));
    assert_verdicts(&run, |_| Verdict::Pass, 8);
    assert_eq!(
        run.combined_output
            .matches("waiting for another process")
            .count(),
        1,
        "{}",
        run.combined_output
    );
    run.assert_output_contains("AMD GPU 0")
        .assert_output_contains(lock_path.to_str().unwrap());
}

#[requires_tools("hipcc")]
#[test]
fn hung_gpu_causes_one_timeout() {
    // The first GPU to launch a third program hangs, and fails every later launch. The hung case
    // times out after the other seven cases finish.
    let machine = create_two_gpu_machine(
        r#"echo >> "$root/starts$gpu"
if [ "$(wc -l < "$root/starts$gpu")" -gt 2 ] && mkdir "$root/unhealthy" 2>/dev/null; then
  : > "$root/unhealthy/$gpu"
  until [ "$(grep -c '"debugger":"rocgdb"' "$RESULTS")" = 7 ]; do sleep 0.1; done
  : > "$root/hanging"; sleep 600
fi
[ -e "$root/unhealthy/$gpu" ] && exit 1"#,
    );
    let project = create_eight_test_project_with_directive(&machine, TIMEOUT_DIRECTIVE);
    let clock_library = virtual_clock::build_library(
        &project,
        &machine.root().join("hanging"),
        HungProcess::Debugger,
    );
    let command = project
        .create_command(&["a.hip", "--debugger=./rocgdb", "-j8", r"--filter=\[rocgdb"])
        .env("LD_PRELOAD", clock_library);
    let run = project
        .run_command(&command.env("RESULTS", project.get_path("dbgtest-out/results.jsonl")))
        .assert_output_contains("was removed from the device pool");
    assert_eq!(
        [Verdict::Timeout, Verdict::Pass].map(|verdict| count_verdicts(&run, verdict)),
        [1, 7],
        "{}",
        run.combined_output
    );
}

/// Launch commands for [`create_two_gpu_machine`]: if the file `unhealthy0` or `unhealthy1` exists
/// for the GPU, ROCgdb prints a warning and the program exits without stopping.
const WARN_IF_UNHEALTHY: &str = r#"if [ -e "$root/unhealthy$gpu" ]; then
printf '%s\n' "$token^running" '&"warning: the agent is busy\n"' '*stopped,reason="exited-normally"'; continue; fi"#;

#[requires_tools("hipcc")]
#[test]
fn initially_unhealthy_gpu_causes_one_error() {
    // The first GPU that is leased becomes unhealthy.
    let machine = create_two_gpu_machine(&format!(
        r#"mkdir "$root/chosen" 2>/dev/null && : > "$root/unhealthy$gpu"; {WARN_IF_UNHEALTHY}"#
    ));
    let run = create_eight_test_project(&machine)
        .run_dbgtest(&["a.hip", "--debugger=./rocgdb", "-j8"])
        .assert_output_contains("was removed from the device pool");
    assert_eq!(
        [Verdict::Error, Verdict::Pass].map(|verdict| count_verdicts(&run, verdict)),
        [1, 7],
        "{}",
        run.combined_output
    );
}

#[requires_tools("hipcc")]
#[test]
fn backend_failure_after_cached_health_check_is_reported_once() {
    let machine = create_two_gpu_machine(WARN_IF_UNHEALTHY);
    let project = create_eight_test_project(&machine);
    let run_tests = || project.run_dbgtest(&["a.hip", "--debugger=./rocgdb", "-j8"]);
    run_tests().assert_exit_status(0);
    machine.write_file("unhealthy0", "");
    machine.write_file("unhealthy1", "");
    let run = run_tests().assert_output_contains("warning: the agent is busy");
    assert_verdicts(&run, |_| Verdict::Error, 8);
    assert_eq!(
        run.combined_output.matches("failed the smoke test").count(),
        1,
        "{}",
        run.combined_output
    );
}
