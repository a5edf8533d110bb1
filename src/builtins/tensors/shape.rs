//! Reading and changing shapes.

use crate::error::{Error, Result, ensure, fault};
use crate::interp::{Builtin, Call, FromValue, Term, Value};
use crate::plan::ItemSpec;
use crate::tensor::ops::axes::{BroadcastTo, EnsureShape, ExpandDims, Squeeze, Transpose};
use crate::tensor::ops::cast::Convert;
use crate::tensor::ops::shape::{Measure, Reshape};
use crate::tensor::{DType, Shape};

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "shape(input, out_type=int64)",
        doc: "The size of each axis, as a vector.",
        example: "shape(zeros([2, 3]))",
        run: |call| measured_as(call, Measure::Shape),
    },
    Builtin {
        signature: "size(input, out_type=int64)",
        doc: "The number of values.",
        example: "size(zeros([2, 3]))",
        run: |call| measured_as(call, Measure::Size),
    },
    Builtin {
        signature: "rank(input)",
        doc: "The number of axes.",
        example: "rank(zeros([2, 3]))",
        run: |call| Ok(measured(call, Measure::Rank, "input")?.into()),
    },
    Builtin {
        signature: "len(x)",
        doc: "The size of a tensor's first axis, the rows of a record of vectors, or the items of a list, a tuple, another record or a dataset of known size.",
        example: "len(zeros([2, 3]))",
        run: |call| match call.value("x") {
            Value::Dataset(dataset) if let Some(size) = dataset.size.exact() => Ok(Value::count(size)),
            Value::Dataset(_) if call.is_abstract() => Err(Error::not_known_yet("it measures a dataset")),
            Value::Dataset(dataset) => {
                let error = fault!("this dataset has no length: {}", dataset.size; "use `count` to run through it");
                Err(call.blame("x", error))
            }
            source if let Some(length) = source.host_length() => Ok(Value::count(length)),
            record if record.goes_by_rows()? => Ok(call.row_count(&record)?.into()),
            value => match value.items() {
                Some(items) => Ok(Value::count(items.len())),
                None => Ok(measured(call, Measure::Len, "x")?.into()),
            },
        },
    },
    Builtin {
        signature: "reshape(tensor, shape)",
        doc: "The same values in another shape, where one size may be -1 for whatever fits.",
        example: "reshape(range(6), [2, -1])",
        run: |call| call.run_sized(Reshape, "tensor", &["shape"]),
    },
    Builtin {
        signature: "squeeze(input, axis=none)",
        doc: "Drops the given axes of size 1, or all of them.",
        example: "squeeze([[1, 2, 3]])",
        run: |call| {
            let axes = call.arg::<Option<_>>("axis")?.unwrap_or_default();
            call.run(Squeeze(axes), &["input"])
        },
    },
    Builtin {
        signature: "expand_dims(input, axis)",
        doc: "Inserts an axis of size 1.",
        example: "expand_dims([1, 2, 3], -1)",
        run: |call| {
            let [axis] = call.arg::<Vec<i64>>("axis")?[..] else {
                return Err(call.blame("axis", call.value("axis").mismatch("one axis")));
            };
            call.run(ExpandDims { axis }, &["input"])
        },
    },
    Builtin {
        signature: "transpose(a, perm=none, conjugate=false)",
        doc: "Puts the axes in the order `perm`, by default reversed; no dtype is complex, so `conjugate` does nothing.",
        example: "transpose([[1, 2, 3], [4, 5, 6]])",
        run: |call| {
            call.arg::<bool>("conjugate")?;
            let perm = call.arg("perm")?;
            call.run(Transpose(perm), &["a"])
        },
    },
    Builtin {
        signature: "broadcast_to(input, shape)",
        doc: "Repeats a tensor along new first axes and along those of size 1.",
        example: "broadcast_to([1, 2, 3], [2, 3])",
        run: |call| call.run_sized(BroadcastTo, "input", &["shape"]),
    },
    Builtin {
        signature: "ensure_shape(x, shape)",
        doc: "`x`, checked against sizes (`none` for any) or a spec, which later stages may then rely on.",
        example: "from_range(3) |> map(i => ensure_shape(range(i, i + 2), [2]))",
        run: ensure_shape,
    },
];

fn measured(call: &mut Call, measure: Measure, name: &str) -> Result<Term> {
    let input = call.untyped(name)?;
    call.measure(measure, &input)
}

fn measured_as(call: &mut Call, measure: Measure) -> Result<Value> {
    let answer = measured(call, measure, "input")?;
    in_out_type(call, answer)
}

/// Sizes in the call's `out_type`.
pub fn in_out_type(call: &mut Call, answer: Term) -> Result<Value> {
    let dtype = call.arg::<Option<DType>>("out_type")?.unwrap_or(DType::Int64);
    ensure!(dtype.is_integer(), "`out_type` is {dtype}"; "use an integer dtype, and `cast` the result");
    Ok(if dtype == DType::Int64 { answer } else { call.apply(Convert::Settle(dtype), &[answer])? }.into())
}

fn ensure_shape(call: &mut Call) -> Result<Value> {
    let x: Term = call.arg("x")?;
    let shape = match call.value("shape") {
        Value::None => Shape::ANY_RANK,
        Value::Spec(ref spec) if let ItemSpec::Tensor(spec) = &**spec => {
            let found = x.spec();
            ensure!((found.kind, found.dtype) == (spec.kind, spec.dtype), "expected {spec}, found {found}"; "pass a list of sizes to check the shape alone");
            spec.shape.clone()
        }
        value => {
            let sizes = match value {
                Value::List(items) | Value::Tuple(items) => Ok(items.to_vec()),
                _ => Vec::<i64>::from_value(&value, call).map(|sizes| sizes.into_iter().map(Value::Int).collect()),
            };
            let shape =
                sizes.and_then(|sizes| sizes.iter().map(|size| Option::<usize>::from_value(size, call)).collect());
            shape.map_err(|error| call.blame("shape", error))?
        }
    };
    Ok(call.asserting(|machine| machine.apply(EnsureShape(shape), &[x]))?.into())
}
