//! What a template has left out of a chat, or has garbled.

use super::draft::Draft;
use super::marks::{Kind, Passage};
use super::message::is_assistants;
use super::parts::is_data;
use super::turns::Turn;

/// What one message has lost.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Omission {
    Reasoning,
    Text,
    Call,
    /// Its turn has no token on which the model could learn to stop.
    Stop,
    /// The words of a message that isn't trained on, but which the answers may rest on.
    Context,
    /// The descriptions of the tools, which count as one message.
    Tools,
}

impl Passage<'_> {
    fn is_text(&self) -> bool {
        matches!(self.kind, Kind::Text | Kind::TextOfPart)
    }

    fn call(&self) -> Option<usize> {
        if let Kind::Call(number) | Kind::Arguments(number) = self.kind { Some(number) } else { None }
    }
}

/// A passage, and whether the template shows it whole.
type Shown<'a> = (&'a Passage<'a>, bool);

impl Draft<'_> {
    fn passages_by_message(&self) -> Vec<Vec<Shown<'_>>> {
        let mut is_shown = vec![false; self.passages.len()];
        self.rendering.occurrences.iter().for_each(|found| is_shown[found.passage] |= found.is_whole);
        let mut messages = vec![Vec::new(); self.conversation.messages.len()];
        for (passage, is_shown) in self.passages.iter().zip(is_shown) {
            if let Some(speaker) = passage.speaker {
                messages[speaker.message].push((passage, is_shown));
            }
        }
        messages
    }

    /// Each kind that a message has lost, once for every such message.
    pub fn omissions(&self, turns: &[Turn]) -> Vec<Omission> {
        let mut omissions = Vec::new();
        for (message, passages) in self.passages_by_message().iter().enumerate() {
            let lacks_text = passages.iter().any(|(passage, is_shown)| passage.is_text() && !is_shown);
            if !self.conversation.is_trained[message] {
                let is_answer = is_assistants(&self.conversation.messages[message]);
                omissions.extend((lacks_text && !is_answer).then_some(Omission::Context));
                continue;
            }
            // Reasoning has several names, of which a template reads one. A call may be shown without its name.
            let lacks_reasoning = lacks_all(passages, |passage| passage.kind == Kind::Reasoning);
            let calls = passages.iter().filter_map(|(passage, _)| passage.call()).max().map_or(0, |last| last + 1);
            let lacks_call = (0..calls).any(|number| lacks_all(passages, |passage| passage.call() == Some(number)));
            omissions.extend(lacks_reasoning.then_some(Omission::Reasoning));
            omissions.extend(lacks_text.then_some(Omission::Text));
            omissions.extend(lacks_call.then_some(Omission::Call));
        }
        let lacks_tools = self.conversation.has_tools() && !self.template().source.contains("tools");
        omissions.extend(lacks_tools.then_some(Omission::Tools));
        omissions.extend(turns.iter().filter(|turn| !turn.stops).map(|_| Omission::Stop));
        omissions
    }

    /// The messages that have text or data, of which the template shows none.
    pub fn silenced(&self) -> Vec<usize> {
        let passages = self.passages_by_message();
        let messages = &self.conversation.messages;
        // Numbers carry no marks, so data may be shown and not be placed. An answer must be placed to be trained on.
        let is_unplaced = |number: usize| !self.is_placed[number] && is_data(messages[number].get("content"));
        let shows_data = std::cell::LazyCell::new(|| self.depends_on_content(is_unplaced));
        let is_silenced = |&number: &usize| {
            lacks_all(&passages[number], |passage| passage.is_text())
                || is_unplaced(number) && (self.conversation.is_trained[number] || !*shows_data)
        };
        (0..messages.len()).filter(is_silenced).collect()
    }

    /// The template's text before each occurrence of a passage that `is_wanted`, back to the passage before it.
    fn leads(&self, is_wanted: impl Fn(&Passage) -> bool) -> impl Iterator<Item = (&Passage<'_>, &str)> {
        let occurrences = &self.rendering.occurrences;
        let ends = std::iter::once(0).chain(occurrences.iter().map(|found| found.range.end));
        let leads = occurrences.iter().zip(ends);
        let leads = leads.map(|(found, start)| (&self.passages[found.passage], &self.text()[start..found.range.start]));
        leads.filter(move |(passage, _)| is_wanted(passage))
    }

    /// Whether the template has printed a list of parts as data. Only a tool's result may be JSON.
    pub fn prints_parts(&self) -> bool {
        self.leads(|passage| passage.kind == Kind::TextOfPart).any(|(passage, lead)| {
            let is_tools = passage.speaker.is_some_and(|speaker| self.role(speaker.message) == "tool");
            let ends_in = |key: &str| lead.rfind(key).is_some_and(|at| lead.len() - at < key.len() + 16);
            ends_in("'text': ") || !is_tools && ends_in("\"text\": \"")
        })
    }

    /// Whether it has taken arguments that are JSON text for a string: it quotes them, wraps them or leaves them out.
    pub fn mistakes_arguments(&self) -> bool {
        let is_arguments = |passage: &Passage| matches!(passage.kind, Kind::Arguments(_));
        let is_wrapped =
            |(passage, lead): (&Passage, &str)| passage.text.starts_with('{') && lead.ends_with(['"', '\'', '{']);
        self.passages.iter().any(is_arguments)
            && (self.leads(is_arguments).any(is_wrapped)
                || self.passages_by_message().iter().any(|passages| {
                    lacks_all(passages, is_arguments) && !lacks_all(passages, |passage| passage.call().is_some())
                }))
    }
}

/// Whether there are passages that `are_wanted`, and none of them is shown.
fn lacks_all(passages: &[Shown], are_wanted: impl Fn(&Passage) -> bool) -> bool {
    let mut wanted = passages.iter().filter(|(passage, _)| are_wanted(passage)).peekable();
    wanted.peek().is_some() && wanted.all(|(_, is_shown)| !is_shown)
}
