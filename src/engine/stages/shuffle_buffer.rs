//! The buffer of a shuffle, from which items are drawn just as TensorFlow draws them.

use crate::tensor::Philox;
use crate::tensor::ops::simd::widest;

/// Random words are made this many blocks at a time.
const BLOCKS: usize = 32;
const WORDS: usize = 4 * BLOCKS;

pub struct ShuffleBuffer<T> {
    /// The queue is `items[front..]`. A ring would save moving it, but its wrapping can't be predicted.
    items: Vec<T>,
    front: usize,
    random: Philox,
    words: [[u32; 4]; BLOCKS],
    draws: u64,
}

impl<T: Copy> ShuffleBuffer<T> {
    pub fn new(items: Vec<T>, random: Philox) -> ShuffleBuffer<T> {
        let mut buffer = ShuffleBuffer { items, front: 0, random, words: [[0; 4]; BLOCKS], draws: 0 };
        buffer.make_words();
        buffer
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
            || self.random.blocks(self.draws / WORDS as u64 * BLOCKS as u64),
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
        self.make_room(1);
        self.items.push(item);
    }

    /// Moves the queue down in place of growing it, if that frees enough to be worth it.
    #[inline]
    fn make_room(&mut self, count: usize) {
        if self.items.len() + count > self.items.capacity() && self.front > self.len() / 4 {
            self.items.drain(..std::mem::take(&mut self.front));
        }
    }

    /// For each of `entering`, a draw and then a push; but much quicker. The queue must not be empty.
    pub fn exchange(&mut self, entering: impl ExactSizeIterator<Item = T>, mut drawn: impl FnMut(T)) {
        let (length, end) = (self.len(), self.draws + entering.len() as u64);
        let span = u32::try_from(length).unwrap_or(u32::MAX);
        self.make_room(entering.len());
        self.items.extend(entering);
        while self.draws < end {
            let words = &self.words.as_flattened()[self.draws as usize % WORDS..];
            let words = &words[..words.len().min((end - self.draws) as usize)];
            let items = &mut self.items[self.front..];
            for (front, word) in words.iter().enumerate() {
                let first = items[front];
                drawn(std::mem::replace(&mut items[front + (word % span) as usize], first));
            }
            self.count_draws(words.len());
        }
    }

    #[inline]
    fn count_draws(&mut self, count: usize) {
        (self.front, self.draws) = (self.front + count, self.draws + count as u64);
        if self.draws.is_multiple_of(WORDS as u64) {
            self.make_words();
        }
    }

    /// Takes a random item out, and puts the front one in its place.
    #[inline]
    pub fn draw(&mut self) -> Option<T> {
        let first = *self.items.get(self.front)?;
        let word = self.words.as_flattened()[self.draws as usize % WORDS];
        let slot = self.front + (word % u32::try_from(self.len()).unwrap_or(u32::MAX)) as usize;
        self.count_draws(1);
        Some(std::mem::replace(&mut self.items[slot], first))
    }
}
