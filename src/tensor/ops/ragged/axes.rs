//! A spec as a list of axes, each uniform or ragged, which is how the spec rules here think of it.

use crate::error::{Result, ensure};
use crate::tensor::{DType, Dim, Kind, Operand, Shape, TensorSpec};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Axis {
    Uniform(Dim),
    Ragged,
}

impl Axis {
    pub fn size(self) -> Dim {
        if let Axis::Uniform(size) = self { size } else { None }
    }

    /// The same axis where there is just one row along it.
    pub fn alone(self) -> Axis {
        Axis::Uniform(self.size())
    }

    /// The axis that two inputs must share, unless their sizes differ.
    pub fn shared_with(self, other: Axis) -> Option<Axis> {
        match (self, other) {
            (Axis::Uniform(Some(a)), Axis::Uniform(Some(b))) if a != b => None,
            (Axis::Uniform(a), Axis::Uniform(b)) => Some(Axis::Uniform(a.or(b))),
            _ => Some(Axis::Ragged),
        }
    }

    /// One axis in place of several neighbours.
    pub fn merged(axes: &[Axis]) -> Axis {
        let product = axes.iter().try_fold(1usize, |product, axis| Some(product.saturating_mul(axis.size()?)));
        if axes.contains(&Axis::Ragged) { Axis::Ragged } else { Axis::Uniform(product) }
    }
}

/// The axes of a dense or ragged input.
pub fn axes_of(input: &Operand) -> Result<Vec<Axis>> {
    input.refuse_sparse()?;
    let ragged = 1..=input.kind.ragged_rank();
    let axis = |(axis, &size)| if ragged.contains(&axis) { Axis::Ragged } else { Axis::Uniform(size) };
    Ok(input.shape.dims()?.iter().enumerate().map(axis).collect())
}

/// [`axes_of`] an input that must have at least so many.
pub fn at_least(least: usize, name: &str, input: &Operand) -> Result<Vec<Axis>> {
    let axes = axes_of(input)?;
    ensure!(axes.len() >= least, "`{name}` must have rank {least} or more, found {}", input.spec; "add an axis with `expand_dims`");
    Ok(axes)
}

/// Every axis up to the last ragged one is ragged, but for the first, which never is.
pub fn spec_of(dtype: DType, axes: &[Axis]) -> TensorSpec {
    let rank = axes.iter().rposition(|&axis| axis == Axis::Ragged).unwrap_or(0);
    let size = |(position, axis): (usize, &Axis)| axis.size().filter(|_| position == 0 || position > rank);
    TensorSpec::new(Kind::with_ragged_rank(rank), dtype, axes.iter().enumerate().map(size).collect::<Shape>())
}
