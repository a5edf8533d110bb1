//! One leaf of a batch as a column of its spec: nulls filled, and no value changed unseen.

use arrow_buffer::NullBuffer;

use super::schema::Target;
use crate::error::{Error, fault};
use crate::formats::arrow::flatten::Flat;
use crate::formats::arrow::values::{Meaning, decimal_as_float, decimal_as_integer, filled};
use crate::formats::nesting::Nesting;
use crate::formats::settings::spelled;
use crate::tensor::number::with_integer;
use crate::tensor::{Column, DType, Dense, Tree};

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
                .with_help(format!("give its nulls a value, as in `defaults={}`", setting("0")))
                .with_note("integers become float64 if the column has nulls, or floats in another file"),
        }
    }
}

/// The column of `rows` rows, and its values that changed. The error says how the data is damaged.
pub fn assemble(
    flat: &Flat,
    meaning: Meaning,
    target: &Target,
    rows: usize,
) -> Result<(Column, Vec<Misfit>), &'static str> {
    let mut nesting = Nesting { splits: flat.nesting.splits.clone() };
    let count = flat.values.len();
    let (mut values, changed) = match meaning {
        Meaning::Null if flat.nulls.as_ref().map_or(0, NullBuffer::null_count) < count => {
            return Err("it has values, though the footer says not");
        }
        Meaning::Null => (Dense::zeros(target.dtype, &[count]), Vec::new()),
        _ => {
            converted(&meaning.decode(&flat.values).ok_or("a value is out of the range of its type")?, meaning, target)
        }
    };
    if let Some(inner_lists) = target.lists.len().checked_sub(nesting.splits.len() + 1) {
        // Nulls stand where other files have lists.
        nesting.splits.push(vec![0; count + 1]);
        nesting.splits.extend(vec![vec![0]; inner_lists]);
        values = values.slice(0..0);
    } else if let Some(nulls) = &flat.nulls {
        values = filled(&values, nulls, target.default.as_ref()).ok_or("it has nulls, though the footer says not")?;
    }
    if !target.lists.iter().enumerate().all(|(axis, size)| size.is_none_or(|size| nesting.has_size(axis, size))) {
        return Err("a list lacks the fixed size that the footer gives it");
    }
    let is_valid = |position: usize| flat.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(position));
    let misfit =
        |(position, value)| Misfit { row: flat.row_of(position), value, is_decimal: meaning == Meaning::Decimal };
    let misfits = changed.into_iter().filter(|&(position, _)| is_valid(position)).map(misfit).collect();
    Ok((nesting.into_column(rows, &target.dims(), values), misfits))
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
        (_, dtype) => {
            if dtype.is_float() && values.dtype().is_integer() {
                changed = inexact(values);
            }
            values.cast(dtype)
        }
    };
    (converted, changed)
}

/// The position and text of each integer that float64 would round.
fn inexact(integers: &Dense) -> Vec<(usize, String)> {
    let changed = |(position, value): (usize, i128)| {
        let is_inexact = value.unsigned_abs() > 1 << f64::MANTISSA_DIGITS && value as f64 as i128 != value;
        is_inexact.then(|| (position, value.to_string()))
    };
    with_integer!(integers.dtype(), T => integers.values::<T>().iter().map(|&value| i128::from(value)).enumerate().filter_map(changed).collect())
}
