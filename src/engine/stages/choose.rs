//! `choose_from_datasets` and `sample_from_datasets`: each element comes from the input that a chooser names.

use std::collections::VecDeque;

use super::keyed::integers;
use super::merge::{Merged, Merger, Taken, Tap, Turns};
use super::{Seed, conformed};
use crate::engine::{Context, Dataset, Reader, Size, Stage, Step, Stream};
use crate::error::{Culprit, Result, bail, ensure, fault};
use crate::tensor::{Philox, Shape};
use crate::wording::plural;

pub fn choose_from(inputs: &[Dataset], choices: &Dataset, stop_on_empty: bool) -> Result<Stage> {
    let could_be = choices
        .spec
        .as_tensor()
        .map_or(!choices.spec.is_ranked(), |spec| spec.dtype.is_integer() && spec.shape.agrees_with(&Shape::scalar()));
    ensure!(could_be, "the choices must be integer scalars, found {}", choices.spec; "give the position of a dataset in each");
    let source = choices.clone();
    merged(inputs, Some(choices), Size::Unknown, stop_on_empty, move |context| {
        Ok(Chooser::Given(source.open(context)?, VecDeque::new()))
    })
    .map(Stage::may_end)
}

/// The weights are positive. Unless `each_epoch`, every epoch makes the same choices.
pub fn sample_from(
    inputs: &[Dataset],
    weights: Vec<f64>,
    seed: Seed,
    each_epoch: bool,
    stop_on_empty: bool,
) -> Result<Stage> {
    let sizes = || inputs.iter().map(|input| input.size);
    let size = match stop_on_empty {
        true if sizes().all(|size| size == Size::Endless) => Size::Endless,
        true => Size::Unknown,
        false => sizes().fold(Size::Exactly(0), Size::plus),
    };
    let stage = merged(inputs, None, size, stop_on_empty, move |context| {
        Ok(Chooser::Random(
            Philox::new(seed.resolve(context) as u64, if each_epoch { context.epoch } else { 0 }),
            weights.clone(),
        ))
    })?;
    Ok(seed.used_by(if stop_on_empty { stage.may_end() } else { stage }))
}

/// The input with position `number` in a mixture, which fails if it has no elements: its share would vanish unseen.
pub fn not_empty(input: &Dataset, number: usize) -> Stage {
    Stage::over(input, input.spec.clone(), input.size, move |input, _| NotEmpty { input, number })
}

struct NotEmpty {
    input: Reader,
    number: usize,
}

impl Stream for NotEmpty {
    fn next(&mut self, demand: u64) -> Result<Step> {
        match self.input.next(demand)? {
            Step::End if self.input.position() == 0 => Err(fault!(
                "dataset {} of the mixture has a weight but no elements", self.number;
                "check its files and filters, or give it the weight 0"
            )
            .blaming(Culprit::Script)),
            step => Ok(step),
        }
    }
}

fn merged(
    inputs: &[Dataset],
    choices: Option<&Dataset>,
    size: Size,
    stop_on_empty: bool,
    chooser: impl Fn(&Context) -> Result<Chooser> + Send + Sync + 'static,
) -> Result<Stage> {
    let Some((first, others)) = inputs.split_first() else {
        bail!("there is no dataset to draw from"; "pass at least one")
    };
    let spec = others.iter().try_fold(first.spec.clone(), |spec, other| spec.join(&other.spec));
    let spec = spec.map_err(|error| error.within("cannot mix these datasets"))?;
    let sources: Vec<_> = inputs.iter().map(|input| conformed(input, &spec)).collect();
    Ok(Stage::new(spec, size, &inputs.iter().chain(choices).collect::<Vec<_>>(), move |context: &Context| {
        let taps = sources.iter().map(|source| Ok(Some(source.open(context)?.into()))).collect::<Result<_>>()?;
        Ok(Merged::from(Choose { taps, chooser: chooser(context)?, chosen: None, stop_on_empty }).boxed())
    }))
}

enum Chooser {
    Given(Reader, VecDeque<i64>),
    Random(Philox, Vec<f64>),
}

impl Chooser {
    fn next(&mut self, taps: &[Option<Tap>], demand: u64) -> Result<Option<usize>> {
        match self {
            Chooser::Given(reader, choices) => {
                if choices.is_empty()
                    && let Some(chunk) = reader.next_chunk(demand)?
                {
                    choices.extend(integers(&chunk, "a choice")?.values::<i64>());
                }
                let Some(choice) = choices.pop_front() else { return Ok(None) };
                let position = usize::try_from(choice).ok().filter(|&position| position < taps.len());
                ensure!(position.is_some(), "the choice {choice} is out of range for {}", plural(taps.len(), "dataset"); "count them from 0");
                Ok(position)
            }
            Chooser::Random(random, weights) => {
                let mut open = (0..taps.len()).filter(|&position| taps[position].is_some());
                let mut left = random.unit_f64() * open.clone().map(|position| weights[position]).sum::<f64>();
                let last = open.next_back();
                Ok(open
                    .find(|&position| {
                        left -= weights[position];
                        left < 0.0
                    })
                    .or(last))
            }
        }
    }
}

struct Choose {
    /// None for an input that has ended.
    taps: Vec<Option<Tap>>,
    chooser: Chooser,
    /// The input that owes the next element.
    chosen: Option<usize>,
    stop_on_empty: bool,
}

impl Turns for Choose {
    fn turn(&mut self, merger: &mut Merger) -> Result<bool> {
        let chosen = self
            .chosen
            .take()
            .map_or_else(|| self.chooser.next(&self.taps, merger.demand()), |chosen| Ok(Some(chosen)))?;
        let Some(chosen) = chosen else { return Ok(false) };
        match self.taps[chosen].as_mut().map(|tap| merger.take(tap, 1)).transpose()? {
            Some(Taken::Again) => self.chosen = Some(chosen),
            Some(Taken::End) => {
                self.taps[chosen] = None;
                return Ok(!self.stop_on_empty && self.taps.iter().any(Option::is_some));
            }
            _ => {}
        }
        Ok(true)
    }
}
