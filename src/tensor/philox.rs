//! Philox-4x32-10, the counter-based generator that TensorFlow uses. Seeded results depend on every bit of it.

#[derive(Clone, Debug)]
pub struct Philox {
    key: u64,
    stream: u64,
    /// The number of words given out.
    position: u64,
    block: [u32; 4],
}

impl Philox {
    pub fn new(key: u64, stream: u64) -> Philox {
        Philox { key, stream, position: 0, block: [0; 4] }
    }

    /// The four words of block `number`.
    #[inline]
    pub fn block(&self, number: u64) -> [u32; 4] {
        let halves = |value: u64| [value as u32, (value >> 32) as u32];
        let (mut key, [a, b], [c, d]) = (halves(self.key), halves(number), halves(self.stream));
        let mut words = [a, b, c, d];
        for _ in 0..10 {
            let [low0, high0] = halves(0xD251_1F53 * u64::from(words[0]));
            let [low1, high1] = halves(0xCD9E_8D57 * u64::from(words[2]));
            words = [high1 ^ words[1] ^ key[0], low1, high0 ^ words[3] ^ key[1], low0];
            key = [key[0].wrapping_add(0x9E37_79B9), key[1].wrapping_add(0xBB67_AE85)];
        }
        words
    }

    /// Makes word number `position` the next one.
    pub fn seek(&mut self, position: u64) {
        self.position = position;
        self.block = self.block(position / 4);
    }

    #[inline]
    pub fn next_u32(&mut self) -> u32 {
        let word = (self.position % 4) as usize;
        if word == 0 {
            self.block = self.block(self.position / 4);
        }
        self.position += 1;
        self.block[word]
    }

    pub fn next_u64(&mut self) -> u64 {
        u64::from(self.next_u32()) | u64::from(self.next_u32()) << 32
    }

    /// An integer from 0 up to `bound`.
    pub fn below(&mut self, bound: u64) -> u64 {
        ((u128::from(self.next_u64()) * u128::from(bound)) >> 64) as u64
    }

    /// A float from 0 up to 1.
    pub fn unit_f32(&mut self) -> f32 {
        (self.next_u32() >> 8) as f32 / (1u32 << 24) as f32
    }

    pub fn unit_f64(&mut self) -> f64 {
        (self.next_u64() >> 11) as f64 / (1u64 << 53) as f64
    }
}

/// Folds `value` into a key, so that different sequences of values give unrelated keys. SplitMix64's finaliser.
pub fn mix(key: u64, value: u64) -> u64 {
    let scramble = |mut z: u64| {
        z = (z ^ (z >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        z ^ (z >> 31)
    };
    scramble(scramble(key.wrapping_add(0x9E37_79B9_7F4A_7C15)).wrapping_add(value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_tensorflow() {
        let mut stream = Philox::new(87_654_321, 42);
        assert_eq!([(); 4].map(|()| stream.next_u32()), [2985944072, 4132877644, 929418493, 249609589]);
        stream.seek(2);
        assert_eq!(stream.next_u32(), 929418493);
    }
}
