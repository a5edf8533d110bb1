//! The schema that the first records have.

use std::ops::ControlFlow;
use std::sync::Arc;

use jiter::{Jiter, JiterError, Peek};
use rustc_hash::FxHashMap;

use super::leaf::{is_integer, parse_float};
use super::records::{Batch, Records, noun, too_deep};
use super::schema::{Leaf, Scalar, Schema};
use crate::error::{Error, Result, bail, fault};
use crate::formats::inference::{SAMPLE_RECORDS, fits_float32};
use crate::formats::input::Input;
use crate::formats::paths::FilePath;
use crate::limits::{MAX_DEPTH, MAX_RANK};
use crate::tensor::{DType, Dim, Tree, key};
use crate::wording::{names, suggest};

/// None if the files hold no record, not even a damaged one.
pub fn infer(files: &[FilePath]) -> Result<Option<Schema>> {
    let mut root = Seen::default();
    let damage = sample(files, |batch, number, text| {
        let outcome = root.observe(&mut Jiter::new(text).with_allow_inf_nan(), 0);
        outcome.map(ControlFlow::Continue).map_err(|conflict| conflict.describe(batch, number, text))
    })?;
    if root.count == 0 {
        return damage.map_or(Ok(None), Err);
    }
    Ok(Some(Schema::new(root.leaves(root.count, &[])?, true)))
}

/// A warning for each of `wanted` that no sampled record has, since it may be misspelt.
pub fn unseen_keys(files: &[FilePath], wanted: &[Arc<str>]) -> Result<Vec<Error>> {
    let (mut unseen, mut others) = (wanted.to_vec(), Vec::<String>::new());
    sample(files, |_, _, text| {
        const MOST_SUGGESTIONS: usize = 1000;
        let mut json = Jiter::new(text).with_allow_inf_nan();
        let mut next = json.next_object();
        while let Ok(Some(key)) = next {
            unseen.retain(|name| **name != *key);
            if others.len() < MOST_SUGGESTIONS && !others.iter().any(|other| other == key) {
                others.push(key.into());
            }
            next = json.next_skip().and_then(|()| json.next_key());
        }
        Ok(if unseen.is_empty() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    let warning = |name: &Arc<str>| {
        let help = suggest(name, "keys", others.iter().map(String::as_str));
        fault!("none of the first records has the key {}", names([name]); "{help}")
    };
    Ok(unseen.iter().filter(|_| !others.is_empty()).map(warning).collect())
}

/// Visits the sound records among the first, and gives the first damage that it passed over.
fn sample(
    files: &[FilePath],
    mut visit: impl FnMut(&Batch, u64, &[u8]) -> Result<ControlFlow<()>>,
) -> Result<Option<Error>> {
    let (mut left, mut damage) = (SAMPLE_RECORDS, None);
    let mut pass_over = |error: Error| if error.is_fault() { Ok(_ = damage.get_or_insert(error)) } else { Err(error) };
    'files: for file in files {
        let mut records = match Records::open(file, Input::sample, Arc::new(drop)) {
            Ok(records) => records,
            Err(error) => {
                pass_over(error)?;
                continue;
            }
        };
        while let Some(batch) = records.next_batch(left).transpose() {
            let Some(batch) = batch.map(Some).or_else(|error| pass_over(error).map(|()| None))? else { continue };
            for (number, text) in batch.records() {
                left -= 1;
                match batch.validate(number, text) {
                    Ok(()) if visit(&batch, number, text)?.is_break() => break 'files,
                    Ok(()) => {}
                    Err(error) => pass_over(error)?,
                }
            }
            if left == 0 {
                break 'files;
            }
        }
    }
    Ok(damage)
}

/// The values found at one place in the records.
#[derive(Default)]
struct Seen {
    /// Those that are not null.
    count: usize,
    /// How the first of them begins.
    first: Option<Peek>,
    numbers: Numbers,
    lists: Option<Box<Lists>>,
    fields: Vec<(Arc<str>, Seen)>,
    positions: FxHashMap<Arc<str>, usize>,
}

#[derive(Default)]
struct Numbers {
    has_fraction: bool,
    exceeds_int64: bool,
    exceeds_float32: bool,
}

struct Lists {
    /// The length of every one, if they agree.
    length: Dim,
    total_length: usize,
    items: Seen,
}

enum Conflict {
    Syntax(JiterError),
    TooDeep,
    Mixed { path: String, earlier: Peek, found: Peek },
}

impl From<JiterError> for Conflict {
    fn from(cause: JiterError) -> Conflict {
        Conflict::Syntax(cause)
    }
}

impl Conflict {
    fn under(mut self, name: &str) -> Conflict {
        if let Conflict::Mixed { path, .. } = &mut self {
            *path = if path.is_empty() { key(name) } else { format!("{}.{path}", key(name)) };
        }
        self
    }

    fn describe(self, batch: &Batch, number: u64, text: &[u8]) -> Error {
        match self {
            Conflict::Syntax(cause) => batch.not_json(number, text, cause),
            Conflict::TooDeep => too_deep().within(batch.place(number)),
            Conflict::Mixed { path, earlier, found } => {
                let nests = [earlier, found].iter().any(|peek| matches!(*peek, Peek::Array | Peek::Object));
                fault!(
                    "{}: `{path}` holds {}, but held {} before", batch.place(number), noun(found), noun(earlier);
                    "pass a `spec=` that leaves it out{}", if nests { "" } else { ", or that reads it as `string`" }
                )
            }
        }
    }
}

impl Seen {
    fn observe(&mut self, json: &mut Jiter, depth: usize) -> Result<(), Conflict> {
        let peek = json.peek()?;
        if peek == Peek::Null {
            return Ok(json.known_null()?);
        }
        let earlier = *self.first.get_or_insert(peek);
        if earlier != peek && noun(earlier) != noun(peek) {
            return Err(Conflict::Mixed { path: String::new(), earlier, found: peek });
        }
        self.count += 1;
        match peek {
            Peek::Array | Peek::Object if depth == MAX_DEPTH => Err(Conflict::TooDeep),
            Peek::Array => self.observe_list(json, depth + 1),
            Peek::Object => self.observe_object(json, depth + 1),
            _ if peek.is_num() => Ok(json.known_number_bytes(peek).map(|number| self.numbers.observe(number))?),
            _ => Ok(json.known_skip(peek)?),
        }
    }

    fn observe_list(&mut self, json: &mut Jiter, depth: usize) -> Result<(), Conflict> {
        let lists =
            self.lists.get_or_insert_with(|| Box::new(Lists { length: None, total_length: 0, items: Seen::default() }));
        let (mut length, mut next) = (0, json.known_array()?);
        while next.is_some() {
            lists.items.observe(json, depth)?;
            (length, next) = (length + 1, json.array_step()?);
        }
        lists.length = Some(length).filter(|_| self.count == 1 || lists.length == Some(length));
        lists.total_length += length;
        Ok(())
    }

    fn observe_object(&mut self, json: &mut Jiter, depth: usize) -> Result<(), Conflict> {
        let mut next = json.known_object()?;
        while let Some(key) = next {
            let position = self.positions.get(key).copied().unwrap_or_else(|| {
                self.positions.insert(key.into(), self.fields.len());
                self.fields.push((key.into(), Seen::default()));
                self.fields.len() - 1
            });
            let (name, field) = &mut self.fields[position];
            field.observe(json, depth).map_err(|conflict| conflict.under(name))?;
            next = json.next_key()?;
        }
        Ok(())
    }

    /// `slots` is how many values there would be if none were missing, and `dims` those of the lists around them.
    fn leaves(&self, slots: usize, dims: &[Dim]) -> Result<Tree<Leaf>> {
        let has_gaps = self.count < slots;
        if let Some(lists) = &self.lists {
            if dims.len() == MAX_RANK {
                bail!("lists nest more than {MAX_RANK} deep, the most axes that a tensor has"; "pass a `spec=` that leaves them out");
            }
            let length = lists.length.filter(|&length| length > 0 && !has_gaps);
            return lists.items.leaves(lists.total_length, &[dims, &[length]].concat());
        }
        let (dtype, scalar) = match self.first {
            Some(Peek::Object) => {
                let fields = self.fields.iter().map(|(name, field)| Ok((name.clone(), field.leaves(slots, dims)?)));
                return Ok(Tree::record(fields.collect::<Result<Vec<_>>>()?));
            }
            None | Some(Peek::String) => (DType::String, Scalar::String),
            Some(Peek::True | Peek::False) => (if has_gaps { DType::Float32 } else { DType::Bool }, Scalar::Bool),
            Some(_) => (self.numbers.dtype(has_gaps), Scalar::Number),
        };
        Ok(Tree::Leaf(Leaf { dtype, dims: dims.to_vec(), inferred: Some(scalar) }))
    }
}

impl Numbers {
    fn observe(&mut self, text: &[u8]) {
        match is_integer(text) {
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
