//! The positions of keys in a vocabulary.

use std::cell::RefCell;
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::basic::hash_bucket;
use crate::error::{Error, Result, bail, ensure, fault};
use crate::tensor::number::with_integer;
use crate::tensor::{Batching, DType, Dense, Job, KeyIndex, Op, Operand, Tensor, TensorSpec};

/// How many vocabularies a thread keeps indexed.
const MOST_KEPT: usize = 64;

/// Passes on positions that `lookup` gave, unless one says that a key is unknown.
pub struct Found;

impl Op for Found {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        Ok(inputs[0].spec.clone())
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        if let Some(position) = job.dense(0).ints().iter().find(|&&position| position < 0) {
            bail!(
                "this index is {position}, which `lookup` gave for an unknown key";
                "give such keys a row of their own, with `default=` or `num_oov_buckets=`"
            );
        }
        Ok(job.inputs[0].clone())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::EachValue
    }
}

/// A vector of distinct strings or integers, and its index.
pub struct Vocabulary {
    words: Dense,
    index: Index,
}

enum Index {
    Strings(KeyIndex),
    Integers(FxHashMap<i128, usize>),
}

impl Vocabulary {
    /// Reuses a recent index of the same words, so that a loop or a generator doesn't make one at every turn.
    pub fn recall(words: &Dense) -> Result<Arc<Vocabulary>> {
        thread_local!(static KEPT: RefCell<Vec<Arc<Vocabulary>>> = RefCell::default());
        KEPT.with_borrow_mut(|kept| {
            let vocabulary = match kept.iter().rposition(|vocabulary| vocabulary.holds(words)) {
                Some(position) => kept.remove(position),
                None => Arc::new(Vocabulary::new(words)?),
            };
            kept.drain(..kept.len().saturating_sub(MOST_KEPT - 1));
            kept.push(vocabulary.clone());
            Ok(vocabulary)
        })
    }

    /// Reads no word if both lie at one address.
    fn holds(&self, words: &Dense) -> bool {
        let address = |dense: &Dense| {
            let offsets = (dense.dtype() == DType::String).then(|| dense.strings().offsets.as_ptr_range());
            (dense.dtype(), dense.bytes().as_ptr_range(), offsets)
        };
        address(&self.words) == address(words) || self.words == *words
    }

    fn new(words: &Dense) -> Result<Vocabulary> {
        let index = if words.dtype() == DType::String {
            let (strings, mut index, mut numbers) =
                (words.strings(), KeyIndex::with_capacity(words.size()), Vec::new());
            index.number_each(words.size(), |at| strings.get(at), |number| numbers.push(number));
            if let Some((second, &first)) = numbers.iter().enumerate().find(|&(position, &number)| position != number) {
                return Err(repeated(words, first, second));
            }
            Index::Strings(index)
        } else {
            let mut table = FxHashMap::with_capacity_and_hasher(words.size(), FxBuildHasher);
            for (position, word) in integers(words).enumerate() {
                if let Some(first) = table.insert(word, position) {
                    return Err(repeated(words, first, position));
                }
            }
            Index::Integers(table)
        };
        Ok(Vocabulary { words: words.clone(), index })
    }

    /// The position of each key, or what `missing` makes of its index among the keys.
    fn positions(&self, keys: &Dense, mut missing: impl FnMut(usize) -> i64) -> Vec<i64> {
        let mut positions = Vec::with_capacity(keys.size());
        let mut answer =
            |found: Option<usize>| positions.push(found.map_or_else(|| missing(positions.len()), |at| at as i64));
        match &self.index {
            Index::Integers(table) => integers(keys).for_each(|key| answer(table.get(&key).copied())),
            Index::Strings(index) => {
                let strings = keys.strings();
                index.find_each(keys.size(), |at| strings.get(at), answer);
            }
        }
        positions
    }
}

/// Wide enough that every two integer dtypes compare exactly.
fn integers(dense: &Dense) -> Box<dyn Iterator<Item = i128> + '_> {
    with_integer!(dense.dtype(), T => Box::new(dense.values::<T>().iter().map(|&value| i128::from(value))))
}

fn repeated(words: &Dense, first: usize, second: usize) -> Error {
    let word = Tensor::from(words.row(first)).inline();
    fault!("the vocabulary has {word} twice, at {first} and {second}"; "drop the repeats with `unique`")
}

/// Inputs: the keys, of any kind, and the vocabulary.
pub struct Lookup {
    /// The index of the second input, if that is constant.
    pub vocabulary: Option<Arc<Vocabulary>>,
    pub default: i64,
    /// If there are any, an unknown key gets one of these, numbered on from the vocabulary, in place of the default.
    pub buckets: u64,
}

impl Op for Lookup {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let (keys, words) = (&inputs[0], &inputs[1]);
        ensure!(
            !keys.dtype.is_float(), "`keys` must be strings or integers, found {}", keys.spec;
            "`cast` them to int64"
        );
        keys.require("keys", "strings or integers", |dtype| dtype == DType::String || dtype.is_integer())?;
        match keys.dtype {
            DType::String => words.require("vocabulary", "strings like the keys", |dtype| dtype == DType::String)?,
            _ => words.require("vocabulary", "integers like the keys", DType::is_integer)?,
        }
        words.require_dense()?;
        ensure!(
            words.shape.rank().is_none_or(|rank| rank == 1), "`vocabulary` must be a vector, found {}", words.spec;
            "pass a list of words, or `collect` a dataset of them"
        );
        ensure!(
            i64::try_from(self.buckets + words.shape.size().unwrap_or(0) as u64).is_ok(),
            "{} buckets after the vocabulary don't fit in int64", self.buckets; "use fewer buckets"
        );
        Ok(keys.with_dtype(DType::Int64))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (keys, words, mut text) = (job.dense(0), job.dense(1), Vec::new());
        let vocabulary = self.vocabulary.clone().map_or_else(|| Vocabulary::new(words).map(Arc::new), Ok)?;
        let positions = vocabulary.positions(keys, |key| {
            if self.buckets == 0 {
                return self.default;
            }
            text.clear();
            keys.write_bare(key, &mut text);
            (words.size() as u64 + hash_bucket(&text, self.buckets)) as i64
        });
        Ok(Dense::new(keys.shape(), positions).into())
    }

    fn batching(&self, varies: &[bool]) -> Batching {
        Batching::EachValue.if_only_first(varies)
    }
}
