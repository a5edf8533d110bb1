use super::*;
use crate::error::Result;
use crate::formats::nesting::list_spec;
use crate::formats::source::{Source, read_all};
use crate::storage::paths::FilePath;
use crate::tensor::{Column, DType, Dense, Ragged, StringsBuilder, TensorSpec, Traits, Tree, mix};

fn encode(spec: &Tree<TensorSpec>, columns: &Tree<Column>, rows: usize) -> Vec<u8> {
    let (mut encoder, mut out) = (encoder(spec).unwrap(), Vec::new());
    encoder.encode(columns, rows, &mut out).and_then(|()| encoder.finish(&mut out)).unwrap();
    out
}

/// The spec, and the columns of each batch.
fn decode(bytes: &[u8]) -> Result<(Tree<TensorSpec>, Vec<Tree<Column>>)> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let path = FilePath::local("f", file.path());
    let options = Options { columns: None, defaults: Tree::None, dtypes: Tree::None };
    let source = Parquet::infer(std::slice::from_ref(&path), options)?;
    let batches = read_all(&source, &path, 2)?.into_iter().map(|piece| Ok(piece?.columns));
    Ok((source.spec().unwrap(), batches.collect::<Result<_>>()?))
}

/// Three rows of a scalar, a matrix, uneven pairs and uneven lists of lists.
fn table(dtype: DType) -> (Tree<TensorSpec>, Tree<Column>) {
    let values = |shape: &[usize]| {
        let numbers = (0..shape.iter().product::<usize>()).map(|n| 2 - n as i64);
        match dtype {
            DType::String | DType::Bytes => {
                let byte = |n: i64| if dtype == DType::String { n as u8 % 128 } else { n as u8 };
                numbers
                    .map(|n| vec![byte(n); n.unsigned_abs() as usize])
                    .collect::<StringsBuilder>()
                    .finish(shape)
                    .retyped(dtype)
            }
            _ => Dense::new(shape, numbers.collect()).cast(dtype),
        }
    };
    let lists = Ragged::from_lengths([2, 0, 2], Ragged::from_lengths([0, 3, 1, 0], values(&[4])));
    let nested = [
        (
            "pairs",
            Tree::Leaf((
                list_spec(dtype, &[None, Some(2)]),
                Column::Jagged(Ragged::from_lengths([0, 2, 1], values(&[3, 2]))),
            )),
        ),
        ("lists", Tree::Leaf((list_spec(dtype, &[None, None]), Column::Jagged(lists)))),
    ];
    let table = Tree::record([
        ("scalar", Tree::Leaf((list_spec(dtype, &[]), Column::Stacked(values(&[3]))))),
        ("matrix", Tree::Leaf((list_spec(dtype, &[Some(2), Some(3)]), Column::Stacked(values(&[3, 2, 3]))))),
        ("nested", Tree::record(nested)),
    ]);
    (table.map(|(spec, _)| spec.clone()), table.map(|(_, column)| column.clone()))
}

#[test]
fn every_dtype_and_shape_reads_back_equal() {
    let rows_of = |batches: &[Tree<Column>]| -> Vec<_> {
        let rows = |batch: &Tree<Column>| -> Vec<_> {
            (0..batch.leaves()[0].rows()).map(|row| batch.map(|column| column.row(row))).collect()
        };
        batches.iter().flat_map(rows).collect()
    };
    for dtype in DType::PLAIN
        .into_iter()
        .chain([DType::Bytes, DType::Duration(crate::tensor::TimeUnit::Nanosecond)])
        .filter(|&dtype| dtype != DType::BFloat16)
    {
        let (spec, columns) = table(dtype);
        let apart = columns.map(|column| Column::Each(column.iter().collect()));
        for (written, rows) in [(&columns, 3), (&apart, 3), (&columns.map(|column| column.slice(0..0)), 0)] {
            let (read_spec, batches) = decode(&encode(&spec, written, rows)).unwrap();
            // A footer's counts don't always tell an empty list of lists from a missing one.
            let read_spec =
                read_spec.map(|spec| spec.clone().with_traits(Traits { optional_lists: false, ..spec.traits }));
            assert_eq!((read_spec, rows_of(&batches)), (spec.clone(), rows_of(std::slice::from_ref(written))));
        }
    }
}

#[test]
fn damage_anywhere_is_at_worst_an_error_that_names_the_file() {
    let (spec, columns) = table(DType::Int32);
    let sound = encode(&spec, &columns, 3);
    for at in (0..sound.len()).step_by(5) {
        assert!(decode(&sound[..at]).unwrap_err().message.contains("\"f\""));
        let mut flipped = sound.clone();
        flipped[at] ^= 1 << (at % 8);
        assert!(decode(&flipped).err().is_none_or(|error| error.message.contains("\"f\"")), "{at}");
    }
}

#[test]
fn random_damage_gives_an_error_or_columns_of_the_spec() {
    let sound =
        [DType::String, DType::Bool, DType::Float64].map(table).map(|(spec, columns)| encode(&spec, &columns, 3));
    for seed in 0..900 {
        let mut bytes = sound[seed as usize % sound.len()].clone();
        for turn in 0..1 + seed % 4 {
            let at = mix(seed, 2 * turn) as usize % bytes.len();
            bytes[at] = mix(seed, 2 * turn + 1) as u8;
        }
        let Ok((spec, batches)) = decode(&bytes) else { continue };
        for (spec, column) in batches.iter().flat_map(|batch| spec.leaves().into_iter().zip(batch.leaves())) {
            assert!(
                column.iter().all(|row| row.dtype() == spec.dtype && spec.shape.agrees_with(&row.spec().shape)),
                "{seed}"
            );
        }
    }
}

#[test]
fn a_panic_in_the_decoder_is_an_error() {
    assert_eq!(guard::guarded::<()>(|| panic!("out of bounds")).unwrap_err().message, "its bytes cannot be decoded");
}
