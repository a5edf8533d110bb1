//! Settles what depends on a token's surroundings, so that the parser never has to guess: which line
//! breaks end statements, which braces are records, which keywords are names. Also bounds nesting.

use super::token::{Kind, Token, lex};
use crate::error::{Result, fault};
use crate::limits::MAX_DEPTH;

/// Something begun and not yet finished. Each is one level of recursion for whoever walks the tree.
#[derive(Clone, Copy, PartialEq)]
enum Open {
    Bracket(Token),
    /// An `if`, `while`, `for` or `fn` whose body is still to come.
    Header,
    Lambda,
    Not,
    /// A sign or `**`, which the next binary operator finishes.
    Tight,
}

struct Layout<'a> {
    script: &'a str,
    open: Vec<Open>,
    settled: Vec<Token>,
}

/// The tokens that the parser reads. Their brackets balance, and every line break left ends a statement.
pub fn settle(script: &str, tokens: &[Token]) -> Result<Vec<Token>> {
    let mut layout = Layout { script, open: vec![], settled: Vec::with_capacity(tokens.len()) };
    for (index, &token) in tokens.iter().enumerate() {
        let ahead = tokens[index + 1..].iter().map(|token| token.kind).filter(|kind| !kind.is_trivia());
        match token.kind {
            Kind::Comment => {}
            Kind::Newline if !layout.could_end_statement() => {}
            Kind::Newline => layout.settled.push(token),
            _ => layout.take(token, ahead)?,
        }
    }
    match layout.bracket() {
        None => Ok(layout.settled),
        Some(open) => {
            let symbol = open.text(script);
            Err(fault!("this `{symbol}` is never closed"; "add the `{}` that ends it", closing(symbol)).at(open.site))
        }
    }
}

/// Whether a REPL should wait for another line: a bracket is open, or the last token needs something after it.
pub fn is_incomplete(text: &str) -> bool {
    let mut closers = vec![];
    let mut last_two = [Kind::Newline; 2];
    for Token { kind, .. } in lex(text, 0).filter(|token| !token.kind.is_trivia()) {
        if kind == Kind::UnclosedStr || kind.is_closer() && closers.pop() != Some(kind) {
            return false;
        }
        closers.extend(kind.closer());
        last_two = [last_two[1], kind];
    }
    !closers.is_empty() || last_two[1].continues_line() && last_two[0] != Kind::Dot
}

impl Layout<'_> {
    fn previous(&self) -> Kind {
        self.settled.last().map_or(Kind::Newline, |token| token.kind)
    }

    fn bracket(&self) -> Option<Token> {
        self.open.iter().rev().find_map(|open| if let Open::Bracket(token) = open { Some(*token) } else { None })
    }

    fn could_end_statement(&self) -> bool {
        let previous = self.previous();
        let in_block = self.bracket().is_none_or(|open| open.kind == Kind::OpenBrace);
        in_block && !previous.continues_line() && !matches!(previous, Kind::Newline | Kind::OpenBrace)
    }

    fn take(&mut self, mut token: Token, mut ahead: impl Iterator<Item = Kind> + Clone) -> Result<()> {
        if token.kind.is_keyword() && self.is_label(ahead.clone().next()) {
            token.kind = Kind::Name;
        }
        if self.previous() == Kind::Newline {
            if matches!(token.kind, Kind::Pipe | Kind::And | Kind::Or | Kind::Else | Kind::CloseBrace) {
                self.settled.pop();
            } else {
                self.finish_expression();
            }
        }
        match token.kind {
            Kind::OpenBrace => token.kind = self.brace_kind(token, [ahead.next(), ahead.next(), ahead.next()])?,
            Kind::Float if self.previous() == Kind::Dot => token = self.split_items(token),
            Kind::Int if self.is_least_integer(token) && ahead.next() != Some(Kind::Power) => {
                token.site.start -= 1;
                self.settled.pop();
            }
            _ => {}
        }
        self.track_nesting(token)?;
        self.settled.push(token);
        Ok(())
    }

    /// Whether a word here names a field or an argument.
    fn is_label(&self, next: Option<Kind>) -> bool {
        match (self.previous(), next) {
            (Kind::Dot, _) | (Kind::OpenParen | Kind::Comma, Some(Kind::Assign)) => true,
            (Kind::OpenRecord | Kind::Comma, Some(Kind::Colon)) => {
                self.bracket().is_some_and(|open| open.kind == Kind::OpenRecord)
            }
            _ => false,
        }
    }

    fn brace_kind(&mut self, brace: Token, ahead: [Option<Kind>; 3]) -> Result<Kind> {
        let header = self.open.iter().rposition(|open| matches!(open, Open::Header | Open::Bracket(_)));
        let header = header.filter(|&index| self.open[index] == Open::Header);
        let reads_as_record = match ahead {
            [Some(Kind::CloseBrace | Kind::Spread), ..]
            | [Some(Kind::Str | Kind::RawStr | Kind::Int), Some(Kind::Colon), _]
            | [Some(Kind::Minus), Some(Kind::Int), Some(Kind::Colon)] => true,
            [Some(word), Some(Kind::Comma | Kind::Colon), _] => word == Kind::Name || word.is_keyword(),
            _ => false,
        };
        match (self.previous(), header) {
            (Kind::Let | Kind::Var | Kind::For, _) => Ok(Kind::OpenRecord),
            (Kind::Else, _) => Ok(Kind::OpenBrace),
            (previous, Some(header)) if !previous.awaits_operand() => {
                self.open.truncate(header);
                Ok(Kind::OpenBrace)
            }
            (_, Some(_)) if reads_as_record => {
                Err(fault!("expected a value before this `{{`"; "a record in a condition needs parentheses")
                    .at(brace.site))
            }
            _ => Ok(if reads_as_record { Kind::OpenRecord } else { Kind::OpenBrace }),
        }
    }

    /// Takes the `0.` of `t.0.1`, which was lexed as a float, and gives back the `1`.
    fn split_items(&mut self, float: Token) -> Token {
        let text = float.text(self.script);
        let Some(dot) = text.find('.').filter(|_| !text.contains(['e', 'E'])) else { return float };
        self.settled.extend([float.part(Kind::Int, 0..dot), float.part(Kind::Dot, dot..dot + 1)]);
        float.part(Kind::Int, dot + 1..text.len())
    }

    /// The least integer fits only together with its sign.
    fn is_least_integer(&self, digits: Token) -> bool {
        let Some(sign) = self.settled.last().filter(|token| token.kind == Kind::Minus) else { return false };
        let is_prefix = self.settled.iter().nth_back(1).is_none_or(|before| !before.kind.ends_operand());
        is_prefix && self.script[sign.site.to(digits.site).range()].replace('_', "").parse() == Ok(i64::MIN)
    }

    fn track_nesting(&mut self, token: Token) -> Result<()> {
        match token.kind {
            Kind::If | Kind::While | Kind::For | Kind::Fn => self.open.push(Open::Header),
            Kind::Arrow => self.open.push(Open::Lambda),
            Kind::Not => self.open.push(Open::Not),
            Kind::Tilde | Kind::Power => self.open.push(Open::Tight),
            Kind::Minus if !self.previous().ends_operand() => self.open.push(Open::Tight),
            Kind::And | Kind::Or => self.finish(|open| matches!(open, Open::Tight | Open::Not)),
            Kind::Comma | Kind::Semicolon | Kind::Colon => self.finish_expression(),
            kind if kind.is_binary() => self.finish(|open| open == Open::Tight),
            kind if kind.closer().is_some() => self.open.push(Open::Bracket(token)),
            kind if kind.is_closer() => self.close(token)?,
            _ => {}
        }
        if self.open.len() > MAX_DEPTH {
            let error = fault!("the script nests more than {MAX_DEPTH} deep"; "name the inner parts with `let`");
            return Err(error.at(token.site));
        }
        Ok(())
    }

    fn finish(&mut self, is_over: impl Fn(Open) -> bool) {
        while self.open.pop_if(|open| is_over(*open)).is_some() {}
    }

    fn finish_expression(&mut self) {
        self.finish(|open| !matches!(open, Open::Bracket(_)));
    }

    fn close(&mut self, closer: Token) -> Result<()> {
        self.finish_expression();
        let found = closer.text(self.script);
        let error = match self.open.pop() {
            Some(Open::Bracket(open)) if open.kind.closer() == Some(closer.kind) => return Ok(()),
            Some(Open::Bracket(open)) => {
                let symbol = open.text(self.script);
                fault!("`{symbol}` is closed by `{found}`"; "close it with `{}` first", closing(symbol))
                    .with_related(open.site, "opened here")
            }
            _ => fault!("this `{found}` closes nothing"; "remove it, or add the bracket that it should close"),
        };
        Err(error.at(closer.site))
    }
}

fn closing(bracket: &str) -> char {
    match bracket {
        "(" => ')',
        "[" => ']',
        _ => '}',
    }
}

#[cfg(test)]
mod tests {
    use super::is_incomplete;
    use crate::syntax::testing::{assert_refused, assert_trees};

    #[test]
    fn a_line_break_ends_a_statement_only_where_it_can() {
        assert_trees(&[
            ("\u{feff}\r\na\r\n-b\r\n[c];;\n", "a; (- b); [c]"),
            ("a +\n\n b # note\n # more\n\n |> f", "(a + b |> f)"),
            ("let f =\n x =>\n x", "let f = fn(x) {x}"),
            ("f(a\n - b, x => {\n c\n - d\n})", "(f ((a - b), fn(x) {c; (- d)}))"),
            ("if a { b }\n\nelse { c }", "(if a {b} else {c})"),
            ("if a\n and b\n or c { d }", "(if (a and b or c) {d})"),
            ("r.or\nb", "(r .or); b"),
        ]);
    }

    #[test]
    fn a_brace_is_a_record_or_a_block() {
        assert_trees(&[
            ("{}; {a}; {a,}; {\n'b c'\n: 1}; {..r}", "(record ); {a}; (record a: a); (record b c: 1); (record ..r)"),
            ("if a {} else {}", "(if a {} else {})"),
            ("if if a {b} else {c} {}", "(if (if a {b} else {c}) {})"),
            ("for {a} in b { {a: 1} }", "for {a} in b {(record a: 1)}"),
        ]);
        assert_refused(&[("if r == {a: 1} { 2 }", "needs parentheses")]);
    }

    #[test]
    fn keywords_and_numbers_can_label() {
        assert_trees(&[
            ("{if: r.in,\nelse: f(type=1, not=2)}", "(record if: (r .in), else: (f (type=1, not=2)))"),
            ("t.0.1.k.2", "(t .0 .1 .k .2)"),
            ("x[a, none:]", "(x [a, none::])"),
        ]);
    }

    #[test]
    fn brackets_must_balance() {
        assert_refused(&[("f(1", "`(` is never closed"), ("[1)", "`[` is closed by `)`"), ("a }", "closes nothing")]);
    }

    #[test]
    fn the_repl_waits_only_when_more_could_help() {
        for text in ["f(1,", "fn f() {\n", "a +", "ds |> # next", "let a =", "x =>", "a and"] {
            assert!(is_incomplete(text), "{text}");
        }
        for text in ["", "f(1)", "'('", "f('a", "(]", "r.and", "a # ("] {
            assert!(!is_incomplete(text), "{text}");
        }
    }
}
