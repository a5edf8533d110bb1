//! Splitting, summarising, grouping and packing: what is written by hand elsewhere, and often wrongly.

use super::consume::finite;
use crate::engine::{UNBOUNDED, stages};
use crate::error::{Result, bail, ensure};
use crate::interp::{Builtin, Call, FromValue, Record, Term, Value};
use crate::plan::{Dataset, ElementSpec, ItemSpec};
use crate::tensor::ops::member::IsIn;
use crate::tensor::ops::time::ToTime;
use crate::tensor::{Counts, DType, Dims, Kind, Moments, Shape, TensorSpec, Tree};

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "partition(dataset, shares, key=none, seed=0)",
        doc: "A record of disjoint datasets, the same in every epoch, by a hash of each element or of its `key`.",
        example: "let parts = from_range(100) |> partition({train: 0.9, val: 0.1})\ncount(parts.val)",
        run: partition,
    },
    Builtin {
        signature: "stats(dataset)",
        doc: "The `count`, `mean`, `std`, `min` and `max` of each numeric part of the elements, skipping NaN.",
        example: "from_slices({x: [1.0, nan, 3.0]}) |> stats",
        run: stats,
    },
    Builtin {
        signature: "value_counts(dataset, top=none, min_count=1)",
        doc: "The distinct values of all the elements as `{values, counts}`, the commonest first: a vocabulary.",
        example: r#"from_slices(["b", "a", "b"]) |> value_counts"#,
        run: value_counts,
    },
    Builtin {
        signature: "group_by(dataset, key, adjacent=false)",
        doc: "Pairs of a key and its elements as one batch; with `adjacent` it streams, and a group ends where the key changes.",
        example: "from_range(6) |> group_by(x => x % 2)",
        run: |call| {
            let adjacent = call.arg("adjacent")?;
            let input = if adjacent { call.arg("dataset")? } else { finite(call)? };
            let key = call.callback("key", input.spec())?;
            call.stage(stages::group_by(&input, &key, adjacent)?)
        },
    },
    Builtin {
        signature: "isin(x, values)",
        doc: "Whether each value of `x` is among `values`.",
        example: "isin([1, 2, 3], [2, 9])",
        run: |call| call.run_combined(IsIn::default(), ["x", "values"], false),
    },
    Builtin {
        signature: "strings.to_time(input, format)",
        doc: "Reads times by a `strptime` format, as int64 seconds since 1970 UTC.",
        example: r#"strings.to_time("2024-02-29 12:30", "%Y-%m-%d %H:%M")"#,
        run: |call| {
            let op = ToTime::new(call.arg("format")?).map_err(|error| call.blame("format", error))?;
            call.run(op, &["input"])
        },
    },
];

fn partition(call: &mut Call) -> Result<Value> {
    let (input, names): (Dataset, Record) = (call.arg("dataset")?, call.arg("shares")?);
    let shares = names.values.iter().map(|share| f64::from_value(share, call)).collect::<Result<Vec<_>>>();
    let shares = shares.map_err(|error| call.blame("shares", error))?;
    let total: f64 = shares.iter().sum();
    ensure!(shares.iter().all(|&share| share >= 0.0), "the shares {shares:?} can't be negative"; "use numbers from 0 to 1");
    ensure!((total - 1.0).abs() < 1e-6, "the shares add up to {}, not 1", total as f32; "change them, or add a part for the rest");
    let key = call.has("key").then(|| call.callback("key", input.spec())).transpose()?;
    ensure!(
        key.as_ref().is_none_or(|key| key.random_key.is_none()),
        "the key of a partition can't be random, or its parts would overlap"; "use an id or a field of the element"
    );
    key.as_ref().map_or(input.spec(), |key| &key.spec).map_tensors("partition", |spec| Ok(spec.clone()))?;
    let (seed, mut start) = (call.arg::<i64>("seed")? as u64, 0.0);
    let parts = shares.iter().zip(names.names.iter()).map(|(share, name)| {
        let range = start / total..(start + share) / total;
        start += share;
        Value::from(call.named_dataset(stages::part(&input, key.as_ref(), seed, range), name))
    });
    Value::Record(names.clone()).with_items(parts.collect())
}

/// The axes that statistics keep apart: the last ones, as far as their sizes are known. None if it has no statistics.
fn kept_axes(leaf: &ItemSpec) -> Option<Dims> {
    let ItemSpec::Tensor(spec) = leaf else { return None };
    let dims = spec.shape.dims().ok().filter(|_| spec.kind != Kind::Sparse).unwrap_or_default();
    let known = dims.iter().rev().take_while(|dim| dim.is_some()).count();
    (spec.dtype != DType::String).then(|| dims[dims.len() - known..].iter().flatten().copied().collect())
}

/// The statistics in the structure of the elements. A record leaves out its fields that have none.
fn summary(tree: &Tree<Option<[Value; 5]>>) -> Result<Value> {
    let children = tree.children().iter().map(summary).collect::<Result<Vec<_>>>()?;
    match tree {
        Tree::Leaf(Some(parts)) => Value::record(Moments::NAMES.into_iter().zip(parts.iter().cloned())),
        Tree::Tuple(_) => Value::tuple(children),
        Tree::Record(names, _) => {
            Value::record(names.iter().cloned().zip(children).filter(|(_, child)| !matches!(child, Value::None)))
        }
        _ => Ok(Value::None),
    }
}

/// The spec of the elements; if some of it is unknown, as the first element shows it.
fn spec_at_run_time(call: &mut Call, input: &Dataset) -> Result<ElementSpec> {
    if input.spec().is_ranked() {
        return Ok(input.spec().clone());
    }
    let Some(mut reader) = call.open(input)? else { return Err(Value::Unknown.mismatch("elements")) };
    let Some(first) = reader.next_chunk(1)? else {
        bail!("the dataset is empty, and its spec unknown"; "check its source and its filters")
    };
    first.spec().map_tensors(call.name(), |spec| Ok(spec.with_shape(spec.shape.without_sizes())))
}

fn stats(call: &mut Call) -> Result<Value> {
    let input = finite(call)?;
    let shapes = spec_at_run_time(call, &input)?.map(kept_axes);
    ensure!(shapes.leaves().iter().any(|shape| shape.is_some()), "there are no numbers in {}", input.spec(); "for strings, use `value_counts`");
    let Some(mut reader) = call.open(&input)? else {
        let opaque = |dtype, shape: &Dims| Value::from(Term::opaque(TensorSpec::dense(dtype, Shape::of(shape))));
        let parts = |shape: &Dims| {
            Moments::NAMES.map(|name| opaque(if name == "count" { DType::Int64 } else { DType::Float64 }, shape))
        };
        return summary(&shapes.map(|shape| shape.as_ref().map(parts)));
    };
    let mut moments = shapes
        .leaves()
        .into_iter()
        .map(|shape| shape.clone().map(Moments::new).transpose())
        .collect::<Result<Vec<_>>>()?;
    while let Some(chunk) = reader.next_chunk(UNBOUNDED)? {
        let (columns, mut leaves) = (chunk.columns("stats")?, Vec::new());
        ensure!(shapes.align(&columns, &mut leaves), "the elements differ in structure"; "give all the same fields");
        for (moments, column) in
            moments.iter_mut().zip(leaves).filter_map(|(moments, column)| moments.as_mut().zip(Some(column)))
        {
            for values in column.flat_values() {
                ensure!(values.dtype() != DType::String, "the elements mix numbers and strings"; "give all the same dtypes");
                moments.add(&values)?;
            }
        }
    }
    let mut finished = moments.iter().map(|moments| moments.as_ref().map(|moments| moments.finish().map(Value::from)));
    summary(&shapes.map(|_| finished.next().flatten()))
}

fn value_counts(call: &mut Call) -> Result<Value> {
    let (input, top, min_count) = (finite(call)?, call.arg::<Option<usize>>("top")?, call.arg("min_count")?);
    let spec = spec_at_run_time(call, &input)?;
    let dtypes: Vec<_> = spec
        .leaves()
        .into_iter()
        .map(|leaf| if let ItemSpec::Tensor(spec) = leaf { Some(spec.dtype) } else { None })
        .collect();
    let Some(dtype) =
        dtypes.first().copied().flatten().filter(|&dtype| dtypes.iter().all(|&other| other == Some(dtype)))
    else {
        bail!("cannot count the values of {spec} together"; "pick tensors of one dtype, as in `map(r => r.word)`")
    };
    let (values, counts): (Term, Term) = match call.open(&input)? {
        None => (Term::opaque(TensorSpec::dense(dtype, [None])), Term::opaque(TensorSpec::dense(DType::Int64, [None]))),
        Some(mut reader) => {
            let mut counts = Counts::new(dtype);
            while let Some(chunk) = reader.next_chunk(UNBOUNDED)? {
                chunk
                    .columns("value_counts")?
                    .leaves()
                    .into_iter()
                    .flat_map(|column| column.flat_values())
                    .try_for_each(|values| counts.add(&values))?;
            }
            let (values, counts) = counts.finish(top.unwrap_or(usize::MAX), min_count);
            (values.into(), counts.into())
        }
    };
    Value::record([("values", values.into()), ("counts", counts.into())])
}
