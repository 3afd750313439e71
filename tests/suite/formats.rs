//! Files from every release still open. The samples in `fixtures/formats` are never regenerated:
//! a new version of a format adds its own.

use modefold::ndarray::array;
use modefold::{MultiTask, Regularizer, Tasks};

use crate::support::*;

#[test]
fn models_of_each_version_predict_as_they_did() {
    let folder = Folder::new();
    for (version, model, table) in [
        (6, "blend", "dated"),
        (6, "classes", "counted"),
        (6, "cp", "rated"),
        (6, "trials", "counted"),
        (5, "codes", "examples"),
        (4, "cp", "cells"),
        (3, "mixed", "examples"),
        (3, "clustered", "examples"),
        (2, "mean-trace", "examples"),
        (1, "mean-trace", "examples"),
        (1, "kernel", "examples"),
        (1, "tucker", "examples"),
        (1, "dictionary", "examples"),
        (1, "completion", "cells"),
    ] {
        // Version 2 holds a model of version 1. An upper bound depends on every array of the later ones.
        let (first, flags) = if version >= 3 {
            (version, "--interval 0.9")
        } else {
            (1, "")
        };
        folder.run(&format!("predict $FIXTURES/formats/v{version}-{model}.safetensors $FIXTURES/formats/{table}.csv {flags} -o out.csv"));
        let last_column = |text: String| {
            text.lines()
                .skip(1)
                .map(|line| line.rsplit(',').next().unwrap().parse().unwrap())
                .collect::<Vec<f64>>()
        };
        let expected = last_column(
            std::fs::read_to_string(fixture(&format!("formats/v{first}-{model}.csv"))).unwrap(),
        );
        assert_close(
            distance(&last_column(folder.text("out.csv")), &expected),
            0.0,
            1e-9,
            model,
        );
    }
}

#[test]
fn a_version_1_compressed_file_decodes_as_it_did() {
    let decoded = modefold::decompress(&std::fs::read(fixture("formats/v1.mfz")).unwrap()).unwrap();
    assert_eq!(decoded.element(), modefold::Element::U8);
    assert_eq!(
        decoded.into_array(),
        read_npy::<u8>(fixture("formats/v1.npy")).mapv(f64::from)
    );
}

#[test]
fn a_version_2_compressed_file_decodes_as_it_did() {
    let decoded = modefold::decompress(&std::fs::read(fixture("formats/v2.mfz")).unwrap()).unwrap();
    let bits = |value: f32| (!value.is_nan()).then(|| value.to_bits());
    assert_eq!(decoded.element(), modefold::Element::F32);
    assert_eq!(
        decoded.into_array().mapv(|value| bits(value as f32)),
        read_npy::<f32>(fixture("formats/v2.npy")).mapv(bits)
    );
}

#[test]
fn a_version_3_compressed_file_decodes_as_it_did() {
    let bytes = std::fs::read(fixture("formats/v3.mfz")).unwrap();
    assert_eq!(bytes[8], 3);
    assert_eq!(
        modefold::decompress(&bytes).unwrap().into_array(),
        read_npy::<f32>(fixture("formats/v3.npy")).mapv(f64::from)
    );
}

#[test]
fn cut_changed_foreign_and_later_models_are_refused() {
    let (bytes, open) = (
        std::fs::read(fixture("formats/v1-mean-trace.safetensors")).unwrap(),
        modefold::Model::from_bytes,
    );
    let replaced = |old: &[u8], new: &[u8]| {
        let at = bytes
            .windows(old.len())
            .position(|window| window == old)
            .unwrap();
        [&bytes[..at], new, &bytes[at + old.len()..]].concat()
    };
    assert_fails(open(&bytes[..bytes.len() - 1]), &["cut short"]);
    assert_fails(open(b"school,score\n1,2\n"), &["not a modefold model"]);
    assert_fails(open(&replaced(b"converged", b"convergeD")), &["checksum"]);
    assert_fails(
        open(&replaced(b"modefold-", b"somebody-")),
        &["not a modefold model"],
    );
    assert_fails(
        open(&replaced(br#""version":"1""#, br#""version":"9""#)),
        &["version 9", "upgrade"],
    );
}

#[test]
fn a_model_may_have_a_header_of_over_100_mb() {
    // JSON spells each of these in six bytes.
    let long = |task: usize| format!("{task}{}", "\u{1}".repeat(9_000_000));
    let (x, y) = (array![[1.0], [2.0]], array![1.0, 3.0]);
    let table = Tasks::new(x.view())
        .task("task", [0, 1].map(long))
        .target("y", y.view());
    let model = MultiTask::new()
        .regularizer(Regularizer::Ridge)
        .lambda(1.0)
        .fit(&table)
        .unwrap();
    let bytes = model.to_bytes();
    assert!(bytes.len() > 100_000_000);
    assert_eq!(
        weights(&modefold::Model::from_bytes(&bytes).unwrap()),
        weights(&model)
    );
}
