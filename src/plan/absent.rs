//! Elements of unknown spec may have `none` where others have a tensor, as when a Python function returns `None`. Once
//! they are put together, that is a missing value.

use super::{Chunk, Lane};
use crate::tensor::{Column, TensorSpec, Tree};

/// The first tree, with what the second has wherever it has `none`.
fn completed<T: Clone>(tree: &Tree<T>, other: &Tree<T>) -> Tree<T> {
    match (tree, tree.matching(other)) {
        (Tree::None, _) => other.clone(),
        (Tree::Leaf(_), _) | (_, None) => tree.clone(),
        (_, Some(others)) => {
            tree.with_children(tree.children().iter().zip(others).map(|(a, b)| completed(a, b)).collect())
        }
    }
}

impl Chunk {
    /// With missing values wherever it has `none` and `model` has tensors.
    pub fn with_missing_for_none(&self, model: &Tree<TensorSpec>) -> Chunk {
        let missing = |spec: &TensorSpec| spec.none().map(|none| Lane::Tensors(Column::Constant(none, self.len())));
        match self.table_lanes().has_none().then(|| model.try_map(missing)) {
            Some(Ok(missing)) => self.with_lanes(completed(&self.lanes(), &missing)),
            _ => self.clone(),
        }
    }

    /// The same chunks, with missing values wherever one has `none` and another has tensors. None if that changes none.
    pub(super) fn completed_by_each_other(chunks: &[Chunk]) -> Option<Vec<Chunk>> {
        let first_row = |chunk: &Chunk| Some(chunk.slice(0..1).columns("").ok()?.map(|column| column.row(0).spec()));
        let specs = chunks.iter().filter(|chunk| chunk.len() > 0).filter_map(first_row);
        let model = specs.fold(Tree::None, |model, spec| completed(&model, &spec));
        let filled: Vec<_> = chunks.iter().map(|chunk| chunk.with_missing_for_none(&model)).collect();
        let leaves = |chunk: &Chunk| chunk.table_lanes().leaves().len();
        filled.iter().map(leaves).ne(chunks.iter().map(leaves)).then_some(filled)
    }
}
