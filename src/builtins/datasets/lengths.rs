//! The stages that go by the lengths of sequences: packing, batches by a budget, and mixtures by tokens.

use super::sequences::{padded_by, padding_value};
use crate::engine::stages;
use crate::error::{Result, bail, ensure};
use crate::interp::{Builtin, Call, FromValue, Value};
use crate::plan::{Budget, Dataset, ElementSpec, ItemSpec, Mixture, Overlong, Packing};
use crate::tensor::token_fields::IDS;
use crate::tensor::{Dense, Padding, Tree};
use crate::wording::{names, plural, suggest};

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: r#"pack(dataset, length, pad_value=0, strategy="wrap", overlong=none, drop_remainder=false, lookahead=2000)"#,
        doc: "Lays vectors, or records of them, in rows of `length`, with `segment_ids` and `positions`. A scalar \
            field comes once for each document.",
        example: "from_slices([[1, 2, 3], [4, 5]]) |> pack(4)",
        run: pack,
    },
    Builtin {
        signature: "budget_batch(dataset, budget, length=none, padding_values=none, side=\"right\", pad_to_multiple_of=1, \
            lookahead=none, max_rows=none, with_lengths=false)",
        doc: "Padded batches whose rows times longest length is within `budget`; `lookahead` elements at a time are sorted by length.",
        example: "from_range(1, 7) |> map(n => range(n)) |> budget_batch(8)",
        run: budget_batch,
    },
    Builtin {
        signature: r#"mix(datasets, weights=none, at=none, temperature=1.0, by=none, when_empty="repeat", report=false)"#,
        doc: "Mixes a list or record of datasets so that their shares of the tokens follow `weights`, or a list of weights for each count in `at`.",
        example: "mix([from_tensors([1, 1, 1]) |> repeat, from_tensors([2]) |> repeat], [0.5, 0.5]) |> take(4)",
        run: mix,
    },
];

/// One value is for the vector, or for a record's first field of the ids' kind. A record gives one to each field that it names.
fn pad_values(call: &mut Call, spec: &ElementSpec) -> Result<Vec<(String, Dense)>> {
    let given = match (call.value("pad_value"), spec) {
        (Value::Int(0), _) => return Ok(vec![]),
        (Value::Record(record), _) => record.iter().map(|(name, value)| (Some(name.clone()), value.clone())).collect(),
        (value, Tree::Record(names, _)) => {
            let rank = |name: &str| spec.field(name)?.as_tensor()?.shape.rank();
            let ids = names.iter().find(|name| IDS.contains(&&***name));
            vec![(ids.or(names.iter().find(|name| rank(name) != Some(0))).cloned(), value)]
        }
        (value, _) => vec![(None, value)],
    };
    let mut values = Vec::new();
    for (name, value) in given {
        let leaf = match (&name, spec) {
            (Some(name), Tree::Record(fields, _)) if !fields.contains(name) => {
                bail!("the elements have no field {}", names([name]); "{}", suggest(name, "fields", fields.iter().map(|own| &**own)))
            }
            _ => name.as_ref().map_or(Some(spec), |name| spec.field(name)).and_then(ElementSpec::as_tensor),
        };
        let value =
            padding_value(call, &value, &leaf.map_or(ItemSpec::Unknown, |leaf| ItemSpec::Tensor(leaf.clone())))?;
        values.push((name.map_or(String::new(), |name| format!(".{}", crate::tensor::key(&name))), value));
    }
    Ok(values)
}

fn pack(call: &mut Call) -> Result<Value> {
    let (input, length): (Dataset, _) = (call.arg("dataset")?, call.positive("length")?);
    let cuts = call.choice("strategy", &[("wrap", true), ("best_fit", false)])?;
    let policies = [
        ("error", Overlong::Error),
        ("truncate", Overlong::Truncate),
        ("split", Overlong::Split),
        ("drop", Overlong::Drop),
    ];
    let overlong = call.has("overlong").then(|| call.choice("overlong", &policies)).transpose()?;
    ensure!(!cuts || overlong.is_none(), "`overlong` is for documents that stay whole"; "pass `strategy=\"best_fit\"` too");
    let packing = Packing {
        length,
        pad_values: pad_values(call, input.spec()).map_err(|error| call.blame("pad_value", error))?,
        lookahead: (!cuts).then(|| call.positive("lookahead")).transpose()?,
        overlong: (!cuts).then(|| overlong.unwrap_or(Overlong::Error)),
        drop_remainder: call.arg("drop_remainder")?,
        warn: call.warner(),
    };
    call.stage(stages::pack(&input, packing)?)
}

fn budget_batch(call: &mut Call) -> Result<Value> {
    let (input, total): (Dataset, f64) = (call.arg("dataset")?, call.arg("budget")?);
    ensure!(total > 0.0, "`budget` can't be {total}"; "use a positive number");
    let length = call.has("length").then(|| call.callback("length", input.spec())).transpose()?;
    let multiple = call.positive("pad_to_multiple_of")?;
    let [lookahead, most_rows] =
        ["lookahead", "max_rows"].map(|name| call.has(name).then(|| call.positive(name)).transpose());
    let padded = padded_by(call, &Value::None, Padding { multiple, ..Padding::default() })?;
    let budget = Budget { total, multiple, lookahead: lookahead?, most_rows: most_rows?.unwrap_or(usize::MAX), padded };
    call.stage(stages::budget_batch(&input, length.as_ref(), budget)?)
}

/// One row of weights as shares, in the order of `sources`.
fn shares(call: &mut Call, weights: &Value, sources: &Value, temperature: f64) -> Result<Vec<f64>> {
    let count = sources.items().map_or(0, |items| items.len());
    let weights: Vec<f64> = match (weights, sources) {
        (Value::None, _) => vec![1.0; count],
        (Value::Record(weights), Value::Record(sources)) if weights.names.len() == count => {
            sources.names.iter().map(|name| f64::from_value(weights.field(name)?, call)).collect::<Result<_>>()?
        }
        _ => Vec::from_value(weights, call)?,
    };
    ensure!(weights.len() == count, "there are {}, not {count}", plural(weights.len(), "weight"); "give one for each dataset");
    let largest = weights.iter().copied().fold(0.0, f64::max);
    let is_valid = largest > 0.0 && largest.is_finite() && weights.iter().all(|&weight| weight >= 0.0);
    ensure!(is_valid, "the weights can't be {weights:?}"; "use finite numbers of 0 or more, and not only zeros");
    let tempered: Vec<_> = weights.iter().map(|weight| (weight / largest).powf(temperature.recip())).collect();
    Ok(tempered.iter().map(|weight| weight / tempered.iter().sum::<f64>()).collect())
}

fn mix(call: &mut Call) -> Result<Value> {
    let (sources, temperature): (_, f64) = (call.value("datasets"), call.arg("temperature")?);
    ensure!(temperature > 0.0 && temperature.is_finite(), "`temperature` can't be {temperature}"; "use a positive number");
    let Some(items) = sources.items() else {
        return Err(call.blame("datasets", sources.mismatch("a list or a record of datasets")));
    };
    let inputs: Result<Vec<_>> = items.iter().map(|item| Dataset::from_value(item, call)).collect();
    let inputs = inputs.map_err(|error| call.blame("datasets", error))?;
    let (points, rows) = match call.arg::<Option<Vec<f64>>>("at")? {
        Some(points) => (points, call.arg::<Vec<Value>>("weights")?),
        None => (vec![0.0], vec![call.value("weights")]),
    };
    let is_schedule = !points.is_empty()
        && points.len() == rows.len()
        && points.is_sorted()
        && points.iter().all(|point| point.is_finite());
    ensure!(is_schedule, "`at` must ascend, with a count of tokens for each list of weights"; "write it like `weights=[[1, 0], [0, 1]], at=[0, 1e9]`");
    let rows: Result<Vec<_>> = rows.iter().map(|row| shares(call, row, &sources, temperature)).collect();
    let name = |position: usize| match &sources {
        Value::Record(record) => names([&record.names[position]]),
        _ => format!("dataset {position}"),
    };
    let mixture = Mixture {
        names: (0..inputs.len()).map(name).collect(),
        schedule: points.into_iter().zip(rows.map_err(|error| call.blame("weights", error))?).collect(),
        field: call.arg("by")?,
        repeats: call.choice("when_empty", &[("repeat", true), ("stop", false)])?,
        reports: call.arg("report")?,
        warn: call.warner(),
    };
    call.stage(stages::mix(&inputs, mixture)?)
}
