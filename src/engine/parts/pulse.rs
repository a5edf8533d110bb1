//! Shows the other ranks that this one is at work on a part, while a slow store or a large buffer keeps it from reporting.
//!
//! They would gain nothing by doing that work too, since a step of training waits for every rank.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crossbeam_channel::{RecvTimeoutError, Sender, bounded};

use super::team::Team;

const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);

pub struct Pulse {
    is_busy: Arc<AtomicBool>,
    /// The thread ends when this is dropped.
    _stop: Sender<()>,
}

/// The pulse beats while this lives.
pub struct Busy(Arc<AtomicBool>);

impl Pulse {
    pub fn start(team: &Arc<Team>, rank: u64) -> Pulse {
        let is_busy = Arc::<AtomicBool>::default();
        let (stop, stopped) = bounded(0);
        if let Some(patience) = team.patience() {
            let team = team.clone();
            let is_busy = is_busy.clone();
            let beat = move || {
                while stopped.recv_timeout(SHORTEST_INTERVAL.max(patience / 4)) == Err(RecvTimeoutError::Timeout) {
                    if is_busy.load(Ordering::Relaxed) {
                        team.post_beat(rank);
                    }
                }
            };
            // Without the thread, the others only stand in sooner.
            _ = std::thread::Builder::new().name("tfp-pulse".into()).spawn(beat);
        }
        Pulse { is_busy, _stop: stop }
    }

    pub fn busy(&self) -> Busy {
        self.is_busy.store(true, Ordering::Relaxed);
        Busy(self.is_busy.clone())
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.store(false, Ordering::Relaxed);
    }
}
