//! Runs the `tfp` binary.

#![allow(dead_code, reason = "each test uses only some of it")]

use std::io::Read;
use std::path::{Path, PathBuf};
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

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The files with an extension in a folder of the project, sorted.
pub fn files_in(folder: &str, extension: &str) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(root().join(folder)).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = paths.filter(|path| path.extension() == Some(extension.as_ref())).collect();
    files.sort();
    files
}

/// A temporary folder with links to the examples and their data, so that what is written to `out/` is thrown away.
pub fn scratch() -> tempfile::TempDir {
    let scratch = tempfile::tempdir().unwrap();
    for path in files_in("examples", "tfp").into_iter().chain([root().join("examples/data")]) {
        std::os::unix::fs::symlink(&path, scratch.path().join(path.file_name().unwrap())).unwrap();
    }
    scratch
}
