//! A plan in words: for `tfp explain`, for the tests of rules, and to tell whether a saved cursor is of this plan.

use super::{Callback, Dataset, Node};
use crate::limits::with_stack;
use crate::wording::{commas, plural};

/// A plan that uses its datasets many times over is cut short here.
const MOST_BYTES: usize = 16 << 10;

impl Dataset {
    /// Like a script, but with the number of operations for each function that has a graph.
    pub fn describe(&self) -> String {
        let mut text = String::new();
        self.write_to(&mut text);
        text
    }

    fn write_to(&self, text: &mut String) {
        match &self.inputs[..] {
            _ if text.len() > MOST_BYTES => text.push_str("..."),
            [] => text.push_str(&self.words()),
            [input] => {
                with_stack(|| input.write_to(text));
                text.push_str(" |> ");
                text.push_str(&self.words());
            }
            inputs => {
                text.push_str(&self.words());
                for (position, input) in inputs.iter().enumerate() {
                    text.push_str(if position == 0 { "(" } else { ", " });
                    with_stack(|| input.write_to(text));
                }
                text.push(')');
            }
        }
    }

    fn words(&self) -> String {
        let named = |fallback: &str| if self.name.is_empty() { fallback } else { self.name }.to_owned();
        match &self.node {
            Node::Files(files) => match files.fields.chosen(self.spec.paths()) {
                Some(paths) => {
                    format!("{}({})", named("files"), commas(paths.iter().map(|path| path.trim_start_matches('.'))))
                }
                None => named("files"),
            },
            Node::Map(function) => call("map", function),
            Node::Filter(function) => call("filter", function),
            Node::Keyed(function) => call("key", function),
            Node::Scan { function, .. } => call("scan", function),
            Node::Merged(transforms) => {
                let calls =
                    transforms.iter().map(|own| call(if own.is_filter { "filter" } else { "map" }, &own.function));
                format!("[{}]", commas(calls))
            }
            Node::Shard { .. } => "shard".into(),
            Node::Frame(_) => "frame".into(),
            Node::Unbatch { .. } => "unbatch".into(),
            Node::NotEmpty(_) => "not_empty".into(),
            Node::Share { .. } => "share".into(),
            Node::Parts(_) => "parts".into(),
            Node::EvenOut(_) => "even_out".into(),
            Node::Deal { .. } | Node::Runs { .. } => "deal".into(),
            _ => named("stage"),
        }
    }
}

fn call(stage: &str, function: &Callback) -> String {
    match function.function.fixed_graph() {
        Some(graph) => format!("{stage}({})", plural(graph.operation_count(), "op")),
        None => stage.into(),
    }
}
