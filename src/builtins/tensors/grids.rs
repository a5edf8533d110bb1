//! Rearrangements that are made of positions: grids, and rows reversed up to their lengths.

use crate::error::{Result, ensure, fault};
use crate::interp::{Builtin, Call, Term, Value};
use crate::tensor::ops::defined::defined;
use crate::tensor::ops::shape::Measure;
use crate::tensor::{DType, Dense, Operand, resolve_axis};

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: r#"meshgrid(..vectors, indexing="xy")"#,
        doc: r#"A list with the coordinates of a grid along each vector. With "xy" the first two axes are swapped, and with "ij" not."#,
        example: "let (x, y) = meshgrid(range(3), range(2))",
        run: meshgrid,
    },
    Builtin {
        signature: "reverse_sequence(input, seq_lengths, seq_axis=1, batch_axis=0)",
        doc: "Reverses the first `seq_lengths[i]` steps of each sequence `i`, and leaves its padding in place.",
        example: "reverse_sequence([[1, 2, 0], [3, 4, 5]], [2, 3])",
        run: reverse_sequence,
    },
];

fn meshgrid(call: &mut Call) -> Result<Value> {
    let swaps = call.choice("indexing", &[("xy", true), ("ij", false)])?;
    let vectors = call.list("vectors")?;
    let axis_of = |vector: usize| if swaps && vectors.len() > 1 && vector < 2 { 1 - vector } else { vector };
    let sizes = (0..vectors.len()).map(|axis| call.measure(Measure::Size, &vectors[axis_of(axis)]));
    let shape = Value::list(sizes.collect::<Result<Vec<_>>>()?)?;
    let grid = |(position, vector): (usize, &Term)| {
        let along = (0..vectors.len()).map(|axis| Value::Int(if axis == axis_of(position) { -1 } else { 1 }));
        let line = call.builtin("reshape", [vector.clone().into(), Value::list(along)?])?;
        call.builtin("broadcast_to", [line, shape.clone()])
    };
    Value::list(vectors.iter().enumerate().map(grid).collect::<Result<Vec<_>>>()?)
}

fn reverse_sequence(call: &mut Call) -> Result<Value> {
    let input: Term = call.arg("input")?;
    let rank = input.spec().shape.dims()?.len();
    let steps = resolve_axis(call.arg("seq_axis")?, rank)?;
    let sequences = resolve_axis(call.arg("batch_axis")?, rank)?;
    ensure!(steps != sequences, "`seq_axis` and `batch_axis` are both {steps}"; "give each its own axis");
    let rule = move |inputs: &[Operand]| {
        inputs[1].require("seq_lengths", "integers", DType::is_integer)?;
        let lengths = inputs[1].require_rank("seq_lengths", 1..=1, "a vector")?[0];
        if let Some((lengths, rows)) = lengths.zip(inputs[0].dense_dims()?[sequences]) {
            ensure!(lengths == rows, "there are {lengths} lengths for {rows} sequences"; "give one for each");
        }
        Ok([inputs[0].spec.clone()])
    };
    let kernel = move |inputs: &[&Dense]| {
        let shape = inputs[0].shape();
        let lengths = inputs[1].ints();
        if let Some(length) = lengths.iter().find(|&&length| !(0..=shape[steps] as i64).contains(&length)) {
            return Err(
                fault!("a sequence of {} steps can't have the length {length}", shape[steps]; "check `seq_lengths`"),
            );
        }
        let [step_size, sequence_size] = [steps, sequences].map(|axis| shape[axis + 1..].iter().product::<usize>());
        let source = |position: usize| {
            let step = position / step_size % shape[steps];
            let length = lengths[position / sequence_size % shape[sequences]] as usize;
            if step < length { position - step * step_size + (length - 1 - step) * step_size } else { position }
        };
        let sources: Vec<_> = (0..inputs[0].size()).map(source).collect();
        Ok([inputs[0].clone().reshaped(&[sources.len()]).take(&sources).reshaped(shape)])
    };
    call.run_one(defined(rule, kernel), &["input", "seq_lengths"])
}
