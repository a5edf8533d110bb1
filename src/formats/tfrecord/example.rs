//! The shape of `Example` and `SequenceExample` on the wire. The first is the second without feature lists.

use super::wire::{Malformed, Value, each_field, each_value};
use crate::error::{Error, fault};
use crate::tensor::DType;

/// The fields of a record. Each holds a map: of features, and of lists of features, which are called frames.
pub const FEATURES: u64 = 1;
pub const FEATURE_LISTS: u64 = 2;
/// The repeated field of a map, of a list of frames and of a list of values.
pub const ITEM: u64 = 1;
/// The fields of a map's entry.
pub const KEY: u64 = 1;
pub const VALUE: u64 = 2;
/// The dtypes of features, each with the field that holds a list of it.
pub const LISTS: [(DType, u64); 3] = [(DType::Bytes, 1), (DType::Float32, 2), (DType::Int64, 3)];

impl From<Malformed> for Error {
    fn from(_: Malformed) -> Error {
        fault!(
            "the bytes are not an `Example` or a `SequenceExample`";
            "read other kinds of record with `read_tfrecord` alone, or drop bad ones with `ignore_errors`"
        )
    }
}

/// Visits the key and the value of each entry of one of a record's maps, and says whether the map is there at all.
#[inline]
pub fn each_entry<'a, E: From<Malformed>>(
    record: &'a [u8],
    map: u64,
    mut visit: impl FnMut(&'a [u8], &'a [u8]) -> Result<(), E>,
) -> Result<bool, E> {
    let mut is_there = false;
    each_value(record, map, |entries| {
        is_there = true;
        each_value(entries.bytes()?, ITEM, |entry| {
            let (mut key, mut value) = (None, None);
            each_field(entry.bytes()?, |number, field| match number {
                KEY => set_once(&mut key, field.bytes()?),
                VALUE => set_once(&mut value, field.bytes()?),
                _ => Ok(()),
            })?;
            visit(key.unwrap_or_default(), value.unwrap_or_default())
        })
    })?;
    Ok(is_there)
}

/// Visits the frames of a feature list.
#[inline]
pub fn each_frame<'a, E: From<Malformed>>(
    frames: &'a [u8],
    mut visit: impl FnMut(Option<Feature<'a>>) -> Result<(), E>,
) -> Result<(), E> {
    each_value(frames, ITEM, |frame| visit(Feature::of(frame.bytes()?)?))
}

/// No writer repeats a singular field, and TensorFlow's parser doesn't merge them either.
#[inline]
fn set_once<T>(slot: &mut Option<T>, value: T) -> Result<(), Malformed> {
    slot.replace(value).map_or(Ok(()), |_| Err(Malformed))
}

/// A list of values, not yet decoded.
#[derive(Clone, Copy)]
pub struct Feature<'a> {
    pub dtype: DType,
    list: &'a [u8],
}

impl<'a> Feature<'a> {
    /// None if the message holds no list, which is how some writers spell an absent feature.
    #[inline]
    pub fn of(message: &'a [u8]) -> Result<Option<Feature<'a>>, Malformed> {
        let mut feature = None;
        each_field(message, |number, list| match LISTS.iter().find(|(_, field)| *field == number) {
            Some(&(dtype, _)) => set_once(&mut feature, Feature { dtype, list: list.bytes()? }),
            None => Ok(()),
        })?;
        Ok(feature)
    }

    /// Visits each string, each number, or each run of packed numbers.
    #[inline]
    pub fn each(self, visit: impl FnMut(Value<'a>) -> Result<(), Malformed>) -> Result<(), Malformed> {
        each_value(self.list, ITEM, visit)
    }

    /// The number of values.
    pub fn count(self) -> Result<usize, Malformed> {
        let mut count = 0;
        self.each(|item| {
            count += match self.dtype {
                DType::Int64 => item.count_varints()?,
                DType::Float32 => item.fixed(4)?.len() / 4,
                _ => item.bytes().map(|_| 1)?,
            };
            Ok(())
        })?;
        Ok(count)
    }
}
