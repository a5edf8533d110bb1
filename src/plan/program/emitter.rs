//! Writes Cranelift's instructions. A few numbers live in the processor's registers, and go to their cells only for a
//! call.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::{Block, InstBuilder, MemFlagsData, SigRef, Type, Value, types};
use cranelift_frontend::{FuncInstBuilder, FunctionBuilder, Variable};
use rustc_hash::{FxHashMap, FxHashSet};

use super::machine_code::{Callees, Function, Work, call_function, do_work};
use super::registers::{Cell, Cells, Held, Layout, Place, Registers, VIEW_CELLS, cells_of, plain};
use crate::tensor::{DType, Tensor};

/// A tensor of more values stays in its cells, and an operation on it is a loop.
const MOST_IN_VARIABLES: usize = 8;

/// A position among the values of a tensor.
#[derive(Clone, Copy)]
pub enum Lane {
    Fixed(usize),
    Computed(Value),
}

pub struct Emitter<'a> {
    pub builder: FunctionBuilder<'a>,
    pub registers: Registers,
    pub callees: Callees,
    /// The arguments of the function: the addresses of its cells and of its registers.
    arguments: [Value; 2],
    /// Those of `do_work` and `call_function`.
    signatures: [SigRef; 2],
    pub decline: Block,
    variables: FxHashMap<Cell, Variable>,
    constants: FxHashSet<Cell>,
}

/// The type in which numbers of `dtype` are computed.
pub fn type_of(dtype: DType) -> Type {
    match dtype {
        DType::Float32 => types::F32,
        DType::Float64 => types::F64,
        _ => types::I64,
    }
}

impl<'a> Emitter<'a> {
    pub fn new(mut builder: FunctionBuilder<'a>, signatures: [SigRef; 2]) -> Emitter<'a> {
        let entry = builder.create_block();
        builder.append_block_params_for_function_params(entry);
        builder.switch_to_block(entry);
        let decline = builder.create_block();
        builder.set_cold_block(decline);
        Emitter {
            arguments: [0, 1].map(|argument| builder.block_params(entry)[argument]),
            builder,
            registers: Registers::default(),
            callees: Callees::default(),
            signatures,
            decline,
            variables: FxHashMap::default(),
            constants: FxHashSet::default(),
        }
    }

    pub fn ins(&mut self) -> FuncInstBuilder<'_, 'a> {
        self.builder.ins()
    }

    pub fn int(&mut self, number: i64) -> Value {
        self.ins().iconst(types::I64, number)
    }

    /// A float of the same type as `model`.
    pub fn float_like(&mut self, model: Value, number: f64) -> Value {
        match self.builder.func.dfg.value_type(model) {
            types::F32 => self.ins().f32const(number as f32),
            _ => self.ins().f64const(number),
        }
    }

    pub fn allot_cells(&mut self, count: usize) -> Cell {
        let first = self.registers.cells.len();
        self.registers.cells.resize(first + count, 0);
        Cell(first)
    }

    /// A new place: in cells if it has a layout.
    pub fn allot(&mut self, layout: Option<Layout>) -> Place {
        let Some(layout) = layout else {
            let view = self.allot_cells(VIEW_CELLS);
            self.registers.tensors.push((Held::Text(DType::String, vec![]), view));
            return Place::Tensor(self.registers.tensors.len() - 1);
        };
        Place::Cells(Cells { first: self.allot_cells(layout.size()), layout })
    }

    pub fn constant(&mut self, tensor: &Tensor) -> Place {
        let place = self.allot(plain(tensor).and_then(|dense| Layout::of(&dense.spec())));
        match &place {
            Place::Cells(cells) => {
                self.registers.cells[cells.range()].copy_from_slice(&cells_of(tensor.flat_values()));
                self.constants.insert(cells.first);
            }
            Place::Tensor(register) => self.registers.tensors[*register].0 = Held::Tensor(tensor.clone()),
        }
        place
    }

    /// The one value of `cells` as a cell holds it, if that is constant.
    pub fn known(&self, cells: &Cells) -> Option<u64> {
        (cells.layout.size() == 1 && self.constants.contains(&cells.first)).then(|| self.registers.cells[cells.first.0])
    }

    /// Goes on only where `flag` is other than 0.
    pub fn require(&mut self, flag: Value) {
        let next = self.builder.create_block();
        self.builder.ins().brif(flag, next, &[], self.decline, &[]);
        self.builder.switch_to_block(next);
    }

    /// Goes on only where `flag` is 0.
    pub fn refuse(&mut self, flag: Value) {
        let next = self.builder.create_block();
        self.builder.ins().brif(flag, self.decline, &[], next, &[]);
        self.builder.switch_to_block(next);
    }

    pub fn load(&mut self, kind: Type, cell: Cell) -> Value {
        self.builder.ins().load(kind, MemFlagsData::trusted(), self.arguments[0], 8 * cell.0 as i32)
    }

    pub fn store(&mut self, cell: Cell, value: Value) {
        self.builder.ins().store(MemFlagsData::trusted(), value, self.arguments[0], 8 * cell.0 as i32);
    }

    /// The address of the value at `lane`, among those that lie `stride` bytes apart from `start` on.
    pub fn address(&mut self, start: Value, lane: Lane, stride: usize) -> Value {
        let offset = match lane {
            Lane::Fixed(lane) => self.int((lane * stride) as i64),
            Lane::Computed(lane) => self.ins().imul_imm_u(lane, stride as i64),
        };
        self.ins().iadd(start, offset)
    }

    /// A value that lies at `address` in the width of its dtype.
    pub fn load_stored(&mut self, dtype: DType, address: Value) -> Value {
        let stored = if dtype.is_float() { type_of(dtype) } else { stored_integer(dtype) };
        let value = self.ins().load(stored, MemFlagsData::trusted(), address, 0);
        self.widened(value, dtype)
    }

    pub fn store_stored(&mut self, dtype: DType, address: Value, value: Value) {
        let value = self.narrowed(value, dtype);
        self.ins().store(MemFlagsData::trusted(), value, address, 0);
    }

    /// An integer cut to the width of its dtype.
    pub fn narrowed(&mut self, value: Value, dtype: DType) -> Value {
        if dtype.is_float() || dtype.width() == 8 { value } else { self.ins().ireduce(stored_integer(dtype), value) }
    }

    pub fn widened(&mut self, value: Value, dtype: DType) -> Value {
        match dtype {
            _ if dtype.is_float() || dtype.width() == 8 => value,
            _ if dtype.is_signed() => self.ins().sextend(types::I64, value),
            _ => self.ins().uextend(types::I64, value),
        }
    }

    /// Those of all its values, or none if it stays in its cells.
    fn variables_of(&mut self, cells: &Cells) -> Vec<Variable> {
        if cells.layout.size() > MOST_IN_VARIABLES || self.constants.contains(&cells.first) {
            return vec![];
        }
        let declare = |cell| {
            *self.variables.entry(Cell(cell)).or_insert_with(|| self.builder.declare_var(type_of(cells.layout.dtype)))
        };
        cells.range().map(declare).collect()
    }

    /// Brings the cells of `place` up to date.
    pub fn spill(&mut self, place: &Place) {
        let Place::Cells(cells) = place else { return };
        for (cell, variable) in cells.range().zip(self.variables_of(cells)) {
            let value = self.builder.use_var(variable);
            self.store(Cell(cell), value);
        }
    }

    /// Takes up what has been written to the cells of `place`.
    pub fn reload(&mut self, place: &Place) {
        let Place::Cells(cells) = place else { return };
        for (cell, variable) in cells.range().zip(self.variables_of(cells)) {
            let value = self.load(type_of(cells.layout.dtype), Cell(cell));
            self.builder.def_var(variable, value);
        }
    }

    fn address_in(&mut self, cells: &Cells, lane: Lane) -> Value {
        let start = self.address(self.arguments[0], Lane::Fixed(cells.first.0), 8);
        self.address(start, lane, 8)
    }

    /// A single value serves for every lane.
    pub fn read(&mut self, cells: &Cells, lane: Lane) -> Value {
        let lane = if cells.layout.size() == 1 { Lane::Fixed(0) } else { lane };
        let kind = type_of(cells.layout.dtype);
        match (lane, &self.variables_of(cells)[..]) {
            (Lane::Fixed(lane), []) if self.constants.contains(&cells.first) => {
                let bits = self.registers.cells[cells.first.0 + lane];
                match kind {
                    types::F32 => self.ins().f32const(Ieee32::with_bits(bits as u32)),
                    types::F64 => self.ins().f64const(Ieee64::with_bits(bits)),
                    _ => self.int(bits as i64),
                }
            }
            (Lane::Fixed(lane), variables @ [_, ..]) => self.builder.use_var(variables[lane]),
            _ => {
                self.spill(&Place::Cells(cells.clone()));
                let address = self.address_in(cells, lane);
                self.ins().load(kind, MemFlagsData::trusted(), address, 0)
            }
        }
    }

    pub fn write(&mut self, cells: &Cells, lane: Lane, value: Value) {
        if let (Lane::Fixed(lane), variables @ [_, ..]) = (lane, &self.variables_of(cells)[..]) {
            return self.builder.def_var(variables[lane], value);
        }
        let place = Place::Cells(cells.clone());
        self.spill(&place);
        let address = self.address_in(cells, lane);
        self.ins().store(MemFlagsData::trusted(), value, address, 0);
        self.reload(&place);
    }

    /// Emits `body` for each of `count` lanes, of which there is at least one.
    pub fn each_lane(&mut self, count: usize, mut body: impl FnMut(&mut Self, Lane)) {
        if count <= MOST_IN_VARIABLES {
            return (0..count).for_each(|lane| body(self, Lane::Fixed(lane)));
        }
        let [head, after] = [(); 2].map(|()| self.builder.create_block());
        let lane = self.builder.append_block_param(head, types::I64);
        let zero = self.int(0);
        self.ins().jump(head, &[zero.into()]);
        self.builder.switch_to_block(head);
        body(self, Lane::Computed(lane));
        let next = self.ins().iadd_imm_u(lane, 1);
        let goes_on = self.ins().icmp_imm_u(IntCC::UnsignedLessThan, next, count as i64);
        self.ins().brif(goes_on, head, &[next.into()], after, &[]);
        self.builder.switch_to_block(after);
    }

    /// Calls `work`, which reads and writes these places, and declines if that does.
    pub fn call(
        &mut self,
        reads: &[Place],
        writes: &[Place],
        work: impl Fn(&mut Registers) -> Option<()> + Send + Sync + 'static,
    ) {
        let tensors: Vec<_> = writes.iter().filter_map(Place::tensor).collect();
        let work: Box<Work> = Box::new(Box::new(move |registers| {
            let outcome = work(registers);
            tensors.iter().for_each(|&tensor| registers.update_view(tensor));
            outcome
        }));
        reads.iter().for_each(|place| self.spill(place));
        let arguments = [self.int(&raw const *work as i64), self.arguments[1]];
        let has_worked = self.call_address(self.signatures[0], do_work as *const (), &arguments);
        self.require(has_worked);
        writes.iter().for_each(|place| self.reload(place));
        self.callees.works.push(work);
    }

    /// What `function` gives for two values of one type, in that type.
    pub fn call_function(&mut self, function: Function, operands: [Value; 2]) -> Value {
        let kind = self.builder.func.dfg.value_type(operands[0]);
        let bits = kind.as_int();
        let [a, b] = operands.map(|value| {
            let value = self.ins().bitcast(bits, MemFlagsData::new(), value);
            if bits == types::I64 { value } else { self.ins().uextend(types::I64, value) }
        });
        let function = Box::new(function);
        let address = self.int(&raw const *function as i64);
        self.callees.functions.push(function);
        let result = self.call_address(self.signatures[1], call_function as *const (), &[address, a, b]);
        let result = if bits == types::I64 { result } else { self.ins().ireduce(bits, result) };
        self.ins().bitcast(kind, MemFlagsData::new(), result)
    }

    fn call_address(&mut self, signature: SigRef, callee: *const (), arguments: &[Value]) -> Value {
        let callee = self.int(callee as i64);
        let call = self.ins().call_indirect(signature, callee, arguments);
        self.builder.inst_results(call)[0]
    }

    /// Copies a value from one place to another.
    pub fn transfer(&mut self, from: &Place, to: &Place) {
        let [reads, writes] = [from, to].map(std::slice::from_ref);
        match (from.clone(), to.clone()) {
            _ if from == to => {}
            (Place::Cells(from), Place::Cells(to)) if from.layout == to.layout => {
                self.each_lane(from.layout.size(), |emitter, lane| {
                    let value = emitter.read(&from, lane);
                    emitter.write(&to, lane, value);
                });
            }
            (from, Place::Tensor(to)) => self.call(reads, writes, move |registers| registers.copy(&from, to)),
            (from, to) => self.call(reads, writes, move |registers| registers.store(&to, registers.load(&from))),
        }
    }
}

fn stored_integer(dtype: DType) -> Type {
    Type::int_with_byte_size(dtype.width() as u16).expect("an integer has 1 to 8 bytes")
}
