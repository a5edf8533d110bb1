//! The libsvm text format: a label, and then `index:value` for each feature that isn't zero.

use memchr::memchr;

use super::encoding::Encoding;
use super::source::{Fields, FileReader, Request, Rows, Source, Task};
use super::text::{Block, Lines};
use crate::error::{Result, bail, ensure, fault};
use crate::storage::input::Input;
use crate::storage::paths::FilePath;
use crate::tensor::{Column, DType, Dense, Dim, Kind, SparseRows, TensorSpec, Tree};
use crate::wording::excerpt;

/// One line. It is reused, so that a line costs no allocation.
#[derive(Default)]
struct Row {
    label: f32,
    qid: Option<i64>,
    /// Sorted, with the indices as written.
    features: Vec<(i64, f32)>,
}

impl Row {
    /// False if the line is blank or only a comment.
    fn parse(&mut self, line: &[u8]) -> Result<bool> {
        let line = &line[..memchr(b'#', line).unwrap_or(line.len())];
        let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        let Some(label) = words.next() else { return Ok(false) };
        ensure!(
            !label.contains(&b',') && !label.contains(&b':'),
            "the row begins {}, so it has several labels or none", excerpt(label, 40);
            "`read_libsvm` takes one label a row; take a multi-label file apart with `read_lines` and `strings.split`"
        );
        self.label = float(label).ok_or_else(|| fault!("the label {} is not a float32", excerpt(label, 40)))?;
        self.qid = None;
        self.features.clear();
        for word in words {
            let malformed = || fault!("expected `index:value`, found {}", excerpt(word, 40));
            let colon = word.iter().position(|&byte| byte == b':').ok_or_else(malformed)?;
            let (key, value) = (&word[..colon], &word[colon + 1..]);
            if key == b"qid" && self.qid.is_none() {
                self.qid = Some(str::from_utf8(value).ok().and_then(|qid| qid.parse().ok()).ok_or_else(malformed)?);
            } else {
                self.features.push(index(key).zip(float(value)).ok_or_else(malformed)?);
            }
        }
        if !self.features.is_sorted_by(|a, b| a.0 < b.0) {
            self.features.sort_unstable_by_key(|&(index, _)| index);
            if let Some(pair) = self.features.windows(2).find(|pair| pair[0].0 == pair[1].0) {
                bail!("the index {} is repeated", pair[0].0)
            }
        }
        Ok(true)
    }
}

/// Short enough that one more than it fits int64.
fn index(digits: &[u8]) -> Option<i64> {
    let push = |number: i64, digit: &u8| digit.is_ascii_digit().then(|| number * 10 + i64::from(digit - b'0'));
    (1..=18).contains(&digits.len()).then(|| digits.iter().try_fold(0, push))?
}

/// None for digits that would overflow to infinity.
fn float(text: &[u8]) -> Option<f32> {
    fast_float2::parse(text).ok().filter(|value: &f32| !value.is_infinite() || !text.iter().any(u8::is_ascii_digit))
}

/// What the arguments leave open, learnt from the rows so far.
#[derive(Default)]
pub struct Survey {
    num_features: Option<usize>,
    zero_based: Option<bool>,
    /// As in the first sound row.
    has_qid: Option<bool>,
    largest_index: Option<i64>,
    rows: usize,
}

impl Survey {
    pub fn new(num_features: Option<usize>, zero_based: Option<bool>) -> Survey {
        Survey { num_features, zero_based, ..Survey::default() }
    }

    /// Whether no further row could change the layout.
    pub fn is_settled(&self) -> bool {
        self.num_features.is_some() && self.zero_based.is_some() && self.has_qid.is_some()
    }

    /// Reads on, passing over damage, until it is settled or has seen `most_rows` in all. True if the lines ran out.
    pub fn scan(&mut self, lines: &mut Lines, most_rows: usize) -> Result<bool> {
        let mut row = Row::default();
        while !self.is_settled() && self.rows < most_rows {
            match lines.next_block(1024) {
                Ok(Some(block)) => block.lines().for_each(|line| self.note(&mut row, line)),
                Ok(None) => return Ok(true),
                Err(error) if error.is_fault() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(false)
    }

    fn note(&mut self, row: &mut Row, line: &[u8]) {
        let Ok(true) = row.parse(line) else { return };
        self.rows += 1;
        self.has_qid.get_or_insert(row.qid.is_some());
        self.largest_index = self.largest_index.max(row.features.last().map(|&(index, _)| index));
        if let Some((0, _)) = row.features.first() {
            self.zero_based.get_or_insert(true);
        }
    }

    /// The spec, when there are rows that it has not seen.
    pub fn partial_spec(&self) -> Tree<TensorSpec> {
        spec(self.num_features, self.has_qid == Some(true))
    }

    pub fn layout(&self) -> Layout {
        let first_index = i64::from(self.zero_based != Some(true));
        let needed = self.largest_index.map_or(0, |largest| (largest + 1 - first_index) as usize);
        Layout { first_index, width: self.num_features.unwrap_or(needed), has_qid: self.has_qid == Some(true) }
    }
}

#[derive(Clone, Copy)]
pub struct Layout {
    pub first_index: i64,
    pub width: usize,
    has_qid: bool,
}

impl Layout {
    fn spec(self) -> Tree<TensorSpec> {
        spec(Some(self.width), self.has_qid)
    }

    fn check(self, row: &Row) -> Result<()> {
        match (row.qid, self.has_qid) {
            (Some(_), false) => bail!("the row has a `qid`, but the first row has none"),
            (None, true) => bail!("the row has no `qid`, but the first row has one"),
            _ => {}
        }
        let (Some(&(least, _)), Some(&(largest, _))) = (row.features.first(), row.features.last()) else {
            return Ok(());
        };
        ensure!(least >= self.first_index, "the index 0 is in a file that counts from 1"; "pass `zero_based=true`");
        let needed = largest + 1 - self.first_index;
        ensure!(
            needed as usize <= self.width, "the index {largest} is beyond `num_features={}`", self.width;
            "raise it to at least {needed}, or leave it out"
        );
        Ok(())
    }
}

fn spec(width: Dim, has_qid: bool) -> Tree<TensorSpec> {
    let features = TensorSpec { kind: Kind::Sparse, ..TensorSpec::dense(DType::Float32, [width]) };
    element(features, TensorSpec::scalar(DType::Float32), has_qid.then(|| TensorSpec::scalar(DType::Int64)))
}

fn element<T>(features: T, label: T, qid: Option<T>) -> Tree<T> {
    let fields = [("features", features), ("label", label)].into_iter().chain(qid.map(|qid| ("qid", qid)));
    Tree::record(fields.map(|(name, leaf)| (name, Tree::Leaf(leaf))))
}

/// Rows on their way to being columns.
struct Gathered {
    layout: Layout,
    splits: Vec<i64>,
    indices: Vec<i64>,
    values: Vec<f32>,
    labels: Vec<f32>,
    qids: Vec<i64>,
}

impl Gathered {
    fn new(layout: Layout) -> Gathered {
        Gathered { layout, splits: vec![0], indices: vec![], values: vec![], labels: vec![], qids: vec![] }
    }

    /// A row that doesn't fit the layout is refused, and changes nothing.
    fn push(&mut self, row: &Row) -> Result<()> {
        self.layout.check(row)?;
        self.indices.extend(row.features.iter().map(|&(index, _)| index - self.layout.first_index));
        self.values.extend(row.features.iter().map(|&(_, value)| value));
        self.splits.push(self.values.len() as i64);
        self.labels.push(row.label);
        self.qids.extend(row.qid);
        Ok(())
    }

    fn into_columns(self) -> Tree<Column> {
        let Gathered { layout, splits, indices, values, labels, qids } = self;
        let indices = Dense::new(&[values.len(), 1], indices);
        let features = SparseRows::new(Dense::vector(splits), indices, Dense::vector(values), &[layout.width]);
        let qids = layout.has_qid.then(|| Column::Stacked(Dense::vector(qids)));
        element(features.into(), Column::Stacked(Dense::vector(labels)), qids)
    }
}

pub struct Libsvm {
    pub layout: Layout,
    pub encoding: Encoding,
}

impl Source for Libsvm {
    fn spec(&self) -> Option<Tree<TensorSpec>> {
        Some(self.layout.spec())
    }

    fn open(&self, file: &FilePath, _: &Fields) -> Result<Box<dyn FileReader>> {
        let lines = Lines::new(Input::open(file)?, self.encoding)?;
        Ok(Box::new(LibsvmReader { lines, file: file.clone(), layout: self.layout }))
    }
}

struct LibsvmReader {
    lines: Lines,
    file: FilePath,
    layout: Layout,
}

impl FileReader for LibsvmReader {
    fn next_task(&mut self, request: Request) -> Result<Option<Task>> {
        let Some(block) = self.lines.next_block(request.rows)? else { return Ok(None) };
        let (file, layout) = (self.file.clone(), self.layout);
        Ok(Some(Task::new(block.line_count, move || parse(&block, &file, layout))))
    }
}

fn parse(block: &Block, file: &FilePath, layout: Layout) -> Vec<Result<Rows>> {
    let mut row = Row::default();
    let mut gathered = Gathered::new(layout);
    let (mut numbers, mut damage) = (Vec::new(), Vec::new());
    for (line, number) in block.lines().zip(block.line_numbers()) {
        match row.parse(line).and_then(|is_row| is_row.then(|| gathered.push(&row)).transpose()) {
            Ok(pushed) => numbers.extend(pushed.map(|()| number)),
            Err(error) => {
                let help =
                    error.help.clone().unwrap_or_else(|| "mend the line, or drop it with `ignore_errors`".into());
                damage.push((number, error.within(format_args!("line {number} of {file}")).with_help(help)));
            }
        }
    }
    Rows { columns: gathered.into_columns(), numbers, unit: "line" }.around(damage)
}
