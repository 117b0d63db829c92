//! Queries the focus, kernels, warps and devices through cuda-gdb's MI extensions.

use dbgtest_core::lane::{Coordinates, Grid, Lane, Wave};
use dbgtest_core::session::Result;

use crate::gdb::Gdb;
use crate::gdb::lanes::{create_invalid_record_error, parse_coordinates};
use crate::gdb::mi::MiValue;
use crate::session::get_innermost_frame;
use crate::vendors::locate_lane;
use crate::vendors::nvidia::WARP_SIZE;

/// The software coordinates of a GPU thread. Unlike hardware coordinates, they never change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct CudaThread {
    pub kernel: u64,
    pub block: Coordinates,
    pub thread: Coordinates,
}

/// The first active thread of a warp, and the program counter of the active threads.
pub(super) struct WarpPosition {
    pub first_thread: CudaThread,
    pub pc: u64,
}

/// The active lanes and the exceptions of a warp.
#[derive(Debug, Clone)]
pub(super) struct Warp {
    pub wave: Wave,
    /// Each active lane that has an exception, with cuda-gdb's description of the exception.
    pub exceptions: Vec<(Lane, String)>,
}

impl CudaThread {
    /// Parses a `CudaFocus` tuple or a row of `info cuda warps`.
    fn from_record(record: &MiValue) -> Result<Self> {
        let parse_fields = || {
            Some(Self {
                kernel: record.get_number("kernel")?,
                block: parse_coordinates(record.get_string("blockIdx")?, 0)?,
                thread: parse_coordinates(record.get_string("threadIdx")?, 0)?,
            })
        };
        parse_fields().ok_or_else(|| create_invalid_record_error("a thread", record))
    }

    /// Switches cuda-gdb's focus to the thread, and returns the response.
    pub fn switch_focus(self, gdb: &mut Gdb) -> Result<MiValue> {
        let format_coordinates = |Coordinates { x, y, z }| format!("({x},{y},{z})");
        let arguments = format!(
            "kernel {} block {} thread {}",
            self.kernel,
            format_coordinates(self.block),
            format_coordinates(self.thread)
        );
        gdb.select_lane(
            format!("-cuda-focus-switch {arguments}"),
            None,
            format!("cuda {arguments}"),
        )
    }

    /// Switches cuda-gdb's focus to the thread, and returns the thread's program counter.
    pub fn focus_and_get_pc(self, gdb: &mut Gdb) -> Result<u64> {
        let response = self.switch_focus(gdb)?;
        // The response has no frame if the thread already had the focus.
        match response
            .get("frame")
            .and_then(|frame| frame.get_number("addr"))
        {
            Some(pc) => Ok(pc),
            None => Ok(get_innermost_frame(gdb, gdb.get_selected_lane())?.pc),
        }
    }
}

impl Warp {
    /// Returns the active lane whose `threadIdx` is `thread`.
    pub fn find_active_lane(&self, thread: Coordinates) -> Option<Lane> {
        self.wave
            .lanes
            .iter()
            .find(|lane| lane.thread == thread)
            .copied()
    }
}

/// Returns the focused GPU thread of a stop or result `record`, or `None` for host focus.
pub(super) fn parse_focus(record: &MiValue) -> Result<Option<CudaThread>> {
    match record.get("CudaFocus") {
        Some(focus) => Ok(Some(CudaThread::from_record(focus)?)),
        None => Ok(None),
    }
}

/// Returns the GPU thread that has cuda-gdb's focus, or `None` for host focus.
pub(super) fn query_focus(gdb: &mut Gdb) -> Result<Option<CudaThread>> {
    parse_focus(&gdb.query_fields("-cuda-focus-query kernel block thread")?)
}

/// Returns the warp of `focus`, which must have cuda-gdb's focus.
pub(super) fn query_focused_warp(gdb: &mut Gdb, focus: CudaThread) -> Result<Warp> {
    let kernel_row = query_kernel_row(gdb, focus.kernel)?;
    let grid = parse_grid(&kernel_row)
        .ok_or_else(|| create_invalid_record_error("the kernel", &kernel_row))?;
    let mut lanes = Vec::new();
    let mut exceptions = Vec::new();
    for row in query_rows(gdb, "lanes")? {
        if row.get_string("state") != Some("active") {
            continue;
        }
        let lane = parse_lane(&row, focus.block, grid.threads)
            .ok_or_else(|| create_invalid_record_error("a lane", &row))?;
        lanes.push(lane);
        if let Some(description) = row.get_string("exception")
            && description != "None"
        {
            exceptions.push((lane, description.to_owned()));
        }
    }
    let wave = Wave {
        lanes,
        size: WARP_SIZE,
        grid: Some(grid),
        launch_id: Some(focus.kernel),
    };
    Ok(Warp { wave, exceptions })
}

fn parse_grid(kernel_row: &MiValue) -> Option<Grid> {
    Some(Grid {
        blocks: parse_coordinates(kernel_row.get_string("gridDim")?, 1)?,
        threads: parse_coordinates(kernel_row.get_string("blockDim")?, 1)?,
    })
}

fn parse_lane(row: &MiValue, block: Coordinates, block_size: Coordinates) -> Option<Lane> {
    let thread = parse_coordinates(row.get_string("threadIdx")?, 0)?;
    Some(Lane {
        index: row.get_number("lane")?,
        ..locate_lane(block, thread, block_size, WARP_SIZE)?
    })
}

/// Returns the driver's grid id for cuda-gdb's kernel number `kernel`. A core preserves the grid
/// id but not the kernel number.
pub(super) fn get_grid_id(gdb: &mut Gdb, kernel: u64) -> Result<String> {
    let row = query_kernel_row(gdb, kernel)?;
    match row.get_string("grid") {
        Some(grid_id) => Ok(grid_id.to_owned()),
        None => Err(create_invalid_record_error("the kernel", &row)),
    }
}

/// Returns cuda-gdb's kernel number for `grid_id`, or `None` if that grid is not running.
pub(super) fn find_kernel(gdb: &mut Gdb, grid_id: &str) -> Result<Option<u64>> {
    for row in query_rows(gdb, "kernels")? {
        if row.get_string("grid") == Some(grid_id) {
            return Ok(row.get_number("kernel"));
        }
    }
    Ok(None)
}

/// Returns the architecture of the first CUDA context's device, or `None` if no context exists.
pub(super) fn find_device_arch(gdb: &mut Gdb) -> Result<Option<String>> {
    let Some(context) = query_rows(gdb, "contexts")?.into_iter().next() else {
        return Ok(None);
    };
    for device in query_rows(gdb, "devices")? {
        if device.get_string("device") == context.get_string("device")
            && let Some(arch) = device.get_string("sm_type")
        {
            return Ok(Some(arch.to_owned()));
        }
    }
    Err(create_invalid_record_error("a context's device", &context))
}

/// Returns the first active thread and the row's program counter of each warp that has an active
/// thread, sorted by software coordinates.
///
/// The table has a row per warp. `info cuda threads` would read every resident thread, and cuda-gdb
/// 13.2 rejects the `breakpoint` filter of that command.
pub(super) fn list_warps(gdb: &mut Gdb) -> Result<Vec<WarpPosition>> {
    let mut warps = Vec::new();
    for row in query_rows(gdb, "warps device all sm all warp all")? {
        if row.get_number::<u64>("active_lanes_mask") == Some(0) {
            continue;
        }
        warps.push(WarpPosition {
            first_thread: CudaThread::from_record(&row)?,
            pc: row
                .get_number("active_physical_pc")
                .ok_or_else(|| create_invalid_record_error("a warp", &row))?,
        });
    }
    warps.sort_by_key(|warp| warp.first_thread);
    Ok(warps)
}

/// Returns the warps whose active threads are at one of `addresses`. Moves the focus.
pub(super) fn list_warps_at(gdb: &mut Gdb, addresses: &[u64]) -> Result<Vec<WarpPosition>> {
    let mut warps = list_warps(gdb)?;
    // Depending on the release, the table has the address or an offset in the function.
    if let Some(warp) = warps.first()
        && warp.first_thread.focus_and_get_pc(gdb)? != warp.pc
    {
        for warp in &mut warps {
            warp.pc = warp.first_thread.focus_and_get_pc(gdb)?;
        }
    }
    warps.retain(|warp| addresses.contains(&warp.pc));
    Ok(warps)
}

/// Returns the row for `kernel` in `info cuda kernels`, or an empty record if no row matches.
fn query_kernel_row(gdb: &mut Gdb, kernel: u64) -> Result<MiValue> {
    let row = query_rows(gdb, "kernels")?
        .into_iter()
        .find(|row| row.get_number("kernel") == Some(kernel));
    Ok(row.unwrap_or_default())
}

/// Returns the rows of `info cuda <subcommand>`. Ignores the table's name, which depends on
/// cuda-gdb's settings.
fn query_rows(gdb: &mut Gdb, subcommand: &str) -> Result<Vec<MiValue>> {
    let response = gdb.query_fields(&format!("-cuda-info-{subcommand}"))?;
    let mut rows = Vec::new();
    for (_, table) in response.entries() {
        rows.extend(table.iter_list("body").cloned());
    }
    Ok(rows)
}
