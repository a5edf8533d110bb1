//! The sizes of the final batches of a pass, which may change at each resume.

use std::sync::Arc;

use super::{Dataset, Node, Stage, batch_count};

/// A size that batches had before a resume.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct EarlierSize {
    pub size: u64,
    /// The number of the first batch that doesn't have it.
    pub until: u64,
}

/// Tells which rows are in which batch. Both are counted from the start of the pass.
#[derive(Clone)]
pub struct BatchSizes {
    /// In order.
    pub earlier: Arc<[EarlierSize]>,
    pub present: u64,
}

/// Consecutive batches of one size.
struct Span {
    first_batch: u64,
    first_row: u64,
    size: u64,
}

impl BatchSizes {
    pub fn of(present: u64) -> BatchSizes {
        BatchSizes { earlier: Arc::default(), present }
    }

    /// Those of a stage that batches by one size at a time.
    pub fn of_node(node: &Node) -> Option<BatchSizes> {
        match node {
            Node::Batch { sizes, earlier, .. } if sizes.len() == 1 => {
                Some(BatchSizes { earlier: earlier.clone(), present: sizes[0] as u64 })
            }
            _ => None,
        }
    }

    /// The same batches, if each of their rows is one of the `inner` batches, counted in the rows of those. Only the
    /// final batching has earlier sizes, so if `inner` has any, these batches have one row each.
    pub fn in_rows_of(&self, inner: &BatchSizes) -> BatchSizes {
        let scaled = |own: &EarlierSize| EarlierSize { size: own.size.saturating_mul(inner.present), ..*own };
        let earlier = self.earlier.iter().map(scaled).chain(inner.earlier.iter().copied()).collect();
        BatchSizes { earlier, present: self.present.saturating_mul(inner.present) }
    }

    /// The last span of which `has_begun` holds, given its first batch and its first row.
    fn span(&self, has_begun: impl Fn(u64, u64) -> bool) -> Span {
        let mut span = Span { first_batch: 0, first_row: 0, size: self.present };
        for &EarlierSize { size, until } in &*self.earlier {
            let end_row = (until - span.first_batch).saturating_mul(size).saturating_add(span.first_row);
            if !has_begun(until, end_row) {
                return Span { size, ..span };
            }
            span = Span { first_batch: until, first_row: end_row, ..span };
        }
        span
    }

    pub fn size_of(&self, batch: u64) -> u64 {
        self.span(|first, _| first <= batch).size
    }

    /// Whether `batch` was made before the last change.
    pub fn is_past(&self, batch: u64) -> bool {
        self.earlier.last().is_some_and(|last| batch < last.until)
    }

    pub fn rows_before(&self, batch: u64) -> u64 {
        let span = self.span(|first, _| first <= batch);
        (batch - span.first_batch).saturating_mul(span.size).saturating_add(span.first_row)
    }

    /// The number of the batch that holds `row`.
    pub fn batch_at(&self, row: u64) -> u64 {
        self.count(row, true)
    }

    /// How many batches so many `rows` make.
    pub fn count(&self, rows: u64, drop_remainder: bool) -> u64 {
        let span = self.span(|_, first| first <= rows);
        span.first_batch + batch_count(rows - span.first_row, span.size as usize, drop_remainder)
    }
}

impl Dataset {
    /// The stages at its end that give one element for each that they take, the last first, and the stage before those.
    pub fn ending(&self) -> (Vec<&Dataset>, &Dataset) {
        let mut later = Vec::new();
        let mut stage = self;
        while matches!(stage.node, Node::Map(_) | Node::Take(_) | Node::Identity) {
            later.push(stage);
            stage = &stage.inputs[0];
        }
        (later, stage)
    }

    /// The same pipeline, if the first of its final batches have `earlier` sizes.
    pub fn with_earlier_sizes(&self, earlier: &[EarlierSize]) -> Dataset {
        let (later, batching) = self.ending();
        let mut node = batching.node.clone();
        match &mut node {
            Node::Batch { earlier: own, .. } if !earlier.is_empty() => *own = earlier.into(),
            _ => return self.clone(),
        }
        let rebuilt = |stage: &Dataset, node: Node, inputs: Vec<Dataset>| {
            Dataset::new(stage.site(), Stage { size: node.size(&inputs), node, inputs, ..Stage::clone(stage) })
        };
        let batches = rebuilt(batching, node, batching.inputs.clone());
        later.iter().rfold(batches, |input, stage| rebuilt(stage, stage.node.clone(), vec![input]))
    }
}
