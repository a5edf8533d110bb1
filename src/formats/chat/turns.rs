//! Which stretches of a chat's text the model generates.
//!
//! The anchors show where each speaker's words are. Between two speakers lies a gap of the template's own text, and a
//! turn begins and ends inside such gaps. It begins where the template's prompt for an answer ends, and it ends with
//! the token on which the model stops. Both are asked of the template, by rendering the chat up to that point. The
//! answers are used again for later turns, so a long chat takes a few renderings too.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::draft::{Anchor, Draft};
use crate::error::{Error, Result, fault};

/// What a tokenizer says of the text between turns.
pub struct Punctuation {
    pub special: Regex,
    /// A special token, or anything else that looks like a tag.
    pub landmark: Regex,
    /// The tokens on which the model's files say that it stops.
    pub stops: Vec<String>,
}

pub struct Turn {
    pub range: Range<usize>,
    /// False if the template gives the model no token to stop on.
    pub stops: bool,
}

/// Where the first of the `tokens` in `text` ends.
fn end_of_first(tokens: &[String], text: &str) -> Option<usize> {
    tokens.iter().filter_map(|token| Some(text.find(token.as_str())? + token.len())).min()
}

fn cannot_tell(message: usize) -> Error {
    fault!(
        "cannot tell which part of its text the chat template has the model generate for message {message}";
        "pass a `template=` with `{{% generation %}}` around what the assistant says"
    )
}

impl Punctuation {
    /// The length of the start that two texts share, which ends inside no tag or word of `gap`.
    fn shared(&self, gap: &str, other: &str) -> usize {
        let equal = gap.floor_char_boundary(gap.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count());
        if equal == gap.len() {
            return equal;
        }
        let mut landmarks = self.landmark.find_iter(gap).take_while(|landmark| landmark.start() < equal);
        match landmarks.find(|landmark| landmark.end() > equal) {
            Some(cut) => cut.start(),
            None if gap[equal..].starts_with(char::is_alphanumeric) && equal < other.len() => {
                gap[..equal].trim_end_matches(char::is_alphanumeric).len()
            }
            None => equal,
        }
    }

    /// How much of a `gap` the model is given as its `prompt`. None if they have nothing in common.
    fn prompted(&self, gap: &str, prompt: &str) -> Option<usize> {
        static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\w+").expect("a valid pattern"));
        if gap.starts_with(prompt) {
            return Some(prompt.len());
        }
        let has_tags = self.landmark.is_match(prompt) && self.landmark.is_match(gap);
        let landmarks = if has_tags { &self.landmark } else { &*WORD };
        let end = self.matched(gap, prompt, landmarks);
        (!gap[..end].trim().is_empty() || gap.trim().is_empty() || !landmarks.is_match(prompt)).then_some(end)
    }

    /// How far into a `gap` the `prompt` can be followed.
    ///
    /// A prompt may hold what a finished turn lacks, such as an empty thought or a last instruction. A gap may hold a
    /// turn without words. So where the two part, they are matched again from each of the prompt's `landmarks`.
    fn matched(&self, gap: &str, prompt: &str, landmarks: &Regex) -> usize {
        // Any white space at the start may be the last speaker's own, and the prompt may be from another turn.
        let [gap_space, prompt_space] = [gap, prompt].map(|text| text.len() - text.trim_start().len());
        let (mut end, mut used) = match self.shared(&gap[gap_space..], &prompt[prompt_space..]) {
            0 => (self.shared(gap, prompt), 0),
            length => (gap_space + length, prompt_space + length),
        };
        for landmark in landmarks.find_iter(prompt) {
            let from = landmarks.find_iter(&gap[..end]).last().map_or(0, |last| last.start());
            let starts = gap[from..].match_indices(landmark.as_str()).map(|(start, _)| from + start);
            let matches = starts.map(|start| (start, self.shared(&gap[start..], &prompt[landmark.start()..])));
            let longest = matches.min_by_key(|&(_, length)| std::cmp::Reverse(length));
            if let Some((start, length)) = longest
                && start + length > end
                && landmark.start() + length > used
            {
                end = start + length;
                used = landmark.start() + length;
            }
        }
        end
    }
}

/// Where a turn ends in the gap after it, and whether a token stops it there.
type Ending = (usize, bool);

pub struct Turns<'a> {
    draft: &'a Draft<'a>,
    punctuation: &'a Punctuation,
    /// By the role that spoke last, the role of the message before the turn, and how far apart those are.
    prompts: HashMap<(&'a str, &'a str, usize), Option<String>>,
    usual_prompt: OnceCell<String>,
    /// By the gap after a turn.
    endings: HashMap<&'a str, Ending>,
    /// The special tokens that have ended earlier turns.
    closers: Vec<String>,
}

impl<'a> Turns<'a> {
    /// Those that are to be trained on, in the order of the text.
    pub fn of(draft: &'a Draft<'a>, punctuation: &'a Punctuation) -> Result<Vec<Turn>> {
        let mut own = Turns {
            draft,
            punctuation,
            prompts: HashMap::new(),
            usual_prompt: OnceCell::new(),
            endings: HashMap::new(),
            closers: vec![],
        };
        own.find().or_else(|error| own.in_generation_blocks().ok_or(error))
    }

    fn is_trained(&self, anchor: &Anchor) -> bool {
        anchor.speaker.is_assistant && self.draft.conversation.is_trained[anchor.speaker.message]
    }

    /// The template's text before the anchor at `position`, or at the end.
    fn gap_before(&self, position: usize) -> &'a str {
        let anchors = &self.draft.anchors;
        let start = position.checked_sub(1).map_or(0, |previous| anchors[previous].range.end);
        &self.draft.text()[start..anchors.get(position).map_or(self.draft.text().len(), |next| next.range.start)]
    }

    fn find(&mut self) -> Result<Vec<Turn>> {
        let anchors = &self.draft.anchors;
        let mut turns = Vec::<Turn>::new();
        let mut first = 0;
        for (last, anchor) in anchors.iter().enumerate() {
            let next = anchors.get(last + 1);
            let is_stopped = || end_of_first(&self.punctuation.stops, self.gap_before(last + 1)).is_some();
            if next.is_some_and(|next| next.speaker == anchor.speaker && !(self.is_trained(anchor) && is_stopped())) {
                continue;
            }
            if self.is_trained(anchor) {
                let message = anchor.speaker.message;
                let done = turns.last().map_or(0, |previous| previous.range.end);
                let start = self.start(first, done).ok_or_else(|| cannot_tell(message))?;
                let (length, stops) = self.ending(last).ok_or_else(|| cannot_tell(message))?;
                let goes_on = next.is_some_and(|next| next.speaker.is_assistant);
                turns.push(Turn { range: start..anchor.range.end + length, stops: stops || goes_on });
            }
            first = last + 1;
        }
        Ok(turns)
    }

    /// Where the turn begins whose first anchor is at `position`. The text up to `done` belongs to earlier turns.
    fn start(&mut self, position: usize, done: usize) -> Option<usize> {
        let punctuation = self.punctuation;
        let words = self.draft.anchors[position].range.start;
        let gap = self.gap_before(position);
        let follows_itself = position > 0 && self.draft.anchors[position - 1].speaker.is_assistant;
        let mut prompted = self.prompt(position).and_then(|prompt| punctuation.prompted(gap, prompt));
        // A template may have no prompt for this place, and still put the usual heading there.
        if follows_itself || !self.draft.template().can_prompt {
            prompted = prompted.max(punctuation.prompted(gap, self.usual_prompt()));
        }
        let unprompted = if position == 0 { Some(gap.len()) } else { follows_itself.then_some(0) };
        let start = (words - gap.len() + prompted.or(unprompted)?).max(done);
        // A stop before the first words would be the end of somebody else's turn.
        end_of_first(&punctuation.stops, &self.draft.text()[start..words]).is_none().then_some(start)
    }

    /// What the model is given between the last words and the turn whose first anchor is at `position`.
    fn prompt(&mut self, position: usize) -> Option<&str> {
        let draft = self.draft;
        let speaker = draft.anchors[position].speaker;
        let previous = position.checked_sub(1).map(|previous| &draft.anchors[previous]);
        let Some(previous) = previous.filter(|previous| previous.speaker != speaker) else {
            return Some(self.usual_prompt());
        };
        // A template may put a call's result before the rest of the message that made the call.
        let count = speaker.message.max(previous.speaker.message + 1);
        let key = (draft.role(previous.speaker.message), draft.role(count - 1), count - previous.speaker.message);
        let prompt = || draft.text_after(previous, count, true).or_else(|| draft.usual_prompt());
        self.prompts.entry(key).or_insert_with(prompt).as_deref()
    }

    fn usual_prompt(&self) -> &str {
        self.usual_prompt.get_or_init(|| self.draft.usual_prompt().unwrap_or_default())
    }

    /// That of the turn whose last anchor is at `position`.
    fn ending(&mut self, position: usize) -> Option<Ending> {
        let gap = self.gap_before(position + 1);
        // The gap holds more than the end of this turn if it hides a message, whose words the template has left out.
        let hides_message = self.draft.is_placed.get(self.draft.anchors[position].speaker.message + 1) == Some(&false);
        let first_special = self.punctuation.special.find(gap).map_or(0, |special| special.end());
        if let Some(end) = self.known_stop(if hides_message { &gap[..first_special] } else { gap }) {
            return Some((end, true));
        }
        if !self.endings.contains_key(gap) {
            let ending = self.ending_by_template(position, gap)?;
            self.endings.insert(gap, ending);
        }
        self.endings.get(gap).copied()
    }

    fn known_stop(&self, text: &str) -> Option<usize> {
        end_of_first(&self.punctuation.stops, text).or_else(|| end_of_first(&self.closers, text))
    }

    /// The turn's own part of the `gap` is what the template gives too if the chat ends with that turn.
    fn ending_by_template(&mut self, position: usize, gap: &str) -> Option<Ending> {
        let draft = self.draft;
        let special = &self.punctuation.special;
        let anchor = &draft.anchors[position];
        let closing = draft.text_after(anchor, anchor.speaker.message + 1, false);
        let prompt = self.usual_prompt().to_owned();
        let users_closer = special.find(&prompt);

        // Some templates end every chat with the heading of an answer, whether it is asked for or not.
        let heading = users_closer.map(|closer| &prompt[closer.end()..]).filter(|heading| !heading.trim().is_empty());
        let own = closing.as_deref().unwrap_or_default();
        let own = heading.and_then(|heading| own.strip_suffix(heading)).unwrap_or(own);
        let shared = gap[..self.punctuation.shared(gap, own)].trim_end();

        let is_answer_next = draft.anchors.get(position + 1).is_some_and(|next| next.speaker.is_assistant);
        let last = special.find_iter(shared).last().filter(|last| last.end() == shared.len());
        // If the two part before the turn has ended, what lies between there and the next token is still the turn's.
        let is_unfinished = last.is_none() && !own[shared.len()..].trim().is_empty();
        let follows_at_once = |next: &regex::Match| gap[shared.len()..next.start()].trim().is_empty();
        let next = special.find_at(gap, shared.len()).filter(|next| is_unfinished || follows_at_once(next));
        if let Some(end) = self.known_stop(&gap[..next.map_or(shared.len(), |next| next.end())]) {
            return Some((end, true));
        }
        // The next token ends the turn if nothing has so far. That is so where a chat's last turn has a token of its
        // own, and where turns have no end but the beginning of the next one.
        let closes_users_turns = |token: &str| users_closer.is_some_and(|closer| closer.as_str() == token);
        let closer = match next {
            Some(next) if closes_users_turns(next.as_str()) && !shared.contains(next.as_str()) => Some(next),
            Some(next) if last.is_none() && !is_answer_next => Some(next),
            _ => last,
        };
        self.closers.extend(closer.map(|closer| closer.as_str().to_owned()));
        let unstopped = closing.is_some().then_some((shared.len(), false));
        closer.map(|closer| (closer.end(), true)).or(unstopped)
    }

    /// The turns as the template's own `generation` blocks give them, unless a block holds another speaker's words.
    fn in_generation_blocks(&self) -> Option<Vec<Turn>> {
        let anchors = &self.draft.anchors;
        let mut turns = Vec::new();
        for block in &self.draft.rendering.generation_blocks {
            let first = anchors.partition_point(|anchor| anchor.range.end < block.start);
            let within = anchors[first..].iter().take_while(|anchor| anchor.range.start <= block.end);
            let within: Vec<_> =
                within.filter(|anchor| anchor.range.start >= block.start && anchor.range.end <= block.end).collect();
            if within.iter().any(|anchor| !anchor.speaker.is_assistant) {
                return None;
            }
            if within.first().is_some_and(|anchor| self.is_trained(anchor)) {
                turns.push(Turn { range: block.clone(), stops: true });
            }
        }
        Some(turns).filter(|turns| !turns.is_empty())
    }
}
