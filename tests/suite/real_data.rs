//! Accuracy on public data, which `MODEFOLD_DATA` locates. `.ci/release` has the longer runs.

use crate::support::*;

#[test]
fn trace_reaches_its_optimum_on_a_clip() {
    let Some(_) = data() else { return };
    let report = Folder::new().run("complete $DATA/video/cars.npy --mask $DATA/video/keep10.npy --penalty trace --lambda 0 -o out.npy --device cpu");
    assert_close(
        number(&report["objective"]) / 104_883.35,
        1.0,
        1e-4,
        "objective",
    );
    assert_close(number(&report["score"]["psnr"]), 18.80, 0.01, "PSNR");
}

#[test]
fn auto_restores_a_clip() {
    let Some(_) = data() else { return };
    let report =
        Folder::new().run("complete $DATA/video/cars.npy --mask $DATA/video/keep10.npy -o out.npy");
    assert!(number(&report["score"]["psnr"]) >= 38.3, "{report}");
}

#[test]
fn trace_gives_the_published_traffic_error() {
    let Some(_) = data() else { return };
    let line = "complete $DATA/traffic/hangzhou.npy --mask $DATA/traffic/keep_random60.npy --penalty trace --lambda 0 --center none -o out.npy";
    assert_close(
        number(&Folder::new().run(line)["score"]["rmse"]),
        31.81,
        0.1,
        "RMSE",
    );
}

#[test]
fn auto_learns_from_few_rows_a_task() {
    let Some(_) = data() else { return };
    let folder = Folder::new();
    for (name, columns, most) in [
        ("school", "--task school --target score", 10.05 * 10.05),
        ("lenk", "--task person --target rating", 4.2),
    ] {
        folder.run(&format!("fit $DATA/{name}/train.csv {columns} -o model"));
        let report = folder.run(&format!("predict model $DATA/{name}/test.csv -o out.csv"));
        assert!(number(&report["score"]["mse"]) <= most, "{name}: {report}");
    }
}
