//! Each element as bytes that are equal just when the elements are. `partition` hashes them, so they are frozen.

use super::Chunk;
use crate::error::Result;
use crate::tensor::missing::Level;
use crate::tensor::{Column, DType, Dense, StringsBuilder, Tensor, Tree};

/// No rank is as large as these, so they can't be taken for the start of a tensor.
const MISSING_VALUES: u8 = 0xff;
const MISSING_LISTS: u8 = 0xfe;

impl Chunk {
    /// A string for each element. It ignores the order of fields and of sparse entries, the width of numbers, and the
    /// unit of times.
    pub fn contents(&self, stage: &str) -> Result<Dense> {
        self.contents_with(stage, |column| column.map_values(|values| widest(values, Dense::with_one_zero_and_nan)))
    }

    /// Like [`Self::contents`], but the same whichever dtype a reader infers for a number that is written the same.
    pub fn contents_as_written(&self, stage: &str) -> Result<Dense> {
        self.contents_with(stage, |column| column.map_values(|values| widest(values, floats_as_written)))
    }

    /// Like [`Self::contents_as_written`], of the values in [`Dense::in_plain_dtypes`].
    pub fn contents_to_hash(&self, stage: &str) -> Result<Dense> {
        let plain = |values: &Dense| match values.levels() {
            Some(_) if values.dtype().storage().is_integer() && values.dtype() != DType::Date => {
                values.cast(DType::Int64).filled(&Dense::scalar(f64::NAN.to_bits() as i64))
            }
            _ => widest(&values.in_plain_dtypes(), floats_as_written),
        };
        self.contents_with(stage, |column| column.without_missing_lists().map_values(plain))
    }

    fn contents_with(&self, stage: &str, widened: impl Fn(&Column) -> Column) -> Result<Dense> {
        let (tree, mut columns) = (self.columns(stage)?, Vec::new());
        in_order_of_name(&tree, &mut columns);
        let columns: Vec<_> = columns.into_iter().map(widened).collect();
        let mut contents = StringsBuilder::with_capacity(self.len(), 0);
        for row in 0..self.len() {
            columns.iter().for_each(|column| write_row(column, row, &mut contents.bytes));
            contents.end();
        }
        Ok(contents.into_vector())
    }
}

/// Strings, or 64 bits for each value, which `of_floats` gives for float64.
fn widest(values: &Dense, of_floats: fn(&Dense) -> Dense) -> Dense {
    let filled = values.zero_filled();
    let widest = match values.dtype() {
        dtype if dtype.is_string() || dtype.is_time() => filled,
        dtype if dtype.is_float() => of_floats(&filled.cast(DType::Float64)),
        _ => filled.cast(DType::Int64),
    };
    widest.with_levels_of(values)
}

fn floats_as_written(floats: &Dense) -> Dense {
    let floats = floats.with_one_zero_and_nan();
    Dense::new(floats.shape(), floats.values().iter().map(|&number| bits_as_written(number)).collect())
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

/// [`write_tensor`] of one row, without making a tensor of a scalar.
fn write_row(column: &Column, row: usize, out: &mut Vec<u8>) {
    match column {
        Column::Stacked(scalars) if scalars.rank() == 1 && !scalars.is_missing(row) => {
            write_sizes(&[], out);
            write_value(scalars, row, out);
        }
        _ => write_tensor(&column.row(row), out),
    }
}

fn write_tensor(tensor: &Tensor, out: &mut Vec<u8>) {
    if tensor.list_level() != 0 {
        out.push(MISSING_LISTS);
    }
    match tensor {
        Tensor::Dense(dense) => write_dense(dense, out),
        Tensor::Sparse(sparse) => {
            let sparse = sparse.reordered();
            write_sizes(sparse.shape(), out);
            [sparse.indices(), sparse.values()].into_iter().for_each(|part| write_dense(part, out));
        }
        Tensor::Ragged(ragged) => {
            write_levels(MISSING_LISTS, ragged.row_levels(), out);
            write_dense(ragged.splits_tensor(), out);
            write_tensor(ragged.values(), out);
        }
    }
}

fn write_sizes(sizes: &[usize], out: &mut Vec<u8>) {
    out.push(sizes.len() as u8);
    sizes.iter().for_each(|&size| out.extend((size as u64).to_le_bytes()));
}

fn write_levels(marker: u8, levels: Option<&[Level]>, out: &mut Vec<u8>) {
    if let Some(levels) = levels.filter(|levels| levels.iter().any(|&level| level != 0)) {
        out.push(marker);
        write_sizes(&[levels.len()], out);
        out.extend(levels.iter().map(|&level| level.min(1)));
    }
}

fn write_dense(dense: &Dense, out: &mut Vec<u8>) {
    write_levels(MISSING_VALUES, dense.levels(), out);
    write_sizes(dense.shape(), out);
    (0..dense.size()).for_each(|index| write_value(dense, index, out));
}

#[inline]
fn write_value(dense: &Dense, index: usize, out: &mut Vec<u8>) {
    if dense.dtype().is_string() {
        let string = dense.strings().get(index);
        out.extend((string.len() as u64).to_le_bytes());
        return out.extend_from_slice(string);
    }
    let bits: i64 = dense.values()[index];
    match dense.dtype().tick() {
        Some(tick) => out.extend((i128::from(bits) * i128::from(tick)).to_le_bytes()),
        None => out.extend(bits.to_le_bytes()),
    }
}
