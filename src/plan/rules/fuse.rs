//! Makes each run of pointwise operations on float32 tensors of one shape a single pass over their values.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::error::{Result, Site};
use crate::plan::graph::{Action, Block, Graph, Input, Slot, slots};
use crate::tensor::lift::{row_by_row, with_rank};
use crate::tensor::ops::formula::{Argument, Formula, Fusible};
use crate::tensor::{Column, Handling, MultiOp, Operand, Outputs, Tensor, TensorSpec};

/// Longer formulas gain nothing, and are slow to build.
const MOST_STEPS: usize = 48;

pub fn rewrite(graph: &Graph) -> Option<Graph> {
    let fused = graph.with_body(fused(graph.body()));
    (fused.operation_count() < graph.operation_count()).then_some(fused)
}

fn fusible(action: &Action) -> Option<&Fusible> {
    if let Action::Apply { fusible, .. } = action { fusible.as_ref() } else { None }
}

fn fused(block: &Block) -> Block {
    let actions: Vec<_> = block.actions().collect();
    let mut last_readers: FxHashMap<Slot, usize> = FxHashMap::default();
    for (position, (action, _)) in actions.iter().enumerate() {
        last_readers.extend(action.reads().into_iter().map(|slot| (slot, position)));
    }
    last_readers.extend(slots(block.results()).map(|slot| (slot, usize::MAX)));

    let are_alike = |a: &(&Action, Site), b: &(&Action, Site)| {
        fusible(a.0).zip(fusible(b.0)).is_some_and(|(a, b)| a.result.shape == b.result.shape)
    };
    let (mut kept, mut end) = (Vec::new(), 0);
    for run in actions.chunk_by(are_alike).flat_map(|run| run.chunks(MOST_STEPS)) {
        end += run.len();
        let mut action = match run {
            [(only, _)] => Action::clone(only),
            _ => joined(run, |slot| last_readers.get(&slot) >= Some(&end)),
        };
        if let Action::Branch { sides, .. } = &mut action {
            sides.iter_mut().for_each(|side| *side = fused(side));
        }
        kept.push((action, run[0].1));
    }
    Block::new(kept, block.results().into())
}

fn joined(run: &[(&Action, Site)], is_read_later: impl Fn(Slot) -> bool) -> Action {
    let written: Vec<Slot> = run.iter().flat_map(|(action, _)| action.writes()).collect();
    let (mut inputs, mut steps) = (Vec::<Input>::new(), Vec::new());
    for (action, _) in run {
        let Action::Apply { inputs: own, fusible: Some(fusible), .. } = action else { unreachable!("it is fusible") };
        let argument = |input: &Input| match written.iter().position(|&slot| *input == Input::Slot(slot)) {
            Some(step) => Argument::Step(step),
            None => Argument::Input(inputs.iter().position(|known| known == input).unwrap_or_else(|| {
                inputs.push(input.clone());
                inputs.len() - 1
            })),
        };
        steps.push((fusible, own.iter().map(argument).collect()));
    }
    let results: Vec<_> = (0..run.len()).filter(|&step| is_read_later(written[step])).collect();
    let outputs: Outputs<Slot> = results.iter().map(|&step| written[step]).collect();
    let actions = run.iter().map(|&(action, site)| (action.clone(), site)).collect();
    let op = Fused {
        formula: Formula::new(&steps, &results),
        specs: results.iter().map(|&step| steps[step].0.result.clone()).collect(),
        apart: Block::new(actions, outputs.iter().copied().map(Input::Slot).collect()),
        inputs: inputs.clone(),
    };
    Action::Apply { op: Arc::new(op), inputs, outputs, is_assertion: false, fusible: None }
}

struct Fused {
    formula: Formula,
    specs: Outputs<TensorSpec>,
    /// The same operations one by one, for what the formula declines, and for errors.
    apart: Block,
    inputs: Vec<Input>,
}

impl MultiOp for Fused {
    fn specs(&self, _: &[Operand]) -> Result<Outputs<TensorSpec>> {
        Ok(self.specs.clone())
    }

    fn apply(&self, inputs: &[Tensor]) -> Result<Outputs<Tensor>> {
        let columns: Vec<_> = inputs.iter().map(|input| Column::Constant(input.clone(), 1)).collect();
        Ok(self.apply_columns(&columns, 1)?.iter().map(|column| column.row(0)).collect())
    }

    fn treatment(&self) -> Handling {
        Handling::OWN
    }

    fn apply_columns(&self, inputs: &[Column], rows: usize) -> Result<Outputs<Column>> {
        if !inputs.iter().all(Column::is_plain) {
            return Ok(self.apart.run_on(self.inputs.iter().zip(inputs), rows)?.into());
        }
        if inputs.iter().any(|input| matches!(input, Column::Each(_))) {
            return row_by_row(self, inputs, rows);
        }
        let is_stacked = inputs.iter().any(|input| matches!(input, Column::Stacked(_)));
        let row_rank = inputs.iter().filter_map(|input| input.row_spec()?.shape.rank()).max().unwrap_or(0);
        let dense = inputs.iter().map(|input| match input {
            Column::Stacked(dense) => Some(with_rank(dense, 1, row_rank + 1)),
            Column::Constant(Tensor::Dense(dense), _) => Some(dense.clone()),
            _ => None,
        });
        Ok(match dense.collect::<Option<Vec<_>>>().and_then(|inputs| self.formula.run(&inputs)) {
            Some(results) if is_stacked => results.into_iter().map(Column::Stacked).collect(),
            Some(results) => results.into_iter().map(|result| Column::Constant(result.into(), rows)).collect(),
            None => self.apart.run_on(self.inputs.iter().zip(inputs), rows)?.into(),
        })
    }
}
