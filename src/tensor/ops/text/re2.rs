//! RE2's syntax, rewritten in that of the `regex` crate.
//!
//! They differ more than it seems. In RE2 `\w`, `\d`, `\s` and `\b` are ASCII; a stray `{`, `\<` and, in a class,
//! `[`, `&&` and `~~` are literal; and there are `\Q..\E`, `\C` and octal escapes.

use std::fmt::Write;

use super::space::Space;
use crate::error::{Result, bail, ensure, fault};
use crate::wording::printable;

const MOST_REPEATS: u32 = 1000;

/// The result's parentheses are balanced, so it can be put inside a larger pattern.
pub fn translate(pattern: &str, space: Space) -> Result<String> {
    let mut translator = Translator { rest: pattern, out: String::new(), space };
    let (mut depth, mut follows_repeat) = (0usize, false);
    while !translator.rest.is_empty() {
        if let Some(repeat) = translator.repeat()? {
            ensure!(!follows_repeat, "`{repeat}` repeats a repetition"; "put the first in a group, as in `(?:a+)*`");
            translator.out += repeat;
            follows_repeat = true;
            continue;
        }
        follows_repeat = false;
        match translator.next()? {
            '(' => depth += usize::from(translator.group()?),
            ')' => {
                depth = depth
                    .checked_sub(1)
                    .ok_or_else(|| fault!("a `)` closes nothing"; "write `\\)` for the character"))?;
                translator.out.push(')');
            }
            '[' => translator.class()?,
            '\\' => translator.escape()?,
            special @ ('.' | '|' | '^' | '$') => translator.out.push(special),
            literal => translator.push_literal(literal),
        }
    }
    ensure!(depth == 0, "a `(` is never closed"; "write `\\(` for the character");
    Ok(translator.out)
}

struct Translator<'a> {
    rest: &'a str,
    out: String,
    space: Space,
}

impl<'a> Translator<'a> {
    fn next(&mut self) -> Result<char> {
        let Some(next) = self.rest.chars().next() else {
            bail!("it ends too soon"; "close each `[` and `(`; write `\\[` or `\\\\` for the character")
        };
        self.rest = &self.rest[next.len_utf8()..];
        Ok(next)
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    /// Takes the text up to `end`, and that too.
    fn until(&mut self, end: &str) -> Result<&'a str> {
        let Some((text, rest)) = self.rest.split_once(end) else { bail!("a `{end}` is missing"; "add it") };
        self.rest = rest;
        Ok(text)
    }

    fn push_literal(&mut self, literal: char) {
        _ = write!(self.out, "\\x{{{:x}}}", u32::from(literal));
    }

    /// Takes a repetition such as `*`, `+?` or `{2,3}`, if one comes next.
    fn repeat(&mut self) -> Result<Option<&'a str>> {
        let start = self.rest;
        if !(self.eat("*") || self.eat("+") || self.eat("?")) {
            let Some((counts, rest)) = start.strip_prefix('{').and_then(|rest| rest.split_once('}')) else {
                return Ok(None);
            };
            let (least, most) = counts.split_once(',').unwrap_or((counts, ""));
            let numbers = || [least].into_iter().chain(Some(most).filter(|most| !most.is_empty()));
            let is_number = |text: &str| {
                matches!(text.as_bytes(), [b'0'] | [b'1'..=b'9', ..]) && text.bytes().all(|byte| byte.is_ascii_digit())
            };
            if !numbers().all(is_number) {
                return Ok(None);
            }
            ensure!(
                numbers().all(|number| number.parse().is_ok_and(|count: u32| count <= MOST_REPEATS)),
                "`{{{counts}}}` repeats more than {MOST_REPEATS} times"; "use `+` or `*`"
            );
            self.rest = rest;
        }
        self.eat("?");
        Ok(Some(&start[..start.len() - self.rest.len()]))
    }

    /// Follows a `(`. False if that only set flags, and is closed already.
    fn group(&mut self) -> Result<bool> {
        ensure!(
            !["?=", "?!", "?<=", "?<!"].iter().any(|opening| self.rest.starts_with(opening)),
            "RE2 has no look-ahead or look-behind"; "capture the context in a group, and put it back with `\\1`"
        );
        self.out.push('(');
        if self.eat("?P<") || self.eat("?<") {
            return self.until(">").map(|_| true);
        }
        if !self.eat("?") {
            return Ok(true);
        }
        self.out.push('?');
        loop {
            let flag = self.next()?;
            ensure!("imsU-:)".contains(flag), "RE2 has no flag `{}`", shown(flag); "the flags are `i`, `m`, `s` and `U`");
            self.out.push(flag);
            if matches!(flag, ':' | ')') {
                return Ok(flag == ':');
            }
        }
    }

    /// Follows a `[`.
    fn class(&mut self) -> Result<()> {
        let opening = if self.eat("^") { "[^" } else { "[" };
        self.out += opening;
        let start = self.out.len();
        while self.out.len() == start || !self.eat("]") {
            if let Some((name, rest)) = self.rest.strip_prefix("[:").and_then(|rest| rest.split_once(":]")) {
                const NAMES: &str =
                    "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit";
                let is_known = NAMES.split(' ').any(|known| known == name.strip_prefix('^').unwrap_or(name));
                ensure!(is_known, "there is no class `[:{}:]`", printable(name.as_bytes()); "the classes are {NAMES}");
                _ = write!(self.out, "[:{name}:]");
                self.rest = rest;
                continue;
            }
            let is_escape = self.eat("\\");
            if is_escape && self.escaped_class()? {
                continue;
            }
            self.member(is_escape)?;
            if !self.rest.starts_with("-]") && self.eat("-") {
                self.out.push('-');
                let is_escape = self.eat("\\");
                self.member(is_escape)?;
            }
        }
        self.out.push(']');
        Ok(())
    }

    fn member(&mut self, is_escape: bool) -> Result<()> {
        let literal = if is_escape { self.escaped_character() } else { self.next() }?;
        self.push_literal(literal);
        Ok(())
    }

    /// Follows a `\` outside a class.
    fn escape(&mut self) -> Result<()> {
        const SPECIALS: [(&str, &str); 5] =
            [("A", r"\A"), ("z", r"\z"), ("b", r"(?-u:\b)"), ("B", r"(?-u:\B)"), ("C", "(?s-u:.)")];
        if self.eat("Q") {
            let (quoted, rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
            quoted.chars().for_each(|literal| self.push_literal(literal));
            self.rest = rest;
        } else if !self.replace_one_of(&SPECIALS) && !self.escaped_class()? {
            self.member(true)?;
        }
        Ok(())
    }

    fn replace_one_of(&mut self, table: &[(&str, &str)]) -> bool {
        table.iter().find(|(name, _)| self.eat(name)).map(|(_, meaning)| self.out += meaning).is_some()
    }

    /// Follows a `\`. False if no class such as `\d` or `\pL` is there.
    fn escaped_class(&mut self) -> Result<bool> {
        const PERL: [(&str, &str); 6] = [
            ("d", "[0-9]"),
            ("D", "[^0-9]"),
            ("w", "[0-9A-Za-z_]"),
            ("W", "[^0-9A-Za-z_]"),
            ("s", r"[\t\n\f\r ]"),
            ("S", r"[^\t\n\f\r ]"),
        ];
        if self.space == Space::Unicode && self.replace_one_of(&[("s", r"\s"), ("S", r"\S")]) {
            return Ok(true);
        }
        let is_negated = self.eat("P");
        if !is_negated && !self.eat("p") {
            return Ok(self.replace_one_of(&PERL));
        }
        let name = if self.eat("{") { self.until("}")?.to_owned() } else { self.next()?.to_string() };
        let letter = if is_negated == name.starts_with('^') { 'p' } else { 'P' };
        _ = write!(self.out, "\\{letter}{{{}}}", name.strip_prefix('^').unwrap_or(&name));
        Ok(true)
    }

    /// Follows a `\`.
    fn escaped_character(&mut self) -> Result<char> {
        let octal_digits = self.rest.bytes().take(3).take_while(|byte| (b'0'..=b'7').contains(byte)).count();
        if octal_digits > 1 || self.rest.starts_with('0') {
            let digits;
            (digits, self.rest) = self.rest.split_at(octal_digits);
            return code_point(digits, 8);
        }
        Ok(match self.next()? {
            'x' if self.eat("{") => code_point(self.until("}")?, 16)?,
            'x' => code_point(&String::from_iter([self.next()?, self.next()?]), 16)?,
            'a' => '\x07',
            'f' => '\x0c',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'v' => '\x0b',
            digit @ '1'..='9' => {
                bail!("RE2 has no backreference such as `\\{digit}`"; "groups can be used only in a rewrite")
            }
            literal if literal.is_ascii() && !literal.is_ascii_alphanumeric() => literal,
            other => {
                bail!("RE2 has no escape `\\{}` here", shown(other); "write `\\x{{e9}}` for a code point, and `\\z` for the end")
            }
        })
    }
}

fn code_point(digits: &str, radix: u32) -> Result<char> {
    let number = u32::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'));
    number.and_then(char::from_u32).ok_or_else(
        || fault!("`{}` is not a code point", printable(digits.as_bytes()); "write one like `\\x41` or `\\x{{732b}}`"),
    )
}

fn shown(character: char) -> String {
    printable(character.to_string().as_bytes())
}
