//! What tells data from other data, and is the same for a copy of it: relative names, sizes and contents.
//!
//! Checkpoints hold these digests, so a change to how they are made needs a new format version.

use std::io;
use std::time::UNIX_EPOCH;

use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::file::SteadyFile;
use super::parallel;
use super::paths::{FilePath, Listing, spelling};
use super::remote::redacted;
use super::stamp::Version;
use crate::error::Result;
use crate::tensor::mix;

/// Of all the files that are fingerprinted together, so many are read.
const MOST_FILES_READ: u64 = 10_000;
/// For each file that may be read, so many have their size taken.
const SIZES_FOR_EACH_READ: u64 = 10;
/// Files are read whole while they hold no more than this in all.
pub const MOST_BYTES_READ: u64 = 256 << 20;
const LEAST_SAMPLE_BYTES: u64 = 4 << 10;
/// A large sample is read in pieces of about this size, spread evenly over its file.
const PIECE_BYTES: u64 = 64 << 10;

/// Of the files that one pattern means.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fingerprint {
    /// The most files that were read.
    pub most_files: u64,
    /// The most bytes that were read of each. It is 0 for objects, whose tags stand for their contents.
    pub most_bytes: u64,
    pub content: u64,
    /// A digest of the files' place and times. While it holds, they need not be read again. It is 0 if a file was
    /// so young that it could change and keep its time.
    pub times: u64,
}

/// What is known of files that still fit a fingerprint.
pub struct Recognized {
    /// The same fingerprint, with their present times.
    pub fingerprint: Fingerprint,
    /// Whether their times have changed, and only samples say that their contents haven't.
    pub rests_on_samples: bool,
}

impl Fingerprint {
    /// No files fit it.
    pub const OF_CHANGED_FILES: Fingerprint = Fingerprint { most_files: 1, most_bytes: 1, content: 0, times: 0 };

    /// One for each pattern and its files. Their reading is taken out of `bytes_left`, and turns to samples if that
    /// isn't enough.
    pub fn of_each(data: &[(&[u8], &Listing)], bytes_left: &mut u64) -> Result<Vec<Fingerprint>> {
        let is_local = |listing: &Listing| listing.objects().next().is_none();
        let counts = data.iter().filter(|(_, listing)| is_local(listing)).map(|(_, listing)| listing.len() as u64);
        let most_files = fair_share(counts.collect(), MOST_FILES_READ).max(1);
        let surveys = parallel::map(data.len(), |position| {
            let (pattern, listing) = data[position];
            Survey::of(pattern, listing, if is_local(listing) { most_files } else { listing.len() as u64 })
        })?;
        let to_read = surveys.iter().filter(|survey| is_local(survey.listing)).flat_map(Survey::to_read);
        let sizes: Vec<_> = to_read.map(|look| look.size.unwrap_or(0)).collect();
        let bytes = if sizes.iter().sum::<u64>() <= *bytes_left { *bytes_left } else { *bytes_left / 8 };
        let most_bytes = fair_share(sizes.clone(), bytes).max(LEAST_SAMPLE_BYTES);
        *bytes_left = bytes_left.saturating_sub(sizes.iter().map(|size| most_bytes.min(*size)).sum());
        parallel::map(surveys.len(), |position| {
            let survey = &surveys[position];
            let most_bytes = if is_local(survey.listing) { most_bytes } else { 0 };
            let content = survey.content(most_bytes)?;
            Ok(Fingerprint { most_files: survey.most_files, most_bytes, content, times: survey.times() })
        })
    }

    /// None unless the files of `pattern` hold the same data.
    pub fn recognize(&self, pattern: &[u8], listing: &Listing) -> Result<Option<Recognized>> {
        let survey = Survey::of(pattern, listing, self.most_files)?;
        let fingerprint = Fingerprint { times: survey.times(), ..*self };
        if self.times != 0 && self.times == fingerprint.times {
            return Ok(Some(Recognized { fingerprint, rests_on_samples: false }));
        }
        let is_read_whole = |look: &Look| self.most_bytes == 0 || look.size <= Some(self.most_bytes);
        let is_sampled = listing.len() as u64 > self.most_files || !survey.looks.iter().all(is_read_whole);
        let recognized = Recognized { fingerprint, rests_on_samples: is_sampled && self.times != 0 };
        Ok((survey.content(self.most_bytes)? == self.content).then_some(recognized))
    }
}

/// The most that any of the `wants` may have, if they are to have no more than `total` together.
fn fair_share(mut wants: Vec<u64>, mut total: u64) -> u64 {
    wants.sort_unstable();
    for (served, &want) in wants.iter().enumerate() {
        let even_share = total / (wants.len() - served) as u64;
        if want > even_share {
            return even_share;
        }
        total -= want;
    }
    wants.last().copied().unwrap_or(0)
}

/// At most `most` of the numbers below `count`, evenly spread from the first to the last.
fn spread(count: u64, most: u64) -> impl Iterator<Item = u64> {
    let taken = count.min(most);
    (0..taken).map(move |turn| (u128::from(turn) * u128::from(count - 1) / u128::from(taken.max(2) - 1)) as u64)
}

/// What the file system or the store says of a file.
struct Look {
    position: usize,
    /// None for a pipe, or a file that is gone.
    size: Option<u64>,
    /// A digest of its times, or of an object's tag. None if it is too young for them to show a change.
    time: Option<u64>,
}

impl Look {
    fn at(listing: &Listing, position: usize) -> Look {
        let file = listing.file(position);
        if let Some(object) = &file.object {
            return Look { position, size: Some(object.size), time: Some(xxh3_64(object.tag.as_bytes())) };
        }
        let Some(found) = file.actual.metadata().ok().filter(|found| found.is_file()) else {
            return Look { position, size: None, time: Some(0) };
        };
        let modified = found.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let time = modified.unwrap_or_default().as_nanos() as u64;
        // A copy may be given the time of another file, but not the time of its last change.
        #[cfg(unix)]
        let time = {
            use std::os::unix::fs::MetadataExt;
            [found.ctime() as u64, found.ctime_nsec() as u64].into_iter().fold(time, mix)
        };
        Look { position, size: Some(found.len()), time: Version::from(&found).is_settled().then_some(time) }
    }
}

/// The names of a pattern's files, and a look at all or some of them.
struct Survey<'a> {
    listing: &'a Listing,
    most_files: u64,
    /// A digest of every name, without the folder that the pattern names.
    names: u64,
    looks: Vec<Look>,
}

impl<'a> Survey<'a> {
    fn of(pattern: &[u8], listing: &'a Listing, most_files: u64) -> Result<Survey<'a>> {
        let pattern = redacted(pattern);
        let root = listing.path_bytes().next().map_or(0, |path| spelling::root_length(&pattern, &redacted(path)));
        let names = listing.path_bytes().fold(listing.len() as u64, |digest, path| {
            mix(digest, xxh3_64(redacted(path).get(root..).unwrap_or_default()))
        });
        let positions: Vec<_> = spread(listing.len() as u64, most_files.saturating_mul(SIZES_FOR_EACH_READ)).collect();
        let looks = parallel::map(positions.len(), |turn| Ok(Look::at(listing, positions[turn] as usize)))?;
        Ok(Survey { listing, most_files, names, looks })
    }

    fn to_read(&self) -> impl Iterator<Item = &Look> {
        spread(self.looks.len() as u64, self.most_files).map(|turn| &self.looks[turn as usize])
    }

    fn names_and_sizes(&self) -> u64 {
        self.looks.iter().map(|look| look.size.unwrap_or(u64::MAX)).fold(self.names, mix)
    }

    fn times(&self) -> u64 {
        let first = self.listing.files().next().filter(|file| file.object.is_none());
        let place = first.and_then(|file| std::path::absolute(file.actual).ok()).unwrap_or_default();
        let start = mix(self.names_and_sizes(), xxh3_64(place.as_os_str().as_encoded_bytes()));
        self.looks.iter().try_fold(start, |digest, look| Some(mix(digest, look.time?))).unwrap_or(0)
    }

    fn content(&self, most_bytes: u64) -> Result<u64> {
        let looks: Vec<_> = self.to_read().collect();
        let digests = parallel::map(looks.len(), |turn| match looks[turn] {
            Look { time, .. } if most_bytes == 0 => Ok(time.unwrap_or(0)),
            Look { size: None, .. } => Ok(0),
            Look { size: Some(size), position, .. } => {
                let file = self.listing.file(*position);
                // A local file that can't be read is the pass's to report, or to ignore.
                sample(&file, *size, most_bytes).or_else(|error| if file.object.is_some() { Err(error) } else { Ok(0) })
            }
        })?;
        Ok(digests.into_iter().fold(self.names_and_sizes(), mix))
    }
}

/// A digest of the `size` bytes of `file`, or of `most_bytes` of them, which take in its start and its end.
fn sample(file: &FilePath, size: u64, most_bytes: u64) -> Result<u64> {
    let opened = SteadyFile::open(file)?;
    let mut digest = Xxh3::new();
    let mut buffer = Vec::new();
    let mut add = |start: u64, length: u64| {
        buffer.resize(length as usize, 0);
        let mut count = 0;
        while count < buffer.len() {
            match opened.read_at(&mut buffer[count..], start + count as u64)? {
                0 => return Err(io::Error::from(io::ErrorKind::UnexpectedEof)),
                more => count += more,
            }
        }
        digest.update(&buffer);
        Ok(())
    };
    let outcome = if size <= most_bytes {
        (0..size).step_by(PIECE_BYTES as usize).try_for_each(|start| add(start, PIECE_BYTES.min(size - start)))
    } else {
        let pieces = (most_bytes / PIECE_BYTES).max(3);
        let length = most_bytes / pieces;
        spread(size - length + 1, pieces).try_for_each(|start| add(start, length))
    };
    outcome.map_err(|cause| opened.unreadable(file, cause))?;
    Ok(digest.digest())
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use super::*;
    use crate::storage::paths;

    #[test]
    fn small_wants_are_met_and_large_ones_share_the_rest() {
        assert_eq!(fair_share(vec![90, 2, 50], 42), 20);
        assert_eq!(fair_share(vec![9, 2, 5], 42), 9);
        assert_eq!(spread(10, 4).collect::<Vec<_>>(), [0, 3, 6, 9]);
    }

    #[test]
    fn a_sample_follows_the_size_the_start_the_middle_and_the_end() {
        let folder = tempfile::tempdir().unwrap();
        let listing_of = |name: &str, bytes: &[u8]| {
            fs::write(folder.path().join(name), bytes).unwrap();
            paths::list(name.as_bytes(), Path::new(folder.path())).unwrap()
        };
        let bytes = vec![1; 100_000];
        let saved = Fingerprint::of_each(&[(b"a", &listing_of("a", &bytes))], &mut 50_000).unwrap()[0];
        let fits = |bytes: &[u8]| saved.recognize(b"b", &listing_of("b", bytes)).unwrap().is_some();
        assert!(saved.most_bytes < 50_000 && fits(&bytes) && !fits(&bytes[1..]));
        for position in [0, 50_000, 99_999] {
            let mut changed = bytes.clone();
            changed[position] = 2;
            assert!(!fits(&changed), "{position}");
        }
    }
}
