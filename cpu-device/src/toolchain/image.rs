//! Writes the assembly of the tables that describe a linked image to the runtime.
//! `native/image.h` declares the same layouts.

use super::markers::{MANAGED_SECTION, SHARED_SECTION};

/// The section of the host's named constants.
pub(super) const HOST_CONSTANT_SECTION: &str = "dbgtest_host_constants";

/// The section of the host's kernel stubs.
pub(super) const STUB_SECTION: &str = "dbgtest_stubs";

const KERNEL_SECTION: &str = "dbgtest_kernels";
const VARIABLE_SECTION: &str = "dbgtest_variables";
const HOST_FUNCTION_SECTION: &str = "dbgtest_host_functions";
const PAGE_SIZE: u32 = 4096;

/// The name, flags and alignment of each section whose bounds an image records, in field order.
const BOUNDED_SECTIONS: &[(&str, &str, u32)] = &[
    (".data", "\"aw\",@progbits", PAGE_SIZE),
    (".bss", "\"aw\",@nobits", PAGE_SIZE),
    (HOST_CONSTANT_SECTION, "\"a\",@progbits", PAGE_SIZE),
    (MANAGED_SECTION, "\"aw\",@progbits", PAGE_SIZE),
    (SHARED_SECTION, "\"aw\",@progbits", 8),
    (KERNEL_SECTION, "\"awR\",@progbits", 8),
    (VARIABLE_SECTION, "\"awR\",@progbits", 8),
    ("dbgtest_yield_points", "\"aR\",@progbits", 4),
    (HOST_FUNCTION_SECTION, "\"aw\",@progbits", 8),
];

/// Makes the runtime's entry function the executable's first initializer.
const PROCESS_ENTRY: &str = "\t.section .preinit_array,\"aw\"
\t.balign 8
\t.quad dbgtest_enter_process
";

/// Defines a shared library's first initializer and last finalizer, which pass the image to the
/// runtime.
const LIBRARY_ENTRY: &str = "\t.text
.Lenter_library:
\tleaq .Limage(%rip), %rdi
\tjmp dbgtest_enter_library@PLT
.Lleave_library:
\tleaq .Limage(%rip), %rdi
\tjmp dbgtest_leave_library@PLT
\t.section .fini_array.00000,\"aw\"
\t.balign 8
\t.quad .Lleave_library
.Lfini_array_start:
\t.section .init_array.00000,\"aw\"
\t.balign 8
\t.quad .Lenter_library
.Linit_array_start:
";

/// Defines the target of a shared object's yield points. Lazy binding through the procedure linkage
/// table would not preserve every register. The session recognizes the thunk by its instructions.
const PAUSE_THUNK: &str = "\t.text
\t.globl dbgtest_yield
\t.hidden dbgtest_yield
\t.type dbgtest_yield, @function
dbgtest_yield:
\t.cfi_startproc
\tjmpq *dbgtest_pause@GOTPCREL(%rip)
\tud2
\t.cfi_endproc
\t.size dbgtest_yield, .-dbgtest_yield
";

/// The kind of file that a link produces.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ImageKind {
    Executable,
    SharedLibrary,
    CodeObject,
}

fn format_bounds(bound: &str) -> String {
    let mut text = String::from("\t.section .note.GNU-stack,\"\",@progbits\n");
    for (index, (name, flags, alignment)) in BOUNDED_SECTIONS.iter().enumerate() {
        let symbol = format!("dbgtest_section_{index}_{bound}");
        text += &format!(
            "\t.section {name},{flags}\n\t.balign {alignment}\n\
             \t.globl {symbol}\n\t.hidden {symbol}\n{symbol}:\n"
        );
    }
    text
}

/// Returns the assembly that is linked before the objects of an image of the kind `kind`.
pub(super) fn format_image_start(kind: ImageKind) -> String {
    let mut text = format_bounds("start");
    text += "\t.section .data.rel.ro,\"aw\"\n\t.balign 8\n\
             \t.globl dbgtest_image\n\t.type dbgtest_image, @object\n\
             dbgtest_image:\n.Limage:\n";
    for index in 0..BOUNDED_SECTIONS.len() {
        text += &format!("\t.quad dbgtest_section_{index}_start, dbgtest_section_{index}_end\n");
    }
    text += match kind {
        ImageKind::SharedLibrary => {
            "\t.quad .Linit_array_start, dbgtest_init_array_end\n\
             \t.quad .Lfini_array_start, dbgtest_fini_array_end\n"
        }
        ImageKind::Executable | ImageKind::CodeObject => "\t.quad 0, 0, 0, 0\n",
    };
    text += "\t.size dbgtest_image, .-dbgtest_image\n";
    match kind {
        ImageKind::Executable => text += PROCESS_ENTRY,
        ImageKind::SharedLibrary => text.extend([PAUSE_THUNK, LIBRARY_ENTRY]),
        ImageKind::CodeObject => text += PAUSE_THUNK,
    }
    text
}

/// Returns the assembly that is linked after the objects of an image, and before the runtime.
pub(super) fn format_image_end() -> String {
    let mut text = format_bounds("end");
    for section in ["init_array", "fini_array"] {
        let symbol = format!("dbgtest_{section}_end");
        text += &format!(
            "\t.section .{section},\"aw\"\n\t.globl {symbol}\n\t.hidden {symbol}\n{symbol}:\n"
        );
    }
    text
}

/// Returns the table entry of the host's function `name`, which a kernel must not call. The section
/// is not retained, so that the entry does not prevent the removal of an unused function.
pub(super) fn format_host_function_entry(name: &str) -> String {
    format!("\t.section {HOST_FUNCTION_SECTION},\"aw\",@progbits\n\t.balign 8\n\t.quad {name}\n")
}

/// Returns a table entry in `section` that has the fields `fields`, followed by the string `name`.
fn format_entry(section: &str, label: &str, fields: &str, name: &str) -> String {
    format!(
        "\t.section .rodata\n1:\n\t.string \"{name}\"\n\
         \t.section {section},\"awR\",@progbits\n\t.balign 8\n{label}\n\t.quad {fields}, 1b\n"
    )
}

/// Returns the table entry of the device variable `name`, whose symbol is `symbol`.
pub(super) fn format_variable_entry(name: &str, symbol: &str, size: u64) -> String {
    format_entry(VARIABLE_SECTION, "", &format!("{symbol}, {size}"), name)
}

/// Returns the table entry of the object's kernel number `index`. `stub`, `function` and
/// `signature` are symbols, or `0`.
pub(super) fn format_kernel_entry(
    index: usize,
    name: &str,
    stub: &str,
    function: &str,
    signature: &str,
) -> String {
    let label = format!(".Ldbgtest_kernel{index}:");
    let fields = format!("{signature}, {stub}, {function}");
    format_entry(KERNEL_SECTION, &label, &fields, name)
}

/// Returns the host's definition of `name`, the object's kernel number `index`. The stub stores the
/// address of the kernel's table entry, and jumps to the `submit` function of the signature.
pub(super) fn format_kernel_stub(index: usize, name: &str) -> String {
    format!(
        "\t.section {STUB_SECTION},\"ax\",@progbits
\t.type {name}, @function
\t.type dbgtest_stub_{index}, @function
{name}:
dbgtest_stub_{index}:
\t.cfi_startproc
\tleaq .Ldbgtest_kernel{index}(%rip), %r11
\tmovq dbgtest_called_kernel@gottpoff(%rip), %r10
\tmovq %r11, %fs:(%r10)
\tmovq (%r11), %r11
\tjmpq *(%r11)
\t.cfi_endproc
\t.size dbgtest_stub_{index}, .-dbgtest_stub_{index}
"
    )
}
