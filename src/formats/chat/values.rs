//! A row of columns as the JSON that it stands for.

use crate::error::{Result, bail};
use crate::formats::objects::{Event, Objects, Sink};
use crate::formats::tokenizer::json::Json;
use crate::formats::tokenizer::utf8;
use crate::tensor::{DType, Dense};

/// A list or an object that hasn't ended.
#[derive(Default)]
struct Open {
    /// What it will be stored under.
    key: String,
    value: Json,
    is_map: bool,
}

#[derive(Default)]
struct Builder {
    /// The innermost is last.
    open: Vec<Open>,
    key: String,
    expects_map: bool,
    result: Json,
}

fn scalar(dense: &Dense, index: usize) -> Result<Json> {
    Ok(match dense.dtype() {
        DType::String | DType::Bytes => utf8(dense.strings().get(index))?.into(),
        DType::Json => Json::parse(dense.strings().get(index))?,
        dtype => {
            // As text, a float32 keeps the few digits that it was written with.
            let mut text = Vec::new();
            dense.write_bare(index, &mut text);
            match utf8(&text)? {
                time if dtype.is_time() => time.into(),
                number if dtype.is_float() => Json::Float(number.parse().unwrap_or(f64::NAN)),
                _ => Json::parse(&text)?,
            }
        }
    })
}

impl Builder {
    fn add(&mut self, key: String, value: Json) {
        match self.open.last_mut().map(|open| &mut open.value) {
            Some(Json::List(items)) => items.push(value),
            Some(Json::Object(fields)) => fields.push((key, value)),
            _ => self.result = value,
        }
    }
}

impl Sink for Builder {
    const OMITS_KEYS: bool = true;

    fn take(&mut self, event: Event) -> Result<()> {
        let key = std::mem::take(&mut self.key);
        let is_map = std::mem::take(&mut self.expects_map);
        match event {
            Event::Key(name) => self.key = name.into(),
            // Columns give every object all the keys, so a missing field stands for a key of another object.
            Event::Null if self.open.last().is_some_and(|open| open.value.is_object()) => {}
            Event::Null => self.add(key, Json::Null),
            Event::Value(dense, index) => self.add(key, scalar(dense, index)?),
            Event::Sparse(sparse) => bail!("a chat cannot hold {}", sparse.spec(); "use `sparse.to_dense`"),
            Event::BeginList | Event::BeginTuple => self.open.push(Open { key, value: Json::List(vec![]), is_map }),
            Event::BeginObject => self.open.push(Open { key, value: Json::Object(vec![]), is_map }),
            Event::EndList | Event::EndObject => {
                let Open { key, value, is_map } = self.open.pop().unwrap_or_default();
                self.add(key, is_map.then(|| object_of_map(&value)).flatten().unwrap_or(value));
            }
        }
        Ok(())
    }

    fn expect_map(&mut self) {
        self.expects_map = true;
    }
}

/// None unless its keys are text.
fn object_of_map(map: &Json) -> Option<Json> {
    let pairs = map.get("key").items().iter().zip(map.get("value").items());
    pairs.map(|(key, value)| Some((key.text()?.into(), value.clone()))).collect::<Option<_>>().map(Json::Object)
}

pub fn json_of_row(objects: &Objects, row: usize) -> Result<Json> {
    let mut builder = Builder::default();
    objects.walk(row, &mut builder)?;
    Ok(builder.result)
}
