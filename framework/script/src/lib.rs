//! The parser and static analysis of dbgtest's test language. The crate performs no I/O.
//!
//! `lexer` splits script lines and source files into tokens. `parser` builds the syntax tree of
//! `ast`, with one [`Test`] for each test and matrix combination. `analysis` reports invalid tests,
//! computes the requirements of a test, and specialises a test for a debugger and a device.

mod analysis;
mod ast;
mod bounds;
mod diagnostics;
mod lexer;
mod parser;
mod path_variables;
mod registry;
mod value;

pub use analysis::{
    SpecialisedTest, are_skip_conditions_satisfiable, check_conditions, check_order, check_tests,
};
pub use ast::*;
pub use bounds::{Bounds, validate_tolerance};
pub use diagnostics::sort_diagnostics;
pub use lexer::source::{Label, SourceText, find_labels};
pub use parser::{
    find_script_span, parse_directives, parse_expression, parse_integer, parse_statements,
    parse_tests,
};
pub use path_variables::{
    PROGRAM_PATH, TEST_DIRECTORY, WORK_DIRECTORY, expand_path_variables, format_path_variables,
    is_generated_path, list_path_variables, split_path_variables,
};
pub use registry::{FeatureCatalog, FeatureRegistry};
pub use value::{ScriptValue, VariableResolver};
