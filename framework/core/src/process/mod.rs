//! Starts all child processes. Each child runs under a supervisor, which kills the child's
//! descendants.

mod channel;
mod child;
mod command;
mod executable;
#[expect(
    unsafe_code,
    reason = "the supervisor is forked, and may only make raw system calls"
)]
mod supervisor;
mod terminal;
mod trace;

pub use channel::Channel;
pub use child::{Child, Streams};
pub use command::{Command, Output, quote_shell_argument};
pub use executable::write_executable;
pub use terminal::PseudoTerminal;
