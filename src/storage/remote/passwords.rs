//! Passwords for web servers, from a URL or from `~/.netrc`. Each is given as the value of `Authorization`.

use std::collections::HashMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;
use url::Url;

use super::settings::file_named_by;

pub fn basic(user: &[u8], password: &[u8]) -> String {
    format!("Basic {}", BASE64_STANDARD.encode([user, b":", password].concat()))
}

pub fn in_url(url: &Url) -> Option<String> {
    let user: Vec<_> = percent_decode_str(url.username()).collect();
    let password: Vec<_> = percent_decode_str(url.password().unwrap_or_default()).collect();
    (!user.is_empty() || !password.is_empty()).then(|| basic(&user, &password))
}

/// By host, in lower case. The `default` entry is left out, since it would go to every server that a script names.
pub fn in_netrc() -> HashMap<String, String> {
    let bytes = std::fs::read(file_named_by("NETRC", "~/.netrc")).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let mut words = text.lines().filter(|line| !line.trim_start().starts_with('#')).flat_map(words_of);
    let mut entries: Vec<(Option<String>, HashMap<String, String>)> = Vec::new();
    while let Some(word) = words.next() {
        match (word.as_str(), entries.last_mut()) {
            ("machine", _) => entries.push((words.next(), HashMap::new())),
            ("default", _) => entries.push((None, HashMap::new())),
            ("login" | "password" | "account", Some((_, fields))) => fields.extend(words.next().map(|own| (word, own))),
            _ => {}
        }
    }
    let password = |(host, fields): (Option<String>, HashMap<String, String>)| {
        let field = |name: &str| fields.get(name).map_or(&b""[..], String::as_bytes);
        Some((host?.to_ascii_lowercase(), basic(field("login"), field("password"))))
    };
    // The first entry for a host counts, so it goes in last.
    entries.into_iter().rev().filter_map(password).collect()
}

/// A word may be in double quotes, and a backslash escapes the next character.
fn words_of(line: &str) -> Vec<String> {
    let mut words = Vec::new();
    let mut characters = line.chars().peekable();
    loop {
        while characters.next_if(|next| next.is_whitespace()).is_some() {}
        if characters.peek().is_none() {
            return words;
        }
        let is_quoted = characters.next_if_eq(&'"').is_some();
        let mut word = String::new();
        while let Some(next) = characters.next() {
            match next {
                '\\' => word.extend(characters.next()),
                '"' if is_quoted => break,
                _ if next.is_whitespace() && !is_quoted => break,
                _ => word.push(next),
            }
        }
        words.push(word);
    }
}
