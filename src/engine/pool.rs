//! The worker threads of one pass. Tasks never wait on the pool, so it can't deadlock.

use std::sync::Once;

use crossbeam_channel::{Receiver, Sender, bounded, select_biased, unbounded};

use super::profile;
use crate::error::{Culprit, Result, fault};
use crate::interrupt;
use crate::storage::run_state;

type Task = Box<dyn FnOnce() + Send>;

pub struct Pool {
    workers: usize,
    /// Small pipelines never submit a task, and so never pay for a thread.
    started: Once,
    submitted: Sender<Task>,
    waiting: Receiver<Task>,
}

impl Pool {
    pub fn new(workers: usize) -> Pool {
        let (submitted, waiting) = unbounded();
        Pool { workers, started: Once::new(), submitted, waiting }
    }

    /// The workers and the consumer, who lends a hand while it waits.
    pub fn threads(&self) -> usize {
        self.workers + 1
    }

    pub fn submit<T: Send + 'static>(&self, task: impl FnOnce() -> T + Send + 'static) -> Receiver<T> {
        self.started.call_once(|| {
            for _ in 0..self.workers {
                let (waiting, flag) = (self.waiting.clone(), interrupt::flag());
                let run = run_state::current();
                // If the system refuses a thread, the consumer does its share.
                _ = std::thread::Builder::new().name("tfp-worker".into()).spawn(move || {
                    interrupt::heed(flag);
                    run_state::enter(&run);
                    waiting.into_iter().for_each(|task| task());
                });
            }
        });
        let ((done, result), meter) = (bounded(1), profile::running());
        _ = self.submitted.send(Box::new(move || _ = done.send(profile::charging(meter, task))));
        result
    }

    /// Runs other tasks until `result` is there.
    pub fn wait<T>(&self, result: &Receiver<T>) -> Result<T> {
        profile::charging(None, || {
            loop {
                select_biased! {
                    recv(result) -> value => {
                        return value.map_err(|_| fault!("a worker thread crashed"; "this is a bug in tfp: please report it").blaming(Culprit::Tfp));
                    }
                    recv(self.waiting) -> task => task.into_iter().for_each(|task| task()),
                }
            }
        })
    }
}

/// Tasks not yet begun are dropped; each worker stops after the one in hand.
impl Drop for Pool {
    fn drop(&mut self) {
        self.waiting.try_iter().for_each(drop);
    }
}
