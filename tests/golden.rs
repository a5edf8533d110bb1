//! The scripts in `tests/golden` and `examples`, run by `tfp test`.
//!
//! `UPDATE_GOLDEN=1 cargo test --test golden` rewrites the `.out` files, and `GOLDEN=TOPIC` runs only one.

mod common;

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs, thread};

use common::{files_in, root, scratch, tfp, transcript};

/// Tests `script` against `expected` in a stand-in for `examples/`, and gives the report if it fails.
fn failure(script: &Path, expected: &Path) -> Option<String> {
    let (folder, updates) = (scratch(), env::var_os("UPDATE_GOLDEN").is_some());
    if updates && !expected.exists() {
        fs::write(expected, "").unwrap();
    }
    let link = folder.path().join(script.file_name().unwrap());
    _ = fs::remove_file(&link);
    symlink(script, &link).unwrap();
    symlink(expected, link.with_extension("out")).unwrap();
    let mut command = tfp(folder.path(), &["test", script.file_name().unwrap().to_str().unwrap()]);
    command.args(updates.then_some("--update"));
    let (status, report) = transcript(command);
    (status != Some(0) || report.contains("ends in an error")).then_some(report)
}

fn assert_all_pass(scripts: Vec<PathBuf>, outputs: &Path) {
    assert!(!scripts.is_empty());
    let chosen =
        scripts.iter().filter(|script| env::var_os("GOLDEN").is_none_or(|topic| script.file_stem() == Some(&topic)));
    let expected = |script: &Path| outputs.join(script.file_name().unwrap()).with_extension("out");
    let failures: String = thread::scope(|scope| {
        let tests: Vec<_> = chosen.map(|script| scope.spawn(move || failure(script, &expected(script)))).collect();
        tests.into_iter().filter_map(|test| test.join().unwrap()).collect()
    });
    assert!(failures.is_empty(), "{failures}Here, that is UPDATE_GOLDEN=1.");
}

#[test]
fn topics_print_what_is_expected() {
    assert_all_pass(files_in("tests/golden", "tfp"), &root().join("tests/golden"));
}

#[test]
fn examples_print_what_is_expected() {
    assert_all_pass(files_in("examples", "tfp"), &root().join("tests/golden/examples"));
}

#[test]
fn examples_and_workloads_are_formatted() {
    assert_eq!(transcript(tfp(root(), &["fmt", "--check", "examples", "benches"])), (Some(0), String::new()));
}
