//! Which features to parse, and into what: a spec, checked for what an `Example` can hold.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::example::LISTS;
use crate::error::{Result, bail, ensure};
use crate::tensor::{DType, Dense, Dims, Kind, Shape, TensorSpec, Tree};
use crate::wording::{names, plural, suggest};

pub struct Schema {
    /// A record, or a `(context, sequence)` pair of them. Its leaves are the features and then the feature lists.
    spec: Tree<TensorSpec>,
    pub(super) features: Fields,
    pub(super) lists: Fields,
    /// An inferred schema claims to cover the records, so a feature outside it is an error, not left out.
    pub(super) is_inferred: bool,
    /// Whether a sample has shown that the records have these features.
    pub(super) is_spelling_checked: bool,
}

#[derive(Default)]
pub(super) struct Fields {
    pub all: Vec<Field>,
    pub positions: FxHashMap<Box<[u8]>, usize>,
}

pub(super) struct Field {
    pub name: Arc<str>,
    /// Of its tensor in one record.
    pub spec: TensorSpec,
    /// Whether it is a feature list, whose first axis counts frames.
    pub is_list: bool,
    /// Whether a feature, or a frame, holds any number of blocks rather than one.
    pub is_open: bool,
    /// The known sizes that end its shape, and their product.
    pub block: Dims,
    pub block_size: usize,
    pub default: Option<Dense>,
}

impl Schema {
    pub fn new(spec: &Tree<TensorSpec>) -> Result<Schema> {
        let (features, lists) = match spec {
            Tree::Tuple(pair) if pair.len() == 2 => (Fields::new(&pair[0], false)?, Fields::new(&pair[1], true)?),
            _ => (Fields::new(spec, false)?, Fields::default()),
        };
        let mut fields = features.all.iter().chain(&lists.all);
        let spec = spec.map(|_| fields.next().expect("a field for each leaf").spec.clone());
        Ok(Schema { spec, features, lists, is_inferred: false, is_spelling_checked: false })
    }

    pub fn spec(&self) -> &Tree<TensorSpec> {
        &self.spec
    }

    pub(super) fn fields(&self) -> impl Iterator<Item = &Field> {
        self.features.all.iter().chain(&self.lists.all)
    }

    /// Gives the feature `name` a value for the records that lack it. `value` makes that in the feature's dtype.
    pub fn set_default(&mut self, name: &str, value: impl FnOnce(DType) -> Result<Dense>) -> Result<()> {
        let (Fields { all, positions }, shown) = (&mut self.features, names([name]));
        let Some(&position) = positions.get(name.as_bytes()) else {
            let choices = suggest(name, "features", all.iter().map(|field| &*field.name));
            bail!("there is no feature {shown} to give a default"; "{choices}")
        };
        let field = &mut all[position];
        let value = value(field.spec.dtype).map_err(|error| error.within(format_args!("the default of {shown}")))?;
        ensure!(
            field.takes(value.size()),
            "the default of {shown} has {}, which doesn't fit {}", plural(value.size(), "value"), field.spec;
            "give the whole value, as in `fill({}, ...)`", Shape::of(&field.block)
        );
        field.default = Some(value);
        Ok(())
    }
}

impl Fields {
    fn new(spec: &Tree<TensorSpec>, are_lists: bool) -> Result<Fields> {
        let Tree::Record(keys, children) = spec else {
            bail!("expected a record of specs, found {spec}"; "name each feature, as in `{{label: int64[]}}`")
        };
        let field = |(name, child): (&Arc<str>, &Tree<TensorSpec>)| {
            Field::new(name, child, are_lists)
                .map_err(|error| error.within(format_args!("the feature {}", names([name]))))
        };
        let all = keys.iter().zip(children).map(field).collect::<Result<_>>()?;
        Ok(Fields { all, positions: keys.iter().map(|key| key.as_bytes().into()).zip(0..).collect() })
    }
}

impl Field {
    fn new(name: &Arc<str>, spec: &Tree<TensorSpec>, is_list: bool) -> Result<Field> {
        let Tree::Leaf(spec) = spec else {
            bail!("expected one spec, found {spec}"; "features don't nest: name each in full")
        };
        // An `Example` has no text, and TensorFlow calls its bytes `string`.
        let spec = &if spec.dtype == DType::String { spec.converted(DType::Bytes) } else { spec.clone() };
        ensure!(
            LISTS.iter().any(|&(dtype, _)| dtype == spec.dtype),
            "an `Example` holds int64, float32 and bytes, not {}", spec.dtype;
            "parse it as it is stored, and then `cast` it"
        );
        let Some((is_open, block)) = layout(spec, is_list) else {
            let dtype = spec.dtype;
            bail!("cannot parse it as {spec}"; "{}", match is_list {
                true => format!("the first size counts frames: use `{dtype}[?]`, `{dtype}[?, 3]` or `{dtype}[?, ?]`"),
                false => format!("use known sizes, as in `{dtype}[2, 3]`, or `{dtype}[?]` for any length"),
            })
        };
        TensorSpec::dense(spec.dtype, Shape::of(&block)).check_limits()?;
        let spec = TensorSpec { kind: Kind::with_ragged_rank((is_list && is_open).into()), ..spec.clone() };
        let block_size = block.iter().product();
        Ok(Field { name: name.clone(), spec, is_list, is_open, block, block_size, default: None })
    }

    /// Whether a feature, or a frame, may have `count` values.
    #[inline]
    pub fn takes(&self, count: usize) -> bool {
        count == self.block_size || self.is_open && (self.block_size == 1 || count.is_multiple_of(self.block_size))
    }
}

/// Whether a feature of this spec is open, and the shape of its blocks. None if no feature can have it.
fn layout(spec: &TensorSpec, is_list: bool) -> Option<(bool, Dims)> {
    let dims = spec.shape.dims().ok()?;
    let dims = if is_list { dims.strip_prefix(&[None])? } else { dims };
    let (is_open, dims) = dims.strip_prefix(&[None]).map_or((false, dims), |rest| (true, rest));
    let block: Dims = dims.iter().copied().collect::<Option<_>>()?;
    let kind_fits = spec.kind == Kind::Dense || spec.kind == Kind::Ragged(1) && is_list && is_open;
    (kind_fits && !(is_open && block.contains(&0))).then_some((is_open, block))
}
