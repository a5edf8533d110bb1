//! Colours, where they are wanted.

use std::io::IsTerminal;

#[derive(Clone, Copy)]
pub enum Color {
    Dim = 2,
    Red = 31,
    Green = 32,
    Yellow = 33,
    Blue = 34,
    Magenta = 35,
    Cyan = 36,
}

impl Color {
    pub fn paint(self, text: &str) -> String {
        format!("\x1b[{}m{text}\x1b[0m", self as u8)
    }

    pub fn paint_if(self, is_wanted: bool, text: &str) -> String {
        if is_wanted { self.paint(text) } else { text.into() }
    }
}

/// Whether `stream` is a terminal that takes colours, and `NO_COLOR` isn't set.
pub fn suits(stream: &impl IsTerminal) -> bool {
    let variable = |name| std::env::var_os(name).unwrap_or_default();
    stream.is_terminal() && variable("NO_COLOR").is_empty() && variable("TERM") != "dumb"
}
