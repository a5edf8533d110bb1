//! Guesses what was meant where the grammar stopped. Most guesses are habits from Python.

use super::Source;
use super::unexpected::Unexpected;
use crate::syntax::token::Kind;

const LAMBDA: &str = "a function without a name is written `x => x + 1`, or `(a, b) => a + b`";

pub fn hint(stop: &Unexpected, source: &Source) -> Option<&'static str> {
    let found = source.at(stop.index);
    let before = &source.tokens[..stop.index.min(source.tokens.len())];
    let statement = before.iter().rev().take_while(|token| !matches!(token.kind, Kind::Newline | Kind::Semicolon));
    let words = [Some(&found), before.last(), statement.last()];
    let foreign_word = words.into_iter().flatten().find_map(|token| for_word(token.text(source.text)));
    for_symbol(found.text(source.text), stop).or(foreign_word).or_else(|| for_place(stop, source))
}

fn for_word(word: &str) -> Option<&'static str> {
    Some(match word {
        "lambda" => LAMBDA,
        "def" | "function" => "a function is written `fn name(a, b) { ... }`",
        "try" | "except" | "catch" => {
            "to have a missing value where a call fails, write `or_none(x, f)`; to drop such elements, `ignore_errors`"
        }
        "elif" => "write `else if`",
        "is" => "compare with `==` or `!=`; a missing value is found with `is_missing`",
        "from" => "builtins need no import; another script does: `import \"common.tfp\" as common`",
        _ => return None,
    })
}

fn for_symbol(symbol: &str, stop: &Unexpected) -> Option<&'static str> {
    Some(match symbol {
        "&&" => "write `and`, or `&` for each element",
        "||" => "write `or`, or `|` for each element",
        "!" => "write `not`, or `~` for each element",
        "^" => "a power is written `a ** b`",
        "->" => "a lambda is written `x => x + 1`, and a function declares no result type",
        "\\" => "to go on to the next line, end this one with an operator or begin that one with `|>`",
        "“" | "”" | "‘" | "’" | "`" => "a string is written between straight quotes",
        "?" => "`?` is an unknown size in a spec, as in `int64[?]`; a choice is written `if c { a } else { b }`",
        "//" if stop.expects_value() => "a comment begins with `#`",
        "*" | "**" if stop.expects_value() => "a list or record is spread with `..`, as in `[a, ..b]`",
        _ => return None,
    })
}

fn for_place(stop: &Unexpected, source: &Source) -> Option<&'static str> {
    let kind_back = |steps: usize| stop.index.checked_sub(steps).map_or(Kind::Newline, |index| source.at(index).kind);
    let (previous, found, next) = (kind_back(1), kind_back(0), source.at(stop.index + 1).kind);
    let follows_value = stop.expects(Kind::Pipe);
    let follows_stage = follows_value && !stop.expects(Kind::Product);
    let is_suffix = matches!(found, Kind::OpenParen | Kind::OpenBracket | Kind::Dot);
    Some(match (previous, found) {
        _ if follows_stage && (found.is_arithmetic() || is_suffix) => {
            "to use the result of a pipeline, put it in parentheses: `(ds |> count) / 2`"
        }
        (Kind::Dot, _) if kind_back(2) == Kind::Int => "a float has digits on both sides of its point: write `1.0`",
        (_, Kind::Dot) if next == Kind::Int => "a float has digits on both sides of its point: write `0.5`",
        (Kind::Newline, Kind::Dot) => "there are no methods: write `|> batch(2)` for `.batch(2)`",
        (Kind::Pipe, _) => "after `|>` comes a function's name, or an expression in parentheses",
        (Kind::Import, _) => "builtins need no import; another script does: `import \"common.tfp\" as common`",
        (Kind::Fn, Kind::OpenParen) => LAMBDA,
        (_, Kind::Fn) if next == Kind::OpenParen => LAMBDA,
        (Kind::Int, Kind::Name) if source.at(stop.index - 1).site.end == source.at(stop.index).site.start => {
            "a number is written in decimal with no suffix, and a name cannot begin with a digit"
        }
        (Kind::Name, Kind::Str) if source.at(stop.index - 1).text(source.text) == "b" => {
            "every string is bytes already: leave out the `b`"
        }
        (_, Kind::Colon | Kind::Newline) if stop.expects(Kind::OpenBrace) && !stop.expects_value() => {
            "a body goes between braces, and opens on the same line: `if x { ... }`"
        }
        (Kind::Name | Kind::Str, Kind::Colon) if kind_back(2) == Kind::OpenBrace => {
            "these braces are a body; a record inside needs its own: `{ {a: 1} }`"
        }
        (Kind::Name, Kind::Colon) if stop.expects(Kind::Assign) => {
            "a value is given with `=`, as in `axis=1`, and names take no types"
        }
        (_, Kind::Comma)
            if stop.expects(Kind::Newline)
                || stop.expects(Kind::In) && !follows_value
                || stop.expects(Kind::Assign) =>
        {
            "a tuple needs its parentheses: `(a, b)`"
        }
        (_, Kind::Assign) if follows_value => "compare with `==`; only a `fn` has defaults, and a field is `{a: 1}`",
        (_, Kind::If) if follows_value => "a choice is written `if c { a } else { b }`",
        (_, Kind::For) if follows_value => {
            "there are no comprehensions: write `xs |> filter(x => x > 0) |> map(x => x * 2)`"
        }
        (_, Kind::Spread) if follows_value => "a range is written `range(a, b)`, and a slice `x[a:b]`",
        (_, Kind::Yield | Kind::Return | Kind::Let | Kind::Var | Kind::For | Kind::While) if stop.expects_value() => {
            "this begins a statement, which has no value; put it on a line of its own, or in braces"
        }
        (_, Kind::Not) if stop.expects_value() => "after an operator, `not` needs parentheses",
        (_, word) if word.is_keyword() && stop.expects(Kind::Name) => {
            "this word is reserved: it can name only a field or an argument"
        }
        (Kind::Newline, sign) if sign.is_binary() => "to go on from the line above, end that line with the operator",
        _ if follows_value && stop.expects(Kind::Comma) => "is a comma missing?",
        _ => return None,
    })
}
