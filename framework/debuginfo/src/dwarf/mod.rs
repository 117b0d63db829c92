//! Parsing of an image's sections and separate debug files into units, entries, ranges and line
//! rows.

mod debug_files;
pub(crate) mod entry;
pub(crate) mod expression;
mod file;
pub(crate) mod lines;
pub(crate) mod lists;
mod ranges;
mod read_budget;
mod relocate;
pub(crate) mod symbols;
pub(crate) mod unit;
pub(crate) mod units;

use std::fmt;

pub use debug_files::{DebugFileRequest, DebugFiles, Loader, NoFiles, SeparateDebugFile};
pub use file::FileBytes;
pub(crate) use file::list_code_sections;
pub use ranges::Ranges;
pub use units::DebugInfo;

pub(crate) type Reader<'d> = gimli::EndianSlice<'d, gimli::LittleEndian>;
pub(crate) type Value<'d> = gimli::AttributeValue<Reader<'d>>;

/// A defect in debug info, with the defect's location.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub struct Problem {
    /// The separate debug file that contains the defect, or `None` for the image.
    pub file: Option<String>,
    /// The section name.
    pub section: String,
    /// The entry's offset in the section.
    pub offset: u64,
    /// The entry, such as `DW_TAG_variable "sum"` or `line table`.
    pub entry: String,
    /// The description of the defect.
    pub message: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(file) = &self.file {
            write!(f, "{file}: ")?;
        }
        write!(
            f,
            "{}+{:#x}, {}: {}",
            self.section, self.offset, self.entry, self.message
        )
    }
}

/// Formats `error` as a clause for a problem message.
pub(crate) fn describe_error(error: gimli::Error) -> String {
    match error {
        gimli::Error::UnexpectedEof(_) => "unexpected end of data".to_owned(),
        gimli::Error::TooManyIterations => {
            format!(
                "shared lists exceed the read limit of {} times the size of the debug info",
                read_budget::MAX_REREADS
            )
        }
        other => other.to_string(),
    }
}
