//! The forms that content and calls may have. Templates differ in which they take, and data sets in which they hold.

use std::borrow::Cow;

use super::conversation::Conversation;
use super::parts::{is_data, is_text_part};
use super::python::JsonStyle;
use super::template::plain_value;
use crate::formats::tokenizer::json::Json;

#[derive(Clone, Copy, PartialEq)]
pub enum ContentForm {
    AsGiven,
    Text,
    /// A list like `[{type: "text", text: "Hi"}]`.
    Parts,
}

#[derive(Clone, Copy, PartialEq)]
pub enum CallForm {
    AsGiven,
    /// The arguments are an object.
    Objects,
    /// So they are here, and each call and tool is under the key `function`, as OpenAI has it.
    Nested,
    /// That, with the arguments as JSON text.
    Text,
}

impl ContentForm {
    pub const ALL: [ContentForm; 3] = [ContentForm::AsGiven, ContentForm::Text, ContentForm::Parts];
}

impl CallForm {
    pub const ALL: [CallForm; 4] = [CallForm::AsGiven, CallForm::Objects, CallForm::Nested, CallForm::Text];
}

pub fn json_text(value: &Json) -> Json {
    JsonStyle::default().dumps(&plain_value(value)).map_or_else(|_| value.clone(), Json::Text)
}

fn content_in(form: ContentForm, content: &Json) -> Option<Json> {
    let text_of = |part: &Json| if is_text_part(part) { part.get("text") } else { part }.text().map(String::from);
    match (form, content) {
        (ContentForm::AsGiven, _) | (ContentForm::Text, Json::Text(_)) => None,
        (ContentForm::Parts, Json::List(_)) if !is_data(content) => None,
        (ContentForm::Text, Json::Null) => Some("".into()),
        (ContentForm::Text, Json::List(parts)) if !is_data(content) => {
            parts.iter().map(text_of).collect::<Option<_>>().map(Json::Text)
        }
        (ContentForm::Text, data) => Some(json_text(data)),
        (ContentForm::Parts, Json::Null) => Some(Json::List(vec![])),
        (ContentForm::Parts, _) => {
            let text = content_in(ContentForm::Text, content).unwrap_or_else(|| content.clone());
            Some(Json::List(vec![Json::object([("type", "text".into()), ("text", text)])]))
        }
    }
}

/// Puts a tool or a call that is a bare `{name, ...}` under the key `function`.
pub fn nest(item: &mut Json) {
    if item.has("name") && !item.has("function") {
        let id = item.take("id");
        item.take("type");
        *item = Json::object([("type", "function".into()), ("function", std::mem::take(item))]);
        if !id.is_null() {
            item.set("id", id);
        }
    }
}

fn reshape_call(form: CallForm, call: &mut Json) {
    if matches!(form, CallForm::Nested | CallForm::Text) {
        nest(call);
    }
    let function = if call.has("function") { call.get_mut("function") } else { Some(call) };
    let Some(function) = function else { return };
    let arguments = match (form, function.get("arguments")) {
        (CallForm::AsGiven, _) | (CallForm::Text, Json::Text(_)) => return,
        (CallForm::Text, object) => json_text(object),
        (_, Json::Text(text)) if let Ok(object) = Json::parse(text.as_bytes()) => object,
        _ => return,
    };
    function.set("arguments", arguments);
}

impl Conversation {
    pub fn with_content(&self, form: ContentForm) -> Cow<'_, Conversation> {
        let mut own = Cow::Borrowed(self);
        for (number, message) in self.messages.iter().enumerate() {
            if let Some(content) = content_in(form, message.get("content")) {
                own.to_mut().messages[number].set("content", content);
            }
        }
        own
    }

    pub fn with_calls(&self, form: CallForm) -> Cow<'_, Conversation> {
        if form == CallForm::AsGiven {
            return Cow::Borrowed(self);
        }
        let mut own = self.clone();
        let calls = own.messages.iter_mut().filter_map(|message| message.get_mut("tool_calls"));
        calls.flat_map(Json::items_mut).for_each(|call| reshape_call(form, call));
        if form == CallForm::Nested {
            let tools = own.variables.iter_mut().filter(|(name, _)| name == "tools");
            tools.flat_map(|(_, tools)| tools.items_mut()).for_each(nest);
        }
        if own == *self { Cow::Borrowed(self) } else { Cow::Owned(own) }
    }
}
