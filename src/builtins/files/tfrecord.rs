//! Reading TFRecord files.

use std::sync::Arc;

use super::reading::{element_spec, files, inferred};
use super::serialized::{defaults, set_defaults, tensor_specs};
use crate::engine::read_files;
use crate::error::{Error, Result};
use crate::formats::tfrecord::{Schema, Survey, TfRecords};
use crate::interp::{Builtin, Call, Value};
use crate::plan::{ElementSpec, Stage};
use crate::storage::paths::FilePath;
use crate::tensor::{DType, TensorSpec};

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "read_tfrecord(filenames, compression_type=none, buffer_size=none, num_parallel_reads=none)",
        doc: "A dataset of the records of TFRecord files, as strings; checksums are verified and compression is detected.",
        example: r#"read_tfrecord("data/rides.tfrecord")"#,
        run: |call| {
            let stage = files(call, "filenames").map(|files| read_files(Arc::new(TfRecords::unparsed()), files));
            call.source(stage, TensorSpec::scalar(DType::Bytes))
        },
    },
    Builtin {
        signature: "read_examples(path, spec=none, defaults={}, compression_type=none)",
        doc: "A dataset of parsed `Example` records, or `(context, sequence)` pairs; the spec is inferred if left out.",
        example: r#"read_examples("data/rides.tfrecord", defaults={tip: 0})"#,
        run: read_examples,
    },
];

fn read_examples(call: &mut Call) -> Result<Value> {
    if !call.has("spec") {
        let stage = inferred_examples(call);
        return call.source(stage, ElementSpec::UNKNOWN);
    }
    let schema = Schema::new(&tensor_specs(call, "spec")?).map_err(|error| call.blame("spec", error))?;
    let spec = element_spec(schema.spec());
    let stage = stated_examples(call, schema);
    call.source(stage, spec)
}

fn stated_examples(call: &mut Call, mut schema: Schema) -> Result<Stage> {
    set_defaults(call, &mut schema)?;
    let files = files(call, "path")?;
    let checked = || schema.check_spelling(&files, call.is_in_stage()).map(|()| TfRecords::parsed(schema));
    Ok(read_files(inferred(call, &files, checked)?, files))
}

fn inferred_examples(call: &mut Call) -> Result<Stage> {
    let (files, defaults) = (files(call, "path")?, defaults(call)?);
    if call.is_checking() && files.iter().any(FilePath::is_pipe) {
        return Err(Error::not_known_yet("a pipe can be read only once"));
    }
    let survey = call.consult_files(|| Survey::of(&files)).map_err(|error| call.blame("path", error))?;
    let default_of = |name: &str| defaults.iter().find(|(key, _)| key == name).map(|(_, term)| term.settled_spec());
    let mut schema = survey.schema(default_of)?;
    if survey.is_empty() {
        return Ok(read_files(Arc::new(TfRecords::parsed(schema).with_unknown_spec()), files));
    }
    set_defaults(call, &mut schema)?;
    Ok(read_files(Arc::new(TfRecords::parsed(schema)), files))
}
