//! A file appears whole or not at all, and what was there before survives anything but success.
#![cfg(target_os = "linux")]

mod common;

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::{Command, Stdio};

use common::{tfp, transcript};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

const OLD: &str = "what was there\n";

/// A folder that holds only `old.txt`.
fn folder() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("old.txt"), OLD).unwrap();
    folder
}

fn assert_untouched(folder: &Path) {
    let names: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!(names, ["old.txt"]);
    assert_eq!(fs::read_to_string(folder.join("old.txt")).unwrap(), OLD);
}

fn output_of(folder: &Path, script: &str) -> String {
    let (status, output) = transcript(tfp(folder, &["-e", script]));
    assert_eq!(status, Some(0), "{output}");
    output
}

/// Runs a script under a shell's `ulimit`.
fn limited(folder: &Path, limit: &str, script: &str) -> (Option<i32>, String) {
    let mut command = Command::new("sh");
    let line = format!(r#"ulimit {limit} && exec "$0" -e "$1""#);
    command.current_dir(folder).args(["-c", &line, env!("CARGO_BIN_EXE_tfp"), script]);
    transcript(command)
}

#[test]
fn a_signal_leaves_nothing_behind() {
    let folder = folder();
    for (signal, target) in [(Signal::KILL, r#""old.txt""#), (Signal::TERM, r#""new/a.txt.gz", shards=3"#)] {
        let script = format!("from_range(1_000_000_000_000) |> map(x => {{ print(x); x }}) |> write({target})");
        let mut child = tfp(folder.path(), &["-e", &script]).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        assert_eq!(lines.nth(100).unwrap().unwrap(), "100");
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert!(!child.wait().unwrap().success());
        assert_untouched(folder.path());
    }
}

#[test]
fn an_error_in_the_data_leaves_nothing_behind() {
    let folder = folder();
    for target in [r#""old.txt""#, r#""new/a.txt", shards=2"#, r#""a.npy""#] {
        let script = format!("from_range(-20_000, 1) |> map(x => 1 // x) |> write({target})");
        assert_eq!(transcript(tfp(folder.path(), &["-e", &script])).0, Some(1));
        assert_untouched(folder.path());
    }
}

#[test]
fn running_out_of_room_is_one_error_and_leaves_nothing_behind() {
    let folder = folder();
    for script in [
        r#"from_range(100_000) |> write("old.txt")"#,
        // Only the last shard is too large, and only when it is flushed.
        r#"from_range(4000) |> map(x => x % 2 * 1_000_000_000) |> write("a.txt", shards=2)"#,
        r#"save({x: range(100_000)}, "a.npz")"#,
        r#"save(range(100_000), "a.npy.gz")"#,
    ] {
        let (status, output) = limited(folder.path(), "-f 16", script);
        assert!(status == Some(1) && output.starts_with("error: cannot write"), "{output}");
        assert!(output.ends_with("free some space, or write to another disk\n"), "{output}");
        assert_untouched(folder.path());
    }
}

#[test]
fn shards_may_outnumber_the_soft_limit_on_open_files() {
    let script = r#"from_range(100) |> write("a.txt", shards=40); read_lines("a-*") |> count"#;
    assert_eq!(limited(folder().path(), "-Sn 20", script), (Some(0), "100\n".into()));
}

#[test]
fn a_link_is_written_through_and_permissions_are_kept() {
    let folder = folder();
    let (old, link) = (folder.path().join("old.txt"), folder.path().join("link.txt"));
    fs::set_permissions(&old, fs::Permissions::from_mode(0o640)).unwrap();
    symlink("old.txt", &link).unwrap();
    symlink("made/new.txt", folder.path().join("dangling.txt")).unwrap();
    output_of(folder.path(), r#"from_range(2) |> write("link.txt"); io.write_file("dangling.txt", "a")"#);
    assert!(link.is_symlink());
    assert_eq!(fs::read_to_string(&old).unwrap(), "0\n1\n");
    assert_eq!(old.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(fs::read_to_string(folder.path().join("made/new.txt")).unwrap(), "a");
}

#[test]
fn writing_over_the_input_is_safe() {
    let script = r#"
        from_range(50_000) |> write("a.txt")
        read_lines("a.txt") |> repeat(2) |> write("a.txt")
        save(range(50_000), "a.npy")
        let mapped = load("a.npy")
        save(mapped[:3], "a.npy")
        (read_lines("a.txt") |> count, mapped[-1], load("a.npy"))
    "#;
    assert_eq!(output_of(folder().path(), script), "(100000, 49999, [0, 1, 2])\n");
}

#[test]
fn the_output_flag_writes_the_result_and_a_check_writes_nothing() {
    let folder = folder();
    let run = |arguments: &[&str]| transcript(tfp(folder.path(), arguments));
    assert_eq!(run(&["check", "-e", r#"save(1, "a.npy"); from_range(2)"#, "-o", "old.txt"]).0, Some(0));
    let (status, output) = run(&["-e", r#"save(1, "a.npy"); from_range(2) |> batch(2)"#, "-o", "old.txt"]);
    assert!(status == Some(1) && output.contains("holds one scalar"), "{output}");
    assert_untouched(folder.path());

    assert_eq!(run(&["run", "-e", "from_range(2)", "-o", "a.txt"]), (Some(0), String::new()));
    assert_eq!(run(&["-e", "{x: range(2)}", "-o", "a.npz"]), (Some(0), String::new()));
    let script = r#"(io.read_file("a.txt"), load("a.npz").x)"#;
    assert_eq!(output_of(folder.path(), script), "(\"0\\n1\\n\", [0, 1])\n");
}

#[test]
fn megatron_files_are_written_both_or_not_at_all() {
    let folder = folder();
    let script = |dtype| format!(r#"from_slices([[7, 70000], [], [9]]) |> write_megatron("ids.v1", dtype={dtype})"#);
    let (status, output) = transcript(tfp(folder.path(), &["-e", &script("uint16")]));
    assert!(status == Some(1) && output.contains("70000, which is no id of uint16"), "{output}");
    assert_untouched(folder.path());

    assert_eq!(output_of(folder.path(), &script("int32")), "3\n");
    assert_eq!(fs::read(folder.path().join("ids.v1.bin")).unwrap(), [7, 70000, 9].map(i32::to_le_bytes).concat());
    let header = [&b"MMIDIDX\0\0"[..], &1u64.to_le_bytes(), &[4], &3u64.to_le_bytes(), &4u64.to_le_bytes()].concat();
    let lengths = [2, 0, 1].map(i32::to_le_bytes).concat();
    let starts_and_documents = [0, 8, 8, 0, 1, 2, 3].map(i64::to_le_bytes).concat();
    assert_eq!(fs::read(folder.path().join("ids.v1.idx")).unwrap(), [header, lengths, starts_and_documents].concat());
    assert_eq!(output_of(folder.path(), r#"read_megatron("ids.v1") |> map(len) |> collect"#), "int64[3] [2, 0, 1]\n");
}
