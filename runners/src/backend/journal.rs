//! Derives a session's replay, and whether the debugger process can be reused, from the operations
//! that a backend performs. Each backend's `journal` module defines the operations.

use super::pool::ReuseState;

/// An operation of a backend, or an event that a replay must reproduce.
pub(crate) trait JournalEntry {
    /// Returns whether another case could observe the effect of the operation on the debugger.
    fn outlives_case(&self) -> bool;
}

/// The effects of one case on a debugger process. `R` accumulates the commands of the replay.
#[derive(Debug)]
pub(crate) struct Journal<R> {
    recorder: R,
    /// `None` if the debugger process must not be reused.
    reuse_state: Option<ReuseState>,
}

impl<R> Journal<R> {
    pub fn new(recorder: R, reuse_state: Option<ReuseState>) -> Self {
        Self {
            recorder,
            reuse_state,
        }
    }

    /// Disables reuse if `entry` outlives the case, and returns the recorder for the replay of
    /// `entry`.
    pub fn begin_entry(&mut self, entry: &impl JournalEntry) -> &mut R {
        if entry.outlives_case() {
            self.reuse_state = None;
        }
        &mut self.recorder
    }

    pub fn recorder(&self) -> &R {
        &self.recorder
    }

    /// Returns the state to store in the pool, or `None` if reuse is disabled.
    pub fn take_reuse_state(&mut self) -> Option<ReuseState> {
        self.reuse_state.take()
    }
}
