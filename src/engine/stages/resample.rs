//! `rejection_resample`: drops elements at random, so that their classes come out in given proportions.

use super::keyed::{check_integer, integers, keyed, split_keys};
use super::map::map;
use crate::engine::{Context, Reader, Step, Stream, ready};
use crate::error::{Culprit, Error, Result, bail, fault};
use crate::plan::{Callback, Chunk, Dataset, Node, Seed, Shuffling, Stage, Survey};
use crate::storage::paths::FilePath;
use crate::tensor::{Philox, Tree};

/// While the classes' rates are estimated, every class starts as if it had been seen this often.
const PRIOR_COUNT: f64 = 10.0;
/// An endless input is judged after this many elements, and again each time that their number has doubled.
const FIRST_JUDGED: u64 = 1 << 20;
/// Stated rates are judged from this many elements on, where those are a fair sample.
const LEAST_SAMPLE: u64 = 1 << 10;

/// Elements as `(class, element)`.
pub fn rejection_resample(
    input: &Dataset,
    class: &Callback,
    target: Vec<f64>,
    initial: Option<Vec<f64>>,
    seed: Seed,
) -> Result<Stage> {
    check_integer(class)?;
    let spec = Tree::Tuple(vec![class.spec.clone(), input.spec.clone()]);
    let classes = Dataset::from(map(input, class.clone()));
    let survey = (initial.is_none() && can_be_counted(&classes)).then(|| Survey::of(classes));
    Ok(Stage::new(Node::Resample { target, initial, survey, seed }, &[&keyed(input, class)], spec))
}

/// Whether `dataset` surely ends, and can be read once more at no loss.
fn can_be_counted(dataset: &Dataset) -> bool {
    let is_spent_by_reading = |stage: &&Dataset| match &stage.node {
        Node::Generator(_) => true,
        Node::Files(files) => files.paths.iter().any(FilePath::is_pipe),
        _ => false,
    };
    dataset.endless.is_none() && !dataset.has_effects && !dataset.upstream().iter().any(is_spent_by_reading)
}

/// Numbers in proportion to how common each class is in the input, and where they come from.
pub struct Rates {
    numbers: Vec<f64>,
    origin: Origin,
}

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Stated,
    Counted,
    /// From the elements so far.
    Estimated,
}

impl Rates {
    pub fn of(
        target: &[f64],
        initial: &Option<Vec<f64>>,
        survey: Option<&Survey<Vec<f64>>>,
        context: &Context,
    ) -> Result<Rates> {
        let add = |counts: &mut Vec<f64>, classes: &Chunk| {
            // The pass itself refuses a class that has no share.
            for &class in integers(classes, "a class")?.values::<i64>() {
                counts.get_mut(class as usize).into_iter().for_each(|count| *count += 1.0);
            }
            Ok(())
        };
        Ok(match (initial, survey) {
            (Some(stated), _) => Rates { numbers: stated.clone(), origin: Origin::Stated },
            (None, None) => Rates { numbers: vec![PRIOR_COUNT; target.len()], origin: Origin::Estimated },
            (None, Some(survey)) => {
                let numbers = survey.answer(context, vec![0.0; target.len()], add, |counts| counts)?;
                let is_absent = |&class: &usize| target[class] > 0.0 && numbers[class] == 0.0;
                if let Some(class) =
                    (0..target.len()).find(is_absent).filter(|_| numbers.iter().any(|&count| count > 0.0))
                {
                    return Err(absent(class));
                }
                Rates { numbers, origin: Origin::Counted }
            }
        })
    }
}

fn absent(class: usize) -> Error {
    fault!(
        "`rejection_resample` can't meet its target: no element of class {class} has come";
        "give that class a share of 0, or check the function that gives the classes"
    )
    .blaming(Culprit::Script)
}

pub fn open(
    input: Reader,
    target: &[f64],
    rates: Rates,
    seed: Seed,
    source: &Dataset,
    context: &Context,
) -> Box<dyn Stream> {
    // A later `take` may end the pass at any point, so wrong rates are best found early.
    let early = fair_sample_size(source).filter(|_| rates.origin == Origin::Stated);
    let next_judged = early.or(source.endless.as_ref().map(|_| FIRST_JUDGED)).unwrap_or(u64::MAX);
    let stream = Resample {
        input,
        random: Philox::new(seed.resolve(context.seed) as u64, context.epoch),
        target: target.into(),
        rates,
        met: vec![0; target.len()],
        kept: vec![0; target.len()],
        next_judged,
        held: None,
    };
    stream.boxed()
}

/// A number of first elements that have the classes in their true shares, as has any multiple of it.
fn fair_sample_size(mut dataset: &Dataset) -> Option<u64> {
    let mut whole_passes = None;
    let mut keeps_positions = true;
    loop {
        match dataset.node {
            Node::Shuffle(Shuffling { buffer_size: None, .. }) => return Some(LEAST_SAMPLE),
            Node::Repeat(_) if keeps_positions => {
                let pass = dataset.inputs[0].size.exact().filter(|&size| size > 0);
                whole_passes = pass.map(|size| LEAST_SAMPLE.next_multiple_of(size));
            }
            Node::Map(_) | Node::Keyed(_) | Node::Identity | Node::AtEpoch(_) | Node::Take(_) | Node::Repeat(_) => {}
            Node::Filter(_) | Node::Merged(_) | Node::Skip(_) | Node::Shard { .. } | Node::Partition { .. } => {
                keeps_positions = false
            }
            _ => return whole_passes,
        }
        dataset = &dataset.inputs[0];
    }
}

struct Resample {
    input: Reader,
    random: Philox,
    target: Vec<f64>,
    rates: Rates,
    /// How many elements of each class have come, and how many of those have gone on.
    met: Vec<u64>,
    kept: Vec<u64>,
    /// The position in the input at which to compare those with the target, if it doesn't end before.
    next_judged: u64,
    /// What follows an element of an unknown class.
    held: Option<Chunk>,
}

impl Resample {
    fn accepts(&mut self, class: usize) -> bool {
        let rates = &mut self.rates.numbers;
        rates[class] += f64::from(self.rates.origin == Origin::Estimated);
        let scarcity = |class: usize| self.target[class] / rates[class].max(f64::MIN_POSITIVE);
        let scarcest = (0..rates.len()).filter(|&class| rates[class] > 0.0).map(scarcity).fold(0.0, f64::max);
        let is_kept = self.random.unit_f64() * scarcest < scarcity(class);
        self.met[class] += 1;
        self.kept[class] += u64::from(is_kept);
        is_kept
    }

    /// Refuses a result that is further from the target than chance, or a roughly stated rate, would take it. A class
    /// is judged only if it has, or should have, `least_count` elements.
    fn require_target_met(&self, least_count: f64) -> Result<()> {
        const TOLERATED_SHARE: f64 = 0.15;
        const TOLERATED_DEVIATIONS: f64 = 4.0;
        let total = self.kept.iter().sum::<u64>() as f64;
        let wanted = |class: usize| self.target[class] / self.target.iter().sum::<f64>();
        let is_off = |&class: &usize| {
            let expected = wanted(class) * total;
            let chance = (expected * (1.0 - wanted(class))).sqrt();
            let kept = self.kept[class] as f64;
            kept.max(expected) >= least_count
                && (kept - expected).abs() > TOLERATED_SHARE * expected + TOLERATED_DEVIATIONS * chance + 1.0
        };
        let Some(class) = (0..self.target.len()).find(is_off).filter(|_| self.rates.origin != Origin::Counted) else {
            return Ok(());
        };
        if let Some(class) = (0..self.target.len()).find(|&class| wanted(class) > 0.0 && self.met[class] == 0) {
            return Err(absent(class));
        }
        let met = self.met.iter().sum::<u64>() as f64;
        let rates: Vec<_> = self.met.iter().map(|&count| format!("{:.4}", count as f64 / met)).collect();
        let why = match self.rates.origin {
            Origin::Stated => "`initial_dist` is not how common the classes are",
            _ => "its input can't be counted beforehand, and the first elements were unlike the rest",
        };
        let error = fault!(
            "`rejection_resample` gave class {class} a share of {:.3}, not {:.3}: {why}",
            self.kept[class] as f64 / total, wanted(class);
            "pass `initial_dist=[{}]`, which is what has come", rates.join(", ")
        );
        Err(error.blaming(Culprit::Script))
    }
}

impl Stream for Resample {
    fn next(&mut self, demand: u64) -> Result<Step> {
        /// Among many rare classes, chance alone would put some far from their shares.
        const LEAST_COUNT_MIDWAY: f64 = 100.0;
        let position: u64 = self.met.iter().sum();
        if position >= self.next_judged {
            self.next_judged = self.next_judged.saturating_mul(2);
            self.require_target_met(LEAST_COUNT_MIDWAY)?;
        }
        let pairs = match self.held.take() {
            Some(held) => held,
            None => match self.input.next(demand.max(self.input.position()))? {
                Step::End => return self.require_target_met(0.0).map(|()| Step::End),
                step => ready!(step),
            },
        };
        let (elements, classes) = split_keys(&pairs);
        let count = self.target.len() as i64;
        let numbers = integers(&classes, "a class")?;
        let numbers = numbers.values::<i64>();
        let before_judging = usize::try_from(self.next_judged - position).unwrap_or(usize::MAX);
        let valid = numbers.iter().take(before_judging).take_while(|class| (0..count).contains(class)).count();
        self.held = pairs.split(valid.max(1)).1;
        if valid == 0 {
            bail!("the class {} is not from 0 to {}", numbers[0], count - 1; "give `target_dist` a share for every class");
        }
        let kept = (0..valid).filter(|&row| self.accepts(numbers[row] as usize)).collect();
        Ok(Step::Rows(elements.with_lanes(Tree::Tuple(vec![classes.lanes(), elements.lanes()])).pick(kept)))
    }
}
