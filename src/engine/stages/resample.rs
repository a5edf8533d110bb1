//! `rejection_resample`: drops elements at random, so that their classes come out in given proportions.

use super::keyed::{check_integer, integers, keyed, split_keys};
use crate::engine::{Context, Reader, Step, Stream, ready};
use crate::error::{Result, bail};
use crate::plan::{Callback, Chunk, Dataset, Node, Seed, Stage};
use crate::tensor::{Philox, Tree};

/// With no initial distribution, every class starts as if it had been seen this often.
const PRIOR_COUNT: f64 = 10.0;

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
    Ok(Stage::new(Node::Resample { target, initial, seed }, &[&keyed(input, class)], spec))
}

pub fn open(
    input: Reader,
    target: &[f64],
    initial: &Option<Vec<f64>>,
    seed: Seed,
    context: &Context,
) -> Box<dyn Stream> {
    let stream = Resample {
        input,
        random: Philox::new(seed.resolve(context.seed) as u64, context.epoch),
        seen: initial.clone().unwrap_or_else(|| vec![PRIOR_COUNT; target.len()]),
        is_estimating: initial.is_none(),
        target: target.into(),
        held: None,
    };
    stream.boxed()
}

struct Resample {
    input: Reader,
    random: Philox,
    target: Vec<f64>,
    /// In proportion to how common each class is in the input.
    seen: Vec<f64>,
    is_estimating: bool,
    /// What follows an element of an unknown class.
    held: Option<Chunk>,
}

impl Resample {
    fn accepts(&mut self, class: usize) -> bool {
        self.seen[class] += f64::from(u8::from(self.is_estimating));
        let scarcity = |class: usize| self.target[class] / self.seen[class].max(f64::MIN_POSITIVE);
        let scarcest = (0..self.target.len()).filter(|&class| self.seen[class] > 0.0).map(scarcity).fold(0.0, f64::max);
        self.random.unit_f64() * scarcest < scarcity(class)
    }
}

impl Stream for Resample {
    fn next(&mut self, demand: u64) -> Result<Step> {
        let pairs = match self.held.take() {
            Some(held) => held,
            None => ready!(self.input.next(demand.max(self.input.position()))?),
        };
        let ((elements, classes), count) = (split_keys(&pairs), self.target.len() as i64);
        let numbers = integers(&classes, "a class")?;
        let numbers = numbers.values::<i64>();
        let valid = numbers.iter().take_while(|class| (0..count).contains(class)).count();
        self.held = pairs.split(valid.max(1)).1;
        if valid == 0 {
            bail!("the class {} is not from 0 to {}", numbers[0], count - 1; "give `target_dist` a share for every class");
        }
        let kept = (0..valid).filter(|&row| self.accepts(numbers[row] as usize)).collect();
        Ok(Step::Rows(elements.with_lanes(Tree::Tuple(vec![classes.lanes(), elements.lanes()])).pick(kept)))
    }
}
