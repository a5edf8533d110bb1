//! Random records through templates that cut up, repeat and reverse what they are given.

use std::path::Path;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::formats::tokenizer::ModelFiles;
use crate::storage::paths::FilePath;

const BODIES: [&str; 9] = [
    "{{ m.content }}",
    "{{ m.content | trim }}{{ m.tool_calls | tojson(ensure_ascii=true) }}",
    "{{ (m.content | string)[::-1] }}",
    "{{ (m.content | string)[2:-1] }}{{ m.thinking }}",
    "{{ m.content }}<|end|>{{ messages[0].content }}",
    "{{ (m.content | string).split('<|end|>')[-1].lstrip() }}",
    "{% if m.content | string | length > 9 %}é{{ m }}{% endif %}",
    "{% generation %}{% generation %}{{ m.content }}{% endgeneration %}{{ m.thinking }}{% endgeneration %}",
    "\u{fdd5}\u{fde1}{{ m.content }}\u{fde0}\u{fde3}",
];

fn chats() -> Vec<Chat> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/data/chat_model/tokenizer.json");
    let model = Model::read(ModelFiles::around(&FilePath::local("tokenizer.json", path)).unwrap()).unwrap();
    let chat = |body: &str| {
        let turns = "{% for m in messages %}<|start|>{{ m.role }}\nBODY<|end|>{% endfor %}".replace("BODY", body);
        let options = ChatOptions {
            template: Some(turns + "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"),
            variables: vec![],
            date: None,
            content: ContentForm::AsGiven,
            parses_specials: false,
            add_generation_prompt: false,
        };
        Chat::new(&model, options).unwrap()
    };
    BODIES.map(chat).into()
}

fn texts() -> impl Strategy<Value = Json> {
    let pieces = ["a", "é", " ", "\n", "<|end|>", "<|", "end|>", "\u{fdd1}", "\u{fde0}", "{}", "[]", "assistant"];
    prop::collection::vec(select(pieces.to_vec()), 0..5).prop_map(|pieces| Json::Text(pieces.concat()))
}

fn objects(keys: &'static [&str], values: impl Strategy<Value = Json>) -> impl Strategy<Value = Json> {
    let fields = prop::collection::btree_map(select(keys).prop_map(String::from), values, 0..4);
    fields.prop_map(|fields| Json::Object(fields.into_iter().collect()))
}

fn values() -> impl Strategy<Value = Json> {
    let scalar = prop_oneof![6 => texts(), 1 => Just(Json::Null), 1 => Just(Json::Float(1e-7))];
    scalar.prop_recursive(3, 8, 3, |inner| {
        let keys = &["type", "text", "function", "name", "arguments", "role", "content"];
        prop_oneof![prop::collection::vec(inner.clone(), 0..3).prop_map(Json::List), objects(keys, inner)]
    })
}

fn records() -> impl Strategy<Value = Json> {
    let roles = select(vec!["user", "assistant", "assistant", "tool", "function_call"]);
    let more =
        prop_oneof![3 => Just(Json::Object(vec![])), 1 => objects(&["content", "tool_calls", "thinking"], values())];
    let message = (roles, texts(), more).prop_map(|(role, content, more)| {
        let mut message = Json::object([("role", role.into()), ("content", content)]);
        more.fields().iter().for_each(|(key, value)| message.set(key, value.clone()));
        message
    });
    let list = prop::collection::vec(message, 0..5).prop_map(Json::List);
    let keys = &["messages", "messages", "prompt", "completion", "chosen", "rejected", "instruction", "tools"];
    objects(keys, prop_oneof![5 => list, 1 => values()])
}

#[test]
fn any_record_gives_a_mask_for_each_token_or_an_error() {
    let chats = chats();
    let config = Config { cases: 1500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let encoded = std::cell::Cell::new(0);
    proptest!(config, |(record in records())| {
        for (chat, answer) in chats.iter().flat_map(|chat| [(chat, Answer::Only), (chat, Answer::Chosen)]) {
            if let Ok((tokens, _)) = chat.encode(record.clone(), answer) {
                prop_assert_eq!(tokens.ids.len(), tokens.mask.len());
                encoded.set(encoded.get() + usize::from(tokens.mask.contains(&true)));
            }
        }
    });
    assert!(encoded.get() > 1000, "only {} chats were trained on", encoded.get());
}
