//! `{000..127}` and `{train,test}` in a path, as shells and WebDataset write them.

use crate::error::{Result, ensure};
use crate::wording::quoted;

const MOST_PATHS: usize = 1_000_000;
const MOST_BRACES: usize = 16;

/// Each path that `pattern` stands for, in order. None if it has no such braces.
pub fn expand(pattern: &str) -> Result<Option<Vec<String>>> {
    let mut paths = vec![String::new()];
    let mut rest = pattern;
    let mut braces = 0;
    while let Some((inside, after)) = rest.split_once('}') {
        let (before, choices) = match inside.rsplit_once('{').and_then(|(before, list)| Some((before, choices(list)?)))
        {
            Some(found) => found,
            None => (&rest[..=inside.len()], vec![String::new()]),
        };
        braces += usize::from(before.len() < inside.len());
        ensure!(
            paths.len() * choices.len() <= MOST_PATHS && braces <= MOST_BRACES,
            "{} stands for too many paths", quoted(pattern.as_bytes()); "match them with `*`"
        );
        paths =
            paths.iter().flat_map(|path| choices.iter().map(move |choice| [path, before, choice].concat())).collect();
        rest = after;
    }
    Ok((braces > 0).then(|| paths.into_iter().map(|path| path + rest).collect()))
}

fn choices(list: &str) -> Option<Vec<String>> {
    if list.contains(',') {
        return Some(list.split(',').map(String::from).collect());
    }
    let (first, last) = list.split_once("..")?;
    let width = if first.starts_with('0') { first.len() } else { 0 };
    let numbers = first.parse::<u64>().ok()?..=last.parse().ok()?;
    (!numbers.is_empty()).then(|| numbers.take(MOST_PATHS + 1).map(|number| format!("{number:0width$}")).collect())
}
