//! What the lints know of one tensor of an element, and how that passes through a traced function.

use std::any::TypeId;
use std::collections::BTreeSet;

use crate::error::Site;
use crate::plan::graph::{Analysis, Graph};
use crate::tensor::ops::binary::Binary;
use crate::tensor::ops::pointwise::Pointwise;
use crate::tensor::ops::random::RandomShuffle;
use crate::tensor::ops::range::Range;
use crate::tensor::ops::shape::Measure;
use crate::tensor::{DType, MultiOp, Picks, Tensor, hash_of};

/// A larger constant isn't looked into.
const MOST_CONSTANT_BYTES: usize = 1 << 16;

/// What a tensor's values are computed from. Of several inputs, the one that comes last here counts.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Basis {
    False,
    /// Draws, sizes, and constants that are the same in every row.
    Nothing,
    /// The numbers of its rows, as in `range(10) < 8`.
    Positions,
    #[default]
    Content,
}

#[derive(Clone, Default)]
pub struct Leaf {
    /// What makes it differ between epochs, such as a draw or a position in a reshuffle.
    pub cause: Option<Site>,
    pub basis: Basis,
    /// Whether a function has put its rows in a random order.
    pub is_shuffled: bool,
    /// A digest of each selection of rows that it is computed from.
    pub selections: BTreeSet<u64>,
    /// A digest of how it is computed, which differs only for leaves that are computed otherwise. None if a function
    /// with no graph had a part in it.
    pub formula: Option<u64>,
    /// If it varies, but is true only where a test that doesn't vary holds: a digest of that test.
    pub fixed_test: Option<u64>,
}

impl Leaf {
    /// A leaf of which nothing else is known.
    pub fn caused_by(cause: Option<Site>) -> Leaf {
        Leaf { cause, ..Leaf::default() }
    }

    /// The leaves of a source's elements.
    pub fn numbered(count: usize) -> Vec<Leaf> {
        (0..count).map(|number| Leaf { formula: Some(number as u64), ..Leaf::default() }).collect()
    }

    /// Call it when the first axis comes to mean something else.
    pub fn forget_rows(&mut self) {
        self.is_shuffled = false;
        if self.basis == Basis::Positions {
            self.basis = Basis::Content;
        }
    }

    /// `step` tells the operation from others, if that is possible.
    fn computed_from(inputs: &[&Leaf], step: Option<u64>) -> Leaf {
        let formulas: Option<Vec<_>> = inputs.iter().map(|input| input.formula).collect();
        Leaf {
            cause: inputs.iter().find_map(|input| input.cause),
            basis: inputs.iter().map(|input| input.basis).fold(Basis::Nothing, Basis::max),
            is_shuffled: inputs.iter().any(|input| input.is_shuffled),
            selections: inputs.iter().flat_map(|input| &input.selections).copied().collect(),
            formula: step.zip(formulas).map(|parts| hash_of(&parts)),
            fixed_test: None,
        }
    }

    /// The `fixed_test` of `a and b`.
    fn fixed_test_of_both(a: &Leaf, b: &Leaf) -> Option<u64> {
        let [a, b] = [a, b].map(|side| match side.cause {
            None if side.basis == Basis::Content => Some(side.formula.unwrap_or(0)),
            _ => side.fixed_test,
        });
        both_tests(a, b)
    }
}

/// The digest of passing two tests, in either order.
pub fn both_tests(a: Option<u64>, b: Option<u64>) -> Option<u64> {
    a.into_iter().chain(b).reduce(u64::wrapping_add)
}

/// An operation that keeps only some rows of a tensor.
pub struct Selection {
    pub is_by_position: bool,
    /// What makes the choice differ between epochs.
    pub cause: Option<Site>,
    /// The tensor that it chooses from.
    pub from: Leaf,
    /// Equal for selections that take the same positions.
    pub digest: u64,
}

/// What a function does.
pub struct Flow {
    pub results: Vec<Leaf>,
    pub selections: Vec<Selection>,
    /// The cause that its own draws count as.
    site: Site,
}

impl Flow {
    /// That of the stage at `site`, whose input has these `leaves`.
    pub fn through(graph: &Graph, leaves: &[Leaf], site: Site) -> Flow {
        let mut flow = Flow { results: vec![], selections: vec![], site };
        flow.results = graph.analyse(&mut flow, leaves);
        flow
    }
}

fn is_op<T: 'static>(op: &dyn MultiOp) -> bool {
    op.identity().is_some_and(|(kind, _)| kind == TypeId::of::<T>())
}

impl Analysis for Flow {
    type Facts = Leaf;

    fn of_constant(&mut self, tensor: &Tensor) -> Leaf {
        let bytes = tensor.flat_values().bytes();
        if bytes.len() > MOST_CONSTANT_BYTES {
            return Leaf { basis: Basis::Nothing, ..Leaf::default() };
        }
        let value_size = (bytes.len() / tensor.flat_values().size().max(1)).max(1);
        let basis = match bytes {
            [0] if tensor.dtype() == DType::Bool => Basis::False,
            _ if bytes.chunks(value_size).all(|value| value == &bytes[..value_size]) => Basis::Nothing,
            _ => Basis::Positions,
        };
        Leaf { basis, formula: Some(hash_of(&bytes)), ..Leaf::default() }
    }

    fn of_draw(&mut self) -> Leaf {
        Leaf { cause: Some(self.site), basis: Basis::Nothing, formula: Some(u64::MAX), ..Leaf::default() }
    }

    fn of_result(&mut self, op: &dyn MultiOp, inputs: &[Leaf], output: usize, site: Site) -> Leaf {
        let step = op.identity().map(|identity| hash_of(&(identity, output)));
        let mut result = Leaf::computed_from(&inputs.iter().collect::<Vec<_>>(), step.or(Some(0)));
        result.is_shuffled |= is_op::<RandomShuffle>(op);
        if is_op::<Measure>(op) {
            result.basis = Basis::Nothing;
        } else if is_op::<Range>(op) {
            result.basis = result.basis.max(Basis::Positions);
        } else if let (Some(Pointwise::Binary(Binary::And)), [a, b]) = (op.pointwise(), inputs) {
            result.fixed_test = Leaf::fixed_test_of_both(a, b);
        }
        let (Some(picks), [from, by @ ..]) = (op.picks(), inputs) else { return result };
        // Looking values up in a constant table selects nothing of the element.
        if from.basis != Basis::Content && from.cause.is_none() {
            return result;
        }
        let by = Leaf::computed_from(&by.iter().collect::<Vec<_>>(), step);
        let is_by_position = picks == Picks::ByPosition || by.basis == Basis::Positions;
        let digest = by.formula.unwrap_or_else(|| hash_of(&(site, output)));
        let cause = if is_by_position { result.cause } else { by.cause };
        result.is_shuffled |= picks == Picks::ByPosition && by.cause.is_some();
        result.selections.extend((is_by_position || cause.is_some()).then_some(digest));
        self.selections.push(Selection { is_by_position, cause, from: from.clone(), digest });
        result
    }

    fn of_branch(&mut self, condition: &Leaf, [taken, other]: [&Leaf; 2]) -> Leaf {
        let is_and = other.basis == Basis::False;
        let fixed_test = Leaf::fixed_test_of_both(condition, taken).filter(|_| is_and);
        Leaf { fixed_test, ..Leaf::computed_from(&[condition, taken, other], Some(0)) }
    }
}
