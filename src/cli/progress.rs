//! The progress bar of a long pass over a dataset. It is shown only on a terminal, and only while nothing else is.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};

use crate::engine::Tick;
use crate::plan::Dataset;
use crate::storage::run_state;

/// How long the terminal must have been still before a bar appears.
const DELAY: Duration = Duration::from_secs(1);
const REFRESH: Duration = Duration::from_millis(100);

pub struct Progress(Mutex<(Option<ProgressBar>, Instant)>);

impl Progress {
    pub fn new() -> Progress {
        Progress(Mutex::new((None, Instant::now())))
    }

    /// Makes way for other output.
    pub fn clear(&self) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = (None, Instant::now());
    }

    /// Follows one pass. Of passes that run inside one another, the outermost has the bar.
    pub fn watch(self: &Arc<Progress>, dataset: &Dataset) -> Option<Tick> {
        let is_outermost = Arc::strong_count(self) == 1;
        let mut pass = is_outermost.then(|| Pass {
            progress: self.clone(),
            elements: dataset.size.exact(),
            bytes: dataset.file_bytes.filter(|&bytes| bytes > 0),
            first_byte: bytes_read(),
            started: Instant::now(),
            drawn: Instant::now(),
        })?;
        Some(Box::new(move |position| pass.tick(position)))
    }
}

fn bytes_read() -> u64 {
    run_state::with(|run| run.bytes_read.load(Ordering::Relaxed))
}

struct Pass {
    progress: Arc<Progress>,
    /// How far it has come is known from its elements if their number is, and else from the bytes of its files.
    elements: Option<u64>,
    bytes: Option<u64>,
    first_byte: u64,
    started: Instant,
    drawn: Instant,
}

impl Pass {
    fn tick(&mut self, position: u64) {
        if self.drawn.elapsed() < REFRESH {
            return;
        }
        self.drawn = Instant::now();
        let (bar, still_since) = &mut *self.progress.0.lock().unwrap_or_else(PoisonError::into_inner);
        if still_since.elapsed().min(self.started.elapsed()) < DELAY {
            return;
        }
        let by_bytes =
            self.bytes.map(|total| (bytes_read() - self.first_byte, total)).filter(|(read, total)| read <= total);
        let share = self.elements.map(|total| (position, total)).or(by_bytes).filter(|&(done, _)| done > 0);
        let elapsed = self.started.elapsed();
        let mut message = format!(
            "{} elements, {}/s",
            HumanCount(position),
            HumanCount((position as f64 / elapsed.as_secs_f64()) as u64)
        );
        let bar = bar.get_or_insert_with(|| ProgressBar::no_length().with_finish(ProgressFinish::AndClear));
        if let Some((done, total)) = share {
            let left =
                Duration::try_from_secs_f64(elapsed.as_secs_f64() * total.saturating_sub(done) as f64 / done as f64);
            message += &format!(", {} left", indicatif::HumanDuration(left.unwrap_or_default()));
            bar.set_length(total);
            bar.set_position(done);
        }
        let template = if share.is_some() { "{wide_bar} {percent:>3}% {msg}" } else { "{spinner} {wide_msg}" };
        bar.set_style(ProgressStyle::with_template(template).expect("a valid template"));
        bar.set_message(message);
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        self.progress.clear();
    }
}
