//! Text to tree: tokens, the parser, name resolution and the formatter. Knows nothing of values.

pub mod ast;
mod format;
mod fstring;
mod implied;
mod layout;
mod literal;
pub mod outline;
mod parser;
mod resolver;
mod slicing;
#[cfg(test)]
mod testing;
mod token;
mod unused;

pub use format::format;
pub use implied::imply_params;
pub use layout::is_incomplete;
pub use resolver::{Globals, Prelude, instead, resolve};
pub use slicing::{Slicing, sliced_params};
pub use token::{Kind, Token, lex};
pub use unused::unused_names;

use crate::error::{Error, fault};

/// More errors than this help nobody, and some hints take a search.
const MAX_ERRORS: usize = 50;

/// Parses a script. Sites are byte offsets into `text`, and errors come in the order of the text.
pub fn parse(text: &str, source: u32) -> Result<ast::Block, Vec<Error>> {
    if u32::try_from(text.len()).is_err() {
        return Err(vec![
            fault!("the script is over the limit of 4 GiB"; "keep data in files, and read it from there"),
        ]);
    }
    token::lex(text, source)
        .try_fold(Vec::new(), |mut tokens, token| fstring::expand(text, token, &mut tokens).map(|()| tokens))
        .and_then(|tokens| layout::settle(text, &tokens))
        .map_err(|error| vec![error])
        .and_then(|tokens| parser::parse(text, source, &tokens))
}

/// Where the comments of a script are.
pub fn comments(text: &str, source: u32) -> impl Iterator<Item = crate::error::Site> {
    token::lex(text, source).filter(|token| token.kind == token::Kind::Comment).map(|token| token.site)
}

fn in_text_order(mut errors: Vec<Error>) -> Vec<Error> {
    errors.sort_by_key(|error| error.site.map(|site| site.start));
    errors.truncate(MAX_ERRORS);
    errors
}
