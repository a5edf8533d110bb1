//! A sparse matrix as `scipy.sparse.save_npz` lays it out in arrays.

use super::npz::Archive;
use crate::error::{Error, Result, bail, ensure, fault};
use crate::tensor::{DType, Dense, Dims, Kind, Shape, Sparse, Tensor, TensorSpec, Tree};
use crate::wording::excerpt;

const REQUIRED: [&str; 3] = ["format", "shape", "data"];
const OPTIONAL: [&str; 7] = ["indices", "indptr", "row", "col", "coords", "offsets", "_is_array"];

pub fn is_layout(names: &[impl AsRef<str>]) -> bool {
    let among = |known: &[&str]| names.iter().filter(|name| known.contains(&name.as_ref())).count();
    among(&REQUIRED) == REQUIRED.len() && among(&OPTIONAL) > 0 && among(&OPTIONAL) + REQUIRED.len() == names.len()
}

pub fn spec(archive: &mut Archive) -> Result<TensorSpec> {
    Ok(TensorSpec::new(Kind::Sparse, archive.spec("data")?.dtype, Shape::of(&shape(archive)?)))
}

pub fn assemble(archive: &mut Archive) -> Result<Tensor> {
    let (shape, values, format) = (shape(archive)?, archive.array("data")?, archive.array("format")?);
    let entries = values.size();
    let mut axis = |name| integers(archive, name, &[entries]);
    let axes = match (format.bytes(), &shape[..]) {
        (b"csr", [_]) => vec![axis("indices")?],
        (b"csr", &[rows, _]) => {
            let columns = axis("indices")?;
            vec![expand(archive, rows, entries)?, columns]
        }
        (b"csc", &[_, columns]) => vec![axis("indices")?, expand(archive, columns, entries)?],
        (b"coo", _) if archive.has("coords") => vec![integers(archive, "coords", &[shape.len(), entries])?],
        (b"coo", [_, _]) => vec![integers(archive, "row", &[entries])?, integers(archive, "col", &[entries])?],
        (other, _) => bail!(
            "SciPy's format {} can't be read for rank {}", excerpt(other, 20), shape.len();
            "convert it with `tocsr()` or `tocoo()`, and save it again"
        ),
    };
    super::sparse(Dense::join(&axes, &[shape.len(), entries]).transposed(&[1, 0]), &values, &shape)
}

fn shape(archive: &mut Archive) -> Result<Dims> {
    let rank = archive.spec("shape")?.shape.size().unwrap_or(0);
    let sizes = integers(archive, "shape", &[rank.max(1)])?;
    sizes.values::<i64>().iter().map(|&size| usize::try_from(size).map_err(|_| inconsistent("shape"))).collect()
}

/// An array of integers that must have `shape`, as int64.
fn integers(archive: &mut Archive, name: &str, shape: &[usize]) -> Result<Dense> {
    let array = archive.array(name)?;
    if array.dtype().is_integer() && array.shape() == shape {
        Ok(array.cast(DType::Int64))
    } else {
        Err(inconsistent(name))
    }
}

/// The position of each entry along the compressed axis, which has `size`.
fn expand(archive: &mut Archive, size: usize, entries: usize) -> Result<Dense> {
    let splits = integers(archive, "indptr", &[size + 1])?;
    let splits = splits.values::<i64>();
    if splits[0] != 0 || splits[size] != entries as i64 || !splits.is_sorted() {
        return Err(inconsistent("indptr"));
    }
    let runs = splits.windows(2).zip(0i64..).map(|(ends, at)| std::iter::repeat_n(at, (ends[1] - ends[0]) as usize));
    Ok(Dense::vector(runs.flatten().collect()))
}

fn inconsistent(name: &str) -> Error {
    fault!("the sparse matrix's `{name}` doesn't fit its other arrays"; "save it again with `scipy.sparse.save_npz`")
}

pub fn check(spec: &TensorSpec) -> Result<()> {
    ensure!(spec.shape.rank() != Some(0), "SciPy has no {spec}"; "use `sparse.to_dense`, and `.npy`");
    ensure!(!spec.dtype.is_string(), "SciPy has no {spec}"; "save its indices and values as a record");
    ensure!(!spec.dtype.is_half(), "SciPy has no {spec}"; "cast it to float32");
    Ok(())
}

/// In coordinate form, which alone has any rank, and costs nothing for empty rows.
pub fn arrays(sparse: &Sparse) -> Tree<Tensor> {
    let axes = sparse.indices().transposed(&[1, 0]);
    let mut arrays = match sparse.shape() {
        [_, _] => vec![("row", axes.row(0)), ("col", axes.row(1))],
        _ => vec![("coords", axes)],
    };
    arrays.extend([
        ("format", Dense::string(b"coo")),
        ("shape", Dense::sizes(sparse.shape().iter().copied())),
        ("data", sparse.values().clone()),
        ("_is_array", Dense::bool(true)),
    ]);
    Tree::record(arrays.into_iter().map(|(name, array)| (name, Tree::Leaf(array.into()))))
}
