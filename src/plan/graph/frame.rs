//! A graph while it runs: its columns, and what each action does to them.

use smallvec::SmallVec;

use super::{Action, Block, Input, Slot, rows_where};
use crate::error::Result;
use crate::plan::Scope;
use crate::tensor::ops::choose::Choose;
use crate::tensor::{Column, DType, Dense, MultiOp, Run};

/// So few operations on single numbers cost less than sorting the rows by their side.
const MOST_SPECULATED: usize = 8;

/// The columns of the elements that a block is running for.
pub struct Frame {
    pub slots: Vec<Option<Column>>,
    rows: usize,
    scope: Scope,
    /// For each element, its row in the whole chunk and the draws that it has made. None until it matters.
    draws: Option<Vec<(usize, u64)>>,
}

impl Frame {
    pub fn new(slots: usize, rows: usize, scope: Scope) -> Frame {
        Frame { slots: vec![None; slots], rows, scope, draws: None }
    }

    pub fn column(&self, input: &Input) -> Column {
        match input {
            Input::Slot(slot) => self.slots[*slot].clone().expect("a slot is written before it is read"),
            Input::Constant(tensor) => Column::Constant(tensor.clone(), self.rows),
        }
    }

    fn draws(&mut self) -> &mut Vec<(usize, u64)> {
        self.draws.get_or_insert_with(|| (0..self.rows).map(|row| (row, 0)).collect())
    }

    pub fn perform(&mut self, action: &Action) -> Result<()> {
        match action {
            Action::Apply { op, inputs, outputs, .. } => {
                let inputs: SmallVec<[Column; 3]> = inputs.iter().map(|input| self.column(input)).collect();
                let results = op.run_on_columns(&inputs, self.rows)?;
                outputs.iter().zip(results).for_each(|(&slot, column)| self.slots[slot] = Some(column));
            }
            Action::Draw { seeding, output } => {
                let (scope, rows) = (self.scope, self.rows);
                let keys = self.draws().iter_mut().flat_map(|(row, count)| {
                    *count += 1;
                    scope.advanced(*row).draw(*count - 1, *seeding)
                });
                self.slots[*output] = Some(Column::Stacked(Dense::new(&[rows, 2], keys.collect())));
            }
            Action::Branch { condition, sides, outputs } => {
                let condition = self.column(condition);
                let taken = condition.flags("a condition")?;
                let results = match self.speculate(&condition, sides, outputs) {
                    Some(results) => results,
                    None => self.split(&taken, sides, outputs)?,
                };
                outputs.iter().zip(results).for_each(|(&(slot, _), column)| self.slots[slot] = Some(column));
            }
        }
        Ok(())
    }

    /// Runs both sides on every row, and chooses. None if that isn't cheap, or if it fails, as it may on a row that
    /// doesn't take the side.
    fn speculate(&mut self, condition: &Column, sides: &[Block; 2], outputs: &[(Slot, DType)]) -> Option<Vec<Column>> {
        let holds_numbers = |&slot: &Slot| match &self.slots[slot] {
            Some(Column::Stacked(rows)) => rows.rank() == 1 && !rows.dtype().is_string(),
            _ => false,
        };
        if self.rows == 1
            || cost_on_scalars(sides)? > MOST_SPECULATED
            || !sides.iter().flat_map(|side| &side.captures).all(holds_numbers)
        {
            return None;
        }
        let (yes, no) = (self.run_side(&sides[0], None).ok()?, self.run_side(&sides[1], None).ok()?);
        let chosen = |(output, &(_, dtype)): (usize, &(Slot, DType))| {
            let inputs = [condition.clone(), promoted(&yes[output], dtype).ok()?, promoted(&no[output], dtype).ok()?];
            (&Choose as &dyn MultiOp).run_on_columns(&inputs, self.rows).ok()?.pop()
        };
        outputs.iter().enumerate().map(chosen).collect()
    }

    /// Runs each side on just the rows that take it, and merges the results.
    fn split(&mut self, taken: &[bool], sides: &[Block; 2], outputs: &[(Slot, DType)]) -> Result<Vec<Column>> {
        let mut results = Vec::new();
        for (side, when) in sides.iter().zip([true, false]) {
            let rows = rows_where(taken, when);
            if !rows.is_empty() {
                results.push(self.run_side(side, Some(&rows[..]).filter(|rows| rows.len() < self.rows))?);
            }
        }
        let (mut runs, mut done) = (Vec::new(), [0; 2]);
        for same in taken.chunk_by(|a, b| a == b) {
            let source = usize::from(!same[0]).min(results.len() - 1);
            runs.push(Run { source, rows: done[source]..done[source] + same.len() });
            done[source] += same.len();
        }
        let merged = |(output, &(_, dtype)): (usize, &(Slot, DType))| {
            let parts = results.iter().map(|side| promoted(&side[output], dtype)).collect::<Result<Vec<_>>>()?;
            Ok(match &parts[..] {
                [only] => only.clone(),
                _ => Column::gather(&parts.iter().collect::<Vec<_>>(), &runs),
            })
        };
        outputs.iter().enumerate().map(merged).collect()
    }

    /// On some `rows`, or on all.
    fn run_side(&mut self, side: &Block, rows: Option<&[usize]>) -> Result<Vec<Column>> {
        let mut frame = Frame::new(self.slots.len(), rows.map_or(self.rows, <[_]>::len), self.scope);
        for &slot in &side.captures {
            let narrow = |column: &Column| rows.map_or_else(|| column.clone(), |rows| column.take(rows));
            frame.slots[slot] = self.slots[slot].as_ref().map(narrow);
        }
        if !side.draws() {
            return side.run(&mut frame);
        }
        let outer_row = |row: usize| rows.map_or(row, |rows| rows[row]);
        let outer = self.draws();
        frame.draws = Some((0..frame.rows).map(|row| outer[outer_row(row)]).collect());
        let results = side.run(&mut frame)?;
        frame.draws().iter().enumerate().for_each(|(row, drawn)| outer[outer_row(row)] = *drawn);
        Ok(results)
    }
}

fn promoted(column: &Column, dtype: DType) -> Result<Column> {
    column.try_map_values(|values| values.promoted(dtype))
}

/// The number of steps in a branch, if from scalars it makes only scalars, and draws nothing.
fn cost_on_scalars(sides: &[Block; 2]) -> Option<usize> {
    let are_scalars = |inputs: &[Input]| {
        inputs.iter().all(|input| match input {
            Input::Slot(_) => true,
            Input::Constant(tensor) => tensor.as_dense().is_some_and(|dense| dense.rank() == 0),
        })
    };
    let mut cost = 1;
    for (action, _) in sides.iter().flat_map(Block::actions) {
        cost += match action {
            Action::Apply { op, inputs, .. } if op.pointwise().is_some() && are_scalars(inputs) => 1,
            Action::Branch { sides, .. } => cost_on_scalars(sides)?,
            _ => return None,
        };
    }
    sides.iter().all(|side| are_scalars(&side.results)).then_some(cost)
}
