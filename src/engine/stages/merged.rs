//! Several `map`s and `filter`s as one job, which also parses its own rows if the input is files.
//!
//! Jobs run without knowing their elements' positions. Those are counted as each job is taken, in order, and only then is
//! a chunk that failed gone through again, so that its errors say what they would have without the merge.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::filter::{keep, passing};
use crate::engine::files::FileFeeder;
use crate::engine::{Context, Cursor, Feed, Feeder, Mark, Pipelined, Reader, Step, Stream, misfit};
use crate::error::{Error, Result};
use crate::plan::rules::ignores_position;
use crate::plan::{Chunk, Dataset, Files, ItemSpec, Node, Pieces, Scope, Transform};

pub fn open(stage: &Dataset, transforms: &Arc<[Transform]>, context: &Context) -> Box<dyn Stream> {
    let input = &stage.inputs[0];
    let scope = |transform: &Transform| transform.function.scope(input, context.scope());
    let chain = Arc::new(Chain {
        transforms: transforms.clone(),
        scopes: transforms.iter().map(scope).collect(),
        input: input.clone(),
        taken: Mutex::new(Taken { input: Mark::default(), positions: vec![0; transforms.len()] }),
    });
    let jobs = Jobs { stage: stage.clone(), chain: chain.clone(), context: context.clone(), input: None, fed: 0 };
    Merged { jobs: Pipelined::new(jobs, context).starting_at(4), chain }.boxed()
}

struct Chain {
    transforms: Arc<[Transform]>,
    scopes: Vec<Scope>,
    input: Dataset,
    taken: Mutex<Taken>,
}

/// Where things stand after the jobs that the consumer has taken.
struct Taken {
    input: Mark,
    /// How many elements have gone into each transform.
    positions: Vec<u64>,
}

/// A piece that a job has taken as far as it could.
struct Worked {
    /// How many elements went into each of the transforms that are done with it.
    counts: Vec<usize>,
    piece: Result<Chunk>,
}

impl Chain {
    fn taken(&self) -> MutexGuard<'_, Taken> {
        self.taken.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn has_filter(&self) -> bool {
        self.transforms.iter().any(|transform| transform.is_filter)
    }

    /// Transform number `level`, on a chunk that begins at `position` of its input.
    fn apply(&self, level: usize, chunk: &Chunk, position: u64) -> Pieces {
        let Transform { function, is_filter, site } = &self.transforms[level];
        let scope = self.scopes[level].advanced(position as usize);
        let pieces = if *is_filter { keep(function, chunk, scope) } else { function.apply(chunk, scope) };
        pieces.into_iter().map(|piece| piece.map_err(|error| site.iter().copied().fold(error, Error::at))).collect()
    }

    /// Goes on with the transforms that have graphs, and stops before one that fails.
    fn run_ahead(&self, mut worked: Worked) -> Worked {
        while let (Ok(chunk), Some(transform)) = (&worked.piece, self.transforms.get(worked.counts.len()))
            && chunk.len() > 0
            && let Some(Ok(results)) =
                transform.function.function.fixed_graph().map(|graph| graph.run(chunk, Scope::default()))
            && let Ok(next) =
                if transform.is_filter { passing(&transform.function, chunk.clone(), &results) } else { Ok(results) }
        {
            worked.counts.push(chunk.len());
            worked.piece = Ok(next);
        }
        worked
    }

    fn finish(&self, Worked { counts, piece }: Worked, positions: &mut [u64], pieces: &mut Pieces) {
        positions.iter_mut().zip(&counts).for_each(|(position, &count)| *position += count as u64);
        let level = counts.len();
        match piece {
            Ok(chunk) if level < self.transforms.len() && chunk.len() > 0 => {
                let results = self.apply(level, &chunk, positions[level]);
                positions[level] += chunk.len() as u64;
                for piece in results {
                    self.finish(Worked { counts: vec![0; level + 1], piece }, positions, pieces);
                }
            }
            piece => pieces.push(piece),
        }
    }

    fn finish_all(&self, worked: Vec<Worked>, positions: &mut [u64]) -> Pieces {
        let mut pieces = Pieces::new();
        worked.into_iter().for_each(|worked| self.finish(worked, positions, &mut pieces));
        pieces
    }
}

enum Input {
    Reader(Reader),
    Files(FileFeeder),
}

struct Jobs {
    stage: Dataset,
    chain: Arc<Chain>,
    context: Context,
    /// Chosen when it is first needed: a reader can skip, and files can't without running the functions too.
    input: Option<Input>,
    /// About how many elements have gone into jobs.
    fed: u64,
}

impl Jobs {
    /// None once it reads files itself.
    fn reader(&mut self) -> Result<Option<&mut Reader>> {
        if self.input.is_none() {
            let reads_files = self.stage.node.functions().any(|function| function.reads_files);
            self.input = Some(Input::Reader(self.chain.input.open(&self.context)?.for_reading_files(reads_files)));
        }
        Ok(if let Some(Input::Reader(reader)) = &mut self.input { Some(reader) } else { None })
    }

    /// The files, if a job may both parse and transform.
    fn files_to_parse(&self) -> Option<&Files> {
        let Node::Files(files) = &self.chain.input.node else { return None };
        let is_free = !self.context.is_shared && ignores_position(&self.chain.transforms[0].function);
        (is_free && (!files.source.has_large_tasks() || self.is_light(files))).then_some(files)
    }

    /// Whether it turns small values into a few numbers, so that a great many rows make no long or large job. Work on
    /// text may be slow, so for that there must be jobs enough to keep the threads even.
    fn is_light(&self, files: &Files) -> bool {
        const MOST_VALUES: usize = 256;
        const ROWS_A_THREAD: u64 = 1 << 19;
        let is_small = |leaf: &ItemSpec, may_be_text: bool| {
            let ItemSpec::Tensor(spec) = leaf else { return false };
            (may_be_text || !spec.dtype.is_string()) && spec.shape.size().is_some_and(|size| size <= MOST_VALUES)
        };
        let threads = self.context.pool.as_ref().map_or(1, |pool| pool.threads()) as u64;
        let takes_text = self.chain.input.size.exact() >= Some(threads * ROWS_A_THREAD)
            && self.stage.node.functions().all(|function| !function.reads_files && function.obstacle.is_none());
        let mut read =
            self.chain.input.spec.leaves().into_iter().enumerate().filter(|&(leaf, _)| files.fields.has(leaf));
        read.all(|(_, leaf)| is_small(leaf, takes_text))
            && self.stage.spec.leaves().into_iter().all(|leaf| is_small(leaf, false))
    }
}

impl Feeder for Jobs {
    fn feed(&mut self, mut rows: usize, mut demand: u64) -> Result<Feed> {
        // A filter can't know how many it needs. Doubling keeps both the waste and the number of jobs small.
        if self.chain.has_filter() && demand < self.fed {
            rows = rows.max((self.fed / 8).min(256) as usize);
            demand = self.fed;
        }
        if let (None, Some(files)) = (&self.input, self.files_to_parse()) {
            self.input = Some(Input::Files(FileFeeder::new(files, &self.context)?));
        }
        self.reader()?;
        let chain = self.chain.clone();
        let feed = match &mut self.input {
            Some(Input::Reader(reader)) => chunk_job(chain, reader, rows, demand),
            Some(Input::Files(files)) => file_job(chain, files, rows, demand),
            None => unreachable!("the input was just opened"),
        };
        self.fed += if let Feed::Job { rows, .. } = feed { rows as u64 } else { 0 };
        Ok(feed)
    }

    fn skip(&mut self, count: u64) -> Result<Option<u64>> {
        let chain = self.chain.clone();
        let Some(reader) = self.reader()?.filter(|_| !chain.has_filter()) else { return Ok(None) };
        let skipped = reader.skip(count)?;
        let mut taken = chain.taken();
        taken.input = reader.mark();
        taken.positions.iter_mut().for_each(|position| *position += skipped);
        Ok(Some(skipped))
    }

    fn count_left(&mut self, most: u64) -> Result<Option<u64>> {
        let has_filter = self.chain.has_filter();
        self.reader()?.filter(|_| !has_filter).map(|reader| reader.count_left(most)).transpose()
    }

    fn restore(&mut self, cursor: &Cursor) -> Result<()> {
        let ([input], true) = (&cursor.inputs[..], cursor.numbers.len() == self.chain.transforms.len()) else {
            return Err(misfit());
        };
        *self.chain.taken() = Taken { input: input.clone(), positions: cursor.numbers.clone() };
        self.reader()?.ok_or_else(misfit)?.restore(input)
    }
}

fn chunk_job(chain: Arc<Chain>, reader: &mut Reader, rows: usize, demand: u64) -> Feed {
    let position = reader.position();
    let piece = match reader.next_up_to(rows, demand) {
        Ok(Step::Rows(chunk)) => Ok(chunk),
        Ok(step) => return step.into(),
        Err(error) => Err(error),
    };
    let after = reader.mark();
    Feed::in_two_parts(piece.as_ref().map_or(0, Chunk::len), move || {
        let first = piece.map_or_else(|error| vec![Err(error)], |chunk| chain.apply(0, &chunk, position));
        let worked: Vec<_> =
            first.into_iter().map(|piece| chain.run_ahead(Worked { counts: vec![0], piece })).collect();
        move || {
            let mut taken = chain.taken();
            taken.input = after;
            chain.finish_all(worked, &mut taken.positions)
        }
    })
}

fn file_job(chain: Arc<Chain>, files: &mut FileFeeder, rows: usize, demand: u64) -> Feed {
    let before = files.cursor();
    let task = match files.next_task(rows, demand) {
        Ok(Some(task)) => Ok(task),
        Ok(None) if files.has_ended() => return Feed::End,
        Ok(None) => return Feed::Again,
        Err(error) => Err(error),
    };
    Feed::in_two_parts(task.as_ref().map_or(0, |task| task.most_rows()), move || {
        // The length of each piece as it was read, with none for an error.
        let (mut lengths, mut worked) = (Vec::new(), Vec::new());
        let mut add = |piece: Result<Chunk>| {
            lengths.push(piece.as_ref().ok().map(Chunk::len));
            worked.push(
                chain.run_ahead(Worked { counts: vec![], piece: piece.map_err(|error| chain.input.locate(error)) }),
            );
        };
        match task {
            Ok(task) => task.run().for_each(add),
            Err(error) => add(Err(error)),
        }
        move || {
            let Taken { input, positions } = &mut *chain.taken();
            if let Some(cursor) = before {
                *input = Mark {
                    cursor: Some(Arc::new(cursor)),
                    cursor_position: input.position,
                    position: input.position,
                    errors: None,
                };
            }
            lengths.into_iter().for_each(|length| input.advance(length));
            chain.finish_all(worked, positions)
        }
    })
}

struct Merged {
    jobs: Pipelined<Jobs>,
    chain: Arc<Chain>,
}

impl Stream for Merged {
    fn next(&mut self, demand: u64) -> Result<Step> {
        self.jobs.next(demand)
    }

    fn skip(&mut self, count: u64) -> Result<Option<u64>> {
        self.jobs.skip(count)
    }

    fn count_left(&mut self, most: u64) -> Result<Option<u64>> {
        self.jobs.count_left(most)
    }

    fn cursor(&mut self) -> Option<Cursor> {
        let Taken { input, positions } = &*self.chain.taken();
        self.jobs.is_between_jobs().then(|| Cursor {
            numbers: positions.clone(),
            inputs: vec![input.clone()],
            chunks: vec![],
        })
    }

    fn restore(&mut self, cursor: &Cursor) -> Result<()> {
        self.jobs.restore(cursor)
    }
}
