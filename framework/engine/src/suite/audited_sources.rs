//! Converts discovered files to the tests of `dbgtest audit`, which audit every function.

use std::sync::Arc;

use dbgtest_core::diagnostic::Span;
use dbgtest_script::{Body, LiveStatement, Test};

use super::environment::SuiteEnvironment;
use super::file::{LoadedTest, TestFile};

/// The function names are placeholders, because a script cannot contain an empty name.
const HOST_SCRIPT: &str = "audit host main\n";
const GPU_SCRIPT: &str = "on gpu or device.cpu:\n  audit gpu kernel\naudit host main\n";

/// Replaces the tests of `file` with one audit. If `file` has a script, the audit has the directives
/// of the first live test, which describe how to build and run the program.
pub(super) fn convert_to_audit(file: &mut TestFile, environment: &SuiteEnvironment) {
    if !file.diagnostics.is_empty() {
        return;
    }
    let mut tests = std::mem::take(&mut file.tests);
    let is_live = |loaded_test: &LoadedTest| matches!(loaded_test.test.body, Body::Live(_));
    let index = tests.iter().position(is_live).unwrap_or(0);
    let mut loaded_test = match tests.is_empty() {
        false => tests.swap_remove(index),
        true => LoadedTest {
            test: parse_audit(HOST_SCRIPT),
            files: Arc::default(),
            labels: Arc::default(),
            prebuilt: None,
        },
    };
    let test = &mut loaded_test.test;
    let source_languages = loaded_test.files.iter().flat_map(|file| &file.language);
    let directive_languages = test.directives.languages.iter().map(|name| &name.value);
    let has_kernels = source_languages
        .chain(directive_languages)
        .chain(&file.language)
        .any(|language| environment.is_gpu_language(language));
    test.body = parse_audit(if has_kernels { GPU_SCRIPT } else { HOST_SCRIPT }).body;
    test.name = None;
    test.directives.xfails.clear();
    file.tests = vec![loaded_test];
}

/// Parses `script`, and removes the function names and the spans, which are not in the audited file.
fn parse_audit(script: &str) -> Test {
    let mut tests = dbgtest_script::parse_tests(script, None).expect("a valid script");
    let mut test = tests.remove(0);
    test.span = Span::default();
    if let Body::Live(statements) = &mut test.body {
        for statement in statements {
            statement.span = Span::default();
            if let LiveStatement::Audit(spec) = &mut statement.kind {
                spec.function.value.clear();
                spec.function.span = Span::default();
            }
        }
    }
    test
}
