//! The files in a tar archive, in order. Unlike the `tar` crate's own walk, this one can pause, seek and see a cut.

use tar::{EntryType, Header, PaxExtensions};

use crate::error::{Error, Result, bail, fault};
use crate::limits::check_record_bytes;
use crate::storage::input::Input;
use crate::wording::quoted;

const BLOCK: usize = 512;
const VOLUME_LABEL: u8 = b'V';
const CHECKSUM: std::ops::Range<usize> = 148..156;

/// Whether a file that begins with `head` is a tar archive.
pub fn begins_archive(head: &[u8]) -> bool {
    head.get(..BLOCK).is_some_and(|block| {
        let byte = |(at, &byte): (usize, &u8)| u32::from(if CHECKSUM.contains(&at) { b' ' } else { byte });
        Header::from_byte_slice(block)
            .cksum()
            .is_ok_and(|stated| stated == block.iter().enumerate().map(byte).sum::<u32>())
    })
}

/// A file whose content comes next.
pub struct Member {
    pub path: Vec<u8>,
    /// Where its first header begins.
    pub offset: u64,
    size: u64,
    /// Whether its content follows as it is, unlike that of a link or a sparse file.
    pub is_regular: bool,
}

pub struct Members {
    pub input: Input,
    /// Whether the last block was one of the empty ones that close an archive.
    may_end: bool,
}

impl Members {
    pub fn new(input: Input) -> Members {
        Members { input, may_end: false }
    }

    /// The next file, which must then be read or skipped.
    pub fn next(&mut self) -> Result<Option<Member>> {
        let (mut long_path, mut long_size, mut is_sparse, mut offset) = (None, None, false, self.input.position());
        loop {
            let (start, mut block) = (self.input.position(), Vec::new());
            match self.input.read_into(&mut block, BLOCK)? {
                // Archives joined end to end are read as one, so only the end of the input ends the walk.
                ..BLOCK if self.may_end && block.iter().all(|&byte| byte == 0) => return Ok(None),
                BLOCK if block.iter().all(|&byte| byte == 0) => {
                    (offset, self.may_end) = (self.input.position(), true);
                    continue;
                }
                _ if start == 0 && !begins_archive(&block) => {
                    bail!("{} is not a tar archive", self.input.path(); "see what it is with `tfp inspect`")
                }
                ..BLOCK => return Err(self.damage(start, "is cut short")),
                _ if !begins_archive(&block) => return Err(self.damage(start, "has a corrupt header")),
                _ => self.may_end = false,
            }
            let header = Header::from_byte_slice(&block);
            let kind = header.entry_type();
            if kind.as_byte() == VOLUME_LABEL {
                continue;
            }
            let size = header.entry_size().map_err(|_| self.damage(start, "has a corrupt size"))?;
            let is_regular = matches!(kind, EntryType::Regular | EntryType::Continuous) && !is_sparse;
            let mut member = Member { path: header.path_bytes().into(), offset, size, is_regular };
            match kind {
                EntryType::GNULongName => {
                    long_path = self.content(&member)?.split(|&byte| byte == 0).next().map(Vec::from);
                }
                EntryType::XHeader => {
                    for extension in PaxExtensions::new(&self.content(&member)?) {
                        let extension = extension.map_err(|_| self.damage(start, "has a corrupt header"))?;
                        match extension.key_bytes() {
                            b"path" => long_path = Some(extension.value_bytes().into()),
                            b"size" => long_size = extension.value().ok().and_then(|size| size.parse().ok()),
                            key => is_sparse |= key.starts_with(b"GNU.sparse."),
                        }
                    }
                }
                EntryType::GNULongLink | EntryType::XGlobalHeader => self.skip(&member)?,
                EntryType::Directory => (long_path, long_size, offset) = (None, None, self.input.position()),
                _ => {
                    (member.path, member.size) = (long_path.unwrap_or(member.path), long_size.unwrap_or(size));
                    return Ok(Some(member));
                }
            }
        }
    }

    /// Appends the member's content.
    pub fn read(&mut self, member: &Member, out: &mut Vec<u8>) -> Result<()> {
        check_record_bytes(format_args!("{} in {}", quoted(&member.path), self.input.path()), member.size)?;
        let read = self.input.read_into(out, member.size as usize)?;
        self.finish(member, read)
    }

    pub fn skip(&mut self, member: &Member) -> Result<()> {
        let skipped = self.input.skip(member.size as usize)?;
        self.finish(member, skipped)
    }

    fn content(&mut self, member: &Member) -> Result<Vec<u8>> {
        let mut content = Vec::new();
        self.read(member, &mut content).map(|()| content)
    }

    fn finish(&mut self, member: &Member, passed: usize) -> Result<()> {
        if (passed as u64) < member.size {
            return Err(self.damage(self.input.position(), &format!("is cut short inside {}", quoted(&member.path))));
        }
        self.input.read_into(&mut Vec::new(), passed.next_multiple_of(BLOCK) - passed).map(drop)
    }

    fn damage(&self, offset: u64, what: &str) -> Error {
        fault!("{} {what}, at offset {offset}", self.input.path(); "copy or download the file again")
    }
}
