//! Tokenizes preprocessor output, and tracks the source location of each token.

use std::ops::Range;

/// An identifier, number, literal or single punctuation character.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Token<'a> {
    pub text: &'a [u8],
    /// The byte offset of the token in the preprocessor output.
    pub start: usize,
    /// The file name from the preceding line marker, without the quotes.
    pub file: &'a [u8],
    pub line: u32,
    pub in_system_header: bool,
}

impl Token<'_> {
    pub fn span(&self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }

    pub fn is_identifier(&self) -> bool {
        self.text
            .first()
            .is_some_and(|first_byte| !first_byte.is_ascii_digit())
            && self.text.iter().copied().all(is_identifier_byte)
    }

    /// Formats `message` as a compiler error at the token's location.
    pub fn format_error(&self, message: &str) -> String {
        format!(
            "{}:{}: error: {message}",
            String::from_utf8_lossy(self.file),
            self.line
        )
    }
}

/// The tokens of a translation unit. An out-of-range index yields empty text, so callers need no
/// bounds checks.
pub(crate) struct Tokens<'a>(pub Vec<Token<'a>>);

impl<'a> Tokens<'a> {
    pub fn tokenize(source: &'a [u8]) -> Self {
        let mut tokens = Vec::new();
        let mut token = Token {
            text: b"",
            start: 0,
            file: b"",
            line: 1,
            in_system_header: false,
        };
        let mut at_line_start = true;
        while let Some(&first_byte) = source.get(token.start) {
            let rest = &source[token.start..];
            let is_directive = first_byte == b'#' && at_line_start;
            let length = if is_directive {
                get_line_length(rest)
            } else {
                get_token_length(rest)
            };
            token.text = &rest[..length];
            let is_comment = token.text.len() > 1 && first_byte == b'/';
            if is_directive {
                apply_line_marker(&mut token);
            } else if !first_byte.is_ascii_whitespace() && !is_comment {
                tokens.push(token);
            }
            at_line_start =
                first_byte == b'\n' || (at_line_start && first_byte.is_ascii_whitespace());
            token.line = token
                .line
                .wrapping_add(token.text.iter().filter(|&&byte| byte == b'\n').count() as u32);
            token.start += token.text.len();
        }
        Self(tokens)
    }

    pub fn text(&self, index: usize) -> &'a [u8] {
        match self.0.get(index) {
            Some(token) => token.text,
            None => b"",
        }
    }

    /// Returns the text of the token that is `distance` tokens before `index`.
    pub fn text_before(&self, index: usize, distance: usize) -> &'a [u8] {
        self.text(index.wrapping_sub(distance))
    }

    pub fn is_identifier(&self, index: usize) -> bool {
        self.0.get(index).is_some_and(Token::is_identifier)
    }

    /// Returns the index of the template's first string literal, if an `asm` statement starts at
    /// `index`.
    pub fn find_assembly_template(&self, index: usize) -> Option<usize> {
        // At most a qualifier and a parenthesis precede the template.
        matches!(self.text(index), b"asm" | b"__asm" | b"__asm__")
            .then(|| index + 2 + usize::from(self.text(index + 1) != b"("))
    }

    /// Returns whether the tokens starting at `index` equal `texts`.
    pub fn matches_sequence(&self, index: usize, texts: &[&str]) -> bool {
        texts
            .iter()
            .enumerate()
            .all(|(offset, text)| self.text(index + offset) == text.as_bytes())
    }
}

/// Joins `tokens` on one line, with one space wherever the source has whitespace.
pub(crate) fn join_tokens(tokens: &[Token<'_>]) -> Vec<u8> {
    let mut text = Vec::new();
    for (index, token) in tokens.iter().enumerate() {
        if index > 0 && tokens[index - 1].span().end != token.start {
            text.push(b' ');
        }
        text.extend(token.text);
    }
    text
}

/// Updates the location of `token` if its text is a line marker such as `# 12 "file" 3`, which
/// describes the following line.
fn apply_line_marker(token: &mut Token<'_>) {
    let mut fields = token.text.splitn(3, |&byte| byte == b' ').skip(1);
    let line = fields
        .next()
        .and_then(|number| str::from_utf8(number).ok()?.parse::<u32>().ok());
    let quoted = fields.next().and_then(|rest| rest.strip_prefix(b"\""));
    if let (Some(line), Some(quoted)) = (line, quoted) {
        let (file, flags) =
            quoted.split_at(quoted.iter().rposition(|&byte| byte == b'"').unwrap_or(0));
        *token = Token {
            file,
            line: line.wrapping_sub(1),
            in_system_header: flags.contains(&b'3'),
            ..*token
        };
    }
}

fn is_identifier_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}

fn get_line_length(text: &[u8]) -> usize {
    text.iter()
        .position(|&byte| byte == b'\n')
        .unwrap_or(text.len())
}

/// Returns the length of `text` through the first `terminator` at or after `start`.
fn get_length_through(text: &[u8], start: usize, terminator: &[u8]) -> usize {
    match text[start..]
        .windows(terminator.len())
        .position(|window| window == terminator)
    {
        Some(offset) => start + offset + terminator.len(),
        None => text.len(),
    }
}

fn get_token_length(text: &[u8]) -> usize {
    match *text {
        [b'/', b'/', ..] => get_line_length(text),
        [b'/', b'*', ..] => get_length_through(text, 2, b"*/"),
        [quote @ (b'"' | b'\''), ..] => {
            let mut end = 1;
            while let Some(&byte) = text.get(end)
                && byte != b'\n'
            {
                end += if byte == b'\\' { 2 } else { 1 };
                if byte == quote {
                    break;
                }
            }
            end.min(text.len())
        }
        [b'0'..=b'9', ..] => text
            .iter()
            .take_while(|&&byte| is_identifier_byte(byte) || matches!(byte, b'\'' | b'.'))
            .count(),
        [first_byte, ..] if is_identifier_byte(first_byte) => {
            let end = text
                .iter()
                .take_while(|&&byte| is_identifier_byte(byte))
                .count();
            if matches!(&text[..end], b"R" | b"LR" | b"uR" | b"UR" | b"u8R")
                && text.get(end) == Some(&b'"')
            {
                let delimiter = text[end + 1..]
                    .split(|&byte| byte == b'(')
                    .next()
                    .unwrap_or_default();
                return get_length_through(text, end + 1, &[b")", delimiter, b"\""].concat());
            }
            end
        }
        _ => 1,
    }
}
