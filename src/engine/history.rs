//! What a state holds so that a resume may change the weights of mixtures or the batch size.
//!
//! A mark is resumed by going through some of the past again, which must come out as it did. So the old values stay in
//! every later state of the pass, each with the position at which it ended.

use crate::error::{Result, ensure};
use crate::formats::columns::{Reader, Writer};
use crate::plan::{EarlierSize, Weights};

/// The values that may change, as they are now.
#[derive(Clone, Debug)]
pub struct Changeable {
    /// Of all else in the pipeline.
    pub digest: u64,
    /// That of the final batches, if they have one size.
    pub batch_size: Option<u64>,
    /// For each mixture.
    pub weights: Vec<Weights>,
}

/// The changes that a pass has been through, in order.
#[derive(Clone, Debug, Default)]
pub struct History {
    pub sizes: Vec<EarlierSize>,
    pub reweighings: Vec<Reweighing>,
}

/// One resume with other weights.
#[derive(Clone, Debug)]
pub struct Reweighing {
    /// For each mixture, those that it had. They are empty if it kept them.
    pub weights: Vec<Weights>,
    /// For each mixture, how many elements it gave by the old weights. If ranks split the pipeline, it is instead for
    /// each part how many of its elements keep to them. While it is empty, the old weights go on.
    pub ends: Vec<u64>,
}

fn write_numbers(writer: &mut Writer, numbers: &[u64]) {
    writer.list(numbers, |writer, &number| writer.number(number));
}

fn write_weights(writer: &mut Writer, all: &[Weights]) {
    writer.list(all, |writer, weights| {
        writer.list(&weights[..], |writer, (tokens, shares)| {
            writer.number(tokens.to_bits());
            writer.list(shares, |writer, share| writer.number(share.to_bits()));
        });
    });
}

fn read_weights(reader: &mut Reader) -> Result<Vec<Weights>> {
    let float = |reader: &mut Reader| reader.number().map(f64::from_bits);
    reader.list(|reader| Ok(reader.list(|reader| Ok((float(reader)?, reader.list(float)?)))?.into()))
}

impl Changeable {
    pub(super) fn write(&self, writer: &mut Writer) {
        writer.number(self.digest);
        writer.number(self.batch_size.unwrap_or(0));
        write_weights(writer, &self.weights);
    }

    pub(super) fn read(reader: &mut Reader) -> Result<Changeable> {
        let digest = reader.number()?;
        let batch_size = Some(reader.number()?).filter(|&size| size > 0);
        Ok(Changeable { digest, batch_size, weights: read_weights(reader)? })
    }
}

impl History {
    pub fn is_empty(&self) -> bool {
        self.sizes.is_empty() && self.reweighings.is_empty()
    }

    pub fn digest(&self) -> u64 {
        let mut writer = Writer(Vec::new());
        self.write(&mut writer);
        farmhash2::fingerprint64(&writer.0)
    }

    pub(super) fn write(&self, writer: &mut Writer) {
        writer.list(&self.sizes, |writer, earlier| {
            writer.number(earlier.size);
            writer.number(earlier.until);
        });
        writer.list(&self.reweighings, |writer, reweighing| {
            write_weights(writer, &reweighing.weights);
            write_numbers(writer, &reweighing.ends);
        });
    }

    pub(super) fn read(reader: &mut Reader) -> Result<History> {
        let sizes = reader.list(|reader| Ok(EarlierSize { size: reader.number()?, until: reader.number()? }))?;
        let is_sound = sizes.iter().all(|own| own.size > 0) && sizes.is_sorted_by_key(|own| own.until);
        ensure!(is_sound, "its content is malformed");
        let reweighings = reader
            .list(|reader| Ok(Reweighing { weights: read_weights(reader)?, ends: reader.list(Reader::number)? }))?;
        Ok(History { sizes, reweighings })
    }
}
