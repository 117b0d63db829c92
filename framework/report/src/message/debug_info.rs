//! The failures of static checks.

use std::collections::BTreeSet;
use std::fmt;

use dbgtest_core::session::AddressSpace;
use dbgtest_core::stop::{BreakpointLocation, SourceLine};

/// The maximum number of items that a message lists.
pub const MAX_LISTED_ITEMS: usize = 8;

/// A difference between an image's debug info and a static check. The check's span has the expected
/// value, and each variant has the actual value. `name` is the name that the check specifies.
#[derive(Debug, Clone, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant's comment describes the fields")]
pub enum DebugInfoMismatch {
    /// The presence of an entity of `kind`, such as `kernel`, is `is_present`.
    Presence {
        kind: &'static str,
        name: String,
        is_present: bool,
    },
    /// `name` may denote `candidate`, so that an absence check is inconclusive.
    PossibleMatch { name: String, candidate: String },
    /// `location` has code at `address`.
    UnexpectedCode {
        location: BreakpointLocation,
        address: u64,
    },
    /// The overloads of a function have the parameter lists `actual`.
    Parameters {
        name: String,
        actual: Vec<Vec<String>>,
    },
    /// `function` has no such local variable or parameter.
    MissingLocal { name: String, function: String },
    /// The instances of a variable have the types `actual`.
    VariableType {
        name: String,
        actual: Vec<Option<String>>,
    },
    /// The instances of a variable that have a known address space are in the spaces `actual`.
    AddressSpace {
        name: String,
        actual: Vec<AddressSpace>,
    },
    /// A variable is not a pointer, and therefore has no address class.
    NotPointer { name: String },
    /// A pointer has the `DW_AT_address_class` `actual`.
    AddressClass { name: String, actual: Option<u64> },
    /// A variable has no location at `address`, which is the first address of `line`.
    MissingLocation {
        name: String,
        line: SourceLine,
        address: u64,
    },
    /// A variable has a location for `covered_bytes` of the `scope_bytes` in its scope.
    Coverage {
        name: String,
        covered_bytes: u64,
        scope_bytes: u64,
    },
    /// The scope of a variable contains no address of `line`.
    OutOfScope { name: String, line: SourceLine },
    /// The types that match and have a size have the names and sizes `actual`.
    TypeSize {
        name: String,
        actual: Vec<(String, u64)>,
    },
}

impl fmt::Display for DebugInfoMismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Presence {
                kind,
                name,
                is_present,
            } => {
                let article = if *is_present { "a" } else { "no" };
                write!(f, "the debug info has {article} {kind} `{name}`")
            }
            Self::PossibleMatch { name, candidate } => write!(
                f,
                "cannot prove that `{name}` is absent: the name may denote `{candidate}`"
            ),
            Self::UnexpectedCode { location, address } => {
                match location {
                    BreakpointLocation::Line(line) => f.write_str(&format_line(line))?,
                    BreakpointLocation::Function(name) => write!(f, "function `{name}`")?,
                }
                write!(f, " has code, at {address:#x}")
            }
            Self::Parameters { name, actual } => {
                let lists = actual.iter().map(|list| format!("[{}]", list.join(", ")));
                write!(f, "`{name}` has parameters {}", format_list(lists))
            }
            Self::MissingLocal { name, function } => {
                write!(f, "`{function}` has no variable `{name}`")
            }
            Self::VariableType { name, actual } => {
                let types = actual.iter().map(|type_name| match type_name {
                    Some(type_name) => format!("type {type_name:?}"),
                    None => "no type".to_owned(),
                });
                write!(f, "`{name}` has {}", format_list(types))
            }
            Self::AddressSpace { name, actual } if actual.is_empty() => write!(
                f,
                "the debug info has no location with a known address space for `{name}`"
            ),
            Self::AddressSpace { name, actual } => {
                let spaces = actual
                    .iter()
                    .map(|space| format!("{space:?}").to_lowercase());
                write!(f, "`{name}` has space {}", format_list(spaces))
            }
            Self::NotPointer { name } => write!(f, "`{name}` is not a pointer"),
            Self::AddressClass { name, actual } => match actual {
                Some(class) => write!(f, "`{name}` points to address class {class}"),
                None => write!(f, "the type of `{name}` has no address class"),
            },
            Self::MissingLocation {
                name,
                line,
                address,
            } => write!(
                f,
                "`{name}` has no location at {}, which starts at {address:#x}",
                format_line(line)
            ),
            Self::Coverage {
                name,
                covered_bytes,
                scope_bytes,
            } => {
                // Rounding down keeps the displayed value below the check's minimum.
                let basis_points =
                    u128::from(*covered_bytes) * 10_000 / u128::from(*scope_bytes).max(1);
                write!(
                    f,
                    "`{name}` has coverage {}%: a location for {covered_bytes} of the \
                     {scope_bytes} bytes in its scope",
                    basis_points as f64 / 100.0
                )
            }
            Self::OutOfScope { name, line } => {
                write!(f, "`{name}` is not in scope at {}", format_line(line))
            }
            Self::TypeSize { name, actual } if actual.is_empty() => {
                write!(f, "`{name}` is declared, but has no size in the debug info")
            }
            Self::TypeSize { actual, .. } => {
                let sizes = actual
                    .iter()
                    .map(|(name, size)| format!("`{name}` has size {size}"));
                f.write_str(&format_list(sizes))
            }
        }
    }
}

/// Joins up to [`MAX_LISTED_ITEMS`] distinct `items` with commas, and counts the remaining items.
pub fn format_list(items: impl IntoIterator<Item = impl fmt::Display>) -> String {
    let mut items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    let mut seen_items = BTreeSet::new();
    items.retain(|item| seen_items.insert(item.clone()));
    match items.len() {
        0 => "none".to_owned(),
        1..=MAX_LISTED_ITEMS => items.join(", "),
        item_count => format!(
            "{} and {} more",
            items[..MAX_LISTED_ITEMS].join(", "),
            item_count - MAX_LISTED_ITEMS
        ),
    }
}

/// Formats `line` as `name.c:12`.
pub fn format_line(line: &SourceLine) -> String {
    let file_name = line.file.file_name().unwrap_or_default();
    format!("{}:{}", file_name.display(), line.line)
}
