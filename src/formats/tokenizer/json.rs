//! JSON values with their keys in order, as a model's settings and a chat have them.

use jiter::JsonValue;

use crate::error::{Result, fault};
use crate::wording::excerpt;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Json {
    #[default]
    Null,
    Bool(bool),
    Int(i128),
    Float(f64),
    Text(String),
    List(Vec<Json>),
    Object(Vec<(String, Json)>),
}

impl From<&str> for Json {
    fn from(text: &str) -> Json {
        Json::Text(text.into())
    }
}

impl From<&JsonValue<'_>> for Json {
    fn from(value: &JsonValue) -> Json {
        match value {
            JsonValue::Null => Json::Null,
            JsonValue::Bool(flag) => Json::Bool(*flag),
            JsonValue::Int(number) => Json::Int((*number).into()),
            JsonValue::BigInt(number) => {
                let digits = number.to_string();
                digits.parse().map_or_else(|_| Json::Float(digits.parse().unwrap_or(f64::NAN)), Json::Int)
            }
            JsonValue::Float(number) => Json::Float(*number),
            JsonValue::Str(text) => Json::Text(text.to_string()),
            JsonValue::Array(items) => Json::List(items.iter().map(Json::from).collect()),
            JsonValue::Object(fields) => {
                Json::Object(fields.iter().map(|(key, value)| (key.to_string(), value.into())).collect())
            }
        }
    }
}

impl Json {
    pub fn parse(text: &[u8]) -> Result<Json> {
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        match JsonValue::parse(text, true) {
            Ok(value) => Ok((&value).into()),
            Err(cause) => Err(fault!("{} is not JSON: {}", excerpt(text, 40), cause.error_type; "mend it")),
        }
    }

    pub fn object<const N: usize>(fields: [(&str, Json); N]) -> Json {
        Json::Object(fields.into_iter().map(|(key, value)| (key.into(), value)).collect())
    }

    pub fn is_object(&self) -> bool {
        matches!(self, Json::Object(_))
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Json::Null)
    }

    pub fn text(&self) -> Option<&str> {
        if let Json::Text(text) = self { Some(text) } else { None }
    }

    /// Empty unless it is a list.
    pub fn items(&self) -> &[Json] {
        if let Json::List(items) = self { items } else { &[] }
    }

    pub fn items_mut(&mut self) -> &mut [Json] {
        if let Json::List(items) = self { items } else { &mut [] }
    }

    /// Empty unless it is an object.
    pub fn fields(&self) -> &[(String, Json)] {
        if let Json::Object(fields) = self { fields } else { &[] }
    }

    pub fn has(&self, key: &str) -> bool {
        self.fields().iter().any(|(own, _)| own == key)
    }

    /// Null if it has no such key.
    pub fn get(&self, key: &str) -> &Json {
        self.fields().iter().find(|(own, _)| own == key).map_or(&Json::Null, |(_, value)| value)
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Json> {
        let Json::Object(fields) = self else { return None };
        fields.iter_mut().find(|(own, _)| own == key).map(|(_, value)| value)
    }

    pub fn set(&mut self, key: &str, value: Json) {
        match self.get_mut(key) {
            Some(own) => *own = value,
            None => {
                if let Json::Object(fields) = self {
                    fields.push((key.into(), value));
                }
            }
        }
    }

    /// Removes a key, and gives its value. Null if it has no such key.
    pub fn take(&mut self, key: &str) -> Json {
        let Json::Object(fields) = self else { return Json::Null };
        fields.iter().position(|(own, _)| own == key).map_or(Json::Null, |at| fields.remove(at).1)
    }
}
