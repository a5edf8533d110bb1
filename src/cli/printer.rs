//! Prints a result in the chosen format: a dataset an element at a time, as the elements come.

use super::resume::Delivery;
use super::{App, Format};
use crate::error::{Error, Result};
use crate::interp::digest::Digest;
use crate::interp::{Machine, Value};
use crate::interrupt;

/// An unfinished line is held back until it is this long, so that an error seldom leaves half of one.
const LONG_LINE_BYTES: usize = 1 << 20;

pub struct Printer<'a> {
    app: &'a App,
    pub(super) machine: &'a mut Machine,
    /// What has yet to reach the console.
    pub(super) line: Vec<u8>,
    /// Whether the value being written may have been abbreviated.
    pub(super) has_ellipsis: bool,
}

impl<'a> Printer<'a> {
    pub(super) fn new(app: &'a App, machine: &'a mut Machine) -> Printer<'a> {
        Printer { app, machine, line: Vec::new(), has_ellipsis: false }
    }

    pub fn print(&mut self, result: &Value) -> Result<()> {
        match result {
            Value::None if self.app.format == Format::Text => Ok(()),
            Value::Dataset(dataset) => self.print_elements(Delivery::open(&self.app.session, dataset, None, None)?),
            _ => self.print_line(result),
        }
    }

    pub fn print_line(&mut self, value: &Value) -> Result<()> {
        match self.app.format {
            Format::Text => {
                self.has_ellipsis = false;
                self.write_text(value, 0)?;
                self.write_checksum(value)?;
            }
            Format::Json => self.write_json(value, false)?,
            Format::Typed => self.write_json(value, true)?,
        }
        self.end_line()
    }

    /// So that a golden test sees a change in the values that its text leaves out.
    fn write_checksum(&mut self, value: &Value) -> Result<()> {
        if !self.has_ellipsis || !value.is_data() || !self.app.console.is_recording() {
            return Ok(());
        }
        let mut digest = Digest::default();
        digest.value(value)?;
        self.end_line().map(|()| self.put(&format!("checksum {:016x}", digest.0)))
    }

    pub fn print_elements(&mut self, pass: Delivery) -> Result<()> {
        pass.deliver(|chunk, delivered| {
            let mut printed = 0;
            let outcome = (0..chunk.len()).try_for_each(|row| {
                interrupt::check()?;
                self.print_line(&Value::from_element(&chunk.element(row))?).map(|()| printed += 1)
            });
            // The next chunk may be long in coming.
            self.app.console.flush().map_err(Error::of_output)?;
            *delivered = printed;
            outcome
        })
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
        Ok(())
    }

    /// More of the line must follow.
    pub(super) fn release_if_long(&mut self) -> Result<()> {
        if self.line.len() > LONG_LINE_BYTES { self.release().and_then(|()| interrupt::check()) } else { Ok(()) }
    }
}
