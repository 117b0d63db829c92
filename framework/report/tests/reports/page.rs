//! Tests `report.html` in headless Chromium.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use dbgtest_core::deadline::Deadline;
use dbgtest_core::event::{Artifacts, Verdict};
use dbgtest_core::process::Command;
use dbgtest_core::testing::require_tool;
use dbgtest_test_macros::requires_tools;
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::sample::{
    SampleRun, UNSAFE_TEXT, create_artifacts, create_case, create_case_on,
    create_failure_with_text, create_lane_failure,
};

/// Opens the HTML report of `run` in an otherwise empty directory, executes `script`, and returns
/// the script's result.
fn run_in_browser(run: &SampleRun, script: &str) -> Value {
    let chromium = require_tool("chromium");
    let output_directory = tempdir().unwrap();
    let page_directory = tempdir().unwrap();
    run.replay_events(output_directory.path());
    let page = page_directory.path().join("page.html");
    let driver_script = format!(
        "<script>{}\nreportResult(async () => {{ {script} }});</script>",
        include_str!("page_driver.js")
    );
    fs::write(
        &page,
        fs::read_to_string(output_directory.path().join("report.html")).unwrap() + &driver_script,
    )
    .unwrap();
    let mut command = Command::new(chromium);
    if page.metadata().unwrap().uid() == 0 {
        command = command.arg("--no-sandbox");
    }
    let output = command
        .args([
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-sync",
        ])
        .args([
            "--disable-background-networking",
            "--disable-component-update",
            "--host-resolver-rules=MAP * ~NOTFOUND",
        ])
        .arg(format!(
            "--user-data-dir={}",
            page_directory.path().join("profile").display()
        ))
        .args(["--virtual-time-budget=10000", "--dump-dom"])
        .arg(&page)
        .env("HOME", page_directory.path())
        .run(&Deadline::after(Duration::from_secs(180)))
        .unwrap();
    let Some((_, output_element)) = output.stdout.split_once("<output>") else {
        panic!("the page script returned no result: {}", output.stderr);
    };
    let (response, _) = output_element.split_once("</output>").unwrap();
    serde_json::from_str(response).unwrap()
}

#[requires_tools("chromium")]
#[test]
fn page_shows_omitted_statement_count() {
    let mut partial_case = create_case("a.c", Verdict::Pass);
    partial_case.omitted_statements = std::num::NonZeroUsize::new(2);
    let script = r##"await selectCase("td button"); return getTexts("#detail .metadata");"##;
    let metadata = run_in_browser(&SampleRun::new([partial_case]), script);
    assert_eq!(metadata, json!(["0.25s · 2 statements omitted by `on`"]));
}

#[requires_tools("chromium")]
#[test]
fn page_filters_cases_and_shows_failure_details() {
    let mut run = SampleRun::new([
        create_case_on("a.hip", "gdb", "cpu", Verdict::Pass),
        create_case_on("a.hip", "lldb", "cpu", Verdict::Skip),
        create_case_on("amd/lanes.hip", "gdb", "cpu", Verdict::Pass),
        create_lane_failure(),
    ]);
    run.artifacts = create_artifacts(&[
        (Artifacts::SOURCE, "1\r\n2\n3\n4\n5\n6\nseven\n8\n"),
        (Artifacts::TRANSCRIPT, "> run\n"),
    ]);
    let script = r##"
        const actual = { matrix: readMatrix(), notices: getTexts(".notice"), files: getTexts("#detail details > pre") };
        actual.failing = getTexts(".failing");
        actual.lanes = ["pass", "fail", "missing"].map((outcome) => queryAll(`.wave .lane.${outcome}`).length);
        actual.colorCount = new Set(queryAll(".wave .lane").map((lane) => getComputedStyle(lane).backgroundColor)).size;
        queryAll(".wave .lane.fail")[0].dispatchEvent(new Event("pointerenter"));
        actual.laneDescription = getTexts(".lane-description");
        await selectCase("button.skip");
        actual.selected = [location.hash, ...getTexts(".explanation")];
        actual.filtered = [["#search", "GOT 100"], ["#debugger", "lldb"], ["#device", "gfx942"]].map(([field, value]) => {
            setInput(field, value);
            const verdicts = getTexts("td button");
            setInput(field, "");
            return verdicts;
        });
        queryAll(".verdict-filter.pass")[0].click();
        actual.passes = readMatrix();
        return actual;"##;
    let actual = run_in_browser(&run, script);
    let expected = json!({
        "matrix": ["Test|gdbcpu|lldbcpu|rocgdbgfx942", "amd/lanes.hip|pass||fail", "a.hip|pass|skip|"],
        "notices": ["2 cases ran on the CPU device, which does not test a vendor's device code or GPU plugin"],
        "files": ["1\n2\n3\n4\n5\n6\nseven\n8\n", "> run\n"],
        "failing": ["seven\n"],
        "lanes": [164, 34, 2],
        "colorCount": 3,
        "laneDescription": ["block(1) wave 1 lane 0, thread(4,6): expected 164, got 100"],
        "selected": ["#a.hip%20%5Blldb%2C%20cpu%5D", "   | reason for skip\n"],
        "filtered": [["fail"], ["skip"], ["fail"]],
        "passes": ["Test|gdbcpu", "a.hip|pass", "amd/lanes.hip|pass"],
    });
    assert_eq!(actual, expected);
}

#[requires_tools("chromium")]
#[test]
fn page_escapes_program_output() {
    let mut skipped_case = create_failure_with_text(&format!("{UNSAFE_TEXT}2"));
    skipped_case.verdict = Verdict::Skip;
    let mut run = SampleRun::new([create_failure_with_text(UNSAFE_TEXT), skipped_case]);
    run.start.notes.push(UNSAFE_TEXT.into());
    run.start.platform = UNSAFE_TEXT.into();
    run.start.tools[0].tool.version = UNSAFE_TEXT.into();
    run.artifacts =
        create_artifacts(&[(Artifacts::SOURCE, UNSAFE_TEXT), (UNSAFE_TEXT, UNSAFE_TEXT)]);
    let script = r##"
        await selectCase("button.skip");
        const selected = getTexts("h2 .verdict");
        await selectCase("button.fail");
        const selectors = ["title", "h1", "h2", ".notice", "dd", "option", "th", ".explanation", ".source"];
        const isEscaped = (selector) => getTexts(selector).some((text) => text.includes("␛[2J␇␀�]]>&\"'<\/script><img"));
        return [selected, queryAll("img").length, queryAll("script").length, selectors.filter((selector) => !isEscaped(selector))];"##;
    let actual = run_in_browser(&run, script);
    assert_eq!(actual, json!([["skip"], 0, 3, []]));
}

#[requires_tools("chromium")]
#[test]
fn page_paginates_ten_thousand_cases() {
    let get_verdict = |index| {
        if index == 9999 {
            Verdict::Fail
        } else {
            Verdict::Pass
        }
    };
    let run = SampleRun::new(
        (0..10_000).map(|index| create_case(&format!("{index}.c"), get_verdict(index))),
    );
    let script = r##"
        const actual = [readMatrix().length, readMatrix()[1]];
        queryAll("#show-more")[0].click();
        actual.push(readMatrix().length);
        setInput("#search", "7777");
        return [...actual, readMatrix()[1]];"##;
    let actual = run_in_browser(&run, script);
    assert_eq!(actual, json!([201, "9999.c|fail", 401, "7777.c|pass"]));
}

#[test]
fn page_size_is_bounded_with_large_artifacts() {
    let output_directory = tempdir().unwrap();
    let mut run =
        SampleRun::new((0..300).map(|index| create_case(&format!("{index}.c"), Verdict::Fail)));
    run.artifacts = create_artifacts(&[(
        Artifacts::TRANSCRIPT,
        &("a line of the transcript\n".repeat(4000) + "final line"),
    )]);
    run.replay_events(output_directory.path());
    let page = fs::read_to_string(output_directory.path().join("report.html")).unwrap();
    assert!(page.len() < 14 << 20 && page.contains("final line"));
    assert_eq!(page.matches("/gdb-none/transcript.txt").count(), 300);
}
