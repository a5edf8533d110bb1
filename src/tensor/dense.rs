//! The dense tensor: always contiguous and row-major, so that kernels see plain slices.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use super::blocks::{gather_blocks, take_blocks};
use super::missing::Level;
use super::number::Native;
use super::{Buffer, DType, DenseBuilder, Dims, Shape, Strings, StringsBuilder, TensorSpec};

#[derive(Clone, Debug)]
pub struct Dense {
    dtype: DType,
    shape: Dims,
    values: Buffer,
    /// For strings: where each begins in `values`, and where the last ends.
    offsets: Option<Buffer>,
    /// A level for each value, if and only if one is missing.
    levels: Option<Arc<Buffer>>,
    /// Not 0 if the tensor is a missing list. It then has no rows.
    list_level: Level,
}

/// Consecutive rows of one among several sources.
#[derive(Clone, Debug)]
pub struct Run {
    pub source: usize,
    pub rows: Range<usize>,
}

impl Dense {
    pub fn new<T: Native>(shape: &[usize], values: Vec<T>) -> Dense {
        Dense::from_buffer(T::DTYPE, shape, values.into())
    }

    pub fn vector<T: Native>(values: Vec<T>) -> Dense {
        Dense::new(&[values.len()], values)
    }

    pub fn scalar<T: Native>(value: T) -> Dense {
        Dense::from_buffer(T::DTYPE, &[], Buffer::copy_of(&[value]))
    }

    pub fn bools(shape: &[usize], values: impl IntoIterator<Item = bool>) -> Dense {
        Dense::from_buffer(DType::Bool, shape, values.into_iter().map(u8::from).collect::<Vec<_>>().into())
    }

    pub fn bool(value: bool) -> Dense {
        Dense::from_buffer(DType::Bool, &[], Buffer::copy_of(&[u8::from(value)]))
    }

    /// A scalar of text.
    pub fn string(bytes: &[u8]) -> Dense {
        Dense::from_offsets(&[], Buffer::copy_of(&[0, bytes.len()]), Buffer::copy_of(bytes))
    }

    /// An int64 vector of sizes or positions.
    pub fn sizes(sizes: impl IntoIterator<Item = usize>) -> Dense {
        Dense::vector(sizes.into_iter().map(|size| size as i64).collect())
    }

    /// Zeros, `false`s or empty strings.
    pub fn zeros(dtype: DType, shape: &[usize]) -> Dense {
        let size: usize = shape.iter().product();
        if dtype.is_string() {
            return Dense::from_offsets(shape, vec![0usize; size + 1].into(), Buffer::copy_of(b"")).retyped(dtype);
        }
        Dense::from_buffer(dtype, shape, vec![0u8; size * dtype.width()].into())
    }

    /// Values in this machine's byte order. Bools must be 0 or 1.
    pub fn from_buffer(dtype: DType, shape: &[usize], values: Buffer) -> Dense {
        debug_assert!(!dtype.is_string());
        debug_assert_eq!(values.bytes().len(), shape.iter().product::<usize>() * dtype.width());
        let values = values.aligned(dtype.width());
        Dense { dtype, shape: Dims::from_slice(shape), values, offsets: None, levels: None, list_level: 0 }
    }

    /// Strings, from `usize` offsets as [`Strings`] describes them.
    pub fn from_offsets(shape: &[usize], offsets: Buffer, bytes: Buffer) -> Dense {
        debug_assert_eq!(offsets.typed::<usize>().len(), shape.iter().product::<usize>() + 1);
        let shape = Dims::from_slice(shape);
        Dense { dtype: DType::String, shape, values: bytes, offsets: Some(offsets), levels: None, list_level: 0 }
    }

    /// The same stored values as another dtype that is stored alike.
    #[inline]
    pub fn retyped(mut self, dtype: DType) -> Dense {
        debug_assert_eq!(dtype.storage(), self.dtype.storage());
        self.dtype = dtype;
        self
    }

    /// A level for each value. None if no value is missing.
    #[inline]
    pub fn levels(&self) -> Option<&[Level]> {
        self.level_buffer().map(Buffer::bytes)
    }

    #[inline]
    pub fn level_buffer(&self) -> Option<&Buffer> {
        self.levels.as_deref()
    }

    /// Takes a level for each value, in place of any that it has.
    pub fn with_levels(mut self, levels: impl Into<Buffer>) -> Dense {
        let levels = levels.into();
        debug_assert_eq!(levels.bytes().len(), self.size());
        let has_missing = levels.bytes().chunks(256).any(|block| block.iter().fold(0, |any, level| any | level) != 0);
        self.levels = has_missing.then(|| Arc::new(levels));
        self
    }

    /// Takes the levels of `model`, which has as many values.
    pub fn with_levels_of(mut self, model: &Dense) -> Dense {
        self.levels.clone_from(&model.levels);
        self.with_list_level(model.list_level)
    }

    /// The values that are stored, including those under missing ones.
    pub fn without_levels(mut self) -> Dense {
        self.levels = None;
        self
    }

    #[inline]
    pub fn list_level(&self) -> Level {
        self.list_level
    }

    pub fn with_list_level(mut self, level: Level) -> Dense {
        self.list_level = level;
        self
    }

    /// Gives `moved`, which holds some of our values, their levels, by moving those likewise.
    #[inline]
    pub(super) fn move_levels(&self, moved: Dense, likewise: impl FnOnce(Dense) -> Dense) -> Dense {
        if self.levels.is_none() { moved } else { moved.with_levels(likewise(self.level_tensor()).buffer()) }
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of values.
    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    /// The number of values in one slice along the first axis.
    pub fn row_size(&self) -> usize {
        self.shape[1..].iter().product()
    }

    pub fn spec(&self) -> TensorSpec {
        TensorSpec::dense(self.dtype, Shape::of(&self.shape))
    }

    pub fn byte_size(&self) -> usize {
        let offsets = self.offsets.as_ref().map_or(0, |offsets| offsets.bytes().len());
        self.bytes().len() + offsets + self.levels().map_or(0, <[_]>::len)
    }

    /// The values as any type of the dtype's width.
    #[inline]
    pub fn values<T: Native>(&self) -> &[T] {
        debug_assert!(self.offsets.is_none() && size_of::<T>() == self.dtype.width());
        self.values.typed()
    }

    /// The values' bytes; of strings, all of them end to end.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        if self.offsets.is_some() { self.strings().joined() } else { self.values.bytes() }
    }

    /// [`Self::bytes`], shared.
    pub fn buffer(&self) -> Buffer {
        match self.offsets.as_ref().map(Buffer::typed::<usize>) {
            Some(offsets) => self.values.slice(offsets[0]..offsets[offsets.len() - 1]),
            None => self.values.clone(),
        }
    }

    #[inline]
    pub fn strings(&self) -> Strings<'_> {
        Strings { offsets: self.offsets.as_ref().expect("a string tensor").typed(), bytes: self.values.bytes() }
    }

    /// The values of an integer tensor as int64. A uint64 too large for it saturates.
    pub fn ints(&self) -> Cow<'_, [i64]> {
        match self.dtype {
            DType::Int64 => self.values().into(),
            DType::UInt64 => self.values::<u64>().iter().map(|&n| i64::try_from(n).unwrap_or(i64::MAX)).collect(),
            _ => self.cast(DType::Int64).values().to_vec().into(),
        }
    }

    /// The same values in a shape of the same size.
    pub fn reshaped(mut self, shape: &[usize]) -> Dense {
        debug_assert_eq!(self.size(), shape.iter().product::<usize>());
        self.shape = Dims::from_slice(shape);
        self.with_list_level(0)
    }

    /// The same values with the first `axes` axes replaced by `leading`.
    pub fn with_leading(&self, axes: usize, leading: &[usize]) -> Dense {
        self.clone().reshaped(&leading.iter().chain(&self.shape[axes..]).copied().collect::<Dims>())
    }

    /// Some consecutive values as a tensor, with no copy.
    pub fn view(&self, start: usize, shape: &[usize]) -> Dense {
        let (end, width) = (start + shape.iter().product::<usize>(), self.dtype.width());
        let (values, offsets) = match &self.offsets {
            Some(offsets) => {
                (self.values.clone(), Some(offsets.slice(start * size_of::<usize>()..(end + 1) * size_of::<usize>())))
            }
            None => (self.values.slice(start * width..end * width), None),
        };
        let view =
            Dense { dtype: self.dtype, shape: Dims::from_slice(shape), values, offsets, levels: None, list_level: 0 };
        match &self.levels {
            Some(levels) => view.with_levels(levels.slice(start..end)),
            None => view,
        }
    }

    pub fn row(&self, row: usize) -> Dense {
        self.view(row * self.row_size(), &self.shape[1..])
    }

    pub fn slice(&self, rows: Range<usize>) -> Dense {
        self.view(rows.start * self.row_size(), &self.shape_with_rows(rows.len()))
    }

    /// Copies the given rows, which must be in bounds.
    pub fn take(&self, rows: &[usize]) -> Dense {
        self.move_levels(self.take_values(rows), |levels| levels.take_values(rows))
    }

    fn take_values(&self, rows: &[usize]) -> Dense {
        let (shape, row_size) = (self.shape_with_rows(rows.len()), self.row_size());
        if self.dtype.is_string() {
            let strings = self.strings();
            let picked = rows.iter().flat_map(|row| row * row_size..(row + 1) * row_size);
            let bytes: usize = picked.clone().map(|index| strings.offsets[index + 1] - strings.offsets[index]).sum();
            let mut builder = StringsBuilder::with_capacity(rows.len() * row_size, bytes + StringsBuilder::SHORT);
            picked
                .for_each(|index| builder.push_from(strings.bytes, strings.offsets[index]..strings.offsets[index + 1]));
            return builder.finish(&shape).retyped(self.dtype);
        }
        Dense::from_buffer(self.dtype, &shape, take_blocks(self.bytes(), row_size * self.dtype.width(), rows))
    }

    /// Copies runs of rows from sources that agree in dtype and in the shape of a row.
    pub fn gather(sources: &[&Dense], runs: &[Run]) -> Dense {
        let (first, rows) = (sources[0], runs.iter().map(|run| run.rows.len()).sum());
        let (row_size, row_bytes) = (first.row_size(), first.row_size() * first.dtype.width());
        let shape = first.shape_with_rows(rows);
        if first.offsets.is_none() {
            let bytes: Vec<_> = sources.iter().map(|source| source.bytes()).collect();
            let gathered = Dense::from_buffer(first.dtype, &shape, gather_blocks(&bytes, row_bytes, runs, rows));
            if sources.iter().all(|source| source.levels.is_none()) {
                return gathered;
            }
            let mut levels = Vec::with_capacity(rows * row_size);
            for Run { source, rows } in runs {
                match sources[*source].levels() {
                    Some(own) => levels.extend_from_slice(&own[rows.start * row_size..rows.end * row_size]),
                    None => levels.resize(levels.len() + rows.len() * row_size, 0),
                }
            }
            return gathered.with_levels(levels);
        }
        let mut builder = DenseBuilder::with_capacity(first.dtype, rows * row_size);
        runs.iter().for_each(|Run { source, rows }| {
            builder.extend(sources[*source], rows.start * row_size..rows.end * row_size)
        });
        builder.finish(&shape)
    }

    /// All the values of `parts`, one after another, in a new shape. There must be a first part.
    pub fn join<'a>(parts: impl IntoIterator<Item = &'a Dense>, shape: &[usize]) -> Dense {
        let mut parts = parts.into_iter().peekable();
        let dtype = parts.peek().expect("a first part").dtype;
        let mut builder = DenseBuilder::with_capacity(dtype, shape.iter().product());
        parts.for_each(|part| builder.extend_all(part));
        builder.finish(shape)
    }

    fn shape_with_rows(&self, rows: usize) -> Dims {
        let mut shape = self.shape.clone();
        shape[0] = rows;
        shape
    }
}

/// Equal bits, so NaN equals itself. What lies under a missing value is not compared.
impl PartialEq for Dense {
    fn eq(&self, other: &Dense) -> bool {
        if (self.dtype, &self.shape, self.list_level) != (other.dtype, &other.shape, other.list_level) {
            return false;
        }
        match (self.levels(), other.levels()) {
            (None, None) => {
                self.bytes() == other.bytes()
                    && (self.offsets.is_none() || self.strings().iter().eq(other.strings().iter()))
            }
            (own, others) => own == others && self.present() == other.present(),
        }
    }
}
