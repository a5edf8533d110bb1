//! Runs of neighbouring tokens, joined.

use std::sync::Arc;

use super::join::push_joined;
use super::lists::{along_last_axis, as_one_tensor, require_axis};
use super::{check_text_bytes, require_strings};
use crate::error::Result;
use crate::tensor::{
    Column, DType, Dense, Job, Kind, Op, Operand, Ragged, Strings, StringsBuilder, Tensor, TensorSpec,
};

/// The n-grams along the last axis, a width at a time.
pub struct Ngrams {
    /// Each is at least 1.
    pub widths: Vec<u32>,
    pub separator: Arc<[u8]>,
    /// The tokens that pad the left and the right.
    pub pads: [Arc<[u8]>; 2],
    /// How many of them go on each side, though no n-gram gets more than its width less one.
    pub padding: u32,
    /// Whether tokens too few for any n-gram are joined into one.
    pub preserve_short: bool,
}

/// The n-grams of one width in one list of tokens.
#[derive(Clone, Copy)]
struct Windows {
    width: usize,
    padding: usize,
    count: usize,
}

impl Op for Ngrams {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        require_strings(&inputs[0], "data")?;
        require_axis(&inputs[0], "data")?;
        let mut dims = inputs[0].shape.dims()?.to_vec();
        let last = dims.pop().flatten().map(|length| self.windows(length, false).map(|windows| windows.count).sum());
        dims.push(last);
        Ok(inputs[0].with_shape(dims))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (input, flat) = (&job.inputs[0], job.inputs[0].flat_values());
        // With no list to measure, only the spec knows the size of a dense last axis.
        if let (Some(&last), 2..) = (job.out.shape.dims()?.last().and_then(Option::as_ref), flat.rank())
            && flat.size() == 0
        {
            let shape = [&flat.shape()[..flat.rank() - 1], &[last]].concat();
            return Ok(input.with_flat_values(Dense::zeros(DType::String, &shape)));
        }
        // As in TensorFlow, an empty list is padded only if it lies beside others that have tokens.
        along_last_axis(input, |lists| self.of_lists(lists, flat.size() > 0))
    }

    fn run_columns(&self, inputs: &[Column], row: &TensorSpec) -> Result<Option<Column>> {
        let is_alike_in_any_chunk = row.kind == Kind::Dense || self.padding == 0;
        let whole = as_one_tensor(inputs).filter(|whole| is_alike_in_any_chunk && whole[0].flat_values().size() > 0);
        whole
            .map(|whole| Ok(Column::slices(&along_last_axis(&whole[0], |lists| self.of_lists(lists, false))?)))
            .transpose()
    }
}

impl Ngrams {
    fn windows(&self, length: usize, pads_empty: bool) -> impl Iterator<Item = Windows> {
        let regular = self.widths.iter().filter(move |_| length > 0 || pads_empty).map(move |&width| {
            let (width, padding) = (width as usize, self.padding.min(width - 1) as usize);
            Windows { width, padding, count: (length + 2 * padding + 1).saturating_sub(width) }
        });
        let is_short = self.preserve_short && length > 0 && regular.clone().all(|windows| windows.count == 0);
        let padding = self.padding as usize;
        regular.chain(is_short.then_some(Windows { width: length + 2 * padding, padding, count: 1 }))
    }

    fn of_lists(&self, lists: &Ragged, pads_empty: bool) -> Result<Tensor> {
        let all = lists.values().flat_values().strings();
        let (mut grams, mut lengths, mut most_bytes) =
            (StringsBuilder::default(), Vec::with_capacity(lists.rows()), 0.0);
        // A piece counts for something even if it is empty, which bounds the time as well.
        let piece_bytes = (1 + self.separator.len() + self.pads[0].len().max(self.pads[1].len())) as f64;
        for list in lists.ranges() {
            let (tokens, before) = (Strings { offsets: &all.offsets[list.start..=list.end], ..all }, grams.count());
            for Windows { width, padding, count } in self.windows(list.len(), pads_empty) {
                most_bytes += count as f64 * width as f64 * piece_bytes;
                most_bytes += count.min(width) as f64 * tokens.joined().len() as f64;
                check_text_bytes(most_bytes)?;
                let token = |position: usize| match position.checked_sub(padding) {
                    None => &*self.pads[0],
                    Some(index) if index < list.len() => tokens.get(index),
                    Some(_) => &*self.pads[1],
                };
                (0..count)
                    .for_each(|start| push_joined((start..start + width).map(token), &self.separator, &mut grams));
            }
            lengths.push(grams.count() - before);
        }
        Ok(Ragged::from_lengths(lengths, grams.into_vector()).into())
    }
}
