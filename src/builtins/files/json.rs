//! JSON, in files and in strings.

use std::sync::Arc;

use super::reading::{defaults, element_spec, encoding, files, inferred, table};
use super::serialized::tensor_specs;
use crate::engine::read_files;
use crate::error::Result;
use crate::formats::jsonl::{DecodeJson, EncodeJson, Json, Schema};
use crate::interp::{Builtin, Call, FromValue, Term, Value};
use crate::plan::{ElementSpec, Stage};

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "read_jsonl(path, spec=none, defaults={}, encoding=none)",
        doc: "A dataset of records, from JSON objects on lines, in an array or indented; `spec` selects keys, or is inferred.",
        example: r#"read_jsonl("data/walks.jsonl", spec={name: string[], legs: {km: float32[?]}})"#,
        run: read_jsonl,
    },
    Builtin {
        signature: "io.decode_json(contents, spec=none, defaults={})",
        doc: "The value in a string of JSON. With a `spec` it is checked and quick, and a key that is absent needs a default.",
        example: r#"io.decode_json("{\"box\": [1, 2], \"by\": \"Ada\"}", {box: int64[2]})"#,
        run: decode_json,
    },
    Builtin {
        signature: "io.encode_json(value)",
        doc: "The value as one line of JSON, as `write` puts it in JSON Lines.",
        example: r#"io.encode_json({by: "Ada", legs: [{km: 2.5}, {km: none}]})"#,
        run: |call| {
            let value = call.value("value");
            let terms = call.json_leaves(&value).map_err(|error| call.blame("value", error))?;
            let inputs: Vec<_> = terms.leaves().into_iter().cloned().collect();
            Ok(call.apply_multi(EncodeJson(terms.map(|_| ())), &inputs)?.swap_remove(0).into())
        },
    },
];

fn read_jsonl(call: &mut Call) -> Result<Value> {
    if !call.has("spec") {
        let stage = with_inferred_spec(call);
        return call.source(stage, ElementSpec::UNKNOWN);
    }
    let (spec, defaults) = (tensor_specs(call, "spec")?, defaults(call)?);
    let schema = Schema::stated(&spec, &defaults).map_err(|error| call.blame("spec", error))?;
    let spec = element_spec(&schema.spec());
    let stage = with_stated_spec(call, schema);
    call.source(stage, spec)
}

fn with_inferred_spec(call: &mut Call) -> Result<Stage> {
    let (defaults, encoding) = (defaults(call)?, encoding(call)?);
    table(call, None, |files, _| Json::infer(files, &defaults, encoding))
}

fn with_stated_spec(call: &mut Call, schema: Schema) -> Result<Stage> {
    let (files, encoding) = (files(call, "path")?, encoding(call)?);
    let source = inferred(call, &files, || Json::stated(&files, schema, encoding, call.is_in_stage()))?;
    Ok(read_files(source, files))
}

fn decode_json(call: &mut Call) -> Result<Value> {
    let defaults = defaults(call)?;
    let op = match call.has("spec") {
        true => {
            DecodeJson::stated(&tensor_specs(call, "spec")?, &defaults).map_err(|error| call.blame("spec", error))?
        }
        false => {
            let contents: Term = call.arg("contents")?;
            let text = call.retyped(&contents, contents.dtype().storage())?;
            DecodeJson::inferred(&Arc::<[u8]>::from_value(&text.into(), call)?, &defaults)?
        }
    };
    let (spec, contents) = (op.spec(), call.arg("contents")?);
    let mut results = call.apply_multi(op, &[contents])?.into_iter();
    Value::from_tree(&spec, &mut |_| results.next().expect("a result for each leaf").into())
}
