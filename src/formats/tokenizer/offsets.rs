//! Where each token lies in its text, by the version of the `tokenizers` crate that Python's package is built on.

use std::borrow::Cow;
use std::sync::Arc;

use tokenizers_with_offsets::{EncodeInput, InputSequence};

use super::library::{guarded, load};
use super::{Located, LocatedToken, Model, Text, Tokenizer, Unit};
use crate::error::Result;

pub struct Locator {
    own: tokenizers_with_offsets::Tokenizer,
    tokenizer: Arc<Tokenizer>,
    parses_specials: bool,
    /// Whether a word's first token holds the space before it, as in a vocabulary of bytes.
    words_hold_spaces: bool,
}

impl Locator {
    pub fn read(model: &Model, parses_specials: bool) -> Result<Locator> {
        let own = load(&model.files.tokenizer, &model.definition()?, |definition| {
            let mut own: tokenizers_with_offsets::Tokenizer = definition.parse()?;
            own.with_padding(None).with_truncation(None)?;
            own.set_encode_special_tokens(!parses_specials);
            Ok(own)
        })?;
        let tokenizer = model.tokenizer.clone();
        let words_hold_spaces = ["Ġ", "Ċ", "Ā"].iter().all(|byte| tokenizer.id_of(byte).is_some());
        Ok(Locator { own, tokenizer, parses_specials, words_hold_spaces })
    }

    /// With a `question`, the two are a pair in which it comes first.
    pub fn locate(&self, question: Option<&str>, text: &Text, adds_specials: bool, unit: Unit) -> Result<Located> {
        let (sequence, shown): (InputSequence, &str) = match text {
            Text::Whole(text) => ((*text).into(), text),
            Text::Words(words) => {
                let spaced: Vec<_> = words.iter().map(|word| self.spaced(word)).collect();
                (spaced.into(), words.first().unwrap_or(&""))
            }
        };
        let input = match question {
            Some(question) => EncodeInput::Dual(question.into(), sequence),
            None => EncodeInput::Single(sequence),
        };
        let encoding = guarded(shown, || match unit {
            Unit::Bytes => self.own.encode(input, adds_specials),
            Unit::Characters => self.own.encode_char_offsets(input, adds_specials),
        })?;
        let sequence_of_text = usize::from(question.is_some());
        let mut tokens = Vec::with_capacity(encoding.len());
        for (at, sequence) in encoding.get_sequence_ids().into_iter().enumerate() {
            let word = encoding.get_word_ids()[at];
            let (start, end) = encoding.get_offsets()[at];
            let place = word.filter(|_| sequence == Some(sequence_of_text)).map(|word| {
                let added = usize::from(matches!(text, Text::Words(words) if self.needs_space(words[word as usize])));
                (word, start.saturating_sub(added)..end.saturating_sub(added))
            });
            let token = LocatedToken { id: encoding.get_ids()[at], type_id: encoding.get_type_ids()[at], place };
            match self.tokenizer.letters_of_special(token.id).filter(|_| word.is_some() && !self.parses_specials) {
                Some(letters) => tokens.extend(letters.map(|id| LocatedToken { id, ..token.clone() })),
                None => tokens.push(token),
            }
        }
        Ok(Located(tokens))
    }

    /// Without its space, a word would get the tokens of the middle of a word.
    fn needs_space(&self, word: &str) -> bool {
        self.words_hold_spaces && !word.is_empty() && !word.starts_with(' ')
    }

    fn spaced<'a>(&self, word: &'a str) -> Cow<'a, str> {
        if self.needs_space(word) { format!(" {word}").into() } else { word.into() }
    }
}
