//! Combining the rows that share an id.

use crate::error::Result;
use crate::interp::{Builtin, Call, Term, Value};
use crate::tensor::DType;
use crate::tensor::ops::part::Part;
use crate::tensor::ops::reduce::Reduction;
use crate::tensor::ops::tally::{SegmentFold, SegmentSum};

const ARGUMENTS: &[&str] = &["data", "segment_ids", "num_segments"];

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "segment_sum(data, segment_ids)",
        doc: "Sums the rows that share an id; the ids must be sorted.",
        example: "segment_sum([1, 2, 3], [0, 0, 1])",
        run: |call| call.run(SegmentSum, &ARGUMENTS[..2]),
    },
    Builtin {
        signature: "unsorted_segment_sum(data, segment_ids, num_segments)",
        doc: "Sums the rows that share an id, dropping those whose id is negative.",
        example: "unsorted_segment_sum([1, 2, 3], [2, 0, 2], 3)",
        run: |call| call.run(SegmentSum, ARGUMENTS),
    },
    Builtin {
        signature: "segment_mean(data, segment_ids)",
        doc: "Averages the rows that share an id; the ids must be sorted.",
        example: "segment_mean([1, 2, 3], [0, 0, 1])",
        run: |call| averaged(call, &ARGUMENTS[..2], "identity"),
    },
    Builtin {
        signature: "unsorted_segment_mean(data, segment_ids, num_segments)",
        doc: "Averages the rows that share an id, with 0 where there are none.",
        example: "unsorted_segment_mean([1, 2, 3], [1, 0, 1], 2)",
        run: |call| averaged(call, ARGUMENTS, "identity"),
    },
    Builtin {
        signature: "unsorted_segment_sqrt_n(data, segment_ids, num_segments)",
        doc: "The sum of the rows that share an id, over the root of their number.",
        example: "unsorted_segment_sqrt_n([1.0, 2.0, 3.0], [1, 0, 1], 2)",
        run: |call| averaged(call, ARGUMENTS, "sqrt"),
    },
    Builtin {
        signature: "segment_max(data, segment_ids)",
        doc: "The greatest of the rows that share an id; the ids must be sorted.",
        example: "segment_max([1, 2, 3], [0, 0, 1])",
        run: |call| call.run(SegmentFold(Reduction::Max), &ARGUMENTS[..2]),
    },
    Builtin {
        signature: "unsorted_segment_max(data, segment_ids, num_segments)",
        doc: "The greatest of the rows that share an id, dropping those whose id is negative.",
        example: "unsorted_segment_max([1, 2, 3], [1, 0, 1], 2)",
        run: |call| call.run(SegmentFold(Reduction::Max), ARGUMENTS),
    },
    Builtin {
        signature: "segment_min(data, segment_ids)",
        doc: "The least of the rows that share an id; the ids must be sorted.",
        example: "segment_min([1, 2, 3], [0, 0, 1])",
        run: |call| call.run(SegmentFold(Reduction::Min), &ARGUMENTS[..2]),
    },
    Builtin {
        signature: "unsorted_segment_min(data, segment_ids, num_segments)",
        doc: "The least of the rows that share an id, dropping those whose id is negative.",
        example: "unsorted_segment_min([1, 2, 3], [1, 0, 1], 2)",
        run: |call| call.run(SegmentFold(Reduction::Min), ARGUMENTS),
    },
    Builtin {
        signature: "segment_prod(data, segment_ids)",
        doc: "Multiplies the rows that share an id; the ids must be sorted.",
        example: "segment_prod([1, 2, 3], [0, 0, 1])",
        run: |call| call.run(SegmentFold(Reduction::Product), &ARGUMENTS[..2]),
    },
    Builtin {
        signature: "unsorted_segment_prod(data, segment_ids, num_segments)",
        doc: "Multiplies the rows that share an id, dropping those whose id is negative.",
        example: "unsorted_segment_prod([1, 2, 3], [1, 0, 1], 2)",
        run: |call| call.run(SegmentFold(Reduction::Product), ARGUMENTS),
    },
    Builtin {
        signature: "ragged.stack_dynamic_partitions(data, partitions, num_partitions)",
        doc: "A ragged row for each id from 0, of the rows of `data` that have it in the vector `partitions`.",
        example: r#"ragged.stack_dynamic_partitions(["a", "b", "c"], [1, 0, 1], 2)"#,
        run: |call| partitioned(call, ["data", "partitions", "num_partitions"]),
    },
    Builtin {
        signature: r#"strings.unsorted_segment_join(inputs, segment_ids, num_segments, separator="")"#,
        doc: "Joins the strings that share an id.",
        example: r#"strings.unsorted_segment_join(["a", "b", "c"], [1, 0, 1], 2, " ")"#,
        run: |call| {
            let (rows, separator) =
                (partitioned(call, ["inputs", "segment_ids", "num_segments"])?, call.value("separator"));
            call.builtin("strings.reduce_join", [rows, Value::Int(1), Value::Bool(false), separator])
        },
    },
    Builtin {
        signature: "ragged.row_splits_to_segment_ids(splits)",
        doc: "The row that each value is in.",
        example: "ragged.row_splits_to_segment_ids([0, 2, 2, 3])",
        run: |call| {
            let splits = call.value("splits");
            let count = call.builtin("reduce_max", [splits.clone()])?;
            let values = call.builtin("range", [count])?;
            let rows = call.builtin("ragged.from_row_splits", [values, splits])?;
            call.builtin("ragged.value_rowids", [rows])
        },
    },
    Builtin {
        signature: "ragged.segment_ids_to_row_splits(segment_ids, num_segments=none)",
        doc: "Where the run of each of the sorted ids begins, and where the last ends.",
        example: "ragged.segment_ids_to_row_splits([0, 0, 2])",
        run: |call| {
            let arguments = ["segment_ids", "segment_ids", "num_segments"].map(|name| call.value(name));
            let rows = call.builtin("ragged.from_value_rowids", arguments).and_then(|rows| call.term(&rows))?;
            Ok(call.apply(Part::RowSplits, &[rows])?.into())
        },
    },
];

/// Each sum over what the builtin `of_count` makes of its number of rows.
fn averaged(call: &mut Call, names: &[&str], of_count: &str) -> Result<Value> {
    let (sums, data) = (call.run(SegmentSum, names)?, call.value("data"));
    let is_float = call.term(&data)?.dtype().is_float();
    let ones = call.builtin("ones_like", [data, if is_float { Value::None } else { Value::DType(DType::Int64) }])?;
    let mut inputs = names.iter().map(|name| call.arg(name)).collect::<Result<Vec<_>>>()?;
    inputs[0] = call.term(&ones)?;
    let counts = call.apply(SegmentSum, &inputs)?;
    let divisors = call.builtin(of_count, [counts.into()])?;
    call.builtin("divide_no_nan", [sums, divisors])
}

fn partitioned(call: &mut Call, names: [&str; 3]) -> Result<Value> {
    call.arg::<Term>(names[1])?.operand().require_rank(names[1], 1..=1, "a vector")?;
    let [data, ids, count] = names.map(|name| call.value(name));
    let lengths = [call.builtin("len", [data.clone()])?, call.builtin("len", [ids.clone()])?];
    let is_one_each = call.builtin("equal", lengths)?;
    call.builtin("assert", [is_one_each, Value::string("each row needs one id")])?;
    let order = call.builtin("argsort", [ids.clone()])?;
    let sorted = [call.builtin("gather", [data, order.clone()])?, call.builtin("gather", [ids, order])?];
    call.builtin("ragged.from_value_rowids", sorted.into_iter().chain([count]))
}
