//! The network that restores a table's entries, and expected errors in deep gaps.

use modefold::ndarray::{Array1, Array2, Array3};
use modefold::table::{Column, Wide};
use modefold::{Completion, Device, FilledTable, Penalty};

use crate::support::*;

/// Two numbers, their product, and the ring that they lie in. Each column has other gaps.
struct Curved {
    numbers: Array2<f64>,
    rings: Vec<&'static str>,
}

impl Curved {
    fn new(rows: usize) -> Self {
        let mut numbers = Random::new(0).normal((rows, 3));
        let ring = |row: usize| {
            ["in", "on", "out"]
                [(1.1 * f64::hypot(numbers[[row, 0]], numbers[[row, 1]])).min(2.0) as usize]
        };
        let rings = (0..rows).map(ring).collect();
        for mut row in numbers.rows_mut() {
            row[2] = row[0] * row[1] + 0.05 * row[2];
        }
        Self { numbers, rings }
    }

    fn table(&self) -> Wide<'static> {
        let product = self.numbers.column(2).into_iter().enumerate();
        let rings = self.rings.iter().enumerate();
        Wide::new()
            .numbers("a", self.numbers.column(0).to_vec())
            .numbers("b", self.numbers.column(1).to_vec())
            .numbers(
                "product",
                product.map(|(row, &value)| if row % 5 == 0 { f64::NAN } else { value }),
            )
            .text(Column::new(
                "ring",
                rings.map(|(row, &ring)| if row % 5 == 1 { "" } else { ring }),
            ))
    }

    /// The RMSE of the products, and the share of the rings that are wrong.
    fn errors(&self, filled: &FilledTable) -> [f64; 2] {
        let (count, errors) = (
            self.rings.len() as f64 / 5.0,
            &filled.values() - &self.numbers,
        );
        let wrong = filled
            .labels()
            .iter()
            .filter(|label| label.text != self.rings[label.row]);
        [
            (errors.pow2().sum() / count).sqrt(),
            wrong.count() as f64 / count,
        ]
    }
}

fn on_cpu() -> Completion {
    Completion::new().device(&Device::cpu())
}

#[test]
fn auto_takes_the_network_for_curved_rows_and_replays() {
    let curved = Curved::new(1500);
    let filled = on_cpu().fit_table(&curved.table()).unwrap();
    let (params, [error, wrong]) = (&filled.report().params, curved.errors(&filled));
    assert_eq!(params.penalty, Penalty::Network);
    assert!(error < 0.25 && wrong < 0.08, "{error} {wrong}");
    let again = on_cpu()
        .params(params.clone())
        .fit_table(&curved.table())
        .unwrap();
    assert!(
        again.report().validation.is_empty() && distance(again.values(), filled.values()) < 1e-4
    );
}

#[test]
fn a_series_is_filled_from_a_curve_of_another_column() {
    let mut random = Random::new(1);
    let (driver, hours) = (
        random.normal(3000),
        (0..3000).map(|hour| 3600.0 * f64::from(hour)),
    );
    let response = driver.pow2() + 0.1 * random.normal(3000);
    let holed = Array1::from_shape_fn(3000, |hour| {
        if hour % 500 < 80 {
            f64::NAN
        } else {
            response[hour]
        }
    });
    let table = Wide::new()
        .moments("time", hours)
        .numbers("driver", driver)
        .numbers("response", holed);
    let filled = on_cpu()
        .penalty(Penalty::Network)
        .fit_table(&table)
        .unwrap();
    let error = rmse(&filled.values().column(1).to_owned(), &response) / 0.16_f64.sqrt();
    assert!(
        filled.report().params.time_mode == Some(0) && error < 0.4,
        "{error}"
    );
}

#[test]
fn the_backends_agree_and_threads_change_nothing() {
    let (curved, small) = (
        Curved::new(200),
        Completion::new()
            .penalty(Penalty::Network)
            .width(16)
            .members(2)
            .lambda(0.1)
            .max_iter(2),
    );
    let fit = |device: &Device| {
        small
            .clone()
            .device(device)
            .fit_table(&curved.table())
            .unwrap()
    };
    let on_threads = |threads: usize| {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap();
        pool.install(|| fit(&Device::cpu()))
    };
    let [one, two] = [1, 2].map(on_threads);
    assert_eq!((one.values(), one.labels()), (two.values(), two.labels()));
    let Some(gpu) = gpu() else { return };
    let there = fit(&gpu);
    assert!(distance(there.values(), one.values()) < 1e-3);
    assert_close(
        there.report().objective,
        one.report().objective,
        1e-3,
        "the held-out deviance",
    );
    let longer = small
        .max_iter(4)
        .device(&gpu)
        .fit_table(&curved.table())
        .unwrap();
    let [short, long] = [&there, &longer].map(|filled| filled.report().transfers.unwrap().reads);
    assert_eq!(long - short, 2);
}

#[test]
fn an_imputer_with_a_network_survives_its_file() {
    let curved = Curved::new(800);
    let imputer = on_cpu()
        .penalty(Penalty::Network)
        .fit_table_imputer(&curved.table())
        .unwrap();
    let (again, rows) = (
        modefold::Imputer::from_bytes(&imputer.to_bytes()).unwrap(),
        imputer.numbered(&curved.table()).unwrap(),
    );
    let filled = again.fill(&Device::cpu(), rows.view()).unwrap();
    assert_eq!(filled, imputer.fill(&Device::cpu(), rows.view()).unwrap());
    assert!(
        rmse(
            &filled.column(2).to_owned(),
            &curved.numbers.column(2).to_owned()
        ) < 0.15
    );
    assert!(
        again
            .draws(&Device::cpu(), rows.view(), 2, 0)
            .unwrap()
            .iter()
            .all(|value| value.is_finite())
    );
}

#[test]
fn the_expected_error_holds_under_clouds_that_touch() {
    let mut random = Random::new(2);
    let mut field = |pace: f64, size: f64| {
        let waves = random.normal((60, 4));
        Array3::from_shape_fn((24, 40, 40), |(day, north, east)| {
            let wave = |wave: modefold::ndarray::ArrayView1<f64>| {
                (pace * wave[0] * day as f64
                    + (wave[1] * north as f64 + wave[2] * east as f64) / size
                    + 9.0 * wave[3])
                    .sin()
            };
            waves.rows().into_iter().map(wave).sum::<f64>() / 30_f64.sqrt()
        })
    };
    let mut ratio = || {
        let (truth, cloud) = (field(1.5, 4.0) + 0.1 * field(9.0, 0.2), field(1.0, 5.0));
        let seen = &truth + cloud.mapv(|cloud| if cloud < -0.3 { f64::NAN } else { 0.0 });
        let filled = on_cpu().penalty(Penalty::Smooth).fit(seen.view()).unwrap();
        let gaps = seen.iter().filter(|value| value.is_nan()).count() as f64;
        filled.report().expected_error.unwrap()
            / ((&filled.array() - &truth).pow2().sum() / gaps).sqrt()
    };
    // A cube so small has few deep gaps, so one draw says little.
    let ratios = Array1::from_shape_simple_fn(4, &mut ratio);
    assert!((0.8..1.25).contains(&ratios.mean().unwrap()), "{ratios}");
}
