//! `choose_from_datasets` and `sample_from_datasets`: each element comes from the input that a chooser names.

use std::collections::VecDeque;

use super::concatenate::conformed;
use super::keyed::integers;
use super::merge::{MergeInput, Merged, Merger, Taken, Turns};
use super::reweighed::{self, Weighted};
use crate::engine::{Context, Cursor, Reader, Step, Stream, misfit};
use crate::error::{Culprit, Result, bail, ensure, fault};
use crate::plan::{Dataset, ElementSpec, Node, Seed, Stage, Weights};
use crate::tensor::{Philox, Shape};
use crate::wording::plural;

pub fn choose_from(inputs: &[Dataset], choices: &Dataset, stop_on_empty: bool) -> Result<Stage> {
    let could_be = choices
        .spec
        .as_tensor()
        .map_or(!choices.spec.is_ranked(), |spec| spec.dtype.is_integer() && spec.shape.agrees_with(&Shape::scalar()));
    ensure!(could_be, "the choices must be integer scalars, found {}", choices.spec; "give the position of a dataset in each");
    Ok(Stage::new(
        Node::Choose { stop_on_empty },
        &inputs.iter().chain([choices]).collect::<Vec<_>>(),
        joined_spec(inputs)?,
    ))
}

/// The weights are positive. Unless `each_epoch`, every epoch makes the same choices.
pub fn sample_from(
    inputs: &[Dataset],
    weights: Vec<f64>,
    seed: Seed,
    each_epoch: bool,
    stop_on_empty: bool,
) -> Result<Stage> {
    let node = Node::Sample { weights, seed, each_epoch, stop_on_empty };
    Ok(Stage::new(node, &inputs.iter().collect::<Vec<_>>(), joined_spec(inputs)?))
}

pub(super) fn joined_spec(inputs: &[Dataset]) -> Result<ElementSpec> {
    let Some((first, others)) = inputs.split_first() else {
        bail!("there is no dataset to draw from"; "pass at least one")
    };
    let spec = others.iter().try_fold(first.spec.clone(), |spec, other| spec.join(&other.spec));
    spec.map_err(|error| error.within("cannot mix these datasets"))
}

pub fn open_given(stage: &Dataset, stop_on_empty: bool, context: &Context) -> Result<Box<dyn Stream>> {
    let (choices, inputs) = stage.inputs.split_last().expect("the choices");
    let chooser = Chooser::Given(choices.open(context)?, VecDeque::new());
    Ok(Merged::from(open(inputs, &stage.spec, chooser, stop_on_empty, context)?).boxed())
}

pub fn open_random(
    stage: &Dataset,
    weights: &[f64],
    seed: Seed,
    each_epoch: bool,
    stop_on_empty: bool,
    context: &Context,
) -> Result<Box<dyn Stream>> {
    let seed = context.part.salted(seed.resolve(context.seed) as u64);
    let random = Philox::new(seed, if each_epoch { context.epoch } else { 0 });
    let chooser = Chooser::Random(random, weights.into());
    reweighed::open(stage, context, |context| open(&stage.inputs, &stage.spec, chooser, stop_on_empty, context))
}

fn open(
    inputs: &[Dataset],
    spec: &ElementSpec,
    chooser: Chooser,
    stop_on_empty: bool,
    context: &Context,
) -> Result<Choose> {
    let never_ends = !context.drops_bad && inputs.iter().all(|input| input.endless.is_some());
    let inputs =
        inputs.iter().map(|input| Ok(Some(conformed(input, spec).open(context)?.into()))).collect::<Result<_>>()?;
    Ok(Choose { inputs, chooser, chosen: None, stop_on_empty, never_ends })
}

/// An input of a mixture must have elements, or its share would vanish unseen.
pub fn open_not_empty(source: &Dataset, number: usize, context: &Context) -> Result<Box<dyn Stream>> {
    Ok(NotEmpty { input: source.open(context)?, source: source.clone(), context: context.clone(), number }.boxed())
}

struct NotEmpty {
    input: Reader,
    source: Dataset,
    context: Context,
    number: usize,
}

impl Stream for NotEmpty {
    fn next(&mut self, demand: u64) -> Result<Step> {
        match self.input.next(demand)? {
            Step::End if self.input.position() == 0 && !self.context.is_in_other_parts(&self.source)? => Err(fault!(
                "dataset {} of the mixture has a weight but no elements", self.number;
                "check its files and filters, or give it the weight 0"
            )
            .blaming(Culprit::Script)),
            step => Ok(step),
        }
    }

    /// The first element is made, to see that there is one.
    fn skip(&mut self, count: u64) -> Result<Option<u64>> {
        (self.input.position() > 0).then(|| self.input.skip(count)).transpose()
    }

    fn input(&mut self) -> Option<&mut Reader> {
        Some(&mut self.input)
    }
}

enum Chooser {
    Given(Reader, VecDeque<i64>),
    Random(Philox, Vec<f64>),
}

impl Chooser {
    fn next(&mut self, inputs: &[Option<MergeInput>], demand: u64) -> Result<Option<usize>> {
        match self {
            Chooser::Given(reader, choices) => {
                if choices.is_empty()
                    && let Some(chunk) = reader.next_chunk(demand)?
                {
                    choices.extend(integers(&chunk, "a choice")?.values::<i64>());
                }
                let Some(choice) = choices.pop_front() else { return Ok(None) };
                let position = usize::try_from(choice).ok().filter(|&position| position < inputs.len());
                ensure!(position.is_some(), "the choice {choice} is out of range for {}", plural(inputs.len(), "dataset"); "count them from 0");
                Ok(position)
            }
            Chooser::Random(random, weights) => {
                let mut open = (0..inputs.len()).filter(|&position| inputs[position].is_some());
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
    inputs: Vec<Option<MergeInput>>,
    chooser: Chooser,
    /// The input that owes the next element.
    chosen: Option<usize>,
    stop_on_empty: bool,
    never_ends: bool,
}

impl Weighted for Choose {
    fn reweigh(&mut self, weights: &Weights) {
        if let Chooser::Random(_, own) = &mut self.chooser {
            own.clear();
            own.extend(weights[0].1.iter().filter(|&&weight| weight > 0.0));
        }
    }
}

impl Turns for Choose {
    fn skip(&mut self, count: u64) -> Result<Option<u64>> {
        let is_foreseeable =
            self.never_ends && matches!(self.chooser, Chooser::Random(..)) && self.inputs.iter().all(Option::is_some);
        if !is_foreseeable || self.chosen.is_some() {
            return Ok(None);
        }
        let mut counts = vec![0; self.inputs.len()];
        for _ in 0..count {
            crate::interrupt::check()?;
            self.chooser.next(&self.inputs, 1)?.into_iter().for_each(|chosen| counts[chosen] += 1);
        }
        for (input, count) in self.inputs.iter_mut().flatten().zip(counts) {
            if input.skip(count)? < count {
                return Err(fault!("an endless dataset of the mixture has ended"; "check that it has elements")
                    .blaming(Culprit::Script));
            }
        }
        Ok(Some(count))
    }

    /// The generator's position, and 1 for each input that goes on; then the marks of those, and of the choices.
    fn cursor(&mut self) -> Option<Cursor> {
        let mut inputs: Vec<_> = self.inputs.iter_mut().flatten().map(MergeInput::mark).collect();
        let position = match &mut self.chooser {
            _ if self.chosen.is_some() => return None,
            Chooser::Random(random, _) => random.position(),
            Chooser::Given(reader, choices) => {
                inputs.push(reader.mark_before(choices.len()));
                0
            }
        };
        let numbers = [position].into_iter().chain(self.inputs.iter().map(|input| input.is_some().into())).collect();
        Some(Cursor { numbers, inputs, chunks: vec![] })
    }

    fn restore(&mut self, cursor: &Cursor) -> Result<()> {
        let (&position, goes_on) =
            cursor.numbers.split_first().filter(|(_, flags)| flags.len() == self.inputs.len()).ok_or_else(misfit)?;
        let mut marks = cursor.inputs.iter();
        for (input, &goes_on) in self.inputs.iter_mut().zip(goes_on) {
            input.take_if(|_| goes_on == 0);
            input.iter_mut().try_for_each(|input| input.restore(marks.next().ok_or_else(misfit)?))?;
        }
        match &mut self.chooser {
            Chooser::Random(random, _) => random.seek(position),
            Chooser::Given(reader, _) => reader.restore(marks.next().ok_or_else(misfit)?)?,
        }
        Ok(())
    }

    fn turn(&mut self, merger: &mut Merger) -> Result<bool> {
        let chosen = self
            .chosen
            .take()
            .map_or_else(|| self.chooser.next(&self.inputs, merger.demand()), |chosen| Ok(Some(chosen)))?;
        let Some(chosen) = chosen else { return Ok(false) };
        match self.inputs[chosen].as_mut().map(|input| merger.take(input, 1)).transpose()? {
            Some(Taken::Again) => self.chosen = Some(chosen),
            Some(Taken::End) => {
                self.inputs[chosen] = None;
                return Ok(!self.stop_on_empty && self.inputs.iter().any(Option::is_some));
            }
            _ => {}
        }
        Ok(true)
    }
}
