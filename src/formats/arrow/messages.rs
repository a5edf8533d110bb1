//! Finds the schema and the batches of an Arrow IPC file or stream. Of a batch it reads only the header.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_ipc::reader::read_dictionary;
use arrow_ipc::{Block, Footer, Message, MetadataVersion, root_as_footer, root_as_message};
use arrow_schema::{ArrowError, SchemaRef};

use crate::error::{Error, Result, ensure, fault};
use crate::formats::guard::without_panic;
use crate::limits::check_record_bytes;
use crate::storage::contents::{Contents, fetch_ahead};
use crate::storage::input::Input;
use crate::storage::mapped::Watch;
use crate::storage::paths::FilePath;
use crate::storage::remote::PAGE_BYTES;
use crate::tensor::Buffer;
use crate::wording::printable;

const MAGIC: &[u8] = b"ARROW1\0\0";
const CONTINUATION: [u8; 4] = [0xff; 4];
/// A header comes after the continuation and its own length.
const PREFIX_BYTES: usize = 8;
/// More than any writer pads the magic number to.
const HEAD_BYTES: usize = 1024;
/// How many headers a store is asked for at once.
const HEADERS_AHEAD: usize = 1024;

type Dictionaries = Arc<HashMap<i64, ArrayRef>>;

pub struct IpcFile {
    pub path: FilePath,
    pub contents: Contents,
}

pub struct Batch {
    pub file: Arc<IpcFile>,
    header: Buffer,
    pub body: Range<usize>,
    pub rows: u64,
    pub is_compressed: bool,
    pub dictionaries: Dictionaries,
}

impl Batch {
    pub fn header(&self) -> Result<(arrow_ipc::RecordBatch<'_>, MetadataVersion)> {
        let message = self.file.parsed(&self.header)?;
        let header = message.header_as_record_batch().ok_or_else(|| self.file.damaged("it has changed"))?;
        Ok((header, message.version()))
    }
}

/// What one file holds.
pub struct Scan {
    pub schema: SchemaRef,
    pub batches: Vec<Batch>,
    /// The positions, in depth-first order, of the arrays that have a null in any batch.
    pub with_nulls: BTreeSet<usize>,
    /// Whether it is a stream that stops without the mark of its end.
    pub lacks_end: bool,
}

/// A message that lies whole in its file.
struct Framed {
    offset: usize,
    header: Buffer,
    body: Range<usize>,
}

struct Lent(Buffer);

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        self.0.bytes()
    }
}

pub fn scan(path: &FilePath, watch: &Watch) -> Result<Scan> {
    let file = Arc::new(IpcFile { path: path.clone(), contents: Contents::open(path, Input::open, watch)? });
    let headers = IpcFile { path: path.clone(), contents: file.contents.for_headers() };
    let (schema, messages, lacks_end) = headers.schema_and_messages()?;
    let mut scan = Scan { schema, batches: Vec::new(), with_nulls: BTreeSet::new(), lacks_end };
    let mut dictionaries = Dictionaries::default();
    for Framed { offset, header, body } in messages {
        let message = file.parsed(&header)?;
        if let Some(words) = message.header_as_dictionary_batch() {
            let body = file.lent(body)?;
            file.check_sizes(words.data(), &body)?;
            let known = Arc::make_mut(&mut dictionaries);
            file.guarded(|| read_dictionary(&body, words, &scan.schema, known, &message.version()))?;
            continue;
        }
        let batch = message.header_as_record_batch().ok_or_else(|| file.no_batch(offset))?;
        // The first node is the first column, which has a value for each row.
        let first_column = batch.nodes().into_iter().flatten().next().map(|node| node.length());
        if batch.length() < 0 || first_column.map_or(!scan.schema.fields().is_empty(), |rows| rows != batch.length()) {
            return Err(file.no_batch(offset));
        }
        let nodes = batch.nodes().into_iter().flatten().enumerate();
        scan.with_nulls.extend(nodes.filter(|(_, node)| node.null_count() > 0).map(|(position, _)| position));
        scan.batches.push(Batch {
            file: file.clone(),
            body,
            rows: batch.length() as u64,
            is_compressed: batch.compression().is_some(),
            dictionaries: dictionaries.clone(),
            header,
        });
    }
    Ok(scan)
}

impl IpcFile {
    pub fn guarded<T>(&self, work: impl FnOnce() -> Result<T, ArrowError>) -> Result<T> {
        let outcome = without_panic(work)
            .map_or(Err("its bytes cannot be decoded".into()), |own| own.map_err(|cause| cause.to_string()));
        outcome.map_err(|cause| self.damaged(&printable(cause.as_bytes())))
    }

    pub fn damaged(&self, cause: &str) -> Error {
        fault!("{} is cut short or damaged: {cause}", self.path; "copy or download the file again")
    }

    fn no_batch(&self, offset: usize) -> Error {
        self.damaged(&format!("the header of the batch at offset {offset} is lost"))
    }

    /// Some of its bytes as the library takes them. Those of a local file are not copied.
    pub fn lent(&self, range: Range<usize>) -> Result<arrow_buffer::Buffer> {
        Ok(bytes::Bytes::from_owner(Lent(self.contents.buffer(range)?)).into())
    }

    /// Each compressed buffer begins with its full size, which the library would allocate unasked.
    pub fn check_sizes(&self, batch: Option<arrow_ipc::RecordBatch>, body: &[u8]) -> Result<()> {
        let buffers =
            batch.filter(|batch| batch.compression().is_some()).and_then(|batch| batch.buffers()).into_iter().flatten();
        let size = |buffer: &arrow_ipc::Buffer| {
            Some(i64::from_le_bytes(*body.get(buffer.offset() as usize..)?.first_chunk()?).max(0) as u64)
        };
        let total = buffers.filter(|buffer| buffer.length() >= 8).filter_map(size).fold(0, u64::saturating_add);
        check_record_bytes(format_args!("a batch of {}", self.path), total)
    }

    /// `header` has been parsed before.
    fn parsed<'a>(&self, header: &'a Buffer) -> Result<Message<'a>> {
        root_as_message(header.bytes()).map_err(|_| self.damaged("it has changed"))
    }

    /// None at the mark that ends a stream.
    fn message_at(&self, offset: usize) -> Result<Option<Framed>> {
        let cut = || self.damaged(&format!("no whole message begins at offset {offset}"));
        let after = |start: usize, length: usize| start.checked_add(length).filter(|&end| end <= self.contents.size());
        let start = after(offset, PREFIX_BYTES).ok_or_else(cut)?;
        let prefix = self.contents.read(offset..start)?;
        let length = prefix.strip_prefix(&CONTINUATION).and_then(<[u8]>::first_chunk).ok_or_else(cut)?;
        let length @ 1.. = u32::from_le_bytes(*length) as usize else { return Ok(None) };
        let body_start = after(start, length).ok_or_else(cut)?;
        let header = self.contents.buffer(start..body_start)?;
        let body_length = root_as_message(header.bytes()).map_err(|_| cut())?.bodyLength();
        let end = usize::try_from(body_length).ok().and_then(|length| after(body_start, length)).ok_or_else(cut)?;
        Ok(Some(Framed { offset, header, body: body_start..end }))
    }

    /// Like [`IpcFile::message_at`], where there need be none. A failure of the store is still an error.
    fn any_message_at(&self, offset: usize) -> Result<Option<Framed>> {
        self.message_at(offset).or_else(|error| if error.is_bad_element() { Ok(None) } else { Err(error) })
    }

    /// The messages are its dictionaries and batches. With them comes [`Scan::lacks_end`].
    fn schema_and_messages(&self) -> Result<(SchemaRef, Vec<Framed>, bool)> {
        let head = self.contents.read(0..HEAD_BYTES)?;
        let converted = |schema: Option<arrow_ipc::Schema>| {
            let schema = schema.ok_or_else(|| self.damaged("it has no schema"))?;
            self.guarded(|| arrow_ipc::convert::try_fb_to_schema(schema)).map(Arc::new)
        };
        let Some(padded) = head.strip_prefix(MAGIC) else {
            ensure!(
                head.starts_with(&CONTINUATION), "{} is not an Arrow file or stream", self.path;
                "see what it is with `tfp inspect`"
            );
            let first = self.any_message_at(0)?.ok_or_else(|| self.damaged("it has no schema"))?;
            let messages = self.walked(first.body.end)?;
            let lacks_end = messages.last().unwrap_or(&first).body.end == self.contents.size();
            return Ok((converted(self.parsed(&first.header)?.header_as_schema())?, messages, lacks_end));
        };
        let footer = self.footer()?;
        let footer = footer.as_ref().and_then(|footer| root_as_footer(footer.bytes()).ok());
        let footer = footer.ok_or_else(|| self.damaged("it has no footer"))?;
        let start = MAGIC.len() + padded.iter().position(|&byte| byte != 0).unwrap_or(0);
        let after_schema = self.any_message_at(start)?.map(|first| first.body.end);
        let messages = self.listed(footer, after_schema)?;
        Ok((converted(footer.schema())?, messages, false))
    }

    fn footer(&self) -> Result<Option<Buffer>> {
        const TRAILER_BYTES: usize = 10;
        let end = self.contents.size().saturating_sub(TRAILER_BYTES);
        let trailer = self.contents.read(end..self.contents.size())?;
        let length = trailer.strip_suffix(&MAGIC[..6]).and_then(<[u8]>::first_chunk);
        let start = length.and_then(|length| end.checked_sub(u32::from_le_bytes(*length) as usize));
        start.map(|start| self.contents.buffer(start..end)).transpose()
    }

    /// The messages of a stream, from the end of its schema on.
    fn walked(&self, mut offset: usize) -> Result<Vec<Framed>> {
        let mut messages = Vec::new();
        while offset < self.contents.size() {
            let Some(message) = self.message_at(offset)? else {
                self.require_zeros_after(offset)?;
                break;
            };
            offset = message.body.end;
            messages.push(message);
            if self.contents.is_in_store() {
                self.guess_ahead(&messages);
            }
        }
        Ok(messages)
    }

    /// Only a stream's header tells where the next one is, so each would be a round trip. This asks a store for the
    /// coming ones where the `earlier` messages were all of one size, or so small that all bytes may as well come.
    fn guess_ahead(&self, earlier: &[Framed]) {
        const STEP: usize = 32;
        if earlier.len() < 4 || !(earlier.len().is_power_of_two() || earlier.len().is_multiple_of(STEP)) {
            return;
        }
        let recent = &earlier[earlier.len() - (earlier.len() / 2).min(STEP)..];
        let last = &recent[recent.len() - 1];
        let size = |message: &Framed| message.body.end - message.offset;
        let count = (4 * recent.len()).min(earlier.len());
        let mean_size = (last.body.end - recent[0].offset) / recent.len();
        if mean_size <= PAGE_BYTES as usize {
            fetch_ahead([(&self.contents, last.body.end..last.body.end + count * mean_size)]);
        } else if recent.iter().all(|message| size(message) == mean_size) {
            let starts = (0..count).map(|nth| last.body.end + nth * mean_size);
            fetch_ahead(starts.map(|start| (&self.contents, start..start + last.body.start - last.offset)));
        }
    }

    /// `end` is where the mark lies that ends a stream.
    fn require_zeros_after(&self, end: usize) -> Result<()> {
        const STEP_BYTES: usize = 1 << 20;
        for start in (end + PREFIX_BYTES..self.contents.size()).step_by(STEP_BYTES) {
            if self.contents.read(start..start + STEP_BYTES)?.iter().any(|&byte| byte != 0) {
                return Err(self.damaged(&format!("its stream ends at offset {end}, but more follows")));
            }
        }
        Ok(())
    }

    /// The messages of a file, as its `footer` lists them. It must not pass over any.
    fn listed(&self, footer: Footer, after_schema: Option<usize>) -> Result<Vec<Framed>> {
        let blocks: Vec<_> = footer.dictionaries().into_iter().chain(footer.recordBatches()).flatten().collect();
        let offsets: BTreeSet<_> = blocks.iter().map(|block| block.offset() as usize).collect();
        let header_end = |block: &Block| block.offset().wrapping_add(block.metaDataLength().into());
        let ends = blocks.iter().map(|block| header_end(block).wrapping_add(block.bodyLength()) as usize);
        let mut is_sound = offsets.len() == blocks.len();
        for end in ends.chain(after_schema).filter(|end| !offsets.contains(end)) {
            is_sound = is_sound && self.any_message_at(end)?.is_none();
        }
        if !is_sound {
            return Err(self.damaged("its footer doesn't list each batch once"));
        }
        let mut messages = Vec::new();
        for some in blocks.chunks(HEADERS_AHEAD) {
            fetch_ahead(some.iter().map(|block| (&self.contents, block.offset() as usize..header_end(block) as usize)));
            for offset in some.iter().map(|block| block.offset() as usize) {
                messages.push(self.message_at(offset)?.ok_or_else(|| self.no_batch(offset))?);
            }
        }
        Ok(messages)
    }
}
