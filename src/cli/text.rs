//! Results for people: on one line where that hides nothing, and otherwise an item a line.

use unicode_width::UnicodeWidthStr;

use super::Printer;
use crate::error::Result;
use crate::interp::Value;
use crate::plan::{Dataset, Size};
use crate::tensor::{Tensor, key};

/// How many elements stand for a dataset that is looked at and not run.
const PREVIEW: u64 = 5;
const INDENT: usize = 2;

impl Printer<'_> {
    /// Lines after the first are indented by `indent`.
    pub(super) fn write_text(&mut self, value: &Value, indent: usize) -> Result<()> {
        let (items, [open, close]) = match value {
            Value::Dataset(dataset) => return self.write_preview(dataset, indent),
            Value::List(items) if !fits_a_line(value) => (items, ["[", "]"]),
            Value::Tuple(items) if !fits_a_line(value) => (items, ["(", ")"]),
            Value::Record(record) if !fits_a_line(value) => (&record.values, ["{", "}"]),
            _ => {
                let margin = format!("\n{:indent$}", "");
                let blocks: Vec<_> =
                    value.to_string().split("\n\n").map(|block| block.replace('\n', &margin)).collect();
                self.has_ellipsis |= blocks.iter().any(|block| block.contains("..."));
                self.put(&blocks.join(&format!("\n{margin}")));
                return Ok(());
            }
        };
        self.put(open);
        for (position, item) in items.iter().enumerate() {
            let label = if let Value::Record(record) = value { key(&record.names[position]) + ": " } else { "".into() };
            self.new_line(indent + INDENT, &label)?;
            let is_tensor = matches!(item, Value::Tensor(_));
            self.write_text(item, indent + INDENT + if is_tensor { label.width() } else { 0 })?;
        }
        self.new_line(indent, close)
    }

    /// The spec, the size and the first few elements.
    fn write_preview(&mut self, dataset: &Dataset, indent: usize) -> Result<()> {
        self.put(&format!("{dataset:?}, {}", dataset.size));
        // Each line is shown before the next element is waited for, which may fail or never come.
        self.end_line()?;
        let mut shown = 0;
        for element in self.machine.open_at(dataset, 0)?.elements(PREVIEW).take(PREVIEW as usize) {
            self.new_line(indent + INDENT, &Value::from_element(&element?)?.inline())?;
            self.end_line()?;
            shown += 1;
        }
        if shown == PREVIEW && dataset.size != Size::Exactly(PREVIEW) {
            self.new_line(indent + INDENT, "...")?;
        }
        Ok(())
    }

    fn new_line(&mut self, indent: usize, text: &str) -> Result<()> {
        self.end_line().map(|()| self.put(&format!("{:indent$}{text}", "")))
    }
}

/// Whether it holds no dataset, and no tensor but scalars and short vectors.
fn fits_a_line(value: &Value) -> bool {
    match value {
        Value::Dataset(_) => false,
        Value::Tensor(term) => {
            term.known().and_then(Tensor::as_dense).is_some_and(|dense| dense.rank() < 2 && dense.fits_inline())
        }
        _ => value.items().is_none_or(|items| items.iter().all(fits_a_line)),
    }
}
