//! The grammar's own error: where it stopped, and which tokens would have let it go on.

use chumsky::DefaultExpected;
use chumsky::error::LabelError;
use chumsky::span::SimpleSpan;
use chumsky::util::MaybeRef;

use super::{Source, hints};
use crate::error::{Error, fault};
use crate::syntax::token::Kind;
use crate::wording::printable;

/// One is made for every alternative that fails, so it allocates nothing.
#[derive(Clone, Copy, Default)]
pub struct Unexpected {
    /// Which token.
    pub index: usize,
    /// A bit for each [`Kind`].
    expected: u128,
}

impl Unexpected {
    pub fn expects(&self, kind: Kind) -> bool {
        self.expected >> kind as u8 & 1 == 1
    }

    pub fn expects_value(&self) -> bool {
        self.expects(Kind::Float)
    }

    pub fn explain(&self, source: &Source) -> Error {
        let token = source.at(self.index);
        let found = match token.kind {
            Kind::End => "the end of the script".into(),
            Kind::Newline => "the end of the line".into(),
            Kind::Str | Kind::RawStr | Kind::OpenFormat => "a string".into(),
            Kind::Int | Kind::Float => "a number".into(),
            _ => match token.text(source.text) {
                text if token.kind == Kind::Unknown && !text.is_ascii() => {
                    format!("`{}` ({})", printable(text.as_bytes()), text.escape_unicode())
                }
                text => format!("`{}`", printable(text.as_bytes())),
            },
        };
        let error = fault!("expected {}, found {found}", self.wanted()).at(token.site);
        match hints::hint(self, source) {
            Some(hint) => error.with_help(hint),
            None => error,
        }
    }

    /// Leaves out the operators and suffixes that could follow any value.
    fn wanted(&self) -> String {
        const WORDS: [(Kind, &str); 10] = [
            (Kind::Name, "a name"),
            (Kind::Str, "a string"),
            (Kind::In, "`in`"),
            (Kind::As, "`as`"),
            (Kind::Comma, "`,`"),
            (Kind::CloseParen, "`)`"),
            (Kind::CloseBracket, "`]`"),
            (Kind::CloseBrace, "`}`"),
            (Kind::CloseHole, "`}`"),
            (Kind::OpenBrace, "`{`"),
        ];
        let is_wanted = |kind: Kind| self.expects(kind) && !(kind == Kind::In && self.expects(Kind::Comparison));
        let words: Vec<_> = WORDS.iter().filter(|(kind, _)| is_wanted(*kind)).map(|(_, word)| *word).collect();
        match words[..] {
            _ if self.expects_value() => "a value".into(),
            _ if self.expects(Kind::Newline) => "the end of the statement".into(),
            ["a name", ..] => "a name".into(),
            [] if self.expects(Kind::Assign) => "`=`".into(),
            [] if self.expects(Kind::Colon) => "`:`".into(),
            [] => "`(`".into(),
            _ => words.join(" or "),
        }
    }
}

impl<'a> chumsky::error::Error<'a, &'a [Kind]> for Unexpected {
    fn merge(self, other: Self) -> Self {
        Unexpected { expected: self.expected | other.expected, ..self }
    }
}

impl<'a> LabelError<'a, &'a [Kind], DefaultExpected<'a, Kind>> for Unexpected {
    fn expected_found<E>(expected: E, _: Option<MaybeRef<'a, Kind>>, span: SimpleSpan) -> Self
    where
        E: IntoIterator<Item = DefaultExpected<'a, Kind>>,
    {
        let bit = |expected: DefaultExpected<Kind>| match expected {
            DefaultExpected::Token(kind) => 1 << *kind as u8,
            _ => 0,
        };
        Unexpected { index: span.start, expected: expected.into_iter().map(bit).fold(0, |all, bit| all | bit) }
    }
}
