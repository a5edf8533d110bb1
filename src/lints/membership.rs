//! Which of a source's elements reach a place in a pipeline, and whether that can change with the epoch.

use super::generator::ShuffledSlice;
use super::leaf::both_tests;
use super::part::{Cut, Order, Part};
use super::upstream::add_new;
use crate::error::Site;
use crate::plan::{Dataset, Node};

/// How a stage decides which of its input's elements, or of the rows of its input's groups, go on.
#[derive(Clone, Copy, PartialEq)]
pub enum Choice {
    /// By what each holds, which is the same in every epoch.
    Content,
    Position,
    /// By their positions within their groups.
    PositionInGroup,
    /// By a value that the stage at this site makes differ between epochs: a draw, or a position in a reshuffle.
    Varying(Site),
}

/// A choice that is the same in every epoch.
#[derive(Clone)]
pub struct FixedPart {
    /// The elements that it chooses from.
    pub pool: Dataset,
    pub cut: Dataset,
}

#[derive(Clone, Default)]
pub struct Membership {
    /// The last stage that decided which elements there are.
    pub pool: Option<Dataset>,
    /// The last random order of the elements.
    order: Option<Order>,
    /// The random order in which the elements were put into groups, if they are groups.
    order_in_groups: Option<Order>,
    /// The stages that have drawn random values.
    drawers: Vec<Dataset>,
    /// The choices on the way that went by a random order or a draw.
    pub parts: Vec<Part>,
    pub fixed_parts: Vec<FixedPart>,
}

impl Membership {
    /// Takes in the elements of another dataset.
    pub fn join(&mut self, other: &Membership) {
        self.pool = None;
        self.order = self.order.take().or_else(|| other.order.clone());
        add_new(&mut self.drawers, &other.drawers, Dataset::is);
        add_new(&mut self.parts, &other.parts, Part::is);
        add_new(&mut self.fixed_parts, &other.fixed_parts, |a, b| a.cut.is(&b.cut));
    }

    /// Call it for every stage, last. The stage is that of `cut`, which counts only if there is a `choice`.
    pub fn pass(&mut self, cut: Cut, choice: Option<Choice>) {
        let stage = &cut.stage.clone();
        let pool = self.pool_at(stage);
        let order = match choice {
            None | Some(Choice::Content) => None,
            Some(Choice::Position) => self.order.clone(),
            Some(Choice::PositionInGroup) => self.order_in_groups.clone(),
            Some(Choice::Varying(cause)) => {
                self.drawer_at(cause).map(|drawer| Order::of_draws(drawer, pool.clone())).or_else(|| self.order.clone())
            }
        };
        let drops_elements = matches!(
            stage.node,
            Node::Filter(_)
                | Node::TakeWhile(_)
                | Node::Take(_)
                | Node::Skip(_)
                | Node::Shard { .. }
                | Node::Partition { .. }
                | Node::Period(_)
        );
        match order {
            Some(order) => self.cut(order, cut),
            None if drops_elements && choice.is_some() => {
                for order in self.orders() {
                    order.is_narrowed = true;
                    order.fixed_test = both_tests(order.fixed_test, cut.formula);
                }
                self.fixed_parts.push(FixedPart { pool: pool.clone(), cut: stage.clone() });
            }
            None => {}
        }
        let may_change_elements = drops_elements || matches!(stage.node, Node::Interleave { .. });
        self.pool = Some(if may_change_elements { stage.clone() } else { pool });
    }

    fn pool_at(&self, stage: &Dataset) -> Dataset {
        self.pool.clone().unwrap_or_else(|| stage.clone())
    }

    pub fn drawer_at(&self, site: Site) -> Option<&Dataset> {
        self.drawers.iter().rfind(|drawer| drawer.site().unwrap_or_default() == site)
    }

    fn cut(&mut self, order: Order, mut cut: Cut) {
        cut.fixed_test = both_tests(order.fixed_test, cut.fixed_test);
        if !self.parts.iter().any(|part| part.order.is(&order)) {
            self.parts.push(Part { order: order.clone(), cuts: vec![] });
        }
        self.parts.iter_mut().filter(|part| part.order.is(&order)).for_each(|part| part.cuts.push(cut.clone()));
        if cut.fixed_test.is_some() {
            self.orders().for_each(|order| order.is_narrowed = true);
        }
    }

    /// Notes that `generator` gives a `slice` of a tensor that it shuffles.
    pub fn cut_inside(&mut self, generator: &Dataset, slice: ShuffledSlice) {
        let order = Order { rows: Some(slice.rows), ..Order::new(generator, generator.clone(), true) };
        self.cut(order, Cut { positions: Some(slice.positions), ..Cut::at(generator) });
    }

    pub fn note_draws(&mut self, stage: &Dataset) {
        self.drawers.push(stage.clone());
    }

    pub fn reorder(&mut self, stage: &Dataset, changes_with_epoch: bool) {
        // Shuffling again what hasn't been cut yet leaves the same elements to cut.
        let uncut = self.order.take().filter(|order| !self.parts.iter().any(|part| part.order.is(order)));
        let pool =
            uncut.filter(|order| !order.is_narrowed).map(|order| order.pool).unwrap_or_else(|| self.pool_at(stage));
        self.order = Some(Order::new(stage, pool, changes_with_epoch));
    }

    pub fn group(&mut self) {
        self.order_in_groups = self.order.clone();
    }

    /// The stage that shuffled the elements before they were put into groups.
    pub fn shuffle_in_groups(&self) -> Option<Site> {
        self.order_in_groups.as_ref()?.shuffle.site()
    }

    pub fn orders(&mut self) -> impl Iterator<Item = &mut Order> {
        let of_parts = self.parts.iter_mut().map(|part| &mut part.order);
        self.order.iter_mut().chain(&mut self.order_in_groups).chain(of_parts)
    }
}
