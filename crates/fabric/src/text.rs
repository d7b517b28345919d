//! Text from the fabric, made safe to show.

use std::borrow::Cow;

/// `text` with every character that could drive a terminal, break a line or reorder its
/// neighbours written as an escape.
pub fn printable(text: &str) -> Cow<'_, str> {
    let unsafe_to_show = |c: char| {
        c.is_control()
            || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) || !text.contains(unsafe_to_show) {
        return text.into();
    }
    let escape =
        |c: char| if unsafe_to_show(c) { c.escape_default().to_string() } else { c.into() };
    text.chars().map(escape).collect::<String>().into()
}

/// Up to `most` items, separated by commas, and how many were left out.
pub fn some_of(items: &[String], most: usize) -> String {
    let shown = items[..items.len().min(most)].join(", ");
    match items.len().saturating_sub(most) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_line_breaks_become_text() {
        assert_eq!(printable("a\x1b[2J\n\u{202e}\u{9b}é"), r"a\u{1b}[2J\n\u{202e}\u{9b}é");
    }
}
