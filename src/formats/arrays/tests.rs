use super::*;
use crate::storage::input::tests::compressed;
use crate::tensor::Sparse;

fn loaded(name: &str, bytes: &[u8]) -> Result<Tree<Tensor>> {
    let folder = tempfile::tempdir().unwrap();
    let path = FilePath::local(name, folder.path().join(name));
    std::fs::write(&path.actual, bytes).unwrap();
    let (spec, value) = (spec(&path), load(&path, &Watch::default())?);
    assert_eq!(spec.unwrap(), value.map(Tensor::spec));
    Ok(value)
}

fn saved(format: Format, value: &Tree<Tensor>) -> Vec<u8> {
    let mut bytes = Vec::new();
    format.encode(value).unwrap()(&mut bytes).unwrap();
    bytes
}

fn samples() -> [(Format, Tree<Tensor>); 6] {
    let dense = Tree::Leaf(Dense::new(&[2, 3], vec![1i64, -2, 3, 4, 5, 6]).into());
    let sparse = Tree::Leaf(Sparse::from_flat(vec![0, 2, 1, 0], Dense::vector(vec![0.1, 7.0]), &[2, 3], true).into());
    let record = Tree::record([("a", dense.clone()), ("b/é", Tree::Leaf(Dense::bool(true).into()))]);
    [
        (Format::Npy, dense.clone()),
        (Format::Npz, record.clone()),
        (Format::Npz, sparse.clone()),
        (Format::Safetensors, record),
        (Format::Mtx, dense),
        (Format::Mtx, sparse),
    ]
}

#[test]
fn what_is_saved_loads_equal_under_any_name_and_compression() {
    for (format, value) in samples() {
        let plain = saved(format, &value);
        for bytes in compressed(&plain).into_iter().chain([plain]) {
            assert_eq!(loaded("data", &bytes).unwrap(), value, "{format:?}");
        }
    }
}

#[test]
fn a_cut_anywhere_is_an_error_that_names_the_file() {
    for (format, value) in samples() {
        let bytes = saved(format, &value);
        // Text that is cut inside its last number is still a matrix.
        let unseen = if format == Format::Mtx { 3 } else { 0 };
        for end in 0..bytes.len() - unseen {
            assert!(loaded("data", &bytes[..end]).unwrap_err().message.contains("\"data\""), "{format:?} at {end}");
        }
    }
}

#[test]
fn a_changed_byte_never_panics_and_never_changes_an_archived_value() {
    for (format, value) in samples() {
        let sound = saved(format, &value);
        for at in 0..sound.len() {
            let mut bytes = sound.clone();
            bytes[at] ^= 0x11;
            if let (Format::Npz, Ok(found)) = (format, loaded("data", &bytes)) {
                assert_eq!(found, value, "byte {at}");
            }
        }
    }
}

#[test]
fn symmetry_is_expanded_and_repeats_are_summed() {
    let matrix = |text: &str| loaded("a.mtx", format!("%%MatrixMarket matrix {text}").as_bytes());
    let dense = |values: [i64; 4]| Tree::Leaf(Dense::new(&[2, 2], values.to_vec()).into());
    assert_eq!(matrix("array integer symmetric\n2 2\n1\n2\n3").unwrap(), dense([1, 2, 2, 3]));
    assert_eq!(matrix("array integer skew-symmetric\n%\n\n2 2\n5").unwrap(), dense([0, -5, 5, 0]));
    let summed = Sparse::from_flat(vec![0, 1, 1, 0], Dense::vector(vec![2.0, 2.0]), &[2, 2], true);
    assert_eq!(matrix("coordinate pattern symmetric\n2 2 2\n2 1\n2 1").unwrap(), Tree::Leaf(summed.into()));
    for wrong in ["2 2 1\n0 1 1", "2 2 1\n1 1 1.5", "2 2 1\n1 1 1 1", "2 2 0\n1 1 1", "2 2 9223372036854775807"] {
        assert!(matrix(&format!("coordinate integer general\n{wrong}")).is_err(), "{wrong}");
    }
    assert!(matrix("array real general\n4294967296 4294967296").is_err());
}
