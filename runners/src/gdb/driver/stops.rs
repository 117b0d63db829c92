//! Waits for GDB's `*stopped` records and converts the records to [`BackendStop`] values.

use dbgtest_core::session::{FollowMode, Result, SessionError};
use dbgtest_core::stop::ThreadId;
use dbgtest_core::value::Value;

use super::Gdb;
use crate::backend::{
    BackendBreakpointId, BackendStop, BackendStopReason, FrameId, INITIAL_TARGET, ProcessControl,
};
use crate::gdb::inferiors::{StopRecord, parse_frame};
use crate::gdb::journal::Operation;

/// GDB's error for reading the program counter of a thread that has exited.
pub(super) const PC_UNAVAILABLE_MESSAGE: &str = "PC register is not available";

/// Returns whether `record` reports a SIGSTOP at the entry point of a newly executed program.
/// gdbserver sends SIGSTOP to stop a thread, and forgets that request if the thread calls `exec`.
fn is_server_signal_after_exec(record: &StopRecord) -> bool {
    let is_at_entry_point = record.fields.get("frame").is_some_and(|frame| {
        frame.get_string("func") == Some("_start")
            || frame
                .get_string("from")
                .is_some_and(|library| library.contains("/ld-"))
    });
    is_at_entry_point
        && record.fields.get_string("signal-name") == Some("SIGSTOP")
        && record.output.contains("is executing new program")
}

impl Gdb {
    /// Resumes the program if necessary and returns the next stop, or `None` if a step was aborted
    /// because the stepping thread exited.
    ///
    /// If GDB cannot evaluate a breakpoint condition, the stop is a breakpoint hit, as in GDB.
    pub(crate) fn wait_for_next_stop(&mut self) -> Result<Option<BackendStop>> {
        loop {
            if self.detect_aborted_step()? {
                return Ok(None);
            }
            let record = match self.poll_stop_record() {
                Ok(Some(record)) => record,
                Ok(None) => continue,
                Err(error) => {
                    self.recover_from_thread_exit(error)
                        .or_else(|error| self.recover_from_process_exit(error))?;
                    continue;
                }
            };
            let is_interrupt = self.consume_pending_interrupt(&record);
            // If another stop preceded an interrupt, the signal arrives after the next resume.
            if is_interrupt && !self.is_interrupt_requested {
                continue;
            }
            // A replay ignores SIGSTOP, so the replay must not contain this stop.
            if !is_interrupt && is_server_signal_after_exec(&record) {
                self.last_stop = record.fields;
                continue;
            }
            let thread = self.inferiors.find_stopped_thread(&record);
            self.record(Operation::Stop {
                thread,
                is_interrupt,
            });
            self.last_stop = record.fields.clone();
            let source = record
                .fields
                .get("frame")
                .and_then(|frame| parse_frame(frame).source);
            self.stop_outputs.insert(source, record.output.clone());
            if let Some(stop) = self.convert_stop(&record, thread, is_interrupt)? {
                self.is_interrupt_requested = false;
                self.stepped_thread = None;
                self.reject_invalid_condition()?;
                return Ok(Some(stop));
            }
        }
    }

    /// Returns a pending stop. If there is none, resumes the program and waits for a notification.
    fn poll_stop_record(&mut self) -> Result<Option<StopRecord>> {
        self.resume()?;
        if self.inferiors.follow_mode == FollowMode::Both {
            self.collect_child_exit()?;
        }
        let record = self.inferiors.pending_stops.pop_front();
        if record.is_none() {
            self.wait_for_notification()?;
        }
        Ok(record)
    }

    /// Marks the stepped thread as exited if `error` indicates the exit, and otherwise returns
    /// `error`. Native GDB 18 can read the thread's program counter before detecting the exit.
    pub(super) fn recover_from_thread_exit(&mut self, error: SessionError) -> Result<()> {
        if let SessionError::Refused(message) = &error
            && message.starts_with(PC_UNAVAILABLE_MESSAGE)
            && let Some(thread_number) = self.stepped_thread.take()
        {
            self.inferiors.remove_thread(thread_number);
            // `detect_aborted_step` then checks whether the other threads are stopped.
            self.inferiors.stepping_thread = Some(thread_number);
            return Ok(());
        }
        Err(error)
    }

    /// Returns whether the stepping thread has exited and GDB has stopped the other threads. GDB
    /// emits no `*stopped` record in that case.
    fn detect_aborted_step(&mut self) -> Result<bool> {
        match self.inferiors.stepping_thread {
            Some(number) if self.inferiors.find_thread(number).is_none() => {}
            _ => return Ok(false),
        }
        self.inferiors.stepping_thread = None;
        let Some(main_thread) = self
            .inferiors
            .iter_processes()
            .find_map(|(target, _)| self.inferiors.find_first_thread(target))
        else {
            return Ok(false);
        };
        // After the exit of a host thread, GDB may keep the other threads running.
        let command = format!("-thread-info {}", main_thread.number);
        let fields = self.connection.try_execute_command(&command)?.fields;
        self.process_notifications();
        let is_stopped = fields
            .iter_list("threads")
            .any(|thread| thread.get_string("state") == Some("stopped"));
        if !is_stopped || !self.inferiors.is_running {
            return Ok(false);
        }
        self.inferiors.is_running = false;
        self.record(Operation::Stop {
            thread: None,
            is_interrupt: false,
        });
        Ok(true)
    }

    /// Converts `record` to a stop, or returns `None` if the stop must not be reported.
    fn convert_stop(
        &mut self,
        record: &StopRecord,
        thread: Option<ThreadId>,
        is_interrupt: bool,
    ) -> Result<Option<BackendStop>> {
        let StopRecord {
            fields,
            output,
            is_raw,
            ..
        } = record;
        self.condition_error = None;
        if !is_raw && let Some(offset) = output.find("Error in testing ") {
            let lines: Vec<_> = output[offset..].lines().take(2).collect();
            self.condition_error = Some(lines.join(" "));
        }
        // A raw command can make GDB trace a forked child, whose exit is not the program's exit.
        let is_child_exit = record.exited_target.is_none() && self.inferiors.has_process();
        let exited_target = record.exited_target.unwrap_or(INITIAL_TARGET);
        let signal = fields
            .get_string("signal-name")
            .unwrap_or_default()
            .to_owned();
        let reason = match fields.get_string("reason").unwrap_or_default() {
            "exited-normally" | "exited" | "exited-signalled" if is_child_exit => return Ok(None),
            "exited-normally" | "exited" => {
                let exit_code = fields.get_string("exit-code").unwrap_or("0");
                let Ok(status) = i32::from_str_radix(exit_code, 8) else {
                    let cause = format!("gdb reported the invalid exit code `{exit_code}`");
                    return Err(self.connection.create_crash_error(&cause));
                };
                return Ok(Some(BackendStop::Exited(exited_target, status)));
            }
            "exited-signalled" => return Ok(Some(BackendStop::Killed(exited_target, signal))),
            "no-resumed" => return Ok(None),
            "signal-received" if is_interrupt => BackendStopReason::Interrupted,
            "signal-received" => BackendStopReason::Signal(signal),
            "breakpoint-hit" | "watchpoint-trigger" => match self.collect_hits(record) {
                Some(hits) => BackendStopReason::BreakpointHit(hits),
                None => return Ok(None),
            },
            "end-stepping-range" | "function-finished" | "location-reached" => {
                BackendStopReason::Stepped {
                    return_value: self.read_return_value(record, thread)?,
                }
            }
            // The stop after a step out of an inlined function has no `reason` field.
            "" if self.is_stepping && !output.contains("warning") => {
                BackendStopReason::Stepped { return_value: None }
            }
            // A raw command can stop for any reason, such as a catchpoint.
            _ if *is_raw => BackendStopReason::Stepped { return_value: None },
            reason => {
                let message = format!("gdb stopped unexpectedly: {reason} {}", output.trim());
                return Err(SessionError::Refused(message));
            }
        };
        let (Some(thread), Some(frame)) = (thread, fields.get("frame")) else {
            let cause = "gdb reported a stop without a thread or frame";
            return Err(self.connection.create_crash_error(cause));
        };
        Ok(Some(BackendStop::on_host(
            thread,
            reason,
            parse_frame(frame),
        )))
    }

    /// Returns the breakpoints and watchpoints that `record` reports, or `None` if every hit is in
    /// a template instantiation or a target that was not requested.
    fn collect_hits(&self, record: &StopRecord) -> Option<Vec<BackendBreakpointId>> {
        let fields = &record.fields;
        let mut hits = record.hits.clone();
        let reported_number = fields
            .get_number("bkptno")
            .or_else(|| fields.get("wpt")?.get_number("number"));
        hits.extend(reported_number.map(BackendBreakpointId));
        hits.sort_by_key(|id| id.0);
        hits.dedup();
        if !hits.is_empty()
            && let Some(frame) = fields.get("frame").map(parse_frame)
        {
            if let Some(thread) = self.inferiors.find_stopped_thread(record) {
                hits.retain(|&id| !self.is_foreign_hit(id, thread.target));
            }
            hits.retain(|id| {
                self.required_instantiations
                    .get(id)
                    .is_none_or(|name| frame.is_in_function(name))
            });
            if hits.is_empty() {
                return None;
            }
        }
        Some(hits)
    }

    /// Returns the return value that `record` reports, if the value is readable.
    fn read_return_value(
        &mut self,
        record: &StopRecord,
        thread: Option<ThreadId>,
    ) -> Result<Option<Value>> {
        let (Some(variable), Some(thread)) = (record.fields.get_string("gdb-result-var"), thread)
        else {
            return Ok(None);
        };
        match self.read_value(FrameId::new(thread, 0), variable) {
            Ok(value) => Ok(Some(value)),
            Err(
                SessionError::Refused(_)
                | SessionError::InvalidRequest(_)
                | SessionError::InvalidExpression(_),
            ) => Ok(None),
            Err(error) => Err(error),
        }
    }
}

#[cfg(test)]
mod tests {
    use dbgtest_core::device::DeviceKind;
    use dbgtest_core::session::Step;

    use super::*;
    use crate::backend::LaunchInfo;
    use crate::gdb::fixture::GdbFixture;
    use crate::testing::MockGdb;

    #[test]
    fn unavailable_pc_of_the_stepped_thread_resumes_the_program() {
        let error = r#"^error,msg="PC register is not available""#;
        let thread_created = r#"=thread-created,id="2",group-id="i1""#;
        let thread_exited = r#"=thread-exited,id="2",group-id="i1""#;
        let stop = r#"*stopped,reason="breakpoint-hit",bkptno="1",thread-id="2",frame={addr="1"}"#;
        for step_response in [
            &[error][..],
            &[MockGdb::RUNNING, error],
            &[MockGdb::RUNNING, error, thread_exited],
        ] {
            let script = MockGdb::new("GNU gdb (GDB) 18.1")
                .expect_command("-exec-run*", &[MockGdb::STARTED, thread_created, stop])
                .expect_command("-exec-next --thread 2*", step_response)
                .expect_command(
                    "-exec-continue --thread 1",
                    &[MockGdb::RUNNING, MockGdb::EXITED],
                )
                .with_default_response(
                    "-thread-info 1",
                    &[r#"^done,threads=[{id="1",state="stopped"}]"#],
                );
            let mut fixture = GdbFixture::from_script(&script, "gfx90a");
            fixture.launch_config.device = DeviceKind::None;
            let launch_info = LaunchInfo {
                args: Vec::new(),
                env: Vec::new(),
                stdin: "/dev/null".into(),
                terminal: "/dev/null".into(),
                working_directory: "/".into(),
            };
            let mut gdb = fixture
                .factory
                .create_backend(&fixture.launch_config)
                .unwrap();
            gdb.launch(INITIAL_TARGET, &launch_info).unwrap();
            gdb.wait_for_stop().unwrap();
            let thread = ThreadId {
                target: INITIAL_TARGET,
                number: 2,
            };
            gdb.step(FrameId::new(thread, 0), Step::Over).unwrap();
            assert!(matches!(
                gdb.wait_for_stop().unwrap(),
                BackendStop::Exited(_, 0)
            ));
        }
    }
}
