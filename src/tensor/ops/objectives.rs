//! What a language model is asked to predict, made from token ids.

use std::ops::Range;

use crate::tensor::Philox;
use crate::tensor::token_fields::IGNORED;

/// BERT's: of the chosen tokens, 80% become the mask and 10% another token. Gives the ids and the labels.
pub fn masked(
    ids: &[i64],
    rate: f64,
    mask: i64,
    size: u64,
    is_special: impl Fn(i64) -> bool,
    random: &mut Philox,
) -> [Vec<i64>; 2] {
    let one = |&id: &i64| match random.unit_f64() / rate {
        draw if draw >= 1.0 || draw.is_nan() || is_special(id) => (id, IGNORED),
        ..0.8 => (mask, id),
        ..0.9 => ((0..100).map(|_| random.below(size) as i64).find(|&other| !is_special(other)).unwrap_or(id), id),
        _ => (id, id),
    };
    let (ids, labels) = ids.iter().map(one).unzip();
    [ids, labels]
}

/// `total` as the sum of `count` positive numbers, each such sum being as likely.
fn random_parts(total: usize, count: usize, random: &mut Philox) -> Vec<usize> {
    let mut parts = vec![1];
    for place in 1..total {
        match random.below((total - place) as u64) < (count - parts.len()) as u64 {
            true => parts.push(1),
            false => *parts.last_mut().expect("a first part") += 1,
        }
    }
    parts
}

/// T5's: kept and dropped stretches take turns, beginning with a kept one. Gives the dropped ones.
pub fn noise_spans(length: usize, density: f64, mean_length: f64, random: &mut Philox) -> Vec<Range<usize>> {
    if length < 2 {
        return vec![];
    }
    let noise = ((length as f64 * density).round_ties_even() as usize).clamp(1, length - 1);
    let count = ((noise as f64 / mean_length).round_ties_even() as usize).clamp(1, noise.min(length - noise));
    let (kept, dropped, mut end) = (random_parts(length - noise, count, random), random_parts(noise, count, random), 0);
    let span = |(kept, dropped)| {
        end += kept + dropped;
        end - dropped..end
    };
    kept.into_iter().zip(dropped).map(span).collect()
}

/// The prefix, the suffix and the middle, with their `markers` in that order.
pub fn filled_in_the_middle(
    ids: &[i64],
    [prefix, suffix, middle]: [i64; 3],
    is_suffix_first: bool,
    random: &mut Philox,
) -> Vec<i64> {
    let mut cuts = [0; 2].map(|_| random.below(ids.len() as u64 + 1) as usize);
    cuts.sort_unstable();
    let (before, inside, after) = (&ids[..cuts[0]], &ids[cuts[0]..cuts[1]], &ids[cuts[1]..]);
    match is_suffix_first {
        true => [&[prefix, suffix], after, &[middle], before, inside].concat(),
        false => [&[prefix], before, &[suffix], after, &[middle], inside].concat(),
    }
}
