//! The time, the keys and the header that a table is found to have.

use proptest::prelude::*;

use crate::sheets::*;
use crate::support::*;

const HOUR: usize = 3600;
const DAY: usize = 24 * HOUR;

fn air(rows: usize) -> Vec<f64> {
    let drift = walk(&mut Random::new(0), rows, rows, 0.3);
    Vec::from_iter((0..rows).map(|row| 8.0 + 4.0 * (row as f64 * 0.26).sin() + drift[row]))
}

#[test]
fn a_time_in_digits_or_across_columns_makes_a_series() {
    let (truth, hidden) = (air(400), |row: usize| (11..13).contains(&(row % 31)));
    let at = |format: &'static str| (0..400).map(move |row| stamp(24 * DAY + row * HOUR, format));
    let start = Sheet::default;
    for (sheet, layout) in [
        (start().with("start", at("%Y%m%d%H%M")), ";start"),
        (
            start()
                .with("station", [1234; 400])
                .with("when", at("%Y%m%d%H")),
            ";when",
        ),
        (
            start().with("ts", (0..400).map(|row| 1_706_000_000 + row * HOUR)),
            ";ts",
        ),
        (
            start()
                .with("YY", at("%Y"))
                .with("MM", at("%m"))
                .with("DD", at("%d"))
                .with("hh", at("%H")),
            ";YY,MM,DD,hh",
        ),
        (
            start()
                .with("Hour", at("%-H"))
                .with("DoY", at("%-j"))
                .with("Year", at("%Y")),
            ";Year,DoY,Hour",
        ),
        (
            start().with("date", at("%F")).with("hour", at("%-H")),
            ";date,hour",
        ),
    ] {
        let sheet = sheet.real("air", &truth).hide("air", hidden);
        let (out, report) = sheet.completed("");
        let line = error_in(&lines(&sheet.numbers("air"), 400), &truth, hidden);
        assert_eq!(layout_of(&report), layout);
        assert!(
            error_in(&out.numbers("air"), &truth, hidden) < 1.1 * line,
            "{layout}"
        );

        // Absent rows come back as they were spelled, but for zeros before a part of the time.
        let some = sheet.in_order(&Vec::from_iter(
            (0..400).filter(|row| !(47..50).contains(row)),
        ));
        let time = &layout[1..];
        let out = some
            .completed(&format!("--time {time} --every 1h --penalty smooth"))
            .0;
        for name in time.split(',') {
            let bare = |sheet: &Sheet| {
                Vec::from_iter(
                    sheet
                        .cells(name)
                        .iter()
                        .map(|cell| cell.trim_start_matches('0').to_owned()),
                )
            };
            assert_eq!(bare(&out), bare(&sheet), "{name}");
        }
    }
}

/// Sixteen lands over 25 years, by land and then by year, and the true shares.
fn panel(random: &mut Random) -> (Sheet, Vec<f64>) {
    let (lands, noise) = (random.normal((16, 3)), random.normal(400));
    let share = |row: usize| {
        let (land, year) = (lands.row(row / 25), (row % 25) as f64);
        (60.0 + 15.0 * land[0])
            / (1.0 + ((12.0 + 4.0 * land[1] - year) / (3.0 + 0.5 * land[2])).exp())
            + 2.0
            + 0.3 * noise[row]
    };
    let (truth, hidden) = (
        Vec::from_iter((0..400).map(share)),
        scattered(random, 400, 12),
    );
    let sheet = Sheet::default()
        .with("Entity", (0..400).map(|row| format!("Land {}", row / 25)))
        .with("Year", (0..400).map(|row| 1995 + row % 25))
        .real("Share", &truth)
        .hide("Share", |row| hidden(row) && (1..24).contains(&(row % 25)));
    (sheet, truth)
}

#[test]
fn a_panel_by_year_is_a_series_for_each_entity() {
    let (sheet, truth) = panel(&mut Random::new(0));
    let sheet = sheet
        .with("Code", (0..400).map(|row| format!("L{}", row / 25)))
        .hide("Code", |row| row % 25 == 0);
    let ((out, report), given) = (sheet.completed(""), sheet.numbers("Share"));
    let error = |fills: &[f64]| error_in(fills, &truth, |row| given[row].is_nan());
    assert_eq!(
        (&layout_of(&report)[..], &out.cells("Code")[50][..]),
        ("Entity;Year", "L2")
    );
    assert!(error(&out.numbers("Share")) < 1.1 * error(&lines(&given, 25)));
    assert_eq!(layout_of(&sheet.completed("--time none").1), ";");

    let folder = Folder::new();
    folder.write("first.json", report.to_string());
    let (again, replayed) =
        sheet.completed(&format!("--params {}", folder.path("first.json").display()));
    assert!(replayed.get("validation").is_none() && again.0 == out.0);
}

proptest! {
    #![proptest_config(seeded(6))]
    #[test]
    fn a_panel_is_read_alike_in_any_order_and_spelling(
        seed in 0..1000_u64,
        order in 0..4_u8,
        spelling in 0..3_usize,
        numbered in any::<bool>(),
        columns in Just(vec![0_usize, 1, 2]).prop_shuffle(),
    ) {
        let mut random = Random::new(seed);
        let (plain, truth) = panel(&mut random);
        let mut rows = Vec::from_iter(0..400_usize);
        match order {
            0 => rows.reverse(),
            1 => rows.sort_by_key(|row| row % 25),
            2 => rows.sort_by_cached_key(|_| random.below(1 << 30)),
            _ => {}
        }
        let mut other = plain.clone();
        for year in &mut other.0[1].1 {
            *year = [format!("{year}.0"), format!("{year}-01-01"), format!("1 Jan {year}")][spelling].clone();
        }
        for land in other.0[0].1.iter_mut().filter(|_| numbered) {
            *land = land.replace("Land ", "");
        }
        let other = Sheet(columns.iter().map(|&at| other.0[at].clone()).collect()).in_order(&rows);
        let results = [(&plain, (0..400).collect()), (&other, rows)].map(|(sheet, rows): (&Sheet, Vec<usize>)| {
            let ((out, report), given) = (sheet.completed(""), sheet.numbers("Share"));
            let error = error_in(&out.numbers("Share"), rows.iter().map(|&row| &truth[row]), |row| given[row].is_nan());
            let kinds = ["Entity", "Year", "Share"].map(|name| kind_of(&report, name).to_owned());
            ((layout_of(&report), kinds), error)
        });
        prop_assert_eq!(&results[0].0, &results[1].0);
        prop_assert!((results[1].1 / results[0].1 - 1.0).abs() < 0.05, "{:?}", results);
    }
}

#[test]
fn sensors_on_their_own_clocks_are_each_a_series() {
    let (mut random, mut seconds) = (Random::new(0), vec![0; 360]);
    (0..360).for_each(|row| {
        seconds[row] = 200 + random.below(700) + if row % 120 > 0 { seconds[row - 1] } else { 0 }
    });
    let level =
        |row: usize| [21.0, 55.0, 1010.0][row / 120] + 2.0 * (seconds[row] as f64 / 9000.0).sin();
    let (truth, hidden) = (
        0.1 * random.normal(360) + modefold::ndarray::Array1::from_shape_fn(360, level),
        |row| row % 20 == 9,
    );
    let sheet = Sheet::default()
        .with(
            "entity",
            (0..360).map(|row| ["temperature", "humidity", "pressure"][row / 120]),
        )
        .real("state", &truth)
        .put("state", "unavailable", hidden)
        .with(
            "changed",
            seconds.iter().map(|&second| stamp(second, "%FT%TZ")),
        );
    let (out, report) = sheet.completed("--na unavailable");
    assert_eq!(layout_of(&report), "entity;changed");
    assert_close(distance(&out.numbers("state"), &truth), 0.0, 1.0, "state");
}

#[test]
fn patients_on_their_own_clocks_stay_a_row_for_each_reading() {
    // The stays are of minutes, and the visits of weeks.
    for (patients, length, step) in [(40, 25, 60), (100, 6, 12 * HOUR)] {
        let (mut random, rows) = (Random::new(1), patients * length);
        let mut seconds = vec![0; rows];
        for row in 0..rows {
            let start = if row % length == 0 {
                random.below(700) * DAY
            } else {
                seconds[row - 1]
            };
            seconds[row] = start + (40 + random.below(50)) * step + 60 * random.below(30);
        }
        let (levels, mut truth) = (
            random.normal(patients),
            walk(&mut random, rows, length, 1.0),
        );
        (0..rows).for_each(|row| truth[row] += 80.0 + 15.0 * levels[row / length]);
        let hidden = scattered(&mut random, rows, 7);
        let sheet = Sheet::default()
            .with("id", (0..rows).map(|row| format!("P{}", row / length)))
            .with("date", seconds.iter().map(|&second| stamp(second, "%F %R")))
            .real("weight", &truth)
            .hide("weight", &hidden);
        let line = error_in(&lines(&sheet.numbers("weight"), length), &truth, &hidden);
        for flags in ["", "--index id --time date"] {
            let (out, report) = sheet.completed(flags);
            assert_eq!(
                (&layout_of(&report)[..], &report["status"]),
                ("id;date", &"converged".into())
            );
            assert_eq!(report["table"]["modes"][0], "rows");
            assert!(
                error_in(&out.numbers("weight"), &truth, &hidden) < 1.15 * line,
                "{length} {flags}"
            );
        }
        let out = sheet.completed("--index id --time date --penalty smooth").0;
        assert!(error_in(&out.numbers("weight"), &truth, &hidden) < 1.5 * line);
    }
}

#[test]
fn a_blank_time_is_filled_only_where_the_rows_around_leave_one() {
    let sheet = Sheet::default()
        .with("when", (0..60).map(|row| stamp(row * HOUR, "%d.%m.%Y %R")))
        .real("air", &air(60));
    let (out, report) = sheet.clone().hide("when", |row| row == 30).completed("");
    assert_eq!(
        (out.cells("when"), &layout_of(&report)[..]),
        (sheet.cells("when"), ";when")
    );
    let (out, report) = sheet.hide("when", |row| row == 59).completed("");
    assert_eq!(out.cells("when")[59], "");
    assert_warns(&report, "not guessed");
}

#[test]
fn a_logger_s_lines_and_a_portal_s_preamble_come_back_as_they_were() {
    let (folder, truth) = (Folder::new(), air(300));
    let top = "\"TOA5\",\"Field\",\"CR1000\",\"1234\",\"Std.32\",\"CPU:met\"\r\n\"TIMESTAMP\",\"RECORD\",\"Air\"\r\n\"TS\",\"RN\",\"Deg C\"\r\n\"\",\"\",\"Avg\"\r\n";
    let sheet = Sheet::default()
        .with("when", (0..300).map(|row| stamp(row * 600, "%F %T")))
        .with("record", 0..300)
        .real("air", &truth);
    let body = sheet
        .put("air", "NAN", |row| row % 50 == 40)
        .csv()
        .replacen("when,record,air\n", "", 1);
    folder.write("in.dat", top.to_owned() + &body);
    folder.run("complete in.dat -o out.csv");
    let out = Sheet::parse(&folder.text("out.csv").replacen(top, "when,record,air\n", 1));
    assert_close(distance(&out.numbers("air"), &truth), 0.0, 1.0, "air");

    let lands = Random::new(2).normal((40, 2));
    let life = |land: usize, year: usize| {
        65.0 + 8.0 * lands[[land, 0]] + (0.3 + 0.1 * lands[[land, 1]]) * year as f64
    };
    let mut sheet =
        Sheet::default().with("Country Name", (0..40).map(|land| format!("Land {land}")));
    for year in 0..16 {
        let name = (2000 + year).to_string();
        sheet = sheet
            .real(&name, &Vec::from_iter((0..40).map(|land| life(land, year))))
            .hide(&name, |land| (land + 3 * year) % 20 == 0);
    }
    let top = "\u{feff}\"Data Source\",\"Figures\",\n\n\"Last Updated\",\"2024-06-28\",\n\n";
    folder.write("in.csv", top.to_owned() + &sheet.csv().replace('\n', ",\n"));
    let report = folder.run("complete in.csv -o out.csv");
    let out = Sheet::parse(folder.text("out.csv").strip_prefix(top).unwrap());
    assert_eq!(report["table"]["schema"]["layout"], "header");
    assert_close(
        distance(
            &out.numbers("2007"),
            &Vec::from_iter((0..40).map(|land| life(land, 7))),
        ),
        0.0,
        0.3,
        "2007",
    );
}

#[test]
fn runs_of_spaces_separate_and_a_file_may_have_no_names() {
    let (folder, truth) = (Folder::new(), air(60));
    let line = |row: usize| {
        format!(
            "{:5}  {:8.2}\n",
            2 * row,
            if row == 9 { -9999.0 } else { truth[row] }
        )
    };
    let text = String::from_iter((0..60).map(line));
    folder.write("in.dat", &text);
    folder.run("complete in.dat -o out.dat");
    let out = folder.text("out.dat");
    let changed = Vec::from_iter(
        out.lines()
            .zip(text.lines())
            .filter(|(new, old)| new != old),
    );
    let fill: f64 = changed[0]
        .0
        .strip_prefix("   18  ")
        .unwrap()
        .parse()
        .unwrap();
    assert!(
        changed.len() == 1 && (fill - truth[9]).abs() < 1.0,
        "{changed:?}"
    );
}

#[test]
fn independent_rows_have_no_time_key_angle_code_or_wild_value() {
    for seed in 0..4 {
        let (mut random, rows) = (Random::new(seed), 150 << seed);
        let normal = random.normal((rows, 5));
        let column = |at: usize, shape: fn(f64) -> f64| normal.column(at).mapv(shape);
        let sheet = Sheet::default()
            .with("id", 1..=rows)
            .with("year", (0..rows).map(|_| 1950 + random.below(50)))
            .with(
                "born",
                (0..rows).map(|_| stamp(random.below(9000) * DAY, "%F")),
            )
            .with("ward", (0..rows).map(|_| format!("W{}", random.below(20))))
            .with("length", (0..rows).map(|_| random.below(361)))
            .real("income", &column(0, |z| (10.0 + 2.0 * z).exp()))
            .real(
                "rain",
                &column(1, |z| if z < 0.8 { 0.0 } else { (3.0 * z).exp() }),
            )
            .real("balance", &column(2, |z| 700.0 * z))
            .put("balance", "-999", |row| row == 7)
            .real("ratio", &(&normal.column(3) / &normal.column(4)))
            .hide("income", scattered(&mut random, rows, 10));
        let (out, report) = sheet.completed("--effort low");
        assert_eq!(
            (
                &layout_of(&report)[..],
                &report["table"]["schema"]["layout"]
            ),
            (";", &"rows".into()),
            "{seed}"
        );
        assert_eq!(
            (kind_of(&report, "length"), &out.cells("balance")[7][..]),
            ("integer", "-999")
        );
        assert_eq!(report["warnings"], serde_json::json!([]), "{seed}");
    }
}
