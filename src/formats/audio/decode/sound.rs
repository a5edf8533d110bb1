//! Gathers the wanted stretch of a sound, from one part or from several that were joined.

use std::ops::Range;

use super::{damaged, intact};
use crate::error::{Result, ensure};
use crate::formats::audio::{MOST_RATE, Stretch};
use crate::limits::max_record_bytes;
use crate::tensor::Dense;
use crate::wording::{byte_size, plural};

const MOST_CHANNELS: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Format {
    pub rate: usize,
    pub channels: usize,
}

impl Format {
    pub fn new(rate: u64, channels: u64) -> Result<Format> {
        let is_sane = (1..=MOST_RATE as u64).contains(&rate) && (1..=MOST_CHANNELS as u64).contains(&channels);
        intact!(is_sane, "it claims {channels} channels at {rate} Hz");
        Ok(Format { rate: rate as usize, channels: channels as usize })
    }

    pub fn samples_in(self, seconds: f64) -> u64 {
        (seconds * self.rate as f64).round() as u64
    }
}

/// A count of samples is always a count for each channel.
pub struct Sound {
    stretch: Stretch,
    /// The stretch in samples. Until the format is known, it is all of them.
    wanted: Range<u64>,
    format: Option<Format>,
    /// How many samples have gone by, wanted or not.
    position: u64,
    values: Vec<f32>,
    file_bytes: usize,
    most_bytes: u64,
}

impl Sound {
    pub fn new(stretch: Stretch, file_bytes: usize) -> Sound {
        let most_bytes = max_record_bytes();
        Sound { stretch, wanted: 0..u64::MAX, format: None, position: 0, values: vec![], file_bytes, most_bytes }
    }

    /// Call before samples are added. Every part must have the format of the first.
    pub fn set_format(&mut self, format: Format) -> Result<()> {
        if let Some(first) = self.format {
            ensure!(
                first == format,
                "this sound is joined from unlike parts, or corrupt: after {} samples it goes from {} at {} Hz to {} \
                 at {} Hz",
                self.position, plural(first.channels, "channel"), first.rate, format.channels, format.rate;
                "convert it, as with `ffmpeg -i FILE out.flac`, or drop such files with `ignore_errors`"
            );
            return Ok(());
        }
        let start = format.samples_in(self.stretch.offset);
        let length = self.stretch.duration.map_or(u64::MAX, |duration| format.samples_in(duration));
        self.wanted = start..start.saturating_add(length);
        self.format = Some(format);
        Ok(())
    }

    pub fn has_begun(&self) -> bool {
        self.format.is_some()
    }

    /// Whether the stretch has gone by, so that the rest of the file need not be read.
    pub fn is_complete(&self) -> bool {
        self.position >= self.wanted.end && self.position > self.wanted.start
    }

    /// How many samples are still to come before the stretch.
    pub fn unwanted(&self) -> u64 {
        self.wanted.start.saturating_sub(self.position)
    }

    /// How many samples are still to come before the stretch ends.
    pub fn still_needed(&self) -> u64 {
        self.wanted.end.saturating_sub(self.position)
    }

    /// Makes room for what is wanted of the next `samples`. A header may lie, so the room is bounded by the file.
    pub fn expect(&mut self, samples: u64) -> Result<()> {
        let kept = self.wanted_of(samples);
        let values = self.check_room(kept.end - kept.start)?;
        self.values.reserve(values.min(32 * self.file_bytes));
        Ok(())
    }

    /// Lets `samples` go by. If any are wanted, `write` is given their range, and appends their interleaved values.
    pub fn add(&mut self, samples: u64, write: impl FnOnce(Range<usize>, &mut Vec<f32>)) -> Result<()> {
        let kept = self.wanted_of(samples);
        if !kept.is_empty() {
            self.check_room(kept.end - kept.start)?;
            write(kept.start as usize..kept.end as usize, &mut self.values);
        }
        self.pass(samples);
        Ok(())
    }

    /// Lets samples go by that are all [`Sound::unwanted`].
    pub fn pass(&mut self, samples: u64) {
        self.position += samples;
    }

    fn wanted_of(&self, samples: u64) -> Range<u64> {
        let within = |edge: u64| edge.saturating_sub(self.position).min(samples);
        within(self.wanted.start)..within(self.wanted.end)
    }

    /// Gives the number of values in `more` samples. Too many are the record's fault, since a header may lie.
    fn check_room(&self, more: u64) -> Result<usize> {
        let channels = self.format.map_or(1, |format| format.channels);
        let samples = more.saturating_add((self.values.len() / channels) as u64);
        let bytes = 4.0 * samples as f64 * channels as f64;
        let limit = self.most_bytes as f64;
        ensure!(
            bytes <= limit,
            "a sound of {samples} samples needs {}, over the limit of {}", byte_size(bytes), byte_size(limit);
            "if the file is sound, decode a stretch with `duration=`, or raise the limit with `--max-bytes`"
        );
        Ok(more as usize * channels)
    }

    pub fn finish(mut self) -> Result<(Dense, usize)> {
        let Format { rate, channels } = self.format.ok_or_else(|| damaged("it has headers but no samples"))?;
        ensure!(
            self.wanted.start == 0 || self.wanted.start < self.position,
            "`offset` is {} s, and this sound lasts {} s", self.stretch.offset, self.position as f64 / rate as f64;
            "begin within it"
        );
        if self.values.capacity() > self.values.len() + self.values.len() / 4 {
            self.values.shrink_to_fit();
        }
        Ok((Dense::new(&[self.values.len() / channels, channels], self.values), rate))
    }
}
