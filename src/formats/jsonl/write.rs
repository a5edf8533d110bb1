//! Records as lines of JSON, and `io.encode_json`. `NaN` and `Infinity` are written as Python writes them.

use crate::error::{Result, bail};
use crate::formats::encoder::{Encoder, require_records};
use crate::formats::json::JsonWriter;
use crate::formats::objects::{Event, Objects, Sink, require_calendar};
use crate::limits::check_tensor_bytes;
use crate::tensor::{
    Column, DType, Handling, MultiOp, Operand, Outputs, Sparse, StringsBuilder, Tensor, TensorSpec, Tree,
};
use crate::wording::excerpt;

pub fn encoder(spec: &Tree<TensorSpec>) -> Result<Box<dyn Encoder>> {
    require_records("JSON Lines", &with_records_for_tuples(spec, 0))?;
    Ok(Box::new(JsonLines))
}

/// A tuple inside a record is written as a list, so it is as good as a record.
fn with_records_for_tuples(spec: &Tree<TensorSpec>, depth: usize) -> Tree<TensorSpec> {
    let children = spec.children().iter().map(|child| with_records_for_tuples(child, depth + 1));
    match spec {
        Tree::Leaf(_) => spec.clone(),
        Tree::Tuple(_) if depth == 0 => spec.clone(),
        Tree::Tuple(_) | Tree::None if depth > 0 => {
            Tree::record((0..).map(|item: usize| item.to_string()).zip(children))
        }
        _ => spec.with_children(children.collect()),
    }
}

struct JsonLines;

impl Encoder for JsonLines {
    fn encode(&mut self, columns: &Tree<Column>, rows: usize, out: &mut Vec<u8>) -> Result<()> {
        require_calendar(columns)?;
        let objects = Objects::new(columns);
        for row in 0..rows {
            objects.walk(row, &mut Line::after(out))?;
            out.push(b'\n');
        }
        Ok(())
    }
}

/// Its inputs are the leaves of a value of this structure.
pub struct EncodeJson(pub Tree<()>);

impl MultiOp for EncodeJson {
    fn specs(&self, inputs: &[Operand]) -> Result<Outputs<TensorSpec>> {
        inputs.iter().try_for_each(Operand::refuse_sparse)?;
        Ok([TensorSpec::scalar(DType::String)].into())
    }

    fn apply(&self, inputs: &[Tensor]) -> Result<Outputs<Tensor>> {
        self.specs(&inputs.iter().map(Operand::of).collect::<Vec<_>>())?;
        for dense in inputs.iter().map(Tensor::flat_values) {
            check_tensor_bytes(
                "this JSON",
                dense.shape().iter().take_while(|&&size| size > 0).map(|&size| size as f64).product(),
            )?;
        }
        let columns: Vec<_> = inputs.iter().map(|input| Column::Constant(input.clone(), 1)).collect();
        Ok([self.apply_columns(&columns, 1)?[0].row(0)].into())
    }

    fn apply_columns(&self, inputs: &[Column], rows: usize) -> Result<Outputs<Column>> {
        let objects = Objects::of_leaves(&self.0, inputs)?;
        let mut texts = StringsBuilder::with_capacity(rows, 0);
        for row in 0..rows {
            objects.walk(row, &mut Line::after(&mut texts.bytes))?;
            texts.end();
        }
        Ok([Column::Stacked(texts.into_vector())].into())
    }

    fn treatment(&self) -> Handling {
        Handling::OWN
    }
}

struct Line<'a> {
    out: &'a mut Vec<u8>,
    follows_item: bool,
    /// The length at which the room for more is next checked.
    unchecked_bytes: usize,
}

impl Line<'_> {
    fn after(out: &mut Vec<u8>) -> Line<'_> {
        Line { unchecked_bytes: out.len() + (1 << 20), out, follows_item: false }
    }
}

impl Sink for Line<'_> {
    const OMITS_KEYS: bool = true;

    #[inline(always)]
    fn take(&mut self, event: Event) -> Result<()> {
        // A tensor with no values can still have very many empty rows.
        if self.out.len() > self.unchecked_bytes {
            self.unchecked_bytes = 2 * self.out.len();
            check_tensor_bytes("this JSON", self.unchecked_bytes as f64)?;
        }
        let mut follows_item = self.follows_item;
        self.write_event(event, &mut follows_item)?;
        self.follows_item = follows_item;
        Ok(())
    }
}

impl JsonWriter for Line<'_> {
    fn out(&mut self) -> &mut Vec<u8> {
        self.out
    }

    fn write_binary(&mut self, bytes: &[u8]) -> Result<()> {
        bail!(
            "JSON cannot hold {}, which is not UTF-8", excerpt(bytes, 40);
            "write `.parquet` or `.tfrecord`, or use `io.encode_base64`"
        )
    }

    fn spelling(number: &[u8]) -> &'static [u8] {
        match number {
            b"nan" => b"NaN",
            b"inf" => b"Infinity",
            _ => b"-Infinity",
        }
    }

    fn write_sparse(&mut self, sparse: &Sparse) -> Result<()> {
        bail!("JSON cannot hold {}", sparse.spec(); "use `sparse.to_dense`, or write its indices and values")
    }
}
