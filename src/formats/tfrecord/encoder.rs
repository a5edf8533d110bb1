//! Writes a string as it is, a record as an `Example`, and a `(context, sequence)` pair as a `SequenceExample`.

use std::ops::Range;

use super::example::{FEATURE_LISTS, FEATURES, ITEM, KEY, LISTS, VALUE};
use super::framing::put_record;
use super::wire::{put_bytes, put_nested, put_varint};
use crate::error::{Result, bail, ensure};
use crate::formats::encoder::{Encoder, require_numbers_or_strings, with_nan_for_missing};
use crate::tensor::handling::needs_value;
use crate::tensor::{Column, DType, Dense, Kind, Tensor, TensorSpec, Tree};
use crate::wording::names;

const OR_SERIALIZE: &str = "or keep it whole with `io.serialize_tensor`";

pub fn encoder(spec: &Tree<TensorSpec>) -> Result<Box<dyn Encoder>> {
    check(spec)?;
    Ok(Box::new(RecordEncoder(spec.clone())))
}

struct RecordEncoder(Tree<TensorSpec>);

impl Encoder for RecordEncoder {
    fn encode(&mut self, columns: &Tree<Column>, rows: usize, out: &mut Vec<u8>) -> Result<()> {
        // Ranks may be known only now, and those of separate tensors only row by row.
        match columns.try_map(|column| column.row_spec().filter(|spec| spec.shape.rank().is_some()).ok_or(())) {
            Ok(spec) => check(&spec)?,
            Err(()) => (0..rows).try_for_each(|row| check(&columns.map(|column| column.row(row).spec())))?,
        }
        let columns =
            columns.try_zip(&self.0, |column, spec| Ok((column, spec)))?.try_map_named(|&(column, spec)| {
                // A feature must have one dtype in every record, so the spec decides which become floats.
                if spec.traits.is_optional() || spec.dtype.is_float() || spec.dtype.is_string() {
                    return column.try_map_values(|values| with_nan_for_missing(values, DType::Float32));
                }
                if column.has_missing_values() {
                    return Err(needs_value("an `Example` needs every integer, but one", spec.dtype));
                }
                Ok(column.map_values(|values| values.cast(DType::Int64)))
            })?;
        for row in 0..rows {
            put_record(out, |out| match &columns {
                Tree::Leaf(strings) => out.extend_from_slice(strings.row(row).flat_values().bytes()),
                Tree::Tuple(pair) => {
                    put_map(out, FEATURES, &pair[0], row);
                    put_map(out, FEATURE_LISTS, &pair[1], row);
                }
                record => put_map(out, FEATURES, record, row),
            });
        }
        Ok(())
    }
}

/// Refuses elements that would not be read back as they are.
fn check(spec: &Tree<TensorSpec>) -> Result<()> {
    let is_string =
        |spec: &TensorSpec| spec.kind == Kind::Dense && spec.dtype.is_string() && spec.shape.rank().unwrap_or(0) == 0;
    match (spec, spec.children()) {
        (Tree::Leaf(leaf), _) if is_string(leaf) => Ok(()),
        (Tree::Record(..), _) => check_map(spec, FEATURES),
        (Tree::Tuple(_), [context @ Tree::Record(..), sequence @ Tree::Record(..)]) => {
            check_map(context, FEATURES).and_then(|()| check_map(sequence, FEATURE_LISTS))
        }
        _ => bail!(
            "a TFRecord holds strings, records or `(context, sequence)` pairs of records, not {spec}";
            "name the parts, as in `map((x, y) => {{x, y}})`"
        ),
    }
}

fn check_map(record: &Tree<TensorSpec>, map: u64) -> Result<()> {
    fields(record).try_for_each(|(name, child)| {
        check_field(child, map).map_err(|error| error.within(format_args!("the field {}", names([name]))))
    })
}

fn check_field(spec: &Tree<TensorSpec>, map: u64) -> Result<()> {
    let Tree::Leaf(spec) = spec else {
        bail!("an `Example` holds tensors, not {spec}"; "give each tensor a field of its own")
    };
    require_numbers_or_strings("an `Example`", spec)?;
    ensure!(
        !matches!(spec.dtype, DType::Float64 | DType::UInt64),
        "an `Example` has no {}", spec.dtype;
        "`cast` it to {} if that is exact enough, {OR_SERIALIZE}", stored_as(spec.dtype)
    );
    match (map, spec.kind, spec.shape.rank()) {
        (FEATURES, Kind::Dense, None | Some(0 | 1)) => Ok(()),
        (FEATURE_LISTS, Kind::Dense | Kind::Ragged(1), None | Some(1 | 2)) => Ok(()),
        (_, Kind::Sparse, _) => bail!("an `Example` can't hold {spec}"; "write its `.values` and flattened `.indices`"),
        (FEATURES, Kind::Ragged(_), _) => bail!(
            "an `Example` would lose the rows of {spec}";
            "write a pair `(context, sequence)` with this field in `sequence`"
        ),
        (FEATURES, ..) => {
            bail!("an `Example` would lose the shape of {spec}"; "flatten it with `reshape`, {OR_SERIALIZE}")
        }
        (.., Some(0)) => bail!("a sequence needs an axis of frames, which {spec} lacks"; "move it to the context"),
        _ => {
            bail!("a `SequenceExample` would lose the shape of the frames of {spec}"; "flatten each frame to a vector")
        }
    }
}

fn stored_as(dtype: DType) -> DType {
    match dtype {
        _ if dtype.is_float() => DType::Float32,
        _ => DType::Int64,
    }
}

fn fields<T>(record: &Tree<T>) -> impl Iterator<Item = (&str, &Tree<T>)> {
    let keys = if let Tree::Record(keys, _) = record { &keys[..] } else { &[] };
    keys.iter().map(|key| &**key).zip(record.children())
}

fn put_map(out: &mut Vec<u8>, map: u64, record: &Tree<Column>, row: usize) {
    put_nested(out, map, |out| {
        for (name, child) in fields(record) {
            let Tree::Leaf(column) = child else { unreachable!("the check refuses nested fields") };
            let tensor = column.row(row);
            put_nested(out, ITEM, |out| {
                put_bytes(out, KEY, name.as_bytes());
                put_nested(out, VALUE, |out| match map {
                    FEATURES => put_feature(out, tensor.flat_values(), 0..tensor.flat_values().size()),
                    _ => put_frames(out, &tensor),
                });
            });
        }
    });
}

fn put_frames(out: &mut Vec<u8>, frames: &Tensor) {
    let values = frames.flat_values();
    for frame in 0..frames.rows() {
        let span = match frames.as_ragged() {
            Some(ragged) => ragged.span(frame..frame + 1),
            None => frame * values.row_size()..(frame + 1) * values.row_size(),
        };
        put_nested(out, ITEM, |out| put_feature(out, values, span));
    }
}

/// Appends the body of a `Feature` that holds a span of `values`.
fn put_feature(out: &mut Vec<u8>, values: &Dense, span: Range<usize>) {
    let &(dtype, list) =
        LISTS.iter().find(|(dtype, _)| dtype.storage() == values.dtype().storage()).expect("a stored dtype");
    put_nested(out, list, |out| match dtype {
        _ if span.is_empty() => {}
        DType::Int64 => put_nested(out, ITEM, |out| {
            values.values::<u64>()[span].iter().for_each(|&number| put_varint(out, number));
        }),
        DType::Float32 => put_nested(out, ITEM, |out| {
            out.extend(values.values::<f32>()[span].iter().flat_map(|number| number.to_le_bytes()));
        }),
        _ => span.for_each(|index| put_bytes(out, ITEM, values.strings().get(index))),
    });
}
