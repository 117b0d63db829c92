//! The test engine, which is independent of any language, debugger or vendor.
//!
//! A run has six phases:
//!
//! 1. [`suite`] discovers, parses and validates the tests.
//! 2. [`detect`] queries the host for the toolchains, debuggers, devices and aspects of the tests.
//! 3. [`plan`] converts the detection results to cases, without any I/O.
//! 4. [`build`] compiles and links each case's program.
//! 5. [`run`] executes each case, and calls `audit` for each `audit` statement.
//! 6. [`run`] diagnoses each failure with a health check and with [`debug_info`].

mod audit;
pub mod build;
pub mod condition;
pub mod debug_info;
pub mod detect;
pub mod diagnostic;
pub mod host;
pub mod interpreter;
pub mod known_failures;
pub mod outcome;
pub mod plan;
pub mod run;
pub mod suite;
pub mod update;
pub mod xfail;

pub use dbgtest_report::message;
