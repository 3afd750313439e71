//! Data of any size comes back exactly, and its size fools no solver.

use modefold::ndarray::{Array2, ArrayD, s};
use modefold::{Center, Completion, MultiTask, Penalty, Regularizer, Status, Tasks};
use npyz::Order;
use proptest::prelude::*;
use proptest::sample::select;

use crate::support::*;

const SHAPE: [usize; 2] = [6, 7];

/// Writes `in.npy`, with `steps` above the type's `origin`, and returns each entry as text.
fn write_integers(
    folder: &Folder,
    (code, origin): (&str, i128),
    order: Order,
    steps: &ArrayD<f64>,
) -> Vec<String> {
    let values = steps.mapv(|step| origin + step as i128);
    macro_rules! write_as {
        ($($name:literal $kind:ty),*) => {
            match &code[1..] {
                $($name => folder.npy("in.npy", code, order, &values.mapv(|value| value as $kind)),)*
                other => panic!("{other}"),
            }
        };
    }
    write_as!("u1" u8, "i1" i8, "u2" u16, "i2" i16, "u4" u32, "i4" i32, "u8" u64, "i8" i64);
    values.iter().map(i128::to_string).collect()
}

/// Each entry of the output, in digits that lose nothing.
fn read_back(folder: &Folder, name: &str) -> Vec<String> {
    fn spelled<T: npyz::Deserialize + ToString>(folder: &Folder) -> Vec<String> {
        read_npy::<T>(folder.path("out.npy"))
            .iter()
            .map(T::to_string)
            .collect()
    }
    if name.ends_with("csv") {
        return folder
            .text(name)
            .lines()
            .skip(1)
            .map(|line| line.split(',').nth(2).unwrap().into())
            .collect();
    }
    let bytes = std::fs::read(folder.path(name)).unwrap();
    match npyz::NpyFile::new(&bytes[..])
        .unwrap()
        .dtype()
        .descr()
        .trim_matches('\'')
    {
        "<f4" => read_npy::<f32>(folder.path(name))
            .iter()
            .map(|&value| f64::from(value).to_string())
            .collect(),
        "<f8" => spelled::<f64>(folder),
        "<i8" => spelled::<i64>(folder),
        _ => spelled::<u64>(folder),
    }
}

const INTEGERS: [(&str, i128); 11] = [
    ("|u1", 0),
    ("|i1", -100),
    (">u2", 65_000),
    ("<i2", -30_000),
    ("<u4", 4_000_000_001),
    (">i4", 1_700_000_001),
    ("<i8", 5),
    ("<i8", 1 << 50),
    (">i8", 1_700_000_000_000_000_001),
    ("<i8", i64::MIN as i128),
    ("<u8", u64::MAX as i128 - 99),
];
const FLOATS: [(&str, f64, f64); 7] = [
    ("<f4", 0.0, 0.1),
    (">f4", 1e30, 1e25),
    ("<f4", 0.0, 1e-30),
    ("<f8", 1.7e9, 0.1),
    (">f8", 1e60, 1e55),
    ("<f8", 0.0, 1e-100),
    ("<f8", -1e130, 1e129),
];

proptest! {
    #![proptest_config(seeded(200))]
    #[test]
    fn every_observed_value_comes_back_exactly(
        kind in 0..INTEGERS.len() + FLOATS.len(),
        order in select(vec![Order::C, Order::Fortran]),
        as_table: bool,
        output in select(vec!["out.npy", "out.csv"]),
        flags in select(vec!["", "--penalty trace", "--penalty tucker --ranks 1,1 --center effects"]),
        seed: u64,
    ) {
        let (folder, mut random) = (Folder::new(), Random::new(seed));
        let steps = ArrayD::from_shape_fn(&SHAPE[..], |_| random.below(99) as f64);
        let kept = steps.mapv(|_| u8::from(random.below(5) > 0));
        let given = match kind.checked_sub(INTEGERS.len()).map(|kind| FLOATS[kind]) {
            None => write_integers(&folder, INTEGERS[kind], order, &steps),
            Some((code, origin, step)) => {
                let mut values = steps * step + origin;
                if code.ends_with('4') {
                    folder.npy("in.npy", code, order, &values.mapv(|value| value as f32));
                    values.mapv_inplace(|value| (value as f32).into());
                } else {
                    folder.npy("in.npy", code, order, &values);
                }
                values.iter().map(f64::to_string).collect()
            }
        };
        let row = |(at, (value, &kept)): (usize, (&String, &u8))| {
            format!("\n{},{},{}", at / SHAPE[1], at % SHAPE[1], if kept > 0 { value } else { "" })
        };
        folder.write("in.csv", format!("i,j,y{}", given.iter().zip(&kept).enumerate().map(row).collect::<String>()));
        folder.npy("kept.npy", "|u1", Order::C, &kept);
        let input = if as_table { "in.csv --index i,j --value y" } else { "in.npy --mask kept.npy" };
        folder.run(&format!("complete {input} {flags} -o {output}"));
        let is_single = !as_table && kind >= INTEGERS.len() && FLOATS[kind - INTEGERS.len()].0.ends_with('4');
        for ((found, given), _) in read_back(&folder, output).iter().zip(&given).zip(&kept).filter(|entry| *entry.1 > 0) {
            match kind < INTEGERS.len() {
                true => prop_assert_eq!(found, given),
                false if is_single => prop_assert_eq!(found.parse::<f32>(), given.parse()),
                false => prop_assert_eq!(found.parse::<f64>(), given.parse()),
            }
        }
    }
}

#[test]
fn long_integers_are_filled_as_well_as_short_ones() {
    let folder = Folder::new();
    let steps = ArrayD::from_shape_fn(&SHAPE[..], |at| (3 * at[0] + 2 * at[1]) as f64);
    let given = write_integers(&folder, ("<i8", 1 << 60), Order::C, &steps);
    folder.npy(
        "holes.npy",
        "|u1",
        Order::C,
        &steps.mapv(|step| u8::from(step == 12.0)),
    );
    folder.run("complete in.npy --holes holes.npy -o out.npy");
    assert_eq!(read_back(&folder, "out.npy"), given);
}

#[test]
fn data_too_small_to_square_is_refused() {
    let mut random = Random::new(0);
    let tensor = random.low_rank(&SHAPE, 2) * 1e-200;
    assert_fails(
        Completion::new().fit(random.thin(&tensor, 0.8).view()),
        &["scaled up"],
    );
    let mut study = random.study(&Array2::ones((3, 2)), 9, 0.1);
    study.y *= 1e-200;
    assert_fails(
        MultiTask::new().fit(&study.table()),
        &["\"y\"", "scaled up"],
    );
}

#[test]
fn an_offset_that_is_left_in_is_no_convergence() {
    let mut random = Random::new(1);
    let truth = random.low_rank(&[20, 20, 20], 2) + 1e4;
    let exact = Completion::new()
        .penalty(Penalty::Trace)
        .lambda(0.0)
        .center(Center::None);
    let filled = exact.fit(random.thin(&truth, 0.5).view()).unwrap();
    let error = rmse(&filled.array().to_owned(), &truth);
    assert!(
        filled.report().status != Status::Converged || error < 0.05,
        "{error}"
    );
}

#[test]
fn a_converged_fit_has_closed_its_duality_gap() {
    let mut study = Random::new(2).study(&Array2::ones((10, 3)), 60, 0.3);
    study
        .x
        .slice_mut(s![.., 0])
        .mapv_inplace(|value| 2000.0 + value);
    for (device, lambda) in devices()
        .iter()
        .flat_map(|device| [(device, 0.1), (device, 0.01)])
    {
        let raw = MultiTask::new()
            .regularizer(Regularizer::L21)
            .raw(true)
            .lambda(lambda);
        let model = raw.device(device).fit(&study.table()).unwrap();
        let report = model.report();
        let is_closed = report.duality_gap.unwrap() <= 0.1 * report.objective;
        assert!(
            is_closed || (report.status != Status::Converged && report.transfers.is_some()),
            "{report:?}"
        );
    }
}

#[test]
fn a_ladder_goes_on_past_an_edge_that_wins() {
    let mut random = Random::new(3);
    let truth = random
        .low_rank(&[6, 2, 8], 2)
        .into_shape_with_order((12, 8))
        .unwrap();
    let study = random.study(&truth, 12, 0.02);
    let table = Tasks::new(study.x.view()).task("row", study.labels(|task| task / 2));
    let table = table
        .task("column", study.labels(|task| task % 2))
        .target("y", study.y.view());
    let error = |model| {
        MultiTask::new()
            .regularizer(model)
            .fit(&table)
            .unwrap()
            .report()
            .expected_error
            .unwrap()
    };
    let (envelope, multilinear) = (
        error(Regularizer::Envelope),
        error(Regularizer::Multilinear),
    );
    assert!(
        envelope <= 1.05 * multilinear,
        "{envelope} against {multilinear}"
    );
}
