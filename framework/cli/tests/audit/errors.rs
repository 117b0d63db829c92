//! Tests the audits that cannot give a verdict on the subject.

use dbgtest_core::event::Verdict;
use dbgtest_test_macros::requires_tools;

use crate::project::Project;
use crate::virtual_clock::{HungProcess, TIMEOUT_DIRECTIVE, build_library};

const RANDOM_SOURCE: &str = r#"#include <stdio.h>
#include <unistd.h>
int main(void) {
  int pid = getpid();
  printf("%d\n", pid);
}
"#;

/// Prints nothing. Some of the 256 random bits are equal in every reference run.
const SILENT_RANDOM_SOURCE: &str = r#"#include <sys/random.h>
int main(void) {
  struct { unsigned char bit : 1; } bits[256] = {0};
  long count = getrandom(bits, sizeof bits, 0);
  return count < 0;
}
"#;

/// Each source file, and a part of the message of its audit.
const SOURCES: [(&str, &str, &str); 7] = [
    (
        "correct.c",
        "int main(void) {\n  int zero = 0;\n  return zero;\n}\n",
        "",
    ),
    (
        "empty.c",
        "int main(void) {\n  return 0;\n}\n",
        "the audit compared no value",
    ),
    (
        "malformed.c",
        "int main(void) { return undeclared; }\n",
        "undeclared",
    ),
    (
        "random.c",
        RANDOM_SOURCE,
        "the program differs between runs",
    ),
    (
        "silent.c",
        SILENT_RANDOM_SOURCE,
        "the program differs between runs",
    ),
    (
        "uncalled.c",
        "// dbgtest:\n//   audit host unused\n// end\nint unused(int n) { return n; }\nint main(void) {}\n",
        "the reference never executes `unused`",
    ),
    (
        "unknown.c",
        "// dbgtest:\n//   audit host mian\n// end\nint main(void) {}\n",
        "no code for a function `mian`",
    ),
];

#[requires_tools("cc", "gdb")]
#[test]
fn audit_without_a_comparison_is_not_a_pass() {
    let project = Project::new();
    for (name, source, _) in SOURCES {
        project.write_file(name, source);
    }
    let options = ["--debugger=gdb", "--reference-debugger=gdb"];
    project
        .run_dbgtest(&[&["audit", "correct.c"], &options[..]].concat())
        .assert_exit_status(1)
        .assert_output_contains("the subject is the same configuration as its reference");
    let options = [&options[..], &["--compile-flags=-gdwarf-4"]].concat();
    let mut cases = Vec::new();
    for arguments in [
        &[
            "audit",
            "correct.c",
            "empty.c",
            "malformed.c",
            "random.c",
            "silent.c",
        ][..],
        &["uncalled.c", "unknown.c"],
    ] {
        cases.extend(project.run_dbgtest(&[arguments, &options].concat()).cases);
    }
    assert_eq!(cases.len(), SOURCES.len());
    for (case, (_, _, expected_text)) in cases.iter().zip(SOURCES) {
        let message = case.message.as_deref().unwrap_or_default();
        assert!(message.contains(expected_text), "{case:#?}");
        assert_eq!(case.verdict.is_failure(false), !expected_text.is_empty());
    }
}

#[requires_tools("cc", "gdb")]
#[test]
fn program_that_does_not_end_times_out() {
    let project = Project::new();
    let trigger_path = project.get_path("is_waiting");
    let source = format!(
        "// dbgtest:\n//   {TIMEOUT_DIRECTIVE}\n//   flags \"-gdwarf-4\"\n//   audit host main\n// end\n\
         #include <fcntl.h>\n#include <unistd.h>\n\
         int main(void) {{\n  return creat({trigger_path:?}, 0600) + pause();\n}}\n"
    );
    project.write_file("a.c", source);
    let library = build_library(&project, &trigger_path, HungProcess::Program);
    project
        .with_env("LD_PRELOAD", library)
        .run_dbgtest(&["a.c", "--debugger=gdb", "--reference-debugger=gdb"])
        .assert_verdicts(&[("a.c [gdb, none]", Verdict::Timeout)])
        .assert_output_contains("the program does not end: the reference neither reached");
}
