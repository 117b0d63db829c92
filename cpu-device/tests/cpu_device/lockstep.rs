//! The CPU device's wave scheduler, without a debugger.

use std::path::Path;

use dbgtest_core::process::Command;
use dbgtest_test_macros::requires_tools;

use crate::fixture::run_command;
use crate::toolchain::{DeviceFixture, get_program_path};

fn assert_lanes_run_in_lockstep(compiler: &str) {
    let device = DeviceFixture::new(compiler);
    for (language, wave_size, optimization_flag) in [
        ("hip", 64, "-O0"),
        ("cuda", 32, "-O0"),
        ("hip", 32, "-O2"),
        ("cuda", 32, "-O2"),
    ] {
        let output = run_command(&Command::new(device.build(
            language,
            wave_size,
            &get_program_path("lockstep.cpp"),
            &[optimization_flag],
        )));
        assert_eq!(
            output.stdout, "all ran\n",
            "{language} {optimization_flag}: {}",
            output.stderr
        );
    }
    let program_path = device.build("hip", 64, &get_program_path("resident.cpp"), &[]);
    let output = run_command(&Command::new(&program_path));
    assert_eq!(output.stdout, "all ran\n", "{}", output.stderr);
    assert_environment_varies_execution(&program_path);
}

/// Checks the output of `variation.h`, which `program_path` runs when given an argument.
fn assert_environment_varies_execution(program_path: &Path) {
    for (fill, order, expected) in [
        ("7", "", "fill 7 7 7 7 7, order 0.0 0.1 0.64 1.0 4.0\n"),
        (
            "255",
            "reverse",
            "fill 255 255 255 255 255, order 3.127 3.126 3.63 2.127 5.127\n",
        ),
        ("256", "", "DBGTEST_CPU_FILL to be a decimal from 0 to 255"),
        ("0", "random", "DBGTEST_CPU_ORDER to be `forward` or"),
    ] {
        let command = Command::new(program_path)
            .arg("variation")
            .env("DBGTEST_CPU_FILL", fill)
            .env("DBGTEST_CPU_ORDER", order);
        let output = run_command(&command);
        let text = output.stdout + &output.stderr;
        assert!(text.contains(expected), "{text}");
    }
}

#[requires_tools("g++")]
#[test]
fn lanes_run_in_lockstep_with_gcc() {
    assert_lanes_run_in_lockstep("g++");
}

#[requires_tools("clang++")]
#[test]
fn lanes_run_in_lockstep_with_clang() {
    assert_lanes_run_in_lockstep("clang++");
}
