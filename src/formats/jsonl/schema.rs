//! Which keys are read, and as what. A list may stand above or below an object: each gives its leaves an axis.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::seen::Seen;
use crate::error::{Result, bail, ensure};
use crate::formats::nesting::list_spec;
use crate::formats::settings::{converted_default, paired};
use crate::tensor::missing::{Level, inside};
use crate::tensor::{DType, Dense, Dim, Kind, Names, TensorSpec, Tree};

/// The values that a leaf takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Content {
    Bools,
    Numbers,
    Strings,
    /// Any value, as its JSON text.
    Json,
    /// Whatever its dtype can keep, as when the script states it. Floats are rounded, and a string takes any value.
    Any,
}

#[derive(Clone)]
pub struct Leaf {
    pub dtype: DType,
    /// The dtype that it takes for a default that is a float, if values are missing.
    pub float_dtype: DType,
    pub has_missing_values: bool,
    pub has_missing_lists: bool,
    /// Whether the script stated it, and it was not inferred.
    pub is_stated: bool,
    pub dims: Vec<Dim>,
    pub content: Content,
    /// A scalar of the dtype.
    pub default: Option<Dense>,
}

impl Leaf {
    pub fn spec(&self) -> TensorSpec {
        let is_optional = self.has_missing_values && self.default.is_none();
        let spec = list_spec(self.dtype, &self.dims).optional_if(is_optional, self.has_missing_lists);
        if self.is_stated { spec } else { spec.inferred() }
    }

    /// Whether what belongs inside `axis` lists may be missing. A stated integer must say so, since a host gets it as a
    /// float.
    pub fn may_lack(&self, axis: usize) -> bool {
        let is_whole = self.dtype.is_integer() || self.dtype == DType::Bool;
        match self.dims.get(axis) {
            Some(size) => size.is_none_or(|size| size == 0),
            None => !(self.is_stated && is_whole) || self.has_missing_values || self.default.is_some(),
        }
    }

    fn stated(spec: &TensorSpec) -> Result<Leaf> {
        ensure!(spec.kind != Kind::Sparse, "JSON has no {spec}"; "read the indices and values as lists");
        let Ok(dims) = spec.shape.dims() else {
            bail!("{spec} has no rank"; "write a size or `?` for each level of lists")
        };
        Ok(Leaf {
            dtype: spec.dtype,
            float_dtype: spec.dtype,
            has_missing_values: spec.traits.is_optional(),
            has_missing_lists: spec.traits.optional_lists,
            is_stated: true,
            dims: dims.to_vec(),
            content: if spec.dtype == DType::Json { Content::Json } else { Content::Any },
            default: None,
        })
    }
}

fn with_defaults(leaves: &Tree<Leaf>, defaults: &Tree<Dense>) -> Result<Tree<Leaf>> {
    let mut paths = leaves.paths().into_iter();
    paired(leaves, defaults, "defaults")?.try_map(|&(leaf, default)| {
        let path = paths.next().unwrap_or_default();
        let Some(default) = default else { return Ok(leaf.clone()) };
        let dtype = if default.dtype().is_float() && leaf.has_missing_values { leaf.float_dtype } else { leaf.dtype };
        let default = Some(converted_default(path.trim_start_matches('.'), default, dtype)?);
        Ok(Leaf { dtype, default, ..leaf.clone() })
    })
}

pub(super) struct Node {
    /// Distinct for each node, and below [`Schema::nodes`].
    pub id: usize,
    /// The positions of the leaves at or under this node.
    pub leaves: Range<usize>,
    /// How many lists are around its objects.
    pub axis: usize,
    /// None for a leaf.
    pub fields: Option<Fields>,
}

impl Node {
    /// Tells `visit` the level of each leaf under this node, if the node is missing at `level` inside `axis` lists.
    pub fn visit_missing<E>(
        &self,
        axis: usize,
        level: Level,
        visit: &mut impl FnMut(usize, Level) -> Result<(), E>,
    ) -> Result<(), E> {
        match &self.fields {
            Some(fields) if self.axis <= axis => {
                fields.nodes.iter().try_for_each(|field| field.visit_missing(axis, inside(level), visit))
            }
            _ => self.leaves.clone().try_for_each(|leaf| visit(leaf, level)),
        }
    }
}

pub(super) struct Fields {
    pub names: Names,
    pub nodes: Vec<Node>,
    /// The positions of those that a record must have.
    pub required: Vec<usize>,
    positions: FxHashMap<Arc<str>, usize>,
}

impl Fields {
    /// Keys mostly come in one order, so `likely` is tried first.
    #[inline]
    pub fn position(&self, key: &str, likely: usize) -> Option<usize> {
        if self.names.get(likely).is_some_and(|name| **name == *key) {
            Some(likely)
        } else {
            self.positions.get(key).copied()
        }
    }
}

pub struct Schema {
    pub(super) leaves: Tree<Leaf>,
    pub(super) root: Node,
    pub(super) nodes: usize,
    /// What it was inferred from, if it was. A key that it lacks is then an error, rather than left out.
    pub(super) seen: Option<Seen>,
}

impl Schema {
    pub fn stated(spec: &Tree<TensorSpec>, defaults: &Tree<Dense>) -> Result<Schema> {
        ensure!(
            spec.is_all_records(),
            "JSON objects are read as records, not as {spec}";
            "name the keys, as in `{{id: int64[], tags: string[?]}}`"
        );
        Schema::of_value(spec, defaults)
    }

    /// Like [`Schema::stated`], but the spec may be that of one tensor.
    pub(super) fn of_value(spec: &Tree<TensorSpec>, defaults: &Tree<Dense>) -> Result<Schema> {
        Ok(Schema::new(with_defaults(&spec.try_map_named(Leaf::stated)?, defaults)?, None))
    }

    pub(super) fn inferred(seen: Seen, defaults: &Tree<Dense>) -> Result<Schema> {
        Ok(Schema::new(with_defaults(&seen.leaves()?, defaults)?, Some(seen)))
    }

    fn new(leaves: Tree<Leaf>, seen: Option<Seen>) -> Schema {
        let mut nodes = 0;
        let root = number(&leaves, &mut nodes, &mut 0, 0);
        Schema { leaves, root, nodes, seen }
    }

    pub fn spec(&self) -> Tree<TensorSpec> {
        self.leaves.map(Leaf::spec)
    }

    /// The same schema, given how many `lists` are directly around the objects of each node.
    pub(super) fn with_lists(self, lists: &[usize]) -> Schema {
        fn formed(tree: &Tree<Leaf>, node: &Node, lists: &[usize], outer: usize) -> Tree<Leaf> {
            let Some(fields) = &node.fields else { return tree.clone() };
            let axis = outer + lists[node.id];
            let children =
                tree.children().iter().zip(&fields.nodes).map(|(child, node)| formed(child, node, lists, axis));
            let record = tree.with_children(children.collect());
            if axis > outer { record.listed(|leaf| leaf.dims.len().saturating_sub(axis)) } else { record }
        }
        Schema::new(formed(&self.leaves, &self.root, lists, 0), self.seen)
    }
}

fn number(tree: &Tree<Leaf>, nodes: &mut usize, leaves: &mut usize, axis: usize) -> Node {
    let (id, first) = (*nodes, *leaves);
    *nodes += 1;
    let Tree::Record(names, children) = tree else {
        *leaves += 1;
        return Node { id, leaves: first..*leaves, axis, fields: None };
    };
    let axis = axis + tree.first_leaf().map_or(0, |first| names.form.lists(first.dims.len().saturating_sub(axis)));
    let nodes = children.iter().map(|child| number(child, nodes, leaves, axis)).collect();
    let is_required = |&position: &usize| !children[position].leaves().into_iter().all(|leaf| leaf.may_lack(0));
    let required = (0..children.len()).filter(is_required).collect();
    let fields = Fields { names: names.clone(), nodes, required, positions: names.iter().cloned().zip(0..).collect() };
    Node { id, leaves: first..*leaves, axis, fields: Some(fields) }
}

/// What is inferred from no records.
impl Default for Schema {
    fn default() -> Schema {
        Schema::new(Tree::Record(Names::default(), Vec::new()), Some(Seen::default()))
    }
}
