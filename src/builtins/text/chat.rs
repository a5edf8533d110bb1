//! `tokenize_chat`, and the way from a script's values to the JSON that a template takes.

use std::sync::Arc;

use super::tokenize::utf8;
use super::tokenizer::named;
use crate::error::{Culprit, Result, Warn, bail, fault};
use crate::formats::tokenizer::chat::Chat;
use crate::formats::tokenizer::conversation::Conversation;
use crate::formats::tokenizer::json::Json;
use crate::interp::{Builtin, Call, Machine, Term, Value};
use crate::kept::Kept;
use crate::tensor::ops::time::times_as_text;
use crate::tensor::{DType, Dense, Handling, MultiOp, Operand, Outputs, Tensor, TensorSpec};

/// The fields of a record that a chat is made of.
const FIELDS: [&str; 9] =
    ["messages", "conversations", "conversation", "system", "tools", "prompt", "completion", "chosen", "rejected"];

pub const BUILTINS: &[Builtin] = &[Builtin {
    signature: "tokenize_chat(messages, tokenizer, tools=none, add_generation_prompt=false, template=none, variables={})",
    doc: "A chat through the model's template, as `{ids, mask}`, where the mask marks what the assistant says.",
    example: r#"tokenize_chat([{role: "user", content: "Hi"}, {role: "assistant", content: "Hello"}], "data/chat_model")"#,
    run: tokenize_chat,
}];

/// A value, with the position among an operation's inputs in place of each tensor.
#[derive(Clone)]
enum Outline {
    Null,
    Input(usize),
    List(Vec<Outline>),
    Record(Vec<(String, Outline)>),
}

impl Outline {
    fn of(value: &Value, machine: &mut Machine, inputs: &mut Vec<Term>) -> Result<Outline> {
        let mut inner = |value| Outline::of(value, machine, inputs);
        Ok(match value {
            Value::None => Outline::Null,
            Value::List(items) | Value::Tuple(items) => Outline::List(items.iter().map(inner).collect::<Result<_>>()?),
            Value::Record(record) => Outline::Record(
                record.iter().map(|(name, field)| Ok((name.to_string(), inner(field)?))).collect::<Result<_>>()?,
            ),
            _ => {
                inputs.push(machine.untyped_term(value)?);
                Outline::Input(inputs.len() - 1)
            }
        })
    }

    /// If it is a record of tensors that all have rows: their positions.
    fn columns(&self, has_rows: &impl Fn(usize) -> bool) -> Option<Vec<usize>> {
        match self {
            Outline::Input(input) => has_rows(*input).then(|| vec![*input]),
            Outline::Record(fields) if !fields.is_empty() => {
                Some(fields.iter().map(|(_, field)| field.columns(has_rows)).collect::<Option<Vec<_>>>()?.concat())
            }
            _ => None,
        }
    }

    /// Columns keep only the keys that all their objects share, and not their order, so free-form JSON can't be made of them.
    fn has_lossy_columns(&self, name: &str, inputs: &[Term]) -> bool {
        match self {
            Outline::Record(_) if ["arguments", "parameters"].contains(&name) => {
                self.columns(&|input| inputs[input].spec().shape.rank() != Some(0)).is_some()
            }
            Outline::Record(fields) => fields.iter().any(|(name, field)| field.has_lossy_columns(name, inputs)),
            Outline::List(items) => items.iter().any(|item| item.has_lossy_columns("", inputs)),
            _ => false,
        }
    }

    /// A record of columns is a list of objects, which lack the keys whose values are missing or empty.
    fn to_json(&self, inputs: &[Tensor], is_row: bool) -> Result<Json> {
        let Outline::Record(fields) = self else {
            return match self {
                Outline::Input(input) => tensor_json(&inputs[*input]),
                Outline::List(items) => {
                    items.iter().map(|item| item.to_json(inputs, false)).collect::<Result<_>>().map(Json::List)
                }
                _ => Ok(Json::Null),
            };
        };
        if let Some(columns) = self.columns(&|input| inputs[input].rank() > 0) {
            let (mut row_inputs, rows) = (inputs.to_vec(), inputs[columns[0]].rows());
            if columns.iter().any(|&column| inputs[column].rows() != rows) {
                bail!("the fields of these messages differ in length"; "give each a value for every message");
            }
            let object = |row| {
                columns.iter().for_each(|&column| row_inputs[column] = row_of(&inputs[column], row));
                self.to_json(&row_inputs, true)
            };
            return (0..rows).map(object).collect::<Result<_>>().map(Json::List);
        }
        let mut object = fields
            .iter()
            .map(|(name, field)| Ok((name.clone(), field.to_json(inputs, is_row)?)))
            .collect::<Result<Vec<_>>>()?;
        let is_content = |name: &str| ["content", "value"].contains(&name);
        object.retain(|(name, value)| !is_row || is_content(name) || !is_filler(value));
        // Many templates would print a null as "None".
        for (_, value) in object.iter_mut().filter(|(name, value)| is_row && is_content(name) && *value == Json::Null) {
            *value = Json::Text("".into());
        }
        Ok(Json::Object(object))
    }
}

fn is_filler(value: &Json) -> bool {
    match value {
        Json::Null => true,
        Json::Text(text) => text.is_empty(),
        Json::List(items) => items.is_empty(),
        Json::Object(fields) => fields.is_empty(),
        _ => false,
    }
}

fn row_of(tensor: &Tensor, row: usize) -> Tensor {
    tensor.as_ragged().map_or_else(|| tensor.flat_values().row(row).into(), |ragged| ragged.row(row))
}

fn tensor_json(tensor: &Tensor) -> Result<Json> {
    let values = tensor.flat_values();
    Ok(match tensor.dtype() {
        _ if tensor.rank() == 0 && values.is_missing(0) => Json::Null,
        _ if tensor.rank() > 0 => {
            Json::List((0..tensor.rows()).map(|row| tensor_json(&row_of(tensor, row))).collect::<Result<_>>()?)
        }
        DType::String | DType::Bytes => Json::Text(utf8(values.bytes())?.into()),
        DType::Json => Json::parse(values.bytes())?,
        dtype if dtype.is_time() => Json::Text(utf8(times_as_text(values).bytes())?.into()),
        DType::Bool => Json::Bool(values.bytes()[0] != 0),
        dtype if dtype.is_integer() => Json::Int(values.ints()[0]),
        _ => Json::Float(values.cast(DType::Float64).values()[0]),
    })
}

fn chat_of(call: &mut Call) -> Result<Arc<Chat>> {
    type Key = (Vec<(String, String)>, Option<String>, Vec<(String, Json)>, Vec<String>, super::tokenizer::Identity);
    static KEPT: Kept<Key, Chat> = Kept::new();
    let (found, template) = (named(call, "tokenizer")?, call.arg::<Option<String>>("template")?);
    let (model, mut variables) = (found.model(call)?, Vec::new());
    for (name, value) in call.arg::<crate::interp::Record>("variables")?.iter() {
        let mut terms = Vec::new();
        let outline = Outline::of(value, call, &mut terms)?;
        let tensors: Vec<_> = terms.iter().map(|term| term.require_known().cloned()).collect::<Result<_>>()?;
        variables.push((name.to_string(), outline.to_json(&tensors, false)?));
    }
    let roles = model.roles.iter().map(|(role, text, _)| format!("{role} {text}")).collect();
    let key =
        (model.templates.clone(), template.clone(), variables.clone(), roles, super::tokenizer::identity(&found.file));
    KEPT.get(key, || Chat::new(found.tokenizer.clone(), &model, template.as_deref(), &variables))
}

fn tokenize_chat(call: &mut Call) -> Result<Value> {
    let (given, mut inputs) = (call.value("messages"), Vec::new());
    let is_chat_field = |name: &str| FIELDS.contains(&name);
    let mut fields = match &given {
        Value::Record(record) if record.names.iter().any(|name| is_chat_field(name)) => record
            .iter()
            .filter(|(name, _)| is_chat_field(name))
            .map(|(name, field)| (name.to_string(), field.clone()))
            .collect(),
        _ => vec![("messages".to_owned(), given.clone())],
    };
    if call.has("tools") {
        fields.insert(0, ("tools".into(), call.value("tools")));
    }
    let outline = |(name, field): (String, Value)| Ok((name, Outline::of(&field, call, &mut inputs)?));
    let fields: Vec<_> =
        fields.into_iter().map(outline).collect::<Result<_>>().map_err(|error| call.blame("messages", error))?;
    if let Some((name, _)) = fields.iter().find(|(_, field)| field.has_lossy_columns("", &inputs)) {
        let error = fault!(
            "`{name}` has been read as columns, which don't keep the keys of each tool's own object";
            "read it as JSON, as in `read_jsonl(path, spec={{messages: json[], tools: json[]}})`"
        );
        return Err(call.blame("messages", error.blaming(Culprit::Script)));
    }
    let is_pair = ["chosen", "rejected"].iter().all(|side| fields.iter().any(|(name, _)| name == side));
    let (chat, add_generation_prompt) = (chat_of(call)?, call.arg("add_generation_prompt")?);
    let mut tokens = |answer| {
        let op = TokenizeChat {
            chat: chat.clone(),
            fields: fields.clone(),
            answer,
            add_generation_prompt,
            warn: call.warner(),
        };
        call.run_to_record(op, &inputs, &["ids", "mask"])
    };
    if is_pair {
        Value::record([("chosen", tokens("chosen")?), ("rejected", tokens("rejected")?)])
    } else {
        tokens("completion")
    }
}

struct TokenizeChat {
    chat: Arc<Chat>,
    fields: Vec<(String, Outline)>,
    /// The field that follows the prompt, if the chat has one.
    answer: &'static str,
    add_generation_prompt: bool,
    warn: Warn,
}

impl MultiOp for TokenizeChat {
    fn specs(&self, inputs: &[Operand]) -> Result<Outputs<TensorSpec>> {
        inputs.iter().try_for_each(Operand::refuse_sparse)?;
        Ok([DType::Int64, DType::Bool].map(|dtype| TensorSpec::dense(dtype, [None])).into_iter().collect())
    }

    fn apply(&self, inputs: &[Tensor]) -> Result<Outputs<Tensor>> {
        self.specs(&inputs.iter().map(Operand::of).collect::<Vec<_>>())?;
        let fields = self.fields.iter().map(|(name, field)| Ok((name.clone(), field.to_json(inputs, false)?)));
        let conversation = Conversation::of(&Json::Object(fields.collect::<Result<_>>()?), self.answer)?;
        let (ids, mask) = self.chat.encode(&conversation, self.add_generation_prompt)?;
        if !self.add_generation_prompt && !mask.contains(&true) {
            (self.warn)(
                fault!("a chat has nothing that the assistant says, so its mask is empty"; "drop such chats with `filter(r => reduce_any(r.mask))`"),
            );
        }
        Ok([Dense::vector(ids), Dense::bools(&[mask.len()], mask)].map(Tensor::from).into_iter().collect())
    }

    fn treatment(&self) -> Handling {
        Handling::OWN
    }
}
