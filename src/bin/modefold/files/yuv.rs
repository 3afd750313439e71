//! `.y4m` video, whose frames are BT.601 YUV, as RGB.

use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use ndarray::ArrayView3;
use y4m::Colorspace::{self, C422, C422p10, C422p12, C444, C444p10, C444p12};

use super::extras::{Extras, aspect};
use super::frame_format::{Format, FrameRate, Size};

/// The shares of red, green and blue in luma.
const RED: f32 = 0.299;
const BLUE: f32 = 0.114;
const GREEN: f32 = 1.0 - RED - BLUE;
/// In limited range, luma starts at 16 and has 219 steps, and chroma has 224.
const BLACK: f32 = 16.0;
const LUMA_SCALE: f32 = 219.0 / 255.0;
const CHROMA_SCALE: f32 = 224.0 / 255.0;
const MAX_HEADER_BYTES: u64 = 1024;

#[derive(Debug, thiserror::Error)]
#[error("its colour format is not 4:2:0, 4:2:2, 4:4:4 or mono in 8 to 12 bits")]
pub struct OtherColours;

pub struct Reader {
    decoder: y4m::Decoder<Arc<File>>,
    /// The file position tells a truncated frame from the end, which the decoder reports alike.
    file: Arc<File>,
    full_range: bool,
    pub format: Format,
    pub extras: Extras,
}

impl Reader {
    pub fn open(path: &Path) -> Result<Self> {
        let mut file = Arc::new(File::open(path)?);
        let mut head = Vec::new();
        file.as_ref()
            .take(MAX_HEADER_BYTES)
            .read_to_end(&mut head)?;
        let (format, aspect) = format_in_header(&head)?;
        file.rewind()?;
        let decoder = y4m::decode(file.clone())?;
        let has = |wanted: &[u8]| {
            decoder
                .get_raw_params()
                .split(|&byte| byte == b' ')
                .any(|field| field == wanted)
        };
        let (full_range, is_interlaced) = (has(b"XCOLORRANGE=FULL"), has(b"It") || has(b"Ib"));
        Ok(Self {
            decoder,
            file,
            full_range,
            format,
            extras: Extras {
                aspect,
                is_interlaced,
                ..Extras::default()
            },
        })
    }

    /// The next frame's pixels, row after row.
    pub fn next_frame(&mut self) -> Result<Option<Vec<u16>>> {
        if self.file.stream_position()? == self.file.metadata()?.len() {
            return Ok(None);
        }
        let colorspace = self.decoder.get_colorspace();
        match self.decoder.read_frame() {
            Ok(frame) => Ok(Some(to_rgb(
                &frame,
                self.format.size,
                colorspace,
                self.full_range,
            ))),
            Err(y4m::Error::EOF) => bail!("the file is cut short"),
            Err(y4m::Error::ParseError(_)) => bail!("the frame is damaged"),
            Err(other) => Err(other.into()),
        }
    }
}

/// The format and the sample aspect that a stream starting with `head` declares.
pub fn format_in_header(head: &[u8]) -> Result<(Format, Option<[usize; 2]>)> {
    // The y4m crate multiplies the sides unchecked.
    let line =
        String::from_utf8_lossy(head.split(|&byte| byte == b'\n').next().unwrap_or_default());
    for side in line
        .split(' ')
        .filter_map(|field| field.strip_prefix(['W', 'H']))
    {
        Size::new(side.parse().context("its header is damaged")?, 1)?;
    }
    let decoder = y4m::decode(head).map_err(|error| match error {
        y4m::Error::UnknownColorspace => OtherColours.into(),
        y4m::Error::OutOfMemory => anyhow!("its frames are over 1 GB each"),
        _ => anyhow!("it is not a YUV4MPEG2 video"),
    })?;
    let rate = match decoder.get_framerate() {
        // In y4m, a zero means that the rate is unknown.
        y4m::Ratio { num: 0, .. } | y4m::Ratio { den: 0, .. } => FrameRate::default(),
        y4m::Ratio { num, den } => FrameRate {
            frames: num,
            seconds: den,
        },
    };
    let format = Format {
        size: Size::new(decoder.get_width(), decoder.get_height())?,
        rate,
        is_deep: decoder.get_bit_depth() > 8,
    };
    let y4m::Ratio { num, den } = decoder.get_pixel_aspect();
    Ok((format, aspect(num, den)))
}

fn to_rgb(frame: &y4m::Frame, size: Size, colorspace: Colorspace, full_range: bool) -> Vec<u16> {
    let (across, down) = match colorspace {
        C444 | C444p10 | C444p12 => (1, 1),
        C422 | C422p10 | C422p12 => (2, 1),
        _ => (2, 2),
    };
    let depth = colorspace.get_bit_depth();
    let sample = |plane: &[u8], at: usize| match depth {
        _ if plane.is_empty() => 128.0,
        8 => f32::from(plane[at]),
        _ => {
            f32::from(u16::from_le_bytes([plane[2 * at], plane[2 * at + 1]]))
                / (1 << (depth - 8)) as f32
        }
    };
    let top: f32 = if depth > 8 { 65535.0 } else { 255.0 };
    let (black, luma_scale, chroma_scale) = if full_range {
        let scale = (256.0 - 0.5f32.powi(depth as i32 - 8)) / 255.0;
        (0.0, scale, scale)
    } else {
        (BLACK, LUMA_SCALE, CHROMA_SCALE)
    };
    let mut rgb = Vec::with_capacity(size.width * size.height * 3);
    for row in 0..size.height {
        for column in 0..size.width {
            let at = row / down * size.width.div_ceil(across) + column / across;
            let chroma = |plane| (sample(plane, at) - 128.0) / chroma_scale;
            let luma =
                (sample(frame.get_y_plane(), row * size.width + column) - black) / luma_scale;
            let red = luma + 2.0 * (1.0 - RED) * chroma(frame.get_v_plane());
            let blue = luma + 2.0 * (1.0 - BLUE) * chroma(frame.get_u_plane());
            let green = (luma - RED * red - BLUE * blue) / GREEN;
            rgb.extend(
                [red, green, blue].map(|value| (value * (top / 255.0) + 0.5).min(top) as u16),
            );
        }
    }
    rgb
}

fn to_byte(value: f32) -> u8 {
    (value + 0.5) as u8
}

/// Writes 4:4:4 in limited range, which is what players assume.
pub struct Writer(y4m::Encoder<File>);

impl Writer {
    pub fn new(file: File, Format { size, rate, .. }: Format, extras: &Extras) -> Result<Self> {
        let [wide, high] = extras.aspect.unwrap_or([1, 1]);
        let encoder = y4m::encode(
            size.width,
            size.height,
            y4m::Ratio::new(rate.frames, rate.seconds),
        )
        .with_colorspace(C444)
        .with_pixel_aspect(y4m::Ratio::new(wide, high))
        .append_vendor_extension(y4m::VendorExtensionString::new(
            b"COLORRANGE=LIMITED".into(),
        )?);
        Ok(Self(encoder.write_header(file)?))
    }

    pub fn write_frame(&mut self, frame: ArrayView3<u8>) -> Result<()> {
        let [mut y, mut u, mut v] = [const { Vec::new() }; 3];
        for pixel in frame.rows() {
            let [red, green, blue] = [0, 1, 2].map(|channel| f32::from(pixel[channel]));
            let luma = RED * red + GREEN * green + BLUE * blue;
            y.push(to_byte(BLACK + LUMA_SCALE * luma));
            u.push(to_byte(
                128.0 + CHROMA_SCALE * (blue - luma) / (2.0 * (1.0 - BLUE)),
            ));
            v.push(to_byte(
                128.0 + CHROMA_SCALE * (red - luma) / (2.0 * (1.0 - RED)),
            ));
        }
        Ok(self.0.write_frame(&y4m::Frame::new([&y, &u, &v], None))?)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::testing::{Scratch, assert_fails, seeded};
    use super::*;

    fn first_frame(fields: &str, data: &[u8]) -> Result<Option<Vec<u16>>> {
        let bytes = [format!("YUV4MPEG2 {fields}\nFRAME\n").as_bytes(), data].concat();
        Reader::open(&Scratch::new().file("a.y4m", bytes))?.next_frame()
    }

    #[test]
    fn layouts_and_ranges() {
        let pixels = |fields, data| first_frame(fields, data).unwrap().unwrap();
        let red_red_white = [254, 0, 0, 254, 0, 0, 255, 255, 255];
        assert_eq!(
            pixels("W3 H1 C420jpeg", &[81, 81, 235, 90, 128, 240, 128]),
            red_red_white
        );
        assert_eq!(
            pixels("W1 H3 C420", &[81, 81, 235, 90, 128, 240, 128]),
            red_red_white
        );
        assert_eq!(
            pixels("W1 H2 C422", &[81, 16, 90, 128, 240, 128]),
            [254, 0, 0, 0, 0, 0]
        );
        assert_eq!(pixels("W1 H1 C444p10", &[172, 3, 0, 2, 0, 2]), [65535; 3]);
        assert_eq!(pixels("W1 H1 Cmono XCOLORRANGE=FULL", &[16]), [16; 3]);
    }

    #[test]
    fn damage_is_named() {
        assert_fails(first_frame("W2 H2 C444", &[0; 11]), "cut short");
        assert_fails(
            first_frame("W99999999999 H99999999999", &[]),
            "sides must be",
        );
    }

    proptest! {
        #![proptest_config(seeded())]
        #[test]
        fn no_bytes_panic(
            fields in "W[0-4] H[0-4]( C(420|422p10|444|mono|mono12|x)| F[0-9]:[0-9]| [WH][0-9]{6,20}| .{0,3}){0,3}",
            data in prop::collection::vec(any::<u8>(), 0..100),
        ) {
            first_frame(&fields, &data).ok();
            format_in_header(&data).ok();
        }
    }
}
