//! First inputs, read from the repository's examples and tests. Paths start at its root.

use std::path::Path;
use std::{env, fs};

use regex::Regex;

pub type Seeds = Vec<Vec<u8>>;

/// Writes them into the directory that `TENTPEG_FUZZ_SEEDS` names, if any.
pub fn sow(seeds: fn() -> Seeds) {
    let Some(directory) = env::var_os("TENTPEG_FUZZ_SEEDS") else { return };
    for (number, seed) in seeds().iter().enumerate() {
        let path = Path::new(&directory).join(format!("seed-{number}"));
        fs::write(&path, seed).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    }
}

pub fn read(path: &Path) -> Vec<u8> {
    fs::read(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// The file at `path`, or each one under it.
pub fn files(path: impl AsRef<Path>) -> Seeds {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path);
    match fs::read_dir(&path) {
        Ok(entries) => entries.flatten().flat_map(|entry| files(entry.path())).collect(),
        Err(_) => vec![read(&path)],
    }
}

pub fn lines(path: &str) -> Seeds {
    let lines = |file: &Vec<u8>| Vec::from_iter(file.split(|byte| *byte == b'\n').map(Vec::from));
    files(path).iter().flat_map(lines).collect()
}

/// The strings that hold `part` in the Rust files at `path`. A seed need not be exact, so only the
/// commonest escapes are undone.
pub fn literals(path: &str, part: &str) -> Seeds {
    let literal = Regex::new(r##"(?s)r#"(.*?)"#|'"'|"((?:[^"\\]|\\.)*)""##);
    let literal = literal.expect("the pattern is valid");
    let text = String::from_utf8_lossy(&files(path).concat()).into_owned();
    let unescape = |text: &str| text.replace("\\n", "\n").replace("\\\"", "\"");
    let found = literal.captures_iter(&text).filter_map(|found| {
        let raw = found.get(1).map(|raw| raw.as_str().to_owned());
        raw.or_else(|| Some(unescape(found.get(2)?.as_str())))
    });
    found.filter(|text| text.contains(part)).map(String::into_bytes).collect()
}
