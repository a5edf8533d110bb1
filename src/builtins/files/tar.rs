//! Reading WebDataset shards.

use std::sync::Arc;

use super::reading::{element_spec, files, inferred};
use crate::engine::read_files;
use crate::error::{Result, ensure, fault};
use crate::formats::source::Source;
use crate::formats::tar::{self, Dots, Extensions};
use crate::interp::{Builtin, Call, Value};
use crate::plan::{ElementSpec, Stage};
use crate::storage::paths::FilePath;
use crate::wording::{names, nearest, suggest};

pub const BUILTINS: &[Builtin] = &[Builtin {
    signature: "read_tar(path, fields=none, dotted_names=none)",
    doc: "A dataset of the samples in WebDataset shards: a `__key__`, and a string for each extension or each of `fields`.",
    example: r#"read_tar("data/shapes.tar") |> map(r => {image: io.decode_png(r.png), label: r.cls})"#,
    run: read_tar,
}];

fn read_tar(call: &mut Call) -> Result<Value> {
    let dots = match call.arg("dotted_names")? {
        None => Dots::Unstated,
        Some(false) => Dots::First,
        Some(true) => Dots::Last,
    };
    let chosen = call.arg::<Option<Vec<Arc<[u8]>>>>("fields")?.map(|given| chosen_fields(&given, dots)).transpose();
    let chosen = chosen.map_err(|error| call.blame("fields", error))?;
    let known_spec =
        chosen.as_ref().and_then(Extensions::spec).map_or(ElementSpec::UNKNOWN, |spec| element_spec(&spec));
    let stage = stage(call, chosen, dots);
    call.source(stage, known_spec)
}

fn chosen_fields(given: &[Arc<[u8]>], dots: Dots) -> Result<Extensions> {
    let mut fields: Vec<Arc<str>> = Vec::new();
    for name in given.iter().map(|name| String::from_utf8_lossy(name)).filter(|name| name != tar::KEY) {
        let name = name.trim_start_matches('.');
        ensure!(!fields.iter().any(|own| own.eq_ignore_ascii_case(name)), "{} is listed twice", names([name]); "drop one");
        fields.push(name.into());
    }
    Ok(Extensions { names: fields.into(), are_chosen: true, dots })
}

fn stage(call: &mut Call, chosen: Option<Extensions>, dots: Dots) -> Result<Stage> {
    let files = files(call, "path")?;
    let source = inferred(call, &files, || match chosen {
        None => Ok(Extensions { names: tar::extensions(&files, dots)?.into(), are_chosen: false, dots }),
        Some(fields) if call.is_in_stage() || files.iter().any(FilePath::is_pipe) => Ok(fields),
        Some(fields) => check_spelling(call, &fields, &tar::extensions(&files, dots)?).map(|()| fields),
    })?;
    Ok(read_files(source, files))
}

/// A field that the first samples lack may only be rare, unless it is nearly one that they have.
fn check_spelling(call: &Call, fields: &Extensions, found: &[Arc<str>]) -> Result<()> {
    let has = |all: &[Arc<str>], name: &str| all.iter().any(|own| own.eq_ignore_ascii_case(name));
    let others = found.iter().map(|name| &**name).filter(|name| !has(&fields.names, name));
    for name in fields.names.iter().filter(|name| !has(found, name)) {
        let error = fault!("the first samples have no {}", names([name]); "{}", suggest(name, "other extensions", others.clone()));
        match nearest(name, others.clone()) {
            Some(_) => return Err(error.with_note("if samples have one or the other, list both")),
            None => call.warner()(error.with_note("it is empty where it is absent")),
        }
    }
    Ok(())
}
