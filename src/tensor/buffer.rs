//! Shared, immutable bytes: a vector, a mapped file, or a few bytes held inline.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;

const INLINE_BYTES: usize = 16;

#[derive(Clone)]
pub struct Buffer(Storage);

#[derive(Clone)]
enum Storage {
    /// Spares scalars an allocation. Words, so that every dtype is aligned.
    Inline {
        words: [u64; 2],
        len: u8,
    },
    Shared {
        owner: Arc<dyn Owner>,
        range: Range<usize>,
    },
}

/// What keeps the bytes of a buffer alive.
pub trait Owner: Send + Sync {
    fn bytes(&self) -> &[u8];

    /// None if the bytes are only on loan, as those of a mapped file are.
    fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        None
    }
}

impl<T: Pod + Send + Sync> Owner for Vec<T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }

    fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        Some(bytemuck::cast_slice_mut(self))
    }
}

struct Lender<T>(T);

impl<T: AsRef<[u8]> + Send + Sync> Owner for Lender<T> {
    fn bytes(&self) -> &[u8] {
        self.0.as_ref()
    }
}

impl Buffer {
    /// Borrows the bytes of `owner` for as long as any slice of them lives.
    pub fn from_owner(owner: impl AsRef<[u8]> + Send + Sync + 'static) -> Buffer {
        Buffer::owned_by(Lender(owner))
    }

    pub fn owned_by(owner: impl Owner + 'static) -> Buffer {
        match owner.bytes().len() {
            ..=INLINE_BYTES => Buffer::copy_of(owner.bytes()),
            len => Buffer(Storage::Shared { owner: Arc::new(owner), range: 0..len }),
        }
    }

    /// A copy that is aligned for every dtype.
    pub fn copy_of<T: Pod>(values: &[T]) -> Buffer {
        let bytes: &[u8] = bytemuck::cast_slice(values);
        if bytes.len() > INLINE_BYTES {
            return Buffer::from(bytemuck::pod_collect_to_vec::<u8, u64>(bytes)).slice(0..bytes.len());
        }
        let mut words = [0; 2];
        bytemuck::bytes_of_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
        Buffer(Storage::Inline { words, len: bytes.len() as u8 })
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        match &self.0 {
            Storage::Inline { words, len } => &bytemuck::bytes_of(words)[..*len as usize],
            Storage::Shared { owner, range } => &owner.bytes()[range.clone()],
        }
    }

    /// Whether anything else can see the bytes.
    pub fn is_shared(&mut self) -> bool {
        let Storage::Shared { owner, .. } = &mut self.0 else { return false };
        Arc::get_mut(owner).and_then(Owner::bytes_mut).is_none()
    }

    /// The bytes to write to, copied first if they are shared.
    pub fn make_mut(&mut self) -> &mut [u8] {
        if self.is_shared() {
            *self = Buffer::copy_of(self.bytes());
        }
        match &mut self.0 {
            Storage::Inline { words, len } => &mut bytemuck::bytes_of_mut(words)[..*len as usize],
            Storage::Shared { owner, range } => {
                &mut Arc::get_mut(owner).and_then(Owner::bytes_mut).expect("a copy is not shared")[range.clone()]
            }
        }
    }

    /// The buffer must be aligned for `T`.
    #[inline]
    pub fn typed<T: Pod>(&self) -> &[T] {
        bytemuck::cast_slice(self.bytes())
    }

    pub fn slice(&self, part: Range<usize>) -> Buffer {
        match &self.0 {
            Storage::Shared { owner, range } if part.len() > INLINE_BYTES => {
                assert!(part.end <= range.len());
                Buffer(Storage::Shared {
                    owner: owner.clone(),
                    range: range.start + part.start..range.start + part.end,
                })
            }
            _ => Buffer::copy_of(&self.bytes()[part]),
        }
    }

    /// The same bytes at an address that is a multiple of `width`, copied only if need be.
    pub fn aligned(self, width: usize) -> Buffer {
        if self.bytes().as_ptr().addr().is_multiple_of(width) { self } else { Buffer::copy_of(self.bytes()) }
    }
}

impl<T: Pod + Send + Sync> From<Vec<T>> for Buffer {
    fn from(values: Vec<T>) -> Buffer {
        Buffer::owned_by(values)
    }
}

impl PartialEq for Buffer {
    fn eq(&self, other: &Buffer) -> bool {
        self.bytes() == other.bytes()
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.bytes().fmt(f)
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self.bytes()
    }
}
