//! What the values at each place in the records have been, and the leaves that keep them all.

use std::sync::Arc;

use jiter::{Jiter, JiterError, Peek};
use rustc_hash::FxHashMap;

use super::leaf::{is_integer, parse_float};
use super::records::noun;
use super::schema::{Content, Leaf};
use crate::error::{Error, Result, bail, fault};
use crate::formats::inference::fits_float32;
use crate::limits::{MAX_DEPTH, MAX_RANK};
use crate::tensor::{DType, Dim, Tree, key};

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
    /// Where a scalar of another kind first came, and how that begins.
    clash: Option<(String, Peek)>,
    /// Whether no tensor could hold them, so that they are kept as JSON text.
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

    /// Adds the next value, which is inside `depth` lists and objects of the record at `place`.
    pub fn observe(&mut self, json: &mut Jiter, depth: usize, place: &dyn Fn() -> String) -> Result<(), Flaw> {
        let peek = json.peek()?;
        if peek == Peek::Null {
            return Ok(json.known_null()?);
        }
        self.count += 1;
        let earlier = *self.first.get_or_insert(peek);
        if earlier != peek && !(earlier.is_num() && peek.is_num()) && noun(earlier) != noun(peek) {
            match [earlier, peek].iter().any(|peek| matches!(*peek, Peek::Array | Peek::Object)) {
                true => self.give_up(),
                false => _ = self.clash.get_or_insert_with(|| (place(), peek)),
            }
        }
        match peek {
            _ if self.is_irregular => Ok(json.known_skip(peek)?),
            Peek::Array | Peek::Object if depth == MAX_DEPTH => Err(Flaw::TooDeep),
            Peek::Array => self.observe_list(json, depth + 1, place),
            Peek::Object => self.observe_object(json, depth + 1, place),
            _ if peek.is_num() => Ok(json.known_number_bytes(peek).map(|number| self.numbers.observe(number))?),
            _ => Ok(json.known_skip(peek)?),
        }
    }

    fn give_up(&mut self) {
        *self = Seen { count: self.count, first: self.first, is_irregular: true, ..Seen::default() };
    }

    fn observe_list(&mut self, json: &mut Jiter, depth: usize, place: &dyn Fn() -> String) -> Result<(), Flaw> {
        let lists = self.lists.get_or_insert_default();
        let (mut length, mut next) = (0, json.known_array()?);
        while next.is_some() {
            lists.items.observe(json, depth, place)?;
            (length, next) = (length + 1, json.array_step()?);
        }
        lists.length = Some(length).filter(|_| self.count == 1 || lists.length == Some(length));
        lists.total_length += length;
        Ok(())
    }

    fn observe_object(&mut self, json: &mut Jiter, depth: usize, place: &dyn Fn() -> String) -> Result<(), Flaw> {
        let (mut likely, mut next) = (0, json.known_object()?);
        while let Some(key) = next {
            let is_likely = self.fields.get(likely).is_some_and(|(name, _)| **name == *key);
            let position = if is_likely { likely } else { self.position(key) };
            self.fields[position].1.observe(json, depth, place)?;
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

    /// Scalars of two kinds at one place are more likely a fault in the data than meant.
    pub fn refuse_clashes(&self) -> Result<()> {
        let Some((path, earlier, (place, found))) = self.first_clash() else { return Ok(()) };
        bail!(
            "{place}: `{}` holds {}, but held {} before", path.trim_end_matches('.'), noun(*found), noun(earlier);
            "to read both as strings, pass `spec={}`", self.leaves()?.map(Leaf::spec)
        )
    }

    fn first_clash(&self) -> Option<(String, Peek, &(String, Peek))> {
        if let Some(clash) = &self.clash {
            return Some((String::new(), self.first?, clash));
        }
        if let Some(lists) = &self.lists {
            return lists.items.first_clash();
        }
        self.fields.iter().find_map(|(name, field)| {
            let (path, earlier, clash) = field.first_clash()?;
            Some((format!("{}.{path}", key(name)), earlier, clash))
        })
    }

    pub fn leaves(&self) -> Result<Tree<Leaf>> {
        self.leaves_within(self.count, &[])
    }

    /// `slots` is how many values there would be if none were missing, and `dims` those of the lists around them.
    fn leaves_within(&self, slots: usize, dims: &[Dim]) -> Result<Tree<Leaf>> {
        let has_gaps = self.count < slots;
        if let Some(lists) = &self.lists {
            if dims.len() == MAX_RANK {
                bail!("lists nest more than {MAX_RANK} deep, the most axes that a tensor has"; "pass a `spec=` that leaves them out");
            }
            let length = lists.length.filter(|&length| length > 0 && !has_gaps);
            return lists.items.leaves_within(lists.total_length, &[dims, &[length]].concat());
        }
        let (content, dtypes) = match self.first {
            _ if self.is_irregular => (Content::Json, [DType::String; 2]),
            _ if self.clash.is_some() => (Content::Any, [DType::String; 2]),
            Some(Peek::Object) => {
                let field = |(name, field): &(Arc<str>, Seen)| Ok((name.clone(), field.leaves_within(slots, dims)?));
                return Ok(Tree::record(self.fields.iter().map(field).collect::<Result<Vec<_>>>()?));
            }
            None | Some(Peek::String) => (Content::Strings, [DType::String; 2]),
            Some(Peek::True | Peek::False) => (Content::Bools, [DType::Bool, DType::Float32]),
            Some(_) => (Content::Numbers, [self.numbers.dtype(false), self.numbers.dtype(true)]),
        };
        let [whole, with_gaps] = dtypes;
        let dtype = if has_gaps { with_gaps } else { whole };
        Ok(Tree::Leaf(Leaf { dtype, dtype_if_filled: whole, dims: dims.to_vec(), content, default: None }))
    }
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

    fn dtype(&self, has_gaps: bool) -> DType {
        match self {
            Numbers { exceeds_int64: true, .. } => DType::String,
            Numbers { has_fraction: false, .. } if !has_gaps => DType::Int64,
            Numbers { exceeds_float32: true, .. } => DType::Float64,
            _ => DType::Float32,
        }
    }
}
