//! A batch of records, parsed straight into columns.

use jiter::{Jiter, JiterError, Peek};

use super::leaf::Builder;
use super::records::{Batch, noun};
use super::schema::{Fields, Node, Schema};
use crate::error::{Error, Result, fault};
use crate::formats::inference::SAMPLE_RECORDS;
use crate::limits::MAX_RANK;
use crate::tensor::{Column, Tree};
use crate::wording::{excerpt, names, plural, printable};

/// Runs of sound records, as their columns and numbers, with an error in place of each other record.
pub fn parse(batch: &Batch, schema: &Schema) -> Vec<Result<(Tree<Column>, Vec<u64>)>> {
    let builders = schema.leaves.leaves().into_iter().map(Builder::new).collect();
    let mut parser = Parser { schema, builders, last_objects: vec![0; schema.nodes], objects: 0 };
    let (mut pieces, mut numbers, mut tape) = (Vec::new(), Vec::with_capacity(batch.most_rows()), Vec::new());
    for (number, text) in batch.records() {
        let mut json = Jiter::with_tape(text, tape).with_allow_inf_nan();
        match parser.record(&mut json) {
            Ok(()) => numbers.push(number),
            Err(flaw) => {
                pieces.extend(parser.take(std::mem::take(&mut numbers)).map(Ok));
                let damage = batch.validate(number, text).err();
                pieces.push(Err(damage.unwrap_or_else(|| flaw.describe(schema, batch, number, text))));
            }
        }
        tape = json.into_tape();
    }
    pieces.extend(parser.take(numbers).map(Ok));
    pieces
}

enum Flaw {
    Syntax(JiterError),
    /// The leaf at this position can't keep what is described.
    Misfit(usize, String),
    UnknownKey(String),
    RepeatedKey(String),
    /// Where only an object with no keys was expected.
    NoObject(Peek),
}

impl From<JiterError> for Flaw {
    fn from(cause: JiterError) -> Flaw {
        Flaw::Syntax(cause)
    }
}

impl Flaw {
    fn describe(self, schema: &Schema, batch: &Batch, number: u64, text: &[u8]) -> Error {
        let error = match self {
            Flaw::Syntax(cause) => return batch.not_json(number, text, cause),
            Flaw::RepeatedKey(key) => fault!("an object has the key {} twice", names([key]); "remove one"),
            Flaw::NoObject(found) => {
                fault!("{} stands where an object belongs", noun(found); "mend the record, or the `spec=`")
            }
            Flaw::UnknownKey(key) => fault!(
                "the key {} is in none of the first {SAMPLE_RECORDS} records", names([key]);
                "pass a `spec=` with the keys to read"
            ),
            Flaw::Misfit(leaf, found) => {
                let (path, spec) = (schema.leaves.paths().swap_remove(leaf), schema.leaves.leaves()[leaf].spec());
                let error = fault!(
                    "`{}` is {spec}, which cannot keep {found}", path.trim_start_matches('.');
                    "pass a `spec=` that can: floats keep gaps, `string` any scalar, and `?` any length"
                );
                match schema.is_inferred {
                    true => error.with_note(format!("the first records gave the spec {}", schema.spec())),
                    false => error,
                }
            }
        };
        error.within(batch.place(number))
    }
}

struct Parser<'a> {
    schema: &'a Schema,
    builders: Vec<Builder<'a>>,
    /// For each node, the last object that had its key. Objects are counted from 1.
    last_objects: Vec<u64>,
    objects: u64,
}

impl Parser<'_> {
    fn record(&mut self, json: &mut Jiter) -> Result<(), Flaw> {
        match json.peek()? {
            Peek::Object => self.value(json, Peek::Object, &self.schema.root, 0)?,
            other => return Err(Flaw::NoObject(other)),
        }
        Ok(json.finish()?)
    }

    /// Reads the value that begins with `peek`, inside `axis` lists.
    fn value(&mut self, json: &mut Jiter, peek: Peek, node: &Node, axis: usize) -> Result<(), Flaw> {
        match (peek, &node.fields) {
            (Peek::Null, _) => {
                json.known_null()?;
                self.missing(node, axis)
            }
            (Peek::Array, _) => self.list(json, node, axis),
            (Peek::Object, Some(fields)) => self.object(json, fields, axis),
            (_, None) if self.builders[node.leaves.start].leaf.dims.len() == axis => {
                self.scalar(json, peek, node.leaves.start)
            }
            _ => Err(out_of_place(node, peek)),
        }
    }

    #[inline]
    fn scalar(&mut self, json: &mut Jiter, peek: Peek, leaf: usize) -> Result<(), Flaw> {
        let (builder, start) = (&mut self.builders[leaf], json.current_index());
        let is_kept = match peek {
            Peek::String => builder.push_string(json.known_str()?),
            Peek::True | Peek::False => builder.push_bool(json.known_bool(peek)?),
            Peek::Object => return Err(Flaw::Misfit(leaf, noun(peek).into())),
            _ => builder.push_number(json.known_number_bytes(peek)?),
        };
        if is_kept { Ok(()) } else { Err(Flaw::Misfit(leaf, shown(json.slice_to_current(start)))) }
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

    fn object(&mut self, json: &mut Jiter, fields: &Fields, axis: usize) -> Result<(), Flaw> {
        self.objects += 1;
        let (object, mut likely, mut next) = (self.objects, 0, json.known_object()?);
        while let Some(key) = next {
            match fields.position(key, likely) {
                Some(position) => {
                    let node = &fields.nodes[position];
                    if std::mem::replace(&mut self.last_objects[node.id], object) == object {
                        return Err(Flaw::RepeatedKey(key.into()));
                    }
                    let peek = json.peek()?;
                    self.value(json, peek, node, axis)?;
                    likely = position + 1;
                }
                None if self.schema.is_inferred => {
                    let unknown = Flaw::UnknownKey(key.into());
                    json.next_null().map_err(|_| unknown)?;
                }
                None => json.next_skip()?,
            }
            next = json.next_key()?;
        }
        for node in &fields.nodes {
            if self.last_objects[node.id] != object {
                self.missing(node, axis)?;
            }
        }
        Ok(())
    }

    fn missing(&mut self, node: &Node, axis: usize) -> Result<(), Flaw> {
        self.each_leaf(node, |builder| builder.push_missing(axis), || "a missing value".into())
    }

    /// Fails with what was `found` at the first leaf under `node` that is not `kept`.
    fn each_leaf(
        &mut self,
        node: &Node,
        kept: impl Fn(&mut Builder) -> bool,
        found: impl Fn() -> String,
    ) -> Result<(), Flaw> {
        let misfit = node.leaves.clone().find(|&leaf| !kept(&mut self.builders[leaf]));
        misfit.map_or(Ok(()), |leaf| Err(Flaw::Misfit(leaf, found())))
    }

    /// Empties the builders. None if there are no rows.
    fn take(&mut self, numbers: Vec<u64>) -> Option<(Tree<Column>, Vec<u64>)> {
        let mut builders = self.builders.iter_mut();
        let columns = self.schema.leaves.map(|_| builders.next().expect("a builder for each leaf").take(numbers.len()));
        (!numbers.is_empty()).then_some((columns, numbers))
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
