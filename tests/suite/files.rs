//! The command loses no file and no value, and says when the gaps are not what it was given.

use std::io::Write;

use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use modefold::ndarray::{ArrayD, s};
use npyz::Order;

use crate::support::*;

const SMOOTH: &str = "--penalty smooth --lambda 0";

fn ramp() -> ArrayD<f64> {
    ArrayD::from_shape_fn(vec![20, 24], |at| (50 + 3 * at[0] + 2 * at[1]) as f64)
}

fn hole() -> ArrayD<u8> {
    let mut hole = ArrayD::zeros(vec![20, 24]);
    hole.slice_mut(s![8..11, 8..12]).fill(255);
    hole
}

fn damaged(fill: f64) -> ArrayD<f64> {
    let mut damaged = ramp();
    damaged.zip_mut_with(&hole(), |value, &hole| {
        *value = if hole > 0 { fill } else { *value }
    });
    damaged
}

#[test]
fn no_output_replaces_an_input_or_another_output() {
    let folder = Folder::new();
    folder.npy("in.npy", "<f8", Order::C, &damaged(f64::NAN));
    folder.write(
        "table.2",
        std::fs::read(fixture("formats/examples.csv")).unwrap(),
    );
    folder.write("first.json", "{}");
    std::fs::create_dir(folder.path("d")).unwrap();
    let fit = "fit table.2 --task site --target y --model trace";
    let mut lines = vec![
        format!("{fit} --params first.json -o first.json"),
        format!("{fit} --path 1,0.1 -o table"),
        "complete in.npy --params first.json --report first.json -o out.npy".into(),
        "complete in.npy -o out.npy --outliers d/../out.npy".into(),
    ];
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("d", folder.path("link")).unwrap();
        lines.push("complete in.npy -o d/out.npy --outliers link/out.npy".into());
    }
    for line in lines {
        folder.fails(&line, 2, &["also an input or another output"]);
    }
    assert_eq!(folder.text("first.json"), "{}");
}

#[test]
fn an_output_that_cannot_be_written_is_refused_before_the_input_is_read() {
    let folder = Folder::new();
    folder.write("out.npy", "kept");
    let mut permissions = folder.path("out.npy").metadata().unwrap().permissions();
    permissions.set_readonly(true);
    std::fs::set_permissions(folder.path("out.npy"), permissions).unwrap();
    folder.fails(
        "complete absent.npy -o out.npy",
        1,
        &["cannot write", "read-only"],
    );
}

#[test]
fn a_closed_stderr_is_no_panic() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let folder = Folder::new();
    let mut command = folder.command("complete absent.npy -o out.npy");
    assert_eq!(command.stderr(writer).status().unwrap().code(), Some(1));
}

#[test]
fn holes_and_named_values_are_filled_and_not_scored() {
    let folder = Folder::new();
    folder.npy("in.npy", "<f8", Order::C, &damaged(-9999.0));
    folder.npy("holes.npy", "|u1", Order::C, &hole());
    for flag in ["--holes holes.npy", "--na=-9999"] {
        let report = folder.run(&format!("complete in.npy {flag} -o out.npy"));
        assert!(report.get("score").is_none(), "{report}");
        assert!(rmse(&read_npy(folder.path("out.npy")), &ramp()) < 0.1);
        let scored = folder.run(&format!("complete in.npy {flag} --keep 0.8 -o out.npy"));
        assert!(number(&scored["score"]["rmse"]) < 2.0, "{scored}");
    }
}

#[test]
fn holes_apply_to_every_frame_of_a_video() {
    let folder = Folder::new();
    let clip = "complete $FIXTURES/formats/clip.y4m --penalty gradient --lambda 0";
    folder.run(&format!("{clip} -o whole.npy"));
    let whole = read_npy::<f32>(folder.path("whole.npy"));
    let mut holes = ArrayD::<u8>::zeros(vec![whole.shape()[1], whole.shape()[2], 1]);
    holes.slice_mut(s![2..4, 2..5, ..]).fill(1);
    folder.npy("holes.npy", "|u1", Order::C, &holes);
    folder.npy("mask.npy", "|u1", Order::C, &(1 - holes));
    let by_holes = folder.run(&format!("{clip} --holes holes.npy -o holes-out.npy"));
    let by_mask = folder.run(&format!("{clip} --mask mask.npy -o mask-out.npy"));
    assert!(by_holes.get("score").is_none() && by_mask.get("score").is_some());
    let [holed, masked] =
        ["holes-out.npy", "mask-out.npy"].map(|name| read_npy::<f32>(folder.path(name)));
    assert!(holed == masked && holed != whole);
}

#[test]
fn gaps_that_were_probably_not_meant_are_named() {
    let folder = Folder::new();
    folder.npy("in.npy", "<f8", Order::C, &damaged(0.0));
    folder.npy("holes.npy", "|u1", Order::C, &hole());
    let complete = |rest: &str| folder.run(&format!("complete {rest} {SMOOTH}"));
    assert_warns(&complete("in.npy -o out.npy"), "nothing was filled");
    assert_warns(&complete("in.npy --mask holes.npy -o out.npy"), "inverted");

    let erased = ArrayD::from_shape_fn(vec![20, 24, 4], |at| 255 - hole()[[at[0], at[1]]]);
    folder.npy("erased.npy", "|u1", Order::C, &erased);
    complete("erased.npy -o erased.png");
    assert_warns(
        &complete("erased.png -o out.png"),
        "12 pixels are transparent",
    );

    folder.npy("filled.npy", "<f8", Order::C, &damaged(9.96921e36));
    assert_warns(&complete("filled.npy -o out.npy"), "9.97e36 in 12 cells");
}

#[test]
fn integers_that_f32_cannot_hold_widen_the_output() {
    let folder = Folder::new();
    let given = damaged(-1.7e9).mapv(|value| (value + 1.7e9) as i32);
    folder.npy("in.npy", "<i4", Order::C, &given);
    folder.run("complete in.npy --na 0 -o out.npy");
    let errors = read_npy::<f64>(folder.path("out.npy")) - 1.7e9 - ramp();
    for (error, hole) in errors.iter().zip(hole()) {
        assert!(error.abs() <= if hole > 0 { 0.5 } else { 0.0 }, "{error}");
    }
}

#[test]
fn a_gzipped_table_and_a_workbook_are_read_as_the_csv_is() {
    let folder = Folder::new();
    let text = std::fs::read(fixture("formats/sheet.csv")).unwrap();
    let mut packed = GzEncoder::new(Vec::new(), Default::default());
    packed.write_all(&text).unwrap();
    folder.write("in.CSV.gz", packed.finish().unwrap());
    folder.run("complete $FIXTURES/formats/sheet.csv -o plain.csv");
    folder.run("complete $FIXTURES/formats/sheet.xlsx -o book.csv");
    folder.run("complete in.CSV.gz -o out.csv.gz");
    let unpacked = GzDecoder::new(std::fs::File::open(folder.path("out.csv.gz")).unwrap());
    assert_eq!(
        std::io::read_to_string(unpacked).unwrap(),
        folder.text("plain.csv")
    );
    assert_eq!(folder.text("book.csv"), folder.text("plain.csv"));
    folder.fails("complete in.CSV.gz -o out.xlsx", 2, &["only read"]);
    for name in ["text.xlsx", "text.csv.gz"] {
        folder.write(name, &text);
        folder.fails(&format!("complete {name} -o out.csv"), 1, &["cannot read"]);
    }
}

#[test]
fn an_array_from_python_2_opens() {
    let folder = Folder::new();
    let header = "{'descr': '|u1', 'fortran_order': False, 'shape': (2L, 3L), }\n";
    folder.write(
        "in.npy",
        [
            b"\x93NUMPY\x01\0",
            &[header.len() as u8, 0][..],
            header.as_bytes(),
            &[7; 6],
        ]
        .concat(),
    );
    folder.run("complete in.npy -o out.npy");
    assert_eq!(
        read_npy::<f32>(folder.path("out.npy")),
        ArrayD::from_elem(vec![2, 3], 7.0)
    );
}

#[test]
fn a_telephone_number_stays_text() {
    let folder = Folder::new();
    folder.write(
        "in.csv",
        "to,day,n\n+49 170 123,1,1\n+49 170 123,2,2\nhome,1,3\n",
    );
    folder.run("complete in.csv --index to,day --value n --penalty trace --lambda 0 -o out.csv");
    assert!(folder.text("out.csv").contains("\n'+49 170 123,2,2,false"));
}

/// Asks for a large tensor from a shell that `launch` starts, once it has run `limit`.
#[cfg(target_os = "linux")]
fn assert_refused_under(folder: &Folder, launch: &[&str], limit: &str) {
    let rows: String = (0..400)
        .map(|at| format!("{at},{at},{at},{at}\n"))
        .collect();
    folder.write("in.csv", format!("i,j,k,y\n{rows}"));
    let command = folder.command(
        "complete in.csv --index i,j,k --value y --penalty trace --lambda 0 --max-iter 1 --threads 1 -o out.npy",
    );
    let mut limited = std::process::Command::new(launch[0]);
    limited
        .args(&launch[1..])
        .args(["-c", &format!("{limit} && exec \"$@\""), "sh"])
        .arg(command.get_program())
        .args(command.get_args());
    let output = limited.current_dir(folder.path("")).output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(
        message.contains("400 x 400 x 400") && message.contains("may use 1.54 GB"),
        "{message}"
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_limit_on_memory_is_a_refusal_with_a_size() {
    assert_refused_under(&Folder::new(), &["sh"], "ulimit -v 1500000");
}

/// The cgroup is a mock, which only the command's own mount namespace sees.
#[cfg(target_os = "linux")]
#[test]
fn so_is_the_limit_of_the_jobs_own_cgroup() {
    let probe = std::process::Command::new("unshare")
        .args(["-rm", "true"])
        .output();
    if !probe.is_ok_and(|probe| probe.status.success()) {
        return eprintln!("skipped: this user may not make a mount namespace");
    }
    let folder = Folder::new();
    std::fs::create_dir_all(folder.path("groups/job")).unwrap();
    for (name, text) in [("max", "1536000000"), ("current", "0"), ("stat", "anon 0")] {
        folder.write(&format!("groups/job/memory.{name}"), text);
    }
    folder.write("groups/cgroup.controllers", "memory");
    folder.write("cgroup", "0::/job\n");
    let root = folder.path("groups");
    folder.write(
        "mountinfo",
        format!("1 0 0:1 / {} rw - cgroup2 cgroup2 rw\n", root.display()),
    );
    let mock = "mount --bind cgroup /proc/$$/cgroup && mount --bind mountinfo /proc/$$/mountinfo";
    assert_refused_under(&folder, &["unshare", "-rm", "sh"], mock);
}
