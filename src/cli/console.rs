//! Standard output and standard error, kept in the order that they were written.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::color;
use super::progress::Progress;
use super::stdout::Stdout;

const BUFFER_BYTES: usize = 64 << 10;
/// Output that comes more slowly than this isn't held back, so a log shows progress.
const PATIENCE: Duration = Duration::from_millis(50);
/// A test that prints more has probably been given an endless dataset.
const MOST_RECORDED_BYTES: usize = 16 << 20;

pub struct Console {
    sink: Mutex<Sink>,
    is_terminal: bool,
    /// Whether what goes to standard error may be coloured.
    pub has_color: bool,
    /// None unless standard error is a terminal.
    pub progress: Option<Arc<Progress>>,
}

enum Sink {
    Streams { output: BufWriter<Stdout>, flushed: Instant },
    Recording(Vec<u8>),
}

impl Console {
    pub fn new() -> Console {
        let output = BufWriter::with_capacity(BUFFER_BYTES, Stdout::default());
        Console {
            sink: Mutex::new(Sink::Streams { output, flushed: Instant::now() }),
            is_terminal: io::stdout().is_terminal(),
            has_color: color::suits(&io::stderr()),
            progress: io::stderr().is_terminal().then(|| Arc::new(Progress::new())),
        }
    }

    /// One that only keeps what is written to either stream, for [`Self::take_recording`].
    pub fn recording() -> Console {
        Console { sink: Mutex::new(Sink::Recording(vec![])), is_terminal: false, has_color: false, progress: None }
    }

    /// Call it before a signal is made to raise the interrupt flag.
    pub fn heed_interrupts(&self) {
        if let Sink::Streams { output, .. } = &mut *self.lock() {
            output.get_mut().heeds_interrupt = true;
        }
    }

    pub fn is_recording(&self) -> bool {
        matches!(*self.lock(), Sink::Recording(_))
    }

    pub fn take_recording(&self) -> Vec<u8> {
        if let Sink::Recording(bytes) = &mut *self.lock() { std::mem::take(bytes) } else { vec![] }
    }

    /// Writes to standard output.
    pub fn write(&self, bytes: &[u8]) -> io::Result<()> {
        self.progress.iter().filter(|_| self.is_terminal).for_each(|progress| progress.clear());
        match &mut *self.lock() {
            Sink::Recording(all) if all.len() > MOST_RECORDED_BYTES => Err(io::Error::other("a test may print 16 MiB")),
            Sink::Recording(all) => all.write_all(bytes),
            Sink::Streams { output, flushed } => {
                output.write_all(bytes)?;
                if self.is_terminal || flushed.elapsed() > PATIENCE {
                    *flushed = Instant::now();
                    output.flush()?;
                }
                Ok(())
            }
        }
    }

    pub fn flush(&self) -> io::Result<()> {
        if let Sink::Streams { output, .. } = &mut *self.lock() { output.flush() } else { Ok(()) }
    }

    /// Writes to standard error, after all that was written to standard output.
    pub fn write_aside(&self, text: &str) -> io::Result<()> {
        self.progress.iter().for_each(|progress| progress.clear());
        match &mut *self.lock() {
            Sink::Recording(all) => all.write_all(text.as_bytes()),
            Sink::Streams { output, .. } => {
                let flushed = output.flush();
                io::stderr().write_all(text.as_bytes()).and(flushed)
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, Sink> {
        self.sink.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
