//! Which bindings are visible, and where each running function finds them.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::error::Site;
use crate::limits::MAX_DEPTH;
use crate::syntax::ast::{Name, Place, Slot};

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Value,
    Variable,
    /// Surely a function, so a call looks no further.
    Function,
}

/// The top-level scope, which a REPL keeps between entries.
#[derive(Clone, Default)]
pub struct Globals {
    /// Shadowed ones too, since a call may reach past a binding.
    declared: Vec<(Name, Binding)>,
    slots: usize,
}

impl Globals {
    /// The size of the script's frame.
    pub fn slots(&self) -> usize {
        self.slots
    }

    /// The slot of `name`, which is declared if need be.
    pub fn slot_for(&mut self, name: &str) -> Slot {
        let mut scope = Scope::new(self);
        let known = scope.innermost(name).filter(|binding| binding.role == Role::Value).map(|binding| binding.slot);
        let slot =
            known.unwrap_or_else(|| scope.declare(&Name { text: name.into(), site: Site::default() }, Role::Value));
        *self = scope.into_globals();
        slot
    }

    /// The visible names, in order of declaration.
    pub fn bindings(&self) -> impl Iterator<Item = (&Arc<str>, Slot)> {
        let all = self.declared.iter().map(|(name, binding)| (&name.text, binding.slot));
        let latest: FxHashMap<_, _> = all.clone().collect();
        all.filter(move |(name, slot)| latest[name] == *slot)
    }
}

#[derive(Clone, Copy)]
pub struct Binding {
    pub role: Role,
    pub site: Site,
    pub slot: Slot,
    /// Which frame holds it; the script's is 0.
    frame: usize,
    /// Among the bindings of its name up to this one, the position of the last that is surely a function.
    last_function: Option<usize>,
}

#[derive(Default)]
pub struct Frame {
    pub slots: usize,
    pub captures: Vec<Place>,
    /// From a binding's frame and slot to its position in `captures`.
    captured: FxHashMap<(usize, Slot), usize>,
}

pub struct Scope {
    /// Innermost last.
    visible: FxHashMap<Arc<str>, Vec<Binding>>,
    /// The visible bindings in order of declaration.
    declared: Vec<(Name, Binding)>,
    frames: Vec<Frame>,
}

impl Scope {
    pub fn new(globals: &Globals) -> Scope {
        let mut visible: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for (name, binding) in &globals.declared {
            visible.entry(name.text.clone()).or_default().push(*binding);
        }
        let script = Frame { slots: globals.slots, ..Frame::default() };
        Scope { visible, declared: globals.declared.clone(), frames: vec![script] }
    }

    pub fn into_globals(self) -> Globals {
        Globals { slots: self.next_slot(), declared: self.declared }
    }

    pub fn next_slot(&self) -> Slot {
        self.frames[self.frames.len() - 1].slots
    }

    pub fn declare(&mut self, name: &Name, role: Role) -> Slot {
        let (frame, slot) = (self.frames.len() - 1, self.next_slot());
        self.frames[frame].slots += 1;
        let namesakes = self.visible.entry(name.text.clone()).or_default();
        let last_function = match role {
            Role::Function => Some(namesakes.len()),
            _ => namesakes.last().and_then(|shadowed| shadowed.last_function),
        };
        let binding = Binding { role, site: name.site, slot, frame, last_function };
        namesakes.push(binding);
        self.declared.push((name.clone(), binding));
        slot
    }

    /// A point that [`Scope::forget_since`] can return to.
    pub fn mark(&self) -> usize {
        self.declared.len()
    }

    pub fn forget_since(&mut self, mark: usize) {
        for (name, _) in self.declared.drain(mark..) {
            self.visible.entry(name.text).or_default().pop();
        }
    }

    pub fn enter_function(&mut self) {
        self.frames.push(Frame::default());
    }

    pub fn leave_function(&mut self) -> Frame {
        self.frames.pop().expect("a function was entered")
    }

    pub fn names(&self) -> FxHashSet<&str> {
        self.declared.iter().map(|(name, _)| &*name.text).collect()
    }

    pub fn innermost(&self, name: &str) -> Option<Binding> {
        self.visible.get(name)?.last().copied()
    }

    pub fn is_local(&self, binding: Binding) -> bool {
        binding.frame == self.frames.len() - 1
    }

    /// What a call of `name` might mean, innermost first. To keep resolution linear, it looks through at most
    /// [`MAX_DEPTH`] doubtful bindings before it goes on to the one that is surely a function.
    pub fn callees(&self, name: &str) -> SmallVec<[Binding; 2]> {
        let namesakes = self.visible.get(name).map_or(&[][..], Vec::as_slice);
        let sure = namesakes.last().and_then(|binding| binding.last_function);
        let doubtful = namesakes[sure.map_or(0, |position| position + 1)..].iter().rev().take(MAX_DEPTH);
        doubtful.copied().chain(sure.map(|position| namesakes[position])).collect()
    }

    /// Where the innermost function finds `binding`, which every function on the way must capture.
    pub fn reach(&mut self, binding: Binding) -> Place {
        self.frames[binding.frame + 1..].iter_mut().fold(Place::Local(binding.slot), |outer, frame| {
            Place::Captured(*frame.captured.entry((binding.frame, binding.slot)).or_insert_with(|| {
                frame.captures.push(outer);
                frame.captures.len() - 1
            }))
        })
    }
}
