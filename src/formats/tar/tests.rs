use super::*;
use crate::storage::input::tests::{compressed, input_of};
use crate::tensor::mix;

fn archive(files: &[(&str, &str)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (path, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        builder.append_data(&mut header, path, content.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap()
}

fn open(bytes: &[u8]) -> Samples {
    Samples::new(
        input_of(bytes),
        Extensions { names: ["cls".into(), "seg.png".into()].into(), are_chosen: false, dots: Dots::Unstated },
    )
}

/// Each sample as its fields between bars, or each error's headline.
fn rest(mut samples: Samples, rows: usize) -> Vec<String> {
    let mut all = Vec::new();
    while let Some(Block { columns, numbers, error }) = samples.next_block(rows) {
        for row in 0..numbers.len() {
            let text = |column: &Column| String::from_utf8_lossy(column.row(row).flat_values().bytes()).into_owned();
            all.push(columns.leaves().into_iter().map(text).collect::<Vec<_>>().join("|"));
        }
        all.extend(error.map(|error| error.message.clone()));
    }
    all
}

#[test]
fn neighbours_with_one_stem_are_a_sample() {
    let long = "d/".repeat(70) + "c";
    let plain = archive(&[
        ("v.1/a.cls", "1"),
        ("v.1/._a.cls", "?"),
        ("v.1/a.seg.PNG", "x"),
        ("README", "?"),
        ("__meta__/about.cls", "?"),
        ("b.cls", "2"),
        (&format!("{long}.cls"), "3"),
    ]);
    for bytes in compressed(&plain).into_iter().chain([plain]) {
        for rows in 1..4 {
            assert_eq!(rest(open(&bytes), rows), ["v.1/a|1|x", "b|2|", &format!("{long}|3|")]);
        }
    }
}

#[test]
fn joined_archives_are_read_whole() {
    assert_eq!(rest(open(&[archive(&[("a.cls", "1")]), archive(&[("b.cls", "2")])].concat()), 9), ["a|1|", "b|2|"]);
}

#[test]
fn a_bad_sample_costs_only_itself() {
    let found =
        rest(open(&archive(&[("a.cls", "1"), ("b.cls", "2"), ("b.cls", "3"), ("c.txt", "4"), ("d.cls", "5")])), 9);
    let stranger = r#""c.txt" in "data" has an extension that the first samples lack"#;
    assert_eq!(found, ["a|1|", r#""b.cls" in "data" comes twice"#, stranger, "d|5|"]);
}

#[test]
fn a_cut_is_an_error_and_gives_no_partial_sample() {
    let bytes = archive(&[("a.cls", "1"), ("a.seg.png", "x"), ("b.cls", "2"), ("b.seg.png", "y")]);
    for end in (512..bytes.len() - 512).step_by(64) {
        let found = rest(open(&bytes[..end]), 9);
        let (error, samples) = found.split_last().unwrap();
        assert!(error.contains("is cut short") && samples.iter().all(|sample| sample == "a|1|x"), "{end}: {found:?}");
    }
}

#[test]
fn a_bookmark_leads_to_the_next_sample() {
    let bytes = archive(&[("a.cls", "1"), (&("b".repeat(120) + ".cls"), "2"), ("c.cls", "3")]);
    let (mut first, mut second) = (open(&bytes), open(&bytes));
    first.next_block(1);
    second.seek(&first.bookmark().unwrap()).unwrap();
    assert_eq!(rest(second, 9), ["b".repeat(120) + "|2|", "c|3|".into()]);
}

#[test]
fn a_sample_whose_files_lie_apart_is_an_error() {
    let found = rest(open(&archive(&[("a.cls", "1"), ("b.cls", "2"), ("a.seg.png", "x")])), 9);
    assert_eq!(found[2], r#"the files of the sample "a" lie apart in "data""#);
}

#[test]
fn a_dotted_name_loses_no_field_unseen() {
    let bytes = archive(&[("a.cls", "1"), ("take 2.0.cls", "2")]);
    let read = |dots| {
        rest(Samples::new(input_of(&bytes), Extensions { names: ["cls".into()].into(), are_chosen: true, dots }), 9)
    };
    assert!(read(Dots::Unstated)[1].starts_with(r#""take 2.0.cls" in "data" has several dots"#));
    assert_eq!(read(Dots::Last), ["a|1", "take 2.0|2"]);
    assert_eq!(read(Dots::First), ["a|1", "take 2|"]);
}

#[test]
fn damage_never_panics_or_shows_the_size_of_blocks() {
    let sound = archive(&[("a.cls", "1"), (&("b".repeat(120) + ".seg.png"), "2"), ("c.cls", "3")]);
    for seed in 0..1500 {
        let mut bytes = sound.clone();
        let at = mix(seed, 0) as usize % (7 * 512);
        bytes[at] = b"\0 07Lx5./\xff"[mix(seed, 1) as usize % 10];
        // With a sound checksum, the damage gets past the first guard.
        let block = &mut bytes[at / 512 * 512..][..512];
        if block[257..262] == *b"ustar" {
            let mut header = tar::Header::new_old();
            header.as_mut_bytes().copy_from_slice(block);
            header.set_cksum();
            block.copy_from_slice(header.as_bytes());
        }
        assert_eq!(rest(open(&bytes), 1), rest(open(&bytes), 9), "{seed}");
    }
}
