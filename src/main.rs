//! The `tfp` command.

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: tfpipe::Allocator = tfpipe::Allocator;

fn main() -> ExitCode {
    tfpipe::Allocator::keep_freed_batches();
    if tfpipe::command(std::env::args_os()) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
