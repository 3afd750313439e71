//! PNG and JPEG images as arrays.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;
use image::{ColorType, DynamicImage, ImageDecoder, ImageEncoder, ImageFormat, ImageReader};
use modefold::Element;
use ndarray::{ArrayD, ArrayViewD};

use super::atomic;
use super::extras::Extras;
use super::kind::extension;
use super::levels::Levels;

const MAX_IMAGE_PIXELS: u64 = 100_000_000;
const JPEG_QUALITY: u8 = 95;

/// Reads an upright `U8` or `U16` image: height x width for grey, else height x width x channels.
pub fn read(path: &Path) -> Result<(ArrayD<f32>, Element, Extras)> {
    let (image, _, icc_profile) = decode(path)?;
    let color = image.color();
    let mut shape = vec![image.height() as usize, image.width() as usize];
    if color.channel_count() > 1 {
        shape.push(color.channel_count().into());
    }
    let bytes = image.as_bytes();
    let (values, element) = if color.bytes_per_pixel() == color.channel_count() {
        (
            bytes.iter().map(|&value| value.into()).collect(),
            Element::U8,
        )
    } else {
        let samples = bytes.as_chunks().0.iter();
        (
            samples
                .map(|&sample| u16::from_ne_bytes(sample).into())
                .collect(),
            Element::U16,
        )
    };
    Ok((
        ArrayD::from_shape_vec(shape, values)?,
        element,
        Extras {
            icc_profile,
            ..Extras::default()
        },
    ))
}

/// Reads a mask that is true where a pixel is neither black nor transparent. On a clear layer, black
/// paint counts too. It broadcasts against `frame`, the shape of the image or of one video frame.
pub fn read_mask(path: &Path, frame: &[usize]) -> Result<ArrayD<bool>> {
    let (image, format, _) = decode(path)?;
    let mut shape = vec![image.height() as usize, image.width() as usize];
    ensure!(
        frame.starts_with(&shape),
        "the mask {} has height and width {shape:?}, but the picture has shape {frame:?}",
        path.display()
    );
    shape.resize(frame.len(), 1);
    let observed = if format == Some(ImageFormat::Jpeg) {
        // JPEG leaves ripples in the black beside each edge.
        let grey = image.into_luma8().into_raw();
        let half = grey.iter().max().map_or(0, |brightest| brightest / 2);
        grey.iter().map(|&value| value > half).collect()
    } else {
        let pixels = image.into_rgba16();
        let painted = pixels.pixels().filter(|pixel| pixel[3] > 0);
        let (count, all) = (painted.clone().count(), pixels.pixels().len());
        let is_black = |pixel: &image::Rgba<u16>| pixel.0[..3] == [0; 3];
        let is_layer = 2 * count < all || (count < all && painted.clone().all(is_black));
        let marks = pixels
            .pixels()
            .map(|pixel| pixel[3] > 0 && (is_layer || !is_black(pixel)));
        marks.collect()
    };
    Ok(ArrayD::from_shape_vec(shape, observed)?)
}

/// Returns the upright image, its format and its ICC profile.
fn decode(path: &Path) -> Result<(DynamicImage, Option<ImageFormat>, Option<Vec<u8>>)> {
    let attempt = || {
        let reader = ImageReader::open(path)?.with_guessed_format()?;
        let format = reader.format();
        let mut decoder = reader.into_decoder()?;
        let (width, height) = decoder.dimensions();
        ensure!(
            u64::from(width) * u64::from(height) <= MAX_IMAGE_PIXELS,
            "it is {width}x{height}, and the limit is {MAX_IMAGE_PIXELS} pixels"
        );
        let (orientation, profile) = (decoder.orientation()?, decoder.icc_profile()?);
        let mut image = DynamicImage::from_decoder(decoder)?;
        image.apply_orientation(orientation);
        Ok((image, format, profile))
    };
    attempt().with_context(|| format!("cannot read {}", path.display()))
}

/// The bits per sample with which `path` is written.
pub fn bits(path: &Path, levels: Levels) -> i32 {
    if levels.needs_16_bits() && extension(path) == "png" {
        16
    } else {
        8
    }
}

/// Writes a PNG or JPEG, by extension, and returns what it has kept. A JPEG has no transparency.
pub fn write<T: Copy + Into<f64>>(
    path: &Path,
    array: ArrayViewD<T>,
    levels: Levels,
    extras: &Extras,
) -> Result<Extras> {
    let (height, width, channels) = match *array.shape() {
        [height, width] => (height, width, 1),
        [height, width, channels @ 1..=4] => (height, width, channels),
        _ => bail!(
            "{}: an image is height x width, with up to 4 channels, but the shape is {:?}; use .npy",
            atomic::cannot_write(path),
            array.shape()
        ),
    };
    let (height, width) = (u32::try_from(height)?, u32::try_from(width)?);
    let narrow = [
        ColorType::L8,
        ColorType::La8,
        ColorType::Rgb8,
        ColorType::Rgba8,
    ];
    let wide = [
        ColorType::L16,
        ColorType::La16,
        ColorType::Rgb16,
        ColorType::Rgba16,
    ];
    let values = array.iter().map(|&value| value.into());
    // An ICC profile is kept only if its colour space is the output's, so a CMYK one is dropped.
    let space: &[u8] = if channels < 3 { b"GRAY" } else { b"RGB " };
    let icc_profile = extras
        .icc_profile
        .clone()
        .filter(|profile| profile.get(16..20) == Some(space));
    let (size, profile) = ([width, height], icc_profile.clone());
    atomic::write(path, |out| {
        if extension(path) != "png" {
            let opaque = if channels < 3 { 1 } else { 3 };
            let colours = values.enumerate().filter(|(at, _)| at % channels < opaque);
            let bytes = colours.map(|(_, value)| levels.byte(value)).collect();
            encode(
                JpegEncoder::new_with_quality(out, JPEG_QUALITY),
                bytes,
                size,
                narrow[opaque - 1],
                profile,
            )
        } else if levels.needs_16_bits() {
            let bytes = values
                .flat_map(|value| (levels.scale(value, 65535.0).round() as u16).to_ne_bytes());
            encode(
                PngEncoder::new(out),
                bytes.collect(),
                size,
                wide[channels - 1],
                profile,
            )
        } else {
            let bytes = values.map(|value| levels.byte(value)).collect();
            encode(
                PngEncoder::new(out),
                bytes,
                size,
                narrow[channels - 1],
                profile,
            )
        }
    })?;
    Ok(Extras {
        icc_profile,
        ..Extras::default()
    })
}

fn encode(
    mut encoder: impl ImageEncoder,
    bytes: Vec<u8>,
    [width, height]: [u32; 2],
    colours: ColorType,
    icc_profile: Option<Vec<u8>>,
) -> Result<()> {
    icc_profile
        .map(|profile| encoder.set_icc_profile(profile))
        .transpose()?;
    Ok(encoder.write_image(&bytes, width, height, colours.into())?)
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::super::testing::{Scratch, assert_fails};
    use super::*;

    #[test]
    fn png_round_trips_in_both_depths() {
        let scratch = Scratch::new();
        let path = scratch.path("a.PNG");
        for (image, element) in [
            (array![[0f32, 300.0, 65535.0]].into_dyn(), Element::U16),
            (
                array![[[1.0, 2.0, 3.0]], [[4.0, 5.0, 255.0]]].into_dyn(),
                Element::U8,
            ),
        ] {
            write(
                &path,
                image.view(),
                Levels::of(element, []),
                &Extras::default(),
            )
            .unwrap();
            let (found, found_element, _) = read(&path).unwrap();
            assert_eq!((found, found_element), (image, element));
        }
        assert_fails(
            write(
                &path,
                ArrayD::<f32>::zeros(vec![2, 2, 5]).view(),
                Levels::BYTE,
                &Extras::default(),
            ),
            "[2, 2, 5]",
        );
    }

    #[test]
    fn masks_survive_jpeg_and_broadcast() {
        let scratch = Scratch::new();
        let mask = ArrayD::from_shape_fn(vec![9, 14, 1], |at| (at[0] + at[1]) % 5 > 1);
        for (name, white) in [("m.jpg", 255.0), ("m.png", 1.0)] {
            let path = scratch.path(name);
            write(
                &path,
                mask.mapv(|on| f32::from(on) * white).view(),
                Levels::BYTE,
                &Extras::default(),
            )
            .unwrap();
            assert_eq!(read_mask(&path, &[9, 14, 3]).unwrap(), mask);
            assert_fails(read_mask(&path, &[14, 9]), "[9, 14]");
        }
    }

    #[test]
    fn exif_orientation_is_applied() {
        let turn_clockwise = b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
        let mut bytes = Vec::new();
        let mut encoder = PngEncoder::new(&mut bytes);
        encoder.set_exif_metadata(turn_clockwise.to_vec()).unwrap();
        encoder
            .write_image(&[1, 2], 2, 1, ColorType::L8.into())
            .unwrap();
        let (image, ..) = read(&Scratch::new().file("a.png", bytes)).unwrap();
        assert_eq!(image, array![[1.0], [2.0]].into_dyn());
    }
}
