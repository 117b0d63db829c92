//! Parses the statements of a static test, which check the compiler's output.

use dbgtest_core::diagnostic::Diagnostic;
use dbgtest_core::stop::TargetKind;

use super::ParseResult;
use super::cursor::Cursor;
use super::indentation::Block;
use super::statements::{StatementKind, parse_statement_blocks};
use crate::{ImageCheck, ImageSelector, StaticStatement, VariableSpec};

/// The keywords that can follow `expect` in an `in` block.
pub(super) const IMAGE_CHECK_KEYWORDS: [&str; 7] = [
    "dwarf", "kernel", "function", "variable", "code", "type", "section",
];

/// The keywords that can follow `expect no` in an `in` block.
const NEGATABLE_KEYWORDS: [&str; 5] = ["code", "function", "kernel", "variable", "section"];

/// Returns whether `blocks` contain a static statement, which makes the test a static test.
pub(super) fn has_static_statement(blocks: &[Block<'_>]) -> bool {
    blocks.iter().any(|block| match block.get_keyword() {
        "in" => true,
        "on" => has_static_statement(&block.children),
        _ => {
            let tokens = block.line.text.split_whitespace();
            tokens.take(3).eq(["expect", "gpu", "images"])
        }
    })
}

impl StatementKind for StaticStatement {
    fn parse_statement(cursor: &mut Cursor<'_>) -> ParseResult<Self> {
        if cursor.accept_tokens("in") {
            return Ok(Self::ImageBlock(cursor.parse_image_selector()?, Vec::new()));
        }
        if !cursor.accept_tokens("expect gpu images") {
            let description = "`in host image:`, `in each gpu image:` or `expect gpu images`";
            let help = "a test is live or static, not both, and a static test's other checks must \
                 be in an `in` block";
            return Err(cursor.create_expected_error(description).with_help(help));
        }
        let Some(operator) = cursor.accept_operator() else {
            return Err(cursor.create_expected_error("a comparison, such as `== 2`"));
        };
        Ok(Self::GpuImages(operator, cursor.parse_count()?))
    }

    fn parse_body(&mut self, blocks: &[Block<'_>], diagnostics: &mut Vec<Diagnostic>) -> bool {
        let Self::ImageBlock(_, checks) = self else {
            return false;
        };
        *checks = parse_statement_blocks(blocks, diagnostics);
        true
    }
}

impl StatementKind for ImageCheck {
    fn parse_statement(cursor: &mut Cursor<'_>) -> ParseResult<Self> {
        cursor.expect_tokens("expect")?;
        let present = !cursor.accept_tokens("no");
        let keywords: &[_] = if present {
            &IMAGE_CHECK_KEYWORDS
        } else {
            &NEGATABLE_KEYWORDS
        };
        match cursor.expect_one_of(keywords)? {
            "dwarf" => {
                cursor.expect_tokens("is valid")?;
                Ok(Self::DwarfIsValid)
            }
            "kernel" => {
                let name = cursor.parse_qualified_name("a kernel's name")?;
                Ok(Self::Kernel { name, present })
            }
            "function" => cursor.parse_function_check(present),
            "variable" => cursor.parse_variable_check(present),
            "code" => {
                cursor.expect_tokens("at")?;
                Ok(Self::Code {
                    at: cursor.parse_label()?,
                    present,
                })
            }
            "type" => {
                let name = cursor.parse_qualified_name("a type's name")?;
                cursor.expect_tokens("has size")?;
                let size = cursor.parse_count()?;
                Ok(Self::TypeSize { name, size })
            }
            _ => {
                let name = cursor.parse_non_blank_string("a section's name")?;
                Ok(Self::Section { name, present })
            }
        }
    }
}

impl Cursor<'_> {
    fn parse_image_selector(&mut self) -> ParseResult<ImageSelector> {
        if self.expect_one_of(&["each", "host"])? == "host" {
            self.expect_tokens("image")?;
            return Ok(ImageSelector::All(TargetKind::Host));
        }
        self.expect_tokens("gpu image")?;
        match self.parse_optional("holding", Self::parse_label)? {
            Some(label) => Ok(ImageSelector::Containing(label)),
            None => Ok(ImageSelector::All(TargetKind::Gpu)),
        }
    }

    fn parse_function_check(&mut self, present: bool) -> ParseResult<ImageCheck> {
        let name = self.parse_qualified_name("a function's name")?;
        if !present || self.is_at_end() {
            return Ok(ImageCheck::Function { name, present });
        }
        self.expect_tokens("has parameters [")?;
        let names = self.parse_list("]", |cursor| Ok(cursor.parse_name()?.value))?;
        Ok(ImageCheck::Parameters {
            function: name,
            names,
        })
    }

    /// Parses the text after `has coverage`.
    fn parse_coverage_check(&mut self, variable: VariableSpec) -> ParseResult<ImageCheck> {
        if variable.function.is_none() {
            let message = "only a parameter or a local variable has coverage";
            let help = format!("write `variable {} in FUNCTION`", variable.name);
            return Err(Diagnostic::new(self.get_span_from(0), message).with_help(help));
        }
        self.expect_tokens(">=")?;
        let start = self.offset();
        let number = self.parse_token("a percentage", |character| {
            character.is_ascii_digit() || character == '.'
        })?;
        self.expect_tokens("%")?;
        let (integer, fraction) = number.split_once('.').unwrap_or((&number, ""));
        let message = match format!("{integer}{fraction:0<2}").parse() {
            Ok(0) => "every coverage is at least 0%, so the check could not fail",
            Ok(min_basis_points @ ..=10_000) if fraction.len() <= 2 => {
                return Ok(ImageCheck::VariableCoverage {
                    variable,
                    min_basis_points,
                });
            }
            _ => "a coverage must be at most 100%, with at most two decimal places",
        };
        Err(Diagnostic::new(self.get_span_from(start), message))
    }

    fn parse_variable_check(&mut self, present: bool) -> ParseResult<ImageCheck> {
        let name = self.parse_symbol("a variable's name")?;
        let function = self.parse_optional("in", |cursor| {
            cursor.parse_qualified_name("a function's name")
        })?;
        let variable = VariableSpec { name, function };
        if !present || self.is_at_end() {
            return Ok(ImageCheck::Variable { variable, present });
        }
        if self.expect_one_of(&["has", "points"])? == "points" {
            self.expect_tokens("to address class")?;
            let class = if self.accept_tokens("none") {
                None
            } else {
                Some(self.parse_count()?)
            };
            return Ok(ImageCheck::AddressClass { variable, class });
        }
        match self.expect_one_of(&["type", "a location", "space", "coverage"])? {
            "coverage" => self.parse_coverage_check(variable),
            "type" => {
                let name = self.parse_non_blank_string("a type's name")?;
                Ok(ImageCheck::VariableType { variable, name })
            }
            "space" => {
                let space = self.parse_address_space()?;
                Ok(ImageCheck::VariableSpace { variable, space })
            }
            _ => {
                self.expect_tokens("at")?;
                Ok(ImageCheck::VariableLocation {
                    variable,
                    at: self.parse_label()?,
                })
            }
        }
    }
}
