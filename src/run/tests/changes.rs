//! A resume with other weights or another batch size loses no row and repeats none, in one process or on ranks.

use std::path::Path;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::TestRunner;

use super::splits::{Memory, Talk, config, talks};
use super::{PLAIN, TUNINGS, evaluate, pipeline, settings};
use crate::engine::Checkpoint;
use crate::error::Result;
use crate::run::{Changes, Pass, Turn};

const BOTH: Changes = Changes { weights: true, batch_size: true };
const NONE: Changes = Changes { weights: false, batch_size: false };
const ALL: usize = usize::MAX;

/// One run of a job, from a state or from the start.
#[derive(Clone, Copy)]
struct Leg<'a> {
    folder: &'a Path,
    script: &'a str,
    ranks: u64,
    /// None keeps the global order.
    talk: Option<Talk>,
    /// Chooses the rules, the chunks and the threads of each rank.
    tuning: usize,
    changes: Changes,
}

/// The rows of each step of each rank, with none for a repeat, and each rank's state after them.
struct Outcome {
    steps: Vec<Vec<Vec<i64>>>,
    states: Vec<Checkpoint>,
}

impl Outcome {
    /// In the order that they were dealt.
    fn rows(&self) -> Vec<i64> {
        (0..self.steps[0].len()).flat_map(|step| self.steps.iter().flat_map(move |own| own[step].clone())).collect()
    }
}

impl<'a> Leg<'a> {
    fn alone(folder: &'a Path, script: &'a str) -> Leg<'a> {
        Leg { folder, script, ranks: 1, talk: None, tuning: 0, changes: NONE }
    }

    /// The ranks take turns at the `saved` states.
    fn try_run(self, saved: &[Checkpoint], steps: usize) -> Result<Outcome> {
        let board = self.talk.map(Memory::shared);
        let rank = |index: usize| {
            let (uses_rules, ..) = TUNINGS[if self.talk.is_some() { 0 } else { self.tuning % 4 }];
            let (_, chunk_rows, threads) = TUNINGS[(self.tuning + index) % 4];
            let (session, dataset) = pipeline(self.script, self.folder, (uses_rules, chunk_rows, threads));
            let mut settings = settings(Turn { index: index as u64, count: self.ranks }, None);
            settings.dealing.as_mut().unwrap().board = board.clone().map(|board| board as _);
            settings.changes = self.changes;
            let mut pass = Pass::open(&session, &dataset, &settings, saved.iter().cycle().nth(index))?;
            let mut own = Vec::new();
            let mut place = pass.place_before(0);
            // As a host does, it asks for everything, and so its stages read ahead.
            while own.len() < steps
                && let Some(chunk) = pass.next_chunk(u64::MAX)?
            {
                let columns = chunk.columns("")?;
                let taken = chunk.len().min(steps - own.len());
                for row in 0..taken {
                    let leaves: Vec<_> =
                        columns.leaves().iter().map(|leaf| leaf.row(row).flat_values().ints().to_vec()).collect();
                    let is_repeat = leaves.get(1).is_some_and(|is_repeat| is_repeat == &[1]);
                    own.push(if is_repeat { vec![] } else { leaves[0].clone() });
                }
                place = pass.place_before(chunk.len() - taken);
            }
            Ok((own, Checkpoint::from_bytes(&place.checkpoint()?.to_bytes()?)?))
        };
        let outcomes: Result<Vec<_>> = std::thread::scope(|scope| {
            let threads: Vec<_> = (0..self.ranks as usize).map(|index| scope.spawn(move || rank(index))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        });
        let (steps, states): (Vec<_>, _) = outcomes?.into_iter().unzip();
        assert!(steps.iter().all(|own| own.len() == steps[0].len()), "unequal steps: {steps:?}");
        Ok(Outcome { steps, states })
    }

    fn run(self, saved: &[Checkpoint], steps: usize) -> Outcome {
        self.try_run(saved, steps).unwrap_or_else(|error| panic!("{}: {error} {:?}", self.script, error.notes))
    }

    /// Runs it, and checks that neither the tuning, the choice among the ranks' states nor a stop on the way matters.
    fn run_alike(self, saved: &[Checkpoint], steps: usize, stop: usize) -> Result<Outcome, TestCaseError> {
        let outcome = self.run(saved, steps);
        let first = Leg { tuning: self.tuning + 1, ..self }.run(&saved[..saved.len().min(1)], stop.min(steps));
        let rest = Leg { changes: NONE, tuning: self.tuning + 2, ..self }.run(&first.states, steps - stop.min(steps));
        for (rank, own) in outcome.steps.iter().enumerate() {
            prop_assert_eq!(own, &[&first.steps[rank][..], &rest.steps[rank]].concat(), "{}", self.script);
        }
        Ok(outcome)
    }
}

const SOURCE: i64 = 1_000_000;

/// Source `n` has the rows from `n * SOURCE` on.
fn folder_of_sources(rows: i64, shards: u64) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for source in 0..3 {
        let records = format!("from_range({rows}) |> map(a => {{a: a + {}}})", source * SOURCE);
        evaluate(&format!("write({records}, \"{source}.jsonl\", shards={shards})"), folder.path(), PLAIN);
    }
    folder
}

fn sorted(mut rows: Vec<i64>) -> Vec<i64> {
    rows.sort_unstable();
    rows
}

/// The number of ranks in three legs, and how they talk.
fn jobs() -> impl Strategy<Value = ([u64; 3], Option<Talk>)> {
    prop_oneof![
        1 => Just(([1; 3], None)),
        1 => ([1..4u64, 1..5, 1..4], Just(None)),
        2 => ([2..5u64, 1..5, 1..5], talks().prop_map(Some)),
    ]
}

#[test]
fn every_row_comes_once_after_another_batch_size() {
    let folder = folder_of_sources(61, 3);
    let sources = select(
        &[
            "from_range(61)",
            "from_range(23) |> shuffle",
            r#"read_jsonl("0*.jsonl") |> map(r => r.a) |> filter(a => a % 7 > 0) |> shuffle(5)"#,
            r#"read_jsonl("0*.jsonl") |> map(r => r.a) |> filter(a => a < 30) |> shuffle(2)"#,
        ][..],
    );
    let endings = select(
        &[
            "batch(SIZE)",
            "batch(SIZE) |> map(b => b + 0) |> map(b => b * 1)",
            "batch(SIZE) |> map(b => b + 0) |> take(1000)",
            "map(a => [a]) |> padded_batch(SIZE) |> map(b => b[:, 0])",
            "map(a => [a]) |> ragged_batch(SIZE) |> take(1000)",
        ][..],
    );
    let cases = (sources, endings, [1..7usize, 1..9, 1..7], jobs(), [0..9usize, 0..4, 0..4], 0..4usize);
    let outcome = TestRunner::new(config(120)).run(&cases, |(source, ending, sizes, (ranks, talk), stops, tuning)| {
        let scripts = sizes.map(|size| format!("{source} |> {}", ending.replace("SIZE", &size.to_string())));
        let leg = |number: usize| Leg {
            folder: folder.path(),
            script: &scripts[number],
            ranks: ranks[number],
            talk,
            tuning,
            changes: BOTH,
        };
        let first = leg(0).run(&[], stops[0]);
        let second = leg(1).run_alike(&first.states, stops[1], stops[2])?;
        let third = leg(2).run_alike(&second.states, ALL, stops[2])?;
        let expected = Leg::alone(folder.path(), &scripts[0]).run(&[], ALL).rows();
        prop_assert_eq!(sorted([first.rows(), second.rows(), third.rows()].concat()), sorted(expected));
        // If the last batches were already being cut at the change, the few that are left of them stay as they are.
        for own in third.steps.iter().filter(|_| third.rows().len() > 32) {
            prop_assert!(own.iter().rev().skip(2).all(|batch| batch.len() == sizes[2]), "{own:?}");
        }
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

#[test]
fn a_take_counts_batches_of_every_size_and_functions_see_only_the_new() {
    let folder = tempfile::tempdir().unwrap();
    let run = |script: &str, ranks, saved: &[Checkpoint], steps| {
        Leg { ranks, changes: BOTH, ..Leg::alone(folder.path(), script) }.run(saved, steps)
    };
    let first = run("from_range(99) |> batch(2) |> take(4)", 1, &[], 2);
    let second = run("from_range(99) |> batch(3) |> take(4)", 1, &first.states, ALL);
    assert_eq!(second.steps, [[[4, 5, 6], [7, 8, 9]]]);
    assert_eq!(run("from_range(99) |> batch(3) |> take(5)", 1, &second.states, ALL).steps, [[[10, 11, 12]]]);

    // The function fails for any size but the one that it was traced for.
    let script =
        |size| format!("from_range(14) |> batch({size}, drop_remainder=true) |> map(b => reshape(b, [shape(b)[0]]))");
    let mut first = run(&script(2), 2, &[], 1);
    assert_eq!(run(&script(3), 2, &first.states, ALL).rows(), (4..13).collect::<Vec<_>>());
    // With no cursor, and errors on the way, a resume reads the old batches.
    first.states.truncate(1);
    first.states[0].mark = crate::engine::Mark { position: 1, errors: Some(0), ..Default::default() };
    assert_eq!(run(&script(3), 2, &first.states, ALL).rows(), (4..13).collect::<Vec<_>>());
}

const SOURCES: &str = r#"let source = n => read_jsonl(f"{n}*.jsonl") |> map(r => [r.a]);
    let (a, b, c) = (source(0), source(1), source(2))"#;

/// Each gives vectors of one row's number.
const AFTER_A_MIXTURE: &[&str] = &[
    "map(v => v + 0)",
    "shuffle(9)",
    "filter(v => v[0] % 5 > 0)",
    "pack(3) |> map(p => p.tokens) |> unbatch |> filter(n => n > 0) |> map(n => [n])",
    "pack(2, strategy=\"best_fit\", lookahead=5) |> map(p => p.tokens) |> unbatch \
        |> filter(n => n > 0) |> map(n => [n])",
    "map(v => v + 0 * (1 // (v % 11))) |> ignore_errors",
    "shuffle(2) |> batch(4) |> unbatch",
    "budget_batch(3, lookahead=7) |> unbatch",
    "bucket_by_sequence_length(v => v[0] % 2, [1], [3, 2]) |> unbatch",
];

/// Likewise, but ranks can't split a pipeline before them.
const IN_THE_GLOBAL_ORDER: &[&str] = &[
    "map(v => v)",
    "unique",
    "scan(0, (count, v) => (count + 1, v))",
    "enumerate |> map((n, v) => v)",
    "take_while(v => v[0] >= 0)",
];

const WEIGHTS: &[&str] = &["[1, 1, 1]", "[8, 1, 1]", "[1, 2, 9]", "[1, 30, 2]"];

fn mixed(mixture: &str, weights: &str, stages: &[&str], size: usize) -> String {
    let mixture = mixture.replace("WEIGHTS", weights);
    let stages = [&[&mixture[..]], stages].concat().join(" |> ");
    format!("{SOURCES}; {stages} |> map(v => v[0]) |> batch({size})")
}

#[test]
fn every_row_comes_once_after_other_weights() {
    let folder = folder_of_sources(40, 3);
    let stages = (prop::collection::vec(select(AFTER_A_MIXTURE), 0..4), select(IN_THE_GLOBAL_ORDER));
    let values = [(select(WEIGHTS), 1..5usize), (select(WEIGHTS), 1..5), (select(WEIGHTS), 1..5)];
    let cases = (any::<bool>(), stages, values, jobs(), [0..14usize, 0..6, 0..6], 0..4usize);
    let outcome = TestRunner::new(config(40)).run(&cases, |(stops_early, stages, values, job, stops, tuning)| {
        let (ranks, talk) = job;
        let (mut stages, last) = stages;
        stages.extend(talk.is_none().then_some(last));
        let mixture = match stops_early {
            true => "mix([a, b, c], [[1, 1, 1], WEIGHTS], at=[0, 20], when_empty=\"stop\")",
            false => "sample_from_datasets([a, b, c], WEIGHTS)",
        };
        let scripts = values.map(|(weights, size)| mixed(mixture, weights, &stages, size));
        let leg = |number: usize| Leg {
            folder: folder.path(),
            script: &scripts[number],
            ranks: ranks[number],
            talk,
            tuning,
            changes: BOTH,
        };
        let first = leg(0).run(&[], stops[0]);
        let second = leg(1).run_alike(&first.states, stops[1], stops[2])?;
        let third = leg(2).run_alike(&second.states, ALL, stops[2])?;
        let rows = sorted([first.rows(), second.rows(), third.rows()].concat());
        prop_assert!(rows.windows(2).all(|pair| pair[0] < pair[1]), "a row came twice");
        // Unless the mixture stops with its first source, any weights give the same rows in the end.
        if !stops_early {
            prop_assert_eq!(rows, sorted(Leg::alone(folder.path(), &scripts[0]).run(&[], ALL).rows()));
        }
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

#[test]
fn endless_sources_go_on_from_where_they_stood_in_the_new_shares() {
    let folder = folder_of_sources(6000, 1);
    let mixtures = select(
        &[
            "mix([a, b, c], WEIGHTS)",
            "mix([a, b, c], WEIGHTS, when_empty=\"stop\")",
            "sample_from_datasets([repeat(a), repeat(b), repeat(c)], WEIGHTS)",
            "mix([mix([a, b], WEIGHTS[:2]), c], [reduce_sum(WEIGHTS[:2]), WEIGHTS[2]])",
        ][..],
    );
    let stages = prop::collection::vec(select(AFTER_A_MIXTURE), 0..3);
    let cases = (mixtures, stages, select(WEIGHTS), jobs(), [0..14usize, 0..6, 0..6], 0..4usize);
    let outcome =
        TestRunner::new(config(12)).run(&cases, |(mixture, stages, weights, (ranks, talk), stops, tuning)| {
            // The last weights leave the first source out, so all that was read of it comes out of the buffers.
            let last = if mixture.starts_with("mix") { "[0, 1, 3]" } else { "[1e-12, 1, 3]" };
            let scripts = [("[5, 1, 1]", 2), (weights, 3), (last, 8)].map(|own| mixed(mixture, own.0, &stages, own.1));
            let leg = |number: usize| Leg {
                folder: folder.path(),
                script: &scripts[number],
                ranks: ranks[number],
                talk,
                tuning,
                changes: BOTH,
            };
            let first = leg(0).run(&[], stops[0]);
            let second = leg(1).run_alike(&first.states, stops[1], stops[2])?;
            let parts = first.states[0].parts.unwrap_or(1);
            let third = leg(2).run_alike(&second.states, 50 * parts as usize / ranks[2] as usize, stops[2])?;
            let rows = sorted([first.rows(), second.rows(), third.rows()].concat());
            prop_assert!(rows.windows(2).all(|pair| pair[0] < pair[1]), "a row came twice");

            let late = &third.rows()[third.rows().len() / 2..];
            let share = |source| late.iter().filter(|&row| row / SOURCE == source).count() as f64 / late.len() as f64;
            prop_assert!(share(0) == 0.0 && (share(2) - 0.75).abs() < 0.12, "{} {}", share(0), share(2));
            // Of each part's rows of that source, the first have come and no others, but for those that stages drop.
            let script = format!("{SOURCES}; mix([a]) |> map(v => v[0]) |> batch(200)");
            let talk = (parts > 1).then_some(Talk::Well);
            for of_part in (Leg { ranks: parts, talk, ..Leg::alone(folder.path(), &script) }).run(&[], 1).steps {
                let kept = of_part[0].iter().filter(|&row| row % 5 > 0 && row % 11 > 0);
                prop_assert!(kept.is_sorted_by_key(|row| rows.binary_search(row).is_err()), "a row was lost");
            }
            Ok(())
        });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

#[test]
fn only_what_is_named_may_change() {
    let folder = folder_of_sources(40, 3);
    let refusal = |old: &str, new: &str, changes, talk: Option<Talk>| {
        let [old, new] = [old, new].map(|script| format!("{SOURCES}; {script}"));
        let first = Leg { ranks: 2, talk, ..Leg::alone(folder.path(), &old) };
        let error = Leg { script: &new, changes, ..first }.try_run(&first.run(&[], 2).states, 1).err();
        error.map_or(String::new(), |error| format!("{error} {:?}", error.notes))
    };
    let only_weights = Changes { weights: true, ..NONE };
    for (script, [old, new], changes, expected) in [
        ("mix([a, b], [1, X]) |> batch(2)", [1, 2], NONE, "--changed weights`"),
        ("mix([a, b]) |> batch(X)", [1, 2], only_weights, "--changed batch_size`"),
        ("mix([a, b], [1, X]) |> batch(X)", [1, 2], only_weights, "--changed weights,batch_size`"),
        ("mix([a, b], [1, X]) |> shuffle(X) |> batch(2)", [1, 2], BOTH, "differs in more"),
        ("a |> batch(X) |> take(9 * X)", [1, 2], BOTH, "differs in more"),
        ("let n = X; a |> batch(n) |> map(b => b * n)", [1, 2], BOTH, "differs in more"),
        ("a |> batch(X) |> filter(b => true)", [1, 2], BOTH, "nothing but `map` and `take`"),
        ("a |> budget_batch(X)", [1, 2], BOTH, "`budget_batch` can't change"),
        ("a |> batch(X) |> take(5)", [1, 2], BOTH, "one step before the end"),
        ("mix([a, b], [1, X]) |> take(30) |> shuffle", [1, 2], BOTH, "a whole `shuffle` comes after it"),
        ("mix([a, b], [1, X]) |> take(30) |> repeat", [1, 2], BOTH, "`repeat` comes after it"),
        ("mix([a, b], [1, X]) |> shard(2, 0)", [1, 2], BOTH, "`shard` comes after it"),
        ("let m = mix([a, b], [1, X]); mix([m, m])", [1, 2], BOTH, "reads it twice"),
        ("mix([mix([a, b], [1, X]) |> filter(v => true), c])", [1, 2], BOTH, "on its way into another"),
        ("sample_from_datasets([a, b, c], [1, X, 1])", [1, 0], BOTH, "was or has become 0"),
        ("sample_from_datasets([a, b, c], [X, 1 - X, 1])", [1, 0], BOTH, "was or has become 0"),
    ] {
        let [old, new] = [old, new].map(|value| script.replace('X', &value.to_string()));
        let found = refusal(&old, &new, changes, None);
        assert!(found.contains(expected), "{script}: {found}");
    }
    let [old, new] = [1, 2].map(|weight| format!("mix([a, b], [1, {weight}]) |> unique |> filter(v => true)"));
    assert!(refusal(&old, &new, BOTH, Some(Talk::Well)).contains("split the pipeline only after it"));
    assert_eq!(refusal(&old, &new, BOTH, None), "");
}
