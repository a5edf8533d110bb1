//! The `tfp` command.

/// Pipelines free large buffers on other threads than made them, which this allocator does well.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    tfpipe::command()
}
