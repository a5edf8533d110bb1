//! AAC, on the `rusty_aac` crate. Unlike symphonia's decoder it restores the upper half of HE-AAC's spectrum.

use rusty_aac::{AacDecoder, Error};

use super::Decoder;
use crate::error::Result;
use crate::formats::audio::decode::sound::Format;
use crate::formats::audio::decode::{damaged, unsupported};

/// The object type of AAC-ELD, whose upper half the crate doesn't restore.
const ENHANCED_LOW_DELAY: u8 = 39;

/// Its format shows only in a decoded packet, since HE-AAC may double the rate and the channels of its header.
#[derive(Default)]
struct Aac {
    decoder: AacDecoder,
    /// The crate gives all mono HE-AAC two channels, in case it has parametric stereo. A header may rule that out.
    is_mono: bool,
    delay: Option<u64>,
}

/// `config` is an AudioSpecificConfig. Without one, each packet must have an ADTS header.
pub fn aac(config: Option<&[u8]>) -> Result<Box<dyn Decoder>> {
    let Some(config) = config else { return Ok(Box::<Aac>::default()) };
    // Some writers leave off fields at the end that are zero.
    let stream = rusty_aac::config::parse(&[config, &[0; 2]].concat()).map_err(|failure| match failure {
        Error::Unsupported(what) => unsupported(format_args!("this kind of AAC ({what})")),
        _ => damaged(failure),
    })?;
    if stream.sbr && stream.object_type == ENHANCED_LOW_DELAY {
        return Err(unsupported("AAC-ELD with band replication"));
    }
    // The mark 0x548 comes before the bit that tells of parametric stereo.
    let is_mono = stream.channels() == 1 && matches!(config, [_, _, _, _, mark, 0x48, 0] if mark & 7 == 5);
    Ok(Box::new(Aac { decoder: AacDecoder::with_stream_config(stream), is_mono, delay: None }))
}

impl Decoder for Aac {
    fn delay(&self) -> u64 {
        self.delay.unwrap_or(0)
    }

    fn decode(&mut self, packet: &[u8], values: &mut Vec<f32>) -> Result<Format, String> {
        // FAAC states no delay, but signs its first packet, and always has a delay of that one packet.
        self.delay.get_or_insert_with(|| if memchr::memmem::find(packet, b"libfaac ").is_some() { 1024 } else { 0 });
        let block = self.decoder.decode(packet, None).map_err(|failure| failure.to_string())?;
        let format = Format::new(block.sample_rate.into(), block.channels.into()).ok();
        let format = format.filter(|_| !block.samples.is_empty()).ok_or("an AAC frame holds no samples")?;
        if self.is_mono {
            values.extend(block.samples.iter().step_by(format.channels));
            return Ok(Format { channels: 1, ..format });
        }
        values.extend_from_slice(&block.samples);
        Ok(format)
    }
}
