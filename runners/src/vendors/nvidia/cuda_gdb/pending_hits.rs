//! Reports exactly one stop for each warp that reaches a breakpoint.
//!
//! At a hit, cuda-gdb stops the whole GPU and reports one warp, even if several warps are at
//! breakpoints. Whether the other warps are reported after a resume depends on the driver. This
//! module reports the other warps without resuming, and then steps every reported warp off its
//! breakpoint, so that any later hit is new.

use std::collections::VecDeque;

use dbgtest_core::session::{Result, SessionError, Step};
use dbgtest_core::stop::BreakpointId;
use dbgtest_core::value::Value;

use super::tables::{self, CudaThread, WarpPosition};
use crate::backend::FrameId;
use crate::backend::{
    BackendBreakpointId, BackendStop, BackendStopReason, DebuggerBackend, ProcessControl,
};
use crate::gdb::Gdb;

/// A breakpoint in kernel code.
pub(super) struct GpuBreakpoint {
    pub id: BreakpointId,
    pub backend_id: BackendBreakpointId,
    pub condition: Option<String>,
}

/// A hit of one or more breakpoints by one warp.
pub(super) struct WarpHit {
    /// An active thread of the warp that hit one of `breakpoints`.
    pub focus: CudaThread,
    pub breakpoints: Vec<BackendBreakpointId>,
}

/// Tracks the warps at breakpoints that cuda-gdb did not report.
#[derive(Default)]
pub(super) struct PendingBreakpointHits {
    breakpoints: Vec<GpuBreakpoint>,
    /// The program counter and the first active thread of each warp reported since the last resume.
    reported_warps: Vec<(u64, CudaThread)>,
    /// Valid until a warp executes or `breakpoints` changes.
    snapshot: Option<WarpSnapshot>,
}

/// A cached list of the warps at breakpoint addresses.
struct WarpSnapshot {
    sites: Vec<BreakpointSite>,
    unvisited_warps: VecDeque<WarpPosition>,
}

/// One enabled address of a breakpoint.
struct BreakpointSite {
    address: u64,
    /// An index into [`PendingBreakpointHits::breakpoints`].
    breakpoint_index: usize,
}

impl PendingBreakpointHits {
    pub fn add_breakpoint(&mut self, breakpoint: GpuBreakpoint) {
        self.breakpoints.push(breakpoint);
        self.invalidate_snapshot();
    }

    pub fn remove_breakpoint(&mut self, id: BreakpointId) {
        self.breakpoints.retain(|breakpoint| breakpoint.id != id);
        self.invalidate_snapshot();
    }

    /// Records that the warp whose first active thread is `thread` was reported at `pc`.
    pub fn mark_reported(&mut self, pc: u64, thread: CudaThread) {
        self.reported_warps.push((pc, thread));
    }

    /// Discards the snapshot after a warp executes or the breakpoints change.
    pub fn invalidate_snapshot(&mut self) {
        self.snapshot = None;
    }

    /// Discards all warp state after the whole GPU resumes or the process exits.
    pub fn clear(&mut self) {
        self.reported_warps.clear();
        self.invalidate_snapshot();
    }

    /// Returns the hit of the next unreported warp that is at a breakpoint.
    pub fn find_next_hit(&mut self, gdb: &mut Gdb) -> Result<Option<WarpHit>> {
        let mut snapshot = match self.snapshot.take() {
            Some(snapshot) => snapshot,
            None => self.query_warps_at_breakpoints(gdb)?,
        };
        let mut hit = None;
        while hit.is_none()
            && let Some(warp) = snapshot.unvisited_warps.pop_front()
        {
            if self.is_reported(&warp) {
                continue;
            }
            let mut breakpoints = Vec::new();
            for site in &snapshot.sites {
                if site.address == warp.pc {
                    breakpoints.push(&self.breakpoints[site.breakpoint_index]);
                }
            }
            hit = evaluate_hit(gdb, warp.first_thread, &breakpoints)?;
        }
        self.snapshot = Some(snapshot);
        Ok(hit)
    }

    /// Steps each reported warp off its breakpoint. Returns the first stop that is not the
    /// completion of such a step.
    pub fn step_off_breakpoints(&mut self, gdb: &mut Gdb) -> Result<Option<BackendStop>> {
        self.invalidate_snapshot();
        if self.reported_warps.is_empty() {
            return Ok(None);
        }
        let sites = self.query_sites(gdb)?;
        while let Some((pc, thread)) = self.reported_warps.pop() {
            if !sites.iter().any(|site| site.address == pc) {
                continue;
            }
            // The warp may have advanced or exited, during its own step or while another warp
            // stepped over a barrier.
            match thread.focus_and_get_pc(gdb) {
                Ok(current_pc) if current_pc == pc => {}
                Ok(_) | Err(SessionError::Refused(_)) => continue,
                Err(error) => return Err(error),
            }
            let mut stop = step_instruction(gdb)?;
            // GDB steps over a breakpoint only for the warp that hit the breakpoint last. Any other
            // warp traps again without advancing.
            if let BackendStop::Paused {
                reason: BackendStopReason::BreakpointHit(_),
                frame,
                ..
            } = &stop
                && frame.pc == pc
            {
                stop = step_instruction(gdb)?;
            }
            match stop {
                BackendStop::Paused {
                    reason: BackendStopReason::Stepped { .. },
                    ..
                } => {}
                _ => return Ok(Some(stop)),
            }
        }
        Ok(None)
    }

    fn is_reported(&self, warp: &WarpPosition) -> bool {
        self.reported_warps.contains(&(warp.pc, warp.first_thread))
    }

    fn query_warps_at_breakpoints(&self, gdb: &mut Gdb) -> Result<WarpSnapshot> {
        let sites = self.query_sites(gdb)?;
        let mut unvisited_warps = VecDeque::new();
        if !sites.is_empty() {
            let addresses: Vec<_> = sites.iter().map(|site| site.address).collect();
            unvisited_warps.extend(tables::list_warps_at(gdb, &addresses)?);
        }
        Ok(WarpSnapshot {
            sites,
            unvisited_warps,
        })
    }

    fn query_sites(&self, gdb: &mut Gdb) -> Result<Vec<BreakpointSite>> {
        let mut sites = Vec::new();
        for (breakpoint_index, breakpoint) in self.breakpoints.iter().enumerate() {
            let response = gdb.query_fields(&format!("-break-info {}", breakpoint.backend_id.0))?;
            let Some(table) = response.get("BreakpointTable") else {
                continue;
            };
            for row in table.iter_list("body") {
                // A breakpoint with a single location has the address in the row itself.
                for location in row.iter_list("locations").chain([row]) {
                    if location.get_string("enabled") == Some("y")
                        && let Some(address) = location.get_number("addr")
                    {
                        sites.push(BreakpointSite {
                            address,
                            breakpoint_index,
                        });
                    }
                }
            }
        }
        Ok(sites)
    }
}

/// Steps the focused warp by one instruction and returns the resulting stop.
fn step_instruction(gdb: &mut Gdb) -> Result<BackendStop> {
    gdb.step(FrameId::new(gdb.get_selected_lane(), 0), Step::Instruction)?;
    gdb.wait_for_stop()
}

/// Evaluates `breakpoints` for the warp of `first_thread`, which is at the breakpoints' address.
/// Returns `None` if no active thread hit a breakpoint.
fn evaluate_hit(
    gdb: &mut Gdb,
    first_thread: CudaThread,
    breakpoints: &[&GpuBreakpoint],
) -> Result<Option<WarpHit>> {
    first_thread.switch_focus(gdb)?;
    let mut active_threads = Vec::new();
    for lane in tables::query_focused_warp(gdb, first_thread)?.wave.lanes {
        active_threads.push(CudaThread {
            thread: lane.thread,
            ..first_thread
        });
    }
    let Some(&focus) = active_threads.first() else {
        return Ok(None);
    };

    let mut hit = WarpHit {
        focus,
        breakpoints: Vec::new(),
    };
    for breakpoint in breakpoints {
        if let Some(condition) = &breakpoint.condition {
            match find_matching_thread(gdb, condition, &active_threads)? {
                Some(thread) => hit.focus = thread,
                None => continue,
            }
        }
        hit.breakpoints.push(breakpoint.backend_id);
    }
    if hit.breakpoints.is_empty() {
        return Ok(None);
    }
    Ok(Some(hit))
}

/// Returns the first of `threads` in which `condition` is true.
fn find_matching_thread(
    gdb: &mut Gdb,
    condition: &str,
    threads: &[CudaThread],
) -> Result<Option<CudaThread>> {
    for thread in threads {
        thread.switch_focus(gdb)?;
        if gdb.evaluate_expression(
            FrameId::new(gdb.get_selected_lane(), 0),
            &format!("({condition}) ? 1 : 0"),
        )? == Value::Int(1)
        {
            return Ok(Some(*thread));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use dbgtest_core::stop::{BreakpointLocation, SourceLine};
    use dbgtest_core::testing::require_tool;
    use dbgtest_test_macros::requires_tools;

    use super::*;
    use crate::backend::INITIAL_TARGET;
    use crate::gdb::fixture::GdbFixture;
    use crate::testing::{MockSysroot, cuda_cores};

    #[requires_tools("cuda-gdb", "nvcc")]
    #[test]
    fn real_cuda_gdb_lists_the_warps_at_a_breakpoint() {
        let cuda_gdb = require_tool("cuda-gdb");
        let nvcc = require_tool("nvcc");
        // nvcc passes the directory's path through a shell, so the path must not contain quotes.
        let directory = tempfile::tempdir().unwrap();
        cuda_cores::write_samples(&nvcc, directory.path());
        let fixture = GdbFixture::new(&cuda_gdb, MockSysroot::default(), "sm_90");
        let gdb = &mut fixture
            .factory
            .create_backend(&fixture.launch_config)
            .unwrap();
        gdb.open_gpu_core("cudacore", &directory.path().join("trap.core"))
            .unwrap();

        let mut list_hits = |label: &str, condition: Option<&str>| {
            let location = BreakpointLocation::Line(SourceLine {
                file: "kernel.cu".into(),
                line: cuda_cores::find_label_line(label),
            });
            let backend_id = gdb
                .insert_breakpoint(INITIAL_TARGET, &location, condition)
                .unwrap();
            let mut pending_hits = PendingBreakpointHits::default();
            pending_hits.add_breakpoint(GpuBreakpoint {
                id: BreakpointId(1),
                backend_id,
                condition: condition.map(String::from),
            });
            let mut threads = Vec::new();
            while let Some(hit) = pending_hits.find_next_hit(gdb).unwrap() {
                threads.push((hit.focus.block.x, hit.focus.thread.x));
            }
            threads
        };
        assert_eq!(list_hits("call", None), [(0, 0), (0, 32), (1, 0), (1, 32)]);
        // Thread 5 is inactive because of a divergent branch.
        assert_eq!(
            list_hits("call", Some("id == 77 || threadIdx.x == 5")),
            [(1, 37)]
        );
        assert_eq!(list_hits("leaf", None), []);

        let warp = &tables::list_warps(gdb).unwrap()[1];
        for _ in 0..2 {
            assert_eq!(warp.first_thread.focus_and_get_pc(gdb).unwrap(), warp.pc);
        }
    }
}
