//! Making, converting and rearranging sparse tensors.

use crate::error::{Result, bail};
use crate::interp::{Builtin, Call, Term, Value};
use crate::tensor::ops::axes;
use crate::tensor::ops::part::Part;
use crate::tensor::ops::sparse::build::{Build, Eye};
use crate::tensor::ops::sparse::convert::{FromDense, ToDense, ToIndicator};
use crate::tensor::ops::sparse::entries::{FillEmptyRows, Reorder, Retain, ValuesBeside, WithValues};
use crate::tensor::ops::sparse::join::{Concat, Slice, Split};
use crate::tensor::ops::sparse::shape::{ExpandDims, ResetShape, Reshape, Transpose};
use crate::tensor::{Dense, Kind};

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: r#"sparse.tensor(indices, values, dense_shape, duplicates="error")"#,
        doc: r#"A sparse tensor with a value at each index, in any order; `duplicates="sum"` adds up those at one index."#,
        example: "sparse.tensor([[0, 1], [2, 0]], [1.5, 2.5], [3, 4])",
        run: |call| {
            let op = Build { sum_duplicates: call.choice("duplicates", &[("error", false), ("sum", true)])? };
            let inputs = [call.sizes("indices")?, call.arg("values")?, call.sizes("dense_shape")?];
            Ok(call.apply(op, &inputs)?.into())
        },
    },
    Builtin {
        signature: "sparse.eye(num_rows, num_columns=none, dtype=float32)",
        doc: "A sparse matrix with ones on its diagonal.",
        example: "sparse.eye(2, 3)",
        run: |call| {
            let op = Eye(call.arg("dtype")?);
            call.run(op, &["num_rows", if call.has("num_columns") { "num_columns" } else { "num_rows" }])
        },
    },
    Builtin {
        signature: "sparse.from_dense(tensor)",
        doc: "A sparse tensor of the values that are not 0, false or the empty string.",
        example: "sparse.from_dense([[0, 7], [0, 0]])",
        run: |call| call.run(FromDense, &["tensor"]),
    },
    Builtin {
        signature: "sparse.to_dense(sp_input, default_value=none, validate_indices=true)",
        doc: "The dense tensor, with `default_value` or zero for each absent entry; indices are always valid.",
        example: "sparse.to_dense(sparse.eye(2), -1.0)",
        run: to_dense,
    },
    Builtin {
        signature: "sparse.to_indicator(sp_input, vocab_size)",
        doc: "For each row of ids, `vocab_size` flags that are true at those ids.",
        example: "sparse.to_indicator(sparse.from_dense([[1, 3], [2, 0]]), 4)",
        run: |call| call.run(ToIndicator, &["sp_input", "vocab_size"]),
    },
    Builtin {
        signature: "sparse.reorder(sp_input)",
        doc: "The same entries in row-major order; no other operation needs this first.",
        example: "sparse.reorder(sparse.tensor([[2], [0]], [1, 2], [3]))",
        run: |call| call.run(Reorder, &["sp_input"]),
    },
    Builtin {
        signature: "sparse.retain(sp_input, to_retain)",
        doc: "The entries whose flag is true; the flags are in the order of `.values`.",
        example: "sparse.retain(sparse.eye(2), [true, false])",
        run: |call| call.run(Retain, &["sp_input", "to_retain"]),
    },
    Builtin {
        signature: "sparse.map_values(op, ..args)",
        doc: "Calls `op` with the vector of values in place of each sparse argument, and puts its result at their indices.",
        example: "sparse.map_values(x => x + 10, sparse.eye(2))",
        run: map_values,
    },
    Builtin {
        signature: "sparse.fill_empty_rows(sp_input, default_value)",
        doc: "The tensor with `default_value` first in each empty row, and a flag for each row that was empty.",
        example: "sparse.fill_empty_rows(sparse.eye(3, 2), -1.0)",
        run: |call| {
            let inputs = call.unified(["sp_input", "default_value"])?;
            Value::tuple(call.apply_multi(FillEmptyRows, &inputs)?)
        },
    },
    Builtin {
        signature: "sparse.concat(axis, sp_inputs, expand_nonconcat_dims=false)",
        doc: "Joins sparse tensors along an axis; `expand_nonconcat_dims` gives the other axes their largest sizes.",
        example: "sparse.concat(1, [sparse.eye(2), sparse.eye(2)])",
        run: |call| {
            let axis = call
                .arg("axis")
                .map_err(|error| error.with_help("the axis comes first: `sparse.concat(0, [a, b])`"))?;
            let (op, inputs) =
                (Concat { axis, expand: call.arg("expand_nonconcat_dims")? }, call.unified_list("sp_inputs")?);
            Ok(call.apply(op, &inputs)?.into())
        },
    },
    Builtin {
        signature: "sparse.split(sp_input, num_split, axis)",
        doc: "A list of `num_split` pieces along an axis; if they can't be equal, the first ones are one longer.",
        example: "sparse.split(sparse.eye(3), 2, axis=0)",
        run: |call| {
            let (op, input) =
                (Split { count: call.positive("num_split")?, axis: call.arg("axis")? }, call.arg("sp_input")?);
            Value::list(call.apply_multi(op, &[input])?)
        },
    },
    Builtin {
        signature: "sparse.slice(sp_input, start, size)",
        doc: "The block that begins at `start` and has shape `size`, or as much of it as there is.",
        example: "sparse.slice(sparse.eye(4), [1, 0], [2, 9])",
        run: |call| call.run_sized(Slice, "sp_input", &["start", "size"]),
    },
    Builtin {
        signature: "sparse.reshape(sp_input, shape)",
        doc: "The same values in another shape, in which one size may be -1.",
        example: "sparse.reshape(sparse.eye(2), [-1])",
        run: |call| call.run_sized(Reshape, "sp_input", &["shape"]),
    },
    Builtin {
        signature: "sparse.transpose(sp_input, perm=none)",
        doc: "Puts the axes in the order `perm`, by default reversed.",
        example: "sparse.transpose(sparse.eye(2, 3))",
        run: |call| {
            let op = Transpose(axes::Transpose(call.arg("perm")?));
            call.run(op, &["sp_input"])
        },
    },
    Builtin {
        signature: "sparse.expand_dims(sp_input, axis=none)",
        doc: "Inserts an axis of size 1, by default as the last.",
        example: "sparse.expand_dims(sparse.eye(2), 0)",
        run: |call| {
            let axis = call.arg::<Option<i64>>("axis")?.unwrap_or(-1);
            call.run(ExpandDims { axis }, &["sp_input"])
        },
    },
    Builtin {
        signature: "sparse.reset_shape(sp_input, new_shape=none)",
        doc: "The same entries in a larger shape, or by default in the smallest that holds them.",
        example: "sparse.reset_shape(sparse.eye(2), [4, 4])",
        run: |call| call.run_sized(ResetShape, "sp_input", if call.has("new_shape") { &["new_shape"] } else { &[] }),
    },
];

fn to_dense(call: &mut Call) -> Result<Value> {
    call.arg::<bool>("validate_indices")?;
    let inputs = if call.has("default_value") {
        call.unified(["sp_input", "default_value"])?
    } else {
        let input: Term = call.arg("sp_input")?;
        let zero = Dense::zeros(input.dtype(), &[]);
        [input, zero.into()]
    };
    Ok(call.apply(ToDense, &inputs)?.into())
}

fn map_values(call: &mut Call) -> Result<Value> {
    let (function, mut arguments) = (call.value("op"), call.arg::<Vec<Value>>("args")?);
    if matches!(function, Value::Unknown) || arguments.iter().any(|argument| matches!(argument, Value::Unknown)) {
        return Ok(Value::Unknown);
    }
    if !function.is_function() {
        let error = function.mismatch("a function").with_help("it comes first: `sparse.map_values(x => x + 1, st)`");
        return Err(call.blame("op", error));
    }
    let mut model: Option<Term> = None;
    for argument in &mut arguments {
        if let Value::Tensor(term) = argument
            && term.spec().kind == Kind::Sparse
        {
            *term = match &model {
                Some(model) => call.apply(ValuesBeside, &[model.clone(), term.clone()])?,
                None => call.apply(Part::Values, std::slice::from_ref(model.insert(term.clone())))?,
            };
        }
    }
    let Some(model) = model else {
        bail!("`sparse.map_values` was given no sparse tensor"; "pass one after the function, or call the function itself");
    };
    let values = call.call(&function, arguments)?;
    let values = call.term(&values).map_err(|error| call.blame("op", error))?;
    Ok(call.apply(WithValues, &[model, values])?.into())
}
