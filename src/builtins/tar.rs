//! Reading WebDataset shards.

use std::sync::Arc;

use super::files::{files, numbered_chunk};
use crate::engine::{ElementSpec, Feed, Feeder, ItemSpec, Stage, misfit, source};
use crate::error::{Error, Result, ensure};
use crate::formats::input::Input;
use crate::formats::paths::FilePath;
use crate::formats::tar::{self, Block, Fields, Samples};
use crate::interp::{Builtin, Call, Value};
use crate::tensor::{DType, TensorSpec};
use crate::wording::names;

pub const BUILTINS: &[Builtin] = &[Builtin {
    signature: "read_tar(path, fields=none)",
    doc: "A dataset of the samples in WebDataset shards: a `__key__`, and a string for each extension or each of `fields`.",
    example: r#"read_tar("data/shapes.tar") |> map(r => {image: io.decode_png(r.png), label: r.cls})"#,
    run: read_tar,
}];

fn read_tar(call: &mut Call) -> Result<Value> {
    let chosen = call.arg::<Option<Vec<Arc<[u8]>>>>("fields")?.map(|given| chosen_fields(&given)).transpose();
    let chosen = chosen.map_err(|error| call.blame("fields", error))?;
    let known_spec = chosen.as_ref().map_or(ElementSpec::UNKNOWN, spec);
    let stage = stage(call, chosen);
    call.source(stage, known_spec)
}

fn chosen_fields(given: &[Arc<[u8]>]) -> Result<Fields> {
    let mut fields: Vec<Arc<str>> = Vec::new();
    for name in given.iter().map(|name| String::from_utf8_lossy(name)).filter(|name| name != tar::KEY) {
        let name = name.trim_start_matches('.');
        ensure!(!fields.iter().any(|own| own.eq_ignore_ascii_case(name)), "{} is listed twice", names([name]); "drop one");
        fields.push(name.into());
    }
    Ok(Fields { names: fields.into(), are_chosen: true })
}

fn spec(fields: &Fields) -> ElementSpec {
    fields.record(|_| ItemSpec::Tensor(TensorSpec::scalar(DType::String)))
}

fn stage(call: &mut Call, chosen: Option<Fields>) -> Result<Stage> {
    let files = files(call, "path")?;
    let has_pipe = files.iter().any(FilePath::is_pipe);
    let fields = match chosen {
        _ if has_pipe && call.is_checking() => return Err(Error::not_known_yet("a check leaves pipes unread")),
        None => Fields { names: call.consult_files(|| tar::extensions(&files))?.into(), are_chosen: false },
        Some(fields) if has_pipe || call.is_in_stage() => fields,
        Some(fields) => {
            let (found, warn) = (call.consult_files(|| tar::extensions(&files))?, call.warner());
            for name in fields.names.iter().filter(|name| !found.iter().any(|own| own.eq_ignore_ascii_case(name))) {
                let help = crate::wording::suggest(name, "extensions", found.iter().map(|own| &**own));
                warn(
                    Error::new(format!("the first samples have no {}, so it is empty there", names([name])))
                        .with_help(help),
                );
            }
            fields
        }
    };
    Ok(source::files(spec(&fields), files, move |file| {
        Ok(SampleFeeder { samples: Samples::new(Input::open(file)?, fields.clone()), file: file.clone() })
    }))
}

struct SampleFeeder {
    samples: Samples,
    file: FilePath,
}

impl Feeder for SampleFeeder {
    fn feed(&mut self, rows: usize, _: u64) -> Result<Feed> {
        let Some(Block { columns, numbers, error }) = self.samples.next_block(rows) else { return Ok(Feed::End) };
        let chunk = numbered_chunk(&columns, &self.file.shown, "sample", numbers);
        Ok(Feed::job(chunk.len(), || [Ok(chunk)].into_iter().chain(error.map(Err)).collect()))
    }

    fn bookmark(&self) -> Option<Vec<u64>> {
        self.samples.bookmark().map(Vec::from)
    }

    fn seek(&mut self, bookmark: &[u64]) -> Result<()> {
        self.samples.seek(bookmark.try_into().map_err(|_| misfit())?)
    }
}
