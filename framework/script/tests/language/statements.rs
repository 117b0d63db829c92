//! Parsing of valid statements and directives, and the diagnostics for malformed statements.

use std::time::Duration;

use dbgtest_core::features::Features;
use dbgtest_core::stop::TargetKind;
use dbgtest_script::{Body, ImageCheck, ImageSelector, StaticStatement, Test, check_conditions};

use crate::support::{
    EVERY_LIVE_STATEMENT, assert_rejected, get_statement_texts, parse_valid_script,
};

#[test]
fn every_live_statement_is_accepted() {
    let tests = parse_valid_script(EVERY_LIVE_STATEMENT);
    assert_eq!(
        tests
            .iter()
            .map(|test| test.name.as_deref().unwrap())
            .collect::<Vec<_>>(),
        ["stops", "reads", "life"]
    );
    let directives = &tests[2].directives;
    assert_eq!(directives.get_compiler_flags("hip"), ["-DNAME=a b", "-O1"]);
    assert!(directives.get_compiler_flags("cuda").is_empty());
    assert_eq!(directives.args, ["a b", "c"]);
    assert_eq!(
        directives.sources[0].options[1],
        ("signature".into(), "*fp32, 32".into())
    );
    assert_eq!(
        (directives.stdin.as_deref(), directives.timeout),
        (Some("line\n"), Some(Duration::from_secs(90)))
    );

    let get_skip_reason = |features: Features| {
        directives
            .skip_conditions
            .iter()
            .find(|directive| directive.should_skip(&features))
            .map(|directive| directive.reason.as_str())
    };
    assert_eq!(
        get_skip_reason(Features::default()),
        Some("requires gpu or device.cpu")
    );
    assert_eq!(
        get_skip_reason(
            Features::default()
                .with_feature("gpu")
                .with_version("lldb", 18)
        ),
        Some("too old # really")
    );
    assert_eq!(
        get_skip_reason(Features::default().with_feature("gpu")),
        None
    );
}

#[test]
fn static_statements_parse_and_specialise() {
    let tests = parse_valid_script(
        "expect gpu images == 2\nin each gpu image:\n  expect dwarf is valid\n  \
         expect no kernel blur\n  \
         expect function blur has parameters [out, radius]\n  \
         expect variable sum in blur has type \"float\"\n  \
         expect variable sum in blur has a location at @store\n  \
         expect variable tile in blur has space shared\n  \
         on nvcc:\n    expect no code at @launch\nin host image:\n  on nvcc:\n    \
         expect type Span has size 8\n    \
         expect section \".debug_line\"",
    );
    let Body::Static(statements) = tests[0].specialise_for(&Features::default()).body else {
        panic!("expected a static test")
    };
    let [_, gpu_block] = &statements[..] else {
        panic!("expected the empty host block to be removed")
    };
    let StaticStatement::ImageBlock(ImageSelector::All(TargetKind::Gpu), checks) = &gpu_block.kind
    else {
        panic!("expected a block for each GPU image, got {gpu_block:?}")
    };
    assert_eq!(checks.len(), 6);
    assert_eq!(
        checks[1].kind,
        ImageCheck::Kernel {
            name: "blur".into(),
            present: false
        }
    );
}

#[test]
fn matrix_expands_each_combination_and_escapes_values() {
    let tests = parse_valid_script(
        r#"matrix KIND = "memory", "trap"
matrix WORD = "a\"b", "\${KIND}"
args "${WORD}" "\${WORD}"
run to gpu fault ${KIND}"#,
    );
    let cases: Vec<_> = tests
        .iter()
        .map(|test| {
            format!(
                "{:?} {:?}",
                test.directives.args,
                get_statement_texts(&test.body)
            )
        })
        .collect();
    assert_eq!(
        cases[0],
        r#"["a\"b", "${WORD}"] ["run to gpu fault memory"]"#
    );
    assert_eq!(
        cases[3],
        r#"["${KIND}", "${WORD}"] ["run to gpu fault trap"]"#
    );
}

#[test]
fn test_directives_extend_or_override_file_directives() {
    let tests = parse_valid_script(
        "args a\nflags \"-DA\"\nenv X=1\ntest one:\n  args b\n  flags \"-DB\"\n  env X=2\n  \
         run to exit 0\n\
         test two:\n  run to exit 0",
    );
    let format_directives = |test: &Test| {
        format!(
            "{:?}",
            (
                &test.directives.args,
                test.directives.get_compiler_flags("c"),
                &test.directives.env
            )
        )
    };
    assert_eq!(
        format_directives(&tests[0]),
        r#"(["b"], ["-DA", "-DB"], [("X", "2")])"#
    );
    assert_eq!(
        format_directives(&tests[1]),
        r#"(["a"], ["-DA"], [("X", "1")])"#
    );
}

#[test]
fn malformed_actions_are_rejected_at_the_invalid_token() {
    assert_rejected(
        "run to host @launch\n",
        r#"
        expct x == 1  ## expct => unknown statement `expct`; did you mean `expect`?
        expect x = 1  ## = => expected a comparison, found `=`; did you mean `==`?
        expect exit_code = 1  ## did you mean `==`?
        expect x  ## expected a comparison, but the statement ends
        next  ## write `step over`
        CHECK: x = 1  ## write `expect A == B`
        if gdb:|  kill  ## write `on COND:`
        expect output lacks "a"  ## write the expected output
        expect x == 1 && y == 2  ## one comparison
        expect x == 1 // note  ## a comment starts with `#`
        expect x == threadIdx.x  ## `$thread.x`
        expect $thread.x == $thread.x  ## the same value
        continue to host @elsewhere  ## add the header with `source`
        expect x == 1 2  ## 2 => expected the end
        expect 0 < x <= 5  ## backticks
        expect x == count + 1  ## `count` is not a number
        expect x == 010  ## 010 => `010` is malformed
        expect x == 1e9999  ## too large
        expect x == 1e-60f  ## too small
        expect x == 0x100000000000000000000000000000000  ## too large
        continue to host f(int)  ## must not have a parameter list
        frame Tile<int  ## has no matching `>`
        expect x == {a: 1, a: 2}  ## specified twice
        expect x == maxx(1, 2)  ## did you mean `max`?
        continue to host f if "i = 2"  ## "i = 2" => the expression would assign
        expect `x <<= 1` == 2  ## the expression would assign
        step out to @store  ## @store => only `step over to @label`
        step over to host f  ## only `step over to @label`
        step over to store  ## unknown breakpoint
        open core "a.core" at exit 0  ## a core records only
        step over to exit 0|expect x == 1  ## has already ended
        expect x < 1 within 2  ## `within` requires
        expect x == "a  ## unterminated quote
        expect x == "\q"  ## \ => unknown escape
        expect output == 3  ## backticks
        expect lanse here == 4  ## did you mean `lanes`?
        expect gpu targt  ## targt => expected `target`
        expect code at @store  ## must be in an `in host image:`
        expect x is optimised out  ## did you mean `optimized`?
        expect lanes here is refused  ## an operand that is read from the program
        expect backtrace == [...]  ## contains no function name
        expect output contains ""  ## an empty string
        expect output matches /a*/  ## /a*/ => the pattern matches the empty string
        expect output matches /(a/  ## unclosed group
        expect memory shard u8[1] at "p" == [0]  ## did you mean `shared`?
        expect memory u8[0] at "p" == []  ## 0 => the number of elements must be from 1
        let p = 1|expect memory u8 at "$p" == 0  ## is written `${p}`
        continue  ## specify the expected stop
        continue to @store  ## write `host`, `gpu`, `exit` or `signal`
        continue to host 12  ## line numbers are unsupported
        continue to gpu @stroe  ## @stroe => unknown label `@stroe`; did you mean `@store`?
        continue to gpu fault memroy  ## did you mean `memory`?
        continue to signal SIGSEV  ## did you mean `SIGSEGV`?
        continue to exit 256  ## 256 => an exit status must be from 0 to 255
        continue to main  ## `host main`
        break host f as b|delete b|continue to b  ## has been deleted
        expect x == $thred.x  ## $thred => unknown name
        expect x == $thread.w  ## did you mean `$thread.x`?
        let a = 1|let a = 2  ## a => `$a` is already defined
        let lane = 1  ## already defined
        for i in 0..2:|  let a = $i|expect x == $a  ## $a => unknown name
        for i in 3..3:|  expect x == 1  ## 3..3 => the length of a range
        for i in 0..1 << 40:|  expect x == 1  ## the length of a range
        for i in 0..3:|expect x == 1  ## the block is empty
        for i in 0..3|  expect x == 1  ## must end in `:`
        for 9 sampled of 8 lanes reaching gpu f:|  expect x == 1  ## 9 => a sample
        for each of 8 lanes reaching host f:|  expect x == 1  ## expected `gpu`
        expect x == 1|  expect y == 1  ## expect y == 1 => the line is indented
        on gdb:|    expect x == 1|  expect y == 1  ## matches no enclosing block
        on gbd:|  expect x == 1  ## gbd => unknown feature `gbd`; did you mean `gdb`?
        on amdgpu9.50:|  expect x == 1  ## amdgpu9.50 => unknown feature `amdgpu9.50`; a feature is built in, names an architecture, or is declared by a suite's probe
        expect x == 1|xfail because "r"  ## is not attached to a statement
        expect x == 1|  xfail if gdb  ## specify the reason
        flags "-O2"  ## is a heading
        in host image:|  expect dwarf is valid  ## live or static, not both
        send "bt"  ## move the statement into an `on gdb:`
        "#,
    );
}

#[test]
fn malformed_directives_and_invalid_statement_order_are_rejected() {
    assert_rejected(
        "",
        r#"
        let a = 1|expect $a == 1  ## the test has no check statement
        requires gpu.nvida|run to exit 0  ## did you mean `gpu.nvidia`?
        requries gpu|flags "-g"|run to exit 0  ## did you mean `requires`?
        skip if gdb or lang.hpi because "r"|run to exit 0  ## did you mean `lang.hip`?
        xfail if rocgbd because "r"|run to exit 0  ## did you mean `rocgdb`?
        requires lang.hip >= 5|run to exit 0  ## has no version
        requries gpu|run to exit 0  ## did you mean `requires`?
        skip if gdb because " "|run to exit 0  ## expected a reason
        language hpi|run to exit 0  ## did you mean `hip`?
        language hip, hip|run to exit 0  ## specified twice
        args a|args b|run to exit 0  ## `args` is specified twice
        args "${N}"|run to exit 0  ## unknown matrix name `N`
        arch gfx|run to exit 0  ## not a GPU architecture
        timeout 30|run to exit 0  ## with a unit
        source a.c, b.c|run to exit 0  ## a separate `source` line
        matrix N = 1, 1|run to exit 0  ## specified twice
        matrix N = 1, 300|run to exit ${N}  ## an exit status
        matrix N = 1|run to exit $N  ## is written `${N}`
        device none|run to gpu @store  ## `device none`
        test a:|  run to exit 0|test a:|  run to exit 0  ## two tests are named
        test a:|  run to exit 0|expect x == 1  ## every action is inside a test
        test a:|test b:|  run to exit 0  ## test a => the test has no check statement
        let a = 1  ## has no check statement
        expect x == 1  ## has not started
        continue to exit 0  ## has not started
        run to exit 0|expect x == 1  ## expect x == 1 => the program has already ended
        run to host f|run to host g  ## `continue to`
        on gdb:|  run to exit 0|  expect x == 1  ## already ended
        for i in 0..2:|  run to host f  ## already started
        start until output "a"|expect x == 1  ## `attach` to the program first
        run to host f|detach|step over  ## has detached from the program
        open core "c"|continue to exit 0  ## is read-only
        run to host f|expect reply matches /a/  ## no reply has been received
        run to host f|expect lanes visited == 1  ## no lane loop
        for each of 4 lanes reaching gpu f:|  step over  ## controls program execution
        "#,
    );
    parse_valid_script(
        "on gdb:\n  run to host f\n  let a = 1\non lldb:\n  run to host g\n  let a = 2\n\
         expect x == $a",
    );
}

#[test]
fn misused_process_wave_and_command_statements_are_rejected() {
    assert_rejected(
        "",
        r#"
        restart|run to exit 0  ## restart => the program has not started
        run to host f|restart|continue to exit 0  ## has not started
        run to host f|wait for exit 0  ## `detach` first
        wait for exit 0  ## has not started
        start until output "a"|wait for exit 0|attach  ## no program is running
        start until output "a"|wait for exit 256  ## 256 => an exit status
        run to exit 0|follow child  ## has already ended
        follow childs|run to exit 0  ## did you mean `child`?
        follow child|run to host f|focus process 2  ## write `follow both`
        follow both|run to host f|focus process 0  ## 0 => a process number must be from 1
        run to gpu f|focus lane 64  ## 64 => a lane's index must be from 0 to 63
        run to gpu f|expect waves stopped >= 0  ## could not fail
        expect waves stopped == 1  ## has not started
        for each stopped wave:|  expect x == 1  ## has not started
        run to gpu f|for each stopped wave:  ## the block is empty
        run to gpu f|for each stopped wave:|  step over  ## a wave loop controls
        run to gpu f|for each stopped wave:|  focus host  ## a wave loop controls
        run to gpu f|for each stopped wave:|  capture a = x|expect x == $a  ## $a => unknown name
        run to gpu f|for each stopped wave:|  let a = 1  ## only `let` statements
        run to gpu f|continue to gpu target  ## the GPU target already exists
        run to host f|expect x == $pid  ## $pid => unknown name
        run to host f|set memory u8[2] at "p" = [1]  ## the list has length 1
        run to host f|set memory u8 at "p" = 256  ## 0 to 255
        run to host f|set memory i8[2] at "p" = [1, -129]  ## -128 to 127
        run to host f|step instruction until host g  ## takes a location
        run to host f|on gdb:|  send "c" in background|  expect reply lacks /a/  ## reply to a background command
        run to host f|on gdb:|  send "c &"|  expect reply lacks /a/  ## reply to a background command
        for each of 4 lanes reaching gpu f:|  focus lane 1  ## a lane loop controls
        device none|run to gpu target  ## `device none`
        run to host f|step over to gpu target  ## write `continue to gpu target`
        run to host f|expect lanes here == 1 or optimized out  ## requires a program expression
        run to host f|expect x == 1 or optimised out  ## expected `optimized`
        run to host f|expect 1 == 1 or optimized out  ## both operands of the comparison are constant
        run to host f|set memory u8[0] at "p" = []  ## 0 => the number of elements
        run to host f|let p = 1|set memory u8 at "$p" = 0  ## is written `${p}`
        run to host f|watch memory u8 at "p" as w  ## with a cast
        watch register rax as w|run to w  ## has not started
        run to host f|send "continue" in background  ## move the statement into an `on gdb:`
        run to host f|on gdb:|  wait for reply /a/  ## no command has been sent
        run to host f|on gdb:|  send "c" in background|wait for reply /a/  ## specific to one debugger
        run to host f|on gdb:|  send "c" in background|  wait for reply /a*/  ## matches the empty string
        run to host f|on gdb:|  send "bt"|step over|expect reply lacks /a/  ## since the last stop
        run to host f|restart|on gdb:|  expect reply lacks /a/  ## no reply has been received
        run to host f|expect x != ?  ## only the whole right side
        run to host f|expect x == [1, ?]  ## only the whole right side
        run to host f|expect x == ? + 1  ## the end of the statement
        run to host f|let a = 1|expect $a == ?  ## are constant
        expect x == ?  ## has not started
        in host image:|  expect variable v has coverage >= 5%  ## in FUNCTION
        in host image:|  expect variable v in f has coverage >= 0%  ## could not fail
        in host image:|  expect variable v in f has coverage >= 100.01%  ## at most 100%
        in host image:|  expect variable v in f has coverage >= 0.125%  ## two decimal places
        in host image:|  expect variable v in f has coverage >= 50  ## expected `%`
        audit f  ## f => expected
        audit gpu @store  ## expected a function
        device none|audit gpu f  ## `device none`
        run to host f|audit host f  ## has already been launched
        break host f as b|audit host f  ## the test's own breakpoints
        audit host f|continue to exit 0  ## has not started
        for each of 4 lanes reaching gpu f:|  audit gpu f  ## a lane loop controls
        "#,
    );
}

#[test]
fn raw_commands_and_several_processes_relax_the_statement_order() {
    for script in [
        "on rocgdb:\n  send \"set non-stop on\"\n  send \"run\" in background\n  \
         wait for reply /hit #(?<number>\\d+)/\n  expect x == $number\n  send mi \"-thread-info\"",
        "start until output \"a\"\non gdb:\n  send \"attach ${pid}\"\n  expect x == 1",
        "run to host f\non gdb:\n  send \"detach\"\n  wait for exit 0",
        "follow both\nrun to exit 0\nexpect $process == 2\nfocus process 1\ncontinue to exit 0",
        "run to exit 0\nrestart\nrun to gpu target\non gdb:\n  expect reply matches /a/",
        "run to gpu \"target\"\nfor each stopped wave:\n  focus lane 1\n  expect x == $lane",
        "audit gpu ns::f\naudit host main\nrun to exit 0\nrestart\naudit host f",
        "run to host f\ncapture process = x\nwatch register as w\nset memory = 1",
    ] {
        parse_valid_script(script);
    }
}

#[test]
fn mi_command_requires_condition_that_implies_gdb() {
    for (directive, condition, error_count) in [
        ("", "gdb", 0),
        ("", "rocgdb or cuda-gdb", 0),
        ("requires gdb", "gpu", 0),
        ("", "lldb", 1),
        ("", "gpu", 1),
        ("", "gdb or lldb", 1),
    ] {
        let script =
            format!("{directive}\nrun to host f\non {condition}:\n  send mi \"-thread-info\"");
        let diagnostics = check_conditions(
            &parse_valid_script(&script),
            &[],
            &crate::support::create_base_registry(),
        );
        assert_eq!(diagnostics.len(), error_count, "{script}");
    }
}
