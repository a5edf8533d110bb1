//! Values that no array of the host can hold, and elements as its own plain lists, dicts and scalars.

use crate::error::{Result, bail};
use crate::formats::objects::{Event, Objects, Sink, require_calendar};
use crate::plan::Chunk;
use crate::tensor::time::SECONDS_PER_DAY;
use crate::tensor::{Clock, DType, Dense, StringsBuilder};

pub enum Scalar<'a> {
    None,
    Bool(bool),
    Int(i64),
    Unsigned(u64),
    Float(f64),
    /// UTF-8, unless it names a file.
    Text(&'a [u8]),
    Bytes(&'a [u8]),
    Json(&'a [u8]),
    /// Days since 1970.
    Date(i64),
    /// Since 1970: in UTC if it has a zone, which is a name or an offset like `+05:30`.
    Timestamp(Span, Option<&'static str>),
    Duration(Span),
    TimeOfDay(Span),
}

/// A length of time, rounded down to the microsecond.
pub struct Span {
    pub days: i64,
    pub seconds: i32,
    pub microseconds: i32,
}

impl<'a> Scalar<'a> {
    #[inline]
    fn of(dense: &'a Dense, index: usize) -> Scalar<'a> {
        let span = || {
            let (seconds, nanos) = Clock::of(dense.dtype()).split(dense.values()[index]);
            let days = seconds.div_euclid(SECONDS_PER_DAY);
            Span { days, seconds: seconds.rem_euclid(SECONDS_PER_DAY) as i32, microseconds: nanos / 1000 }
        };
        match dense.dtype() {
            _ if dense.is_missing(index) => Scalar::None,
            DType::String => Scalar::Text(dense.strings().get(index)),
            DType::Bytes => Scalar::Bytes(dense.strings().get(index)),
            DType::Json => Scalar::Json(dense.strings().get(index)),
            DType::Bool => Scalar::Bool(dense.bytes()[index] != 0),
            DType::Int64 => Scalar::Int(dense.values()[index]),
            DType::Int32 => Scalar::Int(dense.values::<i32>()[index].into()),
            DType::UInt64 => Scalar::Unsigned(dense.values()[index]),
            DType::Float64 => Scalar::Float(dense.values()[index]),
            DType::Float32 => Scalar::Float(dense.values::<f32>()[index].into()),
            DType::Date => Scalar::Date(dense.values()[index]),
            DType::Timestamp(_, zone) => Scalar::Timestamp(span(), zone.map(|zone| zone.name())),
            DType::Duration(_) => Scalar::Duration(span()),
            DType::TimeOfDay(_) => Scalar::TimeOfDay(span()),
            dtype if dtype.is_float() => Scalar::Float(dense.view(index, &[]).cast(DType::Float64).values()[0]),
            _ => Scalar::Int(dense.view(index, &[]).ints()[0]),
        }
    }
}

/// A tensor that is handed over as an array of objects.
pub struct Scalars(Dense);

impl Scalars {
    /// It copies the values, which may lie in a file that changes before the host reads them.
    pub(super) fn of(dense: &Dense) -> Scalars {
        Scalars(dense.clone().reshaped(&[1, dense.size()]).take(&[0]).reshaped(dense.shape()))
    }

    pub fn shape(&self) -> &[usize] {
        self.0.shape()
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Scalar<'_>> {
        (0..self.0.size()).map(|index| Scalar::of(&self.0, index))
    }

    pub(super) fn replace_strings(&mut self, other: &impl Fn(&[u8]) -> Option<Vec<u8>>) {
        if self.0.dtype().is_string() && self.0.strings().iter().any(|string| other(string).is_some()) {
            let strings: StringsBuilder =
                self.0.strings().iter().map(|string| other(string).unwrap_or_else(|| string.into())).collect();
            self.0 = strings.finish(self.0.shape()).retyped(self.0.dtype()).with_levels_of(&self.0);
        }
    }
}

/// One step in building a plain value.
pub enum Step<'a> {
    Scalar(Scalar<'a>),
    BeginList,
    BeginTuple,
    BeginDict,
    /// Comes before each value of a dict.
    Key(&'a str),
    End,
}

/// Elements that are handed over as plain values.
pub struct Rows {
    objects: Objects,
    count: usize,
    /// Whether a float32 was read from decimal digits, and so stands for the shortest ones that give it.
    has_decimals: bool,
}

impl Rows {
    pub(super) fn of(chunk: &Chunk, has_decimals: bool) -> Result<Rows> {
        let all: Vec<_> = (0..chunk.len()).collect();
        let copies = chunk.columns("`to=\"python\"`")?.map(|column| column.take(&all));
        if copies.leaves().iter().any(|column| column.row(0).as_sparse().is_some()) {
            bail!("a sparse tensor has no plain form"; "use `sparse.to_dense`, or take its indices and values");
        }
        require_calendar(&copies)?;
        let rows = Rows { objects: Objects::new(&copies), count: chunk.len(), has_decimals };
        // The host's walk has no way to report a list of objects whose fields differ in length.
        if copies.has_lists_of_objects() {
            (0..rows.count)
                .try_for_each(|row| rows.objects.walk(row, &mut Steps { has_decimals: false, take: |_: Step| {} }))?;
        }
        Ok(rows)
    }

    /// The steps that build a list of the elements.
    pub fn walk(&self, take: impl FnMut(Step)) {
        let mut steps = Steps { has_decimals: self.has_decimals, take };
        (steps.take)(Step::BeginList);
        (0..self.count).for_each(|row| self.objects.walk(row, &mut steps).expect("the rows have been checked"));
        (steps.take)(Step::End);
    }
}

struct Steps<F> {
    has_decimals: bool,
    take: F,
}

impl<F: FnMut(Step)> Sink for Steps<F> {
    #[inline]
    fn take(&mut self, event: Event) -> Result<()> {
        (self.take)(match event {
            Event::Value(dense, index) if self.has_decimals && dense.dtype() == DType::Float32 => {
                let digits = zmij::Buffer::new().format(dense.values::<f32>()[index]).parse();
                Step::Scalar(Scalar::Float(digits.unwrap_or(f64::NAN)))
            }
            Event::Value(dense, index) => Step::Scalar(Scalar::of(dense, index)),
            Event::Null | Event::Sparse(_) => Step::Scalar(Scalar::None),
            Event::BeginList => Step::BeginList,
            Event::BeginTuple => Step::BeginTuple,
            Event::BeginObject => Step::BeginDict,
            Event::Key(name) => Step::Key(name),
            Event::EndList | Event::EndObject => Step::End,
        });
        Ok(())
    }
}
