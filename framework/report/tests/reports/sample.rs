//! Sample events, and helpers that replay the events through a reporter.

use std::io::{self, Write};
use std::path::Path;
use std::sync::{Arc, Mutex};

use dbgtest_core::diagnostic::Location;
use dbgtest_core::event::{
    Artifacts, CaseResult, FORMAT_VERSION, LaneOutcome, LaneResult, RunEnd, RunStart, Shard, Stage,
    ToolUse, Verdict,
};
use dbgtest_core::lane::{Coordinates, Lane};
use dbgtest_core::tool::Tool;
use dbgtest_report::{
    Log, OutputDirectory, ReportError, Reporter, RunStats, RunStatus, Terminal, Verbosity,
};

/// Text with terminal escape sequences and XML and HTML markup.
pub const UNSAFE_TEXT: &str =
    "\x1b[2J\x07\0\u{ffff}]]>&\"'</script><img src=x onerror=document.title='run'><!--<script>";

pub const SAMPLE_END_EVENT: RunEnd = RunEnd {
    seconds: 1.5,
    interrupted: false,
};

/// The events of a sample run.
pub struct SampleRun {
    pub start: RunStart,
    pub cases: Vec<CaseResult>,
    /// The artifacts of each failing case.
    pub artifacts: Artifacts,
    pub verbosity: Verbosity,
}

impl SampleRun {
    pub fn new(cases: impl IntoIterator<Item = CaseResult>) -> Self {
        let cases: Vec<_> = cases.into_iter().collect();
        let create_tool_use = |role: &str, name: &str, version: &str| ToolUse {
            role: role.into(),
            tool: Tool {
                name: name.into(),
                version: version.into(),
                path: Path::new("/usr/bin").join(name),
            },
        };
        let start = RunStart {
            format: FORMAT_VERSION,
            dbgtest: "0.1.0".into(),
            start_time: 1_800_000_000,
            platform: "x86_64-linux".into(),
            tools: vec![
                create_tool_use("hip", "hipcc", "6.4"),
                create_tool_use("debugger", "gdb", "13.1"),
                create_tool_use("debugger", "lldb", "22"),
            ],
            case_count: cases.len(),
            ..RunStart::default()
        };
        let artifacts = create_artifacts(&[
            (Artifacts::TRANSCRIPT, "> run\n"),
            (Artifacts::REPLAY, "#!/bin/sh\n"),
        ]);
        Self {
            start,
            cases,
            artifacts,
            verbosity: Verbosity::Normal,
        }
    }

    pub fn with_shard(mut self, index: u32, count: u32) -> Self {
        self.start.shard = Some(Shard {
            index,
            count,
            suite: "suite".into(),
            sources: None,
            planned: 9,
        });
        self
    }

    /// Replays the run into `output_directory`. Returns the status and the terminal output.
    pub fn replay_events(&self, output_directory: &Path) -> (RunStatus, String) {
        capture_output(self.verbosity, |terminal| {
            self.replay_with_terminal(output_directory, terminal)
        })
    }

    pub fn replay_with_terminal(
        &self,
        output_directory: &Path,
        terminal: Terminal,
    ) -> Result<RunStats, ReportError> {
        let mut reporter = Reporter::start(
            OutputDirectory::lock_directory(output_directory)?,
            terminal,
            None,
            self.start.clone(),
        )?;
        let no_artifacts = Artifacts::default();
        for case in &self.cases {
            let artifacts = if case.verdict.is_failure(false) {
                &self.artifacts
            } else {
                &no_artifacts
            };
            reporter.record_case(case.clone(), artifacts)?;
        }
        reporter.finish(SAMPLE_END_EVENT)
    }
}

/// Runs `action`, and returns the resulting status and terminal output.
pub fn capture_output(
    verbosity: Verbosity,
    action: impl FnOnce(Terminal) -> Result<RunStats, ReportError>,
) -> (RunStatus, String) {
    let buffer = OutputBuffer::default();
    let stats = action(Terminal::from_plain_stream(buffer.clone(), verbosity)).unwrap();
    let bytes = buffer.0.lock().unwrap().clone();
    (stats.get_status(), String::from_utf8(bytes).unwrap())
}

pub fn create_null_terminal() -> Terminal {
    Terminal::from_plain_stream(io::sink(), Verbosity::Quiet)
}

#[derive(Clone, Default)]
struct OutputBuffer(Arc<Mutex<Vec<u8>>>);

impl Write for OutputBuffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn read_cases(output_directory: &Path) -> Vec<CaseResult> {
    Log::open(output_directory)
        .unwrap()
        .map(Result::unwrap)
        .collect()
}

pub fn create_artifacts(files: &[(&str, &str)]) -> Artifacts {
    Artifacts {
        files: files
            .iter()
            .map(|&(name, text)| (name.into(), text.into()))
            .collect(),
    }
}

pub fn create_case_on(test: &str, debugger: &str, device: &str, verdict: Verdict) -> CaseResult {
    let stage = if verdict.is_failure(false) {
        Some(Stage::Value)
    } else {
        None
    };
    let message = match verdict {
        Verdict::Pass => None,
        _ => Some(format!("reason for {}", verdict.name())),
    };
    CaseResult {
        name: format!("{test} [{debugger}, {device}]"),
        test: test.into(),
        debugger: Some(debugger.into()),
        device: Some(device.into()),
        verdict,
        stage,
        message,
        seconds: 0.25,
        gpu_target: None,
        location: None,
        notes: Vec::new(),
        lanes: Vec::new(),
        artifact_directory: None,
        omitted_statements: None,
        audit: None,
        audit_details: None,
        details: None,
    }
}

pub fn create_case(test: &str, verdict: Verdict) -> CaseResult {
    create_case_on(test, "gdb", "none", verdict)
}

/// Returns a failing case in which every text field is `text`.
pub fn create_failure_with_text(text: &str) -> CaseResult {
    CaseResult {
        message: Some(format!("{text}\n{text}")),
        location: Some(Location {
            path: text.into(),
            line: 1,
            column: 2,
            width: 3,
            text: text.into(),
        }),
        notes: vec![text.into()],
        lanes: vec![LaneResult {
            lane: create_lane(0),
            outcome: LaneOutcome::Fail(text.into()),
        }],
        ..create_case_on(text, text, text, Verdict::Fail)
    }
}

/// Returns a failed lane loop over two blocks of 100 lanes. In the last wave, 34 lanes fail and 2
/// are missing.
pub fn create_lane_failure() -> CaseResult {
    let text = "//   expect id == $block.x * 100 + $flat".into();
    let get_outcome = |index| match index {
        164..198 => LaneOutcome::Fail(format!("expected {index}, got 100")),
        198.. => LaneOutcome::Missing,
        _ => LaneOutcome::Pass,
    };
    CaseResult {
        message: Some("failed on 36 of 200 lanes, all in block(1) wave 1".into()),
        location: Some(Location {
            path: "amd/lanes.hip".into(),
            line: 7,
            column: 6,
            width: 9,
            text,
        }),
        notes: vec!["first: block(1) thread(4,6): expected 164, got 100".into()],
        lanes: (0..200)
            .map(|index| LaneResult {
                lane: create_lane(index),
                outcome: get_outcome(index),
            })
            .collect(),
        ..create_case_on("amd/lanes.hip", "rocgdb", "gfx942", Verdict::Fail)
    }
}

fn create_lane(global_index: u32) -> Lane {
    let flat_index = global_index % 100;
    Lane {
        block: Coordinates {
            x: global_index / 100,
            y: 0,
            z: 0,
        },
        thread: Coordinates {
            x: flat_index % 10,
            y: flat_index / 10,
            z: 0,
        },
        wave: flat_index / 64,
        index: flat_index % 64,
    }
}
