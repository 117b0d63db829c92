//! Supplies the deadline of each wait of an audit, and reports the audit's progress.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use dbgtest_core::deadline::{CancellationToken, Deadline};

/// The time between two progress messages of one case.
const REPORT_INTERVAL: Duration = Duration::from_secs(5);

/// The clock of one audit.
pub(crate) struct Monitor<'a> {
    cancellation: &'a CancellationToken,
    /// The maximum time from one stop to the next stop or to the end of the program.
    pub(super) timeout: Duration,
    report_progress: &'a dyn Fn(&str),
    run_name: RefCell<String>,
    stop_count: Cell<u64>,
    last_report_time: Cell<Instant>,
}

impl<'a> Monitor<'a> {
    /// Creates a monitor that passes a message to `report_progress` every few seconds.
    pub fn new(
        cancellation: &'a CancellationToken,
        timeout: Duration,
        report_progress: &'a dyn Fn(&str),
    ) -> Self {
        Self {
            cancellation,
            timeout,
            report_progress,
            run_name: RefCell::default(),
            stop_count: Cell::new(0),
            last_report_time: Cell::new(Instant::now()),
        }
    }

    pub(super) fn create_deadline(&self) -> Deadline {
        self.cancellation.create_deadline(self.timeout)
    }

    /// Starts the count of stops for the run that `run_name` describes.
    pub(super) fn start_run(&self, run_name: String) {
        self.run_name.replace(run_name);
        self.stop_count.set(0);
    }

    pub(super) fn record_stop(&self) {
        let stop_count = self.stop_count.get() + 1;
        self.stop_count.set(stop_count);
        if self.last_report_time.get().elapsed() >= REPORT_INTERVAL {
            self.last_report_time.set(Instant::now());
            let run_name = self.run_name.borrow();
            (self.report_progress)(&format!("tracing {run_name}, stop {stop_count}"));
        }
    }
}
