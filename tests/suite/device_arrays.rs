//! The operations on arrays that stay on a device, beside those on host arrays.

use modefold::ndarray::{Array2, ArrayD, Ix2, array};
use modefold::ops::{self, Spectral, TuckerSize};
use modefold::{Completion, Device, DeviceArray, Penalty};

use crate::support::*;

fn normal(shape: &[usize]) -> ArrayD<f32> {
    Random::new(shape[0] as u64)
        .normal(shape.to_vec())
        .mapv(|value| value as f32)
}

#[track_caller]
fn assert_agrees(found: modefold::Result<DeviceArray<f32>>, expected: &ArrayD<f32>) {
    let found = found.unwrap().to_array().unwrap();
    assert_eq!(found.shape(), expected.shape());
    assert!(distance(&found, expected) < 2e-4);
}

#[test]
fn every_operation_agrees_with_its_host_form() {
    let (cpu, tensor, matrix) = (Device::cpu(), normal(&[4, 5, 6]), normal(&[6, 3]));
    let flat = matrix.view().into_dimensionality::<Ix2>().unwrap();
    for device in devices() {
        let send = |array: &ArrayD<f32>| DeviceArray::from(&device, array.view()).unwrap();
        let (sent, factor) = (send(&tensor), send(&matrix));
        let product = ops::matmul(&cpu, tensor.view(), flat).unwrap();
        assert_agrees(sent.matmul(&factor), &product);
        assert_agrees(sent.mode_product(&factor.unfold(1).unwrap(), 2), &product);
        assert_agrees(sent.unfold(1).unwrap().fold(1, &[4, 5, 6]), &tensor);
        assert_agrees(
            sent.svd().map(|svd| svd.s),
            &ops::svd(&cpu, tensor.view()).unwrap().s,
        );
        for penalty in [
            Spectral::Trace,
            Spectral::Truncated(2),
            Spectral::Truncated(9),
            Spectral::Envelope(7.0),
        ] {
            assert_agrees(
                sent.prox(penalty, 1.5),
                &ops::prox(&cpu, tensor.view(), penalty, 1.5).unwrap().point,
            );
        }
        let ops::DeviceTucker { core, factors, .. } =
            sent.tucker(TuckerSize::Ranks(vec![4, 5, 6])).unwrap();
        assert_agrees(core.expand(&factors), &tensor);

        let (gram, right) = (
            factor.unfold(1).unwrap().matmul(&factor).unwrap(),
            normal(&[3, 2]),
        );
        assert_agrees(gram.solve(&gram.matmul(&send(&right)).unwrap()), &right);

        let outer = array![[1.0f32, 2.0], [3.0, 6.0]].into_dyn();
        let ops::DeviceCp {
            weights, factors, ..
        } = send(&outer).cp(1, false).unwrap();
        assert_agrees(weights.reshape(&[1, 1]).unwrap().expand(&factors), &outer);
    }
}

#[test]
fn a_prox_holds_at_any_size_of_entry() {
    let tensor = normal(&[2, 5, 7]);
    let expected = ops::prox(&Device::cpu(), tensor.view(), Spectral::Trace, 2.0)
        .unwrap()
        .point;
    for (device, size) in devices()
        .iter()
        .flat_map(|device| [(device, 1e-30), (device, 1e30)])
    {
        let sent = DeviceArray::from(device, (&tensor * size).view()).unwrap();
        let found = sent
            .prox(Spectral::Trace, 2.0 * f64::from(size))
            .unwrap()
            .to_array()
            .unwrap();
        assert!(distance(&(found / size), &expected) < 1e-4);
    }
}

#[test]
fn a_completion_starts_and_ends_on_its_device() {
    let seen = Random::new(1)
        .thin(&Random::new(2).low_rank(&[6, 7, 8], 1), 0.6)
        .mapv(|value| value as f32);
    for device in devices() {
        let builder = Completion::new()
            .penalty(Penalty::Trace)
            .lambda(0.0)
            .robust(true)
            .mu(0.05)
            .max_iter(5);
        let filled = builder
            .fit_on_device(&DeviceArray::from(&device, seen.view()).unwrap())
            .unwrap();
        let expected = builder.device(&device).fit(seen.view()).unwrap();
        assert_eq!(filled.report.device.kind, expected.report().device.kind);
        assert_agrees(
            Ok(filled.outliers.unwrap()),
            &expected.outliers().unwrap().to_owned(),
        );
        assert_agrees(Ok(filled.array), &expected.into_array());
    }
}

#[test]
fn bad_operands_give_errors_or_nan() {
    let square = array![[1.0f32, 2.0], [2.0, 1.0]];
    let on_cpu = DeviceArray::from(&Device::cpu(), square.view()).unwrap();
    for device in devices() {
        let sent = DeviceArray::from(&device, square.view()).unwrap();
        assert_fails(
            DeviceArray::from(&device, Array2::<f32>::zeros((0, 2)).view()),
            &["not empty"],
        );
        assert_fails(
            sent.matmul(&sent.reshape(&[4, 1]).unwrap()),
            &["multiply 2 x 2"],
        );
        assert_fails(sent.reshape(&[3]), &["as many entries"]);
        assert_fails(sent.unfold(2), &["below 2"]);
        assert_fails(sent.expand(&[]), &["one for each mode"]);
        assert!(
            sent.solve(&sent)
                .unwrap()
                .to_array()
                .unwrap()
                .iter()
                .all(|entry| entry.is_nan())
        );
        let gappy =
            DeviceArray::from(&device, array![[1.0f32, f32::NAN], [0.0, 1.0]].view()).unwrap();
        for result in [
            gappy.svd().map(|svd| svd.s),
            gappy.prox(Spectral::Trace, 0.1),
        ] {
            let result = result.and_then(|array| array.to_array());
            assert!(
                result
                    .ok()
                    .is_none_or(|array| array.iter().any(|entry| !entry.is_finite()))
            );
        }
    }
    if let Some(gpu) = gpu() {
        assert_fails(
            DeviceArray::from(&gpu, square.view())
                .unwrap()
                .matmul(&on_cpu),
            &["different devices"],
        );
        assert_fails(
            DeviceArray::from(&gpu, array![1.0f64].view()),
            &["f32 on a GPU"],
        );
    }
}
