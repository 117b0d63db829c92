//! Reads and writes a dialect's address spaces. The requests are expressions, because MI's memory
//! commands discard the address space.

use dbgtest_core::session::{Result, SessionError, StateError};

use super::Gdb;
use crate::backend::hex::encode_hex;
use crate::backend::{FrameId, MemoryLocation};
use crate::gdb::journal::{Operation, format_byte_literal};

/// GDB's default `max-value-size`, in bytes.
const MAX_VALUE_SIZE: usize = 1 << 16;

impl Gdb {
    /// Returns the expression for the array of `length` bytes at `address` in `space`.
    fn format_byte_array(&self, space: &str, address: u64, length: usize) -> Result<String> {
        let dialect = self.installation.dialect.ok_or(StateError::NoGpuTarget)?;
        Ok(format!(
            "*({})@{length}",
            dialect.format_byte_pointer(space, address)
        ))
    }

    /// Writes `bytes` at `location`, which `expression` points to in `frame_id`.
    pub(super) fn write_bytes(
        &mut self,
        frame_id: FrameId,
        location: &MemoryLocation,
        expression: &str,
        bytes: &[u8],
    ) -> Result<()> {
        if let Some(space) = &location.space {
            let array = self.format_byte_array(space, location.address, bytes.len())?;
            let assignment = format!("{array} = {}", format_byte_literal(bytes));
            self.execute_console_command(frame_id, &format!("set var {assignment}"))?;
            self.record(Operation::Assign(
                self.create_frame_command(frame_id, &assignment),
            ));
            return Ok(());
        }
        let option = self.prepare_target_option(location.target)?;
        self.execute_mi_command(&format!(
            "-data-write-memory-bytes {option} {:#x} {}",
            location.address,
            encode_hex(bytes)
        ))?;
        self.record(Operation::WriteMemory {
            pointer: self.create_frame_command(frame_id, expression),
            target: location.target,
            bytes,
        });
        Ok(())
    }

    /// Reads `length` bytes at `address` in the address space that the dialect calls `space`.
    pub(crate) fn read_address_space(
        &mut self,
        frame_id: FrameId,
        space: &str,
        address: u64,
        length: usize,
    ) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        while bytes.len() < length {
            let chunk_address = address.wrapping_add(bytes.len() as u64);
            let chunk_length = MAX_VALUE_SIZE.min(length - bytes.len());
            let command = format!(
                "output/u {}",
                self.format_byte_array(space, chunk_address, chunk_length)?
            );
            let output = self.execute_console_command(frame_id, &command)?;
            let chunk: Option<Vec<u8>> = output
                .trim()
                .trim_matches(['{', '}'])
                .split(',')
                .map(|number| number.trim().parse().ok())
                .collect();
            match chunk {
                Some(chunk) if chunk.len() == chunk_length => bytes.extend(chunk),
                _ => {
                    return Err(SessionError::InvalidRequest(format!(
                        "{chunk_length} bytes at {chunk_address:#x} cannot be read: {output:.200}"
                    )));
                }
            }
        }
        Ok(bytes)
    }
}
