//! The lexer. It keeps comments and line breaks, and turns what it can't read into tokens too.

use logos::Logos;

use super::ast::BinaryOp;
use crate::error::Site;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token {
    pub kind: Kind,
    pub site: Site,
}

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[ \t\r\x0C]+")]
#[rustfmt::skip]
pub enum Kind {
    #[regex(r"#[^\r\n]*", allow_greedy = true)] Comment,
    #[token("\n")] Newline,

    #[regex(r"[\p{XID_Start}_]\p{XID_Continue}*")] Name,
    #[regex(r"[0-9]+(_[0-9]+)*")] Int,
    #[regex(r"[0-9]+(_[0-9]+)*(\.[0-9]+(_[0-9]+)*([eE][+-]?[0-9]+)?|[eE][+-]?[0-9]+)")] Float,
    #[regex(r#""([^"\\\n]|\\[^\n])*"|'([^'\\\n]|\\[^\n])*'"#)] Str,
    #[regex(r#"r"[^"\n]*"|r'[^'\n]*'"#)] RawStr,
    #[regex(r#"f"([^"\\\n]|\\[^\n])*"|f'([^'\\\n]|\\[^\n])*'"#)] FormatStr,
    #[regex(r#""([^"\\\n]|\\[^\n])*|'([^'\\\n]|\\[^\n])*"#, allow_greedy = true)] UnclosedStr,

    #[token("let")] Let,
    #[token("var")] Var,
    #[token("fn")] Fn,
    #[token("for")] For,
    #[token("in")] In,
    #[token("while")] While,
    #[token("break")] Break,
    #[token("continue")] Continue,
    #[token("return")] Return,
    #[token("yield")] Yield,
    #[token("if")] If,
    #[token("else")] Else,
    #[token("and")] And,
    #[token("or")] Or,
    #[token("not")] Not,
    #[token("param")] Param,
    #[token("import")] Import,
    #[token("as")] As,
    #[token("true")] True,
    #[token("false")] False,
    #[token("none")] None,
    /// A word kept for later.
    #[token("match")] #[token("type")] #[token("const")] #[token("try")] #[token("with")] Reserved,

    #[token("(")] OpenParen,
    #[token(")")] CloseParen,
    #[token("[")] OpenBracket,
    #[token("]")] CloseBracket,
    #[token("{")] OpenBrace,
    #[token("}")] CloseBrace,
    #[token(",")] Comma,
    #[token(";")] Semicolon,
    #[token(":")] Colon,
    #[token(".")] Dot,
    #[token("..")] Spread,
    #[token("...")] Ellipsis,
    #[token("?")] Question,
    #[token("??")] Fill,
    #[token("=")] Assign,
    #[regex(r"(\+|-|\*|/|//|%|@|\*\*|\||&)=")] Update,
    #[token("=>")] Arrow,
    #[token("|>")] Pipe,

    #[regex("==|!=|<|<=|>|>=")] Comparison,
    #[token("|")] Bar,
    #[token("&")] Ampersand,
    #[token("+")] Plus,
    #[token("-")] Minus,
    #[regex(r"\*|/|//|%|@")] Product,
    #[token("**")] Power,
    #[token("~")] Tilde,

    /// Another language's operator, or a stray character.
    #[token("&&")] #[token("||")] #[token("->")] Unknown,

    // Later passes make the rest.
    OpenRecord,
    OpenFormat,
    FormatText,
    OpenHole,
    /// What follows the colon in a hole.
    HoleFormat,
    CloseHole,
    CloseFormat,
    End,
}

impl Kind {
    pub fn is_keyword(self) -> bool {
        (Kind::Let as u8..=Kind::Reserved as u8).contains(&(self as u8))
    }

    /// Whether it is an arithmetic or bitwise operator between two operands.
    pub fn is_arithmetic(self) -> bool {
        matches!(self, Kind::Bar | Kind::Ampersand | Kind::Plus | Kind::Minus | Kind::Product | Kind::Power)
    }

    pub fn is_binary(self) -> bool {
        self.is_arithmetic()
            || matches!(self, Kind::Comparison | Kind::In | Kind::Fill | Kind::Pipe | Kind::And | Kind::Or)
    }

    /// Whether a statement goes on past a line that ends with this.
    pub fn continues_line(self) -> bool {
        self.is_binary() || matches!(self, Kind::Assign | Kind::Update | Kind::Arrow)
    }

    pub fn awaits_operand(self) -> bool {
        self.continues_line() || matches!(self, Kind::If | Kind::While | Kind::Not | Kind::Tilde)
    }

    pub fn ends_operand(self) -> bool {
        use Kind::*;
        self.is_closer() || matches!(self, Name | Int | Float | Str | RawStr | True | False | None | Question)
    }

    /// For an opening bracket, the one that closes it.
    pub fn closer(self) -> Option<Kind> {
        match self {
            Kind::OpenParen => Some(Kind::CloseParen),
            Kind::OpenBracket => Some(Kind::CloseBracket),
            Kind::OpenBrace | Kind::OpenRecord => Some(Kind::CloseBrace),
            Kind::OpenFormat => Some(Kind::CloseFormat),
            Kind::OpenHole => Some(Kind::CloseHole),
            _ => None,
        }
    }

    pub fn is_closer(self) -> bool {
        matches!(self, Kind::CloseParen | Kind::CloseBracket | Kind::CloseBrace | Kind::CloseFormat | Kind::CloseHole)
    }

    pub fn is_trivia(self) -> bool {
        matches!(self, Kind::Comment | Kind::Newline)
    }
}

impl Token {
    pub fn text(self, script: &str) -> &str {
        &script[self.site.range()]
    }

    /// A token made of some of this one's bytes, counted from its start.
    pub fn part(self, kind: Kind, bytes: std::ops::Range<usize>) -> Token {
        let Site { source, start, .. } = self.site;
        Token { kind, site: Site { source, start: start + bytes.start as u32, end: start + bytes.end as u32 } }
    }
}

/// The operator that a token of arithmetic or comparison spells.
pub fn binary_op(symbol: &str) -> BinaryOp {
    use BinaryOp::*;
    let arithmetic = [Add, Subtract, Multiply, Divide, FloorDivide, Modulo, MatMul, Power, BitOr, BitAnd];
    let mut all = arithmetic.into_iter().chain([Equal, NotEqual, Less, LessEqual, Greater, GreaterEqual, Fill]);
    all.find(|op| op.symbol() == symbol).expect("the lexer knows only these operators")
}

/// Every token of a script under 4 GiB. Only spaces and a byte-order mark are left out.
pub fn lex(text: &str, source: u32) -> impl Iterator<Item = Token> {
    let start = if text.starts_with('\u{feff}') { '\u{feff}'.len_utf8() as u32 } else { 0 };
    lex_within(text, Site { source, start, end: text.len() as u32 })
}

pub fn lex_within(text: &str, site: Site) -> impl Iterator<Item = Token> {
    let whole = Token { kind: Kind::Unknown, site };
    Kind::lexer(whole.text(text)).spanned().map(move |(kind, bytes)| whole.part(kind.unwrap_or(Kind::Unknown), bytes))
}

#[cfg(test)]
mod tests {
    use super::Kind::*;
    use super::*;

    fn kinds(text: &str) -> Vec<Kind> {
        lex(text, 0).map(|token| token.kind).collect()
    }

    #[test]
    fn comments_and_line_breaks_are_kept() {
        assert_eq!(kinds("\u{feff}größe # note\r\n'#'"), [Name, Comment, Newline, Str]);
    }

    #[test]
    fn a_float_has_digits_on_both_sides() {
        assert_eq!(kinds("1_0.5 1e-3 1. .5 1..2"), [Float, Float, Int, Dot, Dot, Int, Int, Spread, Int]);
    }

    #[test]
    fn lexing_goes_on_after_what_it_cannot_read() {
        assert_eq!(kinds("€ && \"open\nlet letter"), [Unknown, Unknown, UnclosedStr, Newline, Let, Name]);
    }
}
