//! From a plan to streams.

use super::profile::metered;
use super::stages::*;
use super::turns::Turns;
use super::{Context, Reader, Stream, files, parts, records, source};
use crate::error::{Error, Result};
use crate::plan::rules::{self, Latitude};
use crate::plan::{Dataset, Node};

impl Dataset {
    /// Begins a pass, which runs the plan as the rules rewrite it.
    pub fn start(&self, context: &Context) -> Result<Reader> {
        // A dataset for each element is usually too short to repay them.
        let repays = !context.is_nested() || rules::any_stage(self, |stage| matches!(stage.node, Node::Files(_)));
        if !context.uses_rules || !repays {
            return self.open(context);
        }
        let plan =
            rules::rewritten(self, Latitude { skips_work: !context.drops_bad, merges: context.profile.is_none() });
        let reader = plan.open(context)?;
        Ok(if plan.is(self) { reader } else { reader.in_place_of(self, context) })
    }

    /// Opens it as it is, as a stage does its input.
    pub(super) fn open(&self, context: &Context) -> Result<Reader> {
        let tick = context.watcher.as_ref().and_then(|watch| watch(self));
        let context = &Context { watcher: None, ..context.clone() };
        let meter = context.profile.as_ref().and_then(|profile| profile.meter(self));
        let stream = metered(&meter, || self.stream(context)).map_err(|error| self.locate(error))?;
        Ok(Reader::new(stream, self.clone(), context, tick, meter))
    }

    pub(super) fn stream(&self, context: &Context) -> Result<Box<dyn Stream>> {
        if self.is_placeholder {
            return Err(Error::not_known_yet("a dataset depends on the data"));
        }
        let context = &Context { turns: Turns::before(&self.node, context.turns.as_ref()), ..context.clone() };
        let inputs = &self.inputs[..];
        let input = || inputs[0].open(context);
        Ok(match &self.node {
            Node::Table(elements) => source::of_table(elements, context),
            Node::SparseSlices { tensors, rows } => source::of_sparse_slices(tensors, *rows, context),
            &Node::Range { start, step, count, dtype } => source::of_range(start, step, count, dtype, context),
            Node::Files(files) => files::open(files, context)?,
            Node::Numbered(records) if records.bytes_in_store().is_some() => from_store::in_order(records, context),
            Node::Numbered(records) => {
                records::in_order(records::of_source(records), context.part.range_of(records.count()), context)
            }
            Node::Generator(generator) => source::of_generator(generator, context)?,
            Node::Unknown => unreachable!("an unknown source is a placeholder"),
            Node::Map(function) => map::open(&inputs[0], function, context)?,
            Node::Filter(predicate) => filter::open(&inputs[0], predicate, context)?,
            Node::Merged(transforms) => merged::open(self, transforms, context),
            Node::Keyed(key) => keyed::open(&inputs[0], key, context)?,
            Node::Scan { initial, function } => scan::open(&inputs[0], initial, function, context)?,
            Node::Interleave { function, cycle_length, block_length } => {
                interleave::open(&inputs[0], function, *cycle_length, *block_length, context)?
            }
            Node::Shuffle(shuffling) => shuffle::open(&inputs[0], *shuffling, context)?,
            Node::Repeat(count) => repeat::open(self, *count, context),
            Node::Take(count) => take::open(input()?, *count),
            Node::Skip(count) => skip::open(input()?, *count, context),
            Node::TakeWhile(predicate) => take_while::open(input()?, predicate),
            &Node::Shard { count, index, remainder } => {
                shard::open(input()?, count, index, remainder, from_store::repays_skipping(&inputs[0], count, context))
            }
            Node::Partition { is_keyed, seed, share, strata } => {
                let ranks = strata.as_ref().map(|strata| strata::places(strata, *seed, context)).transpose()?;
                partition::open(input()?, *is_keyed, *seed, share, ranks, context)
            }
            Node::Period(times) => period::open(input()?, times, context),
            Node::Join(table) => join::open(input()?, table, context),
            Node::Sort { descending, time } => sort::open(&inputs[0], *descending, time.as_ref(), context)?,
            Node::Unique { is_keyed } => unique::open(input()?, *is_keyed),
            Node::Resample { target, initial, survey, seed } => {
                let rates = resample::Rates::of(target, initial, survey.as_deref(), context)?;
                resample::open(input()?, target, rates, *seed, &inputs[0], context)
            }
            Node::IgnoreErrors { warns_of_each, site, warn } => {
                ignore_errors::open(&inputs[0], *warns_of_each, *site, warn, context)?
            }
            Node::Enumerate(start) => enumerate::open(input()?, *start),
            Node::AtEpoch(epoch) => inputs[0].open(&context.at_epoch(*epoch))?.boxed(),
            Node::Cache(kept) => cache::open(&inputs[0], kept, context)?,
            Node::CacheInFile(cache) => cache_file::open(&inputs[0], cache, context)?,
            Node::Identity => input()?.boxed(),
            Node::Batch { sizes, earlier, drop_remainder, collate } => {
                let input = inputs[0].open(&Context { grain: sizes[0], ..context.clone() })?;
                batch::open(input, sizes, earlier, *drop_remainder, collate, context)
            }
            Node::Bucket { buckets, drop_remainder } => bucket::open(input()?, buckets, *drop_remainder, context),
            Node::Unbatch { stage, .. } => unbatch::open(&inputs[0], stage, context)?,
            Node::Window(windowing) => window::open(input()?, *windowing, window::as_datasets),
            Node::Frame(windowing) => window::open(input()?, *windowing, window::as_batches),
            Node::Pack(packing) => pack::open(input()?, packing),
            Node::BudgetBatch { budget, is_keyed } => budget::open(input()?, budget, *is_keyed),
            Node::Mix(mixture) => mix::open(self, mixture, context)?,
            Node::GroupBy { adjacent, collate } => group_by::open(input()?, *adjacent, collate),
            Node::WindowsByKey(size) => group_by_window::open(&inputs[0], size, context)?,
            Node::Zip(structure) => zip::open(self, structure, context)?,
            Node::Concatenate => concatenate::open(self, context)?,
            Node::Choose { stop_on_empty } => choose::open_given(self, *stop_on_empty, context)?,
            Node::Sample { weights, seed, each_epoch, stop_on_empty } => {
                choose::open_random(self, weights, *seed, *each_epoch, *stop_on_empty, context)?
            }
            Node::NotEmpty(number) => choose::open_not_empty(&inputs[0], *number, context)?,
            Node::Conform => concatenate::open_conforming(input()?, &self.spec),
            &Node::Share { run } => share::open(&inputs[0], run, context)?,
            Node::Parts(parting) => parts::open(&inputs[0], parting, context)?,
            Node::EvenOut(phases) => even_out::open(input()?, phases),
            Node::Deal { phases, rank, remainder } => deal::open(&inputs[0], phases, *rank, *remainder, context)?,
            &Node::Runs { workers, worker, length } => runs::open(input()?, workers, worker, length),
        })
    }
}
