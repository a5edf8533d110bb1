//! Values as plain data, on their way between a script and its host.

use std::sync::Arc;

use super::array::{Array, check_room_for_copy};
use super::function::Function;
use super::program::Pipeline;
use super::routine::Routine;
use crate::error::{Result, bail, ensure};
use crate::interp::{Items, Machine, Session, Value};
use crate::limits::MAX_RANK;
use crate::plan::{Chunk, Item, Lane};
use crate::storage::mapped::Watch;
use crate::tensor::ops::ragged::build::Partition;
use crate::tensor::ops::sparse::build::Build;
use crate::tensor::{Column, DType, Dense, MultiOp, StringsBuilder, Tensor, Tree};

pub enum Datum {
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    Bytes(Vec<u8>),
    /// A dtype or a spec, as a script writes it. Only on the way out.
    Text(String),
    List(Vec<Datum>),
    Tuple(Vec<Datum>),
    Record(Vec<(String, Datum)>),
    Array(Array),
    Strings {
        shape: Vec<usize>,
        values: Vec<Vec<u8>>,
    },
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

impl From<&Dense> for Datum {
    fn from(dense: &Dense) -> Datum {
        let shape = dense.shape().to_vec();
        match dense.dtype() {
            DType::String => Datum::Strings { shape, values: dense.strings().iter().map(Vec::from).collect() },
            dtype => Datum::Array(Array { dtype: dtype.name().into(), shape, bytes: dense.buffer(), file: None }),
        }
    }
}

impl From<&Tensor> for Datum {
    fn from(tensor: &Tensor) -> Datum {
        match tensor {
            Tensor::Dense(dense) => dense.into(),
            Tensor::Sparse(sparse) => Datum::Sparse(
                [sparse.indices(), sparse.values(), &Dense::sizes(sparse.shape().iter().copied())]
                    .map(Datum::from)
                    .into(),
            ),
            Tensor::Ragged(ragged) => Datum::Ragged([ragged.values().into(), ragged.splits_tensor().into()].into()),
        }
    }
}

impl Datum {
    /// `path` leads to the value from the script's result.
    pub(super) fn of_value(value: &Value, path: &str, machine: &mut Machine) -> Result<Datum> {
        let mut inner =
            |value, step: &dyn std::fmt::Display| Datum::of_value(value, &format!("{path}.{step}"), machine);
        Ok(match value {
            Value::None => Datum::None,
            Value::Bool(flag) => Datum::Bool(*flag),
            Value::Int(number) => Datum::Int(*number),
            Value::Float(number) => Datum::Float(*number),
            Value::Str(bytes) => Datum::Bytes(bytes.to_vec()),
            Value::List(items) | Value::Tuple(items) => {
                let items =
                    items.iter().enumerate().map(|(position, item)| inner(item, &position)).collect::<Result<_>>()?;
                if let Value::List(_) = value { Datum::List(items) } else { Datum::Tuple(items) }
            }
            Value::Record(record) => Datum::Record(
                record.iter().map(|(name, item)| Ok((name.to_string(), inner(item, name)?))).collect::<Result<_>>()?,
            ),
            Value::Tensor(_) => machine.term(value)?.require_known()?.into(),
            Value::Dataset(dataset) => Datum::Dataset(Pipeline::new(&machine.session, dataset, path)),
            Value::DType(_) | Value::Spec(_) => Datum::Text(value.inline()),
            _ if value.is_function() => {
                Datum::Routine(Routine { session: machine.session.clone(), function: value.clone() })
            }
            _ => bail!("{} can't leave the script", value.describe(); "call it there, and give its result"),
        })
    }

    /// The structure of the elements, with an array of their rows or else a list of them in place of each leaf.
    pub(super) fn of_chunk(chunk: &Chunk, session: &Arc<Session>) -> Datum {
        fn walk(tree: &Tree<Lane>, session: &Arc<Session>) -> Datum {
            let children = tree.children().iter().map(|child| walk(child, session));
            let item = |item: Item| match item {
                Item::Tensor(tensor) => Datum::from(&tensor),
                Item::Dataset(dataset) => Datum::Dataset(Pipeline::new(session, &dataset, "")),
            };
            match tree {
                Tree::None => Datum::None,
                Tree::Tuple(_) => Datum::Tuple(children.collect()),
                Tree::Record(names, _) => {
                    Datum::Record(names.iter().map(|name| name.to_string()).zip(children).collect())
                }
                Tree::Leaf(Lane::Tensors(Column::Stacked(rows))) => rows.into(),
                Tree::Leaf(Lane::Tensors(column)) => Datum::List(column.iter().map(Item::Tensor).map(item).collect()),
                Tree::Leaf(Lane::Datasets(all)) => {
                    Datum::List(all.iter().cloned().map(Item::Dataset).map(item).collect())
                }
            }
        }
        walk(&chunk.lanes(), session)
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
        let strings = match self {
            Datum::Bytes(bytes) => std::slice::from_mut(bytes),
            Datum::Strings { values, .. } => values,
            Datum::Record(fields) => return fields.iter_mut().for_each(|(_, field)| field.replace_strings(other)),
            Datum::List(items) | Datum::Tuple(items) => {
                return items.iter_mut().for_each(|item| item.replace_strings(other));
            }
            Datum::Ragged(parts) => return parts[0].replace_strings(other),
            _ => return,
        };
        for string in strings {
            if let Some(replacement) = other(string) {
                *string = replacement;
            }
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
            Datum::Ragged(parts) => &mut parts[..],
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
            Datum::Bytes(bytes) => Value::string(bytes),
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
        let build = |op: &dyn MultiOp, parts: Vec<Datum>| {
            Ok(op.apply(&parts.into_iter().map(Datum::into_tensor).collect::<Result<Vec<_>>>()?)?.swap_remove(0))
        };
        if let Datum::Array(Array { shape, .. }) | Datum::Strings { shape, .. } = &self {
            ensure!(shape.len() <= MAX_RANK, "an array has {} axes", shape.len(); "use at most {MAX_RANK}");
        }
        match self {
            Datum::Array(Array { dtype, shape, bytes, .. }) => match DType::from_name(&dtype) {
                Some(dtype) => Ok(Dense::from_buffer(dtype, &shape, bytes.aligned(dtype.width())).into()),
                None => bail!("there is no dtype for an array of {dtype}"; "convert it to numbers or strings"),
            },
            Datum::Strings { shape, values } => Ok(values.iter().collect::<StringsBuilder>().finish(&shape).into()),
            Datum::Sparse(parts) => build(&Build { sum_duplicates: false }, (*parts).into()),
            Datum::Ragged(parts) => build(&Partition::Splits, (*parts).into()),
            _ => bail!("the parts of a sparse or ragged tensor must be arrays"; "convert them"),
        }
    }
}
