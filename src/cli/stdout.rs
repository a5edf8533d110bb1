//! Standard output that doesn't hold up a run which has been told to stop.

use std::io::{self, Write};

/// Once the run is interrupted, a reader that takes nothing for this long is given up on.
const PATIENT_MILLISECONDS: i32 = 1000;

#[derive(Default)]
pub struct Stdout {
    /// Whether a signal raises the interrupt flag, and no longer ends the process.
    pub heeds_interrupt: bool,
    has_given_up: bool,
}

impl Stdout {
    /// Waits until a pipe has room, and says for how many bytes it is sure to.
    #[cfg(unix)]
    fn room(&mut self) -> io::Result<usize> {
        while !self.has_given_up {
            let was_interrupted = crate::interrupt::check().is_err();
            let mut output = libc::pollfd { fd: libc::STDOUT_FILENO, events: libc::POLLOUT, revents: 0 };
            // SAFETY: the pointer is to one live entry, as the count says.
            match unsafe { libc::poll(&raw mut output, 1, PATIENT_MILLISECONDS) } {
                1.. => return Ok(libc::PIPE_BUF),
                ready => self.has_given_up = ready == 0 && was_interrupted,
            }
        }
        Err(io::Error::other("the run was interrupted while nothing read it"))
    }

    #[cfg(not(unix))]
    fn room(&mut self) -> io::Result<usize> {
        Ok(usize::MAX)
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !self.heeds_interrupt {
            return io::stdout().write(bytes);
        }
        let piece = &bytes[..bytes.len().min(self.room()?)];
        // The standard library would write what follows the last line end apart, and could then block.
        let piece = memchr::memrchr(b'\n', piece).map_or(piece, |end| &piece[..=end]);
        io::stdout().write_all(piece).and_then(|()| io::stdout().flush()).map(|()| piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}
