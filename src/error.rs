//! The one error type. Helpers return it with no place, and whoever knows the place attaches it.

use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Takes something that the user should know of, though the run goes on.
pub type Warn = std::sync::Arc<dyn Fn(Error) + Send + Sync>;

pub type Cause = std::sync::Arc<dyn std::error::Error + Send + Sync>;

/// A range of bytes in one of a session's sources. Only `syntax` and `interp` look inside.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Site {
    pub source: u32,
    pub start: u32,
    pub end: u32,
}

impl Site {
    /// The range from the start of `self` to the end of `last`.
    pub fn to(self, last: Site) -> Site {
        Site { end: last.end, ..self }
    }

    pub fn range(self) -> std::ops::Range<usize> {
        self.start as usize..self.end as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// Something is wrong with the script, its parameters or its data.
    Fault,
    /// The answer depends on data. Tracing and checking catch this and carry on with less knowledge.
    NotKnownYet,
    /// The user pressed Ctrl-C.
    Interrupted,
    /// Whoever read our output has gone.
    ClosedPipe,
}

/// Whose fault a fault is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Culprit {
    /// One element or record, which a run can do without.
    Element,
    /// The pipeline as a whole.
    Script,
    /// A file that is missing or can't be read or written, or a limit on memory.
    Machine,
    Tfp,
}

/// Boxed, so that `Result` stays small on hot paths.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
pub struct Details {
    pub kind: ErrorKind,
    pub culprit: Culprit,
    /// If it stands in for a whole batch, the rows of that.
    pub batch_rows: Option<usize>,
    /// The headline: lowercase, with the actual values.
    pub message: String,
    pub site: Option<Site>,
    /// Text for the underline at `site`.
    pub label: Option<String>,
    /// Further underlines.
    pub related: Vec<(Site, String)>,
    /// Where in the data it happened.
    pub notes: Vec<String>,
    /// The fix.
    pub help: Option<String>,
    /// What a host's function failed with.
    pub cause: Option<Cause>,
}

impl Error {
    #[cold]
    pub fn new(message: impl Into<String>) -> Error {
        Error::of_kind(ErrorKind::Fault, message)
    }

    #[cold]
    pub fn of_kind(kind: ErrorKind, message: impl Into<String>) -> Error {
        let message = message.into();
        Error(Box::new(Details {
            kind,
            culprit: Culprit::Element,
            batch_rows: None,
            message,
            site: None,
            label: None,
            related: vec![],
            notes: vec![],
            help: None,
            cause: None,
        }))
    }

    /// `reason` completes "this runs an element at a time because ...".
    pub fn not_known_yet(reason: impl Into<String>) -> Error {
        Error::of_kind(ErrorKind::NotKnownYet, reason)
    }

    /// A failure to print.
    pub fn of_output(cause: std::io::Error) -> Error {
        match cause.kind() {
            std::io::ErrorKind::BrokenPipe => Error::of_kind(ErrorKind::ClosedPipe, "the output was closed"),
            _ => fault!("cannot write the output: {}", crate::wording::describe(&cause); "check where it goes")
                .blaming(Culprit::Machine),
        }
    }

    pub fn is_fault(&self) -> bool {
        self.kind == ErrorKind::Fault
    }

    /// Whether `ignore_errors` may drop it.
    pub fn is_bad_element(&self) -> bool {
        self.is_fault() && self.culprit == Culprit::Element
    }

    pub fn blaming(mut self, culprit: Culprit) -> Error {
        self.0.culprit = culprit;
        self
    }

    pub fn for_batch(mut self, rows: Option<usize>) -> Error {
        self.0.batch_rows = rows;
        self
    }

    /// Sets the place, unless a more exact one is there already.
    pub fn at(mut self, site: Site) -> Error {
        self.0.site.get_or_insert(site);
        self
    }

    pub fn with_label(mut self, label: impl Into<String>) -> Error {
        self.0.label = Some(label.into());
        self
    }

    pub fn with_related(mut self, site: Site, label: impl Into<String>) -> Error {
        self.0.related.push((site, label.into()));
        self
    }

    pub fn with_note(mut self, note: impl Into<String>) -> Error {
        self.0.notes.push(note.into());
        self
    }

    pub fn with_help(mut self, help: impl Into<String>) -> Error {
        self.0.help = Some(help.into());
        self
    }

    pub fn with_cause(mut self, cause: Cause) -> Error {
        self.0.cause = Some(cause);
        self
    }

    /// Puts `context: ` before the headline.
    pub fn within(mut self, context: impl fmt::Display) -> Error {
        self.0.message = format!("{context}: {}", self.message);
        self
    }
}

impl std::ops::Deref for Error {
    type Target = Details;

    fn deref(&self) -> &Details {
        &self.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<Error> for Vec<Error> {
    fn from(error: Error) -> Vec<Error> {
        vec![error]
    }
}

/// `fault!("headline {x}")`, or `fault!("headline {x}"; "the fix")`. Both parts are format strings.
macro_rules! fault {
    ($($message:expr),+ $(; $($help:expr),+)?) => {
        $crate::error::Error::new(format!($($message),+))$(.with_help(format!($($help),+)))?
    };
}

/// Returns a [`fault!`].
macro_rules! bail {
    ($($fault:tt)+) => { return Err($crate::error::fault!($($fault)+).into()) };
}

/// Returns a [`fault!`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($fault:tt)+) => {
        let holds: bool = $condition;
        if !holds { $crate::error::bail!($($fault)+) }
    };
}

pub(crate) use {bail, ensure, fault};
