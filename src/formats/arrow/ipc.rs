//! Arrow IPC files and streams, by record number. Opening reads only the header of each batch.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use arrow_array::{ArrayRef, RecordBatch};
use arrow_ipc::reader::{read_dictionary, read_record_batch};
use arrow_ipc::{Block, Footer, Message, root_as_message};
use arrow_schema::{ArrowError, SchemaRef};

use super::table::Table;
use crate::error::{Error, Result, bail, ensure, fault};
use crate::formats::arrays::contents;
use crate::formats::guard::without_panic;
use crate::formats::source::{Numbered, Parts};
use crate::limits::check_record_bytes;
use crate::storage::mapped::Watch;
use crate::storage::paths::FilePath;
use crate::tensor::{Buffer, Column, TensorSpec, Tree};
use crate::wording::printable;

const MAGIC: &[u8] = b"ARROW1\0\0";
const CONTINUATION: [u8; 4] = [0xff; 4];

type Dictionaries = Arc<HashMap<i64, ArrayRef>>;

struct Lent(Buffer);

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        self.0.bytes()
    }
}

struct Batch {
    path: FilePath,
    header: Buffer,
    body: arrow_buffer::Buffer,
    rows: u64,
    dictionaries: Dictionaries,
    /// Kept where it only points into the file. None if it is compressed.
    decoded: Option<OnceLock<Result<RecordBatch>>>,
}

struct Files {
    schema: SchemaRef,
    table: Table,
    batches: Vec<Batch>,
    parts: Parts,
    /// The compressed batch that was read last.
    last: Mutex<Option<(usize, RecordBatch)>>,
}

fn guarded<T>(path: &FilePath, work: impl FnOnce() -> Result<T, ArrowError>) -> Result<T> {
    let outcome = without_panic(work)
        .map_or(Err("its bytes cannot be decoded".into()), |own| own.map_err(|cause| cause.to_string()));
    outcome.map_err(|cause| damaged(path, &printable(cause.as_bytes())))
}

fn damaged(path: &FilePath, cause: &str) -> Error {
    fault!("{path} is cut short or damaged: {cause}"; "copy or download the file again")
}

/// The header and the body of the message at `at`. None at the end.
fn message_at<'a>(path: &FilePath, bytes: &'a [u8], at: usize) -> Result<Option<(Message<'a>, [Range<usize>; 2])>> {
    let cut = || damaged(path, &format!("no whole message begins at offset {at}"));
    let Some((&CONTINUATION, rest)) = bytes.get(at..).and_then(<[u8]>::split_first_chunk) else { return Err(cut()) };
    let length @ 1.. = u32::from_le_bytes(*rest.first_chunk().ok_or_else(cut)?) as usize else { return Ok(None) };
    let header = at + 8..at + 8 + length;
    let message = bytes.get(header.clone()).and_then(|header| root_as_message(header).ok()).ok_or_else(cut)?;
    let end = usize::try_from(message.bodyLength()).ok().and_then(|length| header.end.checked_add(length));
    let body = header.end..end.filter(|&end| end <= bytes.len()).ok_or_else(cut)?;
    Ok(Some((message, [header, body])))
}

/// Adds the batches of one file, and gives its schema.
fn scan(path: &FilePath, all: Buffer, batches: &mut Vec<Batch>, with_nulls: &mut BTreeSet<usize>) -> Result<SchemaRef> {
    let bytes = all.bytes();
    let is_file = bytes.starts_with(MAGIC);
    let start =
        if is_file { bytes.iter().skip(MAGIC.len()).position(|&byte| byte != 0).unwrap_or(0) + MAGIC.len() } else { 0 };
    ensure!(is_file || bytes.starts_with(&CONTINUATION), "{path} is not an Arrow file or stream"; "see what it is with `tfp inspect`");
    let footer = is_file.then(|| footer(bytes).ok_or_else(|| damaged(path, "it has no footer"))).transpose()?;
    let first = message_at(path, bytes, start).ok().flatten();
    let after_schema = first.as_ref().map(|(_, [_, body])| body.end);
    let (schema, offsets) = match footer {
        Some(footer) => (footer.schema(), listed_offsets(path, bytes, footer, after_schema)?),
        None => {
            let offsets = after_schema.map_or(Ok(vec![]), |start| walked_offsets(path, bytes, start))?;
            (first.and_then(|(first, _)| first.header_as_schema()), offsets)
        }
    };
    let schema = schema.ok_or_else(|| damaged(path, "it has no schema"))?;
    let schema = Arc::new(guarded(path, || arrow_ipc::convert::try_fb_to_schema(schema))?);
    let (whole, mut dictionaries) =
        (arrow_buffer::Buffer::from(bytes::Bytes::from_owner(Lent(all.clone()))), Dictionaries::default());
    for offset in offsets {
        let no_batch = || damaged(path, &format!("the header of the batch at offset {offset} is lost"));
        let (message, [header, body]) = message_at(path, bytes, offset)?.ok_or_else(no_batch)?;
        let body = whole.slice_with_length(body.start, body.len());
        if let Some(words) = message.header_as_dictionary_batch() {
            check_sizes(path, words.data(), &body)?;
            guarded(path, || {
                read_dictionary(&body, words, &schema, Arc::make_mut(&mut dictionaries), &message.version())
            })?;
        } else {
            let batch = message.header_as_record_batch().ok_or_else(no_batch)?;
            // The first node is the first column, which has a value for each row.
            let first_column = batch.nodes().into_iter().flatten().next().map(|node| node.length());
            if batch.length() < 0 || first_column.map_or(!schema.fields().is_empty(), |rows| rows != batch.length()) {
                return Err(no_batch());
            }
            let nodes = batch.nodes().into_iter().flatten().enumerate();
            with_nulls.extend(nodes.filter(|(_, node)| node.null_count() > 0).map(|(position, _)| position));
            let (rows, decoded) = (batch.length() as u64, batch.compression().is_none().then(OnceLock::new));
            batches.push(Batch {
                path: path.clone(),
                header: all.slice(header),
                body,
                rows,
                dictionaries: dictionaries.clone(),
                decoded,
            });
        }
    }
    Ok(schema)
}

/// Where the dictionaries and batches of a stream begin. `at` is the end of its schema.
fn walked_offsets(path: &FilePath, bytes: &[u8], mut at: usize) -> Result<Vec<usize>> {
    let mut offsets = Vec::new();
    while at < bytes.len() {
        let Some((_, [_, body])) = message_at(path, bytes, at)? else {
            if bytes[at + 8..].iter().any(|&byte| byte != 0) {
                return Err(damaged(path, &format!("its stream ends at offset {at}, but more follows")));
            }
            break;
        };
        offsets.push(at);
        at = body.end;
    }
    Ok(offsets)
}

/// Where the dictionaries and batches of a file begin, as its `footer` says. It must not pass over any.
fn listed_offsets(path: &FilePath, bytes: &[u8], footer: Footer, after_schema: Option<usize>) -> Result<Vec<usize>> {
    let blocks = || footer.dictionaries().into_iter().chain(footer.recordBatches()).flatten();
    let offsets: Vec<_> = blocks().map(|block| block.offset() as usize).collect();
    let listed: BTreeSet<_> = offsets.iter().collect();
    let end_of =
        |block: &Block| block.offset().wrapping_add(block.metaDataLength().into()).wrapping_add(block.bodyLength());
    let mut ends = blocks().map(|block| end_of(block) as usize).chain(after_schema);
    let is_passed_over = |end: usize| !listed.contains(&end) && matches!(message_at(path, bytes, end), Ok(Some(_)));
    if listed.len() < offsets.len() || ends.any(is_passed_over) {
        return Err(damaged(path, "its footer doesn't list each batch once"));
    }
    Ok(offsets)
}

fn footer(bytes: &[u8]) -> Option<Footer<'_>> {
    let (rest, length) = bytes.strip_suffix(&MAGIC[..6])?.split_last_chunk()?;
    arrow_ipc::root_as_footer(&rest[rest.len().checked_sub(u32::from_le_bytes(*length) as usize)?..]).ok()
}

/// Each compressed buffer begins with its full size, which the library would allocate unasked.
fn check_sizes(path: &FilePath, batch: Option<arrow_ipc::RecordBatch>, body: &[u8]) -> Result<()> {
    let buffers =
        batch.filter(|batch| batch.compression().is_some()).and_then(|batch| batch.buffers()).into_iter().flatten();
    let size = |buffer: &arrow_ipc::Buffer| {
        Some(i64::from_le_bytes(*body.get(buffer.offset() as usize..)?.first_chunk()?).max(0) as u64)
    };
    let total = buffers.filter(|buffer| buffer.length() >= 8).filter_map(size).fold(0, u64::saturating_add);
    check_record_bytes(format_args!("a batch of {path}"), total)
}

pub fn read(paths: &[FilePath], wanted: Option<&[Arc<str>]>, watch: &Watch) -> Result<Arc<dyn Numbered>> {
    let (mut batches, mut with_nulls, mut first) = (Vec::new(), BTreeSet::new(), None);
    for path in paths {
        let own = scan(path, contents(path, watch)?, &mut batches, &mut with_nulls)?;
        ensure!(first.get_or_insert(own.clone()).fields() == own.fields(), "{path} has other columns than {}", paths[0]; "read each by itself");
    }
    let Some(schema) = first else { bail!("there is no Arrow file"; "name one") };
    let table = Table::new(schema.fields(), wanted, &with_nulls)
        .map_err(|error| error.within(format_args!("cannot read {}", paths[0])))?;
    Ok(Arc::new(Files {
        schema,
        table,
        parts: Parts::of(batches.iter().map(|batch| batch.rows)),
        batches,
        last: Mutex::default(),
    }))
}

impl Files {
    fn decode(&self, Batch { path, header, body, dictionaries, .. }: &Batch) -> Result<RecordBatch> {
        let message = root_as_message(header.bytes()).map_err(|_| damaged(path, "it has changed"))?;
        let batch = message.header_as_record_batch().ok_or_else(|| damaged(path, "it has changed"))?;
        check_sizes(path, Some(batch), body)?;
        guarded(path, || {
            read_record_batch(
                body,
                batch,
                self.schema.clone(),
                dictionaries,
                Some(&self.table.chosen),
                &message.version(),
            )
        })
    }

    fn batch(&self, position: usize) -> Result<RecordBatch> {
        let (batch, last) = (&self.batches[position], || self.last.lock().unwrap_or_else(PoisonError::into_inner));
        if let Some(kept) = &batch.decoded {
            return kept.get_or_init(|| self.decode(batch)).clone();
        }
        let known = last().clone().filter(|(own, _)| *own == position);
        known.map_or_else(
            || self.decode(batch).inspect(|new| *last() = Some((position, new.clone()))),
            |(_, known)| Ok(known),
        )
    }
}

impl Numbered for Files {
    fn spec(&self) -> Tree<TensorSpec> {
        self.table.spec()
    }

    fn count(&self) -> u64 {
        self.parts.total()
    }

    fn is_quick_at_random(&self) -> bool {
        self.batches.iter().all(|batch| batch.decoded.is_some())
    }

    fn rows(&self, numbers: &[u64]) -> Result<Tree<Column>> {
        let places: Vec<_> = numbers.iter().map(|&number| self.parts.find(number)).collect();
        let run = |run: &[(usize, usize)]| {
            let (batch, row) = run[0];
            let columns = self.table.columns(&self.batch(batch)?.slice(row, run.len()));
            columns.map_err(|error| error.within(format_args!("row {row} of a batch of {}", self.batches[batch].path)))
        };
        joined(places.chunk_by(|a, b| *b == (a.0, a.1 + 1)).map(run).collect::<Result<_>>()?)
    }
}

/// At least one part, and all of one structure.
pub(super) fn joined(parts: Vec<Tree<Column>>) -> Result<Tree<Column>> {
    let (leaves, mut leaf): (Vec<_>, _) = (parts.iter().map(Tree::leaves).collect(), 0..);
    Ok(parts[0].map(|_| {
        let leaf = leaf.next().unwrap_or_default();
        Column::concat(&leaves.iter().map(|part| part[leaf]).collect::<Vec<_>>())
    }))
}
