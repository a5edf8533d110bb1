//! Keypoints, and which of them trade places in a mirror.

use super::roles::words;
use super::warp::Affine;
use crate::error::{Culprit, Result, fault};
use crate::tensor::{DType, Dense};

/// The positions of each left name and its right one. None if a name has a side but no counterpart.
pub fn pairs_by_name(names: &[String]) -> Option<Vec<[usize; 2]>> {
    let names: Vec<_> = names.iter().map(|name| words(name)).collect();
    let position_of = |wanted: &Vec<String>| names.iter().position(|name| name == wanted);
    let mut pairs = Vec::new();
    for (position, name) in names.iter().enumerate() {
        let mirrored: Vec<_> = name.iter().map(|word| mirrored(word)).collect();
        let other = match mirrored == *name {
            true => with_other_initial(name).iter().find_map(position_of),
            false => Some(position_of(&mirrored)?),
        };
        pairs.extend(other.filter(|&other| position < other).map(|other| [position, other]));
    }
    Some(pairs)
}

/// The positions of each top name and its bottom one, if the names are all places in the picture, as the corners of a
/// page are. A name such as `left_eye_top` is a part of the object, which stays its top when that is turned over.
pub fn up_down_pairs_by_name(names: &[String]) -> Option<Vec<[usize; 2]>> {
    let turned = |word: &String| match &**word {
        "top" => Some("bottom".into()),
        "bottom" => Some("top".into()),
        "upper" => Some("lower".into()),
        "lower" => Some("upper".into()),
        "left" | "right" | "corner" | "center" | "centre" | "middle" | "mid" | "point" => Some(word.clone()),
        _ => None,
    };
    let names: Vec<_> = names.iter().map(|name| words(name)).collect();
    let mut pairs = Vec::new();
    for (position, name) in names.iter().enumerate() {
        let turned: Vec<String> = name.iter().map(turned).collect::<Option<_>>()?;
        let other = names.iter().position(|name| *name == turned)?;
        pairs.extend((position < other).then_some([position, other]));
    }
    Some(pairs).filter(|pairs| !pairs.is_empty())
}

/// What the counterpart of `name` would be, if it is written as `lwrist` or `wristl` are. Most names that begin or end
/// so have no side at all.
fn with_other_initial(name: &[String]) -> Vec<Vec<String>> {
    let mut candidates = Vec::new();
    for (at, word) in name.iter().enumerate() {
        for (own, other) in [('l', 'r'), ('r', 'l')] {
            let before = word.strip_prefix(own).map(|rest| format!("{other}{rest}"));
            let after = word.strip_suffix(own).map(|rest| format!("{rest}{other}"));
            candidates
                .extend(before.into_iter().chain(after).map(|new| [&name[..at], &[new], &name[at + 1..]].concat()));
        }
    }
    candidates
}

/// The word for the other side, as in `left`, `l` and `lefteye`, or else the word itself.
fn mirrored(word: &str) -> String {
    match word {
        "l" => "r".into(),
        "r" => "l".into(),
        _ if let Some(rest) = word.strip_prefix("left") => format!("right{rest}"),
        _ if let Some(rest) = word.strip_prefix("right") => format!("left{rest}"),
        _ => word.into(),
    }
}

/// `points` in an image that `map` takes into a frame of this height and width, as float64. A point that leaves the
/// frame loses its visibility, and one that has none keeps its numbers.
///
/// `pairs` is `[pairs, 2]`, or has such a matrix for each object.
pub fn moved(points: &Dense, pairs: Option<&Dense>, map: Affine, [height, width]: [f64; 2]) -> Result<Dense> {
    let point_size = points.shape()[points.rank() - 1];
    let mut numbers = points.cast(DType::Float64).values::<f64>().to_vec();
    for point in numbers.chunks_exact_mut(point_size).filter(|point| point.get(2) != Some(&0.0)) {
        let [x, y] = map.of([point[0], point[1]]);
        point[..2].copy_from_slice(&[x, y]);
        if !(0.0..=width).contains(&x) || !(0.0..=height).contains(&y) {
            point[2..].fill(0.0);
        }
    }
    if let Some(pairs) = pairs.filter(|pairs| pairs.size() > 0 && !numbers.is_empty()) {
        let count = points.shape()[points.rank() - 2];
        for (object, numbers) in numbers.chunks_exact_mut(count * point_size).enumerate() {
            let own = if pairs.rank() == 3 { &pairs.row(object) } else { pairs };
            let partners = partners(own, count)?;
            for (position, &partner) in partners.iter().enumerate().filter(|_| map.mirrors()) {
                if position < partner {
                    (0..point_size).for_each(|at| numbers.swap(position * point_size + at, partner * point_size + at));
                }
            }
        }
    }
    Ok(Dense::new(points.shape(), numbers))
}

/// For each of `count` points, the one that takes its place in a mirror.
fn partners(pairs: &Dense, count: usize) -> Result<Vec<usize>> {
    let mut partners: Vec<_> = (0..count).collect();
    for pair in pairs.ints().as_chunks::<2>().0.iter().filter(|[a, b]| a != b) {
        let [a, b] = pair.map(|position| usize::try_from(position).unwrap_or(count));
        let is_free_for = |own: usize, other: usize| partners.get(own).is_some_and(|&now| now == own || now == other);
        if !is_free_for(a, b) || !is_free_for(b, a) {
            let error = fault!(
                "`keypoint_pairs` can't hold {pair:?} for {count} keypoints";
                "count the points from 0, and put each in one pair at most"
            );
            return Err(error.blaming(Culprit::Script));
        }
        partners[a] = b;
        partners[b] = a;
    }
    Ok(partners)
}
