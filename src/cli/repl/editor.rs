//! Line editing: history, colours, completion, and the signature of the call that is being typed.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::hint::{Hint, Hinter};
use rustyline::history::FileHistory;
use rustyline::validate::Validator;
use rustyline::{ColorMode, CompletionType, Config, Context, Helper};

use super::commands::{COMMANDS, takes_no_code};
use super::{LAST, begins_with_pipe, goes_on};
use crate::builtins;
use crate::cli::assist::Draft;
use crate::cli::color::{self, Color};
use crate::interp::Interpreter;
use crate::syntax::{Kind, Prelude, lex};

const PROMPT: &str = "tfp> ";
const CONTINUATION_PROMPT: &str = "...> ";
const HISTORY_ENTRIES: usize = 2000;

pub struct Editor {
    lines: rustyline::Editor<Assistant, FileHistory>,
    /// The REPL is still of use where its history can't be kept.
    history: Option<PathBuf>,
}

impl Editor {
    pub fn new() -> rustyline::Result<Editor> {
        let colors = if color::suits(&std::io::stdout()) { ColorMode::Enabled } else { ColorMode::Disabled };
        let config = Config::builder()
            .max_history_size(HISTORY_ENTRIES)?
            .completion_type(CompletionType::List)
            .color_mode(colors);
        let (mut lines, history) = (rustyline::Editor::with_config(config.build())?, history_file());
        history.iter().for_each(|file| _ = lines.load_history(file));
        Ok(Editor { lines, history })
    }

    /// The next entry, completed from the names in `earlier`.
    pub fn read(&mut self, earlier: Interpreter) -> rustyline::Result<String> {
        self.lines.set_helper(Some(Assistant { earlier, above: String::new() }));
        let mut entry = self.lines.readline(PROMPT)?;
        while goes_on(&entry) {
            entry.push('\n');
            self.lines.helper_mut().into_iter().for_each(|assistant| assistant.above.clone_from(&entry));
            match self.lines.readline(CONTINUATION_PROMPT) {
                Err(ReadlineError::Eof) => break,
                line => entry += &line?,
            }
        }
        self.lines.add_history_entry(&entry)?;
        self.history.iter().for_each(|file| _ = self.lines.append_history(file));
        Ok(entry)
    }
}

/// `$XDG_STATE_HOME/tfp/history`, with its folder made.
fn history_file() -> Option<PathBuf> {
    let chosen = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    let folder = chosen.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("tfp");
    std::fs::create_dir_all(&folder).ok()?;
    Some(folder.join("history"))
}

struct Assistant {
    earlier: Interpreter,
    /// The lines of this entry that are already typed.
    above: String,
}

impl Assistant {
    fn draft<'a>(&'a self, text: &'a str) -> Draft<'a> {
        Draft { text, folder: Path::new(""), earlier: &self.earlier }
    }
}

impl Helper for Assistant {}

impl Validator for Assistant {}

impl Completer for Assistant {
    type Candidate = String;

    fn complete(&self, line: &str, cursor: usize, _: &Context) -> rustyline::Result<(usize, Vec<String>)> {
        let (line, cursor) = (&format!("{}{line}", self.above), self.above.len() + cursor);
        let (start, found) = match line[..cursor].strip_prefix(':').map(|command| command.split_once(' ')) {
            Some(None) => {
                let names = COMMANDS.iter().filter(|(name, ..)| name.starts_with(&line[1..cursor]));
                return Ok((1, names.map(|(name, ..)| format!("{name} ")).collect()));
            }
            Some(Some(("load" | "save" | "save!", path))) => self.draft(line).paths(cursor - path.len(), cursor),
            command => {
                // The code is what follows any command, after any result that it continues.
                let offset = command.flatten().map_or(0, |(_, code)| cursor - code.len());
                let lead = if begins_with_pipe(&line[offset..cursor]) { LAST } else { "" };
                let (start, found) =
                    self.draft(&format!("{lead}{}", &line[offset..])).complete(lead.len() + cursor - offset);
                (offset + start - lead.len(), found)
            }
        };
        Ok((start.saturating_sub(self.above.len()), found.into_iter().map(|completion| completion.text).collect()))
    }
}

/// Shown after the cursor, and never inserted.
struct Reminder(String);

impl Hint for Reminder {
    fn display(&self) -> &str {
        &self.0
    }

    fn completion(&self) -> Option<&str> {
        None
    }
}

impl Hinter for Assistant {
    type Hint = Reminder;

    fn hint(&self, line: &str, cursor: usize, _: &Context) -> Option<Reminder> {
        let (line, cursor) = (&format!("{}{line}", self.above), self.above.len() + cursor);
        let signature =
            (cursor == line.len() && !takes_no_code(line)).then(|| self.draft(line).signature(cursor))??;
        Some(Reminder(format!("   # {}", signature.text)))
    }
}

impl Highlighter for Assistant {
    fn highlight<'l>(&self, line: &'l str, _: usize) -> Cow<'l, str> {
        let (mut painted, mut done, mut path_start) = (String::new(), 0, 0);
        for token in lex(line, 0) {
            let (start, end) = (token.site.start as usize, token.site.end as usize);
            if token.kind == Kind::Name && !line[..start].ends_with('.') {
                path_start = start;
            }
            let color = match token.kind {
                Kind::Comment => Color::Dim,
                Kind::Str | Kind::RawStr | Kind::FormatStr | Kind::UnclosedStr => Color::Green,
                Kind::Int | Kind::Float | Kind::True | Kind::False | Kind::None => Color::Yellow,
                Kind::Name if builtins::table().contains(&line[path_start..end]) => Color::Blue,
                Kind::Pipe | Kind::Arrow => Color::Cyan,
                kind if kind.is_keyword() => Color::Magenta,
                _ => continue,
            };
            painted.extend([&line[std::mem::replace(&mut done, end)..start], &color.paint(&line[start..end])]);
        }
        (painted + &line[done..]).into()
    }

    fn highlight_hint<'h>(&self, hint: &'h str) -> Cow<'h, str> {
        Color::Dim.paint(hint).into()
    }

    fn highlight_char(&self, _: &str, _: usize, kind: CmdKind) -> bool {
        kind != CmdKind::MoveCursor
    }
}
