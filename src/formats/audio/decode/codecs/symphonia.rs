//! The codecs that the `symphonia` crate decodes.

use symphonia::core::audio::{Audio, AudioBuffer, Channels, GenericAudioBufferRef};
use symphonia::core::codecs::audio::{AudioCodecId, AudioCodecParameters, AudioDecoder, well_known};
use symphonia::core::errors::Error as Failure;
use symphonia::core::packet::PacketRef;
use symphonia::core::units::{Duration, Timestamp};

use super::Decoder;
use crate::error::Result;
use crate::formats::audio::decode::fields::Fields;
use crate::formats::audio::decode::sound::Format;
use crate::formats::audio::decode::{damaged, intact, unsupported};

pub struct Symphonia {
    decoder: Box<dyn AudioDecoder>,
    format: Format,
    /// The samples in a packet, which only ADPCM needs to be told.
    packet_samples: u64,
}

impl Symphonia {
    fn new(codec: AudioCodecId, format: Format, parameters: &mut AudioCodecParameters) -> Result<Symphonia> {
        let made =
            symphonia::default::get_codecs().make_audio_decoder(parameters.for_codec(codec), &Default::default());
        let decoder = made.map_err(|failure| match failure {
            Failure::Unsupported(what) => unsupported(format_args!("this sound ({what})")),
            _ => damaged(failure),
        })?;
        Ok(Symphonia { decoder, format, packet_samples: parameters.frames_per_block.unwrap_or(0) })
    }

    pub fn with_header(codec: AudioCodecId, format: Format, header: &[u8]) -> Result<Box<dyn Decoder>> {
        Ok(Box::new(Symphonia::new(codec, format, AudioCodecParameters::new().with_extra_data(header.into()))?))
    }
}

impl Decoder for Symphonia {
    fn format(&self) -> Option<Format> {
        Some(self.format)
    }

    fn decode(&mut self, packet: &[u8], values: &mut Vec<f32>) -> Result<Format, String> {
        let packet = PacketRef::new(0, Timestamp::new(0), Duration::new(self.packet_samples), packet);
        let block = self.decoder.decode_ref(&packet).map_err(|failure| failure.to_string())?;
        match &block {
            GenericAudioBufferRef::F32(block) => interleave(block, values, |sample| sample),
            GenericAudioBufferRef::S32(block) => interleave(block, values, |sample| sample as f32 / 2_147_483_648.0),
            _ => unreachable!("these codecs give float32 or int32"),
        }
        Ok(Format { rate: block.spec().rate() as usize, channels: block.num_planes() })
    }
}

fn interleave<S>(block: &AudioBuffer<S>, values: &mut Vec<f32>, convert: impl Fn(S) -> f32)
where
    S: symphonia::core::audio::sample::Sample,
{
    let first = values.len();
    let channels = block.num_planes();
    if channels == 1 {
        return values.extend(block[0].iter().map(|&sample| convert(sample)));
    }
    if channels == 2 {
        return values.extend(block[0].iter().zip(&block[1]).flat_map(|(&left, &right)| [left, right].map(&convert)));
    }
    values.resize(first + channels * block.frames(), 0.0);
    for (channel, plane) in block.iter_planes().enumerate() {
        for (row, &sample) in values[first..].chunks_exact_mut(channels).zip(plane) {
            row[channel] = convert(sample);
        }
    }
}

/// `info` is the body of the STREAMINFO block.
pub fn flac(info: &[u8]) -> Result<Box<dyn Decoder>> {
    let packed = Fields::big(info).skip(10)?.number(4)?;
    let format = Format::new(packed >> 12, (packed >> 9 & 7) + 1)?;
    // The difference of two such channels has 33 bits, which the crate would cut to 32.
    if format.channels == 2 && packed >> 4 & 31 == 31 {
        return Err(unsupported("stereo FLAC of 32 bits"));
    }
    Symphonia::with_header(well_known::CODEC_ID_FLAC, format, info)
}

/// `cookie` is Apple's ALACSpecificConfig.
pub fn alac(cookie: &[u8]) -> Result<Box<dyn Decoder>> {
    let mut fields = Fields::big(cookie);
    let channels = fields.skip(9)?.number(1)?;
    let rate = fields.skip(10)?.number(4)?;
    Symphonia::with_header(well_known::CODEC_ID_ALAC, Format::new(rate, channels)?, &cookie[..24])
}

#[derive(Clone, Copy)]
pub enum Adpcm {
    Microsoft,
    Ima,
    QuickTime,
}

/// Each packet must be one block of `block_bytes`.
pub fn adpcm(kind: Adpcm, format: Format, block_bytes: usize) -> Result<Box<dyn Decoder>> {
    // A block begins with each channel's state, which stands for some samples. Every other sample takes half a byte.
    let (codec, state_bytes, state_samples) = match kind {
        Adpcm::Microsoft => (well_known::CODEC_ID_ADPCM_MS, 7, 2),
        Adpcm::Ima => (well_known::CODEC_ID_ADPCM_IMA_WAV, 4, 1),
        Adpcm::QuickTime => (well_known::CODEC_ID_ADPCM_IMA_QT, 2, 0),
    };
    intact!(block_bytes > state_bytes * format.channels, "it claims blocks of {block_bytes} bytes");
    let samples = (2 * block_bytes / format.channels - 2 * state_bytes + state_samples) as u64;
    let mut parameters = AudioCodecParameters::new();
    parameters.with_sample_rate(format.rate as u32).with_channels(Channels::Discrete(format.channels as u16));
    parameters.with_frames_per_block(samples).with_max_frames_per_packet(samples);
    Ok(Box::new(Symphonia::new(codec, format, &mut parameters)?))
}
