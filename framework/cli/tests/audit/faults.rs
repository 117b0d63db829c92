//! Tests that an audit finds faults in the debugger's replies and in the compiler's debug info.

use dbgtest_test_macros::requires_tools;

use super::{HOST_SOURCE, KERNEL_SOURCE, get_cell_counts};
use crate::project::{Project, RunOutput};

/// Writes a GDB whose commands and replies pass through the `sed` scripts `commands` and `replies`.
fn write_faulty_gdb(project: &Project, commands: &str, replies: &str) {
    let body = format!(
        "case \"$*\" in *--version*|*-batch*) exec gdb \"$@\" ;; esac\n\
         sed -uE '{commands}' | gdb \"$@\" | sed -uE '{replies}'"
    );
    project.write_script("faulty/gdb", &body);
}

/// Runs the regression script of the only case in `output` with `options`.
fn run_regression(project: &Project, output: &RunOutput, options: &[&str]) -> RunOutput {
    let directory = output.cases[0].artifact_directory.as_ref().unwrap();
    let script = format!("dbgtest-out/{directory}/regression.dbgtest");
    project.run_dbgtest(&[&[&script, "--out=regression-out"], options].concat())
}

#[requires_tools("g++", "gdb")]
#[test]
fn swapped_lanes_are_wrong_and_fail_the_regression_script() {
    let project = Project::new();
    project.write_file(
        "a.dbgtest",
        "source \"a.hip\"\nrequires device.cpu\naudit gpu scale\n",
    );
    project.write_file("a.hip", KERNEL_SOURCE);
    write_faulty_gdb(
        &project,
        "",
        r#"s/value="100"/value="102"/;t;s/value="102"/value="100"/"#,
    );
    let faulty_options = ["--debugger=faulty/gdb", "--device=cpu", "--filter=cpu]"];
    let output = project
        .run_dbgtest(
            &[
                &["a.dbgtest", "--reference-debugger=gdb"],
                &faulty_options[..],
            ]
            .concat(),
        )
        .assert_exit_status(1)
        .assert_output_contains(
            "wrong value at a.hip:8, hit 1 on block(0) thread(0): `id` is 102, and is 100 in",
        )
        .assert_output_contains("DW_OP_fbreg");
    let counts = get_cell_counts(&output.cases[0], 13, "id");
    assert_eq!((counts.matched, counts.wrong), (2, 2));
    run_regression(&project, &output, &faulty_options)
        .assert_exit_status(1)
        .assert_output_contains("expected 100, got 102");
    run_regression(
        &project,
        &output,
        &["--debugger=gdb", "--device=cpu", "--filter=cpu]"],
    )
    .assert_exit_status(0);
}

#[requires_tools("cc", "gdb")]
#[test]
fn each_kind_of_host_fault_is_classified() {
    let project = Project::new();
    project.write_file("a.c", HOST_SOURCE);
    let replies = [
        r#"s/"index",value="2"/"index",value="1"/"#,
        r#"s/"product",value="25"/"product",value="<optimized out>"/"#,
        r#"s/"n",arg="1",value="6"/"m",arg="1",value="6"/"#,
        r#"/stack=.*line="8"/s/line="16"/line="15"/"#,
    ];
    write_faulty_gdb(&project, "s/--line 12$/--line 11/", &replies.join(";"));
    let options = ["--debugger=faulty/gdb", "--reference-debugger=gdb"];
    let output = project
        .run_dbgtest(&[&["audit", "a.c"], &options[..]].concat())
        .assert_exit_status(1)
        .assert_output_contains("stale value at a.c:16, hit 3 on the host: `index` is 1, and is 2");
    let case = &output.cases[0];
    assert_eq!(get_cell_counts(case, 8, "product").optimized_out, 1);
    assert_eq!(get_cell_counts(case, 8, "n").missing, 1);
    let results = project.read_file("dbgtest-out/results.jsonl");
    for difference in [
        "unreached line: the host executes the line in the reference, but never stopped",
        "the backtrace is [square:8, main:15], and is [square:8, main:16] in the reference",
    ] {
        assert!(results.contains(difference), "{results}");
    }
}

#[requires_tools("gcc", "gdb")]
#[test]
fn shifted_location_of_the_compiler_under_test_is_wrong() {
    let project = Project::new();
    let source = "int main(void) {\n  int first = 1;\n  int second = 2;\n  second += first;\n  \
                  second += first;\n  return second - 4;\n}\n";
    project.write_file("a.c", source);
    let assembler = project.write_script(
        "faulty/as",
        "for argument; do case $argument in *.s) sed -i 's/sleb128 -24$/sleb128 -20/' \"$argument\" ;; esac; done\n\
         exec as \"$@\"",
    );
    let directory = assembler.parent().unwrap().display();
    project.write_script("faulty/gcc", &format!("exec gcc -B{directory}/ \"$@\""));
    let options = [
        "--cc=faulty/gcc",
        "--debugger=gdb",
        "--reference-debugger=gdb",
    ];
    let output = project
        .run_dbgtest(&[&["audit", "a.c"], &options[..]].concat())
        .assert_exit_status(1)
        .assert_output_contains("`second` is 1, and is 2 in the reference")
        .assert_output_contains("is DW_OP_fbreg -20");
    // Line 4 is not unique, so the script has a copy of the source.
    run_regression(&project, &output, &options)
        .assert_exit_status(1)
        .assert_output_contains("expected 2, got 1");
    run_regression(&project, &output, &["--debugger=gdb"]).assert_exit_status(0);
}
