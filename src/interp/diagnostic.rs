//! An error as the user sees it: the headline, the source with its underlines, the notes and the fix.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use ariadne::{Color, Config, Fmt, IndexType, Label, Report, ReportKind};

use crate::error::{Error, Site};
use crate::wording::{printable, printable_lines};

/// A line of more bytes is shown only around its underlines.
const LONG_LINE: usize = 160;
/// How many bytes of a long line are shown on each side of where an underline starts.
const CONTEXT: usize = 50;
const MARGIN: Color = Color::Fixed(246);

/// The text of a script.
pub struct Source {
    /// What messages call it.
    pub name: String,
    pub text: String,
    /// What its relative paths start from.
    pub folder: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
}

/// The lines of a message, each ending in a newline. `Site::source` indexes `sources`.
pub fn render(error: &Error, severity: Severity, sources: &[Arc<Source>], color: bool) -> String {
    let (word, accent) = match severity {
        Severity::Error => ("error:", Color::Red),
        Severity::Warning => ("warning:", Color::Yellow),
    };
    let paint = |text: &str, shade: Color| text.fg(color.then_some(shade)).to_string();
    let mut out = format!("{} {}\n", paint(word, accent), printable_lines(error.message.as_bytes()));

    let marks = marks(error, sources);
    let width = marks.iter().map(|mark| mark.line.to_string().len()).max().unwrap_or(1);
    let margin = |number: &str, edge: &str| paint(&format!("{number:>width$} {edge}"), MARGIN);
    let mut named = None;
    for line in by_line(&marks) {
        let first = line[0];
        let previous = named.replace(first.source_id);
        if previous != Some(first.source_id) {
            let lead = marks.iter().find(|mark| mark.source_id == first.source_id).unwrap_or(first);
            let corner = if previous.is_some() { "├─[" } else { "╭─[" };
            _ = writeln!(out, "{} {} {}", margin("", corner), lead.place(), paint("]", MARGIN));
        }
        let (text, underlines) = draw(&line);
        _ = writeln!(out, "{}{text}", margin(&first.line.to_string(), "│"));
        underlines.iter().for_each(|row| _ = writeln!(out, "{}{}", margin("", "│"), paint(row, accent)));
    }

    let unplaced_label = error.label.iter().filter(|_| error.site.is_none());
    let notes = unplaced_label.chain(&error.notes).map(|note| ("note:", note));
    let edge = if marks.is_empty() { " ".into() } else { margin("", "│") };
    for (position, (word, text)) in notes.chain(error.help.iter().map(|help| ("help:", help))).enumerate() {
        if position == 0 && !marks.is_empty() {
            _ = writeln!(out, "{edge}");
        }
        let text = printable_lines(text.as_bytes()).replace('\n', &format!("\n{edge}       "));
        _ = writeln!(out, "{edge} {} {text}", paint(word, Color::Cyan));
    }
    out
}

/// An underline. A site of several lines is underlined on its first.
struct Mark<'a> {
    source_id: u32,
    name: &'a str,
    /// From 1.
    line: usize,
    /// The whole line.
    text: &'a str,
    range: Range<usize>,
    label: Option<&'a str>,
}

impl<'a> Mark<'a> {
    fn new(site: Site, label: Option<&'a str>, sources: &'a [Arc<Source>]) -> Option<Mark<'a>> {
        let Source { name, text: all, .. } = &**sources.get(site.source as usize)?;
        let bom = if all.starts_with('\u{feff}') { 3 } else { 0 };
        // The end of the file is shown straight after its last word, and not on an empty line.
        let start = all.floor_char_boundary((site.start as usize).min(all.trim_end().len())).max(bom);
        let line_start = all[..start].rfind('\n').map_or(bom, |newline| newline + 1);
        let text = all[line_start..].lines().next().unwrap_or("").trim_end();
        let within = |offset: usize| text.floor_char_boundary(offset.max(start) - line_start);
        let line = 1 + memchr::memchr_iter(b'\n', &all.as_bytes()[..start]).count();
        Some(Mark { source_id: site.source, name, line, text, range: within(start)..within(site.end as usize), label })
    }

    fn place(&self) -> String {
        let column = 1 + self.text[..self.range.start].chars().count();
        format!("{}:{}:{column}", printable(self.name.as_bytes()), self.line)
    }

    /// The part of the line to show. Marks with the same window are drawn together.
    fn window(&self) -> (usize, usize) {
        if self.text.len() <= LONG_LINE {
            return (0, self.text.len());
        }
        let boundary = |offset| self.text.floor_char_boundary(offset);
        (boundary(self.range.start.saturating_sub(CONTEXT)), boundary(self.range.start + CONTEXT))
    }
}

/// The error's own site first.
fn marks<'a>(error: &'a Error, sources: &'a [Arc<Source>]) -> Vec<Mark<'a>> {
    let own = error.site.map(|site| (site, error.label.as_deref()));
    let related = error.related.iter().map(|(site, label)| (*site, Some(label.as_str())));
    own.into_iter().chain(related).filter_map(|(site, label)| Mark::new(site, label, sources)).collect()
}

/// The marks that share each shown line, in reading order, beginning with the source of the first.
fn by_line<'a>(marks: &'a [Mark<'a>]) -> impl Iterator<Item = Vec<&'a Mark<'a>>> {
    let mut lines = BTreeMap::<_, Vec<_>>::new();
    for mark in marks {
        let is_elsewhere = mark.source_id != marks[0].source_id;
        lines.entry((is_elsewhere, mark.source_id, mark.line, mark.window())).or_default().push(mark);
    }
    // An underline with no label would only run together with those that have one.
    for line in lines.values_mut().filter(|line| line.len() > 1) {
        line.retain(|mark| mark.label.is_some());
    }
    lines.into_values()
}

/// One line of source and the rows under it, without their margin. ariadne gets only text that is safe to show.
fn draw(marks: &[&Mark]) -> (String, Vec<String>) {
    let (line, (from, to)) = (marks[0].text, marks[0].window());
    let shown_until = |end: usize| {
        let safe = printable(line[from..end.min(to)].replace('\t', "    ").as_bytes());
        format!("{}{}", if from > 0 { "..." } else { "" }, safe.replace(['\u{2028}', '\u{2029}'], " "))
    };
    // The last space gives an underline at the end of the line something to be under.
    let text = format!("{}{} ", shown_until(to), if to < line.len() { "..." } else { "" });
    let labels = marks.iter().map(|mark| {
        let start = shown_until(mark.range.start).len();
        let end = shown_until(mark.range.end).len().max(text.ceil_char_boundary(start + 1));
        let message = printable(mark.label.unwrap_or_default().as_bytes());
        // The rightmost label comes first, so that no arrows cross.
        Label::new(start..end).with_message(message).with_order(-((start + end) as i32))
    });
    let config = Config::new().with_color(false).with_index_type(IndexType::Byte);
    let report = Report::build(ReportKind::Error, 0..0).with_config(config).with_labels(labels).finish();
    let mut drawing = Vec::new();
    _ = report.write(ariadne::Source::from(&text), &mut drawing);

    let drawing = String::from_utf8_lossy(&drawing);
    let rows = drawing.lines().filter_map(|row| Some(row.split_once('│')?.1.trim_end().to_owned()));
    let mut underlines: Vec<_> = rows.skip(2).filter(|row| row.contains(['─', '┬'])).collect();
    if let [Mark { label: None, .. }] = marks {
        underlines = underlines.iter().take(1).map(|row| row.replace('┬', "─")).collect();
    }
    (format!(" {text}").trim_end().into(), underlines)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rendered(error: Error, text: &str) -> String {
        let source = Source { name: "a.tfp".into(), text: text.into(), folder: PathBuf::new() };
        render(&error, Severity::Error, &[Arc::new(source)], false)
    }

    fn site(start: usize, end: usize) -> Site {
        Site { source: 0, start: start as u32, end: end as u32 }
    }

    #[test]
    fn the_parts_come_in_order() {
        let error = Error::new("no").at(site(6, 9)).with_label("this").with_related(site(0, 1), "that");
        let expected = "\
error: no
  ╭─[ a.tfp:2:4 ]
1 │ x
  │ ┬
  │ ╰── that
2 │ |> abc
  │    ─┬─
  │     ╰─── this
  │
  │ note: in element 3
  │ help: mend it
";
        assert_eq!(rendered(error.with_help("mend it").with_note("in element 3"), "x\r\n|> abc\r\n"), expected);
    }

    #[test]
    fn an_error_with_no_site_keeps_its_help() {
        assert_eq!(rendered(Error::new("no\x1b").with_help("yes"), ""), "error: no\\x1b\n  help: yes\n");
    }

    #[test]
    fn a_huge_line_is_shown_around_the_site() {
        let text = rendered(Error::new("deep").at(site(5000, 15_000)), &"[".repeat(20_000));
        assert!(text.contains("a.tfp:1:5001") && text.len() < 500, "{text}");
    }

    #[test]
    fn every_site_is_underlined_and_no_control_character_gets_through() {
        for text in ["", "\u{feff}", "\u{feff}é\t猫\x1b[2J\r\n\n \u{2028}│x\u{85}\ry \n\n"] {
            for (start, end) in
                (0..text.len() + 2).flat_map(|start| (start..text.len() + 2).map(move |end| (start, end)))
            {
                let shown = rendered(Error::new("no").at(site(start, end)), text);
                assert!(!shown.contains(|c: char| c.is_control() && c != '\n'), "{shown:?}");
                assert!(shown.ends_with("─\n"), "{start}..{end}: {shown}");
            }
        }
    }
}
