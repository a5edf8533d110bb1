//! Runs a stage's work on the pool a job at a time, in order, with bounded read-ahead.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;

use super::pool::Pool;
use super::{Context, Cursor, Reader, Step, Stream, misfit};
use crate::error::Result;
use crate::plan::{Chunk, Pieces};

/// A job's results should stay in a core's cache for the next stage, and its time keep the threads even.
const JOB_BYTES: usize = 512 << 10;
const JOB_TIME: Duration = Duration::from_millis(4);
/// A job of a host's code pays to enter the host, or to reach another process.
const HOST_JOB_BYTES: usize = 4 << 20;
const HOST_JOB_TIME: Duration = Duration::from_millis(20);
const WIDE_JOB_BYTES: usize = 4 << 20;
const WIDE_JOB_TIME: Duration = Duration::from_millis(50);
/// A quicker job is done on the spot: handing it over would cost more.
const WORTH_A_THREAD: Duration = Duration::from_micros(30);
/// So is a large job whose input took so many times as long to come: in the pool's queue it would hold that memory.
const SLIGHT_SHARE: u32 = 4;
/// Enough to keep the workers busy while the consumer does a stage's serial work.
const JOBS_A_THREAD: usize = 4;
const READ_AHEAD_BYTES: usize = 32 << 20;
/// Where jobs are so large that fewer would leave threads idle.
const MOST_READ_AHEAD_BYTES: usize = 256 << 20;

/// The serial half of a parallel stage: it cuts its input into jobs.
pub trait Feeder: Send {
    /// A job of about `rows` elements, when the consumer may need `demand` more than earlier jobs give.
    fn feed(&mut self, rows: usize, demand: u64) -> Result<Feed>;

    /// As [`Stream::skip`].
    fn skip(&mut self, _count: u64) -> Result<Option<u64>> {
        Ok(None)
    }

    /// As [`Stream::count_left`].
    fn count_left(&mut self, _most: u64) -> Result<Option<u64>> {
        Ok(None)
    }

    /// As [`Stream::batch_sizes_left`].
    fn batch_sizes_left(&mut self, _most: u64) -> Result<Option<Vec<usize>>> {
        Ok(None)
    }

    /// As [`Stream::input`].
    fn input(&mut self) -> Option<&mut Reader> {
        None
    }

    /// As [`Stream::cursor`], for the state before the next job.
    fn cursor(&mut self) -> Option<Cursor> {
        self.input().map(Reader::as_cursor)
    }

    fn restore(&mut self, cursor: &Cursor) -> Result<()> {
        self.input().ok_or_else(misfit)?.restore_cursor(cursor)
    }
}

/// What is left of a job for the consumer's thread, which takes jobs in order.
type Finish = Box<dyn FnOnce() -> Pieces + Send>;

pub enum Feed {
    /// Work that gives at most `rows` elements.
    Job {
        rows: usize,
        work: Box<dyn FnOnce() -> Finish + Send>,
    },
    Again,
    End,
}

impl Feed {
    pub fn job(rows: usize, work: impl FnOnce() -> Pieces + Send + 'static) -> Feed {
        Feed::in_two_parts(rows, || {
            let pieces = work();
            || pieces
        })
    }

    /// `work` gives what the consumer must do once it has taken every earlier job.
    pub fn in_two_parts<F: FnOnce() -> Pieces + Send + 'static>(
        rows: usize,
        work: impl FnOnce() -> F + Send + 'static,
    ) -> Feed {
        Feed::Job { rows, work: Box::new(|| Box::new(work())) }
    }
}

impl From<Step> for Feed {
    fn from(step: Step) -> Feed {
        match step {
            Step::Rows(chunk) => Feed::job(chunk.len(), || vec![Ok(chunk)]),
            Step::Again => Feed::Again,
            Step::End => Feed::End,
        }
    }
}

enum Outcome {
    Done(Finish, Duration),
    Coming(Receiver<(Finish, Duration)>),
}

impl Outcome {
    fn is_ready(&self) -> bool {
        match self {
            Outcome::Done(..) => true,
            Outcome::Coming(result) => !result.is_empty(),
        }
    }
}

pub struct Pipelined<F> {
    feeder: F,
    ended: bool,
    pool: Option<Arc<Pool>>,
    is_resumable: bool,
    /// Jobs in order, each with its number of rows and the feeder's state before it.
    jobs: VecDeque<(usize, Option<Cursor>, Outcome)>,
    ready: VecDeque<Result<Chunk>>,
    /// What the last job's cost suggests for the next: its rows, and how many jobs to keep going.
    job_rows: usize,
    depth: usize,
    /// The time of the last job, if its results were large.
    large_job_time: Option<Duration>,
    calls_host: bool,
    chunk_rows: usize,
    grain: usize,
    /// How far the jobs so far reach past a multiple of the grain.
    overhang: usize,
}

impl<F: Feeder> Pipelined<F> {
    pub fn new(feeder: F, context: &Context) -> Pipelined<F> {
        Pipelined {
            feeder,
            ended: false,
            is_resumable: context.is_resumable,
            pool: context.pool.clone(),
            jobs: VecDeque::new(),
            ready: VecDeque::new(),
            job_rows: 1,
            depth: 1,
            large_job_time: None,
            calls_host: false,
            chunk_rows: context.chunk_rows,
            grain: context.grain,
            overhang: 0,
        }
    }

    /// Expects jobs to be cheap, so that a short input isn't cut up to find that out.
    pub fn starting_at(self, job_rows: usize) -> Pipelined<F> {
        Pipelined { job_rows: job_rows.clamp(1, self.chunk_rows), ..self }
    }

    /// Makes its jobs long enough for a function that `calls_host`.
    pub fn calling_host(self, calls_host: bool) -> Pipelined<F> {
        Pipelined { calls_host, ..self }
    }

    /// Whether all the pieces of the jobs that have been taken have been given.
    pub fn is_between_jobs(&self) -> bool {
        self.ready.is_empty()
    }

    /// The feeder, if it stands just where the consumer does.
    fn idle_feeder(&mut self) -> Option<&mut F> {
        (!self.ended && self.jobs.is_empty() && self.ready.is_empty()).then_some(&mut self.feeder)
    }

    fn start_jobs(&mut self, demand: u64) {
        let began = Instant::now();
        for _ in 0..2 * self.depth {
            if self.ended || self.jobs.len() >= self.depth {
                return;
            }
            // Where the input is what takes the time, more jobs would only hold memory and keep the consumer waiting.
            if self.jobs.front().is_some_and(|(.., oldest)| oldest.is_ready()) && began.elapsed() > JOB_TIME {
                return;
            }
            let promised: usize = self.jobs.iter().map(|(rows, ..)| rows).sum();
            let unmet @ 1.. = demand.saturating_sub(promised as u64) else { return };
            let cursor = if self.is_resumable { self.feeder.cursor() } else { None };
            let excess = if self.job_rows >= self.grain { (self.overhang + self.job_rows) % self.grain } else { 0 };
            let feeding = Instant::now();
            match self.feeder.feed(((self.job_rows - excess) as u64).min(unmet) as usize, unmet) {
                Ok(Feed::Job { rows, work }) => {
                    self.overhang = (self.overhang + rows) % self.grain;
                    let timed = || {
                        let start = Instant::now();
                        (work(), start.elapsed())
                    };
                    // A job that meets the whole demand would only be waited for.
                    let is_ahead = self.depth > 1 && (rows as u64) < demand;
                    let is_slight = self.large_job_time.is_some_and(|time| feeding.elapsed() > time * SLIGHT_SHARE);
                    let outcome = match &self.pool {
                        Some(pool) if is_ahead && !is_slight => Outcome::Coming(pool.submit(timed)),
                        _ => {
                            let (finish, time) = timed();
                            Outcome::Done(finish, time)
                        }
                    };
                    self.jobs.push_back((rows, cursor, outcome));
                }
                Ok(Feed::Again) => {}
                Ok(Feed::End) => self.ended = true,
                Err(error) => {
                    return self.jobs.push_back((
                        0,
                        cursor,
                        Outcome::Done(Box::new(|| vec![Err(error)]), Duration::ZERO),
                    ));
                }
            }
        }
    }

    fn adapt(&mut self, rows: usize, pieces: &Pieces, time: Duration) {
        let bytes =
            pieces.iter().flatten().map(|chunk| chunk.len().saturating_mul(chunk.row_bytes())).sum::<usize>().max(1);
        let (job_bytes, job_time) =
            if self.calls_host { (HOST_JOB_BYTES, HOST_JOB_TIME) } else { (JOB_BYTES, JOB_TIME) };
        let room = f64::min(job_bytes as f64 / bytes as f64, job_time.as_secs_f64() / time.as_secs_f64().max(1e-9));
        // A job cut short by its input says little about a larger one, so it can only shrink the next.
        let most = self.job_rows.max(rows.saturating_mul(16)).min(self.chunk_rows);
        // Each column of a chunk has a fixed cost, which a wide record must spread over more rows.
        let columns = pieces.iter().flatten().next().map_or(0, Chunk::column_count);
        let least = columns
            .min(rows * WIDE_JOB_BYTES / bytes)
            .min(rows * WIDE_JOB_TIME.as_micros() as usize / (time.as_micros() as usize).max(1));
        self.job_rows = ((rows as f64 * room) as usize).max(least).clamp(1, most);
        self.large_job_time = (bytes > WIDE_JOB_BYTES).then_some(time);
        let expected = time.mul_f64(self.job_rows as f64 / rows as f64);
        self.depth = match &self.pool {
            Some(pool) if expected >= WORTH_A_THREAD => {
                let busy = (MOST_READ_AHEAD_BYTES / bytes).min(pool.threads() + 1);
                (READ_AHEAD_BYTES / bytes).max(busy).clamp(1, JOBS_A_THREAD * pool.threads())
            }
            _ => 1,
        };
    }
}

impl<F: Feeder> Stream for Pipelined<F> {
    fn next(&mut self, demand: u64) -> Result<Step> {
        if self.ready.is_empty() {
            self.start_jobs(demand);
            let Some((rows, _, outcome)) = self.jobs.pop_front() else {
                return Ok(if self.ended { Step::End } else { Step::Again });
            };
            let (finish, time) = match outcome {
                Outcome::Done(finish, time) => (finish, time),
                Outcome::Coming(result) => self.pool.as_ref().expect("the pool that took the job").wait(&result)?,
            };
            let pieces = finish();
            if rows > 0 {
                self.adapt(rows, &pieces, time);
            }
            self.ready.extend(pieces);
        }
        self.ready.pop_front().map_or(Ok(Step::Again), |piece| piece.map(Step::Rows))
    }

    fn skip(&mut self, count: u64) -> Result<Option<u64>> {
        self.idle_feeder().map_or(Ok(None), |feeder| feeder.skip(count))
    }

    fn count_left(&mut self, most: u64) -> Result<Option<u64>> {
        self.idle_feeder().map_or(Ok(None), |feeder| feeder.count_left(most))
    }

    fn batch_sizes_left(&mut self, most: u64) -> Result<Option<Vec<usize>>> {
        self.idle_feeder().map_or(Ok(None), |feeder| feeder.batch_sizes_left(most))
    }

    fn cursor(&mut self) -> Option<Cursor> {
        match self.jobs.front() {
            _ if !self.ready.is_empty() => None,
            Some((_, before, _)) => before.clone(),
            None => self.feeder.cursor(),
        }
    }

    fn restore(&mut self, cursor: &Cursor) -> Result<()> {
        self.feeder.restore(cursor)
    }
}
