//! The build, execute and diagnose phases of the planned cases.
//!
//! `schedule` distributes the cases, and calls `executor` for each case. `executor` calls `session`
//! to run a debugger, and `health` to check the debugger and the device.

mod audit;
mod debugger;
mod executor;
mod health;
mod preload;
mod rust_test;
mod schedule;
mod session;
mod static_case;

pub use self::debugger::{Debugger, Failure};
pub use self::executor::{Executor, RunOptions};
pub use self::health::{HealthChecker, HealthConfig};
pub use self::rust_test::TestClosure;
pub use self::schedule::{TestDriver, run_cases};
