//! The syntax tree of a test. Every span is a byte range in the text of the test file.

pub(crate) mod condition;
mod directives;
mod expression;
mod image;
mod live;
mod program;

use dbgtest_core::diagnostic::Span;

pub use condition::Condition;
pub use directives::{Directives, Flags, SkipCondition, SourceDirective, Xfail};
pub use expression::{ArithmeticOperator, Expression, Operator, Template, TemplatePart};
pub use image::{ImageCheck, ImageSelector, StaticStatement, VariableSpec};
pub use live::{
    ActualOperand, AssignmentTarget, AuditSpec, BreakpointSpec, Check, CoreSource, ElementType,
    ExpectedStop, FocusTarget, FramePattern, FrameSelector, LaneLoop, LiveStatement, LocationSpec,
    MemoryRange, Pattern, Placeholder, StartCondition, StepSpec, WatchTarget,
};
pub use program::{
    ArtifactDirective, FileReference, FileRole, LabelDirective, LabelPattern, ProgramDirective,
    SetupDirective,
};

/// A syntax node with the node's source range.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Spanned<T> {
    /// The syntax node.
    pub value: T,
    /// The source range of `value`.
    pub span: Span,
}

/// One test, for one combination of matrix values.
#[derive(Debug, Clone)]
pub struct Test {
    /// The name after `test`, if the file has `test` blocks.
    pub name: Option<String>,
    /// The span of the `test` line, or else of the first line of the script.
    pub span: Span,
    /// The name and value of each `matrix` parameter, in declaration order. The parser has already
    /// substituted the values.
    pub matrix: Vec<(String, String)>,
    /// The test's directives, merged with the file's directives.
    pub directives: Directives,
    /// The test's statements.
    pub body: Body,
}

/// The statements of a test.
#[derive(Debug, Clone)]
pub enum Body {
    /// Statements that control a debugger.
    Live(Vec<Statement<LiveStatement>>),
    /// Statements that check the compiler's output.
    Static(Vec<Statement<StaticStatement>>),
    /// No statements: Rust code controls the debugger.
    RustCode,
}

/// One statement, of kind `K`.
#[derive(Debug, Clone)]
pub struct Statement<K> {
    /// The operation and the operands.
    pub kind: K,
    /// The span of the line, without the comment prefix, indentation and trailing comment.
    pub span: Span,
    /// The text of the line.
    pub text: String,
    /// The `$names` and `@labels` on the line, including the sigils.
    pub references: Vec<Spanned<String>>,
    /// The conditions of the enclosing `on` blocks, outermost first. Empty after specialisation.
    pub on_conditions: Vec<Condition>,
    /// Whether `on_conditions` was non-empty before specialisation.
    pub is_in_on_block: bool,
    /// The statement's `xfail`s. Specialisation removes each `xfail` whose condition is false.
    pub xfails: Vec<Xfail>,
}
