//! The command's contract: reports, exit codes, and the files that it writes.

use npyz::Order::C;

use crate::support::*;

const GAPS: &str = "complete $FIXTURES/completion/gaps.npy --penalty trace --lambda 0";

#[test]
fn the_demo_needs_no_input() {
    let folder = Folder::new();
    assert!(number(&folder.run("demo")["score"]["psnr"]) > 28.0);
    assert!(
        std::fs::read(folder.path("demo.png"))
            .unwrap()
            .starts_with(b"\x89PNG")
    );
}

#[test]
#[cfg(target_os = "linux")]
fn without_a_driver_auto_runs_and_gpu_says_why_not() {
    let folder = Folder::new();
    let run = |line: &str| {
        folder
            .command(line)
            .envs(["VK_DRIVER_FILES", "VK_ICD_FILENAMES"].map(|name| (name, "/nothing.json")))
            .output()
            .unwrap()
    };
    let refused = run(&format!("{GAPS} -o out.npy --device gpu"));
    assert_eq!(refused.status.code(), Some(1));
    assert!(
        String::from_utf8_lossy(&refused.stderr).contains("no GPU")
            && !folder.path("out.npy").exists()
    );
    assert!(
        String::from_utf8_lossy(&run(&format!("{GAPS} -o out.npy --json")).stdout)
            .contains(r#""kind":"cpu""#)
    );
    assert!(String::from_utf8_lossy(&run("devices").stdout).contains("auto picks the CPU"));
    assert!(String::from_utf8_lossy(&run("devices --check").stderr).contains("no GPU"));
}

#[test]
fn exit_codes_and_report_keys() {
    let folder = Folder::new();
    let report = folder.run(&format!("{GAPS} -o out.npy --max-iter 2"));
    assert_eq!(report["status"], "max-iterations");
    assert!(
        [
            "iterations",
            "objective",
            "seconds",
            "device",
            "params",
            "ranks",
            "warnings"
        ]
        .iter()
        .all(|key| report.get(key).is_some())
    );
    folder.fails(&format!("{GAPS} -o out.npy --tol -1"), 2, &["tol"]);
    folder.fails(&format!("{GAPS} -o out.npy --index a"), 2, &["--index"]);
    folder.fails(&format!("{GAPS} -o nowhere/out.npy"), 1, &["nowhere"]);
    folder.fails("complete absent.npy -o out.npy", 1, &["absent.npy"]);
}

#[test]
fn params_skip_validation_and_holdout_scores() {
    let (folder, line) = (
        Folder::new(),
        "fit $FIXTURES/multitask/flat_regression.csv --task task --target y -o model --holdout 0.2",
    );
    let first = folder.run(line);
    folder.write("first.json", first.to_string());
    let second = folder.run(&format!("{line} --params first.json"));
    assert!(first.get("validation").is_some() && second.get("validation").is_none());
    assert_close(
        number(&second["score"]["rmse"]),
        number(&first["score"]["rmse"]),
        1e-3,
        "score",
    );
}

#[test]
#[cfg(unix)]
fn ctrl_c_writes_the_estimate_so_far() {
    let (folder, mut random) = (Folder::new(), Random::new(1));
    let noise = random.normal(vec![90, 90, 90]);
    folder.npy("in.npy", "<f8", C, &random.thin(&noise, 0.3));
    let line = "complete in.npy -o out.npy --penalty trace --lambda 0 --tol 1e-30 --max-iter 1000000 --json --device cpu --threads 1";
    // A signal that comes before the solve has begun just ends the process, so try later and later.
    let interrupt = |delay: u64| {
        let child = folder
            .command(line)
            .stdout(std::process::Stdio::piped())
            .spawn()
            .unwrap();
        std::thread::sleep(std::time::Duration::from_millis(delay));
        std::process::Command::new("sh")
            .args(["-c", &format!("kill -INT {}", child.id())])
            .status()
            .unwrap();
        Some(child.wait_with_output().unwrap()).filter(|output| output.status.success())
    };
    let output = [500, 2000, 8000].into_iter().find_map(interrupt).unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains(r#""status":"interrupted""#));
    assert!(
        read_npy::<f64>(folder.path("out.npy"))
            .iter()
            .all(|value| value.is_finite())
    );
}

#[test]
fn users_text_stays_text() {
    let folder = Folder::new();
    folder.write(
        "in.csv",
        "task,<script>x,y\n=1+1,1,2\n=1+1,2,4\n@a,1,3\n@a,3,5\n",
    );
    folder.run(
        "fit in.csv --task task --target y --model ridge --lambda 0.1 -o model --report page.html",
    );
    folder.run("predict model in.csv -o out.csv");
    folder.run("show model -o weights.csv");
    assert!(
        folder.text("page.html").contains("&lt;script&gt;x")
            && !folder.text("page.html").contains("<script")
    );
    for line in (folder.text("out.csv") + &folder.text("weights.csv")).lines() {
        assert!(
            !line.trim_start_matches('"').starts_with(['=', '@']),
            "{line}"
        );
    }
}

#[test]
fn a_spreadsheet_export_reads_as_the_clean_table() {
    let folder = Folder::new();
    let clean =
        "site,day,count\na,2024-01-02,1.5\na,2024-01-13,2.5\nb,2024-01-02,3\nb,2024-01-13,\n";
    let saved = "\u{feff}Counts by site;;\r\n\r\n Site ;DAY;Count\r\na;02.01.2024;1,5\r\na;13.01.2024;2,5\r\n;;\r\nb;02.01.2024;3\r\nb;13.01.2024;-999\r\n";
    let wide: Vec<u8> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let [clean, saved, wide] = [clean.as_bytes(), saved.as_bytes(), &wide].map(|bytes| {
        folder.write("in.csv", bytes);
        folder.run("complete in.csv --index site,day --value count --na -999 --penalty trace --lambda 0 -o out.npy");
        read_npy::<f32>(folder.path("out.npy"))
    });
    assert_eq!((&saved, &wide), (&clean, &clean));
}

#[test]
fn timestamps_fold_into_days_and_slots() {
    let folder = Folder::new();
    folder.write("in.csv", "meter,at,load\na,2024-03-01 00:00,1\na,2024-03-01 12:00,2\na,2024-03-02 12:00,4\nb,2024-03-02 00:00,3\n");
    folder.run("complete in.csv --index meter --time at --every 12h --value load --penalty trace --lambda 0 -o out.csv");
    let text = folder.text("out.csv");
    assert_eq!(text.lines().count(), 9);
    assert!(
        text.lines()
            .any(|line| line.starts_with("b,2024-03-01") && line.contains("12:00")),
        "{text}"
    );
}

#[test]
fn a_video_in_windows_keeps_its_frames_and_rate() {
    let (folder, line) = (
        Folder::new(),
        "complete $FIXTURES/formats/clip.y4m --keep 0.5 --penalty gradient --lambda 0 --slice-modes 1,2 --ordered-modes 0,1,2",
    );
    let (whole, windows) = (
        folder.run(&format!("{line} -o whole.npy")),
        folder.run(&format!("{line} -o out.y4m --window 6 --report page.html")),
    );
    assert_eq!(windows["score"]["entries"], whole["score"]["entries"]);
    assert_close(
        number(&windows["score"]["psnr"]),
        number(&whole["score"]["psnr"]),
        1.5,
        "PSNR",
    );
    let written = std::fs::read(folder.path("out.y4m")).unwrap();
    assert!(String::from_utf8_lossy(&written[..60]).contains("F30000:1001"));
    assert_eq!(
        written
            .windows(6)
            .filter(|bytes| bytes == b"FRAME\n")
            .count(),
        14
    );
    assert!(folder.text("page.html").contains("data:image/png"));

    let refused = folder
        .command(&format!("{line} -o out.mp4"))
        .env("PATH", "")
        .output()
        .unwrap();
    assert!(
        String::from_utf8_lossy(&refused.stderr).contains("ffmpeg")
            && !folder.path("out.mp4").exists()
    );
}

#[test]
fn timings_add_up_to_the_seconds() {
    let Some(_) = gpu() else { return };
    let folder = Folder::new();
    folder.write(
        "rows.csv",
        "t,x,y\na,1,2\na,2,5\na,3,6\nb,1,1\nb,2,1\nb,4,3\n",
    );
    let lines = [
        format!("{GAPS} -o out.npy --max-iter 3"),
        "fit rows.csv --task t --target y --model ridge -o model".into(),
        "compress out.npy -o out.mfz --psnr 30".into(),
    ];
    for (line, device) in lines.iter().flat_map(|line| [(line, "cpu"), (line, "gpu")]) {
        let report = folder.run(&format!("{line} --device {device}"));
        let parts =
            ["prepare", "validate", "solve", "transfer"].map(|key| number(&report["timings"][key]));
        assert_close(parts.iter().sum(), number(&report["seconds"]), 1e-9, line);
        assert_eq!(parts[3] > 0.0, device == "gpu", "{line}");
    }
}

#[test]
fn a_named_gpu_takes_the_final_fit_and_small_trials_only_on_request() {
    let Some(_) = gpu() else { return };
    let folder = Folder::new();
    folder.write(
        "rows.csv",
        "t,x,y\na,1,2\na,2,5\na,3,6\na,4,9\nb,1,1\nb,2,1\nb,4,3\nb,5,3\n",
    );
    for line in [
        "complete $FIXTURES/completion/gaps.npy --penalty smooth --folds 2 --tension 1 -o out.npy",
        "fit rows.csv --task t --target y --model ridge --folds 2 -o model",
    ] {
        let [named, only] = [("gpu", "cpu"), ("gpu-only", "gpu")].map(|(device, trials)| {
            let report = folder.run(&format!("{line} --device {device}"));
            assert_eq!(report["device"]["kind"], "gpu");
            assert_eq!(report["validation"][0]["device"], trials, "{line}");
            assert!(number(&report["host_seconds"]) > 0.0);
            ["dispatches", "submissions", "buffers"].map(|key| number(&report["transfers"][key]))
        });
        assert!(
            named[0] > named[1] && named[1] > 0.0 && named[2] == 3.0,
            "{named:?}"
        );
        assert!(only[0] > 5.0 * named[0], "{only:?}");
    }
}

#[test]
fn bench_compares_the_backends() {
    let Some(_) = gpu() else { return };
    let report = Folder::new().run("bench --input $FIXTURES/completion/gaps.npy");
    let on_gpu = &report["results"][1];
    assert!(
        number(&on_gpu["difference"]) < 1e-3
            && ["speed_up", "prepare_seconds", "transfer_seconds"]
                .iter()
                .all(|key| number(&on_gpu[key]) > 0.0)
            && on_gpu["software"].is_boolean(),
        "{report}"
    );
}

#[test]
fn an_output_replaces_no_input() {
    let (folder, table) = (Folder::new(), "x,y\n1,2\n2,4\n");
    folder.write("in.csv", table);
    folder.fails("fit in.csv --target y -o ./in.csv", 2, &["also an input"]);
    folder.fails(
        "fit in.csv --target y -o out --report out",
        2,
        &["another output"],
    );
    assert_eq!(folder.text("in.csv"), table);
}
