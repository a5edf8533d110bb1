//! `leaky_split`: two parts that are cut by position from shuffled data, in orders that aren't one and the same.

use crate::error::{Error, fault};
use crate::interp::digest::Digest;
use crate::interp::{MadeBy, Value};
use crate::limits::with_stack;
use crate::plan::{Dataset, Node};

/// The order that a random stage puts elements in.
#[derive(Clone)]
pub struct Order {
    shuffle: Dataset,
    /// The elements that it orders.
    pub pool: Dataset,
    epochs: Epochs,
}

/// The epochs whose orders come by.
#[derive(Clone, Copy, PartialEq)]
enum Epochs {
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
        Order { shuffle: shuffle.clone(), pool, epochs: if changes_with_epoch { Epochs::Any } else { Epochs::Only(0) } }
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

    /// Whether both put every element in the same place, always.
    fn agrees_with(&self, other: &Order) -> bool {
        let is_fixed = matches!(self.epochs, Epochs::Only(_) | Epochs::ChosenBy(_)) && self.epochs == other.epochs;
        let has_own_seed = !self.shuffle.is_random && !other.shuffle.is_random;
        is_fixed && (self.is(other) || has_own_seed && are_alike(&self.shuffle, &other.shuffle))
    }
}

/// What some stages keep of an order, each going by positions.
#[derive(Clone)]
pub struct Part {
    pub order: Order,
    pub cuts: Vec<Dataset>,
}

impl Part {
    pub fn is(&self, other: &Part) -> bool {
        self.cuts.len() == other.cuts.len() && self.cuts.iter().zip(&other.cuts).all(|(a, b)| a.is(b))
    }

    /// Whether the two would be a split if they were cut from one order: neither plainly holds the other.
    fn is_apart_from(&self, other: &Part) -> bool {
        let [own, others] = [self, other]
            .map(|part| part.cuts.iter().partition::<Vec<_>, _>(|cut| matches!(cut.node, Node::Shard { .. })));
        let differ_in_range = match after_common_cuts(&own.1, &others.1) {
            ([], _) | (_, []) => false,
            (own, others) => {
                let nodes = || own.iter().chain(others).map(|cut| &cut.node);
                !nodes().all(|node| matches!(node, Node::Take(_))) && !nodes().all(|node| matches!(node, Node::Skip(_)))
            }
        };
        differ_in_range || matches!(after_common_cuts(&own.0, &others.0), ([_, ..], [_, ..]))
    }

    /// The call of a stage's function that cut it, if one did. All that one call makes is in one epoch.
    fn call(&self) -> Option<u64> {
        MadeBy::of(self.cuts.last()?)?.trace
    }
}

type Cuts<'a> = &'a [&'a Dataset];

fn after_common_cuts<'a>(a: Cuts<'a>, b: Cuts<'a>) -> (Cuts<'a>, Cuts<'a>) {
    let is_same = |a: &Dataset, b: &Dataset| {
        // A check that isn't given the rank knows nothing of it.
        let both_lack = |a: &Value, b: &Value| matches!((a, b), (Value::Unknown, Value::Unknown));
        a.is(b)
            || have_alike_arguments(a, b, |name, own, other| {
                name == "dataset" || matches!(a.node, Node::Shard { .. }) && both_lack(own, other)
            })
    };
    let common = a.iter().zip(b).take_while(|(a, b)| is_same(a, b)).count();
    (&a[common..], &b[common..])
}

/// Whether two datasets have the same elements, as far as their calls tell.
pub(super) fn are_alike(a: &Dataset, b: &Dataset) -> bool {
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

/// The leaks among datasets that are each used on their own, given the parts in each.
pub fn leaks(ends: &[Vec<Part>]) -> Vec<Error> {
    // Parts that are only ever used together, as two halves that `concatenate` joins again, are no split.
    let mut parts: Vec<(&Part, Vec<usize>)> = Vec::new();
    for (end, part) in ends.iter().enumerate().flat_map(|(end, parts)| parts.iter().map(move |part| (end, part))) {
        match parts.iter_mut().find(|(own, _)| own.is(part) && own.order.epochs == part.order.epochs) {
            Some((_, uses)) => uses.push(end),
            None => parts.push((part, vec![end])),
        }
    }
    parts.sort_by_key(|(part, _)| part.cuts.last().and_then(Dataset::site).map(|site| (site.source, site.start)));
    let leak_of = |(number, (part, uses)): (usize, &(&Part, Vec<usize>))| {
        let (other, _) = parts[..number].iter().find(|(other, other_uses)| {
            uses != other_uses
                && part.call().is_none_or(|call| other.call() != Some(call))
                && part.is_apart_from(other)
                && !part.order.agrees_with(&other.order)
                && are_alike(&part.order.pool, &other.order.pool)
        })?;
        let (why, label) = match part.order.shuffle.node {
            Node::Filter(_) => ("each part draws for itself, so an element can land in both", "drawn here"),
            _ => ("it cuts by position, and shuffling moves elements from one part to the other", "shuffled here"),
        };
        let error = fault!(
            "this split leaks: {why}";
            "split with `partition({{train: 0.8, val: 0.2}})`, and shuffle afterwards"
        );
        let error = error.with_related(part.order.shuffle.site()?, label);
        Some(error.with_related(other.cuts.last()?.site()?, "the other part").at(part.cuts.last()?.site()?))
    };
    parts.iter().enumerate().filter_map(leak_of).collect()
}
