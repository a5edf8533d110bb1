//! A fitted file: JSON with the value, its types, and what it was made from. `docs/serving.md` describes it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::values::Stored;
use crate::error::{Result, ensure, fault};
use crate::interp::FieldTypes;
use crate::storage::atomic::write_whole;
use crate::storage::input::read_whole;
use crate::storage::paths::FilePath;
use crate::storage::stamp::Pattern;
use crate::wording::printable;

const FORMAT: &str = "tfp fitted";
/// Version 2 adds missing values, and the dtypes for bytes, JSON and times.
const VERSION: u64 = 2;

pub struct Fitted {
    pub stored: Stored,
    /// Of the value as it was written.
    pub checksum: u64,
    /// Of the code and the data that made it.
    pub key: u64,
    /// The seed, if it was drawn on.
    pub seed: Option<u64>,
    pub files_read: Vec<(Pattern, u64)>,
    /// Of the records that it was fitted on.
    pub fields: FieldTypes,
}

#[derive(Deserialize)]
struct Heading {
    format: String,
    version: u64,
}

#[derive(Serialize, Deserialize)]
struct Layout<J> {
    format: String,
    version: u64,
    value: J,
    types: J,
    fields: BTreeMap<String, String>,
    origin: Origin,
}

/// Digests are text, since many tools round large numbers.
#[derive(Serialize, Deserialize)]
struct Origin {
    key: String,
    checksum: String,
    seed: Option<String>,
    /// Each pattern, its folder and its stamp.
    files_read: Vec<[String; 3]>,
}

fn checksum(stored: &Stored) -> u64 {
    xxhash_rust::xxh3::xxh3_64(&serde_json::to_vec(&[&stored.value, &stored.types]).expect("JSON values are JSON"))
}

impl Fitted {
    pub fn new(
        stored: Stored,
        key: u64,
        seed: Option<u64>,
        files_read: Vec<(Pattern, u64)>,
        fields: FieldTypes,
    ) -> Fitted {
        Fitted { checksum: checksum(&stored), stored, key, seed, files_read, fields }
    }

    /// None if there is no file. One that holds anything but what `fit` wrote is an error.
    pub fn replaceable_at(path: &FilePath) -> Result<Option<Fitted>> {
        if !path.actual.exists() {
            return Ok(None);
        }
        let fitted = Fitted::read(path)
            .map_err(|error| error.with_help("it won't be overwritten: delete it, or give `fit` another path"))?;
        ensure!(
            fitted.checksum == checksum(&fitted.stored), "the value in {path} was changed after it was fitted";
            "use it as it is with `load_fitted`, or delete it to fit again"
        );
        Ok(Some(fitted))
    }

    pub fn read(path: &FilePath) -> Result<Fitted> {
        let (bytes, fix) = (read_whole(path)?, "name a file that `fit` wrote");
        let unreadable = |cause: &dyn std::fmt::Display| fault!("{path} is not a whole fitted file: {}", printable(cause.to_string().as_bytes()); "{fix}");
        let Heading { format, version } = serde_json::from_slice(&bytes).map_err(|cause| unreadable(&cause))?;
        ensure!(format == FORMAT, "{path} is not a fitted file"; "{fix}");
        ensure!(version <= VERSION, "{path} has the format version {version}, and this tfp reads up to {VERSION}"; "upgrade tfp");
        let Layout { value, types, fields, origin, .. } =
            serde_json::from_slice::<Layout<Json>>(&bytes).map_err(|cause| unreadable(&cause))?;
        let number = |text: &String| text.parse::<u64>().map_err(|cause| unreadable(&cause));
        let stamped = |[text, base, stamp]: &[String; 3]| {
            Ok((Pattern { text: text.as_bytes().into(), base: base.into() }, number(stamp)?))
        };
        Ok(Fitted {
            stored: Stored { value, types },
            checksum: number(&origin.checksum)?,
            key: number(&origin.key)?,
            seed: origin.seed.as_ref().map(number).transpose()?,
            files_read: origin.files_read.iter().map(stamped).collect::<Result<_>>()?,
            fields: FieldTypes::read(fields),
        })
    }

    pub fn write(&self, path: &FilePath) -> Result<()> {
        let stamped = |(Pattern { text, base }, stamp): &(Pattern, u64)| {
            [String::from_utf8_lossy(text).into(), base.to_string_lossy().into(), stamp.to_string()]
        };
        let layout = Layout {
            format: FORMAT.into(),
            version: VERSION,
            value: &self.stored.value,
            types: &self.stored.types,
            fields: self.fields.written(),
            origin: Origin {
                key: self.key.to_string(),
                checksum: self.checksum.to_string(),
                seed: self.seed.map(|seed| seed.to_string()),
                files_read: self.files_read.iter().map(stamped).collect(),
            },
        };
        let mut text = serde_json::to_vec_pretty(&layout).expect("its keys are strings");
        text.push(b'\n');
        write_whole(&path.actual, &text)
    }
}
