//! Where each token lies in its text. The library doesn't say, so the tokens' spellings are laid along the text.

use std::ops::Range;

use unicode_width::UnicodeWidthChar;

use super::Tokenizer;
use crate::error::{Result, fault};
use crate::wording::excerpt;

/// The bytes of each of `ids`, without the spaces before a word. Tokens that share a character each have all of it.
pub fn offsets(tokenizer: &Tokenizer, text: &str, ids: &[i64]) -> Result<Vec<Range<usize>>> {
    let whole = |span: Range<usize>| text.floor_char_boundary(span.start)..text.ceil_char_boundary(span.end);
    if let Some(spans) = laid_along(tokenizer, text.as_bytes(), ids, false) {
        return Ok(spans.into_iter().map(whole).collect());
    }
    let (normal, sources) = normalized(tokenizer, text);
    let spans = laid_along(tokenizer, &normal, ids, true).ok_or_else(|| {
        fault!("cannot tell where the tokens of {} lie", excerpt(text.as_bytes(), 40); "call Python's tokenizer as a function")
    })?;
    let source = |span: Range<usize>| match sources.get(span.start) {
        Some(first) if !span.is_empty() => first.start..sources[span.end - 1].end,
        first => first.map_or(text.len()..text.len(), |first| first.start..first.start),
    };
    Ok(spans.into_iter().map(source).collect())
}

/// The normalised text, and the source of each of its bytes. Special tokens stay as they are.
fn normalized(tokenizer: &Tokenizer, text: &str) -> (Vec<u8>, Vec<Range<usize>>) {
    let (mut normal, mut sources, mut start) = (Vec::new(), Vec::new(), 0);
    while let Some(first) = text[start..].chars().next() {
        let rest = &text[start..];
        let special = tokenizer.specials().iter().find(|(token, _)| !token.is_empty() && rest.starts_with(token));
        let marks = rest[first.len_utf8()..].chars().take_while(|mark| mark.width() == Some(0) && *mark != '\u{200d}');
        let length = special
            .map_or_else(|| first.len_utf8() + marks.map(char::len_utf8).sum::<usize>(), |(token, _)| token.len());
        let piece = if special.is_some() { rest[..length].into() } else { tokenizer.normalized(&rest[..length]) };
        normal.extend(
            piece
                .chars()
                .map(|own| if own == '▁' || own.is_whitespace() { ' ' } else { own })
                .collect::<String>()
                .bytes(),
        );
        sources.resize(normal.len(), start..start + length);
        start += length;
    }
    (normal, sources)
}

fn laid_along(tokenizer: &Tokenizer, text: &[u8], ids: &[i64], allows_unknown: bool) -> Option<Vec<Range<usize>>> {
    let spelling = |id: i64| &*tokenizer.spellings()[id as usize];
    let is_special = |id: i64| tokenizer.specials().binary_search_by_key(&id, |&(_, own)| own.into()).is_ok();
    let (mut spans, mut at) = (Vec::with_capacity(ids.len()), 0);
    for (position, &id) in ids.iter().enumerate() {
        let own = spelling(id);
        if text[at..].starts_with(own) && !own.is_empty() {
            let spaces = own.iter().position(|&byte| byte != b' ').unwrap_or(0);
            spans.push(at + spaces..at + own.len());
            at += own.len();
            continue;
        }
        let Some(_) = own.trim_ascii().first() else {
            spans.push(at..at);
            continue;
        };
        let (start, mut end) = (text.len() - text[at..].trim_ascii_start().len(), at);
        let fits = own.iter().filter(|byte| !byte.is_ascii_whitespace()).all(|byte| {
            end = text.len() - text[end.min(text.len())..].trim_ascii_start().len() + 1;
            text.get(end - 1) == Some(byte)
        });
        if !fits {
            (allows_unknown && is_special(id)).then_some(())?;
            // The unknown token reaches to a space, or to what the next one spells.
            let next = ids.get(position + 1).map_or(&[][..], |&next| spelling(next));
            let is_end = |&end: &usize| text[end] == b' ' || !next.is_empty() && text[end..].starts_with(next);
            let is_doubled =
                ids.get(position + 1) == Some(&id) && !text[start..].iter().take(8).any(|&byte| byte == b' ');
            end = (start + 1..text.len())
                .find(|end| is_end(end) || is_doubled && text[*end] & 0xc0 != 0x80)
                .unwrap_or(text.len());
        }
        spans.push(start..end);
        at = end;
    }
    text[at..].trim_ascii().is_empty().then_some(spans)
}
