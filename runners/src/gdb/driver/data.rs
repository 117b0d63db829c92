//! Reads and writes the values of expressions, and resolves register names.

use dbgtest_core::number::Float;
use dbgtest_core::session::{Result, SessionError};
use dbgtest_core::value::Value;

use super::Gdb;
use crate::backend::{DebuggerBackend, FrameId};
use crate::gdb::journal::Operation;
use crate::gdb::mi::quote_argument;
use crate::gdb::{types, values};
use crate::literals;

/// The member of a 128-bit vector register that contains the two 64-bit halves.
const VECTOR_HALVES_MEMBER: &str = if cfg!(target_arch = "x86_64") {
    "v2_int64"
} else {
    "d.u"
};

/// Returns an array literal of the low and the high half of `bits`.
fn format_halves(bits: u128) -> String {
    format!("{{{:#x}ull, {:#x}ull}}", bits as u64, bits >> 64)
}

impl Gdb {
    pub(super) fn read_value(&mut self, frame_id: FrameId, expression: &str) -> Result<Value> {
        let options = self.prepare_expression_options(frame_id, expression)?;
        let stop_count = self.inferiors.pending_stops.len();
        // During a function or operator call, GDB would resume every other thread and process.
        let may_call_function = expression.contains(|character: char| {
            !character.is_alphanumeric() && !"_.:$".contains(character)
        });
        if may_call_function && !self.has_gpu && frame_id.has_process() {
            self.override_locking(Some("on"))?;
        }
        let value = values::evaluate_expression(&mut self.connection, &options, expression);
        if !self.has_gpu {
            self.override_locking(None)?;
        }
        self.process_notifications();
        // Discard the stops inside functions that the expression called.
        self.inferiors.pending_stops.truncate(stop_count);
        value
    }

    fn execute_assignment(&mut self, frame_id: FrameId, object: &str, value: &str) -> Result<()> {
        let assignment = format!("({object}) = {value}");
        let options = self.prepare_expression_options(frame_id, &assignment)?;
        let argument = quote_argument(&assignment);
        self.execute_mi_command(&format!("-data-evaluate-expression {options} {argument}"))?;
        self.record(Operation::Assign(
            self.create_frame_command(frame_id, &assignment),
        ));
        Ok(())
    }

    /// Writes the C `literal` to `object`. GDB cannot parse a literal of more than 64 bits or of
    /// type `__float128`, so such a literal is converted to an expression.
    pub(super) fn write_literal(
        &mut self,
        frame_id: FrameId,
        object: &str,
        literal: &str,
    ) -> Result<()> {
        let mut wide_bits = literals::parse_wide_bits(literal);
        // GDB 13 sign-extends an unsigned 64-bit number to 128 bits.
        if literal
            .parse::<u64>()
            .is_ok_and(|number| number.cast_signed() < 0)
            && self.read_value(frame_id, &format!("sizeof({object})"))? == Value::Int(16)
        {
            wide_bits = literals::parse_bits(literal);
        }
        let expression = match wide_bits {
            Some(bits) => literals::format_wide_integer(bits, &format!("__typeof__({object})")),
            None => literals::format_narrow_literal(literal),
        };
        if wide_bits.is_none() && literal.ends_with('Q') {
            wide_bits = Float::parse_c_literal(literal).map(Float::to_bits);
        }
        let result = self.execute_assignment(frame_id, object, &expression);
        // GDB before version 14 has no 128-bit arithmetic, so write two halves instead. On a GPU,
        // the cast would discard the address space.
        if let Err(SessionError::Refused(_)) = result
            && let Some(bits) = wide_bits
            && !frame_id.context.is_selected_lane()
        {
            let halves = format!("{{unsigned long long[2]}}&({object})");
            return self.execute_assignment(frame_id, &halves, &format_halves(bits));
        }
        result
    }

    /// Returns the expression and the byte size of the register `name`. The name is validated
    /// first, because GDB treats an unknown name as a new convenience variable.
    pub(super) fn find_register(
        &mut self,
        frame_id: FrameId,
        name: &str,
    ) -> Result<(String, i128)> {
        let is_lane = frame_id.context.is_selected_lane();
        let expression = match self.installation.dialect {
            Some(dialect) if is_lane => dialect.get_lane_register_expression(name),
            // GDB's `$fp` is the frame base address, not a register.
            _ if !is_lane && name == "fp" && cfg!(target_arch = "x86_64") => "$rbp".to_owned(),
            _ => format!("${name}"),
        };
        let is_identifier = name.starts_with(char::is_alphabetic)
            && name
                .chars()
                .all(|character| character.is_alphanumeric() || character == '_');
        if is_identifier {
            if self.get_type_name(frame_id, &format!("${name}"))? != "void"
                && let Value::Int(size) =
                    self.read_value(frame_id, &format!("sizeof({expression})"))?
            {
                return Ok((expression, size));
            }
            // Prefer GDB's error message for an unknown register.
            self.execute_console_command(frame_id, &format!("info registers {name}"))?;
        }
        Err(SessionError::InvalidRequest(format!(
            "`{name}` is not the name of a register"
        )))
    }

    pub(super) fn read_register_value(&mut self, frame_id: FrameId, name: &str) -> Result<Value> {
        let (expression, size) = self.find_register(frame_id, name)?;
        // A flags register can be cast only to a type of the same size.
        let cast = match size {
            1 => "+(unsigned char)",
            2 => "(unsigned short)",
            4 => "(unsigned int)",
            8 => "(unsigned long long)",
            _ => "",
        };
        self.read_value(frame_id, &format!("{cast}{expression}"))
    }

    pub(super) fn write_register_value(
        &mut self,
        frame_id: FrameId,
        name: &str,
        literal: &str,
    ) -> Result<()> {
        let (expression, size) = self.find_register(frame_id, name)?;
        let integer_bits = literals::parse_bits(literal);
        if types::is_wide_float(&self.get_type_name(frame_id, &format!("${name}"))?) {
            // An integer literal is limited to 64 bits, so use a `long double` literal.
            let suffix = if integer_bits.is_some() { ".0L" } else { "" };
            return self.execute_assignment(frame_id, &expression, &format!("{literal}{suffix}"));
        }
        let bit_count = u32::try_from(size * 8).unwrap_or(u32::MAX);
        literals::check_register_range(name, bit_count, literal)?;
        match integer_bits {
            Some(bits) if size == 16 && !frame_id.context.is_selected_lane() => {
                let halves = format!("{expression}.{VECTOR_HALVES_MEMBER}");
                self.execute_assignment(frame_id, &halves, &format_halves(bits))
            }
            _ => self.execute_assignment(frame_id, &expression, literal),
        }
    }
}
