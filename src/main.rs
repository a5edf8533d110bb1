//! The `tfp` command.

use std::process::ExitCode;

/// Pipelines free large buffers on other threads than made them, which this allocator does well.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    if tfpipe::command(std::env::args_os()) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
