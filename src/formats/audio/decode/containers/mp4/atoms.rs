//! The tree of an MP4 file. Its nodes are called atoms or boxes.

use crate::error::Result;
use crate::formats::audio::decode::fields::Fields;
use crate::formats::audio::decode::{damaged, intact};

#[derive(Clone, Copy)]
pub struct Atom<'a> {
    pub name: &'a [u8],
    pub body: &'a [u8],
}

impl<'a> Atom<'a> {
    pub fn take(fields: &mut Fields<'a>) -> Result<Atom<'a>> {
        let size = fields.number(4)?;
        let name = fields.take(4)?;
        let size = match size {
            0 => Some(fields.rest.len() as u64),
            1 => fields.number(8)?.checked_sub(16),
            _ => size.checked_sub(8),
        };
        let size = size.ok_or_else(|| damaged("an atom is smaller than its header"))?;
        let present = fields.rest.len();
        intact!(size <= present as u64, "its `{}` atom has {present} of its {size} bytes", name.escape_ascii());
        Ok(Atom { name, body: fields.take(size)? })
    }

    /// The atoms in its body, as far as they are well formed.
    pub fn children(self) -> impl Iterator<Item = Atom<'a>> {
        let mut fields = Fields::big(self.body);
        std::iter::from_fn(move || if fields.rest.len() < 8 { None } else { Atom::take(&mut fields).ok() })
    }

    pub fn has_sane_name(self) -> bool {
        self.name.iter().all(|byte| (b' '..=b'~').contains(byte))
    }

    /// Call where a child that is lost to damage would not be missed.
    pub fn check_children(self) -> Result<()> {
        let mut fields = Fields::big(self.body);
        while !fields.rest.is_empty() {
            intact!(Atom::take(&mut fields)?.has_sane_name(), "a `{}` atom is damaged", self.name.escape_ascii());
        }
        Ok(())
    }

    pub fn all(self, name: &str) -> impl Iterator<Item = Atom<'a>> {
        self.children().filter(move |child| child.name == name.as_bytes())
    }

    /// The first atom at a path such as `mdia/minf`.
    pub fn find(self, path: &str) -> Option<Atom<'a>> {
        path.split('/').try_fold(self, |atom, name| atom.all(name).next())
    }

    pub fn require(self, path: &str) -> Result<Atom<'a>> {
        self.find(path).ok_or_else(|| damaged(format_args!("it has no `{path}` atom")))
    }

    /// The same atom without the fields that come before its children.
    pub fn after(self, bytes: u64) -> Result<Atom<'a>> {
        Ok(Atom { body: Fields::big(self.body).skip(bytes)?.rest, ..self })
    }

    /// Most atoms begin with a byte of version and three of flags. These are the fields after them.
    pub fn fields(self) -> Fields<'a> {
        Fields::big(self.body.get(4..).unwrap_or_default())
    }

    pub fn flags(self) -> Result<u64> {
        Fields::big(self.body).skip(1)?.number(3)
    }

    /// The bytes in each of its times, which depends on its version.
    pub fn time_width(self) -> u64 {
        if self.body.first() == Some(&1) { 8 } else { 4 }
    }

    /// In a header, the field after the two dates: a track's id, or the ticks in a second.
    pub fn field_after_dates(self) -> Result<u64> {
        self.fields().skip(2 * self.time_width())?.number(4)
    }
}
