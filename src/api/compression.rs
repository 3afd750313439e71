//! Lossy compression of arrays, to an error bound.

use std::collections::BTreeMap;
use std::time::Instant;

use ndarray::{ArrayD, ArrayView, ArrayViewD, Dimension};

use super::{Device, DeviceInfo, ops};
use crate::backend::{Placer, Precision};
use crate::data::{Element, Real, spell};
use crate::error::{Error, Result, require};
use crate::io::packed::{self, Header};
use crate::model::compression;

/// Compresses an array of any order to an error bound, which is checked on the decoded data.
///
/// Each mode is rotated to its singular vectors, and the rounded core and factors go through xz. It
/// suits smooth or low-rank arrays. For ordinary video, a video codec does better.
///
/// ```
/// use modefold::ndarray::Array3;
/// use modefold::{Compression, decompress};
///
/// let field = Array3::from_shape_fn((40, 50, 60), |(i, j, k)| ((i + 2 * j + 3 * k) as f32 / 20.0).sin());
/// let packed = Compression::relative_error(1e-3).compress(field.view())?;
/// assert!(packed.report().ratio > 50.0);
/// assert_eq!(decompress(packed.bytes())?.array().shape(), [40, 50, 60]);
/// # Ok::<(), modefold::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Compression {
    bound: Bound,
    device: Device,
    element: Option<Element>,
    notes: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug)]
enum Bound {
    Psnr(f64),
    Relative(f64),
}

/// How a compression went. As JSON, this is the command's report.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct CompressionReport {
    /// The compressed size.
    pub bytes: usize,
    /// The size of the array in its element type, over `bytes`.
    pub ratio: f64,
    /// The decoded array's PSNR in dB, unless it is exact.
    pub psnr: Option<f64>,
    /// The norm of the decoded array's error, over the array's.
    pub error: f64,
    /// The core's shape.
    pub ranks: Vec<usize>,
    /// From array to bytes.
    pub seconds: f64,
    /// What found the rotations.
    pub device: DeviceInfo,
    /// Doubts about the result.
    pub warnings: Vec<String>,
}

/// A compressed array.
#[derive(Clone, Debug)]
pub struct Compressed {
    bytes: Vec<u8>,
    report: CompressionReport,
}

/// An array that was read back.
#[derive(Clone, Debug)]
pub struct Decompressed {
    array: ArrayD<f64>,
    header: Header,
}

impl Compression {
    fn new(bound: Bound) -> Self {
        Self {
            bound,
            device: Device::auto(),
            element: None,
            notes: BTreeMap::new(),
        }
    }

    /// To at least this PSNR. Its peak is the range of an integer element of up to 16 bits, and
    /// otherwise that of the data.
    pub fn psnr(decibels: f64) -> Self {
        Self::new(Bound::Psnr(decibels))
    }

    /// To an error of at most this share of the array's norm.
    pub fn relative_error(error: f64) -> Self {
        Self::new(Bound::Relative(error))
    }

    /// Where to find the rotations. The default is [`Device::auto`].
    pub fn device(mut self, device: &Device) -> Self {
        self.device = device.clone();
        self
    }

    /// The type to restore. The default is the array's own.
    pub fn element(mut self, element: Element) -> Self {
        self.element = Some(element);
        self
    }

    /// Stores a note beside the array, such as a frame rate.
    pub fn note(mut self, key: &str, value: &str) -> Self {
        self.notes.insert(key.into(), value.into());
        self
    }

    /// Compresses an array.
    ///
    /// # Errors
    /// If the array is empty or has an entry that is not finite, the bound is out of range or finer
    /// than the arithmetic, or the device fails.
    pub fn compress<T: Real, D: Dimension>(&self, array: ArrayView<T, D>) -> Result<Compressed> {
        let (started, shape) = (Instant::now(), array.shape());
        ops::check_filled("array", shape, 1)?;
        ops::check_finite(&array)?;
        let element = self.element.unwrap_or(if size_of::<T>() == 4 {
            Element::F32
        } else {
            Element::F64
        });
        let values: Vec<f64> = array.iter().map(|value| value.wide()).collect();
        let [low, high] = values
            .iter()
            .fold([f64::INFINITY, f64::NEG_INFINITY], |[low, high], &value| {
                [low.min(value), high.max(value)]
            });
        let largest = high.max(-low).max(f64::MIN_POSITIVE);
        let size = largest
            * (values
                .iter()
                .map(|value| (value / largest).powi(2))
                .sum::<f64>()
                / values.len() as f64)
                .sqrt();
        let peak = match element.integer_range().filter(|_| element.bytes() <= 2) {
            Some([low, high]) => high - low,
            None if high > low => high - low,
            None => largest,
        };
        let allowed = match self.bound {
            Bound::Psnr(psnr) => require("psnr", Some(psnr), "above 0 and at most 240", |psnr| {
                psnr > 0.0 && psnr <= 240.0
            })
            .map(|()| peak / 10f64.powf(psnr / 20.0))?,
            Bound::Relative(error) => {
                require("error", Some(error), "from 1e-12 to below 1", |error| {
                    (1e-12..1.0).contains(&error)
                })
                .map(|()| error * size)?
            }
        };

        // Only the rotations gain from a GPU, and its f32 cannot serve a fine bound.
        let (placer, cells) = (
            Placer::new(&self.device.0, None, Precision::F64)?,
            values.len() as f64,
        );
        let work = if allowed < 1e-4 * size {
            0.0
        } else {
            cells * shape.iter().sum::<usize>() as f64 / 50.0
        };
        let ((quantised, error), engine) = placer.run(work, |engine| {
            engine.admit(
                || format!("an array of {}", spell(shape)),
                8.0 * cells,
                8.0 * cells,
            )?;
            compression::encode(engine, &values, shape, element, allowed)
        })?;
        let bytes = packed::encode(
            Header {
                shape: shape.to_vec(),
                element,
                notes: self.notes.clone(),
            },
            &quantised,
        )?;
        let ratio = cells * element.bytes() as f64 / bytes.len() as f64;
        let swollen = (ratio < 1.0).then(|| {
            "the result is larger than the array; at this bound it does not compress".into()
        });
        let report = CompressionReport {
            bytes: bytes.len(),
            ratio,
            psnr: (error > 0.0).then(|| 20.0 * (peak / error).log10()),
            error: error / size.max(f64::MIN_POSITIVE),
            ranks: quantised.core.shape().to_vec(),
            seconds: started.elapsed().as_secs_f64(),
            device: DeviceInfo::of(&engine),
            warnings: placer.warning().into_iter().chain(swollen).collect(),
        };
        Ok(Compressed { bytes, report })
    }
}

impl Compressed {
    /// The bytes of the file.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Its size and its measured error.
    pub fn report(&self) -> &CompressionReport {
        &self.report
    }
}

/// Reads an array that any release has compressed.
///
/// # Errors
/// If the bytes are cut short, changed or of another kind, or the array is too large for memory.
pub fn decompress(bytes: &[u8]) -> Result<Decompressed> {
    let (header, quantised) = packed::decode(bytes)?;
    let array = ArrayD::from_shape_vec(
        header.shape.clone(),
        compression::decode(&quantised, header.element)?,
    );
    Ok(Decompressed {
        array: array.map_err(|error| Error::Format(error.to_string()))?,
        header,
    })
}

impl Decompressed {
    /// The numbers, each of which the element type holds exactly.
    pub fn array(&self) -> ArrayViewD<'_, f64> {
        self.array.view()
    }

    /// The numbers, without a copy.
    pub fn into_array(self) -> ArrayD<f64> {
        self.array
    }

    /// The type that they had.
    pub fn element(&self) -> Element {
        self.header.element
    }

    /// What [`Compression::note`] stored under `key`.
    pub fn note(&self, key: &str) -> Option<&str> {
        self.header.notes.get(key).map(String::as_str)
    }
}
