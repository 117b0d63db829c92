//! Tests process supervision with real programs.

use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use dbgtest_core::deadline::{Deadline, WaitError};
use dbgtest_core::process::{Channel, Child, Command, PseudoTerminal, Streams, write_executable};

fn get_default_deadline() -> Deadline {
    Deadline::after(Duration::from_secs(30))
}

fn create_shell_command(script: &str) -> Command {
    Command::new("sh").args(["-c", script])
}

fn is_alive(pid: &str) -> bool {
    Path::new("/proc").join(pid.trim()).exists()
}

fn spawn_with_channel(script: &str) -> (Child, Channel) {
    let (channel, child_endpoint) = Channel::create_pair().unwrap();
    let streams = Streams {
        stdin: Some(child_endpoint.try_clone().unwrap()),
        stdout: Some(child_endpoint),
        ..Streams::default()
    };
    (
        create_shell_command(script).spawn(streams).unwrap(),
        channel,
    )
}

const DAEMON_SCRIPT: &str = "(trap '' TERM HUP; setsid sleep 600 & echo $!)";

#[test]
fn run_returns_exit_status_stdout_and_stderr() {
    let command = create_shell_command("echo \"$A\" \"${HOME-unset}\"; pwd >&2; exit 7")
        .env("A", "a 'b'")
        .env_remove("HOME")
        .with_current_dir("/");
    for command in [create_shell_command(&command.to_shell_command()), command] {
        let output = command.run(&get_default_deadline()).unwrap();
        assert_eq!(
            (output.status.code(), &*output.stdout, &*output.stderr),
            (Some(7), "a 'b' unset\n", "/\n")
        );
    }
}

#[test]
fn spawn_error_includes_program_path() {
    let error = Command::new("/no/such/tool")
        .run(&get_default_deadline())
        .unwrap_err();
    assert!(
        error.to_string().starts_with("cannot run /no/such/tool"),
        "{error}"
    );
}

#[test]
fn daemon_is_killed_when_parent_exits() {
    let output = create_shell_command(DAEMON_SCRIPT)
        .run(&get_default_deadline())
        .unwrap();
    assert!(!is_alive(&output.stdout));
}

#[test]
fn continuous_output_times_out() {
    let result = Command::new("yes").run(&Deadline::after(Duration::from_millis(100)));
    assert!(matches!(result, Err(WaitError::TimedOut)));
}

#[test]
fn drop_kills_only_the_child_process_tree() {
    let unrelated_child = Command::new("sleep")
        .arg("600")
        .spawn(Streams::default())
        .unwrap();
    let (child, mut channel) = spawn_with_channel(&format!(
        "{DAEMON_SCRIPT}; sh -c 'echo $$; exec sleep 600'; true"
    ));
    let mut pids = vec![child.pid().to_string()];
    pids.extend((0..2).map(|_| channel.read_line(&get_default_deadline()).unwrap().unwrap()));
    assert!(pids.iter().all(|pid| is_alive(pid)));
    drop(child);
    assert!(!pids.iter().any(|pid| is_alive(pid)));
    assert!(is_alive(&unrelated_child.pid().to_string()));
    assert_eq!(channel.read_line(&get_default_deadline()).unwrap(), None);
}

#[test]
fn kill_orphans_leaves_child_running() {
    let (mut child, mut channel) = spawn_with_channel(&format!(
        "{DAEMON_SCRIPT}; echo ready; read line; printf \"got $line\""
    ));
    let daemon_pid = channel.read_line(&get_default_deadline()).unwrap().unwrap();
    assert_eq!(
        channel.read_line(&get_default_deadline()).unwrap().unwrap(),
        "ready"
    );
    child.kill_orphans().unwrap();
    assert!(!is_alive(&daemon_pid));
    channel
        .write_text("this\n", &get_default_deadline())
        .unwrap();
    assert_eq!(
        channel.read_line(&get_default_deadline()).unwrap().unwrap(),
        "got this"
    );
    assert!(child.wait(&get_default_deadline()).unwrap().success());
}

#[test]
fn pseudo_terminal_captures_output_unchanged() {
    let terminal = PseudoTerminal::open().unwrap();
    let streams = Streams {
        stdout: Some(terminal.open_writer().unwrap()),
        ..Streams::default()
    };
    let child = create_shell_command("test -t 1 && seq 100000")
        .spawn(streams)
        .unwrap();
    let wait_for_output = |predicate: fn(&str) -> bool| {
        terminal
            .wait_for_output(predicate, Some(child.as_fd()), &get_default_deadline())
            .unwrap()
    };
    assert!(wait_for_output(|text| text.ends_with("\n100000\n")));
    assert!(!wait_for_output(|text| text.contains('\r')));
    assert_eq!(terminal.get_output().lines().count(), 100_000);
}

#[test]
fn written_executable_runs_while_other_threads_fork() {
    let contents = &std::fs::read("/bin/true").unwrap();
    let directory = tempfile::tempdir().unwrap();
    std::thread::scope(|scope| {
        for thread_index in 0..8 {
            let path = directory.path().join(format!("true{thread_index}"));
            scope.spawn(move || {
                for _ in 0..40 {
                    write_executable(&path, contents).unwrap();
                    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
                    let output = Command::new(&path).run(&get_default_deadline());
                    assert!(output.unwrap().status.success());
                }
            });
        }
    });
}
