//! The command as a process: arguments, exit statuses, pipes, files and the REPL.

mod common;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use common::{tfp, transcript};
use tempfile::TempDir;

const POINTS: &[u8] = include_bytes!("../examples/data/points.npy");
const DIGITS: &[u8] = include_bytes!("../examples/data/digits.idx.gz");

fn folder_with(files: &[(&str, &[u8])]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    folder
}

fn anywhere(arguments: &[&str]) -> Command {
    tfp(Path::new("."), arguments)
}

/// The exit status, standard output and standard error.
fn fed(mut command: Command, input: &[u8]) -> (Option<i32>, String, String) {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    (output.status.code(), String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

#[track_caller]
fn assert_prints(command: Command, expected: &str) {
    assert_eq!(transcript(command), (Some(0), expected.into()));
}

/// The message must be short, have a fix, and hold nothing that a terminal would obey.
#[track_caller]
fn assert_refuses(command: Command, expected: &str) {
    let (status, message) = transcript(command);
    assert_eq!(status, Some(1), "{message}");
    assert!(message.starts_with("error: ") && message.contains(expected) && message.contains("help: "), "{message}");
    assert!(message.len() < 2000 && !message.contains(|c: char| c.is_control() && c != '\n'), "{message:?}");
}

#[test]
fn a_script_comes_from_a_file_or_an_argument() {
    let folder = folder_with(&[("a.tfp", "\u{feff}let x = 1\r\nx + 1\r\n".as_bytes())]);
    for arguments in [&["a.tfp"][..], &["run", "a.tfp"], &["-e", "-1 + 3"], &["--threads", "1", "run", "-e", "2"]] {
        assert_prints(tfp(folder.path(), arguments), "2\n");
    }
    assert_prints(tfp(folder.path(), &["check", "a.tfp"]), "int64[]\n");
    assert_refuses(tfp(folder.path(), &["b.tfp"]), "cannot read the script b.tfp");
}

#[test]
fn wrong_usage_has_status_2() {
    let mistakes = [
        "run",
        "check",
        "a b",
        "a -e 1",
        "-e 1 run a",
        "--nope",
        "--set x",
        "--threads 0",
        "--max-bytes 0",
        "--format x",
    ];
    for line in mistakes {
        assert_eq!(transcript(anywhere(&line.split(' ').collect::<Vec<_>>())).0, Some(2), "{line}");
    }
}

#[test]
fn parameters_count_on_both_sides_of_the_command() {
    assert_prints(
        anywhere(&["--set", "a=1", "run", "-e", "param a; param b; (a, b)", "--set", "b=x=y"]),
        "(1, \"x=y\")\n",
    );
}

#[test]
fn a_path_starts_from_the_script_unless_it_was_set() {
    let script = b"param path = \"near.npy\"\nlen(load(path))";
    let folder = folder_with(&[("deep/a.tfp", script), ("deep/near.npy", POINTS), ("here.npy", POINTS)]);
    assert_prints(tfp(folder.path(), &["deep/a.tfp"]), "6\n");
    assert_prints(tfp(folder.path(), &["deep/a.tfp", "--set", "path=here.npy"]), "6\n");
}

#[test]
fn the_seed_decides_the_output_and_the_threads_do_not() {
    let script = "set_seed(1); from_range(20_000) |> shuffle(100) |> map(i => i + random.uniform([])) |> batch(5000)";
    let output = |seed, threads| transcript(anywhere(&["-e", script, "--seed", seed, "--threads", threads]));
    assert_eq!(output("7", "1"), output("7", "3"));
    assert_ne!(output("7", "1"), output("8", "1"));
}

#[test]
fn prints_stay_out_of_json() {
    let run = |format| fed(anywhere(&["-e", "print(\"note\"); 1", "--format", format]), b"");
    assert_eq!(run("text"), (Some(0), "note\n1\n".into(), "".into()));
    assert_eq!(run("json"), (Some(0), "1\n".into(), "note\n".into()));
}

#[test]
fn json_keeps_every_character() {
    let text: String = ('\0'..'\u{100}').chain(['猫', '\u{2028}']).collect();
    let script = format!("\"{}\"", text.escape_unicode());
    let (_, line) = transcript(anywhere(&["-e", &script, "--format", "json"]));
    assert_eq!(serde_json::from_str::<String>(&line).unwrap(), text);
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    for script in ["from_range(9) |> repeat", "while true { print(0) }"] {
        let mut child = anywhere(&["-e", script]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        assert_eq!(BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap(), "0");
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(0), vec![]));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_an_error() {
    let full = fs::OpenOptions::new().write(true).open("/dev/full").unwrap();
    let output = anywhere(&["-e", "1"]).stdout(full).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(output.stderr.starts_with(b"error: cannot write the output: no space left"));
}

#[test]
fn a_runaway_script_is_refused() {
    for (open, close) in [("[", "]"), ("(", ")"), ("{a: ", "}")] {
        assert_refuses(anywhere(&["-e", &format!("{}1{}", open.repeat(10_000), close.repeat(10_000))]), "128");
    }
    assert_refuses(anywhere(&["-e", "zeros([100000, 100000, 100000])"]), "needs 4.0 PB");
    assert_refuses(anywhere(&["-e", "from_range(9) |> batch(0)"]), "at least 1");
    assert_refuses(anywhere(&["-e", "(f => f(f))(f => f(f))"]), "128");
    assert_refuses(anywhere(&["-e", "\x1b[2J"]), "\\x1b");
}

#[test]
fn a_script_that_is_not_utf8_is_refused_with_its_place() {
    let folder = folder_with(&[("a.tfp", b"1\n# caf\xe9\n")]);
    assert_refuses(tfp(folder.path(), &["a.tfp"]), "a.tfp:2:6 has the byte 0xe9");
}

#[test]
fn cut_files_are_refused_by_name() {
    let folder = folder_with(&[("a.npy", &POINTS[..POINTS.len() - 1]), ("b.gz", &DIGITS[..DIGITS.len() - 1])]);
    assert_refuses(tfp(folder.path(), &["-e", "load('a.npy')"]), "\"a.npy\": the file is cut short");
    assert_refuses(tfp(folder.path(), &["-e", "read_fixed_records('b.gz', 1) |> count"]), "\"b.gz\" is cut short");
}

#[test]
fn data_may_come_from_a_pipe_that_the_check_leaves_unread() {
    assert_eq!(fed(anywhere(&["-e", "len(load('-'))"]), POINTS).1, "6\n");
    assert_eq!(fed(anywhere(&["-e", "read_fixed_records('-', 15, header_bytes=16) |> count"]), DIGITS).1, "10\n");
}

#[test]
fn the_repl_keeps_its_bindings_through_errors() {
    let (status, output, errors) =
        fed(anywhere(&[]), b"fn double(x) {\n  x * 2\n}\nlet n = 4\nlet n = 1 // 0\ndouble(n)");
    assert_eq!((status, output.as_str()), (Some(1), "8\n"));
    assert!(errors.contains("entry 3:1:9"), "{errors}");
}

#[test]
fn the_repl_shows_the_start_of_an_endless_dataset() {
    let expected = "dataset(int64[]), endless\n  0\n  1\n  0\n  1\n  0\n  ...\n";
    assert_eq!(fed(anywhere(&[]), b"from_range(2) |> repeat\n"), (Some(0), expected.into(), "".into()));
}

#[test]
fn the_repl_shows_the_elements_before_an_error() {
    let (_, output, errors) = fed(anywhere(&[]), b"from_slices([2, 0]) |> map(i => 4 // i)\n");
    assert_eq!(output, "dataset(int64[]), 2 elements\n  2\n");
    assert!(errors.contains("in element 1"), "{errors}");
}

#[test]
fn the_repl_reports_an_entry_that_never_ends() {
    let (status, _, errors) = fed(anywhere(&[]), b"[1,\n2\n");
    assert!(status == Some(1) && errors.contains("never closed"), "{errors}");
}

#[test]
fn listed_paths_mean_the_files_that_were_found() {
    let folder = folder_with(&[
        ("d/a.txt", b"here"),
        ("sub/d/a.txt", b"beside the script"),
        ("sub/given.tfp", b"param glob\nlist_files(glob) |> map(io.read_file)"),
        ("sub/module.tfp", b"let paths = list_files(\"d/*.txt\")"),
        ("importer.tfp", b"import \"sub/module.tfp\" as module\nmodule.paths |> interleave(read_lines)"),
    ]);
    assert_prints(tfp(folder.path(), &["sub/given.tfp", "--set", "glob=d/*.txt", "--format", "json"]), "\"here\"\n");
    assert_prints(tfp(folder.path(), &["importer.tfp", "--format", "json"]), "\"beside the script\"\n");
}

#[test]
fn under_a_memory_cap_a_limit_comes_before_an_abort() {
    for (script, expected) in [
        (r#"read_lines("/dev/zero") |> drain"#, "longer than the limit"),
        ("from_tensors(zeros([1000])) |> repeat |> batch(2 ** 40) |> first", "a batch needs"),
        ("from_tensors(zeros([1000000])) |> repeat(2 ** 40) |> cache |> drain", "the cache needs"),
        ("let x = zeros([600000000], uint8); (x, zeros(shape(x), int8))", "out of memory"),
    ] {
        let mut command = Command::new("sh");
        command.args([
            "-c",
            r#"ulimit -v 1000000 && exec "$@""#,
            "sh",
            env!("CARGO_BIN_EXE_tfp"),
            "--threads",
            "2",
            "-e",
            script,
        ]);
        let (status, text) = transcript(command);
        assert!(status == Some(1) && text.contains(expected), "{script}: {status:?}: {text}");
    }
}

#[test]
fn a_limit_on_memory_is_no_bad_element() {
    let code = "from_slices([9999]) |> map(n => reduce_sum(fill([n], n))) |> ignore_errors";
    let (status, text) = common::transcript(common::tfp(common::root(), &["-e", code, "--max-bytes", "1000"]));
    assert!(status == Some(1) && text.contains("over the limit"), "{text}");
}

#[test]
fn a_closed_pipe_cancels_no_write() {
    let printing = "from_range(50_000) |> map(x => { print(x); x })";
    let [written, inside] =
        [r#"|> write("n.txt")"#, r#"|> map(x => { if x == 49_999 { io.write_file("n.txt", "x") }; x })"#]
            .map(|end| format!("{printing} {end}"));
    for (arguments, succeeds) in
        [(&["-e", printing, "-o", "n.txt"][..], true), (&["-e", &written], true), (&["-e", &inside], false)]
    {
        let folder = folder_with(&[]);
        let mut child = tfp(folder.path(), arguments).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        drop(child.stdout.take());
        assert_eq!(child.wait().unwrap().success(), succeeds, "{arguments:?}");
        assert!(!succeeds || fs::read_to_string(folder.path().join("n.txt")).unwrap().lines().count() == 50_000);
    }
}

#[cfg(unix)]
#[test]
fn a_signal_ends_a_run_whose_output_is_blocked() {
    let folder = folder_with(&[]);
    let mut command = tfp(folder.path(), &["-e", "counter()", "--checkpoint", "state"]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut output = BufReader::new(child.stdout.take().unwrap());
    output.read_line(&mut String::new()).unwrap();
    std::thread::sleep(std::time::Duration::from_millis(300));
    Command::new("sh").args(["-c", &format!("kill {}", child.id())]).status().unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(1));
    assert!(folder.path().join("state").exists());
}

#[test]
fn many_groups_meet_the_limit() {
    for grouping in ["group_by(x => x)", "group_by_window(x => x, (_, window) => window, 2)"] {
        let script = format!("from_range(100_000) |> {grouping} |> count");
        assert_refuses(anywhere(&["--max-bytes", "5MB", "-e", &script]), "over the limit");
    }
}
