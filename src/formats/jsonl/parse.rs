//! A batch of records, parsed straight into columns.

use std::convert::Infallible;
use std::sync::Arc;

use jiter::{Jiter, JiterError, Peek};

use super::flat::Flat;
use super::leaf::Builder;
use super::records::{Batch, not_json, noun};
use super::schema::{Content, Fields, Leaf, Node, Schema};
use crate::error::{Error, Result, fault};
use crate::formats::chat::conversation::LISTS;
use crate::formats::source::{self, Rows};
use crate::limits::MAX_RANK;
use crate::tensor::missing::{Level, NO_KEY};
use crate::tensor::{Column, DType, TensorSpec, Tree};
use crate::wording::{excerpt, names, plural, printable};

/// Runs of sound records, with an error in place of each other record.
pub fn parse(batch: &Batch, schema: &Schema, fields: &source::Fields) -> Vec<Result<Rows>> {
    let mut parser = Parser::new(schema, false);
    parser.leave_out(&schema.root, fields);
    let mut pieces = Vec::new();
    let mut numbers = Vec::with_capacity(batch.block.line_count);
    let mut tape = Vec::new();
    let run = |parser: &mut Parser, numbers: Vec<u64>| {
        let columns = parser.take();
        (!numbers.is_empty()).then(|| Ok(Rows { columns, numbers, unit: batch.unit() }))
    };
    let mut flat = batch.records().next().and_then(|(_, first)| Flat::new(schema, first));
    let mut misses = 0;
    for (number, text) in batch.records() {
        if flat.as_ref().is_some_and(|flat| flat.record(text, &mut parser.builders, parser.rows)) {
            parser.rows += 1;
            numbers.push(number);
            continue;
        }
        // The shortcut is given up once it has failed on a good share of the lines.
        misses += 1;
        flat.take_if(|_| misses > 8 + numbers.len() / 4);
        let mut json = Jiter::with_tape(text, tape).with_allow_inf_nan();
        match parser.record(&mut json) {
            Ok(()) => numbers.push(number),
            Err(flaw) => {
                pieces.extend(run(&mut parser, std::mem::take(&mut numbers)));
                let damage = batch.validate(number, text).err();
                pieces.push(Err(damage.unwrap_or_else(|| flaw.describe(schema, &batch.place(number), text))));
            }
        }
        tape = json.into_tape();
    }
    pieces.extend(run(&mut parser, numbers));
    pieces
}

pub enum Flaw {
    Syntax(JiterError),
    /// The leaf at this position can't keep what is described.
    Misfit(usize, String),
    UnknownKey(String),
    RepeatedKey(String),
    AbsentKey(String),
    /// Where only an object with no keys was expected.
    NoObject(Peek),
}

impl From<JiterError> for Flaw {
    fn from(cause: JiterError) -> Flaw {
        Flaw::Syntax(cause)
    }
}

impl Flaw {
    pub fn describe(self, schema: &Schema, place: &str, text: &[u8]) -> Error {
        let (error, is_misfit) = match self {
            Flaw::Syntax(cause) => return not_json(place, text, cause),
            Flaw::RepeatedKey(key) => (fault!("an object has the key {} twice", names([key]); "remove one"), false),
            Flaw::AbsentKey(key) => {
                let error = fault!(
                    "an object has no key {}", names([key]);
                    "check its spelling; or make it optional, as in `int64?[]`, or give it a value in `defaults=`"
                );
                (error.with_note(format!("in {}", excerpt(text, 80))), false)
            }
            Flaw::NoObject(found) => {
                (fault!("{} stands where an object belongs", noun(found); "mend the record, or the `spec=`"), true)
            }
            Flaw::UnknownKey(key) => (
                fault!("the key {} is in none of the sampled records", names([key]); "pass a `spec=` with the keys to read"),
                true,
            ),
            Flaw::Misfit(leaf, found) => {
                let (path, spec) = (schema.leaves.paths().swap_remove(leaf), schema.leaves.leaves()[leaf].spec());
                let error = fault!(
                    "`{}` is {spec}, which cannot keep {found}", path.trim_start_matches('.');
                    "pass a `spec=` that can: `int64?[]` keeps missing values, `json[]` any value, and `[?]` any length"
                );
                (error, true)
            }
        };
        let wider = is_misfit.then(|| widened(schema, text)).flatten();
        wider.into_iter().fold(error, |error, spec| error.with_help(format!("pass `spec={spec}`"))).within(place)
    }
}

/// The spec that would have been inferred had the sample held `record` too, if that is another.
fn widened(schema: &Schema, record: &[u8]) -> Option<Tree<TensorSpec>> {
    let mut seen = schema.seen.clone()?;
    seen.observe(&mut Jiter::new(record).with_allow_inf_nan(), 0).ok()?;
    Some(seen.leaves().ok()?.map(Leaf::spec)).filter(|spec| *spec != schema.spec()).map(with_free_form_messages)
}

/// Where one message has a new key, later ones may have others. As JSON they all fit, and `tokenize_chat` takes them.
fn with_free_form_messages(spec: Tree<TensorSpec>) -> Tree<TensorSpec> {
    let Tree::Record(names, fields) = &spec else { return spec };
    let field = |(name, field): (&Arc<str>, &Tree<TensorSpec>)| match LISTS.contains(&&**name) {
        true if field.field("role").or(field.field("from")).is_some() => Tree::Leaf(TensorSpec::scalar(DType::Json)),
        _ => field.clone(),
    };
    spec.with_children(names.iter().zip(fields).map(field).collect())
}

pub struct Parser<'a> {
    schema: &'a Schema,
    /// Whether an absent key needs a default or an optional spec.
    is_strict: bool,
    builders: Vec<Builder<'a>>,
    /// The sound records so far.
    rows: usize,
    /// For each node, the last object that had its key. Objects are counted from 1.
    last_objects: Vec<u64>,
    objects: u64,
    /// For each node, whether nothing under it is read.
    is_unread: Vec<bool>,
}

impl Parser<'_> {
    pub fn new(schema: &Schema, is_strict: bool) -> Parser<'_> {
        let mut builders: Vec<_> = schema.leaves.leaves().into_iter().map(|leaf| Builder::new(leaf, 1)).collect();
        for field in schema.root.fields.iter().flat_map(|fields| &fields.nodes) {
            let Ok(()) = field.visit_missing(0, 1 | NO_KEY, &mut |leaf, level| {
                builders[leaf].level_if_absent = level;
                Ok::<_, Infallible>(())
            });
        }
        Parser {
            schema,
            is_strict,
            builders,
            rows: 0,
            last_objects: vec![0; schema.nodes],
            objects: 0,
            is_unread: vec![false; schema.nodes],
        }
    }

    fn leave_out(&mut self, node: &Node, fields: &source::Fields) {
        self.is_unread[node.id] = !node.leaves.is_empty() && !node.leaves.clone().any(|leaf| fields.has(leaf));
        match &node.fields {
            Some(children) => children.nodes.iter().for_each(|child| self.leave_out(child, fields)),
            None => self.builders[node.leaves.start].is_unread = self.is_unread[node.id],
        }
    }

    /// After a flaw, [`Self::take`] must come next.
    pub fn record(&mut self, json: &mut Jiter) -> Result<(), Flaw> {
        let (peek, root) = (json.peek()?, &self.schema.root);
        if peek != Peek::Object && root.fields.is_some() && !self.is_strict {
            return Err(Flaw::NoObject(peek));
        }
        self.value(json, peek, root, 0)?;
        json.finish()?;
        self.rows += 1;
        Ok(())
    }

    /// Adds a record of which everything is missing, whatever the spec says.
    pub fn missing_record(&mut self) -> Result<(), Flaw> {
        let builders = &mut self.builders;
        builders.iter_mut().for_each(|builder| builder.catch_up(self.rows));
        self.schema.root.visit_missing(0, 1, &mut |leaf, level| {
            let is_kept = builders[leaf].push_missing(0, level);
            if is_kept { Ok(()) } else { Err(Flaw::Misfit(leaf, "a missing value".into())) }
        })?;
        self.rows += 1;
        Ok(())
    }

    /// Reads the value that begins with `peek`, inside `axis` lists.
    fn value(&mut self, json: &mut Jiter, peek: Peek, node: &Node, axis: usize) -> Result<(), Flaw> {
        if axis == 0 && (node.fields.is_none() || peek != Peek::Object) {
            self.builders[node.leaves.clone()].iter_mut().for_each(|builder| builder.catch_up(self.rows));
        }
        match (peek, &node.fields) {
            (Peek::Null, _) => {
                json.known_null()?;
                self.missing(node, axis, 1)
            }
            (_, None) if self.builders[node.leaves.start].leaf.dims.len() == axis => {
                self.scalar(json, peek, node.leaves.start)
            }
            (Peek::Array, _) => self.list(json, node, axis),
            (Peek::Object, Some(fields)) => self.object(json, fields, axis, node.id == 0),
            _ => Err(out_of_place(node, peek)),
        }
    }

    #[inline]
    fn scalar(&mut self, json: &mut Jiter, peek: Peek, leaf: usize) -> Result<(), Flaw> {
        let (builder, start) = (&mut self.builders[leaf], json.current_index());
        let nests = matches!(peek, Peek::Array | Peek::Object);
        let is_kept = match peek {
            _ if nests || builder.leaf.content == Content::Json => {
                json.known_skip(peek)?;
                builder.push_json(json.slice_to_current(start))
            }
            Peek::String => builder.push_string(json.known_str()?),
            Peek::True | Peek::False => builder.push_bool(json.known_bool(peek)?),
            _ => builder.push_number(json.known_number_bytes(peek)?),
        };
        match is_kept {
            true => Ok(()),
            false if nests => Err(Flaw::Misfit(leaf, noun(peek).into())),
            false => Err(Flaw::Misfit(leaf, shown(json.slice_to_current(start)))),
        }
    }

    fn list(&mut self, json: &mut Jiter, node: &Node, axis: usize) -> Result<(), Flaw> {
        self.each_leaf(node, |builder| axis < builder.leaf.dims.len(), || "a list there".into())?;
        if axis == MAX_RANK {
            return Err(out_of_place(node, Peek::Array));
        }
        let (mut length, mut next) = (0, json.known_array()?);
        while let Some(peek) = next {
            self.value(json, peek, node, axis + 1)?;
            (length, next) = (length + 1, json.array_step()?);
        }
        self.each_leaf(
            node,
            |builder| builder.push_list(axis, length),
            || format!("a list of {}", plural(length, "item")),
        )
    }

    fn object(&mut self, json: &mut Jiter, fields: &Fields, axis: usize, is_record: bool) -> Result<(), Flaw> {
        self.objects += 1;
        let (object, mut likely, mut next) = (self.objects, 0, json.known_object()?);
        while let Some(key) = next {
            match fields.position(key, likely) {
                Some(position) if self.is_unread[fields.nodes[position].id] => {
                    json.next_skip()?;
                    likely = position + 1;
                }
                Some(position) => {
                    let node = &fields.nodes[position];
                    if std::mem::replace(&mut self.last_objects[node.id], object) == object {
                        return Err(Flaw::RepeatedKey(key.into()));
                    }
                    let peek = json.peek()?;
                    self.value(json, peek, node, axis)?;
                    likely = position + 1;
                }
                None if self.schema.seen.is_some() => {
                    let unknown = Flaw::UnknownKey(key.into());
                    json.next_null().map_err(|_| unknown)?;
                }
                None => json.next_skip()?,
            }
            next = json.next_key()?;
        }
        // A builder finds by itself that the record had no key for it.
        match axis > 0 || !is_record || self.is_strict {
            true => (0..fields.nodes.len()).try_for_each(|position| self.close(fields, position, object, axis)),
            false => fields.required.iter().try_for_each(|&position| self.close(fields, position, object, axis)),
        }
    }

    /// Stands in for the field at `position`, if `object` lacked it.
    #[inline]
    fn close(&mut self, fields: &Fields, position: usize, object: u64, axis: usize) -> Result<(), Flaw> {
        let node = &fields.nodes[position];
        if self.last_objects[node.id] == object || self.is_unread[node.id] {
            return Ok(());
        }
        let builders = &mut self.builders[node.leaves.clone()];
        let is_required = |leaf: &Leaf| leaf.default.is_none() && !leaf.has_missing_values && !leaf.has_missing_lists;
        if self.is_strict && builders.iter().any(|builder| is_required(builder.leaf)) {
            return Err(Flaw::AbsentKey(fields.names[position].to_string()));
        }
        if axis == 0 {
            builders.iter_mut().for_each(|builder| builder.catch_up(self.rows));
        }
        self.missing(node, axis, 1 | NO_KEY)
    }

    fn missing(&mut self, node: &Node, axis: usize, level: Level) -> Result<(), Flaw> {
        node.visit_missing(axis, level, &mut |leaf, level| {
            let builder = &mut self.builders[leaf];
            let is_kept = builder.is_unread || builder.leaf.may_lack(axis) && builder.push_missing(axis, level);
            if is_kept { Ok(()) } else { Err(Flaw::Misfit(leaf, "a missing value".into())) }
        })
    }

    /// Fails with what was `found` at the first leaf under `node` that is not `kept`.
    fn each_leaf(
        &mut self,
        node: &Node,
        kept: impl Fn(&mut Builder) -> bool,
        found: impl Fn() -> String,
    ) -> Result<(), Flaw> {
        let misfit =
            node.leaves.clone().find(|&leaf| !self.builders[leaf].is_unread && !kept(&mut self.builders[leaf]));
        misfit.map_or(Ok(()), |leaf| Err(Flaw::Misfit(leaf, found())))
    }

    /// The columns of the sound records. It then begins afresh.
    pub fn take(&mut self) -> Tree<Column> {
        let rows = std::mem::take(&mut self.rows);
        let mut builders = self.builders.iter_mut();
        self.schema.leaves.map(|_| builders.next().expect("a builder for each leaf").take(rows))
    }
}

fn out_of_place(node: &Node, found: Peek) -> Flaw {
    let expected = if node.fields.is_some() { "an object" } else { "a list" };
    match node.leaves.clone().next() {
        Some(leaf) => Flaw::Misfit(leaf, format!("{} in place of {expected}", noun(found))),
        None => Flaw::NoObject(found),
    }
}

/// A JSON scalar, for a message.
fn shown(text: &[u8]) -> String {
    const MOST_BYTES: usize = 40;
    match text {
        [b'"', string @ .., b'"'] => excerpt(string, MOST_BYTES),
        _ if text.len() > MOST_BYTES => format!("{}...", printable(&text[..MOST_BYTES])),
        _ => printable(text),
    }
}
