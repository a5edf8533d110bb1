//! Finds the fields that nothing reads, and has sources and functions leave them out.
//!
//! An element keeps its structure, with [`Column::unread`] in those places, so that no spec or graph need change.

use rustc_hash::FxHashMap;

use super::{dead_code, with_inputs};
use crate::formats::source::Fields;
use crate::limits::with_stack;
use crate::plan::graph::Input;
use crate::plan::{Callback, Dataset, Files, Node};
use crate::tensor::Column;

/// For each leaf of an element, whether it is read.
type Needs = Vec<bool>;

pub fn rewrite(plan: &Dataset) -> Dataset {
    Pruner::default().pruned(plan, all_of(plan))
}

fn all_of(stage: &Dataset) -> Needs {
    vec![true; stage.spec.leaves().len()]
}

fn either(a: &[bool], b: &[bool]) -> Needs {
    a.iter().zip(b).map(|(a, b)| a | b).collect()
}

#[derive(Default)]
struct Pruner(FxHashMap<(usize, Needs), Dataset>);

impl Pruner {
    fn pruned(&mut self, stage: &Dataset, needs: Needs) -> Dataset {
        if let Some(known) = self.0.get(&(stage.id(), needs.clone())) {
            return known.clone();
        }
        let (node, of_inputs) = narrowed(stage, &needs);
        let inputs = stage.inputs.iter().zip(of_inputs).map(|(input, needs)| with_stack(|| self.pruned(input, needs)));
        let result = match (node, inputs.collect()) {
            (Some(node), inputs) => stage.made_by(node, inputs),
            (None, inputs) => with_inputs(stage, inputs),
        };
        self.0.insert((stage.id(), needs), result.clone());
        result
    }
}

/// The node that gives what `needs` asks of `stage`, if that is another, and what it needs of each input.
fn narrowed(stage: &Dataset, needs: &[bool]) -> (Option<Node>, Vec<Needs>) {
    let everything = || stage.inputs.iter().map(all_of).collect();
    let reads = |function: &Callback| match function.function.equivalent_graph() {
        Some(graph) => graph.reads(stage.inputs[0].spec.leaves().len()),
        None => all_of(&stage.inputs[0]),
    };
    let of_inputs = match &stage.node {
        Node::Files(files) if needs.contains(&false) && files.source.can_skip_fields() => {
            return (Some(Node::Files(Files { fields: Fields::only(needs), ..files.clone() })), vec![]);
        }
        Node::Numbered(records)
            if needs.contains(&false)
                && let Some(fewer) = records.only(&Fields::only(needs)) =>
        {
            return (Some(Node::Numbered(fewer)), vec![]);
        }
        Node::Map(function)
            if needs.contains(&false)
                && let Some(graph) = function.function.fixed_graph() =>
        {
            let unread = || Input::Constant(Column::unread(1).row(0));
            let results = graph.body().results().iter().zip(needs);
            let results = results.map(|(result, &is_read)| if is_read { result.clone() } else { unread() });
            let function = function.with_graph(dead_code::with_results(&graph, results.collect()));
            let of_input = reads(&function);
            return (Some(Node::Map(function)), vec![of_input]);
        }
        Node::Map(function) => vec![reads(function)],
        Node::Filter(function) | Node::Keyed(function) => vec![either(needs, &reads(function))],
        // These have their input's element, and then its key.
        Node::TakeWhile(_)
        | Node::Partition { is_keyed: true, .. }
        | Node::Period(_)
        | Node::Sort { time: None, .. } => {
            let mut of_input = all_of(&stage.inputs[0]);
            of_input[..needs.len()].copy_from_slice(needs);
            vec![of_input]
        }
        Node::Enumerate(_) => vec![needs[1..].into()],
        Node::Deal { .. } => vec![needs[..stage.inputs[0].spec.leaves().len()].into()],
        Node::Zip(_) => {
            let mut rest = needs;
            let leaves = stage.inputs.iter().map(|input| input.spec.leaves().len());
            leaves.map(|count| rest.split_off(..count).unwrap_or_default().into()).collect()
        }
        Node::Shuffle(_) | Node::Repeat(_) | Node::Take(_) | Node::Skip(_) | Node::Shard { .. } => vec![needs.into()],
        Node::AtEpoch(_) | Node::Identity | Node::Frame(_) | Node::NotEmpty(_) | Node::Runs { .. } => {
            vec![needs.into()]
        }
        Node::Share { .. } | Node::Parts(_) | Node::EvenOut(_) => vec![needs.into()],
        Node::Batch { collate, .. } if collate.is_blind() => vec![needs.into()],
        // They look at whole elements, keep them for other consumers, or join them with another input's.
        Node::Batch { .. } | Node::Bucket { .. } | Node::Unbatch { .. } | Node::Window(_) | Node::Pack(_) => {
            everything()
        }
        Node::Merged(_)
        | Node::Scan { .. }
        | Node::Interleave { .. }
        | Node::Partition { .. }
        | Node::Unique { .. } => everything(),
        Node::Resample { .. } | Node::IgnoreErrors { .. } | Node::Cache(_) | Node::CacheInFile(_) => everything(),
        Node::GroupBy { .. } | Node::WindowsByKey(_) | Node::Concatenate | Node::Choose { .. } => everything(),
        Node::Sample { .. } | Node::Mix(_) | Node::BudgetBatch { .. } | Node::Conform => everything(),
        Node::Sort { .. } | Node::Join(_) => everything(),
        Node::Table(_) | Node::SparseSlices { .. } | Node::Range { .. } => vec![],
        Node::Files(_) | Node::Numbered(_) | Node::Generator(_) | Node::Unknown => vec![],
    };
    (None, of_inputs)
}
