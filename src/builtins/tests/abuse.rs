//! Every builtin with arguments that it was never meant for. `ABUSE=N cargo test abuse` tries N sets for each.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use crate::error::Result;
use crate::interp::diagnostic::Source;
use crate::interp::{Entry, Interpreter, Machine, Mode, Options, Session, Term, Value};
use crate::plan::{ElementSpec, Item, ItemSpec};
use crate::tensor::{DType, Tree, mix};
use crate::wording::commas;

const ARGUMENTS: &str = r#"[
  0, 1, 2, 3, -1, -2, 2 ** 40, 2 ** 62, 9223372036854775807, -9223372036854775808, 0.5, -1.5, nan, inf, 1e300,
  true, false, none, "", "a", "a b", "\xff", "(", "%d", "a.csv", int64, uint8, float32, float16, bool, string,
  [], [0], [1], [-1], [2, 3], [1, 0], [0, 2, 3], [2 ** 62, 2 ** 62], [2 ** 40, 0], [-9223372036854775808, 1], [0.5, 0.5],
  [[0, 1], [1, 2]], [[0], [2]], [[1, 2], [3]], [true, false], ["a", "b c"], [[1, 2], [3, 4]], [range(2), range(3)],
  constant(1), constant(2.0), constant("x"), range(3), cast(range(3) - 1, uint64), cast([-128, 127], int8), zeros([0]),
  zeros([0], int64), zeros([0, 3]), zeros([2, 0], int64), zeros([2 ** 40, 0]), zeros([0], string), ones([2, 3]),
  ones([3, 2], float64), ones([2, 2], float16), ones([2, 3], bool), ones([2, 1, 2], int32), fill([2, 2], "é"),
  ones([4, 5, 3], uint8), ones([2, 4, 4, 1]), zeros([0, 4, 3]), constant([nan, 1.0]),
  sparse.from_dense(eye(3)), sparse.from_dense([0, 5]), sparse.tensor([[0, 1]], ["s"], [2, 2]),
  sparse.tensor([[5, 7]], [1.0], [2 ** 40, 2 ** 40]), sparse.from_dense(zeros([0, 2])),
  ragged.constant([[1.5], []]), ragged.constant([[["a"], []], []]), ragged.from_row_lengths(zeros([0]), zeros([0], int64)),
  (1, 2), (range(2), "a"), {a: range(2), b: [1.0, 2.0]}, {}, int64[?], float32[2, ?], {a: int64[], b: string[?]},
  bytes, json, date, timestamp, duration, "2024-01-31", "1h", "UTC", [1, none], [none, "a"], [[1.5, none], none],
  constant([0, none]), constant([true, none]), cast("\xff", bytes), cast(["{}", "1"], json),
  cast(["2024-01-31", none], date), time.from_unix(0),
  time.from_unix([-9223372036854775807, 9223372036854775807], "ns"), time.days([1, -2]), from_slices([1, none]),
  from_slices({a: time.from_unix([1, none]), b: cast(["x", "y"], bytes)}),
  x => x, x => x > 0, x => 0, (a, b) => a, (a, b) => (a, b), x => from_range(2), len,
  from_range(5), from_range(0), from_slices(ones([3, 2])), from_slices([[1], [2, 3]]), from_slices(["a", ""]),
  from_slices({a: range(3)}), from_slices(sparse.from_dense(eye(2))), from_range(4) |> window(2), [from_range(2), from_range(3)],
]"#;

/// Whether `actual` is one of the things that `promised` stands for.
fn is_covered(actual: &ElementSpec, promised: &ElementSpec) -> bool {
    match (actual, promised) {
        (_, Tree::Leaf(ItemSpec::Unknown)) | (Tree::Leaf(ItemSpec::Unknown), _) => true,
        (Tree::Leaf(ItemSpec::Tensor(own)), Tree::Leaf(ItemSpec::Tensor(spec))) => {
            own.dtype == spec.dtype
                && (spec.shape.rank().is_none() || own.kind == spec.kind && own.shape.agrees_with(&spec.shape))
        }
        (Tree::Leaf(ItemSpec::Dataset(own)), Tree::Leaf(ItemSpec::Dataset(spec))) => is_covered(own, spec),
        (Tree::Leaf(_), _) | (_, Tree::Leaf(_)) => false,
        _ => promised
            .matching(actual)
            .is_some_and(|own| own.iter().zip(promised.children()).all(|(own, spec)| is_covered(own, spec))),
    }
}

/// Whether the call gives an answer; an error if the checker said anything else of it.
fn judge(session: &Arc<Session>, entry: &'static Entry, arguments: &[Value]) -> Result<bool, String> {
    let call = |mode, arguments: Vec<Value>| -> Result<(Value, Option<ElementSpec>)> {
        let mut interpreter = Interpreter::new(session.clone(), mode);
        let machine: &mut Machine = interpreter.machine();
        let value = machine.call(&Value::Builtin(std::slice::from_ref(entry)), arguments)?;
        let spec = if let Value::List(items) = &value {
            machine.spec_of(&Value::Tuple(items.clone()))
        } else {
            machine.spec_of(&value)
        };
        Ok((value, spec.ok()))
    };
    let hidden =
        |value: &Value| if let Value::Tensor(term) = value { Term::opaque(term.spec()).into() } else { value.clone() };
    let checked = call(Mode::Check, arguments.iter().map(hidden).collect());
    let Ok((value, spec)) = call(Mode::Run, arguments.to_vec()) else { return Ok(false) };
    match (checked, spec) {
        (Err(error), _) if error.is_fault() && !entry.effects.acts => {
            return Err(format!("runs, but the check says: {error}"));
        }
        (Ok((_, Some(promised))), Some(spec)) if !is_covered(&spec, &promised) => {
            return Err(format!("gives {spec}, not {promised}"));
        }
        _ => {}
    }
    std::hint::black_box(value.to_string());
    let Value::Dataset(dataset) = value else { return Ok(true) };
    for element in
        dataset.start(&session.context(0)).into_iter().flat_map(|reader| reader.elements(3).take(3)).flatten()
    {
        if !is_covered(&element.map(Item::spec), dataset.spec()) {
            return Err(format!("gives an element of {}, not {}", element.map(Item::spec), dataset.spec()));
        }
    }
    Ok(true)
}

/// The same value, with bytes for the text in its tensors.
fn as_bytes(value: &Value) -> Value {
    match (value, value.items()) {
        (Value::Str(text), _) => Value::bytes(&**text),
        (Value::Tensor(term), _) if let (DType::String, Some(text)) = (term.dtype(), term.known()) => {
            text.with_flat_values(text.flat_values().cast(DType::Bytes)).into()
        }
        (_, Some(items)) => value.with_items(items.iter().map(as_bytes).collect()).unwrap(),
        _ => value.clone(),
    }
}

/// Like [`judge`]. What takes text must take bytes too, unless it reads the text as a time.
fn judge_with_bytes(session: &Arc<Session>, entry: &'static Entry, arguments: &[Value]) -> Result<bool, String> {
    let answers = judge(session, entry, arguments)?;
    let has_times = arguments
        .iter()
        .map(Value::summary)
        .any(|shown| ["date", "time", "duration", "2024", "1970", "1h", "PT"].iter().any(|word| shown.contains(word)));
    if answers && !has_times && !judge(session, entry, &arguments.iter().map(as_bytes).collect::<Vec<_>>())? {
        return Err("takes text, but not bytes".into());
    }
    Ok(answers)
}

#[test]
fn any_call_gives_an_error_or_what_the_checker_promised() {
    let tries = std::env::var("ABUSE").map_or(150, |tries| tries.parse().unwrap());
    let (scratch, options) =
        (tempfile::tempdir().unwrap(), Options { threads: 1, seed: Some(0), ..Options::default() });
    let session = Session::new(options, crate::builtins::table());
    let source =
        session.add_source(Source { name: "arguments".into(), text: ARGUMENTS.into(), folder: scratch.path().into() });
    let Ok(Some(Value::List(pool))) = Interpreter::new(session.clone(), Mode::Run).run(source) else {
        panic!("bad arguments")
    };
    let (mut failures, mut answers) = (Vec::new(), 0);
    let names: std::collections::BTreeSet<_> =
        session.builtins.headings().flat_map(|(_, all)| all.map(|builtin| builtin.name())).collect();
    for entry in names.into_iter().flat_map(|name| session.builtins.forms(name).unwrap()) {
        let (parameters, mut state) =
            (entry.parameters(), farmhash2::fingerprint64(entry.builtin.signature.as_bytes()));
        let mut below = |count: usize| {
            state = mix(state, 0);
            state as usize % count
        };
        // Arguments that gave an answer are varied, so as to get past the first checks.
        let mut fruitful: Vec<Vec<Value>> = Vec::new();
        for _ in 0..if parameters.is_empty() { 1 } else { tries } {
            let mut arguments: Vec<_> = match fruitful.get(below(fruitful.len() + 1)) {
                Some(earlier) => earlier.clone(),
                None => parameters
                    .iter()
                    .map(|parameter| parameter.default.clone().unwrap_or_else(|| pool[below(pool.len())].clone()))
                    .collect(),
            };
            if let Some(changed) = arguments.get_mut(below(parameters.len() + 1)) {
                *changed = pool[below(pool.len())].clone();
            }
            let described = || format!("{}({})", entry.name, commas(arguments.iter().map(Value::summary)));
            match catch_unwind(AssertUnwindSafe(|| session.silently(|| judge_with_bytes(&session, entry, &arguments))))
                .unwrap_or(Err("panics".into()))
            {
                Ok(true) => fruitful.push(arguments),
                Ok(false) => {}
                Err(problem) => {
                    failures.push(format!("{} {problem}", described()));
                    break;
                }
            }
        }
        answers += fruitful.len();
    }
    assert!(failures.is_empty() && answers > 20 * tries, "{answers} answers\n{}", failures.join("\n"));
}
