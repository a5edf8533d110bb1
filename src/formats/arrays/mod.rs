//! Files that hold a whole tensor, or a record of them: what `load` reads and `save` writes.

mod mtx;
mod npy;
mod npy_header;
mod npz;
mod safetensors;
mod scipy;
mod stacking;

use std::io::{self, Write};

pub use npy::DecodeNpy;
pub use stacking::{npy_encoder, npz_encoder};

use crate::error::{Error, Result, bail};
use crate::formats::encoder::{require_numbers_or_strings, with_nan_for_missing};
use crate::storage::contents::whole;
use crate::storage::input::Input;
use crate::storage::mapped::Watch;
use crate::storage::paths::FilePath;
use crate::tensor::ops::sparse::build::Build;
use crate::tensor::{Buffer, DType, Dense, Kind, MultiOp, Tensor, TensorSpec, Tree};
use crate::wording::{printable, quoted};

/// How many bytes [`Format::of_content`] wants.
const MAGIC_BYTES: usize = 14;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Npy,
    Npz,
    Safetensors,
    Mtx,
}

/// By extension.
pub const FORMATS: &[(&str, Format)] =
    &[("npy", Format::Npy), ("npz", Format::Npz), ("safetensors", Format::Safetensors), ("mtx", Format::Mtx)];

/// Writes out a value that its format has accepted, so only the stream can fail.
pub type Emit = Box<dyn FnOnce(&mut dyn Write) -> io::Result<()>>;

impl Format {
    /// The format of a file whose uncompressed bytes begin with `head`.
    pub fn of_content(head: &[u8]) -> Option<Format> {
        match head {
            [_, _, _, _, 0, 0, 0, 0, b'{', ..] => Some(Format::Safetensors),
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Some(Format::Npz),
            _ if head.starts_with(npy_header::MAGIC) => Some(Format::Npy),
            _ => head.starts_with(mtx::BANNER.as_bytes()).then_some(Format::Mtx),
        }
    }

    /// By content; failing that by name, so that a damaged file gets its own format's error.
    fn of_file(path: &FilePath) -> Result<Format> {
        let mut head = Vec::new();
        Input::sample(path)?.read_into(&mut head, MAGIC_BYTES)?;
        let named = FORMATS.iter().find(|(name, _)| path.shown.split('.').skip(1).any(|part| part == *name));
        let Some(format) = Format::of_content(&head).or(named.map(|&(_, format)| format)) else {
            bail!(
                "cannot load {path}: it is not a .npy, .npz, .safetensors or .mtx file; it begins {}",
                quoted(&head[..head.len().min(8)]);
                "for rows or records, use a reader such as `read_csv` or `read_examples`"
            )
        };
        Ok(format)
    }

    /// Refuses a spec that this format can't keep.
    pub fn check(self, spec: &Tree<TensorSpec>) -> Result<()> {
        spec.try_map_named(|spec| require_numbers_or_strings("a file of arrays", spec))?;
        match (self, spec) {
            (Format::Npy, Tree::Leaf(spec)) => npy::check(spec),
            (Format::Mtx, Tree::Leaf(spec)) => mtx::check(spec),
            (Format::Npy | Format::Mtx, _) => {
                bail!("the file holds one tensor, not {spec}"; "save a record as `.npz` or `.safetensors`")
            }
            (Format::Npz, _) => npz::check(spec),
            (Format::Safetensors, _) => safetensors::check(spec),
        }
    }

    pub fn encode(self, value: &Tree<Tensor>) -> Result<Emit> {
        self.check(&value.map(Tensor::spec))?;
        let value = &value.try_map_named(|tensor| {
            let float = if tensor.dtype().is_float() { tensor.dtype() } else { DType::Float64 };
            let values = tensor.flat_values();
            Ok(if values.levels().is_some() {
                tensor.with_flat_values(with_nan_for_missing(values, float)?)
            } else {
                tensor.clone()
            })
        })?;
        match self {
            Format::Npy => npy::encode(value.leaves()[0].flat_values()),
            Format::Npz => npz::encode(value),
            Format::Safetensors => safetensors::encode(value),
            Format::Mtx => Ok(mtx::encode(value.leaves()[0])),
        }
    }
}

/// Maps a large file where its layout allows, so that only the parts in use are ever read.
pub fn load(path: &FilePath, watch: &Watch) -> Result<Tree<Tensor>> {
    match Format::of_file(path)? {
        Format::Npy => npy::parse(&contents(path, watch)?).map(|dense| Tree::Leaf(dense.into())),
        Format::Npz => npz::parse(&contents(path, watch)?),
        Format::Safetensors => safetensors::parse(&contents(path, watch)?),
        Format::Mtx => return mtx::load(Input::open(path)?).map(Tree::Leaf),
    }
    .map_err(refusal(path))
}

/// The spec, from headers alone. A pipe is left unread.
pub fn spec(path: &FilePath) -> Result<Tree<TensorSpec>> {
    if !path.is_regular() {
        return Err(Error::not_known_yet(format!("{path} can be read only once")));
    }
    match Format::of_file(path)? {
        Format::Npy => return npy::spec(Input::open(path)?).map(Tree::Leaf),
        Format::Npz => npz::spec(&contents(path, &Watch::default())?),
        Format::Safetensors => safetensors::spec(&contents(path, &Watch::default())?),
        Format::Mtx => return mtx::spec(Input::open(path)?).map(Tree::Leaf),
    }
    .map_err(refusal(path))
}

fn refusal(path: &FilePath) -> impl Fn(Error) -> Error {
    move |error| error.within(format_args!("cannot load {path}"))
}

/// All the uncompressed bytes.
fn contents(path: &FilePath, watch: &Watch) -> Result<Buffer> {
    whole(Input::open(path)?, watch)
}

/// Stored bools or numbers, shared if they are already as tfp keeps them.
fn numbers(dtype: DType, shape: &[usize], data: Buffer, is_big_endian: bool) -> Dense {
    if dtype == DType::Bool && data.bytes().iter().fold(0, |bits, byte| bits | byte) > 1 {
        return Dense::bools(shape, data.bytes().iter().map(|&byte| byte != 0));
    }
    if is_big_endian == cfg!(target_endian = "big") {
        return Dense::from_buffer(dtype, shape, data);
    }
    let mut swapped = data.bytes().to_vec();
    swapped.chunks_exact_mut(dtype.width()).for_each(<[u8]>::reverse);
    Dense::from_buffer(dtype, shape, swapped.into())
}

/// A row-major sparse tensor from a file's entries, with repeats summed.
fn sparse(indices: Dense, values: &Dense, shape: &[usize]) -> Result<Tensor> {
    let summable = if values.dtype() == DType::Bool { values.cast(DType::Int64) } else { values.clone() };
    let inputs = [indices, summable, Dense::sizes(shape.iter().copied())].map(Tensor::from);
    let built = Build { sum_duplicates: true }.apply(&inputs).map_err(|error| error.with_help("save it again"))?;
    let ordered = built[0].ordered();
    Ok(ordered.with_flat_values(ordered.flat_values().cast(values.dtype())))
}

fn require_dense(spec: &TensorSpec) -> Result<()> {
    match spec.kind {
        Kind::Dense => Ok(()),
        Kind::Sparse => bail!("{spec} is not dense"; "save it by itself as `.npz`, or use `sparse.to_dense`"),
        Kind::Ragged(_) => bail!("{spec} is not dense"; "pad it, or `write` its rows to `.tfrecord` or `.parquet`"),
    }
}

/// The names and tensors of a flat record.
fn fields<T: std::fmt::Display>(record: &Tree<T>) -> Result<Vec<(&str, &T)>> {
    let Tree::Record(names, children) = record else {
        bail!("the file holds named tensors, not {record}"; "put them in a record, such as `{{x: x}}`")
    };
    let fields = names.iter().zip(children).map(|(name, child)| match child {
        Tree::Leaf(leaf) => Ok((&**name, leaf)),
        _ => bail!(
            "the field `{}` is {child}, not a tensor", printable(name.as_bytes());
            "give each tensor a field of its own"
        ),
    });
    fields.collect()
}

fn in_field(name: &str) -> impl Fn(Error) -> Error {
    move |error| error.with_note(format!("in the field `{}`", printable(name.as_bytes())))
}

#[cfg(test)]
mod tests;
