use std::sync::Arc;

use super::*;
use crate::error::Result;
use crate::formats::inference::SAMPLE_RECORDS;
use crate::formats::input::Input;
use crate::formats::paths::FilePath;

/// The inferred spec, and then each record as it is written back or its error. Batches have `rows` records.
fn read_in_batches(bytes: &[u8], rows: usize) -> Result<Vec<String>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let path = FilePath { shown: "f".into(), actual: file.path().into() };
    let Some(schema) = infer(std::slice::from_ref(&path))? else { return Ok(vec![]) };
    let (mut records, mut encoder) = (Records::open(&path, Input::open, Arc::new(drop))?, encoder(&schema.spec())?);
    let mut out = format!("{}\n", schema.spec()).into_bytes();
    while let Some(batch) = records.next_batch(rows).transpose() {
        for piece in batch.map_or_else(|error| vec![Err(error)], |batch| parse(&batch, &schema)) {
            match piece {
                Ok((columns, numbers)) => encoder.encode(&columns, numbers.len(), &mut out)?,
                Err(error) => out.extend(format!("{error}\n").bytes()),
            }
        }
    }
    Ok(String::from_utf8(out).unwrap().lines().map(String::from).collect())
}

fn read(text: impl AsRef<[u8]>) -> Vec<String> {
    let [one, many] =
        [1, 1000].map(|rows| read_in_batches(text.as_ref(), rows).unwrap_or_else(|error| vec![error.to_string()]));
    assert_eq!(one, many);
    many
}

#[test]
fn dtypes_keep_every_value() {
    for (first, second, dtype) in [
        ("1", "-9223372036854775808", "int64"),
        ("1", "9223372036854775808", "string"),
        ("1", "2.5", "float32"),
        ("1", "null", "float32"),
        ("16777217", "null", "float64"),
        ("0.5", "3.14159265", "float64"),
        ("NaN", "-Infinity", "float32"),
        ("true", "false", "bool"),
        ("true", "null", "float32"),
        ("null", "null", "string"),
        ("\"1\"", "null", "string"),
    ] {
        let lines = read(format!("{{\"a\": {first}}}\n{{\"a\": {second}}}"));
        assert_eq!(lines[0], format!("{{a: {dtype}[]}}"));
        assert!(lines.len() == 3 && lines[1..].iter().all(|line| line.starts_with('{')), "{lines:?}");
    }
}

#[test]
fn what_is_read_is_written_back_the_same() {
    let lines = [
        r#"{"box":[[1,2],[3,4]],"points":[[0.5,NaN]],"spans":[[1],[2,3]],"s":"é\"\n\u001b","o":{"e":{}}}"#,
        r#"{"box":[[5,6],[7,8]],"points":[],"spans":[[],[4]],"s":"","o":{"e":{}}}"#,
    ];
    let spec = "{box: int64[2, 2], points: float32[?, 2], spans: ragged(int64[2, ?]), s: string[], o: {e: {}}}";
    assert_eq!(read(lines.join("\n")), [spec, lines[0], lines[1]]);
    assert_eq!(read(format!("\n [\n{}\n]\n", lines.join("\n,"))), [spec, lines[0], lines[1]]);
}

#[test]
fn a_damaged_record_leaves_nothing_behind() {
    let lines =
        read("{\"a\":[1],\"b\":\"x\"}\n{\"a\":[2,3],\"b\":\"y\",\"b\":\"z\"}\n{\"a\":[7,\n{\"a\":[4],\"b\":\"w\"}");
    assert_eq!(lines[2], "line 2 of \"f\": an object has the key `b` twice");
    assert!(lines[3].starts_with("line 3 of \"f\" is not JSON"));
    assert_eq!([&lines[1], &lines[4]], [r#"{"a":[1],"b":"x"}"#, r#"{"a":[4],"b":"w"}"#]);
}

#[test]
fn a_late_value_that_would_change_is_an_error() {
    for (usual, late, problem) in [
        ("1", r#""v":1.5"#, "`v` is int64[], which cannot keep 1.5"),
        ("1", r#""v":null"#, "`v` is int64[], which cannot keep a missing value"),
        ("1", r#""v":1,"w":2"#, "the key `w` is in none of the first 10000 records"),
        ("0.5", r#""v":16777217"#, "`v` is float32[], which cannot keep 16777217"),
        ("3.14159265", r#""v":9007199254740993"#, "`v` is float64[], which cannot keep 9007199254740993"),
        ("0.5", r#""v":9223372036854775807"#, "`v` is float32[], which cannot keep 9223372036854775807"),
        ("\"a\"", r#""v":1"#, "`v` is string[], which cannot keep 1"),
        ("[1]", r#""v":[1,2]"#, "`v` is int64[1], which cannot keep a list of 2 items"),
    ] {
        let text = format!("{{\"v\":{usual}}}\n").repeat(SAMPLE_RECORDS) + &format!("{{{late}}}");
        assert_eq!(
            read_in_batches(text.as_bytes(), 4096).unwrap().pop().unwrap(),
            format!("line 10001 of \"f\": {problem}")
        );
    }
}

#[test]
fn an_array_cut_anywhere_is_an_error_after_its_whole_records() {
    let text = r#"[{"a":"],\"\\"},{"a":"}"}]"#;
    for end in 1..text.len() {
        let lines = read(&text[..end]);
        assert!(lines.last().unwrap().contains("is cut short"), "{lines:?}");
        let whole = [15, 25].iter().filter(|&&closed| closed <= end).count();
        assert_eq!(lines.iter().filter(|line| line.starts_with("{\"")).count(), whole, "{end}");
    }
    assert!(read(format!("{text} []")).pop().unwrap().contains("goes on after the array"));
    assert!(read(" [ ] ").is_empty());
}

#[test]
fn an_array_may_be_windows_1252() {
    assert_eq!(read(b"[{\"a\":\"caf\xe9\"}]")[1], r#"{"a":"café"}"#);
}

#[test]
fn nesting_is_limited() {
    let nested = |depth| r#"{"a":"#.repeat(depth) + "1" + &"}".repeat(depth);
    assert_eq!(read(nested(128))[1], nested(128));
    for depth in [129, 100_000] {
        assert_eq!(read(nested(depth)), ["line 1 of \"f\": its values nest more than 128 deep"]);
    }
}
