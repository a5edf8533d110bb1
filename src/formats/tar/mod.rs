//! WebDataset shards: tar archives in which neighbouring files with one stem make a sample.

mod members;

use std::sync::Arc;

pub use members::begins_archive;
use members::{Member, Members};
use rustc_hash::FxHashSet;

use super::source::{Fields, FileReader, RecordParser, Request, Rows, Source, Task, foreign_bookmark};
use crate::error::{Culprit, Error, Result, fault};
use crate::formats::sampling;
use crate::storage::input::Input;
use crate::storage::paths::FilePath;
use crate::tensor::{Column, DType, StringsBuilder, TensorSpec, Tree};
use crate::wording::{names, quoted};

/// The field that holds a sample's path less its extension.
pub const KEY: &str = "__key__";
/// How many files of an archive are looked at for their extensions. In a store it may be fewer.
const SURVEYED_MEMBERS: usize = 1000;
const LEAST_SURVEYED_MEMBERS: usize = 16;
/// A block ends with the sample that takes it past this size.
const BLOCK_BYTES: usize = 1 << 20;

/// Where the extension of a name with several dots begins.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Dots {
    /// At the first, as in WebDataset; but a sample that would lose a field by that is refused.
    #[default]
    Unstated,
    First,
    Last,
}

impl Dots {
    /// The key and the lowercase extension. None for a file of no sample.
    fn split(self, path: &[u8]) -> Option<(&[u8], String)> {
        let path = path.strip_prefix(b"./").unwrap_or(path);
        let top = path.split(|&byte| byte == b'/').next()?;
        let start = path.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1);
        if path.get(start) == Some(&b'.') || top.starts_with(b"__") && top.ends_with(b"__") {
            return None;
        }
        let mut dots = memchr::memchr_iter(b'.', &path[start..]);
        let dot = start + if self == Dots::Last { dots.next_back() } else { dots.next() }?;
        let extension = String::from_utf8_lossy(&path[dot + 1..]).to_lowercase();
        (!extension.is_empty() && extension != KEY).then(|| (&path[..dot], extension))
    }
}

/// The extensions near the start of the first archive that has any, sorted.
pub fn extensions(files: &[FilePath], dots: Dots) -> Result<Vec<Arc<str>>> {
    let mut found = std::collections::BTreeSet::new();
    let allowance = sampling::allowance(files) as u64;
    for file in files {
        let mut members = Members::new(Input::sample(file)?);
        let survey = (0..SURVEYED_MEMBERS).try_for_each(|seen| {
            let member = members.next().map_err(Some)?.ok_or(None)?;
            if seen >= LEAST_SURVEYED_MEMBERS && member.offset > allowance {
                return Err(None);
            }
            found.extend(dots.split(&member.path).map(|(_, extension)| Arc::from(extension)));
            members.skip(&member).map_err(Some)
        });
        match survey {
            // Later damage is for the reader to report, after the samples before it.
            Err(Some(error)) if found.is_empty() || !error.is_fault() => return Err(error),
            _ if found.is_empty() => {}
            _ => break,
        }
    }
    Ok(found.into_iter().collect())
}

/// The extensions to read.
#[derive(Clone)]
pub struct Extensions {
    pub names: Arc<[Arc<str>]>,
    /// Whether the script chose them, so that others are passed over and not reported.
    pub are_chosen: bool,
    pub dots: Dots,
}

impl Extensions {
    fn position(&self, extension: &str) -> Option<usize> {
        self.names.iter().position(|name| name.eq_ignore_ascii_case(extension))
    }

    /// The key is text, and so are the files that WebDataset takes for text. Any other file is bytes.
    fn dtype(&self, position: usize) -> DType {
        let is_text =
            |name: &str| matches!(name.rsplit('.').next(), Some("txt" | "text" | "transcript" | "cls" | "json"));
        if position == 0 || is_text(&self.names[position - 1]) { DType::String } else { DType::Bytes }
    }

    /// A record with `leaf` of each position: the key's is 0.
    fn record<T>(&self, mut leaf: impl FnMut(usize) -> T) -> Tree<T> {
        let all = [KEY.into()].into_iter().chain(self.names.iter().cloned());
        Tree::record(all.enumerate().map(|(position, name)| (name, Tree::Leaf(leaf(position)))))
    }
}

impl Source for Extensions {
    fn spec(&self) -> Option<Tree<TensorSpec>> {
        Some(self.record(|position| TensorSpec::scalar(self.dtype(position))))
    }

    fn is_divisible(&self) -> bool {
        false
    }

    fn can_skip_fields(&self) -> bool {
        true
    }

    fn is_indexable(&self) -> bool {
        true
    }

    fn open(&self, file: &FilePath, read: &Fields) -> Result<Box<dyn FileReader>> {
        Ok(Box::new(Samples { read: read.clone(), ..Samples::new(Input::open(file)?, self.clone()) }))
    }
}

struct Samples {
    /// None after the end, or after damage that loses the framing.
    members: Option<Members>,
    fields: Extensions,
    /// The others stay empty.
    read: Fields,
    /// The first file of the next sample, if its header has been read.
    upcoming: Option<Member>,
    /// The samples passed, bad ones included.
    count: u64,
    /// Hashes of the keys of the samples that lacked a field, since the rest of such a sample may lie elsewhere.
    incomplete: FxHashSet<u64>,
}

/// Samples by column with their numbers, and the error that follows them.
struct Block {
    columns: Tree<Column>,
    numbers: Vec<u64>,
    error: Option<Error>,
}

impl Samples {
    fn new(input: Input, fields: Extensions) -> Samples {
        Samples {
            members: Some(Members::new(input)),
            fields,
            read: Fields::default(),
            upcoming: None,
            count: 0,
            incomplete: FxHashSet::default(),
        }
    }

    /// At most `rows` samples; none at the end.
    fn next_block(&mut self, rows: usize) -> Option<Block> {
        let mut members = self.members.take()?;
        let mut columns: Vec<_> = (0..=self.fields.names.len()).map(|_| StringsBuilder::default()).collect();
        let (mut numbers, start) = (Vec::new(), members.input.position());
        let error = loop {
            match self.sample(&mut members, &mut columns) {
                Ok(None) => break None,
                Err(damage) => break Some(damage),
                Ok(Some(sample)) => {
                    self.count += 1;
                    if sample.is_ok() {
                        columns.iter_mut().for_each(StringsBuilder::end);
                        numbers.push(self.count - 1);
                    }
                    if sample.is_err() || numbers.len() >= rows || members.input.position() - start > BLOCK_BYTES as u64
                    {
                        self.members = Some(members);
                        break sample.err();
                    }
                }
            }
        };
        let columns = self.fields.record(|position| {
            Column::Stacked(std::mem::take(&mut columns[position]).into_vector().retyped(self.fields.dtype(position)))
        });
        Some(Block { columns, numbers, error })
    }

    /// Writes a sample to the open string of each column. After the inner error the next sample can still be read.
    fn sample(&mut self, members: &mut Members, columns: &mut [StringsBuilder]) -> Result<Option<Result<()>>> {
        let (mut key, mut seen, mut outcome) = (None::<Vec<u8>>, vec![false; self.fields.names.len()], Ok(()));
        // Extensions that a file would fill if its extension began at its last dot.
        let mut dotted = Vec::new();
        while let Some(member) = self.upcoming.take().map_or_else(|| members.next(), |member| Ok(Some(member)))? {
            let Some((own_key, extension)) = self.fields.dots.split(&member.path) else {
                members.skip(&member)?;
                continue;
            };
            if key.get_or_insert_with(|| own_key.into()) != own_key {
                self.upcoming = Some(member);
                break;
            }
            if let (Dots::Unstated, Some((_, last))) = (self.fields.dots, extension.rsplit_once('.')) {
                dotted.extend(self.fields.position(last).map(|field| (field, member.path.clone())));
            }
            let place = format_args!("{} in {}", quoted(&member.path), members.input.path());
            let problem = match self.fields.position(&extension) {
                None if self.fields.are_chosen => None,
                None => Some(fault!(
                    "{place} has an extension that the first samples lack";
                    "they have {}; list those that you want in `fields=[...]`", names(self.fields.names.iter())
                )),
                Some(_) if !member.is_regular => Some(
                    fault!("{place} is a link, or a sparse or special file"; "pack it with `tar --dereference --hard-dereference`, and no `--sparse`"),
                ),
                Some(field) if std::mem::replace(&mut seen[field], true) => {
                    Some(fault!("{place} comes twice"; "give each sample a name of its own"))
                }
                Some(field) if !self.read.has(1 + field) => None,
                Some(field) => {
                    members.read(&member, &mut columns[1 + field].bytes)?;
                    continue;
                }
            };
            outcome = outcome.and(problem.map_or(Ok(()), Err));
            members.skip(&member)?;
        }
        let Some(key) = key else { return Ok(None) };
        if seen.contains(&true) && seen.contains(&false) && !self.incomplete.insert(farmhash2::fingerprint64(&key)) {
            let (key, archive) = (quoted(&key), members.input.path());
            // Samples before it have lost fields too, so dropping this one would mend nothing.
            let error =
                fault!("the files of the sample {key} lie apart in {archive}"; "pack it with `tar --sort=name`");
            outcome = Err(error.blaming(Culprit::Script));
        }
        if let Some((field, path)) = dotted.iter().find(|(field, _)| !seen[*field]) {
            let error = fault!(
                "{} in {} has several dots, so the sample {} has no {}",
                quoted(path), members.input.path(), quoted(&key), names([&self.fields.names[*field]]);
                "pass `dotted_names=true` if an extension begins at the last dot, or `dotted_names=false` if at the first"
            );
            outcome = Err(error.blaming(Culprit::Script));
        }
        Ok(Some(outcome.map(|()| columns[0].bytes.extend(key))))
    }
}

impl FileReader for Samples {
    fn next_task(&mut self, request: Request) -> Result<Option<Task>> {
        let Some(Block { columns, numbers, error }) = self.next_block(request.rows) else { return Ok(None) };
        let rows = Rows { columns, numbers, unit: "sample" };
        Ok(Some(Task::new(rows.numbers.len(), || [Ok(rows)].into_iter().chain(error.map(Err)))))
    }

    fn locate(&mut self, note: &mut dyn FnMut(u64, u64)) -> Result<bool> {
        if self.members.as_ref().is_some_and(|members| members.input.is_compressed()) {
            return Ok(false);
        }
        self.read = Fields::only(&vec![false; 1 + self.fields.names.len()]);
        let mut offset = 0;
        while let Some(block) = self.next_block(1) {
            block.error.map_or(Ok(()), Err)?;
            block.numbers.iter().for_each(|&number| note(offset, number));
            offset = self.upcoming.as_ref().map_or(0, |member| member.offset);
        }
        Ok(true)
    }

    fn parser(&self) -> Option<RecordParser> {
        let (fields, read, path) =
            (self.fields.clone(), self.read.clone(), self.members.as_ref()?.input.path().clone());
        Some(Arc::new(move |bytes, count| {
            let closed = std::io::Read::chain(std::io::Cursor::new(bytes), &[0; 512][..]);
            let mut samples =
                Samples { read: read.clone(), count, ..Samples::new(Input::plain(&path, closed), fields.clone()) };
            let pieces = |Block { columns, numbers, error }| {
                let rows = (!numbers.is_empty()).then_some(Rows { columns, numbers, unit: "sample" });
                rows.map(Ok).into_iter().chain(error.map(Err))
            };
            std::iter::from_fn(|| samples.next_block(usize::MAX)).flat_map(pieces).collect()
        }))
    }

    /// The offset and the number of the next sample, if its header has been read.
    fn bookmark(&self) -> Option<Vec<u64>> {
        self.members.as_ref().and(self.upcoming.as_ref()).map(|member| vec![member.offset, self.count])
    }

    fn seek(&mut self, bookmark: &[u64]) -> Result<()> {
        let Some(Members { input, .. }) = &mut self.members else { return Ok(()) };
        let &[offset, count] = bookmark else { return Err(foreign_bookmark(input.path())) };
        self.count = count;
        input.skip(offset as usize).map(drop)
    }
}

#[cfg(test)]
mod tests;
