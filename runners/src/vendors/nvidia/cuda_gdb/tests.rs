//! Tests run control against a mock cuda-gdb, because a live process requires a GPU.

use dbgtest_core::lane::Lane;
use dbgtest_core::session::{Focus, Session};
use dbgtest_core::stop::Stop;

use super::*;
use crate::backend::INITIAL_TARGET;
use crate::gdb::fixture::{GdbFixture, create_line_location, expect_stopped, resume_until_stop};
use crate::testing::MockGdb;

const STARTED: &str = MockGdb::STARTED;
const RUNNING: &str = MockGdb::RUNNING;
const HIT: &str = r#"reason="breakpoint-hit",disp="keep",bkptno="1""#;
const STEPPED: &str = r#"reason="end-stepping-range""#;
const BREAKPOINT_PC: u64 = 0x7000_0100;

fn format_focus(thread: u32) -> String {
    let warp = thread / 32;
    let lane = thread % 32;
    format!(
        r#"CudaFocus={{device="0",sm="0",warp="{warp}",lane="{lane}",kernel="0",grid="1",blockIdx="(0,0,0)",threadIdx="({thread},0,0)"}}"#
    )
}

fn format_frame(pc: u64) -> String {
    format!(
        r#"frame={{addr="{pc:#018x}",func="fill",args=[],file="kernel.cpp",line="8",arch="m68k"}}"#
    )
}

fn format_stop(thread: u32, reason: &str, pc: u64) -> String {
    format!(
        r#"*stopped,{},{reason},{},thread-id="1",stopped-threads="all",core="0""#,
        format_focus(thread),
        format_frame(pc)
    )
}

fn format_host_stop(reason: &str) -> String {
    format!(
        r#"*stopped,{reason},frame={{addr="0x1000",func="fill",line="8",arch="i386:x86-64"}},thread-id="1""#
    )
}

fn format_table(rows: impl IntoIterator<Item = String>) -> String {
    let rows: Vec<_> = rows
        .into_iter()
        .map(|row| format!("Row={{{row}}}"))
        .collect();
    format!("^done,Table={{hdr=[],body=[{}]}}", rows.join(","))
}

/// Formats the first two lanes of the warp that starts at `first_thread`. Lane 1 has `exception`.
fn format_lanes(first_thread: u32, exception: &str) -> String {
    format_table([(0, "None"), (1, exception)].map(|(lane, exception)| {
        format!(
            r#"lane="{lane}",state="active",threadIdx="({},0,0)",exception="{exception}""#,
            first_thread + lane
        )
    }))
}

/// Formats the warps that have the given first active threads and program counters.
fn format_warps(positions: &[(u32, u64)]) -> String {
    format_table(positions.iter().map(|(thread, pc)| {
        format!(r#"active_lanes_mask="0x3",active_physical_pc="{pc:#x}",kernel="0",blockIdx="(0,0,0)",threadIdx="({thread},0,0)""#)
    }))
}

/// Creates a mock with one block of three warps, and breakpoint 1 at [`BREAKPOINT_PC`].
fn create_mock_cuda_gdb() -> MockGdb {
    let location = format!(r#"{{number="1.2",enabled="y",addr="{BREAKPOINT_PC:#x}"}}"#);
    let breakpoint =
        format!(r#"bkpt={{number="1",enabled="y",addr="<MULTIPLE>",locations=[{location}]}}"#);
    MockGdb::new("NVIDIA (R) cuda-gdb 13.2\nBased on GNU gdb 16.3")
        .with_default_response("-break-insert*", &[&format!("^done,{breakpoint}")])
        .with_default_response(
            "-break-info 1",
            &[&format!("^done,BreakpointTable={{body=[{breakpoint}]}}")],
        )
        .with_default_response(
            "-cuda-focus-switch*",
            &[&format!("^done,{}", format_frame(BREAKPOINT_PC))],
        )
        .with_default_response(
            "-cuda-info-kernels",
            &[&format_table([
                r#"kernel="0",gridDim="(1,1,1)",blockDim="(96,1,1)""#.into(),
            ])],
        )
        .with_default_response(
            "-stack-list-frames*",
            &[&format!("^done,stack=[{}]", format_frame(BREAKPOINT_PC))],
        )
}

fn get_first_thread(session: &mut dyn Session) -> u32 {
    session.wave().unwrap().unwrap().lanes[0].thread.x
}

#[test]
fn simultaneous_hits_are_reported_once_per_warp() {
    let script = create_mock_cuda_gdb()
        .expect_command(
            "-exec-run*",
            &[STARTED, &format_stop(32, HIT, BREAKPOINT_PC)],
        )
        .expect_command("-cuda-info-lanes", &[&format_lanes(32, "None")])
        .expect_command(
            "-cuda-info-warps*",
            &[&format_warps(&[
                (0, BREAKPOINT_PC),
                (32, BREAKPOINT_PC),
                (64, BREAKPOINT_PC - 32),
            ])],
        )
        .expect_command("-cuda-info-lanes", &[&format_lanes(0, "None")])
        .expect_command("-cuda-info-lanes", &[&format_lanes(0, "None")])
        .expect_command(
            "-exec-step-instruction*",
            &[RUNNING, &format_stop(0, STEPPED, BREAKPOINT_PC + 16)],
        )
        // The second warp traps again without advancing.
        .expect_command(
            "-exec-step-instruction*",
            &[RUNNING, &format_stop(32, HIT, BREAKPOINT_PC)],
        )
        .expect_command(
            "-exec-step-instruction*",
            &[RUNNING, &format_stop(32, STEPPED, BREAKPOINT_PC + 16)],
        )
        // The first warp hits the breakpoint again in the next loop iteration.
        .expect_command(
            "-exec-continue*",
            &[RUNNING, &format_stop(0, HIT, BREAKPOINT_PC)],
        )
        .expect_command("-cuda-info-lanes", &[&format_lanes(0, "None")])
        .expect_command("-exec-continue*", &[RUNNING, MockGdb::EXITED]);
    let fixture = GdbFixture::from_script(&script, "sm_90");
    let session = &mut *fixture.open_session();
    let id = session
        .insert_breakpoint(TargetKind::Gpu, &create_line_location(8), None)
        .unwrap();
    for (expected_thread, resume_count) in [(32, 0), (0, 0), (0, 1)] {
        assert_eq!(
            resume_until_stop(session),
            (TargetKind::Gpu, StopReason::BreakpointHit(vec![id]))
        );
        assert_eq!(
            (
                get_first_thread(session),
                fixture.find_sent_commands(&["-exec-continue"]).len()
            ),
            (expected_thread, resume_count)
        );
    }
    session.delete(id).unwrap();
    session.resume().unwrap();
    assert_eq!(
        session.wait_for_stop().unwrap(),
        Stop::Exited(INITIAL_TARGET, 0)
    );
    assert_eq!(
        fixture
            .find_sent_commands(&["-exec-step-instruction"])
            .len(),
        3
    );
}

#[test]
fn host_hit_of_a_gpu_breakpoint_is_ignored() {
    let script = create_mock_cuda_gdb()
        .expect_command("-exec-run*", &[STARTED, &format_host_stop(HIT)])
        .expect_command("-exec-continue*", &[RUNNING, MockGdb::EXITED]);
    let fixture = GdbFixture::from_script(&script, "sm_90");
    let session = &mut *fixture.open_session();
    session
        .insert_breakpoint(TargetKind::Gpu, &create_line_location(8), None)
        .unwrap();
    session.resume().unwrap();
    assert_eq!(
        session.wait_for_stop().unwrap(),
        Stop::Exited(INITIAL_TARGET, 0)
    );
}

#[test]
fn gpu_condition_error_is_ignored_on_the_host_and_reported_on_the_gpu() {
    let condition_error = r#"&"Error in testing condition for breakpoint 1:\nNo such thing\n""#;
    let script = create_mock_cuda_gdb()
        .expect_command(
            "-exec-run*",
            &[STARTED, condition_error, &format_host_stop(HIT)],
        )
        .expect_command(
            "-exec-continue*",
            &[
                RUNNING,
                condition_error,
                &format_stop(0, HIT, BREAKPOINT_PC),
            ],
        )
        .with_default_response("-cuda-info-lanes", &[&format_lanes(0, "None")]);
    let fixture = GdbFixture::from_script(&script, "sm_90");
    let session = &mut *fixture.open_session();
    session
        .insert_breakpoint(
            TargetKind::Gpu,
            &create_line_location(8),
            Some("threadIdx.x"),
        )
        .unwrap();
    session.resume().unwrap();
    assert!(
        session
            .wait_for_stop()
            .unwrap_err()
            .to_string()
            .contains("No such thing")
    );
    assert_eq!(fixture.find_sent_commands(&["-exec-continue"]).len(), 1);
}

#[test]
fn lane_step_continues_past_a_gpu_location_of_a_host_breakpoint() {
    let callee_stack = format!(
        "^done,stack=[{},{}]",
        format_frame(BREAKPOINT_PC + 256),
        format_frame(BREAKPOINT_PC + 16)
    );
    let script = create_mock_cuda_gdb()
        .expect_command(
            "-exec-run*",
            &[
                STARTED,
                &format_stop(
                    0,
                    r#"reason="signal-received",signal-name="SIGTRAP""#,
                    BREAKPOINT_PC,
                ),
            ],
        )
        .expect_command(
            "-exec-next ",
            &[RUNNING, &format_stop(0, HIT, BREAKPOINT_PC + 256)],
        )
        .expect_command("-stack-list-frames*", &[&callee_stack])
        .expect_command(
            "-exec-finish ",
            &[
                RUNNING,
                &format_stop(0, r#"reason="function-finished""#, BREAKPOINT_PC + 16),
            ],
        )
        .expect_command(
            "-exec-next ",
            &[RUNNING, &format_stop(0, STEPPED, BREAKPOINT_PC + 64)],
        )
        .with_default_response("-cuda-info-lanes", &[&format_lanes(0, "None")]);
    let fixture = GdbFixture::from_script(&script, "sm_90");
    let session = &mut *fixture.open_session();
    session
        .insert_breakpoint(TargetKind::Host, &create_line_location(3), None)
        .unwrap();
    resume_until_stop(session);
    let Stop::Paused { reason, frame, .. } = session.step(Step::Over).unwrap() else {
        panic!("expected a stop after the step")
    };
    assert_eq!(
        (reason, frame.pc),
        (
            StopReason::Stepped { return_value: None },
            BREAKPOINT_PC + 64
        )
    );
}

#[test]
fn lane_focus_is_restored_after_a_host_backtrace_and_a_step() {
    let script = create_mock_cuda_gdb()
        .expect_command(
            "-exec-run*",
            &[STARTED, &format_stop(0, HIT, BREAKPOINT_PC)],
        )
        .expect_command(
            "-exec-next ",
            &[RUNNING, &format_stop(1, STEPPED, BREAKPOINT_PC + 64)],
        )
        .with_default_response(
            "-list-thread-groups i1",
            &[r#"^done,threads=[{id="1",target-id="process 2147483000"}]"#],
        )
        .with_default_response("-cuda-info-lanes", &[&format_lanes(0, "None")]);
    let fixture = GdbFixture::from_script(&script, "sm_90");
    let session = &mut *fixture.open_session();
    session
        .insert_breakpoint(TargetKind::Gpu, &create_line_location(8), None)
        .unwrap();
    resume_until_stop(session);
    let second_lane = session.wave().unwrap().unwrap().lanes[1];
    assert!(
        session
            .focus(Focus::Lane(Lane {
                index: 2,
                ..second_lane
            }))
            .is_err()
    );
    session.focus(Focus::Host).unwrap();
    session.backtrace().unwrap();
    session.focus(Focus::Lane(second_lane)).unwrap();
    assert_eq!(
        expect_stopped(session.step(Step::Over).unwrap()),
        (TargetKind::Gpu, StopReason::Stepped { return_value: None })
    );
    assert_eq!(session.focused_lane().unwrap(), Some(second_lane));
    let switch_command = "-cuda-focus-switch kernel 0 block (0,0,0) thread (1,0,0)";
    let host_commands = [
        "-thread-select 1",
        "-stack-list-frames --thread 1 --frame 0 0 9999",
    ];
    assert_eq!(
        fixture.find_sent_commands(&["-switch", "-select", "-stack-list-frames --", "-next"])[1..],
        [
            host_commands[0],
            host_commands[1],
            switch_command,
            "-stack-select-frame 0",
            "-exec-next",
            switch_command
        ]
    );
    assert!(
        session.create_replay().files[0]
            .1
            .contains("cuda kernel 0 block (0,0,0) thread (1,0,0)\nselect-frame 0\nnext")
    );
}

#[test]
fn signals_with_a_cuda_focus_are_faults() {
    for (signal, meaning, exception, reason, lane) in [
        (
            "CUDA_EXCEPTION_14",
            "Warp Illegal Address",
            "Warp Illegal Address",
            StopReason::Fault(Fault::Memory),
            1,
        ),
        (
            "CUDA_EXCEPTION_12",
            "Warp Assert",
            "None",
            StopReason::Fault(Fault::Assert),
            0,
        ),
        (
            "SIGTRAP",
            "Trace/breakpoint trap",
            "None",
            StopReason::Fault(Fault::Trap),
            0,
        ),
        (
            "CUDA_EXCEPTION_8",
            "",
            "Warp Invalid PC",
            StopReason::Signal("CUDA_EXCEPTION_8 (Warp Invalid PC)".into()),
            1,
        ),
    ] {
        let signal_fields = format!(
            r#"reason="signal-received",signal-name="{signal}",signal-meaning="{meaning}""#
        );
        let script = create_mock_cuda_gdb()
            .expect_command(
                "-exec-run*",
                &[STARTED, &format_stop(0, &signal_fields, BREAKPOINT_PC)],
            )
            .expect_command("-cuda-info-lanes", &[&format_lanes(0, exception)]);
        let fixture = GdbFixture::from_script(&script, "sm_90");
        let session = &mut *fixture.open_session();
        assert_eq!(resume_until_stop(session), (TargetKind::Gpu, reason));
        session.focus(Focus::FaultingLane).unwrap();
        assert_eq!(session.focused_lane().unwrap().unwrap().index, lane);
    }
}

#[test]
fn exception_of_an_exited_warp_is_a_fault_without_a_lane() {
    let signal_fields = r#"reason="signal-received",signal-name="CUDA_EXCEPTION_14",signal-meaning="Warp Illegal Address""#;
    let fixture = GdbFixture::from_script(
        &create_mock_cuda_gdb()
            .expect_command("-exec-run*", &[STARTED, &format_host_stop(signal_fields)]),
        "sm_90",
    );
    let session = &mut *fixture.open_session();
    assert_eq!(
        resume_until_stop(session),
        (TargetKind::Gpu, StopReason::Fault(Fault::Memory))
    );
    assert_eq!(
        session.backtrace().unwrap_err().to_string(),
        "no wave is stopped"
    );
}

#[test]
fn memory_exception_in_several_lanes_has_no_faulting_lane() {
    let script = create_mock_cuda_gdb()
        .expect_command(
            "-exec-run*",
            &[
                STARTED,
                &format_stop(
                    0,
                    r#"reason="signal-received",signal-name="CUDA_EXCEPTION_14""#,
                    BREAKPOINT_PC,
                ),
            ],
        )
        .expect_command(
            "-cuda-info-lanes",
            &[&format_lanes(0, "None").replace("None", "Warp Illegal Address")],
        );
    let fixture = GdbFixture::from_script(&script, "sm_90");
    let session = &mut *fixture.open_session();
    assert_eq!(
        resume_until_stop(session),
        (TargetKind::Gpu, StopReason::Fault(Fault::Memory))
    );
    assert!(
        session
            .focus(Focus::FaultingLane)
            .unwrap_err()
            .to_string()
            .contains("does not report which")
    );
}

#[test]
fn attach_to_a_running_kernel_reports_one_stop() {
    let host_record = format!(r#"*stopped,{},thread-id="1""#, format_frame(0x1000));
    let gpu_record = format!(
        r#"*stopped,{},{},thread-id="1""#,
        format_focus(32),
        format_frame(BREAKPOINT_PC - 32)
    );
    let script = create_mock_cuda_gdb()
        .expect_command(
            "-target-attach*",
            &[
                STARTED,
                &host_record,
                r#"*running,thread-id="all""#,
                &gpu_record,
            ],
        )
        .expect_command("-exec-continue*", &[RUNNING, MockGdb::EXITED])
        .with_default_response(
            "-cuda-focus-query*",
            &[&format!("^done,{}", format_focus(32))],
        )
        .with_default_response("-cuda-info-lanes", &[&format_lanes(32, "None")]);
    let fixture = GdbFixture::from_script(&script, "sm_90");
    let session = &mut *fixture.open_session();
    assert_eq!(
        expect_stopped(session.attach(2_147_483_000).unwrap()),
        (TargetKind::Gpu, StopReason::Interrupted)
    );
    assert_eq!(get_first_thread(session), 32);
    session.resume().unwrap();
    assert_eq!(
        session.wait_for_stop().unwrap(),
        Stop::Exited(INITIAL_TARGET, 0)
    );
}

#[test]
fn interrupt_is_reported_on_the_focused_target() {
    let signal_fields = r#"reason="signal-received",signal-name="SIGINT""#;
    for (record, side) in [
        (
            format_stop(0, signal_fields, BREAKPOINT_PC),
            TargetKind::Gpu,
        ),
        (format_host_stop(signal_fields), TargetKind::Host),
    ] {
        let script = create_mock_cuda_gdb()
            .expect_command("-exec-run*", &[STARTED])
            .expect_command("-exec-interrupt", &["^done", &record])
            .with_default_response("-cuda-info-lanes", &[&format_lanes(0, "None")]);
        let fixture = GdbFixture::from_script(&script, "sm_90");
        let session = &mut *fixture.open_session();
        session.resume().unwrap();
        assert_eq!(
            expect_stopped(session.interrupt().unwrap()),
            (side, StopReason::Interrupted)
        );
    }
}
