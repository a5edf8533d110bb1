//! `pack`: sequences laid end to end in rows of one length.

use crate::engine::{Cursor, Reader, Step, Stream, misfit};
use crate::error::{Result, bail, ensure};
use crate::plan::{Chunk, Dataset, ElementSpec, ItemSpec, Node, Stage};
use crate::tensor::ops::cast::Cast;
use crate::tensor::{Column, DType, Dense, DenseBuilder, Kind, MultiOp, Ragged, Shape, TensorSpec, Tree};

const FIX: &str = "give it vectors, as in `map(r => r.tokens)`";

fn record<T>(tokens: T, segment_ids: T, positions: T) -> Tree<T> {
    Tree::record(
        [("tokens", tokens), ("segment_ids", segment_ids), ("positions", positions)]
            .map(|(name, leaf)| (name, Tree::Leaf(leaf))),
    )
}

/// `pad_value` is a scalar; none for zero or the empty string.
pub fn pack(input: &Dataset, length: usize, pad_value: Option<Dense>) -> Result<Stage> {
    let row = |dtype| ItemSpec::Tensor(TensorSpec::dense(dtype, [Some(length)]));
    let tokens = match input.spec.as_tensor() {
        Some(spec) if spec.kind == Kind::Dense && spec.shape.agrees_with(&Shape::from([None])) => row(spec.dtype),
        _ if input.spec == ElementSpec::UNKNOWN => ItemSpec::Unknown,
        _ => bail!("cannot pack elements of {}", input.spec; "{FIX}"),
    };
    TensorSpec::dense(DType::Int64, [Some(length)]).check_limits()?;
    let spec = record(tokens, row(DType::Int64), row(DType::Int64));
    Ok(Stage::new(Node::Pack { length, pad_value }, &[input], spec))
}

pub fn open(input: Reader, length: usize, pad_value: &Option<Dense>) -> Box<dyn Stream> {
    Pack { input, length, pad_value: pad_value.clone(), held: None }.boxed()
}

struct Pack {
    input: Reader,
    length: usize,
    pad_value: Option<Dense>,
    /// The pieces of a row that isn't full yet.
    held: Option<Column>,
}

fn sequences(column: &Column) -> Result<Ragged> {
    let dtype = column.row(0).dtype();
    let check = |spec: TensorSpec| {
        ensure!((spec.kind, spec.shape.rank(), spec.dtype) == (Kind::Dense, Some(1), dtype), "cannot pack an element of {spec}"; "{FIX}");
        Ok(())
    };
    if let Some(packed) = column.jagged() {
        return check(packed.spec().row()).map(|()| packed);
    }
    let rows: Vec<_> = column.iter().collect();
    rows.iter().try_for_each(|row| check(row.spec()))?;
    Ok(Ragged::from_rows(&rows.iter().collect::<Vec<_>>()))
}

impl Pack {
    /// The full rows that `pieces` make, and at the end a padded one too. What is left over is held.
    fn lay(&mut self, pieces: &Column, is_last: bool) -> Result<Step> {
        let (pieces, length) = (sequences(pieces)?, self.length);
        let values = pieces.values().flat_values();
        let rows = if is_last { values.size().div_ceil(length) } else { values.size() / length };
        let (size, laid) = (rows * length, values.size().min(rows * length));
        let (mut segments, mut positions, mut spare) = (Vec::with_capacity(size), Vec::with_capacity(size), Vec::new());
        for mut piece in pieces.ranges() {
            while piece.start < piece.end.min(laid) {
                let (column, count) = (piece.start % length, piece.len().min(length - piece.start % length));
                let segment: i64 = if column == 0 { 1 } else { segments[piece.start - 1] + 1 };
                segments.resize(piece.start + count, segment);
                positions.extend(0..count as i64);
                piece.start += count;
            }
            spare.extend((!piece.is_empty()).then_some(piece.len()));
        }
        self.held =
            (!spare.is_empty()).then(|| Column::Jagged(Ragged::from_lengths(spare, values.slice(laid..values.size()))));
        let mut tokens = DenseBuilder::with_capacity(values.dtype(), size);
        tokens.extend(values, 0..laid);
        let pad = self.pad_value.clone().unwrap_or_else(|| Dense::zeros(values.dtype(), &[]));
        tokens.repeat(Cast(values.dtype()).apply(&[pad.into()])?[0].flat_values(), size - laid);
        let [segments, positions] = [segments, positions].map(|mut numbers| {
            numbers.resize(size, 0);
            Column::Stacked(Dense::new(&[rows, length], numbers))
        });
        Ok(Step::Rows(Chunk::of_columns(
            &record(Column::Stacked(tokens.finish(&[rows, length])), segments, positions),
            rows,
        )))
    }
}

impl Stream for Pack {
    fn next(&mut self, demand: u64) -> Result<Step> {
        match self.input.next(demand.max(self.input.position()))? {
            Step::Rows(chunk) => {
                let Tree::Leaf(new) = chunk.columns("pack")? else {
                    bail!("cannot pack elements of {}", chunk.spec(); "{FIX}")
                };
                self.lay(&Column::concat(&self.held.iter().chain([&new]).collect::<Vec<_>>()), false)
            }
            Step::End if let Some(held) = self.held.take() => self.lay(&held, true),
            step => Ok(step),
        }
    }

    fn cursor(&mut self) -> Option<Cursor> {
        Some(Cursor {
            chunks: self.held.iter().cloned().map(Chunk::of_column).collect(),
            ..Cursor::new([], [self.input.mark()])
        })
    }

    fn restore(&mut self, cursor: &Cursor) -> Result<()> {
        let ([], [input]) = cursor.parts()?;
        self.held = match cursor.chunks.first().map(|held| held.columns("pack")).transpose()? {
            None => None,
            Some(Tree::Leaf(held)) => Some(held),
            Some(_) => return Err(misfit()),
        };
        self.input.restore(input)
    }
}
