//! Writing Megatron's `.bin` and `.idx` files.

use std::io::{self, Write};

use super::megatron::{CODES, MEGATRON};
use crate::error::{Result, bail, ensure, fault};
use crate::storage::atomic::write_whole;
use crate::storage::output::{Destination, Output};
use crate::tensor::{DType, Dense};

/// Writes each document as one sequence. Only their lengths are held in memory.
pub struct MegatronWriter {
    data: Output,
    index: Destination,
    dtype: DType,
    code: u8,
    lengths: Vec<i32>,
}

impl MegatronWriter {
    pub fn code_of(dtype: DType) -> Result<u8> {
        let code = CODES.iter().find(|(own, _)| *own == dtype).map(|&(_, code)| code);
        code.ok_or_else(|| fault!("Megatron's files can't hold {dtype}"; "use uint16 or int32"))
    }

    pub fn create(data: &Destination, index: Destination, dtype: DType) -> Result<MegatronWriter> {
        let code = MegatronWriter::code_of(dtype)?;
        Ok(MegatronWriter { data: Output::create(data)?, index, dtype, code, lengths: Vec::new() })
    }

    pub fn write(&mut self, document: &Dense) -> Result<()> {
        let number = self.lengths.len();
        ensure!(document.levels().is_none(), "document {number} has a missing id"; "fill it with `??`");
        let ids = document.ints();
        let narrow = document.cast(self.dtype);
        if let Some((id, _)) = ids.iter().zip(&*narrow.ints()).find(|(id, kept)| id != kept || **id < 0) {
            bail!(
                "document {number} has {id}, which is no id of {}", self.dtype;
                "write ids and not labels, or pass a wider `dtype=`"
            );
        }
        let length = i32::try_from(ids.len()).map_err(|_| fault!("document {number} is too long"; "split it"))?;
        self.lengths.push(length);
        self.data.put(|out| out.write_all(narrow.bytes()))
    }

    fn write_index(&self, out: &mut dyn Write) -> io::Result<()> {
        let count = self.lengths.len() as u64;
        out.write_all(&[MEGATRON, &[self.code], &count.to_le_bytes(), &(count + 1).to_le_bytes()].concat())?;
        self.lengths.iter().try_for_each(|length| out.write_all(&length.to_le_bytes()))?;
        let mut start = 0u64;
        for &length in &self.lengths {
            out.write_all(&start.to_le_bytes())?;
            start += length as u64 * self.dtype.width() as u64;
        }
        (0..=count).try_for_each(|sequence| out.write_all(&sequence.to_le_bytes()))
    }

    /// Gives the number of documents.
    pub fn commit(self) -> Result<u64> {
        let mut index = Output::create(&self.index)?;
        index.put(|out| self.write_index(out))?;
        let index = index.finish()?;
        let data = self.data.finish()?;
        // If this is killed between the two files, an old index must not be left to describe the new ids.
        write_whole(&self.index.path(), b"")?;
        data.commit()?;
        index.commit().map(|()| self.lengths.len() as u64)
    }
}
