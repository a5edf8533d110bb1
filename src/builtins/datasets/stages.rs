//! The stages that most pipelines are made of.

use crate::engine::stages;
use crate::error::{Result, bail, fault};
use crate::interp::{Builtin, Call, FromValue, Value};
use crate::plan::{Collate, Dataset, Node, Seed, Shuffling, Stacking, Stage};
use crate::tensor::Tree;

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "map(dataset, map_func, num_parallel_calls=none, deterministic=none)",
        doc: "Applies a function to each element, in parallel and in order.",
        example: "from_range(4) |> map(x => x * x)",
        run: |call| {
            let input: Dataset = call.arg("dataset")?;
            let function = call.callback("map_func", input.spec())?;
            call.stage(stages::map(&input, function))
        },
    },
    Builtin {
        signature: "filter(dataset, predicate)",
        doc: "Keeps the elements for which a function gives true.",
        example: "from_range(6) |> filter(x => x % 2 == 0)",
        run: |call| {
            let input: Dataset = call.arg("dataset")?;
            let predicate = call.callback("predicate", input.spec())?;
            call.stage(stages::filter(&input, predicate).map_err(|error| call.blame("predicate", error))?)
        },
    },
    Builtin {
        signature: "shuffle(dataset, buffer_size=none, seed=none, reshuffle_each_iteration=true)",
        doc: "Draws elements at random from a buffer, by default the whole dataset; a seed gives TensorFlow's order.",
        example: "from_range(8) |> shuffle(4, seed=1)",
        run: shuffle,
    },
    Builtin {
        signature: "batch(dataset, batch_size, drop_remainder=false, num_parallel_calls=none, deterministic=none)",
        doc: "Stacks consecutive elements along a new first axis.",
        example: "from_range(5) |> batch(2)",
        run: |call| call.arg("dataset").and_then(|input| batching(call, &input, Stacking)),
    },
    Builtin {
        signature: "unbatch(dataset)",
        doc: "Splits each element along its first axis.",
        example: "from_tensors([[1, 2], [3, 4]]) |> unbatch",
        run: |call| {
            let input = call.arg("dataset")?;
            call.stage(stages::unbatch(&input, "unbatch")?)
        },
    },
    Builtin {
        signature: "repeat(dataset, count=none)",
        doc: "Runs the dataset `count` times, or endlessly, each time as a new epoch.",
        example: "from_range(3) |> repeat(2)",
        run: |call| reshaping(call, Node::Repeat(None), |call| count(call).map(Node::Repeat)),
    },
    Builtin {
        signature: "take(dataset, count)",
        doc: "The first `count` elements; all for -1.",
        example: "from_range(9) |> take(3)",
        run: |call| reshaping(call, Node::Take(1), |call| Ok(count(call)?.map_or(Node::Identity, Node::Take))),
    },
    Builtin {
        signature: "skip(dataset, count)",
        doc: "All but the first `count` elements; none for -1.",
        example: "from_range(9) |> skip(6)",
        run: |call| reshaping(call, Node::Skip(1), |call| Ok(count(call)?.map_or(Node::Take(0), Node::Skip))),
    },
    Builtin {
        signature: "enumerate(dataset, start=0)",
        doc: "Pairs each element with its position, as `(position, element)`.",
        example: r#"from_slices(["a", "b"]) |> enumerate"#,
        run: |call| {
            let (input, start) = (call.arg("dataset")?, call.arg_if_known("start")?);
            call.stage(stages::enumerate(&input, start.unwrap_or_default()))
        },
    },
    Builtin {
        signature: "zip(..datasets)",
        doc: "Joins datasets, or a tuple or record of them, element by element, until the shortest ends. It joins lists and tensors too.",
        example: r#"zip(from_range(9), from_slices(["a", "b"]))"#,
        run: |call| {
            let is_dataset = |part: &Value| matches!(part, Value::Dataset(_) | Value::Unknown | Value::Foreign(_));
            let given = match call.value("datasets") {
                Value::Tuple(parts) if parts.len() > 1 && !parts.iter().any(|part| holds(part, &is_dataset)) => {
                    return crate::builtins::scripts::lists::zip(call, &parts);
                }
                Value::Tuple(items) if items.len() == 1 => items[0].clone(),
                all => all,
            };
            let given = if let Value::List(items) = given { Value::Tuple(items) } else { given };
            let inputs = given.to_tree(&mut |leaf| Dataset::from_value(leaf, call).map(Tree::Leaf))?;
            call.stage(stages::zip(inputs)?)
        },
    },
    Builtin {
        signature: "concatenate(dataset, other)",
        doc: "The elements of one dataset, then those of another.",
        example: "from_range(2) |> concatenate(from_range(5, 7))",
        run: |call| {
            let (first, second) = (call.arg("dataset")?, call.arg("other")?);
            call.stage(stages::concatenate(&first, &second)?)
        },
    },
    Builtin {
        signature: "prefetch(dataset, buffer_size=none)",
        doc: "Changes nothing, since every pipeline reads ahead.",
        example: "from_range(3) |> prefetch(AUTOTUNE)",
        run: |call| {
            call.arg_if_known::<Option<i64>>("buffer_size")?;
            call.arg::<Dataset>("dataset").map(Value::from)
        },
    },
    Builtin {
        signature: "at_epoch(dataset, epoch)",
        doc: "The dataset as it is in one epoch, whichever its consumer asks for.",
        example: "from_range(5) |> shuffle(seed=1) |> at_epoch(3)",
        run: |call| reshaping(call, Node::AtEpoch(0), |call| Ok(Node::AtEpoch(call.arg::<usize>("epoch")? as u64))),
    },
];

/// A stage that drops, repeats or reorders elements. So its spec is known even if its arguments aren't yet, and the lints
/// then see `stand_in`.
pub fn reshaping(call: &mut Call, stand_in: Node, node: impl FnOnce(&mut Call) -> Result<Node>) -> Result<Value> {
    let input: Dataset = call.arg("dataset")?;
    let stage = match node(call) {
        Err(error) if !error.is_fault() => Stage::over(&input, stand_in).into_placeholder(),
        node => Stage::over(&input, node?),
    };
    call.stage(stage)
}

fn shuffle(call: &mut Call) -> Result<Value> {
    let stand_in = Shuffling {
        buffer_size: None,
        seed: if call.has("seed") { Seed::Given(0) } else { Seed::Derived(0) },
        each_epoch: !call.value("reshuffle_each_iteration").is(&Value::Bool(false)),
    };
    reshaping(call, Node::Shuffle(stand_in), |call| {
        let buffer_size = call.has("buffer_size").then(|| call.positive("buffer_size")).transpose()?;
        let each_epoch = call.arg::<Option<bool>>("reshuffle_each_iteration")?.unwrap_or(true);
        let shuffling = Shuffling { buffer_size, seed: seed(call)?, each_epoch };
        Ok(stages::shuffle(&call.arg("dataset")?, shuffling)?.node)
    })
}

/// Batches `input` by the arguments `batch_size` and `drop_remainder`.
pub fn batching(call: &mut Call, input: &Dataset, collate: impl Collate) -> Result<Value> {
    let stage = match batch_sizes(call).and_then(|sizes| Ok((sizes, call.arg("drop_remainder")?))) {
        Ok((sizes, drop_remainder)) => stages::batch(input, &sizes, drop_remainder, collate)?,
        Err(error) if error.is_fault() => return Err(error),
        Err(_) => stages::batch(input, &[1], false, collate)?.into_placeholder(),
    };
    call.stage(stage)
}

/// Only `rebatch` takes a list of sizes.
fn batch_sizes(call: &mut Call) -> Result<Vec<usize>> {
    match call.arg::<Vec<i64>>("batch_size") {
        Ok(sizes) if call.name() == "rebatch" && sizes.iter().min() > Some(&0) => {
            Ok(sizes.iter().map(|&size| size as usize).collect())
        }
        Ok(sizes) if call.name() == "rebatch" && sizes.len() > 1 => {
            bail!("the batch sizes {sizes:?} must be at least 1"; "use positive numbers")
        }
        _ => Ok(vec![call.positive("batch_size")?]),
    }
}

/// The argument `seed`, or else one that follows from the script's.
pub fn seed(call: &mut Call) -> Result<Seed> {
    Ok(call.arg::<Option<i64>>("seed")?.map_or_else(|| Seed::Derived(call.stage_key()), Seed::Given))
}

/// The argument `count`; none for "all".
fn count(call: &mut Call) -> Result<Option<u64>> {
    match call.arg::<Option<i64>>("count")? {
        None | Some(-1) => Ok(None),
        Some(count @ 0..) => Ok(Some(count as u64)),
        Some(count) => Err(call.blame("count", fault!("`count` can't be {count}"; "use 0 or more, or -1 for all"))),
    }
}

/// Whether `value`, or anything inside it, passes `test`.
fn holds(value: &Value, test: &impl Fn(&Value) -> bool) -> bool {
    test(value) || value.items().is_some_and(|items| items.iter().any(|item| holds(item, test)))
}
