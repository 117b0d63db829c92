//! Records a [`Trace`]: stops on every line, and reads the sampled threads or lanes at each stop.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use dbgtest_core::names::matches_function_name;
use dbgtest_core::session::{Focus, Result};
use dbgtest_core::stop::{BreakpointId, TargetKind};
use dbgtest_core::value::Value;
use dbgtest_core::variable::{Variable, VariableRequest, is_opaque_value};

use super::code::{CodeMap, LineId, get_entry_address};
use super::program::{Hit, TraceEvent, TracedProgram};
use super::sampling::{LaneSample, MAX_HIT_COUNT, ThreadKey, count_lanes};
use super::trace::{CallFrame, Site, Snapshot, Termination, ThreadTrace, Trace};

/// The size in bytes of the largest variable that is read on the host, or on one lane of a stop.
pub(super) const MAX_VARIABLE_SIZE: usize = 4096;
/// The size in bytes of the largest variable that is read on every sampled lane.
pub(super) const MAX_LANE_VARIABLE_SIZE: usize = 128;

/// The number of consecutive stops without a sampled thread after which a breakpoint is deleted.
const MAX_IDLE_STOP_COUNT: u32 = 16;
/// The number of calls of a host function after which the function is no longer traced.
const MAX_CALL_COUNT: u32 = 4 * MAX_HIT_COUNT;
/// The number of stack bytes that are filled in addition to a function's variables, for saved
/// registers, temporaries and variable-length arrays.
const STACK_MARGIN: u64 = 1024;
/// The maximum number of filled stack bytes, which is less than the initial size of a stack.
const MAX_FILL_SIZE: u64 = 64 << 10;

/// The parameters of a trace.
pub(super) struct TraceOptions<'a> {
    /// The function to trace with its callees, or `None` for every function.
    pub function: Option<&'a str>,
    /// The reference's code, which determines the globals to read.
    pub reference_code: &'a CodeMap,
    /// The byte with which each new host frame is filled.
    pub stack_fill: Option<u8>,
    /// Whether this run adds lanes to the sample.
    pub selects_lanes: bool,
}

/// A breakpoint at the first instruction of a host function.
struct EntryBreakpoint {
    function_index: usize,
    call_count: u32,
}

struct Tracer<'a, 'p> {
    program: &'a mut TracedProgram<'p>,
    options: &'a TraceOptions<'a>,
    lane_sample: &'a mut LaneSample,
    line_breakpoints: HashMap<BreakpointId, LineId>,
    entry_breakpoints: HashMap<BreakpointId, EntryBreakpoint>,
    /// The lines whose breakpoints are set at the first stop in the traced function.
    deferred_lines: BTreeSet<LineId>,
    idle_stop_counts: HashMap<BreakpointId, u32>,
    /// The number of stops that each line's breakpoint has caused on each sampled thread.
    breakpoint_hits: HashMap<(ThreadKey, LineId), u32>,
    /// The names of [`VariableRequest`] for each line.
    lookup_names: HashMap<LineId, Vec<String>>,
    /// The last value of each variable, which later snapshots share if the value is unchanged.
    last_values: HashMap<Rc<str>, Rc<Value>>,
    last_frames: Rc<[CallFrame]>,
    threads: BTreeMap<ThreadKey, ThreadTrace>,
    truncated_lines: BTreeSet<LineId>,
    has_other_threads: bool,
    has_opaque_variable: bool,
}

/// Runs `program` to its end, and returns the trace.
pub(super) fn record_trace(
    program: &mut TracedProgram<'_>,
    options: &TraceOptions<'_>,
    lane_sample: &mut LaneSample,
) -> Result<Trace> {
    let mut tracer = Tracer {
        deferred_lines: program.code.iter_lines().collect(),
        program,
        options,
        lane_sample,
        line_breakpoints: HashMap::new(),
        entry_breakpoints: HashMap::new(),
        idle_stop_counts: HashMap::new(),
        breakpoint_hits: HashMap::new(),
        lookup_names: HashMap::new(),
        last_values: HashMap::new(),
        last_frames: Rc::new([]),
        threads: BTreeMap::new(),
        truncated_lines: BTreeSet::new(),
        has_other_threads: false,
        has_opaque_variable: false,
    };
    if tracer.program.start()? {
        tracer.insert_initial_breakpoints()?;
    }
    let termination = loop {
        match tracer.program.run_to_next_event()? {
            TraceEvent::Hit(hit) => tracer.handle_hit(&hit)?,
            TraceEvent::End(termination) => break termination,
        }
    };
    // A fault aborts the other lanes at arbitrary lines.
    if matches!(termination, Termination::Faulted(_)) {
        let lines = tracer.program.code.iter_lines();
        tracer.truncated_lines.extend(lines);
    }
    Ok(Trace {
        threads: tracer.threads,
        truncated_lines: tracer.truncated_lines,
        has_other_threads: tracer.has_other_threads,
        has_opaque_variable: tracer.has_opaque_variable,
        termination,
        output: tracer.program.context.terminal.get_output(),
    })
}

impl Tracer<'_, '_> {
    fn insert_initial_breakpoints(&mut self) -> Result<()> {
        let code = self.program.code;
        let mut has_function = false;
        for (index, function) in code.functions.iter().enumerate() {
            let name = self.options.function;
            if name.is_none_or(|name| matches_function_name(name, &function.name)) {
                has_function = true;
                self.insert_breakpoints(index)?;
            }
        }
        // The subject may have a line table and no debug info entries.
        if !has_function {
            self.insert_deferred_breakpoints()?;
        }
        Ok(())
    }

    /// Sets the missing breakpoints of the function instance at `function_index`.
    fn insert_breakpoints(&mut self, function_index: usize) -> Result<()> {
        let code = self.program.code;
        for &line in code.get_function_lines(function_index) {
            self.insert_line_breakpoint(line)?;
        }
        let mut entries = self.entry_breakpoints.values();
        if self.options.stack_fill.is_some()
            && entries.all(|entry| entry.function_index != function_index)
            && let Some(address) = get_entry_address(&code.functions[function_index])
            && let Some(id) = self.program.insert_address_breakpoint(address)?
        {
            let entry = EntryBreakpoint {
                function_index,
                call_count: 0,
            };
            self.entry_breakpoints.insert(id, entry);
        }
        Ok(())
    }

    fn insert_line_breakpoint(&mut self, line: LineId) -> Result<()> {
        if !self.deferred_lines.remove(&line) {
            return Ok(());
        }
        // LLDB does not skip GCC's prologue in a function of one line, so the reference would read
        // the fill instead of the parameters.
        let id = if self.options.stack_fill.is_some()
            && let Some(address) = self.program.code.find_body_address(line)
            && let Some(id) = self.program.insert_address_breakpoint(address)?
        {
            id
        } else {
            self.program.insert_line_breakpoint(line)?
        };
        self.line_breakpoints.insert(id, line);
        Ok(())
    }

    fn insert_deferred_breakpoints(&mut self) -> Result<()> {
        if self.deferred_lines.is_empty() {
            return Ok(());
        }
        for function_index in 0..self.program.code.functions.len() {
            self.insert_breakpoints(function_index)?;
        }
        while let Some(&line) = self.deferred_lines.first() {
            self.insert_line_breakpoint(line)?;
        }
        Ok(())
    }

    fn handle_hit(&mut self, hit: &Hit) -> Result<()> {
        for &id in &hit.ids {
            self.fill_new_frame(id, hit)?;
        }
        let mut ids = hit.ids.clone();
        ids.retain(|id| self.line_breakpoints.contains_key(id));
        if ids.is_empty() {
            return Ok(());
        }
        self.has_other_threads |= hit.is_other_thread;
        let mut is_sampled = false;
        let mut is_exhausted = false;
        if let Some(site) = hit.site.filter(|_| !hit.is_other_thread) {
            let is_own_breakpoint = ids.iter().any(|id| self.line_breakpoints[id] == site.line);
            let (threads, has_all_threads) = self.list_stopped_threads()?;
            for (thread, _) in threads.iter().filter(|_| is_own_breakpoint) {
                *self
                    .breakpoint_hits
                    .entry((*thread, site.line))
                    .or_default() += 1;
            }
            if self.is_in_traced_function()? {
                self.insert_deferred_breakpoints()?;
                is_sampled = self.read_threads(site, &threads, is_own_breakpoint)?;
                is_exhausted = has_all_threads && !is_sampled;
            }
        }
        for id in ids {
            let idle_stop_count = self.idle_stop_counts.entry(id).or_default();
            *idle_stop_count = if is_sampled { 0 } else { *idle_stop_count + 1 };
            if is_exhausted || *idle_stop_count >= MAX_IDLE_STOP_COUNT {
                self.delete_line_breakpoint(id)?;
                self.truncated_lines.extend(hit.site.map(|site| site.line));
            }
        }
        Ok(())
    }

    fn delete_line_breakpoint(&mut self, id: BreakpointId) -> Result<()> {
        self.truncated_lines
            .extend(self.line_breakpoints.remove(&id));
        self.program.session.delete(id)
    }

    /// Fills the frame that the stopped thread is about to allocate, if `id` is an entry breakpoint.
    fn fill_new_frame(&mut self, id: BreakpointId, hit: &Hit) -> Result<()> {
        let (Some(entry), Some(fill)) =
            (self.entry_breakpoints.get_mut(&id), self.options.stack_fill)
        else {
            return Ok(());
        };
        entry.call_count += 1;
        let code = self.program.code;
        if entry.call_count > MAX_CALL_COUNT {
            // In a frame that was not filled, an uninitialised value would seem determinate.
            let lines = code.get_function_lines(entry.function_index);
            let mut line_breakpoints = self.line_breakpoints.clone();
            line_breakpoints.retain(|_, line| lines.contains(line));
            for line_id in line_breakpoints.into_keys() {
                self.delete_line_breakpoint(line_id)?;
            }
            return self.program.session.delete(id);
        }
        if hit.is_other_thread {
            return Ok(());
        }
        let variables = code.functions[entry.function_index].variables.iter();
        let sizes = variables.filter_map(|variable| variable.size);
        let size = sizes.fold(STACK_MARGIN, u64::saturating_add);
        let bytes = vec![fill; size.min(MAX_FILL_SIZE) as usize];
        match self.program.session.write_below_stack_pointer(&bytes) {
            // The frame starts near the end of the mapped stack, and the new pages contain zeros.
            Err(error) if error.is_rejection() => Ok(()),
            result => result,
        }
    }

    /// Returns the stopped threads or lanes that are in the sample, and whether no other thread can
    /// reach the stop's line.
    fn list_stopped_threads(&mut self) -> Result<(Vec<(ThreadKey, Focus)>, bool)> {
        if self.program.side == TargetKind::Host {
            return Ok((vec![(ThreadKey::Host, Focus::Host)], true));
        }
        let Some(wave) = self.program.session.wave()? else {
            return Ok((Vec::new(), false));
        };
        let mut threads = Vec::new();
        for &lane in &wave.lanes {
            if let Some(grid) = wave.grid.filter(|_| self.options.selects_lanes) {
                self.lane_sample.add_lane(lane, grid);
            }
            if self.lane_sample.get_hit_limit(lane.into()).is_some() {
                threads.push((lane.into(), Focus::Lane(lane)));
            }
        }
        let launch_size = wave.grid.map(count_lanes);
        Ok((threads, launch_size == Some(wave.lanes.len() as u64)))
    }

    fn is_in_traced_function(&mut self) -> Result<bool> {
        let Some(name) = self.options.function else {
            return Ok(true);
        };
        let frames = self.program.session.backtrace()?;
        Ok(frames.iter().any(|frame| frame.is_in_function(name)))
    }

    /// Counts the stop at `site` for `threads`, and reads each thread that is below its hit limit.
    /// Returns whether a thread was read.
    fn read_threads(
        &mut self,
        site: Site,
        threads: &[(ThreadKey, Focus)],
        is_own_breakpoint: bool,
    ) -> Result<bool> {
        let mut is_sampled = false;
        for &(thread, focus) in threads {
            let thread_trace = self.threads.entry(thread).or_default();
            let line_hit = thread_trace.count_line_hits(site.line);
            let hit_count = thread_trace.hit_counts.entry(site).or_default();
            let site_hit = *hit_count;
            *hit_count += 1;
            if Some(line_hit) >= self.lane_sample.get_hit_limit(thread) {
                continue;
            }
            let max_size = if is_sampled {
                MAX_LANE_VARIABLE_SIZE
            } else {
                MAX_VARIABLE_SIZE
            };
            is_sampled = true;
            self.program.move_focus(focus)?;
            let breakpoint_hit = self.breakpoint_hits.get(&(thread, site.line)).copied();
            let snapshot = Snapshot {
                site,
                site_hit,
                line_hit,
                breakpoint_hit: breakpoint_hit.filter(|_| is_own_breakpoint),
                stop_index: self.program.stop_count,
                frames: self.read_frames()?,
                variables: self.read_variables(site.line, max_size)?,
            };
            let thread_trace = self.threads.entry(thread).or_default();
            thread_trace.snapshots.push(snapshot);
        }
        Ok(is_sampled)
    }

    fn read_frames(&mut self) -> Result<Rc<[CallFrame]>> {
        let frames = self.program.read_backtrace()?;
        if *frames != *self.last_frames {
            self.last_frames = frames.into();
        }
        Ok(Rc::clone(&self.last_frames))
    }

    fn read_variables(
        &mut self,
        line: LineId,
        max_size: usize,
    ) -> Result<Vec<(Rc<str>, Rc<Value>)>> {
        let names = self.lookup_names.entry(line).or_insert_with(|| {
            let code = self.options.reference_code;
            let globals = code.list_used_globals(line, self.program.sources);
            self.program.code.list_lookup_names(line, globals)
        });
        let request = VariableRequest { names, max_size };
        let mut variables = Vec::new();
        for Variable { name, value } in self.program.read_variables(request)? {
            self.has_opaque_variable |= is_opaque_value(&value);
            let (name, value) = match self.last_values.get_key_value(&*name) {
                Some((name, last_value)) if **last_value == value => {
                    (Rc::clone(name), Rc::clone(last_value))
                }
                _ => (name.into(), Rc::new(value)),
            };
            self.last_values.insert(Rc::clone(&name), Rc::clone(&value));
            variables.push((name, value));
        }
        Ok(variables)
    }
}
