//! Small pieces of English for messages, and the escaping that keeps users' text harmless in a terminal.

use std::fmt::{Display, Write};

/// `1 row`, `2 rows`, `3 entries`, `4 indices`.
pub fn plural<N: Display + PartialEq + From<u8>>(count: N, noun: &str) -> String {
    match noun {
        _ if count == N::from(1) => format!("1 {noun}"),
        "index" => format!("{count} indices"),
        "axis" => format!("{count} axes"),
        "entry" => format!("{count} entries"),
        "batch" | "class" => format!("{count} {noun}es"),
        _ => format!("{count} {noun}s"),
    }
}

/// `1, 2, 3`.
pub fn commas(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// `` `a`, `b`, `c` ``, cut short when there are many.
pub fn names(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    const MOST: usize = 12;
    let all: Vec<_> = items.into_iter().map(|name| format!("`{}`", printable(name.as_ref().as_bytes()))).collect();
    match all.len() {
        0 => "none".into(),
        1..=MOST => all.join(", "),
        count => format!("{} and {} more", all[..MOST].join(", "), count - MOST),
    }
}

/// The choice that `name` is most likely a misspelling of.
pub fn nearest<'a>(name: &str, choices: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let tolerance = name.chars().count() / 3;
    let scored = choices.into_iter().map(|choice| (strsim::osa_distance(&name, &choice.to_lowercase()), choice));
    scored.filter(|&(distance, _)| distance <= tolerance).min().map(|(_, choice)| choice)
}

/// The fix for an unknown `name`: its nearest spelling, else all the `kind` (a plural) that there are.
pub fn suggest<'a>(name: &str, kind: &str, choices: impl IntoIterator<Item = &'a str> + Clone) -> String {
    match nearest(name, choices.clone()) {
        Some(choice) => format!("did you mean {}?", names([choice])),
        None if choices.clone().into_iter().next().is_none() => format!("there are no {kind}"),
        None => format!("the {kind} are {}", names(choices)),
    }
}

/// `512 B`, `1.5 MB`.
pub fn byte_size(bytes: f64) -> String {
    const UNITS: [&str; 7] = ["B", "kB", "MB", "GB", "TB", "PB", "EB"];
    match (bytes.max(1.0).log10() / 3.0) as usize {
        0 => format!("{bytes} B"),
        power if power < UNITS.len() => format!("{:.1} {}", bytes / 1000f64.powi(power as i32), UNITS[power]),
        _ => format!("{bytes:.1e} B"),
    }
}

/// The system's words for an error, as part of a headline.
pub fn describe(cause: &std::io::Error) -> String {
    let text = cause.to_string().to_lowercase();
    text.split(" (os error").next().unwrap_or_default().into()
}

/// Bytes as one line of text: control characters and invalid UTF-8 become the escapes of a string literal.
pub fn printable(bytes: &[u8]) -> String {
    escape(bytes, |_| false, &[])
}

/// Like [`printable`], but line breaks and tabs stay.
pub fn printable_lines(bytes: &[u8]) -> String {
    escape(bytes, |c| matches!(c, '\n' | '\t'), &[])
}

/// Bytes as a string literal.
pub fn quoted(bytes: &[u8]) -> String {
    format!("\"{}\"", escape(bytes, |_| false, &['"', '\\']))
}

/// `text`, cut with an ellipsis to at most `most` characters.
pub fn shortened(text: String, most: usize) -> String {
    if text.chars().count() <= most { text } else { text.chars().take(most - 3).chain("...".chars()).collect() }
}

/// Like [`quoted`], but cut to about `most` bytes.
pub fn excerpt(bytes: &[u8], most: usize) -> String {
    if bytes.len() <= most {
        return quoted(bytes);
    }
    let begins_character = |&end: &usize| bytes[end] & 0xC0 != 0x80;
    let end = (most.saturating_sub(3)..=most).rev().find(begins_character).unwrap_or(most);
    format!("{}... ({} bytes)", quoted(&bytes[..end]), bytes.len())
}

fn escape(bytes: &[u8], keep: impl Fn(char) -> bool, backslashed: &[char]) -> String {
    let reorders_text = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            match c {
                _ if keep(c) => text.push(c),
                _ if backslashed.contains(&c) => text.extend(['\\', c]),
                '\n' | '\t' | '\r' | '\0' => text.extend(c.escape_debug()),
                _ if c.is_ascii_control() => _ = write!(text, "\\x{:02x}", c as u32),
                _ if c.is_control() || reorders_text(c) => text.extend(c.escape_unicode()),
                _ => text.push(c),
            }
        }
        for byte in chunk.invalid() {
            _ = write!(text, "\\x{byte:02x}");
        }
    }
    text
}

/// Such as `4096`, `500MB` or `2GiB`.
pub fn parse_byte_size(text: &str) -> Option<u64> {
    let text = text.to_lowercase().replace(['_', ' '], "");
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = &text[number.len()..];
    let scale = match unit.strip_suffix('b').unwrap_or(unit).as_bytes() {
        [] => 1.0,
        [prefix, binary @ ..] if matches!(binary, b"" | b"i") => {
            let power = 1 + b"kmgt".iter().position(|known| known == prefix)?;
            f64::powi(if binary.is_empty() { 1000.0 } else { 1024.0 }, power as i32)
        }
        _ => return None,
    };
    number.parse::<f64>().ok().filter(|&number| number >= 0.0).map(|number| (number * scale) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terminal_escapes_and_stray_bytes_stay_text() {
        assert_eq!(quoted(b"\x1b[2J\"\xff\n"), r#""\x1b[2J\"\xff\n""#);
        assert_eq!(printable_lines("a\n\u{9b}b\r".as_bytes()), "a\n\\u{9b}b\\r");
    }

    #[test]
    fn an_excerpt_ends_between_characters() {
        assert_eq!(excerpt("ééé".as_bytes(), 3), "\"é\"... (6 bytes)");
    }

    #[test]
    fn suggestions_fall_back_to_the_choices() {
        assert_eq!(suggest("heigth", "fields", ["id", "height"]), "did you mean `height`?");
        assert_eq!(suggest("x", "fields", ["id", "height"]), "the fields are `id`, `height`");
    }
}
