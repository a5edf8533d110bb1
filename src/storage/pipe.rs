//! Standard input and FIFOs give their bytes once. What inference reads is kept, and replayed to the one real pass.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::paths::FilePath;
use crate::storage::run_state;

type Bytes = Box<dyn Read + Send>;

/// The pipes that are open. Bytes that one run has sampled are gone from the pipe itself, so the next must find them here.
/// Standard input has no path.
static OPENED: Mutex<BTreeMap<Option<PathBuf>, Pipe>> = Mutex::new(BTreeMap::new());

/// Empty once the real pass has begun.
#[derive(Clone)]
pub(super) struct Pipe(Arc<Mutex<Option<Unread>>>);

struct Unread {
    sampled: Vec<u8>,
    rest: Bytes,
}

impl Pipe {
    pub fn at(path: &FilePath) -> io::Result<Pipe> {
        let key = (!path.is_standard_input()).then(|| path.actual.clone());
        if run_state::with(|run| lock(&run.spent_pipes).contains(&path.actual)) {
            return Ok(Pipe(Arc::default()));
        }
        if let Some(pipe) = lock(&OPENED).get(&key) {
            return Ok(pipe.clone());
        }
        // Opening a FIFO waits for its writer, so no lock is held meanwhile.
        let pipe = match &key {
            Some(path) => Pipe::new(Box::new(File::open(path)?)),
            None => Pipe::new(Box::new(io::stdin())),
        };
        Ok(lock(&OPENED).entry(key).or_insert(pipe).clone())
    }

    fn new(rest: Bytes) -> Pipe {
        Pipe(Arc::new(Mutex::new(Some(Unread { sampled: Vec::new(), rest }))))
    }

    /// Reads from the start and uses nothing up. None after [`Pipe::consume`].
    pub fn sample(self) -> Option<Bytes> {
        let is_unread = lock(&self.0).is_some();
        is_unread.then(|| Box::new(Sample { pipe: self, position: 0 }) as Bytes)
    }

    /// Reads from the start, once.
    pub fn consume(self) -> Option<Bytes> {
        let Unread { sampled, rest } = lock(&self.0).take()?;
        // Another run may open a named pipe anew, for its next writer.
        let is_this = |path: &Option<PathBuf>, pipe: &mut Pipe| path.is_some() && Arc::ptr_eq(&pipe.0, &self.0);
        let spent: Vec<_> = lock(&OPENED).extract_if(.., is_this).filter_map(|(path, _)| path).collect();
        run_state::with(|run| lock(&run.spent_pipes).extend(spent));
        Some(Box::new(Cursor::new(sampled).chain(rest)))
    }
}

struct Sample {
    pipe: Pipe,
    position: usize,
}

impl Read for Sample {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let mut unread = lock(&self.pipe.0);
        let Unread { sampled, rest } =
            unread.as_mut().ok_or_else(|| io::Error::other("another stage is reading it"))?;
        if self.position == sampled.len() {
            let count = rest.read(out)?;
            sampled.extend_from_slice(&out[..count]);
        }
        let count = (&sampled[self.position..]).read(out)?;
        self.position += count;
        Ok(count)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_use_nothing_up_and_there_is_one_real_pass() {
        let pipe = Pipe::new(Box::new(&b"abcdef"[..]));
        for expected in ["ab", "abcd", "a"] {
            let sample = pipe.clone().sample().unwrap().take(expected.len() as u64);
            assert_eq!(io::read_to_string(sample).unwrap(), expected);
        }
        assert_eq!(io::read_to_string(pipe.clone().consume().unwrap()).unwrap(), "abcdef");
        assert!(pipe.clone().consume().is_none() && pipe.sample().is_none());
    }
}
