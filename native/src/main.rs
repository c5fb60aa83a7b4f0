//! The `zarrplan` binary.

mod allocator;

#[global_allocator]
static ALLOCATOR: allocator::HugePages = allocator::HugePages;

fn main() -> std::process::ExitCode {
    zarrplan::cli::main()
}
