//! Buckets, crosses and sets: features made from other features.

use crate::builtins::text::strings::as_key;
use crate::error::{Result, ensure};
use crate::interp::{Builtin, Call, Term, Value};
use crate::tensor::DType;
use crate::tensor::ops::buckets::{Bucketize, CrossHash};
use crate::tensor::ops::ragged::convert::FromSparse;
use crate::tensor::ops::sparse::cross::{Cross, Crossing};
use crate::tensor::ops::sparse::sets::{Combine, SetSize};

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "bucketize(input, boundaries, nan_bucket=none)",
        doc: "How many of the rising `boundaries` are at most each value. NaN is an error, unless it has a bucket.",
        example: "bucketize([3, 18, 70], [18, 65])",
        run: bucketize,
    },
    Builtin {
        signature: "hashed_cross(inputs, num_buckets)",
        doc: "One bucket for the strings or integers at each position of a list of tensors, by the hash of `sparse.cross_hashed`.",
        example: r#"hashed_cross(["Ely", 7], 1000)"#,
        run: |call| {
            let inputs = call.list("inputs")?.iter().map(|input| as_key(call, input)).collect::<Result<Vec<_>>>()?;
            let buckets = call.positive("num_buckets")? as u64;
            ensure!(!inputs.is_empty(), "a cross needs at least one tensor"; "put some in `inputs`");
            Ok(call.apply(CrossHash { key: CrossHash::DEFAULT_KEY, buckets }, &inputs)?.into())
        },
    },
    Builtin {
        signature: "sparse.cross(inputs, separator=none)",
        doc: r#"For each row, every way to join one value from each matrix, sparse ones first, by `separator` or "_X_"."#,
        example: r#"sparse.cross([[["a", "b"]], [["x"]]])"#,
        run: |call| {
            let separator = call.arg::<Option<_>>("separator")?.unwrap_or_else(|| SEPARATOR.into());
            sparse_cross(call, Crossing::Joined(separator))
        },
    },
    Builtin {
        signature: "sparse.cross_hashed(inputs, num_buckets=0, hash_key=none)",
        doc: "Like `sparse.cross`, with a bucket for each cross; 0 buckets means the whole hash.",
        example: r#"sparse.cross_hashed([[["a", "b"]], [["x"]]], 100)"#,
        run: |call| hashed(call).and_then(|crossing| sparse_cross(call, crossing)),
    },
    Builtin {
        signature: "ragged.cross(inputs)",
        doc: r#"For each row, every way to join one value from each matrix by "_X_", as a ragged row."#,
        example: r#"ragged.cross([[["a", "b"], []], [["x"], ["y"]]])"#,
        run: |call| ragged_cross(call, Crossing::Joined(SEPARATOR.into())),
    },
    Builtin {
        signature: "ragged.cross_hashed(inputs, num_buckets=0, hash_key=none)",
        doc: "Like `ragged.cross`, with a bucket for each cross; 0 buckets means the whole hash.",
        example: r#"ragged.cross_hashed([[["a", "b"], []], [["x"], ["y"]]], 100)"#,
        run: |call| hashed(call).and_then(|crossing| ragged_cross(call, crossing)),
    },
    Builtin {
        signature: "sets.union(a, b, validate_indices=true)",
        doc: "The values that are in either last axis, sorted, as a sparse tensor.",
        example: "sets.union([[1, 2]], [[2, 3]])",
        run: |call| combined(call, Combine::Union, ["a", "b"]),
    },
    Builtin {
        signature: "sets.intersection(a, b, validate_indices=true)",
        doc: "The values that are in both last axes, sorted, as a sparse tensor.",
        example: "sets.intersection([[1, 2]], [[2, 3]])",
        run: |call| combined(call, Combine::Intersection, ["a", "b"]),
    },
    Builtin {
        signature: "sets.difference(a, b, aminusb=true, validate_indices=true)",
        doc: "The values in the last axis of `a` and not of `b`, or the other way about, sorted, as a sparse tensor.",
        example: "sets.difference([[1, 2]], [[2, 3]])",
        run: |call| {
            let names = if call.arg("aminusb")? { ["a", "b"] } else { ["b", "a"] };
            combined(call, Combine::Difference, names)
        },
    },
    Builtin {
        signature: "sets.size(a, validate_indices=true)",
        doc: "The number of distinct values along the last axis.",
        example: "sets.size([[1, 1, 2]])",
        run: |call| call.arg::<bool>("validate_indices").and_then(|_| call.run(SetSize, &["a"])),
    },
];

const SEPARATOR: &[u8] = b"_X_";

fn bucketize(call: &mut Call) -> Result<Value> {
    let mut input: Term = call.arg("input")?;
    let mut boundaries = call.untyped("boundaries")?;
    // A boundary written as 0.1 must equal the float32 that was written so.
    if boundaries.is_untyped() && input.dtype().is_float()
        || boundaries.dtype() == DType::String && input.dtype().is_time()
    {
        boundaries = call.convert(&boundaries, input.dtype())?;
    }
    if input.dtype().is_time() || boundaries.dtype().is_time() {
        let both = input.dtype().promote(boundaries.dtype())?;
        input = call.promote(&input, both)?;
        boundaries = call.promote(&boundaries, both)?;
    }
    let op = Bucketize { nan: call.arg("nan_bucket")? };
    Ok(call.apply(op, &[input, boundaries.with_untyped(false)])?.into())
}

fn hashed(call: &mut Call) -> Result<Crossing> {
    let (buckets, key): (usize, Option<i64>) = (call.arg("num_buckets")?, call.arg("hash_key")?);
    let buckets = if buckets == 0 { i64::MAX as u64 } else { buckets as u64 };
    Ok(Crossing::Hashed(CrossHash {
        key: key.filter(|&key| key != 0).map_or(CrossHash::DEFAULT_KEY, |key| key as u64),
        buckets,
    }))
}

fn sparse_cross(call: &mut Call, crossing: Crossing) -> Result<Value> {
    let inputs = call.list("inputs")?;
    Ok(call.apply(Cross { crossing, puts_sparse_first: true }, &inputs)?.into())
}

fn ragged_cross(call: &mut Call, crossing: Crossing) -> Result<Value> {
    let inputs = call.list("inputs")?;
    let crosses = call.apply(Cross { crossing, puts_sparse_first: false }, &inputs)?;
    Ok(call.apply(FromSparse, &[crosses])?.into())
}

fn combined(call: &mut Call, op: Combine, names: [&str; 2]) -> Result<Value> {
    call.arg::<bool>("validate_indices")?;
    let inputs = call.unified(names)?;
    Ok(call.apply(op, &inputs)?.into())
}
