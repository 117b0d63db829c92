//! The syntax tree of static statements, which check the compiler's output.

use dbgtest_core::session::AddressSpace;
use dbgtest_core::stop::TargetKind;

use super::{Operator, Spanned, Statement};

/// A statement of a static test.
#[derive(Debug, Clone)]
pub enum StaticStatement {
    /// `expect gpu images == N`.
    GpuImages(Operator, u64),
    /// `in IMAGES:`.
    ImageBlock(ImageSelector, Vec<Statement<ImageCheck>>),
}

/// The images that a block of checks applies to.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ImageSelector {
    /// `host image` or `each gpu image`.
    All(TargetKind),
    /// `each gpu image holding @LABEL`. The label's name excludes the `@`.
    Containing(Spanned<String>),
}

/// A check of one image. `present` is false after `no`, and `at` is a label's name without the `@`.
#[derive(Debug, Clone, PartialEq, Eq)]
#[expect(missing_docs, reason = "the documented syntax names the fields")]
pub enum ImageCheck {
    /// `expect dwarf is valid`.
    DwarfIsValid,
    /// `expect [no] kernel NAME`.
    Kernel { name: String, present: bool },
    /// `expect [no] function NAME`.
    Function { name: String, present: bool },
    /// `expect function FUNCTION has parameters [NAMES]`.
    Parameters {
        function: String,
        names: Vec<String>,
    },
    /// `expect [no] variable VARIABLE`.
    Variable {
        variable: VariableSpec,
        present: bool,
    },
    /// `expect variable VARIABLE has type "NAME"`.
    VariableType {
        variable: VariableSpec,
        name: String,
    },
    /// `expect variable VARIABLE has a location at @AT`.
    VariableLocation {
        variable: VariableSpec,
        at: Spanned<String>,
    },
    /// `expect variable VARIABLE has coverage >= N%`. `min_basis_points` is 100 times N.
    VariableCoverage {
        variable: VariableSpec,
        min_basis_points: u64,
    },
    /// `expect variable VARIABLE has space SPACE`.
    VariableSpace {
        variable: VariableSpec,
        space: AddressSpace,
    },
    /// `expect variable VARIABLE points to address class CLASS`, which may be `none`.
    AddressClass {
        variable: VariableSpec,
        class: Option<u64>,
    },
    /// `expect [no] code at @AT`.
    Code { at: Spanned<String>, present: bool },
    /// `expect type NAME has size SIZE`.
    TypeSize { name: String, size: u64 },
    /// `expect [no] section "NAME"`.
    Section { name: String, present: bool },
}

/// `NAME [in FUNCTION]`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct VariableSpec {
    /// The variable's name.
    pub name: String,
    /// The function that declares the variable, or `None` for a global variable.
    pub function: Option<String>,
}
