//! From a listing to machine code: each slot is given a place, and each operation its quickest form.

use std::sync::Arc;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, Block, InstBuilder, MemFlagsData, Value, types};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Switch, Variable};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::containers::OnDense;
use super::emitter::{Emitter, Lane};
use super::listing::{End, Listing};
use super::machine_code::{MachineCode, compiler, signature};
use super::registers::{Cell, Header, Layout, Place, plain};
use super::sharing::Sharing;
use super::{Port, Ports, Program, Stop, arithmetic, containers, texts};
use crate::error::{Error, Result};
use crate::interrupt;
use crate::plan::graph::{Action, Input, Slot};
use crate::tensor::{Kind, MultiOp, Tensor, TensorSpec};

/// A longer listing would take seconds to compile.
const MOST_ACTIONS: usize = 20_000;

/// A program that can be resumed pauses after this many turns of its loops, which take well under a millisecond.
const TURNS_A_PAUSE: i64 = 1 << 16;
const TURNS_A_KERNEL: i64 = 1 << 8;

struct Lowering<'a> {
    listing: &'a Listing,
    emitter: Emitter<'a>,
    sharing: Sharing,
    reads: Vec<usize>,
    places: FxHashMap<Slot, Place>,
    /// If it does, what may be missing is kept as a tensor. If not, a missing value makes it decline.
    expects_missing: bool,
    has_draws: bool,
    loops_over_kernel: bool,
    blocks: Vec<Block>,
    /// The blocks of the listing that a run can begin with.
    entrances: Vec<usize>,
    ports: Ports,
    /// How many elements it has taken and results it has yielded, and the turns until it pauses.
    taken: Variable,
    yielded: Variable,
    turns_left: Variable,
}

pub fn lower(listing: &Listing, state: &[Slot]) -> Result<Program> {
    let reachable = listing.reachable();
    let actions = || reachable.iter().flat_map(|&block| &listing.blocks[block].actions);
    if actions().count() > MOST_ACTIONS {
        return Err(Error::not_known_yet("it is too long to compile"));
    }
    let compiler = &**compiler()?;
    let mut function = ir::Function::with_name_signature(Default::default(), signature(compiler, 2));
    let mut context = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(&mut function, &mut context);
    let signatures = [2, 3].map(|words| builder.import_signature(signature(compiler, words)));
    let [taken, yielded, turns_left] = [(); 3].map(|()| builder.declare_var(types::I64));
    let mut emitter = Emitter::new(builder, signatures);
    emitter.allot_cells(Header::CELLS);
    let expects_missing = listing.expects_missing();
    let layout = |slot: Slot| layout_of(&listing.specs[slot], expects_missing);
    let mut lowering = Lowering {
        listing,
        blocks: listing.blocks.iter().map(|_| emitter.builder.create_block()).collect(),
        emitter,
        sharing: Sharing::new(listing, state, |a, b| layout(a) == layout(b)),
        reads: listing.read_counts(),
        places: FxHashMap::default(),
        expects_missing,
        has_draws: actions().any(|action| matches!(action, Action::Draw { .. })),
        loops_over_kernel: false,
        entrances: vec![0],
        ports: Ports::default(),
        taken,
        yielded,
        turns_left,
    };
    lowering.function(&reachable, state);
    let Lowering {
        emitter: Emitter { mut builder, registers, callees, .. }, ports, has_draws, loops_over_kernel, ..
    } = lowering;
    builder.seal_all_blocks();
    builder.finalize(compiler.frontend_config());
    Ok(Program {
        code: MachineCode::new(function, callees)?,
        registers,
        ports,
        has_draws,
        loops_over_kernel,
        is_resumable: listing.is_resumable,
    })
}

fn layout_of(spec: &TensorSpec, expects_missing: bool) -> Option<Layout> {
    Layout::of(spec).filter(|_| !expects_missing || !(spec.traits.is_optional() || spec.traits.optional_lists))
}

impl Lowering<'_> {
    fn function(&mut self, reachable: &[usize], state: &[Slot]) {
        self.ports.state = state.iter().map(|&slot| self.of_slot(slot)).collect();
        for spec in &self.listing.outputs {
            let place = self.emitter.allot(layout_of(spec, self.expects_missing));
            self.ports.outputs.push(Port { place, address: self.emitter.allot_cells(1) });
        }
        for (variable, header) in [(self.taken, Header::Taken), (self.yielded, Header::Yielded)] {
            let count = self.header(header);
            self.emitter.builder.def_var(variable, count);
        }
        let turns = self.emitter.int(TURNS_A_PAUSE);
        self.emitter.builder.def_var(self.turns_left, turns);
        let start = self.emitter.builder.create_block();
        self.emitter.ins().jump(start, &[]);

        let loops = self.listing.loops();
        for &block in reachable {
            self.emitter.builder.switch_to_block(self.blocks[block]);
            if loops.iter().any(|span| *span.start() == block) {
                self.begin_turn(block);
            }
            for action in &self.listing.blocks[block].actions {
                let needs_kernel = self.action(action);
                self.loops_over_kernel |= needs_kernel && loops.iter().any(|span| span.contains(&block));
            }
            self.end(block);
        }
        self.emitter.builder.switch_to_block(self.emitter.decline);
        self.stop(Stop::Declined);
        self.emitter.builder.switch_to_block(start);
        self.enter();
    }

    fn header(&mut self, header: Header) -> Value {
        self.emitter.load(types::I64, header.into())
    }

    fn stop(&mut self, stop: Stop) {
        let stop = self.emitter.int(stop as i64);
        self.emitter.ins().return_(&[stop]);
    }

    fn needed_by(&mut self, block: usize) -> Vec<Place> {
        self.sharing.needed_by(block).into_iter().map(|slot| self.of_slot(slot)).collect()
    }

    /// Goes to the block that the header names, with what that needs.
    fn enter(&mut self) {
        let mut switch = Switch::new();
        let doors: Vec<_> = self.entrances.iter().map(|&block| (block, self.emitter.builder.create_block())).collect();
        doors.iter().for_each(|&(block, door)| switch.set_entry(block as u128, door));
        let next = self.header(Header::Next);
        switch.emit(&mut self.emitter.builder, next, self.emitter.decline);
        for (block, door) in doors {
            self.emitter.builder.switch_to_block(door);
            self.needed_by(block).iter().for_each(|place| self.emitter.reload(place));
            self.emitter.ins().jump(self.blocks[block], &[]);
        }
    }

    /// Unless it `goes_on`, it stops so that the next run begins with `block`.
    fn stop_unless(&mut self, goes_on: Value, stop: Stop, block: usize) {
        let [next, stopping] = [(); 2].map(|()| self.emitter.builder.create_block());
        self.emitter.builder.set_cold_block(stopping);
        self.emitter.ins().brif(goes_on, next, &[], stopping, &[]);
        self.emitter.builder.switch_to_block(stopping);
        self.needed_by(block).iter().for_each(|place| self.emitter.spill(place));
        let number = self.emitter.int(block as i64);
        self.emitter.store(Header::Next.into(), number);
        self.stop(stop);
        self.entrances.extend((!self.entrances.contains(&block)).then_some(block));
        self.emitter.builder.switch_to_block(next);
    }

    /// Adds to one of its counts, and gives the sum.
    fn count(&mut self, variable: Variable, step: i64) -> Value {
        let before = self.emitter.builder.use_var(variable);
        let after = self.emitter.ins().iadd_imm_s(before, step);
        self.emitter.builder.def_var(variable, after);
        after
    }

    /// No loop may run for ever unseen.
    fn begin_turn(&mut self, block: usize) {
        if self.listing.is_resumable {
            let left = self.count(self.turns_left, -1);
            let goes_on = self.emitter.ins().icmp_imm_s(IntCC::SignedGreaterThan, left, 0);
            return self.stop_unless(goes_on, Stop::Paused, block);
        }
        let flag = self.header(Header::Interrupt);
        let is_interrupted = self.emitter.ins().atomic_load(types::I8, MemFlagsData::trusted(), flag);
        self.emitter.refuse(is_interrupted);
    }

    fn of_slot(&mut self, slot: Slot) -> Place {
        let owner = self.sharing.owner(slot);
        let allot = || self.emitter.allot(layout_of(&self.listing.specs[owner], self.expects_missing));
        self.places.entry(owner).or_insert_with(allot).clone()
    }

    fn of_input(&mut self, input: &Input) -> Place {
        match input {
            Input::Slot(slot) => self.of_slot(*slot),
            Input::Constant(tensor) => self.emitter.constant(tensor),
        }
    }

    fn end(&mut self, block: usize) {
        let end = &self.listing.blocks[block].end;
        match end {
            End::Goto { moves, .. } => self.moves(moves),
            End::Take { leaves, .. } => self.take(leaves, block),
            End::Yield { leaves, next } => self.give(leaves, *next),
            End::Branch { condition, targets } => {
                let holds = self.condition(condition);
                self.emitter.ins().brif(holds, self.blocks[targets[0]], &[], self.blocks[targets[1]], &[]);
                return;
            }
            End::Finish => return self.stop(Stop::Finished),
            End::Decline => {}
        }
        let next = end.targets().first().map_or(self.emitter.decline, |&next| self.blocks[next]);
        self.emitter.ins().jump(next, &[]);
    }

    /// A missing one is false.
    fn condition(&mut self, condition: &Input) -> Value {
        let place = self.of_input(condition);
        if let Place::Cells(flag) = &place {
            return self.emitter.read(flag, Lane::Fixed(0));
        }
        let Cell(flag) = self.emitter.allot_cells(1);
        self.emitter.call(&[], &[], move |registers| {
            registers.cells[flag] = plain(&registers.load(&place)).is_some_and(|flag| flag.bytes() == [1]).into();
            Some(())
        });
        self.emitter.load(types::I64, Cell(flag))
    }

    fn moves(&mut self, moves: &[(Slot, Input)]) {
        let mut waiting: Vec<_> = moves.iter().map(|(to, from)| (self.of_slot(*to), self.of_input(from))).collect();
        waiting.retain(|(to, from)| to != from);
        while !waiting.is_empty() {
            let is_unread = |to: &Place| waiting.iter().all(|(_, from)| from != to);
            if let Some(ready) = waiting.iter().position(|(to, _)| is_unread(to)) {
                let (to, from) = waiting.swap_remove(ready);
                self.emitter.transfer(&from, &to);
                continue;
            }
            // They form a ring, as in a swap, so one value is set aside.
            let blocked = waiting[0].0.clone();
            let aside = self.emitter.allot(blocked.cells().map(|cells| cells.layout.clone()));
            self.emitter.transfer(&blocked, &aside);
            waiting.iter_mut().filter(|(_, from)| *from == blocked).for_each(|(_, from)| *from = aside.clone());
        }
    }

    /// The address of the values of element `row`, for a port whose place has this `layout`.
    fn row_address(&mut self, address: Cell, row: Value, layout: &Layout) -> Value {
        let start = self.emitter.load(types::I64, address);
        self.emitter.address(start, Lane::Computed(row), layout.size() * layout.dtype.width())
    }

    fn take(&mut self, leaves: &[Slot], block: usize) {
        let row = self.emitter.builder.use_var(self.taken);
        let rows = self.header(Header::Rows);
        let has_more = self.emitter.ins().icmp(IntCC::UnsignedLessThan, row, rows);
        self.stop_unless(has_more, Stop::Finished, block);
        let taken = self.count(self.taken, 1);
        self.emitter.store(Header::Taken.into(), taken);
        if self.has_draws {
            let none = self.emitter.int(0);
            self.emitter.store(Header::Draws.into(), none);
        }
        for (leaf, &slot) in leaves.iter().enumerate() {
            if self.reads[slot] == 0 {
                continue;
            }
            let port = Port { place: self.of_slot(slot), address: self.emitter.allot_cells(1) };
            let input = self.ports.inputs.len();
            self.ports.inputs.push((leaf, port.clone()));
            match port.place.clone() {
                Place::Cells(cells) => {
                    let start = self.row_address(port.address, row, &cells.layout);
                    self.emitter.each_lane(cells.layout.size(), |emitter, lane| {
                        let address = emitter.address(start, lane, cells.layout.dtype.width());
                        let value = emitter.load_stored(cells.layout.dtype, address);
                        emitter.write(&cells, lane, value);
                    });
                }
                place => self.emitter.call(&[], &[port.place], move |registers| {
                    registers.store(&place, registers.inputs[input].row(registers.row()))
                }),
            }
        }
    }

    fn give(&mut self, leaves: &[Input], next: usize) {
        let row = self.emitter.builder.use_var(self.yielded);
        let room = self.header(Header::Room);
        let has_room = self.emitter.ins().icmp(IntCC::UnsignedLessThan, row, room);
        self.emitter.require(has_room);
        let mut places: Vec<_> = leaves.iter().map(|leaf| self.of_input(leaf)).collect();
        // All that may decline comes first, so that no result is left half made.
        for (place, port) in places.iter_mut().zip(&self.ports.outputs).filter(|(_, port)| port.place.cells().is_some())
        {
            self.emitter.transfer(place, &port.place);
            *place = port.place.clone();
        }
        for (output, (place, port)) in places.into_iter().zip(self.ports.outputs.clone()).enumerate() {
            let Place::Cells(cells) = &port.place else {
                self.emitter.call(std::slice::from_ref(&place.clone()), &[], move |registers| {
                    let tensor = registers.load(&place);
                    registers.output_bytes += tensor.byte_size();
                    registers.outputs[output].push(tensor);
                    Some(())
                });
                continue;
            };
            let start = self.row_address(port.address, row, &cells.layout);
            self.emitter.each_lane(cells.layout.size(), |emitter, lane| {
                let value = emitter.read(cells, lane);
                let address = emitter.address(start, lane, cells.layout.dtype.width());
                emitter.store_stored(cells.layout.dtype, address, value);
            });
        }
        let yielded = self.count(self.yielded, 1);
        self.emitter.store(Header::Yielded.into(), yielded);
        if self.listing.is_resumable {
            let has_room = self.emitter.ins().icmp(IntCC::UnsignedLessThan, yielded, room);
            self.stop_unless(has_room, Stop::Paused, next);
        }
    }

    /// Says whether it needs its kernel.
    fn action(&mut self, action: &Action) -> bool {
        let (op, inputs, outputs) = match action {
            Action::Apply { op, inputs, outputs, .. } => (op, inputs, outputs),
            &Action::Draw { seeding, output } => {
                let place = self.of_slot(output);
                self.emitter.call(&[], std::slice::from_ref(&place.clone()), move |registers| {
                    let key = registers.scope.advanced(registers.row()).draw(registers[Header::Draws], seeding);
                    registers[Header::Draws] += 1;
                    registers.cells[place.cells()?.range()].copy_from_slice(&key);
                    Some(())
                });
                return false;
            }
            Action::Branch { .. } => unreachable!("a program is traced with jumps"),
        };
        let places: Vec<_> = inputs.iter().map(|input| self.of_input(input)).collect();
        let results: Vec<_> = outputs.iter().map(|&slot| self.of_slot(slot)).collect();
        if let ([first, ..], [result]) = (&inputs[..], &results[..]) {
            let first = match first {
                Input::Slot(slot) => self.listing.specs[*slot].clone(),
                Input::Constant(tensor) => tensor.spec(),
            };
            let emitted = arithmetic::emit(&mut self.emitter, action, &places, result).or_else(|| {
                let rank = first.shape.rank().filter(|_| first.kind == Kind::Dense)?;
                let operation =
                    OnDense { action, written: inputs, first: &first, rank, inputs: &places, output: result };
                containers::emit(&mut self.emitter, &operation).or_else(|| texts::emit(&mut self.emitter, &operation))
            });
            if emitted.is_some() {
                return false;
            }
        }
        self.call_kernel(op.clone(), inputs, &places, &results);
        true
    }

    fn call_kernel(&mut self, op: Arc<dyn MultiOp>, inputs: &[Input], places: &[Place], results: &[Place]) {
        let inputs: Vec<_> = inputs.iter().cloned().zip(places.to_vec()).collect();
        let outputs = results.to_vec();
        self.count(self.turns_left, -TURNS_A_KERNEL);
        self.emitter.call(places, results, move |registers| {
            interrupt::check().ok()?;
            let tensor = |(input, place): &(Input, Place)| match input {
                Input::Constant(tensor) => tensor.clone(),
                Input::Slot(_) => registers.load(place),
            };
            let results = op.run(&inputs.iter().map(tensor).collect::<SmallVec<[Tensor; 3]>>()).ok()?;
            outputs.iter().zip(results).try_for_each(|(place, tensor)| registers.store(place, tensor))
        });
    }
}
