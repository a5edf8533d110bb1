//! Values as strings, in the formats of Python's f-strings.

use std::sync::LazyLock;

use regex::Regex;

use super::printf::{AsString, Flag, MOST_PRECISION, Notation};
use super::{begins_character, check_text_bytes};
use crate::error::{Result, bail, ensure};
use crate::tensor::number::with_integer;
use crate::tensor::{Batching, DType, Dense, Job, Op, Operand, StringsBuilder, Tensor, TensorSpec};
use crate::wording::excerpt;

static GRAMMAR: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?s)^(?:(.)?([<>^=]))?([-+ ])?(#)?(0)?([0-9]{0,9})([,_])?(?:\.([0-9]{1,9}))?([bdefgosxXEG%])?$";
    Regex::new(pattern).expect("the pattern is valid")
});

/// `[[fill]align][sign][#][0][width][grouping][.precision][type]`.
pub struct Format {
    fill: Option<char>,
    align: Option<char>,
    sign: Option<char>,
    names_base: bool,
    pads_with_zeros: bool,
    width: usize,
    grouping: Option<char>,
    precision: Option<usize>,
    kind: Option<char>,
}

impl Format {
    pub fn parse(text: &str) -> Result<Format> {
        let Some(parts) = GRAMMAR.captures(text) else {
            bail!("{} is not a format", excerpt(text.as_bytes(), 40); "write one like `.2f`, `05d`, `>8`, `,` or `.1%`")
        };
        let character = |part: usize| parts.get(part).and_then(|part| part.as_str().chars().next());
        let number = |part: usize| parts.get(part).and_then(|part| part.as_str().parse().ok());
        Ok(Format {
            fill: character(1),
            align: character(2),
            sign: character(3).filter(|&sign| sign != '-'),
            names_base: character(4).is_some(),
            pads_with_zeros: character(5).is_some(),
            width: number(6).unwrap_or(0),
            grouping: character(7),
            precision: number(8),
            kind: character(9),
        })
    }

    pub fn is_for_numbers(&self) -> bool {
        self.kind.is_some_and(|kind| kind != 's')
    }

    fn is_for_floats(&self) -> bool {
        self.kind.is_some_and(|kind| "efgEG%".contains(kind))
    }

    /// The value at `index` with no padding, and with no sign but a minus.
    fn bare(&self, input: &Dense, index: usize) -> Vec<u8> {
        let mut text = Vec::new();
        let is_float = input.dtype().is_float();
        match (self.kind, self.precision) {
            (Some(kind @ ('b' | 'o' | 'x' | 'X')), _) => {
                let number = with_integer!(input.dtype(), T => i128::from(input.values::<T>()[index]));
                let size = number.unsigned_abs();
                text.extend((number < 0).then_some(b'-'));
                text.extend(
                    match kind {
                        'b' => format!("{size:b}"),
                        'o' => format!("{size:o}"),
                        _ => format!("{size:x}"),
                    }
                    .bytes(),
                );
            }
            (kind, precision) if self.is_for_floats() || is_float && precision.is_some() => {
                let value = input.view(index, &[]).cast(DType::Float64).values::<f64>()[0];
                let notation = match kind {
                    Some('f' | '%') => Notation::Fixed,
                    Some('e' | 'E') => Notation::Scientific,
                    _ => Notation::Shortest,
                };
                let style = |notation| AsString { notation, precision, width: 0, flag: Flag::Plain };
                style(notation).write_float(if kind == Some('%') { value * 100.0 } else { value }, &mut text);
                // With no type, a float never looks like an integer.
                if kind.is_none() && text.iter().all(|byte| b"-0123456789".contains(byte)) {
                    text = whole_as_float(&text, precision.unwrap_or(0));
                }
                text.extend((kind == Some('%')).then_some(b'%'));
            }
            _ => input.write_bare(index, &mut text),
        }
        if self.kind.is_some_and(char::is_uppercase) {
            text.make_ascii_uppercase();
        }
        text
    }

    fn write(&self, input: &Dense, index: usize, out: &mut Vec<u8>) {
        let is_number = input.dtype().is_number();
        let fill = self.fill.unwrap_or(if self.pads_with_zeros { '0' } else { ' ' });
        let align = self.align.unwrap_or(if !is_number {
            '<'
        } else if self.pads_with_zeros {
            '='
        } else {
            '>'
        });
        let mut body = self.bare(input, index);
        let mut sign = self.sign.map(String::from).unwrap_or_default().into_bytes();
        if is_number && body[0] == b'-' {
            sign = vec![body.remove(0)];
        }
        sign.extend(self.kind.filter(|_| self.names_base).into_iter().flat_map(|base| [b'0', base as u8]));
        let starts = |text: &[u8]| (0..text.len()).filter(|&at| begins_character(text[at])).collect::<Vec<_>>();
        if let Some(&end) =
            self.precision.filter(|_| !is_number).and_then(|most| starts(&body).get(most).copied()).as_ref()
        {
            body.truncate(end);
        }
        if let Some(mark) = self.grouping {
            let least = if (fill, align) == ('0', '=') { self.width.saturating_sub(sign.len()) } else { 0 };
            body = self.grouped(&body, mark as u8, least);
        }
        let gap = self.width.saturating_sub(sign.len() + starts(&body).len());
        let [before, between, after] = match align {
            '<' => [0, 0, gap],
            '^' => [gap / 2, 0, gap - gap / 2],
            '=' => [0, gap, 0],
            _ => [gap, 0, 0],
        }
        .map(|count| fill.to_string().repeat(count).into_bytes());
        out.extend([before, sign, between, body, after].concat());
    }

    /// `number` with a `mark` between the groups of its whole part, which gains zeros until it has `least` characters.
    fn grouped(&self, number: &[u8], mark: u8, least: usize) -> Vec<u8> {
        let is_decimal = !matches!(self.kind, Some('b' | 'o' | 'x' | 'X'));
        let group = if is_decimal { 3 } else { 4 };
        let (whole, rest) = number
            .split_at(number.iter().position(|byte| is_decimal && !byte.is_ascii_digit()).unwrap_or(number.len()));
        let mut backwards = Vec::new();
        let mut digits = whole.iter().rev();
        while digits.len() > 0 || !whole.is_empty() && backwards.len() + rest.len() < least {
            backwards.extend((backwards.len() % (group + 1) == group).then_some(mark));
            backwards.push(*digits.next().unwrap_or(&b'0'));
        }
        backwards.iter().rev().chain(rest).copied().collect()
    }
}

/// A whole number with a point, or with an exponent if a digit after the point would be more than its `precision`.
fn whole_as_float(whole: &[u8], precision: usize) -> Vec<u8> {
    let (sign, digits) = whole.split_at(usize::from(whole[0] == b'-'));
    if digits.len() < precision {
        return [whole, b".0"].concat();
    }
    let fraction = &digits[1..digits.iter().rposition(|&digit| digit != b'0').unwrap_or(0) + 1];
    let point: &[u8] = if fraction.is_empty() { b"" } else { b"." };
    [sign, &digits[..1], point, fraction, format!("e+{:02}", digits.len() - 1).as_bytes()].concat()
}

impl Op for Format {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let input = &inputs[0];
        input.refuse_sparse()?;
        let is_numeric = self.sign.is_some() || self.grouping.is_some() || self.align == Some('=');
        let suits = match self.kind {
            kind if self.names_base && !kind.is_some_and(|kind| "boxX".contains(kind)) => false,
            Some('s') | None if !input.dtype.is_number() => !is_numeric,
            Some('s') => false,
            _ if self.is_for_floats() => input.dtype.is_number(),
            None if input.dtype.is_float() => true,
            _ => input.dtype.is_integer() && self.precision.is_none(),
        };
        ensure!(
            suits, "this format is not for {}", input.dtype;
            "`f`, `e`, `g` and `%` take numbers, `d` and `x` integers, and `s` text"
        );
        ensure!(self.precision <= Some(MOST_PRECISION), "the precision is too great"; "use at most {MOST_PRECISION}");
        Ok(input.with_dtype(DType::String))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let input = job.dense(0);
        check_text_bytes(input.size() as f64 * self.width.max(self.precision.unwrap_or(0)) as f64 * 4.0)?;
        let mut texts = StringsBuilder::with_capacity(input.size(), 0);
        for index in 0..input.size() {
            self.write(input, index, &mut texts.bytes);
            texts.end();
        }
        Ok(texts.finish(input.shape()).into())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::EachValue
    }
}
