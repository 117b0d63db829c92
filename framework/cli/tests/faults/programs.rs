//! Test programs that hang, crash, start slowly or fork a daemon.

use dbgtest_core::event::Verdict::{self, Crash, Fail, Timeout};
use dbgtest_test_macros::requires_tools;

use super::fixture::{
    FORK_DAEMON, INAPPLICABLE_XFAIL, run_per_debugger, run_scenarios_per_debugger,
};
use crate::project::{Project, get_host_debuggers};
use crate::virtual_clock::HungProcess;

struct ProgramFault<'a> {
    script: &'a str,
    main_body: &'a str,
    expected_verdict: Verdict,
    expected_messages: &'a [&'a str],
}

#[requires_tools("cc", "c++", "gdb", "lldb")]
#[test]
fn program_fault_produces_the_matching_verdict() {
    let xfail_script = format!("{INAPPLICABLE_XFAIL}\nrun to exit 0");
    let attach_script = "start until output \"up\"\nattach\ncontinue to exit 0";
    let daemon_body = format!("{FORK_DAEMON} CREATE_FILE(fault_injected); for (;;) {{}}");
    let faults = [
        ProgramFault {
            script: &xfail_script,
            main_body: &daemon_body,
            expected_verdict: Timeout,
            expected_messages: &["the host was interrupted in", "main at faulted.c:"],
        },
        ProgramFault {
            script: &xfail_script,
            main_body: "CREATE_FILE(fault_injected); for (;;) puts(\"\\033[31m endless output\");",
            expected_verdict: Timeout,
            expected_messages: &["main at faulted.c:"],
        },
        ProgramFault {
            script: &xfail_script,
            main_body: "CREATE_FILE(fault_injected); kill(getppid(), SIGKILL); pause();",
            expected_verdict: Crash,
            expected_messages: &[],
        },
        ProgramFault {
            script: "run to exit 0",
            main_body: "CREATE_FILE(fault_injected); *(volatile int *)0 = 0;",
            expected_verdict: Fail,
            expected_messages: &["SIGSEGV"],
        },
        ProgramFault {
            script: attach_script,
            main_body: &daemon_body,
            expected_verdict: Timeout,
            expected_messages: &["see \"up\" in the output", "main at faulted.c:"],
        },
        ProgramFault {
            script: attach_script,
            main_body: "CREATE_FILE(fault_injected); abort();",
            expected_verdict: Fail,
            expected_messages: &["the output is empty"],
        },
        ProgramFault {
            script: "run to host main\ndetach\nexpect output contains \"bye\"",
            main_body: "CREATE_FILE(fault_injected); usleep(100000); puts(\"other text\");",
            expected_verdict: Fail,
            expected_messages: &["does not contain", "other text"],
        },
    ];
    run_scenarios_per_debugger(&faults, |fixture, fault| {
        fixture.write_timed_test(fault.script, fault.main_body);
        let command = fixture.create_command(&[]);
        let mut run =
            fixture.run_expecting_verdict(command, &[fault.expected_verdict], HungProcess::Program);
        for message in fault.expected_messages {
            run = run.assert_output_contains(message);
        }
        assert!(
            !run.combined_output.contains('\x1b'),
            "unescaped ESC:\n{}",
            run.combined_output
        );
        assert!(
            run.combined_output.len() < 10_000,
            "the output was not truncated"
        );
    });
}

#[requires_tools("cc", "c++", "gdb", "lldb")]
#[test]
fn kernel_timeout_reports_the_interrupted_location() {
    const SOURCE: &str = r#"// dbgtest:
//   timeout 20m
//   run to gpu @entry
//   continue to exit 0
// end
#include <hip/hip_runtime.h>
__global__ void spin() {
  usleep(1);  // @entry
  for (CREATE_FILE(fault_injected);;) __asm__("nop");
}
int main() { spin<<<1, 1>>>(); return hipDeviceSynchronize(); }
"#;
    run_per_debugger(|fixture| {
        fixture.write_source("faulted.hip", SOURCE);
        let command = fixture.create_command(&["--device", "cpu", "--filter", "control|cpu"]);
        fixture
            .run_expecting_verdict(command, &[Timeout], HungProcess::Program)
            .assert_output_contains("the gpu was interrupted in spin at");
    });
}

#[requires_tools("cc", "c++", "gdb", "lldb")]
#[test]
fn attach_waits_for_a_program_that_starts_slowly() {
    run_per_debugger(|fixture| {
        fixture.write_faulted_test(
            "start until output \"up\"\nattach\nframe main\nexpect ready == 1",
            "usleep(300000); volatile int ready = 1; puts(\"up\"); for (;;) pause();",
        );
        let command = fixture.create_command(&["--filter", "faulted"]);
        fixture.project.run_command(&command).assert_exit_status(0);
    });
}

/// The daemon inherits a file lock, so a leaked daemon fails the next repetition.
#[requires_tools("cc", "gdb", "lldb")]
#[test]
fn daemon_is_killed_before_the_debugger_is_reused() {
    for debugger in get_host_debuggers() {
        let project = Project::new();
        let lock_path = project.get_path("lock");
        let source = format!(
            "// dbgtest:
//   run to exit 0
// end
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>
int main(void) {{
  if (flock(open({lock_path:?}, O_CREAT, 0600), LOCK_EX | LOCK_NB)) return 1;
  if (!fork()) for (setsid();;) pause();
}}
"
        );
        project.write_file("a.c", source);
        project
            .run_dbgtest(&["a.c", "--debugger", debugger, "-j1", "--repeat", "3"])
            .assert_exit_status(0);
    }
}
