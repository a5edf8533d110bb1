//! The parts of objects that are on their way or have just come, from the disk if they are there.

use std::collections::VecDeque;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use rustc_hash::FxHashMap;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use super::client::Client;
use super::disk::{Disk, Lookup};
use super::failure::Failure;
use super::http::most_requests;
use super::lock;
use super::object::Object;
use super::target::Target;
use crate::error::Result;

const MOST_HELD_BYTES: u64 = 256 << 20;
const MOST_HELD_BLOCKS: usize = 16 << 10;
/// How many large blocks stay after nearly all of each has been read, for the jobs that are still under way.
const MOST_SPENT_BLOCKS: usize = 12;
const LARGE_BLOCK_BYTES: u64 = 256 << 10;

type Fetch = Shared<BoxFuture<'static, Result<Bytes, Failure>>>;

pub struct Blocks {
    held: Mutex<Held>,
    supply: Arc<Supply>,
}

#[derive(Default)]
struct Held {
    by_name: FxHashMap<u128, HeldBlock>,
    bytes: u64,
    turn: u64,
    /// The names of the large blocks that have been read, oldest first.
    spent: VecDeque<u128>,
}

struct HeldBlock {
    fetch: Fetch,
    bytes: u64,
    /// The turn at which it was last asked for.
    turn: u64,
    /// How many more of its bytes must be read before it counts as spent.
    unread: u64,
}

impl Held {
    fn remove(&mut self, name: u128) {
        self.bytes -= self.by_name.remove(&name).map_or(0, |block| block.bytes);
    }

    /// Drops the blocks that were asked for longest ago. Finding those takes a sort, so it frees an eighth at a time.
    fn make_room(&mut self, bytes: u64) {
        let most_bytes = MOST_HELD_BYTES.min(crate::memory::budget());
        if self.bytes + bytes <= most_bytes && self.by_name.len() < MOST_HELD_BLOCKS {
            return;
        }
        let mut by_age: Vec<_> = self.by_name.iter().map(|(&name, block)| (block.turn, name)).collect();
        by_age.sort_unstable();
        for (_, name) in by_age {
            if self.bytes + bytes <= most_bytes / 8 * 7 && self.by_name.len() < MOST_HELD_BLOCKS / 8 * 7 {
                return;
            }
            self.remove(name);
        }
    }
}

struct Supply {
    disk: Option<Arc<Disk>>,
    requests: Semaphore,
    patience: Duration,
}

impl Supply {
    async fn fetch(&self, object: &Object, target: &Target, range: Range<u64>) -> Result<Bytes, Failure> {
        let _permit = self.requests.acquire().await;
        let name = object.name_of(&range);
        let start = Instant::now();
        let mut claim = None;
        while let Some(disk) = self.disk.clone().filter(|_| object.may_be_kept() && start.elapsed() < self.patience / 4)
        {
            match spawn_blocking(move || disk.look_up(name)).await {
                Ok(Ok(Lookup::Found(bytes))) => return Ok(bytes),
                Ok(Ok(Lookup::Busy)) => tokio::time::sleep(Duration::from_millis(5)).await,
                Ok(Ok(Lookup::Claimed(own))) => {
                    claim = Some(own);
                    break;
                }
                // The disk only saves time, so a read does without it.
                _ => break,
            }
        }
        let bytes = object.download(target, range).await?;
        if let Some((claim, disk)) = claim.zip(self.disk.clone()) {
            let bytes = bytes.clone();
            _ = spawn_blocking(move || disk.keep(claim, &bytes)).await;
        }
        Ok(bytes)
    }
}

impl Blocks {
    pub fn new(cache_folder: Option<PathBuf>, patience: Duration) -> Result<Blocks> {
        let supply = Supply {
            disk: Disk::under(cache_folder)?.map(Arc::new),
            requests: Semaphore::new(most_requests()),
            patience,
        };
        Ok(Blocks { held: Mutex::default(), supply: Arc::new(supply) })
    }
}

impl Client {
    /// Starts to fetch a block, unless that has been done.
    pub fn request(&self, object: &Arc<Object>, range: Range<u64>) -> Result<Fetch> {
        let name = object.name_of(&range);
        let bytes = range.end - range.start;
        let held = &mut *lock(&self.blocks.held);
        held.turn += 1;
        if let Some(block) = held.by_name.get_mut(&name) {
            block.turn = held.turn;
            return Ok(block.fetch.clone());
        }
        held.make_room(bytes);
        let supply = self.blocks.supply.clone();
        let target = self.target(&object.address)?;
        let object = object.clone();
        let task = self.handle.spawn(async move { supply.fetch(&object, &target, range).await });
        let fetch = task
            .map(|outcome| outcome.unwrap_or_else(|_| Err(Failure::Network("a request crashed".into()))))
            .boxed()
            .shared();
        // A reader never reads the padding and headers that lie between its records.
        let unread = bytes - bytes / 16;
        held.by_name.insert(name, HeldBlock { fetch: fetch.clone(), bytes, turn: held.turn, unread });
        held.bytes += bytes;
        Ok(fetch)
    }

    /// Whether a block is in memory or on its way. If so, this counts as asking for it.
    pub fn holds(&self, object: &Object, range: &Range<u64>) -> bool {
        let name = object.name_of(range);
        let held = &mut *lock(&self.blocks.held);
        held.turn += 1;
        held.by_name.get_mut(&name).map(|block| block.turn = held.turn).is_some()
    }

    /// Waits for a block. It stays in memory until it is released, or crowded out.
    pub fn block(&self, object: &Arc<Object>, range: Range<u64>) -> Result<Result<Bytes, Failure>> {
        let fetch = self.request(object, range.clone())?;
        let outcome = match fetch.clone().now_or_never() {
            // It was asked for ahead of its turn, perhaps in an outage that is long over.
            Some(Err(failure)) if failure.may_pass() => {
                self.release(object, &range);
                self.wait(self.request(object, range.clone())?)?
            }
            Some(outcome) => outcome,
            None => self.wait(fetch)?,
        };
        Ok(outcome.inspect_err(|_| self.release(object, &range)))
    }

    /// Notes that `count` bytes of a block have been read, so that reading in order holds little of what it has passed.
    pub fn spend(&self, object: &Object, range: &Range<u64>, count: u64) {
        if range.end - range.start < LARGE_BLOCK_BYTES {
            return;
        }
        let name = object.name_of(range);
        let held = &mut *lock(&self.blocks.held);
        let Some(block) = held.by_name.get_mut(&name).filter(|block| block.unread > 0) else { return };
        block.unread = block.unread.saturating_sub(count);
        if block.unread == 0 {
            held.spent.push_back(name);
        }
        if held.spent.len() > MOST_SPENT_BLOCKS
            && let Some(oldest) = held.spent.pop_front()
        {
            held.remove(oldest);
        }
    }

    pub fn release(&self, object: &Object, range: &Range<u64>) {
        lock(&self.blocks.held).remove(object.name_of(range));
    }
}
