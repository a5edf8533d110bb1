//! NumPy's `.npy` files.

use std::cmp::Ordering;
use std::fs::File;

use memmap2::Mmap;

use super::input::Input;
use super::npy_header::{Encoding, Header, PREAMBLE_BYTES};
use super::paths::FilePath;
use crate::error::{Error, Result, bail, fault};
use crate::limits::check_tensor_bytes;
use crate::tensor::{Buffer, DType, Dense, Dims, StringsBuilder, TensorSpec};

/// Maps the file where its layout allows, so that only the parts in use are ever read.
pub fn load(path: &FilePath) -> Result<Dense> {
    let mut input = Input::open(path)?;
    let bytes = if path.is_regular() && !input.is_compressed() { map(path)? } else { read_whole(&mut input)? };
    parse(&bytes).map_err(refusal(path))
}

/// The spec, from the header alone. A pipe is left unread.
pub fn spec(path: &FilePath) -> Result<TensorSpec> {
    if !path.is_regular() {
        return Err(Error::not_known_yet(format!("{path} can be read only once")));
    }
    Ok(read_header(&mut Input::open(path)?, &mut Vec::new())?.spec())
}

/// The array in the bytes of a whole file, sharing them if it can.
pub fn parse(file: &Buffer) -> Result<Dense> {
    let header = Header::parse(file.bytes())?;
    let (spec, needed, present) = (header.spec(), header.data_bytes(), file.bytes().len() - header.length);
    match present.cmp(&needed) {
        Ordering::Less => {
            bail!(
                "the file is cut short: {spec} takes more than its {present} bytes of data";
                "copy or download it again"
            )
        }
        Ordering::Greater => {
            bail!("the file has more data than the {needed} bytes that {spec} takes"; "save one array to each file")
        }
        Ordering::Equal => spec.check_limits()?,
    }
    let data = file.slice(header.length..header.length + needed);
    if !header.is_column_major {
        return decode(&header, &header.shape, data);
    }
    let reversed: Dims = header.shape.iter().rev().copied().collect();
    Ok(decode(&header, &reversed, data)?.transposed(&(0..reversed.len()).rev().collect::<Dims>()))
}

fn refusal(path: &FilePath) -> impl Fn(Error) -> Error {
    move |error| error.within(format_args!("cannot load {path}"))
}

fn map(path: &FilePath) -> Result<Buffer> {
    // SAFETY: the map is only read. As with NumPy's `mmap_mode`, nobody may change the file while it is in use;
    // docs/command.md says so.
    let map = File::open(&path.actual).and_then(|file| unsafe { Mmap::map(&file) });
    map.map(Buffer::from_owner).map_err(|cause| path.unreadable(cause))
}

/// Appends the header's bytes to `bytes`.
fn read_header(input: &mut Input, bytes: &mut Vec<u8>) -> Result<Header> {
    input.read_into(bytes, PREAMBLE_BYTES)?;
    let length = Header::length(bytes).map_err(refusal(input.path()))?;
    input.read_into(bytes, length.saturating_sub(PREAMBLE_BYTES))?;
    Header::parse(bytes).map_err(refusal(input.path()))
}

fn read_whole(input: &mut Input) -> Result<Buffer> {
    let mut bytes = Vec::new();
    let header = read_header(input, &mut bytes)?;
    check_tensor_bytes(header.spec(), header.data_bytes() as f64).map_err(refusal(input.path()))?;
    // Asking for one byte more reaches the checksum, and finds any excess.
    input.read_into(&mut bytes, header.data_bytes().saturating_add(1))?;
    Ok(bytes.into())
}

fn decode(header: &Header, shape: &[usize], data: Buffer) -> Result<Dense> {
    let values = data.bytes().chunks_exact(header.value_bytes);
    match header.encoding {
        Encoding::Numbers(DType::Bool) if data.bytes().iter().fold(0, |bits, byte| bits | byte) > 1 => {
            Ok(Dense::bools(shape, data.bytes().iter().map(|&byte| byte != 0)))
        }
        Encoding::Numbers(dtype) if header.is_big_endian != cfg!(target_endian = "big") => {
            let mut swapped = data.bytes().to_vec();
            swapped.chunks_exact_mut(header.value_bytes).for_each(<[u8]>::reverse);
            Ok(Dense::from_buffer(dtype, shape, swapped.into()))
        }
        Encoding::Numbers(dtype) => Ok(Dense::from_buffer(dtype, shape, data)),
        Encoding::Bytes => Ok(values.map(unpadded).collect::<StringsBuilder>().finish(shape)),
        Encoding::Utf32 => {
            let code_of = if header.is_big_endian { u32::from_be_bytes } else { u32::from_le_bytes };
            let mut strings = StringsBuilder::with_capacity(values.len(), 0);
            for (index, value) in values.enumerate() {
                for code in unpadded(value.as_chunks().0).iter().copied().map(code_of) {
                    let character = char::from_u32(code).ok_or_else(
                        || fault!("string {index} holds {code:#x}, which is no character"; "save it as bytes"),
                    )?;
                    strings.bytes.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
                }
                strings.end();
            }
            Ok(strings.finish(shape))
        }
    }
}

fn unpadded<T: Default + PartialEq>(units: &[T]) -> &[T] {
    &units[..units.iter().rposition(|unit| *unit != T::default()).map_or(0, |last| last + 1)]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::input::tests::compressed;
    use crate::tensor::Tensor;

    fn file(descr: &str, fortran_order: &str, shape: &str, data: &[u8]) -> Vec<u8> {
        let header = format!("{{'descr': {descr}, 'fortran_order': {fortran_order}, 'shape': {shape}, }}\n");
        [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
    }

    fn values(descr: &str, fortran_order: &str, shape: &str, data: &[u8]) -> Result<String> {
        parse(&file(descr, fortran_order, shape, data).into()).map(|dense| Tensor::from(dense).inline())
    }

    #[test]
    fn every_layout_gives_the_same_values() {
        let expected = "[[1, 2, 3], [4, 5, 6]]";
        assert_eq!(values("'|u1'", "False", "(2, 3)", &[1, 2, 3, 4, 5, 6]).unwrap(), expected);
        assert_eq!(values("'>i2'", "True", "(2L, 3L)", &[0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 0, 6]).unwrap(), expected);
        assert_eq!(values("'<f4'", "True", "()", &1.5f32.to_le_bytes()).unwrap(), "1.5");
    }

    #[test]
    fn strings_lose_their_padding_and_bools_are_0_or_1() {
        assert_eq!(values("'|S3'", "False", "(2,)", b"a\0b\0\0\0").unwrap(), r#"["a\0b", ""]"#);
        assert_eq!(values("'<U2'", "False", "(1,)", &[0, 1, 0, 0, 0, 0, 0, 0]).unwrap(), "[\"Ā\"]");
        assert_eq!(parse(&file("'|b1'", "False", "(2,)", &[7, 0]).into()).unwrap().bytes(), [1, 0]);
    }

    #[test]
    fn a_lying_or_foreign_header_is_refused() {
        let huge = "(4294967296, 4294967296)";
        for shape in [huge, "(0, 4294967296, 4294967296)", "(1,)", "(-8,)", "(,)", "8"] {
            assert!(values("'|u1'", "False", shape, &[0; 8]).is_err(), "{shape}");
        }
        for descr in ["'|O'", "'<c8'", "'<M8[s]'", "[('a', '<i8')]", "'|S0'", "'é'", "''", "'<U2'"] {
            assert!(values(descr, "False", "(1,)", &[0xff; 8]).unwrap_err().help.is_some(), "{descr}");
        }
    }

    #[test]
    fn a_file_loads_plain_or_compressed_but_never_cut() {
        let (whole, folder) = (file("'<i2'", "False", "(20,)", &[1; 40]), tempfile::tempdir().unwrap());
        let path = FilePath { shown: "a.npy".into(), actual: folder.path().join("a.npy") };
        for bytes in compressed(&whole).into_iter().chain([whole]) {
            for end in 0..bytes.len() {
                std::fs::write(&path.actual, &bytes[..end]).unwrap();
                assert!(load(&path).unwrap_err().message.contains("\"a.npy\""));
            }
            std::fs::write(&path.actual, bytes).unwrap();
            assert_eq!(load(&path).unwrap(), Dense::vector(vec![257i16; 20]));
            assert_eq!(spec(&path).unwrap().to_string(), "int16[20]");
        }
    }
}
