//! How two texts differ.

use std::time::Duration;

use similar::TextDiff;

use super::color::{self, Color};
use crate::wording::{plural, printable_lines};

const MOST_LINES: usize = 200;

/// A unified diff, coloured if standard output takes colours.
pub fn between((old_name, old): (&str, &str), (new_name, new): (&str, &str)) -> String {
    let diff = TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(old, new);
    let (text, has_color) =
        (diff.unified_diff().header(old_name, new_name).to_string(), color::suits(&std::io::stdout()));
    let text = printable_lines(text.as_bytes());
    let paint = |line: &str| match line.as_bytes().first() {
        Some(b'-') => Color::Red.paint_if(has_color, line),
        Some(b'+') => Color::Green.paint_if(has_color, line),
        Some(b'@') => Color::Cyan.paint_if(has_color, line),
        _ => line.into(),
    };
    let rest = text
        .lines()
        .count()
        .checked_sub(MOST_LINES + 1)
        .map(|more| format!("... and {}", plural(more + 1, "more line")));
    text.lines().take(MOST_LINES).map(paint).chain(rest).collect::<Vec<_>>().join("\n")
}
