//! Items between brackets, and the comments in the gaps between them.

use pretty::{DocAllocator, DocBuilder};

use super::{Doc, Formatter, INDENT};
use crate::error::Site;

/// How the items between a pair of brackets are laid out.
#[derive(Clone, Copy, Default)]
pub struct Style {
    /// Whether a lone item needs its comma, as in `(a,)`.
    pub needs_comma: bool,
    /// Whether they stay on lines of their own if the author began any on a new line.
    pub keeps_break: bool,
    /// Whether each line takes as many as fit.
    pub fills: bool,
}

impl<'a> Formatter<'a> {
    pub(super) fn has_comment_before(&self, offset: u32) -> bool {
        self.comments.front().is_some_and(|comment| comment.start < offset)
    }

    /// The comments before `offset`, each after the space or line break that leads to it. None if there are none.
    pub(super) fn comments_before(&mut self, offset: u32, keeps_blank_lines: bool) -> Option<Doc<'a>> {
        let mut placed: Option<Doc> = None;
        while let Some(comment) = self.comments.pop_front_if(|comment| comment.start < offset) {
            let lead = match self.breaks_before(comment.start) {
                0 if placed.is_none() => self.unmeasured(" "),
                _ => self.new_line(comment.start, keeps_blank_lines || placed.is_some()),
            };
            placed = Some(placed.unwrap_or(self.arena.nil()) + lead + self.unmeasured(self.written(comment)));
        }
        placed
    }

    /// Text that takes no part in whether its line fits.
    fn unmeasured(&self, text: &'a str) -> Doc<'a> {
        DocBuilder(self.arena, pretty::Doc::RenderLen(0, self.arena.alloc(pretty::Doc::BorrowedText(text))).into())
    }

    pub(super) fn new_line(&self, offset: u32, keeps_blank_line: bool) -> Doc<'a> {
        let count = if keeps_blank_line && self.breaks_before(offset) > 1 { 2 } else { 1 };
        self.arena.concat(std::iter::repeat_n(self.arena.hardline(), count))
    }

    /// What comes before the thing at `offset`: its comments and a line break, or else `usual`.
    pub(super) fn gap(&mut self, offset: u32, usual: Doc<'a>) -> Doc<'a> {
        self.comments_before(offset, false).map_or(usual, |comments| comments + self.arena.hardline())
    }

    /// On one line, or an item a line with a comma after each. The closing bracket is the last byte before `end`.
    pub(super) fn sequence<T>(
        &mut self,
        [open, close]: [&'a str; 2],
        (items, end): (&'a [T], u32),
        style: Style,
        start_of: impl Fn(&T) -> Option<u32>,
        mut lay_out: impl FnMut(&mut Self, &'a T) -> Doc<'a>,
    ) -> Doc<'a> {
        let (arena, mut inside) = (self.arena, self.arena.nil());
        for (position, item) in items.iter().enumerate() {
            let usual = match position {
                0 if style.keeps_break
                    && items.iter().filter_map(&start_of).any(|start| self.breaks_before(start) > 0) =>
                {
                    arena.hardline()
                }
                0 => arena.line_(),
                _ if style.fills => arena.softline(),
                _ => arena.line(),
            };
            let is_last = position + 1 == items.len();
            let comma = if is_last && !(style.needs_comma && position == 0) {
                arena.text(",").flat_alt(arena.nil())
            } else {
                arena.text(",")
            };
            inside += self.gap(start_of(item).unwrap_or(0), usual) + lay_out(self, item) + comma;
        }
        let (last_comments, closing) = match self.comments_before(end, false) {
            Some(comments) => (comments, arena.hardline()),
            None if items.is_empty() => (arena.nil(), arena.nil()),
            None => (arena.nil(), arena.line_()),
        };
        (arena.text(open) + (inside + last_comments).nest(INDENT) + closing + close).group()
    }

    /// Whether a comment that silences a lint follows on the one line that holds `site`.
    pub(super) fn is_allowed_line(&self, site: Site) -> bool {
        self.comments.front().is_some_and(|comment| {
            comment.start >= site.end
                && !self.script[site.start as usize..comment.start as usize].contains('\n')
                && self.written(*comment).contains("allow(")
        })
    }
}
