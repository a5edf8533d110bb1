//! Cutting strings into pieces.

use memchr::memmem::Finder;

use super::lists::{on_all_rows, spec_of_lists, to_lists};
use super::space::Space;
use super::words::words;
use super::{check_text_bytes, string_scalar};
use crate::error::Result;
use crate::tensor::{Column, DType, Dense, Job, Op, Operand, Ragged, Strings, StringsBuilder, Tensor, TensorSpec};

/// Inputs: the strings, and the separator, which if empty means any run of white space.
pub struct Split {
    /// The most cuts in one string.
    pub most: Option<usize>,
    pub space: Space,
}

impl Op for Split {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        string_scalar(&inputs[1], "sep")?;
        spec_of_lists(&inputs[0], DType::String)
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        to_lists(&job.inputs[0], |strings| {
            Ok(match (job.dense(1).bytes(), self.most) {
                (_, Some(0)) => pieces(strings, |string, out| out.push(string)),
                (b"", None) => words(strings, self.space),
                (b"", Some(most)) => pieces(strings, |string, out| push_first_words(string, most, self.space, out)),
                (separator, most) => {
                    let finder = Finder::new(separator);
                    pieces(strings, |string, out| {
                        let mut start = 0;
                        for cut in finder.find_iter(string).take(most.unwrap_or(usize::MAX)) {
                            out.push(&string[start..cut]);
                            start = cut + separator.len();
                        }
                        out.push(&string[start..]);
                    })
                }
            })
        })
    }

    fn run_columns(&self, inputs: &[Column], _: &TensorSpec) -> Result<Option<Column>> {
        on_all_rows(self, inputs)
    }
}

/// Each byte as a string.
pub struct BytesSplit;

impl Op for BytesSplit {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        spec_of_lists(&inputs[0], DType::String)
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let bytes = job.inputs[0].flat_values().buffer();
        let count = bytes.bytes().len();
        check_text_bytes(count as f64 * size_of::<usize>() as f64)?;
        let each_byte = Dense::from_offsets(&[count], (0..=count).collect::<Vec<_>>().into(), bytes);
        to_lists(&job.inputs[0], |strings| Ok(Ragged::from_lengths(strings.iter().map(<[u8]>::len), each_byte)))
    }

    fn run_columns(&self, inputs: &[Column], _: &TensorSpec) -> Result<Option<Column>> {
        on_all_rows(self, inputs)
    }
}

/// A row for each string, of the pieces that `cut` pushes.
fn pieces(strings: Strings, mut cut: impl FnMut(&[u8], &mut StringsBuilder)) -> Ragged {
    let mut all = StringsBuilder::with_capacity(strings.offsets.len(), strings.joined().len());
    let ends = strings.iter().map(|string| {
        cut(string, &mut all);
        all.count()
    });
    Ragged::new(Dense::sizes([0].into_iter().chain(ends)), all.into_vector())
}

/// Pushes at most `most` words, and then whatever follows the space after the last.
fn push_first_words(string: &[u8], most: usize, space: Space, out: &mut StringsBuilder) {
    let mut rest = space.trim_start(string);
    for _ in 0..most {
        match (0..rest.len()).find(|&at| space.leading(&rest[at..]) > 0) {
            Some(end) => {
                out.push(&rest[..end]);
                rest = space.trim_start(&rest[end..]);
            }
            None if rest.is_empty() => return,
            None => break,
        }
    }
    out.push(rest);
}
