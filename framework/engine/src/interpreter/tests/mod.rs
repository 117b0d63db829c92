//! Tests of the interpreter on a mock session, which reproduces rare debugger behaviour.

mod compare;
mod lanes;
mod live_statements;
mod mock_session;
mod xfail;

use std::time::Duration;

use dbgtest_core::deadline::Deadline;
use dbgtest_core::device::DeviceKind;
use dbgtest_core::session::SessionError;
use dbgtest_core::stop::TargetKind::{Gpu, Host};
use dbgtest_core::stop::{Fault, StopReason};
use dbgtest_core::transcript::Transcript;
use dbgtest_core::value::Value;
use dbgtest_script::{Body, parse_tests};

use self::mock_session::{
    LAUNCH_LINE, MockSession, MockStop, STORE_LINE, create_exit, create_hit, create_line,
    create_stop, create_wave_stops,
};
use super::*;
use crate::outcome::DiagnosisQuery;

/// Runs `script` with the feature `gdb`. `start` spawns a shell that prints `ready`.
fn run_script(session: &mut MockSession, script: &str) -> Outcome {
    let features = Features::default()
        .with_feature("gdb")
        .with_version("wave_size", 32);
    let test = parse_tests(script, None)
        .unwrap()
        .remove(0)
        .specialise_for(&features);
    let Body::Live(statements) = &test.body else {
        panic!("expected a live test")
    };
    let terminal = PseudoTerminal::open().unwrap();
    let directory = tempfile::tempdir().unwrap();
    let launch = LaunchConfig {
        program: "/bin/sh".into(),
        args: vec!["-c".into(), "echo $MESSAGE; echo sum 42".into()],
        env: vec![("MESSAGE".into(), "ready".into())],
        device_env: Vec::new(),
        stdin: "/dev/null".into(),
        terminal: terminal.path().into(),
        working_directory: directory.path().into(),
        device: DeviceKind::Cpu,
        has_debugger_env: false,
        requires_new_debugger: false,
        transcript: Transcript::default(),
        deadline: Deadline::after(Duration::from_secs(60)),
    };
    let context = CaseContext {
        labels: &[
            ("launch".into(), create_line(LAUNCH_LINE)),
            ("store".into(), create_line(STORE_LINE)),
        ]
        .into(),
        launch: &launch,
        terminal: &terminal,
        spawned_process: &None.into(),
        features: &features,
        test_directory: directory.path(),
        files: &crate::build::CaseFiles::default(),
    };
    run_test(&context, session, statements, test.xfail.as_ref())
}

/// Formats `outcome` as `verdict stage «span text» message`, followed by one line per note.
fn format_outcome(script: &str, outcome: &Outcome) -> String {
    let mut fields = vec![outcome.verdict.name().to_owned()];
    if let Some(stage) = outcome.stage {
        fields.push(stage.name().into());
    }
    if let Some(span) = outcome.span {
        fields.push(format!("«{}»", &script[span.start..span.end]));
    }
    fields.extend(outcome.message.as_ref().map(ToString::to_string));
    let mut lines = vec![fields.join(" ")];
    lines.extend(outcome.format_notes());
    lines.join("\n")
}

/// Runs `script` on a session that reports `stops`, and returns the formatted outcome.
fn run_with_stops(script: &str, stops: impl IntoIterator<Item = MockStop>) -> String {
    format_outcome(script, &run_script(&mut MockSession::new(stops), script))
}

/// Runs `statements` at a host stop, and returns the formatted outcome without the notes.
fn run_at_host_stop(statements: &str) -> String {
    let summary = run_with_stops(
        &format!("run to host @launch\n{statements}"),
        [create_hit(Host, LAUNCH_LINE)],
    );
    summary.lines().next().unwrap().into()
}

#[test]
fn host_and_gpu_stops_pass_and_record_target_origin() {
    let mut session = MockSession::new([
        create_hit(Host, LAUNCH_LINE),
        create_wave_stops(1, 32).remove(0),
        create_exit(0),
    ]);
    let script = "run to host @launch\nexpect no gpu target\ncontinue to gpu fill\nexpect \
        lanes here == $wave_size\n\
                  focus thread(2)\nexpect id == $lane\ncontinue to exit 0";
    let outcome = run_script(&mut session, script);
    assert_eq!(
        outcome,
        Outcome {
            gpu_target: Some(TargetOrigin::Attached),
            ..Outcome::pass()
        }
    );
    assert_eq!(
        session
            .request_log
            .iter()
            .filter(|entry| *entry == "delete")
            .count(),
        2
    );
}

#[test]
fn stop_must_match_side_line_and_reason() {
    let script = "run to gpu @store";
    let expected =
        "fail breakpoint «gpu @store» expected a stop on the gpu at fill.hip:10, but the";
    for (stop, actual) in [
        (
            create_hit(Host, STORE_LINE),
            "host stopped in main at fill.hip:10 (@store)\nhelp: the debugger resolved the \
             breakpoint to host",
        ),
        (
            create_hit(Gpu, STORE_LINE + 1),
            "gpu stopped in ns::fill at fill.hip:11\nhelp: the debugger moved",
        ),
        (
            create_stop(Gpu, StopReason::Fault(Fault::Trap), "fill", STORE_LINE),
            "gpu had the fault `trap` in fill",
        ),
        (create_exit(2), "program exited with status 2"),
    ] {
        let outcome = run_script(&mut MockSession::new([stop]), script);
        assert!(
            format_outcome(script, &outcome).starts_with(&format!("{expected} {actual}")),
            "{outcome:?}"
        );
        assert!(matches!(
            outcome.diagnosis_query,
            Some(DiagnosisQuery::MissedBreakpoint(Gpu, _))
        ));
    }
    assert!(run_with_stops("run to gpu ill", [create_hit(Gpu, STORE_LINE)]).starts_with("fail"));
    assert!(
        run_with_stops("run to exit 0", [create_exit(1)])
            .starts_with("fail exit «exit 0» expected exit 0, but")
    );
    assert!(
        run_with_stops(
            "run to gpu fault memory",
            [create_stop(Gpu, StopReason::Fault(Fault::Trap), "f", 1)]
        )
        .starts_with("fail")
    );
    assert!(
        run_with_stops(
            "run to signal SIGBUS",
            [create_stop(
                Host,
                StopReason::Signal("SIGSEGV".into()),
                "f",
                1
            )]
        )
        .starts_with("fail")
    );
    assert!(
        run_with_stops(
            "break gpu @store as b\nrun to b",
            [create_hit(Host, STORE_LINE)]
        )
        .starts_with("fail")
    );
    let named_script =
        "break host @launch as b\nrun to b\ncontinue to b\nexpect hits b == 2\ncontinue to exit 0";
    assert!(
        run_with_stops(
            named_script,
            [(); 3].map(|()| create_hit(Host, LAUNCH_LINE))
        )
        .contains("expected exit 0, but the host hit `b`")
    );
}

#[test]
fn different_optimized_out_and_unreadable_values_have_distinct_messages() {
    for (statement, expected) in [
        (
            "expect count == 40",
            "fail value «count == 40» expected 40, got 4",
        ),
        (
            "expect unused != 1",
            "fail value «unused != 1» expected a value != 1, but the value is optimized out",
        ),
        (
            "expect cuont == 4",
            "fail value «cuont == 4» expected 4, but the debugger cannot read the value: no symbol cuont",
        ),
        (
            "expect unused is optimized out\nexpect cuont is refused",
            "pass",
        ),
        (
            "expect unused is refused",
            "fail value «unused» expected the value to be refused, but the value is optimized out",
        ),
        (
            "expect count + is refused",
            "error parse «expect count + is refused» cannot read a value: a syntax error",
        ),
        (
            "expect cuont is refused with /no symbol (?<name>.+)/\nexpect $name == \"cuont\"",
            "pass",
        ),
        (
            "expect cuont is refused with /memory/",
            "fail value «/memory/» the error does not match /memory/",
        ),
        (
            "expect count is optimized out",
            "fail value «count» expected the value to be optimized out, got 4",
        ),
        (
            "capture a = unused",
            "fail value «unused» the value for `$a` is optimized out",
        ),
        (
            "expect fatal is refused",
            "crash debugger «expect fatal is refused» gdb died of SIGABRT",
        ),
        (
            "expect count == $lane",
            "fail target «$lane» `$lane` has no value: no lane has the focus",
        ),
        (
            "expect gpu target",
            "fail target «expect gpu target» the debugger has no GPU target",
        ),
    ] {
        assert_eq!(run_at_host_stop(statement), expected);
    }
}

#[test]
fn variables_expand_to_c_literals() {
    let mut session = MockSession::new([create_hit(Host, LAUNCH_LINE)]);
    let script = "run to host @launch\ncapture p = out\nlet q = $p + 4\nlet n = -2\n\
                  expect memory i16[2] at \"${q}\" == [0, -16448]\nexpect memory f32 at \
                  \"${p}\" == -1.5\n\
                  set a[1-$n] = 'a'\nset b = $p\nfor i in 3..5:\n  expect register v${i} \
                  == $i\n  set register v${i} = $n";
    assert_eq!(run_script(&mut session, script), Outcome::pass());
    let expected = [
        "read 0x1004",
        "read 0x1000",
        "a[1-(-2)] = 97",
        "b = 4096",
        "%v3 = -2",
        "%v4 = -2",
    ];
    assert_eq!(session.request_log[3..], expected);
    assert!(
        run_at_host_stop("expect memory u8[5] at \"p\" != [1]")
            .ends_with("the debugger returned 4 of 5 bytes")
    );
    assert!(
        run_at_host_stop("capture n = count\nfor i in 4..$n:\n  expect count == 4")
            .starts_with("error parse «4..$n»")
    );
}

#[test]
fn backtrace_pattern_must_match_whole_stack() {
    for frames in [
        "main at @launch, middle, middle, outer",
        "main, ...",
        "..., middle, outer",
        "..., main, ..., outer, ...",
    ] {
        assert_eq!(
            run_at_host_stop(&format!("expect backtrace == [{frames}]")),
            "pass"
        );
    }
    for (frames, expected) in [
        ("main, middle", "expected 2 frames, got 4"),
        (
            "main, outer",
            "expected outer as frame 1, got middle at fill.hip:5",
        ),
        (
            "main at @store, ...",
            "expected main at fill.hip:10 as frame 0, got main at fill.hip:20 (@launch)",
        ),
        (
            "..., outer, main",
            "expected main in frame 4 or an outer frame, but no such frame exists",
        ),
    ] {
        assert!(
            run_at_host_stop(&format!("expect backtrace == [{frames}]")).ends_with(expected),
            "{frames}"
        );
    }
    assert_eq!(run_at_host_stop("frame outer\nexpect at @launch"), "pass");
    assert!(
        run_at_host_stop("frame middle\nexpect at @launch")
            .ends_with("but the selected frame is middle at fill.hip:5")
    );
    assert!(run_at_host_stop("frame 4").ends_with("the stack has no frame 4"));
}

#[test]
fn step_must_end_at_expected_destination() {
    let is_step_accepted = |statement: &str, side, function, line| {
        let stop = create_stop(
            side,
            StopReason::Stepped {
                return_value: Some(Value::Int(7)),
            },
            function,
            line,
        );
        run_with_stops(
            &format!("run to host @launch\n{statement}"),
            [create_hit(Host, LAUNCH_LINE), stop],
        ) == "pass"
    };
    assert!(
        is_step_accepted("step over to @store", Host, "main", STORE_LINE)
            && !is_step_accepted("step over to @store", Host, "main", 3)
    );
    assert!(
        is_step_accepted("step over", Host, "main", 3)
            && !is_step_accepted("step over", Host, "leaf", 3)
            && !is_step_accepted("step over", Gpu, "main", 3)
    );
    assert!(
        is_step_accepted("step into leaf", Host, "leaf", 3)
            && !is_step_accepted("step into leaf", Host, "main", 3)
    );
    assert!(
        is_step_accepted("step out returning 7", Host, "middle", 5)
            && !is_step_accepted("step out returning 8", Host, "middle", 5)
    );
    assert!(!is_step_accepted("step out", Host, "outer", 5));
    assert!(
        is_step_accepted("step instruction", Host, "main", 3)
            && !is_step_accepted("step instruction", Host, "main", LAUNCH_LINE)
    );
    assert!(
        !is_step_accepted("step over", Host, "main", LAUNCH_LINE)
            && !is_step_accepted("step into main", Host, "main", 3)
    );
    assert!(!is_step_accepted(
        "step over to signal SIGILL",
        Host,
        "main",
        3
    ));

    let other_wave = (
        create_stop(
            Gpu,
            StopReason::Stepped { return_value: None },
            "ns::fill",
            11,
        )
        .0,
        create_wave_stops(1, 32).remove(1).1,
    );
    let summary = run_with_stops(
        "run to gpu @store\nstep over",
        [create_wave_stops(1, 32).remove(0), other_wave],
    );
    assert!(
        summary.ends_with("moved the focus from block(0) thread(0) to block(0) thread(32)"),
        "{summary}"
    );
}

#[test]
fn timeout_reports_expected_stop_and_program_location() {
    let stops = [
        (Err(SessionError::TimedOut), None),
        create_stop(Gpu, StopReason::Interrupted, "spin", 3),
    ];
    let summary = run_with_stops("xfail because \"bug\"\nrun to exit 0", stops);
    let expected = "timeout exit «exit 0» timed out trying to reach exit 0\nthen: the gpu \
        was interrupted in spin at fill.hip:3";
    assert!(summary.starts_with(expected), "{summary}");
}

#[test]
fn reply_pattern_matches_last_reply_and_defines_variables() {
    let script = "send \"0x0010 a.b\"\nexpect reply matches /echo (?<n>\\w+) \
        (?<token>.+)$/\nexpect $n == 16\n\
                  send \"${n} axb\"\nexpect reply matches /0x0010/\nexpect reply lacks /${token}/\n\
                  send \"invalid\" fails with /echo/";
    assert_eq!(run_at_host_stop(script), "pass");
    for failing in [
        "send \"invalid\"",
        "send \"a\" fails with /echo/",
        "send \"a\"\nexpect reply lacks /echo/",
    ] {
        assert!(run_at_host_stop(failing).starts_with("fail"), "{failing}");
    }
    assert!(
        run_at_host_stop("on lldb:\n  let a = 1\nexpect count == $a")
            .starts_with("error parse «$a»")
    );
    assert!(
        run_with_stops("on lldb:\n  run to host f\nexpect count == 1", [])
            .starts_with("error parse")
    );
}

#[test]
fn output_check_waits_for_detached_program() {
    let script = "start until output \"ready\"\nattach\ndetach\nexpect output matches \
        /^sum (?<sum>\\d+)\\n/\nexpect $sum == 42";
    assert_eq!(
        run_with_stops(
            script,
            [create_stop(Host, StopReason::Interrupted, "main", 1)]
        ),
        "pass"
    );
    let summary = run_with_stops("start until output \"never\"\nattach", []);
    assert!(
        summary.ends_with("the output does not contain \"never\"\noutput: ready\noutput: sum 42"),
        "{summary}"
    );
}

#[test]
fn assignment_checks_range_of_qualified_bit_field() {
    for target in ["derived.Base::bits", "this->Base::bits", "Base::bits"] {
        assert_eq!(run_at_host_stop(&format!("set {target} = 7")), "pass");
        let summary = run_at_host_stop(&format!("set {target} = 9"));
        assert!(summary.ends_with("whose range is 0 to 7"), "{summary}");
    }
    assert_eq!(run_at_host_stop("set derived.bits = 9"), "pass");
}

#[test]
fn global_function_breakpoint_ignores_hits_in_other_scopes() {
    let create_stops = || {
        ["lib::dup", "dup"]
            .map(|function| create_stop(Host, StopReason::BreakpointHit(Vec::new()), function, 1))
    };
    for script in [
        "run to host ::dup\nexpect backtrace == [::dup, ...]",
        "break host ::dup as b\nrun to b\nexpect hits b == 1",
        "run to host dup\nexpect backtrace == [lib::dup, ...]",
    ] {
        assert_eq!(run_with_stops(script, create_stops()), "pass", "{script}");
    }
}
