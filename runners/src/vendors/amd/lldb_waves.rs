//! Reads the registers and queues that [`dispatch`](super::dispatch) decodes.

use dbgtest_core::arch::Arch;
use dbgtest_core::lane::Wave;
use dbgtest_core::session::{Result, SessionError};
use dbgtest_core::stop::ThreadId;
use dbgtest_core::value::Value;

use super::dispatch::{Dispatch, PACKET_SIZE, QUEUE_SIZE, Queue, RegisterLayout};
use crate::backend::{DebuggerBackend, FrameId, INITIAL_TARGET};
use crate::lldb::driver::{Lldb, get_innermost_frame_id};
use crate::lldb::lanes::GpuThread;

use crate::lldb::requests::Request;

/// A function that the HIP runtime calls once per new queue, with the queue as the first argument.
pub(super) const QUEUE_HOOK: &str = "hsa_amd_profiling_set_profiler_enabled";

impl Lldb {
    /// Returns the wave of `thread` with the coordinates of each lane in `lane_indices`.
    pub(crate) fn locate_amd_wave(
        &mut self,
        arch: &Arch,
        thread: ThreadId,
        lane_indices: &[u32],
    ) -> Result<Wave> {
        let create_error = |reason: String| {
            SessionError::Refused(format!("cannot compute lane coordinates: {reason}"))
        };
        let layout = RegisterLayout::from_arch(arch).ok_or_else(|| {
            create_error(format!("the ttmp register layout of {arch} is unknown"))
        })?;
        let frame_id = get_innermost_frame_id(thread);
        let mut registers = [0; 6];
        for (number, register) in (6..).zip(&mut registers) {
            *register = match self.read_register(frame_id, &format!("ttmp{number}"))? {
                Value::Int(value) => value as u32,
                other => {
                    return Err(create_error(format!(
                        "expected an integer in register ttmp{number}, got {other}"
                    )));
                }
            };
        }
        let position = layout.decode_position(registers);
        let (size, _): (u32, bool) =
            self.execute_in_frame(frame_id, |scope| Request::RegisterShape {
                scope,
                name: "exec",
            })?;

        // The registers do not identify the queue, so every queue is a candidate.
        let mut candidates = Vec::new();
        let launch_id = Some(position.packet_index.into());
        for address in self.host_hook.first_arguments.clone() {
            let Some(dispatch) = self.read_dispatch(address, position.packet_index)? else {
                continue;
            };
            let lanes = lane_indices
                .iter()
                .map(|&index| dispatch.locate_lane(position, size, index))
                .collect();
            let Some(lanes) = lanes else { continue };
            candidates.push(Wave {
                lanes,
                size,
                grid: Some(dispatch.get_grid()),
                launch_id,
            });
        }
        candidates.dedup();
        let index = position.packet_index;
        let queue_count = self.host_hook.first_arguments.len();
        match <[Wave; 1]>::try_from(candidates) {
            Ok([wave]) => Ok(wave),
            Err(candidates) if candidates.is_empty() => Err(create_error(format!(
                "none of the {queue_count} queues passed to {QUEUE_HOOK} has the wave's dispatch \
                 packet at index {index}"
            ))),
            Err(_) => Err(create_error(format!(
                "several queues are running launches of different sizes at index {index}"
            ))),
        }
    }

    /// Returns the unfinished kernel dispatch at `packet_index` in the queue at `queue_address`.
    fn read_dispatch(&mut self, queue_address: u64, packet_index: u32) -> Result<Option<Dispatch>> {
        let queue = Queue::parse(&self.read_if_mapped(queue_address, QUEUE_SIZE)?);
        let Some(address) = queue.and_then(|queue| queue.get_packet_address(packet_index)) else {
            return Ok(None);
        };
        Ok(Dispatch::parse(&self.read_if_mapped(address, PACKET_SIZE)?))
    }

    /// Reads host memory. Returns no bytes if `address` is unreadable, as in a destroyed queue.
    fn read_if_mapped(&mut self, address: u64, length: usize) -> Result<Vec<u8>> {
        match self.read_memory(INITIAL_TARGET, address, length) {
            Err(SessionError::Refused(_)) => Ok(Vec::new()),
            result => result,
        }
    }

    /// Returns the element of a vector `register` for the lane of `frame_id`, or any other
    /// `register` unchanged. AMD's plugin presents a vector register as the bytes of all lanes.
    pub(super) fn select_amd_lane_element(
        &mut self,
        frame_id: FrameId,
        register: Value,
    ) -> Result<Value> {
        let Value::Array(bytes) = &register else {
            return Ok(register);
        };
        if self.run_state.get_gpu_target() != Some(frame_id.get_target())
            || ![128, 256].contains(&bytes.len())
        {
            return Ok(register);
        }
        let thread: GpuThread =
            self.execute_in_frame(frame_id, |scope| Request::DescribeGpuThread { scope })?;
        // In a core, a thread is a whole wave and has no lane index.
        let Some(element) = thread
            .lane_index
            .and_then(|index| bytes.chunks(4).nth(index as usize))
        else {
            return Ok(register);
        };
        let mut value = [0; 4];
        for (byte, element_byte) in value.iter_mut().zip(element) {
            *byte = match *element_byte {
                Value::Char(code) => code as u8,
                Value::Int(number) => number as u8,
                _ => return Ok(element_byte.clone()),
            };
        }
        Ok(Value::Int(i32::from_le_bytes(value).into()))
    }
}
