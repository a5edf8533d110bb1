//! WebDataset shards: tar archives in which neighbouring files with one stem make a sample.

mod members;

use std::sync::Arc;

pub use members::begins_archive;
use members::{Member, Members};
use rustc_hash::FxHashSet;

use super::input::Input;
use super::paths::FilePath;
use crate::error::{Error, Result, fault};
use crate::tensor::{Column, StringsBuilder, Tree};
use crate::wording::{names, quoted};

/// The field that holds a sample's path less its extension.
pub const KEY: &str = "__key__";
/// How many files of an archive are looked at for their extensions.
const SURVEYED_MEMBERS: usize = 1000;
/// A block ends with the sample that takes it past this size.
const BLOCK_BYTES: usize = 1 << 20;

/// The key and the lowercase extension, which begins at the name's first dot. None for a file of no sample.
fn split(path: &[u8]) -> Option<(&[u8], String)> {
    let start = path.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1);
    let dot = start + path[start..].iter().position(|&byte| byte == b'.').filter(|&dot| dot > 0)?;
    let extension = String::from_utf8_lossy(&path[dot + 1..]).to_lowercase();
    (!extension.is_empty() && extension != KEY)
        .then(|| (path[..dot].strip_prefix(b"./").unwrap_or(&path[..dot]), extension))
}

/// The extensions near the start of the first archive that has any, sorted.
pub fn extensions(files: &[FilePath]) -> Result<Vec<Arc<str>>> {
    let mut found = std::collections::BTreeSet::new();
    for file in files {
        let mut members = Members::new(Input::sample(file)?);
        let survey = (0..SURVEYED_MEMBERS).try_for_each(|_| {
            let member = members.next().map_err(Some)?.ok_or(None)?;
            found.extend(split(&member.path).map(|(_, extension)| Arc::from(extension)));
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
pub struct Fields {
    pub names: Arc<[Arc<str>]>,
    /// Whether the script chose them, so that others are passed over and not reported.
    pub are_chosen: bool,
}

impl Fields {
    /// A record with `leaf` of each position: the key's is 0.
    pub fn record<T>(&self, mut leaf: impl FnMut(usize) -> T) -> Tree<T> {
        let all = [KEY.into()].into_iter().chain(self.names.iter().cloned());
        Tree::record(all.enumerate().map(|(position, name)| (name, Tree::Leaf(leaf(position)))))
    }
}

pub struct Samples {
    /// None after the end, or after damage that loses the framing.
    members: Option<Members>,
    fields: Fields,
    /// The first file of the next sample, if its header has been read.
    upcoming: Option<Member>,
    /// The samples passed, bad ones included.
    count: u64,
    /// Hashes of the keys of the samples that lacked a field, since the rest of such a sample may lie elsewhere.
    incomplete: FxHashSet<u64>,
}

/// Samples by column with their numbers, and the error that follows them.
pub struct Block {
    pub columns: Tree<Column>,
    pub numbers: Vec<u64>,
    pub error: Option<Error>,
}

impl Samples {
    pub fn new(input: Input, fields: Fields) -> Samples {
        Samples {
            members: Some(Members::new(input)),
            fields,
            upcoming: None,
            count: 0,
            incomplete: FxHashSet::default(),
        }
    }

    /// The offset and the number of the next sample, if its header has been read.
    pub fn bookmark(&self) -> Option<[u64; 2]> {
        self.members.as_ref().and(self.upcoming.as_ref()).map(|member| [member.offset, self.count])
    }

    /// Moves a fresh reader to a bookmark.
    pub fn seek(&mut self, [offset, count]: [u64; 2]) -> Result<()> {
        self.count = count;
        self.members.iter_mut().try_for_each(|members| members.input.skip(offset as usize).map(drop))
    }

    /// At most `rows` samples; none at the end.
    pub fn next_block(&mut self, rows: usize) -> Option<Block> {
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
        let columns =
            self.fields.record(|position| Column::Stacked(std::mem::take(&mut columns[position]).into_vector()));
        Some(Block { columns, numbers, error })
    }

    /// Writes a sample to the open string of each column. After the inner error the next sample can still be read.
    fn sample(&mut self, members: &mut Members, columns: &mut [StringsBuilder]) -> Result<Option<Result<()>>> {
        let (mut key, mut seen, mut outcome) = (None::<Vec<u8>>, vec![false; self.fields.names.len()], Ok(()));
        while let Some(member) = self.upcoming.take().map_or_else(|| members.next(), |member| Ok(Some(member)))? {
            let Some((own_key, extension)) = split(&member.path) else {
                members.skip(&member)?;
                continue;
            };
            if key.get_or_insert_with(|| own_key.into()) != own_key {
                self.upcoming = Some(member);
                break;
            }
            let place = format_args!("{} in {}", quoted(&member.path), members.input.path());
            let problem = match self.fields.names.iter().position(|name| name.eq_ignore_ascii_case(&extension)) {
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
            outcome =
                Err(fault!("the files of the sample {key} lie apart in {archive}"; "pack it with `tar --sort=name`"));
        }
        Ok(Some(outcome.map(|()| columns[0].bytes.extend(key))))
    }
}

#[cfg(test)]
mod tests;
