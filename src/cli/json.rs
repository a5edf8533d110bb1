//! Results as JSON: plain, or typed so that nothing is lost.

use std::io::Write;

use base64::Engine;

use super::Printer;
use crate::engine::UNBOUNDED;
use crate::error::{Result, bail};
use crate::formats::json::{JsonWriter, write_string};
use crate::interp::Value;
use crate::tensor::{DType, Dense, Sparse, Tensor};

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
                self.tagged(typed, tag, |out| out.array(items.iter(), |out, item| out.write_json(item, typed)))?;
            }
            Value::Record(record) => self.tagged(typed, "record", |out| {
                out.object(record.iter().map(|(name, field)| (&**name, field)), |out, field| {
                    out.write_json(field, typed)
                })
            })?,
            Value::Dataset(dataset) => self.tagged(typed, "dataset", |out| {
                let elements = out.machine.open_at(dataset, 0)?.elements(UNBOUNDED);
                out.array(elements, |out, element| out.write_json(&Value::from_element(&element?)?, typed))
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

    fn write_typed(&mut self, tensor: &Tensor) -> Result<()> {
        match tensor {
            Tensor::Dense(dense) => {
                _ = write!(self.line, r#"{{"dtype":"{}","shape":"#, dense.dtype());
                self.write_sizes(dense.shape())?;
                self.put(r#","data":"#);
                self.write_nested(&dense.widened(), 0, &[dense.size()])?;
                self.put("}");
            }
            Tensor::Sparse(sparse) => self.tagged(true, "sparse", |out| out.write_sparse(sparse, Self::write_typed))?,
            Tensor::Ragged(ragged) => {
                self.put(r#"{"ragged":{"row_splits":"#);
                self.write_nested(ragged.splits_tensor(), 0, &[ragged.rows() + 1])?;
                self.put(r#","values":"#);
                self.write_typed(ragged.values())?;
                self.put("}}");
            }
        }
        Ok(())
    }

    fn write_plain(&mut self, tensor: &Tensor) -> Result<()> {
        match tensor {
            Tensor::Sparse(sparse) => self.write_sparse(sparse, Self::write_plain),
            _ => self.write_arrays(tensor),
        }
    }

    fn write_sparse(&mut self, sparse: &Sparse, write: fn(&mut Self, &Tensor) -> Result<()>) -> Result<()> {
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
        self.write_nested(&Dense::sizes(sizes.iter().copied()), 0, &[sizes.len()])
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

impl JsonWriter for Printer<'_> {
    fn out(&mut self) -> &mut Vec<u8> {
        &mut self.line
    }

    fn write_value(&mut self, dense: &Dense, index: usize) -> Result<()> {
        if dense.dtype() == DType::String {
            let bytes = dense.strings().get(index);
            match str::from_utf8(bytes) {
                Ok(text) => write_string(text, &mut self.line),
                Err(_) => _ = write!(self.line, r#"{{"base64":"{}"}}"#, base64::prelude::BASE64_STANDARD.encode(bytes)),
            }
            return Ok(());
        }
        let start = self.line.len();
        dense.write_bare(index, &mut self.line);
        if matches!(&self.line[start..], b"nan" | b"inf" | b"-inf") {
            self.line.insert(start, b'"');
            self.put("\"");
        }
        Ok(())
    }

    fn end_item(&mut self) -> Result<()> {
        self.release_if_long()
    }
}
