//! Reductions, running totals and counts.

use crate::error::{Result, bail, ensure};
use crate::interp::{Builtin, Call, Term, Value};
use crate::tensor::ops::binary::Binary;
use crate::tensor::ops::bincount::Bincount;
use crate::tensor::ops::choose::Choose;
use crate::tensor::ops::compare::Compare;
use crate::tensor::ops::reduce::{Reduce, Reduction};
use crate::tensor::ops::running::Running;
use crate::tensor::ops::unary::Unary;
use crate::tensor::{DType, Dense};

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "reduce_sum(input_tensor, axis=none, keepdims=false)",
        doc: "The sum over `axis`, by default all axes.",
        example: "reduce_sum([[1, 2], [3, 4]], axis=1)",
        run: |call| reduce(call, Reduction::Sum),
    },
    Builtin {
        signature: "reduce_mean(input_tensor, axis=none, keepdims=false)",
        doc: "The mean over `axis`, by default all axes; of integers it is a float, as with `/`.",
        example: "reduce_mean([[1.0, 2.0], [3.0, 4.0]], axis=0)",
        run: |call| reduce(call, Reduction::Mean),
    },
    Builtin {
        signature: "reduce_max(input_tensor, axis=none, keepdims=false)",
        doc: "The greatest value over `axis`, by default all axes, or NaN if there is one.",
        example: "reduce_max([3, 9, 4])",
        run: |call| reduce(call, Reduction::Max),
    },
    Builtin {
        signature: "reduce_min(input_tensor, axis=none, keepdims=false)",
        doc: "The least value over `axis`, by default all axes, or NaN if there is one.",
        example: "reduce_min([3, 9, 4])",
        run: |call| reduce(call, Reduction::Min),
    },
    Builtin {
        signature: "reduce_prod(input_tensor, axis=none, keepdims=false)",
        doc: "The product over `axis`, by default all axes.",
        example: "reduce_prod([2, 3, 4])",
        run: |call| reduce(call, Reduction::Product),
    },
    Builtin {
        signature: "reduce_any(input_tensor, axis=none, keepdims=false)",
        doc: "Whether any bool is true over `axis`, by default all axes.",
        example: "reduce_any([false, true])",
        run: |call| reduce(call, Reduction::Any),
    },
    Builtin {
        signature: "reduce_all(input_tensor, axis=none, keepdims=false)",
        doc: "Whether every bool is true over `axis`, by default all axes.",
        example: "reduce_all([false, true])",
        run: |call| reduce(call, Reduction::All),
    },
    Builtin {
        signature: "reduce_variance(input_tensor, axis=none, keepdims=false)",
        doc: "The population variance over `axis`, by default all axes.",
        example: "reduce_variance([1.0, 2.0, 4.0])",
        run: |call| reduce(call, Reduction::Variance),
    },
    Builtin {
        signature: "reduce_std(input_tensor, axis=none, keepdims=false)",
        doc: "The population standard deviation over `axis`, by default all axes.",
        example: "reduce_std([1.0, 2.0, 4.0])",
        run: |call| reduce(call, Reduction::Std),
    },
    Builtin {
        signature: "count_nonzero(input, axis=none, keepdims=none, dtype=int64)",
        doc: "How many values are not 0, false or the empty string over `axis`, by default all axes.",
        example: "count_nonzero([0, 7, 0, 2])",
        run: count_nonzero,
    },
    Builtin {
        signature: "cumsum(x, axis=0, exclusive=false, reverse=false)",
        doc: "Running totals along an axis; `exclusive` leaves each value out of its own total.",
        example: "cumsum([1, 2, 3], exclusive=true)",
        run: |call| running(call, false),
    },
    Builtin {
        signature: "cumprod(x, axis=0, exclusive=false, reverse=false)",
        doc: "Running products along an axis.",
        example: "cumprod([1, 2, 3])",
        run: |call| running(call, true),
    },
    Builtin {
        signature: "bincount(arr, weights=none, minlength=none, maxlength=none, dtype=int64, axis=none, binary_output=false)",
        doc: "How often each integer from 0 occurs, or the sum of its `weights`; with `axis=-1`, for each row.",
        example: "bincount([1, 4, 1, 0], minlength=6)",
        run: bincount,
    },
    Builtin {
        signature: "reduce_logsumexp(input_tensor, axis=none, keepdims=false)",
        doc: "`log(reduce_sum(exp(x)))` over `axis`, by default all axes, without overflow.",
        example: "reduce_logsumexp([1000.0, 1000.0])",
        run: |call| {
            let (x, sum) = (call.arg("input_tensor")?, over_axes(call, Reduction::Sum)?);
            Ok(log_sum_exp(call, x, sum)?.into())
        },
    },
    Builtin {
        signature: "log_softmax(logits, axis=none)",
        doc: "`log(softmax(logits))` along `axis`, by default the last, without underflow.",
        example: "log_softmax([1.0, 2.0])",
        run: |call| {
            let (logits, axis): (Term, _) = (call.arg("logits")?, call.arg::<Option<i64>>("axis")?.unwrap_or(-1));
            let total = log_sum_exp(
                call,
                logits.clone(),
                Reduce { reduction: Reduction::Sum, axes: Some(vec![axis]), keepdims: true },
            )?;
            Ok(call.apply(Binary::Subtract, &[logits, total])?.into())
        },
    },
    Builtin {
        signature: "reduce_euclidean_norm(input_tensor, axis=none, keepdims=false)",
        doc: "The root of the sum of squares over `axis`, by default all axes.",
        example: "reduce_euclidean_norm([3.0, 4.0])",
        run: |call| {
            let (x, sum) = (call.arg("input_tensor")?, over_axes(call, Reduction::Sum)?);
            let squares = call.apply(Unary::Square, &[x])?;
            let total = call.apply(sum, &[squares])?;
            Ok(call.apply(Unary::Sqrt, &[total])?.into())
        },
    },
];

fn over_axes(call: &mut Call, reduction: Reduction) -> Result<Reduce> {
    let keepdims = call.arg::<Option<bool>>("keepdims")?.unwrap_or(false);
    Ok(Reduce { reduction, axes: call.arg("axis")?, keepdims })
}

fn reduce(call: &mut Call, reduction: Reduction) -> Result<Value> {
    let op = over_axes(call, reduction)?;
    call.run(op, &["input_tensor"])
}

fn count_nonzero(call: &mut Call) -> Result<Value> {
    let (input, dtype): (Term, DType) = (call.arg("input")?, call.arg("dtype")?);
    ensure!(dtype.is_number(), "counts can't be {dtype}"; "use a `dtype` of numbers");
    let (sum, zero) = (over_axes(call, Reduction::Sum)?, Dense::zeros(input.dtype(), &[]));
    let flags = call.apply(Compare::NotEqual, &[input, zero.into()])?;
    let ones = call.convert(&flags, DType::Int64)?;
    let counts = call.apply(sum, &[ones])?;
    Ok(call.convert(&counts.with_untyped(true), dtype)?.into())
}

fn bincount(call: &mut Call) -> Result<Value> {
    let by_row = match call.arg::<Option<i64>>("axis")? {
        None | Some(0) => false,
        Some(-1) => true,
        Some(axis) => bail!("`bincount` can't count along axis {axis}"; "use -1 to count each row, or leave it out"),
    };
    let mut inputs: Vec<Term> = vec![call.arg("arr")?];
    for (name, default) in [("minlength", 0), ("maxlength", i64::MAX)] {
        inputs.push(call.arg::<Option<Term>>(name)?.unwrap_or_else(|| Dense::scalar(default).into()));
    }
    inputs.extend(call.arg::<Option<Term>>("weights")?);
    let op = Bincount { dtype: call.arg("dtype")?, by_row, binary: call.arg("binary_output")? };
    Ok(call.apply(op, &inputs)?.into())
}

fn running(call: &mut Call, multiplies: bool) -> Result<Value> {
    let op = Running {
        multiplies,
        axis: call.arg("axis")?,
        exclusive: call.arg("exclusive")?,
        reverse: call.arg("reverse")?,
    };
    call.run(op, &["x"])
}

fn log_sum_exp(call: &mut Call, x: Term, sum: Reduce) -> Result<Term> {
    x.operand().require("x", "floats", DType::is_float)?;
    let mut shift = |keepdims| {
        let greatest = call
            .apply(Reduce { reduction: Reduction::Max, axes: sum.axes.clone(), keepdims }, std::slice::from_ref(&x))?;
        let is_finite = call.apply(Unary::IsFinite, std::slice::from_ref(&greatest))?;
        call.apply(Choose, &[is_finite, greatest, Dense::zeros(x.dtype(), &[]).into()])
    };
    let (before, after) = (shift(true)?, shift(sum.keepdims)?);
    let shifted = call.apply(Binary::Subtract, &[x, before])?;
    let weights = call.apply(Unary::Exp, &[shifted])?;
    let total = call.apply(sum, &[weights])?;
    let logarithm = call.apply(Unary::Log, &[total])?;
    call.apply(Binary::Add, &[logarithm, after])
}
