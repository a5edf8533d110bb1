//! Carries places from a marked rendering over to the true text, where the marks have changed what a template did.
//!
//! They seldom do. A template may find that an empty message is no longer empty, or fail to trim a space behind a mark.

use std::ops::Range;

use similar::{Algorithm, DiffTag, capture_diff_slices};

use super::marks::{Occurrence, Rendering};

/// A stretch of the marked text, and what stands for it in the true one.
struct Stretch {
    old: Range<usize>,
    new: Range<usize>,
    is_equal: bool,
}

/// Runs of letters and single other characters, and where each begins. The starts end with the text's length.
fn words(text: &str) -> (Vec<&str>, Vec<usize>) {
    let mut starts = Vec::new();
    let mut follows_letter = false;
    for (at, letter) in text.char_indices() {
        if !(follows_letter && letter.is_alphanumeric()) {
            starts.push(at);
        }
        follows_letter = letter.is_alphanumeric();
    }
    starts.push(text.len());
    (starts.windows(2).map(|ends| &text[ends[0]..ends[1]]).collect(), starts)
}

struct Alignment(Vec<Stretch>);

impl Alignment {
    fn new(old: &str, new: &str) -> Alignment {
        let (old_words, old_starts) = words(old);
        let (new_words, new_starts) = words(new);
        let stretch = |(tag, old, new): (DiffTag, Range<usize>, Range<usize>)| Stretch {
            old: old_starts[old.start]..old_starts[old.end],
            new: new_starts[new.start]..new_starts[new.end],
            is_equal: tag == DiffTag::Equal,
        };
        let steps = capture_diff_slices(Algorithm::Myers, &old_words, &new_words);
        Alignment(steps.iter().map(|step| stretch(step.as_tag_tuple())).collect())
    }

    /// The stretches that overlap `range` or touch it.
    fn around(&self, range: &Range<usize>) -> &[Stretch] {
        let first = self.0.partition_point(|stretch| stretch.old.end < range.start);
        let end = self.0.partition_point(|stretch| stretch.old.start <= range.end);
        &self.0[first..end]
    }

    /// None if the true text lacks it. An empty range is lost if anything but white space has gone beside it.
    fn carried(&self, range: &Range<usize>, old: &str) -> Option<Range<usize>> {
        let around = self.around(range);
        let place = |stretch: &Stretch, at: usize, edge: usize| {
            if stretch.is_equal { stretch.new.start + (at - stretch.old.start) } else { edge }
        };
        if range.is_empty() {
            let is_kept = |stretch: &Stretch| stretch.is_equal || old[stretch.old.clone()].trim().is_empty();
            let first = around.first().filter(|_| around.iter().all(is_kept))?;
            let at = place(first, range.start, first.new.start);
            return Some(at..at);
        }
        let first = around.iter().find(|stretch| stretch.old.end > range.start)?;
        let last = around.iter().rfind(|stretch| stretch.old.start < range.end)?;
        let carried = place(first, range.start, first.new.start)..place(last, range.end, last.new.end);
        Some(carried).filter(|carried| !carried.is_empty())
    }
}

impl Rendering {
    /// The same places in `text`, which is what the template gives without marks.
    pub fn carried_to(self, text: String) -> Rendering {
        if self.text == text {
            return self;
        }
        let alignment = Alignment::new(&self.text, &text);
        let mut occurrences = Vec::<Occurrence>::new();
        for old in &self.occurrences {
            if let Some(range) = alignment.carried(&old.range, &self.text) {
                // Two passages in one changed word both get all of it, but must not overlap.
                let done = occurrences.last().map_or(0, |last| last.range.end);
                occurrences.push(Occurrence { range: range.start.max(done)..range.end.max(done), ..old.clone() });
            }
        }
        let blocks = self.generation_blocks.iter().filter_map(|block| alignment.carried(block, &self.text));
        Rendering { generation_blocks: blocks.collect(), occurrences, text }
    }
}
