//! Each element as bytes that are equal just when the elements are. `partition` hashes them, so they are frozen.

use super::Chunk;
use crate::error::Result;
use crate::tensor::{Column, DType, Dense, StringsBuilder, Tensor, Tree};

impl Chunk {
    /// A string for each element. It ignores the order of fields and of sparse entries, and the width of numbers.
    pub fn contents(&self, stage: &str) -> Result<Dense> {
        self.contents_with(stage, Dense::with_one_zero_and_nan)
    }

    /// Like [`Self::contents`], but the same whichever dtype a reader infers for a number that is written the same.
    pub fn contents_as_written(&self, stage: &str) -> Result<Dense> {
        self.contents_with(stage, |floats| {
            let floats = floats.with_one_zero_and_nan();
            Dense::new(floats.shape(), floats.values().iter().map(|&number| bits_as_written(number)).collect())
        })
    }

    /// `of_floats` gives 64 bits for each float64.
    fn contents_with(&self, stage: &str, of_floats: fn(&Dense) -> Dense) -> Result<Dense> {
        let widest = |values: &Dense| match values.dtype() {
            DType::String => values.clone(),
            dtype if dtype.is_float() => of_floats(&values.cast(DType::Float64)),
            _ => values.cast(DType::Int64),
        };
        let (tree, mut columns) = (self.columns(stage)?, Vec::new());
        in_order_of_name(&tree, &mut columns);
        let columns: Vec<_> = columns.into_iter().map(|column| column.map_values(widest)).collect();
        let mut contents = StringsBuilder::with_capacity(self.len(), 0);
        for row in 0..self.len() {
            columns.iter().for_each(|column| write_tensor(&column.row(row), &mut contents.bytes));
            contents.end();
        }
        Ok(contents.into_vector())
    }
}

fn in_order_of_name<'a>(tree: &'a Tree<Column>, leaves: &mut Vec<&'a Column>) {
    let mut order: Vec<_> = (0..tree.children().len()).collect();
    match tree {
        Tree::Leaf(leaf) => leaves.push(leaf),
        Tree::Record(names, _) => order.sort_by_key(|&field| &names[field]),
        _ => {}
    }
    order.into_iter().for_each(|child| in_order_of_name(&tree.children()[child], leaves));
}

/// Small numbers are rounded to float32, in which they may have been read. Whole ones equal their integers.
fn bits_as_written(number: f64) -> u64 {
    const FLOAT32_COUNTS_TO: f64 = (1u32 << f32::MANTISSA_DIGITS) as f64;
    let number = if number.abs() < FLOAT32_COUNTS_TO { f64::from(number as f32) } else { number };
    if number as i64 as f64 == number { number as i64 as u64 } else { number.to_bits() }
}

fn write_tensor(tensor: &Tensor, out: &mut Vec<u8>) {
    match tensor {
        Tensor::Dense(dense) => write_dense(dense, out),
        Tensor::Sparse(sparse) => {
            let sparse = sparse.reordered();
            write_sizes(sparse.shape(), out);
            [sparse.indices(), sparse.values()].into_iter().for_each(|part| write_dense(part, out));
        }
        Tensor::Ragged(ragged) => {
            write_dense(ragged.splits_tensor(), out);
            write_tensor(ragged.values(), out);
        }
    }
}

fn write_sizes(sizes: &[usize], out: &mut Vec<u8>) {
    out.push(sizes.len() as u8);
    sizes.iter().for_each(|&size| out.extend((size as u64).to_le_bytes()));
}

fn write_dense(dense: &Dense, out: &mut Vec<u8>) {
    write_sizes(dense.shape(), out);
    if dense.dtype() != DType::String {
        return dense.values::<u64>().iter().for_each(|bits| out.extend(bits.to_le_bytes()));
    }
    for string in dense.strings().iter() {
        out.extend((string.len() as u64).to_le_bytes());
        out.extend_from_slice(string);
    }
}
