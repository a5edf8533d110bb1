//! Huffman-coded bits to the coefficients of a block.

use std::ops::Range;

/// Nearly all codes are this short, and take one look in a table.
const QUICK_BITS: usize = 11;
const END_OF_IMAGE: u8 = 0xd9;
const FIRST_RESTART: u8 = 0xd0;
/// The advance of the symbol that ends a block.
const END: u8 = 128;

/// The row-major place of each coefficient in the order of the file. Those past the last go to a spare place.
pub const ZIGZAG: [u8; 256] = {
    let (mut places, mut at, mut diagonal) = ([64; 256], 0, 0);
    while diagonal < 15 {
        let mut step = 0;
        while step <= diagonal {
            let row = if diagonal % 2 == 1 { step } else { diagonal - step };
            if row < 8 && diagonal - row < 8 {
                places[at] = 8 * row + diagonal - row;
                at += 1;
            }
            step += 1;
        }
        diagonal += 1;
    }
    places
};

/// Row-major, with spare places after the 64.
pub type Coefficients = [i16; 72];

/// What a code means.
#[derive(Clone, Copy, Default)]
#[repr(align(4))]
struct Symbol {
    /// Of the code and the value that follows it; 0 for no symbol.
    total_bits: u8,
    code_bits: u8,
    value_bits: u8,
    /// How many coefficients it moves on.
    advance: u8,
}

pub struct Code {
    quick: Box<[Symbol; 1 << QUICK_BITS]>,
    /// The longer codes, ascending, each as the first 16-bit number past those that begin with it.
    long: Vec<(u32, Symbol)>,
}

impl Code {
    /// `counts` says how many of `symbols` have a code of each length from 1.
    pub fn new(counts: &[u8; 16], symbols: &[u8], is_first_coefficient: bool) -> Option<Code> {
        let (mut code, mut start) = (Code { quick: Box::new([Symbol::default(); _]), long: vec![] }, 0usize);
        let lengths = (1..=16).zip(counts).flat_map(|(length, &count)| std::iter::repeat_n(length, count.into()));
        for (code_bits, &symbol) in lengths.zip(symbols) {
            let (value_bits, advance) = match (symbol >> 4, symbol & 15) {
                (1.., _) if is_first_coefficient => return None,
                (..15, 0) => (0, END),
                (zeros, value_bits) => (value_bits, zeros + 1),
            };
            let symbol = Symbol { total_bits: code_bits + value_bits, code_bits, value_bits, advance };
            let end = Some(start + (1 << (16 - code_bits))).filter(|&end| end <= 1 << 16)?;
            match usize::from(code_bits) {
                ..=QUICK_BITS => code.quick[start >> (16 - QUICK_BITS)..end >> (16 - QUICK_BITS)].fill(symbol),
                _ => code.long.push((end as u32, symbol)),
            }
            start = end;
        }
        Some(code)
    }

    #[cold]
    fn long_symbol(&self, next_16_bits: u32) -> Option<Symbol> {
        self.long.get(self.long.partition_point(|&(end, _)| end <= next_16_bits)).map(|&(_, symbol)| symbol)
    }
}

/// The scan's bytes without their escapes, and the runs between its restart markers. The image must end with it.
pub fn unstuffed(mut data: &[u8]) -> Option<(Vec<u8>, Vec<Range<usize>>)> {
    let (mut bytes, mut runs, mut start) = (Vec::with_capacity(data.len() + 16), Vec::new(), 0);
    loop {
        let escape = memchr::memchr(0xff, data)?;
        let marker = *data.get(escape + 1)?;
        bytes.extend_from_slice(&data[..escape + usize::from(marker == 0)]);
        data = &data[escape + 2..];
        if marker != 0 {
            runs.push(std::mem::replace(&mut start, bytes.len())..bytes.len());
        }
        match marker {
            0 => {}
            END_OF_IMAGE => break,
            _ if usize::from(marker) == usize::from(FIRST_RESTART) + (runs.len() - 1) % 8 => {}
            _ => return None,
        }
    }
    // `Bits` reads ahead.
    bytes.extend([0; 16]);
    Some((bytes, runs))
}

pub struct Bits<'a> {
    bytes: &'a [u8],
    loaded: usize,
    /// The next `count` bits, from the highest down.
    word: u64,
    count: u32,
}

impl<'a> Bits<'a> {
    /// There must be at least 8 bytes.
    pub fn new(bytes: &'a [u8]) -> Bits<'a> {
        let mut bits = Bits { bytes, loaded: 0, word: 0, count: 0 };
        bits.refill();
        bits
    }

    pub fn bytes_used(&self) -> usize {
        self.loaded - self.count as usize / 8
    }

    /// Tops up to at least 56 bits, with no branch on the data.
    #[inline(always)]
    fn refill(&mut self) -> Option<()> {
        self.word |= u64::from_be_bytes(*self.bytes.get(self.loaded..)?.first_chunk()?) >> self.count;
        self.loaded += (63 - self.count as usize) >> 3;
        self.count |= 56;
        Some(())
    }

    /// The next symbol's advance and value.
    #[inline(always)]
    fn next(&mut self, code: &Code) -> Option<(u8, i16)> {
        // A symbol takes at most 31 bits, so enough are left for this look, which then needn't wait for the refill.
        let mut symbol = code.quick[(self.word >> (64 - QUICK_BITS)) as usize];
        self.refill()?;
        if symbol.total_bits == 0 {
            symbol = code.long_symbol((self.word >> 48) as u32)?;
        }
        // A value that begins with a zero is negative, and its bits are those of its magnitude, inverted.
        let field = self.word << symbol.code_bits;
        let sign = !(field as i64 >> 63);
        let magnitude = ((field ^ sign as u64) >> 1) >> (63 - symbol.value_bits);
        self.word <<= symbol.total_bits;
        self.count -= u32::from(symbol.total_bits);
        Some((symbol.advance, ((magnitude as i64 ^ sign) - sign) as i16))
    }

    /// `prediction` is the first coefficient of the component's last block.
    #[inline(always)]
    pub fn block(&mut self, [first, others]: [&Code; 2], prediction: &mut i16) -> Option<Coefficients> {
        let (mut block, mut at) = ([0; 72], 0u8);
        *prediction = prediction.wrapping_add(self.next(first)?.1);
        block[0] = *prediction;
        while at < 63 {
            let (advance, value) = self.next(others)?;
            at += advance;
            block[usize::from(ZIGZAG[usize::from(at)].min(64))] = value;
        }
        (at == 63 || at >= END).then_some(block)
    }
}
