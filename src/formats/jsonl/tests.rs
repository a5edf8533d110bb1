use super::*;
use crate::formats::source::read_all;

/// The inferred spec, and then each record as it is written back or its error. Batches have `rows` records.
fn read_in_batches(bytes: &[u8], rows: usize) -> Result<Vec<String>> {
    read_after_sample(bytes, bytes, rows)
}

fn read_after_sample(sample: &[u8], bytes: &[u8], rows: usize) -> Result<Vec<String>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = FilePath::local("f", file.path());
    std::fs::write(&file, sample).unwrap();
    let source = Json::infer(std::slice::from_ref(&path), &Tree::None, Encoding::default())?;
    std::fs::write(&file, bytes).unwrap();
    let Some(spec) = source.spec() else { return Ok(vec![]) };
    let (mut encoder, mut out) = (encoder(&spec)?, format!("{spec}\n").into_bytes());
    for piece in read_all(&source, &path, rows)? {
        match piece {
            Ok(run) => encoder.encode(&run.columns, run.numbers.len(), &mut out)?,
            Err(error) => out.extend(format!("{error}\n").bytes()),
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
        ("1", "null", "int64?"),
        ("9007199254740993", "null", "int64?"),
        ("0.5", "3.14159265", "float64"),
        ("NaN", "-Infinity", "float32"),
        ("true", "false", "bool"),
        ("true", "null", "bool?"),
        ("null", "null", "string?"),
        ("\"1\"", "null", "string?"),
        ("\"1\"", "1", "json"),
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
        ("1", r#""v":1,"w":2"#, "the key `w` is in none of the sampled records"),
        ("0.5", r#""v":16777217"#, "`v` is float32[], which cannot keep 16777217"),
        ("3.14159265", r#""v":9007199254740993"#, "`v` is float64[], which cannot keep 9007199254740993"),
        ("0.5", r#""v":9223372036854775807"#, "`v` is float32[], which cannot keep 9223372036854775807"),
        ("\"a\"", r#""v":1"#, "`v` is string[], which cannot keep 1"),
        ("[1]", r#""v":[1,2]"#, "`v` is int64[1], which cannot keep a list of 2 items"),
    ] {
        let sample = format!("{{\"v\":{usual}}}\n");
        let lines = read_after_sample(sample.as_bytes(), format!("{sample}{{{late}}}").as_bytes(), 9).unwrap();
        assert_eq!(lines[2], format!("line 2 of \"f\": {problem}"));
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
fn an_array_is_held_to_its_encoding() {
    assert_eq!(read(b"[{\"a\":\"x\"},{\"a\":\"caf\xe9\"}]")[2], r#"record 1 of "f" is not valid UTF-8"#);
}

#[test]
fn indented_documents_are_records() {
    let text = "{\n  \"a\": [\n    1\n  ],\n  \"s\": \"}\"\n}\n{\n \"a\": []\n}{\"a\": [2]}";
    assert_eq!(read(text)[1..], [r#"{"a":[1],"s":"}"}"#, r#"{"a":[]}"#, r#"{"a":[2]}"#]);
    assert!(read(&text[..text.len() - 1]).pop().unwrap().contains("cut short"));
}

#[test]
fn values_of_no_one_structure_are_json() {
    let lines = read("{\"a\":\"x\"}\n{\"a\":[{\"b\": 1}]}\n{\"a\":null}");
    assert_eq!(lines, ["{a: json?[]}", r#"{"a":"x"}"#, r#"{"a":[{"b": 1}]}"#, r#"{"a":null}"#]);
    let maps: String = (0..2000).map(|n| format!("{{\"counts\":{{\"word{n}\":1}}}}\n")).collect();
    assert_eq!(read(maps)[..2], ["{counts: json[]}", r#"{"counts":{"word0":1}}"#]);
}

#[test]
fn nulls_and_absent_keys_are_written_back_as_they_were() {
    let lines = read("{}\n{\"o\":{\"a\":[1]}}\n{\"o\":{\"a\":[2,\n{\"b\":1.5}\n{\"o\":null}\n{\"o\":{\"a\":[3]}}\n{}");
    assert_eq!(lines[1..3], ["{}", r#"{"o":{"a":[1]}}"#]);
    assert_eq!(lines[4..], [r#"{"b":1.5}"#, r#"{"o":null}"#, r#"{"o":{"a":[3]}}"#, "{}"]);
}

#[test]
fn a_lone_surrogate_is_named() {
    for half in [r"\ud83d", r"\ud83d!", r"\ude00"] {
        assert!(read(format!("{{\"a\":\"\"}}\n{{\"a\":\"{half}\"}}"))[2].contains("lone surrogate"), "{half}");
    }
}

#[test]
fn nesting_is_limited() {
    let nested = |depth| r#"{"a":"#.repeat(depth) + "1" + &"}".repeat(depth);
    assert_eq!(read(nested(128))[1], nested(128));
    for depth in [129, 100_000] {
        assert_eq!(read(nested(depth)), ["line 1 of \"f\": its values nest more than 128 deep"]);
    }
}
