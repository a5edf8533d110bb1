//! A part of a dataset that is chosen by a random order or a draw, and whether two such parts are meant to be apart.

use crate::interp::digest::Digest;
use crate::interp::{MadeBy, ReadFrom, Rows, Value};
use crate::limits::with_stack;
use crate::plan::{Dataset, Node};

/// The order that a random stage puts elements in, or the values that it draws for them.
#[derive(Clone)]
pub struct Order {
    pub shuffle: Dataset,
    /// The elements that it orders.
    pub pool: Dataset,
    /// If it orders the rows of a tensor inside a generator: a digest of that tensor.
    pub rows: Option<u64>,
    pub epochs: Epochs,
    pub is_of_draws: bool,
    /// Whether a later stage chooses by content. That may well keep a part apart from another such choice.
    pub is_narrowed: bool,
    /// A digest of the filters among those stages.
    pub fixed_test: Option<u64>,
}

/// The epochs whose orders come by.
#[derive(Clone, Copy, PartialEq)]
pub enum Epochs {
    /// Whichever the consumer asks for.
    Any,
    /// Several, in every pass.
    Repeated,
    Only(u64),
    /// One that a check doesn't know, which the stage with this id chooses.
    ChosenBy(usize),
}

impl Order {
    pub fn new(shuffle: &Dataset, pool: Dataset, changes_with_epoch: bool) -> Order {
        let epochs = if changes_with_epoch { Epochs::Any } else { Epochs::Only(0) };
        Order {
            shuffle: shuffle.clone(),
            pool,
            rows: None,
            epochs,
            is_of_draws: false,
            is_narrowed: false,
            fixed_test: None,
        }
    }

    pub fn of_draws(drawer: &Dataset, pool: Dataset) -> Order {
        Order { is_of_draws: true, ..Order::new(drawer, pool, true) }
    }

    pub fn is(&self, other: &Order) -> bool {
        self.shuffle.is(&other.shuffle)
    }

    pub fn note_repeat(&mut self) {
        if self.epochs == Epochs::Any {
            self.epochs = Epochs::Repeated;
        }
    }

    pub fn freeze(&mut self, epoch: Option<u64>, stage: &Dataset) {
        if self.epochs == Epochs::Any {
            self.epochs = epoch.map_or(Epochs::ChosenBy(stage.id()), Epochs::Only);
        }
    }

    pub fn has_the_elements_of(&self, other: &Order) -> bool {
        self.rows.is_some() && self.rows == other.rows || are_alike(&self.pool, &other.pool)
    }

    /// Whether both put every element in the same place, always.
    pub fn agrees_with(&self, other: &Order) -> bool {
        let is_fixed = matches!(self.epochs, Epochs::Only(_) | Epochs::ChosenBy(_)) && self.epochs == other.epochs;
        let has_own_seed = !self.shuffle.is_random && !other.shuffle.is_random;
        is_fixed && (self.is(other) || has_own_seed && are_alike(&self.shuffle, &other.shuffle))
    }
}

/// A stage that keeps some of an order.
#[derive(Clone)]
pub struct Cut {
    pub stage: Dataset,
    /// A digest of how the value that it goes by is computed, if that is known.
    pub formula: Option<u64>,
    /// A digest of the rows of a tensor that it takes, if it goes by nothing else.
    pub positions: Option<u64>,
    /// A digest of a test of content that its elements must pass as well.
    pub fixed_test: Option<u64>,
}

impl Cut {
    pub fn at(stage: &Dataset) -> Cut {
        Cut { stage: stage.clone(), formula: None, positions: None, fixed_test: None }
    }

    /// Whether both keep the same positions.
    fn is_like(&self, other: &Cut) -> bool {
        if let Some((own, others)) = self.positions.zip(other.positions) {
            return own == others;
        }
        let may_compute_alike = self.formula.zip(other.formula).is_none_or(|(own, others)| own == others);
        may_compute_alike && is_same_cut(&self.stage, &other.stage)
    }

    pub fn is_shard(&self) -> bool {
        matches!(self.stage.node, Node::Shard { .. })
    }

    pub fn is_skip(&self) -> bool {
        matches!(self.stage.node, Node::Skip(_))
    }

    /// Whether it keeps the first elements, of all or of each key.
    pub fn keeps_the_start(&self) -> bool {
        match self.stage.node {
            Node::Take(_) | Node::Zip(_) | Node::Unique { .. } | Node::Unbatch { .. } => true,
            _ => read_from(&self.stage).is_some_and(|source| source.rows == Rows::First),
        }
    }
}

/// Where the tensors of a `from_slices` were read from, if from a dataset.
pub fn read_from(stage: &Dataset) -> Option<&ReadFrom> {
    MadeBy::of(stage).filter(|_| stage.name == "from_slices")?.values().find_map(ReadFrom::within)
}

/// What some stages keep of an order.
#[derive(Clone)]
pub struct Part {
    pub order: Order,
    pub cuts: Vec<Cut>,
}

impl Part {
    pub fn is(&self, other: &Part) -> bool {
        self.cuts.len() == other.cuts.len() && self.cuts.iter().zip(&other.cuts).all(|(a, b)| a.stage.is(&b.stage))
    }

    pub fn last_cut(&self) -> Option<&Dataset> {
        self.cuts.last().map(|cut| &cut.stage)
    }

    /// Whether the two would be a split if they were cut from one order: neither plainly holds the other.
    pub fn is_apart_from(&self, other: &Part) -> bool {
        let [own, others] = [self, other].map(|part| part.cuts.iter().partition::<Vec<_>, _>(|cut| cut.is_shard()));
        let ranges = after_common_cuts(&own.1, &others.1);
        let shards = after_common_cuts(&own.0, &others.0);
        match (ranges, shards) {
            (_, ([_, ..], [_, ..])) => true,
            ((own @ [_, ..], others @ [_, ..]), _) => {
                let cuts = || own.iter().chain(others).copied();
                !cuts().all(Cut::keeps_the_start) && !cuts().all(Cut::is_skip)
            }
            // A rank's shard beside a look at the first elements is no split.
            ((range, []), ([], [_, ..])) | (([], range), ([_, ..], [])) => {
                !range.iter().copied().all(Cut::keeps_the_start)
            }
            _ => false,
        }
    }

    /// Whether the two differ only in their shards.
    pub fn is_sibling_of(&self, other: &Part) -> bool {
        let are_siblings = |(a, b): (&Cut, &Cut)| a.is_shard() && b.is_shard() || a.is_like(b);
        self.cuts.len() == other.cuts.len() && self.cuts.iter().zip(&other.cuts).all(are_siblings)
    }

    /// Whether each has a test of content of its own, which may well keep them apart.
    pub fn is_tested_unlike(&self, other: &Part) -> bool {
        let [own, others] = [self, other].map(|part| part.cuts.iter().find_map(|cut| cut.fixed_test));
        own.zip(others).is_some_and(|(own, others)| own != others)
    }

    /// The call of a stage's function that cut it, if one did. All that one call makes is in one epoch.
    pub fn call(&self) -> Option<u64> {
        MadeBy::of(self.last_cut()?)?.trace
    }
}

type Cuts<'a> = &'a [&'a Cut];

pub fn is_same_cut(a: &Dataset, b: &Dataset) -> bool {
    // A check that isn't given the rank knows nothing of it.
    let both_lack = |a: &Value, b: &Value| matches!((a, b), (Value::Unknown, Value::Unknown));
    a.is(b)
        || have_alike_arguments(a, b, |name, own, other| {
            name == "dataset" || matches!(a.node, Node::Shard { .. }) && both_lack(own, other)
        })
}

fn after_common_cuts<'a>(a: Cuts<'a>, b: Cuts<'a>) -> (Cuts<'a>, Cuts<'a>) {
    let common = a.iter().zip(b).take_while(|(a, b)| a.is_like(b)).count();
    (&a[common..], &b[common..])
}

/// Whether two datasets have the same elements, as far as their calls tell.
pub fn are_alike(a: &Dataset, b: &Dataset) -> bool {
    a.is(b) || with_stack(|| have_alike_arguments(a, b, |_, _, _| false))
}

fn have_alike_arguments(a: &Dataset, b: &Dataset, is_ignored: impl Fn(&str, &Value, &Value) -> bool) -> bool {
    let (Some(own), Some(other), true) = (MadeBy::of(a), MadeBy::of(b), a.name == b.name) else { return false };
    // What a check doesn't know is taken to be the same where the same code, or two stages' functions, made both.
    let doubt_is_likeness = a.site() == b.site() || own.trace.is_some() && other.trace.is_some();
    let digest = |value: &Value| {
        let mut digest = Digest::default();
        digest.value(value).ok().map(|()| digest.0)
    };
    let is_alike = |a: &Value, b: &Value| {
        a.is(b)
            || match (digest(a), digest(b), a, b) {
                (Some(a), Some(b), ..) => a == b,
                (_, _, Value::Dataset(a), Value::Dataset(b)) => are_alike(a, b),
                (a, b, ..) => a == b && doubt_is_likeness,
            }
    };
    let mut makers = own.maker.iter().zip(&other.maker);
    let mut arguments = own.arguments.iter().zip(&other.arguments);
    makers.all(|(a, b)| is_alike(a, b)) && arguments.all(|((name, a), (_, b))| is_ignored(name, a, b) || is_alike(a, b))
}
