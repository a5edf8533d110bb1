//! Where a cursor stands, found from the tokens before it, since the code may not parse.

use crate::syntax::{Kind, Token, lex};

pub struct Surroundings<'a> {
    text: &'a str,
    /// Without comments and line breaks.
    pub tokens: Vec<Token>,
    /// The positions in `tokens` of the brackets that are open, each with the commas directly inside it so far.
    open: Vec<(usize, usize)>,
    /// The names that have been introduced, and not inside a bracket that has closed.
    pub names: Vec<&'a str>,
}

/// A call whose parenthesis is open.
pub struct OpenCall<'a> {
    pub name: &'a str,
    /// The offset of the parenthesis.
    pub open: usize,
    pub is_piped_into: bool,
    /// Which argument is being written, and the name that it has been given.
    pub position: usize,
    pub label: Option<&'a str>,
}

impl<'a> Surroundings<'a> {
    /// `text` ends at the cursor.
    pub fn of(text: &'a str) -> Surroundings<'a> {
        use Kind::*;
        let tokens: Vec<_> = lex(text, 0).filter(|token| !token.kind.is_trivia()).collect();
        let kind = |at: usize| tokens.get(at).map_or(End, |token| token.kind);
        let (mut open, mut names) = (Vec::<(usize, usize)>::new(), Vec::<usize>::new());
        for (at, token) in tokens.iter().enumerate() {
            let introduces = |at: usize| {
                matches!(kind(at.wrapping_sub(1)), Let | Var | Fn | For | Param | As) || kind(at.wrapping_sub(2)) == Fn
            };
            match token.kind {
                Name if introduces(at) || kind(at + 1) == Arrow => names.push(at),
                Comma => open.last_mut().into_iter().for_each(|(_, commas)| *commas += 1),
                opener if opener.closer().is_some() => open.push((at, 0)),
                closer if closer.is_closer() => match open.pop() {
                    Some((start, _)) if introduces(start) || kind(at + 1) == Arrow => {
                        names.extend((start..at).filter(|&at| kind(at) == Name))
                    }
                    Some((start, _)) => while names.pop_if(|name| *name > start).is_some() {},
                    Option::None => {}
                },
                _ => {}
            }
        }
        Surroundings { text, names: names.into_iter().map(|at| tokens[at].text(text)).collect(), tokens, open }
    }

    /// What would close the open brackets.
    pub fn closers(&self) -> String {
        let closer = |&(at, _): &(usize, usize)| match self.tokens[at].kind {
            Kind::OpenParen => ')',
            Kind::OpenBracket => ']',
            _ => '}',
        };
        self.open.iter().rev().map(closer).collect()
    }

    /// The innermost, looking out through lists and tuples but not through braces.
    pub fn call(&self) -> Option<OpenCall<'a>> {
        let mut brackets = self.open.iter().rev().take_while(|&&(at, _)| self.tokens[at].kind != Kind::OpenBrace);
        let &(at, position) = brackets.find(|&&(at, _)| {
            matches!(self.tokens[..=at], [.., Token { kind: Kind::Name, .. }, Token { kind: Kind::OpenParen, .. }])
        })?;
        let mut first = at - 1;
        while let [.., Token { kind: Kind::Name, .. }, Token { kind: Kind::Dot, .. }] = self.tokens[..first] {
            first -= 2;
        }
        let argument = self.tokens[at + 1..].rsplit(|token| token.kind == Kind::Comma).next().unwrap_or_default();
        Some(OpenCall {
            name: &self.text[self.tokens[first].site.to(self.tokens[at - 1].site).range()],
            open: self.tokens[at].site.start as usize,
            is_piped_into: self.tokens[..first].last().is_some_and(|token| token.kind == Kind::Pipe),
            position,
            label: if let [name, Token { kind: Kind::Assign, .. }, ..] = argument {
                Some(name.text(self.text))
            } else {
                None
            },
        })
    }

    /// Whether an argument of [`Self::call`] would begin here.
    pub fn begins_argument(&self) -> bool {
        let innermost = self.open.last().map(|&(at, _)| self.tokens[at].site.start as usize);
        self.tokens.last().is_some_and(|last| matches!(last.kind, Kind::OpenParen | Kind::Comma))
            && self.call().map(|call| call.open) == innermost
    }
}
