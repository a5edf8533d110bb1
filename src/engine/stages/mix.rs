//! `mix`: each element comes from the source that is furthest behind its share of the tokens.

use super::budget::lengths;
use super::choose::joined_spec;
use super::concatenate::conformed;
use super::merge::{MergeInput, Merger, Taken, Turns};
use super::reweighed::{self, Weighted};
use crate::engine::{Context, Cursor, Stream, misfit};
use crate::error::{Culprit, Error, Result, fault};
use crate::plan::{Dataset, Mixture, Node, Stage, Weights};
use crate::wording::plural;

pub fn mix(inputs: &[Dataset], mixture: Mixture) -> Result<Stage> {
    Ok(Stage::new(Node::Mix(mixture), &inputs.iter().collect::<Vec<_>>(), joined_spec(inputs)?))
}

pub fn open(stage: &Dataset, mixture: &Mixture, context: &Context) -> Result<Box<dyn Stream>> {
    let source = |input| Source {
        dataset: conformed(input, &stage.spec),
        pass: None,
        epoch: 0,
        tokens: 0,
        owed: 0.0,
        lengths: vec![],
    };
    let sources = stage.inputs.iter().map(source).collect();
    reweighed::open(stage, context, |context| {
        Ok(Mix { sources, mixture: mixture.clone(), context: context.clone(), shares: vec![] })
    })
}

struct Source {
    dataset: Dataset,
    /// None before its first element of an epoch.
    pass: Option<MergeInput>,
    epoch: u64,
    tokens: u64,
    /// Its share of the tokens so far, less those that it has given.
    owed: f64,
    /// Those of the elements of its current chunk.
    lengths: Vec<usize>,
}

impl Source {
    /// Its epochs are numbered as those of an endless `repeat`.
    fn pass(&mut self, context: &Context, repeats: bool) -> Result<&mut MergeInput> {
        let epoch = if repeats { (context.epoch << 32).wrapping_add(self.epoch) } else { context.epoch };
        let part = if repeats { context.part.in_pass(self.epoch) } else { context.part.weighed() };
        let open = || self.dataset.open(&Context { part, ..context.at_epoch(epoch) }).map(MergeInput::from);
        let pass = self.pass.take().map_or_else(open, Ok)?;
        Ok(self.pass.insert(pass))
    }
}

struct Mix {
    sources: Vec<Source>,
    mixture: Mixture,
    context: Context,
    shares: Vec<f64>,
}

impl Mix {
    fn total(&self) -> u64 {
        self.sources.iter().map(|source| source.tokens).sum()
    }

    fn report(&self, headline: String) -> Error {
        let line = |(source, name): (&Source, &String)| {
            let share = 100.0 * source.tokens as f64 / self.total().max(1) as f64;
            format!(
                "{name} has given {} ({share:.1}%), and is in epoch {}",
                plural(source.tokens, "token"),
                source.epoch + 1
            )
        };
        self.sources.iter().zip(&*self.mixture.names).map(line).fold(fault!("{headline}"), Error::with_note)
    }

    /// False if the mixture ends with it.
    fn run_out(&mut self, chosen: usize) -> Result<bool> {
        let (source, name) = (&mut self.sources[chosen], self.mixture.names[chosen].clone());
        if source.pass.take().is_none_or(|pass| pass.position() == 0) {
            if self.context.is_in_other_parts(&source.dataset)? {
                // This part has none of a small source. It goes on to the next epoch's, or else does without.
                source.epoch += 1;
                return Ok(true);
            }
            let error = fault!("{name} has a weight in the mixture, but no elements"; "check its files and filters, or give it the weight 0");
            return Err(error.blaming(Culprit::Script));
        }
        if !self.mixture.repeats {
            (self.mixture.warn)(self.report(format!("the mixture ends, since {name} has run out")));
            return Ok(false);
        }
        source.epoch += 1;
        if let epoch = source.epoch + 1
            && epoch.is_power_of_two()
        {
            (self.mixture.warn)(self.report(format!("{name} begins its epoch {epoch} in the mixture")));
        }
        Ok(true)
    }
}

impl Turns for Mix {
    fn turn(&mut self, merger: &mut Merger) -> Result<bool> {
        // All the parts go at one pace.
        self.mixture.shares_at(self.total() as f64 * self.context.part.count as f64, &mut self.shares);
        let is_left = |source: usize| self.mixture.repeats || self.sources[source].epoch == 0;
        let candidates = (0..self.sources.len()).rev().filter(|&source| self.shares[source] > 0.0 && is_left(source));
        let Some(chosen) = candidates.max_by(|&a, &b| self.sources[a].owed.total_cmp(&self.sources[b].owed)) else {
            return Ok(false);
        };
        let source = &mut self.sources[chosen];
        match merger.take(source.pass(&self.context, self.mixture.repeats)?, 1)? {
            Taken::Again => return Ok(true),
            Taken::End => return self.run_out(chosen),
            Taken::Rows(_) => {}
        }
        let (chunk, row) = source.pass.as_ref().and_then(MergeInput::last).expect("an element was just taken");
        if row == 0 || source.lengths.is_empty() {
            source.lengths.clear();
            source.lengths = lengths(chunk, self.mixture.field.as_deref())?;
        }
        // Empty elements must count for something, or a source of nothing else would keep its turn for ever.
        let cost = source.lengths[row].max(1) as f64;
        (source.tokens, source.owed) = (source.tokens + source.lengths[row] as u64, source.owed - cost);
        self.sources.iter_mut().zip(&self.shares).for_each(|(source, share)| source.owed += share * cost);
        Ok(true)
    }

    /// For each source: its epoch, its tokens, what it is owed, and 1 if it has a mark.
    fn cursor(&mut self) -> Option<Cursor> {
        let numbers = self
            .sources
            .iter()
            .flat_map(|own| [own.epoch, own.tokens, own.owed.to_bits(), own.pass.is_some().into()])
            .collect();
        let inputs = self.sources.iter_mut().filter_map(|source| Some(source.pass.as_mut()?.mark())).collect();
        Some(Cursor { numbers, inputs, chunks: vec![] })
    }

    fn restore(&mut self, cursor: &Cursor) -> Result<()> {
        let (saved, mut marks) = (cursor.numbers.as_chunks().0, cursor.inputs.iter());
        (saved.len() == self.sources.len()).then_some(()).ok_or_else(misfit)?;
        for (source, &[epoch, tokens, owed, has_mark]) in self.sources.iter_mut().zip(saved) {
            (source.epoch, source.tokens, source.owed) = (epoch, tokens, f64::from_bits(owed));
            if has_mark != 0 {
                source.pass(&self.context, self.mixture.repeats)?.restore(marks.next().ok_or_else(misfit)?)?;
            }
        }
        Ok(())
    }
}

impl Weighted for Mix {
    fn reweigh(&mut self, weights: &Weights) {
        self.mixture.schedule = weights.clone();
    }
}

impl Drop for Mix {
    fn drop(&mut self) {
        let is_probe = self.context.past.as_ref().is_some_and(|past| past.is_probe());
        if self.mixture.reports && self.total() > 0 && !is_probe {
            (self.mixture.warn)(self.report(format!("the mixture has given {}", plural(self.total(), "token"))));
        }
    }
}
