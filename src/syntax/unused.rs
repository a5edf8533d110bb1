//! Finds the names that a resolved script declares and never uses.

use rustc_hash::FxHashSet;

use super::ast::{Binder, Block, Name, Place, Slot};
use super::outline::{Event, Outline};

#[derive(Default)]
struct Frame<'a> {
    declared: Vec<Vec<&'a Binder>>,
    used: FxHashSet<Slot>,
}

impl Frame<'_> {
    fn note(&mut self, places: &[Place]) {
        self.used
            .extend(places.iter().filter_map(|place| if let Place::Local(slot) = place { Some(*slot) } else { None }));
    }

    /// A pattern has to name every item, so it counts only if none is used.
    fn unused(&self) -> impl Iterator<Item = Name> {
        let idle =
            self.declared.iter().filter(|binders| binders.iter().all(|binder| !self.used.contains(&binder.slot)));
        idle.flatten().filter(|binder| !binder.name.text.starts_with('_')).map(|binder| binder.name.clone())
    }
}

/// Top-level names are left out if the script `exports` them to others.
pub fn unused_names(script: &Block, exports: bool) -> Vec<Name> {
    let (mut frame, mut outer, mut unused) = (Frame::default(), Vec::new(), Vec::new());
    let visit = |event| match event {
        Event::Declare(binders) => frame.declared.push(binders),
        Event::Use(reference) => frame.note(&reference.places),
        Event::Enter(function) => {
            frame.note(&function.captures);
            outer.push(std::mem::take(&mut frame));
        }
        Event::Leave => unused.extend(std::mem::replace(&mut frame, outer.pop().unwrap_or_default()).unused()),
        Event::Word(_) | Event::Text(_) | Event::Number(_) | Event::Expression(_) => {}
    };
    Outline(visit).block(script);
    unused.extend(frame.unused().filter(|_| !exports));
    unused
}
