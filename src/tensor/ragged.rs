//! The ragged tensor: values, and where each row of them begins.

use std::ops::Range;
use std::sync::Arc;

use super::missing::Level;
use super::{Dense, Kind, Run, Tensor, TensorSpec};

#[derive(Clone, Debug, PartialEq)]
pub struct Ragged {
    /// int64, ascending from 0 to the number of rows in `values`.
    splits: Dense,
    /// Dense with at least one axis, or ragged.
    values: Tensor,
    /// A level for each row, if and only if one is a missing list.
    row_levels: Option<Arc<[Level]>>,
    /// Not 0 if the tensor itself is a missing list. It then has no rows.
    list_level: Level,
}

impl Ragged {
    /// The splits must be valid; users' splits are checked by the operation that takes them.
    pub fn new(splits: Dense, values: impl Into<Tensor>) -> Ragged {
        let ragged = Ragged { splits, values: values.into(), row_levels: None, list_level: 0 };
        debug_assert!(ragged.splits()[0] == 0 && ragged.splits()[ragged.rows()] == ragged.values.rows() as i64);
        ragged
    }

    pub fn from_lengths(lengths: impl IntoIterator<Item = usize>, values: impl Into<Tensor>) -> Ragged {
        let ends = lengths.into_iter().scan(0, |end, length| {
            *end += length;
            Some(*end)
        });
        Ragged::new(Dense::sizes([0].into_iter().chain(ends)), values)
    }

    /// The rows of `dense`, which needs two axes, as rows that happen to be equally long.
    pub fn from_dense(dense: &Dense) -> Ragged {
        let (rows, length) = (dense.shape()[0], dense.shape()[1]);
        Ragged::from_lengths(std::iter::repeat_n(length, rows), dense.with_leading(2, &[rows * length]))
    }

    /// One row for each of `rows`, which agree in all but their first size. There must be a first.
    pub fn from_rows(rows: &[&Tensor]) -> Ragged {
        let whole = rows.iter().enumerate().map(|(source, row)| Run { source, rows: 0..row.rows() });
        Ragged::from_lengths(rows.iter().map(|row| row.rows()), Tensor::gather(rows, &whole.collect::<Vec<_>>()))
            .with_row_levels(rows.iter().map(|row| row.list_level()).collect())
    }

    pub fn splits(&self) -> &[i64] {
        self.splits.values()
    }

    pub fn splits_tensor(&self) -> &Dense {
        &self.splits
    }

    pub fn values(&self) -> &Tensor {
        &self.values
    }

    pub fn with_values(&self, values: impl Into<Tensor>) -> Ragged {
        Ragged {
            row_levels: self.row_levels.clone(),
            list_level: self.list_level,
            ..Ragged::new(self.splits.clone(), values)
        }
    }

    /// None if no row is missing.
    pub fn row_levels(&self) -> Option<&[Level]> {
        self.row_levels.as_deref()
    }

    #[inline]
    pub fn row_level(&self, row: usize) -> Level {
        self.row_levels().map_or(0, |levels| levels[row])
    }

    /// Takes the levels of the first rows, and 0 for any others. A row that is missing must be empty.
    pub fn with_row_levels(mut self, mut levels: Vec<Level>) -> Ragged {
        self.row_levels = levels.iter().any(|&level| level != 0).then(|| {
            levels.resize(self.rows(), 0);
            levels.into()
        });
        self
    }

    pub fn list_level(&self) -> Level {
        self.list_level
    }

    pub fn with_list_level(self, list_level: Level) -> Ragged {
        Ragged { list_level, ..self }
    }

    pub fn rows(&self) -> usize {
        self.splits.size() - 1
    }

    /// Where in the values each row lies.
    pub fn ranges(&self) -> impl ExactSizeIterator<Item = Range<usize>> + Clone {
        self.splits().windows(2).map(|ends| ends[0] as usize..ends[1] as usize)
    }

    pub fn lengths(&self) -> impl ExactSizeIterator<Item = usize> + Clone {
        self.ranges().map(|range| range.len())
    }

    /// Where in the values some consecutive rows lie.
    pub fn span(&self, rows: Range<usize>) -> Range<usize> {
        let splits = self.splits();
        splits[rows.start] as usize..splits[rows.end] as usize
    }

    pub fn spec(&self) -> TensorSpec {
        let inner = self.values.spec();
        let shape = inner.row().shape.prepended(None).prepended(Some(self.rows()));
        TensorSpec::new(Kind::Ragged(inner.kind.ragged_rank() + 1), inner.dtype, shape)
    }

    pub fn byte_size(&self) -> usize {
        self.splits.byte_size() + self.values.byte_size()
    }

    pub fn row(&self, row: usize) -> Tensor {
        self.values.slice(self.span(row..row + 1)).with_list_level(self.row_level(row))
    }

    pub fn slice(&self, rows: Range<usize>) -> Ragged {
        let splits = &self.splits()[rows.start..=rows.end];
        let rebased = match splits[0] {
            0 => self.splits.slice(rows.start..rows.end + 1),
            first => Dense::vector(splits.iter().map(|split| split - first).collect()),
        };
        let levels = self.row_levels().map_or(Vec::new(), |levels| levels[rows.clone()].to_vec());
        Ragged::new(rebased, self.values.slice(self.span(rows))).with_row_levels(levels)
    }

    pub fn gather(sources: &[&Ragged], runs: &[Run]) -> Ragged {
        let (splits, inner) = Ragged::gather_splits(sources, runs);
        let values: Vec<_> = sources.iter().map(|source| &source.values).collect();
        let gathered = Ragged::new(splits, Tensor::gather(&values, &inner));
        if sources.iter().all(|source| source.row_levels.is_none()) {
            return gathered;
        }
        let levels = runs.iter().flat_map(|run| run.rows.clone().map(|row| sources[run.source].row_level(row)));
        gathered.with_row_levels(levels.collect())
    }

    /// The splits of [`Self::gather`], and the runs of values that go under them.
    pub fn gather_splits(sources: &[&Ragged], runs: &[Run]) -> (Dense, Vec<Run>) {
        let all_splits: Vec<_> = sources.iter().map(|source| source.splits()).collect();
        let (mut splits, mut inner) = (Vec::with_capacity(runs.len() + 1), Vec::with_capacity(runs.len()));
        splits.push(0);
        for Run { source, rows } in runs {
            let ends = &all_splits[*source][rows.start..=rows.end];
            let shift = splits[splits.len() - 1] - ends[0];
            splits.extend(ends[1..].iter().map(|end| end + shift));
            inner.push(Run { source: *source, rows: ends[0] as usize..ends[rows.len()] as usize });
        }
        (Dense::vector(splits), inner)
    }

    pub fn take(&self, rows: &[usize]) -> Ragged {
        Ragged::gather(&[self], &rows.iter().map(|&row| Run { source: 0, rows: row..row + 1 }).collect::<Vec<_>>())
    }
}

/// Rows of what a ragged tensor can hold: a dense or a ragged tensor, never a sparse one.
impl Tensor {
    pub fn as_ragged(&self) -> Option<&Ragged> {
        match self {
            Tensor::Ragged(ragged) => Some(ragged),
            _ => None,
        }
    }

    /// The same values with at least `rank` ragged axes. It must have the axes.
    pub fn with_ragged_rank(&self, rank: usize) -> Tensor {
        if rank == 0 {
            return self.clone();
        }
        let ragged = self.as_ragged().cloned().unwrap_or_else(|| Ragged::from_dense(self.flat_values()));
        ragged.with_values(ragged.values().with_ragged_rank(rank - 1)).with_list_level(self.list_level()).into()
    }

    pub fn slice(&self, rows: Range<usize>) -> Tensor {
        match self.as_ragged() {
            Some(ragged) => ragged.slice(rows).into(),
            None => self.flat_values().slice(rows).into(),
        }
    }

    /// The sources agree in their ragged rank.
    pub fn gather(sources: &[&Tensor], runs: &[Run]) -> Tensor {
        match sources.iter().map(|source| source.as_ragged()).collect::<Option<Vec<_>>>() {
            Some(ragged) => Ragged::gather(&ragged, runs).into(),
            None => Dense::gather(&sources.iter().map(|source| source.flat_values()).collect::<Vec<_>>(), runs).into(),
        }
    }
}
