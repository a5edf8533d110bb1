//! The builtins that run a dataset and give a value. While checking, they give only its spec.

use crate::engine::stages::collate;
use crate::engine::{Reader, UNBOUNDED};
use crate::error::{Result, bail, ensure, fault};
use crate::interp::{Builtin, Call, Machine, ReadFrom, Rows, Term, Value};
use crate::limits::check_gathered_bytes;
use crate::plan::{Chunk, Collate, Dataset, Endless, Item, ItemSpec, Size, Stacking};
use crate::tensor::{DType, TensorSpec};

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "first(dataset)",
        doc: "The first element.",
        example: "from_range(5, 9) |> first",
        run: |call| {
            let input: Dataset = call.arg("dataset")?;
            let Some(reader) = call.open(&input)? else {
                return ReadFrom { dataset: input.clone(), rows: Rows::First }.value(input.spec());
            };
            let empty =
                || fault!("the dataset is empty, so it has no first element"; "check its source and its filters");
            Value::from_element_of(&reader.elements(1).next().ok_or_else(empty)??, input.spec())
        },
    },
    Builtin {
        signature: "get_single_element(dataset)",
        doc: "The element of a dataset that has exactly one.",
        example: "from_range(3) |> batch(8) |> get_single_element",
        run: |call| {
            let input: Dataset = call.arg("dataset")?;
            let Some(reader) = call.open(&input)? else {
                return ReadFrom { dataset: input.clone(), rows: Rows::All }.value(input.spec());
            };
            match &reader.elements(2).take(2).collect::<Result<Vec<_>>>()?[..] {
                [only] => Value::from_element_of(only, input.spec()),
                [] => bail!("the dataset has no element"; "check its source and its filters"),
                _ => bail!("the dataset has more than one element"; "use `first`, or `collect` them all"),
            }
        },
    },
    Builtin {
        signature: "collect(dataset)",
        doc: "All the elements as one batch.",
        example: "from_range(4) |> collect",
        run: collect,
    },
    Builtin {
        signature: "count(dataset)",
        doc: "The number of elements, computing no more of them than it must.",
        example: "from_range(10) |> filter(x => x > 6) |> count",
        run: |call| counting(call, |mut reader| reader.skip(UNBOUNDED)),
    },
    Builtin {
        signature: "drain(dataset)",
        doc: "Computes every element in full, drops it, and gives their number: for timing.",
        example: "from_range(100) |> batch(8) |> drain",
        run: |call| counting(call, Reader::drain),
    },
    Builtin {
        signature: "cardinality(dataset)",
        doc: "The number of elements if it is known without running: -1 for endless, -2 for unknown.",
        example: "from_range(10) |> batch(4) |> cardinality",
        run: |call| {
            Ok(match call.arg::<Dataset>("dataset")?.size {
                Size::Exactly(count) => Value::count(count),
                Size::Endless => Value::count(-1),
                Size::Unknown if call.may_act("it measures a dataset") => Value::count(-2),
                Size::Unknown => opaque_count(),
            })
        },
    },
    Builtin {
        signature: "reduce(dataset, initial_state, reduce_func)",
        doc: "Folds the elements into a state with `(state, element) => state`.",
        example: "from_range(5) |> reduce(0, (sum, x) => sum + x)",
        run: reduce,
    },
];

pub fn opaque_count() -> Value {
    Term::opaque(TensorSpec::scalar(DType::Int64)).into()
}

/// The argument `dataset`, which is to be read to its end.
pub fn finite(call: &mut Call) -> Result<Dataset> {
    let (input, name): (Dataset, _) = (call.arg("dataset")?, call.name());
    require_end(call, &input, format_args!("`{name}` would never finish"))?;
    Ok(input)
}

/// Refuses an endless dataset, with the `consequence` of taking it.
pub fn require_end(machine: &mut Machine, dataset: &Dataset, consequence: impl std::fmt::Display) -> Result<()> {
    let is_endless = match &dataset.endless {
        None => false,
        Some(Endless::Surely) => true,
        Some(Endless::UnlessEmpty(pass)) => match machine.open(pass)? {
            Some(mut reader) => !matches!(machine.session.silently(|| reader.next_chunk(1)), Ok(None)),
            // A check takes files that hold anything for a dataset that does.
            None => pass.file_bytes > Some(0),
        },
    };
    ensure!(!is_endless, "{consequence}, because the dataset is endless"; "put `take(n)` before it, or give `repeat` a count");
    Ok(())
}

fn counting(call: &mut Call, count: fn(Reader) -> Result<u64>) -> Result<Value> {
    let input = finite(call)?;
    call.note(|findings| findings.counted.push(input.clone()));
    call.open(&input)?.map_or_else(|| Ok(opaque_count()), |reader| count(reader).map(Value::count))
}

/// `what` names the elements if they outgrow the limit.
pub fn read_all(mut reader: Reader, what: &str) -> Result<Vec<Chunk>> {
    let (mut parts, mut bytes) = (Vec::new(), 0.0);
    while let Some(chunk) = reader.next_chunk(UNBOUNDED)? {
        bytes += (chunk.len() * chunk.row_bytes()) as f64;
        check_gathered_bytes(what, bytes)?;
        parts.push(chunk);
    }
    Ok(parts)
}

fn collect(call: &mut Call) -> Result<Value> {
    let input = finite(call)?;
    let spec = Stacking.spec(input.spec(), input.size.exact().map(|count| count as usize))?;
    spec.map_tensors("collect", |spec| spec.check_limits().map(|()| spec.clone()))?;
    let Some(reader) = call.open(&input)? else { return ReadFrom { dataset: input, rows: Rows::All }.value(&spec) };
    let parts = read_all(reader, "what `collect` has gathered")?;
    let element = match parts.iter().map(Chunk::len).sum() {
        0 => input.spec().try_map(|leaf| match leaf {
            ItemSpec::Tensor(spec) => spec.empty_batch().map(Item::Tensor),
            _ => bail!("cannot collect an empty dataset whose spec is unknown"; "check its source and its filters"),
        })?,
        rows => collate(&Stacking, &parts, rows, 0).remove(0)?.element(0),
    };
    Value::from_element_of(&element, &spec)
}

fn reduce(call: &mut Call) -> Result<Value> {
    let (input, function) = (finite(call)?, call.value("reduce_func"));
    let step = |machine: &mut Machine, state: Value| machine.call(&function, [state, Value::opaque(input.spec())?]);
    let (state, general) = call.fold_state("initial_state", false, step)?;
    let Some(reader) = call.open(&input)? else { return Ok(general) };
    call.reduce(reader, input.spec(), state, &function)
}
