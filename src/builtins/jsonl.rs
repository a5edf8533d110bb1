//! Reading JSON Lines.

use std::sync::Arc;

use super::files::{files, numbered_chunk};
use crate::engine::{ElementSpec, Feed, Feeder, ItemSpec, Stage, source};
use crate::error::{Error, Result, bail};
use crate::formats::input::Input;
use crate::formats::jsonl::{self, Records, Schema};
use crate::formats::paths::FilePath;
use crate::interp::{Builtin, Call, Value};
use crate::tensor::Tree;

pub const BUILTINS: &[Builtin] = &[Builtin {
    signature: "read_jsonl(path, spec=none)",
    doc: "A dataset of records, from a JSON object a line or one array of objects; `spec` selects keys, or is inferred.",
    example: r#"read_jsonl("data/walks.jsonl", spec={name: string[], legs: {km: float32[?]}})"#,
    run: read_jsonl,
}];

fn read_jsonl(call: &mut Call) -> Result<Value> {
    let stated = call.arg::<Option<ElementSpec>>("spec")?.map(|spec| stated_schema(&spec)).transpose();
    let stated = stated.map_err(|error| call.blame("spec", error))?;
    let known_spec = element_spec(stated.as_ref());
    let stage = stage(call, stated);
    call.source(stage, known_spec)
}

fn stated_schema(spec: &ElementSpec) -> Result<Schema> {
    Schema::stated(&spec.try_map(|leaf| -> Result<_> {
        let ItemSpec::Tensor(spec) = leaf else {
            bail!("JSON cannot be read as {leaf}"; "use a tensor's spec, such as `float32[?]`")
        };
        Ok(spec.clone())
    })?)
}

fn element_spec(schema: Option<&Schema>) -> ElementSpec {
    schema.map_or(ElementSpec::UNKNOWN, |schema| schema.spec().map(|spec| ItemSpec::Tensor(spec.clone())))
}

fn stage(call: &mut Call, stated: Option<Schema>) -> Result<Stage> {
    let (files, warn) = (files(call, "path")?, call.warner());
    let has_pipe = files.iter().any(FilePath::is_pipe);
    if has_pipe && call.is_checking() {
        return Err(Error::not_known_yet("a check leaves pipes unread"));
    }
    if !has_pipe && let Some(Tree::Record(names, _)) = stated.as_ref().map(Schema::spec) {
        jsonl::unseen_keys(&files, &names)?.into_iter().for_each(&*warn);
    }
    let schema = match stated {
        None => call.consult_files(|| jsonl::infer(&files))?,
        stated => stated,
    };
    let (spec, schema) = (element_spec(schema.as_ref()), Arc::new(schema.unwrap_or_default()));
    Ok(source::files(spec, files, move |file| {
        Ok(JsonFeeder { records: Records::open(file, Input::open, warn.clone())?, schema: schema.clone() })
    }))
}

struct JsonFeeder {
    records: Records,
    schema: Arc<Schema>,
}

impl Feeder for JsonFeeder {
    fn feed(&mut self, rows: usize, _: u64) -> Result<Feed> {
        let Some(batch) = self.records.next_batch(rows)? else { return Ok(Feed::End) };
        let schema = self.schema.clone();
        Ok(Feed::job(batch.most_rows(), move || {
            let chunk = |(columns, numbers)| numbered_chunk(&columns, &batch.path.shown, batch.unit, numbers);
            jsonl::parse(&batch, &schema).into_iter().map(|piece| piece.map(chunk)).collect()
        }))
    }
}
