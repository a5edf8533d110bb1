//! Datasets made from values.

use crate::engine::source;
use crate::error::{Result, ensure, fault};
use crate::interp::{Builtin, Call, Machine, Term, Value};
use crate::plan::{ElementSpec, ItemSpec, Size, Stage};
use crate::tensor::{DType, Dense, Form, TensorSpec, Tree};

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "from_slices(tensors)",
        doc: "A dataset of the slices of a tensor along its first axis; of a tuple or record of tensors, in step. It also reads Python's data sets.",
        example: "from_slices({x: [[1, 2], [3, 4]], y: [0, 1]})",
        run: from_slices,
    },
    Builtin {
        signature: "from_tensors(tensors)",
        doc: "A dataset of one element.",
        example: "from_tensors([1, 2, 3])",
        run: |call| {
            let value = call.value("tensors");
            let parts = call.parts(&value).map_err(|error| call.blame("tensors", error))?;
            call.stage(match parts.try_map(|part| part.item()) {
                Ok(element) => Stage { spec: parts.map(|part| part.spec()), ..source::single(element)? },
                Err(_) => Stage::unknown(parts.map(|part| part.spec()), Size::Exactly(1)),
            })
        },
    },
    Builtin {
        signature: "from_range(start, stop=none, step=1, output_type=int64)",
        doc: "A dataset of the integers from `start` up to `stop`, or from 0 up to `start`.",
        example: "from_range(2, 10, 3)",
        run: from_range,
    },
];

fn columns(value: &Value, machine: &mut Machine) -> Result<Tree<Term>> {
    value.to_tree(&mut |leaf| match leaf {
        Value::List(items) if matches!(items.first(), Some(Value::Record(_))) => {
            let stacked = machine.stacked_objects(items).ok_or_else(|| {
                fault!(
                    "cannot slice a list of records that nest, or differ in their fields";
                    "give a record of columns, as in `{{k: [1, 3], v: [1, 2]}}`"
                )
            })?;
            Ok(columns(&stacked, machine)?.with_form(Form::Object))
        }
        _ => machine.term(leaf).map(Tree::Leaf),
    })
}

fn from_slices(call: &mut Call) -> Result<Value> {
    let given = call.value("tensors");
    if given.holds_host_source() {
        let stage = call.host_slices(&given).map_err(|error| call.blame("tensors", error))?;
        return call.stage(stage);
    }
    let tensors = columns(&given, call).map_err(|error| call.blame("tensors", error))?;
    let specs = tensors.map(Term::spec);
    let mut rows = None;
    for spec in specs.leaves() {
        let Ok(dims) = spec.shape.dims() else { continue };
        ensure!(!dims.is_empty(), "cannot slice the scalar {spec}"; "for a dataset of one element, use `from_tensors`");
        if let Some(own) = dims[0] {
            ensure!(*rows.get_or_insert(own) == own, "cannot slice {specs} in step"; "give every tensor the same first size");
        }
    }
    ensure!(!specs.leaves().is_empty(), "there is no tensor to slice in {specs}"; "pass a tensor, or a tuple or record of them");
    if let (Ok(tensors), Some(rows)) = (tensors.try_map(|term| term.require_known().cloned()), rows) {
        let spec = specs.map(|spec| ItemSpec::Tensor(spec.row()));
        return call.stage(Stage { spec, ..source::slices(&tensors, rows) });
    }
    let size = rows.map_or(Size::Unknown, |rows| Size::Exactly(rows as u64));
    let slices = call.dataset(Stage::unknown(specs.map(|spec| ItemSpec::Tensor(spec.row())), size));
    call.note_slices(&slices, tensors);
    Ok(slices.into())
}

fn from_range(call: &mut Call) -> Result<Value> {
    let dtype: DType = call.arg("output_type")?;
    ensure!(dtype.is_number(), "a range can't be of {dtype}"; "use an integer or float dtype");
    let bounds = (call.arg_if_known::<i64>("start")?, call.arg_if_known("stop")?, call.arg_if_known::<i64>("step")?);
    let (Some(first), Some(second), Some(step)) = bounds else {
        return call.stage(Stage::unknown(ElementSpec::from(TensorSpec::scalar(dtype)), Size::Unknown));
    };
    ensure!(step != 0, "the step of a range can't be 0"; "use a positive or a negative step");
    let (start, stop): (i64, i64) = Option::map_or(second, (0, first), |stop| (first, stop));
    let distance = if (stop > start) == (step > 0) { stop.abs_diff(start) } else { 0 };
    let count = distance.div_ceil(step.unsigned_abs());
    if count > 0 {
        Dense::vector(vec![start, start.wrapping_add(step.wrapping_mul(count as i64 - 1))]).settled(dtype)?;
    }
    call.stage(source::range(start, step, Some(count), dtype))
}
