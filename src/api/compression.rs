//! Lossy compression of arrays, to an error bound.

use std::collections::BTreeMap;
use std::time::Instant;

use ndarray::{ArrayD, ArrayView, ArrayViewD, Dimension};

use super::{Device, DeviceInfo, operands};
use crate::backend::{Engine, Phase, Placer, Precision, Purpose, Timings, Workload};
use crate::data::{Element, NETCDF_FILL, Real, Screen, format_shape, is_named};
use crate::error::{Error, Result, require};
use crate::io::packed::{self, Header};
use crate::model::compression::{Encoded, Quantised, Source, within_average, within_everywhere};

/// Compresses an array of any order to an error bound, which is checked on the decoded data.
///
/// Each mode is rotated to its singular vectors, and the rounded core and factors go through xz. It
/// suits smooth or low-rank arrays. For ordinary video, a video codec does better. NaN and
/// infinities come back in place, and count in no bound.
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
    missing: Vec<f64>,
    notes: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug)]
enum Bound {
    Psnr(f64),
    Relative(f64),
    Pointwise(f64),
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
    /// The greatest error of an entry.
    pub max_error: f64,
    /// The core's shape.
    pub ranks: Vec<usize>,
    /// From array to bytes.
    pub seconds: f64,
    /// Those seconds by part. The rotations and the trials count as `solve`.
    pub timings: Timings,
    /// The device that found the rotations.
    pub device: DeviceInfo,
    /// Warnings about the result.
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
            missing: Vec::new(),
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

    /// To an error of at most this in every entry. At 0 nothing is lost.
    pub fn max_error(error: f64) -> Self {
        Self::new(Bound::Pointwise(error))
    }

    /// Names a value that stands for a missing one, such as -9999. Like NaN, it comes back in place
    /// and counts in no bound.
    pub fn missing(mut self, value: f64) -> Self {
        self.missing.push(value);
        self
    }

    /// Where to find the rotations and decode the trials. The default is [`Device::auto`].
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
    /// If the array is empty or has NaN that its element cannot hold, the bound is out of range or finer
    /// than the arithmetic, or the device fails.
    pub fn compress<T: Real, D: Dimension>(&self, array: ArrayView<T, D>) -> Result<Compressed> {
        let (started, shape) = (Instant::now(), array.shape());
        operands::check_filled("array", shape, 1)?;
        let element = self.element.unwrap_or(if size_of::<T>() == 4 {
            Element::F32
        } else {
            Element::F64
        });
        let values: Vec<f64> = array.iter().map(|value| value.wide()).collect();
        let is_known = |value| is_named(value, element, &self.missing);
        let others = values.iter().copied();
        let mut codes =
            Screen::of_column(others.filter(|&value| value != NETCDF_FILL && !is_known(value)))
                .codes;
        codes.push(NETCDF_FILL);
        let is_missing = |value| codes.contains(&value) || is_known(value);
        let source = Source::new(values, shape, element, is_missing)?;
        let (peak, rounding_bound) = (peak(&source), rounding_on_entry(&source));
        let allowed = self.bound.allowed(peak, source.size)? - rounding_bound;
        if allowed < 0.0 {
            return Err(Error::data(format!(
                "integers beyond 2^53 are read to within {rounding_bound}, which is more than the bound allows; subtract an offset first"
            )));
        }
        let mut header = Header {
            shape: shape.to_vec(),
            element,
            notes: self.notes.clone(),
            range: None,
        };
        let pack = |encoded: &Encoded| packed::encode(header.clone(), encoded);

        // A GPU's f32 cannot serve a fine bound.
        let placer = Placer::new(&self.device.0, None, Precision::F64)?;
        let cells = source.cells() as f64;
        let workload = if allowed < 1e-4 * source.size {
            Workload::default()
        } else {
            // The Gram matrix of each mode dominates the cost.
            Workload::direct(cells * shape.iter().sum::<usize>() as f64, 8.0 * cells)
        };
        let encode = |engine: &Engine| {
            engine.admit(
                || format!("an array of {}", format_shape(shape)),
                8.0 * cells,
                8.0 * cells,
            )?;
            match (source.range, self.bound) {
                ([low, high], _) if low == high => Ok(Encoded {
                    quantised: Quantised::constant(shape, low),
                    amendments: source.set_aside.clone(),
                }),
                (_, Bound::Pointwise(_)) => {
                    within_everywhere(engine, &source, allowed, |encoded| Ok(pack(encoded)?.len()))
                }
                _ => within_average(engine, &source, allowed),
            }
        };
        let (encoded, engine) = placer.time(Phase::Solve, || {
            placer.run(Purpose::Result, workload, encode)
        })?;
        let (mut decoded, [low, high]) = (encoded.decode(element, None)?, source.range);
        if source
            .measured()
            .any(|(cell, _)| !(low..=high).contains(&decoded[cell]))
        {
            header.range = Some(source.range);
            decoded = encoded.decode(element, header.range)?;
        }
        let bytes = packed::encode(header, &encoded)?;
        let (error, max_error) = source.errors(|cell| decoded[cell]);
        let reached = if let Bound::Pointwise(_) = self.bound {
            max_error
        } else {
            error
        };
        if reached > allowed {
            return Err(Error::data(format!(
                "{element} cannot hold these values within the bound"
            )));
        }
        let (error, max_error) = (error + rounding_bound, max_error + rounding_bound);
        let ratio = cells * element.bytes() as f64 / bytes.len() as f64;
        let larger = (ratio < 1.0).then(|| {
            "the result is larger than the array; at this bound it does not compress".into()
        });
        let is_unnamed = |code: &&f64| source.set_aside.kept.contains(code) && !is_known(**code);
        let coded = codes.iter().filter(is_unnamed).map(|&code| match code {
            NETCDF_FILL => format!("{code:.5e} is netCDF's fill value"),
            _ => format!("{:?} is taken as a code for a missing value", code as f32),
        });
        let coded =
            coded.map(|what| format!("{what}, so it comes back in place and counts in no bound"));
        let seconds = started.elapsed().as_secs_f64();
        let report = CompressionReport {
            bytes: bytes.len(),
            ratio,
            psnr: (error > 0.0).then(|| 20.0 * (peak / error).log10()),
            error: error / source.size.max(f64::MIN_POSITIVE),
            max_error,
            ranks: encoded.quantised.core.shape().to_vec(),
            seconds,
            timings: placer.timings(seconds),
            device: DeviceInfo::of(&engine),
            warnings: [placer.warning(), larger]
                .into_iter()
                .flatten()
                .chain(coded)
                .collect(),
        };
        Ok(Compressed { bytes, report })
    }
}

impl Bound {
    /// In the data's units: the greatest error if it is pointwise, and else a root mean square.
    fn allowed(self, peak: f64, size: f64) -> Result<f64> {
        match self {
            Self::Psnr(psnr) => require("psnr", Some(psnr), "above 0 and at most 240", |psnr| {
                psnr > 0.0 && psnr <= 240.0
            })
            .map(|()| peak / 10f64.powf(psnr / 20.0)),
            Self::Relative(error) => {
                require("error", Some(error), "from 1e-12 to below 1", |error| {
                    (1e-12..1.0).contains(&error)
                })
                .map(|()| error * size)
            }
            Self::Pointwise(error) => {
                require("max-error", Some(error), "finite and at least 0", |error| {
                    (0.0..f64::INFINITY).contains(&error)
                })
                .map(|()| error)
            }
        }
    }
}

fn peak(source: &Source) -> f64 {
    let small_integers = source
        .element
        .integer_range()
        .filter(|_| source.element.bytes() <= 2);
    let [low, high] = small_integers.unwrap_or(source.range);
    high - low
}

/// How far the values may be from the integers that they were before they became floats.
fn rounding_on_entry(source: &Source) -> f64 {
    let spacing = source.largest().log2().floor().exp2() * f64::EPSILON;
    match source.element {
        Element::I64 | Element::U64 if spacing > 1.0 => spacing,
        _ => 0.0,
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
    let (header, encoded) = packed::decode(bytes)?;
    let array = ArrayD::from_shape_vec(
        header.shape.clone(),
        encoded.decode(header.element, header.range)?,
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
