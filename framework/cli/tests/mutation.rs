//! Mutation test: changing an expected value in the bundled suite must fail the test at the changed
//! line. A deterministic sample runs by default; `MUTANTS=all` runs every mutant.

use std::fs;
use std::path::Path;

use dbgtest_core::environment::Environment;
use dbgtest_core::event::Verdict;
use dbgtest_test_macros::requires_tools;
use regex::{Captures, Regex};
use walkdir::WalkDir;

use crate::project::Project;

const SAMPLE_SIZE: usize = 40;

/// Pairs of a statement pattern and a replacement that falsifies the statement. The first matching
/// pattern applies.
const MUTATION_RULES: &[(&str, &str)] = &[
    (r"^(expect backtrace == \[(?:\.\.\., )?[\w:]+)", "${1}_not"),
    (r"^(expect reply lacks )/.*/", "${1}/./"),
    (
        r"^((?:expect \w+ matches|send .* fails with|wait for reply) /\^?)",
        "${1}not there",
    ),
    (r"^(expect .* != [A-Z]\w*)$", "${1}Not"),
    (r"^(expect .*[!=]= \{kind: )", "${1}Not"),
    (r"^(expect \w+)( > .* or optimized out)", "${1}_not$2"),
    (r"^(expect waves stopped >= )", "${1}1000 + "),
    (r"^(wait for exit ).*", "${1}99"),
    (r"^(expect .*) is refused", "$1 == 12345"),
    (r"^(expect .*) is optimized out", "$1 == 12345"),
    (r"^expect no ", "expect "),
    (
        r"^expect gpu target arch == .*",
        "expect gpu target arch == \"other\"",
    ),
    (r"^(expect .* has parameters \[\w+)", "${1}_not"),
    (
        r"^(expect variable \w+)( in \w+ has coverage)",
        "${1}_not$2",
    ),
    (r"^(expect .* has space )\w+", "${1}private"),
    (r"^(expect .* points to address class )\w+", "${1}99"),
    (
        r"^(expect variable \w+)( in \w+ has a location)",
        "${1}_not$2",
    ),
    (r"^expect (gpu target$|kernel|code|section)", "expect no $1"),
    (r"^(expect .*) > ", "$1 < "),
    (r#"^(expect .*)"$"#, "${1}!\""),
    (r"^(expect .*== )true$", "${1}false"),
    (r"^(expect .*== )null$", "${1}8"),
    (r"^(expect .*== )'.'$", "${1}'!'"),
    (r"^(expect .*== [A-Z]\w*)$", "${1}Not"),
    (
        r"^((?:expect .*==|step out returning) [\[{][^$\d]*)",
        "${1}1 + ",
    ),
    (r"^(expect .*== |step out returning )", "${1}1 + "),
    (r"^(expect type \w+ has size \d+)", "${1}0"),
    (r"^((?:run|continue|step \w+) to exit ).*", "${1}99"),
    (
        r"^((?:run|continue|step|open core) .*signal ).*",
        "${1}SIGUSR1",
    ),
    (
        r"^((?:run|continue|step|open core) .*gpu fault ).*",
        "${1}arithmetic",
    ),
    (r"^(step into \w+)", "${1}_not"),
    (r"^(for (?:each|\d+ sampled) of \d+)", "${1}0"),
];

struct Mutant {
    /// The path of the test file, relative to the suite directory.
    file: String,
    test: Option<String>,
    line: usize,
    /// Whether the statement is in an `on` block, which restricts the debuggers or devices.
    is_conditional: bool,
    /// Whether the original statement is a negative assertion. The mutated statement may be
    /// unsatisfiable and rejected before the run.
    is_negative_assertion: bool,
    text: String,
}

fn generate_mutants(file: &str, text: &str) -> Vec<Mutant> {
    let rules: Vec<_> = MUTATION_RULES
        .iter()
        .map(|(pattern, replacement)| (Regex::new(pattern).unwrap(), *replacement))
        .collect();
    let label_statement = Regex::new(r"^(expect at|step over to) @(\w+)$").unwrap();
    let labels: Vec<_> = Regex::new(r"(?m)// @(\w+)$")
        .unwrap()
        .captures_iter(text)
        .map(|label| label[1].to_owned())
        .collect();
    let lines: Vec<_> = text.lines().collect();
    let mut mutants = Vec::new();
    let mut test = None;
    let mut on_indent = None;
    for (index, line) in lines
        .iter()
        .enumerate()
        .filter(|(_, line)| line.starts_with("// ") || file.ends_with(".dbgtest"))
    {
        let statement = line.trim_start_matches(['/', ' ']);
        let indent = line.len() - statement.len();
        if on_indent.is_some_and(|block_indent| indent <= block_indent) {
            on_indent = None;
        }
        if on_indent.is_none() && statement.starts_with("on ") {
            on_indent = Some(indent);
        }
        if let Some(name) = statement.strip_prefix("test ") {
            test = Some(name.trim_end_matches(':').to_owned());
        }
        let replace_label = |captures: &Captures<'_>| {
            format!(
                "{} @{}",
                &captures[1],
                labels.iter().find(|label| **label != captures[2]).unwrap()
            )
        };
        let replacement = match rules
            .iter()
            .find(|(pattern, _)| pattern.is_match(statement))
        {
            Some((pattern, replacement)) => pattern.replace(statement, *replacement),
            None => label_statement.replace(statement, replace_label),
        };
        if replacement == statement {
            // The tests of the DWARF verifier cover `expect dwarf is valid` by corrupting binaries.
            assert!(
                !statement.starts_with("expect ") || statement == "expect dwarf is valid",
                "MUTATION_RULES has no rule for `{statement}`"
            );
            continue;
        }
        let mutated_line = format!("{}{replacement}", &line[..indent]);
        let text = [
            &lines[..index],
            &[mutated_line.as_str()],
            &lines[index + 1..],
            &[""],
        ]
        .concat()
        .join("\n");
        mutants.push(Mutant {
            file: file.into(),
            test: test.clone(),
            line: index + 1,
            is_conditional: on_indent.is_some(),
            is_negative_assertion: statement.contains(" is refused")
                || statement == "expect no gpu target",
            text,
        });
    }
    mutants
}

#[requires_tools("c++", "gdb", "lldb", "hipcc", "nvcc")]
#[test]
fn mutated_expectation_fails_at_mutated_line() {
    let project = Project::new();
    let suite = Path::new(env!("CARGO_MANIFEST_DIR")).join("gpu-tests");
    let mut mutants = Vec::new();
    for entry in WalkDir::new(&suite)
        .into_iter()
        .map(Result::unwrap)
        .filter(|entry| entry.file_type().is_file())
    {
        let name = entry.path().strip_prefix(&suite).unwrap().to_str().unwrap();
        let text = fs::read_to_string(entry.path()).unwrap();
        project.write_file(&format!("gpu-tests/{name}"), &text);
        // Skip the tests that require GPU hardware.
        if !text.contains("requires gpu.") {
            mutants.extend(generate_mutants(name, &text));
        }
    }
    assert!(
        mutants.len() > 250,
        "only {} expectations were found",
        mutants.len()
    );
    mutants.sort_by_cached_key(|mutant| {
        *blake3::hash(format!("{} {}", mutant.file, mutant.line).as_bytes()).as_bytes()
    });
    if Environment::from_current_process()
        .get("MUTANTS")
        .is_none_or(|value| value != "all")
    {
        mutants.truncate(SAMPLE_SIZE);
    }

    let mut filter_patterns = Vec::new();
    for mutant in &mut mutants {
        let (stem, extension) = mutant.file.rsplit_once('.').unwrap();
        mutant.file = format!("{stem}-{}.{extension}", mutant.line);
        project.write_file(&format!("gpu-tests/{}", mutant.file), &mutant.text);
        let test = match &mutant.test {
            Some(name) => format!("::{name}"),
            None => String::new(),
        };
        // Select one language variant, and exclude the device code case, which is not mutated.
        filter_patterns.push(format!(
            r"^{}($|{test}(\{{(hip|[A-Z]+=[0-9]+)\}})? \[)",
            regex::escape(&mutant.file)
        ));
    }
    let run = project
        .run_dbgtest(&[
            "-q",
            "--timeout",
            "5m",
            "--filter",
            &filter_patterns.join("|"),
        ])
        .assert_exit_status(1);

    let mut survivors = Vec::new();
    for mutant in &mutants {
        let cases: Vec<_> = run
            .cases
            .iter()
            .filter(|case| case.test == mutant.file && case.verdict != Verdict::Skip)
            .collect();
        let killing_cases = cases.iter().filter(|case| {
            let failed = match case.verdict {
                Verdict::Fail => true,
                Verdict::Error => mutant.is_negative_assertion,
                _ => false,
            };
            failed
                && case
                    .location
                    .as_ref()
                    .is_some_and(|location| location.line as usize == mutant.line)
        });
        let required_count = if mutant.is_conditional {
            1
        } else {
            cases.len().max(1)
        };
        let outcomes: Vec<_> = cases
            .iter()
            .map(|case| (&case.name, case.verdict, &case.message))
            .collect();
        if killing_cases.count() < required_count {
            let statement = mutant.text.lines().nth(mutant.line - 1).unwrap();
            survivors.push(format!("{statement}: {outcomes:?}"));
        }
    }
    assert_eq!(survivors.join("\n"), "");
}
