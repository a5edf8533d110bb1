//! The forms that content and calls may have. Templates differ in which they take, and data sets in which they hold.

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
enum CallForm {
    /// The arguments are an object.
    Objects,
    /// So they are here, and each call and tool is under the key `function`, as OpenAI has it.
    Nested,
    /// That, with the arguments as JSON text.
    Text,
}

impl CallForm {
    const ALL: [CallForm; 3] = [CallForm::Objects, CallForm::Nested, CallForm::Text];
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

/// The part of a tool or a call that has its `name`, whether or not that is under the key `function`.
pub fn function_of(item: &mut Json) -> &mut Json {
    if item.has("function") { item.get_mut("function").expect("it has the key") } else { item }
}

fn reshape_call(form: CallForm, call: &mut Json) {
    if matches!(form, CallForm::Nested | CallForm::Text) {
        nest(call);
    }
    let function = function_of(call);
    let arguments = match (form, function.get("arguments")) {
        (CallForm::Text, Json::Text(_)) => return,
        (CallForm::Text, object) => json_text(object),
        (_, Json::Text(text)) if let Ok(object) = Json::parse(text.as_bytes()) => object,
        _ => return,
    };
    function.set("arguments", arguments);
}

impl Conversation {
    /// None if that would change nothing.
    pub fn with_content(&self, form: ContentForm) -> Option<Conversation> {
        let mut changed = None;
        for (number, message) in self.messages.iter().enumerate() {
            if let Some(content) = content_in(form, message.get("content")) {
                changed.get_or_insert_with(|| self.clone()).messages[number].set("content", content);
            }
        }
        changed
    }

    /// None if that would change nothing.
    fn with_calls(&self, form: CallForm) -> Option<Conversation> {
        let mut own = self.clone();
        let calls = own.messages.iter_mut().filter_map(|message| message.get_mut("tool_calls"));
        calls.flat_map(Json::items_mut).for_each(|call| reshape_call(form, call));
        if form == CallForm::Nested {
            let tools = own.variables.iter_mut().filter(|(name, _)| name == "tools");
            tools.flat_map(|(_, tools)| tools.items_mut()).for_each(nest);
        }
        Some(own).filter(|own| own != self)
    }

    /// It and then each other form of its calls, made only when they are asked for.
    fn in_every_call_form(self) -> impl Iterator<Item = Conversation> {
        let itself = std::iter::once(self.clone());
        itself.chain(CallForm::ALL.into_iter().filter_map(move |form| self.with_calls(form)))
    }

    /// The same chat in every other form, the nearest first.
    pub fn other_forms(&self) -> impl Iterator<Item = Conversation> {
        let of_calls = CallForm::ALL.into_iter().filter_map(|form| self.with_calls(form));
        let of_content = [ContentForm::Text, ContentForm::Parts].into_iter().filter_map(|form| self.with_content(form));
        of_calls.chain(of_content.flat_map(Conversation::in_every_call_form))
    }
}
