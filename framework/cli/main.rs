//! The `dbgtest` command.

fn main() -> std::process::ExitCode {
    dbgtest::main()
}
