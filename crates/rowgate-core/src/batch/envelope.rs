//! The metadata of a broker message.

/// The name and the nullable value of a message header.
pub type MessageHeader = (Box<str>, Option<Box<[u8]>>);

/// The key, headers and identity of one message.
#[derive(Debug, Default)]
pub struct Envelope {
    /// The Kafka key, or the Pub/Sub ordering key.
    pub key: Option<Box<[u8]>>,
    /// The Kafka headers, or the Pub/Sub attributes.
    pub headers: Vec<MessageHeader>,
    /// The Kafka partition and offset.
    pub partition_offset: Option<(i32, i64)>,
    /// The Pub/Sub message ID.
    pub id: Option<Box<str>>,
}

impl Envelope {
    /// Returns the total size of the key and the headers in bytes.
    pub fn size_bytes(&self) -> usize {
        let get_length = |bytes: &Option<Box<[u8]>>| bytes.as_ref().map_or(0, |bytes| bytes.len());
        let header_bytes: usize =
            self.headers.iter().map(|(name, value)| name.len() + get_length(value)).sum();
        get_length(&self.key) + header_bytes
    }

    /// Formats the message's position in `source` as `SOURCE/PARTITION@OFFSET` or `SOURCE/ID`.
    pub fn format_origin(&self, source: &str) -> String {
        match self.partition_offset {
            Some((partition, offset)) => format!("{source}/{partition}@{offset}"),
            None => format!("{source}/{}", self.id.as_deref().unwrap_or_default()),
        }
    }
}
