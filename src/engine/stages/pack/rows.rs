//! Documents, and the rows that pieces of them are laid in.

use std::ops::Range;

use crate::error::{Culprit, Error, Result, bail, ensure};
use crate::plan::{Chunk, ElementSpec, ItemSpec, Packing};
use crate::tensor::ops::cast::Cast;
use crate::tensor::ops::objectives::IGNORED;
use crate::tensor::{Column, DType, Dense, DenseBuilder, Kind, MultiOp, Ragged, Shape, TensorSpec, Tree};

const FIX: &str = "give it vectors or records of vectors of one length, as in `map(r => r.tokens)`";
const ADDED: [&str; 2] = ["segment_ids", "positions"];

/// A row of `fields`. A lone vector is called `tokens`.
fn record<T: Clone>(fields: &Tree<T>, added: [T; 2]) -> Tree<T> {
    let own = match fields {
        Tree::Record(names, children) => names.iter().cloned().zip(children.iter().cloned()).collect(),
        _ => vec![("tokens".into(), fields.clone())],
    };
    Tree::record(
        own.into_iter().chain(ADDED.into_iter().zip(added).map(|(name, leaf)| (name.into(), Tree::Leaf(leaf)))),
    )
}

fn check_structure<T>(element: &Tree<T>) -> Result<()> {
    let is_flat = matches!(element, Tree::Record(_, fields) if !fields.is_empty() && fields.iter().all(|field| matches!(field, Tree::Leaf(_))));
    ensure!(is_flat || matches!(element, Tree::Leaf(_)), "cannot pack elements of {}", element.map(|_| "_"); "{FIX}");
    if let Some(name) = ADDED.into_iter().find(|name| element.field(name).is_some()) {
        bail!("`pack` makes `{name}`, and these elements have one already"; "rename it, or leave it out");
    }
    Ok(())
}

pub fn spec_of_rows(element: &ElementSpec, length: usize) -> Result<ElementSpec> {
    let row = |dtype| ItemSpec::Tensor(TensorSpec::dense(dtype, [Some(length)]));
    let fields = element.try_map(|leaf| match leaf {
        ItemSpec::Tensor(spec) if spec.kind == Kind::Dense && spec.shape.agrees_with(&Shape::from([None])) => {
            Ok::<_, Error>(row(spec.dtype))
        }
        ItemSpec::Unknown => Ok(ItemSpec::Unknown),
        _ => bail!("cannot pack elements of {element}"; "{FIX}"),
    })?;
    check_structure(element)?;
    TensorSpec::dense(DType::Int64, [Some(length)]).check_limits()?;
    Ok(if *element == ElementSpec::UNKNOWN {
        ElementSpec::UNKNOWN
    } else {
        record(&fields, [row(DType::Int64), row(DType::Int64)])
    })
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

/// The fields of some documents, each end to end. A piece is a range of those tokens.
pub struct Documents(Tree<Ragged>);

impl Documents {
    /// Documents that don't fit end the pass, since those beside them in the chunk would be lost too.
    pub fn of(chunk: &Chunk) -> Result<Documents> {
        let checked = || -> Result<Documents> {
            let fields = chunk.columns("pack")?.try_map(sequences)?;
            check_structure(&fields)?;
            for (field, path) in fields.leaves().into_iter().zip(fields.paths()) {
                if let Some((own, first)) =
                    field.lengths().zip(fields.leaves()[0].lengths()).find(|(own, first)| own != first)
                {
                    bail!("cannot pack a document of {first} tokens whose `{}` has {own}", &path[1..]; "{FIX}");
                }
            }
            Ok(Documents(fields))
        };
        checked().map_err(|error| error.blaming(Culprit::Script))
    }

    pub fn whole(&self) -> impl Iterator<Item = Range<usize>> + Clone {
        self.0.leaves()[0].ranges()
    }

    /// For each token, whether it is trained on, if a `mask` or `labels` tell.
    pub fn trained(&self) -> Option<Vec<bool>> {
        let field = |name| {
            self.0
                .field(name)?
                .leaves()
                .first()
                .map(|field| field.values().flat_values())
                .filter(|values| values.dtype().is_number_or_bool())
        };
        let by_mask = field("mask").map(|mask| mask.ints().iter().map(|&flag| flag != 0).collect());
        by_mask.or_else(|| field("labels").map(|labels| labels.ints().iter().map(|&label| label != IGNORED).collect()))
    }

    /// `pieces` as documents of their own.
    pub fn parts(&self, pieces: &[Range<usize>]) -> Chunk {
        let column = |field: &Ragged| {
            let (values, size) = (field.values().flat_values(), pieces.iter().map(Range::len).sum());
            let mut kept = DenseBuilder::with_capacity(values.dtype(), size);
            pieces.iter().for_each(|piece| kept.extend(values, piece.clone()));
            Column::Jagged(Ragged::from_lengths(pieces.iter().map(Range::len), kept.finish(&[size])))
        };
        Chunk::of_columns(&self.0.map(column), pieces.len())
    }

    /// The label of a piece's first token is left out, since it would be predicted from another document.
    pub fn laid(&self, rows: &[Vec<Range<usize>>], packing: &Packing) -> Result<Chunk> {
        let (shape, size) = ([rows.len(), packing.length], rows.len() * packing.length);
        let room = |row: &[Range<usize>]| packing.length - row.iter().map(Range::len).sum::<usize>();
        let mut paths = self.0.paths().into_iter();
        let fields = self.0.try_map(|field| {
            let (values, name) = (field.values().flat_values(), paths.next().unwrap_or_default());
            let is_labels = name == ".labels" && values.dtype().is_signed();
            let pad = match packing.pad_values.iter().find(|(own, _)| *own == name) {
                Some((_, pad)) => Cast(values.dtype()).apply(&[pad.clone().into()])?[0].flat_values().clone(),
                None if is_labels => Dense::scalar(IGNORED).cast(values.dtype()),
                None => Dense::zeros(values.dtype(), &[]),
            };
            let mut out = DenseBuilder::with_capacity(values.dtype(), size);
            for row in rows {
                for piece in row {
                    out.repeat(&pad, usize::from(is_labels));
                    out.extend(values, piece.start + usize::from(is_labels)..piece.end);
                }
                out.repeat(&pad, room(row));
            }
            Ok::<_, Error>(Column::Stacked(out.finish(&shape)))
        })?;
        let (mut segments, mut positions) = (Vec::with_capacity(size), Vec::with_capacity(size));
        for row in rows {
            for (piece, segment) in row.iter().zip(1i64..) {
                segments.resize(segments.len() + piece.len(), segment);
                positions.extend(0..piece.len() as i64);
            }
            [&mut segments, &mut positions]
                .into_iter()
                .for_each(|numbers| numbers.resize(numbers.len() + room(row), 0));
        }
        let added = [segments, positions].map(|numbers| Column::Stacked(Dense::new(&shape, numbers)));
        Ok(Chunk::of_columns(&record(&fields, added), rows.len()))
    }
}
