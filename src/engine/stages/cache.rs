//! `cache` in memory. It runs its input at epoch 0, and keeps the first pass that reaches the end.

use std::sync::PoisonError;

use crate::engine::source::of_table;
use crate::engine::{Context, Reader, Step, Stream};
use crate::error::Result;
use crate::limits::{check_gathered_bytes, check_held_bytes};
use crate::plan::{Chunk, Dataset, Kept};

/// A larger cache stays in pieces, since joining them holds it twice for a moment.
const MOST_JOINED_BYTES: usize = 1 << 30;

/// What a cache of `input` has kept, if that holds for this pass.
pub fn chunks(input: &Dataset, kept: &Kept, context: &Context) -> Option<Vec<Chunk>> {
    let kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
    kept.as_ref().filter(|(seed, _)| *seed == context.seed || !input.is_random).map(|(_, chunks)| chunks.clone())
}

pub fn open(input: &Dataset, kept: &Kept, context: &Context) -> Result<Box<dyn Stream>> {
    Ok(match chunks(input, kept, context) {
        Some(chunks) if chunks.len() == 1 => of_table(&chunks[0], context),
        Some(chunks) => Replay(chunks.into_iter()).boxed(),
        None => {
            let input = input.open(&Context { salt: 0, ..context.at_epoch(0) })?;
            Fill { input, seen: Some(vec![]), bytes: 0, seed: context.seed, kept: kept.clone() }.boxed()
        }
    })
}

struct Replay(std::vec::IntoIter<Chunk>);

impl Stream for Replay {
    fn next(&mut self, _: u64) -> Result<Step> {
        Ok(self.0.next().map_or(Step::End, Step::Rows))
    }
}

struct Fill {
    input: Reader,
    /// None once an element has failed, since a later pass must fail there too.
    seen: Option<Vec<Chunk>>,
    bytes: usize,
    seed: u64,
    kept: Kept,
}

impl Stream for Fill {
    fn next(&mut self, demand: u64) -> Result<Step> {
        let step = self.input.next(demand).inspect_err(|_| self.seen = None)?;
        match (&step, &mut self.seen) {
            (Step::Rows(chunk), Some(seen)) => {
                self.bytes += chunk.len() * chunk.row_bytes();
                check_held_bytes("the cache", self.bytes as f64)?;
                seen.push(chunk.clone());
            }
            (Step::End, Some(seen)) => {
                let has_room = self.bytes <= MOST_JOINED_BYTES && check_gathered_bytes("", self.bytes as f64).is_ok();
                let joined = (!seen.is_empty() && has_room).then(|| Chunk::concat(seen).ok());
                let chunks = joined.flatten().map_or_else(|| std::mem::take(seen), |all| vec![all]);
                *self.kept.lock().unwrap_or_else(PoisonError::into_inner) = Some((self.seed, chunks));
            }
            _ => {}
        }
        Ok(step)
    }
}
