//! Tests LLDB's GPU plugin support without a GPU, against a mock LLDB for the vendors' plugins and
//! against a mock accelerator server for LLDB 23.

use std::fs;
use std::path::{Path, PathBuf};

use dbgtest_core::device::DeviceKind;
use dbgtest_core::process::{Command, Streams, quote_shell_argument};
use dbgtest_core::runner::{Capability, DebuggerFactory, LaunchConfig};
use dbgtest_core::session::{AddressSpace, Focus, Session, SessionError, Step, TargetOrigin};
use dbgtest_core::stop::{BreakpointLocation, Fault, Stop, StopReason, TargetKind};
use dbgtest_core::testing::require_tool;
use dbgtest_core::value::Value;
use dbgtest_runners::lldb::LldbRunner;
use dbgtest_runners::registry::ServerSelection;
use dbgtest_test_macros::requires_tools;

use crate::fixture::{
    DebuggerFixture, create_lldb_runners, get_lldb_major_version, get_mock_path, probe_lldb,
    resume_and_wait, run_command, unpack_stop, write_script,
};

/// The first LLDB release that supports accelerator plugins.
const MIN_ACCELERATOR_VERSION: u64 = 23;

fn create_gpu_fixture(arch: &str) -> DebuggerFixture {
    DebuggerFixture::new("two_processes.c").with_gpu(arch)
}

fn get_bridge_directory() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src/lldb/bridge")
}

/// Returns a runner for a mock LLDB that follows the requests and responses in `script_path`.
fn create_mock_runner(fixture: &DebuggerFixture, script_path: &Path) -> LldbRunner {
    let lldb_path = fixture.get_path("lldb");
    let mock_path = get_mock_path("mock_lldb.sh");
    write_script(
        &lldb_path,
        &format!(
            "exec sh {} {}",
            quote_shell_argument(mock_path),
            quote_shell_argument(script_path)
        ),
    );
    probe_lldb(&lldb_path, ServerSelection::None)
}

fn open_mock_session(fixture: &DebuggerFixture, script_name: &str) -> Box<dyn Session> {
    let runner = create_mock_runner(fixture, &get_mock_path(script_name));
    let device = DeviceKind::Gpu("sm_90".parse().unwrap());
    assert_eq!(
        runner.get_unsupported_reason(Capability::Gpu, &device),
        None
    );
    runner.open_session(&fixture.launch).unwrap()
}

/// Returns a runner for each installed LLDB that supports accelerator plugins.
fn create_accelerator_runners() -> impl Iterator<Item = LldbRunner> {
    require_tool(&format!("lldb>={MIN_ACCELERATOR_VERSION}"));
    create_lldb_runners().filter(|runner| get_lldb_major_version(runner) >= MIN_ACCELERATOR_VERSION)
}

/// Opens a session in which the child process of `two_processes.c` is the GPU target.
fn open_accelerator_session(fixture: &DebuggerFixture, runner: &LldbRunner) -> Box<dyn Session> {
    let server_path = fixture.get_path("server");
    let arguments = [
        &require_tool("python3"),
        &get_mock_path("accelerator_server.py"),
        &get_bridge_directory(),
        &runner.server().unwrap().path,
        &fixture.launch.program,
    ];
    let command_line = arguments.map(quote_shell_argument).join(" ");
    write_script(
        &server_path,
        &format!("unset PYTHONHOME; exec {command_line} \"$@\""),
    );
    probe_lldb(&runner.tool().path, ServerSelection::Explicit(&server_path))
        .open_session(&fixture.create_launch_config())
        .unwrap()
}

fn read_counter(session: &mut dyn Session) -> i128 {
    match session.evaluate_expression("loop_counter").unwrap() {
        Value::Int(counter) => counter,
        value => panic!("expected an integer in `loop_counter`, got {value}"),
    }
}

#[requires_tools("cc")]
#[test]
fn nvidia_target_reports_lanes_and_is_removed_with_the_host() {
    let fixture = create_gpu_fixture("sm_90");
    let session = &mut *open_mock_session(&fixture, "nvidia.txt");
    session
        .insert_breakpoint(
            TargetKind::Host,
            &BreakpointLocation::Function("main".into()),
            None,
        )
        .unwrap();
    assert_eq!(resume_and_wait(session).0, TargetKind::Host);
    let gpu_target = session.get_gpu_target().unwrap().unwrap();
    assert_eq!(gpu_target.arch, "nvptx64-nvidia-cuda");
    session
        .insert_breakpoint(
            TargetKind::Gpu,
            &BreakpointLocation::Function("fill".into()),
            None,
        )
        .unwrap();
    assert_eq!(
        resume_and_wait(session),
        (TargetKind::Gpu, StopReason::Fault(Fault::Memory))
    );

    let lanes = session.wave().unwrap().unwrap().lanes;
    let coordinates: Vec<_> = lanes
        .iter()
        .map(|lane| (lane.block.x, lane.thread.x, lane.wave, lane.index))
        .collect();
    assert_eq!(coordinates, [(2, 32, 1, 0), (2, 33, 1, 1)]);
    assert_eq!(session.focused_lane().unwrap(), Some(lanes[1]));
    let result = session.focus(Focus::FaultingLane);
    assert!(matches!(result, Err(SessionError::Refused(message)) if message.contains("which of")));
    session.focus(Focus::Lane(lanes[0])).unwrap();
    let bytes = session
        .read_memory(Some(AddressSpace::Shared), "tile", 2)
        .unwrap();
    assert_eq!(bytes, [10, 255]);
    session.kill().unwrap();
    assert_eq!(session.get_gpu_target().unwrap(), None);
}

#[requires_tools("cc")]
#[test]
fn cores_of_both_vendors_open_at_the_gpu_fault_without_a_device() {
    let fixture = DebuggerFixture::new("two_processes.c");
    let nvidia_core = fixture.get_path("nvidia.core");
    let cuda_elf_header = [&b"\x7fELF"[..], &[0; 14], &[190, 0]].concat();
    fs::write(&nvidia_core, cuda_elf_header).unwrap();
    let session = &mut *open_mock_session(&fixture, "cores.txt");

    let stop = session.open_core(&nvidia_core).unwrap();
    assert_eq!(
        unpack_stop(stop),
        (TargetKind::Gpu, StopReason::Fault(Fault::Assert))
    );
    session.focus(Focus::FaultingLane).unwrap();
    assert_eq!(session.focused_lane().unwrap().unwrap().thread.x, 1);

    let stop = session.open_core(&fixture.get_path("amd.core")).unwrap();
    assert_eq!(
        unpack_stop(stop),
        (TargetKind::Gpu, StopReason::Fault(Fault::Memory))
    );
    let Err(SessionError::Refused(message)) = session.count_active_lanes() else {
        panic!("expected an error, because a thread of an AMD core is a whole wave")
    };
    assert!(message.contains("belong to a wave"), "{message}");
}

#[requires_tools("cc", "lldb")]
#[test]
fn gpu_attach_starts_the_configured_server_through_lldb() {
    let fixture = DebuggerFixture::new("lifecycle.c").with_gpu("sm_90");
    let server_path = fixture.get_path("server");
    let log_path = fixture.get_path("arguments");
    for runner in create_lldb_runners() {
        let script = format!(
            r#"echo "$@" >>{}; exec {} "$@""#,
            quote_shell_argument(&log_path),
            quote_shell_argument(&runner.server().unwrap().path)
        );
        write_script(&server_path, &script);
        let program = Command::new(&fixture.launch.program)
            .arg("block")
            .allow_ptrace()
            .spawn(Streams::default())
            .unwrap();
        let mut session = probe_lldb(&runner.tool().path, ServerSelection::Explicit(&server_path))
            .open_session(&fixture.create_launch_config())
            .unwrap();
        let stop = session.attach(program.pid()).unwrap();
        assert_eq!(
            unpack_stop(stop),
            (TargetKind::Host, StopReason::Interrupted)
        );
        session.detach().unwrap();
        let arguments = fs::read_to_string(&log_path).unwrap();
        assert!(arguments.contains("--native-regs"), "{arguments}");
        assert!(!arguments.contains("--attach"), "{arguments}");
        fs::remove_file(&log_path).unwrap();
    }
}

#[test]
#[ignore = "requires LLDB 23, which `./dev test` installs for a separate run"]
fn pending_gpu_breakpoint_resolves_in_the_accelerator_target() {
    let fixture = create_gpu_fixture("gfx90a");
    let location = fixture.find_label("increment");
    for runner in create_accelerator_runners() {
        let session = &mut *open_accelerator_session(&fixture, &runner);
        let id = session
            .insert_breakpoint(TargetKind::Gpu, &location, None)
            .unwrap();
        assert_eq!(session.get_gpu_target().unwrap(), None);
        assert_eq!(
            resume_and_wait(session),
            (TargetKind::Gpu, StopReason::BreakpointHit(vec![id]))
        );
        let gpu_target = session.get_gpu_target().unwrap().unwrap();
        assert_eq!(gpu_target.origin, TargetOrigin::Created);
        let counter = read_counter(session);
        assert_eq!(
            resume_and_wait(session),
            (TargetKind::Gpu, StopReason::BreakpointHit(vec![id]))
        );
        assert_eq!(read_counter(session), counter + 1);

        let output = fixture.run_lldb_replay(&session.create_replay(), &["p dbgtest_device_pid"]);
        assert!(output.contains("(int) 0"), "{output}");
        assert!(!output.contains("no process event arrived"), "{output}");
        session.kill().unwrap();
        assert_eq!(session.get_gpu_target().unwrap(), None);
    }
}

#[test]
#[ignore = "requires LLDB 23, which `./dev test` installs for a separate run"]
fn accelerator_target_supports_conditions_and_steps() {
    for arch in ["gfx90a", "sm_90"] {
        let fixture = create_gpu_fixture(arch);
        let location = fixture.find_label("increment");
        for runner in create_accelerator_runners() {
            let session = &mut *open_accelerator_session(&fixture, &runner);
            let id = session
                .insert_breakpoint(TargetKind::Gpu, &location, Some("loop_counter % 3 == 0"))
                .unwrap();
            assert_eq!(
                resume_and_wait(session),
                (TargetKind::Gpu, StopReason::BreakpointHit(vec![id]))
            );
            let counter = read_counter(session);
            for (step, expected) in [(Step::Over, "increment_counter"), (Step::Out, "main")] {
                let stop = session.step(step).unwrap();
                let Stop::Paused {
                    side: TargetKind::Gpu,
                    reason: StopReason::Stepped { .. },
                    frame,
                    ..
                } = stop
                else {
                    panic!("expected a completed GPU step, got {stop:?}");
                };
                assert_eq!(frame.function.as_deref(), Some(expected));
            }
            assert_eq!(
                resume_and_wait(session),
                (TargetKind::Gpu, StopReason::BreakpointHit(vec![id]))
            );
            assert_eq!(read_counter(session), counter + 3);
            let bytes = session
                .read_memory(Some(AddressSpace::Global), "&loop_counter", 4)
                .unwrap();
            assert_eq!(bytes, i32::try_from(counter + 3).unwrap().to_le_bytes());

            session.delete(id).unwrap();
            session
                .insert_breakpoint(TargetKind::Gpu, &location, Some("unknown_name == 77"))
                .unwrap();
            let result = session.resume().and_then(|()| session.wait_for_stop());
            let message = result.unwrap_err().to_string();
            assert!(message.contains("error evaluating condition"), "{message}");
            assert!(message.contains("'unknown_name'"), "{message}");
        }
    }
}

#[requires_tools("cc", "lldb")]
#[test]
fn host_step_continues_past_the_internal_queue_breakpoint() {
    let fixture = DebuggerFixture::new("queue.c").with_gpu("gfx942");
    for runner in create_lldb_runners() {
        let launch = LaunchConfig {
            transcript: Default::default(),
            ..fixture.create_launch_config()
        };
        let session = &mut *runner.open_session(&launch).unwrap();
        session
            .insert_breakpoint(TargetKind::Host, &fixture.find_label("create"), None)
            .unwrap();
        resume_and_wait(session);
        let stop = session.step(Step::Over).unwrap();
        let Stop::Paused {
            reason: StopReason::Stepped { .. },
            frame,
            ..
        } = stop
        else {
            panic!("expected a completed step, got {stop:?}")
        };
        assert_eq!(
            frame.source.map(BreakpointLocation::Line),
            Some(fixture.find_label("created"))
        );
        let transcript = launch.transcript.get_text();
        assert!(
            transcript.contains(r#"{"int":4660}"#),
            "the queue's address was not read:\n{transcript}"
        );
    }
}

#[requires_tools("cc")]
#[test]
fn nvidia_attach_runs_the_host_until_the_gpu_target_stops() {
    let fixture = create_gpu_fixture("sm_90");
    let session = &mut *open_mock_session(&fixture, "nvidia_attach.txt");
    let stop = session.attach(70).unwrap();
    assert_eq!(
        unpack_stop(stop),
        (TargetKind::Gpu, StopReason::Interrupted)
    );
    assert_eq!(session.count_active_lanes().unwrap(), 2);
}

#[requires_tools("cc")]
#[test]
fn unsupported_operations_are_reported_before_launch() {
    let fixture = create_gpu_fixture("gfx942");
    let runner = create_mock_runner(&fixture, Path::new("/dev/null"));
    let archs = ["gfx942", "gfx1250", "sm_90"];
    for (capability, expected) in [
        (Capability::LaneCoordinates, [true, false, true]),
        (Capability::TargetArch, [true, true, false]),
        (Capability::Attach, [false, false, true]),
        (
            Capability::RegisterWrite(TargetKind::Gpu),
            [false, false, true],
        ),
        (Capability::RegisterWrite(TargetKind::Host), [true; 3]),
        (Capability::Fault(Fault::Misaligned), [false, false, true]),
        (Capability::Fault(Fault::Arithmetic), [false; 3]),
        (Capability::BuiltInVariables, [false; 3]),
        (Capability::Watchpoint(TargetKind::Gpu), [false; 3]),
        (Capability::SaveCore, [false; 3]),
    ] {
        let is_supported = archs.map(|arch| {
            let device = DeviceKind::Gpu(arch.parse().unwrap());
            runner.get_unsupported_reason(capability, &device).is_none()
        });
        assert_eq!(is_supported, expected, "{capability:?} on {archs:?}");
    }
}

#[requires_tools("lldb")]
#[test]
fn upstream_lldb_reports_missing_gpu_capabilities() {
    for runner in create_lldb_runners() {
        let get_reason = |capability, arch: &str| {
            let device = DeviceKind::Gpu(arch.parse().unwrap());
            runner.get_unsupported_reason(capability, &device).unwrap()
        };
        assert!(get_reason(Capability::LaneCoordinates, "gfx942").contains("GetLaneID"));
        if get_lldb_major_version(&runner) < MIN_ACCELERATOR_VERSION {
            for arch in ["gfx90a", "sm_90"] {
                assert!(get_reason(Capability::Gpu, arch).contains("no GPU plugin"));
            }
        }
    }
}

#[requires_tools("python3")]
#[test]
fn announcer_accepts_the_initialize_packet_with_or_without_arguments() {
    let script = "import announcer, socket
proxy_socket, server_socket = socket.socketpair()
proxy = announcer.Announcer(proxy_socket.detach(), {'hook': 'ready', 'pid': 'pid'}, str)
for suffix in (b'', b':{}', b'Other'):
    print(proxy.answer(b'jAcceleratorPluginInitialize' + suffix) is not None)";
    let command = Command::new(require_tool("python3"))
        .args(["-B", "-c", script])
        .with_current_dir(get_bridge_directory());
    assert_eq!(run_command(command), "True\nTrue\nFalse\n");
}
