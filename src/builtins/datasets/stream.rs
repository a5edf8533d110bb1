//! The stages that nest, mix, group and carry state.

use super::stages::{batching, reshaping, seed};
use crate::engine::{source, stages};
use crate::error::{Result, bail, ensure};
use crate::interp::{Builtin, Call, FromValue, Machine, Value};
use crate::plan::{Dataset, ElementSpec, Node, Remainder, Size, Stacking, Stage, WindowSize, Windowing};
use crate::tensor::{DType, TensorSpec, Tree};
use crate::wording::plural;

/// Not the number of cores as in TensorFlow, so that the order is the same on every machine.
const CYCLE_LENGTH: usize = 16;

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "flat_map(dataset, map_func)",
        doc: "The elements of the datasets that a function makes of each element, one dataset after another.",
        example: "from_range(4) |> flat_map(n => from_range(n))",
        run: |call| {
            let input: Dataset = call.arg("dataset")?;
            let function = call.callback("map_func", input.spec())?;
            call.stage(stages::flat_map(&input, function).map_err(|error| call.blame("map_func", error))?)
        },
    },
    Builtin {
        signature: "interleave(dataset, map_func, cycle_length=none, block_length=none, num_parallel_calls=none, deterministic=none)",
        doc: "Like `flat_map`, but takes `block_length` elements in turn from `cycle_length` datasets, by default 1 from 16.",
        example: "from_range(2) |> interleave(n => from_range(3) |> map(i => (n, i)))",
        run: |call| {
            let input: Dataset = call.arg("dataset")?;
            let function = call.callback("map_func", input.spec())?;
            let is_automatic = call.arg::<Option<i64>>("cycle_length")?.is_none_or(|length| length == -1);
            let cycle = if is_automatic { CYCLE_LENGTH } else { call.positive("cycle_length")? };
            let block = if call.has("block_length") { call.positive("block_length")? } else { 1 };
            call.stage(
                stages::interleave(&input, function, cycle, block).map_err(|error| call.blame("map_func", error))?,
            )
        },
    },
    Builtin {
        signature: "window(dataset, size, shift=none, stride=1, drop_remainder=false)",
        doc: "Runs of `size` elements that begin `shift` apart, with a dataset in place of each tensor.",
        example: "from_range(5) |> window(3, shift=1) |> flat_map(w => w |> batch(3))",
        run: |call| {
            let (input, size): (Dataset, _) = (call.arg("dataset")?, call.positive("size")?);
            let shift = if call.has("shift") { call.positive("shift")? } else { size };
            let windowing = Windowing {
                size,
                shift,
                stride: call.positive("stride")?,
                drop_remainder: call.arg("drop_remainder")?,
            };
            call.stage(stages::window(&input, windowing))
        },
    },
    Builtin {
        signature: "frame(dataset, length, step=1)",
        doc: "Sliding windows of `length` elements that begin `step` apart, each as one batch.",
        example: "from_range(5) |> frame(3)",
        run: |call| {
            let (input, length, step) = (call.arg("dataset")?, call.positive("length")?, call.positive("step")?);
            call.stage(stages::frame(&input, length, step)?)
        },
    },
    Builtin {
        signature: "scan(dataset, initial_state, scan_func)",
        doc: "A `map` that carries a state, by `(state, element) => (next_state, result)`.",
        example: "from_range(5) |> scan(0, (sum, x) => (sum + x, sum + x))",
        run: scan,
    },
    Builtin {
        signature: "take_while(dataset, predicate)",
        doc: "The elements before the first for which a function gives false.",
        example: "counter() |> take_while(x => x * x < 20)",
        run: |call| {
            let input: Dataset = call.arg("dataset")?;
            let predicate = call.callback("predicate", input.spec())?;
            call.stage(stages::take_while(&input, predicate).map_err(|error| call.blame("predicate", error))?)
        },
    },
    Builtin {
        signature: r#"shard(dataset, num_shards, index, remainder="keep")"#,
        doc: r#"Every `num_shards`-th element from `index`; `remainder` "drop" or "pad" gives all shards the same count."#,
        example: "from_range(10) |> shard(3, 1)",
        run: shard,
    },
    Builtin {
        signature: "unique(dataset, key=none)",
        doc: "Drops each element that equals an earlier one, or whose `key` does.",
        example: "from_slices([3, 1, 13]) |> unique(n => n % 10)",
        run: |call| {
            let input: Dataset = call.arg("dataset")?;
            let key = call.has("key").then(|| call.callback("key", input.spec())).transpose()?;
            key.as_ref().map_or(input.spec(), |key| &key.spec).map_tensors("unique", |spec| Ok(spec.clone()))?;
            let keyed = key.as_ref().map_or(input.clone(), |key| stages::keyed::keyed(&input, key));
            call.stage(Stage::new(Node::Unique { is_keyed: key.is_some() }, &[&keyed], input.spec.clone()))
        },
    },
    Builtin {
        signature: "rebatch(dataset, batch_size, drop_remainder=false)",
        doc: "Splits batches and joins their elements in batches of another size, or of a list of sizes in turn.",
        example: "from_range(10) |> batch(4) |> rebatch(3)",
        run: |call| {
            let batches = call.arg("dataset")?;
            let elements = call.dataset(stages::unbatch(&batches, "rebatch")?);
            batching(call, &elements, Stacking)
        },
    },
    Builtin {
        signature: "group_by_window(dataset, key_func, reduce_func, window_size=none, window_size_func=none)",
        doc: "Gathers elements with the same integer key into windows, and gives what `(key, window) => dataset` makes of each.",
        example: "from_range(9) |> group_by_window(x => x % 2, (key, w) => w |> batch(3), 3)",
        run: group_by_window,
    },
    Builtin {
        signature: "counter(start=0, step=1, dtype=int64)",
        doc: "An endless dataset of numbers `step` apart.",
        example: "counter(10, -2) |> take(3)",
        run: |call| {
            let dtype: DType = call.arg("dtype")?;
            ensure!(dtype.is_number(), "a counter can't be of {dtype}"; "use an integer or float dtype");
            let (start, step) = (call.arg_if_known("start")?, call.arg_if_known("step")?);
            call.stage(source::range(start.unwrap_or_default(), step.unwrap_or_default(), None, dtype))
        },
    },
    Builtin {
        signature: "choose_from_datasets(datasets, choice_dataset, stop_on_empty_dataset=true)",
        doc: "For each number in `choice_dataset`, the next element of the dataset at that position.",
        example: "choose_from_datasets([counter(), counter(100)], from_slices([0, 1, 1, 0]))",
        run: |call| {
            let (inputs, choices, stop) =
                (datasets(call)?, call.arg("choice_dataset")?, call.arg("stop_on_empty_dataset")?);
            call.stage(stages::choose_from(&inputs, &choices, stop)?)
        },
    },
    Builtin {
        signature: "sample_from_datasets(datasets, weights=none, seed=none, stop_on_empty_dataset=false, rerandomize_each_iteration=true)",
        doc: "Mixes datasets at random, in proportion to `weights`.",
        example: "sample_from_datasets([from_range(3), from_range(10, 13)], weights=[0.8, 0.2])",
        run: sample_from_datasets,
    },
    Builtin {
        signature: "rejection_resample(dataset, class_func, target_dist, initial_dist=none, seed=none)",
        doc: "Drops elements at random so that their classes follow `target_dist`, and gives `(class, element)`. \
            Without `initial_dist` it first counts the classes, if the input can be read twice.",
        example: "from_range(20) |> rejection_resample(x => cast(x < 4, int64), [0.5, 0.5])",
        run: |call| {
            let input: Dataset = call.arg("dataset")?;
            let class = call.callback("class_func", input.spec())?;
            let target = shares(call, "target_dist", None)?;
            let initial = call.has("initial_dist").then(|| shares(call, "initial_dist", Some((target.len(), "class"))));
            let stage = stages::rejection_resample(&input, &class, target, initial.transpose()?, seed(call)?)?;
            call.stage(stage)
        },
    },
    Builtin {
        signature: "ignore_errors(dataset, log_warning=false)",
        doc: "Drops bad elements, and reports how many. A missing file, a failed read and a limit on memory still end the run.",
        example: "from_range(-1, 3) |> map(x => 6 // x) |> ignore_errors",
        run: |call| {
            let (input, warns_of_each) = (call.arg("dataset")?, call.arg_if_known("log_warning")?.unwrap_or_default());
            call.stage(Stage::over(
                &input,
                Node::IgnoreErrors { warns_of_each, site: call.site(), warn: call.warner() },
            ))
        },
    },
];

fn shard(call: &mut Call) -> Result<Value> {
    let remainder = |call: &mut Call| call.choice("remainder", Remainder::NAMED);
    // A check that isn't given the rank may still know the rest. A count of 0 is one that it doesn't.
    let count = call.positive("num_shards").unwrap_or(0) as u64;
    let stand_in = Node::Shard { count, index: 0, remainder: remainder(call).unwrap_or(Remainder::Pad) };
    reshaping(call, stand_in, |call| {
        let (count, index) = (call.positive("num_shards")? as u64, call.arg::<usize>("index")? as u64);
        ensure!(index < count, "there is no shard {index} of {count}"; "use an index from 0 to {}", count - 1);
        Ok(Node::Shard { count, index, remainder: remainder(call)? })
    })
}

fn scan(call: &mut Call) -> Result<Value> {
    let (input, function): (Dataset, _) = (call.arg("dataset")?, call.value("scan_func"));
    let step =
        |machine: &mut Machine, state: Value| match machine.call(&function, [state, Value::opaque(input.spec())?])? {
            Value::Tuple(pair) if pair.len() == 2 => Ok(pair[0].clone()),
            _ => Ok(Value::Unknown),
        };
    let (initial, general) = call.fold_state("initial_state", true, step)?;
    let arguments = Tree::Tuple(vec![call.spec_of(&general)?, input.spec().clone()]);
    let function = call.callback("scan_func", &arguments)?;
    // While checking, the state may be symbolic, and then the stage never runs.
    let initial = call.parts(&initial)?.try_map(|part| part.item()).unwrap_or(Tree::None);
    call.stage(stages::scan(&input, initial, function).map_err(|error| call.blame("scan_func", error))?)
}

fn group_by_window(call: &mut Call) -> Result<Value> {
    let input: Dataset = call.arg("dataset")?;
    let key = call.callback("key_func", input.spec())?;
    let size = match (call.has("window_size"), call.has("window_size_func")) {
        (true, false) => WindowSize::Fixed(call.positive("window_size")?),
        (false, true) => {
            WindowSize::ByKey(call.callback("window_size_func", &ElementSpec::from(TensorSpec::scalar(DType::Int64)))?)
        }
        _ => bail!("a window needs one size"; "pass either `window_size` or `window_size_func`"),
    };
    let windows = call.dataset(stages::windows_by_key(&input, &key, size)?);
    let reduce = call.callback("reduce_func", windows.spec())?;
    call.stage(stages::flat_map(&windows, reduce).map_err(|error| call.blame("reduce_func", error))?)
}

fn datasets(call: &mut Call) -> Result<Vec<Dataset>> {
    let items: Vec<Value> = call.arg("datasets")?;
    let inputs: Result<_> = items.iter().map(|item| Dataset::from_value(item, call)).collect();
    inputs.map_err(|error| call.blame("datasets", error))
}

/// An argument of proportions, with one for each of so many things if their number is given.
fn shares(call: &mut Call, name: &str, things: Option<(usize, &str)>) -> Result<Vec<f64>> {
    let shares: Vec<f64> = call.arg(name)?;
    if let Some((count, thing)) = things {
        ensure!(shares.len() == count, "`{name}` has {}, not {count}", plural(shares.len(), "number"); "give one for each {thing}");
    }
    let total: f64 = shares.iter().sum();
    let is_valid = total > 0.0 && total.is_finite() && shares.iter().all(|&share| share >= 0.0);
    ensure!(is_valid, "`{name}` can't be {shares:?}"; "use finite numbers of 0 or more, and not only zeros");
    Ok(shares)
}

fn sample_from_datasets(call: &mut Call) -> Result<Value> {
    let inputs = datasets(call)?;
    let weights = if call.has("weights") {
        shares(call, "weights", Some((inputs.len(), "dataset")))?
    } else {
        vec![1.0; inputs.len()]
    };
    let has_weights = call.has("weights");
    let sources = inputs.into_iter().zip(weights).enumerate().filter(|(_, (_, weight))| *weight > 0.0);
    let sources = sources.map(|(number, (input, weight))| {
        // With no weights given, a dataset that is plainly empty is passed over, as in TensorFlow.
        let may_be_empty = !has_weights && input.size == Size::Exactly(0);
        (if may_be_empty { input } else { Stage::over(&input, Node::NotEmpty(number)).into() }, weight)
    });
    let (inputs, weights): (Vec<_>, _) = sources.unzip();
    let each_epoch = call.arg::<Option<bool>>("rerandomize_each_iteration")?.unwrap_or(true);
    let stage = stages::sample_from(&inputs, weights, seed(call)?, each_epoch, call.arg("stop_on_empty_dataset")?)?;
    call.stage(stage)
}
