//! Implements the backend for GDB and its vendor forks over MI3. The backend does not use GDB's
//! Python support, which cuda-gdb may lack.

pub(crate) mod conditions;
pub(crate) mod connection;
pub(crate) mod dialect;
pub(crate) mod driver;
pub(crate) mod extensions;
#[cfg(test)]
pub(crate) mod fixture;
mod inferiors;
pub(crate) mod installation;
pub(crate) mod journal;
pub(crate) mod lanes;
pub(crate) mod mi;
mod replay;
mod runner;
mod scalars;
mod settings;
mod types;
mod value_parser;
mod values;
mod variables;

pub use driver::Gdb;
pub(crate) use installation::is_too_old;
pub use runner::GdbRunner;
