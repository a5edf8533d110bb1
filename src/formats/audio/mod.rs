//! Sound files, told apart by content, as float32 `[samples, channels]` from -1 to 1.

#[cfg(feature = "audio")]
mod decode;
mod signature;

use std::io::Cursor;

#[cfg(feature = "audio")]
pub use self::decode::decode;
pub use self::signature::begins_sound;
use crate::error::{Result, ensure, fault};
use crate::tensor::Dense;

pub const MOST_RATE: usize = 768_000;

/// The endings by which a folder's sounds are known.
pub const EXTENSIONS: [&str; 21] = [
    "wav", "rf64", "w64", "aif", "aiff", "aifc", "au", "sph", "wv1", "wv2", "flac", "mp3", "mp2", "aac", "m4a", "m4b",
    "ogg", "oga", "opus", "webm", "mka",
];

/// In seconds.
#[derive(Clone, Copy)]
pub struct Stretch {
    pub offset: f64,
    pub duration: Option<f64>,
}

#[cfg(not(feature = "audio"))]
pub fn decode(_: &[u8], _: Stretch) -> Result<(Dense, usize)> {
    Err(fault!("this build of tfp decodes no sound"; "build it with the feature `audio`")
        .blaming(crate::error::Culprit::Script))
}

/// With 16 bits a sample. Louder ones are clipped.
pub fn encode_wav(samples: &Dense, sample_rate: usize) -> Result<Vec<u8>> {
    let channels = samples.shape()[1];
    let fits = (1..=255).contains(&channels) && samples.size() < 1 << 30;
    ensure!(fits, "a WAV file can't hold {}", samples.spec(); "give it [samples, channels], and under 2 GB");
    let spec = hound::WavSpec {
        channels: channels as u16,
        sample_rate: sample_rate as u32,
        bits_per_sample: 16,
        sample_format: hound::SampleFormat::Int,
    };
    let mut bytes = Cursor::new(Vec::new());
    let mut write = || {
        let mut writer = hound::WavWriter::new(&mut bytes, spec)?;
        samples
            .values::<f32>()
            .iter()
            .try_for_each(|sample| writer.write_sample((sample * 32_768.0).round() as i16))?;
        writer.finalize()
    };
    write().map_err(|cause| fault!("cannot make a WAV file: {cause}"))?;
    Ok(bytes.into_inner())
}
