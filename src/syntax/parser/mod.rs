//! Settled tokens to a tree.
//!
//! No two alternatives share a prefix that holds an expression, so no expression is read twice, even on an error.

mod expression;
mod hints;
mod operators;
mod pattern;
mod statement;
#[cfg(test)]
mod tests;
mod unexpected;

use std::cell::RefCell;

use chumsky::prelude::*;
use rustc_hash::FxHashMap;

use super::ast::{Block, Name};
use super::token::{Kind, Token};
use super::{MAX_ERRORS, in_text_order, literal};
use crate::error::{Error, Result, Site, fault};
use crate::wording::names;
use unexpected::Unexpected;

type Extra = extra::Err<Unexpected>;
type Rule<'a, T> = Boxed<'a, 'a, &'a [Kind], T, Extra>;

/// The rules read only kinds, and their spans count tokens. This gives them the rest.
struct Source<'a> {
    text: &'a str,
    tokens: &'a [Token],
    end: Token,
    /// What is wrong with forms that the grammar admits.
    refusals: RefCell<Vec<Error>>,
}

pub fn parse(text: &str, source: u32, tokens: &[Token]) -> Result<Block, Vec<Error>> {
    let end = tokens.last().map_or(0, |token| token.site.end);
    let end = Token { kind: Kind::End, site: Site { source, start: end, end } };
    let kinds: Vec<Kind> = tokens.iter().map(|token| token.kind).chain([Kind::End]).collect();
    let script = Source { text, tokens, end, refusals: RefCell::default() };

    let statements = recursive(|statements| {
        let block = statement::block(&script, statements.boxed());
        statement::statements(&script, expression::expression(&script, block.clone()), block)
    });
    let (statements, unexpected) = statements.then_ignore(just(Kind::End)).parse(&kinds).into_output_errors();

    let mut errors = script.refusals.take();
    errors.extend(unexpected.iter().take(MAX_ERRORS).map(|unexpected| unexpected.explain(&script)));
    match statements {
        Some(statements) if errors.is_empty() => {
            Ok(Block { statements, site: Site { source, start: 0, end: text.len() as u32 }, ..Block::default() })
        }
        _ => Err(in_text_order(errors)),
    }
}

impl<'a> Source<'a> {
    fn at(&self, index: usize) -> Token {
        self.tokens.get(index).copied().unwrap_or(self.end)
    }

    /// The site of one or more tokens.
    fn site(&self, span: SimpleSpan) -> Site {
        self.at(span.start).site.to(self.at(span.end - 1).site)
    }

    /// Whether the parentheses at `span` only group, as in `(a)`, rather than make a tuple, as in `(a,)`.
    fn is_group(&self, items: usize, span: SimpleSpan) -> bool {
        items == 1 && self.at(span.end - 2).kind != Kind::Comma
    }

    fn refuse(&self, error: Error) {
        self.refusals.borrow_mut().push(error);
    }

    /// On an error, keeps it and carries on with a stand-in.
    fn accept<T: Default>(&self, result: Result<T>) -> T {
        result.map_err(|error| self.refuse(error)).unwrap_or_default()
    }

    fn refuse_repeats<'n>(&self, what: &str, all: impl IntoIterator<Item = &'n Name>) {
        let mut seen = FxHashMap::default();
        for name in all {
            if let Some(earlier) = seen.insert(&name.text, name.site) {
                let error = fault!("the {what} {} appears twice", names([&name.text]); "rename or remove one of them");
                self.refuse(error.at(name.site).with_related(earlier, "first here"));
            }
        }
    }

    fn token<const N: usize>(&'a self, kinds: [Kind; N]) -> Rule<'a, Token> {
        one_of(kinds).to_span().map(|span: SimpleSpan| self.at(span.start)).boxed()
    }

    fn name(&'a self) -> Rule<'a, Name> {
        self.token([Kind::Name]).map(|token| Name { text: token.text(self.text).into(), site: token.site }).boxed()
    }

    /// A string that names a field or a file.
    fn quoted_name(&'a self) -> Rule<'a, Name> {
        let name = |token: Token| {
            let text = String::from_utf8(self.accept(literal::string(self.text, token)))
                .map_err(|_| fault!("this name is not UTF-8"; "write characters as `\\u{{e9}}`").at(token.site));
            Name { text: self.accept(text).into(), site: token.site }
        };
        self.token([Kind::Str, Kind::RawStr]).map(name).boxed()
    }
}

/// Items between brackets, with commas between them and perhaps one after.
fn listed<'a, T: 'a>(open: Kind, item: impl Parser<'a, &'a [Kind], T, Extra> + 'a) -> Rule<'a, Vec<T>> {
    let close = open.closer().expect("a list begins with a bracket");
    item.separated_by(just(Kind::Comma)).allow_trailing().collect().delimited_by(just(open), just(close)).boxed()
}
