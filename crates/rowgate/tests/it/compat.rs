//! `compat`: whether each contract change breaks producers or consumers.

use rowgate::{Loader, SourceFile, check_compatibility};

/// Returns a letter for each change: it breaks `p`roducers, `c`onsumers or `b`oth, is a `n`ote, or
/// is uncertain (`?`).
fn classify_changes(old: &str, new: &str) -> String {
    let [old, new] = [old, new].map(|text| {
        let file = SourceFile { name: "c.yaml".to_owned(), text: text.to_owned() };
        Loader::default().parse_contract(&file, &rowgate_io::FileResolver).unwrap()
    });
    let classify_change = |change: rowgate::Change| {
        if !change.is_certain {
            return '?';
        }

        match (change.breaks_producers, change.breaks_consumers) {
            (true, true) => 'b',
            (true, false) => 'p',
            (false, true) => 'c',
            (false, false) => 'n',
        }
    };
    check_compatibility(&old, &new).unwrap().changes.into_iter().map(classify_change).collect()
}

#[test]
fn field_change_and_its_reverse_break_opposite_sides() {
    for (old, new, expected_forward, expected_reverse) in [
        ("{type: int}", "{type: int, required: true}", "p", "c"),
        ("{type: int, not_null: true}", "{type: int, required: true}", "", ""),
        ("{type: string, not_null: true}", "{type: string, required: true}", "p", "c"),
        ("{type: int}", "{type: float}", "c", "b"),
        ("{}", "{type: int}", "p", "c"),
        ("{type: 'decimal(8,2)'}", "{type: 'decimal(10,2)'}", "c", "p"),
        ("{type: int, min: 1}", "{type: int, exclusive_min: 0}", "", ""),
        ("{type: float, min: 0}", "{type: float, exclusive_min: 0.0}", "p", "c"),
        ("{type: int, max: 9}", "{type: int, max: 10}", "c", "p"),
        ("{type: date, min: 2026-01-01}", "{type: date, min: 2026-02-01}", "p", "c"),
        (
            "{type: string, max_length: 9}",
            "{type: string, max_length: 10, min_length: 0}",
            "c",
            "p",
        ),
        ("{one_of: [a, b]}", "{one_of: [b, c]}", "pc", "pc"),
        ("{type: float, one_of: [1.0, 2]}", "{type: float, one_of: [2, 1]}", "", ""),
        ("{type: int, multiple_of: 5}", "{type: int, multiple_of: 10}", "p", "c"),
        ("{pattern: a}", "{pattern: b}", "?", "?"),
        ("{}", "{unique: true}", "p", "c"),
        ("{}", "{aliases: [y]}", "n", "p"),
        (
            "{type: date, format: '%d/%m/%Y'}",
            "{type: date, format: ['%d/%m/%Y', '%Y%m%d']}",
            "n",
            "p",
        ),
        ("{}", "{normalize: [lower]}", "?", "?"),
        ("{items: {type: int}}", "{items: {type: int, min: 0}}", "p", "c"),
        ("{fields: {a: int}}", "{fields: {a: int, b: {required: true}}}", "p", "c"),
    ] {
        let [old, new] = [old, new].map(|field| format!("fields: {{x: {field}}}"));
        assert_eq!(
            [classify_changes(&old, &new), classify_changes(&new, &old)],
            [expected_forward, expected_reverse],
            "{old} to {new}"
        );
    }
}

#[test]
fn added_and_removed_fields_rules_and_settings_are_classified() {
    for (old, new, expected) in [
        ("fields: {a: int}", "fields: {a: int, b: string}", "n"),
        ("fields: {a: int}", "fields: {a: int, b: {required: true, default: x}}", "n"),
        (
            "fields: {a: int}",
            "fields: {a: int, b: string}\nrules: [{field: b, required: true}]",
            "p",
        ),
        ("fields: {a: int, b: int}", "fields: {a: int}", "c"),
        ("fields: {a: int}", "fields: {a: int, b: {compute: 1 / a}}", "?"),
        ("fields: {a: int}", "fields: {a: int, b: {default: 1, unique: true}}", "p"),
        ("fields: {a: int}", "fields: {a: {type: int, default: 0}}", "n"),
        ("fields: {a: {unique: true}}", "fields: {a: {unique: true, default: 0}}", "?"),
        (
            "fields: {a: int}\nrules: [{check: a > 0}]",
            "fields: {a: {type: int, default: 0}}\nrules: [{check: a > 0}]",
            "?",
        ),
        ("fields: {a: int}", "fields: {b: {type: int, aliases: [a]}}", "c"),
        ("fields: {a: {type: int, min: 0}}", "fields: {a: int}\nrules: [{field: a, min: 0}]", ""),
        (
            "fields: {a: {type: int, min: 0}}",
            "fields: {a: int}\nrules: [{field: a, min: 0, severity: warning}]",
            "cn",
        ),
        (
            "fields: {a: int}\nrules: [{check: a > 0}]",
            "fields: {a: int}\nrules: [{check: a  >  0, name: positive}]",
            "",
        ),
        (
            "fields: {a: int}\nrules: [{check: a > 0, name: r}]",
            "fields: {a: int}\nrules: [{check: a > 1, name: r}]",
            "?",
        ),
        (
            "fields: {a: int}\nrules: [{check: a > 0, severity: info}]",
            "fields: {a: int}\nrules: [{check: a > 0}]",
            "p",
        ),
        ("fields: {a: int}", "fields: {a: int}\nrules: [{python: not.there}]", "p"),
        ("fields: {a: int}", "fields: {a: int}\nunknown_fields: reject\nthreshold: 0.9", "pc"),
        ("fields: {a: int}", "fields: {a: int}\nread: {delimiter: ';'}", "?"),
    ] {
        assert_eq!(classify_changes(old, new), expected, "{old} to {new}");
    }
}
