//! `group_by` and `histories`: each key with its elements as one batch, in order of first appearance.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use super::collate;
use super::keyed::{keyed, split_keys};
use super::sort::by_key_and_time;
use crate::engine::{Reader, Step, Stream};
use crate::error::Result;
use crate::limits::check_gathered_bytes;
use crate::plan::{Callback, Chunk, Collate, Dataset, Element, Node, Raggedly, Stacking, Stage};
use crate::tensor::Tree;

/// About what a group takes beside its elements, and each chunk that it has some of.
const GROUP_BYTES: usize = 400;
const PART_BYTES: usize = 200;

/// If `adjacent`, a group ends where the key changes. Otherwise the whole input is read first.
pub fn group_by(input: &Dataset, key: &Callback, adjacent: bool) -> Result<Stage> {
    let spec = Tree::Tuple(vec![
        key.spec.map_tensors("group_by", |spec| Ok(spec.clone()))?,
        Stacking.spec(&input.spec, None)?,
    ]);
    Ok(Stage::new(Node::GroupBy { adjacent, collate: Arc::new(Stacking) }, &[&keyed(input, key)], spec))
}

/// In order of key, and each batch in order of time.
pub fn histories(input: &Dataset, key: &Callback, time: &Callback) -> Result<Stage> {
    let collate = Raggedly(input.spec.clone());
    let spec = Tree::Tuple(vec![key.spec.clone(), collate.spec(&input.spec, None)?]);
    let sorted = by_key_and_time(input, key, time)?;
    Ok(Stage::new(Node::GroupBy { adjacent: true, collate: Arc::new(collate) }, &[&sorted], spec))
}

pub fn open(input: Reader, adjacent: bool, collate: &Arc<dyn Collate>) -> Box<dyn Stream> {
    GroupBy {
        input,
        adjacent,
        collate: collate.clone(),
        groups: VecDeque::new(),
        latest: HashMap::new(),
        bytes: 0,
        is_read: false,
        ready: VecDeque::new(),
    }
    .boxed()
}

struct Group {
    key: Element,
    parts: Vec<Chunk>,
    /// Its rows in the chunk being dealt.
    picks: Vec<usize>,
}

struct GroupBy {
    input: Reader,
    adjacent: bool,
    collate: Arc<dyn Collate>,
    groups: VecDeque<Group>,
    /// For each key that can take more elements, how many groups came before its own.
    latest: HashMap<Box<[u8]>, usize>,
    bytes: usize,
    is_read: bool,
    ready: VecDeque<Result<Chunk>>,
}

impl GroupBy {
    fn deal(&mut self, pairs: &Chunk) -> Result<()> {
        let ((elements, keys), mut touched) = (split_keys(pairs), Vec::new());
        // The only group that can go on from the last chunk is the one that is left.
        if self.adjacent {
            self.latest.values_mut().for_each(|position| *position = 0);
        }
        for (row, content) in keys.contents("group_by")?.strings().iter().enumerate() {
            let position = self.latest.get(content).copied().unwrap_or_else(|| {
                if self.adjacent {
                    self.bytes = 0;
                    self.latest.clear();
                }
                self.bytes += GROUP_BYTES + 2 * content.len();
                self.latest.insert(content.into(), self.groups.len());
                self.groups.push_back(Group { key: keys.element(row), parts: vec![], picks: vec![] });
                self.groups.len() - 1
            });
            touched.extend(self.groups[position].picks.is_empty().then_some(position));
            self.groups[position].picks.push(row);
            self.bytes += elements.row_bytes() + keys.row_bytes() + size_of::<usize>();
        }
        self.bytes += if self.adjacent { 0 } else { touched.len() * PART_BYTES };
        for position in touched {
            let Group { parts, picks, .. } = &mut self.groups[position];
            parts.reserve_exact(usize::from(parts.is_empty()));
            parts.push(elements.pick(std::mem::take(picks)));
        }
        check_gathered_bytes("what `group_by` holds", self.bytes as f64)
    }

    fn complete(&self) -> usize {
        if self.is_read {
            self.groups.len()
        } else if self.adjacent {
            self.groups.len().saturating_sub(1)
        } else {
            0
        }
    }
}

fn pair(group: Group, way: &dyn Collate) -> Result<Element> {
    let rows = collate(way, &group.parts, group.parts.iter().map(Chunk::len).sum(), 0).remove(0)?;
    Ok(Tree::Tuple(vec![group.key, rows.element(0)]))
}

impl Stream for GroupBy {
    fn next(&mut self, demand: u64) -> Result<Step> {
        match (self.ready.pop_front(), self.complete()) {
            (Some(piece), _) => return piece.map(Step::Rows),
            (None, 0) if self.is_read => return Ok(Step::End),
            (None, 0) => {
                match self.input.next(if self.adjacent { demand.max(self.input.position()) } else { u64::MAX })? {
                    Step::Rows(pairs) => self.deal(&pairs)?,
                    step => self.is_read = matches!(step, Step::End),
                }
            }
            (None, complete) => {
                self.ready =
                    Chunk::pack(self.groups.drain(..complete.min(256)).map(|group| pair(group, &*self.collate))).into()
            }
        }
        Ok(Step::Again)
    }
}
