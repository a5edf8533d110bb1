//! As much of FlatBuffers as an Arrow schema needs.

/// A table in a buffer that may be damaged: what can't be read is absent.
#[derive(Clone, Copy)]
pub struct Table<'a> {
    buffer: &'a [u8],
    start: usize,
}

impl<'a> Table<'a> {
    pub fn root(buffer: &'a [u8]) -> Option<Table<'a>> {
        Table { buffer, start: 0 }.follow(0)
    }

    /// The little-endian bytes of a number.
    pub fn scalar<const N: usize>(self, slot: usize) -> Option<[u8; N]> {
        self.bytes(self.position(slot)?)
    }

    pub fn table(self, slot: usize) -> Option<Table<'a>> {
        self.follow(self.position(slot)?)
    }

    /// One of a vector of tables.
    pub fn item(self, slot: usize, index: usize) -> Option<Table<'a>> {
        let vector = self.table(slot)?.start;
        let length = u32::from_le_bytes(self.bytes(vector)?) as usize;
        self.follow(vector + 4 + 4 * index).filter(|_| index < length)
    }

    fn position(self, slot: usize) -> Option<usize> {
        let vtable =
            self.start.checked_add_signed((i32::from_le_bytes(self.bytes(self.start)?) as isize).checked_neg()?)?;
        let short = |at: usize| self.bytes(vtable + at).map(|bytes| usize::from(u16::from_le_bytes(bytes)));
        let (entry, size) = (4 + 2 * slot, short(0)?);
        short(entry).filter(|&offset| entry < size && offset > 0).map(|offset| self.start + offset)
    }

    fn follow(self, at: usize) -> Option<Table<'a>> {
        Some(Table { start: at.checked_add(u32::from_le_bytes(self.bytes(at)?) as usize)?, ..self })
    }

    fn bytes<const N: usize>(self, at: usize) -> Option<[u8; N]> {
        self.buffer.get(at..)?.first_chunk().copied()
    }
}

/// Something to write. Every slot takes four bytes, of which a narrower number reads the first.
pub enum Value<'a> {
    Number(u32),
    Text(&'a str),
    Vector(Vec<Value<'a>>),
    /// Its slots, in rising order.
    Table(Vec<(usize, Value<'a>)>),
}

impl Value<'_> {
    /// The buffer with this table as its root.
    pub fn to_buffer(&self) -> Vec<u8> {
        let mut out = Vec::new();
        write_words([self].into_iter(), &mut out);
        out
    }

    /// Fills the word at `at` with this number, or with the offset of what it appends.
    fn write(&self, at: usize, out: &mut Vec<u8>) {
        let mut start = out.len();
        match self {
            Value::Number(number) => return out[at..at + 4].copy_from_slice(&number.to_le_bytes()),
            Value::Text(text) => {
                out.extend((text.len() as u32).to_le_bytes().into_iter().chain(text.bytes()));
                out.resize((out.len() + 1).next_multiple_of(4), 0);
            }
            Value::Vector(items) => {
                out.extend((items.len() as u32).to_le_bytes());
                write_words(items.iter(), out);
            }
            Value::Table(slots) => {
                let mut vtable = vec![0; slots.last().map_or(2, |(last, _)| last + 3).next_multiple_of(2)];
                (vtable[0], vtable[1]) = (2 * vtable.len(), 4 + 4 * slots.len());
                slots.iter().enumerate().for_each(|(position, (slot, _))| vtable[2 + slot] = 4 + 4 * position);
                out.extend(vtable.iter().flat_map(|&entry| (entry as u16).to_le_bytes()));
                start = out.len();
                out.extend((vtable[0] as u32).to_le_bytes());
                write_words(slots.iter().map(|(_, value)| value), out);
            }
        }
        Value::Number((start - at) as u32).write(at, out);
    }
}

/// Appends a word for each value, and then whatever the words point to.
fn write_words<'a>(values: impl ExactSizeIterator<Item = &'a Value<'a>>, out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + 4 * values.len(), 0);
    values.enumerate().for_each(|(position, value)| value.write(start + 4 * position, out));
}
