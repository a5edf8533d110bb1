//! Scripts against what they are known to print.
//!
//! `tests/golden/TOPIC.tfp` holds cases, each under a line `### name`. Flags for `tfp` may follow the name after a
//! colon, as in `### typed output: --format typed`. `TOPIC.out` repeats each case above its output. Cases run in
//! `examples/` with `--seed 0`. The examples themselves are held to `tests/golden/examples.out`.
//! Both run in a temporary stand-in for `examples/`, so they may write to `out/`.
//!
//! `UPDATE_GOLDEN=1 cargo test --test golden` rewrites the `.out` files, and `GOLDEN=TOPIC` runs only one.

mod common;

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs, thread};

use common::{tfp, transcript};
use tempfile::TempDir;

fn folder(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

fn scripts_in(relative: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder(relative)).unwrap().map(|entry| entry.unwrap().path());
    let mut scripts: Vec<_> = paths.filter(|path| path.extension() == Some("tfp".as_ref())).collect();
    scripts.sort();
    scripts
}

/// A temporary folder that holds `examples/`, as links to all that is in ours but for `out/`.
fn scratch() -> TempDir {
    let scratch = tempfile::tempdir().unwrap();
    let examples = scratch.path().join("examples");
    fs::create_dir(&examples).unwrap();
    for entry in fs::read_dir(folder("examples")).unwrap().flatten().filter(|entry| entry.file_name() != "out") {
        symlink(entry.path(), examples.join(entry.file_name())).unwrap();
    }
    scratch
}

fn is_chosen(path: &Path) -> bool {
    env::var_os("GOLDEN").is_none_or(|topic| path.file_stem() == Some(&topic))
}

/// The text under each `### ` line, with that line's own text first.
fn sections(text: &str) -> Vec<String> {
    format!("\n{text}").split("\n### ").skip(1).map(|section| section.trim_end().to_owned()).collect()
}

fn run_case(case: &str) -> String {
    let (title, source) = case.split_once('\n').unwrap_or((case, ""));
    let scratch = scratch();
    let mut command = tfp(&scratch.path().join("examples"), &[]);
    command.args(title.split_once(": ").into_iter().flat_map(|(_, flags)| flags.split_whitespace()));
    command.args(["--seed", "0", "-e", source]);
    match transcript(command) {
        (Some(0), output) => format!("### {case}\n--- output\n{output}"),
        (Some(1), output) => format!("### {case}\n--- fails\n{output}"),
        (status, output) => panic!("the case `{title}` ends with status {status:?}:\n{output}"),
    }
}

/// Says how `actual` differs from the file, unless it is to replace the file's text.
fn difference(file: &Path, actual: &str) -> Option<String> {
    let expected = fs::read_to_string(file).unwrap_or_default();
    if expected == actual {
        return None;
    }
    if env::var_os("UPDATE_GOLDEN").is_some() {
        fs::write(file, actual).unwrap();
        return None;
    }
    let only_in = |text: &str, other: &str| -> String {
        let others = sections(other);
        sections(text).iter().filter(|case| !others.contains(case)).map(|case| format!("### {case}\n\n")).collect()
    };
    let (file, gone, new) = (file.display(), only_in(&expected, actual), only_in(actual, &expected));
    Some(format!("{file} expects\n\n{gone}but the output is\n\n{new}If that is right, rerun with UPDATE_GOLDEN=1.\n"))
}

#[test]
fn topics_print_what_is_expected() {
    let check = |script: &Path| {
        let cases = sections(&fs::read_to_string(script).unwrap());
        assert!(!cases.is_empty(), "{} has no case", script.display());
        let outputs: Vec<_> = cases.iter().map(|case| run_case(case)).collect();
        difference(&script.with_extension("out"), &outputs.join("\n"))
    };
    let scripts = scripts_in("tests/golden");
    let differences: String = thread::scope(|scope| {
        let chosen = scripts.iter().filter(|script| is_chosen(script));
        let checks: Vec<_> = chosen.map(|script| scope.spawn(move || check(script))).collect();
        checks.into_iter().filter_map(|check| check.join().unwrap()).collect()
    });
    assert!(differences.is_empty(), "{differences}");
}

#[test]
fn examples_print_what_is_expected() {
    let run = |script: &PathBuf| {
        let name = format!("examples/{}", script.file_name().unwrap().display());
        let (status, output) = transcript(tfp(scratch().path(), &[&name, "--seed", "0"]));
        assert_eq!(status, Some(0), "{name} fails:\n{output}");
        format!("### {name}\n{output}")
    };
    let file = folder("tests/golden/examples.out");
    if is_chosen(&file) {
        let difference = difference(&file, &scripts_in("examples").iter().map(run).collect::<Vec<_>>().join("\n"));
        assert!(difference.is_none(), "{}", difference.unwrap_or_default());
    }
}
