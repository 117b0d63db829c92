//! Warp layout, exceptions and the core format of NVIDIA GPUs, for every debugger.

pub(crate) mod cuda_gdb;
pub(crate) mod lldb_dialect;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use dbgtest_core::stop::Fault;

pub(crate) const WARP_SIZE: u32 = 32;

/// Returns the fault for an exception's `description`. Matches substrings, because new CUDA
/// releases add exceptions with similar descriptions.
pub(crate) fn classify_exception(description: &str) -> Option<Fault> {
    const PATTERNS: [(&str, Fault); 5] = [
        ("assert", Fault::Assert),
        ("misaligned address", Fault::Misaligned),
        ("illegal instruction", Fault::IllegalInstruction),
        ("address", Fault::Memory),
        ("mmu fault", Fault::Memory),
    ];
    super::faults::classify_description(description, &PATTERNS)
}

/// Returns whether `path` is a GPU-only core in the format that the CUDA driver writes.
pub(crate) fn is_gpu_core(path: &Path) -> bool {
    const EM_CUDA: u16 = 190;
    let mut header = [0; 20];
    let result = File::open(path).and_then(|mut file| file.read_exact(&mut header));
    result.is_ok() && header.starts_with(b"\x7fELF") && header.ends_with(&EM_CUDA.to_le_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exceptions_are_classified_by_description() {
        for (description, expected) in [
            ("Warp Illegal Address", Some(Fault::Memory)),
            ("Warp Out of range Address", Some(Fault::Memory)),
            ("Cluster out of range address", Some(Fault::Memory)),
            ("CUDA Exception(26): Warp MMU Fault", Some(Fault::Memory)),
            (
                "CUDA Exception(6): Warp Misaligned Address at 0x7f00",
                Some(Fault::Misaligned),
            ),
            (
                "Warp Illegal Instruction Encoding",
                Some(Fault::IllegalInstruction),
            ),
            ("Warp Assert", Some(Fault::Assert)),
            ("Warp Misaligned Register", None),
            ("Warp Hardware Stack Overflow", None),
        ] {
            assert_eq!(classify_exception(description), expected, "{description}");
        }
    }
}
