//! Prints a result in the chosen format: a dataset an element at a time, as the elements come.

use super::{App, Format};
use crate::engine::{Dataset, UNBOUNDED};
use crate::error::{Error, Result};
use crate::interp::{Machine, Value};
use crate::interrupt;

/// An unfinished line is held back until it is this long, so that an error seldom leaves half of one.
const LONG_LINE_BYTES: usize = 1 << 20;

pub struct Printer<'a> {
    app: &'a App,
    pub(super) machine: &'a mut Machine,
    /// What has yet to reach the console.
    pub(super) line: Vec<u8>,
}

impl<'a> Printer<'a> {
    pub(super) fn new(app: &'a App, machine: &'a mut Machine) -> Printer<'a> {
        Printer { app, machine, line: Vec::new() }
    }

    pub fn print(&mut self, result: &Value) -> Result<()> {
        match result {
            Value::None if self.app.format == Format::Text => Ok(()),
            Value::Dataset(dataset) => self.print_elements(dataset),
            _ => self.print_line(result),
        }
    }

    pub fn print_line(&mut self, value: &Value) -> Result<()> {
        match self.app.format {
            Format::Text => self.write_text(value, 0)?,
            Format::Json => self.write_json(value, false)?,
            Format::Typed => self.write_json(value, true)?,
        }
        self.end_line()
    }

    fn print_elements(&mut self, dataset: &Dataset) -> Result<()> {
        let mut reader = dataset.open(&self.machine.context(0))?;
        while let Some(chunk) = reader.next_chunk(UNBOUNDED)? {
            (0..chunk.len()).try_for_each(|row| self.print_line(&Value::from_element(&chunk.element(row))?))?;
            // The next chunk may be long in coming.
            self.app.console.flush().map_err(Error::of_output)?;
        }
        Ok(())
    }

    pub(super) fn put(&mut self, text: &str) {
        self.line.extend_from_slice(text.as_bytes());
    }

    /// Does nothing at the start of a line.
    pub(super) fn end_line(&mut self) -> Result<()> {
        if !self.line.is_empty() {
            self.put("\n");
        }
        self.release()
    }

    /// Hands what is written so far to the console.
    fn release(&mut self) -> Result<()> {
        self.app.console.write(&self.line).map_err(Error::of_output)?;
        self.line.clear();
        interrupt::check()
    }

    /// More of the line must follow.
    pub(super) fn release_if_long(&mut self) -> Result<()> {
        if self.line.len() > LONG_LINE_BYTES { self.release() } else { Ok(()) }
    }
}
