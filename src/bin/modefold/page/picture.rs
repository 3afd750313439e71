//! An array as a captioned PNG inside the page.

use anyhow::{Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use image::codecs::png::PngEncoder;
use image::{Rgb, RgbImage};
use maud::{Markup, html};
use ndarray::{ArrayViewD, Axis};

/// A longer side is thinned to this, which keeps the page small.
const MAX_SIDE: usize = 1024;
/// A longer, thinner array is stretched to stay legible.
const MAX_ASPECT: f64 = 4.0;
const MISSING: Rgb<u8> = Rgb([214, 92, 168]);

pub struct Picture<'a> {
    pub caption: &'a str,
    /// Height x width, drawn in grey, or height x width x channels. NaN is pink, or
    /// dark in a pixel that has another channel.
    pub values: ArrayViewD<'a, f32>,
    /// The values of black and of white.
    pub range: (f32, f32),
}

impl Picture<'_> {
    pub(super) fn render(&self) -> Result<Markup> {
        let image = self.paint()?;
        let mut png = Vec::new();
        image.write_with_encoder(PngEncoder::new(&mut png))?;
        let shape = self.values.shape();
        let aspect = (shape[1] as f64 / shape[0] as f64).clamp(1.0 / MAX_ASPECT, MAX_ASPECT);
        Ok(html! {
            figure style=(format!("--aspect: {aspect:.4}")) {
                img alt=(self.caption) src={ "data:image/png;base64," (BASE64_STANDARD.encode(png)) };
                figcaption {
                    (self.caption)
                    @if image.pixels().any(|&pixel| pixel == MISSING) { small { " (pink is missing)" } }
                }
            }
        })
    }

    fn paint(&self) -> Result<RgbImage> {
        let mut values = self.values.view();
        if values.ndim() == 2 {
            values.insert_axis_inplace(Axis(2));
        }
        let [height @ (1..), width @ (1..), channels @ 1..=4] = *values.shape() else {
            bail!("cannot draw an array of shape {:?}", self.values.shape());
        };
        // A second or fourth channel is transparency.
        let shown = if channels < 3 { [0; 3] } else { [0, 1, 2] };
        let (black, white) = self.range;
        let level = |value: f32| {
            if white > black {
                (255.0 * ((value - black) / (white - black))).round() as u8
            } else {
                128
            }
        };
        let (rows, columns) = (height.min(MAX_SIDE), width.min(MAX_SIDE));
        Ok(RgbImage::from_fn(columns as u32, rows as u32, |x, y| {
            let (row, column) = (y as usize * height / rows, x as usize * width / columns);
            let pixel = shown.map(|channel| values[[row, column, channel]]);
            if pixel.iter().all(|value| value.is_nan()) {
                MISSING
            } else {
                Rgb(pixel.map(level))
            }
        }))
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{ArrayD, array};

    use super::*;

    fn paint(values: ArrayD<f32>) -> Result<RgbImage> {
        Picture {
            caption: "",
            values: values.view(),
            range: (0.0, 10.0),
        }
        .paint()
    }

    #[test]
    fn values_span_black_to_white_and_nan_stands_out() {
        let image = paint(array![[-1.0, 2.0, 11.0, f32::NAN]].into_dyn()).unwrap();
        assert_eq!(
            image.into_raw(),
            [[0; 3], [51; 3], [255; 3], MISSING.0].concat()
        );
        assert_eq!(
            paint(array![[[10.0, f32::NAN, 2.0]]].into_dyn())
                .unwrap()
                .into_raw(),
            [255, 0, 51]
        );
    }

    #[test]
    fn long_sides_are_thinned_and_other_shapes_refused() {
        assert_eq!(
            paint(ArrayD::zeros(vec![5000, 3])).unwrap().dimensions(),
            (3, 1024)
        );
        assert!(paint(ArrayD::zeros(vec![0, 3])).is_err());
    }
}
