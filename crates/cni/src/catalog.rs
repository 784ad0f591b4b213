//! The networks that an operator's directory of configuration files defines.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use linux::files::names_in;

use crate::{Chain, Error, Result};

const EXTENSIONS: [&str; 3] = [".conflist", ".conf", ".json"];
const MAX_FILE_BYTES: u64 = 1 << 20;

#[derive(Debug, Default)]
pub struct Catalog {
    directory: PathBuf,
    pub networks: BTreeMap<String, Chain>,
    pub bad_files: Vec<BadFile>,
}

#[derive(Debug, thiserror::Error)]
#[error("{}: {why}", path.display())]
pub struct BadFile {
    path: PathBuf,
    why: String,
}

impl Catalog {
    /// Of two files with one network's name, the first in the order of file names counts.
    pub fn read(directory: &Path) -> Self {
        let mut catalog = Self { directory: directory.to_owned(), ..Self::default() };
        let mut names = names_in(directory).unwrap_or_else(|error| {
            catalog.bad_files.push(BadFile { path: error.path, why: error.cause.to_string() });
            Vec::new()
        });
        // Editors leave hidden copies and locks beside a file.
        names.retain(|name| {
            !name.starts_with('.') && EXTENSIONS.iter().any(|it| name.ends_with(it))
        });
        names.sort();
        for path in names.iter().map(|name| directory.join(name)) {
            if let Err(why) = catalog.add(&path) {
                catalog.bad_files.push(BadFile { path, why });
            }
        }
        catalog
    }

    /// The error also names each bad file, since one of those may have been meant.
    pub fn into_network(mut self, name: &str) -> Result<Chain> {
        self.networks.remove(name).ok_or_else(|| Error::NoNetwork {
            name: name.to_owned(),
            directory: self.directory,
            unread: self.bad_files.iter().map(|file| format!("; {file}")).collect(),
        })
    }

    fn add(&mut self, path: &Path) -> Result<(), String> {
        let file = fs::metadata(path).map_err(|error| error.to_string())?;
        if !file.is_file() || file.len() > MAX_FILE_BYTES {
            return Err(format!("it is not a regular file of at most {MAX_FILE_BYTES} bytes"));
        }
        let chain = Chain::parse(&fs::read(path).map_err(|error| error.to_string())?)?;
        if self.networks.contains_key(&chain.name) {
            return Err(format!("an earlier file defines network {:?}", chain.name));
        }
        self.networks.insert(chain.name.clone(), chain);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_file_is_named_and_hides_no_other() {
        let directory = tempfile::tempdir().unwrap();
        for (name, text) in [
            ("00-torn.conflist", "{\n\"name\": \"torn\",\n}"),
            ("10-list.conflist", r#"{"name": "list", "plugins": [{"type": "first"}]}"#),
            ("20-again.conf", r#"{"name": "list", "type": "second"}"#),
            ("30-notepad.conf", "\u{feff}{\r\n\"name\": \"notepad\", \"type\": \"a\"}\r\n"),
            ("40-misnamed.json", r#"{"name": "misnamed", "plugins": [{"type": "a"}]}"#),
            ("50-old.conflist.bak", "?"),
            (".#10-list.conflist", "?"),
        ] {
            fs::write(directory.path().join(name), text).unwrap();
        }
        fs::create_dir(directory.path().join("60-directory.conf")).unwrap();

        let catalog = Catalog::read(directory.path());
        assert_eq!(Vec::from_iter(catalog.networks.keys()), ["list", "misnamed", "notepad"]);
        assert_eq!(catalog.networks["list"].plugins[0].program(), "first");
        assert_eq!(catalog.bad_files.len(), 3);
        let error = catalog.into_network("torn").unwrap_err().to_string();
        assert!(error.contains("00-torn.conflist: trailing comma at line 3"), "{error}");
        assert!(error.contains("20-again.conf: an earlier file"), "{error}");
        assert!(Catalog::read(&directory.path().join("absent")).bad_files.is_empty());
    }

    #[test]
    fn a_file_past_a_limit_is_refused() {
        testkit::Cap { memory_mib: 64, cpu_seconds: 10 }.run(|| {
            let directory = tempfile::tempdir().unwrap();
            let path = |name: &str| directory.path().join(name);
            std::os::unix::fs::symlink("/dev/zero", path("endless.conf")).unwrap();
            fs::File::create(path("huge.conf")).unwrap().set_len(1 << 30).unwrap();
            let plugins = [r#"{"type": "a"}"#; 33].join(",");
            fs::write(path("long.conflist"), format!(r#"{{"name": "a", "plugins": [{plugins}]}}"#))
                .unwrap();

            let error = Catalog::read(directory.path()).into_network("a").unwrap_err().to_string();
            assert_eq!(error.matches("at most 1048576 bytes").count(), 2, "{error}");
            assert!(error.contains("not a list of 1 to 32"), "{error}");
        });
    }
}
