//! The windows of `group_by_window`, as `(key, dataset)` pairs for its function to be flat-mapped over.

use std::collections::VecDeque;

use super::groups::{Group, Groups};
use super::keyed::{check_integer, integers, keyed, split_keys};
use super::window::in_memory;
use crate::engine::{Context, Reader, Step, Stream};
use crate::error::{Result, bail};
use crate::plan::{Callback, Chunk, Dataset, Element, ElementSpec, Item, ItemSpec, Node, Scope, Stage, WindowSize};
use crate::tensor::{DType, Dense, TensorSpec, Tree};

impl WindowSize {
    fn of(&self, key: i64, scope: Scope) -> Result<usize> {
        let function = match self {
            WindowSize::Fixed(size) => return Ok(*size),
            WindowSize::ByKey(function) => &function.function,
        };
        let size = Chunk::from_elements(&[function.call(Dense::scalar(key).into(), scope)?])?;
        match integers(&size, "a window's size")?.values::<i64>()[0] {
            size @ 1.. => Ok(size as usize),
            size => bail!("the window of key {key} has size {size}"; "give every key a size of at least 1"),
        }
    }
}

pub fn windows_by_key(input: &Dataset, key: &Callback, size: WindowSize) -> Result<Stage> {
    check_integer(key)?;
    if let WindowSize::ByKey(function) = &size {
        check_integer(function)?;
    }
    let window = Tree::Leaf(ItemSpec::Dataset(Box::new(input.spec.clone())));
    let spec = Tree::Tuple(vec![TensorSpec::scalar(DType::Int64).into(), window]);
    Ok(Stage::new(Node::WindowsByKey(size), &[&keyed(input, key)], spec))
}

pub fn open(keyed: &Dataset, size: &WindowSize, context: &Context) -> Result<Box<dyn Stream>> {
    let (Node::Keyed(key), [source]) = (&keyed.node, &keyed.inputs[..]) else { unreachable!("its input is keyed") };
    let stream = WindowsByKey {
        input: keyed.open(context)?,
        element: source.spec.clone(),
        size: size.clone(),
        scope: key.scope(source, context.scope()),
        groups: Groups::default(),
        ready: VecDeque::new(),
    };
    Ok(stream.boxed())
}

struct WindowsByKey {
    input: Reader,
    element: ElementSpec,
    size: WindowSize,
    scope: Scope,
    groups: Groups,
    ready: VecDeque<Result<Chunk>>,
}

impl WindowsByKey {
    fn pair(&self, group: Group) -> Result<Element> {
        let window = in_memory(Chunk::concat(&group.parts)?, self.element.clone());
        Ok(Tree::Tuple(vec![Dense::scalar(group.key).into(), Tree::Leaf(Item::Dataset(window))]))
    }
}

impl Stream for WindowsByKey {
    fn next(&mut self, demand: u64) -> Result<Step> {
        if self.ready.is_empty() {
            let first = self.input.position();
            let groups = match self.input.next(demand.max(first))? {
                Step::Rows(pairs) => {
                    let ((elements, keys), scope) = (split_keys(&pairs), Scope { position: first, ..self.scope });
                    let keys = integers(&keys, "a key")?;
                    self.groups.deal(&elements, keys.values().iter().copied(), |key, row| {
                        self.size.of(key, scope.advanced(row))
                    })
                }
                Step::End
                    if let rest = self.groups.rest()
                        && !rest.is_empty() =>
                {
                    rest
                }
                step => return Ok(step),
            };
            self.ready = Chunk::pack(groups.into_iter().map(|group| self.pair(group?))).into();
        }
        self.ready.pop_front().map_or(Ok(Step::Again), |piece| piece.map(Step::Rows))
    }
}
