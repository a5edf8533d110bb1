//! JSON values with their keys in order, as a chat template takes and writes them.

use jiter::JsonValue;
use minijinja::value::{Value, ValueKind};

use crate::error::{Result, fault};
use crate::wording::excerpt;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Json {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(String),
    List(Vec<Json>),
    Object(Vec<(String, Json)>),
}

impl Json {
    pub fn parse(text: &[u8]) -> Result<Json> {
        fn own(value: &JsonValue) -> Json {
            match value {
                JsonValue::Null => Json::Null,
                JsonValue::Bool(flag) => Json::Bool(*flag),
                JsonValue::Int(number) => Json::Int(*number),
                JsonValue::BigInt(number) => Json::Float(number.to_string().parse().unwrap_or(f64::NAN)),
                JsonValue::Float(number) => Json::Float(*number),
                JsonValue::Str(text) => Json::Text(text.to_string()),
                JsonValue::Array(items) => Json::List(items.iter().map(own).collect()),
                JsonValue::Object(fields) => {
                    Json::Object(fields.iter().map(|(key, value)| (key.to_string(), own(value))).collect())
                }
            }
        }
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        JsonValue::parse(text, true)
            .map(|value| own(&value))
            .map_err(|_| fault!("{} is not JSON", excerpt(text, 40); "mend it"))
    }

    /// Null if it has none.
    pub fn get(&self, key: &str) -> &Json {
        let Json::Object(fields) = self else { return &Json::Null };
        fields.iter().find(|(own, _)| own == key).map_or(&Json::Null, |(_, value)| value)
    }

    pub fn set(&mut self, key: &str, value: Json) {
        let Json::Object(fields) = self else { return };
        match fields.iter_mut().find(|(own, _)| own == key) {
            Some((_, own)) => *own = value,
            None => fields.push((key.into(), value)),
        }
    }

    pub fn text(&self) -> Option<&str> {
        if let Json::Text(text) = self { Some(text) } else { None }
    }

    /// For a template, with `change` applied to every string.
    pub(super) fn to_value(&self, change: &impl Fn(&str) -> String) -> Value {
        match self {
            Json::Null => ().into(),
            Json::Bool(flag) => (*flag).into(),
            Json::Int(number) => (*number).into(),
            Json::Float(number) => (*number).into(),
            Json::Text(text) => change(text).into(),
            Json::List(items) => items.iter().map(|item| item.to_value(change)).collect(),
            Json::Object(fields) => {
                Value::from_pairs(fields.iter().map(|(key, value)| (change(key), value.to_value(change))))
            }
        }
    }
}

/// The arguments of Python's `json.dumps`.
pub(super) struct Style {
    pub indent: Option<usize>,
    pub separators: [String; 2],
    pub sort_keys: bool,
    pub ensure_ascii: bool,
}

impl Style {
    pub fn dumps(&self, value: &Value, depth: usize) -> Result<String, minijinja::Error> {
        let brackets = match value.kind() {
            ValueKind::Map => ['{', '}'],
            ValueKind::Seq | ValueKind::Iterable => ['[', ']'],
            ValueKind::String => return Ok(self.quoted(value.as_str().unwrap_or_default())),
            ValueKind::None | ValueKind::Undefined => return Ok("null".into()),
            ValueKind::Bool => return Ok(value.is_true().to_string()),
            _ if value.is_integer() => return Ok(value.to_string()),
            _ => return Ok(python_float(value.clone().try_into()?)),
        };
        let mut items: Vec<_> = value.try_iter()?.collect();
        if self.sort_keys && value.kind() == ValueKind::Map {
            items.sort();
        }
        let item = |item: &Value| match value.kind() {
            ValueKind::Map => Ok(self.quoted(&item.to_string())
                + &self.separators[1]
                + &self.dumps(&value.get_item(item)?, depth + 1)?),
            _ => self.dumps(item, depth + 1),
        };
        let items = items.iter().map(item).collect::<Result<Vec<_>, _>>()?;
        let line = |depth| {
            self.indent
                .filter(|_| !items.is_empty())
                .map_or(String::new(), |width| format!("\n{:1$}", "", width * depth))
        };
        let inside = items.join(&format!("{}{}", self.separators[0], line(depth + 1)));
        Ok(format!("{}{}{inside}{}{}", brackets[0], line(depth + 1), line(depth), brackets[1]))
    }

    fn quoted(&self, text: &str) -> String {
        let quoted = serde_json::Value::from(text).to_string();
        let unit = |unit: u16| if unit < 128 { char::from(unit as u8).into() } else { format!("\\u{unit:04x}") };
        if self.ensure_ascii { quoted.encode_utf16().map(unit).collect() } else { quoted }
    }
}

/// Rust and Python turn to an exponent at the same sizes, but Python gives it a sign and two digits.
fn python_float(number: f64) -> String {
    let text = format!("{number:?}");
    let exponent = text.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?)));
    exponent.map_or(text.clone(), |(digits, exponent)| format!("{digits}e{exponent:+03}"))
}
