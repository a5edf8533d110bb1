//! The order of a shuffle of elements that can be had by number, at four bytes for each in its buffer.

use super::shuffle_buffer::ShuffleBuffer;
use crate::tensor::Philox;

pub struct Order {
    total: usize,
    queue: ShuffleBuffer<u32>,
    /// The number of rows that have entered the queue.
    entered: usize,
}

impl Order {
    pub fn new(total: usize, capacity: usize, random: Philox) -> Order {
        let entered = total.min(capacity);
        Order { total, entered, queue: ShuffleBuffer::new((0..entered as u32).collect(), random) }
    }

    pub fn buffered(&self) -> usize {
        self.queue.len()
    }

    pub fn left(&self) -> u64 {
        self.total as u64 - self.queue.draws()
    }

    /// Passes over `count` draws, or as many as are left, and gives their number.
    pub fn skip(&mut self, count: u64) -> u64 {
        let left = self.left();
        if count < left {
            self.advance_to(self.queue.draws() + count);
        } else {
            self.queue.reset(vec![], self.total as u64);
            self.entered = self.total;
        }
        count.min(left)
    }

    /// Makes `count` draws, or as many as are left.
    pub fn draw(&mut self, count: usize, mut drawn: impl FnMut(u32)) {
        // Entering rows are queued ahead of their turn, so a long way is gone in steps.
        const STEP: usize = 4096;
        let refilled = count.min(self.total - self.entered);
        let end = self.entered + refilled;
        for start in (self.entered..end).step_by(STEP) {
            self.queue.exchange(start as u32..end.min(start + STEP) as u32, &mut drawn);
        }
        self.entered = end;
        (refilled..count).map_while(|_| self.queue.draw()).for_each(drawn);
    }

    /// Makes draws up to number `target`. A row stays in the queue for about as many draws as the queue is long, so
    /// a far target is reached by starting shortly before it with unknown rows, and seeing that they have all left.
    fn advance_to(&mut self, target: u64) {
        const UNKNOWN: u32 = u32::MAX;
        let (length, now) = (self.queue.len() as u64, self.queue.draws());
        let (last_full, mut lead) = (target.min(self.total as u64 - length), length.saturating_mul(24));
        while last_full > now + lead && self.entered < self.total {
            let (known, entered) = (self.queue.items().to_vec(), self.entered);
            self.queue.reset(vec![UNKNOWN; length as usize], last_full - lead);
            self.entered = (last_full - lead + length) as usize;
            self.draw(lead as usize, drop);
            if !self.queue.items().contains(&UNKNOWN) {
                break;
            }
            self.queue.reset(known, now);
            (self.entered, lead) = (entered, 2 * lead);
        }
        self.draw((target - self.queue.draws()) as usize, drop);
    }
}
