//! Values as Python spells them, since a template must give the text that it gives in transformers.

use std::borrow::Cow;
use std::fmt::{self, Write};
use std::sync::{Arc, LazyLock};

use minijinja::value::{Object, ObjectRepr, Value, ValueKind};
use regex::Regex;

use super::marks::is_mark;

/// Rust and Python turn to an exponent at the same sizes, but Python gives it a sign and two digits.
fn spelled(number: f64) -> String {
    let text = format!("{number:?}");
    let exponent = text.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?)));
    exponent.map_or(text.to_lowercase(), |(digits, exponent)| format!("{digits}e{exponent:+03}"))
}

/// A float that minijinja would spell otherwise. As an object it keeps its spelling in `~`, `join` and lists too.
pub struct SpelledFloat(f64);

impl fmt::Debug for SpelledFloat {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&spelled(self.0))
    }
}

impl Object for SpelledFloat {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn render(self: &Arc<Self>, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(&**self, out)
    }
}

pub fn float(number: f64) -> Value {
    let is_spelled_alike = number == 0.0 || (1e-4..1e16).contains(&number.abs());
    if is_spelled_alike { number.into() } else { Value::from_object(SpelledFloat(number)) }
}

pub fn is_spelled_float(value: &Value) -> bool {
    value.downcast_object_ref::<SpelledFloat>().is_some()
}

/// Python counts the four separators of ASCII as white space too.
pub fn is_space(letter: char) -> bool {
    letter.is_whitespace() || ('\x1c'..='\x1f').contains(&letter)
}

/// As Python's `str`. Inside a list or an object, that escapes the characters which don't print.
pub fn str_of(value: &Value) -> Cow<'_, str> {
    static UNPRINTABLE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[\p{C}\p{Z}--\x20]").expect("a valid pattern"));
    let escaped = |found: &regex::Captures| match found[0].chars().next().unwrap_or_default() {
        mark if is_mark(mark) => mark.into(),
        letter @ ..='\u{ff}' => format!("\\x{:02x}", letter as u32),
        letter @ ..='\u{ffff}' => format!("\\u{:04x}", letter as u32),
        letter => format!("\\U{:08x}", letter as u32),
    };
    match value.kind() {
        ValueKind::String => value.as_str().unwrap_or_default().into(),
        ValueKind::Number if !value.is_integer() => spelled(value.clone().try_into().unwrap_or(f64::NAN)).into(),
        ValueKind::Seq | ValueKind::Map => UNPRINTABLE.replace_all(&value.to_string(), escaped).into_owned().into(),
        _ => value.to_string().into(),
    }
}

/// The arguments of Python's `json.dumps`.
pub struct JsonStyle {
    pub indent: Option<String>,
    /// Between items, and after a key.
    pub separators: [String; 2],
    pub sort_keys: bool,
    pub ensure_ascii: bool,
}

impl Default for JsonStyle {
    fn default() -> JsonStyle {
        JsonStyle { indent: None, separators: [", ".into(), ": ".into()], sort_keys: false, ensure_ascii: false }
    }
}

impl JsonStyle {
    pub fn dumps(&self, value: &Value) -> Result<String, minijinja::Error> {
        let mut text = String::new();
        self.write(value, 0, &mut text)?;
        Ok(text)
    }

    fn write(&self, value: &Value, depth: usize, out: &mut String) -> Result<(), minijinja::Error> {
        match value.kind() {
            ValueKind::Map | ValueKind::Seq | ValueKind::Iterable => return self.write_items(value, depth, out),
            ValueKind::String => self.write_string(value.as_str().unwrap_or_default(), out),
            ValueKind::None | ValueKind::Undefined => out.push_str("null"),
            ValueKind::Bool => write!(out, "{}", value.is_true())?,
            _ if value.is_integer() => write!(out, "{value}")?,
            _ => {
                let own = value.downcast_object_ref::<SpelledFloat>().map(|float| Ok(float.0));
                let number: f64 = own.unwrap_or_else(|| value.clone().try_into())?;
                out.push_str(&spelled(number).replace("nan", "NaN").replace("inf", "Infinity"));
            }
        }
        Ok(())
    }

    fn write_items(&self, value: &Value, depth: usize, out: &mut String) -> Result<(), minijinja::Error> {
        if depth > crate::limits::MAX_DEPTH * 4 {
            return Err(minijinja::Error::new(minijinja::ErrorKind::InvalidOperation, "a value nests too deeply"));
        }
        let is_map = value.kind() == ValueKind::Map;
        let mut items: Vec<_> = value.try_iter()?.collect();
        if self.sort_keys && is_map {
            items.sort();
        }
        let new_line = |depth: usize, out: &mut String| {
            if let Some(indent) = &self.indent {
                out.push('\n');
                out.push_str(&indent.repeat(depth));
            }
        };
        out.push(if is_map { '{' } else { '[' });
        for (position, item) in items.iter().enumerate() {
            if position > 0 {
                out.push_str(&self.separators[0]);
            }
            new_line(depth + 1, out);
            if is_map {
                self.write_string(&item.to_string(), out);
                out.push_str(&self.separators[1]);
                self.write(&value.get_item(item)?, depth + 1, out)?;
            } else {
                self.write(item, depth + 1, out)?;
            }
        }
        if !items.is_empty() {
            new_line(depth, out);
        }
        out.push(if is_map { '}' } else { ']' });
        Ok(())
    }

    fn write_string(&self, text: &str, out: &mut String) {
        let quoted = serde_json::to_string(text).unwrap_or_default();
        if !self.ensure_ascii {
            return out.push_str(&quoted);
        }
        for letter in quoted.chars() {
            if letter < '\u{7f}' || is_mark(letter) {
                out.push(letter);
            } else {
                out.extend(letter.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
            }
        }
    }
}
