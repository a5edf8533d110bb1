//! Text files as a string for each line.

use std::sync::Arc;

use super::encoding::Encoding;
use super::source::{Fields, FileReader, RecordParser, Request, Rows, Source, Task};
use super::text::{Block, Lines, locate_lines};
use crate::error::Result;
use crate::storage::input::Input;
use crate::storage::paths::FilePath;
use crate::tensor::{Column, DType, StringsBuilder, TensorSpec, Tree};

pub struct TextLines(pub Encoding);

impl Source for TextLines {
    fn spec(&self) -> Option<Tree<TensorSpec>> {
        Some(Tree::Leaf(TensorSpec::scalar(DType::String)))
    }

    fn is_indexable(&self) -> bool {
        true
    }

    fn open(&self, file: &FilePath, _: &Fields) -> Result<Box<dyn FileReader>> {
        Ok(Box::new(Lines::new(Input::open(file)?, self.0)?))
    }
}

impl FileReader for Lines {
    fn locate(&mut self, note: &mut dyn FnMut(u64, u64)) -> Result<bool> {
        locate_lines(
            &self.path().clone(),
            || self.next_block(usize::MAX),
            |block| Some(block.line_numbers().collect()),
            note,
        )
    }

    fn parser(&self) -> Option<RecordParser> {
        Some(Arc::new(|text, line| vec![Ok(split(&Block::of_lines(text, line)))]))
    }

    fn next_task(&mut self, request: Request) -> Result<Option<Task>> {
        Ok(self.next_block(request.rows)?.map(|block| Task::new(block.line_count, move || vec![Ok(split(&block))])))
    }
}

fn split(block: &Block) -> Rows {
    let mut lines = StringsBuilder::with_capacity(block.line_count, block.text.bytes().len());
    block.lines().for_each(|line| lines.push(line));
    let columns = Tree::Leaf(Column::Stacked(lines.into_vector()));
    Rows { columns, numbers: block.line_numbers().collect(), unit: "line" }
}
