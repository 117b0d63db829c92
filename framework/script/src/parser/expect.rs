//! Parses the operand of `expect` in a live test.

use dbgtest_core::diagnostic::{Diagnostic, find_similar_name};
use dbgtest_core::session::AddressSpace;

use super::ParseResult;
use super::cursor::Cursor;
use super::image::IMAGE_CHECK_KEYWORDS;
use crate::lexer::is_name_character;
use crate::{
    ActualOperand, Check, ElementType, FramePattern, MemoryRange, Operator, Placeholder, Spanned,
};

const ADDRESS_SPACES: [(&str, AddressSpace); 5] = [
    ("global", AddressSpace::Global),
    ("shared", AddressSpace::Shared),
    ("private", AddressSpace::Private),
    ("constant", AddressSpace::Constant),
    ("generic", AddressSpace::Generic),
];

const ELEMENT_TYPES: [(&str, ElementType); 10] = [
    ("u8", ElementType::Unsigned(1)),
    ("u16", ElementType::Unsigned(2)),
    ("u32", ElementType::Unsigned(4)),
    ("u64", ElementType::Unsigned(8)),
    ("i8", ElementType::Signed(1)),
    ("i16", ElementType::Signed(2)),
    ("i32", ElementType::Signed(4)),
    ("i64", ElementType::Signed(8)),
    ("f32", ElementType::F32),
    ("f64", ElementType::F64),
];

const CHECK_KEYWORDS: [&str; 10] = [
    "register",
    "type",
    "memory",
    "lanes",
    "waves",
    "hits",
    "gpu",
    "output",
    "reply",
    "backtrace",
];

impl Cursor<'_> {
    pub(super) fn parse_check(&mut self) -> ParseResult<Check> {
        if self.accept_contextual_keyword("at") {
            self.parse_label().map(Check::At)
        } else if self.accept_tokens("no gpu") {
            self.expect_tokens("target")?;
            Ok(Check::NoGpuTarget)
        } else if self.accept_contextual_keyword("gpu") {
            self.expect_tokens("target")?;
            let arch = self.parse_optional("arch", |cursor| {
                cursor.expect_tokens("==")?;
                cursor.parse_expression()
            })?;
            Ok(Check::GpuTarget(arch))
        } else if self.accept_tokens("backtrace ==") {
            self.parse_backtrace()
        } else if self.peek_until_whitespace() == "output" && self.accept_tokens("output") {
            match self
                .expect_one_of(&["contains", "matches"])
                .map_err(suggest_backticks)?
            {
                "contains" => self
                    .parse_non_empty_template("some text")
                    .map(Check::OutputContains),
                _ => self.parse_pattern().map(Check::OutputMatches),
            }
        } else if self.peek_until_whitespace() == "reply" && self.accept_tokens("reply") {
            match self
                .expect_one_of(&["matches", "lacks"])
                .map_err(suggest_backticks)?
            {
                "matches" => self.parse_pattern().map(Check::ReplyMatches),
                _ => self.parse_pattern().map(Check::ReplyLacks),
            }
        } else {
            let actual = self.parse_actual_operand()?;
            if self.accept_tokens("is") {
                self.parse_availability_check(actual)
            } else {
                self.parse_comparison(actual)
            }
        }
    }

    /// Returns whether an identifier and an operand are next, a sequence that cannot start a
    /// program expression.
    fn is_at_keyword_form(&self) -> bool {
        let mut tokens = self.get_remaining().split_whitespace();
        let Some(first) = tokens.next() else {
            return false;
        };
        let Some(second) = tokens.next() else {
            return false;
        };
        first != "sizeof"
            && first.chars().all(is_name_character)
            && second != "is"
            && (second.starts_with(is_name_character) || second.starts_with(['$', '`', '@', '"']))
    }

    /// Consumes `keyword`, unless the context shows that the token is the name of a program
    /// variable.
    pub(super) fn accept_contextual_keyword(&mut self, keyword: &str) -> bool {
        self.is_at_keyword_form() && self.accept_tokens(keyword)
    }

    /// Parses the `optimized out` or `refused` that follows `is`.
    fn parse_availability_check(&mut self, actual: Spanned<ActualOperand>) -> ParseResult<Check> {
        if !matches!(
            actual.value,
            ActualOperand::Program(_)
                | ActualOperand::Register(_)
                | ActualOperand::TypeOf(_)
                | ActualOperand::Memory(_)
        ) {
            let message = "`is refused` and `is optimized out` require an operand that is read \
                 from the program";
            return Err(Diagnostic::new(actual.span, message));
        }
        if self.expect_one_of(&["optimized", "refused"])? == "optimized" {
            self.expect_tokens("out")?;
            return Ok(Check::OptimizedOut(actual));
        }
        let error_pattern = self.parse_optional("with", Self::parse_pattern)?;
        Ok(Check::Rejected(actual, error_pattern))
    }

    fn parse_comparison(&mut self, actual: Spanned<ActualOperand>) -> ParseResult<Check> {
        let Some(operator) = self.accept_operator() else {
            let help = if self.is_at("=") {
                "did you mean `==`?"
            } else {
                "specify the expected value: `== VALUE`"
            };
            return Err(self.create_expected_error("a comparison").with_help(help));
        };
        let start = self.offset();
        if operator == Operator::Equal && self.accept_tokens("?") {
            return Ok(Check::Placeholder(Placeholder {
                span: self.get_span_from(start),
                tolerance: self.parse_optional("within", Self::parse_number)?,
                allows_optimized_out: self.parse_optimized_out_alternative(&actual)?,
                actual,
            }));
        }
        let expected = self.parse_expression()?;
        if matches!(&actual.value, ActualOperand::Computed(left) if *left == expected.value) {
            let message =
                "both operands of the comparison are the same value, so the result is constant";
            return Err(Diagnostic::new(actual.span, message)
                .with_help("put a program expression on the left"));
        }
        let tolerance = self.parse_optional("within", Self::parse_number)?;
        if let Some(tolerance) = &tolerance
            && !matches!(operator, Operator::Equal | Operator::NotEqual)
        {
            return Err(Diagnostic::new(
                tolerance.span,
                format!("`within` requires `==` or `!=`, not `{operator}`"),
            ));
        }
        if self.get_remaining().starts_with(['=', '!', '<', '>']) {
            return Err(suggest_backticks(
                self.create_expected_error("the end of the statement"),
            ));
        }
        let allows_optimized_out = self.parse_optimized_out_alternative(&actual)?;
        Ok(Check::Compare {
            actual,
            operator,
            expected,
            tolerance,
            allows_optimized_out,
        })
    }

    /// Parses an optional `or optimized out` after a comparison of `actual`, and returns whether the
    /// clause is present.
    fn parse_optimized_out_alternative(
        &mut self,
        actual: &Spanned<ActualOperand>,
    ) -> ParseResult<bool> {
        let mut tokens = self.get_remaining().split_whitespace();
        if tokens.next() != Some("or") || !tokens.any(|token| token.starts_with("optimi")) {
            return Ok(false);
        }
        self.expect_tokens("or optimized out")?;
        if !matches!(
            actual.value,
            ActualOperand::Program(_) | ActualOperand::Register(_)
        ) {
            let message = "`or optimized out` requires a program expression or a register";
            return Err(Diagnostic::new(actual.span, message));
        }
        Ok(true)
    }

    pub(super) fn parse_actual_operand(&mut self) -> ParseResult<Spanned<ActualOperand>> {
        self.parse_spanned(|cursor| {
            if cursor.accept_tokens("type of") {
                cursor.parse_program_expression().map(ActualOperand::TypeOf)
            } else if !cursor.is_at_keyword_form() {
                cursor.parse_expression_operand()
            } else if cursor.accept_tokens("register") {
                cursor
                    .parse_program_expression()
                    .map(ActualOperand::Register)
            } else if cursor.accept_tokens("memory") {
                cursor.parse_memory_range().map(ActualOperand::Memory)
            } else if cursor.accept_tokens("hits") {
                cursor.parse_name().map(ActualOperand::HitCount)
            } else if cursor.accept_tokens("waves") {
                match cursor.expect_one_of(&["stopped", "visited"])? {
                    "stopped" => Ok(ActualOperand::StoppedWaveCount),
                    _ => Ok(ActualOperand::WavesVisited),
                }
            } else if cursor.accept_tokens("lanes") {
                match cursor.expect_one_of(&["here", "visited"])? {
                    "here" => Ok(ActualOperand::ActiveLaneCount),
                    _ => Ok(ActualOperand::LanesVisited),
                }
            } else {
                Err(cursor.create_unknown_check_error())
            }
        })
    }

    fn create_unknown_check_error(&self) -> Diagnostic {
        let keyword = self.peek_token();
        let help = if keyword == "no" || IMAGE_CHECK_KEYWORDS.contains(&keyword) {
            "a debug info check must be in an `in host image:` or `in each gpu image:` block".into()
        } else if let Some(suggestion) = find_similar_name(keyword, CHECK_KEYWORDS)
            && suggestion != keyword
        {
            format!("did you mean `{suggestion}`?")
        } else {
            "write `A == B`, where A is a program expression; quote an \
             ambiguous expression with backticks"
                .into()
        };
        let text = self.get_remaining();
        let span = self.get_span(self.offset(), text.len());
        Diagnostic::new(span, format!("`{text}` is not a check")).with_help(help)
    }

    /// Parses an expression. dbgtest evaluates arithmetic on `$names`, and the debugger evaluates
    /// any other expression.
    fn parse_expression_operand(&mut self) -> ParseResult<ActualOperand> {
        let start = self.offset();
        let reference_count = self.references.len();
        let is_quoted = self.is_at("`");
        let program_expression = self.parse_program_expression()?;
        let end = self.offset();
        if is_quoted || self.references.len() == reference_count {
            return Ok(ActualOperand::Program(program_expression));
        }
        self.rewind_to(start, reference_count);
        if let Ok(expression) = self.parse_expression()
            && self.offset() == end
        {
            return Ok(ActualOperand::Computed(expression.value));
        }
        self.rewind_to(start, reference_count);
        self.parse_program_expression().map(ActualOperand::Program)
    }

    pub(super) fn parse_address_space(&mut self) -> ParseResult<AddressSpace> {
        self.parse_keyword("address space", &ADDRESS_SPACES)
    }

    /// Parses the text after `memory`.
    pub(super) fn parse_memory_range(&mut self) -> ParseResult<MemoryRange> {
        let second_token = self.get_remaining().split_whitespace().nth(1);
        let has_space = second_token.is_some_and(|token| token != "at")
            && self
                .peek_until_whitespace()
                .chars()
                .all(char::is_alphabetic);
        let space = if has_space {
            Some(self.parse_address_space()?)
        } else {
            None
        };
        let element = self.parse_keyword("type", &ELEMENT_TYPES)?;
        let count = self.parse_optional("[", |cursor| {
            let count = cursor.parse_number()?;
            cursor.expect_tokens("]")?;
            Ok(count)
        })?;
        self.expect_tokens("at")?;
        Ok(MemoryRange {
            space,
            element_type: element,
            count,
            address: self.parse_quoted_expression("an address")?,
        })
    }

    fn parse_backtrace(&mut self) -> ParseResult<Check> {
        let start = self.offset();
        self.expect_tokens("[")?;
        let frames = self.parse_list("]", Self::parse_frame_pattern)?;
        if frames.iter().all(|frame| *frame == FramePattern::Any) {
            let message =
                "the expected backtrace contains no function name, so the check could not fail";
            return Err(Diagnostic::new(self.get_span_from(start), message));
        }
        Ok(Check::Backtrace(frames))
    }

    fn parse_frame_pattern(&mut self) -> ParseResult<FramePattern> {
        if self.accept_tokens("...") {
            return Ok(FramePattern::Any);
        }
        let function = self.parse_qualified_name("a function or `...`")?;
        let label = self.parse_optional("at", Self::parse_label)?;
        Ok(FramePattern::Frame(function, label))
    }
}

fn suggest_backticks(error: Diagnostic) -> Diagnostic {
    if error.help.is_some() {
        return error;
    }
    error.with_help(
        "use backticks around an expression that starts with a keyword, or \
         contains a comparison or `<…>`",
    )
}
