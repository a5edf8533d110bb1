//! Text to token ids.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use crate::error::{Culprit, ErrorKind, Result, bail};
use crate::formats::tokenizer::Tokenizer;
use crate::interp::{Builtin, Call, Term, Value};
use crate::storage::paths::FilePath;
use crate::storage::remote::is_url;
use crate::storage::stamp::Version;
use crate::tensor::ops::text::lists::{on_all_rows, spec_of_lists, to_lists};
use crate::tensor::{Column, DType, Job, Op, Operand, Tensor, TensorSpec};

pub const BUILTINS: &[Builtin] = &[Builtin {
    signature: "tokenize(text, tokenizer, add_special_tokens=true)",
    doc: "The int64 ids of a text, or a ragged row for each of several, by the Hugging Face `tokenizer.json` at a path.",
    example: r#"tokenize("Water the beans.", "data/tokenizer.json")"#,
    run: tokenize,
}];

fn tokenize(call: &mut Call) -> Result<Value> {
    let add_special_tokens = call.arg("add_special_tokens")?;
    let tokenizer = tokenizer_files(call).and_then(|found| match &found[..] {
        [file] => call.consult_files(|| loaded(file)),
        _ => bail!("`tokenizer` matches {} files", found.len(); "name one"),
    });
    match tokenizer {
        Err(error) if error.kind == ErrorKind::NotKnownYet => {
            call.may_act("its tokenizer depends on the data");
            Ok(Term::opaque(spec_of_lists(&call.arg::<Term>("text")?.operand(), DType::Int64)?).into())
        }
        Err(error) => Err(call.blame("tokenizer", error).blaming(Culprit::Script)),
        Ok(tokenizer) => call.run(Tokenize { tokenizer, add_special_tokens }, &["text"]),
    }
}

/// A model's folder, or its name on the Hub, stands for the `tokenizer.json` in it.
fn tokenizer_files(call: &mut Call) -> Result<Vec<FilePath>> {
    let mut pattern = call.path("tokenizer")?;
    let text = String::from_utf8_lossy(&pattern.text).into_owned();
    if !text.ends_with(".json") && is_url(&pattern.text) && !text.contains('?') || pattern.base.join(&text).is_dir() {
        pattern.text = format!("{}/tokenizer.json", text.trim_end_matches('/')).into_bytes().into();
    }
    call.find_files(pattern)
}

/// A check, a trace and a function that runs an element at a time each ask for the same file, so the last few are kept.
fn loaded(file: &FilePath) -> Result<Arc<Tokenizer>> {
    type Key = (PathBuf, Option<Version>);
    const MOST_KEPT: usize = 8;
    static KEPT: Mutex<Vec<(Key, Arc<Tokenizer>)>> = Mutex::new(Vec::new());

    let version = (std::path::absolute(&file.actual).map_err(|cause| file.unreadable(cause))?, Version::of(file));
    let mut kept = KEPT.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, tokenizer)) = kept.iter().find(|(own, _)| *own == version) {
        return Ok(tokenizer.clone());
    }
    let tokenizer = Arc::new(Tokenizer::read(file)?);
    kept.insert(0, (version, tokenizer.clone()));
    kept.truncate(MOST_KEPT);
    Ok(tokenizer)
}

struct Tokenize {
    tokenizer: Arc<Tokenizer>,
    add_special_tokens: bool,
}

impl Op for Tokenize {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        inputs[0].require("text", "strings", |dtype| dtype == DType::String)?;
        spec_of_lists(&inputs[0], DType::Int64)
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        to_lists(&job.inputs[0], |texts| self.tokenizer.encode(texts, self.add_special_tokens))
    }

    fn run_columns(&self, inputs: &[Column], _: &TensorSpec) -> Result<Option<Column>> {
        on_all_rows(self, inputs)
    }
}
