//! One part of a `partition`: the elements whose hash falls in a range. The hash is frozen.

use std::ops::Range;

use super::keyed::{keyed, split_keys};
use crate::engine::{Callback, Chunk, Dataset, Feed, Feeder, Pipelined, Reader, Size, Stage, ready};
use crate::error::Result;
use crate::tensor::mix;

/// `share` is a part of the range from 0 to 1.
pub fn part(input: &Dataset, key: Option<&Callback>, mut seed: u64, share: Range<f64>) -> Stage {
    // Elements that one hash has chosen all lie in one stretch of it, so dividing them again takes another.
    while input.partition_seeds.contains(&seed) {
        seed = mix(seed, 1);
    }
    let (source, is_keyed) = (key.map_or_else(|| input.clone(), |key| keyed(input, key)), key.is_some());
    let salt = share.start.to_bits();
    let stage = Stage::over(&source, input.spec.clone(), Size::Unknown, move |input, context| {
        Pipelined::new(Part { input, is_keyed, seed, share: share.clone() }, context).starting_at(16)
    });
    let partition_seeds = [&input.partition_seeds[..], &[seed]].concat();
    Stage { salt: mix(stage.salt, salt), partition_seeds, ..stage }
}

struct Part {
    input: Reader,
    is_keyed: bool,
    seed: u64,
    share: Range<f64>,
}

impl Feeder for Part {
    fn feed(&mut self, rows: usize, demand: u64) -> Result<Feed> {
        let chunk = ready!(self.input.next_up_to(rows, demand.max(self.input.position()))?);
        let (is_keyed, seed, share) = (self.is_keyed, self.seed, self.share.clone());
        Ok(Feed::job(chunk.len(), move || {
            let (elements, keys): (Chunk, Chunk) = if is_keyed { split_keys(&chunk) } else { (chunk.clone(), chunk) };
            let place =
                |content: &[u8]| (mix(seed, farmhash2::fingerprint64(content)) >> 11) as f64 / (1u64 << 53) as f64;
            let kept = keys.contents_as_written("partition").map(|contents| {
                elements.pick(
                    (0..elements.len()).filter(|&row| share.contains(&place(contents.strings().get(row)))).collect(),
                )
            });
            vec![kept]
        }))
    }

    fn input(&mut self) -> Option<&mut Reader> {
        Some(&mut self.input)
    }
}
