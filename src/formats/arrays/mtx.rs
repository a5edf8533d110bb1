//! Matrix Market's `.mtx` files: a banner, the sizes, and a line for each entry.

use std::io::Write;
use std::str::FromStr;

use super::{Emit, refusal};
use crate::error::{Error, Result, bail, ensure, fault};
use crate::formats::encoding::Encoding;
use crate::formats::text::Lines;
use crate::storage::input::Input;
use crate::storage::paths::FilePath;
use crate::tensor::number::Native;
use crate::tensor::{DType, Dense, Kind, Shape, Tensor, TensorSpec};
use crate::wording::{excerpt, plural};

pub const BANNER: &str = "%%MatrixMarket";
const BLOCK_LINES: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
enum Symmetry {
    General,
    Symmetric,
    Skew,
}

struct Header {
    is_sparse: bool,
    /// Entries have no value, and stand for 1.
    is_pattern: bool,
    dtype: DType,
    symmetry: Symmetry,
    shape: [usize; 2],
    /// The number of lines to come.
    entries: usize,
}

impl Header {
    fn from_banner(line: &str) -> Result<Header> {
        let lowercase = line.to_ascii_lowercase();
        let words: Vec<_> = lowercase.split_whitespace().collect();
        let unknown = || {
            fault!(
                "the first line, {}, is not the banner of a matrix", excerpt(line.as_bytes(), 60);
                "write one like `{BANNER} matrix coordinate real general`"
            )
        };
        let ["%%matrixmarket", "matrix", layout @ ("coordinate" | "array"), field, symmetry] = words[..] else {
            return Err(unknown());
        };
        let dtype = match (field, layout) {
            ("real" | "double", _) | ("pattern", "coordinate") => DType::Float64,
            ("integer", _) => DType::Int64,
            ("unsigned-integer", _) => DType::UInt64,
            ("complex", _) => bail!("tfp has no complex dtype"; "save the real and imaginary parts separately"),
            _ => return Err(unknown()),
        };
        let symmetry = match symmetry {
            "general" => Symmetry::General,
            "symmetric" | "hermitian" => Symmetry::Symmetric,
            "skew-symmetric" => Symmetry::Skew,
            _ => return Err(unknown()),
        };
        let (is_sparse, is_pattern) = (layout == "coordinate", field == "pattern");
        Ok(Header { is_sparse, is_pattern, dtype, symmetry, shape: [0, 0], entries: 0 })
    }

    fn read_sizes(&mut self, line: &str) -> Result<()> {
        let mut words = line.split_ascii_whitespace();
        let mut size = || {
            number(words.next(), "a size")
                .and_then(|size: i64| usize::try_from(size).map_err(|_| fault!("expected a size, found {size}")))
        };
        let (rows, columns) = (size()?, size()?);
        let is_square = rows == columns;
        ensure!(is_square || self.symmetry == Symmetry::General, "a symmetric matrix can't be {rows} by {columns}");
        self.shape = [rows, columns];
        self.spec().check_limits()?;
        self.entries = match self.symmetry {
            _ if self.is_sparse => size()?,
            Symmetry::General => rows * columns,
            Symmetry::Symmetric => rows * (rows + 1) / 2,
            Symmetry::Skew => rows * rows.saturating_sub(1) / 2,
        };
        end_of_line(words.next())
    }

    fn spec(&self) -> TensorSpec {
        let kind = if self.is_sparse { Kind::Sparse } else { Kind::Dense };
        TensorSpec::new(kind, self.dtype, Shape::of(&self.shape))
    }

    /// Where the lines of a dense matrix go: column by column, and only below the diagonal if it is mirrored.
    fn dense_positions(&self) -> impl Iterator<Item = [usize; 2]> {
        let first_row = |column| match self.symmetry {
            Symmetry::General => 0,
            Symmetry::Symmetric => column,
            Symmetry::Skew => column + 1,
        };
        (0..self.shape[1]).flat_map(move |column| (first_row(column)..self.shape[0]).map(move |row| [row, column]))
    }
}

struct Reader {
    lines: Lines,
    path: FilePath,
}

impl Reader {
    /// Reads as far as the entries.
    fn open(input: Input) -> Result<(Reader, Header)> {
        let path = input.path().clone();
        // Only a comment could hold anything but ASCII, and in this encoding no byte is refused.
        let mut reader = Reader { lines: Lines::new(input, Encoding::WINDOWS_1252)?, path };
        let block = reader.lines.next_block(1)?;
        let banner = block.iter().flat_map(|block| block.lines()).next().unwrap_or_default();
        let mut header = Header::from_banner(&String::from_utf8_lossy(banner)).map_err(refusal(&reader.path))?;
        if reader.visit(1, |line| header.read_sizes(line))? == 0 {
            return Err(reader.cut("it ends before its sizes"));
        }
        Ok((reader, header))
    }

    /// Passes `read` the next `most` lines that are neither blank nor comments, and says how many there were.
    fn visit(&mut self, most: usize, mut read: impl FnMut(&str) -> Result<()>) -> Result<usize> {
        let mut count = 0;
        while count < most
            && let Some(block) = self.lines.next_block(BLOCK_LINES.min(most - count))?
        {
            let text = String::from_utf8_lossy(block.text.bytes());
            for (line, number) in text.lines().map(str::trim_ascii).zip(block.line_numbers()) {
                if !line.is_empty() && !line.starts_with('%') {
                    read(line).map_err(|error| self.locate(error, number))?;
                    count += 1;
                }
            }
        }
        Ok(count)
    }

    fn locate(&self, error: Error, line: u64) -> Error {
        let error = error.within(format_args!("cannot load {}, line {line}", self.path));
        if error.help.is_some() { error } else { error.with_help("mend the line") }
    }

    fn cut(&self, how: &str) -> Error {
        refusal(&self.path)(fault!("the file is cut short: {how}"; "copy or download it again"))
    }

    fn matrix<T: Native + FromStr>(mut self, header: &Header, negate: fn(T) -> Option<T>) -> Result<Tensor> {
        let (mut positions, mut values, mut implied) = (Vec::new(), Vec::<T>::new(), header.dense_positions());
        let found = self.visit(header.entries, |line| {
            let mut words = line.split_ascii_whitespace();
            let [row, column] = match header.is_sparse {
                true => [index(words.next(), header.shape[0])?, index(words.next(), header.shape[1])?],
                false => implied.next().expect("a position for each entry"),
            };
            let value = number(if header.is_pattern { Some("1") } else { words.next() }, T::DTYPE.name())?;
            positions.push([row as i64, column as i64]);
            values.push(value);
            if header.symmetry != Symmetry::General && row != column {
                let mirrored = if header.symmetry == Symmetry::Skew { negate(value) } else { Some(value) };
                positions.push([column as i64, row as i64]);
                values.push(mirrored.ok_or_else(|| fault!("{value} has no negative in {}", T::DTYPE))?);
            }
            end_of_line(words.next())
        })?;
        let promised = plural(header.entries, "entry");
        if found < header.entries {
            return Err(self.cut(&format!("it has {found} of its {promised}")));
        }
        self.visit(1, |_| bail!("the file has more than its {promised}"; "mend the line of sizes"))?;

        if header.is_sparse {
            let indices = Dense::new(&[values.len(), 2], positions.into_flattened());
            return super::sparse(indices, &Dense::vector(values), &header.shape).map_err(refusal(&self.path));
        }
        let mut dense = vec![T::default(); header.shape[0] * header.shape[1]];
        for ([row, column], value) in positions.into_iter().zip(values) {
            dense[row as usize * header.shape[1] + column as usize] = value;
        }
        Ok(Dense::new(&header.shape, dense).into())
    }
}

fn number<T: FromStr>(word: Option<&str>, wanted: &str) -> Result<T> {
    let Some(word) = word else { bail!("expected {wanted}, found the end of the line") };
    word.parse().map_err(|_| fault!("expected {wanted}, found {}", excerpt(word.as_bytes(), 40)))
}

/// Counted from 0, which the file counts from 1.
fn index(word: Option<&str>, size: usize) -> Result<usize> {
    let index: usize = number(word, "an index")?;
    ensure!((1..=size).contains(&index), "the index {index} is not from 1 to {size}");
    Ok(index - 1)
}

fn end_of_line(word: Option<&str>) -> Result<()> {
    word.map_or(Ok(()), |word| bail!("expected the end of the line, found {}", excerpt(word.as_bytes(), 40)))
}

pub fn spec(input: Input) -> Result<TensorSpec> {
    Reader::open(input).map(|(_, header)| header.spec())
}

pub fn load(input: Input) -> Result<Tensor> {
    let (reader, header) = Reader::open(input)?;
    match header.dtype {
        DType::Int64 => reader.matrix(&header, i64::checked_neg),
        DType::UInt64 => reader.matrix(&header, u64::checked_neg),
        _ => reader.matrix(&header, |value: f64| Some(-value)),
    }
}

pub fn check(spec: &TensorSpec) -> Result<()> {
    let is_matrix = spec.shape.rank() == Some(2) && spec.kind.ragged_rank() == 0;
    ensure!(is_matrix && spec.dtype.is_number(), "the file holds a matrix of numbers, not {spec}"; "use `.npy` or `.npz`");
    Ok(())
}

pub fn encode(matrix: &Tensor) -> Emit {
    let (field, dtype) = match matrix.dtype() {
        DType::UInt64 => ("unsigned-integer", DType::UInt64),
        dtype if dtype.is_integer() => ("integer", dtype),
        // A narrower float's shortest digits would be read back as another float64.
        _ => ("real", DType::Float64),
    };
    let (matrix, values) = (matrix.clone(), matrix.flat_values().cast(dtype));
    Box::new(move |out| {
        let sparse = matrix.as_sparse();
        let &[rows, columns] = sparse.map_or(values.shape(), |sparse| sparse.shape()) else {
            unreachable!("`check` lets only matrices through")
        };
        match sparse {
            Some(_) => writeln!(out, "{BANNER} matrix coordinate {field} general\n{rows} {columns} {}", values.size())?,
            None => writeln!(out, "{BANNER} matrix array {field} general\n{rows} {columns}")?,
        }
        let mut line = Vec::new();
        for entry in 0..values.size() {
            line.clear();
            if let Some(index) = sparse.map(|sparse| sparse.position(entry)) {
                write!(line, "{} {} ", index[0] + 1, index[1] + 1)?;
            }
            values.write_bare(if sparse.is_some() { entry } else { entry % rows * columns + entry / rows }, &mut line);
            line.push(b'\n');
            out.write_all(&line)?;
        }
        Ok(())
    })
}
