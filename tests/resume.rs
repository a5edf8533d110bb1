//! Checkpoints and file caches, across processes.

mod common;

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Command, Stdio};

use common::{tfp, transcript};

/// Every kind of state: a reader, a generator, random draws, buffers, and stages that are resumed by replaying.
const PIPELINE: &str = r#"
param size = 3
fn squares() { for i in range(40) { yield range(i % 4) * i } }
let lines = read_lines("words.txt") |> filter(w => w != "w3") |> map(w => range(strings.length(w)))
sample_from_datasets([lines, squares(), from_range(30) |> window(3) |> flat_map(w => w |> batch(3))])
  |> map(v => v + random.uniform([], maxval=100, dtype=int64))
  |> shuffle(7)
  |> repeat(2)
  |> padded_batch(size)
"#;

fn folder() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("words.txt"), (0..60).map(|i| format!("w{i}\n")).collect::<String>()).unwrap();
    folder
}

fn run(folder: &Path, code: &str, flags: &[&str]) -> (Option<i32>, String) {
    transcript(tfp(folder, &[&["-e", code, "--format", "json"], flags].concat()))
}

#[track_caller]
fn output(folder: &Path, code: &str, flags: &[&str]) -> String {
    let (status, text) = run(folder, code, flags);
    assert_eq!(status, Some(0), "{text}");
    text
}

#[test]
fn a_run_in_pieces_is_the_whole_run_whatever_its_layout_and_threads() {
    let folder = folder();
    let whole = output(folder.path(), PIPELINE, &["--seed", "5"]);
    let reformatted = PIPELINE.replace("\n  |>", " |>").replace("param size = 3", "# Sizes.\nparam size=3;");
    let mut pieces = output(folder.path(), PIPELINE, &["--seed", "5", "--checkpoint", "state", "--limit", "1"]);
    for (code, threads) in [(PIPELINE, "1"), (&reformatted, "3")].into_iter().cycle().take(10) {
        pieces += &output(folder.path(), code, &["--checkpoint", "state", "--limit", "9", "--threads", threads]);
    }
    assert_eq!(pieces, whole);
}

#[test]
fn a_state_from_something_else_is_refused_by_name() {
    let folder = folder();
    output(folder.path(), PIPELINE, &["--checkpoint", "state", "--limit", "4"]);
    let saved = fs::read(folder.path().join("state")).unwrap();
    let refuses = |code: &str, flags: &[&str], expected: &str| {
        let before = fs::read(folder.path().join("state")).unwrap();
        let (status, text) = run(folder.path(), code, &[&["--checkpoint", "state"], flags].concat());
        assert!(status == Some(1) && text.contains(expected), "{text}");
        assert_eq!(fs::read(folder.path().join("state")).unwrap(), before);
    };
    refuses(&PIPELINE.replace("shuffle(7)", "shuffle(8)"), &[], "the script has changed");
    refuses(PIPELINE, &["--set", "size=4"], "the parameter `size` has changed");
    refuses(PIPELINE, &["--seed", "1"], "the seed has changed");
    fs::write(folder.path().join("words.txt"), "other").unwrap();
    refuses(PIPELINE, &[], "the data in words.txt has changed");
    fs::write(folder.path().join("state"), &saved[..saved.len() - 9]).unwrap();
    refuses(PIPELINE, &[], "damaged");
}

#[test]
fn a_file_that_a_stage_opened_may_not_change_either() {
    let (folder, code) = (folder(), r#"from_slices(["words.txt"]) |> interleave(name => read_lines(name))"#);
    output(folder.path(), code, &["--checkpoint", "state", "--limit", "2"]);
    assert_eq!(output(folder.path(), code, &["--checkpoint", "state", "--limit", "1"]), "\"w2\"\n");
    fs::write(folder.path().join("words.txt"), "other").unwrap();
    assert!(run(folder.path(), code, &["--checkpoint", "state"]).1.contains("the data in words.txt has changed"));
}

#[test]
fn a_signal_saves_just_what_was_printed() {
    for signal in ["-INT", "-TERM"] {
        let (folder, code) = (folder(), "counter() |> map(x => x + 1)");
        let mut child = tfp(folder.path(), &["-e", code, "--checkpoint", "state"])
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let (mut out, mut printed) = (BufReader::new(child.stdout.take().unwrap()), String::new());
        out.read_line(&mut printed).unwrap();
        assert!(Command::new("sh").args(["-c", &format!("kill {signal} {}", child.id())]).status().unwrap().success());
        out.read_to_string(&mut printed).unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(1));
        let next = output(folder.path(), code, &["--checkpoint", "state", "--limit", "1"]);
        assert_eq!(next.trim().parse(), Ok(printed.lines().count() + 1));
    }
}

#[test]
fn a_resumed_run_never_overwrites_its_earlier_output() {
    let folder = folder();
    let write = |to| run(folder.path(), "counter()", &["--checkpoint", "state", "--limit", "2", "-o", to]).0;
    assert_eq!(["state", "a.txt", "a.txt", "b.txt"].map(write), [1, 0, 1, 0].map(Some));
    assert_eq!(
        ["a.txt", "b.txt"].map(|name| fs::read_to_string(folder.path().join(name)).unwrap()),
        ["0\n1\n", "2\n3\n"]
    );
}

#[test]
fn the_state_of_a_pipeline_in_memory_is_small() {
    let (folder, code) = (folder(), "from_slices(range(200_000)) |> shuffle |> map(x => x + 1) |> batch(1000)");
    output(folder.path(), code, &["--checkpoint", "state", "--limit", "50"]);
    assert!(fs::metadata(folder.path().join("state")).unwrap().len() < 4096);
}

#[test]
fn a_shard_after_a_shuffle_needs_a_seed_from_somewhere() {
    let (folder, code) = (folder(), "from_range(9) |> shuffle |> shard(2, 0) |> count");
    let (status, text) = run(folder.path(), code, &[]);
    assert!(status == Some(1) && text.contains("allow(unseeded_shard)"), "{text}");
    assert_eq!(output(folder.path(), code, &["--seed", "1"]), "5\n");
    assert_eq!(output(folder.path(), &format!("set_seed(1); {code}"), &[]), "5\n");
}

const CACHED: &str = r#"
param extra = 0
from_slices(["note.txt"])
  |> map(name => { print("made"); strings.length(io.read_file(name)) + extra })
  |> cache("kept")
"#;

#[test]
fn a_cache_is_used_until_anything_behind_it_changes() {
    let folder = folder();
    let (note, kept) = (folder.path().join("note.txt"), folder.path().join("kept"));
    let cached = |code: &str, flags: &[&str]| output(folder.path(), code, flags).replace('\n', " ");
    fs::write(&note, "abc").unwrap();
    assert_eq!([cached(CACHED, &[]), cached(CACHED, &[])], ["made 3 ", "3 "]);
    assert_eq!(cached(&format!("{CACHED} |> map(n => -n)"), &[]), "-3 ");
    assert_eq!(cached(CACHED, &["--set", "extra=1"]), "made 4 ");
    assert_eq!(cached(&CACHED.replace("+ extra", "- extra"), &["--set", "extra=1"]), "made 2 ");
    assert_eq!(cached(CACHED, &[]), "made 3 ");
    fs::write(&note, "abcde").unwrap();
    assert_eq!(cached(CACHED, &[]), "made 5 ");
    let whole = fs::read(&kept).unwrap();
    fs::write(&kept, &whole[..whole.len() - 5]).unwrap();
    assert_eq!(cached(CACHED, &[]), "made 5 ");
}

#[test]
fn a_cache_is_whole_or_absent_and_spares_other_files() {
    let folder = folder();
    output(folder.path(), r#"from_range(9) |> cache("kept") |> take(2)"#, &[]);
    assert!(!folder.path().join("kept").exists());
    let (status, text) = run(folder.path(), r#"from_range(9) |> cache("words.txt")"#, &[]);
    assert!(status == Some(1) && text.contains("not a tfp cache"), "{text}");

    let code = r#"from_range(50_000) |> cache("kept") |> repeat(2) |> collect |> reduce_sum"#;
    let racers = [(); 3].map(|()| tfp(folder.path(), &["-e", code]).stdout(Stdio::piped()).spawn().unwrap());
    for racer in racers {
        assert_eq!(racer.wait_with_output().unwrap().stdout, b"2499950000\n");
    }
}

#[test]
fn a_named_change_resumes_and_a_restart_skips_nothing_more() {
    let folder = folder();
    let code = "param size; param weights; let from = n => from_range(n, n + 100) |> map(x => [x])
        mix([from(0), from(100)], weights) |> map(v => v[0]) |> batch(size)";
    let old = ["--checkpoint", "state", "--limit", "1", "--set", "size=2", "--set", "weights=[1, 0]"];
    let new = ["--checkpoint", "state", "--limit", "1", "--set", "size=3", "--set", "weights=[0, 1]"];
    assert_eq!(output(folder.path(), code, &old), "[0,1]\n");
    let (status, text) = run(folder.path(), code, &[&new[..], &["--changed", "weights"]].concat());
    assert!(status == Some(1) && text.contains("`--changed weights,batch_size`"), "{text}");

    let restarted = [&new[..], &["--changed", "weights,batch_size", "--skip-to", "2"]].concat();
    assert_eq!(output(folder.path(), code, &restarted), "[103,104,105]\n");
    assert_eq!(output(folder.path(), code, &restarted), "[106,107,108]\n");
    assert_eq!(output(folder.path(), code, &new), "[109,110,111]\n");
}
