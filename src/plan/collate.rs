//! The ways to turn elements into batches.

use std::sync::Arc;

use super::{ElementSpec, ItemSpec};
use crate::error::{Result, ensure};
use crate::tensor::token_fields::{has_ids, own_padding};
use crate::tensor::{Column, DType, Dim, Kind, Padding, Shape, TensorSpec, Tree};

/// A way to turn elements into batches.
pub trait Collate: Send + Sync + 'static {
    fn spec(&self, element: &ElementSpec, size: Dim) -> Result<ElementSpec>;

    /// Each `size` rows as one batch; `size` divides their number. Errors count elements from `first`.
    fn batches(&self, columns: &Tree<Column>, size: usize, first: u64) -> Result<Tree<Column>>;

    /// Whether it does the same to any column, so that one which nothing reads may hold anything.
    fn is_blind(&self) -> bool {
        false
    }
}

/// Along a new first axis, as they are.
pub struct Stacking;

impl Collate for Stacking {
    fn spec(&self, element: &ElementSpec, size: Dim) -> Result<ElementSpec> {
        element.map_tensors("batch", |spec| Ok(spec.batched(size)))
    }

    fn batches(&self, columns: &Tree<Column>, size: usize, first: u64) -> Result<Tree<Column>> {
        columns.try_map_named(|column| column.batches(size, first))
    }

    fn is_blind(&self) -> bool {
        true
    }
}

pub struct Bucket {
    /// The lengths in it are below this; none for the last bucket.
    pub boundary: Option<f64>,
    pub batch_size: usize,
    /// None if no element may fall in it.
    pub collate: Option<Arc<dyn Collate>>,
}

/// Pads each leaf. Where `paddings` has a leaf above several of the element's, it serves them all.
#[derive(Clone)]
pub struct Padded {
    pub paddings: Tree<Padding>,
    /// If there are any, a batch comes as `(batch, lengths)`.
    pub lengths: Option<Lengths>,
}

/// Which sizes of each row before its padding.
#[derive(Clone, Copy, PartialEq)]
pub enum Lengths {
    First,
    All,
}

/// Beside token ids, masks and labels get their own padding, unless the script names theirs.
fn suited(fields: Tree<(&Column, Padding)>) -> Tree<(&Column, Padding)> {
    let Tree::Record(names, children) = &fields else {
        let items = fields.children().iter().cloned().map(suited).collect();
        return if let Tree::Tuple(_) = fields { Tree::Tuple(items) } else { fields };
    };
    let field = |(name, field): (&Arc<str>, &Tree<_>)| match field.clone() {
        Tree::Leaf((column, padding @ Padding { is_named: false, .. })) if has_ids(names) => {
            let own = Column::dtype(column).and_then(|dtype| own_padding(name, dtype));
            Tree::Leaf((column, Padding { value: own.or(padding.value), ..padding }))
        }
        other => suited(other),
    };
    fields.with_children(names.iter().zip(children).map(field).collect())
}

impl Collate for Padded {
    fn spec(&self, element: &ElementSpec, size: Dim) -> Result<ElementSpec> {
        element.map_tensors("padded_batch", |spec| Ok(spec.clone()))?;
        let rounded = |leaf: &ItemSpec, padding: &Padding| match leaf {
            ItemSpec::Tensor(spec) if spec.kind == Kind::Dense && padding.multiple > 1 => {
                let round = |(axis, dim): (usize, &Dim)| {
                    if axis == 0 { (*dim)?.checked_next_multiple_of(padding.multiple) } else { *dim }
                };
                Ok(ItemSpec::Tensor(
                    spec.with_shape(spec.shape.map(|dims| dims.iter().enumerate().map(round).collect())),
                ))
            }
            _ => Ok(leaf.clone()),
        };
        let batch = element.try_zip(&self.paddings, rounded)?.try_zip(&self.paddings, |leaf, padding| match (leaf, &padding.shape) {
            (ItemSpec::Tensor(spec), Some(wanted)) if spec.kind == Kind::Dense => {
                let dims = spec.shape.dims().unwrap_or(wanted);
                let padded = Shape::from(&wanted[..]);
                ensure!(dims.len() == wanted.len(), "cannot pad {spec} to {padded}"; "give `padded_shapes` one size for each axis");
                let shape: Shape = wanted.iter().zip(dims).map(|(wanted, own)| wanted.or(*own)).collect();
                Ok(ItemSpec::Tensor(spec.with_shape(shape).batched(size)))
            }
            (ItemSpec::Tensor(spec), _) => Ok(ItemSpec::Tensor(spec.batched(size))),
            _ => Ok(ItemSpec::Unknown),
        })?;
        let lengths = || {
            element.map_tensors("padded_batch", |spec| {
                let axes = (self.lengths == Some(Lengths::All)).then(|| spec.shape.rank());
                Ok(TensorSpec::dense(DType::Int64, [size].into_iter().chain(axes).collect::<Shape>()))
            })
        };
        Ok(if self.lengths.is_some() { Tree::Tuple(vec![batch, lengths()?]) } else { batch })
    }

    fn batches(&self, columns: &Tree<Column>, size: usize, first: u64) -> Result<Tree<Column>> {
        let paired = suited(columns.try_zip(&self.paddings, |column, padding| Ok((column, padding.clone())))?);
        let batches = paired.try_map_named(|(column, padding)| column.padded_batches(size, first, padding))?;
        let measure = if self.lengths == Some(Lengths::All) { Column::shapes } else { Column::lengths };
        let lengths =
            || paired.try_map(|(column, padding)| Column::Stacked(measure(column, padding)).batches(size, first));
        Ok(if self.lengths.is_some() { Tree::Tuple(vec![batches, lengths()?]) } else { batches })
    }
}

/// Makes the `?` and inferred axes of each dense leaf ragged; all of them if its rank is unknown. It holds the elements' spec.
pub struct Raggedly(pub ElementSpec);

fn ragged_rank(spec: &TensorSpec) -> Option<usize> {
    spec.stated().shape.dims().ok().map(|dims| dims.iter().rposition(Option::is_none).map_or(0, |axis| axis + 1))
}

impl Collate for Raggedly {
    fn spec(&self, element: &ElementSpec, size: Dim) -> Result<ElementSpec> {
        let batched = element.map_tensors("ragged_batch", |spec| match (spec.kind, ragged_rank(spec)) {
            (Kind::Dense, Some(rank @ 1..)) => {
                let shape = spec
                    .shape
                    .map(|dims| dims.iter().enumerate().map(|(axis, dim)| dim.filter(|_| axis >= rank)).collect());
                Ok(TensorSpec::new(Kind::Ragged(rank), spec.dtype, shape.prepended(size))
                    .with_traits(spec.stated().traits))
            }
            _ => Ok(spec.batched(size)),
        })?;
        let is_unranked = |leaf: &ItemSpec| matches!(leaf, ItemSpec::Tensor(spec) if spec.shape.rank().is_none());
        Ok(batched.map(|leaf| if is_unranked(leaf) { ItemSpec::Unknown } else { leaf.clone() }))
    }

    fn batches(&self, columns: &Tree<Column>, size: usize, first: u64) -> Result<Tree<Column>> {
        columns.try_zip(&self.0, |column, spec| {
            column.ragged_batches(size, first, if let ItemSpec::Tensor(spec) = spec { ragged_rank(spec) } else { None })
        })
    }
}

/// Dense elements as the rows of a sparse tensor, within the given sizes.
pub struct Sparsely(pub Vec<Dim>);

impl Collate for Sparsely {
    fn spec(&self, element: &ElementSpec, size: Dim) -> Result<ElementSpec> {
        let shape = Shape::from(&self.0[..]);
        element.map_tensors("sparse_batch", |spec| {
            ensure!(spec.kind == Kind::Dense, "`sparse_batch` needs dense elements, found {spec}"; "use `batch`");
            ensure!(shape.without_sizes().agrees_with(&spec.shape), "{spec} doesn't fit the row shape {shape}"; "give one size for each axis");
            Ok(TensorSpec::new(Kind::Sparse, spec.dtype, shape.prepended(size)))
        })
    }

    fn batches(&self, columns: &Tree<Column>, size: usize, first: u64) -> Result<Tree<Column>> {
        columns.try_map_named(|column| column.sparse_batches(size, first, &self.0))
    }
}
