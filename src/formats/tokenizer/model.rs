//! A model's folder: its tokenizer, the names of its special tokens, its chat templates and the tokens that stop it.

use std::sync::Arc;

use super::Tokenizer;
use super::json::Json;
use super::settings::Settings;
use crate::error::{Result, ensure, fault};
use crate::storage::input::read_whole;
use crate::storage::paths::FilePath;
use regex::Regex;
use std::sync::LazyLock;

/// The names that any model may give a token, and the usual spellings of each, for a model that doesn't state it.
const USUAL_TOKENS: [(&str, &[&str]); 7] = [
    ("bos_token", &["<s>", "<bos>", "<|begin_of_text|>", "<|endoftext|>"]),
    ("eos_token", &["</s>", "<eos>", "<|end_of_text|>", "<|endoftext|>"]),
    ("pad_token", &["<pad>", "[PAD]"]),
    ("unk_token", &["<unk>", "[UNK]"]),
    ("mask_token", &["<mask>", "[MASK]"]),
    ("cls_token", &["[CLS]"]),
    ("sep_token", &["[SEP]"]),
];

#[derive(Clone)]
pub struct ModelFiles {
    pub tokenizer: FilePath,
    pub config: Option<FilePath>,
    pub token_map: Option<FilePath>,
    pub template: Option<FilePath>,
    tool_template: Option<FilePath>,
    processor_template: Option<FilePath>,
    generation: Option<FilePath>,
}

impl ModelFiles {
    pub const TOKENIZER: &str = "tokenizer.json";

    /// A tokenizer's file of another name stands alone.
    pub fn around(tokenizer: &FilePath) -> Result<ModelFiles> {
        let beside = |name: &str| if tokenizer.name() == Self::TOKENIZER { tokenizer.beside(name) } else { Ok(None) };
        Ok(ModelFiles {
            tokenizer: tokenizer.clone(),
            config: beside("tokenizer_config.json")?,
            token_map: beside("special_tokens_map.json")?,
            template: beside("chat_template.jinja")?,
            tool_template: beside(&extra_template("tool_use"))?,
            processor_template: beside("chat_template.json")?,
            generation: beside("generation_config.json")?,
        })
    }

    /// Those that lie beside the tokenizer's.
    pub fn others(&self) -> impl Iterator<Item = &FilePath> {
        let templates = [&self.template, &self.tool_template, &self.processor_template];
        [&self.config, &self.token_map, &self.generation].into_iter().chain(templates).flatten()
    }

    pub fn extra_template(&self, name: &str) -> Result<Option<FilePath>> {
        self.tokenizer.beside(&extra_template(name))
    }
}

fn extra_template(name: &str) -> String {
    format!("additional_chat_templates/{name}.jinja")
}

fn read_json(file: &Option<FilePath>) -> Result<Option<Json>> {
    let read = |file: &FilePath| Json::parse(&read_whole(file)?).map_err(|error| error.within(file));
    file.as_ref().map(read).transpose()
}

/// The text of a tokenizer's or a template's file.
fn read_text(file: &FilePath) -> Result<String> {
    let bytes = read_whole(file)?;
    let text = str::from_utf8(&bytes).map_err(
        |_| fault!("{file} is not UTF-8 text"; "name a Hugging Face model's folder, or its `tokenizer.json`"),
    )?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

pub struct NamedToken {
    /// Such as `eos_token`.
    pub name: String,
    pub text: String,
    pub id: u32,
}

pub struct Model {
    pub files: ModelFiles,
    pub tokenizer: Arc<Tokenizer>,
    pub named_tokens: Vec<NamedToken>,
    settings: Settings,
}

fn definition(files: &ModelFiles, settings: &Settings) -> Result<String> {
    let text = read_text(&files.tokenizer)?;
    let text = settings.applied_to(&text).unwrap_or(text);
    check_ids(&files.tokenizer, &text).map(|()| text)
}

/// Refuses an id far beyond the number of tokens. The library would make a table that long.
fn check_ids(file: &FilePath, definition: &str) -> Result<()> {
    const MOST_UNUSED_IDS: i128 = 1_000_000;
    static LONG_NUMBER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#""\s*:\s*[0-9]{7}"#).expect("a valid pattern"));
    // Few files have such a number, and the others are spared a parse. What isn't JSON is left to the library.
    let Some(Ok(json)) = LONG_NUMBER.is_match(definition).then(|| Json::parse(definition.as_bytes())) else {
        return Ok(());
    };
    let vocabulary = json.get("model").get("vocab");
    let added = json.get("added_tokens").items();
    let count = vocabulary.fields().len() + vocabulary.items().len() + added.len();
    for id in vocabulary.fields().iter().map(|(_, id)| id).chain(added.iter().map(|token| token.get("id"))) {
        if let Json::Int(id) = *id {
            ensure!(
                id < count as i128 + MOST_UNUSED_IDS, "{file} gives a token the id {id}, but has only {count} tokens";
                "download it again, or number its tokens from 0"
            );
        }
    }
    Ok(())
}

impl Model {
    pub fn read(files: ModelFiles) -> Result<Model> {
        let settings = Settings::new(read_json(&files.config)?, read_json(&files.token_map)?);
        let stated = |wanted: &str| settings.named_tokens().find(|&(name, _)| name == wanted).map(|(_, text)| text);
        let tokenizer = Tokenizer::new(&files.tokenizer, &definition(&files, &settings)?)?;

        let is_special = |text: &&str| tokenizer.specials().iter().any(|token| token.text == *text);
        let usual = USUAL_TOKENS.iter().filter_map(|&(name, spellings)| {
            let text = if settings.has(name) { stated(name) } else { spellings.iter().copied().find(is_special) };
            Some((name, text?))
        });
        let mut named_tokens = Vec::<NamedToken>::new();
        for (name, text) in usual.chain(settings.named_tokens()) {
            if let Some(id) = tokenizer.id_of(text).filter(|_| named_tokens.iter().all(|known| known.name != name)) {
                named_tokens.push(NamedToken { name: name.into(), text: text.into(), id });
            }
        }
        Ok(Model { files, tokenizer: Arc::new(tokenizer), named_tokens, settings })
    }

    /// Its `tokenizer.json`, with what the other files change in it.
    #[cfg(feature = "tokenizers")]
    pub(super) fn definition(&self) -> Result<String> {
        definition(&self.files, &self.settings)
    }

    pub fn named_token(&self, name: &str) -> Option<&NamedToken> {
        self.named_tokens.iter().find(|token| token.name == name)
    }

    /// The source of a chat template. The usual one is called `default`. Files count before the config.
    pub fn template(&self, name: &str) -> Result<Option<String>> {
        let file = match name {
            "default" => self.files.template.clone(),
            "tool_use" => self.files.tool_template.clone(),
            _ => self.files.extra_template(name)?,
        };
        if let Some(file) = file {
            return read_text(&file).map(Some);
        }
        let of_processor = read_json(&self.files.processor_template)?.unwrap_or_default();
        let find = |templates: &Json| match templates {
            _ if self.files.template.is_some() => None,
            Json::Text(only) => (name == "default").then(|| only.clone()),
            Json::List(several) => {
                let found = several.iter().find(|template| template.get("name").text() == Some(name))?;
                found.get("template").text().map(String::from)
            }
            by_name => by_name.get(name).text().map(String::from),
        };
        Ok(find(self.settings.get("chat_template")).or_else(|| find(of_processor.get("chat_template"))))
    }

    /// The tokens on which the model's files say that it stops generating.
    pub fn stop_tokens(&self) -> Result<Vec<String>> {
        let generation = read_json(&self.files.generation)?.unwrap_or_default();
        let ids = match generation.get("eos_token_id") {
            Json::List(several) => &several[..],
            one => std::slice::from_ref(one),
        };
        let token =
            |id: &Json| if let Json::Int(id) = id { self.tokenizer.token_of((*id).try_into().ok()?) } else { None };
        let eos = self.named_token("eos_token").map(|eos| eos.text.clone());
        Ok(ids.iter().filter_map(token).chain(eos).filter(|token| !token.trim().is_empty()).collect())
    }
}
