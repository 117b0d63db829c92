//! Executes a case that checks a built program without a debugger.

use dbgtest_core::event::Stage;
use dbgtest_core::stop::BreakpointLocation;
use dbgtest_script::Body;

use crate::build::Workspace;
use crate::debug_info::{self, ExternalCode};
use crate::outcome::Outcome;
use crate::plan::{Case, CaseAction};

/// Executes a case that uses no debugger.
pub(super) fn check_binaries(case: &Case, workspace: &Workspace) -> Outcome {
    let (CaseAction::Static(program) | CaseAction::DeviceCode(program)) = &case.action else {
        return Outcome {
            stage: Some(Stage::Build),
            ..Outcome::skip("built and not run")
        };
    };
    let executable = &workspace.executable;
    if let Err(outcome) = debug_info::check_kpack_archs(executable, &program.units) {
        return *outcome;
    }
    let test = &case.file.tests[case.test_index].test;
    if let CaseAction::DeviceCode(_) = case.action {
        let mut locations = Vec::new();
        let catalog = &case.file.directory_config.feature_registry.catalog;
        for spec in test.collect_gpu_locations(&case.features, catalog) {
            let location = match &spec.value {
                dbgtest_script::LocationSpec::Label(label) => {
                    BreakpointLocation::Line(workspace.labels[label].clone())
                }
                dbgtest_script::LocationSpec::Function(name) => {
                    BreakpointLocation::Function(name.clone())
                }
            };
            locations.push((location, spec.span));
        }
        let has_label = locations
            .iter()
            .any(|(location, _)| matches!(location, BreakpointLocation::Line(_)));
        if !has_label && test.directives.disables_debug_info() {
            return Outcome::skip("the test's `flags` disable debug info");
        }
        let external_code = ExternalCode {
            artifacts: &workspace.files.artifacts,
            compiled_sources: &workspace.compiled_sources,
            uncompiled_sources: &workspace.files.uncompiled_sources,
            has_prepare_command: test.directives.has_prepare_command(),
        };
        return debug_info::check_device_code(executable, &locations, &external_code);
    }
    let script = test.specialise_for(&case.features);
    let Body::Static(statements) = &script.body else {
        unreachable!("a static case has a static test")
    };
    debug_info::run_static_test(
        statements,
        script.xfail.as_ref(),
        executable,
        &workspace.labels,
    )
}
