//! Test debuggers on GPU programs.
//!
//! Most tests are scripts, which the `dbgtest` command or [`run_suite`] runs. A [`Test`] covers
//! scenarios that require code: generated inputs, stops in any order, or two debuggers at once.
//!
//! ```no_run
//! dbgtest::Test::new("squares", "tests/squares.c").run(|debugger| {
//!     debugger.script("run to host @done")?;
//!     debugger.expect("squares", (0..64).map(|n| n * n).collect::<Vec<_>>())
//! })?;
//! # Ok::<(), dbgtest::Error>(())
//! ```

mod cache_directory;
mod commands;
mod embedded;
mod error;
mod harness;
mod host;
mod library;
mod logging;
mod named_tools;
mod options;
mod outputs;
mod platform;
mod project;
mod reference_tools;
mod run;
mod settings;

#[doc(hidden)]
pub use commands::main;
pub use dbgtest_core::event::{CaseResult, Stage, Verdict};
pub use dbgtest_engine::interpreter::compare::{Mismatch, MismatchKind, compare};
pub use dbgtest_engine::run::{Debugger, Failure};
pub use dbgtest_script::{Operator, ScriptValue};
pub use library::{Error, Results, Test, run_suite};

/// The deadline of a case.
pub mod deadline {
    pub use dbgtest_core::deadline::{Deadline, WaitError};
}

/// The features of a case.
pub mod features {
    pub use dbgtest_core::features::{Features, Version};
}

/// GPU waves and lanes.
pub mod lane {
    pub use dbgtest_core::lane::{Coordinates, Grid, Lane, Wave, WaveId};
}

/// The process that [`Debugger::start_server`] starts.
pub mod process {
    pub use dbgtest_core::process::{Child, Streams};
}

/// The parameters of a debugger session.
pub mod runner {
    pub use dbgtest_core::runner::LaunchConfig;
}

/// The operations that all debuggers support.
pub mod session {
    pub use dbgtest_core::session::{
        AddressSpace, CommandMode, CommandResult, Focus, FollowMode, GpuTarget, Replay, Result,
        Session, SessionError, Step, TargetOrigin,
    };
}

/// Stop events, frames and breakpoint locations.
pub mod stop {
    pub use dbgtest_core::stop::{
        BreakpointId, BreakpointLocation, Fault, Frame, SourceLine, Stop, StopReason, TargetKind,
    };
}

/// The values of the debugged program.
pub mod value {
    pub use dbgtest_core::object_type::ObjectType;
    pub use dbgtest_core::value::{Value, bf16, f16};
}
