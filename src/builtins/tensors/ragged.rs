//! Making, converting and inspecting ragged tensors.

use crate::error::{Result, ensure};
use crate::interp::{Builtin, Call, Machine, Term, Value};
use crate::tensor::ops::gather::Gather;
use crate::tensor::ops::join::Stack;
use crate::tensor::ops::part::Part;
use crate::tensor::ops::ragged::arrange::MergeDims;
use crate::tensor::ops::ragged::build::{Nest, Partition, RaggedRange, WithFlatValues};
use crate::tensor::ops::ragged::convert::{FromSparse, FromTensor, ToSparse, ToTensor, Trim};
use crate::tensor::ops::ragged::inspect::{BoundingShape, RowLengths, ValueRowIds};
use crate::tensor::ops::ragged::join::RaggedStack;
use crate::tensor::ops::ragged::mask::MaskRows;
use crate::tensor::ops::shape::Measure;
use crate::tensor::{DType, Dense, Kind, Operand, resolve_axis};

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "ragged.constant(pylist, dtype=none, ragged_rank=none, inner_shape=none, row_splits_dtype=int64)",
        doc: "A tensor from nested lists in which every axis after the first, or `ragged_rank` of them, is ragged.",
        example: "ragged.constant([[1, 2], [3, 4]])",
        run: constant,
    },
    Builtin {
        signature: "ragged.range(starts, limits=none, deltas=1, dtype=none, row_splits_dtype=int64)",
        doc: "A row for each range; one that never reaches its limit is empty.",
        example: "ragged.range([3, 0, 2])",
        run: |call| {
            accept_splits_dtype(call)?;
            let inputs = super::make::range_arguments(call, ["starts", "limits", "deltas"])?;
            Ok(call.apply(RaggedRange, &inputs)?.into())
        },
    },
    Builtin {
        signature: "ragged.stack(values, axis=0)",
        doc: "Joins a list of tensors of one rank along a new axis; along the first, their sizes may differ.",
        example: "ragged.stack([range(3), range(1)])",
        run: stack,
    },
    Builtin {
        signature: "ragged.from_row_splits(values, row_splits, validate=true)",
        doc: "Rows of `values`, where row `i` runs from `row_splits[i]` to `row_splits[i + 1]`; always validated.",
        example: "ragged.from_row_splits([3, 1, 4], [0, 2, 2, 3])",
        run: |call| partition(call, Partition::Splits, &[]),
    },
    Builtin {
        signature: "ragged.from_row_lengths(values, row_lengths, validate=true)",
        doc: "Rows of `values` with the given lengths; always validated.",
        example: "ragged.from_row_lengths([3, 1, 4], [2, 0, 1])",
        run: |call| partition(call, Partition::Lengths, &[]),
    },
    Builtin {
        signature: "ragged.from_value_rowids(values, value_rowids, nrows=none, validate=true)",
        doc: "Rows of `values`, given the row of each in ascending order; always validated.",
        example: "ragged.from_value_rowids([3, 1, 4], [0, 0, 2], nrows=4)",
        run: |call| partition(call, Partition::RowIds, if call.has("nrows") { &["nrows"] } else { &[] }),
    },
    Builtin {
        signature: "ragged.from_tensor(tensor, lengths=none, padding=none, ragged_rank=1, row_splits_dtype=int64)",
        doc: "The rows of a dense tensor, cut to `lengths` or stripped of the `padding` at their ends.",
        example: "ragged.from_tensor([[5, 0, 7, 0], [1, 0, 0, 0]], padding=0)",
        run: from_tensor,
    },
    Builtin {
        signature: "ragged.from_sparse(st_input, row_splits_dtype=int64)",
        doc: "The rows of a sparse matrix whose entries fill the first columns of each.",
        example: "ragged.from_sparse(ragged.to_sparse([[1, 2], [3]]))",
        run: |call| accept_splits_dtype(call).and_then(|()| call.run(FromSparse, &["st_input"])),
    },
    Builtin {
        signature: "ragged.to_tensor(rt, default_value=none, shape=none)",
        doc: "Pads the rows to the longest, or pads and cuts them to `shape`, where `none` is the longest.",
        example: "ragged.to_tensor([[1, 2, 3], [4]], -1, shape=[none, 2])",
        run: to_tensor,
    },
    Builtin {
        signature: "ragged.to_sparse(rt)",
        doc: "A sparse tensor with an entry for every value.",
        example: "ragged.to_sparse([[1, 0], [3]])",
        run: |call| call.run(ToSparse, &["rt"]),
    },
    Builtin {
        signature: "ragged.row_lengths(rt, axis=1)",
        doc: "The length of each row along an axis.",
        example: "ragged.row_lengths([[1, 2], [], [3]])",
        run: |call| {
            let axis = call.arg("axis")?;
            call.run(RowLengths { axis }, &["rt"])
        },
    },
    Builtin {
        signature: "ragged.value_rowids(rt)",
        doc: "The row that each of `rt.values` is in.",
        example: "ragged.value_rowids([[1, 2], [], [3]])",
        run: |call| call.run(ValueRowIds, &["rt"]),
    },
    Builtin {
        signature: "ragged.nrows(rt, out_type=none)",
        doc: "The number of rows.",
        example: "ragged.nrows([[1, 2], [], [3]])",
        run: |call| {
            let rt = call.arg("rt")?;
            let rows = call.measure(Measure::Len, &rt)?;
            super::shape::in_out_type(call, rows)
        },
    },
    Builtin {
        signature: "ragged.bounding_shape(rt, axis=none, out_type=none)",
        doc: "The smallest dense shape that holds `rt`, or its size along some axes.",
        example: "ragged.bounding_shape([[1, 2], [], [3]])",
        run: |call| {
            let rt = call.arg("rt")?;
            let mut shape = call.apply(BoundingShape, &[rt])?;
            if let Some(axes) = call.arg("axis")? {
                shape = call.apply(Gather { axis: 0, batch_dims: 0, negative_from_end: true }, &[shape, axes])?;
            }
            super::shape::in_out_type(call, shape)
        },
    },
    Builtin {
        signature: "ragged.merge_dims(rt, outer_axis, inner_axis)",
        doc: "Makes the axes from `outer_axis` to `inner_axis` one.",
        example: "ragged.merge_dims([[[1, 2], [3]], [[4]]], 1, 2)",
        run: |call| {
            let op = MergeDims { outer: call.arg("outer_axis")?, inner: call.arg("inner_axis")? };
            call.run(op, &["rt"])
        },
    },
    Builtin {
        signature: "ragged.boolean_mask(data, mask)",
        doc: "The values where `mask` is true, each still in its row.",
        example: "ragged.boolean_mask([[1, 2], [3, 4]], [[true, false], [true, true]])",
        run: |call| call.run(MaskRows, &["data", "mask"]),
    },
    Builtin {
        signature: "ragged.map_flat_values(op, ..args)",
        doc: "Calls `op` with the flat values of each ragged argument, and gives its result their rows.",
        example: "ragged.map_flat_values(cumsum, [[1, 2], [], [3]])",
        run: map_flat_values,
    },
];

/// Row splits are always int64, which holds whatever a script ported from TensorFlow asks for.
fn accept_splits_dtype(call: &mut Call) -> Result<()> {
    let dtype: DType = call.arg("row_splits_dtype")?;
    ensure!(matches!(dtype, DType::Int32 | DType::Int64), "row splits can't be {dtype}"; "leave `row_splits_dtype` out");
    Ok(())
}

fn constant(call: &mut Call) -> Result<Value> {
    accept_splits_dtype(call)?;
    let value = call.untyped("pylist")?;
    let value = super::make::constant_in_dtype(call, &value, "pylist")?;
    let inner_shape = match call.has("inner_shape") {
        true => Some(call.sizes("inner_shape")?.require_known().map(Operand::of)?.sizes("inner_shape")?),
        false => None,
    };
    let inner_shape = inner_shape.map(|sizes| sizes.into_iter().flatten().collect());
    let op = Nest { ragged_rank: call.arg("ragged_rank")?, inner_shape };
    let nested = call.apply(op, std::slice::from_ref(&value))?;
    Ok(match nested.known().zip(value.known()) {
        Some((nested, written)) if written.has_missing_lists() => nested.with_missing_lists_of(written).into(),
        _ => nested.into(),
    })
}

fn stack(call: &mut Call) -> Result<Value> {
    let is_one = matches!(call.value("values"), Value::Tensor(_));
    let values = if is_one { vec![call.arg("values")?] } else { call.unified_list("values")? };
    let (axis, rank) = (call.arg("axis")?, values[0].spec().shape.dims()?.len());
    let all_dense = values.iter().all(|value| value.spec().kind == Kind::Dense);
    Ok(match all_dense && rank > 0 && resolve_axis(axis, rank + 1)? == 0 {
        true => call.apply(RaggedStack, &values)?,
        false => call.apply(Stack { axis }, &values)?,
    }
    .into())
}

fn partition(call: &mut Call, op: Partition, further: &[&str]) -> Result<Value> {
    call.arg::<bool>("validate")?;
    call.run(op, &[&["values", op.name()], further].concat())
}

fn from_tensor(call: &mut Call) -> Result<Value> {
    accept_splits_dtype(call)?;
    let ragged_rank = call.positive("ragged_rank")?;
    if call.has("padding") {
        ensure!(!call.has("lengths"), "both `lengths` and `padding` are given"; "pass one of them");
        let inputs = call.unified(["tensor", "padding"])?;
        return Ok(call.apply(FromTensor { ragged_rank, trim: Trim::Padding }, &inputs)?.into());
    }
    let is_vector = |item: &Value| match item {
        Value::Tensor(term) => term.spec().shape.rank() != Some(0),
        _ => matches!(item, Value::List(_)),
    };
    let mut inputs = vec![call.arg("tensor")?];
    match call.value("lengths") {
        Value::None => {}
        Value::List(levels) | Value::Tuple(levels) if levels.first().is_some_and(is_vector) => {
            let count = levels.len();
            ensure!([1, count].contains(&ragged_rank), "`ragged_rank` is {ragged_rank}, but `lengths` describes {count}"; "leave `ragged_rank` out");
            inputs.extend(levels.iter().map(|lengths| call.term(lengths)).collect::<Result<Vec<_>>>()?);
        }
        _ => inputs.push(call.sizes("lengths")?),
    }
    let op = FromTensor { ragged_rank: ragged_rank.max(inputs.len() - 1), trim: Trim::Lengths };
    Ok(call.apply(op, &inputs)?.into())
}

fn to_tensor(call: &mut Call) -> Result<Value> {
    let mut inputs = if call.has("default_value") {
        call.unified(["rt", "default_value"])?.to_vec()
    } else {
        let rt: Term = call.arg("rt")?;
        let zero = Dense::zeros(rt.dtype(), &[]);
        vec![rt, zero.into()]
    };
    let shape = match call.value("shape") {
        Value::None => return Ok(call.apply(ToTensor, &inputs)?.into()),
        Value::List(sizes) | Value::Tuple(sizes) => {
            Value::list(sizes.iter().map(|size| if let Value::None = size { Value::Int(-1) } else { size.clone() }))?
        }
        shape => shape,
    };
    inputs.push(call.term(&shape).map_err(|error| call.blame("shape", error))?);
    Ok(call.apply(ToTensor, &inputs)?.into())
}

fn map_flat_values(call: &mut Call) -> Result<Value> {
    let (function, arguments, mut ragged) = (call.value("op"), call.arg::<Vec<Value>>("args")?, vec![]);
    let flat = arguments.iter().map(|argument| flattened(call, argument, &mut ragged)).collect::<Result<Vec<_>>>()?;
    let result = call.call(&function, flat)?;
    if ragged.is_empty() {
        return Ok(result);
    }
    ragged.insert(0, call.term(&result)?);
    Ok(call.apply(WithFlatValues, &ragged)?.into())
}

/// Replaces each ragged tensor within `value` by its flat values, and adds it to `found`.
fn flattened(machine: &mut Machine, value: &Value, found: &mut Vec<Term>) -> Result<Value> {
    let is_ragged = |term: &Term| matches!(term.spec().kind, Kind::Ragged(_));
    let term = match value {
        Value::Unknown => return Err(value.mismatch("a tensor")),
        Value::Tensor(term) => Some(term.clone()),
        Value::List(items) if items.iter().all(|item| matches!(item, Value::List(_))) => {
            machine.untyped_term(value).ok()
        }
        _ => None,
    };
    match (term.filter(is_ragged), value.items()) {
        (Some(term), _) => {
            let flat = machine.apply(Part::FlatValues, std::slice::from_ref(&term))?.with_untyped(term.is_untyped());
            found.push(term);
            Ok(flat.into())
        }
        (None, Some(items)) => {
            value.with_items(items.iter().map(|item| flattened(machine, item, found)).collect::<Result<_>>()?)
        }
        (None, None) => Ok(value.clone()),
    }
}
