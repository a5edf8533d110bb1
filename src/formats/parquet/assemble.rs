//! One leaf of a batch as a column of its spec: with no value changed unseen.

use super::layout::Leaf;
use super::schema::Target;
use crate::error::{Error, fault};
use crate::formats::arrow::flatten::Flat;
use crate::formats::arrow::values::{Meaning, decimal_as_float, decimal_as_integer};
use crate::formats::settings::spelled;
use crate::tensor::missing::Level;
use crate::tensor::{Column, DType, Dense, Tensor, Tree};

/// A value that the dtype of its column would change.
pub struct Misfit {
    pub row: usize,
    value: String,
    is_decimal: bool,
}

impl Misfit {
    pub fn describe(&self, targets: &Tree<Target>, leaf: usize) -> Error {
        let (path, dtype) = (targets.paths().swap_remove(leaf), targets.leaves()[leaf].dtype);
        let error = fault!("`{}` is {dtype}, which cannot keep {}", path.trim_start_matches('.'), self.value);
        let setting = |value| spelled(targets, leaf, value);
        match self.is_decimal {
            true => error.with_help(format!(
                "keep its digits with `dtypes={}`, or let it be rounded with `dtypes={}`",
                setting("string"),
                setting("float64")
            )),
            false => error
                .with_help("read each set of files by itself, and `cast` the column")
                .with_note("a column takes the dtype that suits all its files, and its default"),
        }
    }
}

/// The column of `rows` rows, and its values that changed. The error says how the data is damaged.
pub fn assemble(flat: &Flat, leaf: &Leaf, target: &Target, rows: usize) -> Result<(Column, Vec<Misfit>), &'static str> {
    let mut nesting = flat.nesting.clone();
    let count = flat.values.len();
    let meaning = leaf.meaning;
    let deeper = |&level: &Level| if level == 0 { 0 } else { level.saturating_add(leaf.objects) };
    let levels = || flat.levels.iter().flatten().map(deeper).collect::<Vec<_>>();
    let (mut values, changed) = match meaning {
        Meaning::Null if levels().iter().filter(|&&level| level != 0).count() < count => {
            return Err("it has values, though the footer says not");
        }
        Meaning::Null => (Dense::zeros(target.dtype, &[count]).with_levels(levels()), Vec::new()),
        _ => converted(&meaning.values(flat)?, meaning, target),
    };
    if let Some(inner_lists) = target.lists.sizes.len().checked_sub(nesting.splits.len() + 1) {
        // Nulls stand where other files have lists.
        nesting.add_axis(vec![0; count + 1], levels());
        (0..inner_lists).for_each(|_| nesting.add_axis(vec![0], vec![]));
        values = values.slice(0..0);
    }
    if !target.lists.fit(&nesting) {
        return Err("a list lacks the fixed size that the footer gives it");
    }
    let misfit =
        |(position, value)| Misfit { row: flat.row_of(position), value, is_decimal: meaning == Meaning::Decimal };
    let misfits = changed.into_iter().filter(|&(position, _)| !values.is_missing(position)).map(misfit).collect();
    let values = target.default.as_ref().map_or(values.clone(), |default| values.filled(default));
    Ok((nesting.into_column(rows, &target.lists.dims(), values), misfits))
}

/// `values` in the dtype of `target`, and the position and text of each that this changes.
fn converted(values: &Dense, meaning: Meaning, target: &Target) -> (Dense, Vec<(usize, String)>) {
    let mut changed = Vec::new();
    let mut note = |position, text: &[u8]| changed.push((position, String::from_utf8_lossy(text).into()));
    let converted = match (meaning, target.dtype) {
        (Meaning::Decimal, DType::Int64) => {
            let integer = |(position, text)| {
                decimal_as_integer(text).unwrap_or_else(|| {
                    note(position, text);
                    0
                })
            };
            Dense::vector(values.strings().iter().enumerate().map(integer).collect())
        }
        (Meaning::Decimal, DType::Float64) => {
            let float = |(position, text)| {
                let (value, is_kept) = decimal_as_float(text);
                if !is_kept && !target.is_stated {
                    note(position, text);
                }
                value
            };
            Dense::vector(values.strings().iter().enumerate().map(float).collect())
        }
        (_, dtype) if dtype == values.dtype() => values.clone(),
        (_, dtype) if dtype.is_time() => {
            let finer = values.cast(dtype);
            let back = finer.cast(values.dtype());
            let overflowed = (0..values.size()).filter(|&at| back.values::<i64>()[at] != values.values::<i64>()[at]);
            changed = overflowed.map(|at| (at, Tensor::from(values.row(at)).inline())).collect();
            finer
        }
        (_, dtype) => {
            changed = values.rounded_by(dtype).into_iter().map(|(at, value)| (at, value.to_string())).collect();
            values.cast(dtype)
        }
    };
    (converted.with_levels_of(values), changed)
}
