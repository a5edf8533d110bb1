//! One part of a `partition`: the elements whose hash falls in a range. The hash is frozen.

use std::ops::Range;

use super::keyed::{keyed, split_keys};
use super::strata;
use crate::engine::{Context, Feed, Feeder, Pipelined, Reader, Step, Stream, ready};
use crate::error::{Culprit, Result, fault};
use crate::plan::{Callback, Chunk, Dataset, Node, Places, Stage};
use crate::tensor::mix;

/// So many elements show whether a hash spreads them.
const SAMPLE: usize = 1024;

/// A stage for each of the `shares`, which are parts of the range from 0 to 1. With a `class` function, each share
/// holds that much of every class.
pub fn parts(
    input: &Dataset,
    key: Option<&Callback>,
    class: Option<&Callback>,
    mut seed: u64,
    shares: &[Range<f64>],
) -> Vec<Stage> {
    // Elements that one hash has chosen all lie in one stretch of it, so dividing them again takes another.
    while input.partition_seeds.contains(&seed) {
        seed = mix(seed, 1);
    }
    let source = key.map_or_else(|| input.clone(), |key| keyed(input, key));
    let strata = class.map(|class| strata::survey(input, key, class));
    let node = |share: &Range<f64>| Node::Partition {
        is_keyed: key.is_some(),
        seed,
        share: share.clone(),
        strata: strata.clone(),
    };
    shares.iter().map(|share| Stage::new(node(share), &[&source], input.spec.clone())).collect()
}

pub fn open(
    input: Reader,
    is_keyed: bool,
    seed: u64,
    share: &Range<f64>,
    ranks: Option<Places>,
    context: &Context,
) -> Box<dyn Stream> {
    // Ranks are spread evenly, however close together the hashes lie.
    let sample = ranks.is_none().then(Vec::new);
    Pipelined::new(Part { input, is_keyed, seed, share: share.clone(), ranks, sample }, context).starting_at(16).boxed()
}

struct Part {
    input: Reader,
    is_keyed: bool,
    seed: u64,
    share: Range<f64>,
    ranks: Option<Places>,
    /// The places of the first elements, until they have been judged.
    sample: Option<Vec<f64>>,
}

pub fn hashes(keys: &Chunk, seed: u64) -> Result<Vec<u64>> {
    let contents = keys.contents_to_hash("partition")?;
    Ok(contents.strings().iter().map(|content| mix(seed, farmhash2::fingerprint64(content))).collect())
}

/// Where each element lies, from 0 to 1.
fn places(keys: &Chunk, seed: u64, ranks: Option<&Places>) -> Result<Vec<f64>> {
    let hashes = hashes(keys, seed)?.into_iter();
    match ranks {
        Some(ranks) => hashes.map(|hash| strata::place_of(ranks, hash)).collect(),
        None => Ok(hashes.map(|hash| (hash >> 11) as f64 / (1u64 << 53) as f64).collect()),
    }
}

fn holds(share: &Range<f64>, place: f64) -> bool {
    if share.start <= share.end { share.contains(&place) } else { !(share.end..share.start).contains(&place) }
}

/// Refuses places that lie too close together for chance: the same hash has chosen them, as in a part that was stored.
fn require_spread(mut places: Vec<f64>) -> Result<()> {
    places.sort_by(f64::total_cmp);
    places.dedup();
    let [least, .., greatest] = places[..] else { return Ok(()) };
    if places.len() as f64 * (greatest - least).powi(places.len() as i32 - 1) > 1e-12 {
        return Ok(());
    }
    Err(fault!(
        "these elements are one part of an earlier `partition` with the same seed, so they wouldn't divide by these shares";
        "pass another `seed=`"
    )
    .blaming(Culprit::Script))
}

impl Feeder for Part {
    fn feed(&mut self, rows: usize, demand: u64) -> Result<Feed> {
        let step = self.input.next_up_to(rows, demand.max(self.input.position()))?;
        let has_ended = matches!(step, Step::End);
        self.sample.take_if(|sample| has_ended || sample.len() >= SAMPLE).map_or(Ok(()), require_spread)?;
        let chunk = ready!(step);
        let (elements, keys) = if self.is_keyed { split_keys(&chunk) } else { (chunk.clone(), chunk) };
        let seed = self.seed;
        let share = self.share.clone();
        let ranks = self.ranks.clone();
        if let Some(sample) = &mut self.sample {
            let wanted = keys.pick((0..keys.len().min(SAMPLE - sample.len())).collect());
            sample.extend(places(&wanted, seed, None).unwrap_or_default());
        }
        Ok(Feed::job(keys.len(), move || {
            let kept = |places: Vec<f64>| (0..places.len()).filter(|&row| holds(&share, places[row])).collect();
            vec![places(&keys, seed, ranks.as_ref()).map(|places| elements.pick(kept(places)))]
        }))
    }

    fn input(&mut self) -> Option<&mut Reader> {
        Some(&mut self.input)
    }
}
