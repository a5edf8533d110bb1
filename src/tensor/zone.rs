//! Time zones, as small handles that a dtype can hold.

use std::fmt;
use std::num::NonZeroU16;
use std::sync::{LazyLock, PoisonError, RwLock};

use jiff::tz::{Offset, TimeZone};

use crate::error::{Result, fault};
use crate::wording::excerpt;

/// A zone of the IANA database, or a fixed offset. Its number means nothing outside this process.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Zone(NonZeroU16);

struct Entry {
    name: String,
    rules: TimeZone,
}

/// Every zone that has been named. There are only a few thousand names and offsets, so they are never freed.
static ZONES: RwLock<Vec<&'static Entry>> = RwLock::new(Vec::new());

impl Zone {
    /// Takes a name such as `Europe/Paris` in any letter case, or an offset such as `+05:30`.
    pub fn named(name: &str) -> Result<Zone> {
        let entry = fixed_offset(name).or_else(|| from_database(name)).ok_or_else(|| {
            fault!(
                "there is no time zone {}", excerpt(name.as_bytes(), 40);
                "use a name such as \"UTC\" or \"Europe/Paris\", or an offset such as \"+05:30\""
            )
        })?;
        let mut zones = ZONES.write().unwrap_or_else(PoisonError::into_inner);
        let position = zones.iter().position(|known| known.name == entry.name).unwrap_or_else(|| {
            zones.push(Box::leak(Box::new(entry)));
            zones.len() - 1
        });
        Ok(Zone(NonZeroU16::MIN.saturating_add(position as u16)))
    }

    pub fn utc() -> Zone {
        static UTC: LazyLock<Zone> = LazyLock::new(|| Zone::named("UTC").expect("the database has UTC"));
        *UTC
    }

    pub fn name(self) -> &'static str {
        &self.entry().name
    }

    pub fn rules(self) -> &'static TimeZone {
        &self.entry().rules
    }

    fn entry(self) -> &'static Entry {
        ZONES.read().unwrap_or_else(PoisonError::into_inner)[usize::from(self.0.get()) - 1]
    }
}

fn from_database(name: &str) -> Option<Entry> {
    let rules = TimeZone::get(name).ok()?;
    Some(Entry { name: rules.iana_name()?.into(), rules })
}

/// Arrow writes an offset as `+05:30`, and also takes `+0530` and `+05`.
fn fixed_offset(name: &str) -> Option<Entry> {
    let (sign, digits) = name.split_at_checked(1).filter(|(sign, _)| matches!(*sign, "+" | "-"))?;
    let (hours, minutes) = digits.split_at_checked(2)?;
    let hours = hours.parse::<u8>().ok().filter(|&hours| hours < 24)?;
    let minutes = if minutes.is_empty() { "0" } else { minutes.strip_prefix(':').unwrap_or(minutes) };
    let minutes = minutes.parse::<u8>().ok().filter(|&minutes| minutes < 60)?;
    let seconds = 3600 * i32::from(hours) + 60 * i32::from(minutes);
    let offset = Offset::from_seconds(if sign == "-" { -seconds } else { seconds }).ok()?;
    Some(Entry { name: format!("{sign}{hours:02}:{minutes:02}"), rules: TimeZone::fixed(offset) })
}

impl fmt::Debug for Zone {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.name().fmt(f)
    }
}
