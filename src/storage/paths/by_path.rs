//! A map from the paths of listed files, which doesn't copy those of a large listing.

use std::collections::HashMap;
use std::sync::Arc;

use super::Listing;

/// Whether it has so many files that it is searched where it lies.
pub fn is_large(listing: &Listing) -> bool {
    listing.len() >= if cfg!(test) { 3 } else { 10_000 }
}

type ValueAt<T> = Box<dyn Fn(usize) -> T + Send + Sync>;

/// A later value for a path replaces an earlier one.
pub struct ByPath<T> {
    /// None of these is older than a value for the same path in `large`.
    small: HashMap<Arc<str>, T>,
    large: Vec<(Listing, ValueAt<T>)>,
}

impl<T> Default for ByPath<T> {
    fn default() -> ByPath<T> {
        ByPath { small: HashMap::new(), large: Vec::new() }
    }
}

impl<T: Clone> ByPath<T> {
    /// `value_at` is given a position in `listing`.
    pub fn add(&mut self, listing: &Listing, value_at: impl Fn(usize) -> T + Send + Sync + 'static) {
        if !is_large(listing) {
            return self
                .small
                .extend(listing.paths().zip(0..).map(|(path, position)| (path.into(), value_at(position))));
        }
        self.small.retain(|path, _| listing.position_of(path).is_none());
        self.large.retain(|(earlier, _)| earlier != listing);
        self.large.push((listing.clone(), Box::new(value_at)));
    }

    pub fn get(&self, path: &str) -> Option<T> {
        let search = |(listing, value_at): &(Listing, ValueAt<T>)| listing.position_of(path).map(value_at);
        self.small.get(path).cloned().or_else(|| self.large.iter().rev().find_map(search))
    }

    pub fn is_empty(&self) -> bool {
        self.small.is_empty() && self.large.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::paths::FilePath;

    #[test]
    fn the_latest_value_of_a_path_counts() {
        let mut map = ByPath::default();
        for (turn, paths) in [&["a", "b"][..], &["d", "b", "c", "d"], &["c"]].into_iter().enumerate() {
            let listing = Listing::of(paths.iter().map(|&path| FilePath::local(path, path)));
            map.add(&listing, move |position| (turn, position));
        }
        let found = ["a", "b", "c", "d", "e", ""].map(|path| map.get(path));
        assert_eq!(found, [Some((0, 0)), Some((1, 1)), Some((2, 0)), Some((1, 3)), None, None]);
    }
}
