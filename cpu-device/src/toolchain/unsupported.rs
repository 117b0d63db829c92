//! Detects features that the CPU device does not support, for which a compiler would only report an
//! undeclared identifier.

use std::collections::HashSet;
use std::sync::LazyLock;

use dbgtest_core::toolchain::UNSUPPORTED_PREFIX;
use regex::bytes::{Regex, RegexSet};

use super::rewrite::RegisterRead;
use super::tokens::{Token, Tokens};

/// The first token of an unsupported header. The header's name follows as a string literal.
pub(super) const HEADER_MARKER: &str = "__dbgtest_unsupported_header";

/// The pattern of the vendors' names for each unsupported feature. `API` matches the prefix of any
/// runtime or driver name. No pattern may match a misspelling of a supported name, which is a
/// compile error on a GPU too.
const UNSUPPORTED_FEATURES: &[(&str, &str)] = &[
    ("API(Ipc|Mem(Pool)?(Export|Import))", "interprocess sharing"),
    (
        "API(Graphics|GL|EGL|(Import|Destroy|Signal|Wait)?External)",
        "graphics interoperability",
    ),
    (
        "API(Malloc|Free|Get)?Mipmapped|tex(1D|2D|3D|Cubemap)(Layered)?(Lod|Grad)$",
        "mipmaps",
    ),
    (
        "API(Bind|Unbind)Texture|APITexRef|tex2Dgather$|surfCubemap",
        "this texture function",
    ),
    (
        "API(GreenCtx|ExecutionCtx|Dev(Sm)?Resource|DeviceGetDevResource)",
        "execution contexts",
    ),
    (
        "API(Link[A-Z]|Library[A-Z])|(hip|nv)rtc[A-Z]",
        "run-time compilation and linking",
    ),
    (
        "API(Graph(AddMem(Alloc|Free)Node|AddNode$|Conditional|DebugDot|(Retain|Release)User)|UserObject|StreamUpdateCapture|StreamBeginCaptureToGraph)|cuGraph[A-Z]",
        "this graph function",
    ),
    (
        "API(LaunchKernelEx|LaunchConfig_t|LaunchAttribute|LaunchCooperativeKernelMultiDevice)|hipExt[A-Z]",
        "extended launches",
    ),
    ("APIStream(Wait|Write)Value", "stream memory operations"),
    ("(__cluster_dims__|this_cluster)$", "thread block clusters"),
    (
        "__builtin_amdgcn_|__nvvm_|__ockl_|__ocml_",
        "this GPU-specific built-in function",
    ),
];

/// Returns the reason to skip a case whose source uses `feature` at `token`.
pub(super) fn format_unsupported_feature(token: &Token<'_>, feature: &str) -> String {
    let file = String::from_utf8_lossy(token.file);
    let line = token.line;
    format!("{UNSUPPORTED_PREFIX}{file}:{line}: the CPU device does not support {feature}")
}

fn compile_regex(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is a valid constant")
}

static FEATURE_NAMES: LazyLock<RegexSet> = LazyLock::new(|| {
    let patterns = UNSUPPORTED_FEATURES
        .iter()
        .map(|(pattern, _)| format!("(?-u)^({})", pattern.replace("API", "(hip|cuda|cu|CU)")));
    RegexSet::new(patterns).expect("the patterns are valid constants")
});

/// Matches a string literal that starts with an AMDGPU or PTX instruction, or names an AMDGPU
/// assembler symbol.
static GPU_INSTRUCTION: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        r#"(?-u)(^"|\\n|;)(\\t|[\s{]|\w+:|@!?%?\w+)*((s|v|ds|flat|global|buffer|scratch)_\w+\b([^:]|$)|[a-z]\w*\.[a-z]|\.reg|(trap|brkpt|exit)\b)|\.amdgcn"#,
    )
});

/// Matches the line marker that returns to an including file.
static RETURN_MARKER: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r#"(?m-u)^# (\d+) "(.*)" 2"#));

/// Fails at the first construct in `tokens`, the tokens of `source`, that only a vendor's toolchain
/// supports.
pub(super) fn check_features(source: &[u8], tokens: &Tokens<'_>) -> Result<(), String> {
    let mut candidates = Vec::new();
    let mut declared_names = HashSet::new();
    for (index, token) in tokens.0.iter().enumerate() {
        if token.text == HEADER_MARKER.as_bytes() {
            let name = String::from_utf8_lossy(tokens.text(index + 1)).replace('"', "`");
            let directive = locate_include(source, token).unwrap_or(*token);
            return Err(format_unsupported_feature(
                &directive,
                &format!("the header {name}"),
            ));
        }
        if token.in_system_header {
            if token.text.starts_with(b"__builtin_amdgcn_") {
                declared_names.insert(token.text);
            }
        } else if is_gpu_assembly(tokens, index) && RegisterRead::parse(tokens, index).is_none() {
            return Err(format_unsupported_feature(token, "inline GPU assembly"));
        } else if token.text == b"address_space" && tokens.text_before(index, 3) == b"__attribute__"
        {
            return Err(format_unsupported_feature(
                token,
                "the attribute `address_space`",
            ));
        } else if let Some(feature) = find_feature(token.text) {
            // A program may declare a matching name, such as `cudaGraphicsHelper`. Ambiguous names
            // are left to the compiler.
            if !token.text.starts_with(b"__") && may_declare(tokens, index) {
                declared_names.insert(token.text);
            }
            candidates.push((token, feature));
        }
    }
    candidates.retain(|(token, _)| !declared_names.contains(token.text));
    let Some((token, feature)) = candidates.first() else {
        return Ok(());
    };
    let name = String::from_utf8_lossy(token.text);
    Err(format_unsupported_feature(
        token,
        &format!("{feature} (`{name}`)"),
    ))
}

/// Returns the unsupported feature that the identifier `name` belongs to.
fn find_feature(name: &[u8]) -> Option<&'static str> {
    let has_vendor_prefix = ["hip", "cu", "CU", "nv", "tex", "surf", "this_", "__"]
        .iter()
        .any(|prefix| name.starts_with(prefix.as_bytes()));
    if !has_vendor_prefix {
        return None;
    }
    let index = FEATURE_NAMES.matches(name).into_iter().next()?;
    Some(UNSUPPORTED_FEATURES[index].1)
}

/// Returns whether the token at `index` starts an `asm` statement with a GPU instruction.
fn is_gpu_assembly(tokens: &Tokens<'_>, index: usize) -> bool {
    let Some(first_index) = tokens.find_assembly_template(index) else {
        return false;
    };
    (first_index..)
        .map(|index| tokens.text(index))
        .take_while(|text| text.starts_with(b"\""))
        .any(|text| GPU_INSTRUCTION.is_match(text))
}

/// Returns `token` with the location of the `#include` directive of the token's file.
fn locate_include<'a>(source: &'a [u8], token: &Token<'a>) -> Option<Token<'a>> {
    let captures = RETURN_MARKER.captures(&source[token.start..])?;
    let next_line: u32 = str::from_utf8(&captures[1]).ok()?.parse().ok()?;
    Some(Token {
        file: captures.get(2)?.as_bytes(),
        line: next_line.saturating_sub(1),
        ..*token
    })
}

/// Returns whether the identifier at `index` may be the name in a declaration.
fn may_declare(tokens: &Tokens<'_>, index: usize) -> bool {
    let follows_type = match tokens.text_before(index, 1) {
        b"return" | b"else" | b"do" | b"const" | b"static" => false,
        b"*" | b"&" | b">" => true,
        _ => tokens.is_identifier(index.wrapping_sub(1)),
    };
    follows_type || matches!(tokens.text(index + 1), b";" | b"=" | b"," | b"}" | b")")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn get_error(source: &str) -> Option<String> {
        check_features(source.as_bytes(), &Tokens::tokenize(source.as_bytes())).err()
    }

    #[test]
    fn error_names_the_unsupported_feature() {
        for (source, expected) in [
            (
                "{ hipIpcMemHandle_t handle; }",
                "interprocess sharing (`hipIpcMemHandle_t`)",
            ),
            ("x = tex2DLod<float>(t, 0, 0, 1);", "mipmaps (`tex2DLod`)"),
            (
                "asm(\".globl a\\n\" \"a: s_endpgm\");",
                "inline GPU assembly",
            ),
            ("asm volatile(\"s_nop 0\");", "inline GPU assembly"),
            (
                "asm(\"mov.u32 %0, %smid;\" : \"=r\"(x));",
                "inline GPU assembly",
            ),
        ] {
            assert!(
                get_error(source)
                    .unwrap()
                    .contains(&format!("the CPU device does not support {expected}")),
                "{source}"
            );
        }
    }

    #[test]
    fn user_identifiers_and_host_assembly_are_accepted() {
        for source in [
            "void cudaGraphicsInit(int); void f() { cudaGraphicsInit(1); }",
            "return hipMallocc(&p, 1) + cudaGraphLaunchh(g, 0);",
            "typedef struct {} hipPair; hipPair p;",
            "int a, hipCount; f(hipCount * 2);",
            "asm volatile(\"nop\"); asm(\"\" ::: \"memory\"); int f() asm(\"g\");",
        ] {
            assert_eq!(get_error(source), None);
        }
    }
}
