//! Where the arrays of a batch lie in its file, so that some rows of some columns can be fetched without the rest.

use std::ops::Range;

use arrow_array::ArrayRef;
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow_data::{ArrayData, BufferSpec, layout};
use arrow_ipc::{FieldNode, MetadataVersion};
use arrow_schema::{DataType, Field, Fields};

use super::messages::{Batch, IpcFile};
use super::table::children;
use crate::error::{Error, Result};
use crate::formats::guard::without_panic;
use crate::limits::check_tensor_bytes;
use crate::storage::contents::fetch_ahead;
use crate::storage::remote::PAGE_BYTES;

const VIEW_BYTES: usize = 16;
/// A view holds a text of up to this length itself.
const INLINE_BYTES: usize = 12;

/// What the first buffer of an array holds for each row.
#[derive(Clone, Copy)]
enum Shape {
    Bit,
    /// A value or a dictionary's key, of so many bytes.
    Value(usize),
    /// An offset of so many bytes, into the second buffer or the child.
    Offset(usize),
    /// A text, or where it lies in the later buffers.
    View,
    /// There is no buffer, and a row has so many rows of each child.
    Nested(usize),
}

/// One array. Its ranges are of the file.
pub struct Stored {
    data_type: DataType,
    shape: Shape,
    length: usize,
    null_count: usize,
    /// None if nothing is null.
    validity: Option<Range<usize>>,
    buffers: Vec<Range<usize>>,
    children: Vec<Stored>,
    dictionary: Option<ArrayRef>,
}

/// What some rows of an array point at.
#[derive(Default)]
struct Inner {
    rows_of_children: Range<usize>,
    texts: Vec<Range<usize>>,
}

/// Goes through the lists in a batch's header, which are in depth-first order.
struct Walk<'a> {
    batch: &'a Batch,
    version: MetadataVersion,
    nodes: Box<dyn Iterator<Item = &'a FieldNode> + 'a>,
    buffers: Box<dyn Iterator<Item = &'a arrow_ipc::Buffer> + 'a>,
    variadic_counts: Box<dyn Iterator<Item = i64> + 'a>,
}

impl Walk<'_> {
    fn buffer(&mut self) -> Option<Range<usize>> {
        let buffer = self.buffers.next()?;
        let start = usize::try_from(buffer.offset()).ok()?;
        part_of(&self.batch.body, start..start.checked_add(buffer.length().try_into().ok()?)?)
    }

    fn array(&mut self, field: &Field) -> Option<Stored> {
        let node = self.nodes.next()?;
        let data_type = field.data_type();
        let layout = layout(data_type);
        let is_old_union = matches!(data_type, DataType::Union(..)) && self.version < MetadataVersion::V5;
        let validity = if layout.can_contain_null_mask || is_old_union { Some(self.buffer()?) } else { None };
        let more = if layout.variadic { usize::try_from(self.variadic_counts.next()?).ok()? } else { 0 };
        let buffers = (0..layout.buffers.len().checked_add(more)?).map(|_| self.buffer()).collect::<Option<_>>()?;
        let inner_fields: Vec<_> = match data_type {
            DataType::ListView(item) | DataType::LargeListView(item) => vec![item],
            DataType::RunEndEncoded(ends, values) => vec![ends, values],
            DataType::Union(fields, _) => fields.iter().map(|(_, field)| field).collect(),
            _ => children(data_type).iter().collect(),
        };
        let shape = match (data_type, &layout.buffers[..]) {
            (&DataType::FixedSizeList(_, size), _) => Shape::Nested(size.try_into().ok()?),
            (_, []) => Shape::Nested(1),
            _ if layout.variadic => Shape::View,
            (_, &[BufferSpec::FixedWidth { byte_width, .. }]) if inner_fields.is_empty() => Shape::Value(byte_width),
            (_, &[BufferSpec::FixedWidth { byte_width, .. }, ..]) => Shape::Offset(byte_width),
            _ => Shape::Bit,
        };
        #[expect(deprecated, reason = "the library's own reader finds a field's dictionary this way, and no other")]
        let words = field.dict_id().and_then(|id| self.batch.dictionaries.get(&id)).cloned();
        let dictionary = match data_type {
            DataType::Dictionary(_, values) => Some(words.unwrap_or_else(|| arrow_array::new_empty_array(values))),
            _ => None,
        };
        Some(Stored {
            data_type: data_type.clone(),
            shape,
            length: node.length().try_into().ok()?,
            null_count: node.null_count().max(0) as usize,
            validity: validity.filter(|_| node.null_count() > 0),
            buffers,
            children: inner_fields.into_iter().map(|field| self.array(field)).collect::<Option<_>>()?,
            dictionary,
        })
    }
}

/// The `chosen` columns of `batch`, in that order.
pub fn columns(batch: &Batch, fields: &Fields, chosen: &[usize]) -> Result<Vec<Stored>> {
    let (header, version) = batch.header()?;
    let mut walk = Walk {
        batch,
        version,
        nodes: Box::new(header.nodes().into_iter().flatten()),
        buffers: Box::new(header.buffers().into_iter().flatten()),
        variadic_counts: Box::new(header.variadicBufferCounts().into_iter().flatten()),
    };
    let all = without_panic(|| fields.iter().map(|field| walk.array(field)).collect::<Vec<_>>());
    let mut all = all.filter(|all| all.iter().all(Option::is_some)).ok_or_else(|| misplaced(&batch.file))?;
    let column = |&position: &usize| all[position].take().filter(|column| column.length as u64 == batch.rows);
    chosen.iter().map(column).collect::<Option<_>>().ok_or_else(|| misplaced(&batch.file))
}

fn misplaced(file: &IpcFile) -> Error {
    file.damaged("a batch points at bytes or rows that it doesn't have")
}

/// `part`, which is counted from the start of `whole`. None unless it lies inside.
fn part_of(whole: &Range<usize>, part: Range<usize>) -> Option<Range<usize>> {
    (part.start <= part.end && part.end <= whole.len()).then(|| whole.start + part.start..whole.start + part.end)
}

fn scaled(rows: &Range<usize>, factor: usize) -> Option<Range<usize>> {
    Some(rows.start.checked_mul(factor)?..rows.end.checked_mul(factor)?)
}

/// A little-endian number of 4 or 8 bytes. A negative one is read as huge, and so lies outside any buffer.
fn number(bytes: &[u8]) -> usize {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte))
}

/// A bit for each of `rows`, from the `bytes` that hold them.
fn bits_of(rows: &Range<usize>, bytes: Vec<u8>) -> BooleanBuffer {
    BooleanBuffer::new(Buffer::from_vec(bytes), rows.start % 8, rows.len())
}

fn set_number(bytes: &mut [u8], number: usize) {
    bytes.copy_from_slice(&(number as u64).to_le_bytes()[..bytes.len()]);
}

impl Stored {
    /// Its buffers and those of its children.
    pub fn all_buffers(&self) -> Vec<Range<usize>> {
        let own = self.validity.iter().chain(&self.buffers).cloned();
        own.chain(self.children.iter().flat_map(Stored::all_buffers)).collect()
    }

    /// The rows whose validity is read for `rows`. Where a page holds that of all, their nulls can be counted.
    fn checked_rows(&self, rows: &Range<usize>) -> Range<usize> {
        if self.length / 8 <= PAGE_BYTES as usize { 0..self.length } else { rows.clone() }
    }

    /// Which of `rows` are null, given the `bytes` of the validity of the [`Stored::checked_rows`].
    fn nulls(&self, rows: &Range<usize>, bytes: Vec<u8>) -> Option<NullBuffer> {
        let checked = self.checked_rows(rows);
        let nulls = NullBuffer::new(bits_of(&checked, bytes));
        let least = self.null_count.saturating_sub(self.length - checked.len());
        let is_sound = (least..=self.null_count).contains(&nulls.null_count());
        is_sound.then(|| nulls.slice(rows.start - checked.start, rows.len()))
    }

    /// Where `rows` lie in its validity and in its first buffer. A range is empty if it has no such buffer.
    fn ranges_of(&self, rows: &Range<usize>) -> Option<[Range<usize>; 2]> {
        (rows.end <= self.length).then_some(())?;
        let bits = |rows: &Range<usize>| rows.start / 8..rows.end.div_ceil(8);
        let validity = self.validity.as_ref().map_or(Some(0..0), |all| part_of(all, bits(&self.checked_rows(rows))))?;
        let own = match self.shape {
            Shape::Bit => bits(rows),
            Shape::Value(width) => scaled(rows, width)?,
            Shape::Offset(width) => scaled(&(rows.start..rows.end + 1), width)?,
            Shape::View => scaled(rows, VIEW_BYTES)?,
            Shape::Nested(_) => return Some([validity, 0..0]),
        };
        Some([validity, part_of(&self.buffers[0], own)?])
    }

    /// Follows `own`, the part of its first buffer for `rows`, and makes that point into just what is found.
    fn follow(&self, rows: &Range<usize>, own: &mut [u8]) -> Option<Inner> {
        let mut inner = Inner::default();
        match self.shape {
            Shape::Bit | Shape::Value(_) => {}
            Shape::Nested(size) => inner.rows_of_children = scaled(rows, size)?,
            Shape::Offset(width) => {
                let span = number(&own[..width])..number(&own[own.len() - width..]);
                for offset in own.chunks_exact_mut(width) {
                    set_number(offset, number(offset).checked_sub(span.start)?);
                }
                match self.buffers.get(1) {
                    Some(text) => inner.texts.push(part_of(text, span)?),
                    None => inner.rows_of_children = span,
                }
            }
            Shape::View => {
                let mut total = 0;
                for view in own.chunks_exact_mut(VIEW_BYTES).filter(|view| number(&view[..4]) > INLINE_BYTES) {
                    let [length, buffer, start] = [0, 8, 12].map(|at| number(&view[at..at + 4]));
                    let text = part_of(self.buffers.get(1 + buffer)?, start..start + length)?;
                    match inner.texts.last_mut() {
                        Some(last) if last.end == text.start => last.end = text.end,
                        _ => inner.texts.push(text),
                    }
                    set_number(&mut view[8..12], 0);
                    set_number(&mut view[12..], u32::try_from(total).ok()? as usize);
                    total += length;
                }
            }
        }
        Some(inner)
    }

    /// Some rows of an array that isn't compressed.
    pub fn read(&self, file: &IpcFile, rows: Range<usize>) -> Result<ArrayData> {
        if rows.is_empty() {
            return Ok(ArrayData::new_empty(&self.data_type));
        }
        let [validity, own] = self.ranges_of(&rows).ok_or_else(|| misplaced(file))?;
        let mut own = file.contents.read(own)?.into_owned();
        let inner = self.follow(&rows, &mut own).ok_or_else(|| misplaced(file))?;
        let mut array = ArrayData::builder(self.data_type.clone()).len(rows.len()).align_buffers(true);
        if self.validity.is_some() {
            let nulls = self.nulls(&rows, file.contents.read(validity)?.into_owned());
            array = array.nulls(Some(nulls.ok_or_else(|| file.damaged("a batch has other nulls than it counts"))?));
        }
        array = match self.shape {
            Shape::Bit => array.add_buffer(bits_of(&rows, own).sliced()),
            Shape::Nested(_) => array,
            _ => array.add_buffer(Buffer::from_vec(own)),
        };
        if self.buffers.len() > 1 {
            let bytes: usize = inner.texts.iter().map(Range::len).sum();
            check_tensor_bytes(format_args!("a part of {}", file.path), bytes as f64)?;
            let mut text = Vec::with_capacity(bytes);
            for range in inner.texts {
                text.extend_from_slice(&file.contents.read(range)?);
            }
            array = array.add_buffer(Buffer::from_vec(text));
        }
        for child in &self.children {
            array = array.add_child_data(child.read(file, inner.rows_of_children.clone())?);
        }
        if let Some(words) = &self.dictionary {
            array = array.add_child_data(words.to_data());
        }
        file.guarded(|| array.build())
    }
}

/// Asks stores for some rows of each of several arrays. Offsets must come before what they point at can be asked for,
/// so it takes a round of requests for each level of lists.
pub fn fetch_rows(mut level: Vec<(&IpcFile, &Stored, Range<usize>)>) -> Result<()> {
    let mut wanted = Vec::new();
    while !level.is_empty() {
        let mut pointers = Vec::new();
        while let Some((file, array, rows)) = level.pop() {
            let Some([validity, own]) = array.ranges_of(&rows).filter(|_| !rows.is_empty()) else { continue };
            wanted.extend([(&file.contents, validity), (&file.contents, own.clone())]);
            match array.shape {
                Shape::Bit | Shape::Value(_) => {}
                Shape::Offset(_) | Shape::View => pointers.push((file, array, rows, own)),
                Shape::Nested(size) => {
                    let inner = scaled(&rows, size).unwrap_or_default();
                    level.extend(array.children.iter().map(|child| (file, child, inner.clone())));
                }
            }
        }
        fetch_ahead(wanted.drain(..).rev());
        for (file, array, rows, own) in pointers.into_iter().rev() {
            let inner = array.follow(&rows, file.contents.read(own)?.to_mut()).unwrap_or_default();
            wanted.extend(inner.texts.into_iter().map(|text| (&file.contents, text)));
            level.extend(array.children.iter().map(|child| (file, child, inner.rows_of_children.clone())));
        }
        fetch_ahead(wanted.drain(..));
    }
    Ok(())
}
