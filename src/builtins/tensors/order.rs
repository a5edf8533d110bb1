//! Sorting, searching and distinct values.

use crate::error::Result;
use crate::interp::{Builtin, Call, Term, Value};
use crate::tensor::DType;
use crate::tensor::ops::order::{ArgExtreme, SearchSorted, Sort};
use crate::tensor::ops::tally::Unique;

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "argmax(input, axis=none, output_type=int64)",
        doc: "The position of the first greatest value along `axis`, by default the first axis.",
        example: "argmax([[1, 9], [8, 2]], axis=-1)",
        run: |call| arg_extreme(call, true),
    },
    Builtin {
        signature: "argmin(input, axis=none, output_type=int64)",
        doc: "The position of the first least value along `axis`, by default the first axis.",
        example: "argmin([4, 0, 7])",
        run: |call| arg_extreme(call, false),
    },
    Builtin {
        signature: r#"sort(values, axis=-1, direction="ASCENDING")"#,
        doc: "Sorts along an axis, with NaN as the greatest float and strings by their bytes.",
        example: r#"sort([3, 1, 2], direction="DESCENDING")"#,
        run: |call| sort(call, None),
    },
    Builtin {
        signature: r#"argsort(values, axis=-1, direction="ASCENDING", stable=false)"#,
        doc: "The positions that would sort an axis; equal values always keep their order.",
        example: "argsort([30, 10, 20])",
        run: |call| {
            call.arg::<bool>("stable")?;
            sort(call, Some(DType::Int64))
        },
    },
    Builtin {
        signature: "top_k(input, k=1, sorted=true, index_type=int64)",
        doc: "`(values, indices)` of the `k` greatest along the last axis, always greatest first.",
        example: "let (values, indices) = top_k([1, 9, 4], 2)",
        run: |call| {
            call.arg::<bool>("sorted")?;
            let index_type = call.arg("index_type")?;
            let mut top = |positions| call.run(Sort { axis: -1, descending: true, positions }, &["input", "k"]);
            Value::tuple([top(None)?, top(Some(index_type))?])
        },
    },
    Builtin {
        signature: "unique(x, out_idx=int64)",
        doc: "`(y, idx)`: a vector's distinct values in order of appearance, and where in `y` each value is.",
        example: r#"let (words, ids) = unique(["b", "a", "b"])"#,
        run: |call| unique(call, 2),
    },
    Builtin {
        signature: "unique_with_counts(x, out_idx=int64)",
        doc: "`(y, idx, count)`: what `unique` gives, and how often each distinct value occurs.",
        example: "let (values, ids, counts) = unique_with_counts([7, 2, 7])",
        run: |call| unique(call, 3),
    },
    Builtin {
        signature: r#"searchsorted(sorted_sequence, values, side="left", out_type=int64)"#,
        doc: r#"Where each value would go in a sorted last axis: before its equals, or with `side="right"` after them."#,
        example: r#"searchsorted([18, 35, 65], [12, 40], side="right")"#,
        run: |call| {
            let right = call.choice("side", &[("left", false), ("right", true)])?;
            let dtype = call.arg("out_type")?;
            call.run_combined(SearchSorted { right, dtype }, ["sorted_sequence", "values"], false)
        },
    },
];

fn arg_extreme(call: &mut Call, greatest: bool) -> Result<Value> {
    let (axis, dtype) = (call.arg::<Option<i64>>("axis")?.unwrap_or(0), call.arg("output_type")?);
    call.run(ArgExtreme { greatest, axis, dtype }, &["input"])
}

fn sort(call: &mut Call, positions: Option<DType>) -> Result<Value> {
    let descending = call.choice("direction", &[("ASCENDING", false), ("DESCENDING", true)])?;
    let axis = call.arg("axis")?;
    call.run(Sort { axis, descending, positions }, &["values"])
}

fn unique(call: &mut Call, results: usize) -> Result<Value> {
    let (input, dtype): (Term, _) = (call.arg("x")?, call.arg("out_idx")?);
    Value::tuple(call.apply_multi(Unique(dtype), &[input])?.into_iter().take(results))
}
