//! TFRecord files, and the messages of TensorFlow's that they hold.

mod encoder;
mod example;
mod framing;
mod parse_op;
mod parser;
mod schema;
mod source;
mod spelling;
mod survey;
mod tensor_proto;
mod wire;

pub use encoder::encoder;
use framing::{Block, Records};
pub use parse_op::ParseExamples;
use parser::Failure;
pub use schema::Schema;
pub use source::TfRecords;
pub use survey::Survey;
pub use tensor_proto::{ParseTensor, SerializeTensor};

#[cfg(test)]
mod tests;
