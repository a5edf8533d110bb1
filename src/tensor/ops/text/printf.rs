//! Values as strings, in the formats of C's `printf`.

use std::io::Write;

use super::check_text_bytes;
use crate::error::{Result, ensure};
use crate::tensor::{Batching, DType, Job, Op, Operand, StringsBuilder, Tensor, TensorSpec};

/// No float64 has a digit other than 0 this far after the point.
pub(super) const MOST_PRECISION: usize = 1100;

/// `%f`, `%e` and `%g`.
#[derive(Clone, Copy, PartialEq)]
pub enum Notation {
    Fixed,
    Scientific,
    Shortest,
}

/// The one flag that a format may have.
#[derive(Clone, Copy, PartialEq)]
pub enum Flag {
    Plain,
    ZeroPadded,
    LeftAligned,
    /// Goes before a number that isn't negative.
    Sign(u8),
    /// A float keeps its point and its trailing zeros.
    Point,
}

pub struct AsString {
    pub notation: Notation,
    pub precision: Option<usize>,
    pub width: usize,
    pub flag: Flag,
}

impl Op for AsString {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let input = &inputs[0];
        input.refuse_sparse()?;
        ensure!(
            input.dtype.is_float() || self.precision.is_none() && self.notation == Notation::Fixed,
            "`precision`, `scientific` and `shortest` are for floats, not {}", input.dtype;
            "leave them out, or `cast` the values to a float"
        );
        let precision = self.precision.unwrap_or(0);
        ensure!(precision <= MOST_PRECISION, "`precision` is {precision}"; "use at most {MOST_PRECISION}");
        Ok(input.with_dtype(DType::String))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (input, dtype) = (job.dense(0), job.dense(0).dtype());
        check_text_bytes(input.size() as f64 * self.width.max(self.precision.unwrap_or(0)) as f64)?;
        let floats = dtype.is_float().then(|| input.cast(DType::Float64));
        let (mut texts, mut text) = (StringsBuilder::with_capacity(input.size(), 0), Vec::new());
        for index in 0..input.size() {
            text.clear();
            match &floats {
                Some(floats) => self.write_float(floats.values()[index], &mut text),
                None => input.write_bare(index, &mut text),
            }
            self.write_padded(&text, dtype, &mut texts.bytes);
            texts.end();
        }
        Ok(texts.finish(input.shape()).into())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::EachValue
    }
}

impl AsString {
    /// `text` must be empty.
    pub(super) fn write_float(&self, value: f64, text: &mut Vec<u8>) {
        if !value.is_finite() {
            return text.extend(
                if value.is_nan() {
                    "nan"
                } else if value > 0.0 {
                    "inf"
                } else {
                    "-inf"
                }
                .bytes(),
            );
        }
        let precision = self.precision.unwrap_or(6);
        let mut exponent = None;
        match self.notation {
            Notation::Fixed => _ = write!(text, "{value:.precision$}"),
            Notation::Scientific => exponent = Some(write_mantissa(value, precision, text)),
            Notation::Shortest => {
                let decimals = precision.saturating_sub(1);
                match write_mantissa(value, decimals, text) {
                    power if (-4..=decimals as i32).contains(&power) => {
                        text.clear();
                        _ = write!(text, "{value:.*}", (decimals as i32 - power) as usize);
                    }
                    power => exponent = Some(power),
                }
            }
        }
        match (self.flag == Flag::Point, text.contains(&b'.')) {
            (true, false) => text.push(b'.'),
            (false, true) if self.notation == Notation::Shortest => {
                while text.pop_if(|last| *last == b'0').is_some() {}
                text.pop_if(|last| *last == b'.');
            }
            _ => {}
        }
        if let Some(exponent) = exponent {
            _ = write!(text, "e{exponent:+03}");
        }
    }

    /// As in TensorFlow, a bool is never padded.
    fn write_padded(&self, text: &[u8], dtype: DType, out: &mut Vec<u8>) {
        let (sign, digits) = match (text, &self.flag) {
            _ if !dtype.is_number() || dtype.is_unsigned() => (&[][..], text),
            ([b'-', ..], _) => text.split_at(1),
            (_, Flag::Sign(sign)) => (std::slice::from_ref(sign), text),
            _ => (&[][..], text),
        };
        let gap = if dtype == DType::Bool { 0 } else { self.width.saturating_sub(sign.len() + digits.len()) };
        let (before, zeros, after) = match self.flag {
            Flag::LeftAligned => (0, 0, gap),
            Flag::ZeroPadded if dtype.is_number() && digits[0].is_ascii_digit() => (0, gap, 0),
            _ => (gap, 0, 0),
        };
        out.resize(out.len() + before, b' ');
        out.extend_from_slice(sign);
        out.resize(out.len() + zeros, b'0');
        out.extend_from_slice(digits);
        out.resize(out.len() + after, b' ');
    }
}

/// Writes what comes before the `e` of scientific notation, and gives the exponent.
fn write_mantissa(value: f64, decimals: usize, text: &mut Vec<u8>) -> i32 {
    _ = write!(text, "{value:.decimals$e}");
    let mark = memchr::memrchr(b'e', text).expect("an exponent");
    let exponent = String::from_utf8_lossy(&text[mark + 1..]).parse().expect("a whole exponent");
    text.truncate(mark);
    exponent
}
