//! Missing values and missing lists: how tensors and columns record them, and the ways to fill them.
//!
//! A dense tensor may have a [`Level`] for each value, and a ragged one for each row. Whatever copies values copies
//! their levels too. The value that lies under a missing one is valid for its dtype, and means nothing. A missing list
//! is an empty list with a level.

use std::hint::select_unpredictable;

use super::number::with_width;
use super::{Buffer, Column, DType, Dense, Dims, Optional, Ragged, StringsBuilder, Tensor, TensorSpec};
use crate::error::Result;

/// How something is missing: 0 if it isn't, 1 if it alone is, and one more for each object around it that is missing
/// too. That tells `{"a": null}` from `null`, though only the leaves of a record are stored.
pub type Level = u8;

/// Set in a [`Level`] if the outermost missing thing had no key at all in its JSON object.
pub const NO_KEY: Level = 0x80;

/// The level of what lies directly inside an object that is missing at `level`.
pub fn inside(level: Level) -> Level {
    if level & !NO_KEY == !NO_KEY { level } else { level + 1 }
}

impl Dense {
    /// A tensor with nothing but missing values.
    pub fn missing(dtype: DType, shape: &[usize]) -> Dense {
        Dense::zeros(dtype, shape).with_levels(vec![1u8; shape.iter().product()])
    }

    #[inline]
    pub fn is_missing(&self, index: usize) -> bool {
        self.level(index) != 0
    }

    #[inline]
    pub fn level(&self, index: usize) -> Level {
        self.levels().map_or(0, |levels| levels[index])
    }

    /// The levels as a uint8 tensor of the same shape, which any operation that moves values can move likewise.
    pub fn level_tensor(&self) -> Dense {
        match self.level_buffer() {
            Some(levels) => Dense::from_buffer(DType::UInt8, self.shape(), levels.clone()),
            None => Dense::zeros(DType::UInt8, self.shape()),
        }
    }

    /// The values that aren't missing, as a vector.
    pub fn present(&self) -> Dense {
        let vector = self.clone().reshaped(&[self.size()]);
        match self.levels() {
            Some(levels) => vector.without_levels().take(&present_positions(levels)),
            None => vector,
        }
    }

    pub fn present_count(&self) -> usize {
        self.levels().map_or(self.size(), |levels| levels.iter().filter(|&&level| level == 0).count())
    }

    /// The reverse of [`Self::present`]: a vector that has these values at `positions`, which are the
    /// [`present_positions`] of `levels`.
    pub fn among_missing(&self, positions: &[usize], levels: Buffer) -> Dense {
        // Each missing value takes the zero that follows the others.
        let padded = Dense::join([self, &Dense::zeros(self.dtype(), &[1])], &[positions.len() + 1]);
        let mut picks = vec![positions.len(); levels.bytes().len()];
        positions.iter().enumerate().for_each(|(number, &position)| picks[position] = number);
        padded.take(&picks).with_levels(levels)
    }

    /// The same values, with `filler` in place of each missing one. It has the same dtype, and one value or as many.
    pub fn filled(&self, filler: &Dense) -> Dense {
        let Some(levels) = self.levels() else { return self.clone() };
        let stride = usize::from(filler.size() > 1);
        let filled = if self.dtype().is_string() {
            let own = self.strings();
            let other = filler.strings();
            let pick = |(at, &level): (usize, &Level)| if level == 0 { own.get(at) } else { other.get(at * stride) };
            levels.iter().enumerate().map(pick).collect::<StringsBuilder>().finish(self.shape())
        } else {
            with_width!(self.dtype().storage(), T => {
                let pick = |level: Level, own: T, other: T| select_unpredictable(level == 0, own, other);
                let pairs = self.values::<T>().iter().zip(levels);
                let values: Vec<T> = match filler.values::<T>() {
                    &[only] => pairs.map(|(&own, &level)| pick(level, own, only)).collect(),
                    others => pairs.zip(others).map(|((&own, &level), &other)| pick(level, own, other)).collect(),
                };
                Dense::from_buffer(self.dtype().storage(), self.shape(), values.into())
            })
        };
        let filled = filled.retyped(self.dtype());
        let Some(others) = filler.levels() else { return filled };
        filled.with_levels(levels.iter().enumerate().map(|(at, &own)| own.min(others[at * stride])).collect::<Vec<_>>())
    }

    /// With zero, `false` or the empty string for each missing value.
    pub fn zero_filled(&self) -> Dense {
        if self.levels().is_none() { self.clone() } else { self.filled(&Dense::zeros(self.dtype(), &[])) }
    }

    /// Numbers, bools or times as [`Self::cast`] gives them in a float `dtype`, with NaN for each missing one.
    pub fn nan_filled(&self, dtype: DType) -> Dense {
        let floats = self.cast(dtype);
        if floats.levels().is_none() { floats } else { floats.filled(&Dense::scalar(f32::NAN).cast(dtype)) }
    }

    /// The values as numbers and strings alone: a date is its text, another time its microseconds, and a missing value
    /// NaN or empty. The hashes of `partition` and the digests of parameters are defined on these, so this is frozen.
    pub fn in_plain_dtypes(&self) -> Dense {
        let plain = match self.dtype() {
            DType::Date => super::ops::time::times_as_text(self),
            dtype => self.cast(dtype.storage()),
        };
        match plain.dtype() {
            _ if plain.levels().is_none() => plain,
            DType::String => plain.zero_filled(),
            dtype => plain.nan_filled(if dtype.is_float() { dtype } else { DType::Float64 }),
        }
    }

    /// The same floats, with each NaN missing.
    pub fn nan_as_missing(&self) -> Dense {
        let floats = self.cast(DType::Float64);
        let level = |(at, value): (usize, &f64)| self.level(at).max(value.is_nan().into());
        self.clone().with_levels(floats.values().iter().enumerate().map(level).collect::<Vec<_>>())
    }
}

pub fn present_positions(levels: &[Level]) -> Vec<usize> {
    // A branch would mispredict at most missing values.
    let mut positions = vec![0; levels.len()];
    let mut count = 0;
    for (position, &level) in levels.iter().enumerate() {
        positions[count] = position;
        count += usize::from(level == 0);
    }
    positions.truncate(count);
    positions
}

impl Ragged {
    fn has_missing_lists(&self) -> bool {
        self.row_levels().is_some() || self.values().has_missing_lists()
    }

    fn without_missing_lists(&self) -> Ragged {
        Ragged::new(self.splits_tensor().clone(), self.values().without_missing_lists())
    }

    /// With each list missing that is so in `model`, as far as the two have the same rows.
    fn with_missing_lists_of(&self, model: &Ragged) -> Ragged {
        if self.splits() != model.splits() {
            return self.clone();
        }
        let merged = self.with_values(self.values().with_missing_lists_of(model.values()));
        let Some(levels) = model.row_levels() else { return merged };
        merged.with_row_levels(levels.iter().enumerate().map(|(row, &level)| level.max(self.row_level(row))).collect())
    }
}

impl Tensor {
    /// A missing list that has no dtype of its own yet.
    pub fn missing_list(rank: usize) -> Tensor {
        Dense::zeros(DType::Float64, &vec![0; rank]).with_list_level(1).into()
    }

    /// The level of the tensor as a whole: of its value if it is a scalar, and otherwise of the list that it is.
    pub fn level(&self) -> Level {
        match self {
            Tensor::Dense(scalar) if scalar.rank() == 0 => scalar.level(0),
            _ => self.list_level(),
        }
    }

    pub fn has_missing_values(&self) -> bool {
        self.flat_values().levels().is_some()
    }

    pub fn has_missing_lists(&self) -> bool {
        self.list_level() != 0 || self.as_ragged().is_some_and(Ragged::has_missing_lists)
    }

    /// Whether a kernel can take it as it is: it holds numbers, bools or text, and nothing is missing.
    #[inline]
    pub fn is_plain(&self) -> bool {
        self.dtype().is_plain() && !self.has_missing_values() && !self.has_missing_lists()
    }

    /// Its spec, which is optional if something is missing.
    pub fn optional_spec(&self) -> TensorSpec {
        self.spec().optional_if(self.has_missing_values(), self.has_missing_lists())
    }

    /// With an empty list for each missing one.
    pub fn without_missing_lists(&self) -> Tensor {
        match self.as_ragged() {
            _ if !self.has_missing_lists() => self.clone(),
            Some(ragged) => ragged.without_missing_lists().into(),
            None => self.clone().with_list_level(0),
        }
    }

    /// With each list missing that is so in `model`, as far as the two have the same rows.
    pub fn with_missing_lists_of(&self, model: &Tensor) -> Tensor {
        if self.rank() != model.rank() || !model.has_missing_lists() {
            return self.clone();
        }
        let merged = match (self.as_ragged(), model.as_ragged()) {
            (Some(own), Some(model)) => own.with_missing_lists_of(model).into(),
            _ => self.clone(),
        };
        if self.rows() == 0 { merged.with_list_level(self.list_level().max(model.list_level())) } else { merged }
    }
}

impl Column {
    fn any_tensor(&self, holds: impl Fn(&Tensor) -> bool) -> bool {
        match self {
            Column::Stacked(dense) => holds(&dense.clone().into()),
            Column::Jagged(ragged) => holds(ragged.values()),
            Column::Sparse(rows) => holds(rows.values().values()),
            Column::Constant(tensor, _) => holds(tensor),
            Column::Each(rows) => rows.iter().any(holds),
        }
    }

    pub fn has_missing_values(&self) -> bool {
        match self {
            Column::Stacked(dense) => dense.levels().is_some(),
            _ => self.any_tensor(Tensor::has_missing_values),
        }
    }

    pub fn has_missing_lists(&self) -> bool {
        match self {
            Column::Stacked(_) => false,
            Column::Jagged(ragged) => ragged.has_missing_lists(),
            _ => self.any_tensor(Tensor::has_missing_lists),
        }
    }

    /// Whether every row [`Tensor::is_plain`].
    #[inline]
    pub fn is_plain(&self) -> bool {
        match self {
            Column::Stacked(dense) => dense.dtype().is_plain() && dense.levels().is_none(),
            Column::Jagged(ragged) if ragged.row_levels().is_some() => false,
            _ => !self.any_tensor(|tensor| !tensor.is_plain()),
        }
    }

    /// With an empty list for each missing one.
    pub fn without_missing_lists(&self) -> Column {
        match self {
            _ if !self.has_missing_lists() => self.clone(),
            Column::Jagged(ragged) => Column::Jagged(ragged.without_missing_lists()),
            Column::Constant(tensor, rows) => Column::Constant(tensor.without_missing_lists(), *rows),
            _ => Column::Each(self.iter().map(|row| row.without_missing_lists()).collect()),
        }
    }

    /// With each empty list missing that is so in the same place of `model`.
    pub fn with_missing_lists_of(self, model: &Column) -> Column {
        match (&self, model) {
            _ if !model.has_missing_lists() => self,
            (Column::Jagged(own), Column::Jagged(model)) if own.values().rank() == model.values().rank() => {
                Column::Jagged(own.with_missing_lists_of(model))
            }
            _ => {
                let rows = self.iter().zip(model.iter()).map(|(own, model)| own.with_missing_lists_of(&model));
                Column::from_rows(rows.collect())
            }
        }
    }
}

impl TensorSpec {
    /// What `none` is among tensors of this spec: a missing scalar, or else a missing list.
    pub fn none(&self) -> Result<Tensor> {
        let dims = self.shape.dims()?;
        if dims.is_empty() {
            return Ok(Dense::missing(self.dtype, &[]).into());
        }
        let ragged_rank = self.kind.ragged_rank();
        let shape: Dims = [0].into_iter().chain(dims[ragged_rank + 1..].iter().map(|dim| dim.unwrap_or(0))).collect();
        let values = Tensor::from(Dense::zeros(self.dtype, &shape));
        Ok((0..ragged_rank).fold(values, |inner, _| Ragged::from_lengths([], inner).into()).with_list_level(1))
    }

    /// The same spec, made optional in its values and in its lists as the two flags say.
    pub fn optional_if(mut self, values: bool, lists: bool) -> TensorSpec {
        if values {
            self.traits.optional = Optional::Yes;
        }
        self.traits.optional_lists |= lists;
        self
    }
}
