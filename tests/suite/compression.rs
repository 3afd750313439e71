//! Compression meets its bound on the decoded data, and notices damage.

use modefold::ndarray::ArrayD;
use modefold::{Compression, Element, decompress};

use crate::support::*;

#[test]
fn the_bound_holds_for_any_order() {
    let mut random = Random::new(1);
    for device in devices() {
        for (shape, bound) in [
            (&[50][..], 0.1),
            (&[20, 30], 0.01),
            (&[9, 1, 40], 0.3),
            (&[6, 7, 8, 5, 4], 1e-3),
        ] {
            let array = 1e6 * (random.low_rank(shape, 2) + 0.01 * random.normal(shape));
            let packed = Compression::relative_error(bound)
                .device(&device)
                .compress(array.view())
                .unwrap();
            let error = rmse(&decompress(packed.bytes()).unwrap().into_array(), &array)
                / array.pow2().mean().unwrap().sqrt();
            assert!(error <= bound, "{device:?} {shape:?}: {error}");
            assert_close(packed.report().error, error, 1e-9, shape);
        }
    }
}

#[test]
fn constants_and_bad_input() {
    for constant in [0.0, -3.0] {
        let array = ArrayD::from_elem(vec![4, 5], constant);
        let packed = Compression::psnr(60.0)
            .element(Element::I8)
            .compress(array.view())
            .unwrap();
        assert_eq!(decompress(packed.bytes()).unwrap().array(), array);
    }
    assert_fails(
        Compression::psnr(30.0)
            .element(Element::U8)
            .compress(ArrayD::from_elem(vec![2, 2], f32::NAN).view()),
        &["NaN", "uint8"],
    );
    assert_fails(
        Compression::relative_error(2.0).compress(ArrayD::from_elem(vec![2, 2], 1.0f32).view()),
        &["error"],
    );
}

#[test]
fn the_command_restores_the_type_and_refuses_damage() {
    let (folder, array) = (
        Folder::new(),
        Random::new(2)
            .low_rank(&[10, 11, 12], 2)
            .mapv(|value| (3000.0 * value) as i16),
    );
    folder.npy("in.npy", "<i2", npyz::Order::C, &array);
    folder.run("compress in.npy -o packed --psnr 60");
    folder.run("decompress packed -o out.npy");
    assert!(
        rmse(
            &read_npy::<i16>(folder.path("out.npy")).mapv(f64::from),
            &array.mapv(f64::from)
        ) <= 65.535
    );

    let bytes = std::fs::read(folder.path("packed")).unwrap();
    for at in 0..bytes.len() {
        let mut changed = bytes.clone();
        changed[at] ^= 0x10;
        assert!(
            decompress(&changed).is_err() && decompress(&bytes[..at]).is_err(),
            "byte {at}"
        );
    }
    folder.write("cut", &bytes[..bytes.len() - 9]);
    folder.fails("decompress cut -o cut.npy", 1, &["damaged"]);
    assert!(!folder.path("cut.npy").exists());
}

fn restored(compression: Compression, array: &ArrayD<f64>) -> (ArrayD<f64>, Vec<u8>) {
    let bytes = compression.compress(array.view()).unwrap().bytes().to_vec();
    (decompress(&bytes).unwrap().into_array(), bytes)
}

fn version(bytes: &[u8]) -> u8 {
    bytes[8]
}

/// A smooth field from 7 to 17, and the same with `fill` over an island.
fn sea(fill: f64) -> (ArrayD<f64>, ArrayD<f64>) {
    let field = ArrayD::from_shape_fn(vec![10, 24, 30], |at| {
        let [time, row, column] = [0, 1, 2].map(|mode| at[mode] as f64);
        12.0 + 5.0 * (column / 7.0 + time / 5.0).sin() * (row / 9.0).cos()
    });
    let with_land = ArrayD::from_shape_fn(field.shape(), |at| {
        match (at[1] as f64 - 9.0).hypot(at[2] as f64 - 14.0) < 6.0 {
            true => fill,
            false => field[at],
        }
    });
    (field, with_land)
}

#[test]
fn what_is_missing_comes_back_in_place_and_costs_little() {
    let netcdf = f64::from(9.96921e36f32);
    for device in devices() {
        for fill in [f64::NAN, f64::NEG_INFINITY, -9999.0, netcdf] {
            let (field, with_land) = sea(fill);
            let compression = Compression::relative_error(1e-3)
                .missing(-9999.0)
                .device(&device);
            let (_, whole) = restored(compression.clone(), &field);
            let packed = compression.compress(with_land.view()).unwrap();
            let back = decompress(packed.bytes()).unwrap().into_array();
            let (mut error, mut norm) = (0.0, 0.0);
            for (given, back) in with_land.iter().zip(&back) {
                if (7.0..=17.0).contains(given) {
                    (error, norm) = (error + (back - given).powi(2), norm + given * given);
                } else {
                    assert_eq!(back.to_bits(), fill.to_bits());
                }
            }
            assert!((error / norm).sqrt() <= 1e-3);
            // Both overshoot their range, which takes version 3.
            assert_eq!((version(&whole), version(packed.bytes())), (3, 3));
            assert!(
                packed.bytes().len() < 2 * whole.len(),
                "{fill}: {} and {}",
                packed.bytes().len(),
                whole.len()
            );
            let warned = packed
                .report()
                .warnings
                .iter()
                .any(|warning| warning.contains("9.96921e36"));
            assert_eq!(warned, fill == netcdf);
        }
    }
    let nothing = ArrayD::from_elem(vec![3, 4], f64::NAN);
    assert!(
        restored(Compression::psnr(40.0), &nothing)
            .0
            .iter()
            .all(|value| value.is_nan())
    );
}

#[test]
fn a_constant_is_exact() {
    let array = ArrayD::from_elem(vec![12, 12, 12], 273.15);
    let (back, bytes) = restored(Compression::psnr(60.0), &array);
    assert_eq!((back, version(&bytes)), (array, 1));
}

#[test]
fn extreme_magnitudes_give_the_usual_result_or_a_refusal() {
    let (field, _) = sea(0.0);
    let report = |scale: f64| {
        let packed = Compression::relative_error(1e-3).compress((scale * &field).view());
        packed.unwrap().report().clone()
    };
    let usual = report(1.0);
    for scale in [1e-200, 1e200] {
        let scaled = report(scale);
        assert_eq!(scaled.ranks, usual.ranks);
        assert_close(scaled.error, usual.error, 1e-4, scale);
    }
    let huge = field.mapv(|value| (u64::MAX - value as u64) as f64);
    let as_integers = |bounded: Compression| bounded.element(Element::U64).compress(huge.view());
    assert_fails(as_integers(Compression::psnr(60.0)), &["2^53"]);
    assert_fails(as_integers(Compression::max_error(1.0)), &["2^53"]);
    assert!(
        as_integers(Compression::relative_error(0.01))
            .unwrap()
            .report()
            .error
            > 0.0
    );
}

#[test]
fn the_command_bounds_every_entry_but_those_named_missing() {
    let (folder, given) = (Folder::new(), sea(-99.9).1.mapv(|value| value as f32));
    folder.npy("in.npy", "<f4", npyz::Order::Fortran, &given);
    let report = folder.run("compress in.npy -o packed --max-error 0.01 --na=-99.9");
    folder.run("decompress packed -o out.npy");
    let back = read_npy::<f32>(folder.path("out.npy"));
    let worst = (&back - &given).fold(0.0, |worst, error| error.abs().max(worst));
    assert!(worst <= 0.01 && number(&report["ratio"]) > 20.0, "{report}");
    assert_close(number(&report["max_error"]), worst.into(), 1e-6, "reported");
    assert_eq!(
        back.mapv(|value| value == -99.9),
        given.mapv(|value| value < 0.0)
    );
    folder.fails(
        "compress in.npy -o packed --max-error=-1",
        2,
        &["max-error"],
    );
}
