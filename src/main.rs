//! The `tfp` command.

mod allocator;

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: allocator::Allocator = allocator::Allocator;

fn main() -> ExitCode {
    if tfpipe::command(std::env::args_os()) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
