use std::io::{self, Cursor, Read};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::storage::input::tests::compressed;

/// Gives at most `step` bytes a read.
struct Trickle<R> {
    bytes: R,
    step: usize,
}

impl<R: Read> Read for Trickle<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.bytes.by_ref().take(self.step as u64).read(buffer)
    }
}

fn open(bytes: impl Read + Send + 'static, encoding: Encoding) -> Result<Lines> {
    Lines::new(Input::plain(&FilePath::local("data", "data"), bytes).decompressed()?, encoding)
}

/// The lines, with each error's headline after a `!` in its place.
fn read_in_steps(bytes: &[u8], step: usize, most: usize, longest_line: usize) -> Vec<String> {
    let mut lines = match open(Trickle { bytes: Cursor::new(bytes.to_vec()), step }, Encoding::default()) {
        Ok(lines) => Lines { longest_line, ..lines },
        Err(error) => return vec![format!("!{error}")],
    };
    let mut all = Vec::new();
    while let Some(outcome) = lines.next_block(most).transpose() {
        match outcome {
            Ok(block) => {
                assert_eq!((block.first_line, block.line_count), (all.len() as u64 + 1, block.lines().count()));
                assert!((1..=most).contains(&block.line_count));
                all.extend(block.lines().map(|line| String::from_utf8(line.to_vec()).unwrap()));
            }
            Err(error) => all.push(format!("!{error}")),
        }
    }
    all
}

fn read(bytes: &[u8]) -> Vec<String> {
    read_in_steps(bytes, usize::MAX, 100, 1000)
}

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(unit).collect()
}

#[test]
fn every_encoding_and_ending_gives_the_same_lines() {
    let expected = ["café – 3 €", "", " 😀\t"];
    for (ending, last) in [("\n", "\n"), ("\n", ""), ("\r\n", "\r\n"), ("\r\n", ""), ("\r", "\r"), ("\r", "")] {
        let text = expected.join(ending) + last;
        let marked = format!("\u{feff}{text}");
        for bytes in [utf16(&marked, u16::to_le_bytes), utf16(&marked, u16::to_be_bytes), marked.into(), text.into()] {
            assert_eq!(read(&bytes), expected, "{bytes:?}");
        }
    }
    assert!(read(b"").is_empty() && read("\u{feff}".as_bytes()).is_empty());
}

#[test]
fn a_cr_ends_lines_only_where_no_lf_does() {
    assert_eq!(read(b"a\rb\nc\rd"), ["a\rb", "c\rd"]);
    let lines = read("0123456789\r".repeat(200_000).as_bytes());
    assert!(lines.len() == 200_000 && lines.iter().all(|line| line == "0123456789"));
}

#[test]
fn no_other_encoding_is_guessed() {
    assert_eq!(read(b"a\ncaf\xe9\n\xc3\xa9"), ["a", "!line 2 of \"data\" is not valid UTF-8", "é"]);
}

#[test]
fn a_named_encoding_is_used_unless_a_mark_says_otherwise() {
    for (bytes, name, text) in [
        (&b"\x93\x8c\x8b\x9e"[..], "Shift_JIS", "東京"),
        (b"\x93\x8c\x8b\x9e", "cp932", "東京"),
        (b"caf\xe9 \x80", "latin_1", "café €"),
        (b"a\0b\0", "utf-16-le", "ab"),
        (b"\xef\xbb\xbf\xc3\xa9", "windows-1252", "é"),
    ] {
        let mut lines = open(Trickle { bytes, step: 1 }, Encoding::named(name.as_bytes()).unwrap()).unwrap();
        assert_eq!(lines.next_block(9).unwrap().unwrap().text.bytes(), format!("{text}\n").as_bytes());
    }
}

#[test]
fn a_bad_line_is_an_error_in_its_place() {
    let invalid = |name| format!("!line 2 of \"data\" is not valid {name}, which the file's byte order mark declares");
    assert_eq!(read(b"\xef\xbb\xbfa\n\xe9\nb"), ["a", &invalid("UTF-8"), "b"]);
    assert_eq!(read(b"\xff\xfea\0\n\0\0\xd8\n\0b\0"), ["a", &invalid("UTF-16LE"), "b"]);
    assert_eq!(read(b"\xfe\xff\0a\0\n\0"), ["a", &invalid("UTF-16BE")]);
    let long = "!line 2 of \"data\" is longer than the limit of 3 B";
    assert_eq!(read_in_steps(b"abc\r\nabcdefgh\r\nb", 2, 9, 3), ["abc", long, "b"]);
}

#[test]
fn wide_encodings_that_would_be_misread_are_refused() {
    assert_eq!(read(&utf16("ab\n", u16::to_le_bytes)), ["!\"data\" looks like UTF-16, but has no byte order mark"]);
    assert_eq!(read(b"\xff\xfe\0\0a\0\0\0"), ["!\"data\" is UTF-32"]);
}

#[test]
fn a_cut_stream_gives_whole_lines_and_then_an_error() {
    let expected: Vec<_> = (0..300).map(|n| format!("line {}", n * n)).collect();
    for packed in compressed(expected.join("\n").as_bytes()) {
        let mut lines = read(&packed[..packed.len() / 2]);
        assert!(lines.pop().unwrap().contains("cut short") && expected.starts_with(&lines));
    }
}

#[test]
fn an_endless_line_is_refused() {
    let lines = open(io::repeat(b'x'), Encoding::default()).unwrap();
    assert!(Lines { longest_line: 100_000, ..lines }.next_block(1).is_err());
}

#[test]
fn a_whole_line_is_given_without_waiting_for_more() {
    let (reader, mut writer) = io::pipe().unwrap();
    io::Write::write_all(&mut writer, b"a\nbc\nd").unwrap();
    let mut lines = open(reader, Encoding::default()).unwrap();
    let mut text = Vec::<u8>::new();
    while text != b"a\nbc\n" {
        text.extend(lines.next_block(100).unwrap().unwrap().text.bytes());
    }
    drop(writer);
    assert_eq!(lines.next_block(100).unwrap().unwrap().text.bytes(), b"d\n");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_sizes_of_reads_and_blocks_never_show(
        mark in prop::sample::select(vec![&b""[..], b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff"]),
        body in prop::collection::vec(prop::sample::select(b"aaa\n\r\r\0\0\xc3\xa9\xd8\xdc".to_vec()), 0..30),
        (step, most, longest_line) in (1..6usize, 1..4usize, 2..12usize),
    ) {
        let bytes = [mark, &body].concat();
        prop_assert_eq!(read_in_steps(&bytes, step, most, longest_line), read_in_steps(&bytes, 99, 99, longest_line));
    }
}
