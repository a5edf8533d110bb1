//! Splitting, sorting and grouping: what is written by hand elsewhere, and often wrongly.

use std::ops::Range;

use super::consume::finite;
use crate::engine::stages;
use crate::error::{Result, ensure};
use crate::interp::{Builtin, Call, FromValue, Record, Value};
use crate::plan::{Callback, Dataset, ElementSpec, Period};
use crate::tensor::instants::require_ordered;
use crate::tensor::ops::member::IsIn;
use crate::tensor::{DType, Dense};

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "partition(dataset, shares=none, key=none, seed=0, stratify=none, folds=none)",
        doc: "A record of disjoint datasets, the same in every epoch, by a hash of each element or of its `key`; or so \
            many `folds` of `{train, val}`. `stratify` gives the classes that each part must have its share of.",
        example: "let parts = from_range(100) |> partition({train: 0.9, val: 0.1})\ncount(parts.val)",
        run: partition,
    },
    Builtin {
        signature: "split_by_time(dataset, time, ends)",
        doc: "A record of disjoint datasets, each with the times from the end of the one before up to its own; `none` is no end.",
        example: "let parts = from_range(10) |> split_by_time(t => t, {train: 8, val: none})\ncollect(parts.val)",
        run: split_by_time,
    },
    Builtin {
        signature: "sort_by(dataset, key, descending=false)",
        doc: "The elements in order of a scalar key, or of a tuple of them. It is stable, and uses the disk for what outgrows memory.",
        example: "from_slices([3, 1, 2]) |> sort_by(x => x)",
        run: |call| {
            let input = finite(call)?;
            let (key, descending) = (call.callback("key", input.spec())?, call.arg("descending")?);
            call.stage(stages::sort_by(&input, &key, descending)?)
        },
    },
    Builtin {
        signature: "histories(dataset, key, time)",
        doc: "Pairs of a key and its elements as one ragged batch in order of time. It uses the disk for what outgrows memory.",
        example: "from_slices({user: [7, 8, 7], day: [2, 1, 1]}) |> histories(r => r.user, r => r.day)",
        run: |call| {
            let input = finite(call)?;
            let (key, time) = (call.callback("key", input.spec())?, call.callback("time", input.spec())?);
            call.stage(stages::histories(&input, &key, &time)?)
        },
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
];

fn partition(call: &mut Call) -> Result<Value> {
    const MOST_FOLDS: usize = 1000;
    ensure!(
        call.has("shares") != call.has("folds"), "`partition` needs either shares or a number of folds";
        "write `partition({{train: 0.8, val: 0.2}})` or `partition(folds=5)`"
    );
    let input: Dataset = if call.has("stratify") { finite(call)? } else { call.arg("dataset")? };
    let key = steady_function(call, "key", &input)?;
    let class = steady_function(call, "stratify", &input)?;
    if key.is_none() {
        input.spec().map_tensors("partition", |spec| Ok(spec.clone()))?;
    }
    let seed = call.arg::<i64>("seed")? as u64;
    let parts = |shares: &[Range<f64>]| stages::parts(&input, key.as_ref(), class.as_ref(), seed, shares);

    if call.has("shares") {
        let names: Record = call.arg("shares")?;
        let stages = parts(&ranges(call, &names)?).into_iter().zip(names.names.iter());
        let datasets = stages.map(|(stage, name)| call.named_dataset(stage, name).into()).collect();
        return Value::Record(names).with_items(datasets);
    }
    let folds = call.positive("folds")?;
    ensure!((2..=MOST_FOLDS).contains(&folds), "there can't be {folds} folds"; "use from 2 to {MOST_FOLDS}");
    let boundary = |fold: usize| fold as f64 / folds as f64;
    let shares = (0..folds).flat_map(|fold| [boundary(fold + 1)..boundary(fold), boundary(fold)..boundary(fold + 1)]);
    let stages = parts(&shares.collect::<Vec<_>>());
    let fold = |(number, pair): (usize, &[_])| {
        let named = pair.iter().cloned().zip(["train", "val"]);
        Value::record(named.map(|(stage, name)| (name, call.named_dataset(stage, &format!("{name} {number}")).into())))
    };
    Value::tuple(stages.chunks(2).enumerate().map(fold).collect::<Result<Vec<_>>>()?)
}

/// The argument `name` of `partition`, if it is given. It must give the same tensors for an element in every epoch.
fn steady_function(call: &mut Call, name: &str, input: &Dataset) -> Result<Option<Callback>> {
    let Some(function) = call.has(name).then(|| call.callback(name, input.spec())).transpose()? else {
        return Ok(None);
    };
    ensure!(
        function.random_key.is_none(), "the `{name}` of a partition can't be random, or its parts would overlap";
        "use an id or a field of the element"
    );
    function.spec.map_tensors("partition", |spec| Ok(spec.clone()))?;
    Ok(Some(function))
}

/// The stretch from 0 to 1 that each of the `shares` takes.
fn ranges(call: &mut Call, shares: &Record) -> Result<Vec<Range<f64>>> {
    let shares = shares.values.iter().map(|share| f64::from_value(share, call)).collect::<Result<Vec<_>>>();
    let shares = shares.map_err(|error| call.blame("shares", error))?;
    let total: f64 = shares.iter().sum();
    ensure!(shares.iter().all(|&share| share >= 0.0), "the shares {shares:?} can't be negative"; "use numbers from 0 to 1");
    ensure!((total - 1.0).abs() < 1e-6, "the shares add up to {}, not 1", total as f32; "change them, or add a part for the rest");
    let mut end = 0.0;
    let range = |share: &f64| {
        let start = end;
        end += share;
        start / total..end / total
    };
    Ok(shares.iter().map(range).collect())
}

fn split_by_time(call: &mut Call) -> Result<Value> {
    let (input, names): (Dataset, Record) = (call.arg("dataset")?, call.arg("ends")?);
    let time = call.callback("time", input.spec())?;
    ensure!(time.random_key.is_none(), "a time can't be random, or the parts would overlap"; "use a field of the element");
    let dtype = time.spec.as_tensor().filter(|spec| spec.shape.rank().unwrap_or(0) == 0).map(|spec| spec.dtype);
    ensure!(
        dtype.is_some() || time.spec == ElementSpec::UNKNOWN, "a time must be one value, found {}", time.spec;
        "return one"
    );
    dtype.map_or(Ok(()), require_ordered)?;
    let mut parts = Vec::new();
    let mut period = Period { start: None, end: None };
    for (position, (name, end)) in names.iter().enumerate() {
        let end = match end_of_period(call, end, dtype) {
            Err(error) if !error.is_fault() && call.is_checking() => {
                let stage = stages::period(&input, &time, period.clone()).into_placeholder();
                parts.push(call.named_dataset(stage, name).into());
                continue;
            }
            end => end.map_err(|error| call.blame("ends", error))?,
        };
        period = Period { start: period.end, end };
        // A check leaves out the ends that it doesn't know.
        let follows_endless = position > 0 && period.start.is_none() && !call.is_checking();
        ensure!(
            !follows_endless && period.instants(dtype).ok().is_none_or(|times| !times.is_empty()),
            "the part `{name}` ends no later than it begins";
            "list the parts from the earliest, with `none` only for the last"
        );
        parts.push(call.named_dataset(stages::period(&input, &time, period.clone()), name).into());
    }
    Value::Record(names).with_items(parts)
}

/// None for `none` and for infinity. `times` is the dtype that it will be compared with, if that is known.
fn end_of_period(call: &mut Call, end: &Value, times: Option<DType>) -> Result<Option<Dense>> {
    if matches!(end, Value::None | Value::Float(f64::INFINITY)) {
        return Ok(None);
    }
    let end = call.untyped_term(end)?;
    end.operand().require_scalar("an end")?;
    let end = end.require_known()?.flat_values();
    times.map_or(Ok(end.clone()), |times| end.comparable_with(times)).map(Some)
}
