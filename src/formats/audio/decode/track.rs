//! Turns one stream's packets into samples of the sound, less what its encoder added at either end.

use super::codecs::Decoder;
use super::damaged;
use super::sound::{Format, Sound};
use crate::error::Result;

/// A lossy packet leans on earlier ones, so decoding starts this many seconds before the wanted stretch.
const LEAD_IN: f64 = 2.0;

/// Its times are seconds from the start of the first packet, since some codecs show their rate only in that.
pub struct Track<'a> {
    pub sound: &'a mut Sound,
    /// Samples before this are the encoder's delay, as are any that the decoder knows of.
    pub start: f64,
    /// Samples from here on are its padding.
    pub end: f64,
    /// A guess at its length, for making room.
    pub expected: f64,
    decoder: Box<dyn Decoder>,
    format: Option<Format>,
    /// Interleaved values that are decoded, and not yet trimmed and added to the sound.
    held: Vec<f32>,
    /// The number of samples before those that are held.
    position: u64,
    /// Whether the decoder has missed the last packet.
    is_skipping: bool,
}

impl<'a> Track<'a> {
    pub fn new(decoder: Box<dyn Decoder>, sound: &'a mut Sound) -> Result<Track<'a>> {
        let format = decoder.format();
        if let Some(format) = format {
            sound.set_format(format)?;
        }
        let end = f64::INFINITY;
        Ok(Track {
            sound,
            start: 0.0,
            end,
            expected: 0.0,
            decoder,
            format,
            held: vec![],
            position: 0,
            is_skipping: false,
        })
    }

    /// The time at which the packets so far end.
    pub fn time(&self) -> f64 {
        self.format.map_or(0.0, |format| {
            (self.position + (self.held.len() / format.channels) as u64) as f64 / format.rate as f64
        })
    }

    pub fn play(&mut self, packet: &[u8]) -> Result<()> {
        if !self.sound.is_complete() && !self.skip(packet) {
            self.hold(packet)?;
            self.release()?;
        }
        Ok(())
    }

    /// Decodes a packet, and keeps its samples back so that `start` and `end` may still be changed.
    pub fn hold(&mut self, packet: &[u8]) -> Result<()> {
        if std::mem::take(&mut self.is_skipping) {
            self.decoder.reset();
        }
        let decoded = self.decoder.decode(packet, &mut self.held);
        let format = decoded.map_err(|cause| damaged(format_args!("at {:.2} s, {cause}", self.time())))?;
        self.format = Some(format);
        self.sound.set_format(format)
    }

    /// Adds the samples that are held to the sound.
    pub fn release(&mut self) -> Result<()> {
        let Some(format) = self.format else { return Ok(()) };
        if self.expected > 0.0 {
            // A guess is no ground for refusing the file. The limit is checked again as samples arrive.
            _ = self.sound.expect(format.samples_in(std::mem::take(&mut self.expected)));
        }
        let samples = (self.held.len() / format.channels) as u64;
        let kept = self.advance(format, samples);
        let values = &self.held[kept.start as usize * format.channels..];
        self.sound.add(kept.end - kept.start, |wanted, sound| {
            sound.extend_from_slice(&values[wanted.start * format.channels..wanted.end * format.channels]);
        })?;
        self.held.clear();
        Ok(())
    }

    /// Steps over the packet without decoding it, if it lies well before the wanted stretch.
    fn skip(&mut self, packet: &[u8]) -> bool {
        let unwanted = self.sound.unwanted();
        let Some(format) = self.format.filter(|_| unwanted > 0) else { return false };
        let Some(samples) = self.decoder.samples_in(packet) else { return false };
        if samples + format.samples_in(LEAD_IN) > unwanted {
            return false;
        }
        let kept = self.advance(format, samples);
        self.sound.pass(kept.end - kept.start);
        self.is_skipping = true;
        true
    }

    /// Moves past `samples`, and gives those of them that lie between `start` and `end`.
    fn advance(&mut self, format: Format, samples: u64) -> std::ops::Range<u64> {
        let within = |time: f64| format.samples_in(time).saturating_sub(self.position).min(samples);
        let start = self.start.max(self.decoder.delay() as f64 / format.rate as f64);
        let kept = within(start)..within(self.end.max(start));
        self.position += samples;
        kept
    }
}
