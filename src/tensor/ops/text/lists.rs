//! What operations share that turn each string into a list, or work on the lists along the last axis.

use super::require_strings;
use crate::error::{Result, ensure};
use crate::tensor::ops::ragged::rows::check_room_for_splits;
use crate::tensor::{Column, DType, Dense, Kind, MultiOp, Operand, Ragged, Shape, Strings, Tensor, TensorSpec};

/// The spec of a list of `dtype` in place of each string: a vector from a scalar, and otherwise ragged.
pub fn spec_of_lists(input: &Operand, dtype: DType) -> Result<TensorSpec> {
    require_strings(input, "input")?;
    let dims = input.shape.dims()?;
    let shape: Shape =
        dims.first().copied().into_iter().chain(dims.iter().skip(1).map(|_| None)).chain([None]).collect();
    Ok(TensorSpec::new(Kind::with_ragged_rank(dims.len()), dtype, shape))
}

/// Puts a list in place of each string. `make` gives a row for each of the strings.
pub fn to_lists(input: &Tensor, make: impl FnOnce(Strings) -> Result<Ragged>) -> Result<Tensor> {
    match input {
        Tensor::Ragged(ragged) => Ok(ragged.with_values(to_lists(ragged.values(), make)?).into()),
        _ => match input.flat_values() {
            scalar if scalar.rank() == 0 => Ok(make(scalar.strings())?.values().clone()),
            vector if vector.rank() == 1 => Ok(make(vector.strings())?.into()),
            dense => to_lists(&rows_of(dense)?.into(), make),
        },
    }
}

/// Refuses a scalar, which has no last axis.
pub fn require_axis(input: &Operand, name: &str) -> Result<()> {
    ensure!(
        input.shape.rank() != Some(0), "`{name}` must have an axis, found {}", input.spec;
        "pass a list, such as `strings.split` or `strings.unicode_decode` gives"
    );
    input.shape.dims().map(drop)
}

/// Changes the innermost lists of `input`. `change` gets them as the rows of a ragged matrix, and gives as many rows.
/// Where the last axis is dense, `change` gets rows of one length, and must give such rows.
pub fn along_last_axis(input: &Tensor, change: impl FnOnce(&Ragged) -> Result<Tensor>) -> Result<Tensor> {
    match input {
        Tensor::Ragged(ragged) if ragged.values().as_dense().is_some_and(|values| values.rank() == 1) => change(ragged),
        Tensor::Ragged(ragged) => Ok(ragged.with_values(along_last_axis(ragged.values(), change)?).into()),
        _ => {
            let (dense, outer) = (input.flat_values(), input.flat_values().rank() - 1);
            let leading = &dense.shape()[..outer];
            let changed = change(&rows_of(&dense.with_leading(outer, &[leading.iter().product()]))?)?;
            let length = changed.as_ragged().map(|lists| lists.lengths().next().unwrap_or(0));
            Ok(changed.flat_values().clone().reshaped(&[leading, length.as_slice()].concat()).into())
        }
    }
}

fn rows_of(dense: &Dense) -> Result<Ragged> {
    check_room_for_splits(&dense.clone().into())?;
    Ok(Ragged::from_dense(dense))
}

/// All the rows of the first input as one tensor, followed by the other inputs, if those are constant.
pub fn as_one_tensor(inputs: &[Column]) -> Option<Vec<Tensor>> {
    let whole = match &inputs[0] {
        Column::Stacked(dense) => dense.clone().into(),
        Column::Jagged(ragged) => ragged.clone().into(),
        _ => return None,
    };
    let constants = inputs[1..].iter().map(|input| matches!(input, Column::Constant(..)).then(|| input.row(0)));
    [Some(whole)].into_iter().chain(constants).collect()
}

/// The chunk kernel of an operation that keeps the outer axes of its first input, however many there are.
pub fn on_all_rows(op: &impl MultiOp, inputs: &[Column]) -> Result<Option<Column>> {
    as_one_tensor(inputs).map(|inputs| Ok(Column::slices(&op.apply(&inputs)?[0]))).transpose()
}
