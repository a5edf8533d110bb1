//! A column of a host's table, kept in our own form so that nothing of it is lost on the way to a script.

use crate::error::Result;
use crate::formats::columns::{Reader, Writer};
use crate::interp::{Term, Value};
use crate::tensor::{Column, Tensor, Tree};

/// It has several columns if it holds objects.
#[derive(Clone)]
pub struct Field(Tree<Column>);

impl Field {
    /// It copies the values, which the host may change.
    #[cfg(feature = "parquet")]
    pub(super) fn copy_of(columns: &Tree<Column>) -> Field {
        Field(columns.map(|column| column.take(&Vec::from_iter(0..column.rows()))))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut writer = Writer::default();
        writer.number(self.0.first_leaf().map_or(0, Column::rows) as u64);
        writer.columns(&self.0);
        writer.0
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Field, String> {
        let mut reader = Reader(bytes);
        reader.size().and_then(|rows| reader.columns(rows)).map(Field).map_err(|error| error.to_string())
    }

    pub(super) fn to_value(&self) -> Result<Value> {
        let whole = |column: &Column| -> Tensor {
            let ragged = || column.jagged().expect("a table has dense and ragged columns").into();
            if let Column::Stacked(dense) = column { dense.clone().into() } else { ragged() }
        };
        Value::from_tree(&self.0, &mut |column| Term::from(whole(column)).into())
    }
}
