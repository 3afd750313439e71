//! Kinds of column, codes for a missing value, and the fills that each column can have.

use modefold::ndarray::{Array1, Array2, s};
use modefold::table::{Column, Wide};
use modefold::{Completion, Device, Imputer, MultiTask, Regularizer};

use crate::sheets::*;
use crate::support::*;

fn hourly(rows: usize) -> Sheet {
    Sheet::default().with("time", (0..rows).map(|row| stamp(row * 3600, "%F %R")))
}

fn wave(random: &mut Random, rows: usize, noise: f64) -> Array1<f64> {
    Array1::from_shape_fn(rows, |row| 8.0 + 4.0 * (row as f64 / 4.0).sin())
        + noise * random.normal(rows)
}

#[test]
fn a_code_is_filled_like_a_blank_unless_the_column_is_real() {
    let mut random = Random::new(0);
    let (air, coded) = (wave(&mut random, 200, 0.2), scattered(&mut random, 200, 10));
    let sheet = hourly(200)
        .real("air", &air)
        .put("air", "-9999", &coded)
        .hide("air", |row| row == 20);
    let (out, report) = sheet.completed("");
    assert_warns(&report, "-9999");
    assert_close(distance(&out.numbers("air"), &air), 0.0, 2.0, "air");
    let out = sheet.completed("--kind air=real --penalty smooth").0;
    assert!((0..200).all(|row| row == 20 || coded(row) == (out.cells("air")[row] == "-9999")));

    let truth = random.low_rank(&[12, 10, 8], 1);
    let mut given = truth.clone();
    given[[3, 4, 5]] = 9.96921e36;
    let done = Completion::new().fit(given.view()).unwrap();
    assert_eq!(done.coded_cells(), [3 * 80 + 4 * 8 + 5]);
    assert_close(distance(done.array(), &truth), 0.0, 0.1, "array");
}

#[test]
fn a_wild_value_or_a_stray_word_comes_back_and_spoils_nothing() {
    let mut random = Random::new(1);
    let [a, b] = [(); 2].map(|()| wave(&mut random, 600, 0.3));
    let hidden = scattered(&mut random, 600, 6);
    let sheet = hourly(600).real("a", &a).real("b", &b).hide("a", &hidden);
    let (folder, is_scored) = (Folder::new(), |row: usize| hidden(row) && row != 300);
    let clean = error_in(&sheet.completed("").0.numbers("a"), &a, is_scored);
    for (text, warning) in [("6553.5", "wild"), ("1e30", "wild"), ("ERR", "line 302")] {
        folder.write(
            "in.csv",
            sheet.clone().put("a", text, |row| row == 300).csv(),
        );
        assert_warns(
            &folder.run("complete in.csv -o out.csv --interval 0.9"),
            warning,
        );
        let [out, lower, upper] = ["out", "out.lower", "out.upper"]
            .map(|name| Sheet::parse(&folder.text(&format!("{name}.csv"))));
        assert!(
            out.cells("a")[300] == text
                && error_in(&out.numbers("a"), &a, is_scored) < 1.15 * clean
        );
        let (lower, upper, rows) = (
            lower.numbers("a"),
            upper.numbers("a"),
            (0..600).filter(|&row| is_scored(row)),
        );
        let covered = rows
            .clone()
            .filter(|&row| (lower[row]..=upper[row]).contains(&a[row]));
        assert_close(
            covered.count() as f64 / rows.count() as f64,
            0.895,
            0.075,
            text,
        );
    }
}

/// A register, in which all but the patient and the postcode follow from the age.
fn register(random: &mut Random) -> Sheet {
    let age = 50.0 + 12.0 * random.normal(400);
    let mut patients = Vec::from_iter(100_000..102_000);
    patients.sort_by_cached_key(|_| random.below(1 << 30));
    Sheet::default()
        .with("patient", &patients[..400])
        .with(
            "postcode",
            (0..400).map(|_| ["01067", "04109", "20095", "80331"][random.below(4)]),
        )
        .real("age", &age)
        .with("retired", age.iter().map(|&age| u8::from(age > 60.0)))
        .with("visits", age.iter().map(|age| random.count(age / 5.0)))
        .with(
            "grade",
            age.iter()
                .map(|age| (age / 10.0 - 2.0).floor().clamp(1.0, 4.0)),
        )
        .with(
            "stage",
            age.iter()
                .map(|&age| if age < 50.0 { "=young, or so" } else { "old" }),
        )
}

#[test]
fn each_column_gets_values_that_it_can_have() {
    let mut random = Random::new(2);
    let truth = register(&mut random);
    let sheet = (truth.0.iter()).fold(truth.clone(), |sheet, column| {
        sheet.hide(&column.0, scattered(&mut random, 400, 12))
    });
    let (out, report) = sheet.completed("");
    let kinds = Vec::from_iter(truth.0.iter().map(|column| kind_of(&report, &column.0)));
    assert_eq!(
        kinds,
        [
            "identifier",
            "category",
            "real",
            "ordinal",
            "integer",
            "ordinal",
            "category"
        ]
    );
    assert_eq!(out.cells("patient"), sheet.cells("patient"));
    assert_warns(&report, "identifiers cannot be guessed");
    for name in ["postcode", "retired", "grade"] {
        assert!(
            out.cells(name)
                .iter()
                .all(|cell| truth.cells(name).contains(cell)),
            "{name}"
        );
    }
    assert!(
        out.cells("visits")
            .iter()
            .all(|cell| cell.parse::<u32>().is_ok())
    );
    let stages = out.cells("stage").iter().zip(truth.cells("stage"));
    assert!(
        stages
            .filter(|(fill, truth)| fill.trim_start_matches('\'') != *truth)
            .count()
            <= 5
    );
    assert!(!out.cells("stage").iter().any(|cell| cell.starts_with('=')));
    assert!(number(&report["expected_errors"]["wrong"]["postcode"]) > 0.6);

    let out = sheet
        .completed("--kind visits=real --kind stage=identifier --bounds 0,60")
        .0;
    assert!(out.numbers("visits").iter().any(|fill| fill.fract() > 0.0));
    assert!(out.cells("stage").contains(&String::new()));
    assert!(
        (0..400).all(|row| !sheet.cells("age")[row].is_empty() || out.numbers("age")[row] <= 60.0)
    );
}

#[test]
fn a_price_of_999_is_data_and_a_series_of_labels_is_filled() {
    let mut random = Random::new(10);
    let items = Vec::from_iter((0..200).map(|_| random.below(5)));
    let sheet = Sheet::default()
        .with("item", items.iter().map(|item| format!("item {item}")))
        .with(
            "price",
            items
                .iter()
                .map(|&item| [4.5, 9.0, 12.5, 20.0, 999.0][item]),
        );
    assert_eq!(
        sheet
            .clone()
            .hide("price", |row| row == 9)
            .completed("")
            .0
            .cells("price"),
        sheet.cells("price")
    );

    let sheet = hourly(200).with("state", (0..200).map(|row| ["on", "off"][row / 15 % 2]));
    assert_eq!(
        sheet
            .clone()
            .hide("state", |row| row % 15 == 7)
            .completed("")
            .0
            .cells("state"),
        sheet.cells("state")
    );
}

#[test]
fn a_daily_total_starts_again_at_midnight() {
    let mut random = Random::new(11);
    let mut truth = vec![0.0; 240];
    (0..240)
        .filter(|row| row % 24 > 1)
        .for_each(|row| truth[row] = truth[row - 1] + random.count(9.0));
    let out = hourly(240)
        .with("total", &truth)
        .hide("total", |row| [119, 120, 168].contains(&row))
        .completed("")
        .0;
    assert_close(distance(&out.numbers("total"), &truth), 0.0, 9.0, "total");
}

#[test]
fn a_wind_direction_goes_the_short_way_round() {
    let noise = Random::new(3).normal(600);
    let truth = Vec::from_iter((0..600).map(|row| {
        (20.0 * (row as f64 / 6.0).sin() + 4.0 * noise[row])
            .round()
            .rem_euclid(360.0)
            + 0.0
    }));
    let (out, report) = hourly(600)
        .with("wind", &truth)
        .hide("wind", |row| (10..12).contains(&(row % 23)))
        .completed("");
    let off = |(fill, truth): (f64, &f64)| ((fill - truth + 180.0).rem_euclid(360.0) - 180.0).abs();
    assert_eq!(kind_of(&report, "wind"), "angle");
    assert!(
        out.numbers("wind")
            .into_iter()
            .zip(&truth)
            .map(off)
            .all(|off| off < 20.0)
    );
}

#[test]
fn a_meter_never_runs_backwards() {
    let mut random = Random::new(4);
    let used = |total: &mut f64, row: usize| {
        *total += random.count(if (6..9).contains(&(row % 24)) {
            20.0
        } else {
            0.2
        }) / 100.0;
        Some(*total)
    };
    let truth = Vec::from_iter((0..900).scan(1500.0, used));
    let hidden = |row: usize| !(90..880).contains(&row) || (400..430).contains(&row);
    let (out, report) = hourly(900)
        .real("total", &truth)
        .hide("total", hidden)
        .completed("");
    assert!(kind_of(&report, "total") == "cumulative" && out.numbers("total").is_sorted());
    assert_close(distance(&out.numbers("total"), &truth), 0.0, 0.5, "total");
}

#[test]
fn no_fill_leaves_a_scale_whose_ends_the_values_pile_up_on() {
    let mut random = Random::new(5);
    let stars = 3.7
        + 0.7 * random.normal((60, 1))
        + 0.7 * random.normal(50)
        + 0.4 * random.normal((60, 50));
    let cells = Vec::from_iter(stars.indexed_iter().filter(|_| random.below(5) < 2));
    let sheet = Sheet::default()
        .with("user", cells.iter().map(|cell| cell.0.0))
        .with("film", cells.iter().map(|cell| cell.0.1))
        .with(
            "stars",
            cells.iter().map(|cell| cell.1.round().clamp(1.0, 5.0)),
        );
    let filled = sheet
        .completed("--index user,film --value stars")
        .0
        .numbers("stars");
    assert!(filled.iter().all(|stars| (1.0..=5.0).contains(stars)));

    let air = wave(&mut random, 400, 0.2);
    let humidity = (124.0 - 4.0 * &air + random.normal(400)).mapv(|value| value.min(100.0));
    let sheet = hourly(400)
        .real("air", &air)
        .real("humidity", &humidity)
        .hide("humidity", |row| row % 41 > 35);
    assert!(
        sheet
            .completed("")
            .0
            .numbers("humidity")
            .iter()
            .all(|&fill| fill <= 100.0)
    );
}

#[test]
fn a_sensor_that_a_station_never_had_is_filled_only_if_something_predicts_it() {
    let mut random = Random::new(6);
    let (air, own) = (
        walk(&mut random, 1200, 100, 1.0),
        walk(&mut random, 1200, 100, 1.0),
    );
    let weather = walk(&mut random, 100, 100, 1.0);
    let dew = Vec::from_iter((0..1200).map(|row| weather[row % 100] + 0.01 * air[row]));
    let sheet = Sheet::default()
        .with("station", (0..1200).map(|row| format!("S{}", row / 100)))
        .with("day", (0..1200).map(|row| stamp(row % 100 * 86_400, "%F")))
        .real("air", &air)
        .real("dew", &dew)
        .real("own", &own)
        .hide("air", |row| row % 13 == 5)
        .hide("dew", |row| row < 100)
        .hide("own", |row| row >= 1100);
    let (out, report) = sheet.completed("");
    assert!(error_in(&out.numbers("dew"), &dew, |row| row < 100) < 1.0);
    assert!(out.cells("own")[1100..].iter().all(String::is_empty));
    assert_warns(&report, "100 gaps in \\\"own\\\" stay blank");
    assert!(error_in(&out.numbers("air"), &air, |row| row % 13 == 5) < 0.85);
}

#[test]
fn a_series_that_moves_in_rare_steps_does_not_throw_the_others() {
    let mut random = Random::new(7);
    let truth = Array1::from(walk(&mut random, 300, 300, 1.0)) + random.normal(300);
    let hidden = |row: usize| row.is_multiple_of(30) || row % 7 == 3;
    let sheet = hourly(300)
        .with("setting", (0..300).map(|row| row / 30 % 3))
        .real("level", &truth)
        .hide("level", hidden);
    let out = sheet.completed("--penalty autoregressive").0;
    assert_close(distance(&out.numbers("level"), &truth), 0.0, 5.0, "level");
}

#[test]
fn a_code_spoils_neither_a_fit_nor_its_predictions() {
    let mut random = Random::new(8);
    let weights = random.normal((4, 3));
    let clean = random.study(&weights, 50, 0.5);
    let mut coded = clean.clone();
    (coded.x[[3, 1]], coded.y[9]) = (-9999.0, -9999.0);
    let builder = MultiTask::new().regularizer(Regularizer::Ridge);
    let bytes = builder.fit(&coded.table()).unwrap().to_bytes();
    let model = modefold::Model::from_bytes(&bytes).unwrap();
    assert_eq!(model.report().warnings.len(), 2);
    for (study, most) in [(&clean, 0.55), (&coded, 0.6)] {
        assert!(
            model
                .predict(&study.table())
                .unwrap()
                .score()
                .unwrap()
                .rmse
                .unwrap()
                < most
        );
    }
    let model = builder.fit(&coded.table().real("y")).unwrap();
    assert!(
        model
            .predict(&clean.table())
            .unwrap()
            .score()
            .unwrap()
            .rmse
            .unwrap()
            > 5.0
    );

    let folder = Folder::new();
    let sheet = Sheet::default()
        .real("x", clean.x.slice(s![..50, 0]))
        .real("y", &(2.0 * &clean.x.slice(s![..50, 0])));
    folder.write(
        "in.csv",
        sheet
            .put("x", "-9999", |row| row == 1)
            .put("x", "n.d.", |row| row == 2)
            .hide("x", |row| row == 3)
            .csv(),
    );
    let report = folder.run("fit in.csv --target y --missing mean --model ridge -o model");
    assert_warns(&report, "\\\"n.d.\\\" is not a number");
    assert!(number(&report["expected_error"]) < 0.8);
}

fn as_wide(sheet: &Sheet) -> Wide<'static> {
    sheet
        .0
        .iter()
        .fold(Wide::new(), |wide, (name, cells)| match name.as_str() {
            "postcode" | "stage" => wide.text(Column::new(name, cells)),
            _ => wide.numbers(name, sheet.numbers(name)),
        })
}

#[test]
fn an_imputer_fills_labels_and_whole_numbers_and_knows_codes() {
    let mut random = Random::new(9);
    let (old, truth) = (register(&mut random), register(&mut random));
    let bytes = Completion::new()
        .fit_table_imputer(&as_wide(&old))
        .unwrap()
        .to_bytes();
    let imputer = Imputer::from_bytes(&bytes).unwrap();
    let hide = |sheet: Sheet, (at, name)| sheet.hide(name, move |row| row % 4 == at);
    let new = ["patient", "stage", "visits"]
        .into_iter()
        .enumerate()
        .fold(truth.clone(), hide);
    let new = new
        .put("age", "-9999", |row| row == 3)
        .put("postcode", "99999", |row| row == 1);
    let rows = imputer.numbered(&as_wide(&new)).unwrap();
    let fills: Vec<Array2<f64>> = devices()
        .iter()
        .map(|device| imputer.fill(device, rows.view()).unwrap())
        .collect();
    let (filled, labels) = (&fills[0], imputer.labels(6).unwrap());
    assert!(
        fills
            .iter()
            .all(|other| (other[[3, 2]] - filled[[3, 2]]).abs() < 0.01)
    );
    assert!(filled[[0, 0]].is_nan() && filled.column(4).iter().all(|visits| visits.fract() == 0.0));
    assert_close(filled[[3, 2]], truth.numbers("age")[3], 12.0, "age");
    assert!(
        (0..400)
            .filter(|&row| labels[filled[[row, 6]] as usize] != truth.cells("stage")[row])
            .count()
            < 8
    );
    let draws = imputer.draws(&Device::cpu(), rows.view(), 2, 0).unwrap();
    assert!(
        draws
            .slice(s![.., .., 6])
            .iter()
            .all(|label| [0.0, 1.0].contains(label))
    );
}
