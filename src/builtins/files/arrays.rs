//! Reading files.

use std::sync::Arc;

use super::reading::files;
use crate::engine::read_files;
use crate::error::{Result, fault};
use crate::formats::arrays;
use crate::formats::fixed_records::Framing;
use crate::interp::{Builtin, Call, Term, Value};
use crate::plan::Stage;
use crate::tensor::{DType, TensorSpec};

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "load(path)",
        doc: "The tensor, or record of tensors, in a `.npy`, `.npz`, `.safetensors` or `.mtx` file; mapped where possible.",
        example: r#"load("data/points.npy")"#,
        run: load,
    },
    Builtin {
        signature: "read_fixed_records(filenames, record_bytes, header_bytes=none, footer_bytes=none, \
                    buffer_size=none, compression_type=none, num_parallel_reads=none)",
        doc: "A dataset of the equally long records of files, as strings; compression is detected.",
        example: r#"read_fixed_records("data/digits.idx.gz", 15, header_bytes=16)"#,
        run: |call| {
            let stage = read_fixed_records(call);
            call.source(stage, TensorSpec::scalar(DType::Bytes))
        },
    },
];

fn load(call: &mut Call) -> Result<Value> {
    match &files(call, "path")?[..] {
        [file] if call.is_checking() => {
            call.consult_files(|| Value::from_tree(&arrays::spec(file)?, &mut |spec| Term::opaque(spec.clone()).into()))
        }
        [file] => call.consult_files(|| {
            Value::from_tree(&arrays::load(file, &call.session.mapped)?, &mut |tensor| tensor.clone().into())
        }),
        several => Err(fault!("`load` reads one file, not {}", several.len(); "load each, and `concat` them")),
    }
    .map_err(|error| call.blame("path", error))
}

fn read_fixed_records(call: &mut Call) -> Result<Stage> {
    let (header, footer): (Option<usize>, Option<usize>) = (call.arg("header_bytes")?, call.arg("footer_bytes")?);
    let mut framing = Framing::new(call.positive("record_bytes")?, header.unwrap_or(0), footer.unwrap_or(0))?;
    framing.is_plain = call.arg::<Option<Arc<[u8]>>>("compression_type")?.is_some_and(|name| name.is_empty());
    Ok(read_files(Arc::new(framing), files(call, "filenames")?))
}
