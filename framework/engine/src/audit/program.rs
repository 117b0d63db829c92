//! Runs a program from breakpoint to breakpoint, and reads the state at each stop.

use std::collections::HashMap;
use std::path::PathBuf;

use dbgtest_core::device::DeviceKind;
use dbgtest_core::names::get_base_name;
use dbgtest_core::session::{Focus, Result, Session, SessionError};
use dbgtest_core::stop::{
    BreakpointId, BreakpointLocation, ExecutionContext, Frame, SourceLine, Stop, StopReason,
    TargetKind,
};
use dbgtest_core::variable::{TypeCache, Variable, VariableRequest};

use super::code::{CodeMap, LineId, Sources, get_entry_address};
use super::monitor::Monitor;
use super::trace::{CallFrame, Site, Termination};
use crate::debug_info::SourceMap;
use crate::interpreter::CaseContext;

/// The function of the C library that runs the constructors and `main`.
const STARTUP_FUNCTION: &str = "__libc_start_main";

/// The number of signals after which a program counts as not terminating.
const MAX_SIGNAL_COUNT: u32 = 1000;

/// A hit of one or more breakpoints on the audited side.
pub(super) struct Hit {
    pub ids: Vec<BreakpointId>,
    /// The location of the stop, or `None` if the debugger reports no line of an audited file.
    pub site: Option<Site>,
    /// Whether a host thread other than the main thread stopped.
    pub is_other_thread: bool,
}

/// The next event of a [`TracedProgram`].
pub(super) enum TraceEvent {
    Hit(Hit),
    End(Termination),
}

/// A program under a debugger, with the audited files and the program's code for one side.
pub(super) struct TracedProgram<'a> {
    pub session: &'a mut dyn Session,
    pub sources: &'a Sources,
    pub code: &'a CodeMap,
    pub side: TargetKind,
    pub context: CaseContext<'a>,
    monitor: &'a Monitor<'a>,
    source_map: SourceMap,
    /// The index of the audited file for each path that the debugger has reported.
    file_indices: HashMap<PathBuf, Option<usize>>,
    /// The type cache of each program counter.
    type_caches: HashMap<u64, TypeCache>,
    /// The load address minus the file address of the code, which is unknown on a real GPU.
    load_bias: Option<u64>,
    main_thread: Option<ExecutionContext>,
    /// The termination of a program that ended before [`STARTUP_FUNCTION`].
    early_termination: Option<Termination>,
    /// The program counter of the last stop.
    pc: u64,
    signal_count: u32,
    pub stop_count: u64,
}

impl<'a> TracedProgram<'a> {
    pub fn new(
        (context, session): (CaseContext<'a>, &'a mut dyn Session),
        sources: &'a Sources,
        code: &'a CodeMap,
        side: TargetKind,
        monitor: &'a Monitor<'a>,
    ) -> Self {
        Self {
            session,
            sources,
            code,
            side,
            context,
            monitor,
            source_map: SourceMap::new(&context.launch.program, context.files),
            file_indices: HashMap::new(),
            type_caches: HashMap::new(),
            // A program for the CPU device is not position-independent.
            load_bias: (context.launch.device == DeviceKind::Cpu).then_some(0),
            main_thread: None,
            early_termination: None,
            pc: 0,
            signal_count: 0,
            stop_count: 0,
        }
    }

    /// For the host side, runs the program until the libraries are loaded, and finds the main thread
    /// and the load bias. Returns whether the program can still be traced.
    pub fn start(&mut self) -> Result<bool> {
        if self.side == TargetKind::Gpu {
            return Ok(true);
        }
        let location = BreakpointLocation::Function(STARTUP_FUNCTION.into());
        let id = self.session.insert_breakpoint(self.side, &location, None)?;
        if let TraceEvent::End(termination) = self.run_to_next_event()? {
            self.early_termination = Some(termination);
            return Ok(false);
        }
        self.session.delete(id)?;
        let mut functions = self.code.functions.iter();
        let main = functions.find(|function| function.name == "main");
        if let Some(file_address) = main.and_then(get_entry_address) {
            let load_address = self.session.get_symbol_address("main")?;
            self.load_bias = Some(load_address.wrapping_sub(file_address));
        }
        Ok(true)
    }

    /// Sets a breakpoint on `line`.
    pub fn insert_line_breakpoint(&mut self, line: LineId) -> Result<BreakpointId> {
        let source_line = self.sources.get_source_line(line);
        let recorded_lines = self.source_map.get_recorded_lines(&source_line);
        let mut locations = recorded_lines.into_iter().map(BreakpointLocation::Line);
        let location = locations.next().expect("a line has a recorded form");
        let id = self.session.insert_breakpoint(self.side, &location, None)?;
        for location in locations {
            self.session
                .extend_breakpoint(id, self.side, &location, None)?;
        }
        self.session.set_deadline(self.monitor.create_deadline());
        Ok(id)
    }

    /// Sets a breakpoint at the file address `address`. Returns `None` if the load bias is unknown.
    pub fn insert_address_breakpoint(&mut self, address: u64) -> Result<Option<BreakpointId>> {
        let Some(load_bias) = self.load_bias else {
            return Ok(None);
        };
        let load_address = address.wrapping_add(load_bias);
        Ok(Some(self.session.insert_address_breakpoint(load_address)?))
    }

    /// Resumes the program, and passes signals to the program, until a breakpoint hit on the audited
    /// side or the end of the program. The timeout applies to each call separately.
    pub fn run_to_next_event(&mut self) -> Result<TraceEvent> {
        if let Some(termination) = &self.early_termination {
            return Ok(TraceEvent::End(termination.clone()));
        }
        self.session.set_deadline(self.monitor.create_deadline());
        loop {
            self.session.resume()?;
            let (thread, side, reason, frame) = match self.session.wait_for_stop()? {
                Stop::Paused {
                    context,
                    side,
                    reason,
                    frame,
                } => (context, side, reason, frame),
                Stop::Exited(_, status) => return Ok(TraceEvent::End(Termination::Exited(status))),
                Stop::Killed(_, signal) => return Ok(TraceEvent::End(Termination::Killed(signal))),
            };
            match reason {
                StopReason::Fault(fault) => {
                    return Ok(TraceEvent::End(Termination::Faulted(fault)));
                }
                StopReason::BreakpointHit(ids) if side == self.side => {
                    return Ok(TraceEvent::Hit(self.create_hit(ids, thread, &frame)));
                }
                _ => self.signal_count += 1,
            }
            if self.signal_count > MAX_SIGNAL_COUNT {
                return Err(SessionError::TimedOut);
            }
        }
    }

    fn create_hit(
        &mut self,
        ids: Vec<BreakpointId>,
        thread: ExecutionContext,
        frame: &Frame,
    ) -> Hit {
        self.stop_count += 1;
        self.pc = frame.pc;
        self.monitor.record_stop();
        self.session.set_deadline(self.monitor.create_deadline());
        // On the CPU device, a lane's program counter follows the call of a yield point.
        let pc = frame.pc.wrapping_sub((self.side == TargetKind::Gpu).into());
        let address = self.load_bias.map(|load_bias| pc.wrapping_sub(load_bias));
        Hit {
            ids,
            site: self.find_line(frame).map(|line| Site { line, address }),
            is_other_thread: self.side == TargetKind::Host
                && *self.main_thread.get_or_insert(thread) != thread,
        }
    }

    /// Returns the line of `frame`, if that line is in an audited file.
    fn find_line(&mut self, frame: &Frame) -> Option<LineId> {
        let source = frame.source.as_ref()?;
        if !self.file_indices.contains_key(&source.file) {
            let file_index = self.sources.paths.iter().position(|path| {
                let line = SourceLine {
                    file: path.clone(),
                    line: source.line,
                };
                self.source_map.is_frame_at_line(frame, &line)
            });
            self.file_indices.insert(source.file.clone(), file_index);
        }
        Some(LineId {
            file_index: self.file_indices[&source.file]?,
            number: source.line,
        })
    }

    /// Moves the focus to `focus`, unless `focus` is the host thread that stopped.
    pub fn move_focus(&mut self, focus: Focus) -> Result<()> {
        match focus {
            Focus::Host => Ok(()),
            _ => self.session.focus(focus),
        }
    }

    /// Returns the frames of the focused thread or lane that are in audited files.
    pub fn read_backtrace(&mut self) -> Result<Vec<CallFrame>> {
        let mut frames = Vec::new();
        for frame in self.session.backtrace()? {
            if let Some(line) = self.find_line(&frame) {
                let function = get_base_name(frame.function.as_deref().unwrap_or_default());
                frames.push(CallFrame { function, line });
            }
        }
        Ok(frames)
    }

    /// Reads the variables of the focused thread or lane.
    pub fn read_variables(&mut self, request: VariableRequest<'_>) -> Result<Vec<Variable>> {
        let type_cache = self.type_caches.entry(self.pc).or_default();
        self.session.read_variables(request, type_cache)
    }
}
