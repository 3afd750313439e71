//! The backward pass, against finite differences.

use ndarray::{Array1, Array2};
use rand_distr::{Distribution, StandardNormal};

use super::inputs::Inputs;
use super::responses::{Link, Responses};
use crate::backend::cpu::Cpu;
use crate::backend::{Backend, Batch, Dropout};
use crate::data::{Loss, Tasks, generator};
use crate::model::multitask::{IndexedTable, MultiTaskParams};
use crate::model::network::{Encoded, Layers};

const ROWS: usize = 40;

/// A curve, a count that is mostly 0, a flag and a category; and two targets, one with blanks.
fn table(loss: Loss, normal: &mut impl FnMut() -> f64) -> Tasks {
    let x = Array2::from_shape_fn((ROWS, 3), |(row, column)| {
        [
            normal(),
            (row % 5).saturating_sub(2) as f64,
            f64::from(row % 7 == 0),
        ][column]
    });
    let classes = if loss == Loss::Logistic {
        [2, 2]
    } else {
        [4, 3]
    };
    let y = Array1::from_shape_fn(ROWS, |row| (row % classes[0]) as f64);
    let z = Array1::from_shape_fn(ROWS, |row| {
        if row % 9 == 0 {
            f64::NAN
        } else {
            (row / 2 % classes[1]) as f64
        }
    });
    Tasks::new(x.view())
        .category("kind", (0..ROWS).map(|row| ["a", "b", "c"][row % 3]))
        .target("y", y.view())
        .target("z", z.view())
        .weights(Array1::from_shape_fn(ROWS, |row| 1.0 + (row % 4) as f64).view())
}

#[test]
fn gradients_match_finite_differences() {
    let mut random = generator(0, 0);
    let mut normal = || Distribution::<f64>::sample(&StandardNormal, &mut random);
    for loss in [
        Loss::Squared,
        Loss::Logistic,
        Loss::Poisson,
        Loss::Multinomial,
    ] {
        let (table, rows, cpu) = (
            table(loss, &mut normal),
            Vec::from_iter(0..ROWS),
            Cpu::<f64>::new(),
        );
        let indexed = IndexedTable::of(
            &table,
            &MultiTaskParams {
                loss,
                ..Default::default()
            },
            false,
        )
        .unwrap();
        let (inputs, link) = (
            Inputs::fit(&table, &rows).unwrap(),
            Link::fit(&indexed, &rows, loss),
        );
        let responses = Responses::new(&link, &table, &indexed.targets);
        let encoded = Encoded::new(
            &cpu,
            &inputs.layout(),
            inputs.encode(&table, &rows, true).unwrap(),
        );
        let (examples, outputs) = (responses.examples(&cpu, encoded), link.centres.len());
        let order = examples
            .encoded
            .order(&cpu, &[&rows[..25], &rows[12..]], 28);
        let batch = Batch {
            order: &order,
            stride: 28,
            first: 0,
            members: 2,
            len: 28,
        };
        let mut layers = Layers::new(&cpu, inputs.count(), [2, 28, 7, outputs]);
        let weights = Vec::from_iter(
            (0..layers.weights.iter().map(|layer| layer.len()).sum())
                .map(|_: usize| 0.3 * normal()),
        );
        let offsets = Vec::from_iter((0..(ROWS + 1) * 2 * outputs).map(|_| 0.3 * normal()));
        let (scoring, dropouts) = (
            examples.scoring(&batch, &offsets),
            [1, 2, 3].map(|key| Dropout { share: 0.2, key }),
        );
        let forward = |layers: &mut Layers<Cpu<f64>>, weights: &Vec<f64>| {
            layers.load(&cpu, &examples.encoded, weights);
            layers.forward(&cpu, (&examples.encoded, &batch), weights, dropouts);
        };

        let (mut gradient, mut records) = (weights.clone(), [offsets.clone(), offsets.clone()]);
        forward(&mut layers, &weights);
        cpu.score(&scoring, &mut layers.scores, Some(&mut records));
        layers.backward(
            &cpu,
            (&examples.encoded, &batch),
            &weights,
            dropouts,
            &mut gradient,
        );
        let largest = gradient
            .iter()
            .fold(0.0, |largest: f64, slope| largest.max(slope.abs()));
        assert!(largest > 1.0);
        for (at, slope) in gradient.iter().enumerate() {
            let [above, below] = [1e-6, -1e-6].map(|step| {
                let mut moved = weights.clone();
                moved[at] += step;
                forward(&mut layers, &moved);
                cpu.score(&scoring, &mut layers.scores, None);
                layers.scores.iter().sum::<f64>() / 2.0
            });
            let difference = (above - below) / 2e-6;
            assert!(
                (slope - difference).abs() < 1e-6 * slope.abs().max(1.0),
                "{loss}, weight {at}: {slope} against {difference}"
            );
        }
    }
}
