//! Numbers from strings.

use super::space::Space;
use crate::error::{Error, Result, ensure, fault};
use crate::tensor::number::{Native, with_integer};
use crate::tensor::{Batching, DType, Dense, Job, Op, Operand, Tensor, TensorSpec};
use crate::wording::excerpt;

/// White space may surround a number.
pub struct ToNumber(pub DType);

impl Op for ToNumber {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        inputs[0].refuse_sparse()?;
        ensure!(
            inputs[0].dtype == DType::String, "`input` must be strings, found {}", inputs[0].spec;
            "to change the dtype of numbers, use `cast`"
        );
        ensure!(self.0.is_number(), "`out_type` can't be {}", self.0; "use an integer or float dtype");
        Ok(inputs[0].with_dtype(self.0))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let input = job.dense(0);
        match self.0 {
            DType::Float32 => self.parse_all(input, |text| {
                fast_float2::parse(text).ok().or_else(|| parse_hexadecimal(text).map(|number| number as f32))
            }),
            float if float.is_float() => self.parse_all(input, parse_float),
            integer => {
                with_integer!(integer, T => self.parse_all(input, |text| str::from_utf8(text).ok()?.parse::<T>().ok()))
            }
        }
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::EachValue
    }
}

impl ToNumber {
    fn parse_all<T: Native>(&self, input: &Dense, parse: impl Fn(&[u8]) -> Option<T>) -> Result<Tensor> {
        let mut numbers = Vec::with_capacity(input.size());
        for string in input.strings().iter() {
            numbers.push(parse(Space::Ascii.trim(string)).ok_or_else(|| self.refusal(string))?);
        }
        Ok(Dense::new(input.shape(), numbers).into())
    }

    fn refusal(&self, string: &[u8]) -> Error {
        let (error, text) = (fault!("cannot read {} as {}", excerpt(string, 40), self.0), Space::Ascii.trim(string));
        if parse_float(text).is_none() {
            return error.with_help("to have a missing value instead, write `or_none(x, strings.to_number)`");
        }
        if !text[1..].iter().all(u8::is_ascii_digit) {
            return error.with_help("read it as a float, and then `cast` it");
        }
        let range = self.0.integer_range();
        error.with_help(format!("{} holds {} to {}; use a wider dtype", self.0, range.start(), range.end()))
    }
}

fn parse_float(text: &[u8]) -> Option<f64> {
    fast_float2::parse(text).ok().or_else(|| parse_hexadecimal(text))
}

/// C's `0x1f` and `-0x1.8p3`.
fn parse_hexadecimal(text: &[u8]) -> Option<f64> {
    let text = str::from_utf8(text).ok()?;
    let (sign, text) =
        text.strip_prefix('-').map_or((1.0, text.strip_prefix('+').unwrap_or(text)), |rest| (-1.0, rest));
    let text = text.strip_prefix("0x").or_else(|| text.strip_prefix("0X"))?;
    let (digits, exponent) = text.split_once(['p', 'P']).unwrap_or((text, "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let value_of = |digit: char| digit.to_digit(16).map(f64::from);
    let mantissa = whole.chars().try_fold(0.0, |value, digit| Some(value * 16.0 + value_of(digit)?))?
        + fraction.chars().try_rfold(0.0, |value, digit| Some((value + value_of(digit)?) / 16.0))?;
    let scale = f64::from(exponent.parse::<i32>().ok()?).exp2();
    (whole.len() + fraction.len() > 0).then_some(sign * if mantissa == 0.0 { 0.0 } else { mantissa * scale })
}
