//! Arithmetic, reductions and products of sparse tensors, and embeddings.

use crate::error::{Result, bail};
use crate::interp::{Builtin, Call, Term, Value};
use crate::tensor::ops::binary::Binary;
use crate::tensor::ops::matmul::MatMul;
use crate::tensor::ops::reduce::Reduction;
use crate::tensor::ops::sparse::arithmetic::Merge;
use crate::tensor::ops::sparse::bincount::Bincount;
use crate::tensor::ops::sparse::embedding::{Combiner, Lookup, LookupBags, Segment};
use crate::tensor::ops::sparse::matmul::SparseMatMul;
use crate::tensor::ops::sparse::reduce::{Reduce, Softmax};
use crate::tensor::{Dense, Op};

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "sparse.add(a, b, threshold=0)",
        doc: "The sum, which is dense if either side is; where two entries meet, a sum nearer 0 than `threshold` is dropped.",
        example: "sparse.add(sparse.eye(2), sparse.eye(2))",
        run: |call| {
            let ([a, b], threshold) = (call.unified(["a", "b"])?, call.untyped("threshold")?);
            Ok(call.apply(Merge(Binary::Add), &[a, b, threshold])?.into())
        },
    },
    Builtin {
        signature: "sparse.maximum(sp_a, sp_b)",
        doc: "The greater value at each index that either side has, with 0 for an absent entry.",
        example: "sparse.maximum(sparse.from_dense([-1, 0]), sparse.from_dense([0, 2]))",
        run: |call| merge(call, Binary::Maximum),
    },
    Builtin {
        signature: "sparse.minimum(sp_a, sp_b)",
        doc: "The lesser value at each index that either side has, with 0 for an absent entry.",
        example: "sparse.minimum(sparse.from_dense([-1, 0]), sparse.from_dense([0, 2]))",
        run: |call| merge(call, Binary::Minimum),
    },
    Builtin {
        signature: "sparse.reduce_sum(sp_input, axis=none, keepdims=none, output_is_sparse=false)",
        doc: "The sum over `axis`, by default all axes.",
        example: "sparse.reduce_sum(sparse.eye(2, 3), axis=0)",
        run: |call| reduce(call, Reduction::Sum),
    },
    Builtin {
        signature: "sparse.reduce_max(sp_input, axis=none, keepdims=none, output_is_sparse=false)",
        doc: "The greatest stored value over `axis`, by default all axes, or 0 where there is none.",
        example: "sparse.reduce_max(sparse.from_dense([[-3, 0], [0, 0]]), axis=1)",
        run: |call| reduce(call, Reduction::Max),
    },
    Builtin {
        signature: "sparse.softmax(sp_input)",
        doc: "Turns the stored values along the last axis into probabilities; absent entries take no part.",
        example: "sparse.softmax(sparse.from_dense([[1.0, 0.0, 2.0]]))",
        run: |call| call.run(Softmax, &["sp_input"]),
    },
    Builtin {
        signature: "sparse.sparse_dense_matmul(sp_a, b, adjoint_a=false, adjoint_b=false)",
        doc: "The dense product of a sparse and a dense matrix, in either order, as `sp_a @ b` gives.",
        example: "sparse.sparse_dense_matmul(sparse.eye(2), [[1.0], [2.0]])",
        run: |call| {
            let product = MatMul { transpose_a: call.arg("adjoint_a")?, transpose_b: call.arg("adjoint_b")? };
            let inputs = call.unified(["sp_a", "b"])?;
            Ok(call.apply(SparseMatMul(product), &inputs)?.into())
        },
    },
    Builtin {
        signature: "sparse.bincount(values, weights=none, axis=0, minlength=none, maxlength=none, binary_output=false)",
        doc: "How often each integer from 0 occurs, or the sum of its `weights`, as a sparse tensor; with `axis=-1`, for each row.",
        example: "sparse.bincount([1_000_000, 3, 3])",
        run: bincount,
    },
    Builtin {
        signature: "sparse.segment_sum(data, indices, segment_ids, num_segments=none, sparse_gradient=false)",
        doc: "Sums the rows of `data` at `indices` that share an id; the ids must be sorted.",
        example: "sparse.segment_sum([10, 20, 30], [0, 2, 1], [0, 0, 1])",
        run: |call| segment(call, Combiner::Sum),
    },
    Builtin {
        signature: "sparse.segment_mean(data, indices, segment_ids, num_segments=none, sparse_gradient=false)",
        doc: "Averages the rows of `data` at `indices` that share an id; the ids must be sorted.",
        example: "sparse.segment_mean([10.0, 20.0, 30.0], [0, 2, 1], [0, 0, 1])",
        run: |call| segment(call, Combiner::Mean),
    },
    Builtin {
        signature: "sparse.segment_sqrt_n(data, indices, segment_ids, num_segments=none, sparse_gradient=false)",
        doc: "Like `sparse.segment_sum`, over the root of the number of rows.",
        example: "sparse.segment_sqrt_n(eye(3), [0, 2], [0, 0])",
        run: |call| segment(call, Combiner::SqrtN),
    },
    Builtin {
        signature: "embedding_lookup(params, ids, max_norm=none)",
        doc: "The row of `params` for each dense or ragged id, scaled down to a length of `max_norm` if it is longer.",
        example: "embedding_lookup([[1.0, 2.0], [3.0, 4.0]], [1, 1, 0])",
        run: |call| run_given(call, Lookup, &["ids", "params"], &["max_norm"]),
    },
    Builtin {
        signature: "embedding_lookup_sparse(params, sp_ids, sp_weights=none, combiner=none, max_norm=none, allow_fast_lookup=false)",
        doc: r#"For each sparse or ragged row of ids, the weighted "mean" (the default), "sum" or "sqrtn" of their rows of `params`."#,
        example: r#"embedding_lookup_sparse(eye(3), sparse.from_dense([[1, 2], [0, 0]]), combiner="sum")"#,
        run: |call| {
            let choices = [("mean", Combiner::Mean), ("sum", Combiner::Sum), ("sqrtn", Combiner::SqrtN)];
            let combiner = if call.has("combiner") { call.choice("combiner", &choices)? } else { Combiner::Mean };
            let op = LookupBags { combiner, weighted: call.has("sp_weights") };
            call.arg::<bool>("allow_fast_lookup")?;
            run_given(call, op, &["params", "sp_ids"], &["sp_weights", "max_norm"])
        },
    },
];

/// Applies `op` to the `required` arguments, and then to those of the `optional` that aren't `none`.
fn run_given(call: &mut Call, op: impl Op, required: &[&str], optional: &[&str]) -> Result<Value> {
    let names: Vec<_> = required.iter().chain(optional.iter().filter(|name| call.has(name))).copied().collect();
    call.run(op, &names)
}

fn merge(call: &mut Call, op: Binary) -> Result<Value> {
    let inputs = call.unified(["sp_a", "sp_b"])?;
    Ok(call.apply(Merge(op), &inputs)?.into())
}

fn reduce(call: &mut Call, reduction: Reduction) -> Result<Value> {
    let keepdims = call.arg::<Option<bool>>("keepdims")?.unwrap_or(false);
    let op = Reduce { reduction, axes: call.arg("axis")?, keepdims, sparse_output: call.arg("output_is_sparse")? };
    call.run(op, &["sp_input"])
}

fn segment(call: &mut Call, combiner: Combiner) -> Result<Value> {
    call.arg::<bool>("sparse_gradient")?;
    run_given(call, Segment(combiner), &["data", "indices", "segment_ids"], &["num_segments"])
}

fn bincount(call: &mut Call) -> Result<Value> {
    let by_row = match call.arg::<Option<i64>>("axis")? {
        None | Some(0) => false,
        Some(-1) => true,
        Some(axis) => {
            bail!("`sparse.bincount` can't count along axis {axis}"; "use -1 to count each row, or leave it out")
        }
    };
    let op = Bincount { by_row, capped: call.has("maxlength"), binary: call.arg("binary_output")? };
    let bins: Option<Term> = call.arg(if op.capped { "maxlength" } else { "minlength" })?;
    let mut inputs = vec![call.arg("values")?, bins.unwrap_or_else(|| Dense::scalar(0i64).into())];
    inputs.extend(call.arg::<Option<Term>>("weights")?);
    Ok(call.apply(op, &inputs)?.into())
}
