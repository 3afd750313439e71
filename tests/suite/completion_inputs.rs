//! Inputs that break other completion tools, through the command.

use modefold::ndarray::{Array3, ArrayD};
use npyz::Order::{C, Fortran};

use crate::support::*;

const EXACT: &str = "--penalty trace --lambda 0 --center none --tol 1e-5 --max-iter 1500";

fn outer(first: [f64; 3], middle: usize) -> ArrayD<f64> {
    Array3::from_shape_fn((3, middle, 3), |(i, j, k)| {
        first[i] * ((j + 1) * (k + 1)) as f64
    })
    .into_dyn()
}

fn with(mut tensor: ArrayD<f64>, cell: [usize; 3], value: f64) -> ArrayD<f64> {
    tensor[cell] = value;
    tensor
}

fn rank_one() -> ArrayD<f64> {
    with(outer([1.0, 2.0, 3.0], 3), [0, 1, 2], f64::NAN)
}

fn on_each_device(check: impl Fn(&Folder, &str)) {
    for device in ["cpu"].into_iter().chain(gpu().map(|_| "gpu-only")) {
        check(&Folder::new(), &format!("-o out.npy --device {device}"));
    }
}

fn complete(
    folder: &Folder,
    tensor: &ArrayD<f64>,
    flags: &str,
) -> (ArrayD<f64>, serde_json::Value) {
    folder.npy("in.npy", "<f8", C, tensor);
    let report = folder.run(&format!("complete in.npy {flags}"));
    (read_npy(folder.path("out.npy")), report)
}

#[test]
fn small_tensors_with_known_answers() {
    on_each_device(|folder, flags| {
        let cases = [
            (outer([1.0, 2.0, 3.0], 3), [0, 1, 2], 6.0),
            (outer([1.0, 2.0, 3.0], 3), [2, 2, 2], 23.98),
            (outer([0.0, 1.0, 2.0], 3), [1, 0, 2], 3.0),
            (outer([1.0, 2.0, 3.0], 1), [0, 0, 1], 2.0),
        ];
        for (tensor, cell, expected) in cases {
            assert_close(
                complete(
                    folder,
                    &with(tensor, cell, f64::NAN),
                    &format!("{flags} {EXACT}"),
                )
                .0[cell],
                expected,
                0.01,
                (flags, cell),
            );
        }
        for scale in [1.0, 1e-20, 1e-3, 1e6, 1e20] {
            let (filled, report) =
                complete(folder, &(rank_one() * scale), &format!("{flags} {EXACT}"));
            assert_close(filled[[0, 1, 2]] / scale, 6.0, 0.01, (flags, scale));
            assert_close(
                number(&report["objective"]) / scale,
                52.3832,
                0.01,
                (flags, scale),
            );
        }
    });
}

#[test]
fn values_under_a_mask_change_no_bit() {
    on_each_device(|folder, flags| {
        let (expected, seen) = (
            complete(folder, &rank_one(), &format!("{flags} {EXACT}")).0,
            rank_one().mapv(|value| !value.is_nan()),
        );
        folder.npy("bool.npy", "|b1", C, &seen);
        folder.npy("ones.npy", "<f8", C, &seen.mapv(f64::from));
        folder.npy(
            "bytes.npy",
            "|u1",
            C,
            &seen.mapv(|seen| 255 * u8::from(seen)),
        );
        for (hidden, mask) in [
            (f64::NAN, "bool"),
            (0.0, "ones"),
            (-999.0, "bytes"),
            (-999.0, "bool"),
        ] {
            let tensor = with(rank_one(), [0, 1, 2], hidden);
            assert_eq!(
                complete(
                    folder,
                    &tensor,
                    &format!("{flags} {EXACT} --mask {mask}.npy")
                )
                .0,
                expected
            );
        }
    });
}

#[test]
fn other_ways_to_store_the_same_tensor() {
    on_each_device(|folder, flags| {
        let rows: String = rank_one()
            .indexed_iter()
            .filter(|cell| !cell.1.is_nan())
            .map(|(at, value)| format!("{},{},{},{value}\n", at[0], at[1], at[2]))
            .collect();
        folder.write("rows.csv", format!("i,j,k,y\n{rows}"));
        folder.npy(
            "integers.npy",
            "<i4",
            C,
            &rank_one().mapv(|value| value as i32),
        );
        folder.npy(
            "mask.npy",
            "|b1",
            C,
            &rank_one().mapv(|value| !value.is_nan()),
        );
        folder.npy(
            "fortran.npy",
            "<f4",
            Fortran,
            &rank_one().mapv(|value| value as f32),
        );
        folder.npy("big.npy", ">f4", C, &rank_one().mapv(|value| value as f32));
        for input in [
            "rows.csv --index i,j,k --value y",
            "integers.npy --mask mask.npy",
            "fortran.npy",
            "big.npy",
        ] {
            folder.run(&format!("complete {input} {flags} {EXACT}"));
            assert_close(
                read_npy::<f32>(folder.path("out.npy"))[[0, 1, 2]].into(),
                6.0,
                0.01,
                (flags, input),
            );
        }
    });
}

#[test]
fn a_matrix_a_long_mode_and_six_modes() {
    on_each_device(|folder, flags| {
        for shape in [&[30, 40][..], &[100_000, 3, 4], &[4, 3, 4, 3, 4, 3]] {
            let mut random = Random::new(1);
            let truth = random.low_rank(shape, 1);
            let seen = random.thin(&truth, 0.8);
            let (filled, report) = complete(
                folder,
                &seen,
                &format!("{flags} --penalty trace --lambda 0 --center none --tol 3e-3"),
            );
            assert_eq!(report["status"], "converged");
            let of_zeros = rmse(
                &seen.mapv(|value| if value.is_nan() { 0.0 } else { value }),
                &truth,
            );
            assert!(
                rmse(&filled, &truth) < 0.4 * of_zeros,
                "{flags} {shape:?}: {} of {of_zeros}",
                rmse(&filled, &truth)
            );
        }
    });
}

#[test]
fn degenerate_data() {
    on_each_device(|folder, flags| {
        for constant in [0.0, 7.5] {
            let filled = complete(
                folder,
                &rank_one().mapv(|value| value * 0.0 + constant),
                flags,
            )
            .0;
            assert_close(
                distance(&filled, &[constant; 27]),
                0.0,
                1e-6,
                (flags, constant),
            );
        }
        let whole = outer([1.0, 2.0, 3.0], 3);
        assert_eq!(complete(folder, &whole, flags).0, whole);
        let mut hollow = whole;
        hollow
            .index_axis_mut(modefold::ndarray::Axis(1), 2)
            .fill(f64::NAN);
        let (filled, report) = complete(folder, &hollow, &format!("{flags} {EXACT}"));
        assert!(filled.iter().all(|value| value.is_finite()));
        assert!(
            report["warnings"]
                .to_string()
                .contains("mode 1 has no observation at index 2"),
            "{report}"
        );
    });
}

#[test]
fn bad_data_is_named() {
    on_each_device(|folder, flags| {
        folder.npy("empty.npy", "<f8", C, &(rank_one() * f64::NAN));
        folder.npy(
            "infinite.npy",
            "<f8",
            C,
            &with(rank_one(), [2, 0, 1], f64::INFINITY),
        );
        folder.npy("mask.npy", "|b1", C, &ArrayD::from_elem(vec![2, 3], true));
        folder.fails(
            &format!("complete empty.npy {flags}"),
            1,
            &["nothing is observed"],
        );
        folder.fails(
            &format!("complete infinite.npy {flags}"),
            1,
            &["[2, 0, 1]", "inf"],
        );
        folder.fails(
            &format!("complete infinite.npy --mask mask.npy {flags}"),
            1,
            &["mask", "[2, 3]", "[3, 3, 3]"],
        );

        let rows: String = (0..30_000)
            .map(|at| format!("{at},{at},{at},1\n"))
            .collect();
        folder.write("wide.csv", format!("i,j,k,y\n{rows}"));
        folder.fails(
            &format!("complete wide.csv --index i,j,k --value y --penalty trace {flags}"),
            1,
            &["30000 x 30000 x 30000", "GB"],
        );
        let header = format!(
            "{:<117}\n",
            "{'descr': '<f8', 'fortran_order': False, 'shape': (100000, 100000, 100), }"
        );
        folder.write(
            "huge.npy",
            [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes()].concat(),
        );
        folder.fails(&format!("complete huge.npy {flags}"), 1, &["100000"]);
        assert!(!folder.path("out.npy").exists());
    });
}

#[test]
fn labels_are_in_natural_order() {
    let folder = Folder::new();
    folder.write(
        "in.csv",
        "dose,time,y\nD10,10:00,4\nD2,10:00,2\nD10,9:00,3\n",
    );
    folder.run(&format!(
        "complete in.csv --index dose,time --value y -o out.csv {EXACT}"
    ));
    let cells: Vec<String> = folder
        .text("out.csv")
        .lines()
        .map(|line| line.split(',').take(2).collect::<Vec<_>>().join(" "))
        .collect();
    assert_eq!(
        cells,
        ["dose time", "D2 9:00", "D2 10:00", "D10 9:00", "D10 10:00"]
    );
}
