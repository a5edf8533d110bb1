//! The wire format of protocol buffers: a walk that borrows from the message, and the writing of fields.

const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const DELIMITED: u64 = 2;
const FIXED_32: u64 = 5;

/// The bit of a varint's byte that says another follows.
const MORE: u8 = 0x80;
const LONGEST_VARINT: usize = 10;

/// The bytes are not the message that was expected.
#[derive(Debug)]
pub struct Malformed;

#[derive(Clone, Copy)]
pub enum Value<'a> {
    Varint(u64),
    /// Four or eight bytes, little-endian.
    Fixed(&'a [u8]),
    /// A string, a message or packed numbers.
    Delimited(&'a [u8]),
}

impl<'a> Value<'a> {
    pub fn varint(self) -> Result<u64, Malformed> {
        if let Value::Varint(number) = self { Ok(number) } else { Err(Malformed) }
    }

    #[inline]
    pub fn bytes(self) -> Result<&'a [u8], Malformed> {
        if let Value::Delimited(bytes) = self { Ok(bytes) } else { Err(Malformed) }
    }

    /// The bytes of one number of this `width`, or of any that are packed.
    #[inline]
    pub fn fixed(self, width: usize) -> Result<&'a [u8], Malformed> {
        match self {
            Value::Fixed(one) if one.len() == width => Ok(one),
            Value::Delimited(packed) if packed.len().is_multiple_of(width) => Ok(packed),
            _ => Err(Malformed),
        }
    }

    /// Appends one integer, or any that are packed.
    #[inline]
    pub fn append_varints(self, out: &mut Vec<i64>) -> Result<(), Malformed> {
        match self {
            Value::Varint(number) => out.push(number as i64),
            Value::Delimited(&[small @ ..MORE]) => out.push(small.into()),
            _ => unpack_varints(self.bytes()?, out)?,
        }
        Ok(())
    }

    /// How many integers [`Self::append_varints`] gives, if they are well formed.
    pub fn count_varints(self) -> Result<usize, Malformed> {
        match self {
            Value::Varint(_) => Ok(1),
            _ => Ok(self.bytes()?.iter().filter(|&&byte| byte < MORE).count()),
        }
    }
}

/// Visits the number and value of each field in turn.
#[inline]
pub fn each_field<'a, E: From<Malformed>>(
    mut message: &'a [u8],
    mut visit: impl FnMut(u64, Value<'a>) -> Result<(), E>,
) -> Result<(), E> {
    let rest = &mut message;
    while !rest.is_empty() {
        let tag = take_varint(rest)?;
        let value = match tag & 7 {
            _ if tag >> 3 == 0 => return Err(Malformed.into()),
            DELIMITED => Value::Delimited(take_varint(rest).and_then(|length| take(rest, length))?),
            VARINT => Value::Varint(take_varint(rest)?),
            FIXED_32 => Value::Fixed(take(rest, 4)?),
            FIXED_64 => Value::Fixed(take(rest, 8)?),
            _ => return Err(Malformed.into()),
        };
        visit(tag >> 3, value)?;
    }
    Ok(())
}

/// Visits each value of one field.
#[inline]
pub fn each_value<'a, E: From<Malformed>>(
    message: &'a [u8],
    field: u64,
    mut visit: impl FnMut(Value<'a>) -> Result<(), E>,
) -> Result<(), E> {
    each_field(message, |number, value| if number == field { visit(value) } else { Ok(()) })
}

#[inline]
fn take<'a>(rest: &mut &'a [u8], length: u64) -> Result<&'a [u8], Malformed> {
    usize::try_from(length).ok().and_then(|length| rest.split_off(..length)).ok_or(Malformed)
}

#[inline]
fn take_varint(rest: &mut &[u8]) -> Result<u64, Malformed> {
    let mut number = 0;
    for (position, &byte) in rest.iter().take(LONGEST_VARINT).enumerate() {
        number |= u64::from(byte & !MORE) << (7 * position);
        if byte < MORE {
            *rest = &rest[position + 1..];
            return if position + 1 == LONGEST_VARINT && byte > 1 { Err(Malformed) } else { Ok(number) };
        }
    }
    Err(Malformed)
}

/// Finds all the ends in a window at once, so that no branch depends on the lengths, which can't be predicted.
fn unpack_varints(mut packed: &[u8], out: &mut Vec<i64>) -> Result<(), Malformed> {
    const WINDOW: usize = u64::BITS as usize;
    while !packed.is_empty() {
        let (mut window, filled) = ([MORE; WINDOW + 8], packed.len().min(WINDOW));
        window[..filled].copy_from_slice(&packed[..filled]);
        let word_at = |start: usize| u64::from_le_bytes(*window[start..].first_chunk().expect("a padded window"));
        let mut ends = (0..WINDOW).step_by(8).fold(0, |ends, start| ends | last_bytes(word_at(start)) << start);
        let (mut start, mut is_sound) = (0, ends != 0);
        out.extend((0..ends.count_ones()).map(|_| {
            let end = ends.trailing_zeros() as usize + 1;
            let number = match end - start {
                length @ ..=8 => join_septets(word_at(start % WINDOW) & u64::MAX >> (64 - 8 * length)),
                _ => take_varint(&mut &window[start..]).inspect_err(|_| is_sound = false).unwrap_or(0),
            };
            (start, ends) = (end, ends & (ends - 1));
            number as i64
        }));
        if !is_sound {
            return Err(Malformed);
        }
        packed = &packed[start..];
    }
    Ok(())
}

/// A bit for each byte of `word`, set if that byte ends a varint.
fn last_bytes(word: u64) -> u64 {
    (!word >> 7 & 0x0101_0101_0101_0101).wrapping_mul(0x0102_0408_1020_4080) >> 56
}

/// The low seven bits of each byte, side by side.
fn join_septets(word: u64) -> u64 {
    let pairs = word & 0x007f_007f_007f_007f | (word & 0x7f00_7f00_7f00_7f00) >> 1;
    let fours = pairs & 0x0000_3fff_0000_3fff | (pairs & 0x3fff_0000_3fff_0000) >> 2;
    fours & 0x0fff_ffff | fours >> 32 << 28
}

pub fn put_varint(out: &mut Vec<u8>, mut number: u64) {
    while number >= MORE.into() {
        out.push(number as u8 | MORE);
        number >>= 7;
    }
    out.push(number as u8);
}

pub fn put_number(out: &mut Vec<u8>, field: u64, number: u64) {
    put_varint(out, field << 3 | VARINT);
    put_varint(out, number);
}

pub fn put_bytes(out: &mut Vec<u8>, field: u64, bytes: &[u8]) {
    put_varint(out, field << 3 | DELIMITED);
    put_varint(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

/// Appends a field that holds whatever `write` appends.
pub fn put_nested(out: &mut Vec<u8>, field: u64, write: impl FnOnce(&mut Vec<u8>)) {
    put_varint(out, field << 3 | DELIMITED);
    let start = out.len();
    write(out);
    let length = out.len() - start;
    put_varint(out, length as u64);
    let length_bytes = out.len() - start - length;
    out[start..].rotate_right(length_bytes);
}
