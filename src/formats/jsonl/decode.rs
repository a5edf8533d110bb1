//! `io.decode_json`: strings that each hold one JSON value.

use jiter::Jiter;

use super::parse::Parser;
use super::records::{not_json, validate};
use super::schema::Schema;
use super::seen::Seen;
use crate::error::{Result, ensure, fault};
use crate::tensor::{
    Column, DType, Dense, Handling, MultiOp, Operand, Outputs, Tensor, TensorSpec, Traits, Tree, row_by_row,
};

const PLACE: &str = "the string";

/// Its input is one string. It has a result for each leaf of its spec.
pub struct DecodeJson(Schema);

impl DecodeJson {
    pub fn stated(spec: &Tree<TensorSpec>, defaults: &Tree<Dense>) -> Result<DecodeJson> {
        ensure!(
            spec.is_all_records() || matches!(spec, Tree::Leaf(_)), "JSON is read as a record or a tensor, not as {spec}";
            "write a spec such as `{{id: int64[]}}` or `float32[?]`"
        );
        Schema::of_value(spec, defaults).map(DecodeJson)
    }

    /// With the spec that `text` itself has.
    pub fn inferred(text: &[u8], defaults: &Tree<Dense>) -> Result<DecodeJson> {
        validate(text).map_err(|cause| not_json(PLACE, text, cause))?;
        let mut seen = Seen::default();
        let observed = seen.observe(&mut Jiter::new(text).with_allow_inf_nan(), 0);
        observed.map_err(|_| fault!("{PLACE} has too many keys or levels"; "pass a `spec` of what to read"))?;
        Schema::inferred(seen, defaults).map(DecodeJson)
    }

    pub fn spec(&self) -> Tree<TensorSpec> {
        self.0.spec()
    }

    fn columns(&self, texts: &Dense) -> Result<Outputs<Column>> {
        let mut parser = Parser::new(&self.0, self.0.seen.is_none());
        for (at, text) in texts.strings().iter().enumerate() {
            if texts.is_missing(at) {
                parser.missing_record().map_err(|flaw| flaw.describe(&self.0, PLACE, b"null"))?;
                continue;
            }
            let parsed = parser.record(&mut Jiter::new(text).with_allow_inf_nan());
            parsed.map_err(|flaw| flaw.describe(&self.0, PLACE, text))?;
        }
        Ok(parser.take().leaves().into_iter().cloned().collect())
    }
}

impl MultiOp for DecodeJson {
    fn specs(&self, inputs: &[Operand]) -> Result<Outputs<TensorSpec>> {
        inputs[0].require("contents", "a string", DType::is_string)?;
        inputs[0].require_scalar("contents")?;
        // All that is read from a missing string is missing.
        let optional = |spec: &TensorSpec| match spec.shape.rank() {
            Some(0) => Traits { optional: spec.traits.optional.max(inputs[0].traits.optional), ..spec.traits },
            _ => Traits { optional_lists: spec.traits.optional_lists || inputs[0].traits.is_optional(), ..spec.traits },
        };
        let specs = self.0.leaves.map(|leaf| match leaf.default {
            Some(_) => leaf.spec(),
            None => leaf.spec().with_traits(optional(&leaf.spec())),
        });
        Ok(specs.leaves().into_iter().cloned().collect())
    }

    fn treatment(&self) -> Handling {
        Handling::OWN
    }

    fn apply(&self, inputs: &[Tensor]) -> Result<Outputs<Tensor>> {
        self.specs(&[Operand::of(&inputs[0])])?;
        Ok(self.columns(inputs[0].flat_values())?.iter().map(|column| column.row(0)).collect())
    }

    fn apply_columns(&self, inputs: &[Column], rows: usize) -> Result<Outputs<Column>> {
        match &inputs[0] {
            Column::Stacked(texts) if texts.rank() == 1 && texts.dtype().is_string() => self.columns(texts),
            _ => row_by_row(self, inputs, rows),
        }
    }
}
