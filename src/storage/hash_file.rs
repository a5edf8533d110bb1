//! A set of 128-bit hashes in a nameless file. It is pages of a few slots, and a hash's top bits choose its page.

use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};

use super::cache_folder::{spill_failure, spill_file};
use super::file::read_exact_at;
use crate::error::Result;

const SLOTS: usize = 128;
const PAGE_BYTES: u64 = 16 * SLOTS as u64;

/// Its hashes, and then zeros.
type Page = [u128; SLOTS];

pub struct HashFile {
    file: File,
    /// There are two to this many pages.
    bits: u32,
}

impl HashFile {
    pub fn of(hashes: impl ExactSizeIterator<Item = u128>) -> Result<HashFile> {
        let mut set = HashFile { file: spill_file()?, bits: (hashes.len() / (SLOTS / 4)).max(2).ilog2() };
        set.file.set_len(PAGE_BYTES << set.bits).map_err(spill_failure)?;
        hashes.into_iter().try_for_each(|hash| set.insert(hash).map(drop))?;
        Ok(set)
    }

    fn page(&self, number: u64) -> io::Result<Page> {
        let mut page = [0; SLOTS];
        read_exact_at(&self.file, bytemuck::bytes_of_mut(&mut page), number * PAGE_BYTES).map(|()| page)
    }

    /// Whether it is new.
    pub fn insert(&mut self, hash: u128) -> Result<bool> {
        let (hash, number) = (hash.max(1), (hash >> (u128::BITS - self.bits)) as u64);
        let page = self.page(number).map_err(spill_failure)?;
        match page.iter().position(|&own| own == hash || own == 0) {
            Some(slot) if page[slot] == hash => Ok(false),
            Some(slot) => {
                let place = SeekFrom::Start(number * PAGE_BYTES + 16 * slot as u64);
                self.file.seek(place).and_then(|_| self.file.write_all(&hash.to_ne_bytes())).map_err(spill_failure)?;
                Ok(true)
            }
            None => {
                *self = self.doubled(spill_file()?).map_err(spill_failure)?;
                self.insert(hash)
            }
        }
    }

    fn doubled(&self, file: File) -> io::Result<HashFile> {
        let (mut out, bits) = (BufWriter::with_capacity(1 << 20, file), self.bits + 1);
        for number in 0..1 << self.bits {
            let page = self.page(number)?;
            for half in [0, 1] {
                let mut hashes = page.into_iter().filter(|&hash| hash != 0 && hash >> (u128::BITS - bits) & 1 == half);
                let new: Page = std::array::from_fn(|_| hashes.next().unwrap_or(0));
                out.write_all(bytemuck::bytes_of(&new))?;
            }
        }
        Ok(HashFile { file: out.into_inner()?, bits })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_remembers_every_hash_as_it_grows() {
        let hash = |number: u32| xxhash_rust::xxh3::xxh3_128(&number.to_le_bytes());
        let mut set = HashFile::of((0..10).map(hash)).unwrap();
        assert!((0..3000).all(|number| set.insert(hash(number)).unwrap() == (number >= 10)));
        assert!((0..3000).all(|number| !set.insert(hash(number)).unwrap()));
    }
}
