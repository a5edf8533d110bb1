//! Making tensors.

use crate::error::{Result, ensure, fault};
use crate::interp::{Builtin, Call, Term, Value};
use crate::tensor::ops::make::{Eye, Fill, FillLike, OneHot};
use crate::tensor::ops::range::{Linspace, Range};
use crate::tensor::ops::raw::DecodeRaw;
use crate::tensor::ops::shape::Reshape;
use crate::tensor::{DType, Dense, Kind};

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "constant(value, dtype=none, shape=none)",
        doc: "A tensor from numbers, strings or lists of them; with a `shape`, they are laid out in it or one fills it.",
        example: "constant([1, 2, 3, 4], float32, shape=[2, 2])",
        run: constant,
    },
    Builtin {
        signature: "zeros(shape, dtype=float32)",
        doc: "A tensor of zeros, `false`s or empty strings.",
        example: "zeros([2, 3])",
        run: |call| filled(call, zero),
    },
    Builtin {
        signature: "ones(shape, dtype=float32)",
        doc: "A tensor of ones.",
        example: "ones([2], int64)",
        run: |call| filled(call, one),
    },
    Builtin {
        signature: "fill(dims, value)",
        doc: "A tensor of shape `dims` that holds one value everywhere.",
        example: r#"fill([2, 2], "pad")"#,
        run: |call| {
            let inputs = [call.sizes("dims")?, call.arg("value")?];
            Ok(call.apply(Fill, &inputs)?.into())
        },
    },
    Builtin {
        signature: "zeros_like(input, dtype=none)",
        doc: "Zeros in the shape of `input`, and by default in its dtype.",
        example: "zeros_like([[1, 2, 3]])",
        run: |call| filled_like(call, zero),
    },
    Builtin {
        signature: "ones_like(input, dtype=none)",
        doc: "Ones in the shape of `input`, and by default in its dtype.",
        example: r#"ones_like(["a", "b"], float32)"#,
        run: |call| filled_like(call, one),
    },
    Builtin {
        signature: "range(start, limit=none, delta=1, dtype=none)",
        doc: "The numbers from `start` up to but not including `limit`, `delta` apart; `range(n)` counts from 0.",
        example: "range(3, 11, 2)",
        run: range,
    },
    Builtin {
        signature: "linspace(start, stop, num, axis=0)",
        doc: "`num` evenly spaced numbers from `start` to `stop`, both included.",
        example: "linspace(0.0, 1.0, 5)",
        run: |call| {
            let [start, stop] = call.unified(["start", "stop"])?;
            let (num, axis) = (call.arg("num")?, call.arg("axis")?);
            Ok(call.apply(Linspace { axis }, &[start, stop, num])?.into())
        },
    },
    Builtin {
        signature: "eye(num_rows, num_columns=none, batch_shape=none, dtype=float32)",
        doc: "An identity matrix, or a batch of them.",
        example: "eye(3)",
        run: |call| {
            let (rows, dtype): (Term, _) = (call.arg("num_rows")?, call.arg("dtype")?);
            let columns = call.arg::<Option<Term>>("num_columns")?.unwrap_or_else(|| rows.clone());
            let batch = if call.has("batch_shape") { call.sizes("batch_shape")? } else { Dense::sizes([]).into() };
            Ok(call.apply(Eye(dtype), &[rows, columns, batch])?.into())
        },
    },
    Builtin {
        signature: "identity(input)",
        doc: "The same tensor, or tuple or record of them.",
        example: "from_range(3) |> map(identity)",
        run: |call| match call.value("input") {
            nested @ (Value::Tuple(_) | Value::Record(_)) => Ok(nested),
            _ => Ok(call.arg::<Term>("input")?.into()),
        },
    },
    Builtin {
        signature: "one_hot(indices, depth, on_value=none, off_value=none, axis=none, dtype=none)",
        doc: "For each index, `depth` values that are 1 at the index and 0 elsewhere; all 0 if it is out of range.",
        example: "one_hot([2, 0], 3)",
        run: one_hot,
    },
    Builtin {
        signature: "io.decode_raw(input_bytes, out_type, little_endian=true, fixed_length=none)",
        doc: "Reads the bytes of each string as a vector of numbers, first cut or padded to any `fixed_length`.",
        example: r#"io.decode_raw("\x01\x00\x02\x00", int16)"#,
        run: |call| {
            let op = DecodeRaw { dtype: call.arg("out_type")?, little_endian: call.arg("little_endian")? };
            call.run(op, if call.has("fixed_length") { &["input_bytes", "fixed_length"] } else { &["input_bytes"] })
        },
    },
];

fn constant(call: &mut Call) -> Result<Value> {
    let value = call.untyped("value")?;
    if let (Kind::Ragged(_), Value::List(_)) = (value.spec().kind, call.value("value")) {
        return Err(call.blame("value", fault!("the rows of this list differ in length"; "use `ragged.constant`")));
    }
    let value = constant_in_dtype(call, &value, "value")?;
    if !call.has("shape") {
        return Ok(value.into());
    }
    let shape = call.sizes("shape")?;
    shape.operand().sizes("shape")?;
    if value.spec().shape.size() != Some(1) {
        return Ok(call.apply(Reshape, &[value, shape])?.into());
    }
    let scalar = call.apply(Reshape, &[value, Dense::sizes([]).into()])?;
    Ok(call.apply(Fill, &[shape, scalar])?.into())
}

/// `value`, which is the argument `name`, in the call's `dtype`.
pub fn constant_in_dtype(call: &mut Call, value: &Term, name: &str) -> Result<Term> {
    let dtype = call.arg::<Option<DType>>("dtype")?.unwrap_or(value.settled_dtype());
    ensure!(
        value.is_untyped() || [dtype, DType::Bool, DType::String, DType::Bytes].contains(&value.dtype()),
        "`{name}` is already {}, not {dtype}", value.spec();
        "convert it with `cast`"
    );
    call.convert(value, dtype)
}

fn zero(dtype: DType) -> Result<Dense> {
    Ok(Dense::zeros(dtype, &[]))
}

fn one(dtype: DType) -> Result<Dense> {
    ensure!(
        dtype.is_number_or_bool(), "no {dtype} stands for one";
        "use a numeric dtype, or `fill` with a {dtype}"
    );
    Ok(Dense::bool(true).cast(dtype))
}

fn filled(call: &mut Call, scalar: fn(DType) -> Result<Dense>) -> Result<Value> {
    let inputs = [call.sizes("shape")?, scalar(call.arg("dtype")?)?.into()];
    Ok(call.apply(Fill, &inputs)?.into())
}

fn filled_like(call: &mut Call, scalar: fn(DType) -> Result<Dense>) -> Result<Value> {
    let input: Term = call.arg("input")?;
    let value = scalar(call.arg::<Option<DType>>("dtype")?.unwrap_or(input.dtype()))?;
    Ok(call.apply(FillLike(value), &[input])?.into())
}

fn range(call: &mut Call) -> Result<Value> {
    let inputs = range_arguments(call, ["start", "limit", "delta"])?;
    Ok(call.apply(Range, &inputs)?.into())
}

/// The named arguments in the dtype of the range. With no limit, the start is the limit of a range from 0.
pub fn range_arguments(call: &mut Call, [start, limit, delta]: [&str; 3]) -> Result<[Term; 3]> {
    let (first, delta) = (call.untyped(start)?, call.untyped(delta)?);
    let mut inputs = match call.has(limit) {
        true => [first, call.untyped(limit)?, delta],
        false => [call.untyped_term(&Value::Int(0))?, first, delta],
    };
    let dtype = call.arg("dtype")?;
    settle_all(call, &mut inputs, dtype)?;
    Ok(inputs)
}

fn one_hot(call: &mut Call) -> Result<Value> {
    let names = ["on_value", "off_value"];
    let has = names.map(|name| call.has(name));
    let mut given = names
        .iter()
        .zip(has)
        .filter(|(_, has)| *has)
        .map(|(name, _)| call.untyped(name))
        .collect::<Result<Vec<_>>>()?;
    let wanted: Option<DType> = call.arg("dtype")?;
    settle_all(call, &mut given, wanted)?;
    let dtype = given.first().map(Term::dtype).or(wanted).unwrap_or(DType::Float32);
    ensure!(
        !dtype.is_string() || given.len() == 2, "strings have no default on and off values";
        "pass both `on_value` and `off_value`"
    );
    let on = if has[0] { given.remove(0) } else { one(dtype)?.into() };
    let off = if has[1] { given.remove(0) } else { zero(dtype)?.into() };
    let inputs = [call.arg("indices")?, call.arg("depth")?, on, off];
    let axis = call.arg::<Option<i64>>("axis")?.unwrap_or(-1);
    Ok(call.apply(OneHot { axis }, &inputs)?.into())
}

/// Gives the terms `dtype`, or with none, the one that they promote to.
fn settle_all(call: &mut Call, terms: &mut [Term], dtype: Option<DType>) -> Result<()> {
    let Some(dtype) = dtype else { return call.unify(terms) };
    for term in terms {
        *term = call.convert(term, dtype)?;
    }
    Ok(())
}
