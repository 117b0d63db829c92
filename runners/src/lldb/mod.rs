//! The backend for LLDB 19 and later. A bridge script runs in LLDB's embedded Python interpreter
//! and translates each [`requests::Request`] into calls of the SB API.

mod backend;
mod breakpoints;
mod capabilities;
mod connection;
pub(crate) mod dialect;
pub(crate) mod driver;
mod events;
mod gpu_control;
mod gpu_memory;
pub(crate) mod host_hook;
mod inspection;
mod installation;
mod journal;
pub(crate) mod lanes;
mod launch;
mod locations;
pub(crate) mod messages;
mod minidump;
mod plugin;
mod raw_commands;
mod registers;
mod replay;
pub(crate) mod requests;
mod run_control;
mod run_state;
mod runner;
mod stopped_wave;
mod variable_path;

pub use driver::Lldb;
pub(crate) use installation::{create_isolated_command, is_too_old};
pub use runner::LldbRunner;
