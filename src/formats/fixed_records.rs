//! Files of equally long records, between a header and a footer.

use super::source::{Fields, FileReader, Request, Rows, Source, Task};
use crate::error::{Error, Result, ensure, fault};
use crate::limits::check_record_bytes;
use crate::storage::input::Input;
use crate::storage::paths::FilePath;
use crate::tensor::{Column, DType, Dense, TensorSpec, Tree};
use crate::wording::plural;

/// About how much of a file is read at a time.
const BLOCK_BYTES: usize = 1 << 20;
const CHECK_SIZES: &str = "check `record_bytes`, `header_bytes` and `footer_bytes`, and that the file is whole";

/// Sizes in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Framing {
    record: usize,
    header: usize,
    footer: usize,
    /// Whether no compression is looked for, since records may begin as a compressed stream does.
    pub is_plain: bool,
}

impl Framing {
    /// `record` is at least 1.
    pub fn new(record: usize, header: usize, footer: usize) -> Result<Framing> {
        check_record_bytes("one record", record as u64)?;
        check_record_bytes("the footer", footer as u64)?;
        Ok(Framing { record, header, footer, is_plain: false })
    }
}

impl Source for Framing {
    fn spec(&self) -> Option<Tree<TensorSpec>> {
        Some(Tree::Leaf(TensorSpec::scalar(DType::Bytes)))
    }

    fn open(&self, file: &FilePath, _: &Fields) -> Result<Box<dyn FileReader>> {
        let input = if self.is_plain { Input::open_plain(file) } else { Input::open_raw(file) };
        Ok(Box::new(FixedRecords::new(input?, *self)?))
    }
}

struct FixedRecords {
    input: Input,
    framing: Framing,
    /// Bytes read ahead, which are the footer if no more follow.
    held: Vec<u8>,
    delivered: usize,
    /// How the file ended, kept until the records before that are delivered.
    ending: Option<Result<()>>,
}

impl FixedRecords {
    fn new(mut input: Input, framing: Framing) -> Result<FixedRecords> {
        let mut held = Vec::new();
        let (size, needed) = (
            input.skip(framing.header)? + input.read_into(&mut held, framing.footer)?,
            framing.header.saturating_add(framing.footer),
        );
        ensure!(
            size == needed,
            "{} has {}, but its header and footer take {needed}", input.path(), plural(size, "byte");
            "{CHECK_SIZES}"
        );
        Ok(FixedRecords { input, framing, held, delivered: 0, ending: None })
    }

    /// A string vector of at least one and at most `most` records, or none at the end.
    fn next_block(&mut self, most: usize) -> Result<Option<Dense>> {
        if let Some(ending) = &mut self.ending {
            return std::mem::replace(ending, Ok(())).map(|()| None);
        }
        let Framing { record, footer, .. } = self.framing;
        let (mut bytes, wanted) = (std::mem::take(&mut self.held), most.max(1).saturating_mul(record));
        let outcome = self.input.read_into(&mut bytes, wanted);
        let (count, spare) = ((bytes.len() - footer) / record, (bytes.len() - footer) % record);
        self.delivered += count;
        self.held = bytes.split_off(count * record);
        self.ending = match outcome {
            Ok(read) if read == wanted => None,
            Ok(_) if spare == 0 => Some(Ok(())),
            Ok(_) => Some(Err(self.cut(spare))),
            Err(error) => Some(Err(error)),
        };
        if count == 0 {
            return self.next_block(most);
        }
        // A short last block would otherwise pin the room reserved for a full one.
        bytes.shrink_to_fit();
        let offsets: Vec<usize> = (0..=count).map(|index| index * record).collect();
        Ok(Some(Dense::from_offsets(&[count], offsets.into(), bytes.into()).retyped(DType::Bytes)))
    }

    fn cut(&self, spare: usize) -> Error {
        let (path, index, record) = (self.input.path(), self.delivered, self.framing.record);
        fault!("{path} ends inside record {index}, after {spare} of its {record} bytes"; "{CHECK_SIZES}")
    }
}

impl FileReader for FixedRecords {
    fn next_task(&mut self, request: Request) -> Result<Option<Task>> {
        let first = self.delivered as u64;
        let Some(records) = self.next_block(request.rows.min(BLOCK_BYTES / self.framing.record))? else {
            return Ok(None);
        };
        let numbers: Vec<_> = (first..self.delivered as u64).collect();
        let columns = Tree::Leaf(Column::Stacked(records));
        Ok(Some(Task::new(numbers.len(), || vec![Ok(Rows { columns, numbers, unit: "record" })])))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::input::tests::{compressed, input_of};

    /// The records of 2 bytes between a header of 1 and a footer of 3, and how the file ended.
    fn records(bytes: &[u8], block: usize) -> (Vec<String>, Result<()>) {
        let mut all = Vec::new();
        let ending = FixedRecords::new(input_of(bytes), Framing::new(2, 1, 3).unwrap()).and_then(|mut reader| {
            while let Some(records) = reader.next_block(block)? {
                all.extend(records.strings().iter().map(|record| String::from_utf8_lossy(record).into_owned()));
            }
            Ok(())
        });
        (all, ending)
    }

    #[test]
    fn neither_block_size_nor_compression_shows() {
        let plain = b"<aabbcc>>>";
        for bytes in compressed(plain).into_iter().chain([plain.to_vec()]) {
            for block in 1..5 {
                let (all, ending) = records(&bytes, block);
                assert!(all == ["aa", "bb", "cc"] && ending.is_ok());
            }
        }
    }

    #[test]
    fn a_cut_record_is_an_error_after_the_good_ones() {
        for block in 1..5 {
            let (all, ending) = records(b"<aabbc>>>", block);
            assert_eq!(all, ["aa", "bb"]);
            assert_eq!(ending.unwrap_err().message, "\"data\" ends inside record 2, after 1 of its 2 bytes");
        }
    }

    #[test]
    fn the_header_and_footer_must_be_there() {
        assert!(records(b"<>>>", 1).1.is_ok());
        assert_eq!(records(b"<>>", 1).1.unwrap_err().message, "\"data\" has 3 bytes, but its header and footer take 4");
    }
}
