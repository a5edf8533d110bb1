//! What the values at each place in the records have been, and the leaves that keep them all.

use std::sync::Arc;

use jiter::{Jiter, JiterError, Peek};
use rustc_hash::FxHashMap;

use super::leaf::{is_integer, parse_float};
use super::records::noun;
use super::schema::{Content, Leaf};
use crate::error::{Error, Result, bail, fault};
use crate::formats::chat::conversation::is_chat;
use crate::formats::inference::fits_float32;
use crate::limits::{MAX_DEPTH, MAX_RANK};
use crate::tensor::{DType, Dim, Tree};

/// Inner objects whose keys outnumber this, and are mostly seen once, are maps and not records.
const MOST_INNER_KEYS: usize = 1000;
const MOST_KEYS: usize = 100_000;

/// The values found at one place in the records.
#[derive(Clone, Default)]
pub struct Seen {
    /// Those that are not null.
    count: usize,
    /// How the first of them begins.
    first: Option<Peek>,
    /// Whether no tensor could hold them, so that they are kept as JSON.
    is_irregular: bool,
    numbers: Numbers,
    lists: Option<Box<Lists>>,
    fields: Vec<(Arc<str>, Seen)>,
    positions: FxHashMap<Arc<str>, usize>,
    /// The keys of all the objects, repeats included.
    total_keys: usize,
}

#[derive(Clone, Default)]
struct Numbers {
    has_fraction: bool,
    exceeds_int64: bool,
    exceeds_float32: bool,
}

#[derive(Clone, Default)]
struct Lists {
    /// The length of every one, if they agree.
    length: Dim,
    total_length: usize,
    items: Seen,
}

pub enum Flaw {
    Syntax(JiterError),
    TooDeep,
    TooManyKeys,
}

impl Flaw {
    pub fn too_many_keys() -> Error {
        fault!("the records have more than {MOST_KEYS} different keys"; "pass a `spec=` with those to read")
    }
}

impl From<JiterError> for Flaw {
    fn from(cause: JiterError) -> Flaw {
        Flaw::Syntax(cause)
    }
}

impl Seen {
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Adds the next value, which is inside `depth` lists and objects.
    pub fn observe(&mut self, json: &mut Jiter, depth: usize) -> Result<(), Flaw> {
        let peek = json.peek()?;
        if peek == Peek::Null {
            return Ok(json.known_null()?);
        }
        self.count += 1;
        let earlier = *self.first.get_or_insert(peek);
        if earlier != peek && !(earlier.is_num() && peek.is_num()) && noun(earlier) != noun(peek) {
            self.give_up();
        }
        match peek {
            _ if self.is_irregular => Ok(json.known_skip(peek)?),
            Peek::Array | Peek::Object if depth == MAX_DEPTH => Err(Flaw::TooDeep),
            Peek::Array => self.observe_list(json, depth + 1),
            Peek::Object => self.observe_object(json, depth + 1),
            _ if peek.is_num() => Ok(json.known_number_bytes(peek).map(|number| self.numbers.observe(number))?),
            _ => Ok(json.known_skip(peek)?),
        }
    }

    fn give_up(&mut self) {
        *self = Seen { count: self.count, first: self.first, is_irregular: true, ..Seen::default() };
    }

    fn observe_list(&mut self, json: &mut Jiter, depth: usize) -> Result<(), Flaw> {
        let lists = self.lists.get_or_insert_default();
        let (mut length, mut next) = (0, json.known_array()?);
        while next.is_some() {
            lists.items.observe(json, depth)?;
            (length, next) = (length + 1, json.array_step()?);
        }
        lists.length = Some(length).filter(|_| self.count == 1 || lists.length == Some(length));
        lists.total_length += length;
        Ok(())
    }

    fn observe_object(&mut self, json: &mut Jiter, depth: usize) -> Result<(), Flaw> {
        let (mut likely, mut next) = (0, json.known_object()?);
        while let Some(key) = next {
            let is_likely = self.fields.get(likely).is_some_and(|(name, _)| **name == *key);
            let position = if is_likely { likely } else { self.position(key) };
            self.fields[position].1.observe(json, depth)?;
            self.total_keys += 1;
            (likely, next) = (position + 1, json.next_key()?);
        }
        let keys = self.fields.len();
        let is_map = keys > MOST_INNER_KEYS && self.total_keys / self.count < keys / 20;
        match depth {
            1 if keys > MOST_KEYS => return Err(Flaw::TooManyKeys),
            2.. if is_map || keys > MOST_KEYS => self.give_up(),
            _ => {}
        }
        Ok(())
    }

    fn position(&mut self, key: &str) -> usize {
        self.positions.get(key).copied().unwrap_or_else(|| {
            self.positions.insert(key.into(), self.fields.len());
            self.fields.push((key.into(), Seen::default()));
            self.fields.len() - 1
        })
    }

    pub fn leaves(&self) -> Result<Tree<Leaf>> {
        let is_chat = is_chat(|name| self.positions.contains_key(name));
        self.leaves_within(self.count, &Around { is_chat, ..Around::default() })
    }

    /// A model is trained on tools and calls as they are written. Columns would keep neither the order of their keys
    /// nor the spelling of their numbers.
    fn is_free_form_in_chat(&self, key: &str) -> bool {
        match key {
            "tools" | "functions" | "tool_calls" | "tool_responses" | "function_call" | "chat_template_kwargs" => {
                self.first != Some(Peek::String)
            }
            "content" => self.first == Some(Peek::Object),
            _ => false,
        }
    }

    /// `slots` is how many values there would be if none were missing.
    fn leaves_within(&self, slots: usize, around: &Around) -> Result<Tree<Leaf>> {
        let has_missing = self.count < slots;
        if let Some(lists) = self.lists.as_ref().filter(|_| !around.is_free_form) {
            if around.dims.len() == MAX_RANK {
                bail!("lists nest more than {MAX_RANK} deep, the most axes that a tensor has"; "pass a `spec=` that leaves them out");
            }
            let length = lists.length.filter(|&length| length > 0 && !has_missing);
            let dims = [&around.dims[..], &[length]].concat();
            let has_missing_lists = around.has_missing_lists || has_missing;
            let inside = Around { dims, has_missing_lists, is_item: true, ..*around };
            let items = lists.items.leaves_within(lists.total_length, &inside)?;
            return Ok(items.listed(|leaf| leaf.dims.len() - inside.dims.len()));
        }
        let (content, dtype, float_dtype) = match self.first {
            _ if self.is_irregular || around.is_free_form => (Content::Json, DType::Json, DType::Json),
            Some(Peek::Object) => {
                let field = |(name, field): &(Arc<str>, Seen)| {
                    let is_free_form = around.is_chat && field.is_free_form_in_chat(name);
                    let inside = Around { is_item: false, is_free_form, ..around.clone() };
                    Ok((name.clone(), field.leaves_within(slots, &inside)?))
                };
                let record = Tree::record(self.fields.iter().map(field).collect::<Result<Vec<_>>>()?);
                // With no leaf, nothing would tell how many of the objects there are, or which are null.
                if record.first_leaf().is_some() || !(has_missing || around.is_item) {
                    return Ok(record);
                }
                (Content::Json, DType::Json, DType::Json)
            }
            None | Some(Peek::String) => (Content::Strings, DType::String, DType::String),
            Some(Peek::True | Peek::False) => (Content::Bools, DType::Bool, DType::Float32),
            Some(_) => (Content::Numbers, self.numbers.dtype(false), self.numbers.dtype(true)),
        };
        Ok(Tree::Leaf(Leaf {
            dtype,
            float_dtype,
            has_missing_values: has_missing,
            has_missing_lists: around.has_missing_lists,
            is_stated: false,
            dims: around.dims.clone(),
            content,
            default: None,
        }))
    }
}

/// The lists around a place in the records.
#[derive(Clone, Default)]
struct Around {
    dims: Vec<Dim>,
    has_missing_lists: bool,
    /// Whether the place is directly inside the last of them.
    is_item: bool,
    /// Whether the records are chats, and whether this part of one is kept as JSON.
    is_chat: bool,
    is_free_form: bool,
}

impl Numbers {
    fn observe(&mut self, text: &[u8]) {
        match is_integer(text) {
            true if text.len() <= 7 => return,
            true => self.exceeds_int64 |= text.len() > 18 && String::from_utf8_lossy(text).parse::<i64>().is_err(),
            false => self.has_fraction = true,
        }
        self.exceeds_float32 = self.exceeds_float32 || !fits_float32(text, parse_float(text));
    }

    fn dtype(&self, needs_floats: bool) -> DType {
        match self {
            Numbers { exceeds_int64: true, .. } => DType::String,
            Numbers { has_fraction: false, .. } if !needs_floats => DType::Int64,
            Numbers { exceeds_float32: true, .. } => DType::Float64,
            _ => DType::Float32,
        }
    }
}
