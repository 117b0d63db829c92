//! Reads and writes memory, and resolves the address spaces of a GPU plugin's target.
//!
//! The SB API returns an address as a number without an address space. If the expression names an
//! object, the address space is verified by comparing the bytes at the address with the object's
//! bytes, which LLDB reads from the correct address space.

use dbgtest_core::session::{AddressSpace, Result, SessionError};
use dbgtest_core::stop::TargetId;

use super::capabilities::SPACE_WRITE_UNSUPPORTED;
use super::driver::Lldb;
use super::journal::Operation;
use super::messages::decode_memory;
use super::requests::{Expression, Request};
use super::variable_path::VariablePath;
use crate::backend::hex::encode_hex;
use crate::backend::{DebuggerBackend, FrameId, MemoryLocation};
use crate::session::MemoryRequest;
use crate::vendors::LLDB_DIALECTS;
use crate::vendors::address_spaces::MAX_SEGMENT_ADDRESS;

/// Converts an error that LLDB reported to `None`.
fn ignore_command_error<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(SessionError::Refused(_)) => Ok(None),
        result => result.map(Some),
    }
}

impl Lldb {
    pub(crate) fn get_triple(&mut self, target: TargetId) -> Result<String> {
        self.connection
            .execute_request(&Request::Triple { target: target.0 })
    }

    /// Returns the location of `address` in `space` of `gpu_target`.
    pub(crate) fn locate_in_space(
        &mut self,
        gpu_target: TargetId,
        space: AddressSpace,
        address: u64,
    ) -> Result<MemoryLocation> {
        let triple = self.get_triple(gpu_target)?;
        // A GPU core file has no device.
        let dialect = LLDB_DIALECTS
            .iter()
            .copied()
            .find(|dialect| dialect.matches_triple(&triple))
            .or(self.dialect);
        let Some(dialect) = dialect else {
            return Err(SessionError::InvalidRequest(format!(
                "the address spaces of the target `{triple}` are unknown"
            )));
        };
        Ok(MemoryLocation {
            target: gpu_target,
            space: dialect.get_space_name(space).map(String::from),
            address,
        })
    }

    /// Reads `length` bytes at `location`. `frame_id` is the focused host or GPU frame.
    pub(crate) fn read_bytes(
        &mut self,
        frame_id: FrameId,
        location: &MemoryLocation,
        length: usize,
    ) -> Result<Vec<u8>> {
        let address = location.address;
        let Some(space) = &location.space else {
            return self.read_memory(location.target, address, length);
        };
        let scope = if frame_id.get_target() == location.target {
            Some(frame_id.into())
        } else {
            None
        };
        let hex: String =
            self.execute_in_process(location.target, |target| Request::ReadSpace {
                target,
                space,
                scope,
                address,
                length,
            })?;
        decode_memory(&hex, address, length)
    }

    /// Writes `bytes` at `location`, which `expression` points to in `frame_id`.
    pub(crate) fn write_bytes(
        &mut self,
        frame_id: FrameId,
        location: &MemoryLocation,
        expression: &str,
        bytes: &[u8],
    ) -> Result<()> {
        let address = location.address;
        if location.space.is_some() {
            // A generic address of global memory is also valid in the default address space.
            let global_location = MemoryLocation::new(location.target, address);
            let global_bytes =
                ignore_command_error(self.read_bytes(frame_id, &global_location, bytes.len()))?;
            if address <= MAX_SEGMENT_ADDRESS
                || global_bytes != Some(self.read_bytes(frame_id, location, bytes.len())?)
            {
                return Err(SessionError::Unsupported(SPACE_WRITE_UNSUPPORTED.into()));
            }
        }
        let hex = &encode_hex(bytes);
        self.execute_in_process::<()>(location.target, |target| Request::WriteMemory {
            target,
            address,
            hex,
        })?;
        self.record(Operation::WriteMemory {
            frame_id,
            pointer: expression,
            target: location.target,
            hex,
        });
        Ok(())
    }

    /// Returns the location of `request` for the lane of `frame_id`.
    pub(crate) fn locate_lane_memory(
        &mut self,
        frame_id: FrameId,
        request: MemoryRequest<'_>,
    ) -> Result<MemoryLocation> {
        let MemoryRequest {
            space,
            expression,
            address,
            length,
        } = request;
        let target = frame_id.get_target();
        let is_segment_offset = address <= MAX_SEGMENT_ADDRESS;
        let object_bytes = self.read_named_object(frame_id, expression, length)?;
        let space = match (space, &object_bytes) {
            (None | Some(AddressSpace::Generic), Some(object_bytes)) if is_segment_offset => {
                return self.find_matching_segment(frame_id, request, object_bytes);
            }
            (None, _) => {
                let result = self
                    .locate_in_space(target, AddressSpace::Generic, address)
                    .and_then(|location| {
                        self.read_bytes(frame_id, &location, length)?;
                        Ok(location)
                    });
                return match result {
                    // Without address space support, LLDB can still access the default space.
                    Err(error) if error.is_rejection() => Ok(MemoryLocation::new(target, address)),
                    result => result,
                };
            }
            (Some(AddressSpace::Shared | AddressSpace::Private), _) if !is_segment_offset => {
                AddressSpace::Generic
            }
            (Some(space), _) => space,
        };
        let location = self.locate_in_space(target, space, address)?;
        if let Some(expected) = object_bytes
            && !self
                .read_bytes(frame_id, &location, length)?
                .starts_with(&expected)
        {
            return Err(SessionError::InvalidRequest(format!(
                "`{expression}` points into another address space"
            )));
        }
        Ok(location)
    }

    /// Returns the location in whichever of private, shared and global memory contains
    /// `object_bytes` at the address of `request`.
    fn find_matching_segment(
        &mut self,
        frame_id: FrameId,
        request: MemoryRequest<'_>,
        object_bytes: &[u8],
    ) -> Result<MemoryLocation> {
        let mut candidates = Vec::new();
        for space in [
            AddressSpace::Private,
            AddressSpace::Shared,
            AddressSpace::Global,
        ] {
            let location = self.locate_in_space(frame_id.get_target(), space, request.address)?;
            if let Some(data) =
                ignore_command_error(self.read_bytes(frame_id, &location, request.length))?
                && data.starts_with(object_bytes)
            {
                candidates.push((location, data));
            }
        }
        candidates.dedup_by(|(_, left), (_, right)| left == right);
        let Ok([(location, _)]) = <[_; 1]>::try_from(candidates) else {
            return Err(SessionError::InvalidRequest(format!(
                "LLDB does not report the address space of `{}`; specify the address space, as in \
                 `memory private`",
                request.expression
            )));
        };
        Ok(location)
    }

    /// Returns at most `length` bytes of the object if `expression` is `&OBJECT` or an array.
    fn read_named_object(
        &mut self,
        frame_id: FrameId,
        expression: &str,
        length: usize,
    ) -> Result<Option<Vec<u8>>> {
        let address_operand = expression.trim_start().strip_prefix('&');
        let object = address_operand.unwrap_or(expression);
        if VariablePath::parse(object).is_none() {
            return Ok(None);
        }
        if address_operand.is_none() {
            let type_name = self.get_type_name(frame_id, object)?;
            if !type_name.ends_with(']') || type_name.contains("(*") {
                return Ok(None);
            }
        }
        let subject = Expression::new(object);
        let result = self.execute_in_frame::<String>(frame_id, |scope| Request::ReadObject {
            scope,
            subject,
            length,
        });
        match ignore_command_error(result)? {
            Some(hex) => decode_memory(&hex, 0, hex.len() / 2).map(Some),
            None => Ok(None),
        }
    }
}
