//! The moments of many tensors, and their values as other summaries take them.

use super::{DType, Dense, Dims};
use crate::error::{Result, ensure};
use crate::limits::check_tensor_bytes;

/// The count, mean, spread and extremes of each position of equally shaped tensors, skipping missing values and NaN.
pub struct Moments {
    /// The last axes, which are kept apart. The values along all others are pooled.
    shape: Dims,
    cells: Vec<Cell>,
}

#[derive(Clone, Copy)]
struct Cell {
    count: f64,
    mean: f64,
    /// The sum of squared distances from the mean, kept by Welford's method.
    squares: f64,
    min: f64,
    max: f64,
}

impl Moments {
    pub fn new(shape: Dims) -> Result<Moments> {
        let size: usize = shape.iter().product();
        check_tensor_bytes("these statistics", size as f64 * size_of::<Cell>() as f64)?;
        let empty = Cell { count: 0.0, mean: 0.0, squares: 0.0, min: f64::NAN, max: f64::NAN };
        Ok(Moments { shape, cells: vec![empty; size] })
    }

    pub fn add(&mut self, values: &Dense) -> Result<()> {
        ensure!(!values.dtype().is_string(), "the elements mix numbers and strings"; "give all the same dtypes");
        ensure!(values.shape().ends_with(&self.shape), "cannot add {} to statistics of shape {:?}", values.spec(), self.shape; "give all elements one shape");
        for row in values.nan_filled(DType::Float64).values::<f64>().chunks(self.cells.len().max(1)) {
            for (cell, &value) in self.cells.iter_mut().zip(row).filter(|(_, value)| !value.is_nan()) {
                let distance = value - cell.mean;
                cell.count += 1.0;
                // An infinite mean stays so, where its distance would make it NaN.
                cell.mean = if cell.mean.is_finite() { cell.mean + distance / cell.count } else { cell.mean + value };
                cell.squares += distance * (value - cell.mean);
                (cell.min, cell.max) = (cell.min.min(value), cell.max.max(value));
            }
        }
        Ok(())
    }

    pub const NAMES: [&str; 5] = ["count", "mean", "std", "min", "max"];

    /// In the order of [`Self::NAMES`].
    pub fn finish(&self) -> [Dense; 5] {
        let each = |part: fn(&Cell) -> f64| Dense::new(&self.shape, self.cells.iter().map(part).collect());
        [
            each(|cell| cell.count).cast(DType::Int64),
            each(|cell| if cell.count == 0.0 { f64::NAN } else { cell.mean }),
            each(|cell| (cell.squares / cell.count).sqrt()),
            each(|cell| cell.min),
            each(|cell| cell.max),
        ]
    }
}

impl Dense {
    /// Calls `visit` with bytes for each value that are equal just when the values are, or are both NaN.
    pub fn for_each_key(&self, visit: impl FnMut(&[u8])) {
        match self.dtype() {
            _ if self.dtype().is_string() => self.strings().iter().for_each(visit),
            dtype => self.with_one_zero_and_nan().bytes().chunks(dtype.width()).for_each(visit),
        }
    }

    /// The same values, such that floats that are equal, or both NaN, have the same bits.
    pub fn with_one_zero_and_nan(&self) -> Dense {
        if !self.dtype().is_float() {
            return self.clone();
        }
        let plain = |&x: &f64| if x.is_nan() { f64::NAN } else { x + 0.0 };
        Dense::new(self.shape(), self.cast(DType::Float64).values().iter().map(plain).collect())
            .cast(self.dtype())
            .with_levels_of(self)
    }
}
