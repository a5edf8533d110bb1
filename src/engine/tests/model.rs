//! What each stage means, an element at a time. None stands for an element that fails.

use std::collections::VecDeque;
use std::iter::from_fn;

use super::pipeline::{Pipeline, scramble};
use crate::plan::Remainder;
use crate::tensor::Philox;

type Items<'a, T = i64> = Box<dyn Iterator<Item = Option<T>> + 'a>;

pub fn run(pipeline: &Pipeline, epoch: u64) -> Items<'_> {
    let run_at = run;
    let run = |input| run_at(input, epoch);
    match pipeline {
        Pipeline::Range(count) | Pipeline::Slices(count) => Box::new((0..*count as i64).map(Some)),
        Pipeline::Map(input, failing, _) => Box::new(run(input).map(|item| scramble(item?, *failing))),
        Pipeline::Filter(input, dropped) => {
            Box::new(run(input).filter(|item| item.is_none_or(|number| number % *dropped != 0)))
        }
        Pipeline::Shuffle(input, size, seed) => shuffle(run(input), *size, *seed, epoch),
        Pipeline::Batch(input, _, size, drop) => {
            Box::new(batch(shuffle(run(input), *size, 0, epoch), *size, *drop).map(|batch| Some(batch?.iter().sum())))
        }
        Pipeline::Rebatch(input, _, size) => Box::new(
            batch(run(input), *size, false)
                .flat_map(|batch| batch.map_or(vec![None], |batch| batch.into_iter().map(Some).collect())),
        ),
        Pipeline::Repeat(input, count) => {
            let first = epoch.wrapping_mul(count.unwrap_or(1 << 32));
            Box::new((0..count.unwrap_or(u64::MAX)).flat_map(move |pass| run_at(input, first.wrapping_add(pass))))
        }
        Pipeline::Take(input, count) => {
            let (mut items, mut left) = (run(input), *count);
            Box::new(from_fn(move || {
                (left > 0).then(|| items.next())?.inspect(|item| left -= u64::from(item.is_some()))
            }))
        }
        Pipeline::Skip(input, count) => Box::new(run(input).skip(*count as usize)),
        Pipeline::IgnoreErrors(input) => Box::new(run(input).filter(Option::is_some)),
        Pipeline::Shard(input, shards, index, remainder) => {
            Box::new(shard(run(input), *shards as usize, *index as usize, *remainder).into_iter())
        }
        Pipeline::Interleave(input, cycle, block) => Box::new(interleave(run(input), *cycle, *block).into_iter()),
        Pipeline::Frame(input, length, step) => {
            let all: Vec<_> = run(input).collect();
            Box::new(
                all.windows(*length)
                    .step_by(*step)
                    .map(|window| window.iter().copied().sum())
                    .collect::<Vec<_>>()
                    .into_iter(),
            )
        }
        Pipeline::Bucket(input, _, size) => Box::new(bucket(run(input), *size).into_iter()),
        Pipeline::Cache(input) => run_at(input, 0),
        Pipeline::Enumerate(input) => Box::new(run(input).zip(0..).map(|(item, position)| Some(item? + position))),
        Pipeline::Zip(a, b) => Box::new(run(a).zip(run(b)).map(|(a, b)| Some(a? + b?))),
        Pipeline::Concatenate(a, b) => Box::new(run(a).chain(run(b))),
    }
}

fn shuffle(items: Items, size: usize, seed: i64, epoch: u64) -> Items {
    let mut base = Philox::new(87_654_321, seed.rem_euclid((1 << 31) - 1) as u64);
    let words = base.block(epoch / 2);
    base = Philox::new(words[epoch as usize % 2 * 2].into(), words[epoch as usize % 2 * 2 + 1].into());
    let (mut items, mut queue) = (items.fuse(), VecDeque::new());
    Box::new(from_fn(move || {
        while queue.len() < size {
            match items.next() {
                Some(None) => return Some(None),
                Some(Some(number)) => queue.push_back(number),
                None => break,
            }
        }
        let front = *queue.front()?;
        let slot = base.next_u32() as usize % queue.len();
        let emitted = std::mem::replace(&mut queue[slot], front);
        queue.pop_front();
        Some(Some(emitted))
    }))
}

fn batch(items: Items, size: usize, drop_remainder: bool) -> Items<Vec<i64>> {
    let (mut items, mut held) = (items.fuse(), Vec::new());
    Box::new(from_fn(move || {
        while held.len() < size {
            match items.next() {
                Some(Some(number)) => held.push(number),
                Some(None) => return Some(None),
                None if held.is_empty() || drop_remainder => return None,
                None => break,
            }
        }
        Some(Some(std::mem::take(&mut held)))
    }))
}

fn shard(items: Items, shards: usize, index: usize, remainder: Remainder) -> Vec<Option<i64>> {
    let (mut seen, mut kept) = (Vec::new(), Vec::new());
    for item in items {
        seen.extend(item);
        let place = (seen.len() + shards - 1) % shards;
        match (item, remainder) {
            (None, _) => kept.push(None),
            (_, Remainder::Drop) if place == shards - 1 => kept.push(Some(seen[seen.len() - shards + index])),
            (_, Remainder::Keep | Remainder::Pad) if place == index => kept.push(item),
            _ => {}
        }
    }
    if remainder == Remainder::Pad {
        let padding = (seen.len()..seen.len().next_multiple_of(shards)).zip(seen.iter().cycle());
        kept.extend(padding.filter(|(position, _)| position % shards == index).map(|(_, &number)| Some(number)));
    }
    kept
}

fn interleave(items: Items, cycle: usize, block: usize) -> Vec<Option<i64>> {
    let (mut items, mut slots, mut results) = (items.peekable(), vec![None; cycle], Vec::new());
    for turn in (0..cycle).cycle() {
        while slots[turn].is_none()
            && let Some(item) = items.next()
        {
            slots[turn] = item.map(|number| 0..number % 7);
            results.extend(item.is_none().then_some(None));
        }
        let before = results.len();
        results.extend(slots[turn].iter_mut().flat_map(|range| range.take(block)).map(Some));
        slots[turn].take_if(|_| results.len() - before < block);
        if items.peek().is_none() && slots.iter().all(Option::is_none) {
            break;
        }
    }
    results
}

fn bucket(items: Items, size: usize) -> Vec<Option<i64>> {
    let (mut buckets, mut sums) = ([vec![], vec![]], Vec::new());
    for item in items {
        let Some(number) = item else {
            sums.push(None);
            continue;
        };
        let bucket = &mut buckets[usize::from(number >= 50)];
        bucket.push(number);
        if bucket.len() == size {
            sums.push(Some(bucket.drain(..).sum()));
        }
    }
    sums.extend(buckets.iter().filter(|bucket| !bucket.is_empty()).map(|bucket| Some(bucket.iter().sum())));
    sums
}
