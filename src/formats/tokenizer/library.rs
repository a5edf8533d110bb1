//! A `tokenizer.json`, on the `tokenizers` crate.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::OnceLock;

use tokenizers::{DecodeOptions, EncodeOptions, Override};

use crate::error::{Result, bail, ensure, fault};
use crate::formats::guard::without_panic;
use crate::storage::input::read_whole;
use crate::storage::paths::FilePath;
use crate::wording::{excerpt, printable};

/// What becomes of special tokens.
#[derive(Clone, Copy, PartialEq)]
pub enum Specials {
    /// Those that the text spells, and those that the tokenizer puts around it.
    Added,
    Spelt,
    /// What spells one stays text.
    None,
}

pub struct Tokenizer {
    own: tokenizers::Tokenizer,
    specials: OnceLock<Vec<(String, u32)>>,
    spellings: OnceLock<Vec<Box<[u8]>>>,
}

fn options(specials: Specials) -> EncodeOptions {
    let mut options = EncodeOptions::default();
    (options.add_special_tokens, options.encode_special_tokens) =
        (specials == Specials::Added, specials == Specials::None);
    // The file's own padding and truncation are left to the script.
    (options.padding, options.truncation) = (Override::Off, Override::Off);
    options
}

fn guarded<T>(text: &str, work: impl FnOnce() -> tokenizers::Result<T>) -> Result<T> {
    without_panic(work).unwrap_or_else(|| Err("the tokenizer's parts don't fit together".into())).map_err(|cause| {
        fault!("cannot tokenize {}: {}", excerpt(text.as_bytes(), 40), printable(cause.to_string().as_bytes()); "check the tokenizer's file")
    })
}

/// The byte that a character of a byte-level vocabulary stands for.
fn byte_of(letter: char) -> Option<u8> {
    let is_itself = |byte: &u8| matches!(byte, b'!'..=b'~' | 0xa1..=0xac | 0xae..);
    u8::try_from(letter).ok().or_else(|| (0..=u8::MAX).filter(|byte| !is_itself(byte)).nth(letter as usize - 256))
}

impl Tokenizer {
    pub fn read(file: &FilePath) -> Result<Tokenizer> {
        let bytes = read_whole(file)?;
        let parse = || -> tokenizers::Result<_> {
            tokenizers::from_str(str::from_utf8(&bytes)?.trim_start_matches('\u{feff}'))
        };
        match without_panic(parse).unwrap_or_else(|| Err("its parts don't fit together".into())) {
            Ok(own) => Ok(Tokenizer { own, specials: OnceLock::new(), spellings: OnceLock::new() }),
            Err(cause) => bail!(
                "cannot use {file} as a tokenizer: {}", printable(cause.to_string().as_bytes());
                "pass the `tokenizer.json` of a Hugging Face model, not its `vocab.json` or `tokenizer_config.json`; \
                 if this is one, call Python's tokenizer as a function"
            ),
        }
    }

    /// Appends the ids of `text`.
    pub fn encode(&self, text: &str, specials: Specials, ids: &mut Vec<i64>) -> Result<()> {
        let mut tokens = Vec::with_capacity(text.len() / 3);
        guarded(text, || self.own.encode_into(text, &options(specials), &mut tokens))?;
        ids.extend(tokens.iter().map(|token| i64::from(token.id())));
        Ok(())
    }

    /// The ids, and which text each belongs to.
    pub fn encode_pair(&self, first: &str, second: &str) -> Result<[Vec<i64>; 2]> {
        let encodings = guarded(first, || self.own.encode((first, second), &options(Specials::Added)).wait())?;
        let ids: Vec<_> = encodings[0].ids().iter().map(|&id| id.into()).collect();
        let types =
            encodings[0].type_ids().map_or(vec![0; ids.len()], |types| types.iter().map(|&own| own.into()).collect());
        Ok([ids, types])
    }

    pub fn decode(&self, ids: &[i64], skip_special_tokens: bool) -> Result<String> {
        let checked = |&id: &i64| {
            ensure!((0..self.size() as i64).contains(&id), "{id} is no token's id"; "decode the ids, and not labels or padding");
            Ok(id as u32)
        };
        let (ids, mut options) = (ids.iter().map(checked).collect::<Result<Vec<_>>>()?, DecodeOptions::default());
        options.skip_special_tokens = skip_special_tokens;
        let text = without_panic(|| self.own.decode(&ids, &options).ok()).flatten();
        text.ok_or_else(|| fault!("cannot decode these ids"; "check the tokenizer's file"))
    }

    /// One more than its greatest id.
    pub fn size(&self) -> usize {
        self.spellings().len()
    }

    pub fn id_of(&self, token: &str) -> Option<u32> {
        self.own.token_to_id(token)
    }

    /// By id.
    pub fn specials(&self) -> &[(String, u32)] {
        self.specials.get_or_init(|| {
            let added = self.own.get_added_vocabulary().get_added_tokens_decoder();
            let mut specials: Vec<_> =
                added.filter(|(_, token)| token.special).map(|(id, token)| (token.content, id)).collect();
            specials.sort_unstable_by_key(|&(_, id)| id);
            specials
        })
    }

    /// For each id, the normalised text that it stands for, without the marks of where words begin and end.
    pub fn spellings(&self) -> &[Box<[u8]>] {
        self.spellings.get_or_init(|| {
            let has = |token| self.id_of(token).is_some();
            let (is_byte_level, has_pieces, has_ends) =
                (has("Ġ") && has("Ċ") && has("Ā"), has("##s") || has("##e"), has("a</w>"));
            let added: HashSet<u32> =
                self.own.get_added_vocabulary().get_added_tokens_decoder().map(|(id, _)| id).collect();
            let mut spellings = Vec::new();
            for (token, id) in self.own.get_vocab(true) {
                let byte =
                    token.strip_prefix("<0x").and_then(|rest| u8::from_str_radix(rest.strip_suffix('>')?, 16).ok());
                let bare = token
                    .strip_prefix("##")
                    .filter(|rest| has_pieces && !is_byte_level && !rest.is_empty())
                    .unwrap_or(&token);
                let bare = bare.strip_suffix("</w>").filter(|_| has_ends).unwrap_or(bare);
                let spelling: Vec<u8> = match added.contains(&id) {
                    true => token.as_bytes().into(),
                    false if is_byte_level => bare.chars().filter_map(byte_of).collect(),
                    false => byte.map_or_else(|| bare.replace('▁', " ").into(), |byte| vec![byte]),
                };
                spellings.resize(spellings.len().max(id as usize + 1), Box::default());
                spellings[id as usize] = spelling.into();
            }
            spellings
        })
    }

    pub fn normalized<'a>(&self, text: &'a str) -> Cow<'a, str> {
        tokenizers::pipeline::normalize_all(self.own.get_normalizers(), text).unwrap_or(text.into())
    }
}
