//! One value as text, and a whole tensor as one short line.

use std::fmt::Debug;
use std::io::Write;

use half::{bf16, f16};

use super::number::with_integer;
use super::{Clock, DType, Dense, Tensor};
use crate::wording::{commas, excerpt, plural, printable, shortened};

/// How much of a string is shown when it is one value among many.
const STRING_BYTES: usize = 60;
/// How many values one short line holds in full.
const INLINE_VALUES: usize = 32;
/// How many items stay at each end of an abbreviated axis.
pub(super) const EDGE: usize = 3;

impl Dense {
    /// Appends one value as an f-string shows it: a string as it is, a float in the fewest digits that identify it.
    pub fn write_bare(&self, index: usize, out: &mut Vec<u8>) {
        match self.dtype() {
            _ if self.is_missing(index) => out.extend_from_slice(b"none"),
            dtype if dtype.is_string() => out.extend_from_slice(self.strings().get(index)),
            dtype if dtype.is_time() => Clock::of(dtype).write(self.values()[index], out),
            DType::Bool => _ = write!(out, "{}", self.bytes()[index] != 0),
            DType::Float16 => write_float(shortest_half(self.values()[index], f16::to_f32, f16::from_f32), out),
            DType::BFloat16 => write_float(shortest_half(self.values()[index], bf16::to_f32, bf16::from_f32), out),
            DType::Float32 => write_float(self.values::<f32>()[index], out),
            DType::Float64 => write_float(self.values::<f64>()[index], out),
            integer => with_integer!(integer, T => {
                out.extend_from_slice(itoa::Buffer::new().format(self.values::<T>()[index]).as_bytes());
            }),
        }
    }

    /// Whether [`Tensor::inline`] shows every value.
    pub fn fits_inline(&self) -> bool {
        self.size() <= INLINE_VALUES
    }

    /// One value as a script writes it, with a long string cut short.
    pub(super) fn literal(&self, index: usize) -> String {
        match self.dtype() {
            _ if self.is_missing(index) => {}
            DType::String | DType::Bytes => return excerpt(self.strings().get(index), STRING_BYTES),
            DType::Json => return shortened(printable(self.strings().get(index)), STRING_BYTES),
            _ => {}
        }
        let mut text = Vec::new();
        self.write_bare(index, &mut text);
        String::from_utf8_lossy(&text).into()
    }
}

impl Tensor {
    /// The values on one short line, abbreviated if they are many.
    pub fn inline(&self) -> String {
        self.inline_within(INLINE_VALUES)
    }

    /// Like [`Self::inline`], with room for about `room` values.
    pub(super) fn inline_within(&self, room: usize) -> String {
        match self {
            _ if self.list_level() != 0 => "none".into(),
            Tensor::Dense(dense) if dense.rank() == 0 => dense.literal(0),
            Tensor::Sparse(sparse) => {
                let entry = |entry| {
                    let index = Tensor::from(sparse.indices().row(entry));
                    format!("{}: {}", index.inline(), sparse.values().literal(entry))
                };
                match sparse.entries() {
                    count if count > room / 4 => format!("sparse({}, ... {})", entry(0), plural(count, "entry")),
                    count => format!("sparse({})", commas((0..count).map(entry))),
                }
            }
            _ => {
                let (rows, fits) = (self.rows(), self.printed_size() <= room);
                let is_vector = self.as_dense().is_some_and(|dense| dense.rank() == 1);
                let (head, tail) = match is_vector {
                    _ if fits => (rows, 0),
                    true => (EDGE, EDGE),
                    false => (1, usize::from(room >= 4 * EDGE)),
                };
                let room = if fits { room } else { room / rows.clamp(1, 2) };
                let row = |row| match self.as_ragged() {
                    Some(ragged) => ragged.row(row).inline_within(room),
                    None => Tensor::from(self.flat_values().row(row)).inline_within(room),
                };
                format!("[{}]", commas(ends(rows, head, tail).map(|shown| shown.map_or("...".into(), row))))
            }
        }
    }

    /// A bound on the values and empty rows that printing all of the tensor shows.
    pub(super) fn printed_size(&self) -> usize {
        match self.as_ragged() {
            Some(ragged) => ragged.rows().max(ragged.values().printed_size()),
            None => self.flat_values().shape().iter().take_while(|&&size| size > 0).product(),
        }
    }
}

/// The first `head` and last `tail` of `count` positions, with `None` for any left out between them.
pub(super) fn ends(count: usize, head: usize, tail: usize) -> impl Iterator<Item = Option<usize>> {
    let gap = if count > head + tail { head..count - tail } else { count..count };
    (0..gap.start).map(Some).chain((!gap.is_empty()).then_some(None)).chain((gap.end..count).map(Some))
}

fn write_float(value: impl Debug + Into<f64> + Copy, out: &mut Vec<u8>) {
    if value.into().is_nan() {
        return out.extend_from_slice(b"nan");
    }
    let start = out.len();
    _ = write!(out, "{value:?}");
    if let Some(mark) = out[start..].iter().position(|byte| b".e".contains(byte))
        && out[start + mark] == b'e'
    {
        out.splice(start + mark..start + mark, *b".0");
    }
}

/// The float32 with the fewest digits that rounds to the half float `value`.
fn shortest_half<H: Copy + PartialEq>(value: H, widen: fn(H) -> f32, narrow: fn(f32) -> H) -> f32 {
    let exact = widen(value);
    let mut rounded = (0..5).filter_map(|digits| format!("{exact:.digits$e}").parse().ok());
    rounded.find(|&near| narrow(near) == value).unwrap_or(exact)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counting(shape: &[usize]) -> Tensor {
        Dense::sizes(0..shape.iter().product()).reshaped(shape).into()
    }

    #[test]
    fn floats_are_short_and_have_a_point() {
        let floats = Dense::vector(vec![0.1f32, 1.0, -0.0, 1e-7, 2.5e20, f32::NAN, f32::NEG_INFINITY]);
        assert_eq!(Tensor::from(floats).inline(), "[0.1, 1.0, -0.0, 1.0e-7, 2.5e20, nan, -inf]");
        assert_eq!(Dense::scalar(f16::from_f32(0.1)).literal(0), "0.1");
    }

    #[test]
    fn every_half_float_reads_back() {
        for value in (0..=u16::MAX).step_by(7).map(f16::from_bits).filter(|value| !value.is_nan()) {
            assert_eq!(f16::from_f32(Dense::scalar(value).literal(0).parse().unwrap()), value);
        }
    }

    #[test]
    fn a_line_stays_short_whatever_the_shape() {
        assert_eq!(counting(&[2, 2]).inline(), "[[0, 1], [2, 3]]");
        assert_eq!(counting(&[100]).inline(), "[0, 1, 2, ..., 97, 98, 99]");
        assert_eq!(counting(&[100, 2]).inline(), "[[0, 1], ..., [198, 199]]");
        for shape in [&[2; 16][..], &[1 << 40, 0], &[32, 28, 28, 3]] {
            assert!(counting(shape).inline().len() < 600, "{shape:?}");
        }
    }
}
