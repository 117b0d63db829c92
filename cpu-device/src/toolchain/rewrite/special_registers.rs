//! Rewrites inline PTX that only reads a special register, for which CUDA has no intrinsic.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::Rewriter;
use crate::toolchain::tokens::Tokens;

/// The name of each supported register, and the C++ expression for the register's value.
const SPECIAL_REGISTERS: &[(&str, &str)] = &[
    ("laneid", "::__lane_id()"),
    ("lanemask_eq", "1ull << ::__lane_id()"),
    ("lanemask_lt", "(1ull << ::__lane_id()) - 1"),
    ("lanemask_le", "(2ull << ::__lane_id()) - 1"),
    ("lanemask_ge", "~0ull << ::__lane_id()"),
    ("lanemask_gt", "~1ull << ::__lane_id()"),
    (
        "warpid",
        "(::threadIdx.x + ::blockDim.x * (::threadIdx.y + ::blockDim.y * ::threadIdx.z)) / ::warpSize",
    ),
];

static MOVE_INSTRUCTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?-u)^"\s*mov\.[bsu]32\s+%0\s*,\s*%%?(\w+)\s*;\s*"$"#)
        .expect("the pattern is a valid constant")
});

/// A statement of the form `asm("mov.u32 %0, %laneid;" : "=r"(operand))`.
pub(in crate::toolchain) struct RegisterRead {
    /// The index of the parenthesis before the operand.
    operand_index: usize,
    value: &'static str,
}

impl RegisterRead {
    /// Parses the statement at `index`.
    pub fn parse(tokens: &Tokens<'_>, index: usize) -> Option<Self> {
        let template_index = tokens.find_assembly_template(index)?;
        let captures = MOVE_INSTRUCTION.captures(tokens.text(template_index))?;
        let (_, value) = SPECIAL_REGISTERS
            .iter()
            .find(|(name, _)| name.as_bytes() == &captures[1])?;
        tokens
            .matches_sequence(template_index + 1, &[":", "\"=r\"", "("])
            .then_some(Self {
                operand_index: template_index + 3,
                value,
            })
    }
}

impl Rewriter<'_> {
    /// Rewrites the `asm` statement at `index` to an assignment, if the statement is a
    /// [`RegisterRead`].
    pub(super) fn rewrite_register_read(&mut self, index: usize) -> Option<()> {
        let read = RegisterRead::parse(self.tokens, index)?;
        let operand_end = self.find_closing_bracket(read.operand_index)?;
        let statement_end = self.find_closing_bracket(read.operand_index - 4)?;
        self.remove_tokens(index..read.operand_index);
        self.remove_tokens(operand_end + 1..statement_end);
        self.replace_token(statement_end, format!(" = unsigned({})", read.value));
        Some(())
    }
}
