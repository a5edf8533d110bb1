//! A key of a stated spec that no record has would be read as missing in every one, so it is refused.

use std::collections::BTreeSet;

use jiter::{Jiter, JiterError, Peek};

use super::infer::Visitor;
use super::schema::{Node, Schema};
use crate::error::Result;
use crate::formats::absent::{MOST_OTHERS, unless_explained};
use crate::formats::encoding::Encoding;
use crate::formats::sampling::{sample, search};
use crate::limits::MAX_DEPTH;
use crate::storage::paths::FilePath;
use crate::tensor::key;

/// Gives, for each node, how many lists were found directly around its objects. A spec doesn't say that.
pub fn check(files: &[FilePath], schema: &Schema, encoding: Encoding, is_part: bool) -> Result<Vec<usize>> {
    let has_default: Vec<_> = schema.leaves.leaves().iter().map(|leaf| leaf.default.is_some()).collect();
    let mut keys = Keys { found: vec![None; schema.nodes], unseen: schema.nodes, lists: vec![0; schema.nodes] };
    keys.excuse(&schema.root, &has_default);
    // A pipe's writer may be slow, or waiting for us.
    let has_pipe = files.iter().any(FilePath::is_pipe);
    let mut visitor = Visitor::new(encoding, |text, _| {
        // The record has been validated.
        _ = keys.visit(&mut Jiter::new(text).with_allow_inf_nan(), &schema.root, 0, 0);
        Ok(keys.unseen == 0 || has_pipe)
    });
    if is_part { sample(files, &mut visitor) } else { search(files, &mut visitor) }?;
    keys.refuse_unseen(&schema.root, "", is_part || has_pipe).map(|()| keys.lists)
}

struct Keys {
    /// For each node whose key has been seen: the keys of its objects that are not in the spec, if any was an object.
    found: Vec<Option<Option<BTreeSet<String>>>>,
    unseen: usize,
    lists: Vec<usize>,
}

impl Keys {
    /// Counts as seen the keys that have defaults for all their leaves.
    fn excuse(&mut self, node: &Node, has_default: &[bool]) {
        if !has_default[node.leaves.clone()].contains(&false) {
            self.found[node.id] = Some(None);
            self.unseen -= 1;
        }
        node.fields.iter().flat_map(|fields| &fields.nodes).for_each(|child| self.excuse(child, has_default));
    }

    /// The value is directly inside so many `lists`.
    fn visit(&mut self, json: &mut Jiter, node: &Node, depth: usize, lists: usize) -> Result<(), JiterError> {
        self.unseen -= usize::from(self.found[node.id].is_none());
        self.found[node.id].get_or_insert(None);
        let peek = json.peek()?;
        let Some(fields) = node.fields.as_ref().filter(|_| depth < MAX_DEPTH) else { return json.known_skip(peek) };
        match peek {
            Peek::Array => {
                self.lists[node.id] = self.lists[node.id].max(lists + 1);
                let mut next = json.known_array()?;
                while next.is_some() {
                    self.visit(json, node, depth + 1, lists + 1)?;
                    next = json.array_step()?;
                }
            }
            Peek::Object => {
                let mut next = json.known_object()?;
                while let Some(name) = next {
                    let others = self.found[node.id].get_or_insert(None).get_or_insert_default();
                    if let Some(position) = fields.position(name, 0) {
                        self.visit(json, &fields.nodes[position], depth + 1, 0)?;
                    } else {
                        if others.len() < MOST_OTHERS && !others.contains(name) {
                            others.insert(name.into());
                        }
                        json.next_skip()?;
                    }
                    next = json.next_key()?;
                }
            }
            _ => json.known_skip(peek)?,
        }
        Ok(())
    }

    /// `path` leads to `node`, and ends in a dot unless it is empty.
    fn refuse_unseen(&self, node: &Node, path: &str, is_part: bool) -> Result<()> {
        let (Some(fields), Some(Some(others))) = (&node.fields, &self.found[node.id]) else { return Ok(()) };
        for (name, child) in fields.names.iter().zip(&fields.nodes) {
            let path = format!("{path}{}", key(name));
            if self.found[child.id].is_some() {
                self.refuse_unseen(child, &format!("{path}."), is_part)?;
            } else {
                unless_explained("key", &path, name, others, is_part)?;
            }
        }
        Ok(())
    }
}
