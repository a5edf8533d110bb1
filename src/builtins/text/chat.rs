//! `tokenize_chat`: its arguments, and its reports of what a template leaves out.

use std::sync::Arc;

use jiff::civil::DateTime;

use super::tokenizer::{Identity, identity_with_template, named_with_settings};
use crate::engine::Loss;
use crate::error::{Culprit, Result, Warn, fault};
use crate::formats::chat::conversation::{Answer, LAYOUTS, is_chat, uses_field};
use crate::formats::chat::values::json_of_row;
use crate::formats::chat::{Chat, ChatOptions, ContentForm, Omission, STAND_IN_DATE};
use crate::formats::objects::Objects;
use crate::formats::tokenizer::json::Json;
use crate::interp::{Builtin, Call, CountLoss, Machine, Record, Term, Value};
use crate::kept::Kept;
use crate::tensor::{Column, DType, Dense, Handling, MultiOp, Operand, Outputs, Ragged, Tensor, TensorSpec, Tree};
use crate::wording::{excerpt, names};

pub const BUILTINS: &[Builtin] = &[Builtin {
    signature: "tokenize_chat(messages, tokenizer, tools=none, add_generation_prompt=false, template=none, \
        variables={}, date=none, content=none, parse_special_tokens=false)",
    doc: "A chat through the model's template, as `{ids, mask}`, where the mask marks what the model generates.",
    example: r#"tokenize_chat([{role: "user", content: "Hi"}, {role: "assistant", content: "Hello"}], "data/chat_model")"#,
    run: tokenize_chat,
}];

fn loss(omission: Omission) -> Loss {
    const OTHER_TEMPLATE: &str = "pass a `template=` that shows it, or drop such chats";
    const LAST_TURN: &str = "many templates show reasoning only in the last turn, or not beside a call: \
        end a chat at each turn that you want it from, or pass a `template=` that shows it";
    let (words, fix) = match omission {
        Omission::Reasoning => ("the chat template left reasoning out of {}", LAST_TURN),
        Omission::Text => ("the chat template left some of the assistant's text out of {}", LAST_TURN),
        Omission::Call => ("the chat template left calls of tools out of {}", OTHER_TEMPLATE),
        Omission::Context => {
            ("the chat template left out what the system, a user or a tool says in {}", OTHER_TEMPLATE)
        }
        Omission::Tools => ("the chat template left the list of tools out of {}", OTHER_TEMPLATE),
        Omission::Stop => (
            "the chat template gave the assistant no token to stop on in {}",
            "if its turns end only where the next begins, end each chat with an empty message from the user",
        ),
    };
    Loss { words, nouns: ["chat", "message"], fix }
}

/// A list becomes a tuple, so that its items may differ in kind. A `none` that the script wrote stays a null.
fn leaves(value: &Value, machine: &mut Machine) -> Result<Tree<Term>> {
    fn with_nulls(tree: Tree<Term>) -> Tree<Term> {
        match tree {
            Tree::None => Tree::Leaf(Dense::string(b"null").retyped(DType::Json).into()),
            Tree::Leaf(_) => tree,
            _ => tree.with_children(tree.children().iter().cloned().map(with_nulls).collect()),
        }
    }
    machine.json_leaves(value).map(with_nulls)
}

fn variables(call: &mut Call) -> Result<Vec<(String, Json)>> {
    let given = Value::Record(call.arg::<Record>("variables")?);
    let terms = leaves(&given, call)?;
    let column = |term: &Term| Ok(Column::Constant(term.require_known()?.clone(), 1));
    let columns: Vec<_> = terms.leaves().into_iter().map(column).collect::<Result<_>>()?;
    Ok(json_of_row(&Objects::of_leaves(&terms, &columns)?, 0)?.fields().to_vec())
}

fn date(call: &mut Call) -> Result<Option<DateTime>> {
    let Some(text) = call.arg::<Option<String>>("date")? else { return Ok(None) };
    let wrong = |_| fault!("{} is not a date", excerpt(text.as_bytes(), 40); "write it like \"2025-01-31\"");
    text.parse().map(Some).map_err(wrong).map_err(|error| call.blame("date", error))
}

fn chat_of(call: &mut Call) -> Result<Arc<Chat>> {
    static KEPT: Kept<(Identity, ChatOptions), Chat> = Kept::new();
    let model = named_with_settings(call, "tokenizer")?;
    let forms = [("text", ContentForm::Text), ("parts", ContentForm::Parts)];
    let options = ChatOptions {
        template: call.arg("template")?,
        variables: variables(call).map_err(|error| call.blame("variables", error))?,
        date: date(call)?,
        content: if call.has("content") { call.choice("content", &forms)? } else { ContentForm::AsGiven },
        parses_specials: call.arg("parse_special_tokens")?,
        add_generation_prompt: call.arg("add_generation_prompt")?,
    };
    let identity = identity_with_template(call, &model, options.template_name())?;
    KEPT.get((identity, options.clone()), || Chat::new(&model, options))
}

/// The fields that the chat is made of. Anything but a record with such fields is taken for a list of messages.
fn chat_record(call: &mut Call) -> Result<Value> {
    let given = call.value("messages");
    let mut fields: Vec<(Arc<str>, Value)> = match &given {
        Value::Record(record) if is_chat(|name| record.get(name).is_some()) => {
            let used = record.iter().filter(|(name, _)| uses_field(name, |other| record.get(other).is_some()));
            used.map(|(name, field)| (name.clone(), field.clone())).collect()
        }
        Value::Record(record) if record.get("role").or(record.get("from")).is_none() => {
            let error = fault!("a record of {} holds no chat", names(record.names.iter()); "give it {LAYOUTS}");
            return Err(call.blame("messages", error.blaming(Culprit::Script)));
        }
        _ => vec![("messages".into(), given)],
    };
    if call.has("tools") {
        fields.retain(|(name, _)| &**name != "tools");
        fields.push(("tools".into(), call.value("tools")));
    }
    Value::record(fields)
}

fn tokenize_chat(call: &mut Call) -> Result<Value> {
    let record = chat_record(call)?;
    let terms = leaves(&record, call).map_err(|error| call.blame("messages", error))?;
    let inputs: Vec<_> = terms.leaves().into_iter().cloned().collect();
    let chat = chat_of(call)?;
    let mut tokens = |answer| {
        let op = TokenizeChat {
            chat: chat.clone(),
            structure: terms.map(|_| ()),
            answer,
            warn: call.warner(),
            count: call.loss_counter(),
        };
        call.run_to_record(op, &inputs, &["ids", "mask"])
    };
    match (terms.field("chosen"), terms.field("rejected")) {
        (Some(_), Some(_)) => {
            Value::record([("chosen", tokens(Answer::Chosen)?), ("rejected", tokens(Answer::Rejected)?)])
        }
        (Some(_), None) => tokens(Answer::Chosen),
        _ => tokens(Answer::Only),
    }
}

/// Its inputs are the leaves of a record of this `structure`.
struct TokenizeChat {
    chat: Arc<Chat>,
    structure: Tree<()>,
    answer: Answer,

    warn: Warn,
    count: CountLoss,
}

impl TokenizeChat {
    fn report(&self, omissions: Vec<Vec<Omission>>, has_empty_mask: bool) {
        for mut of_chat in omissions {
            of_chat.sort_unstable();
            of_chat.chunk_by(|a, b| a == b).for_each(|same| (self.count)(loss(same[0]), same.len()));
        }
        if has_empty_mask && !self.chat.options.add_generation_prompt {
            (self.warn)(fault!(
                "a chat has nothing that the assistant says, so its mask is empty";
                "drop such chats with `filter(r => reduce_any(r.mask))`"
            ));
        }
        if self.chat.uses_stand_in_date() {
            (self.warn)(fault!(
                "the chat template reads the date, and is told that it is {}", STAND_IN_DATE.date();
                "state your own, as in `date=\"2026-03-14\"`. The clock isn't read, since a run must be repeatable"
            ));
        }
    }
}

impl MultiOp for TokenizeChat {
    fn specs(&self, inputs: &[Operand]) -> Result<Outputs<TensorSpec>> {
        inputs.iter().try_for_each(Operand::refuse_sparse)?;
        Ok([DType::Int64, DType::Bool].map(|dtype| TensorSpec::dense(dtype, [None])).into_iter().collect())
    }

    fn apply(&self, inputs: &[Tensor]) -> Result<Outputs<Tensor>> {
        self.specs(&inputs.iter().map(Operand::of).collect::<Vec<_>>())?;
        let columns: Vec<_> = inputs.iter().map(|input| Column::Constant(input.clone(), 1)).collect();
        Ok(self.apply_columns(&columns, 1)?.iter().map(|column| column.row(0)).collect())
    }

    fn apply_columns(&self, inputs: &[Column], rows: usize) -> Result<Outputs<Column>> {
        let objects = Objects::of_leaves(&self.structure, inputs)?;
        let mut ids = Vec::new();
        let mut mask = Vec::new();
        let mut ends = vec![0];
        let mut omissions = Vec::new();
        let mut has_empty_mask = false;
        for row in 0..rows {
            let (tokens, omitted) = self.chat.encode(json_of_row(&objects, row)?, self.answer)?;
            has_empty_mask |= !tokens.mask.contains(&true);
            ids.extend(tokens.ids);
            mask.extend(tokens.mask);
            ends.push(ids.len());
            omissions.push(omitted);
        }
        // Rows that fail together are run again in halves, so nothing is counted until all have passed.
        self.report(omissions, has_empty_mask);
        let splits = Dense::sizes(ends);
        let values = [Dense::vector(ids), Dense::bools(&[mask.len()], mask)];
        Ok(values.map(|values| Column::Jagged(Ragged::new(splits.clone(), values))).into_iter().collect())
    }

    fn treatment(&self) -> Handling {
        Handling::OWN
    }
}
