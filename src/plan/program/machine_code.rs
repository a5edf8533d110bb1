//! The one place where generated code is made, called and freed.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{LazyLock, Mutex, PoisonError};

use cranelift_codegen::ir::{self, AbiParam, Endianness, Signature, types};
use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, default_libcall_names};

use super::registers::Registers;
use crate::error::{Error, Result};

/// What a program leaves to Rust. It finds its operands in their cells, and gives none to decline.
pub type Work = Box<dyn Fn(&mut Registers) -> Option<()> + Send + Sync>;

/// A function of two numbers, each as a cell holds it.
pub type Function = Box<dyn Fn(u64, u64) -> u64 + Send + Sync>;

/// All that a program calls. Each is boxed again, so that it has an address of one word which never changes.
#[derive(Default)]
#[allow(clippy::vec_box, reason = "the code holds their addresses")]
pub struct Callees {
    pub works: Vec<Box<Work>>,
    pub functions: Vec<Box<Function>>,
}

/// Takes the address of the cells and that of the registers, and gives a [`super::Stop`].
type Entry = unsafe extern "C" fn(*mut u64, *mut Registers) -> u64;

pub struct MachineCode {
    entry: Entry,
    /// Only dropping it needs it, and the lock makes it `Sync`.
    module: Mutex<Option<JITModule>>,
    _callees: Callees,
}

/// The compiler for this processor. The code assumes 64-bit addresses, and that a number's low bytes come first.
pub fn compiler() -> Result<&'static OwnedTargetIsa> {
    static COMPILER: LazyLock<Option<OwnedTargetIsa>> = LazyLock::new(|| {
        let mut flags = settings::builder();
        flags.set("opt_level", "speed").ok()?;
        flags.set("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }).ok()?;
        let compiler = cranelift_native::builder().ok()?.finish(settings::Flags::new(flags)).ok()?;
        (compiler.pointer_bits() == 64 && compiler.endianness() == Endianness::Little).then_some(compiler)
    });
    COMPILER.as_ref().ok_or_else(|| Error::not_known_yet("there is no compiler for this processor"))
}

/// That of a function which takes so many words, and gives one.
pub fn signature(compiler: &dyn TargetIsa, words: usize) -> Signature {
    let word = AbiParam::new(types::I64);
    Signature { params: vec![word; words], returns: vec![word], call_conv: compiler.default_call_conv() }
}

/// Gives 0 if `work` declines. A panic can't unwind through generated code, so the walker is left to meet it again.
pub extern "C" fn do_work(work: &Work, registers: &mut Registers) -> u64 {
    matches!(catch_unwind(AssertUnwindSafe(|| work(registers))), Ok(Some(()))).into()
}

pub extern "C" fn call_function(function: &Function, a: u64, b: u64) -> u64 {
    function(a, b)
}

impl MachineCode {
    pub fn new(function: ir::Function, callees: Callees) -> Result<MachineCode> {
        let mut module = JITModule::new(JITBuilder::with_isa(compiler()?.clone(), default_libcall_names()));
        let failed = |error| Error::not_known_yet(format!("no machine code could be made: {error}"));
        let id = module.declare_anonymous_function(&function.signature).map_err(failed)?;
        module.define_function(id, &mut cranelift_codegen::Context::for_function(function)).map_err(failed)?;
        module.finalize_definitions().map_err(failed)?;
        // SAFETY: The function has the signature of two words, in the calling convention of this platform.
        let entry = unsafe { std::mem::transmute::<*const u8, Entry>(module.get_finalized_function(id)) };
        Ok(MachineCode { entry, module: Mutex::new(Some(module)), _callees: callees })
    }

    /// # Safety
    ///
    /// `registers` must be a copy of those that the code was made for, and every address in their cells must be of as
    /// many values as the counts there say.
    pub unsafe fn run(&self, registers: &mut Registers) -> u64 {
        // SAFETY: The code reaches only its own cells and what those addresses cover, since it checks every index.
        // Nothing that it calls resizes the cells.
        unsafe { (self.entry)(registers.cells.as_mut_ptr(), registers) }
    }
}

impl Drop for MachineCode {
    fn drop(&mut self) {
        if let Some(module) = self.module.get_mut().unwrap_or_else(PoisonError::into_inner).take() {
            // SAFETY: The code runs only while `self` is borrowed, and nothing else has its address.
            unsafe { module.free_memory() }
        }
    }
}
