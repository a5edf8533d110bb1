//! Paths as text: which spellings mean the same, and how one path begins another.

/// `pattern` with no slash doubled or at its end, and with each wildcard that it escapes as that character itself.
pub fn plain(pattern: &[u8]) -> Vec<u8> {
    let mut plain = unescaped(pattern);
    plain.dedup_by(|a, b| (*a, *b) == (b'/', b'/'));
    plain.pop_if(|last| *last == b'/');
    plain
}

fn unescaped(mut pattern: &[u8]) -> Vec<u8> {
    let mut text = Vec::with_capacity(pattern.len());
    while let [b'[', letter @ (b'[' | b']' | b'*' | b'?'), b']', rest @ ..] | [letter, rest @ ..] = pattern {
        text.push(*letter);
        pattern = rest;
    }
    text
}

/// The beginnings of `path` that end where a word does, the longest first.
pub fn beginnings(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    let ends_a_word = |end: &usize| path.get(*end).is_none_or(|next| next.is_ascii() && !next.is_ascii_alphanumeric());
    (1..=path.len()).rev().filter(ends_a_word).map(|end| &path[..end])
}

/// How much of `path`, which `pattern` matches, only says where the data lies: the file or the folder that the pattern
/// names, or the folders before its first wildcard or brace.
pub fn root_length(pattern: &[u8], path: &[u8]) -> usize {
    let pattern = unescaped(pattern);
    let shared = pattern.iter().zip(path).take_while(|(a, b)| a == b).count();
    match &path[shared..] {
        [] if shared == pattern.len() => shared,
        [b'/', ..] if shared == pattern.len() => shared + 1,
        _ => memchr::memrchr(b'/', &path[..shared]).map_or(0, |slash| slash + 1),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_root_is_what_the_pattern_fixes() {
        for pattern in ["d[1]", "d[1]/", "d[1]//", "d[[]1[]]/*/*", "d[[]1[]]/x*/a", "d[1]/{x,y}/a"] {
            assert_eq!(root_length(pattern.as_bytes(), b"d[1]/x/a"), 5, "{pattern}");
        }
        assert_eq!(root_length(b"d/a", b"d/a"), 3);
        assert_eq!(plain(b"d[[]1[]]//x/"), b"d[1]/x");
    }
}
