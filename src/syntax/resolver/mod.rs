//! Binds every name to a place or a builtin, and checks that each statement stands where it may.

mod expression;
mod flow;
mod guards;
pub mod instead;
mod scope;
mod shadowing;
#[cfg(test)]
mod tests;
mod unknown;

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::ast::{Binder, Block, ExprKind, Function, Name, Pattern, Place, Reference, Statement, StatementKind};
use super::in_text_order;
use crate::error::{Error, Result, Site, bail, ensure, fault};
use crate::limits::{MAX_DEPTH, with_stack};
use flow::{Flow, Owner};
pub use scope::Globals;
use scope::{Role, Scope};

/// How many guard clauses of one function become branches.
const MAX_GUARDS: usize = 32;

/// The builtin functions and constants, by their full dotted names.
pub trait Prelude {
    fn contains(&self, name: &str) -> bool;
    fn names(&self) -> Vec<&str>;
}

struct Resolver<'a> {
    prelude: &'a dyn Prelude,
    /// Found when first needed.
    namespaces: Option<FxHashSet<&'a str>>,
    scope: Scope,
    /// Of the innermost function.
    flow: Flow,
    /// How many blocks are open, in all functions.
    depth: usize,
    /// The names of the functions whose bodies we are in.
    defining: Vec<Arc<str>>,
    params: FxHashMap<Arc<str>, Site>,
    /// The latest declaration of every name, visible or not.
    declarations: FxHashMap<Arc<str>, Site>,
    /// Names that meant nothing where they stood. A declaration elsewhere gives a better fix than the error's own.
    unknown: Vec<(Name, Error)>,
    errors: Vec<Error>,
}

/// Fills in the fields marked *resolved*, and adds the script's top-level names to `globals` if all is well.
/// Gives the builtins that it might use.
pub fn resolve(script: &mut Block, globals: &mut Globals, prelude: &dyn Prelude) -> Result<Vec<Arc<str>>, Vec<Error>> {
    let mut resolver = Resolver {
        prelude,
        namespaces: None,
        scope: Scope::new(globals),
        flow: Flow::of(Owner::Script),
        depth: 0,
        defining: vec![],
        params: FxHashMap::default(),
        declarations: FxHashMap::default(),
        unknown: vec![],
        errors: vec![],
    };
    resolver.statements(script, false);

    let Resolver { scope, declarations, unknown, mut errors, flow, .. } = resolver;
    errors.extend(unknown.into_iter().map(|(name, error)| match declarations.get(&name.text) {
        Some(&declaration) => out_of_scope(&name, declaration),
        None => error,
    }));
    if !errors.is_empty() {
        return Err(in_text_order(errors));
    }
    *globals = scope.into_globals();
    Ok(flow.builtins.into_iter().collect())
}

fn out_of_scope(name: &Name, declaration: Site) -> Error {
    let error = if declaration.start > name.site.start {
        fault!("`{}` is used before it is defined", name.text; "move its definition above this use")
    } else {
        fault!(
            "`{}` is not visible here", name.text;
            "a name lasts from the end of its definition to the end of its block"
        )
    };
    error.at(name.site).with_related(declaration, "defined here")
}

impl Resolver<'_> {
    /// Leaves the block's names in scope.
    fn statements(&mut self, block: &mut Block, is_loop: bool) {
        self.depth += 1;
        self.flow.open(self.scope.next_slot(), is_loop);
        if let Some(Err(error)) = block.statements.last().map(|last| self.refuse_idle_shadow(last)) {
            self.errors.push(error);
        }
        for statement in &mut block.statements {
            if let Err(error) = with_stack(|| self.statement(statement)) {
                self.errors.push(error.at(statement.site));
            }
        }
        self.flow.close(block);
        self.depth -= 1;
    }

    fn scoped(&mut self, resolve: impl FnOnce(&mut Self)) {
        let mark = self.scope.mark();
        resolve(self);
        self.scope.forget_since(mark);
    }

    fn in_loop(&mut self, resolve: impl FnOnce(&mut Self)) {
        let outer = self.flow.loop_start.replace(self.scope.next_slot());
        self.scoped(resolve);
        self.flow.loop_start = outer;
    }

    fn block(&mut self, block: &mut Arc<Block>) {
        self.scoped(|this| this.statements(Arc::make_mut(block), false));
    }

    fn statement(&mut self, statement: &mut Statement) -> Result<()> {
        match &mut statement.kind {
            StatementKind::Let { pattern, value, mutable } => match (pattern, &mut value.kind) {
                (Pattern::Name(binder), ExprKind::Lambda(function)) if !*mutable => self.define(binder, function),
                (pattern, _) => {
                    self.operand(value);
                    let outcome = if *mutable { Ok(()) } else { self.refuse_lost_update(pattern, value) };
                    self.pattern(pattern, if *mutable { Role::Variable } else { Role::Value });
                    outcome?;
                }
            },
            StatementKind::Assign { target, value, .. } => {
                self.operand(value);
                self.assign(target).map_err(|error| error.at(target.name.site))?;
            }
            StatementKind::AssignEach { targets, value } => {
                self.operand(value);
                targets
                    .iter_mut()
                    .try_for_each(|target| self.assign(target).map_err(|error| error.at(target.name.site)))?;
            }
            StatementKind::Function { binder, function } => self.define(binder, function),
            StatementKind::For { pattern, iterable, body } => {
                self.operand(iterable);
                self.in_loop(|this| {
                    this.pattern(pattern, Role::Value);
                    this.statements(Arc::make_mut(body), true);
                });
            }
            StatementKind::While { condition, body } => {
                self.operand(condition);
                self.in_loop(|this| this.statements(Arc::make_mut(body), true));
            }
            StatementKind::Break => self.flow.note_jump("break")?,
            StatementKind::Continue => self.flow.note_jump("continue")?,
            StatementKind::Return(value) => {
                value.iter_mut().for_each(|value| self.operand(value));
                self.flow.note_return(value.is_some())?;
            }
            StatementKind::Yield(value) => {
                self.operand(value);
                self.flow.note_yield()?;
            }
            StatementKind::Param { binder, default } => {
                default.iter_mut().for_each(|default| self.operand(default));
                self.declare_at_top("param", binder)?;
                if let Some(earlier) = self.params.insert(binder.name.text.clone(), binder.name.site) {
                    let error = fault!("the param `{}` is declared twice", binder.name.text; "remove one of them");
                    return Err(error.at(binder.name.site).with_related(earlier, "first here"));
                }
            }
            StatementKind::Import { binder, .. } => self.declare_at_top("import", binder)?,
            StatementKind::Expr(expr) => self.expr(expr),
        }
        Ok(())
    }

    fn declare(&mut self, binder: &mut Binder, role: Role) {
        binder.slot = self.scope.declare(&binder.name, role);
        self.declarations.insert(binder.name.text.clone(), binder.name.site);
    }

    fn declare_at_top(&mut self, word: &str, binder: &mut Binder) -> Result<()> {
        self.declare(binder, Role::Value);
        ensure!(
            self.flow.is_top_level(), "`{word}` is not at the top level";
            "move it out of every block and function"
        );
        Ok(())
    }

    fn pattern(&mut self, pattern: &mut Pattern, role: Role) {
        match pattern {
            Pattern::Name(binder) => self.declare(binder, role),
            Pattern::Tuple(items, _) => items.iter_mut().for_each(|item| self.pattern(item, role)),
            Pattern::Record(fields, _) => fields.iter_mut().for_each(|field| self.declare(field, role)),
        }
    }

    fn assign(&mut self, target: &mut Reference) -> Result<()> {
        let name = &target.name.text;
        let Some(binding) = self.scope.innermost(name) else {
            // Declared all the same, so that its uses are not errors too.
            self.scope.declare(&target.name, Role::Variable);
            bail!(
                "`{name}` is assigned but never declared";
                "write `let {name} = ...`, or `var {name} = ...` if it changes"
            );
        };
        let error = if binding.role != Role::Variable {
            fault!("`{name}` is not a variable"; "declare it with `var {name} = ...`, or shadow it with a new `let`")
        } else if !self.scope.is_local(binding) {
            fault!(
                "cannot assign `{name}` from inside another function";
                "a function sees a copy of it: return the new value, or carry state with `scan` or `reduce`"
            )
        } else {
            target.places = [Place::Local(binding.slot)].into();
            self.flow.note_assignment(binding.slot);
            return Ok(());
        };
        Err(error.with_related(binding.site, "declared here"))
    }

    /// A function's name is not in scope in its own body.
    fn define(&mut self, binder: &mut Binder, function: &mut Arc<Function>) {
        self.defining.push(binder.name.text.clone());
        self.function(Arc::make_mut(function));
        self.defining.pop();
        self.declare(binder, Role::Function);
    }

    fn function(&mut self, function: &mut Function) {
        let body = Arc::make_mut(&mut function.body);
        let owner = match function.name {
            None => Owner::Lambda,
            Some(_) if flow::yields(body) => Owner::Generator,
            Some(_) => Owner::Function,
        };
        if owner != Owner::Generator {
            guards::rewrite(body, MAX_GUARDS.min(MAX_DEPTH.saturating_sub(self.depth)));
        }
        let outer = std::mem::replace(&mut self.flow, Flow::of(owner));
        self.scope.enter_function();
        self.scoped(|this| {
            for param in &mut function.params {
                param.default.iter_mut().for_each(|default| this.operand(default));
                this.pattern(&mut param.pattern, Role::Value);
            }
            this.statements(body, false);
        });
        let frame = self.scope.leave_function();
        (function.slots, function.captures) = (frame.slots, frame.captures);
        function.builtins = std::mem::replace(&mut self.flow, outer).builtins.into_iter().collect();
        self.flow.builtins.extend(function.builtins.iter().cloned());
    }
}
