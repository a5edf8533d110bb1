//! Strings that hold something else: examples, tensors and base64.

use std::sync::Arc;

use crate::builtins::text::strings::labelled;
use crate::error::{Result, ensure, fault};
use crate::formats::arrays::DecodeNpy;
use crate::formats::tfrecord::{ParseExamples, ParseTensor, Schema, SerializeTensor};
use crate::interp::{Builtin, Call, Record, Term, Value};
use crate::plan::{ElementSpec, ItemSpec};
use crate::tensor::ops::base64::Base64;
use crate::tensor::{DType, Dense, Kind, Shape, TensorSpec, Tree};

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "io.parse_example(serialized, spec, defaults={})",
        doc: "The features that `spec` names, from one `Example` or a batch, in which those of any length are ragged.",
        example: r#"read_tfrecord("data/rides.tfrecord") |> map(s => io.parse_example(s, {id: int64[], stops: string[?]}))"#,
        run: |call| {
            let spec = record_of_specs(call, "spec")?;
            let mut schema = Schema::new(&spec).map_err(|error| call.blame("spec", error))?;
            set_defaults(call, &mut schema)?;
            parse(call, schema)
        },
    },
    Builtin {
        signature: "io.parse_sequence_example(serialized, context={}, sequence={})",
        doc: "The pair `(context, sequence)` from a `SequenceExample`; each spec in `sequence` begins with `?`.",
        example: r#"io.parse_sequence_example(first(read_tfrecord("data/strokes.tfrecord")), sequence={points: float32[?, 2]})"#,
        run: |call| {
            let pair = vec![record_of_specs(call, "context")?, record_of_specs(call, "sequence")?];
            parse(call, Schema::new(&Tree::Tuple(pair))?)
        },
    },
    Builtin {
        signature: "io.serialize_tensor(tensor)",
        doc: "A dense tensor with its dtype and shape as one string, a `TensorProto`.",
        example: "io.serialize_tensor(eye(2))",
        run: |call| call.run(SerializeTensor, &["tensor"]),
    },
    Builtin {
        signature: "io.parse_tensor(serialized, out_type)",
        doc: "The tensor in a `TensorProto`, whose dtype must be `out_type`.",
        example: "io.parse_tensor(io.serialize_tensor(eye(2)), float32)",
        run: |call| {
            let dtype = call.arg("out_type")?;
            call.run(ParseTensor(dtype), &["serialized"])
        },
    },
    Builtin {
        signature: "io.decode_npy(contents, spec=none)",
        doc: "The array in the bytes of a `.npy` file. With a `spec`, which it must fit, it is checked and quick.",
        example: r#"io.decode_npy(io.read_file("data/points.npy"))"#,
        run: decode_npy,
    },
    Builtin {
        signature: "io.encode_base64(input, pad=false)",
        doc: "Each string in web-safe base64, which has `-` and `_` for `+` and `/`.",
        example: r#"io.encode_base64(["tfp", "?>"])"#,
        run: |call| {
            let pad = call.arg("pad")?;
            call.run(Base64::Encode { pad }, &["input"]).and_then(|text| labelled(call, &text, DType::String))
        },
    },
    Builtin {
        signature: "io.decode_base64(input)",
        doc: "The bytes of each string of web-safe base64, padded or not.",
        example: r#"io.decode_base64(["dGZw", "Pz4="])"#,
        run: |call| call.run(Base64::Decode, &["input"]).and_then(|bytes| labelled(call, &bytes, DType::Bytes)),
    },
];

fn decode_npy(call: &mut Call) -> Result<Value> {
    let spec = match call.value("spec") {
        Value::None => DecodeNpy::spec_of(&call.arg::<Arc<[u8]>>("contents")?)?,
        Value::DType(dtype) => TensorSpec::dense(dtype, Shape::ANY_RANK),
        other => match tensor_specs(call, "spec")? {
            Tree::Leaf(spec) if spec.kind == Kind::Dense => spec,
            _ => return Err(call.blame("spec", other.mismatch("the spec of a dense tensor"))),
        },
    };
    call.run(DecodeNpy(spec), &["contents"])
}

fn parse(call: &mut Call, schema: Schema) -> Result<Value> {
    let (spec, serialized) = (schema.spec().clone(), call.arg("serialized")?);
    let mut results = call.apply_multi(ParseExamples(schema), &[serialized])?.into_iter();
    Value::from_tree(&spec, &mut |_| results.next().expect("a result for each leaf").into())
}

/// The argument `name`, which must be specs of tensors.
pub fn tensor_specs(call: &mut Call, name: &str) -> Result<Tree<TensorSpec>> {
    call.arg::<ElementSpec>(name)?.try_map(|leaf| match leaf {
        ItemSpec::Tensor(spec) => Ok(spec.clone()),
        _ => Err(call.blame(name, fault!("expected the spec of a tensor, found {leaf}"; "write one like `int64[?]`"))),
    })
}

fn record_of_specs(call: &mut Call, name: &str) -> Result<Tree<TensorSpec>> {
    call.arg::<Record>(name)?;
    tensor_specs(call, name)
}

/// The argument `defaults`, with its numbers untyped.
pub fn defaults(call: &mut Call) -> Result<Vec<(String, Term)>> {
    let record: Record = call.arg("defaults")?;
    let terms: Result<_> =
        record.iter().map(|(name, value)| Ok((name.to_string(), call.untyped_term(value)?))).collect();
    terms.map_err(|error| call.blame("defaults", error))
}

pub fn set_defaults(call: &mut Call, schema: &mut Schema) -> Result<()> {
    for (name, term) in defaults(call)? {
        let outcome = schema.set_default(&name, |dtype| default_in(call, &term, dtype));
        outcome.map_err(|error| call.blame("defaults", error))?;
    }
    Ok(())
}

fn default_in(call: &mut Call, term: &Term, dtype: DType) -> Result<Dense> {
    term.operand().require_dense()?;
    let fits = match term.is_untyped() {
        true => dtype.is_number() || term.spec().shape.size() == Some(0),
        false => term.dtype().promote(dtype).is_ok_and(|both| both == dtype),
    };
    ensure!(fits, "expected {dtype}, found {}", term.settled_spec(); "give it the dtype of its feature");
    Ok(call.convert(term, dtype)?.require_known()?.flat_values().clone())
}
