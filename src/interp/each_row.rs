//! `map` over the rows of a tensor or of a record. A function that has a graph runs on all the rows at once.

use std::sync::Arc;

use super::convert::Part;
use super::iterable::Iterable;
use super::machine::Exit;
use super::term::StandsFor;
use super::{Keys, Machine, Term, Value};
use crate::error::{Error, Result};
use crate::plan::graph::Graph;
use crate::plan::{Chunk, ItemSpec, Scope};
use crate::tensor::lift::row_by_row;
use crate::tensor::{Column, Dense, Handling, Kind, MultiOp, Operand, Outputs, Tensor, TensorSpec, Tree};

impl Machine {
    /// What `function` gives for each row, stacked.
    pub fn map_rows(&mut self, rows: &Value, function: &Value) -> Result<Value> {
        let site = self.site;
        if let Some(results) = self.map_by_graph(rows, function)? {
            return Ok(results);
        }
        let source = Iterable::Value(rows.clone());
        if self.is_compiling() {
            let results =
                self.compile_each(&source, &[], Value::list([Value::None; 0])?, &mut |machine, row, results| {
                    let result = machine.call_on_element(function, row)?;
                    Ok(machine.appended(&results, result)?)
                });
            return self.stacked(&results.map_err(Exit::into_error)?);
        }
        let mut walk = self.walk(&source, site)?;
        if self.is_abstract() {
            return Err(Error::not_known_yet("it maps a function that has no graph over rows"));
        }
        let mut results = Vec::new();
        while let Some(row) = walk.next()? {
            results.push(self.in_turn(results.len() as u64, |machine| machine.call_on_element(function, row))?);
        }
        self.stacked(&Value::list(results)?)
    }

    /// A list as a tensor, or as the columns of its tuples or records.
    pub fn stacked(&mut self, list: &Value) -> Result<Value> {
        let Value::List(items) = list else {
            return Ok(self.untyped_term(list)?.standing_for(StandsFor::Tensor).into());
        };
        let Some(first @ (Value::Tuple(_) | Value::Record(_))) = items.first() else {
            return Ok(self.untyped_term(list)?.into());
        };
        let parts = |item: &Value| match (first, item) {
            (Value::Tuple(first), Value::Tuple(own)) if first.len() == own.len() => Ok(own.to_vec()),
            (Value::Record(first), Value::Record(own)) if first.names.len() == own.names.len() => {
                first.names.iter().map(|name| own.field(name).cloned()).collect()
            }
            _ => Err(item.mismatch(&first.describe()).with_help("give all the items one structure")),
        };
        let rows: Vec<Vec<Value>> = items.iter().map(parts).collect::<Result<_>>()?;
        let columns =
            (0..rows[0].len()).map(|column| self.stacked(&Value::list(rows.iter().map(|row| row[column].clone()))?));
        as_rows(&first.with_items(columns.collect::<Result<_>>()?)?)
    }

    fn map_by_graph(&mut self, rows: &Value, function: &Value) -> Result<Option<Value>> {
        let effects = function.effects();
        let columns = self.parts(&as_columns(rows)?)?;
        let columns = columns.try_map(|part| if let Part::Term(term) = part { Ok(term.clone()) } else { Err(()) });
        let suits = |term: &&Term| term.spec().kind != Kind::Sparse && term.spec().shape.rank() > Some(0);
        let is_plain = !(effects.acts || effects.draws || effects.calls_host || self.forgives);
        let Some(columns) = columns.ok().filter(|columns| is_plain && columns.leaves().iter().all(suits)) else {
            return Ok(None);
        };
        if let Value::Record(_) = rows {
            self.row_count(rows)?;
        }
        let row = columns.map(|column| ItemSpec::Tensor(column.spec().row()));
        let traced = self.in_trace(self.site, |tracer| tracer.trace_call(function, &row))?;
        let in_one_shape = |leaf: &ItemSpec| match leaf {
            ItemSpec::Tensor(spec) if spec.kind == Kind::Dense && spec.stated().shape.known().is_some() => {
                Ok(spec.clone())
            }
            _ => Err(()),
        };
        let (Ok(graph), Ok(specs)) = (traced.graph, traced.spec.try_map(in_one_shape)) else { return Ok(None) };
        let inputs: Vec<_> = columns.leaves().into_iter().cloned().collect();
        let op = EachRow { graph, row: row.map(|_| ()), results: specs.leaves().into_iter().cloned().collect() };
        let mut results = self.apply_multi(op, &inputs)?.into_iter();
        as_rows(&Value::from_tree(&specs, &mut |_| results.next().map_or(Value::None, Value::from))?).map(Some)
    }
}

/// A tuple or record of columns as the list of its rows.
pub fn as_rows(columns: &Value) -> Result<Value> {
    let Some(items) = columns.items() else { return Ok(columns.clone()) };
    let items = items.iter().map(as_rows).collect::<Result<Vec<_>>>()?;
    let record = match columns {
        Value::Record(_) => columns.with_items(items)?,
        _ => Value::record((0..).map(|position: usize| position.to_string()).zip(items))?.with_keys(Keys::Positions),
    };
    Ok(record.in_lists(1))
}

/// The reverse, with records as single objects.
fn as_columns(rows: &Value) -> Result<Value> {
    let Value::Record(record) = rows else { return Ok(rows.clone()) };
    let columns = record.values.iter().map(as_columns).collect::<Result<Vec<_>>>()?;
    if record.keys() == Keys::Positions {
        Value::tuple(columns)
    } else {
        Value::record(record.names.iter().cloned().zip(columns))
    }
}

/// Inputs: a tensor for each leaf of a `row`, all of one length.
struct EachRow {
    graph: Arc<Graph>,
    row: Tree<()>,
    /// For one row. They are dense, in a known shape.
    results: Vec<TensorSpec>,
}

impl MultiOp for EachRow {
    fn specs(&self, inputs: &[Operand]) -> Result<Outputs<TensorSpec>> {
        let rows = inputs[0].shape.dims()?[0];
        Ok(self.results.iter().map(|spec| spec.batched(rows)).collect())
    }

    fn apply(&self, inputs: &[Tensor]) -> Result<Outputs<Tensor>> {
        self.specs(&[Operand::of(&inputs[0])])?.iter().try_for_each(TensorSpec::check_limits)?;
        let rows = inputs[0].rows();
        if rows == 0 {
            return self.results.iter().map(TensorSpec::empty_batch).collect();
        }
        let mut columns = inputs.iter().map(Column::slices);
        let chunk = Chunk::of_columns(&self.row.map(|()| columns.next().expect("an input for each leaf")), rows);
        let results = self.graph.run(&chunk, Scope::default())?.columns("map")?;
        let stacked = |(column, spec): (&Column, &TensorSpec)| {
            let shape = spec.batched(Some(rows)).shape.known().unwrap_or_default();
            column.stacked().unwrap_or_else(|| Dense::join(&column.flat_values(), &shape)).into()
        };
        Ok(results.leaves().into_iter().zip(&self.results).map(stacked).collect())
    }

    fn treatment(&self) -> Handling {
        Handling::OWN
    }

    /// The rows of all the elements run together.
    fn apply_columns(&self, inputs: &[Column], rows: usize) -> Result<Outputs<Column>> {
        let lists = inputs.iter().map(|input| input.jagged().filter(|_| !input.has_missing_lists()));
        let Some(lists) = lists.collect::<Option<Vec<_>>>() else { return row_by_row(self, inputs, rows) };
        let results = self.apply(&lists.iter().map(|lists| lists.values().clone()).collect::<Vec<_>>())?;
        let column = |all: Tensor| match (&inputs[0], all) {
            (Column::Stacked(input), Tensor::Dense(all)) => Column::Stacked(all.with_leading(1, &input.shape()[..2])),
            (_, all) => Column::Jagged(lists[0].with_values(all)),
        };
        Ok(results.into_iter().map(column).collect())
    }
}
