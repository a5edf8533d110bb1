//! WAV, FLAC, MP3 and Ogg Vorbis, on the `symphonia` crate.

use std::io::Cursor;

use symphonia::core::codecs::audio::well_known::{CODEC_ID_FLAC, CODEC_ID_MP3};
use symphonia::core::errors::Error as Failure;
use symphonia::core::formats::probe::Hint;
use symphonia::core::formats::{FormatReader, SeekMode, SeekTo, TrackType};
use symphonia::core::io::MediaSourceStream;
use symphonia::core::units::Timestamp;

use super::{MOST_RATE, Stretch, begins_sound};
use crate::error::{Culprit, Error, Result, bail, ensure, fault};
use crate::formats::guard::without_panic;
use crate::limits::max_record_bytes;
use crate::tensor::Dense;
use crate::wording::{byte_size, excerpt, printable};

fn damaged(cause: impl ToString) -> Error {
    let cause = printable(cause.to_string().as_bytes());
    fault!("this sound is cut short or corrupt: {cause}"; "fetch it again, or drop such files with `ignore_errors`")
}

fn refusal(failure: Failure) -> Error {
    match failure {
        Failure::Unsupported(what) => {
            let what = if what.contains("codec") { "its codec, such as Opus or AAC, isn't supported" } else { what };
            fault!("cannot decode this sound: {what}"; "convert it to PCM WAV, FLAC, MP3 or Ogg Vorbis")
        }
        _ => damaged(failure),
    }
}

/// A header may lie, so this is the record's fault.
fn check_size(frames: u64, channels: usize) -> Result<()> {
    let bytes = 4.0 * frames as f64 * channels as f64;
    ensure!(
        bytes <= max_record_bytes() as f64, "a sound of {frames} samples needs {}, over the limit of {}", byte_size(bytes), byte_size(max_record_bytes() as f64);
        "if the file is sound, decode a stretch with `duration=`, or raise the limit with `--max-bytes`"
    );
    Ok(())
}

/// Whether it is a WAV file from a writer that couldn't go back to fill in its size.
fn is_streamed(bytes: &[u8]) -> bool {
    bytes.starts_with(b"RIFF") && bytes.get(4..8) == Some(&[0xff; 4])
}

/// The samples, and their rate.
pub fn decode(bytes: &[u8], stretch: Stretch) -> Result<(Dense, usize)> {
    if bytes.starts_with(b"version https://git-lfs") {
        return Err(fault!("this is a Git LFS pointer, not a sound"; "fetch the data with `git lfs pull`")
            .blaming(Culprit::Machine));
    }
    ensure!(begins_sound(bytes), "this is not WAV, FLAC, MP3 or Ogg Vorbis: it begins {}", excerpt(bytes, 16); "convert it, or drop such files with `ignore_errors`");
    let read = || {
        let source = MediaSourceStream::new(Box::new(Cursor::new(bytes)), Default::default());
        let reader =
            symphonia::default::get_probe().probe(&Hint::new(), source, Default::default(), Default::default());
        samples(&mut *reader.map_err(refusal)?, bytes, stretch)
    };
    without_panic(read).unwrap_or_else(|| Err(damaged("its parts don't fit together")))
}

/// An Ogg file states its length only on its last page, which is marked.
fn lacks_last_page(bytes: &[u8]) -> bool {
    let is_whole_last = |page: &[u8]| {
        let sizes = page.get(26).and_then(|&count| page.get(27..27 + usize::from(count)));
        sizes.is_some_and(|sizes| {
            page[5] & 4 != 0 && page.len() >= 27 + sizes.iter().map(|&size| 1 + usize::from(size)).sum::<usize>()
        })
    };
    bytes.starts_with(b"OggS")
        && !memchr::memmem::rfind_iter(bytes, b"OggS\0").any(|start| is_whole_last(&bytes[start..]))
}

fn samples(reader: &mut dyn FormatReader, bytes: &[u8], stretch: Stretch) -> Result<(Dense, usize)> {
    let track = reader.default_track(TrackType::Audio).cloned();
    let Some((track, codec)) = track.as_ref().and_then(|track| Some((track, track.codec_params.as_ref()?.audio()?)))
    else {
        bail!("this file holds no sound that tfp decodes"; "convert it to PCM WAV, FLAC, MP3 or Ogg Vorbis")
    };
    let (rate, channels) =
        (codec.sample_rate.unwrap_or(0) as usize, codec.channels.as_ref().map_or(0, |channels| channels.count()));
    if !(1..=MOST_RATE).contains(&rate) || channels == 0 {
        return Err(damaged(format_args!("it claims {channels} channels at {rate} Hz")));
    }
    if lacks_last_page(bytes) {
        return Err(damaged("its last page is missing"));
    }
    // Without a tag in its first frame, an MP3's length is an estimate.
    let is_estimate = codec.codec == CODEC_ID_MP3 && track.delay.is_none();
    let stated = track.num_frames.filter(|_| !is_estimate && !is_streamed(bytes));
    let start = (stretch.offset * rate as f64).round() as u64;
    let end =
        stretch.duration.map_or(u64::MAX, |duration| start.saturating_add((duration * rate as f64).round() as u64));
    let expected = stated.map(|frames| frames.min(end).saturating_sub(start));
    check_size(expected.unwrap_or(0), channels)?;

    let mut decoder =
        symphonia::default::get_codecs().make_audio_decoder(codec, &Default::default()).map_err(refusal)?;
    // The blocks of the lossy formats lean on earlier ones, so those are decoded from their start.
    let is_lossless = codec.codec == CODEC_ID_FLAC || bytes.starts_with(b"RIFF");
    let mut position = 0;
    if is_lossless && start > 0 && expected > Some(0) {
        let target = SeekTo::Timestamp { ts: Timestamp::new(start as i64), track_id: track.id };
        position = reader.seek(SeekMode::Accurate, target).map_err(refusal)?.actual_ts.get() as u64;
    }
    let mut values = Vec::<f32>::with_capacity((expected.unwrap_or(0) as usize * channels).min(8 * bytes.len()));
    let mut block = Vec::<f32>::new();
    while position < end {
        let packet = match reader.next_packet() {
            Ok(Some(packet)) if packet.track_id != track.id => continue,
            Ok(Some(packet)) => packet,
            Ok(None) => break,
            Err(Failure::IoError(_)) if is_streamed(bytes) => break,
            Err(failure) => return Err(refusal(failure)),
        };
        let decoded = decoder.decode(&packet).map_err(refusal)?;
        let is_in_step = !is_lossless || packet.pts.get() as u64 == position;
        if (decoded.spec().rate() as usize, decoded.num_planes()) != (rate, channels) || !is_in_step {
            return Err(damaged(format_args!("it breaks off at sample {position}")));
        }
        decoded.copy_to_vec_interleaved(&mut block);
        let [from, to] = [start, end].map(|edge| edge.saturating_sub(position).min(decoded.frames() as u64) as usize);
        check_size((values.len() / channels + to - from) as u64, channels)?;
        values.extend_from_slice(&block[from * channels..to * channels]);
        position += decoded.frames() as u64;
    }
    if let Some(stated) = stated.filter(|&stated| position < stated.min(end)) {
        return Err(damaged(format_args!("it has {position} of its {stated} samples")));
    }
    ensure!(start == 0 || start < position, "`offset` is {} s, and this sound lasts {} s", stretch.offset, position as f64 / rate as f64; "begin within it");
    Ok((Dense::new(&[values.len() / channels, channels], values), rate))
}
