//! Values as plain data, on their way between a script and its host.

use std::sync::Arc;

use super::array::{Array, check_room_for_copy};
use super::field::Field;
use super::function::Function;
use super::plain::{Rows, Scalars};
use super::program::Pipeline;
use super::routine::Routine;
use crate::error::{Result, bail, ensure};
use crate::interp::{Items, Machine, Session, Value};
use crate::limits::MAX_RANK;
use crate::plan::{Chunk, ElementSpec, Item, Lane};
use crate::storage::mapped::Watch;
use crate::tensor::ops::ragged::build::Partition;
use crate::tensor::ops::sparse::build::Build;
use crate::tensor::{Column, DType, Dense, MultiOp, StringsBuilder, Tensor, TimeUnit, Tree};

pub enum Datum {
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    Bytes(Vec<u8>),
    /// UTF-8, unless it names a file.
    Text(Vec<u8>),
    List(Vec<Datum>),
    Tuple(Vec<Datum>),
    Record(Vec<(String, Datum)>),
    Array(Array),
    /// Only on the way out.
    Scalars(Scalars),
    /// Only on the way out.
    Rows(Rows),
    /// Only on the way in. None is a missing value.
    Strings {
        shape: Vec<usize>,
        values: Vec<Option<Vec<u8>>>,
        is_text: bool,
    },
    /// Values, and whether each is missing. Only on the way in.
    Masked(Box<[Datum; 2]>),
    /// Only on the way in.
    Field(Field),
    /// Indices, values and the dense shape.
    Sparse(Box<[Datum; 3]>),
    /// Values and row splits.
    Ragged(Box<[Datum; 2]>),
    Dataset(Pipeline),
    /// Only on the way out.
    Routine(Routine),
    /// Only on the way in.
    Function(Function),
}

/// What NumPy writes for a missing time.
const NOT_A_TIME: i64 = i64::MIN;

impl Datum {
    /// An array of NumPy's own dtype where one holds the values. It has NaN for a missing number, so integers that
    /// `are_optional` are floats, unless that would round them.
    fn of_dense(dense: &Dense, are_optional: bool) -> Datum {
        let array = |dtype: String, values: Dense| {
            Datum::Array(Array { dtype, shape: dense.shape().to_vec(), bytes: values.buffer(), file: None })
        };
        match dense.dtype() {
            dtype if dtype.is_string() => Datum::Scalars(Scalars::of(dense)),
            dtype if dtype.is_time() => {
                let kind =
                    if matches!(dtype, DType::Date | DType::Timestamp(..)) { "datetime64" } else { "timedelta64" };
                let unit = dtype.unit().map_or("D", TimeUnit::name);
                array(format!("{kind}[{unit}]"), dense.filled(&Dense::scalar(NOT_A_TIME).retyped(dtype)))
            }
            dtype if !are_optional && dense.levels().is_none() => array(dtype.name().into(), dense.clone()),
            dtype => match dtype.with_room_for_nan() {
                floats if dense.rounded_by(floats).is_empty() => array(floats.name().into(), dense.nan_filled(floats)),
                _ => Datum::Scalars(Scalars::of(dense)),
            },
        }
    }

    fn of_tensor(tensor: &Tensor, are_optional: bool) -> Datum {
        let whole = |dense: &Dense| Datum::of_dense(dense, false);
        match tensor {
            Tensor::Dense(dense) => Datum::of_dense(dense, are_optional),
            Tensor::Sparse(sparse) => {
                let shape = Dense::sizes(sparse.shape().iter().copied());
                Datum::Sparse(
                    [whole(sparse.indices()), Datum::of_dense(sparse.values(), are_optional), whole(&shape)].into(),
                )
            }
            Tensor::Ragged(ragged) => {
                Datum::Ragged([Datum::of_tensor(ragged.values(), are_optional), whole(ragged.splits_tensor())].into())
            }
        }
    }

    /// `path` leads to the value from the script's result.
    pub(super) fn of_value(value: &Value, path: &str, machine: &mut Machine) -> Result<Datum> {
        let mut inner =
            |value, step: &dyn std::fmt::Display| Datum::of_value(value, &format!("{path}.{step}"), machine);
        Ok(match value {
            Value::None => Datum::None,
            Value::Bool(flag) => Datum::Bool(*flag),
            Value::Int(number) => Datum::Int(*number),
            Value::Float(number) => Datum::Float(*number),
            Value::Str(text) if text.dtype == DType::String => Datum::Text(text.to_vec()),
            Value::Str(bytes) => Datum::Bytes(bytes.to_vec()),
            Value::List(items) | Value::Tuple(items) => {
                let items =
                    items.iter().enumerate().map(|(position, item)| inner(item, &position)).collect::<Result<_>>()?;
                if let Value::List(_) = value { Datum::List(items) } else { Datum::Tuple(items) }
            }
            Value::Record(record) => Datum::Record(
                record.iter().map(|(name, item)| Ok((name.to_string(), inner(item, name)?))).collect::<Result<_>>()?,
            ),
            Value::Tensor(term) => {
                Datum::of_tensor(machine.settle(term)?.require_known()?, term.traits().is_optional())
            }
            Value::Dataset(dataset) => Datum::Dataset(Pipeline::new(&machine.session, dataset, path)),
            Value::DType(_) | Value::Spec(_) => Datum::Text(value.inline().into()),
            _ if value.is_function() => {
                Datum::Routine(Routine { session: machine.session.clone(), function: value.clone() })
            }
            _ => bail!("{} can't leave the script", value.describe(); "call it there, and give its result"),
        })
    }

    /// The structure of the elements, with an array of their rows or else a list of them in place of each leaf.
    pub(super) fn of_chunk(chunk: &Chunk, spec: &ElementSpec, session: &Arc<Session>) -> Datum {
        fn walk(tree: &Tree<Lane>, spec: Option<&ElementSpec>, session: &Arc<Session>) -> Datum {
            let specs = spec.and_then(|spec| tree.matching(spec)).unwrap_or_default();
            let children =
                tree.children().iter().enumerate().map(|(at, child)| walk(child, specs.get(at).copied(), session));
            let are_optional = spec.and_then(ElementSpec::as_tensor).is_some_and(|spec| spec.traits.is_optional());
            let item = |item: Item| match item {
                Item::Tensor(tensor) => Datum::of_tensor(&tensor, are_optional),
                Item::Dataset(dataset) => Datum::Dataset(Pipeline::new(session, &dataset, "")),
            };
            match tree {
                Tree::None => Datum::None,
                Tree::Tuple(_) => Datum::Tuple(children.collect()),
                Tree::Record(names, _) => {
                    Datum::Record(names.iter().map(|name| name.to_string()).zip(children).collect())
                }
                Tree::Leaf(Lane::Tensors(Column::Stacked(rows))) => Datum::of_dense(rows, are_optional),
                Tree::Leaf(Lane::Tensors(column)) => Datum::List(column.iter().map(Item::Tensor).map(item).collect()),
                Tree::Leaf(Lane::Datasets(all)) => {
                    Datum::List(all.iter().cloned().map(Item::Dataset).map(item).collect())
                }
            }
        }
        walk(&chunk.lanes(), Some(spec), session)
    }

    /// Copies the arrays that anything else can see, to spare whichever thread asks for their bytes.
    pub(super) fn unshare(&mut self) -> Result<()> {
        self.visit_arrays(&mut |array| {
            if array.bytes.is_shared() {
                check_room_for_copy(array.bytes.bytes())?;
                array.bytes_mut();
            }
            Ok(())
        })
    }

    /// Replaces each string for which `other` has one.
    pub(super) fn replace_strings(&mut self, other: &impl Fn(&[u8]) -> Option<Vec<u8>>) {
        match self {
            Datum::Bytes(string) | Datum::Text(string) => {
                other(string).into_iter().for_each(|replacement| *string = replacement)
            }
            Datum::Scalars(scalars) => scalars.replace_strings(other),
            Datum::Record(fields) => fields.iter_mut().for_each(|(_, field)| field.replace_strings(other)),
            Datum::List(items) | Datum::Tuple(items) => items.iter_mut().for_each(|item| item.replace_strings(other)),
            Datum::Ragged(parts) => parts[0].replace_strings(other),
            _ => {}
        }
    }

    /// Makes each float a float64, which a script narrows only if it is told to.
    pub(super) fn with_exact_floats(self) -> Datum {
        let all = |items: Vec<Datum>| items.into_iter().map(Datum::with_exact_floats).collect();
        let float = |item: &Datum| if let Datum::Float(number) = item { Some(*number) } else { None };
        let array = |floats: Dense| Datum::of_dense(&floats, false);
        match self {
            Datum::Float(number) => array(Dense::scalar(number)),
            Datum::List(items) => match items.iter().map(float).collect::<Option<Vec<_>>>() {
                Some(floats) if !floats.is_empty() => array(Dense::vector(floats)),
                _ => Datum::List(all(items)),
            },
            Datum::Tuple(items) => Datum::Tuple(all(items)),
            Datum::Record(fields) => {
                Datum::Record(fields.into_iter().map(|(name, field)| (name, field.with_exact_floats())).collect())
            }
            other => other,
        }
    }

    /// Has `watch` follow the files that its arrays lie in.
    pub(super) fn add_files_to(&mut self, watch: &Watch) {
        _ = self.visit_arrays(&mut |array| {
            array.file.take().into_iter().for_each(|file| watch.add(file));
            Ok(())
        });
    }

    fn visit_arrays(&mut self, visit: &mut dyn FnMut(&mut Array) -> Result<()>) -> Result<()> {
        let items = match self {
            Datum::Array(array) => return visit(array),
            Datum::Record(fields) => return fields.iter_mut().try_for_each(|(_, field)| field.visit_arrays(visit)),
            Datum::List(items) | Datum::Tuple(items) => &mut items[..],
            Datum::Sparse(parts) => &mut parts[..],
            Datum::Ragged(parts) | Datum::Masked(parts) => &mut parts[..],
            _ => &mut [],
        };
        items.iter_mut().try_for_each(|item| item.visit_arrays(visit))
    }

    pub(super) fn into_value(self) -> Result<Value> {
        let values = |items: Vec<Datum>| items.into_iter().map(Datum::into_value).collect::<Result<Vec<_>>>();
        Ok(match self {
            Datum::None => Value::None,
            Datum::Bool(flag) => Value::Bool(flag),
            Datum::Int(number) => Value::Int(number),
            Datum::Float(number) => Value::Float(number),
            Datum::Bytes(bytes) => Value::bytes(bytes),
            Datum::Field(field) => field.to_value()?,
            Datum::Text(text) => Value::string(text),
            Datum::List(items) => Value::List(Items::new(values(items)?)?.of_host()),
            Datum::Tuple(items) => Value::tuple(values(items)?)?,
            Datum::Record(fields) => {
                let (names, items): (Vec<_>, _) = fields.into_iter().unzip();
                Value::record(names.into_iter().zip(values(items)?))?
            }
            Datum::Function(function) => Value::Foreign(Arc::new(function)),
            // Its stages point into the text of another script.
            Datum::Dataset(_) => bail!("a dataset can't enter another script"; "`import` the script that makes it"),
            Datum::Routine(_) => bail!("a function can't enter another script"; "`import` the script that defines it"),
            tensor => tensor.into_tensor()?.into(),
        })
    }

    /// Sparse and ragged parts are checked as the builtins check them.
    fn into_tensor(self) -> Result<Tensor> {
        let build = |op: &(dyn MultiOp + 'static), parts: Vec<Datum>| {
            Ok(op.run(&parts.into_iter().map(Datum::into_tensor).collect::<Result<Vec<_>>>()?)?.swap_remove(0))
        };
        if let Datum::Array(Array { shape, .. }) | Datum::Strings { shape, .. } = &self {
            ensure!(shape.len() <= MAX_RANK, "an array has {} axes", shape.len(); "use at most {MAX_RANK}");
        }
        match self {
            Datum::Array(Array { dtype, shape, bytes, .. }) => match DType::from_name(&dtype) {
                Some(dtype) if dtype.is_time() => {
                    let times = Dense::from_buffer(dtype, &shape, bytes.aligned(dtype.width()));
                    let levels: Vec<_> =
                        times.values().iter().map(|&count: &i64| u8::from(count == NOT_A_TIME)).collect();
                    Ok(times.with_levels(levels).into())
                }
                Some(dtype) if !dtype.is_string() => {
                    Ok(Dense::from_buffer(dtype, &shape, bytes.aligned(dtype.width())).into())
                }
                _ => bail!("there is no dtype for an array of {dtype}"; "convert it to numbers or strings"),
            },
            Datum::Strings { shape, values, is_text } => {
                let strings: StringsBuilder = values.iter().map(|value| value.as_deref().unwrap_or_default()).collect();
                let levels: Vec<_> = values.iter().map(|value| u8::from(value.is_none())).collect();
                Ok(strings
                    .finish(&shape)
                    .retyped(if is_text { DType::String } else { DType::Bytes })
                    .with_levels(levels)
                    .into())
            }
            Datum::Masked(parts) => {
                let [values, mask] = parts.map(Datum::into_tensor);
                let values = values?.flat_values().clone();
                let levels: Vec<_> = mask?
                    .flat_values()
                    .bytes()
                    .iter()
                    .enumerate()
                    .map(|(at, &level)| level.max(values.level(at)))
                    .collect();
                Ok(values.with_levels(levels).into())
            }
            Datum::Sparse(parts) => build(&Build { sum_duplicates: false }, (*parts).into()),
            Datum::Ragged(parts) => build(&Partition::Splits, (*parts).into()),
            _ => bail!("the parts of a sparse or ragged tensor must be arrays"; "convert them"),
        }
    }
}
