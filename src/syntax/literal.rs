//! The values of number and string tokens.

use super::token::{Kind, Token};
use crate::error::{Result, fault};
use crate::wording::printable;

pub fn int(script: &str, token: Token) -> Result<i64> {
    token.text(script).replace('_', "").parse().map_err(|_| {
        fault!("this integer does not fit in 64 bits"; "the largest is {}; for a float, add `.0`", i64::MAX)
            .at(token.site)
    })
}

pub fn float(script: &str, token: Token) -> Result<f64> {
    let number = token.text(script).replace('_', "").parse().ok().filter(|number: &f64| number.is_finite());
    number.ok_or_else(|| fault!("this number is too large for float64"; "write `inf` for infinity").at(token.site))
}

/// The bytes of a string, a raw string, or a stretch of an f-string's text.
pub fn string(script: &str, token: Token) -> Result<Vec<u8>> {
    let text = token.text(script);
    let (mut at, end) = match token.kind {
        Kind::RawStr => return Ok(text.as_bytes()["r\"".len()..text.len() - 1].to_vec()),
        Kind::FormatText => (0, text.len()),
        _ => (1, text.len() - 1),
    };
    let mut bytes = Vec::with_capacity(end - at);
    while at < end {
        let byte = text.as_bytes()[at];
        if byte != b'\\' {
            bytes.push(byte);
            let is_doubled = token.kind == Kind::FormatText && matches!(byte, b'{' | b'}');
            at += 1 + usize::from(is_doubled);
        } else if let Some(length) = unescape(&text[at..end], &mut bytes) {
            at += length;
        } else {
            let letter = text[at + 1..].chars().next().map_or(0, char::len_utf8);
            let escape = token.part(token.kind, at..at + 1 + letter);
            let shown = printable(escape.text(script).as_bytes());
            return Err(fault!("invalid escape `{shown}`"; "{}", escape_help(&shown)).at(escape.site));
        }
    }
    Ok(bytes)
}

/// Appends what the escape at the start of `text` stands for, and gives its length.
fn unescape(text: &str, bytes: &mut Vec<u8>) -> Option<usize> {
    let hex = |digits: &str| u32::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'));
    let (byte, length) = match *text.as_bytes().get(1)? {
        b'n' => (b'\n', 2),
        b't' => (b'\t', 2),
        b'r' => (b'\r', 2),
        b'0' => (0, 2),
        byte @ (b'\\' | b'"' | b'\'') => (byte, 2),
        b'x' => (hex(text.get(2..4)?)? as u8, 4),
        b'u' => {
            let (digits, _) = text.strip_prefix("\\u{")?.split_once('}')?;
            bytes.extend(char::from_u32(hex(digits)?)?.encode_utf8(&mut [0; 4]).bytes());
            return Some("\\u{}".len() + digits.len());
        }
        _ => return None,
    };
    bytes.push(byte);
    Some(length)
}

fn escape_help(escape: &str) -> &'static str {
    match escape {
        r"\x" => r"a byte is two hex digits, as in `\xff`",
        r"\u" => r"a character is its code point in hex between braces, as in `\u{e9}`",
        _ => r#"write `\\` for a backslash, or use a raw string, as in `r"\d+"`"#,
    }
}

#[cfg(test)]
mod tests {
    use crate::syntax::testing::{assert_refused, assert_trees};

    #[test]
    fn literals_have_their_values() {
        assert_trees(&[
            ("1_000; 2.5e3; 1E-3", "1000; 2500.0; 0.001"),
            ("-9223372036854775808", "-9223372036854775808"),
            (r#"'\n\t\r\0\\\"\'\xff\u{1F600}{{'"#, r#""\n\t\r\0\\\"'\xff😀{{""#),
            (r#"r"\d+\""#, r#""\\d+\\""#),
        ]);
    }

    #[test]
    fn bad_literals_are_refused() {
        assert_refused(&[
            ("9223372036854775808", "64 bits"),
            ("1 -9223372036854775808", "64 bits"),
            ("-9223372036854775808 ** 1", "64 bits"),
            ("1e999", "too large"),
            (r"'\d'", "raw string"),
            (r"'\é'", r"`\é`"),
            (r"'\x+1'", "two hex digits"),
            (r"'\u{d800}'", "code point"),
            (r"'\u00e9'", "between braces"),
        ]);
    }
}
