//! Selecting parts of tensors, and writing into them.

use crate::error::{Result, ensure};
use crate::interp::{Builtin, Call, Value};
use crate::tensor::ops::gather::Gather;
use crate::tensor::ops::mask::{BooleanMask, SequenceMask};
use crate::tensor::ops::scatter::{GatherNd, ScatterNd, ScatterUpdate};
use crate::tensor::ops::shape::Measure;
use crate::tensor::ops::slice::{SetSlice, Slice};

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "slice(input_, begin, size)",
        doc: "The block that starts at `begin` and has shape `size`, where -1 takes the rest of an axis.",
        example: "slice([[1, 2, 3], [4, 5, 6]], [0, 1], [-1, 2])",
        run: |call| call.run_sized(Slice, "input_", &["begin", "size"]),
    },
    Builtin {
        signature: "set_slice(tensor, begin, values, size=none)",
        doc: "A copy of `tensor` with `values` in the block at `begin`; they are broadcast if the block has a `size`, as in `slice`.",
        example: "set_slice(zeros([3, 3]), [1, 0], 7, size=[2, -1])",
        run: set_slice,
    },
    Builtin {
        signature: "gather(params, indices, validate_indices=none, axis=none, batch_dims=0)",
        doc: "The slices at `indices` along an axis, by default the first after `batch_dims`; indices are always checked.",
        example: r#"gather(["a", "b", "c"], [2, 0, 2])"#,
        run: gather,
    },
    Builtin {
        signature: "gather_nd(params, indices, batch_dims=0)",
        doc: "The values or slices at coordinates, which lie along the last axis of `indices`.",
        example: "gather_nd([[1, 2], [3, 4]], [[0, 1], [1, 0]])",
        run: |call| {
            let batch_dims = call.arg("batch_dims")?;
            call.run(GatherNd { batch_dims }, &["params", "indices"])
        },
    },
    Builtin {
        signature: "boolean_mask(tensor, mask, axis=none)",
        doc: "The slices where `mask` is true; the axes that it covers, from `axis` on, become one.",
        example: "boolean_mask([1, 2, 3], [true, false, true])",
        run: |call| {
            let axis = call.arg::<Option<i64>>("axis")?.unwrap_or(0);
            call.run(BooleanMask { axis }, &["tensor", "mask"])
        },
    },
    Builtin {
        signature: "sequence_mask(lengths, maxlen=none, dtype=bool)",
        doc: "For each length, `maxlen` flags of which that many come first and are true.",
        example: "sequence_mask([1, 3, 2], 4)",
        run: |call| {
            let op = SequenceMask(call.arg("dtype")?);
            call.run(op, if call.has("maxlen") { &["lengths", "maxlen"] } else { &["lengths"] })
        },
    },
    Builtin {
        signature: "scatter_nd(indices, updates, shape)",
        doc: "Zeros of the given shape, with `updates` added at the coordinates in `indices`.",
        example: "scatter_nd([[4], [1]], [10, 20], [6])",
        run: |call| {
            let inputs = [call.arg("indices")?, call.arg("updates")?, call.sizes("shape")?];
            Ok(call.apply(ScatterNd, &inputs)?.into())
        },
    },
    Builtin {
        signature: "tensor_scatter_nd_update(tensor, indices, updates)",
        doc: "A copy of `tensor` with `updates` at the coordinates in `indices`; the last update of a place wins.",
        example: "tensor_scatter_nd_update([1, 2, 3], [[0]], [9])",
        run: |call| {
            let ([tensor, updates], indices) = (call.unified(["tensor", "updates"])?, call.arg("indices")?);
            Ok(call.apply(ScatterUpdate, &[tensor, indices, updates])?.into())
        },
    },
];

fn set_slice(call: &mut Call) -> Result<Value> {
    let [tensor, values] = call.unified(["tensor", "values"])?;
    let size = if call.has("size") {
        call.sizes("size")?
    } else {
        let is_block = values.spec().shape.dims()?.len() == tensor.spec().shape.dims()?.len();
        ensure!(is_block, "{} is no block of {}", values.spec(), tensor.spec(); "give it as many axes, or say how far it reaches with `size=`");
        call.measure(Measure::Shape, &values)?
    };
    let begin = call.sizes("begin")?;
    Ok(call.apply(SetSlice, &[tensor, begin, size, values])?.into())
}

fn gather(call: &mut Call) -> Result<Value> {
    let misplaced_axis = "the third argument is not the axis, so name that: `axis=1`";
    call.arg::<Option<bool>>("validate_indices").map_err(|error| error.with_help(misplaced_axis))?;
    let batch_dims = call.arg("batch_dims")?;
    let axis = call.arg::<Option<i64>>("axis")?.unwrap_or(batch_dims);
    call.run(Gather { axis, batch_dims, negative_from_end: false }, &["params", "indices"])
}
