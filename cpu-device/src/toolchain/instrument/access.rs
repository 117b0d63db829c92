//! Classifies an x86-64 instruction's access of memory that other lanes can access.

/// The starts of the mnemonics whose memory operand is not accessed.
const ADDRESS_MNEMONICS: &[&str] = &["lea", "nop", "prefetch"];

/// The starts of the mnemonics that only read their last operand.
const READING_MNEMONICS: &[&str] = &[
    "bt", "cmp", "div", "fi", "fld", "idiv", "imul", "mul", "push", "test",
];

/// Parts of the operands that name a lane's frame, a constant, a built-in variable or a coverage
/// counter, whose increments must not be lost.
const PRIVATE_OPERAND_PARTS: &[&str] = &[
    "(%rsp",
    "@",
    ".L",
    "threadIdx",
    "blockIdx",
    "blockDim",
    "gridDim",
    "_gcov",
    "__profc_",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Load,
    /// A store, or an instruction that both loads and stores.
    Store,
}

impl Access {
    /// Returns the access of the instruction in `line`, which has AT&T syntax.
    pub fn from_instruction(line: &str) -> Option<Self> {
        let instruction = line.split('#').next()?.trim();
        let (mnemonic, operands) = instruction.split_once(char::is_whitespace)?;
        let has_prefix = |prefixes: &[&str]| prefixes.iter().any(|text| mnemonic.starts_with(text));
        if !operands.contains('(')
            || operands.contains("%st(")
            || has_prefix(ADDRESS_MNEMONICS)
            || is_private_operand(operands)
        {
            return None;
        }
        let is_store = operands.ends_with(')') && !has_prefix(READING_MNEMONICS);
        Some(if is_store { Self::Store } else { Self::Load })
    }
}

fn is_private_operand(operands: &str) -> bool {
    // Optimized code may use rbp as an ordinary pointer, which rarely has a negative offset.
    let is_local_variable = operands
        .split_whitespace()
        .any(|operand| operand.starts_with('-') && operand.contains("(%rbp"));
    is_local_variable
        || PRIVATE_OPERAND_PARTS
            .iter()
            .any(|part| operands.contains(part))
}
