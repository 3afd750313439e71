//! Bounds on the fills.

use modefold::ndarray::{Array2, ArrayD, Zip};
use modefold::{Completion, Device, Penalty};
use npyz::Order::C;

use crate::support::*;

/// The noise of the last columns is ten times that of the first.
fn uneven_noise() -> (ArrayD<f64>, ArrayD<f64>) {
    let mut random = Random::new(1);
    let noise = Array2::from_shape_fn(
        (120, 80),
        |(_, column)| if column < 40 { 0.05 } else { 0.5 },
    ) * random.normal((120, 80));
    let truth = random.low_rank(&[120, 80], 2) + noise;
    (random.thin(&truth, 0.6), truth)
}

#[test]
fn they_cover_at_their_level_and_follow_the_noise() {
    let (seen, truth) = uneven_noise();
    let named = Completion::new()
        .penalty(Penalty::Tucker)
        .ranks(&[2, 2])
        .lambda(0.5);
    let on_devices = devices()
        .into_iter()
        .map(|device| (named.clone().device(&device), 0.9));
    for (builder, level) in on_devices.chain([(Completion::new().device(&Device::cpu()), 0.7)]) {
        let done = builder.interval(level).fit(seen.view()).unwrap();
        let (lower, upper, mut counts, mut widths) = (
            done.lower().unwrap(),
            done.upper().unwrap(),
            [0.0; 2],
            [0.0; 2],
        );
        assert!(
            Zip::from(&lower)
                .and(done.array())
                .and(&upper)
                .all(|low, fill, high| low <= fill && fill <= high)
        );
        for (at, _) in seen.indexed_iter().filter(|cell| cell.1.is_nan()) {
            counts[usize::from((lower[&at]..=upper[&at]).contains(&truth[&at]))] += 1.0;
            widths[at[1] / 40] += upper[&at] - lower[&at];
        }
        assert_close(
            counts[1] / (counts[0] + counts[1]),
            level,
            0.035,
            done.report(),
        );
        assert!(widths[1] > 2.0 * widths[0], "{widths:?}");
        assert!(done.report().expected_errors.is_some());
    }
}

#[test]
fn the_command_writes_them_beside_the_fills() {
    let (folder, seen) = (Folder::new(), uneven_noise().0);
    folder.npy("in.npy", "<f8", C, &seen);
    let line = "complete in.npy --penalty tucker --ranks 2,2 --lambda 0.5 --interval 0.9";
    folder.run(&format!("{line} -o out.npy"));
    let [lower, upper] =
        ["out.lower.npy", "out.upper.npy"].map(|name| read_npy::<f64>(folder.path(name)));
    assert!(
        Zip::from(&seen)
            .and(&lower)
            .and(&upper)
            .all(|given, low, high| if given.is_nan() {
                low < high
            } else {
                [low, high] == [given; 2]
            })
    );

    folder.run(&format!("{line} -o out.csv"));
    assert!(
        folder
            .text("out.csv")
            .starts_with("i0,i1,value,filled,lower,upper\n")
    );
    folder.write("at.csv", "i,j\n0,0\n");
    for saving in ["", "--save model"] {
        folder.run(&format!("{line} --at at.csv -o out.csv {saving}"));
        assert!(
            folder
                .text("out.csv")
                .starts_with("i,j,prediction,lower,upper\n")
        );
    }
    folder.run("complete $FIXTURES/formats/clip.y4m --keep 0.5 --penalty smooth --lambda 0 --interval 0.9 -o out.y4m");
    assert!(folder.path("out.upper.y4m").exists());

    folder.fails(
        "complete out.lower.npy --interval 0.9 -o out.npy",
        2,
        &["also an input"],
    );
    folder.fails("complete in.npy --interval 90 -o out.npy", 2, &["below 1"]);
}
