//! The operators under TensorFlow's names, and the operations on bits.

use crate::error::Result;
use crate::interp::{Builtin, Call, Value};
use crate::syntax::ast::BinaryOp;
use crate::tensor::DType;
use crate::tensor::ops::bits::Bits;
use crate::tensor::ops::unary::Unary;

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "add(x, y)",
        doc: "`x + y`.",
        example: "add([1, 2], 2)",
        run: |call| call.operator(BinaryOp::Add, ["x", "y"]),
    },
    Builtin {
        signature: "subtract(x, y)",
        doc: "`x - y`.",
        example: "subtract([1, 2], 2)",
        run: |call| call.operator(BinaryOp::Subtract, ["x", "y"]),
    },
    Builtin {
        signature: "multiply(x, y)",
        doc: "`x * y`.",
        example: "multiply([1, 2], 2)",
        run: |call| call.operator(BinaryOp::Multiply, ["x", "y"]),
    },
    Builtin {
        signature: "divide(x, y)",
        doc: "`x / y`.",
        example: "divide([1, 2], 2)",
        run: |call| call.operator(BinaryOp::Divide, ["x", "y"]),
    },
    Builtin {
        signature: "floordiv(x, y)",
        doc: "`x // y`.",
        example: "floordiv([1, 2], 2)",
        run: |call| call.operator(BinaryOp::FloorDivide, ["x", "y"]),
    },
    Builtin {
        signature: "floormod(x, y)",
        doc: "`x % y`.",
        example: "floormod([1, 2], 2)",
        run: |call| call.operator(BinaryOp::Modulo, ["x", "y"]),
    },
    Builtin {
        signature: "negative(x)",
        doc: "`-x`.",
        example: "negative([1, -2])",
        run: |call| call.run(Unary::Negate, &["x"]),
    },
    Builtin {
        signature: "squared_difference(x, y)",
        doc: "`(x - y) ** 2`.",
        example: "squared_difference([1, 5], 2)",
        run: |call| call.operator(BinaryOp::Subtract, ["x", "y"]).and_then(|gap| call.builtin("square", [gap])),
    },
    Builtin {
        signature: "equal(x, y)",
        doc: "`x == y`.",
        example: "equal([1, 2], 2)",
        run: |call| call.operator(BinaryOp::Equal, ["x", "y"]),
    },
    Builtin {
        signature: "not_equal(x, y)",
        doc: "`x != y`.",
        example: "not_equal([1, 2], 2)",
        run: |call| call.operator(BinaryOp::NotEqual, ["x", "y"]),
    },
    Builtin {
        signature: "less(x, y)",
        doc: "`x < y`.",
        example: "less([1, 2], 2)",
        run: |call| call.operator(BinaryOp::Less, ["x", "y"]),
    },
    Builtin {
        signature: "less_equal(x, y)",
        doc: "`x <= y`.",
        example: "less_equal([1, 2], 2)",
        run: |call| call.operator(BinaryOp::LessEqual, ["x", "y"]),
    },
    Builtin {
        signature: "greater(x, y)",
        doc: "`x > y`.",
        example: "greater([1, 2], 2)",
        run: |call| call.operator(BinaryOp::Greater, ["x", "y"]),
    },
    Builtin {
        signature: "greater_equal(x, y)",
        doc: "`x >= y`.",
        example: "greater_equal([1, 2], 2)",
        run: |call| call.operator(BinaryOp::GreaterEqual, ["x", "y"]),
    },
    Builtin {
        signature: "logical_and(x, y)",
        doc: "`x & y`, for bools only.",
        example: "logical_and([true, false], true)",
        run: |call| on_bools(call, BinaryOp::BitAnd),
    },
    Builtin {
        signature: "logical_or(x, y)",
        doc: "`x | y`, for bools only.",
        example: "logical_or([true, false], true)",
        run: |call| on_bools(call, BinaryOp::BitOr),
    },
    Builtin {
        signature: "logical_xor(x, y)",
        doc: "`x != y`, for bools only.",
        example: "logical_xor([true, false], true)",
        run: |call| on_bools(call, BinaryOp::NotEqual),
    },
    Builtin {
        signature: "logical_not(x)",
        doc: "`~x`, for bools only.",
        example: "logical_not([true, false])",
        run: |call| require_bools(call, "x").and_then(|()| call.run(Unary::Invert, &["x"])),
    },
    Builtin {
        signature: "bitwise.bitwise_and(x, y)",
        doc: "`x & y`, for integers only.",
        example: "bitwise.bitwise_and([6, 5], 3)",
        run: |call| on_integers(call, BinaryOp::BitAnd),
    },
    Builtin {
        signature: "bitwise.bitwise_or(x, y)",
        doc: "`x | y`, for integers only.",
        example: "bitwise.bitwise_or([6, 5], 3)",
        run: |call| on_integers(call, BinaryOp::BitOr),
    },
    Builtin {
        signature: "bitwise.bitwise_xor(x, y)",
        doc: "The bits in which two integers differ.",
        example: "bitwise.bitwise_xor([6, 5], 3)",
        run: |call| call.run_combined(Bits::Xor, ["x", "y"], false),
    },
    Builtin {
        signature: "bitwise.invert(x)",
        doc: "`~x`, for integers only.",
        example: "bitwise.invert([6, 5])",
        run: |call| require_integers(call, "x").and_then(|()| call.run(Unary::Invert, &["x"])),
    },
    Builtin {
        signature: "bitwise.left_shift(x, y)",
        doc: "Moves the bits of `x` up by `y`, dropping the highest.",
        example: "bitwise.left_shift([6, 5], 3)",
        run: |call| call.run_combined(Bits::Left, ["x", "y"], false),
    },
    Builtin {
        signature: "bitwise.right_shift(x, y)",
        doc: "Moves the bits of `x` down by `y`, keeping its sign.",
        example: "bitwise.right_shift([6, -5], 1)",
        run: |call| call.run_combined(Bits::Right, ["x", "y"], false),
    },
];

fn require_bools(call: &mut Call, name: &str) -> Result<()> {
    call.untyped(name)?.operand().require(name, "bools", |dtype| dtype == DType::Bool)
}

fn require_integers(call: &mut Call, name: &str) -> Result<()> {
    call.untyped(name)?.operand().require(name, "integers", DType::is_integer)
}

fn on_bools(call: &mut Call, op: BinaryOp) -> Result<Value> {
    ["x", "y"].into_iter().try_for_each(|name| require_bools(call, name))?;
    call.operator(op, ["x", "y"])
}

fn on_integers(call: &mut Call, op: BinaryOp) -> Result<Value> {
    ["x", "y"].into_iter().try_for_each(|name| require_integers(call, name))?;
    call.operator(op, ["x", "y"])
}
