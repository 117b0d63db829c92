//! Parses the text of a file into tests.
//!
//! `extract` finds the script among the comments, `indentation` groups the lines into blocks, and
//! `matrix` substitutes parameter values. The remaining modules parse one statement at a time
//! through a [`Cursor`].

mod anchors;
mod condition;
mod cursor;
mod directives;
mod expect;
mod expression;
mod extract;
mod image;
mod indentation;
mod live;
mod matrix;
mod program;
mod reflow;
mod statements;
mod strings;
mod suggestions;

use std::collections::HashSet;

use dbgtest_core::diagnostic::{Diagnostic, Span};

use self::cursor::Cursor;
use self::directives::{DIRECTIVE_KEYWORDS, parse_directive_blocks};
pub use self::expression::parse_integer;
use self::extract::Script;
use self::indentation::{Block, LogicalLine, parse_blocks};
use self::live::STATEMENT_KEYWORDS;
use self::statements::parse_statement_blocks;
use crate::lexer::is_label_character;
use crate::{Body, Directives, Expression, Test, format_path_variables, sort_diagnostics};

type ParseResult<T> = Result<T, Diagnostic>;

/// Returns one test for each `test` block and matrix combination in `text`, or no tests if `text`
/// contains no script.
///
/// `comment_prefix` starts a line comment in the file. The prefix is `None` for a `.dbgtest` file,
/// whose whole text is the script.
pub fn parse_tests(text: &str, comment_prefix: Option<&str>) -> Result<Vec<Test>, Vec<Diagnostic>> {
    let script = match comment_prefix {
        None => Script::from_plain_text(text),
        Some(prefix) => match extract::extract_script(text, prefix) {
            Ok(Some(script)) => script,
            Ok(None) => return Ok(Vec::new()),
            Err(diagnostic) => return Err(vec![diagnostic]),
        },
    };
    let mut parser = FileParser {
        tests: Vec::new(),
        diagnostics: Vec::new(),
        remaining_bytes: matrix::MAX_EXPANDED_BYTES,
    };
    if let Err(diagnostic) = parser.parse_script(&script) {
        parser.diagnostics.push(diagnostic);
    }
    if comment_prefix.is_some() {
        reflow::add_reflow_help(&script.lines, &mut parser.diagnostics);
        reflow::report_hidden_checks(&script.lines, &mut parser.diagnostics);
    }
    if parser.diagnostics.is_empty() {
        Ok(parser.tests)
    } else {
        Err(sort_diagnostics(parser.diagnostics))
    }
}

/// Returns the span of the script's lines in the source `text`, or `None` if `text` has no script.
pub fn find_script_span(text: &str, comment_prefix: &str) -> Option<Span> {
    let script = extract::extract_script(text, comment_prefix).ok()??;
    Some(Span {
        start: script.start_span.start,
        end: script.lines.last()?.get_span().end,
    })
}

/// Parses a script that contains only directives, for a test whose body is Rust code.
pub fn parse_directives(text: &str) -> Result<Vec<Test>, Vec<Diagnostic>> {
    let mut tests = parse_tests(text, None)?;
    for test in &mut tests {
        let statement_span = match &test.body {
            Body::Live(statements) => statements.first().map(|statement| statement.span),
            _ => Some(test.span),
        };
        if let Some(span) = statement_span {
            return Err(vec![Diagnostic::new(
                span,
                "expected a heading, found a statement",
            )]);
        }
        test.body = Body::RustCode;
    }
    Ok(tests)
}

/// Parses a fragment of live statements with no directives, for a Rust test to execute.
pub fn parse_statements(text: &str) -> Result<Test, Diagnostic> {
    let blocks = parse_blocks(&Script::from_plain_text(text).lines)?;
    let mut diagnostics = Vec::new();
    let body = Body::Live(parse_statement_blocks(&blocks, &mut diagnostics));
    if let Some(diagnostic) = diagnostics.into_iter().next() {
        return Err(diagnostic);
    }
    if let Some(span) = body.list_placeholders().first() {
        let message = "`--update` cannot fill in a `?` in a Rust test";
        return Err(Diagnostic::new(*span, message).with_help("write the expected value"));
    }
    Ok(Test {
        name: None,
        span: Span::default(),
        matrix: Vec::new(),
        directives: Directives::default(),
        body,
    })
}

/// Parses `text` as the expected value of a comparison.
pub fn parse_expression(text: &str) -> Result<Expression, Diagnostic> {
    let line = LogicalLine::new(text, 0);
    line.validate_length()?;
    Ok(Cursor::parse_line(&line, Cursor::parse_expression)?.value)
}

/// Accumulates the tests and diagnostics of one file.
struct FileParser {
    tests: Vec<Test>,
    diagnostics: Vec<Diagnostic>,
    /// The number of bytes that matrix expansion may still produce.
    remaining_bytes: usize,
}

impl FileParser {
    /// Parses all tests in `script`. Returns an error only if parsing cannot continue.
    fn parse_script(&mut self, script: &Script<'_>) -> ParseResult<()> {
        let script_size: usize = script.lines.iter().map(|line| line.text.len() + 1).sum();
        if script_size > matrix::MAX_EXPANDED_BYTES {
            return Err(matrix::create_size_error(script.start_span));
        }
        let blocks = parse_blocks(&script.lines)?;
        if blocks.iter().all(|block| block.get_keyword() != "test") {
            return self.parse_test(None, script.start_span, &[], &blocks);
        }
        let (file_directives, test_blocks) = split_directives(&blocks);
        let mut test_names = HashSet::new();
        for block in test_blocks {
            let span = block.line.span;
            match parse_test_name(block) {
                Ok(name) if test_names.insert(name.clone()) => {
                    self.parse_test(Some(&name), span, file_directives, &block.children)?
                }
                Ok(name) => self.diagnostics.push(Diagnostic::new(
                    span,
                    format!("two tests are named `{name}`"),
                )),
                Err(diagnostic) => self.diagnostics.push(diagnostic),
            }
        }
        Ok(())
    }

    /// Adds one test for each matrix combination of `file_directives` and `test_blocks`.
    fn parse_test(
        &mut self,
        name: Option<&str>,
        span: Span,
        file_directives: &[Block<'_>],
        test_blocks: &[Block<'_>],
    ) -> ParseResult<()> {
        let all_directives = file_directives
            .iter()
            .chain(split_directives(test_blocks).0);
        let path_variables = program::collect_path_variables(all_directives.clone());
        for combination in matrix::expand_combinations(all_directives, &path_variables)? {
            let file_directives = matrix::substitute_blocks(
                file_directives,
                &combination,
                &mut self.remaining_bytes,
            )?;
            let test_blocks =
                matrix::substitute_blocks(test_blocks, &combination, &mut self.remaining_bytes)?;
            let (test_directives, actions) = split_directives(&test_blocks);
            let mut directives = Directives::default();
            for blocks in [file_directives.as_slice(), test_directives] {
                parse_directive_blocks(
                    blocks,
                    &path_variables,
                    &mut directives,
                    &mut self.diagnostics,
                );
            }
            let body = if image::has_static_statement(actions) {
                Body::Static(parse_statement_blocks(actions, &mut self.diagnostics))
            } else {
                Body::Live(parse_statement_blocks(actions, &mut self.diagnostics))
            };
            self.tests.push(Test {
                name: name.map(str::to_owned),
                span,
                matrix: combination
                    .into_iter()
                    .map(|(name, value)| (name, format_path_variables(&value)))
                    .collect(),
                directives,
                body,
            });
        }
        Ok(())
    }
}

/// Splits `blocks` after the last directive that precedes the first action. An unknown keyword does
/// not end the directives.
fn split_directives<'a>(blocks: &'a [Block<'a>]) -> (&'a [Block<'a>], &'a [Block<'a>]) {
    let mut directive_count = 0;
    for (index, block) in blocks.iter().enumerate() {
        let keyword = block.get_keyword();
        if STATEMENT_KEYWORDS.contains(&keyword) || matches!(keyword, "on" | "in" | "test") {
            break;
        }
        if DIRECTIVE_KEYWORDS.contains(&keyword) {
            directive_count = index + 1;
        }
    }
    blocks.split_at(directive_count)
}

fn parse_test_name(block: &Block<'_>) -> ParseResult<String> {
    const HELP: &str = "in a file with `test` blocks, headings come first and every \
                        action is inside a test";
    let name = Cursor::parse_line(&block.line, |cursor| {
        cursor
            .expect_tokens("test")
            .map_err(|error| error.with_help(HELP))?;
        cursor.parse_token("the test's name", |character| {
            is_label_character(character) || character == '.'
        })
    })?;
    block.require_body()?;
    Ok(name)
}
