//! Rejects that a pipeline copies to CSV, with the columns and the escaping that `check` would write.

use indexmap::IndexSet;

use crate::{
    batch::Body,
    json,
    plan::Checked,
    records::{
        Escaping, Header, OriginalRows, RAW_COLUMN, REASON_COLUMN, ReplayMarker, Row, Rows,
        is_added_column,
    },
    types::Value,
};

/// A JSON reject, with its added columns separated from the members of the record.
struct JsonReject {
    members: Vec<json::OwnedMember>,
    reason: Option<String>,
    raw: Option<String>,
}

impl JsonReject {
    fn parse(record: &str) -> Self {
        let mut members = json::collect_members(record).expect("the reader validated the reject");
        let reason = members.pop_if(|member| is_added_column(&member.name, REASON_COLUMN));
        let is_unparsed = members.len() == 1;
        let raw = members.pop_if(|member| {
            is_added_column(&member.name, RAW_COLUMN)
                && (is_unparsed || matches!(ReplayMarker::split(&member.text), ("", Some(_))))
        });
        let raw = raw.map(|raw| {
            if is_unparsed { ReplayMarker::format_unparsed_text(&raw.text) } else { raw.text }
        });
        Self { members, reason: reason.map(|reason| reason.text), raw }
    }
}

enum CopiedRows<'a> {
    /// The table already ends with `error_reason` and `_raw`.
    Table(OriginalRows<'a>),
    Json {
        names: IndexSet<String>,
        rejects: Vec<JsonReject>,
    },
}

/// The rejects of an earlier check, read back to be written as CSV.
pub struct RejectsCopy<'a> {
    rows: CopiedRows<'a>,
    row_count: usize,
}

impl<'a> RejectsCopy<'a> {
    /// Selects the valid records of `checked`, whose input is the rejects of an earlier check.
    pub fn new(checked: &'a Checked<'_>) -> Self {
        let batch = &checked.data.batch;
        let valid_rows = checked.valid.set_indices();
        let rows = match batch.body {
            Body::Table(_) => CopiedRows::Table(OriginalRows::new(batch, valid_rows.collect())),
            Body::Objects(_) => {
                let rejects: Vec<_> =
                    valid_rows.map(|row| JsonReject::parse(batch.record_text(row))).collect();
                let members = rejects.iter().flat_map(|reject| &reject.members);
                let names = members.map(|member| member.name.clone()).collect();
                CopiedRows::Json { names, rejects }
            }
        };
        Self { rows, row_count: checked.valid.count_set_bits() }
    }
}

impl Rows for RejectsCopy<'_> {
    fn row_count(&self) -> usize {
        self.row_count
    }

    fn escaping(&self) -> Escaping {
        Escaping::Reversible
    }

    fn header(&self) -> Header {
        match &self.rows {
            CopiedRows::Table(originals) => originals.header(&[]),
            CopiedRows::Json { names, .. } => Header {
                names: names.iter().cloned().collect(),
                added_names: &[REASON_COLUMN, RAW_COLUMN],
                may_have_more_columns: true,
            },
        }
    }

    fn visit_rows(&self, _delimiter: Option<u8>, visit: &mut dyn FnMut(Row<'_>)) {
        let (names, rejects) = match &self.rows {
            CopiedRows::Table(originals) => {
                return originals.visit_rows(None, |_| Vec::new(), visit);
            }
            CopiedRows::Json { names, rejects } => (names, rejects),
        };
        for reject in rejects {
            let mut values = vec![Value::MISSING; names.len()];
            for member in &reject.members {
                let index = names
                    .get_index_of(&member.name)
                    .expect("`names` was collected from these rejects");
                values[index] = member.value();
            }
            values.push(Value::text_or_null(reject.reason.as_deref()));
            values.push(Value::text_or_null(reject.raw.as_deref()));
            visit(Row::Values(&values));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unparsed_text_that_ends_like_a_marker_is_preserved() {
        let reject = JsonReject::parse(
            r#"{"_raw":"'=x [rowgate escaped]","error_reason":"not valid JSON"}"#,
        );
        let raw = reject.raw.unwrap();
        assert_eq!(
            ReplayMarker::split(&raw),
            ("'=x [rowgate escaped]", Some(ReplayMarker::default()))
        );
    }
}
