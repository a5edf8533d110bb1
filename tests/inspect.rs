//! `tfp inspect`.

mod common;

use std::fs;
use std::path::Path;

use common::{tfp, transcript};

#[test]
fn it_tells_each_format_with_no_help() {
    let data = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/data");
    let folder = tempfile::tempdir().unwrap();
    for (name, expected) in [
        ("rides.tfrecord", "read_examples"),
        ("walks.jsonl", "read_jsonl"),
        ("points.npy", "load"),
        ("clicks.csv", "read_csv"),
    ] {
        fs::copy(data.join(name), folder.path().join("nameless")).unwrap();
        let (status, text) = transcript(tfp(folder.path(), &["inspect", "nameless"]));
        assert!(status == Some(0) && text.contains(expected), "{name}: {text}");
    }
}

#[test]
fn records_that_are_no_examples_are_shown_raw() {
    let folder = tempfile::tempdir().unwrap();
    transcript(tfp(folder.path(), &["-e", r#"from_slices(["one", "two"])"#, "-o", "words.tfrecord"]));
    let (status, text) = transcript(tfp(folder.path(), &["inspect", "words.tfrecord"]));
    assert!(status == Some(0) && text.contains("TFRecord, 2 records"), "{text}");
}

#[test]
fn it_summarises_fields_escapes_text_and_reports_damage() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("t.csv"), "size,note\n1.5,\x1b[2J\n,plain\n4,plain\n1,2,3\n").unwrap();
    let (status, text) = transcript(tfp(folder.path(), &["inspect", "t.csv"]));
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!(status, Some(1));
    assert!(!text.contains('\x1b'));
    for expected in [
        "CSV, 3 records, and 1 damaged",
        "spec: {size: float32?[], note: string[]}",
        "size float32?[] 1.5 to 4.0 1",
        r#""plain" 2, "\x1b[2J" 1"#,
        "line 5",
    ] {
        assert!(words.contains(expected), "no {expected} in {text}");
    }
}
