//! The schema that a sample of the records has.

use jiter::Jiter;

use super::records::{Batch, Records, not_json, too_deep};
use super::schema::Schema;
use super::seen::{Flaw, Seen};
use crate::error::{Error, Result};
use crate::formats::encoding::Encoding;
use crate::formats::sampling::{Amount, Sampler, sample};
use crate::storage::input::Input;
use crate::storage::paths::FilePath;
use crate::tensor::{Dense, Tree};

/// None if the files hold no record, not even a damaged one.
pub fn infer(files: &[FilePath], defaults: &Tree<Dense>, encoding: Encoding) -> Result<Option<Schema>> {
    let mut root = Seen::default();
    let mut visitor =
        Visitor::new(encoding, |text, place| match root.observe(&mut Jiter::new(text).with_allow_inf_nan(), 0) {
            Ok(()) => Ok(false),
            Err(Flaw::TooDeep) => Err(too_deep().within(place())),
            Err(Flaw::TooManyKeys) => Err(Flaw::too_many_keys().within(place())),
            Err(Flaw::Syntax(cause)) => Err(not_json(&place(), text, cause)),
        });
    let damage = sample(files, &mut visitor)?.or(visitor.damage);
    if root.is_empty() {
        return damage.map_or(Ok(None), Err);
    }
    Schema::inferred(root, defaults).map(Some)
}

/// Shows `visit` sound records, and a way to name their places, until it says that it has seen enough.
pub struct Visitor<V> {
    visit: V,
    encoding: Encoding,
    is_settled: bool,
    /// The first record that was passed over.
    damage: Option<Error>,
}

impl<V: FnMut(&[u8], &dyn Fn() -> String) -> Result<bool>> Visitor<V> {
    pub fn new(encoding: Encoding, visit: V) -> Visitor<V> {
        Visitor { visit, encoding, is_settled: false, damage: None }
    }
}

impl<V: FnMut(&[u8], &dyn Fn() -> String) -> Result<bool>> Sampler for Visitor<V> {
    type File = Records;
    type Block = Batch;

    fn open(&mut self, path: &FilePath) -> Result<Option<Records>> {
        Records::open(path, Input::sample, self.encoding).map(Some)
    }

    fn next(records: &mut Records, most: usize) -> Result<Option<(Batch, Amount)>> {
        Ok(records.next_batch(most)?.map(Batch::with_amount))
    }

    fn observe(&mut self, _: &Records, batch: Batch) -> Result<()> {
        for (number, text) in batch.records() {
            match batch.validate(number, text) {
                Ok(()) => self.is_settled = (self.visit)(text, &|| batch.place(number))?,
                Err(error) => _ = self.damage.get_or_insert(error),
            }
            if self.is_settled {
                break;
            }
        }
        Ok(())
    }

    fn observe_stretch(&mut self, records: &Records, lines: Input) -> Result<()> {
        let batch = records.stretch(lines, self.encoding).filter(|_| !self.is_settled);
        batch.map_or(Ok(()), |batch| self.observe(records, batch))
    }

    fn is_settled(&self) -> bool {
        self.is_settled
    }
}
