//! `unbatch`.

use std::collections::VecDeque;

use crate::engine::{Batched, Chunk, Dataset, Item, ItemSpec, Reader, Size, Stage, Step, Stream, ready};
use crate::error::{Error, Result, ensure};

const SAME_SIZES: &str = "every tensor of an element needs the same first size";

/// `stage` is named in errors.
pub fn unbatch(input: &Dataset, stage: &'static str) -> Result<Stage> {
    let mut batch_size = None;
    let spec = input.spec.map_tensors("unbatch", |spec| {
        let Ok(dims) = spec.shape.dims() else { return Ok(spec.clone()) };
        ensure!(!dims.is_empty(), "cannot unbatch the scalar {spec}"; "only batches can be split: `batch` first");
        if let Some(size) = dims[0] {
            ensure!(*batch_size.get_or_insert(size) == size, "cannot unbatch {}", input.spec; "{SAME_SIZES}");
        }
        Ok(spec.row())
    })?;
    ensure!(!spec.leaves().is_empty(), "cannot unbatch {spec}, which holds no tensor"; "`batch` tensors first");
    let size = match batch_size {
        Some(rows @ 1..) if !spec.leaves().contains(&&ItemSpec::Unknown) => {
            input.size.map(|size| size.checked_mul(rows as u64))
        }
        _ => Size::Unknown,
    };
    let stage = Stage::over(input, spec, size, move |input, _| Unbatch { input, stage, ready: VecDeque::new() });
    Ok(Stage { batched: Batched::No, ..stage })
}

struct Unbatch {
    input: Reader,
    stage: &'static str,
    ready: VecDeque<Result<Chunk>>,
}

fn slices(batches: &Chunk) -> Result<Chunk> {
    let mut sizes: Option<Vec<usize>> = None;
    let columns = batches.columns("unbatch")?.try_map(|column| {
        let (slices, own) = column.unbatched()?;
        let agree = *sizes.get_or_insert_with(|| own.clone()) == own;
        ensure!(agree, "cannot slice {} in step", batches.element(0).map(Item::spec); "{SAME_SIZES}");
        Ok::<_, Error>(slices)
    })?;
    Ok(Chunk::of_columns(&columns, sizes.into_iter().flatten().sum()))
}

impl Stream for Unbatch {
    fn next(&mut self, demand: u64) -> Result<Step> {
        if self.ready.is_empty() {
            let first = self.input.position();
            // The size of a batch isn't known, so a small demand asks for one, and then for twice as many.
            let batches = ready!(self.input.next((demand >> 10).max(first).clamp(1, demand))?);
            let one = |row: usize| {
                let note = format!("in element {} of the input to `{}`", first + row as u64, self.stage);
                slices(&batches.slice(row..row + 1)).map_err(|error| error.with_note(note))
            };
            match slices(&batches) {
                Ok(chunk) => return Ok(Step::Rows(chunk)),
                Err(_) => self.ready.extend((0..batches.len()).map(one)),
            }
        }
        self.ready.pop_front().map_or(Ok(Step::Again), |piece| piece.map(Step::Rows))
    }

    fn input(&mut self) -> Option<&mut Reader> {
        self.ready.is_empty().then_some(&mut self.input)
    }
}
