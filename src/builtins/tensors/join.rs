//! Joining tensors, taking them apart, and rearranging them.

use crate::error::{Error, Result, ensure};
use crate::interp::{Builtin, Call, Term, Value};
use crate::tensor::ops::arrange::{Repeat, Reverse, Roll, Tile};
use crate::tensor::ops::join::{Concat, Stack};
use crate::tensor::ops::pad::Pad;
use crate::tensor::ops::slice::{Pieces, Split};
use crate::tensor::{DType, Dense, resolve_axis};
use crate::wording::plural;

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "concat(values, axis)",
        doc: "Joins a list of tensors along one of their axes.",
        example: "concat([[1, 2], [3]], 0)",
        run: |call| {
            let (values, axis) = (call.unified_list("values")?, call.arg("axis")?);
            Ok(call.apply(Concat { axis }, &values)?.into())
        },
    },
    Builtin {
        signature: "stack(values, axis=0)",
        doc: "Joins a list of tensors of one shape along a new axis.",
        example: "stack([[1, 2], [3, 4]], axis=1)",
        run: |call| {
            let axis = call.arg("axis")?;
            if axis == 0 && call.arg::<Vec<Value>>("values")?.is_empty() {
                return Ok(Dense::zeros(DType::Float32, &[0]).into());
            }
            let values = call.unified_list("values")?;
            Ok(call.apply(Stack { axis }, &values)?.into())
        },
    },
    Builtin {
        signature: "unstack(value, num=none, axis=0)",
        doc: "The slices along an axis, as a list; `num` says how many where the spec doesn't.",
        example: "unstack([[1, 2], [3, 4]], axis=1)",
        run: unstack,
    },
    Builtin {
        signature: "split(value, num_or_size_splits, axis=0, num=none)",
        doc: "Cuts an axis into so many equal pieces, or into pieces of the given sizes, of which one may be -1.",
        example: "split(range(6), [1, -1])",
        run: split,
    },
    Builtin {
        signature: "tile(input, multiples)",
        doc: "Lays a tensor out so many times along each axis.",
        example: "tile([[1, 2]], [2, 3])",
        run: |call| call.run_sized(Tile, "input", &["multiples"]),
    },
    Builtin {
        signature: "repeat(input, repeats, axis=none)",
        doc: "Repeats each slice along an axis, or with none each value, by one count or by its own.",
        example: r#"repeat(["a", "b"], [1, 3])"#,
        run: |call| {
            let axis = call.arg("axis")?;
            call.run_sized(Repeat { axis }, "input", &["repeats"])
        },
    },
    Builtin {
        signature: r#"pad(tensor, paddings, mode="CONSTANT", constant_values=0)"#,
        doc: "Adds `[before, after]` values to each axis: a constant, or a mirror image with `\"REFLECT\"` or `\"SYMMETRIC\"`.",
        example: "pad([1, 2, 3], [[0, 2]], constant_values=-1)",
        run: pad,
    },
    Builtin {
        signature: "reverse(tensor, axis)",
        doc: "Reverses the given axes.",
        example: "reverse([[1, 2], [3, 4]], [1])",
        run: |call| {
            let axes = call.arg("axis")?;
            call.run(Reverse(axes), &["tensor"])
        },
    },
    Builtin {
        signature: "roll(input, shift, axis)",
        doc: "Moves values towards the end of each given axis; those that fall off come in at its start.",
        example: "roll(range(5), 2, 0)",
        run: |call| {
            let axes = call.arg("axis")?;
            call.run_sized(Roll(axes), "input", &["shift"])
        },
    },
];

fn unstack(call: &mut Call) -> Result<Value> {
    let (value, axis): (Term, _) = (call.arg("value")?, call.arg("axis")?);
    let count = match call.arg("num")? {
        Some(count) => count,
        None => {
            let dims = value.operand().dense_dims()?.to_vec();
            dims[resolve_axis(axis, dims.len())?].ok_or_else(|| Error::not_known_yet("the size to unstack varies"))?
        }
    };
    Value::list(call.apply_multi(Split { axis, pieces: Pieces::Unstacked(count) }, &[value])?)
}

fn split(call: &mut Call) -> Result<Value> {
    let (value, sizes, axis) = (call.arg("value")?, call.sizes("num_or_size_splits")?, call.arg("axis")?);
    let pieces = if sizes.spec().shape.dims()?.is_empty() {
        let pieces = Pieces::Equal(call.positive("num_or_size_splits")?);
        call.apply_multi(Split { axis, pieces }, &[value])?
    } else {
        call.apply_multi(Split { axis, pieces: Pieces::Sized }, &[value, sizes])?
    };
    if let Some(num) = call.arg::<Option<usize>>("num")? {
        ensure!(num == pieces.len(), "`num` is {num}, but the split gives {}", plural(pieces.len(), "piece"); "leave `num` out");
    }
    Value::list(pieces)
}

fn pad(call: &mut Call) -> Result<Value> {
    let mode =
        call.choice("mode", &[("CONSTANT", Pad::Constant), ("REFLECT", Pad::Reflect), ("SYMMETRIC", Pad::Symmetric)])?;
    let [tensor, value] = match (mode, call.value("constant_values")) {
        // The default must serve strings and bools too.
        (Pad::Reflect | Pad::Symmetric, _) | (_, Value::Int(0)) => {
            let tensor: Term = call.arg("tensor")?;
            let zero = Dense::zeros(tensor.dtype(), &[]);
            [tensor, zero.into()]
        }
        _ => call.unified(["tensor", "constant_values"])?,
    };
    let paddings = call.sizes("paddings")?;
    Ok(call.apply(mode, &[tensor, paddings, value])?.into())
}
