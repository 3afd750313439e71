//! Feeds libFuzzer's inputs to the parser that `PARSER` names. `fuzz/run` builds and runs it.

#![no_main]
// The command's readers are compiled here as they are, with the parts that no target calls.
#![allow(dead_code)]

mod files;
mod sealed;

use std::sync::LazyLock;

use modefold::table::{Cells, Column, DecimalMark, Wide, parse_number};

#[path = "../../src/bin/modefold/usage.rs"]
mod usage;

fn numbers(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    for line in text.lines() {
        assert!(parse_number(line).is_none_or(f64::is_finite));
        DecimalMark::shown_by(line);
    }
    for mark in [DecimalMark::Point, DecimalMark::Comma] {
        Cells::new(&[Column::new("number", text.lines()).decimal_mark(mark)]).ok();
    }
}

/// The first line is a step, and the others are timestamps.
fn dates(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let (every, stamps) = text.split_once('\n').unwrap_or_default();
    let column = || Column::new("time", stamps.lines());
    Cells::new(&[column()]).ok();
    if let Ok(cells) = every
        .parse()
        .and_then(|every| Cells::in_time(&[], &column(), every))
    {
        for (row, index) in cells.indices().outer_iter().enumerate() {
            cells.rows(&index.to_vec());
            cells.turn(row);
        }
    }
    let wide = Wide::new()
        .text(column())
        .numbers("y", stamps.lines().map(|line| line.len() as f64));
    wide.time("time").every(every).modes().ok();
}

static PARSER: LazyLock<fn(&[u8])> = LazyLock::new(|| match std::env::var("PARSER").as_deref() {
    Ok("numbers") => numbers,
    Ok("dates") => dates,
    Ok("table") => files::table,
    Ok("npy") => files::npy_header,
    Ok("mfz") => sealed::compressed,
    Ok("model") => sealed::model,
    other => panic!("PARSER is {other:?}"),
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| PARSER(bytes));
