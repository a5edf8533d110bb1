//! A `tokenizer.json`, on the `tokenizers` crate.

use std::sync::OnceLock;

use tokenizers::piece_normalizers::PrependScheme;
use tokenizers::pipeline::PieceNormalizer;
use tokenizers::{DecodeOptions, EncodeOptions, Override};

pub use super::offsets::Locator;
use super::{SpecialToken, Specials};
use crate::error::{Result, ensure, fault};
use crate::formats::guard::without_panic;
use crate::storage::paths::FilePath;
use crate::wording::{excerpt, printable};

pub struct Tokenizer {
    own: tokenizers::Tokenizer,
    specials: Vec<SpecialToken>,
    /// The special token that stands for text which the vocabulary lacks.
    unknown: Option<u32>,
    size: OnceLock<usize>,
}

/// The tokens that go around a text are left to [`Tokenizer::encode`].
fn options(parses_specials: bool) -> EncodeOptions {
    let mut options = EncodeOptions::default();
    options.add_special_tokens = false;
    options.encode_special_tokens = !parses_specials;
    // The file's own padding and truncation are left to the script.
    options.padding = Override::Off;
    options.truncation = Override::Off;
    options
}

fn caught<T>(work: impl FnOnce() -> tokenizers::Result<T>) -> Result<T, String> {
    let outcome = without_panic(work).unwrap_or_else(|| Err("the tokenizer's parts don't fit together".into()));
    outcome.map_err(|cause| printable(cause.to_string().as_bytes()))
}

/// Runs the library's `work` on `text`.
pub(super) fn guarded<T>(text: &str, work: impl FnOnce() -> tokenizers::Result<T>) -> Result<T> {
    caught(work).map_err(
        |cause| fault!("cannot tokenize {}: {cause}", excerpt(text.as_bytes(), 40); "check the tokenizer's file"),
    )
}

/// Lets the library `parse` the `definition` that came from `file`.
pub(super) fn load<T>(
    file: &FilePath,
    definition: &str,
    parse: impl FnOnce(&str) -> tokenizers::Result<T>,
) -> Result<T> {
    caught(|| parse(definition)).map_err(|cause| {
        fault!(
            "cannot use {file} as a tokenizer: {cause}";
            "pass the `tokenizer.json` of a Hugging Face model, not its `vocab.json` or `tokenizer_config.json`; \
             if this is one, call Python's tokenizer as a function"
        )
    })
}

impl Tokenizer {
    pub fn new(file: &FilePath, definition: &str) -> Result<Tokenizer> {
        let own = load(file, definition, tokenizers::from_str)?;
        let normalizes = !own.get_normalizers().is_empty();
        let added = own.get_added_vocabulary().get_added_tokens_decoder();
        let special = added.filter(|(_, token)| token.special).map(|(id, token)| SpecialToken {
            stands_alone: !(token.lstrip || token.single_word || token.normalized && normalizes),
            text: token.content,
            id,
        });
        let mut specials: Vec<_> = special.collect();
        specials.sort_unstable_by_key(|token| token.id);
        let mut tokenizer = Tokenizer { own, specials, unknown: None, size: OnceLock::new() };
        // A model's settings may name another token than its vocabulary uses, so it is asked for a Meroitic letter.
        let mut ids = Vec::new();
        if tokenizer.encode("\u{10980}", Specials { are_added: false, are_parsed: true }, &mut ids).is_ok() {
            tokenizer.unknown = ids.into_iter().map(|id| id as u32).find(|&id| tokenizer.special(id).is_some());
        }
        Ok(tokenizer)
    }

    /// Appends the ids of `text`.
    pub fn encode(&self, text: &str, specials: Specials, ids: &mut Vec<i64>) -> Result<()> {
        let mut tokens = Vec::with_capacity(text.len() / 3);
        guarded(text, || self.own.encode_into(text, &options(specials.are_parsed), &mut tokens))?;
        let around = specials.are_added.then(|| self.own.get_post_processor().single());
        ids.extend(around.iter().flat_map(|around| &around.prefix).map(|(token, _)| i64::from(token.id())));
        let start = ids.len();
        ids.extend(tokens.iter().map(|token| i64::from(token.id())));
        if !specials.are_parsed {
            self.spell_out_specials(ids, start);
        }
        ids.extend(around.iter().flat_map(|around| &around.suffix).map(|(token, _)| i64::from(token.id())));
        Ok(())
    }

    /// Appends the ids of `text` as they are after a special token, with all that it spells kept as text.
    pub fn encode_inner_text(&self, text: &str, ids: &mut Vec<i64>) -> Result<()> {
        const PLAIN: Specials = Specials { are_added: false, are_parsed: false };
        let spaces_the_start = matches!(
            self.own.get_piece_normalizer(),
            Some(PieceNormalizer::Metaspace(spaces)) if spaces.prepend() == PrependScheme::First
        );
        if spaces_the_start {
            // A line break takes the space that such a tokenizer puts before a whole text, and joins no token.
            let mut lead = Vec::new();
            let mut whole = Vec::new();
            self.encode("\n", PLAIN, &mut lead)?;
            self.encode(&format!("\n{text}"), PLAIN, &mut whole)?;
            if let Some(own) = whole.strip_prefix(&lead[..]) {
                ids.extend(own);
                return Ok(());
            }
        }
        self.encode(text, PLAIN, ids)
    }

    /// The ids, and which text each belongs to.
    pub fn encode_pair(&self, first: &str, second: &str, parses_specials: bool) -> Result<[Vec<i64>; 2]> {
        let layout = self.own.get_post_processor().pair();
        let texts = [(first, layout.a_type_id), (second, layout.b_type_id.unwrap_or(1))];
        let mut ids = Vec::new();
        let mut types = Vec::new();
        for (added, text) in [(&layout.prefix, Some(texts[0])), (&layout.infix, Some(texts[1])), (&layout.suffix, None)]
        {
            ids.extend(added.iter().map(|(token, _)| i64::from(token.id())));
            types.extend(added.iter().map(|&(_, type_id)| i64::from(type_id)));
            if let Some((text, type_id)) = text {
                self.encode(text, Specials { are_added: false, are_parsed: parses_specials }, &mut ids)?;
                types.resize(ids.len(), type_id.into());
            }
        }
        Ok([ids, types])
    }

    /// A vocabulary of SentencePiece's holds `</s>` as a piece too, and so finds it in plain text. This replaces each
    /// such token among the `ids` from `start` on.
    fn spell_out_specials(&self, ids: &mut Vec<i64>, start: usize) {
        let (Some(lowest), Some(highest)) = (self.specials.first(), self.specials.last()) else { return };
        let special_ids = i64::from(lowest.id)..=i64::from(highest.id);
        let is_special = |id: &i64| special_ids.contains(id) && self.letters_of_special(*id as u32).is_some();
        if matches!(self.own.get_model(), tokenizers::pipeline::Model::BPE(_)) || !ids[start..].iter().any(is_special) {
            return;
        }
        for id in ids.split_off(start) {
            match self.letters_of_special(id as u32) {
                Some(letters) => ids.extend(letters.map(i64::from)),
                None => ids.push(id),
            }
        }
    }

    /// The ids that spell a special token letter by letter. None for any other token, and for the unknown one.
    pub(super) fn letters_of_special(&self, id: u32) -> Option<impl Iterator<Item = u32>> {
        let token = self.special(id).filter(|_| Some(id) != self.unknown)?;
        Some(token.text.chars().filter_map(|letter| self.id_of(letter.encode_utf8(&mut [0; 4])).or(self.unknown)))
    }

    pub fn decode(&self, ids: &[i64], skip_special_tokens: bool) -> Result<String> {
        let checked = |&id: &i64| {
            let is_token = (0..self.size() as i64).contains(&id);
            ensure!(is_token, "{id} is no token's id"; "decode the ids, and not labels or padding");
            Ok(id as u32)
        };
        let ids = ids.iter().map(checked).collect::<Result<Vec<_>>>()?;
        let options = DecodeOptions::default().with_skip_special_tokens(skip_special_tokens);
        caught(|| self.own.decode(&ids, &options))
            .map_err(|_| fault!("cannot decode these ids"; "check the tokenizer's file"))
    }

    /// One more than its greatest id.
    pub fn size(&self) -> usize {
        *self.size.get_or_init(|| self.own.get_vocab(true).map(|(_, id)| id as usize + 1).max().unwrap_or(0))
    }

    pub fn id_of(&self, token: &str) -> Option<u32> {
        self.own.token_to_id(token)
    }

    pub fn token_of(&self, id: u32) -> Option<String> {
        self.own.id_to_token(id)
    }

    /// In the order of their ids.
    pub fn specials(&self) -> &[SpecialToken] {
        &self.specials
    }

    pub fn special(&self, id: u32) -> Option<&SpecialToken> {
        self.specials.binary_search_by_key(&id, |token| token.id).ok().map(|at| &self.specials[at])
    }
}
