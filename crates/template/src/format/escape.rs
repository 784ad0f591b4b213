//! Text made safe for another language, as Go does it.

use super::Sink;

/// Go's `%q`. With `is_ascii`, `%+q`.
pub fn quote(sink: &mut Sink, text: &[u8], mark: char, is_ascii: bool) {
    sink.put_char(mark);
    for chunk in text.utf8_chunks() {
        for next in chunk.valid().chars() {
            let is_hidden = next.is_control() || next.is_whitespace() && next != ' ';
            match "\x07\x08\x0c\n\r\t\x0b".find(next) {
                Some(position) => sink.put([b'\\', b"abfnrtv"[position]]),
                None if next == mark || next == '\\' => sink.put([b'\\', next as u8]),
                None if !is_hidden && (next.is_ascii() || !is_ascii) => sink.put_char(next),
                None => sink.put(match u32::from(next) {
                    code @ ..0x80 => format!("\\x{code:02x}"),
                    code @ ..0x1_0000 => format!("\\u{code:04x}"),
                    code => format!("\\U{code:08x}"),
                }),
            }
        }
        chunk.invalid().iter().for_each(|byte| sink.put(format!("\\x{byte:02x}")));
    }
    sink.put_char(mark);
}

pub fn html(sink: &mut Sink, text: &[u8]) {
    for byte in text {
        match byte {
            b'<' => sink.put("&lt;"),
            b'>' => sink.put("&gt;"),
            b'&' => sink.put("&amp;"),
            b'\'' => sink.put("&#39;"),
            b'"' => sink.put("&#34;"),
            0 => sink.put("\u{fffd}"),
            _ => sink.put([*byte]),
        }
    }
}

pub fn js(sink: &mut Sink, text: &[u8]) {
    for next in String::from_utf8_lossy(text).chars() {
        match next {
            '\\' | '\'' | '"' => sink.put([b'\\', next as u8]),
            _ if next.is_control() || "<>&=\u{2028}\u{2029}".contains(next) => {
                sink.put(format!("\\u{:04X}", u32::from(next)));
            }
            _ => sink.put_char(next),
        }
    }
}

pub fn url_query(sink: &mut Sink, text: &[u8]) {
    for byte in text {
        match byte {
            b' ' => sink.put("+"),
            _ if byte.is_ascii_alphanumeric() || b"-_.~".contains(byte) => sink.put([*byte]),
            _ => sink.put(format!("%{byte:02X}")),
        }
    }
}

/// A string of JSON, which is also one of TOML and of YAML.
pub fn json(sink: &mut Sink, text: &[u8], escapes_html: bool) {
    sink.put("\"");
    for next in String::from_utf8_lossy(text).chars() {
        let is_markup = escapes_html && "<>&".contains(next);
        match "\"\\\x08\x0c\n\r\t".find(next) {
            Some(position) => sink.put([b'\\', b"\"\\bfnrt"[position]]),
            None if is_markup || next.is_control() || "\u{2028}\u{2029}".contains(next) => {
                sink.put(format!("\\u{:04x}", u32::from(next)));
            }
            None => sink.put_char(next),
        }
    }
    sink.put("\"");
}
