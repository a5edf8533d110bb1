//! Finds the track of sound in a Matroska segment, and its packets.
//!
//! The elements form a tree, but a recorder leaves the sizes of the segment and its clusters unknown. So the segment
//! is read as one flat list, in which a cluster's children follow it.

use super::elements::{Children, header, id, marked_number, number};
use crate::error::Result;
use crate::formats::audio::decode::fields::Fields;
use crate::formats::audio::decode::{damaged, intact};

pub struct Block<'a> {
    pub seconds: f64,
    pub packets: Vec<&'a [u8]>,
    /// The seconds at its end that are not part of the sound.
    pub padding: f64,
}

#[derive(Default)]
pub struct Segment<'a> {
    /// The description of the first track of sound that is marked as a default, or else of the first.
    pub entry: Option<Children<'a>>,
    pub blocks: Vec<Block<'a>>,
    chosen_track: Option<u64>,
    all_tracks: Vec<u64>,
    tick_nanoseconds: Option<u64>,
    cluster_time: u64,
}

impl<'a> Segment<'a> {
    /// Reads to the end of `fields`, or to the start of a file that was joined on.
    pub fn read(fields: &mut Fields<'a>) -> Result<Segment<'a>> {
        let mut segment = Segment::default();
        while !fields.rest.is_empty() && !fields.rest.starts_with(&id::FILE_HEADER.to_be_bytes()[4..]) {
            match header(fields)? {
                (id::CLUSTER, None) => {}
                (id::CLUSTER, Some(size)) => check_cluster(Fields::big(fields.rest).take(size)?)?,
                (element, Some(size)) => segment.add(element, fields.take(size)?)?,
                (_, None) => return Err(damaged("an element has no size")),
            }
        }
        Ok(segment)
    }

    fn add(&mut self, element: u64, body: &'a [u8]) -> Result<()> {
        match element {
            id::INFO => self.tick_nanoseconds = Children::of(body)?.number(id::TICK_NANOSECONDS),
            id::TRACKS => self.choose_track(body)?,
            id::CLUSTER_TIME => self.cluster_time = Fields::big(body).number(body.len() as u64)?,
            id::SIMPLE_BLOCK => self.add_block(body, 0)?,
            id::BLOCK_GROUP => {
                let group = Children::of(body)?;
                // Padding below zero would lie at the start of the block. That is kept.
                let is_at_end = group.get(id::PADDING).is_some_and(|padding| padding.first() < Some(&0x80));
                let padding = group.number(id::PADDING).filter(|_| is_at_end).unwrap_or(0);
                self.add_block(group.get(id::BLOCK).ok_or_else(|| damaged("a group has no block"))?, padding)?;
            }
            id::CHECKSUM => {}
            _ => intact!(id::IGNORED.contains(&element), "it has an unknown element {element:#x} among its blocks"),
        }
        Ok(())
    }

    fn choose_track(&mut self, tracks: &'a [u8]) -> Result<()> {
        let entries = Children::of(tracks)?.0.into_iter().filter(|(element, _)| *element == id::TRACK);
        let entries = entries.map(|(_, body)| Children::of(body)).collect::<Result<Vec<_>>>()?;
        self.all_tracks = entries.iter().filter_map(|entry| entry.number(id::TRACK_NUMBER)).collect();
        self.all_tracks.sort_unstable();
        let sounds = entries.into_iter().filter(|entry| entry.number(id::TRACK_TYPE) == Some(2));
        self.entry = sounds.min_by_key(|entry| entry.number(id::IS_DEFAULT) == Some(0));
        self.chosen_track = self.entry.as_ref().and_then(|entry| entry.number(id::TRACK_NUMBER));
        Ok(())
    }

    fn add_block(&mut self, body: &'a [u8], padding_nanoseconds: u64) -> Result<()> {
        let mut fields = Fields::big(body);
        let track = number(&mut fields)?;
        intact!(self.all_tracks.binary_search(&track).is_ok(), "it has a block of an unknown track {track}");
        if self.chosen_track == Some(track) {
            let ticks = self.cluster_time as f64 + f64::from(fields.number(2)? as i16);
            let lacing = fields.number(1)? >> 1 & 3;
            self.blocks.push(Block {
                seconds: ticks * self.tick_nanoseconds.unwrap_or(1_000_000) as f64 * 1e-9,
                packets: unlace(fields, lacing)?,
                padding: padding_nanoseconds as f64 * 1e-9,
            });
        }
        Ok(())
    }
}

fn check_cluster(body: &[u8]) -> Result<()> {
    if let [0xbf, 0x84, a, b, c, d, rest @ ..] = body {
        let mut checksum = flate2::Crc::new();
        checksum.update(rest);
        intact!(checksum.sum() == u32::from_le_bytes([*a, *b, *c, *d]), "a cluster fails its checksum");
    }
    Ok(())
}

/// Splits a block into its packets. Their sizes are spelt as in Ogg (1), are equal (2), or are differences (3).
pub fn unlace<'a>(mut fields: Fields<'a>, lacing: u64) -> Result<Vec<&'a [u8]>> {
    let more = if lacing == 0 { 0 } else { fields.number(1)? };
    intact!(more <= fields.rest.len() as u64, "a block has more packets than bytes");
    let mut sizes: Vec<u64> = vec![];
    for _ in 0..more {
        let size = match (lacing, sizes.last()) {
            (1, _) => {
                let full = fields.rest.iter().take_while(|&&byte| byte == 255).count() as u64;
                255 * full + fields.skip(full)?.number(1)?
            }
            (2, _) => fields.rest.len() as u64 / (more + 1),
            (_, None) => number(&mut fields)?,
            (_, Some(last)) => {
                let (biased, mark) = marked_number(&mut fields)?;
                last.wrapping_add(biased - mark).wrapping_sub(mark / 2 - 1)
            }
        };
        sizes.push(size);
    }
    let mut packets = sizes.into_iter().map(|size| fields.take(size)).collect::<Result<Vec<_>>>()?;
    packets.push(fields.rest);
    Ok(packets)
}
