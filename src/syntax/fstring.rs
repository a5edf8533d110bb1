//! Opens an f-string into tokens: its text, and the code in its holes.

use super::token::{Kind, Token, lex_within};
use crate::error::{Error, Result, Site, fault};

const BRACE_HELP: &str = "a hole is `{expression}`; write `{{` or `}}` for a brace itself";

/// Appends `token`, or the parts of it if it is an f-string. Refuses a string with no end.
pub fn expand(script: &str, token: Token, tokens: &mut Vec<Token>) -> Result<()> {
    match token.kind {
        Kind::FormatStr => return expand_parts(script, token, tokens),
        Kind::UnclosedStr => {
            let error = fault!("this string is never closed"; "end it on the same line; write `\\n` for a line break");
            return Err(error.at(token.site));
        }
        _ => tokens.push(token),
    }
    Ok(())
}

fn expand_parts(script: &str, token: Token, tokens: &mut Vec<Token>) -> Result<()> {
    let text = token.text(script);
    let (mut at, end) = ("f\"".len(), text.len() - 1);
    tokens.push(token.part(Kind::OpenFormat, 0..at));
    loop {
        let brace = at + text_length(&text.as_bytes()[at..end]);
        if brace > at {
            tokens.push(token.part(Kind::FormatText, at..brace));
        }
        if brace == end {
            break;
        }
        let open = token.part(Kind::OpenHole, brace..brace + 1);
        let close = text[brace + 1..end].find(['{', '}']).map(|offset| brace + 1 + offset);
        let Some(close) = close.filter(|&close| open.text(script) == "{" && text[close..].starts_with('}')) else {
            return Err(fault!("unmatched `{}` in an f-string", open.text(script); "{BRACE_HELP}").at(open.site));
        };
        if text[brace + 1..close].trim().is_empty() {
            let hole = token.part(Kind::OpenHole, brace..close + 1);
            return Err(fault!("this hole in an f-string is empty"; "{BRACE_HELP}").at(hole.site));
        }
        tokens.push(open);
        expand_hole(script, token.part(Kind::HoleFormat, brace + 1..close), tokens)?;
        at = close + 1;
        tokens.push(token.part(Kind::CloseHole, close..at));
    }
    tokens.push(token.part(Kind::CloseFormat, end..end + 1));
    Ok(())
}

/// Appends the tokens of the code in `hole`, and its format, which follows the first colon outside brackets.
fn expand_hole(script: &str, hole: Token, tokens: &mut Vec<Token>) -> Result<()> {
    let mut depth = 0;
    for token in lex_within(script, hole.site) {
        if token.kind == Kind::Colon && depth == 0 {
            tokens.push(Token { site: Site { start: token.site.end, ..hole.site }, ..hole });
            break;
        }
        depth += i32::from(token.kind.closer().is_some()) - i32::from(token.kind.is_closer());
        refusal_in_hole(script, token).map_or_else(|| expand(script, token, tokens), Err)?;
    }
    Ok(())
}

/// How many bytes come before the first brace that is neither doubled nor part of an escape.
fn text_length(bytes: &[u8]) -> usize {
    let mut at = 0;
    loop {
        at += match &bytes[at..] {
            rest @ [b'\\', b'u', b'{', ..] => memchr::memchr(b'}', rest).map_or(rest.len(), |close| close + 1),
            [b'\\', _, ..] | [b'{', b'{', ..] | [b'}', b'}', ..] => 2,
            [] | [b'{' | b'}', ..] => return at,
            _ => 1,
        };
    }
}

fn refusal_in_hole(script: &str, token: Token) -> Option<Error> {
    let (symbol, help) = match token.text(script).chars().next()? {
        '#' => ('#', "put the comment after the string"),
        '\\' => ('\\', "inside a hole, use the other kind of quote: `f\"{r['a b']}\"`"),
        _ => return None,
    };
    Some(fault!("a hole in an f-string cannot hold `{symbol}`"; "{help}").at(token.site))
}

#[cfg(test)]
mod tests {
    use crate::syntax::testing::{assert_refused, assert_trees};

    #[test]
    fn text_and_holes_alternate() {
        assert_trees(&[
            (r#"f"a{x + 1}{r['k']}é""#, r#"(format "a" (x + 1) (r ["k"]) "é")"#),
            (r#"f"{{\u{e9}}}\t{{{x}}}""#, r#"(format "{é}\t{" x "}")"#),
            ("f'{x[1:]:#>4}'", r##"(format ((x [1::]) |> strings.format_value("#>4")))"##),
            ("f''", "(format )"),
        ]);
    }

    #[test]
    fn bad_holes_are_refused() {
        assert_refused(&[
            ("f'{x'", "unmatched `{`"),
            ("f'x}'", "unmatched `}`"),
            ("f'{ }'", "is empty"),
            (r#"f"{r[\"a\"]}""#, "other kind of quote"),
            ("f'{(x}'", "`(` is closed by `}`"),
            ("print('a)", "never closed"),
        ]);
    }
}
