//! AAC, on the `rusty_aac` crate. Unlike symphonia's decoder it restores the upper half of HE-AAC's spectrum.

use rusty_aac::{AacDecoder, Error};

use super::Decoder;
use crate::error::Result;
use crate::formats::audio::decode::sound::Format;
use crate::formats::audio::decode::{damaged, unsupported};

/// The object type of AAC-ELD, whose upper half the crate doesn't restore.
const ENHANCED_LOW_DELAY: u8 = 39;

/// `config` is an AudioSpecificConfig. Without one, each packet must have an ADTS header.
pub fn aac(config: Option<&[u8]>) -> Result<Box<dyn Decoder>> {
    let Some(config) = config else { return Ok(Box::new(AacDecoder::new())) };
    let stream = rusty_aac::config::parse(config).map_err(|failure| match failure {
        Error::Unsupported(what) => unsupported(format_args!("this kind of AAC ({what})")),
        _ => damaged(failure),
    })?;
    if stream.sbr && stream.object_type == ENHANCED_LOW_DELAY {
        return Err(unsupported("AAC-ELD with band replication"));
    }
    Ok(Box::new(AacDecoder::with_stream_config(stream)))
}

impl Decoder for AacDecoder {
    /// HE-AAC may double the rate and the channels that the header states.
    fn format(&self) -> Option<Format> {
        None
    }

    fn decode(&mut self, packet: &[u8], values: &mut Vec<f32>) -> Result<Format, String> {
        let block = AacDecoder::decode(self, packet, None).map_err(|failure| failure.to_string())?;
        if block.samples.is_empty() {
            return Err("an AAC frame holds no samples".into());
        }
        values.extend_from_slice(&block.samples);
        Format::new(block.sample_rate.into(), block.channels.into()).map_err(|_| "its format is absurd".into())
    }
}
