//! The manual has every command, and shows no command or flag that the binary lacks.

use std::collections::BTreeMap;

use testkit::isolated;

use super::pages::{Page, assert_no_faults};
use crate::harness::Program;

/// The help of each command and group of commands, by its words, from `tentpeg` on.
type Helps = BTreeMap<String, String>;

fn read_helps(command: &str, helps: &mut Helps) {
    let arguments = Vec::from_iter(command.split(' ').skip(1).chain(["-help"]));
    let help = Program::tentpeg().run(&arguments).succeeds();
    for name in subcommands(&help) {
        read_helps(&format!("{command} {name}"), helps);
    }
    helps.insert(command.to_owned(), help);
}

fn subcommands(help: &str) -> Vec<&str> {
    let section = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let entries = section.map_while(|line| line.strip_prefix("  "));
    // A description that has wrapped begins with more spaces.
    let names = entries.filter_map(|entry| entry.split(' ').next());
    names.filter(|name| !["", "help"].contains(name)).collect()
}

/// The command lines in its scripts, its sessions and its sentences.
fn command_lines(page: &Page) -> impl Iterator<Item = &str> {
    let scripts = page.blocks().filter(|block| ["sh", "console"].contains(&block.language));
    let typed = scripts.flat_map(|block| block.code.lines()).map(|it| it.trim_start_matches("$ "));
    let quoted = page.prose().flat_map(|line| line.split('`').skip(1).step_by(2));
    typed.chain(quoted).filter(|line| line.starts_with("tentpeg "))
}

fn is_name(word: &str) -> bool {
    !word.is_empty() && word.chars().all(|it| it.is_ascii_lowercase() || "-_".contains(it))
}

fn check(line: &str, helps: &Helps) -> Result<(), String> {
    let mut command = "tentpeg".to_owned();
    let own = line.split(['|', ';', '&', '#', '\'', '"']).next().unwrap();
    for word in own.split_whitespace().skip(1).take_while(|word| *word != "--") {
        let help = &helps[&command];
        if let Some(flag) = word.strip_prefix('-') {
            let flag = flag.split('=').next().unwrap();
            if is_name(flag) && !help.contains(&format!("-{flag}")) {
                return Err(format!("{command} has no flag -{flag}"));
            }
        } else if subcommands(help).contains(&word) {
            command = format!("{command} {word}");
        } else if is_name(word) && !subcommands(help).is_empty() {
            return Err(format!("{command} has no command {word}"));
        }
    }
    Ok(())
}

#[test]
fn the_manual_and_the_binary_have_the_same_commands() {
    isolated(|| {
        let mut helps = Helps::new();
        read_helps("tentpeg", &mut helps);
        assert!(helps.contains_key("tentpeg storage pool list"));

        let (list, mut faults) = (Page::named("docs/reference/cli.md").text, Vec::new());
        for (command, _) in helps.iter().filter(|(_, help)| subcommands(help).is_empty()) {
            let name = command.trim_start_matches("tentpeg ");
            if !['`', ' '].iter().any(|end| list.contains(&format!("`{name}{end}"))) {
                faults.push(format!("docs/reference/cli.md lacks `{name}`"));
            }
        }
        for page in Page::all() {
            let wrong = command_lines(&page).filter_map(|line| check(line, &helps).err());
            faults.extend(wrong.map(|fault| format!("{}: {fault}", page.path.display())));
        }
        assert_no_faults(&faults);
    });
}
