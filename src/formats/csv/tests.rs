use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::error::Result;
use crate::formats::input::Input;
use crate::formats::paths::FilePath;
use crate::formats::text::Lines;
use crate::tensor::{Column, DType, Dense, StringsBuilder, Tree};

/// Each row as a script writes it, or its error, when blocks have about `most` lines.
fn read_in_blocks(text: &[u8], options: Options, most: usize) -> Result<Vec<String>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let path = FilePath { shown: "t".into(), actual: file.path().into() };
    let schema = Arc::new(Schema::infer(std::slice::from_ref(&path), options)?);
    let mut reader = Reader::new(Lines::new(Input::open(&path)?, Arc::new(drop))?, &path, schema)?;
    let mut rows = Vec::new();
    while let Some(block) = reader.next_block(most)? {
        let Parsed { columns, pieces, .. } = block.parse();
        for piece in pieces {
            match piece {
                Ok(run) => rows.extend(run.map(|row| columns.map(|column| column.row(row).inline()).to_string())),
                Err(error) => rows.push(error.to_string()),
            }
        }
    }
    Ok(rows)
}

fn read(text: &str) -> String {
    read_in_blocks(text.as_bytes(), Options::default(), 100)
        .map_or_else(|error| error.to_string(), |rows| rows.join(" "))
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
    ] {
        assert_eq!(read(text), "{a: 1, b: 2.5} {a: 3, b: 4.0}", "{text:?}");
    }
}

#[test]
fn a_header_is_a_row_that_does_not_fit() {
    assert_eq!(read("1,\n2,5\n"), "{column0: 1, column1: nan} {column0: 2, column1: 5.0}");
    assert_eq!(read("007\n120\n"), r#"{column0: "007"} {column0: "120"}"#);
    assert_eq!(read("1,x\n"), r#"{column0: 1, column1: "x"}"#);
    assert_eq!(read(",a\n0,x\n"), r#"{column0: 0, a: "x"}"#);
    assert_eq!(read("# x,y\n1,2\n"), r##"{"# x": 1, y: 2}"##);
    assert_eq!(read("a\nNg, Bo\nAda\n"), r#"{a: "Ng, Bo"} {a: "Ada"}"#);
}

#[test]
fn no_value_changes() {
    assert_eq!(read("a,b\n00501,9007199254740993\n1,\n"), r#"{a: "00501", b: "9007199254740993"} {a: "1", b: ""}"#);
    assert_eq!(read("a,b\n16777217,1e999\nNA,1\n"), r#"{a: 16777217.0, b: "1e999"} {a: nan, b: "1"}"#);
    assert!(read("a\n1,5\n2,25\n").contains("one column of numbers with commas"));
    assert!(read("a;b\n1,5;1.200\n").contains("both decimal marks"));
    assert!(read("a,b;c\nd,e;f\n").contains("could be the delimiter"));
}

#[test]
fn a_late_value_that_would_change_is_refused() {
    let late = [("1", ""), ("1", "01"), ("1", "1.5"), ("1.5", "0.123456789"), ("1.5", "true"), ("1,5", "1.5")];
    for (usual, odd) in late {
        let text = format!("a;b\n{}x;{odd}\n", format!("x;{usual}\n").repeat(10_000));
        let rows = read_in_blocks(text.as_bytes(), Options::default(), 999).unwrap();
        assert!(rows[9_999].starts_with('{') && rows[10_000].contains("line 10002"), "{}", rows[10_000]);
    }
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
    fn the_size_of_blocks_changes_nothing(text in "(a,b\n)?[,,;\"\"\n\n\r #a01.]{0,150}", most in 1..4usize) {
        let read = |most| read_in_blocks(text.as_bytes(), Options::default(), most).map_err(|error| error.to_string());
        prop_assert_eq!(read(most), read(1000));
    }

    #[test]
    fn short_integers_are_read_like_any(word in "[0-9]{1,9}|[0-9/:é-]{0,4}") {
        let is_short = word.len() <= 8 && !word.starts_with('-') && !cell::is_code(word.as_bytes());
        let short = cell::short_integer(format!("{word},12345678").as_bytes(), 0..word.len());
        prop_assert_eq!(short, word.parse().ok().filter(|_| is_short));
    }

    #[test]
    fn short_numbers_are_read_like_any(word in "[-+]?[0-9]{0,4}[.]?[0-9]{0,4}|[0-9.+-]{0,4}") {
        let is_short = word.len() <= 7 && !cell::is_code(word.as_bytes());
        let short = cell::short_number(word.as_bytes(), b'.').map(|(value, _)| (value.to_bits(), value as f32));
        let exact = word.parse().ok().map(f64::to_bits).zip(word.parse().ok());
        prop_assert_eq!(short, exact.filter(|_| is_short));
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
        let options = Options { dtypes: [("s".into(), DType::String)].into(), ..Options::default() };
        let written = (0..rows.len()).map(|row| columns.map(|column| column.row(row).inline()).to_string());
        prop_assert_eq!(read_in_blocks(&text, options, 2).unwrap(), written.collect::<Vec<_>>());
    }
}
