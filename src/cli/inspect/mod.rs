//! `tfp inspect`: what a data file holds, found with no arguments but its path.

mod detect;
mod summary;

use std::fmt::Write;
use std::path::{Path, PathBuf};

use comfy_table::Table;

use self::summary::Summary;
use super::{App, table};
use crate::engine::UNBOUNDED;
use crate::error::{Error, Result};
use crate::interp::Value;
use crate::interp::diagnostic::Source;
use crate::plan::{Dataset, Element, Item};
use crate::run;
use crate::storage::paths;
use crate::tensor::Tensor;
use crate::wording::{excerpt, plural, printable, quoted, shortened};

const SHOWN_ROWS: usize = 5;
/// A table with more fields is turned on its side.
const MOST_COLUMNS: usize = 8;
const CELL_CHARS: usize = 28;
const SHOWN_ERRORS: usize = 3;

/// Describes each file or glob, and goes on after one that fails.
pub(super) fn run(app: &App, patterns: &[PathBuf]) -> bool {
    let outcomes = patterns.iter().map(|pattern| app.report(inspect(app, pattern.as_os_str().as_encoded_bytes())));
    outcomes.filter(|succeeded| !succeeded).count() == 0
}

fn inspect(app: &App, pattern: &[u8]) -> Result<(), Vec<Error>> {
    let files = paths::expand(pattern, Path::new(""))?;
    let (format, code, dataset) = open(app, pattern, detect::readers(&files[0])?)?;
    let mut survey =
        Survey { fields: dataset.spec().leaves().iter().map(|_| Summary::default()).collect(), ..Survey::default() };
    survey.read(&dataset, app)?;

    let mut text = format!("{}: {format}, {}", printable(pattern), plural(survey.records, "record"));
    if files.len() > 1 {
        _ = write!(text, " in {} files", files.len());
    }
    if survey.damaged > 0 {
        _ = write!(text, ", and {} damaged", survey.damaged);
    }
    _ = writeln!(text, "\nread:  {code}\nspec:  {}\n", dataset.spec());
    if survey.records > 0 {
        let names: Vec<_> = dataset.spec().paths().iter().map(|path| field_name(path)).collect();
        _ = writeln!(text, "{}\n", first_rows(&names, &survey.first).trim_fmt());
        let mut fields = table(["field", "spec", "range", "missing", "lengths", "histogram"]);
        for ((name, spec), summary) in names.into_iter().zip(dataset.spec().leaves()).zip(&survey.fields) {
            fields.add_row([name, spec.to_string()].into_iter().chain(summary.cells()));
        }
        _ = writeln!(text, "{}\n", fields.trim_fmt());
    }
    app.console.write(text.as_bytes()).map_err(Error::of_output)?;
    if survey.errors.is_empty() { Ok(()) } else { Err(survey.errors) }
}

/// The first of the readers that takes the file: its format, the code that calls it, and the dataset.
fn open(app: &App, pattern: &[u8], readers: &[detect::Reader]) -> Result<(&'static str, String, Dataset), Vec<Error>> {
    let mut errors = Vec::new();
    let has_fields = |dataset: &Dataset| dataset.spec().is_ranked() && !dataset.spec().leaves().is_empty();
    for &(format, template) in readers {
        let code = template.replace("PATH", &quoted(pattern));
        let source =
            app.session.add_source(Source { name: "inspect".into(), text: code.clone(), folder: PathBuf::new() });
        match run::evaluate(&app.session, source).map(|(result, _)| result) {
            // A reader that finds no fields has taken the records for what they are not.
            Ok(Some(Value::Dataset(dataset)))
                if has_fields(&dataset) || readers.last() == Some(&(format, template)) =>
            {
                return Ok((format, code, dataset));
            }
            Err(found) if errors.is_empty() => errors = found,
            _ => {}
        }
    }
    Err(errors)
}

/// What one pass over the records found.
#[derive(Default)]
struct Survey {
    records: u64,
    first: Vec<Element>,
    fields: Vec<Summary>,
    damaged: u64,
    errors: Vec<Error>,
}

impl Survey {
    fn read(&mut self, dataset: &Dataset, app: &App) -> Result<()> {
        let mut reader = dataset.start(&app.session.context(0))?;
        while let Some(piece) = reader.next_chunk(UNBOUNDED).transpose() {
            match piece {
                Ok(chunk) => {
                    self.first
                        .extend((0..chunk.len().min(SHOWN_ROWS - self.first.len())).map(|row| chunk.element(row)));
                    self.fields
                        .iter_mut()
                        .zip(chunk.columns("inspect")?.leaves())
                        .for_each(|(field, column)| field.add(column));
                }
                Err(error) if error.is_fault() => {
                    self.damaged += 1;
                    self.errors.extend((self.errors.len() < SHOWN_ERRORS).then_some(error));
                }
                Err(error) => return Err(error),
            }
        }
        self.records = reader.position();
        Ok(())
    }
}

fn field_name(path: &str) -> String {
    let name = path.strip_prefix('.').or_else(|| path.strip_prefix('[')?.strip_suffix(']')).unwrap_or(path);
    if name.is_empty() { "value".into() } else { name.into() }
}

fn first_rows(names: &[String], elements: &[Element]) -> Table {
    let rows: Vec<Vec<_>> = elements.iter().map(|element| element.leaves().into_iter().map(cell).collect()).collect();
    if names.len() <= MOST_COLUMNS {
        let mut upright = table(names);
        upright.add_rows(rows);
        return upright;
    }
    let mut sideways = table(["field".into()].into_iter().chain((0..rows.len()).map(|row| format!("record {row}"))));
    for (field, name) in names.iter().enumerate() {
        sideways.add_row([name].into_iter().chain(rows.iter().map(|row| &row[field])));
    }
    sideways
}

fn cell(item: &Item) -> String {
    let text = match item {
        Item::Tensor(Tensor::Dense(string))
            if string.dtype().is_string() && string.rank() == 0 && !string.is_missing(0) =>
        {
            return excerpt(
                string.bytes(),
                if str::from_utf8(string.bytes()).is_ok() { CELL_CHARS } else { CELL_CHARS / 4 },
            );
        }
        Item::Tensor(tensor) => tensor.inline(),
        Item::Dataset(dataset) => format!("{dataset:?}"),
    };
    shortened(text, CELL_CHARS)
}
