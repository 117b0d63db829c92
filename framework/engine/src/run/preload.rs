//! Starts the debugger of a GPU case, and loads the program, while another case has the GPU.

use std::ffi::OsString;

use dbgtest_core::device::Lease;
use dbgtest_core::transcript::Transcript;

use super::executor::Executor;
use super::session::{ActiveSession, Attempt, LiveTest};

/// A session that was opened before the lease, for the GPU that has `environment`.
pub(super) struct PreloadedSession<'a> {
    session: ActiveSession<'a>,
    test: LiveTest<'a>,
    pub environment: Vec<(OsString, OsString)>,
}

impl Executor<'_> {
    /// Opens a session for the script of `test`, if the device's leases are exclusive. After an
    /// error, the case opens another session during the lease, and reports that session's error.
    pub(super) fn preload_session<'a>(&self, test: LiveTest<'a>) -> Option<PreloadedSession<'a>> {
        if !test.loaded_test.test.body.list_audits().is_empty() {
            return None;
        }
        let environment = test.target.device.predict_environment()?;
        let params = self.create_session_params(test);
        let session = ActiveSession::open(test, &params, &environment, Transcript::default());
        Some(PreloadedSession {
            session: session.ok()?,
            test,
            environment,
        })
    }

    /// Runs the script in `preloaded`. Returns `None` if `lease` is for another GPU.
    pub(super) fn run_preloaded_session(
        &self,
        preloaded: PreloadedSession<'_>,
        lease: &mut dyn Lease,
    ) -> Option<Attempt> {
        if lease.get_environment() != preloaded.environment {
            return None;
        }
        let mut session = preloaded.session;
        // The wait for the lease does not count towards the timeout.
        session.set_deadline(self.create_session_params(preloaded.test).deadline);
        let outcome = session.run_statements();
        Some(session.close(outcome.into(), false, lease))
    }
}
