//! On random scripts, neither the rules, the chunks, the threads nor a resume can be observed.

mod changes;
mod compiled;
mod splits;

use std::path::Path;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::{Dealing, Pass, PassSettings, Turn};
use crate::engine::{Checkpoint, UNBOUNDED};
use crate::interp::diagnostic::Source;
use crate::interp::{Options, Session, Value};
use crate::plan::{Dataset, Element, Item};
use crate::tensor::DType;

const RECORDS: &str = r#"from_range(90) |> map(n => {a: n, b: n * 7 % 13, s: f"row {n}"})"#;

const FORMATS: &[&str] = &[
    "csv",
    "tfrecord",
    "jsonl",
    #[cfg(feature = "parquet")]
    "parquet",
];

/// Each takes and gives such records.
const STAGES: &[&str] = &[
    "map(r => {a: r.a * 3 % 101, b: r.b + r.a * 3 % 101, s: r.s})",
    "map(r => {a: r.b, b: 1, s: r.s})",
    "map(r => { let unread = r.a * 2; {a: if r.b > 4 { r.a + 1 } else { r.b }, b: r.b, s: r.s} })",
    "map(r => {a: r.a + cast(random.uniform([]) * 9, int64), b: r.b, s: r.s})",
    "map(r => {a: r.a, b: 99 // (r.a % 5), s: r.s}) |> filter(r => r.a != 7) |> ignore_errors",
    "map(r => {a: cast(floor(sqrt(cast(r.a, float32) * 0.5 + 1) * 3), int64), b: r.b, s: r.s})",
    "filter(r => r.b % 3 != 0)",
    "filter(r => random.uniform([]) < 0.8)",
    "shuffle(11)",
    "shuffle",
    "unique(r => r.a % 60)",
    "sort_by(r => (r.b % 4, r.s), descending=true)",
    "histories(r => r.a % 7, r => r.b) |> map((k, h) => {a: k + h.a[-1], b: reduce_sum(h.b), s: h.s[0]})",
    "join({b: [0, 1, 1, 5, 7], c: range(5)}, on=\"b\", missing=\"drop\", repeated=\"all\") |> map(r => {a: r.a, b: r.c, s: r.s})",
    "join({b: range(9), c: range(9)}, on=\"b\", missing=\"fill\", defaults={c: 3}) |> map(r => {a: r.a, b: r.c, s: r.s})",
    "(d => split_by_time(d |> concatenate(from_tensors({a: 1, b: 1, s: \"\"})), r => r.b, {x: 6, y: none}).x)",
    "take(47)",
    "skip(5)",
    "shard(3, 1)",
    "shard(4, 2, remainder=\"drop\")",
    "repeat(2)",
    "take_while(r => r.a != 77)",
    "enumerate |> map((n, r) => {a: n, b: r.b, s: r.s})",
    "scan(0, (total, r) => (total + r.b, {a: total % 97, b: r.b, s: r.s}))",
    "map(r => { var n = r.a; var steps = 0; while n > 1 { n //= 2; steps += 1 }; {a: r.a, b: steps, s: r.s} })",
    "flat_map(r => { fn copies(r) { for n in range(r.b % 3) { yield {a: r.a + n, b: r.b, s: r.s} } }; copies(r) })",
    "batch(4) |> unbatch",
    "window(3, 2) |> flat_map(w => zip(w) |> batch(3)) |> map(w => {a: reduce_sum(w.a), b: w.b[0], s: w.s[-1]})",
    "map(r => range(r.b % 5 + 1) + r.a) |> pack(8) |> map(p => {a: reduce_sum(p.tokens), b: p.tokens[0], s: \"p\"})",
    "map(r => range(r.b % 5 + 1) + r.a) |> pack(8, strategy=\"best_fit\", lookahead=9) \
        |> map(p => {a: reduce_sum(p.tokens), b: p.tokens[0], s: \"p\"})",
    "map(r => range(r.b % 5 + 1) + r.a) |> budget_batch(12, lookahead=7) |> map(p => {a: reduce_sum(p), b: p[0, 0], s: \"p\"})",
    "map(r => range(r.b % 5 + 1) + r.a) |> (d => mix([d, from_tensors([1, 2]) |> repeat], when_empty=\"stop\")) \
        |> map(p => {a: reduce_sum(p), b: p[0], s: \"m\"})",
];

const ENDINGS: &[&str] =
    &["", "|> map(r => r.a)", "|> map(r => r.s) |> batch(5)", "|> batch(7) |> map(r => r.b)", "|> map(r => 0)"];

fn reader_of(format: &str) -> String {
    format!("read_{}", format.replace("tfrecord", "examples"))
}

fn pipelines() -> impl Strategy<Value = String> {
    let readers = FORMATS.iter().map(|format| format!("{}(\"rows*.{format}\")", reader_of(format)));
    let others = [
        RECORDS.into(),
        format!("{RECORDS} |> cache(\"rows.cache\")"),
        r#"read_lines("rows*.jsonl") |> map(s => {a: strings.length(s), b: strings.length(s) % 7, s})"#.into(),
    ];
    let sources = select(readers.chain(others).collect::<Vec<_>>());
    sources.prop_recursive(6, 12, 2, |input| {
        let joins = select(
            &[
                "concatenate(A, B)",
                "sample_from_datasets([A |> concatenate(FIRST), B |> concatenate(FIRST)], [0.3, 0.7])",
                "sample_from_datasets([A |> concatenate(FIRST) |> repeat, B |> concatenate(FIRST) |> repeat]) |> take(70)",
 "zip(A, B) |> map((x, y) => {a: x.a, b: y.b, s: x.s})",
            ][..],
        );
        prop_oneof![
            8 => (input.clone(), select(STAGES)).prop_map(|(input, stage)| format!("{input} |> {stage}")),
            1 => (joins, input.clone(), input).prop_map(|(join, a, b)| {
                join.replace("FIRST", "from_tensors({a: 1, b: 1, s: \"\"})").replace('A', &a).replace('B', &b)
            }),
        ]
    })
}

fn scripts() -> impl Strategy<Value = String> {
    (pipelines(), select(ENDINGS)).prop_map(|(pipeline, ending)| format!("{pipeline} {ending}"))
}

/// What must not matter: whether rules apply, the rows of a chunk, and the threads.
type Tuning = (bool, usize, usize);

const PLAIN: Tuning = (false, 1, 1);
const TUNINGS: [Tuning; 4] = [(true, 4096, 1), (true, 3, 3), (false, 64, 2), (true, 16, 2)];

fn evaluate(text: &str, folder: &Path, tuning: Tuning) -> (Arc<Session>, Option<Value>) {
    try_to_evaluate(text, folder, tuning).unwrap_or_else(|error| panic!("{text}: {error}"))
}

fn try_to_evaluate(text: &str, folder: &Path, tuning: Tuning) -> crate::error::Result<(Arc<Session>, Option<Value>)> {
    let (uses_rules, chunk_rows, threads) = tuning;
    let warnings = Box::new(|_: &Session, _: &_| {});
    let session = super::session(Options {
        cache_folder: Some(folder.join("cache")),
        seed: Some(3),
        uses_rules,
        chunk_rows,
        threads,
        warnings,
        ..Options::default()
    });
    let source = session.add_source(Source { name: "script".into(), text: text.into(), folder: folder.into() });
    let (result, _) = super::evaluate(&session, source).map_err(|mut errors| errors.remove(0))?;
    Ok((session, result))
}

fn pipeline(text: &str, folder: &Path, tuning: Tuning) -> (Arc<Session>, Dataset) {
    match evaluate(text, folder, tuning) {
        (session, Some(Value::Dataset(ref dataset))) => (session, dataset.clone()),
        _ => panic!("{text} gives no dataset"),
    }
}

fn settings(ranks: Turn, part: Option<(u64, u64)>) -> PassSettings {
    let workers = Turn { index: 0, count: 1 };
    let dealing = Dealing { path: String::new(), ranks, remainder: "even".into(), workers, run: 1, part, board: None };
    PassSettings { is_resumable: true, dealing: Some(dealing), ..PassSettings::default() }
}

/// At most `most` elements in words, and the place after them.
fn read(mut pass: Pass, most: usize) -> (Vec<String>, Checkpoint) {
    let (mut elements, mut undelivered) = (Vec::new(), 0);
    let words = |item: &Item| if let Item::Tensor(tensor) = item { tensor.to_string() } else { panic!("a dataset") };
    while elements.len() < most
        && let Some(chunk) = pass.next_chunk(UNBOUNDED).unwrap()
    {
        elements.extend((0..chunk.len()).map(|row| chunk.element(row).leaves().into_iter().map(words).collect()));
        undelivered = elements.len().saturating_sub(most);
    }
    elements.truncate(most);
    let saved = pass.place_before(undelivered).checkpoint().unwrap().to_bytes().unwrap();
    (elements, Checkpoint::from_bytes(&saved).unwrap())
}

fn folder_of_rows() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for format in FORMATS {
        evaluate(&format!("write({RECORDS}, \"rows.{format}\", shards=2)"), folder.path(), PLAIN);
    }
    folder
}

#[test]
fn rules_chunks_threads_and_resumes_cannot_be_observed() {
    let folder = folder_of_rows();
    let config = Config { cases: 80, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let cases = (scripts(), 1..4u64, 0..3u64, [0..40usize, 0..15]);
    let outcome = TestRunner::new(config).run(&cases, |(script, ranks, rank, stops)| {
        let settings = settings(Turn { index: rank % ranks, count: ranks }, None);
        let leg = |tuning, saved: Option<&Checkpoint>, most| {
            let (session, dataset) = pipeline(&script, folder.path(), tuning);
            read(Pass::open(&session, &dataset, &settings, saved).unwrap(), most)
        };
        let (expected, _) = leg(PLAIN, None, usize::MAX);
        for (number, &tuning) in TUNINGS.iter().enumerate() {
            prop_assert_eq!(&leg(tuning, None, usize::MAX).0, &expected, "with {:?}", tuning);
            let (first, saved) = leg(tuning, None, stops[0]);
            let (second, saved) = leg(TUNINGS[(number + 1) % 4], Some(&saved), stops[1]);
            let (rest, _) = leg(TUNINGS[(number + 2) % 4], Some(&saved), usize::MAX);
            prop_assert_eq!(&[first, second, rest].concat(), &expected, "resumed from {:?}", tuning);
        }
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

/// The rows of `steps` steps of all the ranks in the order that they were dealt, and the first rank's place after them.
fn dealt(script: &str, folder: &Path, ranks: u64, saved: Option<&Checkpoint>, steps: usize) -> (Vec<i64>, Checkpoint) {
    let (mut rounds, mut after) = (vec![vec![]; 1000], None);
    for rank in 0..ranks {
        let (session, dataset) = pipeline(script, folder, TUNINGS[(rank + ranks) as usize % 4]);
        let mut pass =
            Pass::open(&session, &dataset, &settings(Turn { index: rank, count: ranks }, None), saved).unwrap();
        for round in rounds.iter_mut().take(steps) {
            let Some(chunk) = pass.next_chunk(1).unwrap() else { break };
            let parts: Vec<_> = chunk
                .columns("")
                .unwrap()
                .leaves()
                .iter()
                .map(|column| column.row(0).flat_values().ints().to_vec())
                .collect();
            round.extend(parts[0].iter().filter(|_| parts.get(1).is_none_or(|is_repeat| is_repeat == &[0])));
        }
        after.get_or_insert_with(|| pass.place_before(0).checkpoint().unwrap().to_bytes().unwrap());
    }
    (rounds.concat(), Checkpoint::from_bytes(&after.unwrap()).unwrap())
}

#[test]
fn any_ranks_go_on_from_a_state_in_the_same_order() {
    let folder = folder_of_rows();
    let config = Config { cases: 100, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default() };
    let cases = (pipelines(), 1..8usize, [1..5u64, 1..6, 1..4], [0..9usize, 0..5], prop::option::of(1..12usize));
    let outcome = TestRunner::new(config).run(&cases, |(pipeline, size, ranks, steps, first_count)| {
        // The first leg may have a shorter `take`, and then runs to its end.
        let script = |count| format!("{pipeline} |> map(r => r.a) |> batch({size}) |> take({count})");
        let (expected, _) = dealt(&script(500), folder.path(), 1, None, usize::MAX);
        prop_assume!(first_count.is_none_or(|count| count * size < expected.len()));
        let first_steps = first_count.map_or(steps[0], |_| usize::MAX);
        let (first, saved) = dealt(&script(first_count.unwrap_or(500)), folder.path(), ranks[0], None, first_steps);
        let (second, saved) = dealt(&script(500), folder.path(), ranks[1], Some(&saved), steps[1]);
        let (rest, _) = dealt(&script(500), folder.path(), ranks[2], Some(&saved), usize::MAX);
        prop_assert_eq!([first, second, rest].concat(), expected);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

#[test]
fn parts_divide_one_large_file_between_them() {
    let folder = tempfile::tempdir().unwrap();
    let rows = "from_range(20000) |> map(n => {n, cube: n * n * n, noise: random.uniform([])})";
    for format in FORMATS {
        evaluate(&format!("write({rows}, \"large.{format}\")"), folder.path(), TUNINGS[0]);
        let script = format!("{}(\"large.{format}\") |> map(r => r.n)", reader_of(format));
        let (session, dataset) = pipeline(&script, folder.path(), TUNINGS[0]);
        let count = crate::plan::most_parts(&dataset).unwrap();
        let part = |index| {
            let settings = settings(Turn { index: 0, count: 1 }, Some((index, count)));
            read(Pass::open(&session, &dataset, &settings, None).unwrap(), usize::MAX).0
        };
        let parts: Vec<_> = (0..count).map(part).collect();
        assert!(parts.iter().filter(|part| !part.is_empty()).count() > 1, "{format}");
        let whole = read(Pass::open(&session, &dataset, &PassSettings::default(), None).unwrap(), usize::MAX).0;
        let [mut whole, mut parts] = [whole, parts.concat()];
        whole.sort();
        parts.sort();
        assert_eq!(parts, whole);
    }
}

/// Of the float32 tensors `x` and `y`, or with `is_whole` of the int64 ones.
fn formulas(is_whole: bool) -> impl Strategy<Value = String> {
    const ANY: &[&str] =
        &["(A + B)", "(A - B)", "(A * B)", "maximum(A, B)", "-abs(A)", "sign(A)", "where((A > B) | (B == 0), A, 2)"];
    const WHOLE: &[&str] = &["(A // B)", "(A % 7)", "square(A)", "cast(cast(A, float32) / 3, int64)", "(A * 99991)"];
    const FLOAT: &[&str] = &[
        "(A / B)",
        "exp(A)",
        "log1p(A)",
        "sigmoid(0.3 - A)",
        "sqrt(A)",
        "(A * [1.0, -2.0, 0.5])",
        "cast(~(A <= B), float32)",
    ];
    let forms = [ANY, if is_whole { WHOLE } else { FLOAT }].concat();
    select(&["x", "y"][..]).prop_map(String::from).prop_recursive(5, 16, 2, move |inner| {
        (select(forms.clone()), inner.clone(), inner).prop_map(|(form, a, b)| form.replace('A', &a).replace('B', &b))
    })
}

#[test]
fn formulas_and_recurrences_give_the_bits_and_errors_of_their_operations() {
    let config = Config { cases: 150, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let scripts = any::<bool>().prop_flat_map(|is_whole| {
        (formulas(is_whole), formulas(is_whole), 0..3).prop_map(move |(f, g, kind)| {
            let dtype = if is_whole { "int64" } else { "float32" };
            let rows = format!("from_slices(cast(reshape(range(1200) * 7 % 23 - 9, [400, 3]), {dtype}))");
            match kind {
                0 => format!("{rows} |> map(x => {{ let y = x[::-1]; ({f}, {g}) }})"),
                1 => format!("{rows} |> take(40) |> scan(ones([3], {dtype}), (y, x) => ({f}, {g}))"),
                _ => format!("{rows} |> take(40) |> map(x => x[1]) |> enumerate |> scan(ones([3], {dtype}), (y, r) => {{ let x = y * 0 + r[1]; if r[0] % 4 == 0 {{ (x, {g}) }} else {{ ({f}, y) }} }})"),
            }
        })
    });
    let outcome = TestRunner::new(config).run(&scripts, |script| {
        let [plain, tuned] = [(false, 4096, 1), TUNINGS[0]].map(|tuning| {
            let (session, dataset) = pipeline(&script, Path::new(""), tuning);
            // Which NaN an operation gives is up to the processor.
            let bits = |item: &Item| match item {
                Item::Tensor(tensor) => format!("{:?}", tensor.flat_values().cast(DType::Float64).values::<f64>()),
                Item::Dataset(_) => panic!("a dataset"),
            };
            let elements = dataset.start(&session.context(0)).unwrap().elements(UNBOUNDED);
            let words = |element: Element| element.leaves().into_iter().map(bits).collect::<String>();
            elements.map(|element| element.map(words).map_err(|error| error.message.clone())).collect::<Vec<_>>()
        });
        prop_assert_eq!(plain, tuned);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

#[test]
fn a_sort_through_the_disk_is_that_of_a_tensor() {
    let script = "let keys = random.uniform([3000], -40, 40, int64)
        let order = from_slices(keys) |> enumerate |> sort_by((_, key) => key) |> map((at, _) => at) |> collect
        assert_equal(order, argsort(keys))";
    TUNINGS.into_iter().for_each(|tuning| drop(evaluate(script, tempfile::tempdir().unwrap().path(), tuning)));
}
