//! Documents, and the rows that pieces of them are laid in.

use std::ops::Range;

use crate::error::{Culprit, Error, Result, bail, ensure};
use crate::plan::{Chunk, ElementSpec, ItemSpec, Origin, Packing};
use crate::tensor::ops::cast::Cast;
use crate::tensor::token_fields::{IDS, IGNORED, LOSS_MASKS, own_padding};
use crate::tensor::{Column, DType, Dense, DenseBuilder, Kind, MultiOp, Ragged, TensorSpec, Tree};

const FIX: &str = "give it vectors, or records of scalars and of vectors of one length, as in `map(r => r.tokens)`";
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
    let is_plain = element.is_all_records() && !element.has_lists_of_objects() && element.first_leaf().is_some();
    ensure!(is_plain || matches!(element, Tree::Leaf(_)), "cannot pack elements of {}", element.map(|_| "_"); "{FIX}");
    if let Some(name) = ADDED.into_iter().find(|name| element.field(name).is_some()) {
        bail!("`pack` makes `{name}`, and these elements have one already"; "rename it, or leave it out");
    }
    Ok(())
}

pub fn spec_of_rows(element: &ElementSpec, length: usize) -> Result<ElementSpec> {
    let row = |dtype| ItemSpec::Tensor(TensorSpec::dense(dtype, [Some(length)]));
    let mut has_tokens = false;
    let fields = element.try_map(|leaf| {
        let field = match leaf {
            ItemSpec::Tensor(spec) if spec.kind == Kind::Dense => match spec.shape.rank() {
                Some(0) => return Ok(ItemSpec::Tensor(spec.batched(None))),
                Some(1) => row(spec.dtype),
                Some(_) => bail!("cannot pack elements of {element}"; "{FIX}"),
                None => ItemSpec::Unknown,
            },
            ItemSpec::Unknown => ItemSpec::Unknown,
            _ => bail!("cannot pack elements of {element}"; "{FIX}"),
        };
        has_tokens = true;
        Ok::<_, Error>(field)
    })?;
    check_structure(element)?;
    ensure!(has_tokens, "cannot pack elements of {element}"; "{FIX}");
    TensorSpec::dense(DType::Int64, [Some(length)]).check_limits()?;
    Ok(if *element == ElementSpec::UNKNOWN {
        ElementSpec::UNKNOWN
    } else {
        record(&fields, [row(DType::Int64), row(DType::Int64)])
    })
}

/// One field of some documents.
enum Field {
    /// A vector for each.
    OfTokens(Ragged),
    /// A scalar for each, such as its id.
    OfDocuments(Dense),
}

impl Field {
    fn of(column: &Column) -> Result<Field> {
        let first = column.row(0).spec();
        if let Some(scalars) = (first.shape.rank() == Some(0)).then(|| column.stacked()).flatten() {
            return Ok(Field::OfDocuments(scalars));
        }
        let check = |spec: TensorSpec| {
            let is_vector = spec.kind == Kind::Dense && spec.shape.rank() == Some(1) && spec.dtype == first.dtype;
            ensure!(is_vector, "cannot pack an element of {spec}"; "{FIX}");
            Ok(())
        };
        if let Some(packed) = column.jagged() {
            return check(packed.spec().row()).map(|()| Field::OfTokens(packed));
        }
        let rows: Vec<_> = column.iter().collect();
        rows.iter().try_for_each(|row| check(row.spec()))?;
        Ok(Field::OfTokens(Ragged::from_rows(&rows.iter().collect::<Vec<_>>())))
    }

    fn tokens(&self) -> Option<&Ragged> {
        if let Field::OfTokens(tokens) = self { Some(tokens) } else { None }
    }
}

/// The fields of some documents, each end to end. A piece is a range of those tokens, within one document.
pub struct Documents {
    fields: Tree<Field>,
    /// The first field that has a value for each token.
    tokens: Ragged,
    origin: Option<Origin>,
}

impl Documents {
    /// Documents that don't fit end the pass, since those beside them in the chunk would be lost too.
    pub fn of(chunk: &Chunk) -> Result<Documents> {
        let checked = || -> Result<Documents> {
            let fields = chunk.columns("pack")?.try_map(Field::of)?;
            check_structure(&fields)?;
            let Some(tokens) = fields.leaves().into_iter().find_map(Field::tokens).cloned() else {
                bail!("cannot pack elements that have no vector"; "{FIX}")
            };
            for (field, path) in fields.leaves().into_iter().zip(fields.paths()) {
                let mut lengths = field.tokens().into_iter().flat_map(Ragged::lengths).zip(tokens.lengths());
                if let Some((own, first)) = lengths.find(|(own, first)| own != first) {
                    bail!("cannot pack a document of {first} tokens whose `{}` has {own}", &path[1..]; "{FIX}");
                }
            }
            Ok(Documents { fields, tokens, origin: chunk.origin() })
        };
        checked().map_err(|error| error.blaming(Culprit::Script))
    }

    pub fn whole(&self) -> impl Iterator<Item = Range<usize>> + Clone {
        self.tokens.ranges()
    }

    /// For each token, whether it is trained on, if masks or `labels` tell.
    pub fn trained(&self) -> Option<Vec<bool>> {
        let flags = |name: &str, untrained: i64| {
            let values = self.fields.field(name)?.first_leaf()?.tokens()?.values().flat_values();
            let values = Some(values).filter(|values| values.dtype().is_number_or_bool())?;
            Some(values.ints().iter().map(|&value| value != untrained).collect::<Vec<_>>())
        };
        let all = LOSS_MASKS.iter().map(|mask| flags(mask, 0)).chain([flags("labels", IGNORED)]).flatten();
        all.reduce(|all, more| all.into_iter().zip(more).map(|(a, b)| a && b).collect())
    }

    /// The document of each of the `pieces`.
    fn of_each<'a>(&self, pieces: impl IntoIterator<Item = &'a Range<usize>>) -> Vec<usize> {
        let document =
            |piece: &Range<usize>| self.tokens.splits().partition_point(|&split| split <= piece.start as i64) - 1;
        pieces.into_iter().map(document).collect()
    }

    fn origin_of(&self, documents: &[usize]) -> Option<Origin> {
        Some(self.origin.as_ref()?.narrowed(|records| records.take(documents)))
    }

    /// `pieces` as documents of their own.
    pub fn parts(&self, pieces: &[Range<usize>]) -> Chunk {
        let documents = self.of_each(pieces);
        let column = |field: &Field| match field {
            Field::OfDocuments(values) => Column::Stacked(values.take(&documents)),
            Field::OfTokens(tokens) => {
                let values = tokens.values().flat_values();
                let size = pieces.iter().map(Range::len).sum();
                let mut kept = DenseBuilder::with_capacity(values.dtype(), size);
                pieces.iter().for_each(|piece| kept.extend(values, piece.clone()));
                Column::Jagged(Ragged::from_lengths(pieces.iter().map(Range::len), kept.finish(&[size])))
            }
        };
        Chunk::of_columns(&self.fields.map(column), pieces.len()).coming_from(self.origin_of(&documents))
    }

    /// What fills the rest of a row in the field at `path`. A value for no field in particular is for the ids.
    fn padding(&self, path: &str, dtype: DType, packing: &Packing) -> Result<Dense> {
        let name = path.rsplit('.').next().unwrap_or_default();
        let is_for_it = |own: &str| own == path || own.is_empty() && IDS.contains(&name);
        Ok(match packing.pad_values.iter().find(|(own, _)| is_for_it(own)) {
            Some((_, pad)) => Cast(dtype).apply(&[pad.clone().into()])?[0].flat_values().clone(),
            None => own_padding(name, dtype).unwrap_or_else(|| Dense::zeros(dtype, &[])),
        })
    }

    pub fn laid(&self, rows: &[Vec<Range<usize>>], packing: &Packing) -> Result<Chunk> {
        let shape = [rows.len(), packing.length];
        let size = rows.len() * packing.length;
        let room = |row: &[Range<usize>]| packing.length - row.iter().map(Range::len).sum::<usize>();
        let documents = self.of_each(rows.iter().flatten());
        let mut paths = self.fields.paths().into_iter();
        let fields = self.fields.try_map(|field| {
            let path = paths.next().unwrap_or_default();
            let values = match field {
                Field::OfTokens(tokens) => tokens.values().flat_values(),
                Field::OfDocuments(values) => {
                    let values = values.take(&documents);
                    return Ok(Column::Jagged(Ragged::from_lengths(rows.iter().map(Vec::len), values)));
                }
            };
            let pad = self.padding(&path, values.dtype(), packing)?;
            let mut out = DenseBuilder::with_capacity(values.dtype(), size);
            for row in rows {
                row.iter().for_each(|piece| out.extend(values, piece.clone()));
                out.repeat(&pad, room(row));
            }
            Ok::<_, Error>(Column::Stacked(out.finish(&shape)))
        })?;
        let mut segments = Vec::with_capacity(size);
        let mut positions = Vec::with_capacity(size);
        for row in rows {
            for (piece, segment) in row.iter().zip(1i64..) {
                segments.resize(segments.len() + piece.len(), segment);
                positions.extend(0..piece.len() as i64);
            }
            segments.resize(segments.len() + room(row), 0);
            positions.resize(segments.len(), 0);
        }
        let added = [segments, positions].map(|numbers| Column::Stacked(Dense::new(&shape, numbers)));
        let origin = self.origin_of(&documents).map(|origin| origin.grouped(rows.iter().map(Vec::len)));
        Ok(Chunk::of_columns(&record(&fields, added), rows.len()).coming_from(origin))
    }
}
