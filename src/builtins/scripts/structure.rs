//! Records, lists and specs.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::error::{Result, bail, ensure};
use crate::interp::{Builtin, Call, Keys, Record, Value};
use crate::plan::{ElementSpec, ItemSpec};
use crate::tensor::{Kind, TensorSpec};
use crate::wording::{plural, quoted};

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "keys(record)",
        doc: "The field names of a record, or the keys of a table, as a list.",
        example: "keys({a: 1, b: 2})",
        run: |call| match call.arg::<Record>("record")? {
            table if table.keys() == Keys::Integers => {
                Value::list(table.key_vector().values().iter().copied().map(Value::Int))
            }
            record => Value::list(record.names.iter().map(|name| Value::string(&**name))),
        },
    },
    Builtin {
        signature: "values(record)",
        doc: "The values of a record, as a list.",
        example: "values({a: 1, b: 2})",
        run: |call| Ok(Value::List(call.arg::<Record>("record")?.values)),
    },
    Builtin {
        signature: "record(keys, values)",
        doc: "A record from a list of names and a list of values, or a table if the keys are integers.",
        example: r#"record(["a", "b"], [1, 2])"#,
        run: record,
    },
    Builtin {
        signature: "get(table, key, default=none)",
        doc: "The value for a key in a table or a record, or `default` if it has no such key.",
        example: r#"get({0: "cat", 1: "dog"}, [1, 7], "other")"#,
        run: |call| {
            let table: Record = call.arg("table")?;
            let [key, default] = ["key", "default"].map(|name| call.value(name));
            call.value_for(&table, &key, Some(&default))
        },
    },
    Builtin {
        signature: "spec(x)",
        doc: "The spec of a value: its structure, dtypes and shapes.",
        example: "spec(from_range(9) |> batch(2))",
        run: |call| {
            let value = call.value("x");
            let spec = call.spec_of(&value)?;
            // A run may know more than a check does.
            if call.is_checking() && (!value.is_known() || matches!(value, Value::Dataset(_))) {
                return Ok(Value::Unknown);
            }
            Value::from_spec(&spec)
        },
    },
    Builtin {
        signature: "sparse(spec)",
        doc: "The spec of a sparse tensor.",
        example: "sparse(float32[3, 3])",
        run: |call| of_kind(call, |_| Ok(Kind::Sparse)),
    },
    Builtin {
        signature: "ragged(spec)",
        doc: "The spec of a ragged tensor, which is ragged up to its last `?`.",
        example: "ragged(int64[?, ?])",
        run: |call| {
            of_kind(call, |spec| match spec.shape.dims().ok().and_then(|dims| dims.iter().rposition(Option::is_none)) {
                Some(rank @ 1..) => Ok(Kind::Ragged(rank)),
                _ => {
                    bail!("{spec} has no ragged axis"; "put a `?` after the first size, as in `ragged({}[?, ?])`", spec.dtype)
                }
            })
        },
    },
    Builtin {
        signature: "dataset(spec)",
        doc: "The spec of a dataset with such elements.",
        example: "dataset({x: float32[4], y: int64[]})",
        run: |call| Ok(Value::Spec(Arc::new(ItemSpec::Dataset(Box::new(call.arg("spec")?))))),
    },
];

fn record(call: &mut Call) -> Result<Value> {
    let is_table = call.untyped("keys").is_ok_and(|keys| keys.dtype().is_integer());
    let keys: Vec<Arc<[u8]>> = match is_table {
        true => call.arg::<Vec<i64>>("keys")?.iter().map(|key| key.to_string().as_bytes().into()).collect(),
        false => call.arg("keys")?,
    };
    let values: Vec<Value> = call.arg("values")?;
    let counts = format!("{} but {}", plural(keys.len(), "key"), plural(values.len(), "value"));
    ensure!(keys.len() == values.len(), "there are {counts}"; "give one value for each key");
    let mut seen = FxHashSet::default();
    let names = keys.iter().map(|key| match str::from_utf8(key) {
        Ok(name) if seen.insert(name) => Ok(name),
        Ok(_) => bail!("the key {} is repeated", quoted(key); "give each field its own name"),
        Err(_) => bail!("the key {} is not UTF-8", quoted(key); "name fields with text"),
    });
    let record = Value::record(names.collect::<Result<Vec<_>>>()?.into_iter().zip(values))?;
    Ok(record.with_keys(if is_table { Keys::Integers } else { Keys::Written }))
}

fn of_kind(call: &mut Call, kind: fn(&TensorSpec) -> Result<Kind>) -> Result<Value> {
    let given: ElementSpec = call.arg("spec")?;
    let Some(spec) = given.as_tensor().filter(|spec| spec.kind == Kind::Dense) else {
        bail!("expected the spec of a dense tensor, found {given}"; "write it like `{}(float32[?, ?])`", call.name())
    };
    let kind = kind(spec)?;
    let ragged_axes = 1..=kind.ragged_rank();
    let shape = spec
        .shape
        .map(|dims| dims.iter().enumerate().map(|(axis, dim)| dim.filter(|_| !ragged_axes.contains(&axis))).collect());
    Ok(Value::Spec(Arc::new(ItemSpec::Tensor(TensorSpec::new(kind, spec.dtype, shape)))))
}
