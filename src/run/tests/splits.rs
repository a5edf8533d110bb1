//! Ranks that split a pipeline give every row once, in equal steps, whatever becomes of their messages.

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::{FORMATS, PLAIN, TUNINGS, evaluate, folder_of_rows, pipeline, pipelines, reader_of, settings};
use crate::engine::{Board, Checkpoint};
use crate::run::{Pass, Turn};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Talk {
    Well,
    /// Ranks wait so briefly that they often do each other's work.
    Impatiently,
    /// The store fails after so many messages.
    Until(u64),
}

pub(super) struct Memory {
    values: Mutex<HashMap<String, Vec<u8>>>,
    messages: AtomicU64,
    talk: Talk,
}

impl Memory {
    pub(super) fn shared(talk: Talk) -> Arc<Memory> {
        Arc::new(Memory { values: Mutex::default(), messages: 0.into(), talk })
    }

    fn is_up(&self) -> bool {
        let sent = self.messages.fetch_add(1, Ordering::Relaxed);
        !matches!(self.talk, Talk::Until(most) if sent >= most)
    }
}

impl Board for Memory {
    fn post(&self, key: &str, value: &[u8]) -> Option<()> {
        self.is_up().then(|| drop(self.values.lock().unwrap().insert(key.into(), value.into())))
    }

    fn read(&self, keys: &[String]) -> Option<Vec<Option<Vec<u8>>>> {
        let values = self.values.lock().unwrap();
        self.is_up().then(|| keys.iter().map(|key| values.get(key).cloned()).collect())
    }

    fn patience(&self) -> Duration {
        if self.talk == Talk::Impatiently { Duration::ZERO } else { Duration::from_secs(600) }
    }
}

/// For each rank and step, the rows that it got, with none for a repeat.
type Steps = Vec<Vec<Vec<i64>>>;

/// Runs all the `ranks` at once for so many `steps`, and gives the first one's state after them.
fn run(
    script: &str,
    folder: &Path,
    ranks: u64,
    talk: Talk,
    saved: Option<&Checkpoint>,
    steps: usize,
) -> (Steps, Checkpoint) {
    let board = Memory::shared(talk);
    let rank = |index: u64| {
        let (_, chunk_rows, threads) = TUNINGS[(index + ranks) as usize % 4];
        let (session, dataset) = pipeline(script, folder, (true, chunk_rows, threads));
        let mut settings = settings(Turn { index, count: ranks }, None);
        settings.dealing.as_mut().unwrap().board = Some(board.clone());
        let mut pass = Pass::open(&session, &dataset, &settings, saved).unwrap();
        let mut own = Vec::new();
        while own.len() < steps
            && let Some(chunk) = pass.next_chunk(1).unwrap()
        {
            let columns = chunk.columns("").unwrap();
            let leaves: Vec<_> =
                columns.leaves().iter().map(|leaf| leaf.row(0).flat_values().ints().to_vec()).collect();
            own.push(if leaves.get(1).is_some_and(|is_repeat| is_repeat == &[1]) { vec![] } else { leaves[0].clone() });
        }
        (own, pass.place_before(0).checkpoint().unwrap().to_bytes().unwrap())
    };
    let (steps, states): (Steps, Vec<_>) = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..ranks).map(|index| scope.spawn(move || rank(index))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).unzip()
    });
    assert!(steps.iter().all(|own| own.len() == steps[0].len()), "unequal steps: {steps:?}");
    (steps, Checkpoint::from_bytes(&states[0]).unwrap())
}

fn sorted_rows<const N: usize>(legs: [Steps; N]) -> Vec<i64> {
    let mut rows: Vec<_> = legs.into_iter().flatten().flatten().flatten().collect();
    rows.sort_unstable();
    rows
}

pub(super) fn talks() -> impl Strategy<Value = Talk> {
    prop_oneof![2 => Just(Talk::Well), 1 => Just(Talk::Impatiently), 1 => (0..80u64).prop_map(Talk::Until)]
}

pub(super) fn config(cases: u32) -> Config {
    let cases = std::env::var("SPLIT_CASES").map_or(cases, |cases| cases.parse().unwrap());
    Config { cases, rng_seed: RngSeed::Fixed(3), failure_persistence: None, max_shrink_iters: 60, ..Config::default() }
}

/// Each ends in batches of the field `a`.
const ENDINGS: &[&str] = &[
    "map(r => r.a)",
    "map(r => r.a) |> batch(1)",
    "map(r => r.a) |> batch(3)",
    "batch(8) |> map(b => b.a)",
    "shuffle(2) |> batch(8) |> map(b => b.a)",
    "map(r => r.a) |> shuffle(2) |> batch(4) |> filter(b => true)",
    "map(r => [r.a]) |> budget_batch(5, lookahead=7) |> map(b => b[:, 0])",
    "bucket_by_sequence_length(r => r.a % 2, [1], [3, 5]) |> map(b => b.a)",
];

#[test]
fn the_order_depends_on_neither_messages_nor_resumes() {
    let folder = folder_of_rows();
    let endings = (select(ENDINGS), select(&["", "", "|> take(13)"][..]));
    let cases = (pipelines(), endings, [2..5u64, 1..7], [talks(), talks(), talks()], [0..12usize, 0..6]);
    let outcome = TestRunner::new(config(60)).run(&cases, |(pipeline, (ending, take), ranks, talks, stops)| {
        // The `repeat` keeps a batch that the pipeline has summed from being cut to even out the ranks.
        let script = format!("{pipeline} |> repeat(1) |> {ending} {take}");
        let leg =
            |ranks, talk, saved: Option<&Checkpoint>, steps| run(&script, folder.path(), ranks, talk, saved, steps);
        let (expected, _) = leg(ranks[0], Talk::Until(0), None, usize::MAX);
        let (first, saved) = leg(ranks[0], talks[0], None, stops[0]);
        let (second, later) = leg(ranks[0], talks[1], Some(&saved), stops[1]);
        let (rest, _) = leg(ranks[0], talks[2], Some(&later), usize::MAX);
        for rank in 0..ranks[0] as usize {
            prop_assert_eq!(&[&first[rank][..], &second[rank], &rest[rank]].concat(), &expected[rank]);
        }
        // Other ranks deal in another order, which moves the end of a `take`, and the positions that draws depend on.
        let is_order_open = script.contains("shuffle") || script.contains("repeat,");
        let may_take_others = script.contains("take(") && is_order_open;
        if !may_take_others && !script.contains("random.") {
            let (second, later) = leg(ranks[1], talks[1], Some(&saved), stops[1]);
            let (rest, _) = leg(ranks[0], talks[2], Some(&later), usize::MAX);
            prop_assert_eq!(sorted_rows([first, second, rest]), sorted_rows([expected]));
        }
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

/// Stages whose set of rows doesn't depend on the order of their input.
const STAGES: &[&str] = &[
    "filter(r => r.a % 2 == 0)",
    "filter(r => r.a > 150)",
    "filter(r => r.a < 4)",
    "map(r => {a: r.a + 0 * (1 // (r.a % 5)), s: r.s}) |> concatenate(from_tensors({a: 1, s: \"\"})) |> ignore_errors",
    "shuffle(11)",
    "shuffle",
    "repeat(2)",
    "unique(r => r.a)",
    "sort_by(r => r.a)",
    "sort_by(r => r.a) |> map(r => r) |> batch(3) |> map(b => {a: reduce_sum(b.a * b.a), s: b.s[0]}) |> repeat(1)",
    "sort_by(r => r.a) |> filter(r => r.a > 1) |> take(50)",
    "sort_by(r => r.a) |> filter(r => r.a > 1) |> enumerate |> map((n, r) => {a: 1000 * n + r.a, s: r.s})",
    "flat_map(r => from_tensors(r) |> repeat(r.a % 3))",
    "shuffle(3) |> batch(7) |> unbatch",
    "(d => partition(d, {x: 0.7, y: 0.3}, key=r => r.a).x)",
    "(d => sample_from_datasets([d |> concatenate(from_tensors({a: 1, s: \"\"})), from_tensors({a: 2, s: \"\"})]))",
];

#[test]
fn the_ranks_have_the_rows_of_one_process() {
    let folder = tempfile::tempdir().unwrap();
    let records =
        |range: &str| format!("from_range({range}) |> map(a => {{a, s: where(a % 9 == 0, \"two\\nlines\", \"one\")}})");
    let mut sources = vec![records("200"), records("3")];
    for format in FORMATS {
        for (name, range) in [("a", "0, 2"), ("b", "2, 170"), ("c", "170, 200")] {
            evaluate(&format!("write({}, \"{name}.{format}\")", records(range)), folder.path(), PLAIN);
        }
        sources.push(format!("{}(\"*.{format}\")", reader_of(format)));
    }
    let stages = prop::collection::vec(select(STAGES), 0..4);
    let cases = (select(sources), stages, select(ENDINGS), select(&[2, 3, 5, 19u64][..]), talks());
    let outcome = TestRunner::new(config(80)).run(&cases, |(source, stages, ending, ranks, talk)| {
        let script = [&[&source[..]], &stages[..], &[ending]].concat().join(" |> ");
        let rows = |ranks| sorted_rows([run(&script, folder.path(), ranks, talk, None, usize::MAX).0]);
        prop_assert_eq!(rows(ranks), rows(1));
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

#[test]
fn endless_parts_give_each_row_about_as_often() {
    let folder = tempfile::tempdir().unwrap();
    evaluate("write(from_range(40) |> map(a => {a,}), \"rows.jsonl\", shards=3)", folder.path(), PLAIN);
    let rows = r#"read_jsonl("rows*.jsonl") |> filter(r => r.a < 10) |> map(r => [r.a])"#;
    for script in [format!("{rows} |> shuffle(4) |> repeat"), format!("{rows} |> repeat"), format!("mix([{rows}])")] {
        let (steps, saved) = run(&script, folder.path(), 6, Talk::Well, None, 1000);
        assert_eq!(saved.parts, Some(6));
        let rows = sorted_rows([steps]);
        let counts: Vec<_> = rows.chunk_by(i64::eq).map(<[i64]>::len).collect();
        assert!(counts.len() == 10 && counts.iter().all(|count| (480..720).contains(count)), "{script}: {counts:?}");
    }
}
