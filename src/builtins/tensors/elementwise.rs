//! Functions of each value of one tensor.

use crate::builtins::audio::spectra::of_complex;
use crate::builtins::images::scale::keeping_scale;
use crate::interp::{Builtin, Term, Value};
use crate::tensor::DType;
use crate::tensor::ops::cast::Cast;
use crate::tensor::ops::missing::IsMissing;
use crate::tensor::ops::unary::Unary;

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "cast(x, dtype)",
        doc: "Converts to another dtype: integers wrap, and floats are truncated and saturate, with NaN as 0. As a number, a time counts microseconds.",
        example: "cast([1.9, -0.5], int32)",
        run: |call| {
            let dtype = call.arg("dtype")?;
            let x = if call.has("x") { call.untyped("x")? } else { Term::none() };
            if x.is_blank() {
                return Ok(call.convert(&x, dtype)?.into());
            }
            let result = call.apply(Cast(dtype), std::slice::from_ref(&x))?;
            Ok(if x.dtype() == DType::UInt8 { keeping_scale(result, &x) } else { result }.into())
        },
    },
    Builtin {
        signature: "abs(x)",
        doc: "The absolute value of each number; of `{real, imag}`, the magnitude.",
        example: "abs([-2, 3])",
        run: |call| match call.value("x") {
            Value::Record(record) if record.get("imag").is_some() => {
                of_complex(call, "x", |number| number.norm_sqr().sqrt())
            }
            _ => call.arg("x").and_then(|x| call.signed(Unary::Abs, &x)).map(Value::from),
        },
    },
    Builtin {
        signature: "sign(x)",
        doc: "-1, 0 or 1, by the sign of each number.",
        example: "sign([-2.5, 0.0, 4.0])",
        run: |call| call.run(Unary::Sign, &["x"]),
    },
    Builtin {
        signature: "square(x)",
        doc: "The square of each number.",
        example: "square([-2, 3])",
        run: |call| call.run(Unary::Square, &["x"]),
    },
    Builtin {
        signature: "sqrt(x)",
        doc: "The square root of each number.",
        example: "sqrt([4.0, 2.0])",
        run: |call| call.run(Unary::Sqrt, &["x"]),
    },
    Builtin {
        signature: "rsqrt(x)",
        doc: "One over the square root of each number.",
        example: "rsqrt([4.0, 2.0])",
        run: |call| call.run(Unary::Rsqrt, &["x"]),
    },
    Builtin {
        signature: "exp(x)",
        doc: "e to the power of each number.",
        example: "exp([0.0, 1.0])",
        run: |call| call.run(Unary::Exp, &["x"]),
    },
    Builtin {
        signature: "log(x)",
        doc: "The natural logarithm of each number.",
        example: "log([1.0, 10.0])",
        run: |call| call.run(Unary::Log, &["x"]),
    },
    Builtin {
        signature: "log1p(x)",
        doc: "The natural logarithm of 1 plus each number, accurate near 0.",
        example: "log1p([0, 9, 99])",
        run: |call| call.run(Unary::Log1p, &["x"]),
    },
    Builtin {
        signature: "sin(x)",
        doc: "The sine of each angle, in radians.",
        example: "sin([0.0, 1.5])",
        run: |call| call.run(Unary::Sin, &["x"]),
    },
    Builtin {
        signature: "cos(x)",
        doc: "The cosine of each angle, in radians.",
        example: "cos([0.0, 1.5])",
        run: |call| call.run(Unary::Cos, &["x"]),
    },
    Builtin {
        signature: "tanh(x)",
        doc: "The hyperbolic tangent of each number.",
        example: "tanh([-1.0, 2.0])",
        run: |call| call.run(Unary::Tanh, &["x"]),
    },
    Builtin {
        signature: "sigmoid(x)",
        doc: "`1 / (1 + exp(-x))` for each number.",
        example: "sigmoid([-1.0, 0.0, 2.0])",
        run: |call| call.run(Unary::Sigmoid, &["x"]),
    },
    Builtin {
        signature: "floor(x)",
        doc: "Rounds each number down, keeping its dtype.",
        example: "floor([1.7, -1.2])",
        run: |call| call.run(Unary::Floor, &["x"]),
    },
    Builtin {
        signature: "ceil(x)",
        doc: "Rounds each number up, keeping its dtype.",
        example: "ceil([1.2, -1.7])",
        run: |call| call.run(Unary::Ceil, &["x"]),
    },
    Builtin {
        signature: "round(x)",
        doc: "Rounds each number to the nearest whole one, and halves to the even one, keeping its dtype.",
        example: "round([0.5, 1.5, 2.6])",
        run: |call| call.run(Unary::Round, &["x"]),
    },
    Builtin {
        signature: "is_nan(x)",
        doc: "Whether each number is NaN or missing.",
        example: "is_nan([1.0, nan, none])",
        run: |call| match call.untyped("x")?.dtype().is_time() {
            true => call.run(IsMissing, &["x"]),
            false => call.run(Unary::IsNan, &["x"]),
        },
    },
    Builtin {
        signature: "is_missing(x, whole=false)",
        doc: "Whether each value is missing; of a record, or with `whole`, whether the object or the list itself is.",
        example: "is_missing([1, none])",
        run: |call| match call.value("x") {
            Value::Tensor(_) | Value::List(_) if !call.arg::<bool>("whole")? => call.run(IsMissing, &["x"]),
            whole => call.is_wholly_missing(&whole),
        },
    },
    Builtin {
        signature: "is_inf(x)",
        doc: "Whether each number is infinite.",
        example: "is_inf([1.0, -inf])",
        run: |call| call.run(Unary::IsInf, &["x"]),
    },
    Builtin {
        signature: "is_finite(x)",
        doc: "Whether each number is neither infinite nor NaN.",
        example: "is_finite([1.0, inf, nan])",
        run: |call| call.run(Unary::IsFinite, &["x"]),
    },
];
