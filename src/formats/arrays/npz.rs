//! NumPy's `.npz` files: a zip archive with a `.npy` file for each field.

use std::fmt::Display;
use std::io::{Cursor, Read};

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::npy_header::{Header, PREAMBLE_BYTES};
use super::{Emit, fields, in_field, npy, scipy};
use crate::error::{Error, Result, bail, ensure, fault};
use crate::interrupt;
use crate::limits::check_tensor_bytes;
use crate::tensor::{Buffer, Dense, Kind, Tensor, TensorSpec, Tree};
use crate::wording::{printable, quoted};

const SUFFIX: &str = ".npy";

pub fn parse(file: &Buffer) -> Result<Tree<Tensor>> {
    let mut archive = Archive::open(file)?;
    if scipy::is_layout(&archive.names) {
        return scipy::assemble(&mut archive).map(Tree::Leaf);
    }
    archive.record(|archive, name| archive.array(name).map(Tensor::from))
}

pub fn spec(file: &Buffer) -> Result<Tree<TensorSpec>> {
    let mut archive = Archive::open(file)?;
    if scipy::is_layout(&archive.names) {
        return scipy::spec(&mut archive).map(Tree::Leaf);
    }
    archive.record(Archive::spec)
}

pub struct Archive<'a> {
    zip: ZipArchive<Cursor<&'a [u8]>>,
    /// Without their suffix.
    names: Vec<String>,
}

impl<'a> Archive<'a> {
    fn open(file: &'a Buffer) -> Result<Archive<'a>> {
        let mut zip = ZipArchive::new(Cursor::new(file.bytes())).map_err(damage)?;
        verify_directory(&mut zip, file.bytes())?;
        let names = zip.file_names().map(|name| {
            let name = name.map_err(damage)?;
            name.strip_suffix(SUFFIX).map(String::from).ok_or_else(|| {
                fault!("the archive holds {}, which is no array", quoted(name.as_bytes()); "write it with `numpy.savez`")
            })
        });
        Ok(Archive { names: names.collect::<Result<_>>()?, zip })
    }

    fn record<T>(&mut self, read: impl Fn(&mut Self, &str) -> Result<T>) -> Result<Tree<T>> {
        let fields = self.names.clone().into_iter().map(|name| read(self, &name).map(|leaf| (name, Tree::Leaf(leaf))));
        Ok(Tree::record(fields.collect::<Result<Vec<_>>>()?))
    }

    pub fn has(&self, name: &str) -> bool {
        self.names.iter().any(|own| own == name)
    }

    pub fn spec(&mut self, name: &str) -> Result<TensorSpec> {
        self.read(name, |member, bytes| read_header(member, bytes).map(|header| header.spec()))
    }

    /// Copied and not mapped, so that the archive's checksum is verified.
    pub fn array(&mut self, name: &str) -> Result<Dense> {
        self.read(name, |member, bytes| {
            let header = read_header(member, bytes)?;
            check_tensor_bytes(header.spec(), header.data_bytes() as f64)?;
            // Asking for one byte more reaches the checksum, and finds any excess.
            append(member, header.data_bytes().saturating_add(1), bytes)?;
            npy::parse(&std::mem::take(bytes).into())
        })
    }

    fn read<T>(&mut self, name: &str, read: impl FnOnce(&mut dyn Read, &mut Vec<u8>) -> Result<T>) -> Result<T> {
        interrupt::check()?;
        let member = self.zip.by_name(&format!("{name}{SUFFIX}")).map_err(damage);
        member.and_then(|mut member| read(&mut member, &mut Vec::new())).map_err(in_field(name))
    }
}

/// No checksum covers the list of members, so damage there could rename or drop a field unseen.
fn verify_directory(zip: &mut ZipArchive<Cursor<&[u8]>>, file: &[u8]) -> Result<()> {
    const NAME_OFFSET: u64 = 30;
    let from = |offset: u64| file.get(offset as usize..).unwrap_or_default();
    if memchr::memmem::find_iter(from(zip.central_directory_start()), b"PK\x01\x02").count() != zip.len() {
        return Err(damage("its directory miscounts its members"));
    }
    (0..zip.len()).try_for_each(|index| {
        let member = zip.by_index_raw(index).map_err(damage)?;
        let agrees = from(member.header_start().saturating_add(NAME_OFFSET)).starts_with(member.name_raw());
        if agrees { Ok(()) } else { Err(damage("its directory misnames a member")) }
    })
}

fn read_header(member: &mut dyn Read, bytes: &mut Vec<u8>) -> Result<Header> {
    append(member, PREAMBLE_BYTES, bytes)?;
    append(member, Header::length(bytes)?.saturating_sub(PREAMBLE_BYTES), bytes)?;
    Header::parse(bytes)
}

fn append(member: &mut dyn Read, most: usize, bytes: &mut Vec<u8>) -> Result<()> {
    member.take(most as u64).read_to_end(bytes).map(drop).map_err(damage)
}

fn damage(cause: impl Display) -> Error {
    fault!("the archive is cut short or corrupt"; "copy or download it again")
        .with_note(printable(cause.to_string().as_bytes()))
}

pub fn check(spec: &Tree<TensorSpec>) -> Result<()> {
    match spec {
        Tree::Leaf(sparse) if sparse.kind == Kind::Sparse => return scipy::check(sparse),
        Tree::Leaf(dense) if dense.kind == Kind::Dense => {
            bail!("the file holds named tensors, not {spec}"; "use `.npy`, or a record such as `{{x: x}}`")
        }
        _ => {}
    }
    let fields = fields(spec)?;
    let names: Vec<_> = fields.iter().map(|&(name, _)| name).collect();
    ensure!(!scipy::is_layout(&names), "{spec} would be read back as SciPy's sparse matrix"; "rename the field `format`");
    fields.into_iter().try_for_each(|(name, spec)| npy::check(spec).map_err(in_field(name)))
}

pub fn encode(value: &Tree<Tensor>) -> Result<Emit> {
    let arrays = match value {
        Tree::Leaf(Tensor::Sparse(sparse)) => &scipy::arrays(sparse),
        _ => value,
    };
    let arrays = arrays.map(|array| Tensor::flat_values(array).clone());
    let Tree::Record(names, _) = &arrays else { unreachable!("`check` lets only records through") };
    let members = names
        .iter()
        .zip(arrays.leaves())
        .map(|(name, array)| npy::encode(array).map(|emit| (format!("{name}{SUFFIX}"), emit)).map_err(in_field(name)));
    let members = members.collect::<Result<Vec<_>>>()?;
    Ok(Box::new(|out| {
        // With no time in it, the same value always gives the same bytes.
        let options = SimpleFileOptions::DEFAULT.compression_method(CompressionMethod::Stored).large_file(true);
        let mut zip = ZipWriter::new_stream(out);
        for (name, emit) in members {
            zip.start_file(name, options)?;
            emit(&mut zip)?;
        }
        Ok(zip.finish().map(drop)?)
    }))
}
