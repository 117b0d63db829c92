//! Implements [`DebuggerBackend`] with requests to the bridge.

use super::breakpoints::StoppointUpdate;
use super::capabilities::{MI_UNSUPPORTED, REGISTER_WATCHPOINT_UNSUPPORTED};
use super::driver::Lldb;
use super::journal::Operation;
use super::messages::{
    ProcessStop, RawFrame, RawThread, RawType, RawValue, TargetInfo, decode_memory,
    is_optimized_out_error,
};
use super::minidump;
use super::registers::{X87_REGISTER_SIZE, decode_x87_register, encode_register_value};
use super::requests::{Expression, Request, encode_path};
use crate::backend::hex::encode_hex;
use crate::backend::{
    BackendBreakpointId, BackendStop, DebuggerBackend, FrameId, INITIAL_TARGET, LaunchInfo,
    MemoryLocation, RawCommandResult, Target, Thread,
};
use crate::literals;
use dbgtest_core::deadline::Deadline;
use dbgtest_core::object_type::ObjectType;
use dbgtest_core::runner::Capability;
use dbgtest_core::session::{CommandMode, Replay, Result, SessionError};
use dbgtest_core::stop::{
    BreakpointLocation, ExecutionContext, Frame, TargetId, TargetKind, ThreadId,
};
use dbgtest_core::value::Value;
use std::fs::File;
use std::path::Path;

impl DebuggerBackend for Lldb {
    fn get_initial_target(&self) -> TargetId {
        INITIAL_TARGET
    }

    /// LLDB evaluates C++, in which a scoped enumeration cannot be compared with 0.
    fn convert_to_boolean(&self, condition: &str) -> String {
        format!("(bool)({condition})")
    }

    fn set_deadline(&mut self, deadline: Deadline) {
        self.connection.deadline = deadline;
    }

    fn open_core(&mut self, path: &Path) -> Result<BackendStop> {
        self.load_core(path)
    }

    fn save_core(&mut self, target: TargetId, core_path: &Path) -> Result<()> {
        let path = encode_path(core_path)?;
        let stop: ProcessStop =
            self.execute_in_process(target, |target| Request::SaveCore { target, path })?;
        let mut received_signals = Vec::new();
        for thread_stop in stop.threads {
            if thread_stop.signal.is_some() {
                received_signals.extend(thread_stop.data);
            }
        }
        let core_file = File::options().read(true).write(true).open(core_path)?;
        minidump::correct_signals(&core_file, &received_signals)?;
        self.record(Operation::SaveCore(target, core_path));
        Ok(())
    }

    fn list_targets(&mut self) -> Result<Vec<Target>> {
        let infos: Vec<TargetInfo> = self.connection.execute_request(&Request::ListTargets {})?;
        self.drain_event_queue()?;
        let mut targets = Vec::new();
        for info in infos {
            let id = TargetId(info.target);
            if info.is_alive && self.run_state.has_process(id) {
                targets.push(Target {
                    id,
                    pid: info.pid as u32,
                });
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
        self.add_breakpoint(Some(target), location, condition)
    }

    fn insert_watchpoint(
        &mut self,
        frame_id: FrameId,
        expression: &str,
    ) -> Result<BackendBreakpointId> {
        self.add_watchpoint(frame_id, expression)
    }

    fn insert_register_watchpoint(&mut self, _: FrameId, _: &str) -> Result<BackendBreakpointId> {
        Err(SessionError::Unsupported(
            REGISTER_WATCHPOINT_UNSUPPORTED.into(),
        ))
    }

    fn set_enabled(&mut self, id: BackendBreakpointId, is_enabled: bool) -> Result<()> {
        let update = if is_enabled {
            StoppointUpdate::Enable
        } else {
            StoppointUpdate::Disable
        };
        self.update_stoppoint(id, update)
    }

    fn delete_breakpoint(&mut self, id: BackendBreakpointId) -> Result<()> {
        self.update_stoppoint(id, StoppointUpdate::Delete)
    }

    fn list_threads(&mut self, target: TargetId) -> Result<Vec<Thread>> {
        let raw_threads: Vec<RawThread> =
            self.execute_in_process(target, |target| Request::Threads { target })?;
        let mut threads = Vec::new();
        for RawThread {
            number,
            system_id,
            name,
        } in raw_threads
        {
            let id = ThreadId { target, number };
            threads.push(Thread {
                id,
                system_id,
                name,
            });
        }
        self.record(Operation::ListThreads(target, &threads));
        Ok(threads)
    }

    fn list_frames(&mut self, thread: ExecutionContext, limit: usize) -> Result<Vec<Frame>> {
        let frames: Vec<RawFrame> = self.execute_in_frame(FrameId::new(thread, 0), |scope| {
            Request::Frames { scope, limit }
        })?;
        Ok(frames.into_iter().map(Frame::from).collect())
    }

    fn evaluate_expression(&mut self, frame_id: FrameId, expression: &str) -> Result<Value> {
        match self.evaluate_raw(frame_id, expression) {
            Err(SessionError::Refused(message)) | Ok(RawValue::Error(message)) => {
                if is_optimized_out_error(&message) {
                    Ok(Value::OptimizedOut)
                } else {
                    Err(SessionError::Refused(message))
                }
            }
            Ok(RawValue::Invalid(message)) => Err(SessionError::InvalidExpression(message)),
            result => result.map(Value::from),
        }
    }

    fn get_type_name(&mut self, frame_id: FrameId, expression: &str) -> Result<String> {
        let subject = Expression::new(expression);
        self.execute_in_frame(frame_id, |scope| Request::TypeOf { scope, subject })
    }

    fn describe_type(&mut self, frame_id: FrameId, expression: &str) -> Result<ObjectType> {
        let subject = Expression::new(expression);
        let raw_type: RawType =
            self.execute_in_frame(frame_id, |scope| Request::DescribeType { scope, subject })?;
        Ok(raw_type.into())
    }

    fn list_enumerators(
        &mut self,
        frame_id: FrameId,
        expression: &str,
    ) -> Result<Vec<(String, i128)>> {
        let subject = Expression::new(expression);
        self.execute_in_frame(frame_id, |scope| Request::Enumerators { scope, subject })
    }

    fn assign_value(&mut self, frame_id: FrameId, expression: &str, value: &str) -> Result<()> {
        let literal = match literals::parse_wide_bits(value) {
            Some(bits) => literals::format_wide_integer(bits, "unsigned __int128"),
            None => literals::format_narrow_literal(value),
        };
        // Without the cast, C++ forbids assigning a number to an enumeration or a pointer.
        let assignment = format!("({expression}) = (__typeof__({expression}))({literal})");
        self.evaluate_raw(frame_id, &assignment)?;
        self.record(Operation::Assign(frame_id, &assignment));
        Ok(())
    }

    fn read_register(&mut self, frame_id: FrameId, name: &str) -> Result<Value> {
        let raw_value: RawValue =
            self.execute_in_frame(frame_id, |scope| Request::Register { scope, name })?;
        match raw_value.into() {
            Value::Char(byte) => Ok(Value::Int(byte.into())),
            Value::Array(bytes) if bytes.len() == X87_REGISTER_SIZE => {
                Ok(decode_x87_register(bytes))
            }
            value => match self.dialect {
                Some(dialect) => dialect.select_lane_element(self, frame_id, value),
                None => Ok(value),
            },
        }
    }

    fn set_register(&mut self, frame_id: FrameId, name: &str, literal: &str) -> Result<()> {
        if self.run_state.is_live_gpu(frame_id.get_target())
            && let Some(reason) = self
                .installation
                .get_unsupported_reason(Capability::RegisterWrite(TargetKind::Gpu), &self.device)
        {
            return Err(SessionError::InvalidRequest(reason));
        }
        let (bit_count, is_float): (u32, bool) =
            self.execute_in_frame(frame_id, |scope| Request::RegisterShape { scope, name })?;
        let value = &if is_float {
            literal.to_owned()
        } else {
            encode_register_value(name, bit_count, literal)?
        };
        self.execute_in_frame::<()>(frame_id, |scope| Request::SetRegister {
            scope,
            name,
            value,
        })?;
        self.record(Operation::WriteRegister {
            frame_id,
            name,
            value,
        });
        Ok(())
    }

    fn get_symbol_address(&mut self, target: TargetId, name: &str) -> Result<u64> {
        let key = (target.0, name.to_owned());
        if let Some(&address) = self.symbol_addresses.get(&key) {
            return Ok(address);
        }
        let request = Request::SymbolAddress {
            target: target.0,
            name,
        };
        let address = self.connection.execute_request(&request)?;
        self.symbol_addresses.insert(key, address);
        Ok(address)
    }

    fn read_memory(&mut self, target: TargetId, address: u64, length: usize) -> Result<Vec<u8>> {
        if length == 0 {
            return Ok(Vec::new());
        }
        let hex: String = self.execute_in_process(target, |target| Request::ReadMemory {
            target,
            address,
            length,
        })?;
        decode_memory(&hex, address, length)
    }

    fn read_location(
        &mut self,
        frame_id: FrameId,
        location: &MemoryLocation,
        length: usize,
    ) -> Result<Vec<u8>> {
        self.read_bytes(frame_id, location, length)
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
        data: &[u8],
    ) -> Result<()> {
        let address = self.get_symbol_address(target, name)?.wrapping_add(offset);
        let hex = encode_hex(data);
        self.execute_in_process::<()>(target, |target| Request::WriteMemory {
            target,
            address,
            hex: &hex,
        })?;
        self.record(Operation::WriteSymbol {
            target,
            name,
            offset,
            hex: &hex,
        });
        Ok(())
    }

    fn execute_command(
        &mut self,
        frame_id: Option<FrameId>,
        command: &str,
        mode: CommandMode,
    ) -> Result<RawCommandResult> {
        if mode == CommandMode::Mi {
            return Err(SessionError::Unsupported(MI_UNSUPPORTED.into()));
        }
        self.execute_raw_command(frame_id, command, mode == CommandMode::Background)
    }

    fn wait_for_output(&mut self) -> Result<Option<RawCommandResult>> {
        self.wait_for_background_stop()
    }

    fn get_stop_text(&mut self, frame_id: FrameId) -> Result<String> {
        self.execute_in_frame(frame_id, |scope| Request::StopText { scope })
    }

    fn prepare_launch(&mut self, launch_info: &LaunchInfo, _command: &str) -> Result<()> {
        self.prepare_raw_launch(launch_info)
    }

    fn create_replay(&self, frame_id: Option<FrameId>, notes: &[&str]) -> Replay {
        self.journal
            .recorder()
            .create_replay(&self.installation, &self.run_state, frame_id, notes)
    }

    fn close(mut self: Box<Self>, is_reusable: bool) -> Result<()> {
        if let Some(reuse_state) = self.journal.take_reuse_state()
            && is_reusable
            && self.kill_native_processes().is_ok()
        {
            return Ok(self
                .installation
                .return_to_pool(self.connection, reuse_state)?);
        }
        Ok(self.connection.kill_debugger()?)
    }
}
