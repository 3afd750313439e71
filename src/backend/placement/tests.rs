//! Tests of placement, with a card that is only a speed. The fits themselves run on the CPU.

use std::sync::{Arc, Mutex};

use ndarray::{Array2, ArrayD};

use super::{Policy, Purpose, Workload};
use crate::backend::prediction::{CardSpeed, Savings, cpu_rate};
use crate::{Completion, Device, Penalty};

const THREADS: usize = 16;

pub(crate) struct SimulatedCard {
    speed: CardSpeed,
    /// The fits that were placed on the card. The first of them opens it.
    taken: Mutex<Vec<Purpose>>,
}

impl SimulatedCard {
    /// A card that is `times` as fast as 16 threads together.
    fn new(times: f64) -> Arc<Self> {
        let speed = CardSpeed {
            multiplications_per_second: times * cpu_rate(THREADS),
            ..CardSpeed::ASSUMED
        };
        Arc::new(Self {
            speed,
            taken: Mutex::default(),
        })
    }

    pub(super) fn decide(&self, purpose: Purpose, workload: &Workload, savings: &Savings) {
        let mut taken = self.taken.lock().unwrap();
        let opening_seconds = if taken.is_empty() {
            self.speed.opening_seconds
        } else {
            0.0
        };
        if savings.repay(
            workload,
            &CardSpeed {
                opening_seconds,
                ..self.speed
            },
            THREADS,
        ) {
            taken.push(purpose);
        }
    }

    fn device(self: &Arc<Self>) -> Device {
        Device(Policy::Simulated(self.clone()))
    }

    fn taken(&self) -> Vec<Purpose> {
        self.taken.lock().unwrap().clone()
    }
}

/// Having no real data is a failure under CI.
fn data(name: &str) -> Option<Vec<u8>> {
    let Some(folder) = std::env::var_os("MODEFOLD_DATA") else {
        assert!(std::env::var_os("CI").is_none(), "MODEFOLD_DATA is not set");
        let notice = b"skipped a test of placement: MODEFOLD_DATA is not set\n";
        std::io::Write::write_all(&mut std::io::stderr(), notice).unwrap();
        return None;
    };
    Some(std::fs::read(std::path::Path::new(&folder).join(name)).unwrap())
}

fn array<T: npyz::Deserialize>(name: &str) -> Option<ArrayD<T>> {
    let bytes = data(name)?;
    let file = npyz::NpyFile::new(&bytes[..]).unwrap();
    let shape: Vec<usize> = file.shape().iter().map(|&size| size as usize).collect();
    Some(ArrayD::from_shape_vec(shape, file.into_vec().unwrap()).unwrap())
}

#[test]
fn a_fast_card_is_taken_for_a_clip() {
    let Some((clip, mask)) = array::<u8>("video/cars.npy").zip(array::<bool>("video/keep10.npy"))
    else {
        return;
    };
    let seen = ndarray::Zip::from(&clip)
        .and(&mask)
        .map_collect(|&value, &kept| if kept { f32::from(value) } else { f32::NAN });
    let card = SimulatedCard::new(30.0);
    let filled = Completion::new()
        .device(&card.device())
        .max_iter(1)
        .fit(seen.view())
        .unwrap();
    assert_eq!(filled.report().params.penalty, Penalty::Patches);
    assert_eq!(card.taken().last(), Some(&Purpose::Result));
    assert!(card.taken().contains(&Purpose::Trial));
}

#[test]
fn a_fast_card_is_taken_for_a_large_cube_and_a_slow_one_is_not() {
    let seen = crate::api::bench::cube(200);
    let exact = Completion::new().penalty(Penalty::Trace).lambda(0.0);
    for (builder, times, is_taken) in [
        (Completion::new(), 30.0, true),
        (exact.clone(), 30.0, true),
        (exact, 1.0, false),
    ] {
        let card = SimulatedCard::new(times);
        builder
            .device(&card.device())
            .max_iter(1)
            .fit(seen.view())
            .unwrap();
        assert_eq!(
            card.taken().last() == Some(&Purpose::Result),
            is_taken,
            "{times}"
        );
    }
}

#[test]
fn a_small_table_opens_no_card() {
    let Some(file) = data("sensors/italy_gaps.csv") else {
        return;
    };
    let rows: Vec<_> = csv::Reader::from_reader(&file[..])
        .into_records()
        .take(720)
        .map(Result::unwrap)
        .collect();
    let value = |(row, column): (usize, usize)| rows[row][column + 1].parse().unwrap_or(f64::NAN);
    let table = Array2::from_shape_fn((rows.len(), rows[0].len() - 1), value);
    let card = SimulatedCard::new(30.0);
    let filled = Completion::new()
        .device(&card.device())
        .fit(table.view())
        .unwrap();
    assert!(filled.report().validation.len() > 10);
    assert_eq!(card.taken(), []);
}

#[test]
fn fits_that_gain_little_alone_open_a_card_together() {
    let card = SimulatedCard::new(30.0);
    // Each saves a little under a tenth of a second.
    let fit = Workload::iterating(10.0, 0.01 * cpu_rate(THREADS), 10.0);
    let repay = |savings: &Savings, fit: &Workload| savings.repay(fit, &card.speed, THREADS);
    let savings = Savings::default();
    assert_eq!(
        [(); 4].map(|()| repay(&savings, &fit)),
        [false, false, false, true]
    );

    let savings = Savings::default();
    savings.foresee(vec![fit; 4]);
    assert!(!repay(&savings, &Workload::iterating(10.0, 1e6, 100.0)));
    assert!(repay(&savings, &fit));
}
