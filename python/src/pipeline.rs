//! Scripts, their functions and datasets, and passes over those.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};
use tfpipe::host::{self, Request, Script, Turn};

use crate::board::PythonBoard;
use crate::convert::{from_python, to_python};
use crate::waiting::{self, exception};
use crate::{arrow, gate};

/// The fields of `tfpipe._script.Script`.
#[derive(FromPyObject)]
pub struct Recipe<'py> {
    name: String,
    text: Vec<u8>,
    folder: PathBuf,
    working_folder: PathBuf,
    params: Bound<'py, PyDict>,
    implies_params: bool,
    seed: Option<u64>,
    fallback_seed: Option<u64>,
}

/// Checks and runs a script, and gives its result too.
#[pyfunction]
pub fn run<'py>(py: Python<'py>, script: Recipe<'py>, threads: usize) -> PyResult<(Program, Bound<'py, PyAny>)> {
    let Recipe { name, text, folder, working_folder, params, implies_params, seed, fallback_seed } = script;
    let params = params.iter().map(|(name, value)| {
        let datum =
            from_python(&value).inspect_err(|error| _ = error.add_note(py, format!("in the parameter `{name}`")))?;
        Ok((name.extract()?, datum))
    });
    let (params, print) = (params.collect::<PyResult<_>>()?, Box::new(print));
    let worker =
        Script { name, text, folder, working_folder, params, implies_params, seed, fallback_seed, threads, print }
            .start();
    let (program, result) = waiting::next(py, &worker)?;
    Ok((Program(program), to_python(py, result)?))
}

/// To `sys.stdout`, which a notebook replaces. A pipeline doesn't fail for want of one.
fn print(text: &str) {
    gate::enter(|py| _ = py.import("sys").and_then(|sys| sys.getattr("stdout")?.call_method1("write", (text,))));
}

#[pyclass(frozen, module = "tfpipe._native")]
pub struct Program(host::Program);

#[pymethods]
impl Program {
    #[getter]
    fn seed(&self) -> u64 {
        self.0.seed()
    }

    #[getter]
    fn sets_seed(&self) -> bool {
        self.0.sets_seed()
    }

    #[getter]
    fn has_drawn(&self) -> bool {
        self.0.has_drawn()
    }

    fn take_warnings(&self) -> Vec<String> {
        self.0.take_warnings()
    }
}

#[pyclass(frozen, module = "tfpipe._native")]
pub struct Pipeline(pub host::Pipeline);

/// The fields of `tfpipe._iterator.Plan`.
#[derive(FromPyObject)]
struct PlanFields<'py> {
    seed: u64,
    epoch: u64,
    threads: Option<usize>,
    rank: u64,
    world_size: u64,
    remainder: String,
    worker: u64,
    workers: u64,
    run: u64,
    part: Option<(u64, u64)>,
    skip: u64,
    changed: Vec<String>,
    board: Option<Bound<'py, PyAny>>,
}

#[pymethods]
impl Pipeline {
    fn spec(&self, py: Python) -> PyResult<String> {
        self.0.known_spec().map_or_else(|| waiting::next(py, &self.0.find_spec()), Ok)
    }

    #[getter]
    fn size(&self) -> Option<u64> {
        self.0.size()
    }

    #[getter]
    fn is_endless(&self) -> bool {
        self.0.is_endless()
    }

    /// The fields of `tfpipe._dataset.Habits`.
    fn habits(&self) -> [bool; 5] {
        let host::Habits { is_random, is_batched, varies_with_epoch, shards_an_epoch, is_cut_by_seed } =
            self.0.habits();
        [is_random, is_batched, varies_with_epoch, shards_an_epoch, is_cut_by_seed]
    }

    fn check_dealing(&self, py: Python, ranks: u64, is_seeded: bool) -> PyResult<()> {
        self.0.check_dealing(ranks, is_seeded).map_err(|failure| exception(py, failure))
    }

    fn most_parts(&self, py: Python) -> PyResult<u64> {
        self.0.most_parts().map_err(|failure| exception(py, failure))
    }

    fn arrow_stream<'py>(&self, py: Python<'py>, seed: u64, threads: usize) -> PyResult<Bound<'py, PyCapsule>> {
        arrow::stream(py, self.0.start_arrow(seed, threads))
    }

    fn start(&self, plan: PlanFields, state: Option<Vec<u8>>, is_plain: bool) -> PyResult<Pass> {
        let PlanFields {
            seed,
            epoch,
            threads,
            rank,
            world_size,
            remainder,
            worker,
            workers,
            run,
            part,
            skip,
            changed,
            board,
        } = plan;
        let board = board.map(PythonBoard::new).transpose()?.map(|board| Arc::new(board) as _);
        let ranks = Turn { index: rank, count: world_size };
        let workers = Turn { index: worker, count: workers };
        let plan =
            Request { seed, epoch, threads, ranks, remainder, workers, run, part, board, skip, changed, is_plain };
        Ok(Pass { worker: Some(self.0.start(plan, state)), process: std::process::id() })
    }
}

#[pyclass(frozen, module = "tfpipe._native")]
pub struct Routine(pub host::Routine);

#[pymethods]
impl Routine {
    fn call<'py>(
        &self,
        py: Python<'py>,
        arguments: Vec<Bound<'py, PyAny>>,
        is_batch: bool,
        epoch: u32,
    ) -> PyResult<Bound<'py, PyAny>> {
        let arguments = arguments.iter().map(from_python).collect::<PyResult<_>>()?;
        to_python(py, waiting::next(py, &self.0.start(arguments, is_batch, epoch))?)
    }
}

#[pyclass(frozen, module = "tfpipe._native")]
pub struct Pass {
    worker: Option<host::Pass>,
    /// Where its thread is.
    process: u32,
}

#[pymethods]
impl Pass {
    /// The next block's start, its number of elements and its columns. None after a `fork`, which leaves threads behind.
    fn next_block<'py>(&self, py: Python<'py>) -> PyResult<Option<(Place, usize, Bound<'py, PyAny>)>> {
        let Some(worker) = self.worker.as_ref().filter(|_| self.process == std::process::id()) else { return Ok(None) };
        let block = waiting::next(py, worker)?;
        Ok(Some((Place(block.start, block.records), block.rows, to_python(py, block.columns)?)))
    }
}

/// A forked child must leave the channel alone, since a thread that it lacks may have held its lock.
impl Drop for Pass {
    fn drop(&mut self) {
        if self.process != std::process::id() {
            std::mem::forget(self.worker.take());
        }
    }
}

/// The start of a block.
#[pyclass(frozen, module = "tfpipe._native")]
pub struct Place(host::Place, host::Records);

#[pymethods]
impl Place {
    #[getter]
    fn position(&self) -> u64 {
        self.0.position()
    }

    /// Those of an element of the block that begins here.
    fn records(&self, row: usize) -> Vec<String> {
        self.1.of(row)
    }

    fn state_after(&self, py: Python, rows: u64) -> PyResult<Vec<u8>> {
        py.detach(|| self.0.state_after(rows)).map_err(|failure| exception(py, failure))
    }
}
