//! A mock session that reports a predefined sequence of stops.

use std::collections::VecDeque;
use std::path::Path;

use dbgtest_core::deadline::Deadline;
use dbgtest_core::lane::{Coordinates, Grid, Lane, Wave, WaveId};
use dbgtest_core::object_type::{IntegerType, ObjectType, RecordType};
use dbgtest_core::session::{
    AddressSpace, CommandMode, CommandResult, Focus, FollowMode, GpuTarget, ProcessState, Replay,
    Result, Selection, Session, SessionError, Step, TargetOrigin,
};
use dbgtest_core::stop::{
    BreakpointId, BreakpointLocation, ExecutionContext, Frame, SourceLine, Stop, StopReason,
    TargetId, TargetKind,
};
use dbgtest_core::value::Value;
use dbgtest_core::variable::{TypeCache, Variable, VariableRequest};

pub(super) const LAUNCH_LINE: u32 = 20;
pub(super) const STORE_LINE: u32 = 10;

/// The result of one wait, and the wave that is stopped afterwards.
pub(super) type MockStop = (Result<Stop>, Option<Wave>);

#[derive(Default)]
pub(super) struct MockSession {
    pub(super) stops: VecDeque<MockStop>,
    /// The requests that changed the session's state, in order.
    pub(super) request_log: Vec<String>,
    /// The linear indices of the lanes for which `id` evaluates to 0 instead of the index.
    pub(super) corrupted_lane_ids: Vec<u32>,
    /// The waves that are stopped in addition to the wave of the stop.
    pub(super) other_waves: Vec<Wave>,
    /// The results of `wait_for_reply`, in order.
    pub(super) asynchronous_output: VecDeque<String>,
    /// The stopped waves that `list_stopped_waves` reported last.
    listed_waves: Vec<Wave>,
    breakpoints: Vec<BreakpointId>,
    frame: Option<Frame>,
    wave: Option<Wave>,
    lane: Option<Lane>,
    state: ProcessState,
    stop_count: u64,
    selection: Option<Selection>,
}

pub(super) fn create_line(line: u32) -> SourceLine {
    SourceLine {
        file: "/suite/fill.hip".into(),
        line,
    }
}

fn create_frame(function: &str, line_number: u32) -> Frame {
    Frame::new(
        Some(function),
        Some(create_line(line_number)),
        line_number.into(),
    )
}

pub(super) fn create_stop(
    side: TargetKind,
    reason: StopReason,
    function: &str,
    line: u32,
) -> MockStop {
    (
        Ok(Stop::Paused {
            context: ExecutionContext::SelectedLane(TargetId(0)),
            side,
            reason,
            frame: create_frame(function, line),
        }),
        None,
    )
}

/// Returns a stop that hits every breakpoint that is set at the time of the stop.
pub(super) fn create_hit(side: TargetKind, line: u32) -> MockStop {
    create_stop(
        side,
        StopReason::BreakpointHit(Vec::new()),
        if side == TargetKind::Gpu {
            "ns::fill"
        } else {
            "main"
        },
        line,
    )
}

pub(super) fn create_exit(status: i32) -> MockStop {
    (Ok(Stop::Exited(TargetId(0), status)), None)
}

/// Returns one stop at `@store` for each wave of `block_count` blocks of 100 threads.
pub(super) fn create_wave_stops(block_count: u32, size: u32) -> Vec<MockStop> {
    let create_point = |x| Coordinates { x, y: 0, z: 0 };
    let create_dimensions = |x| Coordinates { x, y: 1, z: 1 };
    let create_lane = |block, x| Lane {
        block: create_point(block),
        thread: create_point(x),
        wave: x / size,
        index: x % size,
    };
    let lanes: Vec<_> = (0..block_count)
        .flat_map(|block| (0..100).map(move |x| create_lane(block, x)))
        .collect();
    let grid = Some(Grid {
        blocks: create_dimensions(block_count),
        threads: create_dimensions(100),
    });
    let waves = lanes.chunk_by(|lane, next| lane.block == next.block && lane.wave == next.wave);
    waves
        .map(|lanes| {
            (
                create_hit(TargetKind::Gpu, STORE_LINE).0,
                Some(Wave {
                    lanes: lanes.into(),
                    size,
                    grid,
                    launch_id: Some(1),
                }),
            )
        })
        .collect()
}

impl MockSession {
    pub(super) fn new(stops: impl IntoIterator<Item = MockStop>) -> Self {
        Self {
            stops: stops.into_iter().collect(),
            ..Self::default()
        }
    }

    fn log_request(&mut self, entry: String) -> Result<()> {
        self.request_log.push(entry);
        Ok(())
    }

    fn add_breakpoint(&mut self, entry: String) -> Result<BreakpointId> {
        let id = BreakpointId(self.request_log.len() as u32);
        self.breakpoints.push(id);
        self.log_request(entry)?;
        Ok(id)
    }
}

impl Session for MockSession {
    fn insert_address_breakpoint(&mut self, _: u64) -> Result<BreakpointId> {
        unreachable!("only an audit sets an address breakpoint")
    }

    fn read_variables(&mut self, _: VariableRequest, _: &mut TypeCache) -> Result<Vec<Variable>> {
        unreachable!("only an audit reads all variables")
    }

    fn get_symbol_address(&mut self, _: &str) -> Result<u64> {
        unreachable!("only an audit resolves a symbol")
    }

    fn write_below_stack_pointer(&mut self, _: &[u8]) -> Result<()> {
        unreachable!("only an audit fills the stack")
    }

    fn set_deadline(&mut self, _: Deadline) {}

    fn insert_breakpoint(
        &mut self,
        side: TargetKind,
        _: &BreakpointLocation,
        condition: Option<&str>,
    ) -> Result<BreakpointId> {
        self.add_breakpoint(format!("break {side} {condition:?}"))
    }

    fn extend_breakpoint(
        &mut self,
        _: BreakpointId,
        _: TargetKind,
        _: &BreakpointLocation,
        _: Option<&str>,
    ) -> Result<()> {
        unreachable!("the mock program has no debug info, so each file has one path")
    }

    fn watch(&mut self, expression: &str) -> Result<BreakpointId> {
        self.add_breakpoint(format!("watch {expression}"))
    }

    fn delete(&mut self, id: BreakpointId) -> Result<()> {
        self.breakpoints.retain(|existing_id| *existing_id != id);
        self.log_request("delete".into())
    }

    fn resume(&mut self) -> Result<()> {
        self.state = ProcessState::Running;
        self.log_request("resume".into())
    }

    fn wait_for_stop(&mut self) -> Result<Stop> {
        self.stop_count += 1;
        let (mut stop, wave) = self
            .stops
            .pop_front()
            .expect("the program was resumed too often");
        self.lane = wave.as_ref().map(|wave| wave.lanes[0]);
        self.wave = wave;
        self.selection = None;
        self.state = match &stop {
            Ok(Stop::Paused { side, .. }) => {
                self.selection = Some(Selection::new(*side));
                ProcessState::Stopped(*side)
            }
            Ok(_) => ProcessState::Exited,
            Err(_) => ProcessState::Running,
        };
        if let Ok(Stop::Paused { reason, frame, .. }) = &mut stop {
            self.frame = Some(frame.clone());
            if let StopReason::BreakpointHit(ids) = reason {
                ids.clone_from(&self.breakpoints);
            }
        }
        stop
    }

    fn step(&mut self, _: Step) -> Result<Stop> {
        self.wait_for_stop()
    }

    fn interrupt(&mut self) -> Result<Stop> {
        self.wait_for_stop()
    }

    fn attach(&mut self, _: u32) -> Result<Stop> {
        self.wait_for_stop()
    }

    fn detach(&mut self) -> Result<()> {
        self.state = ProcessState::Detached;
        self.log_request("detach".into())
    }

    fn kill(&mut self) -> Result<()> {
        self.state = ProcessState::Exited;
        self.log_request("kill".into())
    }

    fn save_core(&mut self, path: &Path) -> Result<()> {
        self.log_request(format!("save {}", path.display()))
    }

    fn open_core(&mut self, _: &Path) -> Result<Stop> {
        self.wait_for_stop()
    }

    fn get_gpu_target(&mut self) -> Result<Option<GpuTarget>> {
        Ok(self.wave.as_ref().map(|_| GpuTarget {
            arch: "cpu".into(),
            origin: TargetOrigin::Attached,
        }))
    }

    fn wave(&mut self) -> Result<Option<Wave>> {
        Ok(self.wave.clone())
    }

    fn focused_lane(&mut self) -> Result<Option<Lane>> {
        Ok(self.lane)
    }

    fn focus(&mut self, focus: Focus) -> Result<()> {
        let side = if focus == Focus::Host {
            TargetKind::Host
        } else {
            TargetKind::Gpu
        };
        self.selection = Some(Selection::new(side));
        self.lane = if let Focus::Lane(lane) = focus {
            Some(lane)
        } else {
            None
        };
        match self.lane {
            Some(lane) => self.log_request(lane.to_string()),
            None => self.log_request("host".into()),
        }
    }

    fn backtrace(&mut self) -> Result<Vec<Frame>> {
        Ok(self
            .frame
            .iter()
            .cloned()
            .chain([
                create_frame("middle", 5),
                create_frame("middle", 6),
                create_frame("outer", LAUNCH_LINE),
            ])
            .collect())
    }

    fn select_frame(&mut self, index: usize) -> Result<()> {
        self.selection = Some(Selection {
            frame_index: index,
            ..self.get_selection()
        });
        self.log_request(format!("frame {index}"))
    }

    fn evaluate_expression(&mut self, expression: &str) -> Result<Value> {
        let id = self.lane.map(|lane| lane.block.x * 100 + lane.thread.x);
        match (expression, id) {
            ("id", Some(id)) => Ok(Value::Int(if self.corrupted_lane_ids.contains(&id) {
                0
            } else {
                id.into()
            })),
            ("count", _) => Ok(Value::Int(4)),
            ("out", _) => Ok(Value::Pointer {
                address: 0x1000,
                text: None,
            }),
            ("unused", _) => Ok(Value::OptimizedOut),
            ("count +", _) => Err(SessionError::InvalidExpression("a syntax error".into())),
            ("fatal", _) => Err(SessionError::Crashed("gdb died of SIGABRT".into())),
            _ => Err(SessionError::Refused(format!("no symbol {expression}"))),
        }
    }

    fn get_type_name(&mut self, _: &str) -> Result<String> {
        Ok("int".into())
    }

    fn describe_type(&mut self, expression: &str) -> Result<ObjectType> {
        // `Base` has a 3-bit field `bits`, which a 5-bit field of `derived` and `*this` hides.
        let create_record = |width| {
            ObjectType::Record(RecordType {
                bit_fields: vec![("bits".into(), width)],
                has_union: false,
            })
        };
        Ok(match expression {
            "derived" | "*this" => create_record(5),
            _ if expression.starts_with("*(Base *)") => create_record(3),
            _ if expression.ends_with("bits") => ObjectType::Integer(IntegerType {
                bit_count: 32,
                is_signed: false,
            }),
            _ => ObjectType::Other,
        })
    }

    fn list_enumerators(&mut self, _: &str) -> Result<Vec<(String, i128)>> {
        Ok(Vec::new())
    }

    fn read_register(&mut self, name: &str) -> Result<Value> {
        Ok(Value::Int(name[1..].parse().unwrap()))
    }

    fn read_memory(
        &mut self,
        _: Option<AddressSpace>,
        expression: &str,
        length: usize,
    ) -> Result<Vec<u8>> {
        self.log_request(format!("read {expression}"))?;
        Ok([0x00, 0x00, 0xc0, 0xbf].into_iter().take(length).collect())
    }

    fn assign_value(&mut self, expression: &str, value: &str) -> Result<()> {
        self.log_request(format!("{expression} = {value}"))
    }

    fn set_register(&mut self, name: &str, value: &str) -> Result<()> {
        self.log_request(format!("%{name} = {value}"))
    }

    fn send_command(&mut self, command: &str, _: CommandMode) -> Result<CommandResult> {
        let stop = match command {
            "continue" => Some(self.wait_for_stop()?),
            "detach" => {
                self.detach()?;
                None
            }
            _ => None,
        };
        Ok(CommandResult {
            succeeded: command != "invalid",
            text: format!("echo {command}\n"),
            stop,
        })
    }

    fn watch_register(&mut self, _: &str) -> Result<BreakpointId> {
        self.add_breakpoint("watch register".into())
    }

    fn resume_to_gpu_target(&mut self) -> Result<Stop> {
        self.wait_for_stop()
    }

    fn detach_and_monitor_exit(&mut self) -> Result<()> {
        self.detach()
    }

    fn wait_for_exit(&mut self) -> Result<Stop> {
        self.wait_for_stop()
    }

    fn restart_program(&mut self) -> Result<()> {
        self.state = ProcessState::NotStarted;
        self.log_request("restart".into())
    }

    fn set_follow_mode(&mut self, _: FollowMode) -> Result<()> {
        self.log_request("follow".into())
    }

    fn focus_process(&mut self, _: u32) -> Result<()> {
        self.focus(Focus::Host)
    }

    fn get_stopped_process_number(&self) -> u32 {
        1
    }

    fn list_stopped_waves(&mut self) -> Result<Vec<WaveId>> {
        self.listed_waves = self.wave.iter().chain(&self.other_waves).cloned().collect();
        Ok((0..self.listed_waves.len() as u64).map(WaveId).collect())
    }

    fn focus_wave(&mut self, id: WaveId) -> Result<()> {
        let wave = self.listed_waves[id.0 as usize].clone();
        let first_lane = wave.lanes[0];
        self.wave = Some(wave);
        self.focus(Focus::Lane(first_lane))
    }

    fn focus_lane_index(&mut self, index: u32) -> Result<()> {
        let lane = self.wave.as_ref().unwrap().lanes[index as usize];
        self.focus(Focus::Lane(lane))
    }

    fn get_lane_position(&mut self) -> Result<Option<(WaveId, u32)>> {
        Ok(self.lane.map(|lane| (WaveId(0), lane.index)))
    }

    fn write_memory(&mut self, _: Option<AddressSpace>, address: &str, bytes: &[u8]) -> Result<()> {
        self.log_request(format!("write {address} {bytes:02x?}"))
    }

    fn wait_for_reply(&mut self, is_match: &dyn Fn(&str) -> bool) -> Result<CommandResult> {
        let text = self.asynchronous_output.pop_front().unwrap_or_default();
        Ok(CommandResult {
            succeeded: is_match(&text),
            text,
            stop: None,
        })
    }

    fn get_stop_text(&mut self) -> Result<String> {
        Ok(String::new())
    }

    fn has_started(&self) -> bool {
        self.frame.is_some()
    }

    fn get_stop_count(&self) -> u64 {
        self.stop_count
    }

    fn get_state(&self) -> ProcessState {
        self.state
    }

    fn get_selection(&self) -> Selection {
        self.selection.unwrap_or(Selection::new(TargetKind::Host))
    }

    fn create_replay(&self) -> Replay {
        Replay {
            shell: self.request_log.last().cloned().unwrap_or_default(),
            files: Vec::new(),
        }
    }

    fn close(self: Box<Self>, _: bool) -> Result<()> {
        Ok(())
    }
}
