//! Each bound against its formula, worked out for 100 tasks of 50 rows, L = 1.5 and delta = 0.05.

use modefold::bounds::Study;

use crate::support::*;

#[test]
fn each_bound_has_its_value() {
    let study = Study::new(100, 50, 1.5, 0.05).unwrap();
    // 6 (sqrt(0.3 / 50) + sqrt(2 (ln 5000 + 1) / 5000)) + sqrt(8 ln 60 / 5000)
    assert_close(
        study.trace_norm(2.0, 0.3).unwrap(),
        0.9158953301,
        1e-9,
        "trace norm",
    );
    // 3 sqrt(2.4 ln 20 / 50) + 3 sqrt(1.8 * 22 / 5000) + sqrt(8 ln 80 / 5000)
    assert_close(
        study.dictionary(10, 2.0, 0.9, 0.3).unwrap(),
        1.4883262340,
        1e-9,
        "dictionary",
    );
    // 12 sqrt(0.3 (2 + ln 10) / 50) + 30 sqrt(1.8 pi / 100) + sqrt(8 ln 80 / 100)
    assert_close(
        study.dictionary_transfer(10, 2.0, 0.9, 0.3).unwrap(),
        9.6541367192,
        1e-9,
        "transfer",
    );
    // 2 / sqrt(5000) * sqrt(1 + 4 ln 200 / 100)
    assert_close(
        study.l21_lambda(200, 0.5).unwrap(),
        0.0311375361,
        1e-9,
        "l21",
    );
    assert_fails(Study::new(100, 50, 1.5, 1.0), &["delta"]);
}
