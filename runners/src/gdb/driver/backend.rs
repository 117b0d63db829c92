//! Maps each [`DebuggerBackend`] request to MI commands.

use std::path::Path;

use dbgtest_core::deadline::Deadline;
use dbgtest_core::object_type::ObjectType;
use dbgtest_core::session::{CommandMode, Replay, Result, SessionError};
use dbgtest_core::stop::{BreakpointLocation, ExecutionContext, Frame, TargetId, ThreadId};
use dbgtest_core::value::Value;

use super::Gdb;
use crate::backend::hex::{decode_hex, encode_hex};
use crate::backend::{
    BackendBreakpointId, BackendStop, DebuggerBackend, FrameId, INITIAL_TARGET, LaunchInfo,
    MemoryLocation, RawCommandResult, Target, Thread,
};
use crate::gdb::inferiors::parse_frame;
use crate::gdb::journal::Operation;
use crate::gdb::values::{self, classify_expression_error};

impl DebuggerBackend for Gdb {
    fn get_initial_target(&self) -> TargetId {
        INITIAL_TARGET
    }

    fn set_deadline(&mut self, deadline: Deadline) {
        self.connection.deadline = deadline;
    }

    fn open_core(&mut self, path: &Path) -> Result<BackendStop> {
        let (stop, _) = self.read_core(path)?;
        Ok(stop)
    }

    fn save_core(&mut self, target: TargetId, path: &Path) -> Result<()> {
        self.generate_core(target, path)?.into_result()?;
        Ok(())
    }

    fn list_targets(&mut self) -> Result<Vec<Target>> {
        let mut targets = Vec::new();
        for group in self
            .query_fields("-list-thread-groups")?
            .iter_list("groups")
        {
            if let Some(group_id) = group.get_string("id")
                && let Some(id) = self.inferiors.find_target(group_id)
                && let Some(pid) = group.get_number("pid")
            {
                targets.push(Target { id, pid });
            }
        }
        Ok(targets)
    }

    fn insert_breakpoint(
        &mut self,
        target: TargetId,
        location: &BreakpointLocation,
        condition: Option<&str>,
    ) -> Result<BackendBreakpointId> {
        self.create_breakpoint(target, location, condition)
    }

    fn insert_watchpoint(
        &mut self,
        frame_id: FrameId,
        expression: &str,
    ) -> Result<BackendBreakpointId> {
        self.create_watchpoint(frame_id, expression)
    }

    fn insert_register_watchpoint(
        &mut self,
        frame_id: FrameId,
        name: &str,
    ) -> Result<BackendBreakpointId> {
        self.create_register_watchpoint(frame_id, name)
    }

    fn set_enabled(&mut self, id: BackendBreakpointId, is_enabled: bool) -> Result<()> {
        self.update_breakpoint(if is_enabled { "enable" } else { "disable" }, id)
    }

    fn delete_breakpoint(&mut self, id: BackendBreakpointId) -> Result<()> {
        self.inferiors.conditions.remove_breakpoint(id.0);
        self.restricted_breakpoints.remove(&id.0);
        self.update_breakpoint("delete", id)
    }

    fn list_threads(&mut self, target: TargetId) -> Result<Vec<Thread>> {
        let inferior = self.inferiors.get_mut(target)?;
        let Some(pid) = inferior.pid else {
            return Ok(Vec::new());
        };
        let command = format!("-list-thread-groups i{}", inferior.number);
        let mut threads = Vec::new();
        for fields in self.query_fields(&command)?.iter_list("threads") {
            if let Some(number) = fields.get_number("id") {
                threads.push(Thread {
                    id: ThreadId { target, number },
                    system_id: fields
                        .get_string("target-id")
                        .and_then(parse_system_id)
                        .unwrap_or(0),
                    name: fields.get_string("name").map(String::from),
                });
            }
        }
        threads.sort_by_key(|thread| (thread.system_id != u64::from(pid), thread.id.number));
        Ok(threads)
    }

    fn list_frames(&mut self, thread: ExecutionContext, max_count: usize) -> Result<Vec<Frame>> {
        let Some(last_index) = max_count.min(i32::MAX as usize).checked_sub(1) else {
            return Ok(Vec::new());
        };
        let options = self.prepare_frame_options(FrameId {
            context: thread,
            index: 0,
        })?;
        let fields = self.query_fields(&format!("-stack-list-frames {options} 0 {last_index}"))?;
        Ok(fields.iter_list("stack").map(parse_frame).collect())
    }

    fn evaluate_expression(&mut self, frame_id: FrameId, expression: &str) -> Result<Value> {
        self.read_value(frame_id, expression)
    }

    fn get_type_name(&mut self, frame_id: FrameId, expression: &str) -> Result<String> {
        let output = self
            .execute_console_command(frame_id, &format!("whatis {expression}"))
            .map_err(classify_expression_error)?;
        Ok(output.trim().trim_start_matches("type = ").to_owned())
    }

    fn describe_type(&mut self, frame_id: FrameId, expression: &str) -> Result<ObjectType> {
        self.describe_expression_type(frame_id, expression)
    }

    fn list_enumerators(
        &mut self,
        frame_id: FrameId,
        expression: &str,
    ) -> Result<Vec<(String, i128)>> {
        let options = self.prepare_expression_options(frame_id, expression)?;
        values::list_enumerators(&mut self.connection, &options, expression)
    }

    fn assign_value(&mut self, frame_id: FrameId, expression: &str, literal: &str) -> Result<()> {
        self.write_literal(frame_id, expression, literal)
            .map_err(classify_expression_error)
    }

    fn read_register(&mut self, frame_id: FrameId, name: &str) -> Result<Value> {
        self.read_register_value(frame_id, name)
    }

    fn set_register(&mut self, frame_id: FrameId, name: &str, literal: &str) -> Result<()> {
        self.write_register_value(frame_id, name, literal)
    }

    fn get_symbol_address(&mut self, target: TargetId, name: &str) -> Result<u64> {
        if let Some(&address) = self.inferiors.get_mut(target)?.symbol_addresses.get(name) {
            return Ok(address);
        }
        let option = self.prepare_target_option(target)?;
        let mut query_address = |qualifier| {
            let argument = format!("\"(unsigned long)&{qualifier}{name}\"");
            self.query_fields(&format!(
                "-data-evaluate-expression {option} --language c++ {argument}"
            ))
        };
        // `::` bypasses a local variable of the same name, but since GDB 18 the qualifier finds
        // only symbols that have debug info.
        let fields = match query_address("::") {
            Err(SessionError::Refused(_)) => query_address("")?,
            result => result?,
        };
        let Some(address) = fields.get_number("value") else {
            return Err(SessionError::Refused(format!("`{name}` has no address")));
        };
        let inferior = self.inferiors.get_mut(target)?;
        if inferior.pid.is_some() {
            inferior.symbol_addresses.insert(name.to_owned(), address);
        }
        Ok(address)
    }

    fn read_memory(&mut self, target: TargetId, address: u64, length: usize) -> Result<Vec<u8>> {
        if length == 0 {
            return Ok(Vec::new());
        }
        let option = self.prepare_target_option(target)?;
        let fields = self.query_fields(&format!(
            "-data-read-memory-bytes {option} {address:#x} {length}"
        ))?;
        let block = fields.iter_list("memory").next();
        let hex_digits = block
            .and_then(|block| block.get_string("contents"))
            .unwrap_or_default();
        if let Some(bytes) = decode_hex(hex_digits, length) {
            return Ok(bytes);
        }
        // GDB reports an error only if no byte is readable, so read the first missing byte.
        let mut missing_address = address;
        if block.and_then(|block| block.get_number("begin")) == Some(address) {
            missing_address = address.wrapping_add(hex_digits.len() as u64 / 2);
        }
        self.execute_mi_command(&format!(
            "-data-read-memory-bytes {option} {missing_address:#x} 1"
        ))?;
        Err(SessionError::InvalidRequest(format!(
            "gdb returned an incomplete read of the {length} bytes at {address:#x}"
        )))
    }

    fn read_location(
        &mut self,
        frame_id: FrameId,
        location: &MemoryLocation,
        length: usize,
    ) -> Result<Vec<u8>> {
        match &location.space {
            Some(space) => self.read_address_space(frame_id, space, location.address, length),
            None => self.read_memory(location.target, location.address, length),
        }
    }

    fn write_location(
        &mut self,
        frame_id: FrameId,
        location: &MemoryLocation,
        expression: &str,
        bytes: &[u8],
    ) -> Result<()> {
        self.write_bytes(frame_id, location, expression, bytes)
    }

    fn write_symbol(
        &mut self,
        target: TargetId,
        name: &str,
        offset: u64,
        bytes: &[u8],
    ) -> Result<()> {
        let address = self.get_symbol_address(target, name)? + offset;
        let option = self.prepare_target_option(target)?;
        let hex_digits = encode_hex(bytes);
        self.execute_mi_command(&format!(
            "-data-write-memory-bytes {option} {address:#x} {hex_digits}"
        ))?;
        self.scheduler_locking.has_device_request |= self.inferiors.is_device(target);
        self.record(Operation::WriteSymbol {
            target,
            name,
            offset,
            bytes,
        });
        Ok(())
    }

    fn execute_command(
        &mut self,
        frame_id: Option<FrameId>,
        command: &str,
        mode: CommandMode,
    ) -> Result<RawCommandResult> {
        self.execute_raw_command(frame_id, command, mode)
    }

    fn wait_for_output(&mut self) -> Result<Option<RawCommandResult>> {
        self.read_background_output()
    }

    fn get_stop_text(&mut self, frame_id: FrameId) -> Result<String> {
        self.format_stop_text(frame_id)
    }

    fn prepare_launch(&mut self, launch_info: &LaunchInfo, command: &str) -> Result<()> {
        self.prepare_raw_launch(launch_info, command)
    }

    fn create_replay(&self, frame_id: Option<FrameId>, notes: &[&str]) -> Replay {
        self.journal.recorder().create_replay(
            &self.installation,
            &self.program,
            &self.inferiors,
            frame_id,
            notes,
        )
    }

    fn close(self: Box<Self>, is_reusable: bool) -> Result<()> {
        self.release_or_terminate(is_reusable)
    }
}

/// Parses the OS thread id from `Thread 7.9`, `Thread 0x7f00 (LWP 9)`, `LWP 9` or `process 9`.
fn parse_system_id(target_id: &str) -> Option<u64> {
    let digits = target_id.trim_end_matches(')').rsplit([' ', '.']).next()?;
    digits.parse().ok()
}
