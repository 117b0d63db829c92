//! The syntax tree of live statements, which control a debugger.

use dbgtest_core::diagnostic::Span;
use dbgtest_core::session::{AddressSpace, CommandMode, FollowMode, Step};
use dbgtest_core::stop::{Fault, TargetKind};

use super::{Expression, Operator, Spanned, Statement, Template};

/// A statement of a live test.
#[derive(Debug, Clone)]
#[expect(missing_docs, reason = "the documented syntax names the fields")]
pub enum LiveStatement {
    /// `run to STOP`.
    Run(Spanned<ExpectedStop>),
    /// `continue to STOP`.
    Continue(Spanned<ExpectedStop>),
    /// `break BREAKPOINT as NAME`.
    Break {
        breakpoint: BreakpointSpec,
        name: Spanned<String>,
    },
    /// `watch TARGET as NAME`.
    Watch {
        target: Spanned<WatchTarget>,
        name: Spanned<String>,
    },
    /// `delete NAME`.
    Delete(Spanned<String>),
    /// `step …`.
    Step(StepSpec),
    /// `focus …`.
    Focus(FocusTarget),
    /// `frame …`.
    Frame(FrameSelector),
    /// `capture NAME = OPERAND`.
    Capture {
        name: Spanned<String>,
        operand: Spanned<ActualOperand>,
    },
    /// `let NAME = VALUE`.
    Let {
        name: Spanned<String>,
        value: Spanned<Expression>,
    },
    /// `set TARGET = VALUE`.
    Set {
        target: Spanned<AssignmentTarget>,
        value: Spanned<Expression>,
    },
    /// `expect …`.
    Expect(Check),
    /// `for NAME in FROM..TO:`.
    RangeLoop {
        name: Spanned<String>,
        from: Spanned<Expression>,
        to: Spanned<Expression>,
        body: Vec<Statement<LiveStatement>>,
    },
    /// `for … lanes reaching gpu LOCATION:`.
    LaneLoop(LaneLoop),
    /// `for each stopped wave:`.
    WaveLoop(Vec<Statement<LiveStatement>>),
    /// `send [mi] "COMMAND" [in background] [fails with /FAILURE/]`.
    Send {
        command: Template,
        mode: CommandMode,
        error_pattern: Option<Pattern>,
    },
    /// `wait for reply /…/`.
    WaitForReply(Pattern),
    /// `wait for exit N`.
    WaitForExit(Spanned<Expression>),
    /// `follow parent|child|both`.
    Follow(FollowMode),
    /// `restart`.
    Restart,
    /// `start [until CONDITION]`.
    Start(Option<StartCondition>),
    /// `shell "COMMAND"`.
    Shell(Template),
    /// `attach`.
    Attach,
    /// `interrupt`.
    Interrupt,
    /// `detach`.
    Detach,
    /// `kill`.
    Kill,
    /// `save core as NAME`.
    SaveCore(Spanned<String>),
    /// `open core CORE [at CAUSE]`, where the cause is a signal or a GPU fault.
    OpenCore {
        core: CoreSource,
        cause: Option<Spanned<ExpectedStop>>,
    },
    /// `audit host|gpu FUNCTION`.
    Audit(AuditSpec),
}

impl LiveStatement {
    /// Returns the loop body, or an empty slice if the statement is not a loop.
    pub fn get_body(&self) -> &[Statement<Self>] {
        match self {
            Self::RangeLoop { body, .. }
            | Self::LaneLoop(LaneLoop { body, .. })
            | Self::WaveLoop(body) => body,
            _ => &[],
        }
    }

    /// Returns the loop body, or `None` if the statement is not a loop.
    pub(crate) fn get_body_mut(&mut self) -> Option<&mut Vec<Statement<Self>>> {
        match self {
            Self::RangeLoop { body, .. }
            | Self::LaneLoop(LaneLoop { body, .. })
            | Self::WaveLoop(body) => Some(body),
            _ => None,
        }
    }

    /// Returns the pattern whose named groups the statement binds to `$names`.
    pub fn get_binding_pattern(&self) -> Option<&Pattern> {
        match self {
            Self::Expect(Check::ReplyMatches(pattern) | Check::OutputMatches(pattern))
            | Self::WaitForReply(pattern) => Some(pattern),
            Self::Expect(Check::Rejected(_, pattern))
            | Self::Send {
                error_pattern: pattern,
                ..
            } => pattern.as_ref(),
            _ => None,
        }
    }
}

/// The operand of `audit`.
#[derive(Debug, Clone)]
pub struct AuditSpec {
    /// Whether the function is host code or GPU code.
    pub target_kind: TargetKind,
    /// The function that is audited, with its callees.
    pub function: Spanned<String>,
}

/// The event for which `start` waits.
#[derive(Debug, Clone)]
pub enum StartCondition {
    /// `output "…"`: the program writes the text.
    Output(Template),
    /// `file "PATH"`: the file exists. The path is relative to the work directory.
    File(Template),
}

/// The operand of `watch`.
#[derive(Debug, Clone)]
pub enum WatchTarget {
    /// An lvalue expression that the debugger evaluates.
    Program(Template),
    /// `register NAME`.
    Register(Template),
}

/// The stop that is expected after the program resumes.
#[derive(Debug, Clone)]
pub enum ExpectedStop {
    /// `host LOCATION` or `gpu LOCATION`.
    Breakpoint(BreakpointSpec),
    /// `exit N`.
    Exit(Spanned<Expression>),
    /// `signal SIGSEGV`.
    Signal(String),
    /// `gpu fault KIND`.
    Fault(Fault),
    /// `gpu target`: the creation of the GPU target.
    GpuTarget,
    /// A hit of a named breakpoint or watchpoint.
    NamedBreakpoint(Spanned<String>),
}

/// `host|gpu LOCATION [if "…"]`.
#[derive(Debug, Clone)]
pub struct BreakpointSpec {
    /// Whether the breakpoint is in host code or GPU code.
    pub target_kind: TargetKind,
    /// The breakpoint's location.
    pub location: Spanned<LocationSpec>,
    /// The condition, which the debugger evaluates.
    pub condition: Option<Template>,
}

/// A location in the program's source.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum LocationSpec {
    /// A label's name, without the `@`.
    Label(String),
    /// A function's name.
    Function(String),
}

/// The operand of `step`.
#[derive(Debug, Clone)]
pub enum StepSpec {
    /// `step over [to @label]`.
    Over(Option<Spanned<String>>),
    /// `step into FUNCTION`.
    Into(String),
    /// `step out [returning B]`.
    Out(Option<Spanned<Expression>>),
    /// `step instruction`.
    Instruction,
    /// `step over|out|instruction to STOP`: a step that another stop interrupts. The stop is not a
    /// location.
    Interrupted(Step, Spanned<ExpectedStop>),
    /// `step instruction until STOP`: instruction steps, until another stop interrupts a step. The
    /// stop is not a location.
    InstructionUntil(Spanned<ExpectedStop>),
}

/// The operand of `focus`.
#[derive(Debug, Clone)]
pub enum FocusTarget {
    /// `[block(…)] thread(…)`, each with one to three coordinates.
    Lane {
        /// The block coordinates, or `None` for the block of the stopped wave.
        block: Option<Vec<Spanned<Expression>>>,
        /// The thread coordinates within the block.
        thread: Vec<Spanned<Expression>>,
    },
    /// `lane N`: a lane of the focused wave, by index.
    LaneIndex(Spanned<Expression>),
    /// `process N`.
    Process(Spanned<Expression>),
    /// `faulting lane`.
    FaultingLane,
    /// `host`.
    Host,
}

/// The operand of `frame`.
#[derive(Debug, Clone)]
pub enum FrameSelector {
    /// A frame index, where 0 is the innermost frame.
    Index(Spanned<Expression>),
    /// The innermost frame of the named function.
    Function(String),
}

/// The left operand of a comparison, or the value of a `capture`.
#[derive(Debug, Clone)]
pub enum ActualOperand {
    /// An expression that the debugger evaluates.
    Program(Template),
    /// Arithmetic on `$names`, which dbgtest evaluates.
    Computed(Expression),
    /// `register NAME`.
    Register(Template),
    /// `type of A`.
    TypeOf(Template),
    /// `memory [SPACE] TYPE[N] at "EXPR"`.
    Memory(MemoryRange),
    /// `lanes here`.
    ActiveLaneCount,
    /// `hits NAME`.
    HitCount(Spanned<String>),
    /// `lanes visited`.
    LanesVisited,
    /// `waves visited`.
    WavesVisited,
    /// `waves stopped`.
    StoppedWaveCount,
}

/// `memory [SPACE] TYPE[N] at "EXPR"`.
#[derive(Debug, Clone)]
pub struct MemoryRange {
    /// The address space, or `None` for the default space of the focused target.
    pub space: Option<AddressSpace>,
    /// The type of each element.
    pub element_type: ElementType,
    /// The element count, or `None` for a single scalar.
    pub count: Option<Spanned<Expression>>,
    /// The expression for the start address.
    pub address: Template,
}

/// The element type of a `memory` operand.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ElementType {
    /// An unsigned integer, with the size in bytes.
    Unsigned(usize),
    /// A signed integer, with the size in bytes.
    Signed(usize),
    /// `f32`.
    F32,
    /// `f64`.
    F64,
}

/// The destination of `set`.
#[derive(Debug, Clone)]
pub enum AssignmentTarget {
    /// An lvalue expression that the debugger evaluates.
    Program(Template),
    /// `register NAME`.
    Register(Template),
    /// `memory [SPACE] TYPE[N] at "EXPR"`.
    Memory(MemoryRange),
}

/// The operand of `expect`.
#[derive(Debug, Clone)]
#[expect(missing_docs, reason = "the documented syntax names the fields")]
pub enum Check {
    /// `ACTUAL OPERATOR EXPECTED [within TOLERANCE] [or optimized out]`.
    Compare {
        actual: Spanned<ActualOperand>,
        operator: Operator,
        expected: Spanned<Expression>,
        tolerance: Option<Spanned<Expression>>,
        allows_optimized_out: bool,
    },
    /// `ACTUAL == ? [within TOLERANCE] [or optimized out]`.
    Placeholder(Placeholder),
    /// `A is optimized out`.
    OptimizedOut(Spanned<ActualOperand>),
    /// `A is refused [with /…/]`: the debugger must report an error.
    Rejected(Spanned<ActualOperand>, Option<Pattern>),
    /// `at @label`.
    At(Spanned<String>),
    /// `backtrace == […]`.
    Backtrace(Vec<FramePattern>),
    /// `gpu target [arch == B]`.
    GpuTarget(Option<Spanned<Expression>>),
    /// `no gpu target`.
    NoGpuTarget,
    /// `output contains "…"`.
    OutputContains(Template),
    /// `output matches /…/`.
    OutputMatches(Pattern),
    /// `reply matches /…/`.
    ReplyMatches(Pattern),
    /// `reply lacks /…/`.
    ReplyLacks(Pattern),
}

/// A comparison whose expected value `--update` fills in.
#[derive(Debug, Clone)]
pub struct Placeholder {
    /// The operand to read.
    pub actual: Spanned<ActualOperand>,
    /// The span of the `?`.
    pub span: Span,
    /// The operand of `within`.
    pub tolerance: Option<Spanned<Expression>>,
    /// Whether the check ends in `or optimized out`.
    pub allows_optimized_out: bool,
}

/// An entry of an expected backtrace.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum FramePattern {
    /// `...`: any number of frames.
    Any,
    /// `FUNCTION [at @label]`.
    Frame(String, Option<Spanned<String>>),
}

/// `/…/`: a regular expression, in which `^` and `$` match at each line.
#[derive(Debug, Clone)]
pub struct Pattern {
    /// The regular expression's text. The value of a `${name}` is matched literally.
    pub source: Template,
    /// The names of the capture groups.
    pub group_names: Vec<String>,
    /// The span of the pattern, including the slashes.
    pub span: Span,
}

/// `for each of N lanes reaching gpu LOCATION:` or `for K sampled of N lanes …`.
#[derive(Debug, Clone)]
pub struct LaneLoop {
    /// The sample size K, or `None` to visit every lane.
    pub sample_size: Option<Spanned<Expression>>,
    /// The expected number of lanes, N.
    pub lane_count: Spanned<Expression>,
    /// The location at which each lane stops.
    pub location: Spanned<LocationSpec>,
    /// The statements to execute for each lane.
    pub body: Vec<Statement<LiveStatement>>,
}

/// The core file that `open core` opens.
#[derive(Debug, Clone)]
pub enum CoreSource {
    /// The name of a core file that `save core` wrote.
    Saved(Spanned<String>),
    /// A path, relative to the directory of the test file.
    File(Spanned<Template>),
}
