//! Helpers that the tests of this module share.

use std::path::{Path, PathBuf};

use proptest::test_runner::{Config, RngSeed};

use super::table::Table;

/// A folder that is removed with the value.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn file(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        std::fs::write(self.path(name), bytes).unwrap();
        self.path(name)
    }

    pub fn file_count(&self) -> usize {
        self.0.path().read_dir().unwrap().count()
    }
}

pub fn parse_table(bytes: impl AsRef<[u8]>) -> anyhow::Result<Table> {
    Table::parse(Path::new("t.csv"), bytes.as_ref(), &[])
}

pub fn table(text: &str) -> Table {
    parse_table(text).unwrap()
}

#[track_caller]
pub fn assert_fails<T>(result: anyhow::Result<T>, expected: &str) {
    let message = format!("{:#}", result.err().expect("an error"));
    assert!(message.contains(expected), "{message}");
}

pub fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::with_cases(300)
    }
}
