//! What a format must offer to be written by `write`.

use crate::error::{Result, bail, ensure};
use crate::tensor::handling::needs_value;
use crate::tensor::{Column, DType, Dense, Kind, Optional, TensorSpec, Tree};
use crate::wording::names;

/// What becomes of text that a spreadsheet would run.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Formulas {
    #[default]
    Refuse,
    /// An apostrophe is put before it, which other readers then see too.
    Escape,
    Keep,
}

/// Turns the elements of one file into its bytes. It is made from their spec, a `Tree<TensorSpec>`, and refuses
/// then whatever the format can't keep.
pub trait Encoder: Send {
    /// Appends the bytes of `rows` more elements, as far as they can be known yet.
    fn encode(&mut self, columns: &Tree<Column>, rows: usize, out: &mut Vec<u8>) -> Result<()>;

    /// Matters only to a format that spreadsheets open.
    fn treat_formulas(&mut self, _: Formulas) {}

    /// Lets it encode on so many threads beside the caller's. The bytes are the same for any number.
    fn use_threads(&mut self, _count: usize) {}

    /// Appends the rest, even if there were no elements.
    fn finish(&mut self, _out: &mut Vec<u8>) -> Result<()> {
        Ok(())
    }
}

/// Refuses all but records, nested or not, of dense and ragged tensors.
pub(super) fn require_records(format: &str, spec: &Tree<TensorSpec>) -> Result<()> {
    if let Tree::Record(fields, parts) = spec
        && let Some((name, _)) =
            fields.iter().zip(parts).find(|(_, part)| !matches!(part, Tree::Leaf(_)) && !part.is_all_records())
    {
        bail!("{format} holds only records, and the field {} has a tuple or `none`", names([name]); "name each of its parts");
    }
    let example = if let Tree::Leaf(_) = spec { "x => {value: x}" } else { "(x, y) => {x: x, y: y}" };
    ensure!(spec.is_all_records(), "{format} holds records, not {spec}"; "name every part, as in `map({example})`");
    let require_not_sparse = |leaf: &TensorSpec| -> Result<()> {
        ensure!(leaf.kind != Kind::Sparse, "{format} cannot hold {leaf}"; "use `sparse.to_dense`, or write its indices and values");
        Ok(())
    };
    spec.try_map_named(require_not_sparse).map(drop)
}

/// Refuses what a format of nothing but numbers and strings can't hold.
pub(super) fn require_numbers_or_strings(format: &str, spec: &TensorSpec) -> Result<()> {
    ensure!(
        !spec.dtype.is_time(), "{format} has no {}", spec.dtype;
        "write `.parquet`; or {}", spec.dtype.way_to_plain()
    );
    ensure!(
        !spec.dtype.is_string() || spec.traits.optional != Optional::Yes,
        "{format} cannot hold the missing values of {spec}";
        "fill them, as in `x ?? \"\"`, or write `.parquet`"
    );
    Ok(())
}

/// The values for such a format, which gets a missing number as NaN in the dtype `float`.
pub(super) fn with_nan_for_missing(values: &Dense, float: DType) -> Result<Dense> {
    match values.dtype() {
        dtype if dtype.is_string() && values.levels().is_some() => {
            Err(needs_value("this format needs every string, but one", dtype))
        }
        dtype if dtype.is_string() => Ok(values.clone()),
        _ => Ok(values.promoted(float)?.nan_filled(float)),
    }
}
