//! What a checkpoint holds of its input files, so that it knows them again at another path or with other times.

use crate::error::Result;
use crate::formats::columns::{Reader, Writer};
use crate::storage::fingerprint::Fingerprint;
use crate::storage::stamp::Pattern;

#[derive(Clone, Debug, Default)]
pub struct SavedData {
    /// The patterns that the script's top level names, without their secrets. Any others are among the facts, with
    /// their stamps, as all are in versions 1 and 2.
    pub named: Vec<(Vec<u8>, Fingerprint)>,
    pub read: Vec<SavedRead>,
    /// The strings that those patterns begin with.
    pub paths: Vec<WrittenPath>,
    /// What versions 1 and 2 have in place of `read`. It is never written.
    pub stamped: Vec<(Pattern, u64)>,
}

/// A pattern that a stage's function has read.
#[derive(Clone, Debug)]
pub struct SavedRead {
    pub text: Vec<u8>,
    /// The number of the first script whose folder it started from, if there is one.
    pub script: Option<u64>,
    pub is_from_working_folder: bool,
    pub fingerprint: Fingerprint,
}

/// A string in the script or in a parameter.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WrittenPath {
    /// The name of the fact that it is a part of.
    pub fact: String,
    /// How many of that fact's strings come before it.
    pub number: u64,
    pub text: Vec<u8>,
}

impl SavedData {
    pub(super) fn write(&self, writer: &mut Writer) {
        writer.list(&self.named, |writer, (text, fingerprint)| {
            writer.bytes(text);
            write_fingerprint(writer, fingerprint);
        });
        writer.list(&self.read, |writer, read| {
            writer.bytes(&read.text);
            writer.number(read.script.map_or(0, |script| script + 1));
            writer.number(read.is_from_working_folder.into());
            write_fingerprint(writer, &read.fingerprint);
        });
        writer.list(&self.paths, |writer, path| {
            writer.bytes(path.fact.as_bytes());
            writer.number(path.number);
            writer.bytes(&path.text);
        });
    }

    pub(super) fn read(reader: &mut Reader, version: u64) -> Result<SavedData> {
        if version < 3 {
            return Ok(SavedData { stamped: Pattern::read_stamped(reader)?, ..SavedData::default() });
        }
        let named = reader.list(|reader| Ok((reader.bytes()?.into(), read_fingerprint(reader)?)))?;
        let read = reader.list(|reader| {
            Ok(SavedRead {
                text: reader.bytes()?.into(),
                script: reader.number()?.checked_sub(1),
                is_from_working_folder: reader.number()? != 0,
                fingerprint: read_fingerprint(reader)?,
            })
        })?;
        let paths = reader.list(|reader| {
            Ok(WrittenPath { fact: reader.text()?.into(), number: reader.number()?, text: reader.bytes()?.into() })
        })?;
        Ok(SavedData { named, read, paths, stamped: Vec::new() })
    }
}

fn write_fingerprint(writer: &mut Writer, fingerprint: &Fingerprint) {
    let Fingerprint { most_files, most_bytes, content, times } = *fingerprint;
    [most_files, most_bytes, content, times].into_iter().for_each(|number| writer.number(number));
}

fn read_fingerprint(reader: &mut Reader) -> Result<Fingerprint> {
    Ok(Fingerprint {
        most_files: reader.number()?,
        most_bytes: reader.number()?,
        content: reader.number()?,
        times: reader.number()?,
    })
}
