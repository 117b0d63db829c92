//! Queries for the lines, functions, variables and types in an image's debug info.

mod functions;
mod lines;
mod scopes;
mod summary;
mod types;
mod variables;

pub use functions::Function;
pub use lines::{LineRow, SourceVersion};
pub use scopes::{FunctionScope, ScopedVariable};
pub use summary::Summary;
pub use types::Pointer;
pub use variables::{AddressSpace, Coverage, Variable};
pub(crate) use variables::{
    describes_location, infer_address_space, is_in_discarded_data, iter_operations, uses_frame_base,
};
