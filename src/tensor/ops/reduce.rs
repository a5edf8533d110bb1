//! Sums, means, extremes and the like over some axes.

use smallvec::SmallVec;

use super::arithmetic::Number;
use super::segments::{Fold, Segments};
use crate::error::{Result, ensure};
use crate::tensor::number::{with_float, with_number};
use crate::tensor::{
    Arithmetic, Batching, Column, DType, Dense, Dims, Dtypes, Handling, Job, Kind, MultiOp, Op, Operand, RaggedOp,
    Shape, Tensor, TensorSpec, hash_of, resolve_axis,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    Sum,
    Product,
    Mean,
    Max,
    Min,
    Any,
    All,
    Variance,
    Std,
}

use Reduction::*;

impl Reduction {
    /// The dtype of the results, if it can take `input`.
    pub fn dtype_for(self, input: &Operand) -> Result<DType> {
        match self {
            Any | All => input.require("input_tensor", "bools", |dtype| dtype == DType::Bool)?,
            _ => input.require("input_tensor", "numbers", DType::is_number)?,
        }
        Ok(self.dtype_of_results(input.dtype))
    }

    fn dtype_of_results(self, dtype: DType) -> DType {
        if matches!(self, Mean | Variance | Std) { dtype.quotient() } else { dtype }
    }

    pub fn arithmetic(self) -> Option<Arithmetic> {
        match self {
            Sum => Some(Arithmetic::Sums(0)),
            Product => Some(Arithmetic::Products),
            _ => None,
        }
    }

    /// A vector with one result for each line.
    pub fn of_segments(self, values: &Dense, segments: Segments) -> Dense {
        fn fold<T: Number>(values: &Dense, segments: Segments, identity: T, combine: impl Fn(T, T) -> T) -> Dense {
            Dense::vector(segments.fold(values.values::<T>(), identity, combine))
        }
        let values = values.cast(self.dtype_of_results(values.dtype()));
        let wide = &values.widened();
        let dtype = wide.dtype();
        let results = match self {
            Sum => with_number!(dtype, T => fold(wide, segments, T::ZERO, T::plus)),
            Product | All => with_number!(dtype, T => fold(wide, segments, T::ONE, T::times)),
            Max | Any => with_number!(dtype, T => fold(wide, segments, T::LEAST, Number::maximum)),
            Min => with_number!(dtype, T => fold(wide, segments, T::GREATEST, Number::minimum)),
            Mean | Variance | Std => with_float!(dtype, T => {
                let mut moments = segments.fold(wide.values::<T>(), T::ZERO, T::plus);
                let average = |sum: &mut T, count| *sum /= count as T;
                segments.with_lengths(&mut moments, average);
                if self != Mean {
                    let squares = Fold::new(0.0, |value: T, mean: T| (value - mean) * (value - mean), T::plus);
                    squares.segments(wide.values(), segments, &mut moments);
                    segments.with_lengths(&mut moments, average);
                }
                if self == Std {
                    moments.iter_mut().for_each(|variance| *variance = variance.sqrt());
                }
                Dense::vector(moments)
            }),
        };
        results.cast(values.dtype())
    }
}

#[derive(Hash)]
pub struct Reduce {
    pub reduction: Reduction,
    /// None for all of them.
    pub axes: Option<Vec<i64>>,
    pub keepdims: bool,
}

impl Reduce {
    /// For each axis, whether it is reduced.
    pub fn reduced(&self, rank: usize) -> Result<SmallVec<[bool; 8]>> {
        let mut reduced = SmallVec::<[bool; 8]>::from_elem(self.axes.is_none(), rank);
        for &axis in self.axes.iter().flatten() {
            let axis = resolve_axis(axis, rank)?;
            ensure!(!reduced[axis], "axis {axis} is given twice"; "name each axis once");
            reduced[axis] = true;
        }
        Ok(reduced)
    }
}

impl Op for Reduce {
    fn settings(&self) -> Option<u64> {
        Some(hash_of(self))
    }

    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let input = &inputs[0];
        input.require_dense().map_err(|error| match (input.kind, self.reduction) {
            (Kind::Sparse, Sum) => error.with_help("use `sparse.reduce_sum`"),
            (Kind::Sparse, Max) => error.with_help("use `sparse.reduce_max`"),
            _ => error,
        })?;
        let input = TensorSpec { dtype: self.reduction.dtype_for(input)?, ..input.spec.clone() };
        let Ok(dims) = input.shape.dims() else {
            return Ok(input.with_shape(if self.axes.is_none() && !self.keepdims {
                Shape::scalar()
            } else {
                Shape::ANY_RANK
            }));
        };
        let sizes = dims.iter().zip(self.reduced(dims.len())?);
        let kept =
            sizes.filter_map(|(&size, reduced)| if reduced { self.keepdims.then_some(Some(1)) } else { Some(size) });
        Ok(input.with_shape(kept.collect::<Shape>()))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (input, rank) = (job.dense(0), job.dense(0).rank());
        let reduced = self.reduced(rank - job.lead)?;
        let (gone, kept): (Dims, Dims) = (0..rank).partition(|&axis| axis >= job.lead && reduced[axis - job.lead]);
        let (values, axes) = match (gone.first(), gone.last()) {
            (Some(&first), Some(&last)) if last - first < gone.len() => (input.clone(), first..last + 1),
            _ => (input.transposed(&[&kept[..], &gone[..]].concat()), kept.len()..rank),
        };
        Ok(self.reduction.of_segments(&values, Segments::along(values.shape(), axes)).reshaped(&job.shape()).into())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::Leading
    }

    fn run_columns(&self, inputs: &[Column], row: &TensorSpec) -> Result<Option<Column>> {
        let Column::Jagged(ragged) = &inputs[0] else { return Ok(None) };
        let reduced = self.reduced(ragged.values().flat_values().rank())?;
        let leading = reduced.iter().take_while(|&&reduced| reduced).count();
        if leading == 0 {
            let values = self.apply(std::slice::from_ref(ragged.values()))?.remove(0);
            return Ok(Some(Column::Jagged(ragged.with_values(values))));
        }
        Ok(match (Segments::of_rows(ragged, leading), row.batched(Some(ragged.rows())).shape.known()) {
            (Some((values, segments)), Some(shape)) if !reduced[leading..].contains(&true) => {
                Some(Column::Stacked(self.reduction.of_segments(values, segments).reshaped(&shape)))
            }
            _ => None,
        })
    }

    fn on_ragged(&self) -> Option<&dyn RaggedOp> {
        Some(self)
    }

    fn arithmetic(&self) -> Option<Arithmetic> {
        self.reduction.arithmetic()
    }

    fn handling(&self) -> Handling {
        Handling::COMPUTES.taking(if matches!(self.reduction, Reduction::Max | Reduction::Min) {
            Dtypes::Ordered
        } else {
            Dtypes::Plain
        })
    }
}
