//! Statements that start, restart and step a program, and commands that run a subprocess.

use dbgtest_test_macros::requires_tools;

use crate::project::{Project, get_host_debuggers};

const PROGRAM: &str = r#"
#include <stdio.h>
#include <unistd.h>

int status;
int *volatile null_pointer;

int main(int argc, char **argv) {
  if (argc > 1) {
    fclose(fopen("ready", "w"));
    while (access("finish", F_OK)) usleep(1000);
  }
  __asm__ volatile("nop\nassembly_label: nop");
  if (status == 2) *null_pointer = 1;  // @store
  puts(status ? "modified" : "original");
  return status;
}
"#;

const TESTS: &str = r#"
source a.c
test earlier_output:
  run to host main
  set status = 1
  continue to exit 1
  restart
  run to exit 0
  expect output matches /\Aoriginal/
  expect output contains "modified"
test exit_reply:
  run to exit 0
  on gdb or lldb:
    expect reply matches /exited/
test raw_attach:
  args "wait"
  start until file "ready"
  on gdb or lldb:
    send "attach ${pid}"
  expect status == 0
  shell "test -d /proc/${pid} && test -x ${program} && touch finish"
  continue to exit 0
test no_condition:
  args "wait"
  start
  attach
  detach
  shell "touch finish"
  wait for exit 0
test absent_file:
  start until file "ready"
  wait for exit 0
test existing_file:
  shell "touch ready"
  start until file "ready"
  wait for exit 0
test shell_status:
  let text = "a'; exit 0; '"
  shell "test ${text} = '${text}' && exit 3"
  run to exit 0
test assembly_label:
  requires gdb
  run to host assembly_label
  on gdb:
    send "print (long) $pc - (long) &assembly_label"
    expect reply matches /= 0$/
test step_until:
  run to host @store
  set status = 2
  step instruction until signal SIGSEGV
  expect at @store
test other_stop:
  run to host @store
  set status = 2
  step instruction until signal SIGFPE
test subprocess_output:
  requires gdb
  run to host main
  on gdb:
    send "pipe print 41+1 | cat"
    expect reply matches /= 42$/
    send "shell seq 2000; printf 7"
    expect reply matches /^2000\n7\z/
test debugger_environment:
  env for debugger MARKER="two words"
  run to host main
  shell "test \"$MARKER\" = 'two words'"
  on gdb or lldb:
    send "shell printenv MARKER"
    expect reply matches /^two words$/
test generated_core:
  requires gdb
  run to host @store
  save core as saved
  shell "mv saved.core renamed"
  open core "${work_directory}/renamed"
  expect at @store
"#;

#[requires_tools("gcc", "gdb", "lldb")]
#[test]
fn process_statements_fail_only_on_wrong_expectations() {
    let project = Project::new();
    project.write_file("a.c", PROGRAM);
    project.write_file("a.dbgtest", TESTS);
    let mut arguments = vec!["a.dbgtest"];
    for debugger in get_host_debuggers() {
        arguments.extend(["--debugger", debugger]);
    }
    project.run_dbgtest(&arguments).assert_only_failures(&[
        ("earlier_output", "does not contain \"modified\""),
        ("absent_file", "ended without creating the file `ready`"),
        ("existing_file", "exists before the program starts"),
        ("shell_status", "exit status: 3"),
        ("other_stop", "got SIGSEGV"),
    ]);
}
