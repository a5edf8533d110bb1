//! The header of a `.npy` file: a Python dictionary of three entries.

use crate::error::{Error, Result, bail, ensure, fault};
use crate::tensor::{DType, Dims, Shape, TensorSpec};
use crate::wording::{commas, excerpt, printable, quoted};

pub const MAGIC: &[u8] = b"\x93NUMPY";
/// How many bytes [`Header::length`] needs.
pub const PREAMBLE_BYTES: usize = 12;
/// NumPy itself refuses a far shorter header.
const LONGEST_HEADER: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Encoding {
    Numbers(DType),
    /// Padded with zeros to a fixed width, like `Utf32`.
    Bytes,
    Utf32,
}

pub struct Header {
    pub encoding: Encoding,
    pub value_bytes: usize,
    pub is_big_endian: bool,
    pub is_column_major: bool,
    pub shape: Dims,
    /// Where the values begin.
    pub length: usize,
}

impl Header {
    /// The length of the header of a file that begins with `start`.
    pub fn length(start: &[u8]) -> Result<usize> {
        Header::text_range(start).map(|text| text.end)
    }

    pub fn parse(start: &[u8]) -> Result<Header> {
        let range = Header::text_range(start)?;
        let length = range.end;
        let text = String::from_utf8_lossy(start.get(range).ok_or_else(cut_in_header)?).replace('"', "'");
        let malformed =
            || fault!("the header is malformed: {}", excerpt(text.trim().as_bytes(), 100); "save the array again");
        let value = |key: &str| Some(text.split_once(key)?.1.trim_start().strip_prefix(':')?.trim_start());
        let between = |key, open, close| Some(value(key)?.strip_prefix(open)?.split_once(close)?.0);

        ensure!(
            !value("'descr'").is_some_and(|descr| descr.starts_with('[')),
            "the array has a structured dtype"; "save each field as an array of its own"
        );
        let descr = between("'descr'", '\'', '\'').ok_or_else(malformed)?;
        let (encoding, value_bytes) = parse_descr(descr)?;
        let is_column_major = match value("'fortran_order'") {
            Some(order) if order.starts_with("True") => true,
            Some(order) if order.starts_with("False") => false,
            _ => return Err(malformed()),
        };
        // Python 2 wrote sizes like `3L`.
        let sizes = between("'shape'", '(', ')').ok_or_else(malformed)?.trim().split_terminator(',');
        let shape = sizes.map(|size| size.trim().trim_end_matches('L').parse().map_err(|_| malformed()));
        let is_big_endian = descr.starts_with('>') || (cfg!(target_endian = "big") && !descr.starts_with('<'));
        Ok(Header {
            encoding,
            value_bytes,
            is_big_endian,
            is_column_major,
            shape: shape.collect::<Result<_>>()?,
            length,
        })
    }

    pub fn spec(&self) -> TensorSpec {
        let dtype = match self.encoding {
            Encoding::Numbers(dtype) => dtype,
            Encoding::Bytes => DType::Bytes,
            Encoding::Utf32 => DType::String,
        };
        TensorSpec::dense(dtype, Shape::of(&self.shape))
    }

    /// How many bytes the values take. Saturates.
    pub fn data_bytes(&self) -> usize {
        self.shape.iter().fold(self.value_bytes, |bytes, &size| bytes.saturating_mul(size))
    }

    fn text_range(start: &[u8]) -> Result<std::ops::Range<usize>> {
        let (begin, length) = match start.strip_prefix(MAGIC) {
            Some(&[1, _, a, b, ..]) => (10, u16::from_le_bytes([a, b]) as usize),
            Some(&[2 | 3, _, a, b, c, d, ..]) => (12, u32::from_le_bytes([a, b, c, d]) as usize),
            Some([version @ (0 | 4..), ..]) => {
                bail!("version {version} of .npy is unknown"; "save it as version 1 to 3")
            }
            Some(_) => return Err(cut_in_header()),
            None if MAGIC.starts_with(start) => return Err(cut_in_header()),
            None => {
                bail!(
                    "it is not a .npy file: it begins {}", quoted(&start[..start.len().min(MAGIC.len())]);
                    "write it with `numpy.save`"
                )
            }
        };
        ensure!(length <= LONGEST_HEADER, "the header claims to be {length} bytes long"; "save the array again");
        Ok(begin..begin + length)
    }
}

/// A header for values in this machine's byte order, padded so that they are aligned.
pub fn header_bytes(kind: char, size: usize, shape: &[usize]) -> Vec<u8> {
    const ALIGNMENT: usize = 64;
    let order = if cfg!(target_endian = "big") { '>' } else { '<' };
    let sizes = commas(shape) + if shape.len() == 1 { "," } else { "" };
    let text = format!("{{'descr': '{order}{kind}{size}', 'fortran_order': False, 'shape': ({sizes}), }}");
    let before = MAGIC.len() + 4;
    let length = (before + text.len() + 1).next_multiple_of(ALIGNMENT) - before;
    [MAGIC, &[1, 0], &(length as u16).to_le_bytes(), format!("{text:0$}\n", length - 1).as_bytes()].concat()
}

fn cut_in_header() -> Error {
    fault!("the file ends inside its header"; "copy or download it again")
}

/// The encoding and width of one value, from a type string such as `<f4`.
fn parse_descr(descr: &str) -> Result<(Encoding, usize)> {
    let (kind, size) = descr.trim_start_matches(['<', '>', '|', '=']).split_at_checked(1).unwrap_or_default();
    let size = size.parse::<u32>().map_or(0, |size| size as usize);
    let number = |family: &str| DType::from_name(&format!("{family}{}", 8 * size));
    let dtype = match (kind, size) {
        ("S", 1..) => return Ok((Encoding::Bytes, size)),
        ("U", 1..) => return Ok((Encoding::Utf32, 4 * size)),
        ("O", _) => {
            bail!(
                "the array holds pickled Python objects";
                "convert it with `astype(str)` or to numbers, and save it again"
            )
        }
        ("b", 1) => Some(DType::Bool),
        ("i", _) => number("int"),
        ("u", _) => number("uint"),
        ("f", _) => number("float"),
        _ => None,
    };
    let Some(dtype) = dtype else {
        bail!(
            "tfp has no dtype for NumPy's `{}`", printable(descr.as_bytes());
            "convert it with `astype` to bools, integers, floats or strings"
        )
    };
    Ok((Encoding::Numbers(dtype), size))
}
