//! Tests of `--bisect`, and of the recipe for `git bisect run`.

use std::path::Path;

use dbgtest_test_macros::requires_tools;

use super::run_shell;
use crate::project::{HOST_TEST, Project};

#[requires_tools("cc", "gdb")]
#[test]
fn exit_status_is_125_only_if_tool_cannot_run() {
    let project = Project::new();
    project.write_file("good.c", HOST_TEST);
    project.write_file("bad.c", HOST_TEST.replace("== 42", "== 43"));
    project.write_file("rejected.c", format!("{HOST_TEST}#error\n"));
    project.write_script(
        "crashing-gdb",
        "[ \"$1\" = --version ] && exec gdb \"$@\"\nkill -SEGV $$",
    );
    for (arguments, status) in [
        ("good.c --debugger=./absent", 125),
        ("good.c --debugger=./crashing-gdb", 125),
        ("good.c --debugger=gdb --cc=false", 125),
        ("good.c --debugger=gdb --filter=absent", 125),
        ("rejected.c --debugger=gdb", 125),
        ("rejected.c bad.c --debugger=gdb", 1),
        ("absent.c --debugger=gdb", 2),
    ] {
        let mut arguments: Vec<_> = arguments.split(' ').collect();
        arguments.push("--bisect");
        let output = project.run_dbgtest(&arguments);
        assert_eq!(output.status, Some(status), "{}", output.combined_output);
    }
}

#[requires_tools("cc", "gdb", "git")]
#[test]
fn recipe_finds_first_bad_revision_of_compiler() {
    const GOOD: &str = "exec cc \"$@\"";
    const BAD: &str = "exec cc \"$@\" -g0";
    let project = Project::new();
    project.write_file("a.c", HOST_TEST);
    run_shell(&project, "git init -q compiler");
    // The second revision does not run, the third does not build, and the fifth loses debug info.
    for (index, body) in [GOOD, "exit 1", "if", GOOD, BAD].iter().enumerate() {
        project.write_script("compiler/driver.sh", body);
        run_shell(
            &project,
            &format!(
                "cd compiler; git add driver.sh
                 git -c user.name=test -c user.email=test@example.com commit -qm revision-{index}"
            ),
        );
    }
    let binary_directory = Path::new(env!("CARGO_BIN_EXE_dbgtest")).parent().unwrap();
    let output = run_shell(
        &project,
        &format!(
            "cd compiler; git bisect start HEAD HEAD~4
             PATH='{}':$PATH git bisect run sh '{}/docs/recipes/bisect.sh' \
               'sh -n driver.sh && cp driver.sh driver' \
               ../a.c --cc ./driver --debugger gdb --cache ../cache
             git bisect log",
            binary_directory.display(),
            env!("CARGO_MANIFEST_DIR")
        ),
    );
    let has_log_line = |prefix: &str, subject: &str| {
        let mut lines = output.lines();
        lines.any(|line| line.starts_with(prefix) && line.ends_with(subject))
    };
    assert!(has_log_line("# skip:", "revision-2"), "{output}");
    assert!(
        has_log_line("# first bad commit:", "revision-4"),
        "{output}"
    );
}
