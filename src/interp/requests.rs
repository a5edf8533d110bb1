//! A host's request, with its fields as they were in the data that values were fitted on: so 0.1 is rounded as it was
//! there, and `none` is a gap.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::{Machine, Term, Value};
use crate::error::{Result, bail, fault};
use crate::plan::{Dataset, ElementSpec};
use crate::tensor::{DType, Dense, Tree};
use crate::wording::names;

const BETWEEN_TYPES: &str = " or ";
const AXIS: &str = "[?]";

#[derive(Clone, Copy)]
struct FieldType {
    dtype: DType,
    rank: usize,
}

/// For the dotted path of each field, every dtype that it had on its way from the source. A request may be from any
/// point on that way. The path is empty for elements that are float64 themselves.
#[derive(Clone, Default)]
pub struct FieldTypes(BTreeMap<String, Vec<FieldType>>);

fn joined(path: &str, name: &str) -> String {
    if path.is_empty() { name.into() } else { format!("{path}.{name}") }
}

impl FieldTypes {
    pub fn of(dataset: &Dataset) -> FieldTypes {
        let (mut stages, mut seen, mut next) = (vec![dataset], FxHashSet::default(), 0);
        while let Some(&stage) = stages.get(next) {
            stages.extend(stage.inputs.iter().filter(|input| seen.insert(input.id())));
            next += 1;
        }
        let mut types = FieldTypes::default();
        stages.into_iter().rev().for_each(|stage| types.add_fields("", stage.spec()));
        types
    }

    fn add_fields(&mut self, path: &str, spec: &ElementSpec) {
        if let Tree::Record(names, fields) = spec {
            names.iter().zip(fields).for_each(|(name, field)| self.add_fields(&joined(path, name), field));
        } else if let Some(spec) = spec.as_tensor().filter(|spec| !path.is_empty() || spec.dtype == DType::Float64) {
            self.add(path, FieldType { dtype: spec.dtype, rank: spec.shape.rank().unwrap_or(0) });
        }
    }

    fn add(&mut self, path: &str, new: FieldType) {
        let known = self.0.entry(path.into()).or_default();
        known.extend(Some(new).filter(|new| known.iter().all(|old| old.dtype != new.dtype)));
    }

    pub(super) fn merge(&mut self, other: &FieldTypes) {
        for (path, types) in &other.0 {
            types.iter().for_each(|&own| self.add(path, own));
        }
    }

    /// Each as in `string[?] or int64[?]`.
    pub fn written(&self) -> BTreeMap<String, String> {
        let write = |own: &FieldType| format!("{}{}", own.dtype, AXIS.repeat(own.rank));
        let all = |types: &[FieldType]| types.iter().map(write).collect::<Vec<_>>().join(BETWEEN_TYPES);
        self.0.iter().map(|(path, types)| (path.clone(), all(types))).collect()
    }

    pub fn read(written: BTreeMap<String, String>) -> FieldTypes {
        let read = |text: &str| {
            Some(FieldType { dtype: DType::from_name(text.trim_end_matches(AXIS))?, rank: text.matches(AXIS).count() })
        };
        let all = |(path, text): (_, String)| (path, text.split(BETWEEN_TYPES).filter_map(read).collect());
        FieldTypes(written.into_iter().map(all).collect())
    }
}

impl Machine {
    /// The element that a function's `arguments` make, or the columns of a batch of them.
    pub fn request(&mut self, arguments: &[Value], is_batch: bool) -> Result<Value> {
        let mut types = self.session.inputs().field_types.clone();
        if arguments.len() > 1 {
            types.0.remove("");
        }
        let mut conform = |argument| self.conformed(argument, "", &types, is_batch);
        match arguments {
            [only] => conform(only),
            several => Value::tuple(several.iter().map(conform).collect::<Result<Vec<_>>>()?),
        }
    }

    fn conformed(&mut self, value: &Value, path: &str, types: &FieldTypes, is_batch: bool) -> Result<Value> {
        match (value, types.0.get(path).map(Vec::as_slice)) {
            (Value::Record(record), _) => {
                let fields =
                    record.iter().map(|(name, field)| self.conformed(field, &joined(path, name), types, is_batch));
                value.with_items(fields.collect::<Result<_>>()?)
            }
            (_, Some(known @ [_, ..])) if !path.is_empty() => self
                .like_field(value, known, is_batch)
                .map_err(|error| error.within(format_args!("in the request's field {}", names([path])))),
            (Value::Float(_) | Value::List(_), known) => match self.untyped_term(value) {
                Ok(term) if is_written_float(&term) && (known.is_some() || outgrows_float32(&term)) => {
                    Ok(self.convert(&term, DType::Float64)?.into())
                }
                _ => Ok(value.clone()),
            },
            _ => Ok(value.clone()),
        }
    }

    fn like_field(&mut self, value: &Value, known: &[FieldType], is_batch: bool) -> Result<Value> {
        let first = known[0];
        // The function may never read it, as a label.
        if first.rank == 0 && gap(first.dtype).is_none() && is_all_none(value) {
            return Ok(Value::None);
        }
        let term = self.untyped_term(&with_gaps_filled(value, first.dtype, first.rank + usize::from(is_batch))?)?;
        let is_text = |dtype| dtype == DType::String;
        let values = term.require_known()?.flat_values();
        let alike = known.iter().find(|own| is_text(own.dtype) == is_text(term.dtype()));
        let term = match alike {
            _ if term.is_blank() => self.convert(&term, first.dtype)?,
            Some(own) if own.dtype.is_float() => self.convert(&term, own.dtype)?,
            Some(_) => term,
            // A table's column of nothing but nulls has no type, and comes as empty strings.
            None if is_text(term.dtype())
                && values.bytes().is_empty()
                && (first.dtype.is_float() || values.size() == 0) =>
            {
                let gaps = Dense::scalar(f32::NAN).cast(first.dtype).broadcast_to(values.shape());
                term.require_known()?.with_flat_values(gaps).into()
            }
            None if is_text(term.dtype()) => {
                bail!("it is text, but was {} in the data that was fitted", first.dtype; "pass a number")
            }
            None => bail!("it is {}, but was text in the data that was fitted", term.settled_dtype(); "pass a string"),
        };
        Ok(term.into())
    }
}

fn is_written_float(term: &Term) -> bool {
    term.is_untyped() && term.dtype() == DType::Float64 && !term.is_blank()
}

/// Whether float32 would be off by more than a half, as it would for a timestamp.
fn outgrows_float32(floats: &Term) -> bool {
    let is_changed = |&value: &f64| (f64::from(value as f32) - value).abs() > 0.5;
    floats.known().is_some_and(|tensor| tensor.flat_values().values().iter().any(is_changed))
}

fn is_all_none(value: &Value) -> bool {
    match value {
        Value::List(items) => items.iter().all(|item| matches!(item, Value::None)),
        _ => matches!(value, Value::None),
    }
}

fn gap(dtype: DType) -> Option<Value> {
    match dtype {
        DType::String => Some(Value::string("")),
        _ => dtype.is_float().then_some(Value::Float(f64::NAN)),
    }
}

/// A missing list is an empty one.
fn with_gaps_filled(value: &Value, dtype: DType, rank: usize) -> Result<Value> {
    match value {
        Value::None if rank > 0 => Value::list(Vec::<Value>::new()),
        Value::None => gap(dtype).ok_or_else(
            || fault!("a value is missing, which {dtype} can't show"; "pass the default that training used"),
        ),
        Value::List(items) => {
            let items = items.iter().map(|item| with_gaps_filled(item, dtype, rank.saturating_sub(1)));
            value.with_items(items.collect::<Result<_>>()?)
        }
        _ => Ok(value.clone()),
    }
}
