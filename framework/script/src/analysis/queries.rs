//! Queries over the syntax tree: the features that a test names, the capabilities that a test
//! requires, and the operands of a statement.

use std::collections::{BTreeSet, HashMap};

use dbgtest_core::diagnostic::Span;
use dbgtest_core::lane::uses_built_in_variable;
use dbgtest_core::runner::Capability;
use dbgtest_core::session::CommandMode;
use dbgtest_core::stop::TargetKind;

use crate::{
    ActualOperand, AssignmentTarget, AuditSpec, Body, BreakpointSpec, Check, Condition, CoreSource,
    ExpectedStop, FocusTarget, LiveStatement, LocationSpec, MemoryRange, Placeholder, Spanned,
    Statement, StaticStatement, StepSpec, Template, TemplatePart, Test, WatchTarget, Xfail,
};

impl Test {
    /// Returns the features that the test's skip conditions, `on` blocks and `xfail`s name.
    pub fn get_feature_names(&self) -> BTreeSet<&str> {
        self.collect_conditions()
            .into_iter()
            .flat_map(Condition::get_feature_names)
            .collect()
    }

    /// Returns the distinct conditions of the test, in source order.
    pub fn collect_conditions(&self) -> Vec<&Condition> {
        let mut conditions = Vec::new();
        for skip_condition in &self.directives.skip_conditions {
            conditions.push(&skip_condition.condition);
        }
        conditions.extend(
            self.directives
                .xfails
                .iter()
                .flat_map(|xfail| &xfail.condition),
        );
        for annotations in self.body.collect_annotations() {
            conditions.extend(annotations.on_conditions);
            conditions.extend(annotations.xfails.iter().flat_map(|xfail| &xfail.condition));
        }
        conditions.sort_by_key(|condition| condition.span.start);
        conditions.dedup_by_key(|condition| condition.span.start);
        conditions
    }
}

/// The fields of a statement that do not depend on the statement's kind.
pub(super) struct Annotations<'a> {
    pub(super) references: &'a [Spanned<String>],
    on_conditions: &'a [Condition],
    xfails: &'a [Xfail],
}

impl<'a> Annotations<'a> {
    fn from_statement<K>(statement: &'a Statement<K>) -> Self {
        Self {
            references: &statement.references,
            on_conditions: &statement.on_conditions,
            xfails: &statement.xfails,
        }
    }
}

impl Body {
    /// Returns the debugger and device capabilities that the body requires, each with the span of
    /// the first statement that requires the capability.
    pub fn get_required_capabilities(&self) -> Vec<Spanned<Capability>> {
        let mut capabilities: Vec<Spanned<Capability>> = Vec::new();
        let mut focus = TargetKind::Host;
        let mut breakpoint_targets = HashMap::new();
        for statement in self.flatten_live_statements() {
            if let LiveStatement::Break { breakpoint, name } = &statement.kind {
                breakpoint_targets.insert(name.value.as_str(), breakpoint.target_kind);
            }
            focus = statement
                .kind
                .get_next_focus(&breakpoint_targets)
                .unwrap_or(focus);
            for capability in statement.collect_capabilities(focus) {
                if capabilities
                    .iter()
                    .all(|existing| existing.value != capability)
                {
                    capabilities.push(Spanned {
                        value: capability,
                        span: statement.span,
                    });
                }
            }
        }
        capabilities
    }

    /// Returns whether any statement is a check. A case with no check is skipped.
    pub fn has_check(&self) -> bool {
        match self {
            Self::Live(_) => {
                let statements = self.flatten_live_statements();
                // A comparison of `$names` tests the debugger only if a value was captured from the
                // debugger.
                let has_capture = statements
                    .iter()
                    .any(|statement| matches!(statement.kind, LiveStatement::Capture { .. }));
                statements.iter().any(|statement| {
                    statement.kind.is_check()
                        && (has_capture || !statement.kind.has_computed_operand())
                })
            }
            Self::Static(statements) => !statements.is_empty(),
            Self::RustCode => true,
        }
    }

    /// Returns whether the body sends raw commands, which can leave a debugger in a state that
    /// prevents reuse.
    pub fn sends_commands(&self) -> bool {
        self.flatten_live_statements()
            .iter()
            .any(|statement| matches!(statement.kind, LiveStatement::Send { .. }))
    }

    /// Returns the operand of each `audit` statement, in source order.
    pub fn list_audits(&self) -> Vec<&AuditSpec> {
        let mut audits = Vec::new();
        for statement in self.flatten_live_statements() {
            if let LiveStatement::Audit(audit) = &statement.kind {
                audits.push(audit);
            }
        }
        audits
    }

    /// Returns the span of the `?` of each `expect A == ?`, in source order.
    pub fn list_placeholders(&self) -> Vec<Span> {
        let mut spans = Vec::new();
        for statement in self.flatten_live_statements() {
            if let LiveStatement::Expect(Check::Placeholder(placeholder)) = &statement.kind {
                spans.push(placeholder.span);
            }
        }
        spans
    }

    /// Returns whether the body runs the program. A test that only opens core files requires no
    /// device.
    pub fn runs_program(&self) -> bool {
        for statement in self.flatten_live_statements() {
            match statement.kind {
                LiveStatement::Run(_)
                | LiveStatement::Start(_)
                | LiveStatement::LaneLoop(_)
                | LiveStatement::Audit(_) => return true,
                LiveStatement::OpenCore {
                    core: CoreSource::File(_),
                    ..
                } => return false,
                _ => {}
            }
        }
        !matches!(self, Self::Static(_))
    }

    /// Returns the annotations of every live or static statement, including nested statements.
    pub(super) fn collect_annotations(&self) -> Vec<Annotations<'_>> {
        let Self::Static(statements) = self else {
            let statements = self.flatten_live_statements().into_iter();
            return statements.map(Annotations::from_statement).collect();
        };
        let mut annotations = Vec::new();
        for statement in statements {
            annotations.push(Annotations::from_statement(statement));
            if let StaticStatement::ImageBlock(_, checks) = &statement.kind {
                annotations.extend(checks.iter().map(Annotations::from_statement));
            }
        }
        annotations
    }

    /// Returns every live statement in source order, including the statements in loop bodies.
    pub fn flatten_live_statements(&self) -> Vec<&Statement<LiveStatement>> {
        let mut flattened = Vec::new();
        if let Self::Live(statements) = self {
            append_statements(statements, &mut flattened);
        }
        flattened
    }
}

fn append_statements<'a>(
    statements: &'a [Statement<LiveStatement>],
    flattened: &mut Vec<&'a Statement<LiveStatement>>,
) {
    for statement in statements {
        flattened.push(statement);
        append_statements(statement.kind.get_body(), flattened);
    }
}

impl LiveStatement {
    pub(super) fn get_expected_stop(&self) -> Option<&ExpectedStop> {
        match self {
            Self::Run(stop)
            | Self::Continue(stop)
            | Self::Step(StepSpec::Interrupted(_, stop) | StepSpec::InstructionUntil(stop))
            | Self::OpenCore {
                cause: Some(stop), ..
            } => Some(&stop.value),
            _ => None,
        }
    }

    /// Returns the operand that a `capture` or an `expect` reads.
    pub(super) fn get_actual_operand(&self) -> Option<&Spanned<ActualOperand>> {
        match self {
            Self::Capture { operand, .. }
            | Self::Expect(
                Check::Compare {
                    actual: operand, ..
                }
                | Check::Placeholder(Placeholder {
                    actual: operand, ..
                })
                | Check::OptimizedOut(operand)
                | Check::Rejected(operand, _),
            ) => Some(operand),
            _ => None,
        }
    }

    /// Returns the `memory` range that the statement reads or writes.
    pub(super) fn get_memory_range(&self) -> Option<&MemoryRange> {
        if let Self::Set { target, .. } = self
            && let AssignmentTarget::Memory(range) = &target.value
        {
            return Some(range);
        }
        match &self.get_actual_operand()?.value {
            ActualOperand::Memory(range) => Some(range),
            _ => None,
        }
    }

    /// Returns the breakpoint that the statement sets. Returns `None` for a lane loop.
    pub(super) fn get_breakpoint_spec(&self) -> Option<&BreakpointSpec> {
        match (self, self.get_expected_stop()) {
            (Self::Break { breakpoint, .. }, _)
            | (_, Some(ExpectedStop::Breakpoint(breakpoint))) => Some(breakpoint),
            _ => None,
        }
    }

    /// Returns the location of the GPU breakpoint or lane loop.
    pub(super) fn get_gpu_location(&self) -> Option<&Spanned<LocationSpec>> {
        if let Self::LaneLoop(lane_loop) = self {
            return Some(&lane_loop.location);
        }
        match self.get_breakpoint_spec() {
            Some(breakpoint) if breakpoint.target_kind == TargetKind::Gpu => {
                Some(&breakpoint.location)
            }
            _ => None,
        }
    }

    /// Returns the program expression that the statement reads, writes or watches, with the span of
    /// the operand.
    pub(super) fn get_program_expression(&self) -> Option<(&Template, Span)> {
        match self {
            Self::Watch { target, .. } => match &target.value {
                WatchTarget::Program(expression) => Some((expression, target.span)),
                WatchTarget::Register(_) => None,
            },
            Self::Set { target, .. } => match &target.value {
                AssignmentTarget::Program(expression) => Some((expression, target.span)),
                AssignmentTarget::Memory(range) => Some((&range.address, target.span)),
                AssignmentTarget::Register(_) => None,
            },
            _ => {
                let operand = self.get_actual_operand()?;
                match &operand.value {
                    ActualOperand::Program(expression)
                    | ActualOperand::TypeOf(expression)
                    | ActualOperand::Memory(MemoryRange {
                        address: expression,
                        ..
                    }) => Some((expression, operand.span)),
                    _ => None,
                }
            }
        }
    }

    /// Returns the expression that the debugger evaluates in kernel code, if `focus` is the focused
    /// target.
    fn get_gpu_expression(&self, focus: TargetKind) -> Option<&Template> {
        match self.get_breakpoint_spec() {
            Some(breakpoint) if breakpoint.target_kind == TargetKind::Gpu => {
                breakpoint.condition.as_ref()
            }
            None if focus == TargetKind::Gpu => Some(self.get_program_expression()?.0),
            _ => None,
        }
    }

    /// Returns the target that has the focus after the statement, if the statement determines the
    /// focus.
    fn get_next_focus(&self, breakpoint_targets: &HashMap<&str, TargetKind>) -> Option<TargetKind> {
        match (self, self.get_expected_stop()) {
            (_, Some(ExpectedStop::Breakpoint(breakpoint))) => Some(breakpoint.target_kind),
            (_, Some(ExpectedStop::NamedBreakpoint(name))) => {
                breakpoint_targets.get(name.value.as_str()).copied()
            }
            (Self::Focus(FocusTarget::Host | FocusTarget::Process(_)), _)
            | (_, Some(ExpectedStop::Signal(_) | ExpectedStop::GpuTarget)) => {
                Some(TargetKind::Host)
            }
            (Self::Focus(_) | Self::LaneLoop(_) | Self::WaveLoop(_), _)
            | (_, Some(ExpectedStop::Fault(_))) => Some(TargetKind::Gpu),
            _ => None,
        }
    }

    /// Returns the capability for the statement's own operation, if `focus` is the focused target.
    fn get_operation_capability(&self, focus: TargetKind) -> Option<Capability> {
        if let Some(range) = self.get_memory_range() {
            return match self {
                Self::Set { .. } => range.space.map(Capability::MemoryWrite),
                _ => range.space.map(Capability::Memory),
            };
        }
        match self {
            Self::Watch { target, .. } => match target.value {
                WatchTarget::Program(_) => Some(Capability::Watchpoint(focus)),
                WatchTarget::Register(_) => Some(Capability::RegisterWatchpoint(focus)),
            },
            Self::Follow(mode) => Some(Capability::Follow(*mode)),
            Self::Send {
                mode: CommandMode::Mi,
                ..
            } => Some(Capability::MiCommand),
            _ if self.requires_wave_list() => Some(Capability::WaveList),
            Self::Start(_) => Some(Capability::Attach),
            Self::Interrupt => Some(Capability::Interrupt),
            Self::SaveCore(_) => Some(Capability::SaveCore),
            Self::OpenCore { .. } => Some(Capability::OpenCore),
            Self::Expect(Check::GpuTarget(Some(_))) => Some(Capability::TargetArch),
            Self::Set { target, .. } if matches!(target.value, AssignmentTarget::Register(_)) => {
                Some(Capability::RegisterWrite(focus))
            }
            _ => match self.get_expected_stop()? {
                ExpectedStop::Fault(fault) => Some(Capability::Fault(*fault)),
                _ => None,
            },
        }
    }

    /// Returns whether the statement lists the stopped waves or selects a lane by index.
    fn requires_wave_list(&self) -> bool {
        matches!(
            self,
            Self::WaveLoop(_) | Self::Focus(FocusTarget::LaneIndex(_))
        ) || self
            .get_actual_operand()
            .is_some_and(|operand| matches!(operand.value, ActualOperand::StoppedWaveCount))
    }

    fn has_computed_operand(&self) -> bool {
        self.get_actual_operand()
            .is_some_and(|operand| matches!(operand.value, ActualOperand::Computed(_)))
    }

    fn is_check(&self) -> bool {
        matches!(
            self,
            Self::Run(_)
                | Self::Continue(_)
                | Self::Step(_)
                | Self::Expect(_)
                | Self::LaneLoop(_)
                | Self::OpenCore { cause: Some(_), .. }
                | Self::WaveLoop(_)
                | Self::Audit(_)
                | Self::WaitForExit(_)
                | Self::WaitForReply(_)
                | Self::Send {
                    error_pattern: Some(_),
                    ..
                }
        )
    }
}

impl Statement<LiveStatement> {
    /// Returns the capabilities that the statement requires. `focus` is the focused target after
    /// the statement.
    fn collect_capabilities(&self, focus: TargetKind) -> Vec<Capability> {
        let kind = &self.kind;
        let operand = kind.get_actual_operand().map(|operand| &operand.value);
        let selects_lane = matches!(
            kind,
            LiveStatement::LaneLoop(_)
                | LiveStatement::Focus(FocusTarget::Lane { .. } | FocusTarget::FaultingLane)
                | LiveStatement::Audit(AuditSpec {
                    target_kind: TargetKind::Gpu,
                    ..
                })
        );
        let mut capabilities = Vec::new();
        if selects_lane
            || kind.get_gpu_location().is_some()
            || matches!(
                kind.get_expected_stop(),
                Some(ExpectedStop::Fault(_) | ExpectedStop::GpuTarget)
            )
            || matches!(operand, Some(ActualOperand::ActiveLaneCount))
            || kind.requires_wave_list()
            || matches!(kind, LiveStatement::Expect(Check::GpuTarget(_)))
        {
            capabilities.push(Capability::Gpu);
        }
        capabilities.extend(kind.get_operation_capability(focus));
        let is_coordinate = |reference: &Spanned<String>| {
            matches!(
                reference.value.split('.').next(),
                Some("$thread" | "$block" | "$lane")
            )
        };
        if selects_lane || self.references.iter().any(is_coordinate) {
            capabilities.push(Capability::LaneCoordinates);
        }
        let has_built_in = |part: &TemplatePart| match part {
            TemplatePart::Text(text) => uses_built_in_variable(text),
            TemplatePart::Variable(_) => false,
        };
        if let Some(expression) = kind.get_gpu_expression(focus)
            && expression.0.iter().any(has_built_in)
        {
            capabilities.push(Capability::BuiltInVariables);
        }
        capabilities
    }
}
