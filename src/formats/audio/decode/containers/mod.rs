//! Each reader takes one file from the front of some bytes, and returns what follows it, since files get joined.

mod aiff;
mod au;
mod flac;
mod frames;
mod matroska;
mod mp4;
mod ogg;
mod samples;
mod sphere;
mod tags;
mod wav;

use super::sound::Sound;
use super::{damaged, unsupported};
use crate::error::{Error, Result, fault};
use crate::formats::audio::signature::{Container, begins_sound};
use crate::wording::excerpt;

/// A packet's time may be this many seconds after the end of the last. A recorder's clock is not its microphone's.
const MOST_GAP: f64 = 0.25;

pub fn read(bytes: &[u8], sound: &mut Sound) -> Result<()> {
    let mut rest = tags::skip(bytes);
    loop {
        rest = match Container::of(rest) {
            Some(Container::Wav) => wav::read(rest, sound)?,
            Some(Container::Aiff) => aiff::read(rest, sound)?,
            Some(Container::Au) => au::read(rest, sound)?,
            Some(Container::Sphere) => sphere::read(rest, sound)?,
            Some(Container::Flac) => flac::read(rest, sound)?,
            Some(Container::Ogg) => ogg::read(rest, sound)?,
            Some(Container::Mp4) => mp4::read(rest, sound)?,
            Some(Container::Matroska) => matroska::read(rest, sound)?,
            None if flac::begins_bare(rest) => flac::read_bare(rest, sound)?,
            None => match frames::find_start(rest) {
                Some(frames) => frames::read(frames, sound)?,
                None if sound.has_begun() => return Err(stray(bytes, rest)),
                None => return Err(unknown(bytes, rest)),
            },
        };
        rest = tags::skip(rest);
        if rest.is_empty() || sound.is_complete() {
            return Ok(());
        }
    }
}

/// Whether `rest` is what may follow a whole file: nothing, a tag, or another file.
fn is_boundary(rest: &[u8]) -> bool {
    rest.is_empty() || tags::begins(rest) || Container::of(rest).is_some()
}

/// `rest` if another file begins there, and otherwise nothing.
fn next_file(rest: &[u8]) -> &[u8] {
    if Container::of(tags::skip(rest)).is_some() { rest } else { &[] }
}

/// For what follows a file that is known to be whole. It drops zeros and a few stray bytes. More could be the remains
/// of another sound, and are left to be read or refused.
fn without_stray(rest: &[u8]) -> &[u8] {
    const MOST_STRAY_BYTES: usize = 1024;
    let untagged = tags::skip(rest);
    if untagged.len() > MOST_STRAY_BYTES && untagged.iter().any(|&byte| byte != 0) { rest } else { next_file(rest) }
}

/// Whether the comments of a FLAC or Ogg file name FFmpeg as its writer.
fn is_by_ffmpeg(comments: &[u8]) -> bool {
    comments.get(4..).is_some_and(|writer| writer.starts_with(b"Lavf") || writer.starts_with(b"ffmpeg"))
}

fn stray(bytes: &[u8], rest: &[u8]) -> Error {
    damaged(format_args!("it breaks off at byte {} of {}", bytes.len() - rest.len(), bytes.len()))
}

/// `rest` is the file without its leading tags.
fn unknown(bytes: &[u8], rest: &[u8]) -> Error {
    const OTHERS: [(&[u8], &str); 7] = [
        (b"#!AMR", "AMR"),
        (b"caff", "CAF"),
        (b"wvpk", "WavPack"),
        (b"MAC ", "Monkey's Audio"),
        (b"ajkg", "Shorten outside SPHERE"),
        (b"\x30\x26\xb2\x75", "WMA"),
        (b"\x0b\x77", "AC-3"),
    ];
    if let Some((_, name)) = OTHERS.iter().find(|(signature, _)| rest.starts_with(signature)) {
        return unsupported(name);
    }
    if begins_sound(bytes) || frames::occur_in(rest) {
        return stray(bytes, rest);
    }
    fault!(
        "this is not WAV, FLAC, MP3, Ogg, M4A, WebM, SPHERE or another sound that tfp knows: it begins {}",
        excerpt(bytes, 16);
        "convert it, or drop such files with `ignore_errors`"
    )
}

fn no_sound() -> Error {
    fault!("this file has no track of sound"; "drop such files with `ignore_errors`")
}
