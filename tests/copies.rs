//! States whose data has been copied, moved, touched or changed, and listings of many files.

mod common;

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use common::{tfp, transcript};

/// Writes the file with a time long past, which `day` tells from others.
fn write(path: &Path, contents: impl AsRef<[u8]>, day: u64) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, contents).unwrap();
    File::open(path).unwrap().set_modified(UNIX_EPOCH + Duration::from_secs(day * 86_400)).unwrap();
}

fn write_data(folder: &Path, day: u64) {
    for number in 0..8 {
        let lines = format!("{number}a\n{number}b\n{number}c\n");
        write(&folder.join(format!("{}/{number}.jpg", number % 2)), lines, day);
    }
}

fn run(folder: &Path, arguments: &[&str]) -> (Option<i32>, String) {
    transcript(tfp(folder, &[arguments, &["--format", "json", "--seed", "1"]].concat()))
}

#[track_caller]
fn output(folder: &Path, arguments: &[&str]) -> String {
    let (status, text) = run(folder, arguments);
    assert_eq!(status, Some(0), "{arguments:?}: {text}");
    text
}

#[track_caller]
fn assert_refused(folder: &Path, arguments: &[&str], cause: &str) {
    let (status, text) = run(folder, arguments);
    assert!(status == Some(1) && text.contains("cannot resume") && text.contains(cause), "{arguments:?}: {text}");
}

/// Each reads the files of `write_data` under `root`, among them `0/0.jpg` for its first elements.
const PIPELINES: [&str; 7] = [
    "read_lines(root) |> shuffle(5)",
    r#"read_lines(f"{root}/*/*.jpg")"#,
    r#"list_files(f"{root}/*/*") |> shuffle(4) |> map(io.read_file)"#,
    r#"list_files(f"{root}/**") |> interleave(path => read_lines(path), cycle_length=3)"#,
    "read_class_folders(root, list_classes(root)) |> shuffle(3)",
    r#"from_range(8) |> map(n => io.read_file(f"{root}/{n % 2}/{n}.jpg"))"#,
    r#"from_range(read_lines(root) |> fit(f"{root}/.count", count))"#,
];

#[test]
fn a_state_follows_its_data_to_the_folder_of_a_parameter() {
    for pipeline in PIPELINES {
        let folder = tempfile::tempdir().unwrap();
        let here = folder.path();
        let code = format!("param root = \"old\"; {pipeline}");
        write_data(&here.join("old"), 1);
        output(here, &["-e", &code, "--checkpoint", "state", "--limit", "2"]);
        fs::remove_dir_all(here.join("old")).unwrap();

        let new = here.join("deep/new");
        let setting = format!("root={}", new.display());
        let resume = ["-e", &code, "--set", &setting, "--checkpoint", "state"];
        write_data(&new, 2);
        write(&new.join("0/0.jpg"), "0a\n0B\n0c\n", 1);
        assert_refused(here, &resume, "the data in");

        write_data(&new, 2);
        let whole = output(here, &resume[..4]);
        let rest = output(here, &[&resume[..], &["--limit", "2"]].concat()) + &output(here, &resume);
        assert_eq!(rest.lines().collect::<Vec<_>>(), whole.lines().skip(2).collect::<Vec<_>>(), "{pipeline}");
    }
}

#[test]
fn a_state_follows_a_script_and_its_data_to_another_folder() {
    for pipeline in PIPELINES {
        let folder = tempfile::tempdir().unwrap();
        let here = folder.path();
        for (day, copy) in (1..).zip(["old", "new"]) {
            write(&here.join(copy).join("a.tfp"), format!("let root = \"data\"; {pipeline}"), day);
            write_data(&here.join(copy).join("data"), day);
        }
        let whole = output(here, &["old/a.tfp"]);
        let first = output(here, &["old/a.tfp", "--checkpoint", "state", "--limit", "2"]);
        fs::remove_dir_all(here.join("old")).unwrap();
        assert_eq!(first + &output(&here.join("new"), &["a.tfp", "--checkpoint", "../state"]), whole, "{pipeline}");
    }
}

#[test]
fn only_a_path_that_leads_to_the_same_data_may_differ() {
    let folder = tempfile::tempdir().unwrap();
    let here = folder.path();
    for (path, lines) in [("a/x", "1\n2\n"), ("copy/x", "1\n2\n"), ("b/x", "3\n4\n"), ("renamed/y", "1\n2\n")] {
        write(&here.join(path), lines, 1);
    }
    let code = |first: &str, second: &str, tag: &str| {
        format!(r#"read_lines(["{first}", "{second}"]) |> map(line => (line, "{tag}"))"#)
    };
    output(here, &["-e", &code("a", "b", "a"), "--checkpoint", "state", "--limit", "1"]);
    for other in [code("b", "a", "a"), code("a", "b", "copy"), code("a", "a", "a"), code("renamed", "b", "a")] {
        assert_refused(here, &["-e", &other, "--checkpoint", "state"], "the script");
    }
    let resumed = output(here, &["-e", &code("copy/", "b", "a"), "--checkpoint", "state", "--limit", "1"]);
    assert_eq!(resumed, "[\"2\",\"a\"]\n");
}

#[test]
fn a_large_file_may_have_a_new_time_but_no_new_byte() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.bin");
    let step = ["-e", r#"read_fixed_records("a.bin", 2)"#, "--checkpoint", "state", "--limit", "1"];
    let mut bytes = vec![b'a'; 17 << 20];
    for day in [1, 2] {
        write(&path, &bytes, day);
        assert_eq!(output(folder.path(), &step).lines().count(), 1);
    }
    bytes[7_654_321] = b'b';
    write(&path, &bytes, 2);
    assert_refused(folder.path(), &step, "the data in a.bin has changed");
}

#[test]
fn a_huge_file_is_sampled_and_says_so() {
    let folder = tempfile::tempdir().unwrap();
    let file = File::create(folder.path().join("a.bin")).unwrap();
    let step = ["-e", r#"read_fixed_records("a.bin", 2)"#, "--checkpoint", "state", "--limit", "1"];
    let set = |bytes: u64, second: u64| {
        file.set_len(bytes).unwrap();
        file.set_modified(UNIX_EPOCH + Duration::from_secs(second)).unwrap();
    };
    set(1 << 30, 1);
    assert!(!(output(folder.path(), &step) + &output(folder.path(), &step)).contains("warning"));
    set(1 << 30, 2);
    assert!(output(folder.path(), &step).contains("only its sizes and samples"));
    set((1 << 30) + 2, 2);
    assert_refused(folder.path(), &step, "the data in a.bin has changed");
}

#[test]
fn a_state_and_a_cache_follow_the_files_of_a_long_listing() {
    let folder = tempfile::tempdir().unwrap();
    let here = folder.path();
    (0..1100).for_each(|number| write(&here.join(format!("data/{number}")), "a", 1));
    let step = ["-e", r#"list_files("data/*")"#, "--checkpoint", "state", "--limit", "1"];
    let cached =
        ["-e", r#"list_files("data/*") |> map(path => print("made")) |> cache("kept") |> take(2000) |> count"#];
    let is_made = || output(here, &cached).contains("made");
    output(here, &step);
    assert_eq!([is_made(), is_made()], [true, false]);
    write(&here.join("data/777"), "b", 2);
    assert_refused(here, &step, "the data in data/* has changed");
    assert!(is_made());
}
