//! Selects the focus and the frame, and checks and formats the call stack.

use dbgtest_core::event::{Stage, Verdict};
use dbgtest_core::lane::{Coordinates, Wave};
use dbgtest_core::session::{Focus, MAX_FRAME_COUNT};
use dbgtest_core::stop::{Frame, SourceLine, TargetKind};
use dbgtest_script::{Bounds, Expression, FocusTarget, FramePattern, FrameSelector, Spanned};

use super::Interpreter;
use super::failure::{OrFail, StatementResult, create_failure};
use super::lane_report::format_lanes;
use crate::message::{Actual, Message, Note};
use crate::outcome::Outcome;

/// Returns an error if `frames` may be truncated. `operation` completes "cannot".
pub(super) fn require_complete_stack(frames: &[Frame], operation: &str) -> StatementResult<()> {
    if frames.len() < MAX_FRAME_COUNT {
        return Ok(());
    }
    let message =
        format!("cannot {operation}: the stack reaches the limit of {MAX_FRAME_COUNT} frames");
    let error = Outcome::new_failure(Verdict::Error, Stage::Value, message);
    Err(error.with_help("reduce the recursion depth").into())
}

/// Formats `line` as `FILE:LINE`, without the directory.
pub(super) fn format_line(line: &SourceLine) -> String {
    let file_name = line.file.file_name().unwrap_or_default();
    format!("{}:{}", file_name.display(), line.line)
}

impl Interpreter<'_, '_> {
    /// Formats `frame` as in `leaf at a.hip:7 (@store)`.
    pub(super) fn format_frame(&self, frame: &Frame) -> String {
        let function = match &frame.instantiation {
            Some(name) => name.clone(),
            None => format!("{:#x}", frame.pc),
        };
        let Some(source) = &frame.source else {
            return function;
        };
        let location = format_line(source);
        let labels = self.context.labels;
        let matching_labels = labels
            .iter()
            .filter(|(_, line)| self.source_map.is_frame_at_line(frame, line));
        if let Some(label) = matching_labels.map(|(name, _)| name).min() {
            return format!("{function} at {location} (@{label})");
        }
        // Only the directory distinguishes the frame's line from a label's line.
        if labels.values().any(|line| format_line(line) == location) {
            return format!("{function} at {}:{}", source.file.display(), source.line);
        }
        format!("{function} at {location}")
    }

    /// Returns the `stack:` note that lists `frames`.
    pub(super) fn create_stack_note(&self, frames: &[Frame]) -> Note {
        const MAX_LISTED_FRAMES: usize = 24;
        let mut entries = Vec::new();
        for frame in frames.iter().take(MAX_LISTED_FRAMES) {
            entries.push(self.format_frame(frame));
        }
        if frames.len() > MAX_LISTED_FRAMES {
            entries.push(format!("and {} more", frames.len() - MAX_LISTED_FRAMES));
        }
        Note::new("stack", format!("[{}]", entries.join(", ")))
    }

    pub(super) fn get_focused_side(&self) -> TargetKind {
        self.session.get_selection().side
    }

    pub(super) fn get_frame_index(&self) -> usize {
        self.session.get_selection().frame_index
    }

    pub(super) fn get_stopped_wave(&mut self) -> StatementResult<Option<Wave>> {
        self.session
            .wave()
            .or_fail(Stage::Target, "list the stopped lanes")
    }

    pub(super) fn get_backtrace(&mut self) -> StatementResult<Vec<Frame>> {
        self.session
            .backtrace()
            .or_fail(Stage::Value, "read the backtrace")
    }

    pub(super) fn get_selected_frame(&mut self) -> StatementResult<Frame> {
        let frames = self.get_backtrace()?;
        let index = self.get_frame_index();
        match frames.into_iter().nth(index) {
            Some(frame) => Ok(frame),
            None => Err(create_failure(
                Stage::Value,
                format!("the debugger reports no frame {index}"),
            )
            .into()),
        }
    }

    pub(super) fn set_focus(&mut self, focus: Focus) -> StatementResult<()> {
        self.session
            .focus(focus)
            .or_fail(Stage::Target, "move the focus")?;
        self.variables.focused_lane = match focus {
            Focus::Lane(lane) => Some(lane),
            Focus::Host | Focus::FaultingLane => None,
        };
        Ok(())
    }

    pub(super) fn execute_focus(&mut self, focus: &FocusTarget) -> StatementResult<()> {
        match focus {
            FocusTarget::Host => self.set_focus(Focus::Host),
            FocusTarget::FaultingLane => self.set_focus(Focus::FaultingLane),
            FocusTarget::LaneIndex(index) => {
                let index = self.variables.evaluate_integer(index, Bounds::LANE_INDEX)?;
                self.focus_lane_index(index)
            }
            FocusTarget::Process(number) => {
                let number = self
                    .variables
                    .evaluate_integer(number, Bounds::PROCESS_NUMBER)?;
                self.clear_stop_caches();
                self.session
                    .focus_process(number)
                    .or_fail(Stage::Target, format_args!("focus process {number}"))
            }
            FocusTarget::Lane { block, thread } => {
                let block = match block {
                    Some(block) => Some(self.evaluate_coordinates(block)?),
                    None => None,
                };
                let thread = self.evaluate_coordinates(thread)?;
                self.focus_lane(block, thread)
            }
        }
    }

    /// Moves the focus to the lane of the stopped wave that has the given coordinates.
    fn focus_lane(
        &mut self,
        block: Option<Coordinates>,
        thread: Coordinates,
    ) -> StatementResult<()> {
        let stopped_lanes = match self.get_stopped_wave()? {
            Some(wave) => wave.lanes,
            None => Vec::new(),
        };
        for lane in &stopped_lanes {
            if lane.thread == thread && block.is_none_or(|block| lane.block == block) {
                return self.set_focus(Focus::Lane(*lane));
            }
        }
        let message = match block {
            Some(block) => format!("block{block} thread{thread} is not among the stopped lanes"),
            None => format!("thread{thread} is not among the stopped lanes"),
        };
        let failure = create_failure(Stage::Target, message);
        if stopped_lanes.is_empty() {
            return Err(failure
                .with_note("stopped", "no lane; the GPU is not stopped in a kernel")
                .into());
        }
        let help = "a stop reports one wave; select the wave with `if \"…\"`, or visit \
                    every wave with `for each of`";
        Err(failure
            .with_note("stopped", format_lanes(&stopped_lanes))
            .with_help(help)
            .into())
    }

    /// Evaluates up to three coordinate expressions. An omitted coordinate is 0.
    fn evaluate_coordinates(
        &self,
        expressions: &[Spanned<Expression>],
    ) -> StatementResult<Coordinates> {
        let mut values = [0; 3];
        for (value, expression) in values.iter_mut().zip(expressions) {
            *value = self
                .variables
                .evaluate_integer(expression, Bounds::COORDINATE)?;
        }
        let [x, y, z] = values;
        Ok(Coordinates { x, y, z })
    }

    pub(super) fn select_frame(&mut self, selector: &FrameSelector) -> StatementResult<()> {
        let frames = self.get_backtrace()?;
        let message = match selector {
            FrameSelector::Index(expression) => {
                let index: usize = self
                    .variables
                    .evaluate_integer(expression, Bounds::FRAME_INDEX)?;
                if index < frames.len() {
                    return self.select_frame_index(index);
                }
                format!("the stack has no frame {index}")
            }
            FrameSelector::Function(function) => {
                if let Some(index) = frames
                    .iter()
                    .position(|frame| frame.is_in_function(function))
                {
                    return self.select_frame_index(index);
                }
                format!("`{function}` is not on the stack")
            }
        };
        require_complete_stack(&frames, "find the requested frame")?;
        Err(self.create_stack_failure(Stage::Value, message, &frames))
    }

    pub(super) fn select_frame_index(&mut self, index: usize) -> StatementResult<()> {
        self.session
            .select_frame(index)
            .or_fail(Stage::Value, format_args!("select frame {index}"))
    }

    /// Checks that the selected frame is at the line of `label`.
    pub(super) fn expect_location(&mut self, label: &Spanned<String>) -> StatementResult<()> {
        let line = self.resolve_label(&label.value, label.span)?;
        let frame = self.get_selected_frame()?;
        if self.source_map.is_frame_at_line(&frame, line) {
            return Ok(());
        }
        let actual = format!("the selected frame is {}", self.format_frame(&frame));
        let message = Message::new_mismatch(
            format!("to be at {}", format_line(line)),
            Actual::Event(actual),
        );
        Err(create_failure(Stage::Value, message)
            .with_span(label.span)
            .into())
    }

    /// Checks that `patterns` match the whole call stack, starting at the innermost frame.
    pub(super) fn expect_backtrace(&mut self, patterns: &[FramePattern]) -> StatementResult<()> {
        let frames = self.get_backtrace()?;
        if matches!(patterns.last(), Some(FramePattern::Frame(..))) {
            require_complete_stack(&frames, "check the outermost frame")?;
        }
        // The frame indices at which the next pattern may match, in ascending order.
        let mut candidate_indices = vec![0];
        for pattern in patterns {
            let first_index = candidate_indices[0];
            let FramePattern::Frame(function, label) = pattern else {
                candidate_indices = (first_index..=frames.len()).collect();
                continue;
            };
            let line = match label {
                Some(label) => Some(self.resolve_label(&label.value, label.span)?),
                None => None,
            };
            let mut next_indices = Vec::new();
            for &index in &candidate_indices {
                if let Some(frame) = frames.get(index)
                    && frame.is_in_function(function)
                    && line.is_none_or(|line| self.source_map.is_frame_at_line(frame, line))
                {
                    next_indices.push(index + 1);
                }
            }
            if !next_indices.is_empty() {
                candidate_indices = next_indices;
                continue;
            }
            if candidate_indices.last() == Some(&frames.len()) {
                require_complete_stack(&frames, "find the requested frame")?;
            }
            let expected = match line {
                Some(line) => format!("{function} at {}", format_line(line)),
                None => function.clone(),
            };
            let message = match frames.get(first_index) {
                Some(frame) if candidate_indices.len() == 1 => {
                    let actual = Actual::Value(self.format_frame(frame));
                    Message::new_mismatch(format!("{expected} as frame {first_index}"), actual)
                }
                _ => Message::new_mismatch(
                    format!("{expected} in frame {first_index} or an outer frame"),
                    Actual::Event("no such frame exists".into()),
                ),
            };
            return Err(self.create_stack_failure(Stage::Value, message, &frames));
        }
        if let Some(&matched_count) = candidate_indices.last()
            && matched_count < frames.len()
        {
            let actual = Actual::Value(frames.len().to_string());
            let message = Message::new_mismatch(format!("{matched_count} frames"), actual);
            return Err(self.create_stack_failure(Stage::Value, message, &frames));
        }
        Ok(())
    }

    /// Returns a failure at `stage` with a note that lists `frames`.
    pub(super) fn create_stack_failure(
        &self,
        stage: Stage,
        message: impl Into<Message>,
        frames: &[Frame],
    ) -> Box<Outcome> {
        let mut failure = create_failure(stage, message);
        failure.notes.push(self.create_stack_note(frames));
        failure.into()
    }
}
