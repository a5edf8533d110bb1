//! Parses many records straight into one tensor for each feature.

use super::example::{FEATURE_LISTS, FEATURES, Feature, each_entry, each_frame};
use super::schema::{Field, Fields, Schema};
use super::spelling::Proofreader;
use super::wire::Malformed;
use crate::error::{Error, Result, fault};
use crate::formats::sampling::HEAD_RECORDS;
use crate::limits::check_tensor_bytes;
use crate::tensor::{Column, DType, Dense, Outputs, Ragged, StringsBuilder, Tensor, Tree};
use crate::wording::{names, plural};

/// The most values that a feature is given room for on a guess.
const MOST_RESERVED: usize = 1 << 17;

/// The first record that could not be parsed.
pub struct Failure {
    pub position: usize,
    pub error: Error,
}

impl Schema {
    /// A row for each record, in the structure of the spec.
    pub fn parse(&self, records: &[&[u8]]) -> Result<Tree<Column>, Failure> {
        let mut batches = self.parse_batch(records.iter().copied())?.into_iter();
        Ok(self.spec().map(|_| Column::slices(&batches.next().expect("a batch for each leaf"))))
    }

    /// For each field, its tensors along a new first axis: ragged if they may differ in length.
    pub(super) fn parse_batch<'a>(
        &self,
        records: impl ExactSizeIterator<Item = &'a [u8]> + Clone,
    ) -> Result<Outputs<Tensor>, Failure> {
        let share = records.clone().map(<[u8]>::len).sum::<usize>() / self.fields().count().max(1);
        let mut builders: Vec<_> = self.fields().map(|field| Builder::new(field, records.len(), share)).collect();
        let mut found = vec![None; builders.len()];
        let mut proofreader = (!self.is_spelling_checked).then(Proofreader::default);
        for (position, record) in records.enumerate() {
            self.find_all(record, &mut found)
                .and_then(|()| {
                    proofreader
                        .iter_mut()
                        .try_for_each(|reader| reader.check(self, record, &found))
                        .map_err(Misfit::Spec)
                })
                .and_then(|()| {
                    builders
                        .iter_mut()
                        .zip(&found)
                        .try_for_each(|(builder, found)| builder.push(found.unwrap_or_default()))
                })
                .map_err(|misfit| Failure { position, error: self.explain(misfit) })?;
        }
        Ok(builders.into_iter().map(Builder::finish).collect())
    }

    /// Finds the message of each field: the last with its key.
    #[inline]
    fn find_all<'a>(&self, record: &'a [u8], found: &mut [Option<&'a [u8]>]) -> Result<(), Misfit> {
        found.fill(None);
        let (features, lists) = found.split_at_mut(self.features.all.len());
        self.find(record, FEATURES, &self.features, features)?;
        if !lists.is_empty() || self.is_inferred {
            self.find(record, FEATURE_LISTS, &self.lists, lists)?;
        }
        Ok(())
    }

    fn find<'a>(
        &self,
        record: &'a [u8],
        map: u64,
        fields: &Fields,
        found: &mut [Option<&'a [u8]>],
    ) -> Result<bool, Misfit> {
        each_entry(record, map, |key, message| {
            match fields.positions.get(key) {
                Some(&position) => found[position] = Some(message),
                None if self.is_inferred => {
                    let name = names([String::from_utf8_lossy(key)]);
                    return Err(Misfit::Spec(
                        fault!("the feature {name} is not in the spec"; "name the features to read"),
                    ));
                }
                None => {}
            }
            Ok(())
        })
    }

    fn explain(&self, misfit: Misfit) -> Error {
        match misfit {
            Misfit::Malformed => Malformed.into(),
            Misfit::Spec(error) if self.is_inferred => {
                let fix = format!("pass `spec=`, and {}", error.help.as_deref().unwrap_or_default());
                error.with_note(format!("the spec was inferred from the first {HEAD_RECORDS} records")).with_help(fix)
            }
            Misfit::Spec(error) => error,
        }
    }
}

enum Misfit {
    Malformed,
    /// The record is sound, but the spec doesn't cover it.
    Spec(Error),
}

impl From<Malformed> for Misfit {
    fn from(_: Malformed) -> Misfit {
        Misfit::Malformed
    }
}

/// The values of one field in the records so far.
struct Builder<'a> {
    field: &'a Field,
    values: Values,
    /// How many features, or frames, there have been.
    features: usize,
    /// If the field is open, where each of those ends among the blocks.
    block_splits: Vec<i64>,
    /// If it is a list, where each record ends among the frames.
    frame_splits: Vec<i64>,
}

impl<'a> Builder<'a> {
    /// `bytes` is a guess at how much of the records the field takes.
    fn new(field: &'a Field, records: usize, bytes: usize) -> Builder<'a> {
        let room = match field.spec.shape.size() {
            Some(size) => size.saturating_mul(records),
            None if field.spec.dtype.is_string() => records,
            None => bytes,
        };
        let values = Values::with_capacity(field.spec.dtype, room.min(MOST_RESERVED));
        Builder { field, values, features: 0, block_splits: vec![0], frame_splits: vec![0] }
    }

    /// Appends one record's `Feature` or `FeatureList`.
    #[inline]
    fn push(&mut self, message: &[u8]) -> Result<(), Misfit> {
        if !self.field.is_list {
            return self.push_feature(Feature::of(message)?);
        }
        each_frame(message, |frame| self.push_feature(frame))?;
        self.frame_splits.push(self.features as i64);
        Ok(())
    }

    fn push_feature(&mut self, feature: Option<Feature>) -> Result<(), Misfit> {
        let (field, before) = (self.field, self.values.count());
        match (feature, &field.default) {
            (Some(feature), _) if feature.dtype == field.spec.dtype => self.values.decode(feature)?,
            (Some(feature), _) if feature.count()? > 0 => return Err(self.other_dtype(feature.dtype)),
            (None, Some(default)) => {
                let bytes = (self.features + 1) as f64 * default.byte_size() as f64;
                check_tensor_bytes("a batch of defaults", bytes).map_err(Misfit::Spec)?;
                self.values.extend(default);
            }
            _ => {}
        }
        let count = self.values.count();
        if !field.takes(count - before) {
            return Err(self.other_count(feature.map(|_| count - before)));
        }
        self.features += 1;
        if field.is_open {
            self.block_splits.push((count / field.block_size) as i64);
        }
        Ok(())
    }

    fn finish(self) -> Tensor {
        let Builder { field, values, features, block_splits, frame_splits } = self;
        let blocks = if field.is_open { block_splits[features] as usize } else { features };
        let mut batch = Tensor::from(values.finish(&[&[blocks], &field.block[..]].concat()).retyped(field.spec.dtype));
        for (splits, are_used) in [(block_splits, field.is_open), (frame_splits, field.is_list)] {
            if are_used {
                batch = Ragged::new(Dense::vector(splits), batch).into();
            }
        }
        batch
    }

    /// The feature or frame that is being pushed.
    fn subject(&self) -> String {
        let name = names([&self.field.name]);
        match self.frame_splits.last().filter(|_| self.field.is_list) {
            Some(&first) => format!("frame {} of the feature {name}", self.features - first as usize),
            None => format!("the feature {name}"),
        }
    }

    #[cold]
    fn other_dtype(&self, dtype: DType) -> Misfit {
        let (subject, spec) = (self.subject(), &self.field.spec);
        Misfit::Spec(
            fault!("{subject} holds {dtype}, but its spec is {spec}"; "give it the spec `{}`", spec.with_dtype(dtype)),
        )
    }

    /// `count` is none if the feature is absent.
    #[cold]
    fn other_count(&self, count: Option<usize>) -> Misfit {
        let (subject, Field { spec, is_list, .. }) = (self.subject(), self.field);
        let fix = format!("give it the spec `{}[{}]` for any length", spec.dtype, if *is_list { "?, ?" } else { "?" });
        Misfit::Spec(match count {
            None if !is_list => {
                fault!("{subject} is absent, but its spec is {spec}"; "{fix}, or a value in `defaults`")
            }
            _ => fault!("{subject} has {}, but its spec is {spec}", plural(count.unwrap_or(0), "value"); "{fix}"),
        })
    }
}

enum Values {
    Ints(Vec<i64>),
    Floats(Vec<f32>),
    Strings(StringsBuilder),
}

impl Values {
    fn with_capacity(dtype: DType, room: usize) -> Values {
        match dtype {
            DType::Int64 => Values::Ints(Vec::with_capacity(room)),
            DType::Float32 => Values::Floats(Vec::with_capacity(room)),
            _ => Values::Strings(StringsBuilder::with_capacity(room, 0)),
        }
    }

    fn count(&self) -> usize {
        match self {
            Values::Ints(ints) => ints.len(),
            Values::Floats(floats) => floats.len(),
            Values::Strings(strings) => strings.count(),
        }
    }

    #[inline]
    fn decode(&mut self, feature: Feature) -> Result<(), Malformed> {
        match self {
            Values::Ints(ints) => feature.each(|item| item.append_varints(ints)),
            Values::Floats(floats) => feature.each(|item| {
                item.fixed(4).map(|bytes| floats.extend(bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes)))
            }),
            Values::Strings(strings) => feature.each(|item| item.bytes().map(|bytes| strings.push(bytes))),
        }
    }

    fn extend(&mut self, source: &Dense) {
        match self {
            Values::Ints(ints) => ints.extend_from_slice(source.values()),
            Values::Floats(floats) => floats.extend_from_slice(source.values()),
            Values::Strings(strings) => strings.push_all(source.strings()),
        }
    }

    fn finish(self, shape: &[usize]) -> Dense {
        match self {
            Values::Ints(ints) => Dense::new(shape, ints),
            Values::Floats(floats) => Dense::new(shape, floats),
            Values::Strings(strings) => strings.finish(shape),
        }
    }
}
