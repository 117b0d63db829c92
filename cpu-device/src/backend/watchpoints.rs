//! Extends a watchpoint on managed memory to both processes, because a hardware watchpoint observes
//! the writes of only one process.

use std::ops::Range;

use dbgtest_core::session::{Result, SessionError};
use dbgtest_core::stop::{BreakpointId, TargetId};
use dbgtest_core::value::Value;
use dbgtest_runners::backend::{BackendBreakpointId, DebuggerBackend, FrameId};
use dbgtest_runners::session::get_main_thread;

use super::address_spaces::read_ranges;
use super::{Context, CpuBackend};

/// The symbol and the byte offset of each address range that the host and kernels can both write:
/// `Image::managed` in `native/image.h`, and a variable in `native/runtime/address_space.cpp`.
const MANAGED_RANGE_FIELDS: [(&str, u64); 2] = [("dbgtest_image", 48), ("dbgtest_shared_arena", 0)];

/// A watchpoint of the test on managed or pinned memory.
pub(super) struct SharedWatchpoint {
    pub id: BreakpointId,
    host: TargetId,
    /// The expression for the watched bytes, which is valid in any frame of both processes.
    expression: String,
    /// The debugger's watchpoint in the host process and in the device process.
    backend_ids: Vec<(TargetId, BackendBreakpointId)>,
}

impl SharedWatchpoint {
    /// Sets the watchpoint in `target`, replacing any earlier watchpoint in `target`.
    fn insert_in_target(&mut self, context: &mut Context, target: TargetId) -> Result<()> {
        for (_, backend_id) in self.backend_ids.extract_if(.., |entry| entry.0 == target) {
            context.breakpoints.remove(backend_id);
            context.backend.delete_breakpoint(backend_id)?;
        }
        let thread = get_main_thread(&mut *context.backend, target)?;
        let backend_id = context
            .backend
            .insert_watchpoint(FrameId::new(thread, 0), &self.expression)?;
        context.breakpoints.insert(backend_id, self.id);
        self.backend_ids.push((target, backend_id));
        Ok(())
    }
}

/// Returns the address range of the object that `expression` names, if the object has an address.
fn locate_object(
    backend: &mut dyn DebuggerBackend,
    frame_id: FrameId,
    expression: &str,
) -> Result<Option<Range<u64>>> {
    let mut evaluate = |text: String| match backend.evaluate_expression(frame_id, &text) {
        Ok(Value::Int(number)) => Ok(u64::try_from(number).ok()),
        Ok(Value::UInt(number)) => Ok(u64::try_from(number).ok()),
        Err(error) if !error.is_rejection() => Err(error),
        _ => Ok(None),
    };
    let address = evaluate(format!("(unsigned long)&({expression})"))?;
    let size = evaluate(format!("sizeof({expression})"))?;
    Ok(address
        .zip(size)
        .map(|(address, size)| address..address.saturating_add(size)))
}

fn read_managed_ranges(
    backend: &mut dyn DebuggerBackend,
    target: TargetId,
) -> Result<Vec<Range<u64>>> {
    let mut read_field = |symbol: &str, offset: u64| {
        let address = backend.get_symbol_address(target, symbol)?;
        read_ranges(backend, target, address + offset, 1)
    };
    let mut ranges = Vec::new();
    for (symbol, offset) in MANAGED_RANGE_FIELDS {
        match read_field(symbol, offset) {
            // The program does not contain the runtime.
            Err(SessionError::Refused(_)) => break,
            result => ranges.extend(result?),
        }
    }
    Ok(ranges)
}

impl CpuBackend {
    /// Extends the watchpoint `id` to the other process if `expression` names managed memory.
    /// `backend_id` is the debugger's watchpoint in the target of `frame_id`.
    pub(super) fn share_watchpoint(
        &mut self,
        context: &mut Context,
        (id, backend_id): (BreakpointId, BackendBreakpointId),
        frame_id: FrameId,
        expression: &str,
    ) -> Result<()> {
        let target = frame_id.get_target();
        let Some(object) = locate_object(&mut *context.backend, frame_id, expression)? else {
            return Ok(());
        };
        let ranges = read_managed_ranges(&mut *context.backend, target)?;
        if !ranges.iter().any(|range| range.contains(&object.start)) {
            return Ok(());
        }
        let size = object.end - object.start;
        self.watchpoints.push(SharedWatchpoint {
            id,
            host: context.processes.current_id(),
            expression: format!("*(char (*)[{size}]){:#x}", object.start),
            backend_ids: vec![(target, backend_id)],
        });
        self.insert_pending_watchpoints(context)
    }

    /// Sets each shared watchpoint in each process that lacks the watchpoint.
    pub(super) fn insert_pending_watchpoints(&mut self, context: &mut Context) -> Result<()> {
        for watchpoint in &mut self.watchpoints {
            let Some(device) = self
                .devices
                .iter()
                .find(|device| device.host == watchpoint.host)
            else {
                continue;
            };
            for target in [device.host, device.process.target] {
                if !watchpoint.backend_ids.iter().any(|entry| entry.0 == target) {
                    watchpoint.insert_in_target(context, target)?;
                }
            }
        }
        Ok(())
    }

    /// Sets the counterpart of each shared watchpoint in `hits` again. A debugger reports only a
    /// change, and the counterpart has recorded the value from before the hit.
    pub(super) fn refresh_watchpoints(
        &mut self,
        context: &mut Context,
        hits: &[BackendBreakpointId],
    ) -> Result<()> {
        for watchpoint in &mut self.watchpoints {
            let (hit, others): (Vec<_>, Vec<_>) = watchpoint
                .backend_ids
                .iter()
                .partition(|entry| hits.contains(&entry.1));
            if let (false, [(target, _)]) = (hit.is_empty(), &others[..]) {
                watchpoint.insert_in_target(context, *target)?;
            }
        }
        Ok(())
    }

    /// Forgets the shared watchpoints in `target`, whose process has ended or is being detached.
    pub(super) fn remove_watchpoints(&mut self, context: &mut Context, target: TargetId) {
        for watchpoint in &mut self.watchpoints {
            for (_, backend_id) in watchpoint
                .backend_ids
                .extract_if(.., |entry| entry.0 == target)
            {
                context.breakpoints.remove(backend_id);
            }
        }
    }
}
