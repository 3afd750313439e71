//! `modefold compress`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use modefold::Compression;
use ndarray::{ArrayD, Axis};

use crate::common::{Common, warn};
use crate::files::atomic::check_outputs;
use crate::files::extras::Extras;
use crate::files::frame_format::{FrameRange, Size};
use crate::files::kind::Kind;
use crate::files::npy::{self, Values};
use crate::files::video::VideoReader;
use crate::files::{atomic, picture};
use crate::summary;
use crate::usage::Usage;

/// The key of the note in which a compressed file stores a video's frame rate.
pub const RATE_NOTE: &str = "frame-rate";
/// A video is compressed whole, at about 70 bytes of memory for each value.
const LARGEST_VIDEO: usize = 1 << 28;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("bound").required(true))]
pub struct Arguments {
    /// A .npy array, an image or a video
    input: PathBuf,
    /// The compressed file
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The least PSNR of the decoded data
    #[arg(long, value_name = "DB", group = "bound")]
    psnr: Option<f64>,
    /// The greatest error of the decoded data, as a share of its norm
    #[arg(long, value_name = "RELATIVE", group = "bound")]
    error: Option<f64>,
    /// The greatest error of any entry
    #[arg(long, value_name = "ABSOLUTE", group = "bound")]
    max_error: Option<f64>,
    /// The frames of a video to read, counted from 0, without B
    #[arg(long, value_name = "A..B")]
    frames: Option<FrameRange>,
    /// Scale a video's frames to this size
    #[arg(long, value_name = "WxH")]
    size: Option<Size>,
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    check_outputs([&arguments.output], [&arguments.input])?;
    let bounded = (arguments.psnr.map(Compression::psnr))
        .or(arguments.error.map(Compression::relative_error))
        .or(arguments.max_error.map(Compression::max_error))
        .expect("a bound is required");
    let missing = common.missing_numbers().into_iter();
    let mut compression = missing.fold(bounded.device(&common.device()?), Compression::missing);
    let (values, element, extras) = match Kind::of(&arguments.input)? {
        Kind::Video => {
            let mut reader = VideoReader::open(
                &arguments.input,
                arguments.frames.unwrap_or_default(),
                arguments.size,
            )?;
            let (size, rate) = (reader.format().size, reader.format().rate);
            let mut frames = ArrayD::zeros(vec![0, size.height, size.width, 3]);
            while let Some(frame) = reader.next_frame()? {
                frames.push(Axis(0), frame.mapv(f32::from).into_dyn().view())?;
                ensure!(
                    frames.len() <= LARGEST_VIDEO,
                    "the video has over {LARGEST_VIDEO} values; take less with --frames or --size"
                );
            }
            compression = compression.note(RATE_NOTE, &format!("{}/{}", rate.frames, rate.seconds));
            (
                Values::F32(frames),
                reader.format().element(),
                reader.extras().clone(),
            )
        }
        _ if arguments.frames.is_some() || arguments.size.is_some() => {
            bail!(Usage("--frames and --size apply to a video".into()))
        }
        Kind::Image => picture::read(&arguments.input)
            .map(|(values, element, extras)| (Values::F32(values), element, extras))?,
        Kind::Npy => npy::read(&arguments.input)
            .map(|(values, element)| (values, element, Extras::default()))?,
        Kind::Table => bail!(Usage(
            "compress takes an array, an image or a video, not a table".into()
        )),
    };
    compression = compression.element(element);
    let compressed = match values {
        Values::F32(values) => compression.compress(values.view())?,
        Values::F64(values) => compression.compress(values.view())?,
    };
    atomic::write(&arguments.output, |file| {
        Ok(file.write_all(compressed.bytes())?)
    })?;
    let mut report = serde_json::to_value(compressed.report())?;
    warn(
        &mut report,
        extras.dropped(&Extras::default(), &arguments.output),
    );
    common.print(&report, &summary::text(&report))
}
