//! Taking one string from a vector and testing it, with no tensor made of it.

use rustc_hash::FxHashSet;

use super::containers::{OnDense, indices};
use super::emitter::Emitter;
use super::listing::op_as;
use super::registers::{Held, plain};
use crate::plan::graph::Input;
use crate::tensor::ops::compare::Compare;
use crate::tensor::ops::member::IsIn;

/// Emits `operation`, if it is one of these.
pub fn emit(emitter: &mut Emitter, operation: &OnDense) -> Option<()> {
    let &OnDense { action, written, first, rank, inputs, output } = operation;
    if !first.dtype.is_text_or_bytes() {
        return None;
    }
    let text = inputs[0].tensor().filter(|_| !first.traits.is_optional() || output.cells().is_some())?;
    let writes = std::slice::from_ref(output);
    if let Some([index]) = indices(action, rank, inputs).as_deref() {
        let index = index.first.0;
        let to = output.tensor()?;
        emitter.call(inputs, writes, move |registers| {
            let [(Held::Tensor(texts), _), (held, _)] = registers.tensors.get_disjoint_mut([text, to]).ok()? else {
                return None;
            };
            let texts = plain(texts)?;
            let index = registers.cells[index] as i64;
            let position = usize::try_from(if index < 0 { index + texts.size() as i64 } else { index }).ok();
            held.set_text(texts.dtype(), texts.strings().get(position.filter(|&position| position < texts.size())?));
            Some(())
        });
        return Some(());
    }
    let to = output.scalar(|_| rank == 0)?.first.0;
    match (op_as::<Compare>(action), op_as::<IsIn>(action), written.get(1)?) {
        (Some(&compare), ..) => {
            let other = inputs[1].tensor()?;
            emitter.call(&[], writes, move |registers| {
                let [a, b] = [text, other].map(|text| registers.tensors[text].0.text());
                registers.cells[to] = compare.holds(a?, b?).into();
                Some(())
            });
        }
        (_, Some(_), Input::Constant(members)) => {
            let members: FxHashSet<Box<[u8]>> = plain(members)?.strings().iter().map(Box::from).collect();
            emitter.call(&[], writes, move |registers| {
                registers.cells[to] = members.contains(registers.tensors[text].0.text()?).into();
                Some(())
            });
        }
        _ => return None,
    }
    Some(())
}
