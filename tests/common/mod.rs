//! Runs the `tfp` binary.

use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};

pub fn tfp(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tfp"));
    command.current_dir(folder).args(arguments).stdin(Stdio::null());
    command
}

/// The exit status, and standard output and standard error in the order that they were written.
pub fn transcript(mut command: Command) -> (Option<i32>, String) {
    let (mut reader, writer) = std::io::pipe().unwrap();
    let mut child = command.stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap();
    // The command holds the writing ends, and the pipe ends only when they are closed.
    drop(command);
    let mut text = String::new();
    reader.read_to_string(&mut text).unwrap();
    (child.wait().unwrap().code(), text)
}
