//! A file that a script writes: its name, and its bytes, compressed if the name says so.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use flate2::write::GzEncoder;

use super::atomic::{AtomicFile, unwritable};
use super::paths::resolved;
use super::remote::redacted;
use crate::error::{Error, Result, bail, ensure};
use crate::wording::quoted;

/// A path such as `out/train.csv.gz`, in its parts.
#[derive(Clone)]
pub struct Destination {
    base: PathBuf,
    stem: String,
    /// Each with its dot, or empty.
    extension: String,
    compression: String,
}

impl Destination {
    /// A relative `path` starts from `base`.
    pub fn new(path: &[u8], base: PathBuf) -> Result<Destination> {
        let Ok(text) = str::from_utf8(path) else { bail!("the path {} is not UTF-8", quoted(path); "choose another") };
        ensure!(text != "-", "\"-\" is standard input, which can't be written"; "name a file, or print the result");
        let name = text.rsplit(std::path::is_separator).next().unwrap_or_default();
        ensure!(!["", ".", ".."].contains(&name), "the path {} names no file", quoted(path); "end it with a file's name");
        let (rest, compression) = match split_extension(text) {
            (rest, last) if matches!(&*last.to_ascii_lowercase(), ".gz" | ".zst") => (rest, last),
            _ => (text, ""),
        };
        let (stem, extension) = split_extension(rest);
        Ok(Destination { base, stem: stem.into(), extension: extension.into(), compression: compression.into() })
    }

    /// In lowercase, with no dot, and before any `.gz` or `.zst`.
    pub fn extension(&self) -> String {
        self.extension.trim_start_matches('.').to_ascii_lowercase()
    }

    /// The files that this names as a prefix, or by any one of them: one for each of the `extensions`.
    pub fn group<const N: usize>(&self, extensions: [&str; N]) -> [Destination; N] {
        let is_one = extensions.contains(&&*self.extension) && self.compression.is_empty();
        let stem = if is_one { self.stem.clone() } else { self.name() };
        let base = &self.base;
        extensions.map(|own| Destination {
            base: base.clone(),
            stem: stem.clone(),
            extension: own.into(),
            compression: String::new(),
        })
    }

    /// One of `count` files; the only one keeps its name.
    pub fn shard(&self, index: usize, count: usize) -> Destination {
        let suffix = if count == 1 { String::new() } else { format!("-{index:05}-of-{count:05}") };
        Destination { stem: format!("{}{suffix}", self.stem), ..self.clone() }
    }

    pub fn path(&self) -> PathBuf {
        resolved(&self.base, &self.name())
    }

    /// `error` as the reason why this can't be written.
    pub fn refusal(&self, error: Error) -> Error {
        error.within(format_args!("cannot write {self}"))
    }

    fn name(&self) -> String {
        [&*self.stem, &self.extension, &self.compression].concat()
    }
}

/// As messages name it.
impl std::fmt::Display for Destination {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&quoted(&redacted(self.name().as_bytes())))
    }
}

fn split_extension(path: &str) -> (&str, &str) {
    path.split_at(path.len() - Path::new(path).extension().map_or(0, |extension| extension.len() + 1))
}

pub struct Output {
    sink: Sink,
    path: PathBuf,
}

enum Sink {
    Plain(AtomicFile),
    Gzip(Box<GzEncoder<AtomicFile>>),
    Zstd(zstd::Encoder<'static, AtomicFile>),
}

impl Output {
    pub fn create(destination: &Destination) -> Result<Output> {
        let path = destination.path();
        let file = AtomicFile::create(&path)?;
        let sink = match &*destination.compression.to_ascii_lowercase() {
            ".gz" => Sink::Gzip(Box::new(GzEncoder::new(file, flate2::Compression::default()))),
            ".zst" => Sink::Zstd(checked_zstd(file).map_err(|cause| unwritable(&path, cause))?),
            _ => Sink::Plain(file),
        };
        Ok(Output { sink, path })
    }

    /// Runs `write` on the uncompressed stream.
    pub fn put(&mut self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let stream: &mut dyn Write = match &mut self.sink {
            Sink::Plain(file) => file,
            Sink::Gzip(encoder) => encoder,
            Sink::Zstd(encoder) => encoder,
        };
        write(stream).map_err(|cause| unwritable(&self.path, cause))
    }

    /// The complete file, which has yet to be committed.
    pub fn finish(self) -> Result<AtomicFile> {
        let file = match self.sink {
            Sink::Plain(file) => Ok(file),
            Sink::Gzip(encoder) => encoder.finish(),
            Sink::Zstd(encoder) => encoder.finish(),
        };
        let mut file = file.map_err(|cause| unwritable(&self.path, cause))?;
        file.complete().map(|()| file)
    }
}

/// Without a checksum, which is not zstd's default, a reader could miss corruption.
fn checked_zstd(file: AtomicFile) -> io::Result<zstd::Encoder<'static, AtomicFile>> {
    let mut encoder = zstd::Encoder::new(file, zstd::DEFAULT_COMPRESSION_LEVEL)?;
    encoder.include_checksum(true).map(|()| encoder)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shard_is_numbered_before_the_extensions() {
        let second = |path: &str| Destination::new(path.as_bytes(), PathBuf::new()).unwrap().shard(1, 4).name();
        assert_eq!(second("v1.0/a.b.CSV.gz"), "v1.0/a.b-00001-of-00004.CSV.gz");
        assert_eq!(second("v1.0/train"), "v1.0/train-00001-of-00004");
        assert_eq!(second("train.zst"), "train-00001-of-00004.zst");
    }
}
