//! Files that are numbered as the shards of one set, by whichever tool, and whether the set is whole.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use glob::{MatchOptions, Pattern};
use regex::Regex;
use rustc_hash::FxHashMap;

use super::paths::{FilePath, Listing, WILDCARDS, braces};
use super::remote::redacted;
use crate::error::{Culprit, Error, Result, fault};
use crate::wording::{plural, quoted};

/// Short numbers, as in `page-1-of-3`, mark a shard only in a name that has one of these.
const DATA: [&str; 10] = [".parquet", ".arrow", ".tfrecord", ".json", ".csv", ".tsv", ".txt", ".tar", ".bin", ".npy"];
/// A larger count in a name is not looked through to its end.
const MOST_SHARDS: usize = 1 << 20;

/// A file such as `data/train-00001-of-00004-8f3a.parquet`.
struct Shard<'a> {
    file: &'a FilePath,
    /// `data/`
    folder: &'a str,
    /// `train-`
    stem: &'a str,
    /// `00001`
    digits: &'a str,
    number: u64,
    count: u64,
    /// `.parquet`
    extensions: &'a str,
}

impl<'a> Shard<'a> {
    fn of(file: &'a FilePath) -> Option<Shard<'a>> {
        static NAME: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^(|.*[^0-9])([0-9]{1,9})[-_]?of[-_]?([0-9]{1,9})(?:-[0-9a-f]+)?(|\..*)$")
                .expect("a valid pattern")
        });
        let name = file.name();
        let (_, [stem, digits, count, extensions]) = NAME.captures(name)?.extract();
        let is_shard = count.starts_with("00") || DATA.iter().any(|extension| name.contains(extension));
        let folder = file.shown.strip_suffix(name).filter(|_| is_shard)?;
        Some(Shard { file, folder, stem, digits, number: digits.parse().ok()?, count: count.parse().ok()?, extensions })
    }

    /// Its path with `number` in place of its own.
    fn sibling(&self, number: u64) -> String {
        let rest = &self.file.shown[self.folder.len() + self.stem.len() + self.digits.len()..];
        format!("{}{}{number:0width$}{rest}", self.folder, self.stem, width = self.digits.len())
    }
}

/// Refuses the `files` that `pattern` matches if they hold two writings of one set, or lack a shard that it would
/// match.
pub fn require_whole_sets(pattern: &str, files: &Listing) -> Result<()> {
    let files = files.named_with(&["of"]);
    let mut sets = BTreeMap::<_, Vec<Shard>>::new();
    for shard in files.iter().filter_map(Shard::of) {
        sets.entry((shard.stem, shard.extensions)).or_default().push(shard);
    }
    for shards in sets.values_mut() {
        shards.sort_by_key(|shard| (shard.folder, shard.number));
        let numbers: BTreeSet<_> = shards.iter().map(|shard| (shard.number, shard.count)).collect();
        let is_spread_over_folders =
            numbers.len() == shards.len() && shards.iter().all(|own| own.count == shards[0].count);
        let writings: Vec<_> = shards.chunk_by(|a, b| is_spread_over_folders || a.folder == b.folder).collect();
        writings
            .into_iter()
            .try_for_each(|set| require_whole(pattern, set))
            .map_err(|error| error.blaming(Culprit::Machine))?;
    }
    Ok(())
}

fn require_whole(pattern: &str, set: &[Shard]) -> Result<()> {
    let are_two_writings = |[a, b]: &&[Shard; 2]| a.count != b.count || a.number == b.number && a.file != b.file;
    if let Some([one, other]) = set.array_windows().find(are_two_writings) {
        return Err(two_writings(one.file, other.file));
    }
    let present: BTreeSet<_> = set.iter().map(|shard| shard.number).collect();
    let count = set[0].count;
    // Some tools count from 1.
    let first = u64::from(present.contains(&count) && !present.contains(&0));
    if present.len() as u64 >= count {
        return Ok(());
    }
    let choices = braces::expand(pattern)?.unwrap_or_else(|| vec![pattern.into()]);
    let globs: Vec<_> = choices.iter().filter_map(|choice| glob_of(choice, set)).collect();
    let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
    let absent =
        (first..first + count).take(MOST_SHARDS).filter(|number| !globs.is_empty() && !present.contains(number));
    let mut missing = absent.map(|number| set[0].sibling(number));
    let Some(missing) = missing.find(|path| globs.iter().any(|glob| glob.matches_with(path, options))) else {
        return Ok(());
    };
    Err(fault!(
        "the shard {} is missing: there are only {} of {count}", quoted(&redacted(missing.as_bytes())), present.len();
        "finish the copy or the download; or to read only some shards, name them, as in `{{00000..00009}}`"
    ))
}

/// The glob that `pattern` amounts to. None if it names one file of the `set`.
fn glob_of(pattern: &str, set: &[Shard]) -> Option<Pattern> {
    let folder = format!("{}/", pattern.trim_end_matches('/'));
    match set[0].folder.starts_with(&folder) {
        true => Pattern::new(&format!("{}**/*", Pattern::escape(&folder))).ok(),
        false => Pattern::new(pattern).ok().filter(|_| pattern.contains(WILDCARDS)),
    }
}

pub(super) fn two_writings(one: &FilePath, other: &FilePath) -> Error {
    fault!(
        "{one} and {other} are from two writings of the same shards, so elements would come twice";
        "delete the older, or narrow the pattern to one of them"
    )
    .blaming(Culprit::Machine)
}

/// Numbered files are shards if they are in one of these formats, or have one of these words before the number. Other
/// files, such as `0012.json`, often hold one example each.
const SHARDED: [&str; 6] = [".tar", ".tfrecord", ".bin", ".jsonl", ".parquet", ".arrow"];
const SHARD_WORDS: [&str; 3] = ["shard", "part", "chunk"];

/// For a shard that states no count: what its path has before and after its number, and that number.
fn uncounted(path: &str) -> Option<((&str, &str), u64)> {
    let name_start = path.rfind('/').map_or(0, |slash| slash + 1);
    let name = &path[name_start..];
    let end = match name.strip_prefix("part-").filter(|rest| rest.get(5..6) == Some("-")) {
        // Spark writes `part-00007-UUID-c000`. Few of its tasks have rows for a given partition folder, or a `c001`.
        Some(_) if path.contains('=') || name.contains("c00") && !name.contains("c000") => return None,
        Some(_) => "part-00000".len(),
        None => SHARDED.iter().chain(&DATA).filter_map(|extension| name.rfind(extension)).min().unwrap_or(name.len()),
    };
    let (before, rest) = path.split_at(name_start + end);
    let stem = before.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let digits = &before[stem.len()..];
    let is_shard = SHARDED.iter().any(|extension| rest.contains(extension))
        || SHARD_WORDS.iter().any(|word| stem.trim_end_matches(['-', '_', '.']).ends_with(word));
    let is_a_count = stem.trim_end_matches(['-', '_']).ends_with("of");
    (is_shard && !is_a_count && digits.len() >= 3).then_some(((stem, rest), digits.parse().ok()?))
}

/// A warning if shards that state no count, as WebDataset's and Spark's don't, skip a number that `pattern` would
/// match. Whole shards may have been left out on purpose, or for being empty, so it is no error.
pub fn gap(pattern: &str, files: &Listing) -> Option<Error> {
    if pattern.contains(['[', '{', '?']) || !files.may_mention(&SHARDED) && !files.may_mention(&SHARD_WORDS) {
        return None;
    }
    let mut latest = FxHashMap::default();
    files.paths().enumerate().find_map(|(position, path)| {
        let (set, number) = uncounted(path)?;
        let (earlier, earlier_number) = latest.insert(set, (position, number))?;
        let skipped = number.checked_sub(earlier_number + 1).filter(|&skipped| skipped > 0)?;
        // Years and dates don't begin with a zero.
        files.path(earlier)[set.0.len()..].starts_with('0').then(|| {
            let [a, b] = [earlier, position].map(|position| files.file(position));
            fault!(
                "{} may be missing between {a} and {b}", plural(skipped as usize, "shard");
                "finish the copy or the download; or if none is, name the shards with braces"
            )
        })
    })
}
