//! Arithmetic on several tensors, and normalising along an axis.

use crate::error::{Result, bail, ensure};
use crate::interp::{Builtin, Call, Term, Value};
use crate::tensor::ops::binary::{Binary, Wrapping};
use crate::tensor::ops::choose::{Choose, Nonzero};
use crate::tensor::ops::matmul::MatMul;
use crate::tensor::ops::reduce::{Reduce, Reduction};
use crate::tensor::ops::sparse::matmul::SparseMatMul;
use crate::tensor::ops::unary::Unary;
use crate::tensor::{DType, Kind};

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "pow(x, y)",
        doc: "Raises `x` to the power `y`, as `x ** y` does.",
        example: "pow([2, 3], 2)",
        run: |call| binary(call, Binary::Power),
    },
    Builtin {
        signature: "maximum(x, y)",
        doc: "The greater of each pair of values, or NaN if either is.",
        example: "maximum([-1, 5], 0)",
        run: |call| binary(call, Binary::Maximum),
    },
    Builtin {
        signature: "minimum(x, y)",
        doc: "The lesser of each pair of values, or NaN if either is.",
        example: "minimum([-1, 5], 0)",
        run: |call| binary(call, Binary::Minimum),
    },
    Builtin {
        signature: "divide_no_nan(x, y)",
        doc: "`x / y`, but 0 where `y` is 0.",
        example: "divide_no_nan([3.0, 1.0], [2.0, 0.0])",
        run: |call| binary(call, Binary::DivideNoNan),
    },
    Builtin {
        signature: "wrapping_add(x, y)",
        doc: "`x + y` on integers, keeping the low bits of a result that doesn't fit: for hashes.",
        example: "wrapping_add(constant(200, uint8), 100)",
        run: |call| call.run_combined(Wrapping(Binary::Add), ["x", "y"], false),
    },
    Builtin {
        signature: "wrapping_subtract(x, y)",
        doc: "`x - y` on integers, keeping the low bits of a result that doesn't fit: for hashes.",
        example: "wrapping_subtract(constant(50, uint8), 100)",
        run: |call| call.run_combined(Wrapping(Binary::Subtract), ["x", "y"], false),
    },
    Builtin {
        signature: "wrapping_multiply(x, y)",
        doc: "`x * y` on integers, keeping the low bits of a result that doesn't fit: for hashes.",
        example: "wrapping_multiply(constant(3, uint8), 100)",
        run: |call| call.run_combined(Wrapping(Binary::Multiply), ["x", "y"], false),
    },
    Builtin {
        signature: "clip_by_value(t, clip_value_min, clip_value_max)",
        doc: "Moves each value that is outside the bounds to the nearer one.",
        example: "clip_by_value([-0.5, 0.25, 7.0], 0.0, 1.0)",
        run: clip_by_value,
    },
    Builtin {
        signature: "where(condition, x=none, y=none)",
        doc: "`x` where `condition` is true and `y` elsewhere; with neither, the coordinates of the true values.",
        example: "where([true, false], [1, 2], -1)",
        run: |call| match (call.has("x"), call.has("y")) {
            (false, false) => call.run(Nonzero, &["condition"]),
            _ if call.is_written("x") && call.is_written("y") => {
                let (condition, [x, y]) = (call.arg("condition")?, call.unified(["x", "y"])?);
                Ok(call.apply(Choose, &[condition, x, y])?.into())
            }
            _ => bail!("`where` needs both `x` and `y`, or neither"; "write `where(condition, x, y)`"),
        },
    },
    Builtin {
        signature: "matmul(a, b, transpose_a=false, transpose_b=false, adjoint_a=false, adjoint_b=false)",
        doc: "The matrix product over the last two axes, as `a @ b` gives; the other axes broadcast.",
        example: "matmul([[1, 2]], [[3, 4]], transpose_b=true)",
        run: |call| {
            let transpose_a = is_transposed(call, "transpose_a", "adjoint_a")?;
            let transpose_b = is_transposed(call, "transpose_b", "adjoint_b")?;
            let inputs = call.unified(["a", "b"])?;
            let (op, is_sparse) =
                (MatMul { transpose_a, transpose_b }, |input: &Term| input.spec().kind == Kind::Sparse);
            Ok(if inputs.iter().any(is_sparse) {
                call.apply(SparseMatMul(op), &inputs)
            } else {
                call.apply(op, &inputs)
            }?
            .into())
        },
    },
    Builtin {
        signature: "softmax(logits, axis=none)",
        doc: "Turns scores into probabilities that sum to 1 along `axis`, by default the last.",
        example: "softmax([1.0, 2.0, 3.0])",
        run: |call| in_full_precision(call, "logits", softmax),
    },
    Builtin {
        signature: "l2_normalize(x, axis=none, epsilon=1e-12)",
        doc: "Divides by the Euclidean length over `axis`, by default all axes, or by `sqrt(epsilon)` if that is more.",
        example: "l2_normalize([3.0, 4.0])",
        run: |call| in_full_precision(call, "x", l2_normalize),
    },
];

fn binary(call: &mut Call, op: Binary) -> Result<Value> {
    call.run_combined(op, ["x", "y"], op == Binary::DivideNoNan)
}

fn clip_by_value(call: &mut Call) -> Result<Value> {
    let [values, least, most] = call.unified(["t", "clip_value_min", "clip_value_max"])?;
    let before = values.spec();
    values.operand().require("t", "numbers", DType::is_number)?;
    let capped = call.apply(Binary::Minimum, &[values, most])?;
    let clipped = call.apply(Binary::Maximum, &[capped, least])?;
    ensure!(
        clipped.spec().shape.agrees_with(&before.shape),
        "the bounds would broadcast {before} to {}", clipped.spec();
        "give bounds that broadcast to the shape of `t`"
    );
    Ok(clipped.into())
}

/// The adjoint of a real matrix is its transpose.
fn is_transposed(call: &mut Call, transpose: &str, adjoint: &str) -> Result<bool> {
    let flags: [bool; 2] = [call.arg(transpose)?, call.arg(adjoint)?];
    ensure!(flags != [true; 2], "`{transpose}` and `{adjoint}` are both true"; "they mean the same: set one");
    Ok(flags.contains(&true))
}

/// Runs `steps` on the float argument `name`. Half floats are rounded once, at the end.
fn in_full_precision(call: &mut Call, name: &str, steps: fn(&mut Call, Term) -> Result<Term>) -> Result<Value> {
    let input: Term = call.arg(name)?;
    input.operand().require(name, "floats", DType::is_float)?;
    let wide = call.convert(&input, input.dtype().promote(DType::Float32)?)?;
    let result = steps(call, wide)?;
    Ok(call.convert(&result, input.dtype())?.into())
}

fn softmax(call: &mut Call, logits: Term) -> Result<Term> {
    let axis = call.arg::<Option<i64>>("axis")?.unwrap_or(-1);
    let along = |reduction| Reduce { reduction, axes: Some(vec![axis]), keepdims: true };
    let greatest = call.apply(along(Reduction::Max), std::slice::from_ref(&logits))?;
    let shifted = call.apply(Binary::Subtract, &[logits, greatest])?;
    let weights = call.apply(Unary::Exp, &[shifted])?;
    let total = call.apply(along(Reduction::Sum), std::slice::from_ref(&weights))?;
    call.apply(Binary::Divide, &[weights, total])
}

fn l2_normalize(call: &mut Call, x: Term) -> Result<Term> {
    let (axes, epsilon) = (call.arg("axis")?, call.untyped("epsilon")?);
    let epsilon = call.convert(&epsilon, x.dtype())?;
    let squares = call.apply(Unary::Square, std::slice::from_ref(&x))?;
    let total = call.apply(Reduce { reduction: Reduction::Sum, axes, keepdims: true }, &[squares])?;
    let bounded = call.apply(Binary::Maximum, &[total, epsilon])?;
    let length = call.apply(Unary::Sqrt, &[bounded])?;
    call.apply(Binary::Divide, &[x, length])
}
