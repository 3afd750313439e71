//! Optima from independent solvers. `tests/fixtures/README.md` says where they come from.

use modefold::ndarray::Array2;
use modefold::{Device, ops};
use serde_json::Value;

use crate::support::*;

const TIGHT_F64: &str = "--device cpu --precision f64 --tol 1e-9 --max-iter 20000";
const TIGHT_F32: &str = "--precision f32 --tol 1e-5 --max-iter 1500";

fn cases(name: &str, count: usize) -> Vec<Value> {
    let cases: Vec<Value> = serde_json::from_slice(&std::fs::read(fixture(name)).unwrap()).unwrap();
    assert_eq!(cases.len(), count);
    cases
}

/// For the objective, relative, and for the solution.
fn tolerances(flags: &str, name: &str) -> (f64, f64) {
    match (
        flags == TIGHT_F64,
        name.contains("hinge") || name.contains("envelope"),
    ) {
        // Its logistic sweeps creep, and f32 loses their fall while the weights still move.
        (false, _) if name.contains("tucker") => (1e-3, 5e-2),
        (false, _) => (1e-3, 2e-2),
        (true, true) => (1e-4, 1e-2),
        (true, false) => (1e-6, if name.ends_with("-weak") { 1e-2 } else { 1e-3 }),
    }
}

fn word(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(word).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}

fn as_flags(settings: &Value, keys: &[&str]) -> String {
    let flag = |key: &&str| {
        Some(format!(
            "--{} {} ",
            key.replace('_', "-"),
            word(settings.get(key)?)
        ))
    };
    keys.iter().filter_map(flag).collect()
}

fn check_completion(flags: &str) {
    let folder = Folder::new();
    for case in [
        cases("completion/cases.json", 10),
        cases("completion/nonconvex.json", 2),
    ]
    .concat()
    {
        let (input, settings) = (
            word(&case["input"]),
            as_flags(
                &case,
                &[
                    "penalty",
                    "lambda",
                    "alpha",
                    "theta",
                    "slice_modes",
                    "ordered_modes",
                ],
            ),
        );
        let columns = if input.ends_with(".csv") {
            "--index i0,i1,i2 --value y"
        } else {
            ""
        };
        let report = folder.run(&format!("complete $FIXTURES/completion/{input} {columns} -o out.npy --center none --denoise {settings} {flags}"));
        let (of_objective, of_solution) = tolerances(flags, &settings);
        assert_close(
            number(&report["objective"]) / number(&case["objective"]),
            1.0,
            of_objective,
            &settings,
        );
        let found = match flags == TIGHT_F64 || input.ends_with(".npy") {
            true => read_npy::<f64>(folder.path("out.npy")),
            false => read_npy::<f32>(folder.path("out.npy")).mapv(f64::from),
        };
        assert_close(
            distance(&found, &numbers(&case["solution"])),
            0.0,
            of_solution,
            &settings,
        );
    }
}

fn fit(folder: &Folder, case: &Value, settings: &str) -> (Value, f64) {
    let (table, tasks) = (word(&case["table"]), word(&case["task_columns"]));
    folder.run(&format!(
        "fit $FIXTURES/multitask/{table} --task {tasks} --target y -o model --raw {settings}"
    ));
    let shown = folder.run("show model");
    let tasks = shown["tasks"].as_array().unwrap();
    assert_eq!(tasks.len(), case["weights"].as_object().unwrap().len());
    let error = |task: &Value| {
        distance(
            &numbers(&task["weights"]),
            &numbers(&case["weights"][word(&task["labels"]).replace(',', "/")]),
        )
    };
    let worst = tasks.iter().map(error).max_by(f64::total_cmp).unwrap();
    (shown, worst)
}

fn check_multitask(flags: &str) {
    let folder = Folder::new();
    for case in [
        cases("multitask/cases.json", 23),
        cases("multitask/nonconvex.json", 3),
    ]
    .concat()
    {
        let settings = as_flags(&case, &["model", "loss", "lambda"])
            + &as_flags(
                &case["params"],
                &["beta", "gamma", "graph", "ranks", "alpha", "atoms"],
            );
        let (name, settings) = (
            case.get("name").map_or(settings.clone(), word),
            settings.replace("graph.csv", "$FIXTURES/multitask/graph.csv"),
        );
        let ((shown, error), (of_objective, of_solution)) = (
            fit(&folder, &case, &(settings + flags)),
            tolerances(flags, &name),
        );
        assert_close(
            number(&shown["objective"]) / number(&case["objective"]),
            1.0,
            of_objective,
            &name,
        );
        assert_close(error, 0.0, of_solution, &name);
        if flags != TIGHT_F64 {
            continue;
        }
        if let Some(ranks) = case.get("ranks") {
            assert_eq!(&shown["ranks"], ranks, "{name}");
        }
        if let Some(kept) = case["nonzero_features"].as_array() {
            assert_eq!(
                numbers(&shown["importances"])
                    .iter()
                    .filter(|&&size| size > 0.0)
                    .count(),
                kept.len(),
                "{name}"
            );
        }
        if case["model"] == "l21" || case["model"] == "trace" {
            assert_close(number(&shown["duality_gap"]), 0.0, 1e-5, &name);
        }
    }
}

#[test]
fn completion_on_the_cpu() {
    check_completion(TIGHT_F64);
    check_completion(&format!("--device cpu {TIGHT_F32}"));
}

#[test]
fn completion_on_the_gpu() {
    gpu().inspect(|_| check_completion(&format!("--device gpu-only {TIGHT_F32}")));
}

#[test]
fn multitask_on_the_cpu() {
    check_multitask(TIGHT_F64);
    check_multitask(&format!("--device cpu {TIGHT_F32}"));
}

#[test]
fn multitask_on_the_gpu() {
    gpu().inspect(|_| check_multitask(&format!("--device gpu-only {TIGHT_F32}")));
}

#[test]
fn a_wide_envelope_is_the_multilinear_model() {
    let case = cases("multitask/cases.json", 23)
        .into_iter()
        .find(|case| case["name"] == "multilinear-squared")
        .unwrap();
    let settings = format!(
        "--model envelope --alpha 1e4 --lambda {} {TIGHT_F64}",
        1e4 * number(&case["lambda"])
    );
    assert_close(
        fit(&Folder::new(), &case, &settings).1,
        0.0,
        1e-3,
        "weights",
    );
}

#[test]
fn envelope_prox() {
    let gpu = gpu();
    for case in cases("completion/envelope_prox.json", 120) {
        let (matrix, expected) = (
            Array2::from_diag(
                &numbers(&case["sigma"])
                    .into_iter()
                    .collect::<modefold::ndarray::Array1<_>>(),
            ),
            numbers(&case["prox"]),
        );
        let (penalty, threshold) = (
            ops::Spectral::Envelope(number(&case["alpha"])),
            number(&case["t"]),
        );
        let prox = ops::prox(&Device::cpu(), matrix.view(), penalty, threshold).unwrap();
        assert_close(distance(prox.point.diag(), &expected), 0.0, 1e-8, &case);
        assert_close(prox.value, number(&case["value"]), 1e-6, &case);
        if let Some(gpu) = &gpu {
            let prox = ops::prox(
                gpu,
                matrix.mapv(|value| value as f32).view(),
                penalty,
                threshold,
            )
            .unwrap();
            assert_close(
                distance(prox.point.diag(), &expected),
                0.0,
                1e-4 * matrix[[0, 0]].max(1.0),
                &case,
            );
        }
    }
}
