//! Which files a path means: where a relative one starts, and which shards belong together.

mod common;

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::Stdio;

use common::{tfp, transcript};

fn put(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

fn run(folder: &Path, code: &str) -> (Option<i32>, String) {
    transcript(tfp(folder, &["-e", code]))
}

#[test]
fn a_path_starts_where_its_author_is() {
    let folder = tempfile::tempdir().unwrap();
    put(&folder.path().join("job/data/a.txt"), "script");
    put(&folder.path().join("data/a.txt"), "parameter");
    let cases = [
        (r#"read_lines("data/a.txt")"#, "script"),
        (r#"let dir = "data"; read_lines([f"{dir}/a.txt"])"#, "script"),
        (r#"from_slices(["data/a.txt"]) |> filter(path => path != name) |> map(io.read_file)"#, "script"),
        (r#"from_slices(["a"]) |> map(stem => io.read_file(f"data/{stem}.txt"))"#, "script"),
        (r#"list_files("data/*") |> map(path => (io.read_file(path), name).0)"#, "script"),
        (r#"read_lines(f"{name}/a.txt")"#, "parameter"),
        (r#"io.read_file(name + "/a.txt")"#, "parameter"),
        (r#"from_slices(["a"]) |> map(stem => io.read_file(f"{name}/{stem}.txt"))"#, "parameter"),
        (r#"list_files(name + "/*") |> interleave(read_lines)"#, "parameter"),
        (r#"io.write_file("data/b.txt", "written"); io.read_file("../job/data/b.txt")"#, "written"),
    ];
    for (code, expected) in cases {
        put(&folder.path().join("job/run.tfp"), &format!("param name\n{code}"));
        let outcome = transcript(tfp(folder.path(), &["job/run.tfp", "--set", "name=data", "--format", "json"]));
        assert_eq!(outcome, (Some(0), format!("\"{expected}\"\n")), "{code}");
    }
}

#[test]
fn shards_replace_those_of_another_count() {
    let folder = tempfile::tempdir().unwrap();
    put(&folder.path().join("other-00000-of-00009.txt"), "kept");
    run(folder.path(), r#"from_range(8) |> write("t.txt", shards=4)"#);
    run(folder.path(), r#"from_range(3) |> write("t.txt", shards=2)"#);
    let mut names: Vec<_> = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    names.sort();
    assert_eq!(names, ["other-00000-of-00009.txt", "t-00000-of-00002.txt", "t-00001-of-00002.txt"]);
}

#[test]
fn a_mixture_of_two_writings_is_refused() {
    for (intruder, cause) in
        [("t.txt", "two writings"), ("t-00002-of-00003.txt", "two writings"), (".t.txt.incomplete", "was stopped")]
    {
        let folder = tempfile::tempdir().unwrap();
        run(folder.path(), r#"from_range(8) |> write("t.txt", shards=2)"#);
        put(&folder.path().join(intruder), "");
        let (status, text) = run(folder.path(), r#"read_lines("*.txt")"#);
        assert!(status == Some(1) && text.contains(cause), "{text}");
    }
}

#[test]
fn a_kill_leaves_all_old_all_new_or_a_refusal_and_the_next_write_mends_it() {
    let folder = tempfile::tempdir().unwrap();
    let write = |value| format!(r#"from_range(300) |> map(n => "{value}") |> write("t.txt", shards=300)"#);
    let read = || run(folder.path(), r#"read_lines("t-*") |> unique"#);
    run(folder.path(), &write("old"));
    let mut writer = tfp(folder.path(), &["-e", &write("new")]).stdout(Stdio::null()).spawn().unwrap();
    while fs::read(folder.path().join("t-00000-of-00300.txt")).unwrap() == b"old\n" {}
    writer.kill().and_then(|()| writer.wait()).unwrap();
    let (status, text) = read();
    assert!(text == "\"new\"\n" || status == Some(1) && text.contains("was stopped"), "{text}");
    run(folder.path(), &write("again"));
    assert_eq!((read().1, fs::read_dir(&folder).unwrap().count()), ("\"again\"\n".into(), 300));
}

#[test]
fn shards_that_are_replaced_during_a_pass_end_it() {
    let folder = tempfile::tempdir().unwrap();
    let write = |first| format!(r#"from_range({first}, 200_000) |> write("t.txt", shards=2)"#);
    run(folder.path(), &write(0));
    let mut command = tfp(folder.path(), &["-e", r#"read_lines("t-*")"#, "--threads", "1"]);
    let mut reader = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(reader.stdout.take().unwrap());
    lines.read_line(&mut String::new()).unwrap();
    run(folder.path(), &write(2));
    lines.read_to_end(&mut Vec::new()).unwrap();
    let output = reader.wait_with_output().unwrap();
    assert!(String::from_utf8(output.stderr).unwrap().contains("has changed since this pass began"));
}
