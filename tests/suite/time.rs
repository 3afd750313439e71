//! Readings in a table of cells come back at their own instants.

use jiff::tz::Offset;
use jiff::{Timestamp, ToSpan};

use crate::support::*;

const COMPLETE: &str =
    "complete in.csv --index meter --time at --every 1h --value load --penalty smooth --lambda 0";

/// Rows for so many hours from `start`, under the offset in hours that each meter has at an hour.
fn readings(start: &str, hours: i64, offset: impl Fn(i64, i64) -> i8) -> Vec<String> {
    let start: Timestamp = start.parse().unwrap();
    let row = |(meter, hour): (i64, i64)| {
        let zone = Offset::constant(offset(meter, hour));
        let at = (start + hour.hours()).display_with_offset(zone);
        format!("{meter},{at},{}", 1_700_000_001 + 100 * meter + hour)
    };
    (0..2)
        .flat_map(|meter| (0..hours).map(move |hour| (meter, hour)))
        .map(row)
        .collect()
}

/// Leaves out `absent` rows, and expects every instant once, with the others as they were.
#[track_caller]
fn assert_restores(rows: &[String], absent: &[usize]) {
    let folder = Folder::new();
    let given = (0..rows.len()).filter(|row| !absent.contains(row));
    let given: Vec<&str> = given.map(|row| rows[row].as_str()).collect();
    folder.write("in.csv", format!("meter,at,load\n{}", given.join("\n")));
    let report = folder.run(&format!("{COMPLETE} -o out.csv"));
    assert!(!report["warnings"].to_string().contains("share a slot"));
    let written = folder.text("out.csv");
    let written: Vec<&str> = written.lines().skip(1).collect();
    assert_eq!(written.len(), rows.len());
    for (place, (row, written)) in rows.iter().zip(written).enumerate() {
        if absent.contains(&place) {
            let (labels, _) = row.rsplit_once(',').unwrap();
            assert!(
                written.starts_with(labels) && written.ends_with("true"),
                "{written}"
            );
        } else {
            assert_eq!(written, format!("{row},false"));
        }
    }
}

#[test]
fn a_repeated_hour_comes_back_twice() {
    let rows = readings(
        "2023-10-27T22:00Z",
        73,
        |_, hour| if hour < 27 { 2 } else { 1 },
    );
    assert_restores(&rows, &[5, 73 + 27]);
}

#[test]
fn a_skipped_hour_is_not_invented() {
    let rows = readings(
        "2023-03-24T23:00Z",
        71,
        |_, hour| if hour < 26 { 1 } else { 2 },
    );
    assert_restores(&rows, &[5, 71 + 26]);
}

#[test]
fn each_series_keeps_its_own_zone() {
    let east = readings("2023-05-31T16:00Z", 48, |_, _| 8);
    let west = readings("2023-06-01T05:00Z", 48, |_, _| -5);
    assert_restores(&[&east[..48], &west[48..]].concat(), &[7, 60]);
}

#[test]
fn readings_that_share_a_slot_are_counted_and_an_array_holds_every_digit() {
    let folder = Folder::new();
    let rows = readings("2023-06-01T00:00Z", 48, |_, _| 0).join("\n");
    folder.write(
        "in.csv",
        format!("meter,at,load\n{rows}\n0,2023-06-01T00:30Z,1700000003"),
    );
    let report = folder.run(&format!("{COMPLETE} -o out.npy"));
    assert!(
        report["warnings"]
            .to_string()
            .contains("2 readings share a slot")
    );
    let written = read_npy::<f64>(folder.path("out.npy"));
    assert_eq!(
        [written[[0, 0, 0]], written[[0, 0, 2]]],
        [1_700_000_002.0, 1_700_000_003.0]
    );
}

#[test]
fn one_series_may_mix_zones() {
    let rows = readings(
        "2023-05-31T16:00Z",
        48,
        |_, hour| if hour % 4 == 1 { 0 } else { 8 },
    );
    assert_restores(&rows, &[7, 60]);
}

#[test]
fn a_model_saved_with_time_predicts_from_timestamps() {
    let folder = Folder::new();
    let rows = readings("2023-06-01T00:00Z", 72, |_, _| 0);
    folder.write("in.csv", format!("meter,at,load\n{}", rows.join("\n")));
    folder.write(
        "at.csv",
        format!("meter,at,load\n{}\n{}", rows[100], rows[30]),
    );
    folder.run("complete in.csv --index meter --time at --every 1h --value load --penalty tucker --ranks 2,2,2 --at at.csv --save model -o fitted.csv");
    folder.run("predict model at.csv -o predicted.csv");
    assert_eq!(folder.text("predicted.csv"), folder.text("fitted.csv"));
    folder.write("later.csv", "meter,at\n0,2023-07-01T00:00Z");
    folder.fails(
        "predict model later.csv -o out.csv",
        1,
        &["line 2", "2023-06-01 to 2023-06-03"],
    );
    folder.write(
        "blank.csv",
        "meter,month,at\n0,2023-06,2023-06-02T05:00Z\n1,2023-06,",
    );
    folder.fails("predict model blank.csv -o out.csv", 1, &["--time"]);
}

#[test]
fn a_timestamp_that_was_cut_short_is_refused() {
    let folder = Folder::new();
    folder.write(
        "in.csv",
        "meter,at,load\na,2024-03-02 06:00,1\na,2024-03,2\nb,2024-03-03 12:00,3",
    );
    folder.fails(
        "complete in.csv --index meter --time at --every 6h --value load -o out.csv",
        1,
        &["line 3", "not a timestamp"],
    );
}

#[test]
fn a_monthly_step_fills_one_value_as_it_does_two() {
    let folder = Folder::new();
    let row = |(shop, month): (usize, usize)| {
        let sales = 100 * shop + month;
        format!("{shop},2024-{month:02},{sales},{}\n", 2 * sales)
    };
    let cells = (1..=2).flat_map(|shop| (1..=12).map(move |month| (shop, month)));
    let given = cells
        .clone()
        .filter(|&cell| cell != (1, 5) && cell != (2, 8));
    let given: String = given.map(row).collect();
    folder.write("in.csv", format!("shop,month,sales,cost\n{given}"));
    let job = "complete in.csv --index shop --time month --every 1mo --penalty smooth --lambda 0";
    for values in ["sales", "sales,cost"] {
        folder.run(&format!("{job} --value {values} -o out.csv"));
        let written = folder.text("out.csv");
        assert_eq!(written.lines().count(), 25);
        for ((shop, month), line) in cells.clone().zip(written.lines().skip(1)) {
            let fields: Vec<&str> = line.split(',').collect();
            assert_eq!(fields[..2], [shop.to_string(), format!("2024-{month:02}")]);
            let sales = (100 * shop + month) as f64;
            assert_close(fields[2].parse().unwrap(), sales, 0.1, line);
        }
    }
}
