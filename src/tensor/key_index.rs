//! Numbers distinct strings of bytes in order of arrival: for vocabularies and counts.
//!
//! Those outgrow the processor's cache, so a search waits on memory. Unlike a general table, this one settles a short key
//! in its slot alone, and asks for the slots of many keys before it looks at the first.

use super::StringsBuilder;
use super::ops::simd::prefetch;

const AT_ONCE: usize = 32;
const SHORT: usize = size_of::<u64>();

/// Of a short key, its bytes and one more than its length. Of a longer one, its hash.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(C, packed(4))]
struct Signature {
    bits: u64,
    /// 0 in an empty slot.
    kind: u32,
}

impl Signature {
    const LONG: u32 = u32::MAX;

    #[inline(always)]
    fn of(key: &[u8]) -> Signature {
        let bits = match key.first_chunk() {
            _ if key.len() > SHORT => {
                return Signature { bits: xxhash_rust::xxh3::xxh3_64(key), kind: Signature::LONG };
            }
            Some(&bytes) => u64::from_le_bytes(bytes),
            None => key.iter().fold(0, |bits, &byte| bits << 8 | u64::from(byte)),
        };
        Signature { bits, kind: key.len() as u32 + 1 }
    }

    /// Its first slot among `count`, which is a power of two.
    #[inline(always)]
    fn home(self, count: usize) -> usize {
        const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
        let mixed = self.bits.wrapping_mul(ODD);
        ((mixed ^ mixed >> 32).wrapping_mul(ODD) >> (u64::BITS - count.ilog2())) as usize
    }
}

/// It holds fewer than 2^32 keys.
pub struct KeyIndex {
    /// At most half are in use.
    slots: Vec<(Signature, u32)>,
    keys: StringsBuilder,
}

impl KeyIndex {
    pub fn with_capacity(keys: usize) -> KeyIndex {
        KeyIndex {
            slots: vec![Default::default(); (2 * (keys + AT_ONCE)).next_power_of_two()],
            keys: StringsBuilder::default(),
        }
    }

    pub fn byte_size(&self) -> usize {
        size_of_val(&self.slots[..]) + self.keys.bytes.len() + self.keys.count() * size_of::<usize>()
    }

    /// In order of their numbers.
    pub fn into_keys(self) -> StringsBuilder {
        self.keys
    }

    /// Gives `found` the number of each of `count` keys, if it has one.
    #[inline]
    pub fn find_each<'a>(&self, count: usize, key: impl Fn(usize) -> &'a [u8], mut found: impl FnMut(Option<usize>)) {
        for start in (0..count).step_by(AT_ONCE) {
            let group = start..count.min(start + AT_ONCE);
            for (signature, at) in self.fetched(group.clone().map(&key)).into_iter().zip(group) {
                found(self.search(signature, || key(at)).ok());
            }
        }
    }

    /// Likewise, but a new key takes the next number.
    #[inline]
    pub fn number_each<'a>(&mut self, count: usize, key: impl Fn(usize) -> &'a [u8], mut found: impl FnMut(usize)) {
        for start in (0..count).step_by(AT_ONCE) {
            self.make_room();
            let group = start..count.min(start + AT_ONCE);
            for (signature, at) in self.fetched(group.clone().map(&key)).into_iter().zip(group) {
                found(self.search(signature, || key(at)).unwrap_or_else(|empty| {
                    self.slots[empty] = (signature, self.keys.count() as u32);
                    self.keys.push(key(at));
                    self.keys.count() - 1
                }));
            }
        }
    }

    #[inline(always)]
    fn fetched<'a>(&self, keys: impl Iterator<Item = &'a [u8]>) -> [Signature; AT_ONCE] {
        let mut signatures = [Signature::default(); AT_ONCE];
        for (signature, key) in signatures.iter_mut().zip(keys) {
            *signature = Signature::of(key);
            prefetch(std::slice::from_ref(&self.slots[signature.home(self.slots.len())]));
        }
        signatures
    }

    /// The key's number, or else the slot that it would take.
    #[inline(always)]
    fn search<'a>(&self, signature: Signature, key: impl Fn() -> &'a [u8]) -> Result<usize, usize> {
        let mut slot = signature.home(self.slots.len());
        loop {
            let (own, number) = self.slots[slot];
            if own == signature && (own.kind != Signature::LONG || self.keys.get(number as usize) == key()) {
                return Ok(number as usize);
            }
            if own.kind == 0 {
                return Err(slot);
            }
            slot = (slot + 1) & (self.slots.len() - 1);
        }
    }

    fn make_room(&mut self) {
        if 2 * (self.keys.count() + AT_ONCE) <= self.slots.len() {
            return;
        }
        let mut slots = vec![(Signature::default(), 0); 2 * self.slots.len()];
        // The first keys to arrive are mostly the common ones, so they get their own slots again.
        for number in 0..self.keys.count() {
            let entry = (Signature::of(self.keys.get(number)), number as u32);
            let mut slot = entry.0.home(slots.len());
            while slots[slot].0.kind != 0 {
                slot = (slot + 1) & (slots.len() - 1);
            }
            slots[slot] = entry;
        }
        self.slots = slots;
    }
}

#[cfg(test)]
mod tests {
    use rustc_hash::FxHashMap;

    use super::*;
    use crate::tensor::mix;

    #[test]
    fn it_numbers_keys_as_a_map_does() {
        let key = |at: u64| (0..mix(at, 99) % 12).map(|byte| (mix(at, byte) % 3) as u8).collect::<Vec<_>>();
        let (keys, mut map): (Vec<_>, _) = ((0..9000).map(key).collect(), FxHashMap::default());
        let (mut index, mut known) = (KeyIndex::with_capacity(0), keys.iter());
        index.number_each(
            6000,
            |at| &keys[at],
            |number| {
                let next = map.len();
                assert_eq!(number, *map.entry(known.next().unwrap()).or_insert(next));
            },
        );
        let mut all = keys.iter();
        index.find_each(keys.len(), |at| &keys[at], |number| assert_eq!(number, map.get(all.next().unwrap()).copied()));
    }
}
