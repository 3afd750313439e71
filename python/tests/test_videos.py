"""The timing, colours and masks of videos and pictures in the command."""

import json
import signal
import subprocess
import time

import numpy as np
import pytest
from PIL import Image

pytestmark = pytest.mark.usefixtures("here")
CLIP = "-f lavfi -i testsrc2=size=48x32:rate=10:duration=2"
QUICK = ["--keep", 0.9, "--penalty", "none"]


def ffmpeg(options):
    words = ["ffmpeg", "-v", "error", "-y", *options.split()]
    return subprocess.run(words, capture_output=True, check=True).stdout


def times(path, stream):
    options = f"-v error -select_streams {stream} -show_entries packet=pts_time -of json {path}"
    packets = json.loads(subprocess.check_output(["ffprobe", *options.split()]))["packets"]
    return np.sort([float(packet["pts_time"]) for packet in packets])


def pixels(path):
    raw = ffmpeg(f"-i {path} -vsync passthrough -f rawvideo -pix_fmt rgb24 -")
    return np.frombuffer(raw, np.uint8).reshape(-1, 32, 48, 3).astype(float)


@pytest.mark.parametrize("kind", ["mp4", "mkv", "mov"])
def test_each_frame_keeps_its_time(command, kind):
    slowing = "-vf setpts=PTS+gt(N\\,9)*(N-9)*3 -vsync passthrough"
    ffmpeg(f"{CLIP} -f lavfi -i sine=duration=5 {slowing} -c:a aac in.{kind}")
    assert not command("complete", f"in.{kind}", "-o", f"out.{kind}", *QUICK)["warnings"]
    old, new = (times(name, "v") - times(name, "a")[0] for name in (f"in.{kind}", f"out.{kind}"))
    assert np.ptp(np.diff(old)) > 0.2
    assert np.allclose(new, old, atol=0.002)
    warnings = command("complete", f"in.{kind}", "-o", "out.y4m", *QUICK)["warnings"]
    assert "variable frame rate" in warnings[0]


@pytest.mark.parametrize("kind", ["ts", "mts", "mpg", "mp4"])
def test_sound_that_starts_late_still_does(command, kind):
    ffmpeg(f"{CLIP} -itsoffset 0.8 -f lavfi -i sine=duration=1 -r 25 in.{kind}")
    command("complete", f"in.{kind}", "-o", f"out.{kind}", *QUICK)
    options = ["-v", "error", "-show_entries", "stream=codec_type,start_time", "-of", "json"]

    def delay(path):
        streams = json.loads(subprocess.check_output(["ffprobe", *options, path]))["streams"]
        starts = {stream["codec_type"]: float(stream["start_time"]) for stream in streams}
        return starts["audio"] - starts["video"]

    assert delay(f"in.{kind}") > 0.7
    assert delay(f"out.{kind}") == pytest.approx(delay(f"in.{kind}"), abs=0.03)


def test_a_gif_has_the_clips_colours(command):
    ffmpeg(f"{CLIP} -vf hue=s=0.3 -c:v ffv1 -pix_fmt bgr0 in.mkv")
    command("complete", "in.mkv", "-o", "out.gif", "--penalty", "none")
    assert np.sqrt(np.mean((pixels("out.gif") - pixels("in.mkv")) ** 2)) < 2.55


@pytest.mark.parametrize(
    ("options", "lost"),
    [
        ("-c:v ffv1 -pix_fmt bgra", "transparency"),
        ("-c:v ffv1 -field_order tt -vf setfield=tff", "field order"),
    ],
)
def test_what_a_video_loses_is_named(command, options, lost):
    ffmpeg(f"{CLIP} {options} in.mkv")
    assert lost in command("complete", "in.mkv", "-o", "out.mkv", *QUICK)["warnings"][0]


ENDLESS = "--keep 0.5 --penalty trace --lambda 0 --precision f64 --tol 1e-30 --max-iter 100000000"


def test_a_rate_that_a_container_cannot_hold_is_refused_first(refusal):
    ffmpeg(f"{CLIP} -r 17 in.y4m")
    assert "17/1 frames a second" in refusal(
        "complete", "in.y4m", "-o", "out.mxf", *ENDLESS.split()
    )


def test_a_hangup_leaves_no_draft(program, here):
    ffmpeg(f"{CLIP} -s 160x120 in.y4m")
    running = subprocess.Popen([program, "complete", "in.y4m", "-o", "out.y4m", *ENDLESS.split()])
    while not list(here.glob(".modefold-*/draft.y4m")) and running.poll() is None:
        time.sleep(0.05)
    running.send_signal(signal.SIGHUP)
    assert running.wait(30) == -signal.SIGHUP
    assert [path.name for path in here.iterdir()] == ["in.y4m"]


def test_a_mask_may_be_a_video(command):
    ffmpeg(f"{CLIP} -c:v ffv1 -pix_fmt bgr0 in.mkv")
    holes = np.zeros((20, 32, 48), np.uint8)
    for frame in range(20):
        holes[frame, 8:16, frame : frame + 6] = 255
    holes.tofile("holes.raw")
    ffmpeg("-f rawvideo -pix_fmt gray -s 48x32 -r 10 -i holes.raw -pix_fmt yuv420p holes.mp4")
    np.save("holes.npy", holes[..., None])
    for name in ("holes.mp4", "holes.npy"):
        command("complete", "in.mkv", "--holes", name, "--penalty", "none", "-o", f"{name}.npy")
    assert np.array_equal(np.load("holes.mp4.npy"), np.load("holes.npy.npy"))


def test_black_paint_on_a_clear_layer_marks_the_holes(command):
    y, x = np.mgrid[:32, :32]
    picture = np.dstack([60 + 3 * x, 40 + 4 * y, 150 - x - y]).astype(np.uint8)
    scratch = ((y == 15) & (x > 4) & (x < 27))[..., None]
    Image.fromarray(np.where(scratch, 255, picture).astype(np.uint8)).save("in.png")
    Image.fromarray((scratch * [0, 0, 0, 255]).astype(np.uint8)).save("layer.png")
    command("complete", "in.png", "--holes", "layer.png", "-o", "out.png")
    assert np.abs(np.array(Image.open("out.png")).astype(int) - picture).max() < 10
