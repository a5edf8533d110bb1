//! One chat through one template: its text, and where each speaker's words are in it.

use std::ops::Range;

use minijinja::Value;

use super::conversation::Conversation;
use super::marks::{Cuts, Kind, Marker, Occurrence, Passage, Rendering, Speaker};
use super::message;
use super::template::{MARKS_GENERATION, Template, plain_value};
use crate::error::{Result, fault};

/// A template, with all that is the same for every chat.
pub struct Renderer {
    pub template: Template,
    pub cuts: Cuts,
    /// The model's special tokens by name, and the script's variables.
    pub variables: Vec<(String, Value)>,
}

impl Renderer {
    /// A chat's `own` variables count before the script's.
    fn render(&self, messages: &[Value], own: &[(&str, Value)], add_generation_prompt: bool) -> Result<String> {
        let absent = [("tools", ().into()), ("documents", ().into())];
        let shared = self.variables.iter().map(|(name, value)| (&**name, value.clone()));
        let chat =
            [("messages", messages.iter().cloned().collect()), ("add_generation_prompt", add_generation_prompt.into())];
        self.template.render(Value::from_pairs(absent.into_iter().chain(shared).chain(own.iter().cloned()).chain(chat)))
    }
}

/// Words in a rendering whose speaker is known.
#[derive(Clone)]
pub struct Anchor {
    pub passage: usize,
    pub speaker: Speaker,
    pub range: Range<usize>,
}

pub struct Draft<'a> {
    renderer: &'a Renderer,
    pub conversation: &'a Conversation,
    /// These two have marks in them.
    messages: Vec<Value>,
    variables: Vec<(&'a str, Value)>,
    pub passages: Vec<Passage<'a>>,
    /// Its text is the template's for the chat as it is, without marks.
    pub rendering: Rendering,
    pub anchors: Vec<Anchor>,
    /// For each message, whether it has an anchor.
    pub is_placed: Vec<bool>,
}

impl<'a> Draft<'a> {
    pub fn new(
        renderer: &'a Renderer,
        conversation: &'a Conversation,
        add_generation_prompt: bool,
    ) -> Result<Draft<'a>> {
        let named = || conversation.variables.iter().map(|(name, value)| (&**name, value));
        let plain_variables: Vec<_> = named().map(|(name, value)| (name, plain_value(value))).collect();
        let plain_messages: Vec<_> = conversation.messages.iter().map(plain_value).collect();
        let text = renderer.render(&plain_messages, &plain_variables, add_generation_prompt)?;

        let mut marker = Marker::new(&renderer.cuts);
        let mut variables: Vec<_> = named().map(|(name, value)| (name, marker.unspoken(value, None))).collect();
        variables.push((MARKS_GENERATION, true.into()));
        let numbered = || conversation.messages.iter().enumerate();
        let mut messages: Vec<_> = numbered().map(|(number, message)| marker.message(message, number, false)).collect();
        let render = |messages: &[Value], marker: &Marker| -> Result<Rendering> {
            let marked = renderer.render(messages, &variables, add_generation_prompt)?;
            Ok(Rendering::read(&marked, marker.passages.len()))
        };
        let mut rendering = render(&messages, &marker).map_err(|_| {
            fault!(
                "cannot tell where the chat template puts each message: it fails once their words are marked";
                "pass a `template=` that doesn't test the length or the exact words of a message"
            )
        })?;

        // A message with no words still has a turn, and an empty passage shows where.
        let is_placed = placed(&anchors(&rendering, &marker.passages), messages.len());
        if is_placed.contains(&false) {
            let mut filled = messages.clone();
            for (number, message) in numbered().filter(|&(number, _)| !is_placed[number]) {
                filled[number] = marker.message(message, number, true);
            }
            if let Ok(second) = render(&filled, &marker) {
                rendering = second;
                messages = filled;
            }
        }
        let rendering = rendering.carried_to(text);
        let anchors = anchors(&rendering, &marker.passages);
        let is_placed = placed(&anchors, messages.len());
        let passages = marker.passages;
        Ok(Draft { renderer, conversation, messages, variables, passages, rendering, anchors, is_placed })
    }

    pub fn text(&self) -> &str {
        &self.rendering.text
    }

    pub fn role(&self, message: usize) -> &str {
        self.conversation.messages[message].get("role").text().unwrap_or_default()
    }

    /// What follows an `anchor` up to the next words, if the chat ended after its first `count` messages.
    pub fn text_after(&self, anchor: &Anchor, count: usize, add_generation_prompt: bool) -> Option<String> {
        let marked = self.renderer.render(&self.messages[..count], &self.variables, add_generation_prompt).ok()?;
        let rendering = Rendering::read(&marked, self.passages.len());
        let anchors = anchors(&rendering, &self.passages);
        let position = anchors.iter().rposition(|other| other.passage == anchor.passage)?;
        let end = anchors.get(position + 1).map_or(rendering.text.len(), |next| next.range.start);
        Some(rendering.text[anchors[position].range.end..end].to_owned())
    }

    pub fn template(&self) -> &Template {
        &self.renderer.template
    }

    /// Whether the text would change if the messages that are `chosen` had empty content.
    pub fn depends_on_content(&self, chosen: impl Fn(usize) -> bool) -> bool {
        let mut emptied = self.messages.clone();
        for (number, message) in self.conversation.messages.iter().enumerate().filter(|&(number, _)| chosen(number)) {
            let mut message = message.clone();
            message.set("content", "".into());
            emptied[number] = plain_value(&message);
        }
        let [given, emptied] =
            [&self.messages, &emptied].map(|own| self.renderer.render(own, &self.variables, false).ok());
        given != emptied
    }

    /// What follows a user's words when the model is prompted to answer them. If the template has no such prompt, it is
    /// what comes before the words of a plain answer.
    pub fn usual_prompt(&self) -> Option<String> {
        let named = |usual: &'static str| {
            let mut roles = (0..self.messages.len()).map(|number| self.role(number));
            roles.find(|role| message::usual_role(role) == Some(usual)).unwrap_or(usual)
        };
        let chat = [message::plain(named("user"), "Hi"), message::plain(named("assistant"), "Hello")];
        let chat = &chat[..if self.template().can_prompt { 1 } else { 2 }];
        let mut marker = Marker::new(&self.renderer.cuts);
        let messages: Vec<_> = chat.iter().zip(0..).map(|(own, number)| marker.message(own, number, false)).collect();
        let marked = self.renderer.render(&messages, &self.variables, true).ok()?;
        let Rendering { text, occurrences, .. } = Rendering::read(&marked, marker.passages.len());
        let question = occurrences.iter().rposition(|found| found.passage == 0)?;
        let rest = &text[occurrences[question].range.end..];
        Some(match occurrences.get(question + 1) {
            // A space before the answer is part of its first token.
            Some(answer) => text[occurrences[question].range.end..answer.range.start].trim_end_matches(' ').to_owned(),
            None => rest.to_owned(),
        })
    }
}

/// A template may repeat the assistant's words elsewhere, as it does a call's name in the heading of its result. So
/// only their first occurrence counts.
fn anchors(rendering: &Rendering, passages: &[Passage]) -> Vec<Anchor> {
    let mut is_seen = vec![false; passages.len()];
    let anchor = |found: &Occurrence| {
        let passage = &passages[found.passage];
        let speaker = passage.speaker.filter(|_| found.is_whole || passage.kind != Kind::Special)?;
        let is_repeat = std::mem::replace(&mut is_seen[found.passage], true) && speaker.is_assistant;
        (!is_repeat).then(|| Anchor { passage: found.passage, speaker, range: found.range.clone() })
    };
    rendering.occurrences.iter().filter_map(anchor).collect()
}

fn placed(anchors: &[Anchor], messages: usize) -> Vec<bool> {
    let mut is_placed = vec![false; messages];
    anchors.iter().for_each(|anchor| is_placed[anchor.speaker.message] = true);
    is_placed
}
