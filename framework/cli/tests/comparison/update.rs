//! Tests of `expect A == ?` and `--update`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use dbgtest_test_macros::requires_tools;

use crate::project::{HOST_TEST, Project};

/// Each value that `--update` must write is between `«` and `»`. `¤` is a byte that is not UTF-8.
const VALUES_TEST: &str = r#"// Why? Caf¤.
// dbgtest:
//   matrix index = 1
//   run to host @done
//   expect answer == «42»  # really?
//   expect `answer ? 1 : 2` ==   «1»
//   expect squares[${index}] == «1»
//   expect point == «{x: -1.5, name: "a\"\$\n", colour: Green, next: null}»
//   expect third == «0.33333334» within 1e-3
//   expect type of answer == «"int"»
//   for i in 0..4:
//     expect odd[$i] == «$i * 2 + 1»
// end
enum Colour { Red, Green };
struct Point { double x; char name[8]; enum Colour colour; void *next; };
int main(void) {
  int answer = 42, squares[] = {0, 1}, odd[] = {1, 3, 5, 7};
  float third = 1.0f / 3;
  struct Point point = {-1.5, "a\"$\n", Green, 0};
  return answer ? 0 : 1;  // @done
}
"#;

/// Returns `template` with `?` for each marked value, and with the values.
fn expand_template(template: &str) -> (String, String) {
    let marked_value = regex::Regex::new("«(.*?)»").unwrap();
    (
        marked_value.replace_all(template, "?").into_owned(),
        marked_value.replace_all(template, "$1").into_owned(),
    )
}

/// Encodes `text` with a byte-order mark, CRLF line endings and a Latin-1 character.
fn encode_text(text: &str) -> Vec<u8> {
    let text = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let (prefix, suffix) = text.split_once('¤').unwrap();
    [prefix.as_bytes(), b"\xe9", suffix.as_bytes()].concat()
}

#[requires_tools("cc", "gdb", "lldb")]
#[test]
fn update_writes_values_and_preserves_every_other_byte() {
    let project = Project::new();
    let (blank, filled) = expand_template(VALUES_TEST);
    let path = project.write_file("files/a.c", encode_text(&blank));
    fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&path, project.get_path("a.c")).unwrap();
    for command in ["run", "check"] {
        project
            .run_dbgtest(&[command, "a.c"])
            .assert_exit_status(1)
            .assert_output_contains("run `dbgtest --update`");
    }
    assert_eq!(fs::read(&path).unwrap(), encode_text(&blank));

    project
        .run_dbgtest(&["a.c", "--update"])
        .assert_exit_status(0)
        .assert_output_contains("Wrote 7 values");
    let actual = fs::read(&path).unwrap();
    assert!(
        actual == encode_text(&filled),
        "{}",
        String::from_utf8_lossy(&actual)
    );
    assert!(project.get_path("a.c").is_symlink());
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    project
        .run_dbgtest(&["a.c", "--debugger=gdb"])
        .assert_exit_status(0);
}

#[requires_tools("cc", "gdb")]
#[test]
fn update_leaves_values_that_are_not_established() {
    let (blank, filled) = expand_template(
        r#"source program.c
test disagreement:
  matrix N = 1, 2
  flags "-DVALUE=${N}"
  run to host @done
  expect value == ?
  expect same == «7»
  expect &same == ?
test failure:
  run to host @done
  expect same == ?
  expect no_such_variable == ?
test known-failure:
  run to host @done
  expect same == ?
    xfail because "the value is wrong"
  on lldb:
    expect value == ?
"#,
    );
    let project = Project::new();
    project.write_file("a.dbgtest", blank);
    project.write_file(
        "program.c",
        "#ifndef VALUE\n#define VALUE 0\n#endif\n\
         int main(void) {\n  int value = VALUE, same = 7;\n  return 0;  // @done\n}\n",
    );
    project
        .run_dbgtest(&["a.dbgtest", "--update", "--debugger=gdb"])
        .assert_exit_status(1)
        .assert_output_contains("the cases disagree: 1 in a.dbgtest::disagreement{N=1}")
        .assert_output_contains("the value has an address")
        .assert_output_contains("a.dbgtest::failure [gdb, none] did not pass")
        .assert_output_contains("no case read a value");
    assert_eq!(project.read_file("a.dbgtest"), filled);
}

#[requires_tools("cc", "gdb")]
#[test]
fn update_does_not_overwrite_file_edited_during_run() {
    let project = Project::new();
    let edit = "== ?\n//   shell \"echo // edited >>${test_directory}/a.c\"";
    let source = HOST_TEST.replace("== 42", edit);
    project.write_file("a.c", &source);
    project
        .run_dbgtest(&["a.c", "--update", "--debugger=gdb"])
        .assert_exit_status(1)
        .assert_output_contains("a.c was modified during the run");
    assert_eq!(project.read_file("a.c"), source + "// edited\n");
}

#[requires_tools("c++", "gdb")]
#[test]
fn update_writes_formula_in_lane_loop() {
    let (blank, filled) = expand_template(
        "// dbgtest:
//   for each of 12 lanes reaching gpu @store:
//     expect index == «$block.x * 4 + $thread.x»
//     expect scale == «3» or optimized out
//     expect $lane == ?
// end
#include <hip/hip_runtime.h>
__global__ void fill(int scale) {
  int index = blockIdx.x * blockDim.x + threadIdx.x;
  index *= scale;  // @store
}
int main() {
  fill<<<3, 4>>>(3);
  return hipDeviceSynchronize();
}
",
    );
    let project = Project::new();
    project.write_file("a.hip", blank);
    project
        .run_dbgtest(&["a.hip", "--update", "--debugger=gdb", "--filter=cpu"])
        .assert_exit_status(1)
        .assert_output_contains("the value varies");
    assert_eq!(project.read_file("a.hip"), filled);
}
