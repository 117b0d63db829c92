//! Parses the x86-64 assembly statements that the instrumenter distinguishes.

use std::collections::{HashMap, HashSet};

use crate::toolchain::symbols::DEVICE_PREFIX;

/// The `noreturn` functions that kernels call. The assembly does not mark such calls.
const NORETURN_FUNCTIONS: &[&str] = &[
    "dbgtest_assert_fail",
    "_Z6__trapv",
    "abort",
    "exit",
    "__stack_chk_fail",
    "_Unwind_Resume",
];

#[derive(Clone, Copy)]
pub(super) enum Statement<'a> {
    File {
        number: u32,
    },
    LineRow {
        file: u32,
        line: u32,
    },
    Label(&'a str),
    /// A data directive that contains a local label, such as a jump table entry.
    TableEntry(&'a str),
    Call {
        returns: bool,
    },
    /// A jump to the local label `target`, or else to a function or through a register.
    Jump {
        target: Option<&'a str>,
        is_conditional: bool,
    },
    /// A return or a trap.
    Exit,
    /// Any other instruction, and the local label that the instruction references.
    Instruction(Option<&'a str>),
    InlineAssemblyStart,
    InlineAssemblyEnd,
    FunctionEnd,
    Other,
}

impl<'a> Statement<'a> {
    pub fn parse(line: &'a str) -> Self {
        let mut tokens = line
            .split_whitespace()
            .skip_while(|token| *token == "notrack");
        let mnemonic = tokens.next().unwrap_or("#");
        let mut parse_number = || tokens.next()?.parse().ok();
        match mnemonic {
            "#APP" => Self::InlineAssemblyStart,
            "#NO_APP" => Self::InlineAssemblyEnd,
            _ if mnemonic.starts_with('#') => Self::Other,
            _ if mnemonic.ends_with(':') => Self::Label(mnemonic.trim_end_matches(':')),
            ".file" => match parse_number() {
                Some(number) => Self::File { number },
                None => Self::Other,
            },
            ".loc" => match (parse_number(), parse_number()) {
                (Some(file), Some(line)) => Self::LineRow { file, line },
                _ => Self::Other,
            },
            ".long" | ".quad" => match find_local_label(line) {
                Some(label) => Self::TableEntry(label),
                None => Self::Other,
            },
            ".cfi_endproc" => Self::FunctionEnd,
            _ if mnemonic.starts_with('.') => Self::Other,
            "call" | "callq" => {
                let callee = tokens.next().unwrap_or_default().trim_end_matches("@PLT");
                let callee = callee.trim_start_matches(DEVICE_PREFIX);
                Self::Call {
                    returns: !NORETURN_FUNCTIONS.contains(&callee),
                }
            }
            "ret" | "retq" | "ud2" => Self::Exit,
            _ if mnemonic.starts_with('j') => Self::Jump {
                target: find_local_label(line),
                is_conditional: !mnemonic.starts_with("jmp"),
            },
            _ => Self::Instruction(find_local_label(line)),
        }
    }
}

/// Returns the register or memory operand of the call in `line`, if the call is through a function
/// pointer of the program.
pub(super) fn find_pointer_operand(line: &str) -> Option<&str> {
    let operand = line.split_whitespace().nth(1)?.strip_prefix('*')?;
    // `@` marks an entry of the global offset table.
    (!operand.contains('@')).then_some(operand)
}

fn find_local_label(line: &str) -> Option<&str> {
    line[line.find(".L")?..]
        .split(|character: char| !(character.is_alphanumeric() || "._".contains(character)))
        .next()
}

/// The labels of an assembly file, classified by use.
#[derive(Default)]
pub(super) struct Labels<'a> {
    pub jump_targets: HashSet<&'a str>,
    /// The targets of backward jumps. Every loop has at least one.
    pub backward_jump_targets: HashSet<&'a str>,
    /// The entries of each jump table.
    pub jump_tables: HashMap<&'a str, Vec<&'a str>>,
}

impl<'a> Labels<'a> {
    pub fn from_assembly(assembly: &'a str) -> Self {
        let mut labels = Self::default();
        let mut defined_labels = HashSet::new();
        let mut last_label = "";
        for line in assembly.lines() {
            match Statement::parse(line) {
                Statement::Label(label) => {
                    defined_labels.insert(label);
                    last_label = label;
                }
                Statement::TableEntry(entry) => labels
                    .jump_tables
                    .entry(last_label)
                    .or_default()
                    .push(entry),
                Statement::Jump {
                    target: Some(label),
                    ..
                } => {
                    labels.jump_targets.insert(label);
                    if defined_labels.contains(label) {
                        labels.backward_jump_targets.insert(label);
                    }
                }
                _ => {}
            }
        }
        labels
    }
}
