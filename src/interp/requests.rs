//! A host's request, with its fields as they were in the data that values were fitted on: so 0.1 is rounded as it was
//! there, text is read as a time, and `none` is a missing value of the right dtype.

use std::collections::BTreeMap;

use super::{Machine, Term, Value};
use crate::error::{Result, bail, ensure};
use crate::plan::{Dataset, ElementSpec};
use crate::tensor::{DType, Dense, Tensor, TimeUnit, Tree};
use crate::wording::names;

const BETWEEN_TYPES: &str = " or ";
const AXIS: &str = "[?]";

#[derive(Clone, Copy)]
struct FieldType {
    dtype: DType,
    rank: usize,
    is_optional: bool,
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
        let mut types = FieldTypes::default();
        dataset.upstream().into_iter().rev().for_each(|stage| types.add_fields("", stage.spec()));
        types
    }

    fn add_fields(&mut self, path: &str, spec: &ElementSpec) {
        if let Tree::Record(names, fields) = spec {
            names.iter().zip(fields).for_each(|(name, field)| self.add_fields(&joined(path, name), field));
        } else if let Some(spec) = spec.as_tensor().filter(|spec| !path.is_empty() || spec.dtype == DType::Float64) {
            self.add(
                path,
                FieldType {
                    dtype: spec.dtype,
                    rank: spec.shape.rank().unwrap_or(0),
                    is_optional: spec.traits.is_optional(),
                },
            );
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

    /// Each as in `string?[?] or int64[?]`.
    pub fn written(&self) -> BTreeMap<String, String> {
        let write = |own: &FieldType| {
            format!("{}{}{}", own.dtype, if own.is_optional { "?" } else { "" }, AXIS.repeat(own.rank))
        };
        let all = |types: &[FieldType]| types.iter().map(write).collect::<Vec<_>>().join(BETWEEN_TYPES);
        self.0.iter().map(|(path, types)| (path.clone(), all(types))).collect()
    }

    pub fn read(written: BTreeMap<String, String>) -> FieldTypes {
        let read = |text: &str| {
            let name = text.trim_end_matches(AXIS);
            let dtype = DType::from_name(name.trim_end_matches('?'))?;
            Some(FieldType { dtype, rank: text.matches(AXIS).count(), is_optional: name.ends_with('?') })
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
        if first.rank == 0 && !first.may_be_missing() && is_all_none(value) {
            return Ok(Value::None);
        }
        let term = self.term_or_none(&with_missing_lists(value, first.rank + usize::from(is_batch))?)?;
        let values = term.require_known()?.flat_values();
        // A table's column of nothing but nulls has no type of its own.
        if values.present_count() == 0 {
            let missing = Dense::missing(first.dtype, values.shape());
            return Ok(term.require_known()?.with_flat_values(missing).into());
        }
        ensure!(
            first.may_be_missing() || values.levels().is_none(),
            "a value is missing, and none was in the data that was fitted";
            "pass the default that training used"
        );
        let kind = |dtype: DType| (dtype.is_string(), dtype.is_time());
        let term = match known.iter().find(|own| kind(own.dtype) == kind(term.dtype())) {
            Some(own) if own.is_optional && term.dtype().is_float() => {
                // NumPy and pandas write a missing number as NaN, which makes floats of the integers beside it.
                let floats = term.require_known()?.with_flat_values(values.nan_as_missing());
                let whole = own
                    .dtype
                    .is_integer()
                    .then(|| floats.flat_values().zero_filled().cast(DType::Float64).settled(own.dtype));
                let dtype =
                    if own.dtype.is_float() || matches!(whole, Some(Ok(_))) { own.dtype } else { term.settled_dtype() };
                self.convert(&floats.into(), dtype)?
            }
            Some(own) if own.dtype.is_float() || own.dtype == DType::Bytes => self.convert(&term, own.dtype)?,
            // Its hour and its day are those of the zone that was fitted.
            Some(own) if own.dtype.zone().is_some() => {
                let both = own.dtype.promote(term.dtype())?;
                self.convert(&term, own.dtype.with_unit(both.unit().unwrap_or(TimeUnit::Microsecond)))?
            }
            Some(_) => term,
            None if first.dtype.is_time() => self.convert(&term, first.dtype)?,
            None if term.dtype().is_time() => term,
            None if term.dtype().is_string() => {
                bail!("it is text, but was {} in the data that was fitted", first.dtype; "pass a number")
            }
            None => bail!("it is {}, but was text in the data that was fitted", term.settled_dtype(); "pass a string"),
        };
        Ok(term.into())
    }
}

impl FieldType {
    /// NumPy has no way to show a missing integer in its dtype, so one is taken only where training had some.
    fn may_be_missing(self) -> bool {
        self.is_optional || !self.dtype.is_integer() && self.dtype != DType::Bool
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

/// `none` as a missing list, if it stands for a tensor of some `rank`.
fn with_missing_lists(value: &Value, rank: usize) -> Result<Value> {
    match value {
        Value::None if rank > 0 => Ok(Tensor::missing_list(rank).into()),
        Value::List(items) if rank > 1 && is_all_none(value) => {
            value.with_items(items.iter().map(|_| Value::list(Vec::<Value>::new())).collect::<Result<_>>()?)
        }
        _ => Ok(value.clone()),
    }
}
