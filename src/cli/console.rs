//! Standard output and standard error, kept in the order that they were written.

use std::io::{self, BufWriter, IsTerminal, Stdout, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::progress::Progress;

const BUFFER_BYTES: usize = 64 << 10;
/// Output that comes more slowly than this isn't held back, so a log shows progress.
const PATIENCE: Duration = Duration::from_millis(50);

pub struct Console {
    buffered: Mutex<(BufWriter<Stdout>, Instant)>,
    is_terminal: bool,
    /// None unless standard error is a terminal.
    pub progress: Option<Arc<Progress>>,
}

impl Console {
    pub fn new() -> Console {
        let writer = BufWriter::with_capacity(BUFFER_BYTES, io::stdout());
        Console {
            buffered: Mutex::new((writer, Instant::now())),
            is_terminal: io::stdout().is_terminal(),
            progress: io::stderr().is_terminal().then(|| Arc::new(Progress::new())),
        }
    }

    /// Writes to standard output.
    pub fn write(&self, bytes: &[u8]) -> io::Result<()> {
        self.progress.iter().filter(|_| self.is_terminal).for_each(|progress| progress.clear());
        let (writer, flushed) = &mut *self.lock();
        writer.write_all(bytes)?;
        if self.is_terminal || flushed.elapsed() > PATIENCE {
            *flushed = Instant::now();
            writer.flush()?;
        }
        Ok(())
    }

    pub fn flush(&self) -> io::Result<()> {
        self.lock().0.flush()
    }

    /// Writes to standard error, after all that was written to standard output.
    pub fn write_aside(&self, text: &str) -> io::Result<()> {
        self.progress.iter().for_each(|progress| progress.clear());
        let flushed = self.flush();
        io::stderr().write_all(text.as_bytes()).and(flushed)
    }

    fn lock(&self) -> MutexGuard<'_, (BufWriter<Stdout>, Instant)> {
        self.buffered.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub fn errors_have_color() -> bool {
    let variable = |name| std::env::var_os(name).unwrap_or_default();
    io::stderr().is_terminal() && variable("NO_COLOR").is_empty() && variable("TERM") != "dumb"
}
