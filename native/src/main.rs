//! The `zarrplan` binary.

fn main() -> std::process::ExitCode {
    zarrplan::cli::main()
}
