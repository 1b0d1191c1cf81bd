//! The commands, outputs and contracts in the documentation are accurate.

use std::{path::Path, process::Command};

use crate::harness::{BINARY, TestDirectory, run_command};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

fn read_repository_file(name: &str) -> String {
    std::fs::read_to_string(Path::new(ROOT).join(name)).unwrap()
}

#[test]
fn readme_command_prints_the_documented_output() {
    let readme = read_repository_file("README.md");
    let arguments = readme.lines().find_map(|line| line.strip_prefix("cargo run -q -- ")).unwrap();

    let output = run_command(Command::new(BINARY).args(arguments.split(' ')).current_dir(ROOT));
    assert_eq!(output.status, Some(0));
    assert!(readme.contains(&output.stdout), "{}", output.stdout);
}

/// Returns the language and the contents of each fenced code block in `page`.
fn list_code_blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap())
}

/// Whether `text` equals `pattern`, in which `…` is a wildcard.
fn matches_pattern(pattern: &str, text: &str) -> bool {
    let Some((prefix, rest)) = pattern.split_once('…') else { return pattern == text };
    let Some(remainder) = text.strip_prefix(prefix) else { return false };

    let rest = rest.strip_prefix('\n').unwrap_or(rest);
    (0..=remainder.len())
        .filter_map(|offset| remainder.get(offset..))
        .any(|suffix| matches_pattern(rest, suffix))
}

/// Runs the `console` blocks of `docs/PAGE.md` in `directory`, and asserts their documented output.
///
/// A `yaml` or `python` block that starts with `# NAME` defines the file NAME, and so does
/// `$ cat NAME` if that file does not exist. Returns the exit status of each command.
fn run_page_commands(directory: &TestDirectory, page: &str) -> Vec<Option<i32>> {
    let mut statuses = Vec::new();
    for (language, block) in list_code_blocks(&read_repository_file(&format!("docs/{page}.md"))) {
        if language == "console" {
            for step in format!("\n{block}").split("\n$ ").skip(1) {
                let (command, expected) = step.split_once('\n').unwrap_or((step, ""));
                statuses.push(run_documented_command(directory, command, expected));
            }
        } else if let ("yaml" | "python", Some(comment)) = (language, block.strip_prefix("# ")) {
            directory.write_file(comment.lines().next().unwrap(), block);
        }
    }

    assert!(!statuses.is_empty(), "docs/{page}.md has no commands");
    statuses
}

fn run_documented_command(directory: &TestDirectory, command: &str, expected: &str) -> Option<i32> {
    let expected = expected.trim_end_matches('\n');
    if let Some(name) = command.strip_prefix("cat ")
        && !directory.contains_file(name)
    {
        directory.write_file(name, format!("{expected}\n"));
    }

    let script = format!("rowgate() {{ \"$0\" \"$@\"; }}; {command}");
    let mut shell = Command::new("sh");
    shell.args(["-c", &script, BINARY]).env_remove("ROWGATE_STORE").current_dir(directory.path());
    let output = run_command(&mut shell);

    let actual = output.stdout + &output.stderr;
    assert!(
        matches_pattern(expected, actual.trim_end_matches('\n')),
        "$ {command}\n{actual}\nexpected:\n{expected}"
    );
    output.status
}

/// Asserts that every command of `page` exits with status 0, in a copy of `examples/orders`.
fn assert_tutorial_succeeds(page: &str) {
    let directory = TestDirectory::new();
    for name in ["orders.csv", "contract.yaml"] {
        directory.write_file(name, read_repository_file(&format!("examples/orders/{name}")));
    }

    let statuses = run_page_commands(&directory, page);
    assert!(statuses.iter().all(|status| *status == Some(0)), "{statuses:?}");
}

#[test]
fn guide_commands_print_the_documented_output() {
    assert_tutorial_succeeds("guide");
}

#[test]
fn pipeline_commands_print_the_documented_output() {
    assert_tutorial_succeeds("pipelines");
}

#[test]
fn store_commands_print_the_documented_output() {
    assert_tutorial_succeeds("store");
}

#[test]
fn reference_commands_print_the_documented_output() {
    for page in ["contracts", "diff", "formats", "locations", "reconciliation", "rules", "schemas"]
    {
        run_page_commands(&TestDirectory::new(), page);
    }
}

/// Declares the fields that the contract fragments in the reference pages refer to.
const BASE_CONTRACT: &str = "fields: {id: int, shop: string, day: date, email: string, country: string, status: string, price: float, total: float,
  ordered: date, shipped: date, address: {fields: {zip: string}}}
rules: [{name: ships_after_order, check: shipped >= ordered}]";

#[test]
fn every_contract_in_the_reference_compiles() {
    let directory = TestDirectory::with_files(&[("common.yaml", BASE_CONTRACT)]);
    let pages = [
        "README.md",
        "docs/commands.md",
        "docs/contracts.md",
        "docs/rules.md",
        "docs/switching.md",
    ]
    .map(read_repository_file);
    let yaml_fragments = pages
        .iter()
        .flat_map(|page| list_code_blocks(page))
        .filter(|(language, _)| *language == "yaml")
        .map(|(_, block)| block.to_owned());
    let table_fragments = pages[4]
        .lines()
        .filter(|line| line.starts_with("| `{"))
        .map(|line| format!("- {}", line.split('`').nth(1).unwrap()));
    let fragments: Vec<_> = yaml_fragments.chain(table_fragments).collect();
    assert!(fragments.len() > 20);

    for fragment in fragments {
        let parent = if fragment.starts_with("extends") { "" } else { "extends: common.yaml\n" };
        directory.write_file(
            "c.yaml",
            [parent, if fragment.starts_with('-') { "rules:\n" } else { "" }, &fragment].concat(),
        );
        directory.run("compat c.yaml c.yaml --var day=2027-01-03").assert_exit(0, "");
    }

    directory.write_file(
        "etl.yaml",
        list_code_blocks(&read_repository_file("docs/reconciliation.md")).next().unwrap().1,
    );
    directory.run("apply etl.yaml").assert_exit(0, "2 validations, 2 actions");
}
