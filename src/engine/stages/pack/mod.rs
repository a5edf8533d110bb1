//! `pack`: documents laid end to end in rows of one length, either cut where a row ends or fitted whole.

mod rows;

use std::collections::BTreeSet;
use std::ops::Range;

use self::rows::{Documents, spec_of_rows};
use super::regroup::{Planner, Regroup};
use crate::engine::{Cursor, Loss, Reader, Step, Stream, Tally};
use crate::error::{Result, fault};
use crate::plan::{Chunk, Dataset, Node, Overlong, Packing, Pieces, Stage};

type Row = Vec<Range<usize>>;

pub fn pack(input: &Dataset, packing: Packing) -> Result<Stage> {
    let spec = spec_of_rows(&input.spec, packing.length)?;
    Ok(Stage::new(Node::Pack(packing), &[input], spec))
}

pub fn open(input: Reader, packing: &Packing) -> Box<dyn Stream> {
    let tally = |words, fix| Tally::new(Loss { words, nouns: ["document", "token"], fix }, packing.warn.clone());
    let packer = Packer {
        packing: packing.clone(),
        cut: tally("`pack` cut the ends off {}", "raise its length, or pass `overlong=\"split\"`"),
        dropped: tally("`pack` dropped {} longer than a row", "raise its length, or pass `overlong=\"split\"`"),
        untrained: tally(
            "`pack` was given, or left, {} with no token to train on",
            "filter them out, or raise its length",
        ),
    };
    match packing.lookahead {
        Some(stretch) => Regroup::new(input, stretch, packer).boxed(),
        None => Wrap { input, packer, held: None }.boxed(),
    }
}

struct Packer {
    packing: Packing,
    cut: Tally,
    dropped: Tally,
    untrained: Tally,
}

impl Packer {
    /// What is to be laid of each of the documents, after the first `waited`, which have been through this.
    fn pieces(
        &mut self,
        chunk: &Chunk,
        documents: &Documents,
        waited: usize,
        errors: &mut Pieces,
    ) -> Vec<Range<usize>> {
        let (length, trained, mut pieces) = (self.packing.length, documents.trained(), Vec::new());
        for (row, mut whole) in documents.whole().enumerate() {
            match self.packing.overlong.filter(|_| whole.len() > length) {
                None | Some(Overlong::Split) => {}
                Some(Overlong::Truncate) => {
                    self.cut.add(whole.len() - length);
                    whole.end = whole.start + length;
                }
                Some(Overlong::Drop) => {
                    self.dropped.add(whole.len());
                    continue;
                }
                Some(Overlong::Error) => {
                    let error = fault!(
                        "a document of {} tokens doesn't fit in a row of {length}", whole.len();
                        "pass `overlong=\"truncate\"`, `\"split\"` or `\"drop\"`"
                    );
                    errors.push(Err(chunk
                        .provenance(row)
                        .into_iter()
                        .fold(error, |error, place| error.with_note(format!("it is from {place}")))));
                    continue;
                }
            }
            if row >= waited && trained.as_ref().is_some_and(|trained| !trained[whole.clone()].contains(&true)) {
                self.untrained.add(whole.len());
            }
            let step = if self.packing.lookahead.is_some() { length } else { usize::MAX };
            pieces.extend(whole.clone().step_by(step).map(|start| start..whole.end.min(start.saturating_add(step))));
        }
        pieces
    }
}

/// Longest first, each into the fullest row that has room. Rows and their pieces keep the order of arrival.
fn best_fit(mut pieces: Vec<Range<usize>>, length: usize) -> Vec<Row> {
    pieces.sort_by_key(|piece| std::cmp::Reverse(piece.len()));
    let (mut rows, mut by_room) = (Vec::<Row>::new(), BTreeSet::new());
    for piece in pieces {
        let (room, row) = by_room.range((piece.len(), 0)..).next().copied().unwrap_or((length, rows.len()));
        by_room.remove(&(room, row));
        by_room.insert((room - piece.len(), row));
        rows.resize(rows.len().max(row + 1), Row::new());
        rows[row].push(piece);
    }
    rows.iter_mut().for_each(|row| row.sort_by_key(|piece| piece.start));
    rows.sort_by_key(|row| row[0].start);
    rows
}

impl Planner for Packer {
    /// The emptiest rows are taken apart to wait for better company, but no document waits twice.
    fn plan(&mut self, chunk: &Chunk, waited: usize, is_last: bool) -> Result<(Pieces, Option<Chunk>)> {
        let (documents, length, mut results) = (Documents::of(chunk)?, self.packing.length, Pieces::new());
        let mut rows = best_fit(self.pieces(chunk, &documents, waited, &mut results), length);
        let (filled, first_new) = (
            |row: &Row| row.iter().map(Range::len).sum::<usize>(),
            documents.whole().nth(waited).map_or(usize::MAX, |new| new.start),
        );
        let mut emptiest: Vec<_> = (0..rows.len()).filter(|&row| filled(&rows[row]) < length - length / 100).collect();
        emptiest.retain(|&row| if is_last { self.packing.drop_remainder } else { rows[row][0].start >= first_new });
        emptiest.sort_by_key(|&row| filled(&rows[row]));
        emptiest.truncate(if is_last { 1 } else { rows.len().div_ceil(4) });
        let mut waiting: Row = emptiest.into_iter().flat_map(|row| std::mem::take(&mut rows[row])).collect();
        waiting.sort_by_key(|piece| piece.start);
        rows.retain(|row| !row.is_empty());
        results.push(documents.laid(&rows, &self.packing));
        Ok((results, (!is_last).then(|| documents.parts(&waiting))))
    }
}

struct Wrap {
    input: Reader,
    packer: Packer,
    /// The pieces of a row that isn't full yet.
    held: Option<Chunk>,
}

impl Wrap {
    /// The full rows that `new` documents make with those held; or with none, a last and padded one.
    fn lay(&mut self, new: Option<Chunk>) -> Result<Step> {
        let (waited, is_last) = (self.held.as_ref().map_or(0, Chunk::len), new.is_none());
        let chunk = Chunk::concat(&self.held.take().into_iter().chain(new).collect::<Vec<_>>())?;
        let (documents, length) = (Documents::of(&chunk)?, self.packer.packing.length);
        let (mut rows, mut row, mut room) = (Vec::new(), Row::new(), length);
        for mut piece in self.packer.pieces(&chunk, &documents, waited, &mut Vec::new()) {
            while !piece.is_empty() {
                let count = piece.len().min(room);
                row.push(piece.start..piece.start + count);
                (piece.start, room) = (piece.start + count, room - count);
                if room == 0 {
                    rows.push(std::mem::take(&mut row));
                    room = length;
                }
            }
        }
        match row.is_empty() {
            false if is_last => rows.push(row),
            false => self.held = Some(documents.parts(&row)),
            true => {}
        }
        documents.laid(&rows, &self.packer.packing).map(Step::Rows)
    }
}

impl Stream for Wrap {
    fn next(&mut self, demand: u64) -> Result<Step> {
        match self.input.next(demand.max(self.input.position()))? {
            Step::Rows(chunk) => self.lay(Some(chunk)),
            Step::End if self.held.is_some() && !self.packer.packing.drop_remainder => self.lay(None),
            step => Ok(step),
        }
    }

    fn cursor(&mut self) -> Option<Cursor> {
        Some(Cursor { chunks: self.held.iter().cloned().collect(), ..self.input.as_cursor() })
    }

    fn restore(&mut self, cursor: &Cursor) -> Result<()> {
        self.held = cursor.chunks.first().cloned();
        self.input.restore_cursor(cursor)
    }
}
