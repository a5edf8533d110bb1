//! What is known of a tensor before its values are: kind, dtype and shape.

use std::fmt;

use smallvec::SmallVec;

use super::{DType, Traits};
use crate::error::{Error, Result, ensure};
use crate::limits::{MAX_RANK, check_tensor_bytes};
use crate::wording::commas;

/// The sizes of an actual tensor.
pub type Dims = SmallVec<[usize; 4]>;

/// A size, or none for `?`.
pub type Dim = Option<usize>;

/// Sizes as far as they are known, if even the rank is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shape(Option<SmallVec<[Dim; 4]>>);

impl Shape {
    pub const ANY_RANK: Shape = Shape(None);

    pub fn scalar() -> Shape {
        Shape(Some(SmallVec::new()))
    }

    pub fn of(sizes: &[usize]) -> Shape {
        sizes.iter().copied().map(Some).collect()
    }

    pub fn rank(&self) -> Option<usize> {
        self.0.as_ref().map(|dims| dims.len())
    }

    /// Fails with "not known yet" for an unknown rank, which a spec rule may simply pass on.
    pub fn dims(&self) -> Result<&[Dim]> {
        self.0.as_deref().ok_or_else(|| Error::not_known_yet("the rank of a value depends on the data"))
    }

    /// The sizes, if all are known.
    pub fn known(&self) -> Option<Dims> {
        self.0.as_ref()?.iter().copied().collect()
    }

    /// The number of values, if known.
    pub fn size(&self) -> Option<usize> {
        self.0.as_ref()?.iter().try_fold(1usize, |size, &dim| size.checked_mul(dim?))
    }

    /// Whether one tensor could have both shapes.
    pub fn agrees_with(&self, other: &Shape) -> bool {
        let (Some(a), Some(b)) = (&self.0, &other.0) else { return true };
        a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.is_none() || b.is_none() || a == b)
    }

    /// The most exact shape that covers both.
    pub fn join(&self, other: &Shape) -> Shape {
        match (&self.0, &other.0) {
            (Some(a), Some(b)) if a.len() == b.len() => a.iter().zip(b).map(|(a, b)| a.filter(|_| a == b)).collect(),
            _ => Shape::ANY_RANK,
        }
    }

    /// The shape with its sizes changed; an unknown rank stays unknown.
    pub fn map(&self, change: impl FnOnce(&[Dim]) -> Shape) -> Shape {
        self.0.as_deref().map_or(Shape::ANY_RANK, change)
    }

    /// The rank alone.
    pub fn without_sizes(&self) -> Shape {
        self.map(|dims| dims.iter().map(|_| None).collect())
    }

    pub fn prepended(&self, first: Dim) -> Shape {
        self.map(|dims| [first].into_iter().chain(dims.iter().copied()).collect())
    }

    pub fn appended(&self, last: Dim) -> Shape {
        self.map(|dims| dims.iter().copied().chain([last]).collect())
    }
}

impl FromIterator<Dim> for Shape {
    fn from_iter<I: IntoIterator<Item = Dim>>(dims: I) -> Shape {
        Shape(Some(dims.into_iter().collect()))
    }
}

impl From<&[Dim]> for Shape {
    fn from(dims: &[Dim]) -> Shape {
        Shape(Some(dims.into()))
    }
}

impl From<Vec<Dim>> for Shape {
    fn from(dims: Vec<Dim>) -> Shape {
        Shape(Some(dims.into()))
    }
}

impl<const N: usize> From<[Dim; N]> for Shape {
    fn from(dims: [Dim; N]) -> Shape {
        dims.into_iter().collect()
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Some(dims) = &self.0 else { return f.write_str("[...]") };
        write!(f, "[{}]", commas(dims.iter().map(|dim| dim.map_or("?".into(), |size| size.to_string()))))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Dense,
    Sparse,
    /// The number of ragged axes, which come straight after the first. At least 1.
    Ragged(usize),
}

impl Kind {
    /// A value with no ragged axis left is dense.
    pub fn with_ragged_rank(rank: usize) -> Kind {
        if rank == 0 { Kind::Dense } else { Kind::Ragged(rank) }
    }

    pub fn ragged_rank(self) -> usize {
        if let Kind::Ragged(rank) = self { rank } else { 0 }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TensorSpec {
    pub kind: Kind,
    pub dtype: DType,
    pub shape: Shape,
    pub traits: Traits,
}

impl TensorSpec {
    pub fn new(kind: Kind, dtype: DType, shape: impl Into<Shape>) -> TensorSpec {
        TensorSpec { kind, dtype, shape: shape.into(), traits: Traits::default() }
    }

    pub fn dense(dtype: DType, shape: impl Into<Shape>) -> TensorSpec {
        TensorSpec::new(Kind::Dense, dtype, shape)
    }

    pub fn scalar(dtype: DType) -> TensorSpec {
        TensorSpec::dense(dtype, Shape::scalar())
    }

    /// The spec of other values in the same places, which are on no scale of pixels.
    pub fn with_dtype(&self, dtype: DType) -> TensorSpec {
        TensorSpec { dtype, traits: Traits { pixels_of: None, ..self.traits }, ..self.clone() }
    }

    /// The spec of the same values, converted to `dtype`.
    pub fn converted(&self, dtype: DType) -> TensorSpec {
        TensorSpec { dtype, ..self.clone() }
    }

    /// Its kind, dtype and shape alone, which are all that a tensor's own spec has.
    pub fn without_traits(&self) -> TensorSpec {
        TensorSpec::new(self.kind, self.dtype, self.shape.clone())
    }

    pub fn with_shape(&self, shape: impl Into<Shape>) -> TensorSpec {
        TensorSpec { shape: shape.into(), traits: self.traits.with_inferred_axes(0), ..*self }
    }

    pub fn with_traits(self, traits: Traits) -> TensorSpec {
        TensorSpec { traits, ..self }
    }

    /// With all its sizes marked as ones that the data happened to have.
    pub fn inferred(self) -> TensorSpec {
        let axes = Traits::axes_beyond(&self.shape, &Shape::ANY_RANK);
        TensorSpec { traits: self.traits.with_inferred_axes(axes), ..self }
    }

    /// As much of it as follows from the script.
    pub fn stated(&self) -> TensorSpec {
        self.with_shape(self.traits.stated(&self.shape))
    }

    /// The spec of one slice along the first axis.
    pub fn row(&self) -> TensorSpec {
        let kind = if let Kind::Ragged(rank) = self.kind { Kind::with_ragged_rank(rank - 1) } else { self.kind };
        let shape = self.shape.map(|dims| dims.iter().skip(1).copied().collect());
        TensorSpec {
            kind,
            dtype: self.dtype,
            shape,
            traits: self.traits.with_inferred_axes(self.traits.inferred_axes >> 1),
        }
    }

    /// The spec of `rows` such tensors as one batch. A ragged tensor gains a ragged axis.
    pub fn batched(&self, rows: Dim) -> TensorSpec {
        let (kind, row) = match self.kind {
            Kind::Ragged(rank) => (Kind::Ragged(rank + 1), &self.row().shape.prepended(None)),
            kind => (kind, &self.shape),
        };
        let traits = self.traits.with_inferred_axes(self.traits.inferred_axes << 1);
        TensorSpec { kind, dtype: self.dtype, shape: row.prepended(rows), traits }
    }

    /// The most exact spec that covers both, with their dtypes promoted.
    pub fn join(&self, other: &TensorSpec) -> Result<TensorSpec> {
        ensure!(self.kind == other.kind, "cannot combine {self} with {other}"; "convert one to the other's kind");
        Ok(TensorSpec {
            kind: self.kind,
            dtype: self.dtype.promote(other.dtype)?,
            shape: self.shape.join(&other.shape),
            traits: self.traits.union(other.traits),
        })
    }

    /// Refuses a tensor past the limits on rank and size. Call it before allocating one.
    pub fn check_limits(&self) -> Result<()> {
        let Some(dims) = &self.shape.0 else { return Ok(()) };
        ensure!(dims.len() <= MAX_RANK, "rank {} is over the limit of {MAX_RANK}", dims.len(); "use fewer axes");
        if self.kind != Kind::Dense || dims.contains(&None) {
            return Ok(());
        }
        let span: f64 = dims.iter().flatten().map(|&size| size.max(1) as f64).product();
        if dims.contains(&Some(0)) {
            ensure!(span < i64::MAX as f64, "the sizes of {self} multiply to more than int64 holds"; "use smaller sizes");
            return Ok(());
        }
        check_tensor_bytes(self, span * self.dtype.width() as f64)
    }
}

impl fmt::Display for TensorSpec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let TensorSpec { kind, dtype, shape, traits } = self;
        let values = if traits.is_optional() { "?" } else { "" };
        let lists = if traits.optional_lists && shape.rank() != Some(0) { "?" } else { "" };
        match kind {
            Kind::Dense => write!(f, "{dtype}{values}{shape}{lists}"),
            Kind::Sparse => write!(f, "sparse({dtype}{shape})"),
            Kind::Ragged(_) => write!(f, "ragged({dtype}{values}{shape}{lists})"),
        }
    }
}

/// The position of `axis` among `rank` axes; a negative one counts from the end.
pub fn resolve_axis(axis: i64, rank: usize) -> Result<usize> {
    let count = rank as i64;
    ensure!(rank > 0, "a scalar has no axis {axis}"; "give it one with `expand_dims`");
    ensure!(
        (-count..count).contains(&axis),
        "axis {axis} is out of range for rank {rank}";
        "use an axis from {} to {}", -count, count - 1
    );
    Ok(axis.rem_euclid(count) as usize)
}
