//! The buffer of a shuffle, from which items are drawn just as TensorFlow draws them.

use crate::tensor::Philox;
use crate::tensor::ops::simd::widest;

/// Random words are made this many blocks at a time.
const BLOCKS: usize = 32;

pub struct Lottery<T> {
    /// The queue is `items[front..]`. A ring would save moving it, but its wrapping can't be predicted.
    items: Vec<T>,
    front: usize,
    random: Philox,
    words: [[u32; 4]; BLOCKS],
    draws: u64,
}

impl<T: Copy> Lottery<T> {
    pub fn new(items: Vec<T>, random: Philox) -> Lottery<T> {
        let mut lottery = Lottery { items, front: 0, random, words: [[0; 4]; BLOCKS], draws: 0 };
        lottery.make_words();
        lottery
    }

    /// Goes on with `items`, as if `draws` had been made.
    pub fn reset(&mut self, items: Vec<T>, draws: u64) {
        (self.items, self.front, self.draws) = (items, 0, draws);
        self.make_words();
    }

    pub fn draws(&self) -> u64 {
        self.draws
    }

    fn make_words(&mut self) {
        self.words = widest(
            #[inline(always)]
            || self.random.blocks(self.draws / (4 * BLOCKS as u64) * BLOCKS as u64),
        );
    }

    pub fn items(&self) -> &[T] {
        &self.items[self.front..]
    }

    pub fn items_mut(&mut self) -> &mut [T] {
        &mut self.items[self.front..]
    }

    pub fn len(&self) -> usize {
        self.items.len() - self.front
    }

    #[inline]
    pub fn push(&mut self, item: T) {
        if self.items.len() == self.items.capacity() && self.front > self.len() / 4 {
            self.items.drain(..std::mem::take(&mut self.front));
        }
        self.items.push(item);
    }

    /// Takes a random item out, and puts the front one in its place.
    #[inline]
    pub fn draw(&mut self) -> Option<T> {
        let first = *self.items.get(self.front)?;
        let word = self.words.as_flattened()[self.draws as usize % (4 * BLOCKS)];
        let slot = self.front + (word % u32::try_from(self.len()).unwrap_or(u32::MAX)) as usize;
        (self.front, self.draws) = (self.front + 1, self.draws + 1);
        if self.draws.is_multiple_of(4 * BLOCKS as u64) {
            self.make_words();
        }
        Some(std::mem::replace(&mut self.items[slot], first))
    }
}
