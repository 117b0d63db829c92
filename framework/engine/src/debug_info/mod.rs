//! Checks the debug info of a built program.
//!
//! `statements` runs static tests, `device_code` runs the static case of a live GPU test, and
//! `diagnosis` attributes a failed live check to the compiler or the debugger.

mod checks;
mod device_code;
mod diagnosis;
mod external_code;
mod failure;
mod files;
mod image;
mod kpack_files;
mod libraries;
mod prebuilt;
mod program;
mod source_code;
mod source_map;
mod statements;

pub use device_code::check_device_code;
pub(crate) use diagnosis::select_diagnosed_binary;
pub use diagnosis::{GpuCodeLayout, diagnose_failure, is_function_absent};
pub use external_code::ExternalCode;
pub use files::{FileLoader, read_binary};
pub use kpack_files::check_kpack_archs;
pub(crate) use libraries::find_debug_libraries;
pub(crate) use prebuilt::{
    GpuCode, check_source_versions, has_code_at_line, records_any_file, require_recorded_file,
};
pub(crate) use program::defines_code_label;
pub(crate) use source_code::{SourceCode, list_host_sources, read_source_code};
pub(crate) use source_map::SourceMap;
pub use statements::run_static_test;
