//! Vorbis. Mono and stereo go to symphonia, which is the quicker. It undoes the coupling of more channels in the
//! wrong order and gives noise, so those go to the `lewton` crate.

use lewton::audio::{PreviousWindowRight, read_audio_packet_generic};
use lewton::header::{IdentHeader, SetupHeader, read_header_ident, read_header_setup};
use symphonia::core::codecs::audio::well_known::CODEC_ID_VORBIS;

use super::symphonia::Symphonia;
use super::{Decoder, in_wav_order};
use crate::error::Result;
use crate::formats::audio::decode::damaged;
use crate::formats::audio::decode::sound::Format;

/// It takes the first and the third of a stream's headers.
pub fn vorbis(identification: &[u8], setup: &[u8]) -> Result<Box<dyn Decoder>> {
    let head = read_header_ident(identification).map_err(damaged)?;
    let format = Format::new(head.audio_sample_rate.into(), head.audio_channels.into())?;
    // This also refuses absurd tables, which lewton would try to allocate.
    let decoder = Symphonia::with_header(CODEC_ID_VORBIS, format, &[identification, setup].concat())?;
    if format.channels <= 2 {
        return Ok(decoder);
    }
    let setup = read_header_setup(setup, head.audio_channels, (head.blocksize_0, head.blocksize_1)).map_err(damaged)?;
    Ok(Box::new(Surround { head, setup, overlap: PreviousWindowRight::new(), format }))
}

struct Surround {
    head: IdentHeader,
    setup: SetupHeader,
    overlap: PreviousWindowRight,
    format: Format,
}

impl Decoder for Surround {
    fn format(&self) -> Option<Format> {
        Some(self.format)
    }

    fn decode(&mut self, packet: &[u8], values: &mut Vec<f32>) -> Result<Format, String> {
        let planes: Vec<Vec<f32>> = read_audio_packet_generic(&self.head, &self.setup, packet, &mut self.overlap)
            .map_err(|failure| failure.to_string())?;
        let planes = &in_wav_order(planes.iter().collect());
        values.extend((0..planes[0].len()).flat_map(|at| planes.iter().map(move |plane| plane[at])));
        Ok(self.format)
    }
}
