use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::error::Result;
use crate::formats::source::{Rows, read_all};
use crate::storage::paths::FilePath;
use crate::tensor::{Column, DType, Dense, StringsBuilder, Tree};

/// Each row as a script writes it, or its error, when blocks have about `most` lines.
fn read_in_blocks(text: &[u8], options: Options, most: usize) -> Result<Vec<String>> {
    read_after_sample(text, text, options, most)
}

fn read_after_sample(sample: &[u8], text: &[u8], options: Options, most: usize) -> Result<Vec<String>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = FilePath::local("t", file.path());
    std::fs::write(&file, sample).unwrap();
    let source = Csv::infer(std::slice::from_ref(&path), options)?;
    std::fs::write(&file, text).unwrap();
    let mut rows = Vec::new();
    for piece in read_all(&source, &path, most)? {
        match piece {
            Ok(Rows { columns, numbers, .. }) => {
                rows.extend((0..numbers.len()).map(|row| columns.map(|column| column.row(row).inline()).to_string()));
            }
            Err(error) => rows.push(error.to_string()),
        }
    }
    Ok(rows)
}

fn read_with(text: &str, options: Options) -> String {
    read_in_blocks(text.as_bytes(), options, 100).map_or_else(|error| error.to_string(), |rows| rows.join(" "))
}

fn read(text: &str) -> String {
    read_with(text, Options::default())
}

#[test]
fn every_dialect_gives_the_same_rows() {
    for text in [
        "a,b\n1,2.5\n3,4",
        "a\tb\r\n1\t2.5\r\n\r\n3\t4\r\n",
        "sep=;\nReport;\n;\na;b\n1;2,5\n3;4\n",
        "# one, two\n# \"three\n a , b \n\"1\", \"2.5\" \n\"\",\"\"\n3,4\n",
        "Report\n\na|b||\n1|2.5||\n3|4||\n",
        "a,b\n1,2.5,\n3,4,\n",
        "a,b,\n1,2.5\n3,4\n",
        "a,b\r1,2.5\r\n3,4\r",
        "a,b\r\r\n1,2.5\r\r\n3,4\r\r\n",
        "  a   b\n  1 2.5 \r\n  3   4\n",
        "\"a\" \"b\"\n1 2.5\n3 4\n",
        "a::b\n1::2.5\n3::4\n",
    ] {
        assert_eq!(read(text), "{a: 1, b: 2.5} {a: 3, b: 4.0}", "{text:?}");
    }
}

#[test]
fn a_header_is_a_row_that_does_not_fit() {
    assert_eq!(read("1,\n2,5\n"), "{column0: 1, column1: none} {column0: 2, column1: 5}");
    assert_eq!(read("007\n120\n"), r#"{column0: "007"} {column0: "120"}"#);
    assert_eq!(read("1,x\n"), r#"{column0: 1, column1: "x"}"#);
    assert_eq!(read(",a\n0,x\n"), r#"{column0: 0, a: "x"}"#);
    assert_eq!(read("# x,y\n1,2\n"), r##"{"# x": 1, y: 2}"##);
    assert_eq!(read("a\nNg, Bo\nAda\n"), r#"{a: "Ng, Bo"} {a: "Ada"}"#);
}

#[test]
fn no_value_changes() {
    assert_eq!(read("a,b\n00501,9007199254740993\n1,\n"), r#"{a: "00501", b: 9007199254740993} {a: "1", b: none}"#);
    assert_eq!(read("a,b\n16777217,1e999\nNA,1\n"), r#"{a: 16777217, b: "1e999"} {a: none, b: "1"}"#);
    assert!(read("a\n1,5\n2,25\n").contains("one column of numbers with commas"));
    assert!(read("a;b\n1,5;1.200\n").contains("both decimal marks"));
    assert!(read("a,b;c\nd,e;f\n").contains("could be the delimiter"));
}

#[test]
fn a_late_value_that_would_change_is_refused() {
    let late =
        [("1", "01"), ("1", "1.5"), ("1.5", "0.123456789"), ("1.5", "true"), ("1,5", "1.5"), ("1\nx;NA", "1.500")];
    for (usual, odd) in late {
        let sample = format!("a;b\nx;{usual}\n");
        let text = format!("{sample}x;{odd}\n");
        let rows = read_after_sample(sample.as_bytes(), text.as_bytes(), Options::default(), 9).unwrap();
        assert!(rows[0].starts_with('{') && rows.last().unwrap().contains("line "), "{rows:?}");
    }
}

#[test]
fn a_late_empty_cell_is_a_missing_value() {
    let rows = read_after_sample(b"a;b\nx;1\n", b"a;b\nx;1\nx;\n", Options::default(), 9).unwrap();
    assert_eq!(rows[1], r#"{a: "x", b: none}"#);
}

#[test]
fn a_first_row_that_could_be_either_is_refused() {
    for text in [
        "ham,hello\nspam,win\nham,bye\n",
        "a.wav|one\nb.wav|two\n",
        "2024-01-31,rain\n2024-02-01,sun\n",
        "it was a fine day,good\nand then it rained all night,bad\n",
        "0,1,2\n5,6,7\n",
        "x,2020\ny,5\n",
    ] {
        assert!(read(text).contains("may be a header or data"), "{text:?}");
        let rows = read_with(text, Options { header: Some(false), ..Options::default() });
        assert_eq!(rows.matches("column0").count(), text.lines().count());
    }
    assert_eq!(read("path,label\na.wav,label\n"), r#"{path: "a.wav", label: "label"}"#);
}

#[test]
fn names_may_be_numbers_repeats_or_one_short() {
    assert_eq!(read("0,1\n0.5,1.5\n"), r#"{"0": 0.5, "1": 1.5}"#);
    assert_eq!(read("land,2019,2020\nNO,5,6\n"), r#"{land: "NO", "2019": 5, "2020": 6}"#);
    assert_eq!(read("\"7\",\"9\"\n1,2\n"), r#"{"7": 1, "9": 2}"#);
    assert_eq!(read("x,x,x_1,x\n1,2,3,4\n"), "{x: 1, x_2: 2, x_1: 3, x_3: 4}");
    assert_eq!(read("\"x\" \"y\"\n\"r 1\" 1 \"a \\\"b\\\"\"\n"), r#"{column0: "r 1", x: 1, y: "a \"b\""}"#);
}

#[test]
fn text_is_trimmed_only_in_a_padded_file() {
    assert_eq!(read("t,n\r\n a ,1\r\nb ,2\r\n"), r#"{t: " a ", n: 1} {t: "b ", n: 2}"#);
    assert_eq!(read("n, t\n1, a \n2, b\n"), r#"{n: 1, t: "a"} {n: 2, t: "b"}"#);
    assert_eq!(read("n,t\r1,\"a\nb\"\r2,c\r"), r#"{n: 1, t: "a\nb"} {n: 2, t: "c"}"#);
}

#[test]
fn quotes_can_be_ordinary_or_escaped() {
    let text = "n\tt\n1\t\"a\n2\tb\"\n";
    let quoting = |quoting| read_with(text, Options { quoting, ..Options::default() });
    assert!(quoting(None).contains("lines 2 to 3"));
    assert_eq!(quoting(Some(false)), r#"{n: 1, t: "\"a"} {n: 2, t: "b\""}"#);
    assert_eq!(quoting(Some(true)), r#"{n: 1, t: "a\n2\tb"}"#);
    assert_eq!(read("n,t\n1,\"a \\\"b\\\", c\\\\\"\n2,d\\e\n"), r#"{n: 1, t: "a \"b\", c\\"} {n: 2, t: "d\\e"}"#);
    assert_eq!(read("n,t\n1,\"c:\\\"\n"), r#"{n: 1, t: "c:\\"}"#);
    assert_eq!(
        read_with("n,t\n1,a\\,b\n", Options { backslashes: Some(true), ..Options::default() }),
        r#"{n: 1, t: "a,b"}"#
    );
}

#[test]
fn a_point_that_may_group_thousands_needs_a_choice() {
    let decimal = |text, decimal| read_with(text, Options { decimal, ..Options::default() });
    assert!(decimal("a;b\n1.500;980\n", None).contains("decimals or thousands"));
    assert_eq!(decimal("a;b\n1.500;2.5\n", None), "{a: 1.5, b: 2.5}");
    assert_eq!(decimal("a;b\n1.500;980\n", Some(Marks::Point)), "{a: 1.5, b: 980}");
    assert_eq!(decimal("a;b;c\n1.500;-1.234,5;1.5\n", Some(Marks::Comma)), r#"{a: 1500, b: -1234.5, c: "1.5"}"#);
}

#[test]
fn a_single_column_may_hold_delimiters() {
    for text in ["t\nwell, yes\nno, never\n", "size n\nbig 1\nsmall 2\n"] {
        assert!(read(text).contains("is either"), "{text:?}");
        let rows = read_with(text, Options { delimiter: Some(Delimiter::NONE), ..Options::default() });
        assert!(text.lines().skip(1).all(|line| rows.contains(line)));
    }
}

#[test]
fn missing_values_have_many_spellings() {
    assert_eq!(read("a,b\nTRUE,None\nNA,<NA>\nFALSE,\\N\ntrue,1\n").matches("none").count(), 4);
}

#[test]
fn damage_costs_one_row() {
    assert_eq!(
        read("a,b\n1,\"x\n2,\"y\nz\"\n3\n4,\"w\n5,v\n"),
        "line 2 of \"t\" has a quote that is not closed {a: 2, b: \"y\\nz\"} \
         line 5 of \"t\" has 1 cell, but the table has 2 line 6 of \"t\" has a quote that is not closed {a: 5, b: \"v\"}"
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_size_of_blocks_changes_nothing(
        text in "(a,b\n)?[,,;\"\"\n\n\r #a01.:\\\\]{0,150}",
        most in 1..4usize,
        delimiter in prop::sample::select(vec!["", "", " ", "::", "\n"]),
        (quoting, backslashes) in any::<(Option<bool>, Option<bool>)>(),
    ) {
        let options = || Options { delimiter: Delimiter::new(delimiter.as_bytes()).ok(), quoting, backslashes, ..Options::default() };
        let read = |most| read_in_blocks(text.as_bytes(), options(), most).map_err(|error| error.to_string());
        prop_assert_eq!(read(most), read(1000));
    }

    #[test]
    fn short_integers_are_read_like_any(word in "[0-9]{1,9}|[0-9/:é-]{0,4}") {
        let is_short = word.len() <= 8 && !word.starts_with('-') && !cell::is_code(word.as_bytes());
        let short = cell::short_integer(format!("{word},12345678").as_bytes(), 0..word.len());
        prop_assert_eq!(short, word.parse().ok().filter(|_| is_short));
    }

    #[test]
    fn what_is_written_reads_back(
        rows in prop::collection::vec(("[,;|\t\"\n\r #aé]{0,4}", any::<f32>()), 1..6),
        width in 1..3usize,
    ) {
        let strings = rows.iter().map(|row| &row.0).collect::<StringsBuilder>().into_vector();
        let fields = [("s", strings), ("x", Dense::vector(rows.iter().map(|row| row.1).collect()))];
        let columns = Tree::record(fields.map(|(name, cells)| (name, Tree::Leaf(Column::Stacked(cells)))).into_iter().take(width));
        let mut text = Vec::new();
        encoder(&columns.map(|column| column.row_spec().unwrap())).unwrap().encode(&columns, rows.len(), &mut text).unwrap();
        let options = Options { dtypes: [("s".into(), DType::String)].into(), header: Some(true), ..Options::default() };
        let written = (0..rows.len()).map(|row| columns.map(|column| column.row(row).inline()).to_string());
        prop_assert_eq!(read_in_blocks(&text, options, 2).unwrap(), written.collect::<Vec<_>>());
    }
}
