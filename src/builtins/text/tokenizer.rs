//! The argument `tokenizer`: a path, or the record that the builtin of that name gives.

use std::path::PathBuf;
use std::sync::Arc;

use crate::error::{Culprit, ErrorKind, Result, bail};
use crate::formats::tokenizer::{Model, Tokenizer};
use crate::interp::{Call, Value};
use crate::kept::Kept;
use crate::storage::paths::FilePath;
use crate::storage::remote::{self, is_url};
use crate::storage::stamp::{Pattern, Version};

const FILE: &str = "tokenizer.json";

pub type Identity = (Option<PathBuf>, Option<Version>);

pub fn identity(file: &FilePath) -> Identity {
    (std::path::absolute(&file.actual).ok(), Version::of(file))
}

pub struct Named {
    pub file: FilePath,
    pub tokenizer: Arc<Tokenizer>,
}

/// Its failure is the script's, since no element could do without it.
pub fn named(call: &mut Call, argument: &str) -> Result<Named> {
    static KEPT: Kept<Identity, Tokenizer> = Kept::new();
    let mut find = || -> Result<Named> {
        let mut pattern = match call.value(argument) {
            Value::Record(record) => call.pattern(record.field("path")?)?,
            _ => call.path(argument)?,
        };
        let text = String::from_utf8_lossy(&pattern.text).into_owned();
        if is_url(&pattern.text) && !text.ends_with(".json") && !text.contains('?') || pattern.base.join(&text).is_dir()
        {
            pattern.text = format!("{}/{FILE}", text.trim_end_matches('/')).into_bytes().into();
        }
        let found = call.find_files(pattern)?;
        let [file] = &found[..] else { bail!("`{argument}` matches {} files", found.len(); "name one") };
        remote::note_listed(&found);
        Ok(Named {
            tokenizer: call.consult_files(|| KEPT.get(identity(file), || Tokenizer::read(file)))?,
            file: file.clone(),
        })
    };
    find().map_err(|error| {
        if error.kind == ErrorKind::NotKnownYet { error } else { call.blame(argument, error).blaming(Culprit::Script) }
    })
}

/// None if it isn't known yet.
pub fn named_if_known(call: &mut Call) -> Result<Option<Named>> {
    match named(call, "tokenizer") {
        Err(error) if error.kind == ErrorKind::NotKnownYet => {
            call.may_act("its tokenizer depends on the data");
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}

impl Named {
    /// What the files beside it say.
    pub fn model(&self, call: &Call) -> Result<Arc<Model>> {
        static BESIDE: Kept<Identity, [Option<FilePath>; 3]> = Kept::new();
        static KEPT: Kept<Vec<Identity>, Model> = Kept::new();
        let look = || {
            let [a, b, c] =
                Model::FILES.map(|name| if self.file.name() == FILE { self.file.beside(name) } else { Ok(None) });
            Ok([a?, b?, c?])
        };
        // A stage may ask for each element, and a store is slow to answer.
        let files = if call.is_in_stage() && self.file.object.is_some() {
            BESIDE.get(identity(&self.file), look)?
        } else {
            look()?.into()
        };
        for file in files.iter().flatten() {
            let pattern = Pattern {
                text: file.shown.as_bytes().into(),
                base: file.base().map(PathBuf::from).unwrap_or_default(),
            };
            call.note_files(pattern, std::slice::from_ref(file));
        }
        let key = files.iter().flatten().chain([&self.file]).map(identity).collect();
        KEPT.get(key, || Model::read(&self.tokenizer, &files)).map_err(|error| error.blaming(Culprit::Script))
    }
}
