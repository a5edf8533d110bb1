//! A chat's text as token ids, with the mask of its trained turns.

use std::ops::Range;

use regex::Regex;

use super::draft::Draft;
use super::marks::Kind;
use super::turns::Turn;
use crate::error::Result;
use crate::formats::tokenizer::{Specials, Tokenizer};

#[derive(Default)]
pub struct Tokens {
    pub ids: Vec<i64>,
    pub mask: Vec<bool>,
}

/// A stretch of the text that is tokenised by itself.
struct Piece {
    range: Range<usize>,
    /// Whether a speaker has spelt a special token in it. It then holds none of the template's.
    is_plain: bool,
}

/// The places where the chat's own text spells all or some of a special token, among the `specials` in the text.
fn spelt_by_speakers(draft: &Draft, specials: &[Range<usize>]) -> Vec<bool> {
    let occurrences = &draft.rendering.occurrences;
    let is_spelt = |special: &Range<usize>| {
        let first = occurrences.partition_point(|found| found.range.end <= special.start);
        let mut overlapping = occurrences[first..].iter().take_while(|found| found.range.start < special.end);
        // A token that lies wholly inside other words is the template's, which has replaced something with it.
        overlapping.any(|found| match draft.passages[found.passage].kind {
            Kind::Special => draft.text()[special.clone()] == *draft.passages[found.passage].text,
            _ => !found.range.is_empty() && (special.start < found.range.start || special.end > found.range.end),
        })
    };
    specials.iter().map(is_spelt).collect()
}

/// Cuts before each of the template's special tokens where that changes no id, and around plain pieces.
fn pieces(draft: &Draft, tokenizer: &Tokenizer, special: &Regex) -> Vec<Piece> {
    let text = draft.text();
    let specials: Vec<_> = special.find_iter(text).map(|found| found.range()).collect();
    let mut pieces = Vec::new();
    let mut start = 0;
    let mut after_last = 0;
    let mut is_plain = false;
    let end = (text.len()..text.len(), false);
    for (token, is_spelt) in specials.iter().cloned().zip(spelt_by_speakers(draft, &specials)).chain([end]) {
        if is_spelt {
            is_plain = true;
            continue;
        }
        let known = tokenizer.id_of(&text[token.clone()]).and_then(|id| tokenizer.special(id));
        if std::mem::take(&mut is_plain) {
            pieces.push(Piece { range: start..after_last, is_plain: false });
            pieces.push(Piece { range: after_last..token.start, is_plain: true });
            start = token.start;
        } else if token.is_empty() || known.is_some_and(|known| known.stands_alone) {
            pieces.push(Piece { range: start..token.start, is_plain: false });
            start = token.start;
        }
        after_last = token.end;
    }
    pieces.retain(|piece| !piece.range.is_empty());
    pieces
}

/// How many of a piece's `ids` lie wholly before an edge, and whether the edge cuts the next one. `before` are the ids
/// of the text up to the edge, which are the same but for the last few.
fn tokens_before(before: &[i64], ids: &[i64], tokenizer: &Tokenizer) -> Result<(usize, bool)> {
    let equal = before.iter().zip(ids).take_while(|(a, b)| a == b).count();
    if equal == before.len() {
        return Ok((equal, false));
    }
    // With the token before them, they are decoded as in the middle of a text.
    let start = equal.saturating_sub(1);
    let rest = tokenizer.decode(&before[start..], false)?;
    for count in equal..ids.len() {
        let text = tokenizer.decode(&ids[start..=count], false)?;
        if text == rest {
            return Ok((count + 1, false));
        }
        if !rest.starts_with(text.trim_end_matches(char::REPLACEMENT_CHARACTER)) || text.len() > rest.len() {
            return Ok((count, true));
        }
    }
    Ok((ids.len(), false))
}

impl Tokens {
    /// A token that is partly in a turn is trained on, since the model must give it to give the rest.
    pub fn of(draft: &Draft, turns: &[Turn], tokenizer: &Tokenizer, special: &Regex) -> Result<Tokens> {
        let text = draft.text();
        let mut own = Tokens::default();
        let mut edges = turns.iter().flat_map(|turn| [turn.range.start, turn.range.end]).peekable();
        let mut is_trained = false;
        let mut before = Vec::new();
        for Piece { range, is_plain } in pieces(draft, tokenizer, special) {
            let encode = |end: usize, ids: &mut Vec<i64>| match &text[range.start..end] {
                "" => Ok(()),
                part if is_plain && range.start > 0 => tokenizer.encode_inner_text(part, ids),
                part => tokenizer.encode(part, Specials { are_added: false, are_parsed: !is_plain }, ids),
            };
            let first = own.ids.len();
            encode(range.end, &mut own.ids)?;
            while let Some(edge) = edges.next_if(|&edge| edge < range.end) {
                before.clear();
                encode(edge.max(range.start), &mut before)?;
                let (whole, is_cut) = tokens_before(&before, &own.ids[first..], tokenizer)?;
                let count = first + whole + usize::from(is_trained && is_cut);
                own.mask.resize(count.clamp(own.mask.len(), own.ids.len()), is_trained);
                is_trained = !is_trained;
            }
            own.mask.resize(own.ids.len(), is_trained);
        }
        Ok(own)
    }
}
