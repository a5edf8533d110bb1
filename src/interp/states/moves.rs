//! The paths in a script or its parameters that differ from those of a state.
//!
//! Such a difference is forgiven only once the state's data has been found at the new path. A string that changed for
//! any other reason finds none, and so the state is refused.

use std::collections::{BTreeMap, BTreeSet};

use memchr::memmem;

use super::facts::FITTED;
use crate::engine::Checkpoint;
use crate::error::Result;
use crate::interp::Session;
use crate::plan::Chunk;
use crate::storage::paths::spelling::{beginnings, plain};
use crate::tensor::DType;

struct Move {
    /// The name of the fact that the path is a part of.
    fact: String,
    /// With no slash at its end.
    new: Vec<u8>,
    has_found_data: bool,
}

#[derive(Default)]
pub(super) struct Moves {
    /// By the plain spelling of the old path.
    paths: BTreeMap<Vec<u8>, Vec<Move>>,
    /// The old folders of each new one, as the moves imply them.
    folders: BTreeMap<Vec<u8>, BTreeSet<Vec<u8>>>,
}

/// Two paths without the last names that they share.
fn differing_starts<'a>(mut old: &'a [u8], mut new: &'a [u8]) -> (&'a [u8], &'a [u8]) {
    while let Some(slash @ 1..) = memchr::memrchr(b'/', old)
        && let Some(folder) = new.strip_suffix(&old[slash..]).filter(|folder| !folder.is_empty())
    {
        old = &old[..slash];
        new = folder;
    }
    (old, new)
}

impl Moves {
    /// Only a fact that differs in nothing but its paths has any.
    pub fn since(saved: &Checkpoint, session: &Session) -> Result<Moves> {
        let paths = &saved.data.paths;
        let old_text = |fact: &str, number: u64| {
            let found = paths.binary_search_by(|path| (&*path.fact, path.number).cmp(&(fact, number)));
            found.ok().map(|position| paths[position].text.clone())
        };
        let mut moves = Moves::default();
        let mut as_saved = session
            .written_facts(|fact, number, text| old_text(fact, number).inspect(|old| moves.add(fact, old, text)))?;
        if moves.paths.is_empty() {
            return Ok(moves);
        }
        // A list of paths may hold some that hadn't been read yet, and that have moved with their neighbours.
        as_saved.extend(session.written_facts(|fact, number, text| {
            let in_old_folder = |new: &[u8]| Some([moves.folders.get(new)?.first()?, &text[new.len()..]].concat());
            old_text(fact, number).or_else(|| beginnings(text).find_map(in_old_folder))
        })?);
        as_saved.retain(|fact| saved.facts.contains(fact));
        for to_each in moves.paths.values_mut() {
            to_each.retain(|one| as_saved.iter().any(|fact| fact.0 == one.fact));
        }
        Ok(moves)
    }

    fn add(&mut self, fact: &str, old: &[u8], mut new: &[u8]) {
        if old == new {
            return;
        }
        while let Some(shorter) = new.strip_suffix(b"/") {
            new = shorter;
        }
        let old = plain(old);
        let (old_folder, new_folder) = differing_starts(&old, new);
        self.folders.entry(new_folder.into()).or_default().insert(old_folder.into());
        let one = Move { fact: fact.into(), new: new.into(), has_found_data: old == plain(new) };
        self.paths.entry(old).or_default().push(one);
    }

    /// What the saved `pattern` may have become, the likeliest first.
    pub fn places_of(&self, pattern: &[u8]) -> Vec<Vec<u8>> {
        let pattern = plain(pattern);
        let mut places = Vec::new();
        for old in beginnings(&pattern) {
            let moves = self.paths.get(old).into_iter().flatten();
            places.extend(moves.map(|one| [&one.new, &pattern[old.len()..]].concat()));
        }
        places
    }

    /// Call it when the data of the saved `pattern` has been found at one of its places.
    pub fn note_found(&mut self, pattern: &[u8], place: &[u8]) {
        let pattern = plain(pattern);
        for old in beginnings(&pattern) {
            for one in self.paths.get_mut(old).into_iter().flatten() {
                one.has_found_data |= place.strip_prefix(&*one.new) == Some(&pattern[old.len()..]);
            }
        }
    }

    /// Makes `saved` a state of the new paths, wherever its data has been found there.
    pub fn apply(&self, saved: &mut Checkpoint, session: &Session) -> Result<()> {
        if self.paths.values().all(Vec::is_empty) {
            return Ok(());
        }
        for (name, digest) in session.written_facts(|_, _, _| None)? {
            let mut moves = self.paths.values().flatten().filter(|one| one.fact == name).peekable();
            if moves.peek().is_some() && moves.all(|one| one.has_found_data) {
                saved.facts.iter_mut().filter(|fact| fact.0 == name).for_each(|fact| fact.1 = digest);
            }
        }
        // The file of a fitted value may lie with the data, and its fact is named after it.
        let fitted = session.fitted_facts();
        let mut renamed: Vec<_> = fitted.iter().filter(|fact| !saved.facts.contains(fact)).collect();
        for fact in saved.facts.iter_mut().filter(|fact| fact.0.starts_with(FITTED) && !fitted.contains(fact)) {
            if let Some(same) = renamed.iter().position(|other| other.1 == fact.1) {
                *fact = renamed.swap_remove(same).clone();
            }
        }
        let old_folders: BTreeSet<_> = self.folders.values().flatten().collect();
        let is_stale = |chunk: &Chunk| old_folders.iter().any(|old| may_hold_a_path_in(chunk, old));
        saved.mark = saved.mark.without_cursors_that_hold(&is_stale);
        Ok(())
    }
}

fn may_hold_a_path_in(chunk: &Chunk, folder: &[u8]) -> bool {
    let Ok(columns) = chunk.columns("a checkpoint") else { return true };
    let with_slash = [folder, b"/"].concat();
    let is_under = |text: &[u8]| text.starts_with(folder) && beginnings(text).any(|start| start == folder);
    let tensors = columns.leaves().into_iter().flat_map(|column| column.flat_values());
    tensors
        .filter(|tensor| tensor.dtype() == DType::String)
        .any(|tensor| memmem::find(tensor.bytes(), &with_slash).is_some() || tensor.strings().iter().any(is_under))
}
