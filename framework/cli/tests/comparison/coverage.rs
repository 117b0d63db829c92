//! Tests of `inspect --statistics`, `has coverage`, and `diff` of two binaries.

use std::fs;

use dbgtest_test_macros::requires_tools;
use serde_json::Value;

use super::run_shell;
use crate::project::Project;

const HOST_SOURCE: &str = "\
int consume(int);
static int twice(int operand) {
  return consume(operand) * 2;
}
int compute(int count) {
  int unused = consume(0);
  int sum = 0;
  for (int index = 0; index < count; index++)
    sum += twice(index);
  if (count != count)
    consume(1);
  return consume(sum) + 1;
}
int discarded(int first) { return first + 1; }
__attribute__((weak)) int consume(int operand) { return operand; }
int main(int argc, char **argv) { return compute(argc); }
";

const KERNEL_SOURCE: &str = "\
#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif
__global__ void fill(int *out, int count) {
  __shared__ int tile[64];
  int sum = 0;
  for (int index = 0; index < count; index++)
    sum += out[index];
  tile[threadIdx.x] = sum;
  __syncthreads();
  out[threadIdx.x] = tile[count];
}
";

/// Runs `inspect --statistics` on `file`, asserts that the totals of each image equal those of
/// `llvm-dwarfdump`, and returns the statistics of the last ELF image.
fn compare_with_llvm(project: &Project, file: &str) -> Value {
    let arguments = [
        "inspect",
        file,
        "--statistics",
        "--json",
        "--extract=images",
    ];
    let output = project.run_dbgtest(&arguments).assert_exit_status(0);
    let report: Value = serde_json::from_str(&output.stdout).unwrap();
    let mut last_statistics = Value::Null;
    for image in report["images"].as_array().unwrap() {
        if image["has_debug_info"] == false {
            continue;
        }
        let path = image["extracted"].as_str().unwrap_or(file);
        let command_line = format!("llvm-dwarfdump --statistics {path}");
        let expected: Value = serde_json::from_str(&run_shell(project, &command_line)).unwrap();
        let statistics = &image["statistics"];
        for (actual, sum) in [
            (statistics, "sum_all_variables"),
            (&statistics["parameters"], "sum_all_params"),
            (&statistics["locals"], "sum_all_local_vars"),
        ] {
            for (key, suffix) in [
                ("scope_bytes", ""),
                ("covered_bytes", " covered by DW_AT_location"),
                ("entry_value_bytes", " covered by DW_OP_entry_value"),
            ] {
                let llvm_key = format!("{sum}(#bytes in parent scope{suffix})");
                assert_eq!(actual[key], expected[&llvm_key], "{path}: {llvm_key}");
            }
        }
        last_statistics = statistics.clone();
    }
    assert!(last_statistics["scope_bytes"].as_u64() > Some(0), "{file}");
    last_statistics
}

fn find_named<'a>(list: &'a Value, name: &str) -> &'a Value {
    let mut elements = list.as_array().unwrap().iter();
    let element = elements.find(|element| element["name"] == name);
    element.unwrap_or_else(|| panic!("no `{name}` in {list}"))
}

#[requires_tools("gcc", "llvm-dwarfdump")]
#[test]
fn host_statistics_equal_llvm_and_agree_with_static_check() {
    let project = Project::new();
    project.write_file("a.c", HOST_SOURCE);
    run_shell(
        &project,
        "gcc -g -O2 -ffunction-sections -Wl,--gc-sections a.c -o optimised; gcc -g a.c -o plain",
    );
    let plain = compare_with_llvm(&project, "plain");
    let variables = &find_named(&plain["functions"], "compute")["variables"];
    assert_eq!(find_named(variables, "index")["covered_lines"], 2);
    assert_eq!(plain["covered_lines"], plain["scope_lines"]);

    let optimised = compare_with_llvm(&project, "optimised");
    assert!(!optimised["functions"].to_string().contains("discarded"));
    let variables = &find_named(&optimised["functions"], "compute")["variables"];
    let sum = find_named(variables, "sum");
    assert_eq!(find_named(variables, "unused")["covered_bytes"], 0);
    assert!(
        sum["uncovered_lines"]
            .as_array()
            .unwrap()
            .contains(&6.into())
    );
    project
        .run_dbgtest(&["inspect", "optimised", "--statistics"])
        .assert_output_contains("sum, with no location at line");

    let percentage =
        sum["covered_bytes"].as_u64().unwrap() * 100 / sum["scope_bytes"].as_u64().unwrap();
    let mut script = "program optimised\n".to_owned();
    for (test, minimum) in [("reached", percentage), ("missed", percentage + 1)] {
        script += &format!(
            "test {test}:\n  in host image:\n    \
             expect variable sum in compute has coverage >= {minimum}%\n"
        );
    }
    project.write_file("a.dbgtest", script);
    project
        .run_dbgtest(&["a.dbgtest"])
        .assert_only_failures(&[("missed", &format!("`sum` has coverage {percentage}"))]);
}

#[requires_tools("hipcc", "nvcc", "llvm-dwarfdump")]
#[test]
fn fat_binaries_have_kernel_statistics_and_device_losses() {
    let project = Project::new();
    project.write_file("a.hip", KERNEL_SOURCE);
    project.write_file("a.cu", KERNEL_SOURCE);
    run_shell(
        &project,
        "HIP_PLATFORM=amd hipcc --genco --offload-arch=gfx90a -g -O2 a.hip -o hip.bundle
         nvcc -fatbin -arch=sm_90 -G a.cu -o debug.fatbin
         nvcc -fatbin -arch=sm_90 -lineinfo a.cu -o lines.fatbin",
    );
    for file in ["hip.bundle", "debug.fatbin"] {
        let statistics = compare_with_llvm(&project, file);
        let kernel = find_named(&statistics["kernels"], "fill");
        assert!(kernel["covered_lines"].as_u64() > Some(0), "{kernel}");
        project
            .run_dbgtest(&["diff", file, file])
            .assert_exit_status(0);
    }
    project
        .run_dbgtest(&["diff", "debug.fatbin", "lines.fatbin"])
        .assert_exit_status(1)
        .assert_output_contains("sm_90: lost: function `fill` has code, but no debug info entry");
    project
        .run_dbgtest(&["diff", "hip.bundle", "debug.fatbin"])
        .assert_exit_status(1)
        .assert_output_contains("gfx90a: lost: the new binary has no image");
}

#[requires_tools("gcc")]
#[test]
fn diff_reports_lost_variables_lines_and_changed_locations() {
    let project = Project::new();
    project.write_file("a.c", HOST_SOURCE);
    project.write_file("other.c", "int other(long first) { return first; }\n");
    let source = "int main(void) {\n  int zero = 0;\n  if (zero)\n    return 1;\n  return 0;\n}\n";
    project.write_file("dead.c", source);
    project.write_file("first.c", "static int twin(int n) { return n; }\n");
    project.write_file("second.c", "\nstatic int twin(int n) { return -n; }\n");
    run_shell(
        &project,
        "gcc -g a.c -o plain
         gcc -g -O2 a.c -o optimised
         gcc -gdwarf-4 -O2 other.c a.c -o moved
         gcc -g -O2 -fno-var-tracking a.c -o untracked
         gcc a.c -o stripped
         gcc -g first.c second.c a.c -o twins
         gcc -c second.c && gcc -g first.c second.o a.c -o one-twin
         objcopy --strip-all --keep-section='.debug*' one-twin no-symbols
         gcc -g dead.c -o dead-plain
         gcc -g -O2 dead.c -o dead-optimised",
    );
    let run_diff = |old, new, status| {
        project
            .run_dbgtest(&["diff", old, new])
            .assert_exit_status(status)
    };
    run_diff("plain", "optimised", 1)
        .assert_output_contains("lost: variable `unused` in `compute`: bytes covered 100%");
    run_diff("dead-plain", "dead-optimised", 1).assert_output_contains("dead.c: no code at line");
    run_diff("optimised", "plain", 0);
    for new in ["one-twin", "no-symbols"] {
        run_diff("twins", new, 1).assert_output_contains("lost: function `twin`");
    }
    assert_eq!(
        run_diff("optimised", "moved", 0).stdout,
        "1 target compared (host), no loss\n"
    );
    run_diff("optimised", "untracked", 1)
        .assert_output_contains("`compute` has identical code, but different locations");
    run_diff("plain", "stripped", 1).assert_output_contains("has no debug info");
    run_diff("stripped", "plain", 2).assert_output_contains("no debug info to compare");
    run_diff("plain", "a.c", 2).assert_output_contains("cannot read a.c");
    fs::create_dir(project.get_path("directory")).unwrap();
    run_diff("plain", "directory", 2).assert_output_contains("only one of the paths");
}
