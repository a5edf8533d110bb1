//! Reading libsvm files.

use super::files::{files, numbered_chunk};
use crate::engine::{ElementSpec, Feed, Feeder, ItemSpec, Pieces, Size, Stage, source};
use crate::error::{Error, ErrorKind, Result};
use crate::formats::input::Input;
use crate::formats::libsvm::{Layout, Row, Rows, Survey};
use crate::formats::paths::FilePath;
use crate::formats::text::{Block, Lines};
use crate::interp::{Builtin, Call, Value};
use crate::tensor::{TensorSpec, Tree};

/// A check reads no further for the width, which then stays unknown until the run.
const CHECKED_ROWS: usize = 10_000;

pub const BUILTINS: &[Builtin] = &[Builtin {
    signature: "read_libsvm(path, num_features=none, zero_based=none)",
    doc: "A dataset of `{features, label}` with sparse features; the files are scanned for what the arguments leave out.",
    example: r#"read_libsvm("data/reviews.svm") |> batch(2)"#,
    run: read_libsvm,
}];

fn read_libsvm(call: &mut Call) -> Result<Value> {
    match stage(call) {
        Err(error) if error.kind == ErrorKind::NotKnownYet => {
            call.may_act("it depends on a file");
            call.stage(Stage::placeholder(ElementSpec::UNKNOWN, Size::Unknown, &[]))
        }
        stage => call.stage(stage?),
    }
}

fn stage(call: &mut Call) -> Result<Stage> {
    let mut survey = Survey::new(call.arg("num_features")?, call.arg("zero_based")?);
    let (files, warn) = (files(call, "path")?, call.warner());
    let most_rows = if call.is_checking() { CHECKED_ROWS } else { usize::MAX };
    let element = |spec: Tree<TensorSpec>| spec.map(|spec| ItemSpec::Tensor(spec.clone()));
    for file in &files {
        if call.is_checking() && !file.is_regular() {
            return Err(Error::not_known_yet(format!("{file} can be read only once")));
        }
        let has_ended =
            call.consult_files(|| survey.scan(&mut Lines::new(Input::sample(file)?, warn.clone())?, most_rows))?;
        if survey.is_settled() {
            break;
        } else if !has_ended {
            return Ok(Stage::placeholder(element(survey.partial_spec()), Size::Unknown, &[]));
        }
    }
    let layout = survey.layout();
    Ok(source::files(element(layout.spec()), files, move |file| {
        Ok(LibsvmFeeder { lines: Lines::new(Input::open(file)?, warn.clone())?, file: file.clone(), layout })
    }))
}

struct LibsvmFeeder {
    lines: Lines,
    file: FilePath,
    layout: Layout,
}

impl Feeder for LibsvmFeeder {
    fn feed(&mut self, rows: usize, _: u64) -> Result<Feed> {
        let Some(block) = self.lines.next_block(rows)? else { return Ok(Feed::End) };
        let (file, layout) = (self.file.clone(), self.layout);
        Ok(Feed::job(block.line_count, move || parse(&block, &file, layout)))
    }
}

fn parse(block: &Block, file: &FilePath, layout: Layout) -> Pieces {
    let (mut row, mut rows, mut numbers, mut pieces) = (Row::default(), Rows::new(layout), Vec::new(), Vec::new());
    let chunk = |rows: &mut Rows, numbers: Vec<u64>| {
        (!numbers.is_empty()).then(|| Ok(numbered_chunk(&rows.take(), &file.shown, "line", numbers)))
    };
    for (line, number) in block.lines().zip(block.line_numbers()) {
        let outcome = row.parse(line).and_then(|is_row| is_row.then(|| rows.push(&row)).transpose());
        match outcome {
            Ok(pushed) => numbers.extend(pushed.map(|()| number)),
            Err(error) => {
                let help =
                    error.help.clone().unwrap_or_else(|| "mend the line, or drop it with `ignore_errors`".into());
                pieces.extend(chunk(&mut rows, std::mem::take(&mut numbers)));
                pieces.push(Err(error.within(format_args!("line {number} of {file}")).with_help(help)));
            }
        }
    }
    pieces.extend(chunk(&mut rows, numbers));
    pieces
}
