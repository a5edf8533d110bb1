use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::basic::{Case, EachString};
use super::charset::{Charset, OutputCharset};
use super::join::{Join, ReduceJoin};
use super::lookup::Lookup;
use super::matching::{FullMatch, Replace};
use super::ngrams::Ngrams;
use super::space::Space;
use super::split::{BytesSplit, Split};
use super::substr::Substr;
use super::unicode::{Decode, Encode, Errors, Policy};
use super::*;
use crate::tensor::ops::testing::{Maker, assert_agrees};
use crate::tensor::{Column, MultiOp};

const PHRASES: [&[u8]; 6] = [b"", b"a b", b" A,b\t", "猫 É".as_bytes(), b"\xff,", b"a"];

/// Scalars, vectors, matrices or ragged tensors of phrases.
fn phrases(maker: &mut Maker) -> Column {
    let form = maker.below(4);
    let numbers = match form {
        0 => maker.ints(&[], 0, PHRASES.len()),
        2 => maker.rows(&[2], PHRASES.len()),
        _ => maker.rows(&[], PHRASES.len()),
    };
    let column = numbers.map_values(|numbers| {
        numbers.ints().iter().map(|&n| PHRASES[n as usize]).collect::<StringsBuilder>().finish(numbers.shape())
    });
    if form == 3 { applied(Split { most: None, space: Space::Ascii }, &[column, constant("")]) } else { column }
}

fn applied(op: impl MultiOp, inputs: &[Column]) -> Column {
    op.apply_columns(inputs, inputs[0].rows()).unwrap().remove(0)
}

fn constant(text: &str) -> Column {
    Column::Constant(Dense::string(text.as_bytes()).into(), 3)
}

/// As [`assert_agrees`], and each result has the spec that the rule gives.
fn assert_sound(op: impl MultiOp, inputs: &[&Column]) {
    let first: Vec<_> = inputs.iter().map(|input| input.row(0)).collect();
    if let Ok(results) = op.apply(&first) {
        let rule = op.specs(&first.iter().map(Operand::of).collect::<Vec<_>>()).unwrap().remove(0);
        let actual = results[0].spec();
        assert!((rule.kind, rule.dtype) == (actual.kind, actual.dtype) && rule.shape.agrees_with(&actual.shape));
    }
    assert_agrees(op, inputs);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn chunks_give_what_rows_give(choices in prop::collection::vec(any::<u8>(), 120)) {
        let maker = &mut Maker(choices.into_iter());
        let (text, separator) = (&phrases(maker), || b"-"[..].into());
        assert_sound(EachString::UnicodeCase(Case::Lower), &[text]);
        let space = [Space::Ascii, Space::Unicode][maker.below(2)];
        assert_sound(Split { most: maker.below(4).checked_sub(1), space }, &[text, &constant(["", ","][maker.below(2)])]);
        assert_sound(BytesSplit, &[text]);
        assert_sound(Join { separator: separator() }, &[text, &phrases(maker)]);
        assert_sound(ReduceJoin { axis: [None, Some(0), Some(1), Some(-1)][maker.below(4)], separator: separator() }, &[text]);
        assert_sound(Substr(Unit::Character), &[text, &maker.ints(&[], -1, 2), &maker.ints(&[], 0, 3)]);
        assert_sound(FullMatch(space), &[text, &constant(r"\w*")]);
        assert_sound(Replace { global: true, space }, &[text, &constant(r"(\w?)"), &constant(r"<\1>")]);
        assert_sound(Lookup { vocabulary: None, default: -1, buckets: 5 }, &[text, &phrases(maker)]);
        let (widths, padding) = (vec![2 + maker.below(3) as u32, 4], maker.below(3) as u32);
        let (pads, preserve_short) = ([separator(), separator()], maker.below(2) == 0);
        assert_sound(Ngrams { widths, separator: separator(), pads, padding, preserve_short }, &[text]);
        let errors = Errors { policy: Policy::Replace, replacement: '?' };
        let decode = || Decode { charset: Charset::Utf8, errors, replace_controls: false, as_strings: None };
        assert_sound(decode(), &[text]);
        assert_sound(Encode { charset: OutputCharset::Utf8, errors }, &[&applied(decode(), std::slice::from_ref(text))]);
    }

    #[test]
    fn words_are_those_between_white_space(lines in prop::collection::vec("([ab]{0,20}[ \t\n\x0b]{0,2}){0,12}", 0..6)) {
        let strings = lines.iter().collect::<StringsBuilder>().into_vector();
        let space = Space::Ascii;
        let split = Split { most: None, space }.apply(&[strings.into(), Dense::string(b"").into()]).unwrap().remove(0);
        for (row, line) in lines.iter().enumerate() {
            let expected = line.split_whitespace().collect::<StringsBuilder>().into_vector();
            prop_assert_eq!(split.as_ragged().unwrap().row(row), expected.into());
        }
    }
}
