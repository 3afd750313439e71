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
        Compression::psnr(30.0).compress(ArrayD::from_elem(vec![2, 2], f32::NAN).view()),
        &["NaN"],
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
