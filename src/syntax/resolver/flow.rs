//! What can happen to control and to variables inside each block of one function.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::error::{Result, bail, ensure};
use crate::syntax::ast::{Block, ExprKind, Slot, StatementKind};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Owner {
    #[default]
    Script,
    Lambda,
    Function,
    Generator,
}

#[derive(Default)]
pub struct Flow {
    owner: Owner,
    /// Innermost last.
    blocks: Vec<OpenBlock>,
    /// How many enclosing expressions have a value that is used.
    pub operands: usize,
    /// Inside a loop: lower slots were declared before the innermost one.
    pub loop_start: Option<Slot>,
    pub builtins: BTreeSet<Arc<str>>,
}

#[derive(Default)]
struct OpenBlock {
    /// Lower slots were declared outside.
    first_slot: Slot,
    is_loop: bool,
    assigned: BTreeSet<Slot>,
    escapes: bool,
    yields: bool,
}

/// Whether a body has a `yield` where one may stand.
pub fn yields(body: &Block) -> bool {
    body.statements.iter().any(|statement| match &statement.kind {
        StatementKind::Yield(_) => true,
        StatementKind::For { body, .. } | StatementKind::While { body, .. } => yields(body),
        StatementKind::Expr(expr) => match &expr.kind {
            ExprKind::Block(block) => yields(block),
            ExprKind::If { arms, otherwise } => arms.iter().map(|(_, arm)| arm).chain(otherwise).any(|arm| yields(arm)),
            _ => false,
        },
        _ => false,
    })
}

impl Flow {
    pub fn of(owner: Owner) -> Flow {
        Flow { owner, ..Flow::default() }
    }

    pub fn is_top_level(&self) -> bool {
        self.owner == Owner::Script && self.blocks.len() == 1
    }

    /// Whether `slot` was declared outside the innermost block, which isn't the function's own.
    pub fn is_outside_block(&self, slot: Slot) -> bool {
        matches!(&self.blocks[..], [_, .., innermost] if slot < innermost.first_slot)
    }

    pub fn open(&mut self, first_slot: Slot, is_loop: bool) {
        self.blocks.push(OpenBlock { first_slot, is_loop, ..OpenBlock::default() });
    }

    /// Writes what was learnt about the innermost block into `block`.
    pub fn close(&mut self, block: &mut Block) {
        let OpenBlock { assigned, escapes, yields, .. } = self.blocks.pop().expect("a block was opened");
        (block.assigned, block.escapes, block.yields) = (assigned.into_iter().collect(), escapes, yields);
    }

    pub fn note_assignment(&mut self, slot: Slot) {
        for block in self.blocks.iter_mut().rev().take_while(|block| slot < block.first_slot) {
            block.assigned.insert(slot);
        }
    }

    /// `word` is `break` or `continue`.
    pub fn note_jump(&mut self, word: &str) -> Result<()> {
        let Some(body) = self.blocks.iter().rposition(|block| block.is_loop) else {
            bail!("`{word}` is outside a loop"; "it belongs in a `for` or `while` of the same function");
        };
        self.blocks[body..].iter_mut().for_each(|block| block.escapes = true);
        Ok(())
    }

    pub fn note_return(&mut self, has_value: bool) -> Result<()> {
        ensure!(
            self.owner != Owner::Script, "`return` is outside a function";
            "a script's result is its last expression"
        );
        ensure!(
            !(has_value && self.owner == Owner::Generator),
            "a generator cannot return a value"; "`yield` the value, then `return` with nothing after it"
        );
        self.blocks.iter_mut().for_each(|block| block.escapes = true);
        Ok(())
    }

    pub fn note_yield(&mut self) -> Result<()> {
        ensure!(
            matches!(self.owner, Owner::Function | Owner::Generator),
            "`yield` is outside a `fn`"; "only a `fn` can be a generator: write `fn items() {{ yield 1 }}`"
        );
        ensure!(
            self.owner == Owner::Generator && self.operands == 0,
            "`yield` is inside an expression whose value is used";
            "make it, or the `if` around it, a statement of its own"
        );
        self.blocks.iter_mut().for_each(|block| block.yields = true);
        Ok(())
    }
}
