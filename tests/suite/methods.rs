//! A method is one file, which the rest of the source does not know by name.

use std::path::{Path, PathBuf};

use modefold::{Penalty, Regularizer};

fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let within = |path: PathBuf| {
        if path.is_dir() {
            sources(&path)
        } else {
            vec![path]
        }
    };
    paths
        .flat_map(within)
        .filter(|path| !path.ends_with("tests.rs"))
        .collect()
}

#[test]
fn few_files_name_any_one_method() {
    let read = |path: PathBuf| (std::fs::read_to_string(&path).unwrap(), path);
    let sources: Vec<_> = sources(Path::new("src")).into_iter().map(read).collect();
    let penalties = Penalty::ALL
        .iter()
        .map(|penalty| format!("Penalty::{penalty:?}"));
    let models = Regularizer::ALL
        .iter()
        .map(|model| format!("Regularizer::{model:?}"));
    for name in penalties.chain(models) {
        let names_it = |text: &str| {
            text.split(&name)
                .skip(1)
                .any(|rest| !rest.starts_with(char::is_alphanumeric))
        };
        let naming: Vec<_> = sources
            .iter()
            .filter(|(_, path)| !path.ends_with("params.rs") && !path.ends_with("portfolio.rs"))
            .filter(|(text, _)| names_it(text))
            .map(|(_, path)| path)
            .collect();
        // The family's settings and its portfolio name them all.
        assert!(naming.len() <= 2, "{name} is in {naming:?}");
    }
}
