//! Tests the terminal output and the run status.

use std::io;

use anstream::adapter::strip_str;
use dbgtest_core::diagnostic::Location;
use dbgtest_core::event::{CaseResult, Stage, Verdict};
use dbgtest_report::{RunStatus, Terminal, Verbosity, render_diagnostic};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::tempdir;

use crate::sample::{
    SampleRun, UNSAFE_TEXT, create_case, create_case_on, create_failure_with_text,
    create_lane_failure, read_cases,
};

fn render_run(run: &SampleRun) -> (RunStatus, String) {
    let output_directory = tempdir().unwrap();
    let (status, text) = run.replay_events(output_directory.path());
    (
        status,
        text.replace(output_directory.path().to_str().unwrap(), "out"),
    )
}

fn create_mixed_run() -> SampleRun {
    let create_skipped_case = |test| create_case(test, Verdict::Skip);
    let mut run = SampleRun::new([
        create_case_on("a.hip", "gdb", "cpu", Verdict::Pass),
        create_skipped_case("b.c"),
        create_lane_failure(),
        create_skipped_case("c.c"),
    ]);
    run.start.notes.push("lldb runs with no server".into());
    run
}

#[test]
fn terminal_output_matches_manual() {
    let expected = "\
dbgtest 0.1.0 on x86_64-linux: 4 cases
  hip       hipcc 6.4
  debugger  gdb 13.1, lldb 22
  note: lldb runs with no server

PASS a.hip [gdb, cpu]  0.25s

FAIL amd/lanes.hip [rocgdb, gfx942]  value
  --> amd/lanes.hip:7:6
   |
 7 | //   expect id == $block.x * 100 + $flat
   |      ^^^^^^^^^ failed on 36 of 200 lanes, all in block(1) wave 1
   = first: block(1) thread(4,6): expected 164, got 100
   = replay: out/amd/lanes.hip/rocgdb-gfx942/replay.sh

Skipped:
  2  reason for skip

Failed:
  FAIL amd/lanes.hip [rocgdb, gfx942]  value

report: out/report.html
note: 1 case ran on the CPU device, which does not test a vendor's device code or GPU plugin
FAILED: 4 cases in 1.50s, 1 pass, 2 skip, 1 fail
";
    let (status, text) = render_run(&create_mixed_run());
    assert!(status == RunStatus::Failed && text == expected, "{text}");
}

#[test]
fn verbosity_selects_output_sections() {
    let (_, quiet_output) = render_run(&SampleRun {
        verbosity: Verbosity::Quiet,
        ..create_mixed_run()
    });
    assert!(
        quiet_output.starts_with("FAIL amd/lanes.hip")
            && quiet_output.contains("CPU device")
            && !quiet_output.contains("Skipped")
    );
    let (_, verbose_output) = render_run(&SampleRun {
        verbosity: Verbosity::Verbose,
        ..create_mixed_run()
    });
    assert!(
        verbose_output.contains("SKIP b.c [gdb, none]  reason for skip")
            && verbose_output.contains("(/usr/bin/gdb)")
    );
}

#[test]
fn each_verdict_maps_to_run_status() {
    use Verdict::*;
    for (verdicts, expected_exit_code) in [
        (&[Pass, Xfail][..], 0),
        (&[Skip], 3),
        (&[Flaky, Xpass, Fail, Timeout, Crash, Error], 1),
    ] {
        for &verdict in verdicts {
            let (status, _) = render_run(&SampleRun::new([
                create_case("a.c", verdict),
                create_case("b.c", Skip),
            ]));
            assert_eq!(status.exit_code(), expected_exit_code, "{verdict:?}");
        }
    }
    let mut run_with_retries = SampleRun::new([create_case("a.c", Flaky)]);
    run_with_retries.start.allow_flaky = true;
    let (status, text) = render_run(&run_with_retries);
    assert!(
        status == RunStatus::Passed && text.contains("reason for flaky"),
        "{text}"
    );
}

#[test]
fn empty_run_reports_reason() {
    let mut filtered_run = SampleRun::new([]);
    filtered_run.start.filtered_out = 7;
    let mut empty_plan = SampleRun::new([]).with_shard(1, 2);
    empty_plan.start.shard.as_mut().unwrap().planned = 0;
    for (run, expected, expected_message) in [
        (
            SampleRun::new([]),
            RunStatus::NoCasesRun,
            "error: no case ran: no tests were found",
        ),
        (
            filtered_run,
            RunStatus::NoCasesRun,
            "error: no case ran: no case is selected out of 7",
        ),
        (
            SampleRun::new([create_case("a.c", Verdict::Skip)]),
            RunStatus::NoCasesRun,
            "error: no case ran: every case was skipped",
        ),
        (
            empty_plan,
            RunStatus::NoCasesRun,
            "error: no case ran: no tests were found",
        ),
        (
            SampleRun::new([]).with_shard(1, 2),
            RunStatus::Passed,
            "note: no case ran: every planned case is assigned to another shard",
        ),
    ] {
        let (status, text) = render_run(&run);
        assert!(
            status == expected && text.contains(expected_message),
            "{text}"
        );
    }
}

#[test]
fn build_only_run_passes_if_a_case_was_built() {
    let built_case = CaseResult {
        stage: Some(Stage::Build),
        ..create_case("a.c", Verdict::Skip)
    };
    let mut run = SampleRun::new([built_case, create_case("b.c", Verdict::Skip)]);
    assert_eq!(render_run(&run).0, RunStatus::NoCasesRun);
    run.start.build_only = true;
    let (status, text) = render_run(&run);
    assert!(
        status == RunStatus::Passed
            && text.ends_with("no checks\nok: 2 cases in 1.50s, 1 built, 1 skip\n"),
        "{text}"
    );
    run.cases[0].stage = None;
    assert_eq!(render_run(&run).0, RunStatus::NoCasesRun);
}

#[test]
fn repeated_error_is_printed_once_and_counted_per_case() {
    let (_, text) = render_run(&SampleRun::new(
        (0..100).map(|index| create_case(&format!("{index}.c"), Verdict::Error)),
    ));
    assert_eq!(text.matches("reason for error").count(), 1);
    assert!(
        text.contains("and 50 more, which -v lists") && text.contains("100 error"),
        "{text}"
    );
}

#[test]
fn compiler_errors_preserve_layout_and_are_truncated() {
    let message = format!(
        "g++ failed\r\na.c:3:1: error: no\r\n  3 | x\r\n    | ^\r\n{}",
        "::error::more\n".repeat(9999)
    );
    let build_failure = CaseResult {
        stage: Some(Stage::Build),
        message: Some(message),
        ..create_case("a.c", Verdict::Fail)
    };
    let (_, text) = render_run(&SampleRun::new([build_failure]));
    assert!(
        text.contains(
            "  build\n   | g++ failed\n   | a.c:3:1: error: no\n   |   3 | x\n   |     | ^\n"
        ),
        "{text}"
    );
    assert!(
        text.lines().count() < 60
            && text
                .lines()
                .all(|line| !line.trim_start().starts_with("::")),
        "{text}"
    );
}

#[test]
fn terminal_output_escapes_control_characters() {
    let mut run = SampleRun::new([
        create_failure_with_text(UNSAFE_TEXT),
        CaseResult {
            verdict: Verdict::Skip,
            ..create_failure_with_text(UNSAFE_TEXT)
        },
    ]);
    run.start.notes.push(UNSAFE_TEXT.into());
    run.start.tools[0].tool.version = UNSAFE_TEXT.into();
    run.verbosity = Verbosity::Verbose;
    let (_, text) = render_run(&run);
    // A plain stream strips escape sequences, so an unescaped control character appears as a
    // missing control picture.
    assert_eq!(
        text.matches("␛[2J␇␀").count(),
        text.matches("]]>").count(),
        "{text}"
    );
    assert!(
        text.chars()
            .all(|character| character == '\n' || !character.is_control())
    );
}

#[test]
fn closed_stream_does_not_abort_run() {
    let output_directory = tempdir().unwrap();
    let (reader, writer) = io::pipe().unwrap();
    drop(reader);
    let stats = create_mixed_run()
        .replay_with_terminal(
            output_directory.path(),
            Terminal::from_plain_stream(writer, Verbosity::Verbose),
        )
        .unwrap();
    assert_eq!(
        (
            stats.count_cases(),
            read_cases(output_directory.path()).len()
        ),
        (4, 4)
    );
}

#[test]
fn diagnostic_underlines_span() {
    let location = Location {
        path: "é.toml".into(),
        line: 12,
        column: 5,
        width: 4,
        text: "é = jbos".into(),
    };
    let text = render_diagnostic(
        Some(&location),
        "unknown key",
        &["help: did you mean `jobs`?".into()],
    );
    let expected = "\
error: unknown key
   --> é.toml:12:5
    |
 12 | é = jbos
    |     ^^^^
    = help: did you mean `jobs`?
";
    assert_eq!(strip_str(&text).to_string(), expected);
    assert_eq!(
        strip_str(&render_diagnostic(None, "no such file", &[])).to_string(),
        "error: no such file\n"
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn arbitrary_location_renders_without_panic(
        text in "[a \t\x1b\r\né漢😀\u{301}\u{200d}]{0,300}",
        line in prop_oneof![Just(0), Just(u32::MAX), 1..200u32],
        column in prop_oneof![Just(u32::MAX), 0..320u32],
        width in prop_oneof![Just(u32::MAX), 0..320u32],
    ) {
        let rendered_text = render_diagnostic(Some(&Location { path: "a.c".into(), line, column, width, text }), "wrong", &[]);
        prop_assert!(rendered_text.contains(&format!("a.c:{line}:")), "{rendered_text}");
    }
}
