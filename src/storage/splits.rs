//! Files that are named for the splits of a data set, which must not be read as one.

use super::paths::{Listing, fixed_folders};
use crate::error::{Culprit, Error, fault};

const TRAINING: [&str; 2] = ["train", "training"];
const HELD_OUT: [&str; 8] = ["test", "testing", "val", "valid", "validation", "dev", "eval", "evaluation"];

#[derive(Clone, Copy, PartialEq)]
pub enum Split {
    Training,
    HeldOut,
}

impl Split {
    /// The split that a name such as `train`, `val2017` or `test-00001.csv` stands for. None if it names both kinds.
    ///
    /// A folder such as `split=test` names none, since it becomes a field that a script can filter by.
    pub fn named_by(path: &str) -> Option<Split> {
        let names = path.split('/').filter(|name| !name.contains('='));
        let words = names.flat_map(|name| name.split(|letter: char| !letter.is_alphabetic()));
        let is_among =
            |names: &[&str]| words.clone().any(|word| names.iter().any(|name| name.eq_ignore_ascii_case(word)));
        match (is_among(&TRAINING), is_among(&HELD_OUT)) {
            (true, false) => Some(Split::Training),
            (false, true) => Some(Split::HeldOut),
            _ => None,
        }
    }
}

/// The complaint if the `files` of a folder or a glob are partly for training and partly held out.
///
/// Most must be named for a split, so that two documents among many, on trains and on tests, don't count.
pub fn merged(pattern: &str, files: &Listing) -> Option<Error> {
    if files.len() < 2 || pattern.contains('{') {
        return None;
    }
    let folder = format!("{}/", pattern.trim_end_matches('/'));
    let split_of = |path: &str| {
        let fixed = if path.starts_with(&folder) { &folder } else { fixed_folders(pattern) };
        Split::named_by(path.get(fixed.len()..)?)
    };
    let named: Vec<_> =
        files.paths().zip(0..).filter_map(|(path, position)| Some((split_of(path)?, position))).collect();
    let [training, held_out] =
        [Split::Training, Split::HeldOut].map(|split| named.iter().find(|(own, _)| *own == split));
    let ((_, training), (_, held_out)) = training.zip(held_out).filter(|_| 2 * named.len() >= files.len())?;
    let [training, held_out] = [training, held_out].map(|position| files.file(*position));
    let error = fault!(
        "{training} and {held_out} seem to be of different splits, and would be read as one";
        "choose one split with a glob, as in \"data/train*\"; or to merge them on purpose, name each, as in \
         \"data/{{train,test}}*\""
    );
    Some(error.blaming(Culprit::Script))
}
