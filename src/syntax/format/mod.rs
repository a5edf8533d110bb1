//! The formatter. It lays out the tree anew, and keeps of the text only its comments, its blank lines between
//! statements, and the choice to break a pipeline, block, list or record.

mod expression;
mod sequence;
mod statement;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;

use pretty::{Arena, DocBuilder};

use super::ast::Block;
use super::outline::{Event, Outline};
use super::{comments, parse};
use crate::error::{Error, Site, fault};

const WIDTH: usize = 120;
const INDENT: isize = 2;

type Doc<'a> = DocBuilder<'a, Arena<'a>>;

struct Formatter<'a> {
    arena: &'a Arena<'a>,
    script: &'a str,
    /// Those not yet placed. Each goes to the first gap between statements, items or stages that follows it.
    comments: VecDeque<Site>,
}

/// The script in the one style, or its syntax errors.
pub fn format(script: &str, source: u32) -> Result<String, Vec<Error>> {
    let (tree, arena) = (parse(script, source)?, Arena::new());
    let mut formatter = Formatter { arena: &arena, script, comments: comments(script, source).collect() };
    let laid_out = formatter.script(&tree).pretty(WIDTH).to_string();
    let formatted: String = laid_out.trim().lines().flat_map(|line| [line.trim_end(), "\n"]).collect();
    match parse(&formatted, source) {
        Ok(again) if essence(&again, &formatted) == essence(&tree, script) => Ok(formatted),
        _ => Err(fault!("formatting would change this script's meaning, so it is left as it is"; "this is a bug in tfp: please report it")
            .at(Site { source, start: 0, end: 0 })
            .into()),
    }
}

/// What formatting must keep.
fn essence<'a>(tree: &'a Block, script: &'a str) -> Vec<(&'a [u8], u64)> {
    let mut parts: Vec<_> = comments(script, 0).map(|site| (script[site.range()].trim_end().as_bytes(), 0)).collect();
    let keep = |event| match event {
        Event::Word(word) | Event::Text(word) => parts.push((word, 0)),
        Event::Number(number) => parts.push((b"", number)),
        _ => {}
    };
    Outline(keep).block(tree);
    parts
}

impl<'a> Formatter<'a> {
    fn written(&self, site: Site) -> &'a str {
        &self.script[site.range()]
    }

    /// How many line breaks the author put just before `offset`.
    fn breaks_before(&self, offset: u32) -> usize {
        let before = &self.script[..offset as usize];
        before[before.trim_end().len()..].matches('\n').count()
    }
}
