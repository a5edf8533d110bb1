//! Making a sparse tensor. This is the one place where users' indices are checked.

use super::reduce::coalesced;
use super::{sparse_spec, written};
use crate::error::{Error, Result, ensure, fault};
use crate::tensor::ops::reduce::Reduction;
use crate::tensor::ops::simd::widest;
use crate::tensor::sparse::{positions, row_major_order};
use crate::tensor::{
    Arithmetic, Column, DType, Dense, Job, Op, Operand, Shape, Sparse, SparseRows, Tensor, TensorSpec,
};
use crate::wording::plural;

/// Inputs: indices, values and the dense shape.
pub struct Build {
    /// Whether the values of a repeated index are added up. Otherwise it is refused.
    pub sum_duplicates: bool,
}

impl Op for Build {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let (indices, values) = (&inputs[0], &inputs[1]);
        inputs[2].vector_length("dense_shape", "a size for each axis, like `[3, 4]`")?;
        let (dims, length) =
            (inputs[2].sizes("dense_shape")?, values.vector_length("values", "one value for each index")?);
        let spec = sparse_spec(values.dtype, dims.as_slice());
        indices.require_indices("indices")?;
        let count = match *indices.dense_dims()? {
            [Some(0)] => Some(0),
            [count, rank] if rank.is_none_or(|rank| rank == dims.len()) => count,
            _ => {
                let error = fault!(
                    "`indices` is {}, but `dense_shape` {} has {}",
                    indices.spec,
                    spec.shape,
                    plural(dims.len(), "axis")
                );
                return Err(error.with_help(format!("give a row of {} for each entry", plural(dims.len(), "number"))));
            }
        };
        if let (Some(count), Some(length)) = (count, length) {
            ensure!(
                count == length,
                "entry {} has no {}: found {} and {}",
                count.min(length), if count < length { "index" } else { "value" }, plural(count, "index"), plural(length, "value");
                "give one value for each index"
            );
        }
        if self.sum_duplicates {
            values.require("values", "numbers to be summed", DType::is_number)?;
        }
        Ok(spec)
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (values, shape) = (job.dense(1).clone(), job.shape());
        let indices = job.dense(0).cast(DType::Int64).reshaped(&[values.size(), shape.len()]);
        let Survey { in_bounds, ordered } = Survey::of(indices.values(), values.size(), &shape);
        if !in_bounds {
            return Err(out_of_bounds(job.dense(0), &indices, &shape));
        }
        if !ordered && let Some([first, second]) = repeated(&indices, &shape) {
            ensure!(
                self.sum_duplicates,
                "entry {second} repeats the index {} of entry {first}", written(indices.row(first).values());
                "pass `duplicates=\"sum\"` to add their values up"
            );
            return Ok(coalesced(&indices, &values, &shape, Reduction::Sum).into());
        }
        Ok(Sparse::new(indices, values, &shape, ordered).into())
    }

    fn run_columns(&self, inputs: &[Column], row: &TensorSpec) -> Result<Option<Column>> {
        let (Some(indices), Some(values), Some(shape)) = (inputs[0].jagged(), inputs[1].jagged(), row.shape.known())
        else {
            return Ok(None);
        };
        let flat = indices.values().flat_values().cast(DType::Int64);
        let (numbers, rank) = (flat.values::<i64>(), shape.len());
        let is_sound = |entries: std::ops::Range<usize>| {
            let survey = Survey::of(&numbers[entries.start * rank..entries.end * rank], entries.len(), &shape);
            survey.in_bounds && survey.ordered
        };
        let fits = flat.rank() == 2 && indices.splits() == values.splits() && indices.ranges().all(is_sound);
        let (splits, values) = (values.splits_tensor().clone(), values.values().flat_values().clone());
        Ok(fits.then(|| SparseRows::new(splits, flat, values, &shape).into()))
    }

    fn arithmetic(&self) -> Option<Arithmetic> {
        self.sum_duplicates.then_some(Arithmetic::Sums(1))
    }
}

/// What one pass over some indices finds.
struct Survey {
    in_bounds: bool,
    /// Strictly ascending, so none is repeated.
    ordered: bool,
}

impl Survey {
    fn of(indices: &[i64], entries: usize, shape: &[usize]) -> Survey {
        // With the rank a constant, the loops over axes unroll and that over entries is vectorised.
        widest(
            #[inline(always)]
            || match *shape {
                _ if indices.is_empty() => Survey { in_bounds: true, ordered: entries < 2 },
                [size] => Survey::scan(indices, &[size]),
                [rows, columns] => Survey::scan(indices, &[rows, columns]),
                _ => Survey::scan(indices, shape),
            },
        )
    }

    /// Has no branch on the data, since nearly all of it is sound.
    #[inline(always)]
    fn scan(indices: &[i64], shape: &[usize]) -> Survey {
        let rank = shape.len();
        let fits =
            |index: &[i64]| index.iter().zip(shape).fold(true, |fits, (&at, &size)| fits & ((at as usize) < size));
        let mut survey = Survey { in_bounds: fits(&indices[..rank]), ordered: true };
        for (before, index) in indices.chunks_exact(rank).zip(indices[rank..].chunks_exact(rank)) {
            survey.in_bounds &= fits(index);
            survey.ordered &= before.iter().zip(index).rfold(false, |ascends, (a, b)| (a < b) | ((a == b) & ascends));
        }
        survey
    }
}

/// The error for the first such entry. `given` is the indices in their own dtype.
fn out_of_bounds(given: &Dense, indices: &Dense, shape: &[usize]) -> Error {
    let outside = |index: &[i64]| index.iter().zip(shape).position(|(&at, &size)| at as usize >= size);
    let found = positions(indices).enumerate().find_map(|(entry, index)| Some((entry, outside(index)?)));
    let (entry, axis) = found.expect("the survey found one");
    let index = Tensor::from(given.row(entry)).inline();
    let error = fault!("entry {entry} has the index {index}, which is outside the shape {}", Shape::of(shape));
    error.with_help(match shape[axis] {
        0 => format!("axis {axis} is empty; enlarge `dense_shape`"),
        size => format!("on axis {axis} use an index from 0 to {}, or enlarge `dense_shape`", size - 1),
    })
}

/// The earliest entry that repeats an index, after the one that it repeats.
fn repeated(indices: &Dense, shape: &[usize]) -> Option<[usize; 2]> {
    let (order, numbers) = (row_major_order(indices, shape), indices.values::<i64>());
    let index = |entry: usize| &numbers[entry * shape.len()..][..shape.len()];
    let pairs = order.windows(2).map(|pair| [pair[0], pair[1]]);
    pairs.filter(|&[first, second]| index(first) == index(second)).min_by_key(|&[_, second]| second)
}

/// Ones on the diagonal. Inputs: the numbers of rows and of columns.
pub struct Eye(pub DType);

impl Op for Eye {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        ensure!(
            self.0.is_number_or_bool(), "an identity matrix can't hold {}", self.0;
            "use `bool` or a numeric dtype"
        );
        let (rows, columns) = (inputs[0].count("num_rows")?, inputs[1].count("num_columns")?);
        TensorSpec::dense(DType::Int64, [rows.min(columns), Some(2)]).check_limits()?;
        Ok(sparse_spec(self.0, [rows, columns]))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let entries = job.int(0).min(job.int(1));
        let ones = Dense::vector(vec![1u8; entries as usize]);
        Ok(Sparse::from_flat((0..entries).flat_map(|at| [at, at]).collect(), ones, &job.shape(), true).into())
    }
}
