//! Writes a JSON object member by member.

use super::write_string;

/// Appends one JSON object to a buffer.
pub(crate) struct ObjectWriter<'a> {
    out: &'a mut Vec<u8>,
    /// `{` before the first member, and `,` after it.
    next_separator: u8,
}

impl<'a> ObjectWriter<'a> {
    /// Starts a new object at the end of `out`.
    #[inline]
    pub fn open(out: &'a mut Vec<u8>) -> Self {
        Self { out, next_separator: b'{' }
    }

    /// Continues an unclosed object at the end of `out`, which already has a member.
    #[inline]
    pub fn resume(out: &'a mut Vec<u8>) -> Self {
        Self { out, next_separator: b',' }
    }

    /// Writes `key`, which includes its quotes and colon, and returns the buffer for the value.
    #[inline]
    pub fn start_quoted_member(&mut self, key: &str) -> &mut Vec<u8> {
        self.out.push(std::mem::replace(&mut self.next_separator, b','));
        self.out.extend_from_slice(key.as_bytes());
        self.out
    }

    /// Writes `name` as a key, and returns the buffer for the value.
    #[inline]
    pub fn start_member(&mut self, name: &str) -> &mut Vec<u8> {
        self.out.push(std::mem::replace(&mut self.next_separator, b','));
        write_string(self.out, name);
        self.out.push(b':');
        self.out
    }

    /// Writes the closing brace, and returns the buffer.
    #[inline]
    pub fn close(self) -> &'a mut Vec<u8> {
        if self.next_separator == b'{' {
            self.out.push(b'{');
        }
        self.out.push(b'}');
        self.out
    }
}
