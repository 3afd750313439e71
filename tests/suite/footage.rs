//! Video and pictures keep their length, depth and extras, or a warning says what was lost.

use std::process::Command;

use image::codecs::png::{PngDecoder, PngEncoder};
use image::{ColorType, ImageDecoder, ImageEncoder};
use modefold::ndarray::ArrayD;
use npyz::Order;

use crate::support::*;

const QUICK: &str = "--penalty smooth --lambda 0 --keep 0.9";
const SOURCE: &str = "-f lavfi -i testsrc=size=32x24:rate=30:duration=1";

fn call(folder: &Folder, program: &str, line: &str) -> String {
    let mut command = Command::new(program);
    let output = command
        .args(["-v", "error"])
        .args(line.split_whitespace())
        .current_dir(folder.path(""))
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

fn probe(folder: &Folder, name: &str, entries: &str) -> String {
    call(
        folder,
        "ffprobe",
        &format!("-show_entries {entries} -of csv=p=0 {name}"),
    )
}

#[test]
fn a_variable_frame_rate_keeps_its_duration() {
    let Some(folder) = with_ffmpeg() else { return };
    let late = "settb=1/6000,setpts=PTS+48*(eq(N\\,5)+eq(N\\,9)) -enc_time_base 1/6000";
    let paused = "settb=1/100,setpts=4*N+30*gt(N\\,10)+50*gt(N\\,20) -enc_time_base 1/100";
    for (name, times) in [
        ("phone.mp4", late),
        ("paused.gif", paused),
        ("paused.mkv", paused),
    ] {
        call(
            &folder,
            "ffmpeg",
            &format!("{SOURCE} -vf {times} -vsync passthrough {name}"),
        );
        folder.run(&format!("complete {name} {QUICK} -o out.mp4"));
        let [given, found] = [name, "out.mp4"].map(|name| {
            probe(&folder, name, "format=duration")
                .trim()
                .parse()
                .unwrap()
        });
        assert_close(found, given, 0.04, name);
    }
}

#[test]
fn depth_is_kept_in_an_array_and_its_loss_is_named() {
    let Some(folder) = with_ffmpeg() else { return };
    let ramp = ArrayD::from_shape_fn(vec![4, 24, 32, 3], |at| {
        (9000 + 13 * (768 * at[0] + 32 * at[1] + at[2])) as u16
    });
    folder.write(
        "ramp.raw",
        ramp.iter()
            .step_by(3)
            .flat_map(|value| value.to_le_bytes())
            .collect::<Vec<u8>>(),
    );
    let raw = "-f rawvideo -pix_fmt gray16le -video_size 32x24 -i ramp.raw -strict -1";
    for (name, options, tolerance) in [
        ("grey.mkv", "-c:v ffv1", 0.0),
        ("grey.y4m", "", 0.0),
        ("ten.mkv", "-c:v ffv1 -pix_fmt yuv420p10le", 250.0),
        ("ten.y4m", "-pix_fmt yuv444p10le", 250.0),
    ] {
        call(&folder, "ffmpeg", &format!("{raw} {options} {name}"));
        folder.run(&format!("complete {name} -o out.npy"));
        let found = read_npy::<f32>(folder.path("out.npy"));
        assert_close(distance(&found, &ramp), 0.0, tolerance, name);
        let levels: std::collections::BTreeSet<u32> =
            found.iter().map(|value| value.to_bits()).collect();
        assert!(levels.len() > 400, "{name}");
        assert_warns(
            &folder.run(&format!("complete {name} -o out.mp4")),
            "depth of 8 bits",
        );
    }
}

#[test]
fn sound_aspect_and_colour_tags_are_kept_or_named() {
    let Some(folder) = with_ffmpeg() else { return };
    let tags = "-vf format=yuv420p,setsar=4/3,setparams=colorspace=bt709:color_primaries=bt709:color_trc=bt709";
    call(
        &folder,
        "ffmpeg",
        &format!("{SOURCE} -f lavfi -i sine=duration=1 {tags} in.mp4"),
    );
    let report = folder.run(&format!("complete in.mp4 {QUICK} -o out.mp4"));
    assert!(
        !report["warnings"].to_string().contains("dropped"),
        "{report}"
    );
    let entries =
        "stream=codec_name,sample_aspect_ratio,color_space,color_primaries,color_transfer";
    assert_eq!(
        probe(&folder, "out.mp4", entries),
        probe(&folder, "in.mp4", entries)
    );
    let report = folder.run(&format!("complete in.mp4 {QUICK} -o out.y4m"));
    assert_warns(
        &report,
        "the input's sound, colour primaries (bt709), colour transfer (bt709)",
    );
    assert_warns(
        &folder.run("compress out.y4m --psnr 20 -o out.mfz"),
        "sample aspect (4:3)",
    );
}

#[test]
fn an_icc_profile_is_kept_or_named() {
    let (folder, mut png) = (Folder::new(), Vec::new());
    let profile = [&[0; 16][..], b"RGB ", &[7; 200]].concat();
    let mut encoder = PngEncoder::new(&mut png);
    encoder.set_icc_profile(profile.clone()).unwrap();
    encoder
        .write_image(&[90; 8 * 8 * 3], 8, 8, ColorType::Rgb8.into())
        .unwrap();
    folder.write("in.png", png);
    folder.run(&format!("complete in.png {QUICK} -o between.jpg"));
    folder.run(&format!("complete between.jpg {QUICK} -o out.png"));
    let written = std::io::Cursor::new(std::fs::read(folder.path("out.png")).unwrap());
    assert_eq!(
        PngDecoder::new(written).unwrap().icc_profile().unwrap(),
        Some(profile)
    );
    assert_warns(
        &folder.run(&format!("complete in.png {QUICK} -o out.npy")),
        "ICC profile",
    );
}

#[test]
fn fractions_and_16_bits_are_scaled_to_the_format() {
    let folder = Folder::new();
    let bytes = ArrayD::from_shape_fn(vec![8, 8, 3], |at| (30 * at[0] + 5 * at[1] + at[2]) as f64);
    folder.npy("fractions.npy", "<f8", Order::C, &(&bytes / 255.0));
    folder.npy(
        "deep.npy",
        "<u2",
        Order::C,
        &bytes.mapv(|byte| 257 * byte as u16),
    );
    folder.npy(
        "signed.npy",
        "<i2",
        Order::C,
        &bytes.mapv(|byte| (257.0 * byte - 32768.0) as i16),
    );
    folder.npy("beyond.npy", "<f8", Order::C, &(&bytes - 7.0));
    let through = |input: &str, name: &str| {
        folder.run(&format!("complete {input}.npy -o {name}"));
        folder.run(&format!("complete {name} -o back.npy"));
        read_npy::<f32>(folder.path("back.npy"))
    };
    assert_eq!(distance(&through("fractions", "out.png"), &bytes), 0.0);
    assert_eq!(
        distance(&through("signed", "out.png"), &(&bytes * 257.0)),
        0.0
    );
    for input in ["fractions", "deep", "signed"] {
        assert!(
            distance(through(input, "out.y4m").iter().step_by(3), &bytes) <= 1.0,
            "{input}"
        );
    }
    assert_warns(
        &folder.run("complete beyond.npy -o out.png"),
        "5 values outside 0 to 255",
    );
}

#[cfg(unix)]
#[test]
fn sigterm_leaves_no_draft() {
    use rustix::process::{Pid, Signal, kill_process};
    let Some(folder) = with_ffmpeg() else { return };
    call(
        &folder,
        "ffmpeg",
        &format!("{SOURCE} -pix_fmt yuv420p in.y4m"),
    );
    let endless = "complete in.y4m --keep 0.1 --penalty trace --lambda 0 --tol 1e-30 --max-iter 1000000 -o out.mp4";
    let mut child = folder.command(endless).spawn().unwrap();
    let (files, mut sightings) = (|| folder.path("").read_dir().unwrap().count(), 0);
    // The check of the output makes a draft too, for a moment.
    while sightings < 10 {
        assert_eq!(child.try_wait().unwrap(), None);
        std::thread::sleep(std::time::Duration::from_millis(5));
        sightings += files() - 1;
    }
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    assert_eq!((child.wait().unwrap().code(), files()), (None, 1));
}
