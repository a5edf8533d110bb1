//! Holds the data of a state against this run's, wherever that now lies.

use std::collections::BTreeSet;

use super::facts::data_fact;
use super::moves::Moves;
use super::saving::by_spelling;
use crate::engine::{Checkpoint, Context, Reader, SavedRead};
use crate::error::{Result, fault};
use crate::interp::Session;
use crate::interp::inputs::{MOST_READS_IN_A_STATE, Read, require_stamp};
use crate::plan::Dataset;
use crate::storage::fingerprint::{Fingerprint, Recognized};
use crate::storage::parallel;
use crate::storage::paths::spelling::plain;
use crate::storage::paths::{self, Listing};
use crate::storage::remote::redacted;
use crate::storage::stamp::{Pattern, Snapshot, stamp_by_time};
use crate::wording::printable;

/// Files that stage functions read before a state was saved, as they have been found again.
pub struct KnownRead {
    read: Read,
    /// None for a state of version 1 or 2.
    fingerprint: Option<Fingerprint>,
}

/// Patterns, as messages show them.
#[derive(Default)]
struct Verdicts {
    changed: Vec<String>,
    /// Those that lie where they did with new times, and were compared only by samples.
    sampled: Vec<String>,
}

/// The files of `pattern` as they are now. There are none if it no longer matches.
fn read_again(pattern: Pattern) -> Result<Read> {
    match paths::list_listed(&pattern.text, &pattern.base) {
        Ok(listing) => Ok(Read { stamp: stamp_by_time(&listing.to_vec()).unwrap_or_default(), pattern, listing }),
        Err(error) if error.is_fault() => Ok(Read { stamp: 0, pattern, listing: Listing::of([]) }),
        Err(error) => Err(error),
    }
}

/// None unless the files fit `saved`, both as they are and as the script found them.
fn recognize_named(saved: &Fingerprint, pattern: &Pattern, snapshot: &Snapshot) -> Result<Option<Recognized>> {
    let Some(recognized) = saved.recognize(&pattern.text, snapshot.listing())? else { return Ok(None) };
    let is_as_found = match snapshot.fingerprint.get() {
        Some(own) => own.content == saved.content || own.recognize(&pattern.text, snapshot.listing())?.is_some(),
        None => snapshot.is_current(),
    };
    if is_as_found {
        _ = snapshot.fingerprint.set(recognized.fingerprint);
    }
    Ok(is_as_found.then_some(recognized))
}

impl Session {
    /// `saved` as a state of this run's paths. Data that has changed is left among its facts, so that it fails their
    /// check. Nothing else about data is.
    pub fn with_data_compared(&self, saved: &Checkpoint) -> Result<(Checkpoint, Vec<KnownRead>)> {
        let mut saved = saved.clone();
        let mut moves = Moves::since(&saved, self)?;
        let mut verdicts = Verdicts::default();
        self.compare_named(&mut saved, &mut moves, &mut verdicts)?;
        let reads = self.compare_reads(&saved, &mut moves, &mut verdicts)?;
        moves.apply(&mut saved, self)?;
        if let ([], [shown, ..]) = (&verdicts.changed[..], &verdicts.sampled[..]) {
            self.warn(fault!(
                "the data in {shown} has new times, and is so large that only its sizes and samples of it were \
                 compared with the state";
                "nothing is wrong if it was copied; if it was edited, start again"
            ));
        }
        saved.facts.extend(verdicts.changed.iter().map(|shown| (data_fact(shown), 0)));
        Ok((saved, reads))
    }

    fn compare_named(&self, saved: &mut Checkpoint, moves: &mut Moves, verdicts: &mut Verdicts) -> Result<()> {
        let named = self.inputs().named.clone();
        let spelled = by_spelling(&named);
        let named_before: BTreeSet<_> = saved.data.named.iter().map(|(text, _)| plain(text)).collect();
        let mut compared = BTreeSet::new();
        for (text, fingerprint) in &saved.data.named {
            let places: BTreeSet<_> = moves.places_of(text).into_iter().chain([text.clone()]).collect();
            let mut is_named = false;
            for place in places {
                let spelling = plain(&redacted(&place));
                let Some(&[(pattern, snapshot)]) = spelled.get(&spelling).map(Vec::as_slice) else { continue };
                is_named = true;
                compared.insert(pattern);
                match recognize_named(fingerprint, pattern, snapshot)? {
                    None => verdicts.changed.push(pattern.shown()),
                    Some(_) if !named_before.contains(&spelling) => moves.note_found(text, &place),
                    Some(found) => verdicts.sampled.extend(found.rests_on_samples.then(|| pattern.shown())),
                }
            }
            if !is_named {
                verdicts.changed.push(printable(text));
            }
        }
        // The others go by their stamps, which are facts.
        let mut unchanged = Vec::new();
        for (pattern, snapshots) in named.iter().filter(|(pattern, _)| !compared.contains(pattern)) {
            let name = data_fact(&pattern.shown());
            let mut is_unchanged = saved.facts.iter().any(|fact| fact.0 == name);
            for snapshot in if is_unchanged { &snapshots[..] } else { &[] } {
                let fact = (name.clone(), require_stamp(pattern, snapshot.stamp())?);
                is_unchanged &= saved.facts.contains(&fact);
                unchanged.push(fact);
            }
            if !is_unchanged || !snapshots.last().is_some_and(|snapshot| snapshot.is_current()) {
                verdicts.changed.push(pattern.shown());
            }
        }
        saved.facts.retain(|fact| !unchanged.contains(fact));
        Ok(())
    }

    fn compare_reads(&self, saved: &Checkpoint, moves: &mut Moves, verdicts: &mut Verdicts) -> Result<Vec<KnownRead>> {
        let mut known = Vec::new();
        let mut first_changed = None;
        for (pattern, stamp) in &saved.data.stamped {
            let read = read_again(pattern.clone())?;
            if read.stamp != *stamp {
                first_changed = Some(pattern.shown());
                break;
            }
            known.push(KnownRead { read, fingerprint: None });
        }
        let reads = &saved.data.read;
        let outcomes = parallel::map(reads.len(), |position| {
            let read = read_again(self.place_of(&reads[position], moves))?;
            Ok((reads[position].fingerprint.recognize(&read.pattern.text, &read.listing)?, read))
        })?;
        for (before, (recognized, read)) in reads.iter().zip(outcomes) {
            let Some(Recognized { fingerprint, rests_on_samples }) = recognized else {
                first_changed = first_changed.or_else(|| Some(read.pattern.shown()));
                continue;
            };
            moves.note_found(&before.text, &read.pattern.text);
            if rests_on_samples && before.text == *read.pattern.text {
                verdicts.sampled.push(read.pattern.shown());
            }
            if !read.pattern.may_hold_a_secret() {
                known.push(KnownRead { read, fingerprint: Some(fingerprint) });
            }
        }
        if verdicts.changed.is_empty() {
            verdicts.changed.extend(first_changed);
        }
        Ok(known)
    }

    /// Where this run would read what an earlier one has `read`.
    fn place_of(&self, read: &SavedRead, moves: &Moves) -> Pattern {
        let moved = moves.places_of(&read.text).into_iter().next();
        let text = moved.as_deref().unwrap_or(&read.text);
        let is_from_parameter = match (&moved, read.script) {
            (None, None) => true,
            _ => (moved.is_some() || read.is_from_working_folder) && self.begins_as_parameter(text),
        };
        let base = match self.scripts().get(read.script.unwrap_or(0) as usize) {
            Some(script) if !is_from_parameter => script.folder.clone(),
            _ => self.options.working_folder.clone(),
        };
        Pattern { text: text.into(), base }
    }

    /// Opens a pass whose reader's marks can be saved. It goes on from a `saved` state whose facts have been checked,
    /// and whose files its own states will hold too.
    pub fn open_resumable(
        &self,
        dataset: &Dataset,
        mut context: Context,
        saved: Option<(&Checkpoint, Vec<KnownRead>)>,
    ) -> Result<Reader> {
        context.is_resumable = true;
        self.track_reads(MOST_READS_IN_A_STATE);
        let Some((saved, known)) = saved else { return dataset.start(&context) };
        for KnownRead { read, fingerprint } in known {
            self.fingerprinted().reads.extend(fingerprint.map(|fingerprint| (read.pattern.clone(), fingerprint)));
            self.inputs().add_read(read.pattern, || (read.listing, read.stamp));
        }
        let mut reader = dataset.start(&context)?;
        self.silently(|| reader.restore(&saved.mark))?;
        Ok(reader)
    }
}
