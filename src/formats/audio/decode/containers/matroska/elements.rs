//! The elements of a Matroska file: each is an id, a size and a body.

use crate::error::Result;
use crate::formats::audio::decode::fields::Fields;
use crate::formats::audio::decode::intact;

pub mod id {
    pub const FILE_HEADER: u64 = 0x1a45_dfa3;
    pub const SEGMENT: u64 = 0x1853_8067;
    pub const INFO: u64 = 0x1549_a966;
    pub const TICK_NANOSECONDS: u64 = 0x2a_d7b1;
    pub const TRACKS: u64 = 0x1654_ae6b;
    pub const TRACK: u64 = 0xae;
    pub const TRACK_NUMBER: u64 = 0xd7;
    pub const TRACK_TYPE: u64 = 0x83;
    pub const IS_DEFAULT: u64 = 0x88;
    pub const CODEC: u64 = 0x86;
    pub const CODEC_HEADER: u64 = 0x63a2;
    pub const CODEC_DELAY: u64 = 0x56aa;
    pub const CONTENT_ENCODINGS: u64 = 0x6d80;
    pub const AUDIO: u64 = 0xe1;
    pub const RATE: u64 = 0xb5;
    pub const CHANNELS: u64 = 0x9f;
    pub const BITS: u64 = 0x6264;
    pub const CLUSTER: u64 = 0x1f43_b675;
    pub const CLUSTER_TIME: u64 = 0xe7;
    pub const SIMPLE_BLOCK: u64 = 0xa3;
    pub const BLOCK_GROUP: u64 = 0xa0;
    pub const BLOCK: u64 = 0xa1;
    pub const PADDING: u64 = 0x75a2;
    pub const CHECKSUM: u64 = 0xbf;
    /// The other children of a segment or a cluster. Any element beyond these is damage.
    pub const IGNORED: [u64; 9] =
        [0x114d_9b74, 0x1c53_bb6b, 0x1941_a469, 0x1043_a770, 0x1254_c367, 0xec, 0xa7, 0xab, 0x5854];
}

/// A number whose leading zeros give its width. It is returned with the bit that ends those, and that bit alone.
pub fn marked_number(fields: &mut Fields) -> Result<(u64, u64)> {
    let width = fields.rest.first().map_or(1, |first| first.leading_zeros() + 1);
    intact!(width <= 8, "it has zeros where an element should begin");
    Ok((fields.number(width.into())?, 1 << (7 * width)))
}

pub fn number(fields: &mut Fields) -> Result<u64> {
    marked_number(fields).map(|(number, mark)| number - mark)
}

/// An element's id, and its size if that is known.
pub fn header(fields: &mut Fields) -> Result<(u64, Option<u64>)> {
    let (id, _) = marked_number(fields)?;
    let (size, mark) = marked_number(fields)?;
    Ok((id, Some(size - mark).filter(|&size| size != mark - 1)))
}

/// The children of an element, each as its id and its body.
pub struct Children<'a>(pub Vec<(u64, &'a [u8])>);

impl<'a> Children<'a> {
    pub fn of(body: &'a [u8]) -> Result<Children<'a>> {
        let mut fields = Fields::big(body);
        let mut children = vec![];
        while !fields.rest.is_empty() {
            let (id, size) = header(&mut fields)?;
            children.push((id, fields.take(size.unwrap_or(fields.rest.len() as u64))?));
        }
        Ok(Children(children))
    }

    pub fn get(&self, id: u64) -> Option<&'a [u8]> {
        self.0.iter().find(|child| child.0 == id).map(|child| child.1)
    }

    pub fn number(&self, id: u64) -> Option<u64> {
        self.get(id).and_then(|body| Fields::big(body).number(body.len() as u64).ok())
    }
}
