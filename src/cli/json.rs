//! Results as JSON: plain, or typed so that nothing is lost.

use std::io::Write;

use base64::Engine;

use super::Printer;
use crate::engine::UNBOUNDED;
use crate::error::{Error, Result, bail};
use crate::formats::json::{JsonWriter, write_string};
use crate::formats::objects::{Event, Objects, Sink, walk};
use crate::interp::Value;
use crate::tensor::missing::NO_KEY;
use crate::tensor::{Column, DType, Dense, Form, Sparse, Tensor, Tree};

impl Printer<'_> {
    pub(super) fn write_json(&mut self, value: &Value, typed: bool) -> Result<()> {
        match value {
            Value::None => self.put("null"),
            Value::DType(_) | Value::Spec(_) => self.write_json(&Value::string(value.inline()), typed)?,
            // Plain JSON has no dtype to narrow a number to.
            Value::Float(number) if !typed => self.write_value(&Dense::scalar(*number), 0)?,
            Value::List(_) if typed && let Some(tensor) = self.tensor_in_waiting(value) => self.write_typed(&tensor)?,
            Value::List(items) | Value::Tuple(items) => {
                let tag = if let Value::List(_) = value { "list" } else { "tuple" };
                self.tagged(typed, tag, |out| {
                    out.enclosed("[", items.iter(), "]", |out, item| out.write_json(item, typed))
                })?;
            }
            Value::Record(_)
                if !typed
                    && has_lists_or_nulls(value)
                    && let Some(columns) = as_one_row(value) =>
            {
                Objects::new(&columns).walk(0, &mut Plain { printer: self, follows_item: false })?;
            }
            Value::Record(record) => self.tagged(typed, "record", |out| {
                out.enclosed("{", record.iter(), "}", |out, (name, field)| {
                    write_string(name, &mut out.line);
                    out.put(":");
                    out.write_json(field, typed)
                })
            })?,
            Value::Dataset(dataset) => self.tagged(typed, "dataset", |out| {
                let elements = out.machine.open_at(dataset, 0)?.elements(UNBOUNDED);
                out.enclosed("[", elements, "]", |out, element| out.write_json(&Value::from_element(&element?)?, typed))
            })?,
            Value::Closure(_) | Value::Builtin(_) | Value::Foreign(_) => {
                bail!("cannot print the function `{}` as JSON", value.inline(); "call it, or use `--format text`")
            }
            _ => {
                let tensor = self.machine.term(value)?.require_known()?.clone();
                if typed { self.write_typed(&tensor)? } else { self.write_plain(&tensor)? }
            }
        }
        Ok(())
    }

    /// The tensor that a list of untyped values would become. A list of tensors stays a list.
    fn tensor_in_waiting(&mut self, list: &Value) -> Option<Tensor> {
        fn is_untyped(value: &Value) -> bool {
            match value {
                Value::List(items) => items.iter().all(is_untyped),
                Value::Tensor(term) => term.is_untyped(),
                _ => true,
            }
        }
        is_untyped(list).then(|| self.machine.term(list).ok()?.known().cloned())?
    }

    fn enclosed<T>(
        &mut self,
        opening: &str,
        items: impl Iterator<Item = T>,
        closing: &str,
        mut write: impl FnMut(&mut Self, T) -> Result<()>,
    ) -> Result<()> {
        self.put(opening);
        for (position, item) in items.enumerate() {
            self.put(if position == 0 { "" } else { "," });
            write(self, item)?;
            self.release_if_long()?;
        }
        self.put(closing);
        Ok(())
    }

    fn write_typed(&mut self, tensor: &Tensor) -> Result<()> {
        match tensor {
            Tensor::Dense(dense) => {
                // This format has TensorFlow's dtypes, where a string is any bytes.
                let dtype = if dense.dtype() == DType::Bytes { DType::String } else { dense.dtype() };
                self.put(r#"{"dtype":"#);
                write_string(&dtype.to_string(), &mut self.line);
                self.put(r#","shape":"#);
                self.write_sizes(dense.shape())?;
                self.put(r#","data":"#);
                self.write_plain(&dense.widened().reshaped(&[dense.size()]).into())?;
                self.put("}");
            }
            Tensor::Sparse(sparse) => self.tagged(true, "sparse", |out| out.write_parts(sparse, Self::write_typed))?,
            Tensor::Ragged(ragged) => {
                self.put(r#"{"ragged":{"row_splits":"#);
                self.write_plain(&ragged.splits_tensor().clone().into())?;
                self.put(r#","values":"#);
                self.write_typed(ragged.values())?;
                self.put("}}");
            }
        }
        Ok(())
    }

    fn write_plain(&mut self, tensor: &Tensor) -> Result<()> {
        walk(tensor, &mut Plain { printer: self, follows_item: false })
    }

    fn write_parts(&mut self, sparse: &Sparse, write: fn(&mut Self, &Tensor) -> Result<()>) -> Result<()> {
        self.put(r#"{"indices":"#);
        write(self, &sparse.indices().clone().into())?;
        self.put(r#","values":"#);
        write(self, &sparse.values().clone().into())?;
        self.put(r#","dense_shape":"#);
        self.write_sizes(sparse.shape())?;
        self.put("}");
        Ok(())
    }

    fn write_sizes(&mut self, sizes: &[usize]) -> Result<()> {
        self.write_plain(&Dense::sizes(sizes.iter().copied()).into())
    }

    /// Writes `{"tag":...}` around the content if the output is typed.
    fn tagged(&mut self, typed: bool, tag: &str, content: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if !typed {
            return content(self);
        }
        _ = write!(self.line, r#"{{"{tag}":"#);
        content(self).map(|()| self.put("}"))
    }
}

/// Whether a record has a list of objects or a missing object, which no single field shows.
fn has_lists_or_nulls(value: &Value) -> bool {
    match value {
        Value::Record(record) => record.names.form != Form::Object || record.values.iter().any(has_lists_or_nulls),
        Value::Tensor(term) => term.known().is_some_and(|tensor| tensor.level() & !NO_KEY > 1),
        _ => false,
    }
}

/// The columns of one element, if `value` holds nothing but tensors.
fn as_one_row(value: &Value) -> Option<Tree<Column>> {
    let column = &mut |leaf: &Value| match leaf {
        Value::Tensor(term) => Ok(Tree::Leaf(Column::Constant(term.require_known()?.clone(), 1))),
        _ => Err(Error::new("not a tensor")),
    };
    value.to_tree(column).ok()
}

struct Plain<'a, 'b> {
    printer: &'a mut Printer<'b>,
    follows_item: bool,
}

impl Sink for Plain<'_, '_> {
    fn take(&mut self, event: Event) -> Result<()> {
        // More of the line is sure to follow.
        self.printer.release_if_long()?;
        self.printer.write_event(event, &mut self.follows_item)
    }
}

impl JsonWriter for Printer<'_> {
    fn out(&mut self) -> &mut Vec<u8> {
        &mut self.line
    }

    fn write_binary(&mut self, bytes: &[u8]) -> Result<()> {
        _ = write!(self.line, r#"{{"base64":"{}"}}"#, base64::prelude::BASE64_STANDARD.encode(bytes));
        Ok(())
    }

    fn spelling(number: &[u8]) -> &'static [u8] {
        match number {
            b"nan" => br#""nan""#,
            b"inf" => br#""inf""#,
            _ => br#""-inf""#,
        }
    }

    fn write_sparse(&mut self, sparse: &Sparse) -> Result<()> {
        self.write_parts(sparse, Self::write_plain)
    }
}
