//! One part of a `partition`: the elements whose hash falls in a range. The hash is frozen.

use std::ops::Range;

use super::keyed::{keyed, split_keys};
use crate::engine::{Context, Feed, Feeder, Pipelined, Reader, Step, Stream, ready};
use crate::error::{Culprit, Result, fault};
use crate::plan::{Callback, Chunk, Dataset, Node, Stage};
use crate::tensor::mix;

/// So many elements show whether a hash spreads them.
const SAMPLE: usize = 1024;

/// `share` is a part of the range from 0 to 1.
pub fn part(input: &Dataset, key: Option<&Callback>, mut seed: u64, share: Range<f64>) -> Stage {
    // Elements that one hash has chosen all lie in one stretch of it, so dividing them again takes another.
    while input.partition_seeds.contains(&seed) {
        seed = mix(seed, 1);
    }
    let source = key.map_or_else(|| input.clone(), |key| keyed(input, key));
    Stage::new(Node::Partition { is_keyed: key.is_some(), seed, share }, &[&source], input.spec.clone())
}

pub fn open(input: Reader, is_keyed: bool, seed: u64, share: &Range<f64>, context: &Context) -> Box<dyn Stream> {
    Pipelined::new(Part { input, is_keyed, seed, share: share.clone(), sample: Some(vec![]) }, context)
        .starting_at(16)
        .boxed()
}

struct Part {
    input: Reader,
    is_keyed: bool,
    seed: u64,
    share: Range<f64>,
    /// The places of the first elements, until they have been judged.
    sample: Option<Vec<f64>>,
}

/// Where each element lies, from 0 to 1.
fn places(keys: &Chunk, seed: u64) -> Result<Vec<f64>> {
    let contents = keys.contents_to_hash("partition")?;
    let hashes = (0..keys.len()).map(|row| mix(seed, farmhash2::fingerprint64(contents.strings().get(row))));
    Ok(hashes.map(|hash| (hash >> 11) as f64 / (1u64 << 53) as f64).collect())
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
        let (seed, share) = (self.seed, self.share.clone());
        if let Some(sample) = &mut self.sample {
            let wanted = keys.pick((0..keys.len().min(SAMPLE - sample.len())).collect());
            sample.extend(places(&wanted, seed).unwrap_or_default());
        }
        Ok(Feed::job(keys.len(), move || {
            let kept = |places: Vec<f64>| (0..places.len()).filter(|&row| share.contains(&places[row])).collect();
            vec![places(&keys, seed).map(|places| elements.pick(kept(places)))]
        }))
    }

    fn input(&mut self) -> Option<&mut Reader> {
        Some(&mut self.input)
    }
}
