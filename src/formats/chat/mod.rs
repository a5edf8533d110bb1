//! A chat through its model's template, as token ids with a mask of those that the model generates.
//!
//! The chat is rendered twice. The first rendering is its text. The second has marks around each speaker's words
//! (`marks.rs`), and shows where those are (`draft.rs`). The turns are found from there (`turns.rs`). No step knows of
//! any family of models.

mod align;
pub mod conversation;
mod draft;
mod forms;
mod jinja;
mod layouts;
mod marks;
mod message;
mod omissions;
mod parts;
mod python;
mod template;
mod tokens;
mod turns;
pub mod values;

use std::borrow::Cow;
use std::sync::Arc;

use jiff::civil::DateTime;

use self::conversation::{Answer, Conversation};
use self::draft::{Draft, Renderer};
pub use self::forms::ContentForm;
use self::marks::{Cuts, NOTHING, any_of};
pub use self::omissions::Omission;
pub use self::template::STAND_IN_DATE;
use self::template::{Template, plain_value};
pub use self::tokens::Tokens;
use self::turns::{Punctuation, Turns};
use super::tokenizer::json::Json;
use super::tokenizer::{Model, Tokenizer};
use crate::error::{Culprit, Error, Result, fault};
use crate::wording::excerpt;

/// Such as `<think>` or `[INST]`, which need not be special tokens.
const TAG: &str = r"<[^<>\s]{1,40}>|\[/?[A-Z_]{1,40}\]";

#[derive(Clone, PartialEq)]
pub struct ChatOptions {
    /// The source of a template, or the name of one of the model's.
    pub template: Option<String>,
    pub variables: Vec<(String, Json)>,
    pub date: Option<DateTime>,
    pub content: ContentForm,
    pub parses_specials: bool,
    pub add_generation_prompt: bool,
}

impl ChatOptions {
    /// None unless the `template` is a name.
    pub fn template_name(&self) -> Option<&str> {
        self.template.as_deref().filter(|text| text.chars().all(|own| own.is_alphanumeric() || "_-".contains(own)))
    }
}

pub struct Chat {
    tokenizer: Arc<Tokenizer>,
    pub options: ChatOptions,
    usual: Renderer,
    /// For chats with tools, if the model has a template for them.
    with_tools: Option<Renderer>,
    punctuation: Punctuation,
}

fn no_template(name: Option<&str>) -> Error {
    let error = match name {
        Some(name) => {
            fault!("this model has no chat template called `{name}`"; "check its `additional_chat_templates`")
        }
        None => fault!("this tokenizer has no chat template"; "name the folder of a chat model, or pass `template=`"),
    };
    error.blaming(Culprit::Script)
}

impl Chat {
    pub fn new(model: &Model, options: ChatOptions) -> Result<Chat> {
        let specials = || model.tokenizer.specials().iter().map(|token| &*token.text);
        let kept_as_text: Vec<_> = specials().filter(|_| !options.parses_specials).collect();
        let renderer = |source: String| -> Result<Renderer> {
            let tokens = model.named_tokens.iter().map(|token| (token.name.clone(), token.text.as_str().into()));
            let stated = options.variables.iter().map(|(name, value)| (name.clone(), plain_value(value)));
            Ok(Renderer {
                template: Template::new(&source, options.date).map_err(|error| error.blaming(Culprit::Script))?,
                cuts: Cuts::new(&source, &kept_as_text)?,
                variables: tokens.chain(stated).collect(),
            })
        };
        let usual = match (&options.template, options.template_name()) {
            (Some(source), None) => source.clone(),
            (_, name) => model.template(name.unwrap_or("default"))?.ok_or_else(|| no_template(name))?,
        };
        let with_tools = if options.template.is_none() { model.template("tool_use")? } else { None };
        Ok(Chat {
            tokenizer: model.tokenizer.clone(),
            usual: renderer(usual)?,
            with_tools: with_tools.map(renderer).transpose()?,
            punctuation: Punctuation {
                special: any_of(specials(), NOTHING)?,
                landmark: any_of(specials(), TAG)?,
                stops: model.stop_tokens()?,
            },
            options,
        })
    }

    /// Whether a template needs a date, and has been given none.
    pub fn uses_stand_in_date(&self) -> bool {
        self.with_tools.iter().chain([&self.usual]).any(|renderer| renderer.template.uses_stand_in_date)
    }

    /// The tokens of the chat in a `record`, and what the template has left out of it.
    pub fn encode(&self, record: Json, answer: Answer) -> Result<(Tokens, Vec<Omission>)> {
        let given = Conversation::of(record, answer, &self.usual.template)?;
        let renderer = self.with_tools.as_ref().filter(|_| given.has_tools()).unwrap_or(&self.usual);
        let given = given.with_content(self.options.content).unwrap_or(given);

        // Where a template fails on the chat or garbles it, the same chat in another form may suit it.
        let mut first_error = None;
        for conversation in std::iter::once(Cow::Borrowed(&given)).chain(given.other_forms().map(Cow::Owned)) {
            match self.draft(renderer, &conversation) {
                Ok(draft) => return self.finish(renderer, &draft),
                Err(error) if error.culprit == Culprit::Script => return Err(error),
                Err(error) => _ = first_error.get_or_insert(error),
            }
        }
        let error = first_error.expect("the chat has been tried as it is");
        let mut parts = given.messages.iter().flat_map(|message| message.get("content").items());
        Err(match parts.find_map(parts::medium_of) {
            Some(kind) => error.with_note(format!("it has a part of the type {}", excerpt(kind.as_bytes(), 40))),
            None => error,
        })
    }

    fn draft<'a>(&self, renderer: &'a Renderer, conversation: &'a Conversation) -> Result<Draft<'a>> {
        let draft = Draft::new(renderer, conversation, self.options.add_generation_prompt)?;
        if draft.prints_parts() {
            return Err(fault!(
                "the model's chat template takes only text, and this chat has parts of other kinds";
                "use the template of a model that takes them, or drop such chats"
            ));
        }
        if draft.mistakes_arguments() {
            return Err(fault!(
                "the model's chat template needs a call's `arguments` as an object, and these are no JSON for one";
                "mend them, or drop such chats with `ignore_errors`"
            ));
        }
        Ok(draft)
    }

    fn finish(&self, renderer: &Renderer, draft: &Draft) -> Result<(Tokens, Vec<Omission>)> {
        self.require_readable_content(renderer, draft)?;
        let turns = Turns::of(draft, &self.punctuation)?;
        let tokens = Tokens::of(draft, &turns, &self.tokenizer, &self.punctuation.special)?;
        Ok((tokens, draft.omissions(&turns)))
    }

    /// Some templates pass over content in a form that they don't know, and leave an empty turn.
    fn require_readable_content(&self, renderer: &Renderer, draft: &Draft) -> Result<()> {
        let silenced = draft.silenced();
        if silenced.is_empty() || self.options.content != ContentForm::AsGiven {
            return Ok(());
        }
        for (form, name) in [(ContentForm::Text, "text"), (ContentForm::Parts, "parts")] {
            let Some(other) = draft.conversation.with_content(form) else { continue };
            let Ok(other) = self.draft(renderer, &other) else { continue };
            let still = other.silenced();
            let is_mended = |message: &&usize| other.is_placed[**message] && still.binary_search(message).is_err();
            if let Some(message) = silenced.iter().find(is_mended) {
                let error = fault!(
                    "the model's chat template reads content only as {name}, and would leave out message {message}";
                    "pass `content=\"{name}\"`"
                );
                return Err(error.blaming(Culprit::Script));
            }
        }
        Ok(())
    }
}

#[cfg(all(test, feature = "tokenizers"))]
mod tests;
