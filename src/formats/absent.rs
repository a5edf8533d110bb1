//! Fields that a spec names and the data lacks. They would pass for empty ones.

use std::collections::BTreeSet;

use crate::error::{Culprit, Result, fault};
use crate::wording::{nearest, printable, suggest};

/// How many names from outside the spec are worth keeping for a suggestion.
pub const MOST_OTHERS: usize = 1000;

/// Refuses the `kind` of field at `path`, whose own `name` no sampled record has, though they have `others`.
/// Where the sample is only a part of the data, just a likely misspelling is refused.
pub fn unless_explained(kind: &str, path: &str, name: &str, others: &BTreeSet<String>, is_part: bool) -> Result<()> {
    let others = others.iter().map(String::as_str);
    if is_part && !nearest(name, others.clone()).is_some_and(|near| is_misspelling(name.as_bytes(), near.as_bytes())) {
        return Ok(());
    }
    let choices = suggest(name, &format!("other {kind}s"), others);
    Err(fault!("no sampled record has the {kind} `{}`", printable(path.as_bytes()); "{choices}")
        .with_note("if it is only rare, give it a value in `defaults=`")
        .blaming(Culprit::Script))
}

/// Whether two names differ only in case, or by one slip that is not in a number.
pub fn is_misspelling(name: &[u8], other: &[u8]) -> bool {
    if name.len().abs_diff(other.len()) > 1 {
        return false;
    }
    let [name, other] = [name, other].map(|name| String::from_utf8_lossy(name).to_lowercase());
    let digits = |name: &str| name.matches(char::is_numeric).collect::<String>();
    let tolerance = usize::from(name.len() > 4);
    digits(&name) == digits(&other) && strsim::osa_distance(&name, &other) <= tolerance
}
