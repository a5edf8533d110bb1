//! tfp's own encoding of numbers, bytes and columns, which checkpoints and caches are made of. Little-endian.

use std::path::Path;

use crate::error::{Error, Result, fault};
use crate::limits::{MAX_DEPTH, MAX_RANK};
use crate::storage::stamp::Pattern;
use crate::tensor::{Buffer, Column, DType, Dense, Dims, Form, Ragged, Sparse, StringsBuilder, Tensor, Tree};

#[derive(Default)]
pub struct Writer(pub Vec<u8>);

/// The tags of the format. They never change.
mod tag {
    pub const NONE: u64 = 0;
    pub const TUPLE: u64 = 1;
    pub const RECORD: u64 = 2;
    /// A column as one tensor with a row for each element.
    pub const SLICES: u64 = 3;
    /// A column as one tensor for each element.
    pub const EACH: u64 = 4;
    pub const DENSE: u64 = 5;
    pub const SPARSE: u64 = 6;
    pub const RAGGED: u64 = 7;
    /// A record that stands for a list of objects, or for a map: the rank of an item, and then the record.
    pub const LIST: u64 = 8;
    pub const MAP: u64 = 9;
    /// A tensor that is a missing list or has missing rows: its level, those of its rows, and then the tensor.
    pub const MISSING_LISTS: u64 = 10;
    /// A dense tensor with missing values: their levels, and then the tensor.
    pub const MISSING_VALUES: u64 = 11;
}

impl Writer {
    /// As a base-128 varint.
    pub fn number(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.0.push(number as u8);
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.number(bytes.len() as u64);
        self.0.extend_from_slice(bytes);
    }

    pub fn list<T>(
        &mut self,
        items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
        mut write: impl FnMut(&mut Writer, T),
    ) {
        let items = items.into_iter();
        self.number(items.len() as u64);
        items.for_each(|item| write(self, item));
    }

    pub fn columns(&mut self, columns: &Tree<Column>) {
        match columns {
            Tree::None => self.number(tag::NONE),
            Tree::Tuple(children) => {
                self.number(tag::TUPLE);
                self.list(children, Writer::columns);
            }
            Tree::Record(names, children) => {
                if let Form::List { item_rank } | Form::Map { item_rank } = names.form {
                    self.number(if let Form::Map { .. } = names.form { tag::MAP } else { tag::LIST });
                    self.number(item_rank as u64);
                }
                self.number(tag::RECORD);
                self.list(names.iter().zip(children), |writer, (name, child)| {
                    writer.bytes(name.as_bytes());
                    writer.columns(child);
                });
            }
            Tree::Leaf(column) => match column {
                Column::Stacked(dense) => self.slices(&dense.clone().into()),
                Column::Jagged(ragged) => self.slices(&ragged.clone().into()),
                Column::Sparse(rows) => self.slices(&rows.stack(0..rows.rows()).into()),
                Column::Constant(..) | Column::Each(_) => {
                    self.number(tag::EACH);
                    self.list(column.iter(), |writer, row| writer.tensor(&row));
                }
            },
        }
    }

    fn slices(&mut self, tensor: &Tensor) {
        self.number(tag::SLICES);
        self.tensor(tensor);
    }

    fn tensor(&mut self, tensor: &Tensor) {
        let row_levels = tensor.as_ragged().and_then(Ragged::row_levels);
        if tensor.list_level() != 0 || row_levels.is_some() {
            self.number(tag::MISSING_LISTS);
            self.number(tensor.list_level().into());
            self.bytes(row_levels.unwrap_or_default());
        }
        match tensor {
            Tensor::Dense(dense) => {
                if let Some(levels) = dense.levels() {
                    self.number(tag::MISSING_VALUES);
                    self.bytes(levels);
                }
                self.number(tag::DENSE);
                self.dense(dense);
            }
            Tensor::Sparse(sparse) => {
                self.number(tag::SPARSE);
                self.sizes(sparse.shape());
                self.dense(sparse.indices());
                self.dense(sparse.values());
            }
            Tensor::Ragged(ragged) => {
                self.number(tag::RAGGED);
                self.dense(ragged.splits_tensor());
                self.tensor(ragged.values());
            }
        }
    }

    fn sizes(&mut self, sizes: &[usize]) {
        self.list(sizes, |writer, &size| writer.number(size as u64));
    }

    fn dense(&mut self, dense: &Dense) {
        self.bytes(dense.dtype().to_string().as_bytes());
        self.sizes(dense.shape());
        match dense.dtype() {
            dtype if dtype.is_string() => dense.strings().iter().for_each(|string| self.bytes(string)),
            _ => self.bytes(dense.bytes()),
        }
    }
}

/// What is left to read. It checks all that the tensor types rely on.
pub struct Reader<'a>(pub &'a [u8]);

fn malformed() -> Error {
    fault!("its content is malformed")
}

fn require(condition: bool) -> Result<()> {
    if condition { Ok(()) } else { Err(malformed()) }
}

impl<'a> Reader<'a> {
    pub fn number(&mut self) -> Result<u64> {
        let length = self.0.iter().take(10).position(|&byte| byte < 0x80).ok_or_else(malformed)? + 1;
        let digits = self.0.split_off(..length).ok_or_else(malformed)?;
        Ok(digits.iter().rev().fold(0, |number, &digit| number << 7 | u64::from(digit & 0x7f)))
    }

    pub fn size(&mut self) -> Result<usize> {
        usize::try_from(self.number()?).ok().filter(|&size| isize::try_from(size).is_ok()).ok_or_else(malformed)
    }

    pub fn bytes(&mut self) -> Result<&'a [u8]> {
        let length = self.size()?;
        self.0.split_off(..length).ok_or_else(malformed)
    }

    pub fn text(&mut self) -> Result<&'a str> {
        str::from_utf8(self.bytes()?).map_err(|_| malformed())
    }

    /// Every item takes at least a byte, so a lying count runs out of input before it runs out of memory.
    pub fn list<T>(&mut self, mut read: impl FnMut(&mut Reader<'a>) -> Result<T>) -> Result<Vec<T>> {
        (0..self.size()?).map(|_| read(self)).collect()
    }

    /// Columns that must have `rows` rows.
    pub fn columns(&mut self, rows: usize) -> Result<Tree<Column>> {
        self.tree(rows, 0)
    }

    fn tree(&mut self, rows: usize, depth: usize) -> Result<Tree<Column>> {
        require(depth <= MAX_DEPTH)?;
        Ok(match self.number()? {
            tag::NONE => Tree::None,
            tag::TUPLE => Tree::Tuple(self.list(|reader| reader.tree(rows, depth + 1))?),
            tag::RECORD => Tree::record(self.list(|reader| Ok((reader.text()?, reader.tree(rows, depth + 1)?)))?),
            form @ (tag::LIST | tag::MAP) => {
                let item_rank = self.size()?;
                require(self.0.first() == Some(&(tag::RECORD as u8)))?;
                self.tree(rows, depth)?.with_form(if form == tag::MAP {
                    Form::Map { item_rank }
                } else {
                    Form::List { item_rank }
                })
            }
            tag::SLICES => {
                let tensor = self.tensor(0)?;
                require(tensor.spec().shape.rank() > Some(0) && tensor.rows() == rows)?;
                Tree::Leaf(Column::slices(&tensor))
            }
            tag::EACH => {
                let tensors = self.list(|reader| reader.tensor(0))?;
                require(tensors.len() == rows)?;
                Tree::Leaf(Column::from_rows(tensors))
            }
            _ => return Err(malformed()),
        })
    }

    fn tensor(&mut self, depth: usize) -> Result<Tensor> {
        require(depth <= MAX_RANK)?;
        match self.number()? {
            tag::DENSE => self.dense().map(Tensor::from),
            tag::MISSING_VALUES => {
                let levels = self.bytes()?;
                require(self.number()? == tag::DENSE)?;
                let dense = self.dense()?;
                require(levels.len() == dense.size())?;
                Ok(dense.with_levels(levels.to_vec()).into())
            }
            tag::MISSING_LISTS => {
                let level = u8::try_from(self.number()?).map_err(|_| malformed())?;
                let row_levels = self.bytes()?;
                require(self.0.first() != Some(&(tag::MISSING_LISTS as u8)))?;
                let tensor = self.tensor(depth)?;
                require(level == 0 || tensor.rank() > 0 && tensor.rows() == 0)?;
                let Some(ragged) = tensor.as_ragged() else { return Ok(tensor.with_list_level(level)) };
                require(ragged.lengths().zip(row_levels).all(|(length, &level)| level == 0 || length == 0))?;
                Ok(ragged.clone().with_row_levels(row_levels.into()).with_list_level(level).into())
            }
            tag::SPARSE => {
                let (shape, indices, values) = (self.list(Reader::size)?, self.dense()?, self.dense()?);
                require(
                    indices.dtype() == DType::Int64
                        && values.rank() == 1
                        && indices.shape() == [values.size(), shape.len()],
                )?;
                require(
                    indices.values::<u64>().iter().zip(shape.iter().cycle()).all(|(&index, &size)| index < size as u64),
                )?;
                let ordered =
                    Sparse::new(indices.clone(), values.clone(), &shape, false).positions().is_sorted_by(|a, b| a < b);
                Ok(Sparse::new(indices, values, &shape, ordered).into())
            }
            tag::RAGGED => {
                let (splits, values) = (self.dense()?, self.tensor(depth + 1)?);
                require(
                    splits.dtype() == DType::Int64
                        && splits.rank() == 1
                        && values.as_sparse().is_none()
                        && values.spec().shape.rank() > Some(0),
                )?;
                let ends = splits.values::<i64>();
                require(ends.first() == Some(&0) && ends.is_sorted() && ends.last() == Some(&(values.rows() as i64)))?;
                Ok(Ragged::new(splits, values).into())
            }
            _ => Err(malformed()),
        }
    }

    fn dense(&mut self) -> Result<Dense> {
        let (dtype, shape) =
            (DType::from_name(self.text()?).ok_or_else(malformed)?, Dims::from(self.list(Reader::size)?));
        require(shape.iter().try_fold(8isize, |span, &size| span.checked_mul(size.max(1) as isize)).is_some())?;
        let size: usize = shape.iter().product();
        if dtype.is_string() {
            return Ok((0..size)
                .map(|_| self.bytes())
                .collect::<Result<StringsBuilder>>()?
                .finish(&shape)
                .retyped(dtype));
        }
        let bytes = self.bytes()?;
        require(bytes.len() == size * dtype.width() && (dtype != DType::Bool || bytes.iter().all(|&flag| flag <= 1)))?;
        Ok(Dense::from_buffer(dtype, &shape, Buffer::from(bytes.to_vec())))
    }
}

impl Pattern {
    pub fn write_stamped(files: &[(Pattern, u64)], writer: &mut Writer) {
        writer.list(files, |writer, (pattern, stamp)| {
            writer.bytes(&pattern.text);
            writer.bytes(pattern.base.to_string_lossy().as_bytes());
            writer.number(*stamp);
        });
    }

    pub fn read_stamped(reader: &mut Reader) -> Result<Vec<(Pattern, u64)>> {
        reader.list(|reader| {
            Ok((Pattern { text: reader.bytes()?.into(), base: Path::new(reader.text()?).into() }, reader.number()?))
        })
    }
}
