//! Copying equally long blocks of bytes from scattered places, which is all that shuffling and batching cost.

use super::ops::simd::prefetch;
use super::{Buffer, Run};

/// How many rows ahead of a copy the next are fetched from memory.
const FETCH_AHEAD: usize = 12;

pub fn take_blocks(bytes: &[u8], block: usize, picks: &[usize]) -> Buffer {
    let fetch_ahead = |position: usize, block: usize| {
        if let (32.., Some(pick)) = (block, picks.get(position + FETCH_AHEAD)) {
            prefetch(&bytes[pick * block..][..block]);
        }
    };
    // A size known at compile time turns each copy into a few moves.
    fn sized<const N: usize>(bytes: &[u8], picks: &[usize], fetch_ahead: impl Fn(usize, usize)) -> Buffer {
        let (blocks, _) = bytes.as_chunks::<N>();
        let taken = picks.iter().enumerate().map(|(position, &pick)| {
            fetch_ahead(position, N);
            blocks[pick]
        });
        taken.collect::<Vec<_>>().into_flattened().into()
    }
    match block {
        1 => sized::<1>(bytes, picks, fetch_ahead),
        2 => sized::<2>(bytes, picks, fetch_ahead),
        4 => sized::<4>(bytes, picks, fetch_ahead),
        8 => sized::<8>(bytes, picks, fetch_ahead),
        16 => sized::<16>(bytes, picks, fetch_ahead),
        32 => sized::<32>(bytes, picks, fetch_ahead),
        64 => sized::<64>(bytes, picks, fetch_ahead),
        128 => sized::<128>(bytes, picks, fetch_ahead),
        _ => {
            let mut taken = Vec::with_capacity(block * picks.len());
            for (position, pick) in picks.iter().enumerate() {
                fetch_ahead(position, block);
                taken.extend_from_slice(&bytes[pick * block..][..block]);
            }
            taken.into()
        }
    }
}

/// The runs hold `count` blocks in all.
pub fn gather_blocks(sources: &[&[u8]], block: usize, runs: &[Run], count: usize) -> Buffer {
    fn singles<const N: usize>(sources: &[&[u8]], runs: &[Run]) -> Buffer {
        let blocks = runs.iter().map(|run| sources[run.source].as_chunks::<N>().0[run.rows.start]);
        blocks.collect::<Vec<_>>().into_flattened().into()
    }
    let are_single = || count == runs.len() && runs.iter().all(|run| run.rows.len() == 1);
    match block {
        4 if are_single() => return singles::<4>(sources, runs),
        8 if are_single() => return singles::<8>(sources, runs),
        _ => {}
    }
    let bytes_of = |run: &Run| &sources[run.source][run.rows.start * block..run.rows.end * block];
    let mut gathered = Vec::with_capacity(count * block);
    for (position, run) in runs.iter().enumerate() {
        // A long run fetches itself once it is under way.
        let is_far = |next: &&Run| next.source != run.source || next.rows.start.abs_diff(run.rows.end) * block > 1024;
        runs.get(position + FETCH_AHEAD)
            .filter(is_far)
            .map(bytes_of)
            .inspect(|next| prefetch(&next[..next.len().min(1024)]));
        gathered.extend_from_slice(bytes_of(run));
    }
    gathered.into()
}
