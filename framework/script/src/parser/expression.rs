//! Parses literals and arithmetic expressions, with the operator precedence of C.

use std::collections::HashSet;

use dbgtest_core::diagnostic::Diagnostic;
use dbgtest_core::number::{BigInt, Decimal, Float};
use dbgtest_core::value::Value;

use super::ParseResult;
use super::cursor::Cursor;
use crate::lexer::{is_name_character, scan_escape, starts_with_digit};
use crate::{ArithmeticOperator, Expression, ScriptValue, Spanned};

/// The maximum number of operators in a statement. The limit bounds the depth of the tree, which a
/// chain such as `1 + 1 + …` increases without any bracket.
const MAX_OPERATORS: usize = 512;

/// The binary operators, from the lowest precedence to the highest.
const PRECEDENCE_LEVELS: [&[(&str, ArithmeticOperator)]; 6] = [
    &[("|", ArithmeticOperator::Or)],
    &[("^", ArithmeticOperator::Xor)],
    &[("&", ArithmeticOperator::And)],
    &[
        ("<<", ArithmeticOperator::ShiftLeft),
        (">>", ArithmeticOperator::ShiftRight),
    ],
    &[
        ("+", ArithmeticOperator::Add),
        ("-", ArithmeticOperator::Subtract),
    ],
    &[
        ("*", ArithmeticOperator::Multiply),
        ("/", ArithmeticOperator::Divide),
        ("%", ArithmeticOperator::Remainder),
    ],
];

const BUILT_IN_FUNCTIONS: [(&str, ArithmeticOperator); 3] = [
    ("min", ArithmeticOperator::Min),
    ("max", ArithmeticOperator::Max),
    ("ceil_div", ArithmeticOperator::CeilDiv),
];

/// Parses an integer of up to 128 bits: decimal, hexadecimal after `0x`, or binary after `0b`.
pub fn parse_integer(text: &str) -> Option<Value> {
    let (sign, unsigned_text) = match text.strip_prefix('-') {
        Some(suffix) => (-1, suffix),
        None => (1, text),
    };
    let (radix, digits) = match unsigned_text.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ => (10, unsigned_text),
    };
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = u128::from_str_radix(digits, radix).ok()?;
    Value::from_integer(&(BigInt::from(magnitude) * sign))
}

impl Cursor<'_> {
    /// Parses an expression of any type.
    pub(super) fn parse_expression(&mut self) -> ParseResult<Spanned<Expression>> {
        self.parse_spanned(|cursor| cursor.parse_binary(0))
    }

    /// Parses an expression that must evaluate to a number.
    pub(super) fn parse_number(&mut self) -> ParseResult<Spanned<Expression>> {
        let start = self.offset();
        let expression = self.parse_expression()?;
        self.require_numeric(&expression.value, start)?;
        Ok(expression)
    }

    /// Parses a constant expression that evaluates to a non-negative integer.
    pub(super) fn parse_count(&mut self) -> ParseResult<u64> {
        let expression = self.parse_number()?;
        if let Some(Ok(integer)) = expression.value.evaluate_constant_integer()
            && let Ok(count) = u64::try_from(integer)
        {
            return Ok(count);
        }
        Err(Diagnostic::new(
            expression.span,
            "expected a constant, non-negative integer",
        ))
    }

    /// Rejects an `expression` that cannot evaluate to a number. The error's span begins at
    /// `start`.
    fn require_numeric(&self, expression: &Expression, start: usize) -> ParseResult<()> {
        let span = self.get_span_from(start);
        match expression {
            Expression::Literal(ScriptValue::Enumerator(name)) => {
                let help = format!(
                    "dbgtest evaluates this value and cannot read program variables; \
                     write `${name}` after `capture {name} = {name}`"
                );
                Err(Diagnostic::new(span, format!("`{name}` is not a number")).with_help(help))
            }
            Expression::String(_) | Expression::List(_) | Expression::Struct(_) => {
                Err(Diagnostic::new(span, "expected a number"))
            }
            _ => Ok(()),
        }
    }

    fn count_operator(&mut self) -> ParseResult<()> {
        self.operator_count += 1;
        if self.operator_count > MAX_OPERATORS {
            let message = format!("a statement may have at most {MAX_OPERATORS} operators");
            return Err(Diagnostic::new(self.get_span_from(0), message));
        }
        Ok(())
    }

    fn create_binary(
        &mut self,
        operator: ArithmeticOperator,
        left: Expression,
        right: Expression,
        start: usize,
    ) -> ParseResult<Expression> {
        self.count_operator()?;
        self.require_numeric(&left, start)?;
        self.require_numeric(&right, start)?;
        Ok(Expression::Binary(
            operator,
            Box::new(left),
            Box::new(right),
        ))
    }

    /// Parses an expression whose operators have at least the index `precedence` in
    /// `PRECEDENCE_LEVELS`.
    fn parse_binary(&mut self, precedence: usize) -> ParseResult<Expression> {
        let Some(operators) = PRECEDENCE_LEVELS.get(precedence) else {
            return self.parse_unary();
        };
        let start = self.offset();
        let mut left = self.parse_binary(precedence + 1)?;
        while let Some((_, operator)) = operators
            .iter()
            .find(|(token, _)| self.accept_tokens(token))
        {
            let right = self.parse_binary(precedence + 1)?;
            left = self.create_binary(*operator, left, right, start)?;
        }
        Ok(left)
    }

    /// Parses `-x` as `x * -1`, and `~x` as `x ^ -1`.
    fn parse_unary(&mut self) -> ParseResult<Expression> {
        let start = self.offset();
        let (operator, is_negation) = if self.accept_tokens("-") {
            (ArithmeticOperator::Multiply, true)
        } else if self.accept_tokens("~") {
            (ArithmeticOperator::Xor, false)
        } else {
            return self.parse_postfix();
        };
        match self.parse_nested(Self::parse_unary)? {
            // Constant folding keeps a long list of negative numbers within `MAX_OPERATORS`.
            Expression::Literal(ScriptValue::Scalar(Value::Int(integer)))
                if is_negation && integer != i128::MIN =>
            {
                Ok(Expression::Literal((-integer).into()))
            }
            // A multiplication would round the decimal to a `double`.
            Expression::Literal(ScriptValue::Decimal(decimal)) if is_negation => {
                Ok(Expression::Literal(ScriptValue::Decimal(decimal.negate())))
            }
            operand => {
                self.create_binary(operator, operand, Expression::Literal((-1).into()), start)
            }
        }
    }

    fn parse_postfix(&mut self) -> ParseResult<Expression> {
        let mut base = self.parse_primary()?;
        while matches!(
            base,
            Expression::Variable(_) | Expression::Subscript(..) | Expression::List(_)
        ) {
            let key = if self.accept_tokens("[") {
                let index = self.parse_nested(Self::parse_number)?;
                self.expect_tokens("]")?;
                index.value
            } else if !self.is_at("..") && self.accept_tokens(".") {
                Expression::Literal(ScriptValue::Text(self.parse_name()?.value))
            } else {
                break;
            };
            self.count_operator()?;
            base = Expression::Subscript(Box::new(base), Box::new(key));
        }
        Ok(base)
    }

    fn parse_primary(&mut self) -> ParseResult<Expression> {
        match self.get_remaining().chars().next() {
            Some('0'..='9') => self.parse_numeric_literal().map(Expression::Literal),
            Some('\'') => self.parse_character_literal().map(Expression::Literal),
            Some('"') => self.parse_template().map(Expression::String),
            Some('$') => {
                let (name, length) =
                    self.record_variable_reference(self.offset(), self.get_remaining())?;
                self.consume_bytes(length);
                Ok(Expression::Variable(name))
            }
            _ if self.accept_tokens("(") => {
                let expression = self.parse_nested(|cursor| cursor.parse_binary(0))?;
                self.expect_tokens(")")?;
                Ok(expression)
            }
            _ if self.accept_tokens("[") => self
                .parse_list("]", |cursor| cursor.parse_binary(0))
                .map(Expression::List),
            _ if self.accept_tokens("{") => self.parse_struct_members(),
            Some(first) if is_name_character(first) => {
                if self.get_remaining()[self.peek_token().len()..].starts_with('(') {
                    self.parse_call()
                } else {
                    self.parse_named_constant().map(Expression::Literal)
                }
            }
            Some('?') => Err(self.create_expected_error("a value").with_help(
                "`--update` fills in only the whole right side of a live `expect A == ?`",
            )),
            _ => Err(self.create_expected_error("a value")),
        }
    }

    fn parse_struct_members(&mut self) -> ParseResult<Expression> {
        let parsed_members = self.parse_list("}", |cursor| {
            let name = cursor
                .parse_name()
                .map_err(|error| error.with_help("write `{x: 1, y: 2}`, or `[1, 2]`"))?;
            cursor.expect_tokens(":")?;
            Ok((name, cursor.parse_binary(0)?))
        })?;
        let mut seen_names = HashSet::new();
        let mut members = Vec::new();
        for (name, value) in parsed_members {
            if !seen_names.insert(name.value.clone()) {
                let message = format!("the member `{}` is specified twice", name.value);
                return Err(Diagnostic::new(name.span, message));
            }
            members.push((name.value, value));
        }
        Ok(Expression::Struct(members))
    }

    fn parse_call(&mut self) -> ParseResult<Expression> {
        let start = self.offset();
        let name = self.peek_token();
        let operator = self.parse_keyword("function", &BUILT_IN_FUNCTIONS)?;
        self.expect_tokens("(")?;
        let arguments = self.parse_list(")", |cursor| cursor.parse_binary(0))?;
        let Ok([left, right]) = <[_; 2]>::try_from(arguments) else {
            let message = format!("`{name}` takes two numbers");
            return Err(Diagnostic::new(self.get_span_from(start), message));
        };
        self.create_binary(operator, left, right, start)
    }

    fn parse_named_constant(&mut self) -> ParseResult<ScriptValue> {
        let symbol = self.parse_symbol("a value")?;
        Ok(match symbol.as_str() {
            "true" => true.into(),
            "false" => false.into(),
            "null" | "nullptr" | "NULL" => ScriptValue::Scalar(Value::Pointer {
                address: 0,
                text: None,
            }),
            "inf" => f64::INFINITY.into(),
            name => ScriptValue::Enumerator(name.rsplit("::").next().unwrap_or(name).into()),
        })
    }

    fn parse_numeric_literal(&mut self) -> ParseResult<ScriptValue> {
        let start = self.offset();
        let text = self.consume_bytes(get_numeric_literal_length(self.get_remaining()));
        let is_octal = text.starts_with('0') && starts_with_digit(&text[1..]);
        let number = if is_octal {
            None
        } else if is_hexadecimal(text) || !text.contains(['.', 'e', 'E']) {
            parse_integer(text).map(ScriptValue::from)
        } else if text.ends_with(char::is_alphabetic) {
            Float::parse_c_literal(text).map(|float| Value::from(float).into())
        } else {
            Decimal::parse(text).map(ScriptValue::Decimal)
        };
        number.ok_or_else(|| {
            let message = format!("`{text}` is malformed, too large or too small");
            let help =
                "write numbers such as `42`, `0xff`, `0b101`, `1.5`, `1.5f`, `1.5L` or `1e-6`";
            Diagnostic::new(self.get_span_from(start), message).with_help(help)
        })
    }

    fn parse_character_literal(&mut self) -> ParseResult<ScriptValue> {
        let start = self.offset();
        let (_, contents) = self.parse_quoted("'", "a character")?;
        let decoded = match contents.strip_prefix('\\') {
            Some(escape) => scan_escape(escape).map(|(character, length)| (character, length + 1)),
            None => contents
                .chars()
                .next()
                .map(|character| (character, character.len_utf8())),
        };
        match decoded {
            Some((character, length)) if length == contents.len() => {
                Ok(Value::Char(u32::from(character).into()).into())
            }
            _ => Err(
                Diagnostic::new(self.get_span_from(start), "expected one character")
                    .with_help("a string requires double quotes"),
            ),
        }
    }
}

fn is_hexadecimal(text: &str) -> bool {
    text.starts_with("0x") || text.starts_with("0X")
}

/// Returns the length of the numeric literal at the start of `text`, including any exponent and
/// suffix.
fn get_numeric_literal_length(text: &str) -> usize {
    for (offset, character) in text.char_indices() {
        let continues_literal = match character {
            '.' => !text[offset..].starts_with(".."),
            '+' | '-' => !is_hexadecimal(text) && text[..offset].ends_with(['e', 'E']),
            _ => is_name_character(character),
        };
        if !continues_literal {
            return offset;
        }
    }
    text.len()
}
