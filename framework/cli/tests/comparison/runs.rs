//! Tests of `diff` on two output directories, and of `--debugger NAME=PATH`.

use dbgtest_core::event::Verdict;
use dbgtest_test_macros::requires_tools;
use serde_json::{Value, json};

use crate::project::{HOST_TEST, Project};

/// Writes an output directory that has only the fields of release 0.1.0, and the fields in `cases`.
fn write_run(project: &Project, directory: &str, cases: &[Value]) {
    let mut events = vec![json!({
        "event": "start", "format": 1, "dbgtest": "0.1.0", "started": 0, "platform": "x86_64-linux",
        "tools": [], "notes": [], "cases": cases.len(), "shard": null, "allow_flaky": false,
    })];
    events.extend_from_slice(cases);
    events.push(json!({"event": "end", "seconds": 1, "interrupted": false}));
    let lines: String = events.iter().map(|event| format!("{event}\n")).collect();
    project.write_file(&format!("{directory}/results.jsonl"), lines);
}

fn create_case(test: &str, suffix: &str, verdict: &str) -> Value {
    json!({
        "event": "case", "name": format!("{test} [gdb, none{suffix}]"), "test": test,
        "debugger": "gdb", "device": "none", "verdict": verdict, "seconds": 1,
    })
}

#[test]
fn diff_classifies_each_change_of_verdict() {
    let project = Project::new();
    for (old, new, heading, status) in [
        ("pass", "crash", "New failures", 1),
        ("skip", "fail", "New failures", 1),
        ("pass", "flaky", "New failures", 1),
        ("pass", "skip", "New skips", 1),
        ("fail", "skip", "New skips", 1),
        ("timeout", "pass", "Fixes", 0),
        ("xfail", "xpass", "Fixes", 0),
        ("fail", "crash", "Other changes", 0),
        ("fail", "fail", "1 case compared, 0 regressions", 0),
    ] {
        write_run(&project, "old", &[create_case("a.c", "", old)]);
        write_run(&project, "new", &[create_case("a.c", "", new)]);
        let output = project.run_dbgtest(&["diff", "old", "new"]);
        assert!(output.stdout.starts_with(heading), "{old} -> {new}");
        output.assert_exit_status(status);
    }
}

#[test]
fn diff_handles_repeated_unmatched_and_truncated_runs() {
    let project = Project::new();
    let passing_case = create_case("a.c", "", "pass");
    let other_case = create_case("b.c", "", "pass");
    write_run(&project, "old", &[passing_case.clone(), other_case]);
    let run_diff = |cases: &[Value], status| {
        write_run(&project, "new", cases);
        project
            .run_dbgtest(&["diff", "old", "new"])
            .assert_exit_status(status)
    };
    let failing_repetition = create_case("a.c", ", run 2", "fail");
    run_diff(&[failing_repetition, passing_case.clone()], 1)
        .assert_output_contains("a.c [gdb, none]: pass -> fail");
    run_diff(&[create_case("c.c", "", "pass")], 3).assert_output_contains("no case in common");
    run_diff(&[create_case("c.c", "", "error")], 1).assert_output_contains("absent -> error");
    run_diff(&[passing_case], 0).assert_output_contains("Only in the old run (1):\n  b.c");

    let results = project.read_file("new/results.jsonl");
    project.write_file("new/results.jsonl", &results[..results.len() - 10]);
    project
        .run_dbgtest(&["diff", "old", "new"])
        .assert_exit_status(1)
        .assert_output_contains("The new run is incomplete");
}

#[requires_tools("cc", "gdb")]
#[test]
fn named_debuggers_name_cases_and_are_paired_by_diff() {
    let project = Project::new();
    project.write_file(
        "a.c",
        HOST_TEST.replace("//   run", "//   requires gdb\n//   run"),
    );
    project.write_script("settings/tools/gdb", "exec gdb \"$@\"");
    project.write_file(
        "settings/dbgtest.toml",
        "debugger = { local = \"tools/gdb\" }",
    );
    project
        .run_dbgtest(&["a.c", "--debugger=one=gdb", "--debugger=two=gdb"])
        .assert_verdicts(&[
            ("a.c [one, none]", Verdict::Pass),
            ("a.c [two, none]", Verdict::Pass),
        ]);
    project
        .run_dbgtest(&["a.c", "--config=settings/dbgtest.toml", "--out=old"])
        .assert_exit_status(0);
    project.write_file("a.c", HOST_TEST.replace("== 42", "== 43"));
    project.run_dbgtest(&["a.c", "--debugger=trunk=gdb", "--out=new"]);
    project
        .run_dbgtest(&["diff", "old", "new"])
        .assert_exit_status(1)
        .assert_output_contains(
            "a.c [local, none] -> a.c [trunk, none]: pass -> fail: expected 43",
        );
    for (argument, cause) in [
        ("one=lldb", "the same name"),
        ("a, b=gdb", "the name is invalid"),
        ("two=", "the path is empty"),
    ] {
        project
            .run_dbgtest(&["a.c", "--debugger=one=gdb", "--debugger", argument])
            .assert_exit_status(2)
            .assert_output_contains(cause);
    }
}

#[test]
fn diff_reports_lower_audit_score_of_passing_case() {
    let project = Project::new();
    for (directory, match_count) in [("high", 90), ("low", 60)] {
        let mut case = create_case("a.c", "", "pass");
        case["audit"] = json!({"match": match_count, "optimized_out": 100 - match_count});
        write_run(&project, directory, &[case]);
    }
    project
        .run_dbgtest(&["diff", "high", "low"])
        .assert_exit_status(1)
        .assert_output_contains("Lower audit scores (1):\n  a.c [gdb, none]: 90.0% (90 of 100");
    project
        .run_dbgtest(&["diff", "low", "high"])
        .assert_exit_status(0);
}
