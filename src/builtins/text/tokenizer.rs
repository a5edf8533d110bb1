//! The argument `tokenizer`: a path, or the record that the builtin of that name gives.

use std::path::PathBuf;
use std::sync::Arc;

use crate::error::{Culprit, ErrorKind, Result, bail};
use crate::formats::tokenizer::{Model, ModelFiles};
use crate::interp::{Call, Value};
use crate::kept::Kept;
use crate::storage::paths::{FilePath, Listing};
use crate::storage::remote::{self, is_url};
use crate::storage::stamp::{Pattern, Taken, Version};

/// Equal only for the same files in the same versions.
pub type Identity = Vec<(Option<PathBuf>, Option<Version>)>;

fn identity_of<'a>(files: impl IntoIterator<Item = &'a FilePath>) -> Identity {
    files.into_iter().map(|file| (std::path::absolute(&file.actual).ok(), Version::of(file))).collect()
}

pub fn identity(files: &ModelFiles) -> Identity {
    identity_of(files.others().chain([&files.tokenizer]))
}

fn pattern_of(file: &FilePath) -> Pattern {
    Pattern { text: file.shown.as_bytes().into(), base: file.base().map(PathBuf::from).unwrap_or_default() }
}

fn tokenizer_file(call: &mut Call, argument: &str) -> Result<FilePath> {
    let mut pattern = match call.value(argument) {
        Value::Record(record) => call.pattern(record.field("path")?)?,
        _ => call.path(argument)?,
    };
    let text = String::from_utf8_lossy(&pattern.text).into_owned();
    let is_remote_folder = is_url(&pattern.text) && !text.ends_with(".json") && !text.contains('?');
    if is_remote_folder || pattern.base.join(&text).is_dir() {
        pattern.text = format!("{}/{}", text.trim_end_matches('/'), ModelFiles::TOKENIZER).into_bytes().into();
    }
    let found = call.find_files(pattern)?;
    let [file] = &found[..] else { bail!("`{argument}` matches {} files", found.len(); "name one") };
    remote::note_listed(&found);
    Ok(file.clone())
}

fn read(call: &mut Call, argument: &str) -> Result<Arc<Model>> {
    static AROUND: Kept<Identity, ModelFiles> = Kept::new();
    static MODELS: Kept<Identity, Model> = Kept::new();
    let file = tokenizer_file(call, argument)?;
    call.consult_files(|| {
        // A stage may ask for each element, and a store is slow to answer.
        let files = match call.is_in_stage() && file.object.is_some() {
            true => AROUND.get(identity_of([&file]), || ModelFiles::around(&file))?,
            false => Arc::new(ModelFiles::around(&file)?),
        };
        files.others().for_each(|other| call.note_consulted(pattern_of(other), other));
        MODELS.get(identity(&files), || Model::read((*files).clone()))
    })
}

/// Its failure is the script's, since no element could do without it.
pub fn named(call: &mut Call, argument: &str) -> Result<Arc<Model>> {
    read(call, argument).map_err(|error| {
        if error.kind == ErrorKind::NotKnownYet { error } else { call.blame(argument, error).blaming(Culprit::Script) }
    })
}

/// For a builtin that uses the model's named tokens or its template. Checkpoints list those files among their facts.
pub fn named_with_settings(call: &mut Call, argument: &str) -> Result<Arc<Model>> {
    let model = named(call, argument)?;
    for file in [&model.files.template, &model.files.config, &model.files.token_map].into_iter().flatten() {
        call.note_files(pattern_of(file), &Listing::of([file.clone()]), Taken::Contents);
    }
    Ok(model)
}

/// The identity of a model together with the file of its template of this `name`, which is noted as read.
pub fn identity_with_template(call: &Call, model: &Model, name: Option<&str>) -> Result<Identity> {
    let file = name.map(|name| model.files.extra_template(name)).transpose()?.flatten();
    file.iter().for_each(|file| call.note_consulted(pattern_of(file), file));
    Ok([identity(&model.files), identity_of(&file)].concat())
}

/// None if it isn't known yet.
pub fn named_if_known(call: &mut Call) -> Result<Option<Arc<Model>>> {
    match named(call, "tokenizer") {
        Err(error) if error.kind == ErrorKind::NotKnownYet => {
            call.may_act("its tokenizer depends on the data");
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}
