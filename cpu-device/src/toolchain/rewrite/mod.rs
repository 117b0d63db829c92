//! Rewrites preprocessed HIP or CUDA to standard C++, preserving the line number of every token.

mod declarations;
mod device_scope;
mod special_registers;

use std::ops::Range;

use self::device_scope::DeviceScope;
pub(super) use self::special_registers::RegisterRead;
use super::tokens::{Tokens, join_tokens};
use super::unsupported;

/// Rewrites the translation unit `source`. The error describes the first unsupported construct.
pub(super) fn rewrite_source(source: &[u8]) -> Result<Vec<u8>, String> {
    let tokens = Tokens::tokenize(source);
    unsupported::check_features(source, &tokens)?;
    let mut rewriter = Rewriter {
        tokens: &tokens,
        source,
        edits: Vec::new(),
    };
    // Whether each enclosing pair of braces is a namespace or a linkage specification.
    let mut scopes = Vec::new();
    let mut device_scope = DeviceScope::default();
    for (index, token) in tokens.0.iter().enumerate() {
        device_scope.process_token(token.text);
        match token.text {
            b"<" if rewriter.is_triple(index, b"<")
                && tokens.text_before(index, 1) != b"operator" =>
            {
                if device_scope.is_in_device_function() {
                    let feature = "a launch from device code";
                    return Err(unsupported::format_unsupported_feature(token, feature));
                }
                rewriter.rewrite_launch(index).ok_or_else(|| {
                    token.format_error("the CPU device cannot parse this kernel launch")
                })?;
            }
            b"{" => scopes.push(rewriter.opens_namespace(index)),
            b"}" => drop(scopes.pop()),
            b"__shared__" => {
                rewriter.rewrite_shared_declaration(index, scopes.last() != Some(&false));
            }
            b"asm" | b"__asm" | b"__asm__" => drop(rewriter.rewrite_register_read(index)),
            b"__global__" => rewriter.rewrite_kernel(index),
            b"__host__" | b"__device__" | b"__constant__" => rewriter.rewrite_specifier(index),
            // The standard library uses this identifier inside attributes.
            b"__noinline__"
                if !matches!(tokens.text_before(index, 1), b"(" | b"," | b":" | b"[") =>
            {
                rewriter.replace_token(index, "__attribute__((noinline))");
            }
            _ => {}
        }
    }
    Ok(rewriter.apply_edits())
}

/// The maximum number of tokens to search for the other end of a launch or a declaration. The bound
/// keeps the running time linear.
const MAX_SEARCH_DISTANCE: usize = 4096;

struct Rewriter<'a> {
    tokens: &'a Tokens<'a>,
    source: &'a [u8],
    edits: Vec<(Range<usize>, Vec<u8>)>,
}

impl Rewriter<'_> {
    fn replace_token(&mut self, index: usize, text: impl Into<Vec<u8>>) {
        self.edits.push((self.tokens.0[index].span(), text.into()));
    }

    fn insert_after(&mut self, index: usize, text: impl Into<Vec<u8>>) {
        let end = self.tokens.0[index].span().end;
        self.edits.push((end..end, text.into()));
    }

    fn remove_tokens(&mut self, indices: Range<usize>) {
        for index in indices {
            self.replace_token(index, "");
        }
    }

    fn apply_edits(mut self) -> Vec<u8> {
        self.edits.sort_by_key(|(span, _)| (span.start, span.end));
        let mut output = Vec::with_capacity(self.source.len());
        let mut offset = 0;
        for (span, text) in &self.edits {
            // Only invalid input produces two edits of one token, and the compiler rejects the
            // result.
            if span.start >= offset {
                output.extend([&self.source[offset..span.start], text].concat());
                offset = span.end;
            }
        }
        output.extend(&self.source[offset..]);
        output
    }

    /// Returns whether `punctuator` occurs three times at `index`, without whitespace.
    fn is_triple(&self, index: usize, punctuator: &[u8]) -> bool {
        self.tokens.0.get(index).is_some_and(|token| {
            token.text == punctuator
                && self.source[token.start..].starts_with(&punctuator.repeat(3))
        })
    }

    /// Rewrites the launch whose `<<<` is at `opening_index` to the form that `launch.h` describes.
    fn rewrite_launch(&mut self, opening_index: usize) -> Option<()> {
        let first = self.find_kernel_start(opening_index)?;
        let closing_index = self.find_configuration_end(opening_index + 3)?;
        let tokens = &self.tokens.0[first..opening_index];
        let kernel = join_tokens(tokens);
        let arguments_end = self.find_closing_bracket(closing_index + 3)?;
        self.replace_token(first, " (::dbgtest::push_launch_config(");
        self.remove_tokens(first + 1..opening_index + 3);
        self.replace_token(closing_index, [b"), ", &kernel[..]].concat());
        self.replace_token(arguments_end, "))");
        self.remove_tokens(closing_index + 1..closing_index + 3);
        Some(())
    }

    /// Returns the index of the first token of the kernel expression that ends before `end`, such
    /// as `a::b<T>`, `table[i]`, `x.y`, `pick(1)` or `(*f)`.
    fn find_kernel_start(&self, end: usize) -> Option<usize> {
        let tokens = self.tokens;
        let mut start = end;
        while end - start < MAX_SEARCH_DISTANCE {
            let last = start.checked_sub(1)?;
            if matches!(tokens.text(last), b")" | b"]" | b">") {
                start = self.find_opening_bracket(last)?;
                // As in `if (x) (f)<<<`, parentheses that follow no operand begin the expression.
                if tokens.text(last) == b")" && !self.follows_operand(start) {
                    return Some(start);
                }
                continue;
            }
            if !self.is_name(last) {
                return None;
            }
            start = last - usize::from(tokens.text_before(last, 1) == b"template");
            match (tokens.text_before(start, 2), tokens.text_before(start, 1)) {
                (b":", b":") if !self.follows_operand(start - 2) => return Some(start - 2),
                (b":", b":") | (b"-", b">") => start -= 2,
                (_, b".") => start -= 1,
                _ => return Some(start),
            }
        }
        None
    }

    fn is_name(&self, index: usize) -> bool {
        let is_keyword = matches!(
            self.tokens.text(index),
            b"else" | b"do" | b"return" | b"if" | b"for" | b"while" | b"constexpr"
        );
        self.tokens.is_identifier(index) && !is_keyword
    }

    /// Returns whether the token before `index` belongs to the same expression.
    fn follows_operand(&self, index: usize) -> bool {
        let is_attribute =
            self.tokens.text_before(index, 1) == b"]" && self.tokens.text_before(index, 2) == b"]";
        self.is_name(index.wrapping_sub(1))
            || (matches!(self.tokens.text_before(index, 1), b">" | b"]") && !is_attribute)
    }

    /// Returns the index of the bracket that matches `closing_index`. Inside other brackets, `<`
    /// and `>` may be comparisons.
    fn find_opening_bracket(&self, closing_index: usize) -> Option<usize> {
        let is_angle = self.tokens.text(closing_index) == b">";
        let mut bracket_depth = 0;
        let mut angle_depth = 0;
        for index in (closing_index.saturating_sub(MAX_SEARCH_DISTANCE)..=closing_index).rev() {
            match self.tokens.text(index) {
                b")" | b"]" | b"}" => bracket_depth += 1,
                b"(" | b"[" | b"{" => bracket_depth -= 1,
                b">" if is_angle && bracket_depth == 0 => angle_depth += 1,
                b"<" if is_angle && bracket_depth == 0 => angle_depth -= 1,
                _ => {}
            }
            if bracket_depth == 0 && angle_depth == 0 {
                return Some(index);
            }
        }
        None
    }

    /// Returns the index of the bracket that matches `opening_index`.
    fn find_closing_bracket(&self, opening_index: usize) -> Option<usize> {
        let mut bracket_depth = 0;
        for index in opening_index..self.tokens.0.len() {
            match self.tokens.text(index) {
                b"(" | b"[" | b"{" => bracket_depth += 1,
                b")" | b"]" | b"}" => bracket_depth -= 1,
                _ => {}
            }
            if bracket_depth <= 0 {
                return Some(index);
            }
        }
        None
    }

    /// Returns the index of the `>>>` that ends the launch configuration at `start`.
    fn find_configuration_end(&self, start: usize) -> Option<usize> {
        let mut bracket_depth = 0;
        let mut end = None;
        // Nested templates also end in `>>>`, so use the last match before the end of the statement
        // or the next launch.
        for index in start..start + MAX_SEARCH_DISTANCE {
            match self.tokens.text(index) {
                b"(" | b"[" | b"{" => bracket_depth += 1,
                b")" | b"]" | b"}" if bracket_depth > 0 => bracket_depth -= 1,
                _ if bracket_depth > 0 => {}
                b")" | b"]" | b"}" | b";" | b"" => break,
                _ if self.is_triple(index, b"<") => break,
                _ if self.is_triple(index, b">") && self.tokens.text(index + 3) == b"(" => {
                    end = Some(index)
                }
                _ => {}
            }
        }
        end
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn rewrite_text(source: &str) -> String {
        String::from_utf8(rewrite_source(format!("# 1 \"a.hip\"\n{source}").as_bytes()).unwrap())
            .unwrap()
    }

    fn remove_whitespace(text: &str) -> String {
        text.split_whitespace().collect()
    }

    #[test]
    fn declarations_get_marks() {
        for (source, expected) in [
            (
                "void f() { __shared__ alignas(8) int a[4];",
                "alignas(8) static __attribute__((retain, aligned(256))) int a[4];",
            ),
            (
                "namespace n { static __shared__ int a;",
                "static __attribute__((section(\"dbgtest_shared\"))) int a;",
            ),
            (
                "extern __shared__ float a[][2];",
                "float (*a)[2] = (decltype(a))::dbgtest::dynamic_shared;",
            ),
            (
                "__host__ __device__ int f();",
                "__attribute__((aligned(64))) __attribute__((retain)) int f();",
            ),
            ("[=] __host__ __device__ (int) {}", "[=] (int) {}"),
        ] {
            let output = rewrite_text(source);
            assert!(
                remove_whitespace(&output).ends_with(&remove_whitespace(expected)),
                "{output}"
            );
        }
    }

    #[test]
    fn non_launch_syntax_is_unchanged() {
        let source = "operator<<<T>(); \"k<<<1,1>>>()\"; R\"x(\")\" k<<<\n)x\"; 1'000; '\"'; __attribute__((__noinline__))";
        assert!(rewrite_text(source).ends_with(source));
    }

    #[test]
    fn launch_from_device_code_is_unsupported() {
        let rewrite = |source: &str| rewrite_source(format!("# 1 \"a.cu\"\n{source}").as_bytes());
        for source in [
            "__global__ void f() { if (a) {}\n{ k<<<1, 1>>>(); } }",
            "__device__ void f(S s = {}) { g();\n[] { k<<<1, 1>>>(); }(); }",
            "void f() { g([] __device__ {\nk<<<1, 1>>>(); }); }",
        ] {
            let error = rewrite(source).unwrap_err();
            let expected = "a.cu:2: the CPU device does not support a launch from device code";
            assert!(error.ends_with(expected), "{error}");
        }
        for source in [
            "__global__ void k(); __device__ int a[] = {1}; void f() { k<<<1, 1>>>(); }",
            "__global__ void k() {} void f() { k<<<1, 1>>>(); }",
            "__device__ __host__ void f() { k<<<1, 1>>>(); }",
            "void f() { g([] __device__ {}, [] { k<<<1, 1>>>(); }); }",
        ] {
            assert!(rewrite(source).is_ok(), "{source}");
        }
    }

    #[test]
    fn truncated_launch_reports_file_and_line() {
        assert!(
            rewrite_source(b"# 7 \"a.hip\"\n\nk<<<1, 1>>;")
                .unwrap_err()
                .starts_with("a.hip:8: error:")
        );
    }

    const PREFIXES: &[&str] = &[
        "",
        "f();",
        "{",
        "if (a < b)",
        "else",
        "case 1:",
        "return",
        "for (;;)",
        "c ? g() :",
    ];
    const KERNELS: &[&str] = &[
        "k",
        "::k",
        "a::b::k",
        "k<int>",
        "k<(1 > 2), v<int>>",
        "A<T>::template k<2>",
        "table[i][j]",
        "(*f)",
        "p->q.k",
        "pick(1)",
        "a ::\n k\n<int>",
        "é",
    ];
    const CONFIGURATIONS: &[&str] = &[
        "1, 1",
        "n >> 1, dim3{1, 2}",
        "1,\n1, size<v<v<int>>>() + 0",
        "1, count<int>",
        "(a<b<c<d>>>(1)), 1",
    ];

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn launch_preserves_operands_and_line_numbers(
            prefix in select(PREFIXES), kernel in select(KERNELS),
            configuration in select(CONFIGURATIONS), separator in select(&["", " ", "\n"][..]),
        ) {
            let source = format!("{prefix} {kernel}{separator}<<<{configuration}>>>{separator}(argument);\nafter");
            let output = rewrite_text(&source);
            let tokens = Tokens::tokenize(output.as_bytes());
            let user_tokens: Vec<_> = tokens.0.iter().filter(|token| token.file == b"a.hip").collect();
            let text: Vec<u8> = user_tokens.iter().flat_map(|token| token.text).copied().collect();
            let expected = format!("{prefix} (::dbgtest::push_launch_config({configuration}), {kernel}(argument)); after");
            prop_assert_eq!(String::from_utf8(text).unwrap(), remove_whitespace(&expected));
            prop_assert_eq!(user_tokens[user_tokens.len() - 1].line as usize, source.lines().count());
        }

        #[test]
        fn arbitrary_input_does_not_panic(
            source in r#"(<<<|>>>|[<>(){}\[\];:,"'\\\n]|k|R|/\*|# 0 "|__shared__ |__global__ |__device__ |alignas|extern |hipX|asm|template ){0,24}"#,
        ) {
            let _ = rewrite_source(source.as_bytes());
        }
    }
}
