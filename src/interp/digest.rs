//! Digests of scripts and values: what tells a checkpoint or a cache that it was made from something else.

use super::{MadeBy, Value};
use crate::error::{Result, bail};
use crate::syntax::outline::{Event, Outline};
use crate::tensor::{Dense, Tensor, mix};

#[derive(Default)]
pub struct Digest(pub u64);

impl Digest {
    pub fn number(&mut self, number: u64) -> &mut Digest {
        self.0 = mix(self.0, number);
        self
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Digest {
        self.number(farmhash2::fingerprint64(bytes))
    }

    pub(super) fn outline<'a>(&mut self) -> Outline<impl FnMut(Event<'a>)> {
        Outline(|event: Event| self.event(event))
    }

    pub(super) fn event(&mut self, event: Event) {
        match event {
            Event::Word(word) | Event::Text(word) => _ = self.bytes(word),
            Event::Number(number) => _ = self.number(number),
            _ => {}
        }
    }

    fn values(&mut self, values: &[Value]) -> Result<()> {
        self.number(values.len() as u64);
        values.iter().try_for_each(|value| self.value(value))
    }

    pub fn value(&mut self, value: &Value) -> Result<()> {
        match value {
            Value::Str(bytes) => _ = self.bytes(b"string").bytes(bytes),
            Value::Tensor(term) => self.number(term.is_untyped().into()).tensor(term.require_known()?),
            Value::List(items) => self.bytes(b"list").values(items)?,
            Value::Tuple(items) => self.bytes(b"tuple").values(items)?,
            Value::Record(record) => record
                .names
                .iter()
                .fold(self.bytes(b"record"), |this, name| this.bytes(name.as_bytes()))
                .values(&record.values)?,
            Value::Dataset(dataset) => {
                let Some(call) = MadeBy::of(dataset) else {
                    bail!("a window has no identity to key a file by"; "cache the whole dataset, outside its stages")
                };
                self.number(call.digest(dataset.is_random)?);
            }
            Value::Closure(closure) => {
                self.outline().function(&closure.function);
                self.values(&closure.captures)?;
            }
            Value::Builtin(forms) => _ = self.bytes(b"builtin").bytes(forms[0].name.as_bytes()),
            Value::Foreign(function) => _ = self.bytes(b"foreign").bytes(function.version()),
            Value::Unknown => return Err(value.mismatch("a value")),
            _ => _ = self.bytes(value.inline().as_bytes()),
        }
        Ok(())
    }

    fn tensor(&mut self, tensor: &Tensor) {
        self.bytes(tensor.spec().to_string().as_bytes());
        match tensor {
            Tensor::Dense(dense) => self.dense(dense),
            Tensor::Sparse(sparse) => [sparse.indices(), sparse.values()].into_iter().for_each(|part| self.dense(part)),
            Tensor::Ragged(ragged) => {
                ragged.row_levels().into_iter().for_each(|levels| _ = self.bytes(levels));
                self.bytes(ragged.splits_tensor().bytes()).tensor(ragged.values());
            }
        }
    }

    fn dense(&mut self, dense: &Dense) {
        self.bytes(dense.bytes());
        dense.levels().into_iter().for_each(|levels| _ = self.bytes(levels));
        if dense.dtype().is_string() {
            dense.strings().iter().for_each(|string| _ = self.number(string.len() as u64));
        }
    }
}
