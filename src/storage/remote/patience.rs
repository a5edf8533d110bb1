//! How long a request that fails is tried again. Nothing else retries: the library's own retries are switched off.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use super::failure::Failure;

const STALLS_FOR_A_READ: u32 = 6;
/// A write that gives up loses all the work that went into it.
const STALLS_FOR_A_WRITE: u32 = 15;
const BRIEF: Duration = Duration::from_secs(6);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// A server that asks for a longer wait than this is taken to refuse.
pub const LONGEST_WAIT: Duration = Duration::from_secs(3600);
/// How often one request waits as it is told to, before those waits count against its patience too.
const MOST_WAITS: u32 = 12;

#[derive(Clone, Copy)]
pub struct Patience {
    pub usual: Duration,
    /// For a server that has never been reached.
    if_unreachable: Duration,
}

impl Patience {
    pub fn for_reading(stall: Duration) -> Patience {
        let usual = stall * STALLS_FOR_A_READ;
        Patience { usual, if_unreachable: usual }
    }

    /// Finding and listing are a run's first requests, so a wrong endpoint should soon show.
    pub fn for_finding(stall: Duration) -> Patience {
        let usual = stall * STALLS_FOR_A_READ;
        Patience { usual, if_unreachable: usual.min(BRIEF) }
    }

    pub fn for_writing(stall: Duration) -> Patience {
        Patience { usual: stall * STALLS_FOR_A_WRITE, ..Patience::for_reading(stall) }
    }

    pub fn brief(stall: Duration) -> Patience {
        let usual = Patience::for_finding(stall).if_unreachable;
        Patience { usual, if_unreachable: usual }
    }

    pub fn tries(self) -> Tries {
        Tries { patience: self, began: Instant::now(), spent: Duration::ZERO, pause: FIRST_PAUSE, waits: 0 }
    }

    /// Repeats `attempt` while it fails in a way that may pass.
    pub async fn retry<T, F>(self, attempt: impl Fn() -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let mut tries = self.tries();
        loop {
            match attempt().await {
                Ok(value) => return Ok(value),
                Err(failure) => tries.pause_after(failure).await?,
            }
        }
    }
}

/// The attempts at one request.
pub struct Tries {
    patience: Patience,
    /// When the latest attempt began.
    began: Instant,
    spent: Duration,
    pause: Duration,
    waits: u32,
}

impl Tries {
    /// Returns when it is time for another attempt, or gives `failure` back if there is to be none.
    pub async fn pause_after(&mut self, failure: Failure) -> Result<(), Failure> {
        let wait = failure.refusal().and_then(|refusal| refusal.wait).unwrap_or_default();
        if !failure.may_pass() || wait > LONGEST_WAIT {
            return Err(failure);
        }
        // Ranks that failed together should not all come back together.
        let jitter = self.pause.mul_f64((RandomState::new().hash_one(()) % 256) as f64 / 1024.0);
        let mut pause = self.pause + jitter;
        if !wait.is_zero() && self.waits < MOST_WAITS {
            self.waits += 1;
            pause = wait + jitter;
        } else {
            let is_unreachable = matches!(failure, Failure::Unreachable(_));
            let limit = if is_unreachable { self.patience.if_unreachable } else { self.patience.usual };
            // A long transfer that breaks near its end must not use up all the patience by itself.
            self.spent += self.began.elapsed().min(self.patience.usual / 3);
            if self.spent >= limit {
                return Err(failure);
            }
            pause = pause.min(limit - self.spent).max(wait);
            self.spent += pause;
            self.pause = (2 * self.pause).min(LONGEST_PAUSE);
        }
        tokio::time::sleep(pause).await;
        self.began = Instant::now();
        Ok(())
    }
}
