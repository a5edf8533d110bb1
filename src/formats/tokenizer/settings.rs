//! What `tokenizer_config.json` and `special_tokens_map.json` add to a `tokenizer.json`, as transformers applies them.

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::json::Json;

/// The flags of an added token.
const FLAGS: [&str; 5] = ["single_word", "lstrip", "rstrip", "normalized", "special"];

pub(super) struct Settings(Json);

/// A token is written as its text, or as an object with its flags.
fn token_text(token: &Json) -> Option<&str> {
    token.text().or(token.get("content").text())
}

impl Settings {
    /// The map is the older file. It counts only beside a config that is too old to list the added tokens.
    pub fn new(config: Option<Json>, map: Option<Json>) -> Settings {
        let mut settings = config.filter(Json::is_object).unwrap_or(Json::Object(vec![]));
        let is_old = !settings.has("added_tokens_decoder");
        for (key, value) in map.iter().flat_map(Json::fields) {
            if is_old || !settings.has(key) {
                settings.set(key, value.clone());
            }
        }
        Settings(settings)
    }

    pub fn get(&self, key: &str) -> &Json {
        self.0.get(key)
    }

    pub fn has(&self, key: &str) -> bool {
        self.0.has(key)
    }

    /// Each special token that has a name, such as `eos_token` or a model's own `image_token`.
    pub fn named_tokens(&self) -> impl Iterator<Item = (&str, &str)> {
        // New ones get their ids in this order.
        const ORDER: [&str; 7] = ["bos", "eos", "unk", "sep", "pad", "cls", "mask"];
        let mut top: Vec<_> = self.0.fields().iter().filter(|(key, _)| key.ends_with("_token")).collect();
        top.sort_by_key(|(key, _)| {
            ORDER.iter().position(|&name| key.trim_end_matches("_token") == name).unwrap_or(ORDER.len())
        });
        let nested = ["extra_special_tokens", "model_specific_special_tokens"].map(|key| self.get(key).fields());
        top.into_iter()
            .chain(nested.into_iter().flatten())
            .filter_map(|(name, token)| Some((&**name, token_text(token)?)))
    }

    /// The `definition` of a tokenizer with these settings applied. None if they change nothing, or it isn't one.
    pub fn applied_to(&self, definition: &str) -> Option<String> {
        if self.0.fields().is_empty() {
            return None;
        }
        // The vocabulary is most of the file, and stays unparsed unless a token is added.
        let parts: BTreeMap<&str, &RawValue> = serde_json::from_str(definition).ok()?;
        let parsed = |key: &str| parts.get(key).and_then(|part| serde_json::from_str(part.get()).ok());
        let small = ["added_tokens", "normalizer", "pre_tokenizer", "post_processor", "decoder"];
        let before: Value = small.iter().map(|&key| (key, parsed(key).unwrap_or(Value::Null))).collect();
        let mut after = before.clone();
        self.add_tokens(after["added_tokens"].as_array_mut()?, || parsed("model").unwrap_or_default());
        self.set_steps(&mut after);
        if after == before {
            return None;
        }
        let part = |(key, part): (&&str, &&RawValue)| match after.get(key) {
            Some(changed) => format!("{}:{changed}", json!(key)),
            None => format!("{}:{part}", json!(key)),
        };
        Some(format!("{{{}}}", parts.iter().map(part).collect::<Vec<_>>().join(",")))
    }

    fn add_tokens(&self, added: &mut Vec<Value>, parse_model: impl FnOnce() -> Value) {
        let mut listed: Vec<_> = self.get("added_tokens_decoder").fields().iter().collect();
        listed.sort_by_key(|(id, _)| id.parse::<u64>().ok());
        let listed = listed.into_iter().filter_map(|(_, token)| Some((token_text(token)?, Some(token))));
        let extra = ["additional_special_tokens", "extra_special_tokens"].map(|key| self.get(key).items());
        let named = self.named_tokens().map(|(_, text)| text).chain(extra.into_iter().flatten().filter_map(token_text));

        let content = |(at, token): (usize, &Value)| Some((token["content"].as_str()?.to_owned(), at));
        let mut positions: BTreeMap<_, _> = added.iter().enumerate().filter_map(content).collect();
        let vocabulary = std::cell::LazyCell::new(|| vocabulary_of(&parse_model()));
        let mut next_id = added.iter().filter_map(|token| token["id"].as_u64()).max().map_or(0, |id| id + 1);
        for (text, flags) in listed.chain(named.map(|text| (text, None))).filter(|(text, _)| !text.is_empty()) {
            let position = *positions.entry(text.to_owned()).or_insert_with(|| {
                let id = vocabulary.get(text).copied().unwrap_or(next_id.max(vocabulary.len() as u64));
                next_id = next_id.max(id + 1);
                let is_special = flags.is_none();
                added.push(json!({
                    "id": id, "content": text, "single_word": false, "lstrip": false, "rstrip": false,
                    "normalized": !is_special, "special": is_special,
                }));
                added.len() - 1
            });
            for flag in FLAGS {
                if let Some(Json::Bool(is_on)) = flags.map(|flags| flags.get(flag))
                    && let Some(token) = added[position].as_object_mut()
                {
                    token.insert(flag.into(), json!(is_on));
                }
            }
        }
    }

    /// Some of transformers' classes build the steps before the vocabulary from their settings, whatever the file says.
    fn set_steps(&self, parts: &mut Value) {
        let class = self.get("tokenizer_class").text().unwrap_or_default().trim_end_matches("Fast");
        let flag = |key| if let Json::Bool(is_on) = self.get(key) { Some(*is_on) } else { None };
        let marks_spaces = ["normalizer", "pre_tokenizer"].iter().any(|key| parts[key].to_string().contains('▁'));
        if class == "LlamaTokenizer" && marks_spaces {
            let scheme = match (flag("add_prefix_space"), flag("legacy")) {
                (Some(false), _) => "never",
                (_, Some(true)) => "always",
                _ => "first",
            };
            parts["normalizer"] = Value::Null;
            parts["pre_tokenizer"] =
                json!({"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": false});
            if let (Some(steps), "never") = (parts["decoder"].get_mut("decoders").and_then(Value::as_array_mut), scheme)
            {
                steps.retain(|step| step["type"] != "Strip");
            }
        }
        if ["PreTrainedTokenizer", "TokenizersBackend"].contains(&class) {
            return;
        }
        if flag("add_prefix_space") == Some(false) {
            let steps = match parts["pre_tokenizer"].get_mut("pretokenizers") {
                Some(Value::Array(steps)) => &mut steps[..],
                _ => std::slice::from_mut(&mut parts["pre_tokenizer"]),
            };
            for step in steps.iter_mut().filter(|step| step["type"] == "Metaspace") {
                step["prepend_scheme"] = json!("never");
                step.as_object_mut().map(|options| options.remove("add_prefix_space"));
            }
        }
        let options = [
            ("normalizer", "BertNormalizer", "do_lower_case", "lowercase"),
            ("normalizer", "BertNormalizer", "strip_accents", "strip_accents"),
            ("normalizer", "BertNormalizer", "tokenize_chinese_chars", "handle_chinese_chars"),
            ("pre_tokenizer", "ByteLevel", "add_prefix_space", "add_prefix_space"),
            ("post_processor", "RobertaProcessing", "trim_offsets", "trim_offsets"),
        ];
        for (step, kind, setting, option) in options {
            if let Some(is_on) = flag(setting).filter(|_| parts[step]["type"] == kind) {
                parts[step][option] = json!(is_on);
            }
        }
    }
}

/// The id of each token. A Unigram model lists its tokens with their scores, and the others map them to their ids.
fn vocabulary_of(model: &Value) -> BTreeMap<String, u64> {
    match &model["vocab"] {
        Value::Object(ids) => ids.iter().filter_map(|(token, id)| Some((token.clone(), id.as_u64()?))).collect(),
        Value::Array(scored) => {
            scored.iter().zip(0..).filter_map(|(entry, id)| Some((entry[0].as_str()?.to_owned(), id))).collect()
        }
        _ => BTreeMap::new(),
    }
}
