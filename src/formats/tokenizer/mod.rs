//! A Hugging Face `tokenizer.json`, on the `tokenizers` crate.

use tokenizers::{EncodeOptions, Override};

use super::guard::without_panic;
use crate::error::{Result, bail, fault};
use crate::limits::{check_record_bytes, max_record_bytes};
use crate::storage::input::Input;
use crate::storage::paths::FilePath;
use crate::tensor::{Dense, Ragged, Strings};
use crate::wording::{excerpt, printable};

pub struct Tokenizer(tokenizers::Tokenizer);

impl Tokenizer {
    pub fn read(file: &FilePath) -> Result<Tokenizer> {
        let mut bytes = Vec::new();
        Input::sample(file)?.read_into(&mut bytes, max_record_bytes().saturating_add(1) as usize)?;
        check_record_bytes(file, bytes.len() as u64)?;
        let parse = || -> Result<_, Box<dyn std::error::Error + Send + Sync>> {
            let json = str::from_utf8(&bytes)?.trim_start_matches('\u{feff}');
            tokenizers::from_str(json)
        };
        match without_panic(parse).unwrap_or_else(|| Err("its parts don't fit together".into())) {
            Ok(tokenizer) => Ok(Tokenizer(tokenizer)),
            Err(cause) => bail!(
                "cannot use {file} as a tokenizer: {}", printable(cause.to_string().as_bytes());
                "pass the `tokenizer.json` of a Hugging Face model, not its `vocab.json` or `tokenizer_config.json`; \
                 if this is one, call Python's tokenizer as a function"
            ),
        }
    }

    /// A row of int64 ids for each text. The file's own padding and truncation are left to the script.
    pub fn encode(&self, texts: Strings, add_special_tokens: bool) -> Result<Ragged> {
        let mut options = EncodeOptions::default();
        options.add_special_tokens = add_special_tokens;
        options.padding = Override::Off;
        options.truncation = Override::Off;
        let (mut tokens, mut ids) = (Vec::new(), Vec::with_capacity(texts.joined().len() / 3));
        let encode_one = |bytes| {
            let Ok(text) = str::from_utf8(bytes) else {
                bail!("cannot tokenize {}, which is not UTF-8", excerpt(bytes, 40); "mend it with `strings.unicode_decode` and then `strings.unicode_encode`")
            };
            tokens.clear();
            let outcome = without_panic(|| self.0.encode_into(text, &options, &mut tokens));
            outcome.unwrap_or_else(|| Err("the tokenizer's parts don't fit together".into())).map_err(|cause| {
                fault!("cannot tokenize {}: {}", excerpt(bytes, 40), printable(cause.to_string().as_bytes()); "check the tokenizer's file")
            })?;
            ids.extend(tokens.iter().map(|token| i64::from(token.id())));
            Ok(tokens.len())
        };
        let lengths = texts.iter().map(encode_one).collect::<Result<Vec<_>>>()?;
        Ok(Ragged::from_lengths(lengths, Dense::vector(ids)))
    }
}
