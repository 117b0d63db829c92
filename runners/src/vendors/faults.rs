//! Maps signals to GPU faults and selects the faulting lane, for every vendor and debugger.

use dbgtest_core::session::{MAX_FRAME_COUNT, Result, SessionError};
use dbgtest_core::stop::{ExecutionContext, Fault};

use crate::backend::DebuggerBackend;

/// Returns the fault that the wave's signal `signal_name` represents.
pub(crate) fn classify_signal(signal_name: &str) -> Option<Fault> {
    match signal_name {
        "SIGSEGV" | "SIGBUS" => Some(Fault::Memory),
        "SIGILL" => Some(Fault::IllegalInstruction),
        "SIGFPE" => Some(Fault::Arithmetic),
        "SIGABRT" | "SIGTRAP" => Some(Fault::Trap),
        _ => None,
    }
}

/// Returns the fault of the first of the lowercase `keywords` that occurs in `description`.
pub(crate) fn classify_description(description: &str, keywords: &[(&str, Fault)]) -> Option<Fault> {
    let description = description.to_lowercase();
    for &(keyword, fault) in keywords {
        if description.contains(keyword) {
            return Some(fault);
        }
    }
    None
}

/// Returns whether `lane` is in the device library's assertion handler. A failed assertion executes
/// the same instruction as `__builtin_trap`, so only the stack distinguishes the two faults.
pub(crate) fn is_in_assert_handler(
    backend: &mut impl DebuggerBackend,
    lane: ExecutionContext,
) -> Result<bool> {
    let frames = backend.list_frames(lane, MAX_FRAME_COUNT)?;
    let mut functions = frames.iter().filter_map(|frame| frame.function.as_deref());
    Ok(functions.any(|function| function.starts_with("__assert")))
}

/// Returns the lane among `candidates` that caused `fault`.
///
/// An invalid memory access is an exception of the whole wave, so several candidates are ambiguous.
/// Every candidate executed the instruction of any other fault.
pub(crate) fn select_faulting_lane<L: Copy>(
    debugger_name: &str,
    fault: Option<Fault>,
    candidates: &[L],
) -> Result<L> {
    match (fault, candidates) {
        (Some(Fault::Memory | Fault::Misaligned), [_, _, ..]) => Err(SessionError::Refused(
            format!("{debugger_name} does not report which of a wave's active lanes faulted"),
        )),
        (Some(_), [lane, ..]) => Ok(*lane),
        _ => Err(SessionError::Refused("no lane has faulted".into())),
    }
}
