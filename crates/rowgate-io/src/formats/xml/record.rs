//! Builds the JSON object for one XML record.

use std::ops::Range;

use rowgate_core::json::write_string;

/// The field for the text of an element that also has attributes or children.
const TEXT_FIELD: &str = "_text";

/// Converts the events of a record to JSON.
///
/// The buffers are stacks that all open elements share, and are reused between records.
#[derive(Default)]
pub struct RecordBuilder {
    open_elements: Vec<OpenElement>,
    /// The attributes and the completed children of every open element.
    members: Vec<Member>,
    /// The member names, as JSON strings.
    names: Vec<u8>,
    /// The member values, as JSON.
    values: Vec<u8>,
    text: String,
    /// The JSON of the element that ended last.
    json: Vec<u8>,
}

/// An open element's name, and the offsets at which its content starts in the builder's stacks.
struct OpenElement {
    name: Range<usize>,
    members_start: usize,
    values_start: usize,
    text_start: usize,
}

/// A span of [`RecordBuilder::names`] and a span of [`RecordBuilder::values`].
struct Member {
    name: Range<usize>,
    value: Range<usize>,
}

impl RecordBuilder {
    /// Returns the size of the open record so far.
    pub fn byte_count(&self) -> usize {
        self.names.len() + self.values.len() + self.text.len()
    }

    pub fn start_element(&mut self, name: &str) {
        let name = self.push_name(name);
        self.open_elements.push(OpenElement {
            name,
            members_start: self.members.len(),
            values_start: self.values.len(),
            text_start: self.text.len(),
        });
    }

    pub fn add_attribute(&mut self, name: &str, value: &str) {
        let name = self.push_name(name);
        let value_start = self.values.len();
        write_string(&mut self.values, value);
        self.members.push(Member { name, value: value_start..self.values.len() });
    }

    pub fn add_text(&mut self, text: &str) {
        self.text.push_str(text);
    }

    /// Closes the innermost element. Returns the record's JSON if that was the outermost one.
    pub fn end_element(&mut self) -> Option<&[u8]> {
        let element = self.open_elements.pop()?;
        self.write_element(&element);

        self.members.truncate(element.members_start);
        self.values.truncate(element.values_start);
        self.text.truncate(element.text_start);
        if self.open_elements.is_empty() {
            self.names.clear();
            return Some(&self.json);
        }

        // The element becomes a member of its parent, so its name stays on the stack.
        self.names.truncate(element.name.end);
        self.values.extend_from_slice(&self.json);
        let value = element.values_start..self.values.len();
        self.members.push(Member { name: element.name, value });
        None
    }

    fn push_name(&mut self, name: &str) -> Range<usize> {
        let start = self.names.len();
        write_string(&mut self.names, name);
        start..self.names.len()
    }

    /// Sets `json` to the value of `element`: an object, a string or null.
    #[inline]
    fn write_element(&mut self, element: &OpenElement) {
        self.json.clear();
        let text = &self.text[element.text_start..];
        let is_record = self.open_elements.is_empty();
        if is_record || self.members.len() > element.members_start {
            if !text.trim().is_empty() {
                let text = text.to_owned();
                self.add_attribute(TEXT_FIELD, &text);
            }
            self.write_object(element.members_start);
        } else if text.is_empty() {
            self.json.extend_from_slice(b"null");
        } else {
            write_string(&mut self.json, text);
        }
    }

    /// Appends the members from `members_start` to `json` as an object.
    ///
    /// Members with the same name become an array, at the position of the first one.
    fn write_object(&mut self, members_start: usize) {
        let get_name = |member: &Member| &self.names[member.name.clone()];
        let members = &mut self.members[members_start..];
        members.sort_by(|left, right| get_name(left).cmp(get_name(right)));
        let mut groups: Vec<_> =
            members.chunk_by(|left, right| get_name(left) == get_name(right)).collect();
        // Name offsets increase in document order.
        groups.sort_unstable_by_key(|group| group[0].name.start);

        self.json.push(b'{');
        for (group_index, group) in groups.into_iter().enumerate() {
            if group_index > 0 {
                self.json.push(b',');
            }
            self.json.extend_from_slice(get_name(&group[0]));
            self.json.push(b':');

            if let [member] = group {
                self.json.extend_from_slice(&self.values[member.value.clone()]);
                continue;
            }
            for (item_index, member) in group.iter().enumerate() {
                self.json.push(if item_index == 0 { b'[' } else { b',' });
                self.json.extend_from_slice(&self.values[member.value.clone()]);
            }
            self.json.push(b']');
        }
        self.json.push(b'}');
    }
}
