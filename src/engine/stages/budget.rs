//! `budget_batch`: as many elements as fit a budget once they are padded to the longest.

use super::collate;
use super::keyed::{keyed, numbers, split_keys};
use super::regroup::{Planner, Regroup};
use crate::engine::{Reader, Stream};
use crate::error::{Culprit, Result, fault};
use crate::plan::{Budget, Callback, Chunk, Collate, Dataset, Node, Pieces, Stage};
use crate::tensor::Tree;

/// Where the order is kept, the stretch changes nothing but the speed.
const STRETCH_IN_ORDER: usize = 64;

pub fn budget_batch(input: &Dataset, length: Option<&Callback>, budget: Budget) -> Result<Stage> {
    let spec = budget.padded.spec(input.spec(), None)?;
    let source = length.map_or(input.clone(), |length| keyed(input, length));
    Ok(Stage::new(Node::BudgetBatch { budget, is_keyed: length.is_some() }, &[&source], spec))
}

pub fn open(input: Reader, budget: &Budget, is_keyed: bool) -> Box<dyn Stream> {
    Regroup::new(input, budget.lookahead.unwrap_or(STRETCH_IN_ORDER), Batcher { budget: budget.clone(), is_keyed })
        .boxed()
}

/// The first size of each element's field `name`, or of its first tensor that has an axis.
pub(super) fn lengths(elements: &Chunk, name: Option<&str>) -> Result<Vec<usize>> {
    let lanes = elements.table_lanes();
    let within = name.map_or(Some(lanes), |name| lanes.field(name)).map_or(vec![], Tree::leaves);
    let has_axis = |lane: &&&crate::plan::Lane| lane.tensors("").is_ok_and(|column| column.row(0).rank() > 0);
    let Some(lane) = within.iter().find(has_axis).map(|lane| elements.select(lane)) else {
        return Err(
            fault!("these elements have no sequence to measure: {}", elements.spec(); "tokenise or decode them first")
                .blaming(Culprit::Script),
        );
    };
    let column = lane.tensors("")?;
    Ok(column.jagged().map_or_else(
        || column.iter().map(|row| if row.rank() > 0 { row.rows() } else { 1 }).collect(),
        |rows| rows.lengths().collect(),
    ))
}

struct Batcher {
    budget: Budget,
    is_keyed: bool,
}

impl Batcher {
    /// The elements, and what each costs if it is the longest.
    fn measured(&self, chunk: &Chunk) -> Result<(Chunk, Vec<f64>)> {
        if !self.is_keyed {
            let padded =
                lengths(chunk, None)?.into_iter().map(|length| length.next_multiple_of(self.budget.multiple) as f64);
            return Ok((chunk.clone(), padded.collect()));
        }
        let (elements, keys) = split_keys(chunk);
        Ok((elements, numbers(&keys, "a length")?.values().to_vec()))
    }
}

impl Planner for Batcher {
    fn plan(&mut self, chunk: &Chunk, _: usize, is_last: bool) -> Result<(Pieces, Option<Chunk>)> {
        let (elements, lengths) = self.measured(chunk).map_err(|error| error.blaming(Culprit::Script))?;
        let (total, mut order): (_, Vec<_>) = (self.budget.total, (0..chunk.len()).collect());
        if self.budget.lookahead.is_some() {
            order.sort_by(|&a, &b| lengths[b].total_cmp(&lengths[a]));
        }
        let (mut batches, mut longest, mut results) = (Vec::<Vec<usize>>::new(), 0.0f64, Pieces::new());
        for row in order {
            longest = longest.max(lengths[row]);
            match batches.last_mut() {
                _ if !(0.0..=total).contains(&lengths[row]) => {
                    let error = fault!("an element of length {} doesn't fit the budget of {total}", lengths[row]; "raise the budget, or cut or filter out long elements");
                    results.push(Err(error));
                    longest =
                        batches.last().map_or(0.0, |batch| batch.iter().map(|&own| lengths[own]).fold(0.0, f64::max));
                }
                Some(batch) if (batch.len() + 1) as f64 * longest <= total && batch.len() < self.budget.most_rows => {
                    batch.push(row)
                }
                _ => {
                    batches.push(vec![row]);
                    longest = lengths[row];
                }
            }
        }
        // The last batch may still have room.
        let waiting = (!is_last).then(|| batches.pop()).flatten().map(|rows| chunk.pick(rows));
        batches.sort_by_key(|batch| batch.iter().copied().min());
        for rows in batches {
            results.extend(collate(&self.budget.padded, &[elements.pick(rows.clone())], rows.len(), 0));
        }
        Ok((results, waiting))
    }
}
