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

    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn seek(&mut self, position: u64) {
        (self.position, self.block) = (position, self.block(position / 4));
    }

    /// The four words of block `number`.
    #[inline]
    pub fn block(&self, number: u64) -> [u32; 4] {
        self.blocks::<1>(number)[0]
    }

    /// `N` blocks from `first` on, computed side by side so that the rounds vectorise.
    #[inline(always)]
    pub fn blocks<const N: usize>(&self, first: u64) -> [[u32; 4]; N] {
        let halves = |value: u64| [value as u32, (value >> 32) as u32];
        let counter = |half: usize| std::array::from_fn(|block| halves(first.wrapping_add(block as u64))[half]);
        let (mut key, mut a, mut b): (_, [u32; N], [u32; N]) = (halves(self.key), counter(0), counter(1));
        let [mut c, mut d] = halves(self.stream).map(|half| [half; N]);
        for _ in 0..10 {
            for i in 0..N {
                let [low0, high0] = halves(0xD251_1F53 * u64::from(a[i]));
                let [low1, high1] = halves(0xCD9E_8D57 * u64::from(c[i]));
                (a[i], b[i], c[i], d[i]) = (high1 ^ b[i] ^ key[0], low1, high0 ^ d[i] ^ key[1], low0);
            }
            key = [key[0].wrapping_add(0x9E37_79B9), key[1].wrapping_add(0xBB67_AE85)];
        }
        std::array::from_fn(|i| [a[i], b[i], c[i], d[i]])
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
        assert_eq!(stream.blocks::<8>(0)[5], stream.block(5));
    }
}
