//! Wide tables in the command: each reading, and the file that comes back.

use modefold::ndarray::Array2;
use serde_json::json;

use crate::support::*;

/// Two series that go together, hour by hour from 30 January, with the second in thousands.
fn readings(hours: usize) -> Array2<f64> {
    let noise = Random::new(1).normal((hours, 2));
    let wave = |(hour, column): (usize, usize)| {
        (5.0 + 4.0 * (hour as f64 * 0.26).sin() + 0.1 * noise[[hour, column]]) * [1.0, 1e3][column]
    };
    Array2::from_shape_fn((hours, 2), wave)
}

fn is_gap(hour: usize, column: usize) -> bool {
    (hour * 7 + column * 3).is_multiple_of(11) || (column == 0 && (40..50).contains(&hour))
}

fn sensors(
    hours: impl Iterator<Item = usize>,
    stamp: impl Fn(usize, usize, usize) -> String,
) -> String {
    let truth = readings(144);
    let line = |hour: usize| {
        let cell = |column| {
            if is_gap(hour, column) {
                String::new()
            } else {
                format!("{:.2}", truth[[hour, column]])
            }
        };
        let (month, day) = if hour < 48 {
            (1, 30 + hour / 24)
        } else {
            (2, hour / 24 - 1)
        };
        format!(
            "{},{},ok,{}\n",
            stamp(month, day, hour % 24),
            cell(0),
            cell(1)
        )
    };
    ["when,a,state,b\n".to_owned()]
        .into_iter()
        .chain(hours.map(line))
        .collect()
}

fn iso(month: usize, day: usize, hour: usize) -> String {
    format!("2024-{month:02}-{day:02} {hour:02}:00")
}

fn column(text: &str, at: usize) -> Vec<f64> {
    text.lines()
        .skip(1)
        .map(|line| line.split(',').nth(at).unwrap().parse().unwrap_or(f64::NAN))
        .collect()
}

fn completed(text: &str, flags: &str) -> (String, serde_json::Value) {
    let folder = Folder::new();
    folder.write("in.csv", text);
    let report = folder.run(&format!("complete in.csv -o out.csv {flags}"));
    (folder.text("out.csv"), report)
}

#[test]
fn series_come_back_filled_with_their_own_cells_and_replay() {
    let (folder, text) = (Folder::new(), sensors(0..144, iso));
    folder.write("in.csv", &text);
    let report = folder.run("complete in.csv -o out.csv --interval 0.9 --report page.html");
    assert_eq!(report["table"]["modes"], json!(["when", "columns"]));
    assert_eq!(report["warnings"], json!([]));
    let out = folder.text("out.csv");
    assert!(
        text.split([',', '\n'])
            .zip(out.split([',', '\n']))
            .all(|(old, new)| old.is_empty() || old == new)
    );
    assert_close(
        distance(&column(&out, 1), readings(144).column(0)),
        0.0,
        0.5,
        "a",
    );
    assert_close(
        distance(&column(&out, 3), readings(144).column(1)),
        0.0,
        500.0,
        "b",
    );
    let [lower, upper] =
        ["lower", "upper"].map(|end| column(&folder.text(&format!("out.{end}.csv")), 1));
    assert!((0..144).all(|hour| (lower[hour] < upper[hour]) == is_gap(hour, 0)));
    let page = folder.text("page.html");
    assert!(
        ["1 Feb 2024", "90% interval", "<th>smooth</th>"]
            .iter()
            .all(|part| page.contains(part))
    );

    folder.write("first.json", report.to_string());
    assert!(
        folder
            .run("complete in.csv -o again.csv --params first.json")
            .get("validation")
            .is_none()
    );
    assert_eq!(folder.text("again.csv"), out);
}

#[test]
fn a_file_as_people_save_it_gives_the_clean_result() {
    let clean = completed(&sensors(0..144, iso), "").0;
    let european = |text: &str| {
        format!(
            "Station 7;;;\r\n\r\n{}",
            text.replace(',', ";")
                .replace('.', ",")
                .replace('\n', "\r\n")
        )
    };
    assert_eq!(
        completed(&european(&sensors(0..144, iso)), "").0,
        european(&clean)
    );

    let spellings: [fn(usize, usize, usize) -> String; 3] = [
        |month, day, hour| format!("{day}.{month}.2024 {hour}:00"),
        |month, day, hour| {
            format!(
                "{month}/{day}/2024 {}:00 {}",
                (hour + 11) % 12 + 1,
                ["AM", "PM"][hour / 12]
            )
        },
        |month, day, hour| format!("2024-{month:02}-{day:02}T{hour:02}:00:00+01:00"),
    ];
    for stamp in spellings {
        assert_eq!(
            column(&completed(&sensors(0..144, stamp), "").0, 1),
            column(&clean, 1)
        );
    }
    let split = sensors(0..144, |month, day, hour| {
        format!("{day}/{month}/2024,{hour}:00")
    })
    .replace("when", "date,time");
    assert_eq!(column(&completed(&split, "").0, 2), column(&clean, 1));
    let mut backwards = column(&completed(&sensors((0..144).rev(), iso), "").0, 1);
    backwards.reverse();
    assert_eq!(backwards, column(&clean, 1));
}

#[test]
fn absent_times_are_added_only_when_asked_and_spelled_alike() {
    let stamp = |month, day, hour| format!("{day:02}.{month:02}.2024 {hour:02}:00");
    let text = sensors((0..144).filter(|hour| !(70..74).contains(hour)), stamp);
    assert_eq!(completed(&text, "").0.lines().count(), 141);
    let (out, report) = completed(&text, "--every 1h");
    let stamps = |text: &str| {
        text.lines()
            .map(|line| line.split(',').next().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        (stamps(&out), &report["table"]["added_rows"]),
        (stamps(&sensors(0..144, stamp)), &json!(4))
    );
    assert_close(
        distance(&column(&out, 1), readings(144).column(0)),
        0.0,
        1.0,
        "a",
    );

    let months = "month,sales\n2023-12,4\n2023-10,2\n2023-09,1\n2023-06,-2\n";
    let expected = [
        "month", "2023-12", "2023-11", "2023-10", "2023-09", "2023-08", "2023-07", "2023-06",
    ];
    assert_eq!(stamps(&completed(months, "--every 1mo").0), expected);
    assert_eq!(
        stamps(&completed("x,y\n0.1,1\n0.2,2\n0.4,4\n", "--time x --every 0.1").0)[3],
        "0.3"
    );
}

#[test]
fn added_times_follow_the_calendar_and_the_clock() {
    for (times, every, added) in [
        ("2023Q1 2023Q2 2023Q4", "3mo", "2023Q3"),
        ("2024-04-30 2024-05-30 2024-08-30", "1mo", "2024-06-30"),
        ("2024-02-29 2024-04-30 2024-06-30", "1mo", "2024-05-31"),
        ("22:00 23:00 01:00", "1h", "00:00"),
        (
            "2024-03-30T00:00+01:00 2024-04-01T00:00+02:00 2024-04-03T00:00+02:00",
            "1d",
            "2024-04-02T00:00+02:00",
        ),
    ] {
        let rows: String = times.split(' ').map(|time| format!("{time},1\n")).collect();
        let out = completed(&format!("when,y\n{rows}"), &format!("--every {every}")).0;
        assert!(out.contains(&format!("\n{added},1\n")), "{out}");
    }
}

#[test]
fn a_column_that_hardly_varies_is_filled_as_finely() {
    let noise = Random::new(3).normal((60, 2));
    for (rows, level, spread) in [(8, 1000.0, 0.0), (60, 52.52, 1e-6), (60, 1.7e9, 1.0)] {
        let line = |row: usize| {
            let text = (level + spread * noise[[row, 1]]).to_string();
            format!(
                "{},{},{}\n",
                noise[[row, 0]],
                noise[[row, 0]] * 2.0,
                if row == 4 { "" } else { &text }
            )
        };
        for flags in ["", "--penalty trace"] {
            let out = completed(
                &("a,b,c\n".to_owned() + &(0..rows).map(line).collect::<String>()),
                flags,
            )
            .0;
            assert_close(column(&out, 2)[4], level, 3.0 * spread + 1e-9, flags);
        }
    }
}

#[test]
fn long_gaps_stay_and_bounds_go_by_column() {
    let text = sensors(0..144, iso);
    for (limit, is_left) in [("9", true), ("9h", true), ("10", false), ("1d", false)] {
        let out = completed(&text, &format!("--max-gap {limit} --penalty smooth")).0;
        let left: Vec<usize> = (0..144)
            .filter(|&hour| column(&out, 1)[hour].is_nan())
            .collect();
        assert_eq!(
            left,
            Vec::from_iter((40..50).filter(|_| is_left)),
            "{limit}"
        );
    }
    let (out, report) = completed(&text, "--bounds A=4,6 --bounds b=-inf,2000");
    assert_eq!(
        report["params"]["column-bounds"],
        json!({"a": [4.0, 6.0], "b": [null, 2000.0]})
    );
    let (a, b) = (column(&out, 1), column(&out, 3));
    assert!(
        (0..144).all(|hour| (!is_gap(hour, 0) || (4.0..=6.0).contains(&a[hour]))
            && (!is_gap(hour, 1) || b[hour] <= 2000.0))
    );
    assert!(a.iter().any(|&value| value > 8.0));

    let out = completed(&text, "--value b").0;
    assert!(column(&out, 1)[40].is_nan() && column(&out, 3).iter().all(|value| value.is_finite()));
}

#[test]
fn independent_rows_learn_from_text_and_not_from_their_order_if_told_so() {
    let noise = Random::new(2).normal((120, 2));
    let line = |row: usize| {
        let (kind, size) = (row % 3, 10.0 * (row % 3) as f64 + noise[[row, 0]]);
        let cells = [
            ["cat", "=cow", "dog"][kind].to_owned(),
            format!("{size:.2}"),
            format!("{:.2}", row as f64 + noise[[row, 1]]),
        ];
        let blank = |(at, cell): (usize, String)| {
            if row % 10 == 3 * at && row > 0 {
                String::new()
            } else {
                cell
            }
        };
        Vec::from_iter(cells.into_iter().enumerate().map(blank)).join(",") + "\n"
    };
    let (out, report) = completed(
        &("kind,size,place\n".to_owned() + &(0..120).map(line).collect::<String>()),
        "--time none",
    );
    assert_eq!(report["table"]["modes"], json!(["rows", "columns"]));
    assert!(
        out.lines().nth(2).unwrap().starts_with("'=cow,")
            && out.lines().nth(11).unwrap().starts_with("'=cow,")
    );
    let (sizes, places) = (column(&out, 1), column(&out, 2));
    assert!(
        (3..120)
            .step_by(10)
            .all(|row| (sizes[row] - 10.0 * (row % 3) as f64).abs() < 2.0)
    );
    assert!((places[6] - 6.0).abs() > 20.0 && (places[116] - 116.0).abs() > 20.0);
}

#[test]
fn an_index_gives_each_label_its_series() {
    let truth = |site: usize, day: usize| {
        (10.0 + 40.0 * site as f64) + (1.0 + site as f64 % 3.0) * day as f64
    };
    let line = |row: usize| {
        let (site, day) = (row % 8, row / 8);
        let value = if row % 7 == 3 && (1..19).contains(&day) {
            "NA".into()
        } else {
            truth(site, day).to_string()
        };
        format!("2024-03-{:02},site {site},{value},{}\n", day + 1, row % 5)
    };
    let text = "day,site,level,other\n".to_owned() + &(0..160).map(line).collect::<String>();
    let expected: Vec<f64> = (0..160).map(|row| truth(row % 8, row / 8)).collect();
    for flags in [
        "--index site,day",
        "--index site --time day",
        "--index site --value level,other",
        "",
    ] {
        let (out, report) = completed(&text, flags);
        assert_eq!(
            report["table"]["modes"],
            json!(["site", "day", "columns"]),
            "{flags}"
        );
        assert_eq!(
            report["warnings"].to_string().contains("a series for each"),
            flags.is_empty()
        );
        assert_close(distance(&column(&out, 2), &expected), 0.0, 1.0, flags);
    }
}

#[test]
fn a_nearly_empty_tensor_is_never_formed() {
    let line = |row: usize| {
        format!(
            "a{},b{},c{},{},1\n",
            row % 900,
            row % 901,
            row % 907,
            if row == 5 { "" } else { "3" }
        )
    };
    let out = completed(
        &("a,b,c,x,y\n".to_owned() + &(0..2000).map(line).collect::<String>()),
        "--index a,b,c",
    )
    .0;
    assert_eq!(column(&out, 3), [3.0; 2000]);
}

#[test]
fn what_cannot_be_read_is_named_and_nothing_is_written() {
    let (folder, text) = (Folder::new(), sensors(0..144, iso));
    let unclear = sensors(48..144, |month, day, hour| {
        format!("{day:02}/{month:02}/2024 {hour}:00")
    });
    for (text, flags, code, expected) in [
        (&unclear[..], "", 1, "the day or the month first"),
        (
            &text.replace("2024-02-01 05:00", "soon"),
            "",
            1,
            "line 55, column \"when\": \"soon\" is not a timestamp",
        ),
        (
            &text.replace("2024-02-04 23:00", ""),
            "--time when",
            1,
            "line 145",
        ),
        (&text, "--kind state=angle", 1, "has no numbers"),
        (&text, "--kind a=large", 2, "one of real"),
        (&text, "--time a,b", 1, "do not make a time"),
        (
            &text.replace("2024-02-01 05:00", "2204-02-01 05:00"),
            "--every 1h",
            1,
            "check the first and last time",
        ),
        (&text, "--bounds c=0,1", 1, "no column \"c\""),
        (&text, "--bounds a=1,0", 2, "the lower first"),
        (&text, "--max-gap long", 2, "max-gap"),
        (&text, "--every 3", 2, "a duration"),
        (&text, "--every 1d", 1, "would merge"),
        (&text, "--at in.csv", 2, "--at needs a table of cells"),
        ("a,b\n1,2\n3,\n", "--max-gap 2", 2, "time"),
        ("a,b\nx,y\nz,\n", "", 1, "no column of numbers"),
    ] {
        folder.write("in.csv", text);
        folder.fails(
            &format!("complete in.csv -o out.csv {flags}"),
            code,
            &[expected],
        );
        assert!(!folder.path("out.csv").exists());
    }
}

#[test]
fn real_sensors_are_filled_better_than_by_interpolation() {
    let (Some(data), folder) = (data(), Folder::new()) else {
        return;
    };
    folder.run("complete $DATA/sensors/italy_gaps.csv -o out.csv");
    let [gaps, truth] = ["gaps", "truth"].map(|name| {
        std::fs::read_to_string(data.join(format!("sensors/italy_{name}.csv"))).unwrap()
    });
    let (out, mut squares) = (folder.text("out.csv"), Vec::new());
    for at in 1..=12 {
        let observed: modefold::ndarray::Array1<f64> = column(&gaps, at)
            .into_iter()
            .filter(|value| !value.is_nan())
            .collect();
        let errors = column(&out, at)
            .into_iter()
            .zip(column(&truth, at))
            .map(|(fill, truth)| (fill - truth) / observed.std(1.0));
        squares.extend(
            errors
                .filter(|error| !error.is_nan())
                .map(|error| error * error),
        );
    }
    // Interpolation gives 0.76.
    let error = (squares.iter().sum::<f64>() / squares.len() as f64).sqrt();
    assert!(error < 0.285, "{error}");
}
