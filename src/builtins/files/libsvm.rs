//! Reading libsvm files.

use std::sync::Arc;

use super::reading::{element_spec, encoding, files};
use crate::engine::read_files;
use crate::error::{Error, ErrorKind, Result};
use crate::formats::libsvm::{Libsvm, Survey};
use crate::formats::text::Lines;
use crate::interp::{Builtin, Call, Value};
use crate::plan::{ElementSpec, Size, Stage};
use crate::storage::input::Input;

/// A check reads no further for the width, which then stays unknown until the run.
const CHECKED_ROWS: usize = 10_000;

pub const BUILTINS: &[Builtin] = &[Builtin {
    signature: "read_libsvm(path, num_features=none, zero_based=none, encoding=none)",
    doc: "A dataset of `{features, label}` with sparse features; the files are scanned for what the arguments leave out.",
    example: r#"read_libsvm("data/reviews.svm") |> batch(2)"#,
    run: read_libsvm,
}];

fn read_libsvm(call: &mut Call) -> Result<Value> {
    match stage(call) {
        Err(error) if error.kind == ErrorKind::NotKnownYet => {
            call.may_act("it depends on a file");
            call.stage(Stage::unknown(ElementSpec::UNKNOWN, Size::Unknown))
        }
        stage => call.stage(stage?),
    }
}

fn stage(call: &mut Call) -> Result<Stage> {
    let mut survey = Survey::new(call.arg("num_features")?, call.arg("zero_based")?);
    let (files, encoding) = (files(call, "path")?, encoding(call)?);
    let most_rows = if call.is_checking() { CHECKED_ROWS } else { usize::MAX };
    for file in &files {
        if call.is_checking() && !file.is_regular() {
            return Err(Error::not_known_yet(format!("{file} can be read only once")));
        }
        let has_ended =
            call.consult_files(|| survey.scan(&mut Lines::new(Input::sample(file)?, encoding)?, most_rows))?;
        if survey.is_settled() {
            break;
        } else if !has_ended {
            return Ok(Stage::unknown(element_spec(&survey.partial_spec()), Size::Unknown));
        }
    }
    let layout = survey.layout();
    if !(call.has("num_features") && call.has("zero_based")) {
        call.require_one_libsvm_layout(&files[0], layout)?;
    }
    Ok(read_files(Arc::new(Libsvm { layout, encoding }), files))
}
