//! NumPy's `.npy` files.

use std::cmp::Ordering;

use super::npy_header::{Encoding, Header, PREAMBLE_BYTES, header_bytes};
use super::{Emit, numbers, refusal, require_dense};
use crate::error::{Result, bail, ensure, fault};
use crate::limits::check_tensor_bytes;
use crate::storage::input::Input;
use crate::tensor::number::Native;
use crate::tensor::{
    Buffer, DType, Dense, Dims, Dtypes, Handling, Job, Op, Operand, StringsBuilder, Tensor, TensorSpec,
};
use crate::wording::excerpt;

pub fn spec(mut input: Input) -> Result<TensorSpec> {
    let mut bytes = Vec::new();
    input.read_into(&mut bytes, PREAMBLE_BYTES)?;
    let length = Header::length(&bytes).map_err(refusal(input.path()))?;
    input.read_into(&mut bytes, length.saturating_sub(PREAMBLE_BYTES))?;
    Header::parse(&bytes).map(|header| header.spec()).map_err(refusal(input.path()))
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

/// Its input is the bytes of a file whose array fits this spec.
pub struct DecodeNpy(pub TensorSpec);

impl DecodeNpy {
    pub fn spec_of(contents: &[u8]) -> Result<TensorSpec> {
        Header::parse(contents).map(|header| header.spec())
    }
}

impl Op for DecodeNpy {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        inputs[0].require("contents", "bytes", DType::is_string)?;
        inputs[0].require_scalar("contents")?;
        ensure!(
            self.0.dtype.is_plain() || self.0.dtype == DType::Bytes, "an array file holds no {}", self.0.dtype;
            "state the dtype that it was saved in"
        );
        Ok(self.0.clone())
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let array = parse(&job.dense(0).buffer())?;
        let (found, expected) = (array.spec(), &self.0);
        ensure!(
            found.dtype.storage() == expected.dtype.storage() && expected.shape.agrees_with(&found.shape),
            "the array is {found}, not {expected}"; "give that spec, with `?` for a size that varies"
        );
        Ok(array.retyped(expected.dtype).into())
    }

    fn handling(&self) -> Handling {
        Handling::COMPUTES.taking(Dtypes::Own)
    }
}

fn decode(header: &Header, shape: &[usize], data: Buffer) -> Result<Dense> {
    let values = data.bytes().chunks_exact(header.value_bytes);
    match header.encoding {
        Encoding::Numbers(dtype) => Ok(numbers(dtype, shape, data.clone(), header.is_big_endian)),
        Encoding::Bytes => Ok(values.map(unpadded).collect::<StringsBuilder>().finish(shape).retyped(DType::Bytes)),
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

pub fn check(spec: &TensorSpec) -> Result<()> {
    ensure!(spec.dtype != DType::BFloat16, "NumPy has no bfloat16"; "cast it to float32, or use `.safetensors`");
    require_dense(spec)
}

pub fn encode(array: &Dense) -> Result<Emit> {
    let (kind, size, data) = match array.dtype() {
        dtype if dtype.is_string() => padded(array)?,
        DType::Bool => ('b', 1, array.buffer()),
        // NumPy's `i`, `u` and `f` are the initials of the dtypes' names.
        dtype => (char::from(dtype.name().as_bytes()[0]), dtype.width(), array.buffer()),
    };
    let header = header_bytes(kind, size, array.shape());
    Ok(Box::new(move |out| out.write_all(&header).and_then(|()| out.write_all(data.bytes()))))
}

/// Strings at one width: as text, unless they are bytes. Gives NumPy's kind and size, and the bytes.
fn padded(array: &Dense) -> Result<(char, usize, Buffer)> {
    let strings = array.strings().iter();
    if let Some(string) = strings.clone().find(|string| string.ends_with(&[0])) {
        bail!("NumPy would drop the zero byte that ends {}", excerpt(string, 40); "`write` it to `.tfrecord` or `.parquet`")
    }
    Ok(match strings.clone().map(str::from_utf8).collect::<Result<Vec<_>, _>>() {
        Ok(texts) if array.dtype() != DType::Bytes => {
            let (width, data) = pad(texts.iter().map(|text| text.chars().map(u32::from)))?;
            ('U', width, data)
        }
        _ => {
            let (width, data) = pad(strings.map(|string| string.iter().copied()))?;
            ('S', width, data)
        }
    })
}

/// The length of the longest row, and all the rows filled up to it with zeros.
fn pad<T: Native>(rows: impl ExactSizeIterator<Item = impl Iterator<Item = T>> + Clone) -> Result<(usize, Buffer)> {
    let width = rows.clone().map(Iterator::count).max().unwrap_or(0).max(1);
    check_tensor_bytes("padding the strings to one width", rows.len() as f64 * (width * size_of::<T>()) as f64)?;
    let units: Vec<T> = rows.flat_map(|row| row.chain(std::iter::repeat(T::default())).take(width)).collect();
    Ok((width, units.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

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
}
