//! For tests that a chunk gives the same rows, or fails, whichever form each column takes.

use crate::tensor::lift::row_by_row;
use crate::tensor::{Column, Dense, MultiOp, StringsBuilder, Tensor};

const ROWS: usize = 3;

/// Random columns, each constant or varying by chance.
pub struct Maker(pub std::vec::IntoIter<u8>);

impl Maker {
    pub fn below(&mut self, bound: usize) -> usize {
        usize::from(self.0.next().unwrap_or(0)) % bound
    }

    pub fn column(&mut self, mut row: impl FnMut(&mut Maker) -> Dense) -> Column {
        if self.below(3) == 0 {
            return Column::Constant(row(self).into(), ROWS);
        }
        Column::from_rows((0..ROWS).map(|_| row(self).into()).collect())
    }

    pub fn ints(&mut self, shape: &[usize], least: i64, choices: usize) -> Column {
        let size = shape.iter().product();
        self.column(|maker| Dense::new(shape, (0..size).map(|_| least + maker.below(choices) as i64).collect()))
    }

    /// Rows with these inner sizes, which may differ in length, of numbers below `bound`.
    pub fn rows(&mut self, inner: &[usize], bound: usize) -> Column {
        let (least, spread) = (self.below(4), 1 + self.below(3));
        self.column(|maker| {
            let shape = [&[least + maker.below(spread)], inner].concat();
            Dense::sizes((0..shape.iter().product()).map(|_| maker.below(bound))).reshaped(&shape)
        })
    }

    /// Vectors whose first number may vary, followed by `rest`.
    pub fn leading(&mut self, least: i64, rest: &[i64]) -> Column {
        self.column(|maker| Dense::vector([&[least + maker.below(3) as i64], rest].concat()))
    }
}

pub fn as_strings(column: &Column) -> Column {
    column.map_values(|dense| {
        dense
            .ints()
            .iter()
            .map(|&n| "ab".repeat(n as usize % 3) + &format!("{n:02}"))
            .collect::<StringsBuilder>()
            .finish(dense.shape())
    })
}

pub fn assert_agrees(op: impl MultiOp, inputs: &[&Column]) {
    let inputs: Vec<_> = inputs.iter().copied().cloned().collect();
    let rows = |columns: &[Column]| columns.iter().map(|column| column.iter().collect()).collect::<Vec<Vec<Tensor>>>();
    let [chunk, each] = [op.apply_columns(&inputs, ROWS), row_by_row(&op, &inputs, ROWS)];
    let [chunk, each] = [chunk, each].map(|result| result.ok().map(|columns| rows(&columns)));
    assert_eq!(chunk, each, "{} on {inputs:?}", std::any::type_name_of_val(&op));
}
