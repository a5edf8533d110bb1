//! What earlier releases stored still opens. `stored/README.md` describes the files.

mod common;

use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use common::{root, tfp, transcript};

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
    for case in cases(folder.path(), "checkpoints.jsonl") {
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
fn an_old_checkpoint_cannot_check_a_named_change() {
    for version in ["v1", "v2"] {
        let folder = copy_of(version);
        let case = cases(folder.path(), "checkpoints.jsonl").remove(0);
        let checkpoint = BASE64_STANDARD.decode(case["checkpoint"].as_str().unwrap()).unwrap();
        fs::write(folder.path().join("state"), checkpoint).unwrap();
        let code = format!("{} |> batch(2)", case["code"].as_str().unwrap().trim());
        let flags = ["-e", &code, "--checkpoint", "state", "--changed", "batch_size"];
        let (status, text) = transcript(tfp(folder.path(), &flags));
        assert!(status == Some(1) && text.contains(&format!("format version {}", &version[1..])), "{text}");
    }
}

#[test]
fn a_cache_from_builtins_that_meant_otherwise_is_made_again() {
    let folder = copy_of("v1");
    let cache = || fs::read(folder.path().join("elements.cache")).unwrap();
    let stored = cache();
    assert_eq!(elements(folder.path(), &["cached.tfp"]), ["[3,3]"]);
    assert_ne!(cache(), stored);
}

fn cases(folder: &Path, file: &str) -> Vec<serde_json::Value> {
    fs::read_to_string(folder.join(file)).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn elements_that_a_cursor_held_come_back_with_their_missing_values_and_dtypes() {
    let folder = copy_of("v2");
    for case in cases(folder.path(), "held_values.jsonl") {
        let code = case["code"].as_str().unwrap();
        let checkpoint = BASE64_STANDARD.decode(case["checkpoint"].as_str().unwrap()).unwrap();
        fs::write(folder.path().join("state"), checkpoint).unwrap();
        let mut resumed = elements(folder.path(), &["-e", code, "--checkpoint", "state", "--limit", "1"]);
        resumed.extend(elements(folder.path(), &["-e", code, "--checkpoint", "state"]));
        let whole = elements(folder.path(), &["-e", code, "--seed", "5"]);
        assert_eq!(resumed, whole[case["position"].as_u64().unwrap() as usize..], "{}", case["name"]);
    }
}

#[test]
fn a_partition_places_rows_with_missing_values_and_times_where_it_did() {
    let folder = copy_of("v2");
    for case in cases(folder.path(), "placements.jsonl") {
        let ids = elements(folder.path(), &["-e", case["code"].as_str().unwrap()]);
        assert_eq!(format!("[{}]", ids.join(",")), case["ids"].to_string(), "{}", case["code"]);
    }
}

#[test]
fn a_fitted_summary_of_missing_values_and_times_still_serves() {
    let code = r#"let fitted = load_fitted("summary.json")
        read_parquet("data/values.parquet") |> map(r =>
          [lookup(r.name, fitted.name.values), lookup(r.raw, fitted.raw.values), lookup(r.day, fitted.day.values)]
        ) |> unbatch |> filter(found => found >= 0) |> count"#;
    let folder = copy_of("v2");
    let summary: serde_json::Value =
        serde_json::from_slice(&fs::read(folder.path().join("summary.json")).unwrap()).unwrap();
    let counted = |field: &str| {
        let counts = summary["value"][field]["counts"].as_array().unwrap();
        counts.iter().map(|count| count.as_u64().unwrap()).sum::<u64>()
    };
    assert_eq!(
        elements(folder.path(), &["-e", code]),
        [["name", "raw", "day"].map(counted).iter().sum::<u64>().to_string()]
    );
}
