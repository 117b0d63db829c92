//! Extraction of host and GPU images from a binary, and queries and verification of their DWARF.
//!
//! The crate performs no I/O. The caller supplies separate debug files through a [`Loader`].
//!
//! ```no_run
//! use dbgtest_debuginfo::find_images;
//!
//! let bytes = std::fs::read("a.out")?;
//! for image in find_images(&bytes)? {
//!     println!("{image}: {} kernels", image.kernels.len());
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod compression;
mod container;
mod coverage;
mod dwarf;
mod image;
mod link_info;
mod machine;
mod names;
mod query;
mod verify;

pub use container::{
    ContainerError, KPACK_ARCH_PLACEHOLDER, KPACK_REFERENCE_SECTION, KpackLoader, find_images,
    has_kpack_reference, load_kpack_images,
};
pub use coverage::{
    ByteTotals, CoverageChange, CoverageRatio, CoverageSnapshot, CoverageTotals, FunctionCoverage,
    FunctionId, ImageCoverage, VariableCoverage,
};
pub use dwarf::{
    DebugFileRequest, DebugFiles, DebugInfo, FileBytes, Loader, NoFiles, Problem, Ranges,
    SeparateDebugFile,
};
pub use image::{Format, Image, Kernel};
pub use link_info::LinkInfo;
pub use query::{
    AddressSpace, Coverage, Function, LineRow, Pointer, SourceVersion, Summary, Variable,
};
pub use query::{FunctionScope, ScopedVariable};
pub use verify::Verification;
