//! TFRecord files, and the messages of TensorFlow's that they hold.

mod encoder;
mod example;
mod framing;
mod parse_op;
mod parser;
mod schema;
mod survey;
mod tensor_proto;
mod wire;

pub use encoder::encoder;
pub use framing::{Block, Records};
pub use parse_op::ParseExamples;
pub use parser::Failure;
pub use schema::Schema;
pub use survey::Survey;
pub use tensor_proto::{ParseTensor, SerializeTensor};

#[cfg(test)]
mod tests;
