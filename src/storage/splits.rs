//! Files that are named for the splits of a data set, which must not be read as one.

use super::paths::{Listing, fixed_folders};
use crate::error::{Culprit, Error, fault};

const WORDS: [(&[&str], Split); 3] = [
    (&["train", "training"], Split::Training),
    (&["val", "valid", "validation", "dev", "eval", "evaluation"], Split::Validation),
    (&["test", "testing", "holdout", "heldout"], Split::Test),
];
/// What may follow such a word with no break, as in `TrainSet`.
const ENDINGS: [&str; 6] = ["", "set", "data", "dataset", "split", "images"];

#[derive(Clone, Copy, PartialEq)]
pub enum Split {
    Training,
    Validation,
    Test,
}

impl Split {
    /// The split that a name such as `train`, `val2017` or `test-00001.csv` stands for. None if it names both kinds.
    ///
    /// A folder such as `split=test` names none, since it becomes a field that a script can filter by.
    pub fn named_by(path: &str) -> Option<Split> {
        let names = path.split('/').filter(|name| !name.contains('='));
        let words = names.flat_map(|name| name.split(|letter: char| !letter.is_alphabetic()));
        let mut training = None;
        let mut held_out = None;
        for split in words.filter_map(Split::of_word) {
            *if split.is_held_out() { &mut held_out } else { &mut training } = Some(split);
        }
        // What is for training and validation at once must still be kept from the test set.
        let is_both = || ["trainval", "train_val", "train-val"].iter().any(|both| path.to_lowercase().contains(both));
        let has_own_folder = || path.split('/').any(|name| Split::of_word(name).is_some_and(Split::is_held_out));
        match (training, held_out) {
            (Some(_), Some(_)) if is_both() && has_own_folder() => held_out,
            (Some(_), Some(Split::Validation)) if is_both() => training,
            _ => training.xor(held_out),
        }
    }

    fn of_word(word: &str) -> Option<Split> {
        let is_spelled = |name: &str| {
            let Some((start, rest)) = word.split_at_checked(name.len()) else { return false };
            start.eq_ignore_ascii_case(name) && ENDINGS.iter().any(|ending| rest.eq_ignore_ascii_case(ending))
        };
        let own = WORDS.iter().find(|(names, _)| names.iter().any(|name| is_spelled(name)));
        own.map(|&(_, split)| split).or_else(|| is_spelled("trainval").then_some(Split::Training))
    }

    pub fn is_held_out(self) -> bool {
        self != Split::Training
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
    let [training, held_out] = [false, true].map(|wanted| named.iter().find(|(own, _)| own.is_held_out() == wanted));
    let ((_, training), (_, held_out)) = training.zip(held_out).filter(|_| 2 * named.len() >= files.len())?;
    let [training, held_out] = [training, held_out].map(|position| files.file(*position));
    let error = fault!(
        "{training} and {held_out} seem to be of different splits, and would be read as one";
        "choose one split with a glob, as in \"data/train*\"; or to merge them on purpose, name each, as in \
         \"data/{{train,test}}*\""
    );
    Some(error.blaming(Culprit::Script))
}
