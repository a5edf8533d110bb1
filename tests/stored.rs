//! What earlier releases stored still opens. `stored/README.md` describes the files.

mod common;

use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use common::{root, tfp};

/// A folder with the stored files, in which they may be written over.
fn copy_of(version: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for entry in fs::read_dir(root().join("tests/stored").join(version)).unwrap() {
        let original = entry.unwrap().path();
        let copy = folder.path().join(original.file_name().unwrap());
        if original.is_dir() {
            std::os::unix::fs::symlink(&original, copy).unwrap();
        } else {
            fs::copy(&original, copy).unwrap();
        }
    }
    folder
}

#[track_caller]
fn elements(folder: &Path, arguments: &[&str]) -> Vec<String> {
    let output = tfp(folder, arguments).args(["--format", "json"]).output().unwrap();
    assert!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().lines().map(String::from).collect()
}

#[test]
fn every_kind_of_cursor_resumes() {
    ["v1", "v2"].into_iter().for_each(resume_each_in);
}

fn resume_each_in(version: &str) {
    let folder = copy_of(version);
    for line in fs::read_to_string(folder.path().join("checkpoints.jsonl")).unwrap().lines() {
        let case: serde_json::Value = serde_json::from_str(line).unwrap();
        let checkpoint = BASE64_STANDARD.decode(case["checkpoint"].as_str().unwrap()).unwrap();
        fs::write(folder.path().join("state"), checkpoint).unwrap();
        let rest = elements(folder.path(), &["-e", case["code"].as_str().unwrap(), "--checkpoint", "state"]);
        assert_eq!(serde_json::json!(rest), case["rest"], "{}", case["name"]);
    }
}

#[test]
fn nested_cursors_resume() {
    let folder = copy_of("v1");
    let whole = elements(folder.path(), &["nested.tfp", "--seed", "5"]);
    assert_eq!(elements(folder.path(), &["nested.tfp", "--checkpoint", "nested.checkpoint"]), whole[20..]);
}

#[test]
fn a_cache_from_builtins_that_meant_otherwise_is_made_again() {
    let folder = copy_of("v1");
    let cache = || fs::read(folder.path().join("elements.cache")).unwrap();
    let stored = cache();
    assert_eq!(elements(folder.path(), &["cached.tfp"]), ["[3,3]"]);
    assert_ne!(cache(), stored);
}
