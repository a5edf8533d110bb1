//! A zip archive of one file, read as that file.

use std::io::{self, BufReader, Read, Seek, SeekFrom};

use flate2::CrcReader;
use zip::{CompressionMethod, ZipArchive};

use super::compression::Compression;
use super::file::SteadyFile;
use super::paths::FilePath;
use crate::error::{Result, bail, ensure, fault};
use crate::wording::names;

pub const MAGIC: &[u8] = b"PK\x03\x04";

/// The content of the archive's only file. `file` is the archive, open.
pub fn only_file(path: &FilePath, mut file: SteadyFile) -> Result<Box<dyn Read + Send>> {
    let damaged = |cause| {
        let error = fault!("{path} is a cut or corrupt zip archive: {cause}"; "copy or download the file again");
        file.failure(path).unwrap_or(error)
    };
    let mut archive = ZipArchive::new(BufReader::new(file.clone())).map_err(damaged)?;
    let listed: Vec<String> = archive.file_names_raw().map(|name| String::from_utf8_lossy(name).into()).collect();
    ensure!(
        !listed.iter().any(|name| name.starts_with("xl/") || name == "content.xml"),
        "{path} is a spreadsheet, in Excel's or OpenDocument's format"; "save it as CSV"
    );
    let files: Vec<usize> = (0..listed.len()).filter(|&index| is_content(&listed[index])).collect();
    let [index] = files[..] else {
        let held = names(files.iter().map(|&index| &listed[index]));
        bail!("{path} is a zip archive of {} files: {held}", files.len(); "unpack it, and read those that you want")
    };
    let entry = archive.by_index_raw(index).map_err(damaged)?;
    let method = entry.compression();
    ensure!(
        !entry.encrypted() && matches!(method, CompressionMethod::Stored | CompressionMethod::Deflated),
        "{path} is a zip archive that is encrypted, or packed by an unusual method"; "unpack it"
    );
    let (start, size, checksum) = (entry.data_start().unwrap_or_default(), entry.compressed_size(), entry.crc32());
    drop(entry);
    file.seek(SeekFrom::Start(start)).map_err(|cause| path.unreadable(cause))?;
    let packed = Box::new(BufReader::new(file.take(size)));
    let content = match method {
        CompressionMethod::Stored => packed,
        _ => Compression::Zip.decoder(packed).map_err(|cause| path.unreadable(cause))?,
    };
    Ok(Box::new(Checked { content: CrcReader::new(content), checksum }))
}

/// Folders are not, nor is what macOS adds.
fn is_content(name: &str) -> bool {
    !name.ends_with('/') && !name.starts_with("__MACOSX/") && !name.ends_with(".DS_Store")
}

struct Checked {
    content: CrcReader<Box<dyn Read + Send>>,
    checksum: u32,
}

impl Read for Checked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.content.read(buffer)? {
            0 if !buffer.is_empty() && self.content.crc().sum() != self.checksum => {
                Err(io::Error::new(io::ErrorKind::InvalidData, "its checksum is wrong"))
            }
            count => Ok(count),
        }
    }
}
