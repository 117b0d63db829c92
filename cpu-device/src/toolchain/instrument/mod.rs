//! Inserts yield points, at which the CPU device can suspend a lane, into x86-64 assembly.
//!
//! A yield point is a five-byte call of the scheduler, which a dedicated section lists with a rank.

mod access;
mod order;
mod statement;

use std::collections::HashSet;

use dbgtest_core::device::CPU_DEVICE_PATH_MARKER;

use self::access::Access;
use self::order::{FlowItem, compute_execution_order};
use self::statement::{Labels, Statement, find_pointer_operand};
use super::split::DISCARDED_SECTION_DIRECTIVE;

/// The prefix of a yield point's label, which ends with the yield point's index.
const YIELD_LABEL_PREFIX: &str = ".Ldbgtest_yield";

/// The flags that instrumented code requires from any compiler. The flags follow the test's flags.
///
/// A yield point writes below the stack pointer, and saves no register wider than an SSE register.
pub const FLAGS: &[&str] = &[
    "-gno-column-info",
    "-mno-red-zone",
    "-mno-avx",
    "-masm=att",
    "-fno-lto",
    "-fstack-clash-protection",
];

/// Additional flags for GCC that reduce code duplication. Lanes that run different copies of a line
/// cannot reconverge on that line.
pub const GCC_FLAGS: &[&str] = &[
    "-fno-reorder-blocks",
    "-fno-reorder-blocks-and-partition",
    "-fno-thread-jumps",
];

/// Additional flags for Clang, with the same purpose as [`GCC_FLAGS`].
pub const CLANG_FLAGS: &[&str] = &[
    "-fconvergent-functions",
    "-mllvm",
    "-disable-block-placement",
];

/// Inserts a yield point at the start of each line-table row and each loop, after each call, and
/// between a load and a store of memory that other lanes can access.
///
/// Prologues are not instrumented, because debuggers recognize a prologue by its bytes. The CPU
/// device's own code and discarded sections are not instrumented either.
pub fn insert_yield_points(assembly: &str) -> String {
    let mut instrumenter = Instrumenter {
        labels: Labels::from_assembly(assembly),
        ..Instrumenter::default()
    };
    let mut is_discarded = false;
    for line in assembly.lines() {
        if line.starts_with("\t.section") {
            is_discarded = line.starts_with(DISCARDED_SECTION_DIRECTIVE);
        }
        // A file number that a discarded function declares also applies to later functions.
        if is_discarded && !line.starts_with("\t.file") {
            instrumenter.output.extend([line, "\n"]);
        } else {
            instrumenter.process_line(line);
        }
    }
    instrumenter.output
}

/// Returns a call through the pointer in `operand`, which faults if the callee is host code.
fn format_checked_call(operand: &str) -> String {
    format!("\tmovq {operand}, %r11\n\tcall *dbgtest_check_callee@GOTPCREL(%rip)\n\tcall *%r11")
}

#[derive(Default)]
struct Instrumenter<'a> {
    labels: Labels<'a>,
    device_files: HashSet<u32>,
    /// The file and line of the current line-table row, or `None` before a function's first row.
    current_row: Option<(u32, u32)>,
    /// Whether the current row has no yield point yet.
    row_needs_yield_point: bool,
    /// Whether a call or a loop header requires a yield point before the next instruction.
    flow_needs_yield_point: bool,
    /// The kind of the accesses since the last yield point.
    last_access: Option<Access>,
    in_inline_assembly: bool,
    /// The control flow of the current function, up to the current line.
    function_flow: Vec<FlowItem<'a>>,
    /// The jump table that an instruction most recently referenced.
    jump_table: Option<&'a str>,
    yield_point_count: usize,
    output: String,
}

impl<'a> Instrumenter<'a> {
    fn process_line(&mut self, text: &'a str) {
        let mut pointer_operand = None;
        match Statement::parse(text) {
            Statement::InlineAssemblyEnd => self.in_inline_assembly = false,
            Statement::File { number } if text.contains(CPU_DEVICE_PATH_MARKER) => {
                self.device_files.insert(number);
            }
            // GCC does not end inline assembly until the next instruction, and may emit the next
            // row first.
            Statement::LineRow { file, line } => {
                // Optimized code has rows without instructions. A yield point gives each line a
                // distinct address.
                if self.row_needs_yield_point && self.current_row != Some((file, line)) {
                    self.emit_yield_point();
                }
                // A function's first row is the prologue, unless Clang marks the row
                // `prologue_end`.
                let in_body = self.current_row.is_some() || text.contains(" prologue_end");
                self.row_needs_yield_point =
                    in_body && line != 0 && !self.device_files.contains(&file);
                self.current_row = Some((file, line));
            }
            _ if self.in_inline_assembly => {}
            Statement::Label(label) => {
                if self.row_needs_yield_point && self.labels.jump_targets.contains(label) {
                    self.emit_yield_point();
                }
                self.flow_needs_yield_point |=
                    self.labels.backward_jump_targets.contains(label) && self.current_row.is_some();
                self.function_flow.push(FlowItem::Label(label));
            }
            Statement::FunctionEnd => self.end_function(),
            Statement::Call { returns: true } => {
                self.emit_pending_yield_point();
                self.flow_needs_yield_point = self.is_in_user_code();
                if self.flow_needs_yield_point {
                    pointer_operand = find_pointer_operand(text);
                }
            }
            Statement::Call { returns: false } | Statement::Exit => {
                self.record_jump(Vec::new(), false)
            }
            Statement::Jump {
                target,
                is_conditional,
            } => {
                let mut targets = Vec::from_iter(target);
                if let Some(label) = target.or(self.jump_table)
                    && let Some(entries) = self.labels.jump_tables.get(label)
                {
                    targets.clone_from(entries);
                }
                self.record_jump(targets, is_conditional);
            }
            Statement::InlineAssemblyStart => {
                self.emit_pending_yield_point();
                self.in_inline_assembly = true;
            }
            Statement::Instruction(label) => {
                self.emit_pending_yield_point();
                if let Some(access) = Access::from_instruction(text) {
                    self.separate_access(access);
                }
                if let Some(label) = label
                    && self.labels.jump_tables.contains_key(label)
                {
                    self.jump_table = Some(label);
                }
            }
            Statement::File { .. } | Statement::TableEntry(_) | Statement::Other => {}
        }
        match pointer_operand {
            Some(operand) => self.output += &format_checked_call(operand),
            None => self.output.push_str(text),
        }
        self.output.push('\n');
    }

    fn is_in_user_code(&self) -> bool {
        self.current_row
            .is_some_and(|(file, _)| !self.device_files.contains(&file))
    }

    /// Makes every lane finish the preceding loads before a store, and the preceding stores before
    /// a load, as the lanes of a GPU do.
    fn separate_access(&mut self, access: Access) {
        if self.is_in_user_code() && self.last_access.is_some_and(|last| last != access) {
            self.emit_yield_point();
        }
        self.last_access = Some(access);
    }

    fn emit_pending_yield_point(&mut self) {
        if self.row_needs_yield_point || self.flow_needs_yield_point {
            self.emit_yield_point();
        }
    }

    fn record_jump(&mut self, targets: Vec<&'a str>, falls_through: bool) {
        self.emit_pending_yield_point();
        self.function_flow.push(FlowItem::Jump {
            targets,
            falls_through,
        });
    }

    fn emit_yield_point(&mut self) {
        self.output += &format!(
            "{YIELD_LABEL_PREFIX}{}:\n\tcall dbgtest_yield\n",
            self.yield_point_count
        );
        self.function_flow.push(FlowItem::YieldPoint);
        self.yield_point_count += 1;
        self.last_access = None;
        self.row_needs_yield_point = false;
        self.flow_needs_yield_point = false;
    }

    /// Lists each yield point of the function with its rank: the address that the yield point would
    /// have if the code were in execution order. The `?` flag puts the list in the function's
    /// COMDAT group, so the linker discards the list with the function.
    fn end_function(&mut self) {
        let order = compute_execution_order(&std::mem::take(&mut self.function_flow));
        let first_index = self.yield_point_count - order.len();
        if !order.is_empty() {
            self.output += "\t.pushsection dbgtest_yield_points,\"aR?\",@progbits\n";
            for (rank, index) in order.into_iter().enumerate() {
                self.output += &format!(
                    "\t.long {YIELD_LABEL_PREFIX}{}-.\n\t.long {YIELD_LABEL_PREFIX}{}-.\n",
                    first_index + index,
                    first_index + rank
                );
            }
            self.output += "\t.popsection\n";
        }
        self.current_row = None;
        self.jump_table = None;
        self.last_access = None;
        self.row_needs_yield_point = false;
        self.flow_needs_yield_point = false;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Instruments `assembly`, whose lines are separated by `; `, and renders each yield point as
    /// `*`.
    fn render_yield_points(assembly: &str) -> String {
        let instrumented = insert_yield_points(&assembly.replace("; ", "\n"));
        let yield_pattern = regex::Regex::new(r"\.Ldbgtest_yield\d+:\n.*").unwrap();
        let section_pattern = regex::Regex::new(r"(?s)\t\.pushsection.*?\.popsection\n").unwrap();
        yield_pattern
            .replace_all(
                section_pattern.replace_all(&instrumented, "").trim_end(),
                "*",
            )
            .replace('\n', "; ")
    }

    #[test]
    fn yield_points_cover_divergence_and_reconvergence() {
        for expected in [
            ".loc 1 1; push; .loc 1 2; *; mov; call f; *; add; .cfi_endproc; .loc 1 5; push",
            ".loc 1 1 0 prologue_end; *; lea; .loc 1 0; ret",
            // A loop within one line.
            ".loc 1 1; push; .loc 1 2; *; mov; .L1:; *; cmp; je .L1; ret",
            // Accesses of memory that other lanes can access, and of other memory.
            ".loc 1 1; .loc 1 2; *; movl (%rax), %edx; cmpl $1, a(%rip); *; movl %edx, 4(%rax,%rbx); *; addl (%rax), %edx",
            ".loc 1 1; .loc 1 2; *; movl threadIdx+4(%rip), %eax; movl -4(%rbp), %eax; leaq 4(%rax), %rax; movl %edx, (%rax)",
            // Lines without instructions, one of which precedes a loop.
            ".loc 1 1; .loc 1 2; *; .loc 1 3; *; .L1:; .loc 1 4; *; jmp .L1",
            ".loc 1 1; push; .loc 1 2; *; call abort; .cfi_endproc; nop",
            ".loc 1 1; push; .loc 1 2; *; #APP; call f; nop; #NO_APP; ret",
            ".file 2 \"dbgtest-cpu-device/a.h\"; .loc 2 1; push; .loc 2 2; call f; ret",
        ] {
            assert_eq!(render_yield_points(&expected.replace("*; ", "")), expected);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn only_yield_points_are_inserted(
            assembly in r"((\.loc [12] [0-3]|\.loc|\.file é|\.L[12]:|jmp \.L[12]|call f|ret|#APP|#NO_APP|\.cfi_endproc); ){0,20}nop"
        ) {
            prop_assert_eq!(render_yield_points(&assembly).replace("*; ", ""), assembly);
        }
    }
}
