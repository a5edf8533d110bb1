//! Nested lists of any depth, kept as flat values and where each list ends, and the columns that they make.

use crate::tensor::missing::Level;
use crate::tensor::{Column, DType, Dense, Dim, Dims, Kind, Ragged, Shape, Tensor, TensorSpec};

/// The spec of lists with these lengths: ragged up to the last `?`, unless that is the first.
pub fn list_spec(dtype: DType, dims: &[Dim]) -> TensorSpec {
    let ragged_rank = dims.iter().rposition(Option::is_none).unwrap_or(0);
    let dims = dims.iter().enumerate().map(|(axis, dim)| dim.filter(|_| axis == 0 || axis > ragged_rank));
    TensorSpec::new(Kind::with_ragged_rank(ragged_rank), dtype, dims.collect::<Shape>())
}

#[derive(Clone)]
pub struct Nesting {
    /// For each axis, outermost first: 0, and then where each list ends among the items of all of them.
    pub splits: Vec<Vec<i64>>,
    /// For each axis, the levels of its lists, at least as far as the last missing one.
    pub levels: Vec<Vec<Level>>,
}

impl Nesting {
    pub fn new(rank: usize) -> Nesting {
        Nesting { splits: vec![vec![0]; rank], levels: vec![vec![]; rank] }
    }

    /// Adds an axis inside the others.
    #[cfg(feature = "parquet")]
    pub fn add_axis(&mut self, splits: Vec<i64>, levels: Vec<Level>) {
        self.splits.push(splits);
        self.levels.push(levels);
    }

    /// Gives the last list at `axis` a level.
    pub fn mark_last(&mut self, axis: usize, level: Level) {
        if level != 0 {
            self.levels[axis].resize(self.splits[axis].len() - 2, 0);
            self.levels[axis].push(level);
        }
    }

    #[cfg(feature = "parquet")]
    pub fn has_missing_lists(&self) -> bool {
        self.levels.iter().flatten().any(|&level| level != 0)
    }

    /// Adds a list of the next `length` items.
    pub fn push(&mut self, axis: usize, length: usize) {
        let splits = &mut self.splits[axis];
        splits.push(splits[splits.len() - 1] + length as i64);
    }

    /// Whether every list at `axis` is `size` long.
    #[cfg(feature = "parquet")]
    pub fn has_size(&self, axis: usize, size: usize) -> bool {
        self.splits[axis].windows(2).all(|list| list[1] - list[0] == size as i64)
    }

    /// Forgets all but the first `rows`, and says how many values they hold.
    pub fn truncate(&mut self, rows: usize) -> usize {
        self.splits.iter_mut().zip(&mut self.levels).fold(rows, |lists, (splits, levels)| {
            levels.truncate(lists);
            splits.truncate(lists + 1);
            splits[lists] as usize
        })
    }

    /// Groups a vector into `rows` tensors of the [`list_spec`] of `dims`. The lists must have the lengths in `dims`.
    pub fn into_column(mut self, rows: usize, dims: &[Dim], values: Dense) -> Column {
        let uneven_axes = dims.iter().rposition(Option::is_none).map_or(0, |last| last + 1);
        self.splits.truncate(uneven_axes);
        let blocks = self.splits.last().map_or(rows, |splits| splits[splits.len() - 1] as usize);
        let shape: Dims = [blocks].into_iter().chain(dims[uneven_axes..].iter().flatten().copied()).collect();
        let nest =
            |inner, (splits, levels)| Tensor::from(Ragged::new(Dense::vector(splits), inner).with_row_levels(levels));
        self.levels.truncate(uneven_axes);
        Column::slices(&self.splits.into_iter().zip(self.levels).rev().fold(values.reshaped(&shape).into(), nest))
    }
}
