//! Sets breakpoints and watchpoints, which LLDB calls stoppoints, and resolves their hits.
//!
//! LLDB numbers stoppoints per target and per kind. [`StoppointTable`] assigns session-wide ids.

use std::collections::BTreeMap;

use dbgtest_core::device::DeviceKind;
use dbgtest_core::session::{Result, SessionError};
use dbgtest_core::stop::{BreakpointLocation, TargetId, ThreadId};

use super::driver::{Lldb, get_innermost_frame_id};
use super::gpu_control::INTERRUPT_HELP;
use super::journal::Operation;
use super::messages::{RawValue, StopReason, ThreadStop, classify_diagnostics};
use super::requests::{Expression, Request};
use crate::backend::{BackendBreakpointId, FrameId, INITIAL_TARGET};

#[derive(Debug, Default)]
pub(crate) struct StoppointTable {
    entries: BTreeMap<u32, Stoppoint>,
    last_id: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum StoppointKind {
    Breakpoint,
    Watchpoint,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum StoppointUpdate {
    Enable,
    Disable,
    Delete,
}

impl StoppointUpdate {
    pub(crate) fn get_subcommand(self) -> &'static str {
        match self {
            Self::Enable => "enable",
            Self::Disable => "disable",
            Self::Delete => "delete",
        }
    }
}

/// Identifies a stoppoint in LLDB.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct StoppointKey {
    /// `None` selects the dummy target, whose breakpoints LLDB copies into each new target. A GPU
    /// breakpoint stays in the dummy target until the plugin creates the GPU target.
    target: Option<TargetId>,
    kind: StoppointKind,
    number: u64,
}

#[derive(Debug, Clone)]
struct Stoppoint {
    key: StoppointKey,
    /// `None` for a watchpoint, and for a breakpoint that a raw command set.
    location: Option<BreakpointLocation>,
    condition: Option<String>,
    /// The qualified name that a hit must match, if LLDB's breakpoint covers every function with
    /// the same base name.
    required_function: Option<String>,
}

impl StoppointKey {
    fn from_breakpoint(target: Option<TargetId>, number: u64) -> Self {
        Self {
            target,
            kind: StoppointKind::Breakpoint,
            number,
        }
    }

    fn matches_hit(self, target: TargetId, kind: StoppointKind, numbers: &[u64]) -> bool {
        self.target == Some(target) && self.kind == kind && numbers.contains(&self.number)
    }
}

impl Stoppoint {
    fn new(target: TargetId, kind: StoppointKind, number: u64) -> Self {
        Self {
            key: StoppointKey {
                target: Some(target),
                kind,
                number,
            },
            location: None,
            condition: None,
            required_function: None,
        }
    }
}

impl StoppointTable {
    fn insert(&mut self, stoppoint: Stoppoint) -> BackendBreakpointId {
        self.last_id += 1;
        self.entries.insert(self.last_id, stoppoint);
        BackendBreakpointId(self.last_id)
    }

    /// Adds the breakpoint that LLDB numbers `number` in `target`, and returns the breakpoint's id.
    pub(crate) fn register_breakpoint(
        &mut self,
        target: TargetId,
        number: u64,
    ) -> BackendBreakpointId {
        self.insert(Stoppoint::new(target, StoppointKind::Breakpoint, number))
    }

    pub(crate) fn has_stoppoints(&self, target: TargetId) -> bool {
        self.entries
            .values()
            .any(|stoppoint| stoppoint.key.target == Some(target))
    }

    /// Adds the stoppoints in `numbers` that a raw command set, so that their hits are reported.
    pub(crate) fn register_raw_stoppoints(
        &mut self,
        target: TargetId,
        kind: StoppointKind,
        numbers: &[u64],
    ) {
        for &number in numbers {
            // LLDB's internal breakpoints have negative numbers.
            let is_internal = i32::try_from(number).is_err();
            let stoppoint = Stoppoint::new(target, kind, number);
            if !is_internal
                && !self
                    .entries
                    .values()
                    .any(|entry| entry.key == stoppoint.key)
            {
                self.insert(stoppoint);
            }
        }
    }
}

/// Returns the name of the dummy target's breakpoint `id`, which identifies copies in new targets.
fn format_breakpoint_name(id: u32) -> String {
    format!("dbgtest_{id}")
}

impl Lldb {
    /// Sets a breakpoint in `target`, or in the future GPU target if `target` is `None`.
    pub(crate) fn add_breakpoint(
        &mut self,
        target: Option<TargetId>,
        location: &BreakpointLocation,
        condition: Option<&str>,
    ) -> Result<BackendBreakpointId> {
        let breakpoint =
            self.create_breakpoint(self.stoppoints.last_id + 1, target, location, condition)?;
        Ok(self.stoppoints.insert(breakpoint))
    }

    /// Returns the condition for LLDB to evaluate, or `None` if `target` is a GPU that requires a
    /// stopped host, whose conditions [`Lldb::find_hits`] evaluates.
    fn get_lldb_condition(
        &self,
        target: Option<TargetId>,
        condition: Option<&str>,
    ) -> Option<String> {
        if self.has_host_dependent_gpu() && target != Some(INITIAL_TARGET) {
            return None;
        }
        // Without the cast, LLDB treats every non-scalar result as true, such as the result of a
        // vector comparison.
        Some(format!("(bool)({})", condition?))
    }

    /// Sets the breakpoint `id` in LLDB, and returns the entry for the stoppoint table.
    fn create_breakpoint(
        &mut self,
        id: u32,
        target: Option<TargetId>,
        location: &BreakpointLocation,
        condition: Option<&str>,
    ) -> Result<Stoppoint> {
        self.stop_for_update(target)?;
        let (resolved_location, required_function) = self.resolve_location(target, location)?;
        let lldb_condition = self.get_lldb_condition(target, condition);
        let number = self
            .connection
            .execute_request(&Request::InsertBreakpoint {
                target: target.map(|target| target.0),
                location: &resolved_location,
                condition: lldb_condition.as_deref(),
                name: match target {
                    Some(_) => None,
                    None => Some(format_breakpoint_name(id)),
                },
            })?;
        self.record(Operation::InsertBreakpoint {
            target,
            location: &resolved_location,
            condition: lldb_condition.as_deref(),
        });
        let key = StoppointKey::from_breakpoint(target, number);
        // LLDB only prints a warning if writing the breakpoint instruction fails.
        if let Some(target) = target
            && self.run_state.is_live_gpu(target)
        {
            let request = Request::IsBreakpointInserted {
                target: target.0,
                number,
            };
            if !self.connection.execute_request::<bool>(&request)? {
                self.request_update(key, StoppointUpdate::Delete)?;
                return Err(SessionError::Refused(format!(
                    "LLDB could not insert the breakpoint in the GPU's code; {INTERRUPT_HELP}"
                )));
            }
        }
        Ok(Stoppoint {
            key,
            location: Some(location.clone()),
            condition: condition.map(str::to_owned),
            required_function,
        })
    }

    pub(crate) fn add_watchpoint(
        &mut self,
        frame_id: FrameId,
        expression: &str,
    ) -> Result<BackendBreakpointId> {
        let subject = Expression::new(expression);
        let (number, size): (u64, u64) =
            self.execute_in_frame(frame_id, |scope| Request::Watch { scope, subject })?;
        self.record(Operation::InsertWatchpoint {
            frame_id,
            expression,
            size,
        });
        let watchpoint = Stoppoint::new(frame_id.get_target(), StoppointKind::Watchpoint, number);
        Ok(self.stoppoints.insert(watchpoint))
    }

    /// Stops the processes that must not run while a stoppoint of `target` changes. A GPU target is
    /// not stopped: LLDB interrupts the GPU only if the breakpoint has a location in GPU code.
    fn stop_for_update(&mut self, target: Option<TargetId>) -> Result<()> {
        match target {
            Some(target) if self.run_state.is_live_gpu(target) => {
                self.stop_host_if_required(target)
            }
            Some(target) => self.ensure_stopped(target),
            None => Ok(()),
        }
    }

    pub(crate) fn update_stoppoint(
        &mut self,
        id: BackendBreakpointId,
        update: StoppointUpdate,
    ) -> Result<()> {
        self.drain_event_queue()?;
        let Some(&Stoppoint { key, .. }) = self.stoppoints.entries.get(&id.0) else {
            return Err(SessionError::Refused(format!(
                "breakpoint {} does not exist",
                id.0
            )));
        };
        self.stop_for_update(key.target)?;
        self.request_update(key, update)?;
        if update != StoppointUpdate::Enable {
            self.run_state.discard_hits(id);
        }
        if update == StoppointUpdate::Delete {
            self.stoppoints.entries.remove(&id.0);
        }
        Ok(())
    }

    fn request_update(&mut self, key: StoppointKey, update: StoppointUpdate) -> Result<()> {
        let StoppointKey {
            target,
            kind,
            number,
        } = key;
        self.record(Operation::UpdateStoppoint {
            target,
            kind,
            number,
            update,
        });
        self.connection.send_request(&Request::UpdateStoppoint {
            target: target.map(|target| target.0),
            watchpoint: kind == StoppointKind::Watchpoint,
            number,
            change: update.get_subcommand(),
        })
    }

    /// Moves the breakpoints of a plugin's target, whose process has ended, to the dummy target.
    pub(crate) fn move_breakpoints_to_dummy_target(&mut self) -> Result<()> {
        if !matches!(self.device, DeviceKind::Gpu(_)) {
            return Ok(());
        }
        for (id, original) in self.stoppoints.entries.clone() {
            if original
                .key
                .target
                .is_some_and(|target| target != INITIAL_TARGET)
                && let Some(location) = &original.location
            {
                let breakpoint =
                    self.create_breakpoint(id, None, location, original.condition.as_deref())?;
                self.stoppoints.entries.insert(id, breakpoint);
            }
        }
        Ok(())
    }

    /// Moves the dummy target's breakpoints to the new `gpu_target`, which may already have copies
    /// of those breakpoints and of the host's breakpoints.
    pub(crate) fn move_dummy_breakpoints(&mut self, gpu_target: TargetId) -> Result<()> {
        let mut copies: Vec<(u64, Vec<String>)> =
            self.connection.execute_request(&Request::ListBreakpoints {
                target: gpu_target.0,
            })?;
        let target = Some(gpu_target);
        for (id, original) in self.stoppoints.entries.clone() {
            let (None, Some(location)) = (original.key.target, &original.location) else {
                continue;
            };
            let name = format_breakpoint_name(id);
            let breakpoint = match copies.iter().position(|(_, names)| names.contains(&name)) {
                Some(index) => Stoppoint {
                    key: StoppointKey::from_breakpoint(target, copies.swap_remove(index).0),
                    ..original.clone()
                },
                None => {
                    self.create_breakpoint(id, target, location, original.condition.as_deref())?
                }
            };
            self.request_update(original.key, StoppointUpdate::Delete)?;
            self.stoppoints.entries.insert(id, breakpoint);
        }
        // LLDB can move a copy of a host breakpoint to the nearest line of a kernel.
        for (number, _) in copies {
            self.request_update(
                StoppointKey::from_breakpoint(target, number),
                StoppointUpdate::Delete,
            )?;
        }
        Ok(())
    }

    /// Returns the ids of the registered stoppoints in `numbers` that must stop `thread`.
    ///
    /// If `is_condition_checked`, LLDB has found the condition of at least one stoppoint true.
    pub(crate) fn find_hits(
        &mut self,
        thread: ThreadId,
        kind: StoppointKind,
        numbers: &[u64],
        is_condition_checked: bool,
    ) -> Result<Vec<BackendBreakpointId>> {
        let mut candidates = Vec::new();
        for (&id, stoppoint) in &self.stoppoints.entries {
            if stoppoint.key.matches_hit(thread.target, kind, numbers) {
                candidates.push((BackendBreakpointId(id), stoppoint.clone()));
            }
        }
        let must_evaluate = !is_condition_checked || candidates.len() != 1;
        let mut hit_ids = Vec::new();
        for (id, stoppoint) in candidates {
            if let Some(name) = &stoppoint.required_function
                && self.is_in_other_scope(thread, name)?
            {
                continue;
            }
            if must_evaluate
                && let Some(condition) = &stoppoint.condition
                && !self.evaluate_condition(thread, condition)?
            {
                continue;
            }
            hit_ids.push(id);
        }
        Ok(hit_ids)
    }

    /// Returns whether the condition error `diagnostic` comes from a function that has only the
    /// base name of the breakpoint's function.
    pub(crate) fn is_error_in_other_scope(
        &mut self,
        target: TargetId,
        stops: &[ThreadStop],
        diagnostic: &str,
    ) -> Result<bool> {
        for stop in stops
            .iter()
            .filter(|stop| stop.reason == StopReason::Breakpoint)
        {
            let breakpoint = self.stoppoints.entries.values().find(|stoppoint| {
                stoppoint
                    .key
                    .matches_hit(target, StoppointKind::Breakpoint, &stop.data)
                    && diagnostic.contains(&format!("breakpoint {}.", stoppoint.key.number))
            });
            if let Some(name) =
                breakpoint.and_then(|breakpoint| breakpoint.required_function.clone())
            {
                return self.is_in_other_scope(
                    ThreadId {
                        target,
                        number: stop.thread,
                    },
                    &name,
                );
            }
        }
        Ok(false)
    }

    fn evaluate_condition(&mut self, thread: ThreadId, condition: &str) -> Result<bool> {
        let negation = format!("!({condition})");
        let request = Request::Evaluate {
            scope: get_innermost_frame_id(thread).into(),
            subject: Expression::new(&negation),
        };
        match self.connection.execute_request(&request) {
            Ok(RawValue::Bool(is_false)) => Ok(!is_false),
            Ok(RawValue::Int(is_false)) => Ok(is_false == 0),
            Ok(RawValue::Error(diagnostics) | RawValue::Invalid(diagnostics))
            | Err(SessionError::Refused(diagnostics)) => {
                let prefix = format!("error evaluating condition \"{condition}\"");
                Err(match classify_diagnostics(&diagnostics) {
                    SessionError::InvalidExpression(message) => {
                        SessionError::InvalidExpression(format!("{prefix}: {message}"))
                    }
                    error => SessionError::Refused(format!("{prefix}: {error}")),
                })
            }
            Ok(_) => Err(SessionError::Refused(format!(
                "the condition \"{condition}\" has no Boolean value"
            ))),
            Err(error) => Err(error),
        }
    }
}
