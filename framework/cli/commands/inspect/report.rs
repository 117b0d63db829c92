//! The results of `inspect`, structured like the JSON output.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use dbgtest_core::stop::TargetKind;
use dbgtest_debuginfo::{
    ContainerError, DebugFiles, DebugInfo, Image, KPACK_REFERENCE_SECTION, Loader, Problem,
    has_kpack_reference,
};
use serde::Serialize;

use super::InspectArgs;
use super::statistics::ImageStatistics;

#[derive(Debug, Serialize)]
pub(super) struct InspectReport {
    pub(super) file: String,
    /// Absent without `--verify`.
    pub(super) valid: Option<bool>,
    pub(super) images: Vec<ImageReport>,
}

#[derive(Debug, Serialize)]
pub(super) struct ImageReport {
    pub(super) side: TargetKind,
    pub(super) arch: String,
    pub(super) format: &'static str,
    pub(super) origin: String,
    pub(super) size: usize,
    pub(super) has_code: bool,
    pub(super) has_debug_info: bool,
    pub(super) kernels: Vec<String>,
    kernel_symbols: Vec<String>,
    #[serde(flatten)]
    pub(super) contents: DebugInfoSummary,
    pub(super) problem_count: usize,
    pub(super) problems: Vec<ProblemReport>,
    pub(super) unchecked: Vec<String>,
    pub(super) extracted: Option<String>,
    /// Absent without `--statistics`, or if the debug info is unreadable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) statistics: Option<ImageStatistics>,
}

/// The statistics of an image's debug info.
#[derive(Debug, Default, Serialize)]
pub(super) struct DebugInfoSummary {
    pub(super) dwarf_versions: BTreeSet<u16>,
    pub(super) producers: BTreeSet<String>,
    pub(super) units: usize,
    pub(super) sources: Vec<String>,
    pub(super) variables: u64,
    pub(super) variables_with_location: u64,
}

#[derive(Debug, Serialize)]
pub(super) struct ProblemReport {
    file: Option<String>,
    section: String,
    offset: u64,
    entry: String,
    message: String,
    /// The other fields, formatted as one line.
    #[serde(skip)]
    pub(super) text: String,
}

impl InspectReport {
    pub(super) fn new(file: &Path, images: Vec<ImageReport>, verified: bool) -> Self {
        let is_valid = images.iter().any(|image| image.has_debug_info)
            && images.iter().all(|image| image.problem_count == 0);
        Self {
            file: file.display().to_string(),
            valid: verified.then_some(is_valid),
            images,
        }
    }

    pub(super) fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("report have only string keys") + "\n"
    }
}

impl ImageReport {
    pub(super) fn new(
        image: &Image,
        extracted: Option<PathBuf>,
        loader: &dyn Loader,
        args: &InspectArgs,
    ) -> Self {
        let mut report = Self {
            side: if image.is_gpu() {
                TargetKind::Gpu
            } else {
                TargetKind::Host
            },
            arch: image.arch.clone(),
            format: image.format.name(),
            origin: image.origin.clone(),
            size: image.bytes.len(),
            has_code: image.has_code,
            has_debug_info: false,
            kernels: image
                .kernels
                .iter()
                .map(|kernel| kernel.name.clone())
                .collect(),
            kernel_symbols: image
                .kernels
                .iter()
                .map(|kernel| kernel.symbol.clone())
                .collect(),
            contents: DebugInfoSummary::default(),
            problem_count: 0,
            problems: Vec::new(),
            unchecked: Vec::new(),
            extracted: extracted.map(|path| path.display().to_string()),
            statistics: None,
        };
        if args.verify && has_kpack_reference(&image.bytes) {
            report.unchecked.push(
                "the device code of any architecture whose kpack archive is not installed"
                    .to_owned(),
            );
        }
        if image.format.is_elf() {
            match DebugFiles::load(image, loader) {
                Ok(files) => report.analyze_debug_info(&files.parse_units(), args),
                Err(problem) => report.add_problem(problem),
            }
            return report;
        }
        report.statistics = args.statistics.then(ImageStatistics::default);
        if args.verify {
            report
                .unchecked
                .push("the image is not compiled to machine code, and has no DWARF".to_owned());
        }
        report
    }

    /// Records a failure to read the image's device code from the kpack archives.
    pub(super) fn add_kpack_error(&mut self, error: &ContainerError) {
        let section = KPACK_REFERENCE_SECTION.to_owned();
        let entry = "kpack reference".to_owned();
        // The error is inserted first, because the table lists only the first problems.
        self.problems.insert(
            0,
            Problem {
                file: None,
                section,
                offset: 0,
                entry,
                message: error.to_string(),
            }
            .into(),
        );
        self.problem_count += 1;
    }

    fn analyze_debug_info(&mut self, info: &DebugInfo, args: &InspectArgs) {
        self.has_debug_info = info.has_entries() || info.has_lines();
        if args.verify {
            let verification = info.verify();
            self.problem_count = verification.problem_count;
            self.problems = verification
                .problems
                .into_iter()
                .map(ProblemReport::from)
                .collect();
            self.unchecked.extend(verification.unchecked);
        } else {
            self.unchecked = info.describe_missing_files();
        }
        let mut read_error = None;
        match info.list_source_files() {
            Ok(sources) => {
                self.contents.sources = sources
                    .iter()
                    .map(|path| path.display().to_string())
                    .collect()
            }
            Err(problem) => read_error = Some(problem),
        }
        match info.compute_summary() {
            Ok(summary) => {
                let contents = &mut self.contents;
                contents.dwarf_versions = summary.versions;
                contents.producers = summary.producers;
                contents.units = summary.unit_count;
                contents.variables = summary.variable_count;
                contents.variables_with_location = summary.located_variable_count;
            }
            Err(problem) => read_error = Some(problem),
        }
        if args.statistics {
            match info.measure_coverage() {
                Ok(coverage) => self.statistics = Some(ImageStatistics::new(coverage, args.json)),
                Err(problem) => read_error = Some(problem),
            }
        }
        // If the verifier found problems, those problems already cover the read error.
        if let Some(problem) = read_error
            && self.problems.is_empty()
        {
            self.add_problem(problem);
        }
    }

    fn add_problem(&mut self, problem: Problem) {
        self.problem_count += 1;
        self.problems.push(problem.into());
    }
}

impl From<Problem> for ProblemReport {
    fn from(problem: Problem) -> Self {
        let text = problem.to_string();
        let Problem {
            file,
            section,
            offset,
            entry,
            message,
        } = problem;
        Self {
            file,
            section,
            offset,
            entry,
            message,
            text,
        }
    }
}
