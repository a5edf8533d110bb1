//! What a model's other files say of its tokenizer: the roles of its special tokens, and its chat templates.

use super::Tokenizer;
use super::json::Json;
use crate::error::Result;
use crate::storage::input::read_whole;
use crate::storage::paths::FilePath;

/// Each role, and the usual spellings of its token, for a model that doesn't state it.
const ROLES: [(&str, &[&str]); 7] = [
    ("bos_token", &["<s>", "<bos>", "<|begin_of_text|>", "<|endoftext|>"]),
    ("eos_token", &["</s>", "<eos>", "<|end_of_text|>", "<|endoftext|>"]),
    ("pad_token", &["<pad>", "[PAD]"]),
    ("unk_token", &["<unk>", "[UNK]"]),
    ("mask_token", &["<mask>", "[MASK]"]),
    ("cls_token", &["[CLS]"]),
    ("sep_token", &["[SEP]"]),
];

pub struct Model {
    /// Such as `eos_token`, with its text and id.
    pub roles: Vec<(&'static str, String, u32)>,
    /// By name. The usual one is `default`.
    pub templates: Vec<(String, String)>,
}

impl Model {
    /// Those that may lie beside a `tokenizer.json`. Of two that say the same thing, the first counts.
    pub const FILES: [&str; 3] = ["chat_template.jinja", "tokenizer_config.json", "special_tokens_map.json"];

    pub fn read(tokenizer: &Tokenizer, [template, config, map]: &[Option<FilePath>; 3]) -> Result<Model> {
        let json = |file: &FilePath| Json::parse(&read_whole(file)?).map_err(|error| error.within(file));
        let settings: Vec<_> = [config, map].into_iter().flatten().map(json).collect::<Result<_>>()?;
        let role = |(role, usual): (&'static str, &[&str])| {
            let has_key =
                |own: &&Json| matches!(own, Json::Object(fields) if fields.iter().any(|(key, _)| key == role));
            let text = match settings.iter().find(has_key).map(|own| own.get(role)) {
                Some(stated) => stated.text().or(stated.get("content").text())?,
                None => usual.iter().find(|usual| tokenizer.specials().iter().any(|(own, _)| own == *usual))?,
            };
            Some((role, text.to_owned(), tokenizer.id_of(text)?))
        };
        let named = |own: &Json| Some((own.get("name").text()?.into(), own.get("template").text()?.into()));
        let templates = match (template, settings.first().map(|config| config.get("chat_template"))) {
            (Some(file), _) => vec![("default".into(), String::from_utf8_lossy(&read_whole(file)?).into())],
            (None, Some(Json::Text(only))) => vec![("default".into(), only.clone())],
            (None, Some(Json::List(several))) => several.iter().filter_map(named).collect(),
            _ => vec![],
        };
        Ok(Model { roles: ROLES.into_iter().filter_map(role).collect(), templates })
    }
}
