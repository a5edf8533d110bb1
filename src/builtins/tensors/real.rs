//! The rarer functions of real numbers.

use crate::interp::Builtin;
use crate::tensor::ops::real::{OfEach, OfPairs, softplus};

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "tan(x)",
        doc: "The tangent of each angle, in radians.",
        example: "tan(0.5)",
        run: |call| call.run(OfEach(f64::tan), &["x"]),
    },
    Builtin {
        signature: "asin(x)",
        doc: "The angle with each sine.",
        example: "asin(0.5)",
        run: |call| call.run(OfEach(f64::asin), &["x"]),
    },
    Builtin {
        signature: "acos(x)",
        doc: "The angle with each cosine.",
        example: "acos(0.5)",
        run: |call| call.run(OfEach(f64::acos), &["x"]),
    },
    Builtin {
        signature: "atan(x)",
        doc: "The angle with each tangent.",
        example: "atan(0.5)",
        run: |call| call.run(OfEach(f64::atan), &["x"]),
    },
    Builtin {
        signature: "atan2(y, x)",
        doc: "The angle of each point `(x, y)`, from -π to π.",
        example: "atan2(1.0, [1.0, -1.0])",
        run: |call| call.run_combined(OfPairs(f64::atan2), ["y", "x"], true),
    },
    Builtin {
        signature: "sinh(x)",
        doc: "The hyperbolic sine of each number.",
        example: "sinh(0.5)",
        run: |call| call.run(OfEach(f64::sinh), &["x"]),
    },
    Builtin {
        signature: "cosh(x)",
        doc: "The hyperbolic cosine of each number.",
        example: "cosh(0.5)",
        run: |call| call.run(OfEach(f64::cosh), &["x"]),
    },
    Builtin {
        signature: "asinh(x)",
        doc: "The inverse of `sinh`: like a logarithm, but for either sign.",
        example: "asinh(0.5)",
        run: |call| call.run(OfEach(f64::asinh), &["x"]),
    },
    Builtin {
        signature: "acosh(x)",
        doc: "The inverse of `cosh`.",
        example: "acosh(2.0)",
        run: |call| call.run(OfEach(f64::acosh), &["x"]),
    },
    Builtin {
        signature: "atanh(x)",
        doc: "The inverse of `tanh`.",
        example: "atanh(0.5)",
        run: |call| call.run(OfEach(f64::atanh), &["x"]),
    },
    Builtin {
        signature: "expm1(x)",
        doc: "`exp(x) - 1`, accurate near 0: the inverse of `log1p`.",
        example: "expm1(0.5)",
        run: |call| call.run(OfEach(f64::exp_m1), &["x"]),
    },
    Builtin {
        signature: "reciprocal(x)",
        doc: "One over each number.",
        example: "reciprocal(0.5)",
        run: |call| call.run(OfEach(f64::recip), &["x"]),
    },
    Builtin {
        signature: "softplus(x)",
        doc: "`log(1 + exp(x))` for each number.",
        example: "softplus(0.5)",
        run: |call| call.run(OfEach(softplus), &["x"]),
    },
    Builtin {
        signature: "softsign(x)",
        doc: "`x / (1 + abs(x))` for each number.",
        example: "softsign(0.5)",
        run: |call| call.run(OfEach(|x| x / (1.0 + x.abs())), &["x"]),
    },
    Builtin {
        signature: "log_sigmoid(x)",
        doc: "`log(sigmoid(x))`, accurate far below 0.",
        example: "log_sigmoid(0.5)",
        run: |call| call.run(OfEach(|x| -softplus(-x)), &["x"]),
    },
    Builtin {
        signature: "xlogy(x, y)",
        doc: "`x * log(y)`, but 0 where `x` is 0.",
        example: "xlogy([0.0, 1.0], 2.0)",
        run: |call| call.run_combined(OfPairs(|x, y| if x == 0.0 { 0.0 } else { x * y.ln() }), ["x", "y"], true),
    },
    Builtin {
        signature: "xlog1py(x, y)",
        doc: "`x * log1p(y)`, but 0 where `x` is 0.",
        example: "xlog1py([0.0, 1.0], 2.0)",
        run: |call| call.run_combined(OfPairs(|x, y| if x == 0.0 { 0.0 } else { x * y.ln_1p() }), ["x", "y"], true),
    },
    Builtin {
        signature: "xdivy(x, y)",
        doc: "`x / y`, but 0 where `x` is 0.",
        example: "xdivy([0.0, 1.0], 2.0)",
        run: |call| call.run_combined(OfPairs(|x, y| if x == 0.0 { 0.0 } else { x / y }), ["x", "y"], true),
    },
    Builtin {
        signature: "multiply_no_nan(x, y)",
        doc: "`x * y`, but 0 where `y` is 0, even if `x` is NaN or infinite.",
        example: "multiply_no_nan([0.0, 1.0], 2.0)",
        run: |call| call.run_combined(OfPairs(|x, y| if y == 0.0 { 0.0 } else { x * y }), ["x", "y"], true),
    },
];
