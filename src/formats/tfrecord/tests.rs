//! The framing under damage, and the wire format against prost.

use std::collections::BTreeMap;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use prost::Message;

use super::framing::put_record;
use super::*;
use crate::error::Result;
use crate::storage::input::tests::{compressed, input_of};
use crate::tensor::{Column, DType, Dense, MultiOp, StringsBuilder, Tensor, TensorSpec, Tree};

#[derive(Clone, PartialEq, Message)]
struct Example {
    #[prost(message, optional, tag = "1")]
    features: Option<Features>,
}

#[derive(Clone, PartialEq, Message)]
struct Features {
    #[prost(btree_map = "string, message", tag = "1")]
    feature: BTreeMap<String, Feature>,
}

#[derive(Clone, PartialEq, Message)]
struct Feature {
    #[prost(message, optional, tag = "1")]
    strings: Option<Strings>,
    #[prost(message, optional, tag = "2")]
    floats: Option<Floats>,
    #[prost(message, optional, tag = "3")]
    ints: Option<Ints>,
}

#[derive(Clone, PartialEq, Message)]
struct Strings {
    #[prost(bytes = "vec", repeated, tag = "1")]
    value: Vec<Vec<u8>>,
}

#[derive(Clone, PartialEq, Message)]
struct Floats {
    #[prost(float, repeated, tag = "1")]
    value: Vec<f32>,
}

#[derive(Clone, PartialEq, Message)]
struct Ints {
    #[prost(int64, repeated, tag = "1")]
    value: Vec<i64>,
}

impl Feature {
    fn tensor(&self) -> Tensor {
        Tensor::from(match (&self.strings, &self.floats, &self.ints) {
            (Some(strings), ..) => strings.value.iter().collect::<StringsBuilder>().into_vector().retyped(DType::Bytes),
            (_, Some(floats), _) => Dense::vector(floats.value.clone()),
            (.., ints) => Dense::vector(ints.clone().unwrap_or_default().value),
        })
    }
}

fn examples() -> impl Strategy<Value = Example> {
    let of_any_width = (any::<i64>(), 0..i64::BITS).prop_map(|(number, shift)| number >> shift);
    let feature = prop_oneof![
        vec(vec(any::<u8>(), 0..200), 0..3)
            .prop_map(|value| Feature { strings: Some(Strings { value }), ..<_>::default() }),
        vec(-1e9f32..1e9, 0..40).prop_map(|value| Feature { floats: Some(Floats { value }), ..<_>::default() }),
        vec(of_any_width, 0..80).prop_map(|value| Feature { ints: Some(Ints { value }), ..<_>::default() }),
    ];
    btree_map("[a-c]{1,2}", feature, 0..6).prop_map(|feature| Example { features: Some(Features { feature }) })
}

fn tensors(example: &Example) -> Tree<Tensor> {
    let features = example.features.iter().flat_map(|features| &features.feature);
    Tree::record(features.map(|(name, feature)| (&**name, Tree::Leaf(feature.tensor()))))
}

fn open_schema(tensors: &Tree<Tensor>) -> Schema {
    Schema::new(&tensors.map(|tensor| TensorSpec::dense(tensor.dtype(), [None]))).unwrap()
}

fn parse(schema: &Schema, record: &[u8]) -> Option<Tree<Tensor>> {
    schema.parse(&[record]).ok().map(|columns| columns.map(|column| column.row(0)))
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    /// Messages laid end to end merge, and a repeated key means the last.
    #[test]
    fn parsing_agrees_with_prost(first in examples(), second in examples()) {
        let record = [first.encode_to_vec(), second.encode_to_vec()].concat();
        let expected = tensors(&Example::decode(&record[..]).unwrap());
        prop_assert_eq!(parse(&open_schema(&expected), &record), Some(expected.clone()));

        let mut survey = Survey::default();
        survey.add(&record).unwrap();
        let inferred = parse(&survey.schema(|_| None).unwrap(), &record).unwrap();
        prop_assert_eq!(inferred.map(|tensor| tensor.flat_values().bytes()), expected.map(|tensor| tensor.flat_values().bytes()));
    }

    #[test]
    fn writing_agrees_with_prost(example in examples()) {
        let (tensors, mut written) = (tensors(&example), Vec::new());
        let columns = tensors.map(|tensor| Column::from_rows(vec![tensor.clone()]));
        encoder(&tensors.map(Tensor::spec)).unwrap().encode(&columns, 1, &mut written).unwrap();
        prop_assert_eq!(written, file_of([example.encode_to_vec()]));
    }

    #[test]
    fn a_changed_byte_is_refused_or_read_as_prost_reads_it(example in examples(), at: usize, byte: u8) {
        let mut record = example.encode_to_vec();
        let at = at % record.len();
        record[at] = byte;
        let parsed = parse(&open_schema(&tensors(&example)), &record);
        if let (Some(Tree::Record(names, parsed)), Ok(oracle)) = (parsed, Example::decode(&record[..])) {
            let oracle = tensors(&oracle);
            for (name, parsed) in names.iter().zip(&parsed) {
                let bytes = |leaf: &Tree<Tensor>| leaf.leaves()[0].flat_values().bytes().to_vec();
                prop_assert_eq!(bytes(parsed), oracle.field(name).map(bytes).unwrap_or_default());
            }
        }
    }
}

#[test]
fn packed_and_unpacked_numbers_mix() {
    let ints = b"\x0a\x11\x0a\x0f\x0a\x01n\x12\x0a\x1a\x08\x08\x07\x0a\x02\xac\x02\x08\x01";
    let floats = b"\x0a\x14\x0a\x12\x0a\x01x\x12\x0d\x12\x0b\x0d\0\0\0\x3f\x0a\x04\0\0\xc0\xbf";
    let leaf = |dense: Dense| Tree::Leaf(Tensor::from(dense));
    let expected =
        Tree::record([("n", leaf(Dense::vector(vec![7i64, 300, 1]))), ("x", leaf(Dense::vector(vec![0.5f32, -1.5])))]);
    assert_eq!(parse(&open_schema(&expected), &[&ints[..], floats].concat()), Some(expected));
}

#[test]
fn every_dtype_survives_serialization() {
    for dtype in DType::PLAIN {
        let full = match dtype {
            DType::String => ["a", "", "bc"].iter().collect::<StringsBuilder>().finish(&[3, 1]).retyped(DType::Bytes),
            _ => Dense::new(&[3, 1], vec![1i64, 0, 100]).cast(dtype),
        };
        for tensor in [full.row(0).row(0), full.slice(0..0), full].map(Tensor::from) {
            let serialized = (&SerializeTensor as &dyn MultiOp).run(std::slice::from_ref(&tensor)).unwrap();
            assert_eq!((&ParseTensor(dtype) as &dyn MultiOp).run(&serialized).unwrap()[0], tensor);
        }
    }
}

fn file_of(payloads: impl IntoIterator<Item = Vec<u8>>) -> Vec<u8> {
    let mut file = Vec::new();
    payloads.into_iter().for_each(|payload| put_record(&mut file, |out| out.extend(payload)));
    file
}

/// A record's number and payload, or the error in its place.
type Outcome = Result<(u64, Vec<u8>), String>;

/// The next block; none at the end.
fn step(records: &mut Records, most: usize) -> Option<Vec<Outcome>> {
    Some(match records.next_block(most).transpose()? {
        Ok(block) => (block.payloads().zip(block.first..))
            .map(|(payload, number)| payload.map(|bytes| (number, bytes.to_vec())).map_err(|error| error.to_string()))
            .collect(),
        Err(error) => vec![Err(error.to_string())],
    })
}

fn rest(records: &mut Records) -> Vec<Result<(u64, Vec<u8>), String>> {
    std::iter::from_fn(|| step(records, 3)).flatten().collect()
}

#[test]
fn any_cut_or_flipped_bit_is_one_error_after_the_good_records() {
    let file = file_of((0..4).map(|number| vec![number; 4]));
    let whole = rest(&mut Records::new(input_of(&file)));
    for at in 0..file.len() {
        let (number, within) = (at / 20, at % 20);
        let cut = rest(&mut Records::new(input_of(&file[..at])));
        assert_eq!(cut[..number], whole[..number]);
        assert_eq!(cut[number..].iter().map(Result::is_err).collect::<Vec<_>>(), vec![true; within.min(1)]);

        let mut flipped = file.clone();
        flipped[at] ^= 1;
        let mut read = rest(&mut Records::new(input_of(&flipped)));
        assert!(read.remove(number).is_err());
        let kept = if within < 12 { &[][..] } else { &whole[number + 1..] };
        assert_eq!(read, [&whole[..number], kept].concat());
    }
}

#[test]
fn every_bookmark_resumes_exactly() {
    let mut file = file_of([9000, 0, 9000, 70_000, 5, 600_000, 5, 5].map(|length| vec![7; length]));
    file.pop();
    for bytes in compressed(&file).into_iter().chain([file]) {
        let (mut records, whole) = (Records::new(input_of(&bytes)), rest(&mut Records::new(input_of(&bytes))));
        assert_eq!(whole.len(), 8);
        for done in 0..=whole.len() {
            let mut resumed = Records::new(input_of(&bytes));
            resumed.seek(&records.bookmark()).unwrap();
            assert!(rest(&mut resumed) == whole[done..], "after {done} records");
            step(&mut records, 1);
        }
        assert!(Records::new(input_of(&bytes)).seek(&[1 << 30, 8, 0]).is_err());
    }
}
