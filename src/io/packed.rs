//! The bytes of a compressed array. `docs/formats.md` describes them.

use std::io::{Read, Write};

use lzma_rust2::{XzOptions, XzReader, XzWriter};
use ndarray::{Array2, ArrayD};
use serde::{Deserialize, Serialize};

use crate::data::format_shape;
use crate::error::{Error, Result};
use crate::memory::admit_bytes;
use crate::model::compression::{Amendments, Encoded, Quantised};

const MAGIC: &[u8; 8] = b"MODEFOLD";
/// A file is written in the first version that can hold it: 2 adds amendments, and 3 a range.
const VERSION: u32 = 3;

/// The metadata of a compressed array.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Header {
    pub shape: Vec<usize>,
    pub element: crate::Element,
    #[serde(default, skip_serializing_if = "std::collections::BTreeMap::is_empty")]
    pub notes: std::collections::BTreeMap<String, String>,
    /// The least and greatest measurement, if decoding must be clipped to them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub range: Option<[f64; 2]>,
}

#[derive(Serialize, Deserialize)]
struct Layout {
    #[serde(flatten)]
    header: Header,
    ranks: Vec<usize>,
    step: f64,
    /// The bytes per number. Plane `k` holds byte `k` of every number.
    planes: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    amendments: Option<AmendmentLayout>,
}

#[derive(Default, Serialize, Deserialize)]
struct AmendmentLayout {
    step: f64,
    /// The bytes per correction, or 0 if there are no corrections.
    planes: usize,
    marked: bool,
    /// These values are stored as their bits, since JSON has no NaN.
    kept: Vec<u64>,
    literals: usize,
}

/// The zigzag puts the sign in the lowest bit, so that small numbers leave the high planes empty.
fn zigzag(&number: &i64) -> u64 {
    ((number << 1) ^ (number >> 63)) as u64
}

fn from_zigzag(zigzag: u64) -> i64 {
    (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)
}

fn planes_of(numbers: &[u64]) -> usize {
    let largest = numbers.iter().max();
    largest.map_or(0, |&largest| (largest | 1).ilog2() as usize / 8 + 1)
}

/// Writes the lowest byte of every number, then the second byte of every number, and so on.
fn to_planes(numbers: &[u64], planes: usize) -> Vec<u8> {
    let plane = |plane| {
        numbers
            .iter()
            .map(move |number| (number >> (8 * plane)) as u8)
    };
    (0..planes).flat_map(plane).collect()
}

fn from_planes(stored: &[u8], planes: usize) -> impl Iterator<Item = u64> {
    let count = stored.len() / planes.max(1);
    (0..count).map(move |at| {
        (0..planes).fold(0, |number, plane| {
            number | u64::from(stored[plane * count + at]) << (8 * plane)
        })
    })
}

pub(crate) fn encode(header: Header, encoded: &Encoded) -> Result<Vec<u8>> {
    let (quantised, amendments) = (&encoded.quantised, &encoded.amendments);
    let factors = quantised
        .factors
        .iter()
        .flat_map(|(entries, exponents)| exponents.iter().chain(entries));
    let numbers: Vec<u64> = factors.chain(&quantised.core).map(zigzag).collect();
    let corrections: Vec<u64> = amendments.corrections.iter().map(zigzag).collect();
    let bits =
        |values: &[f64]| -> Vec<u64> { values.iter().map(|value| value.to_bits()).collect() };
    let (planes, correction_planes) = (planes_of(&numbers), planes_of(&corrections));
    let version = match header.range {
        None => 1 + u32::from(!amendments.is_empty()),
        Some(_) => VERSION,
    };
    let layout = serde_json::to_vec(&Layout {
        header,
        ranks: quantised.core.shape().to_vec(),
        step: quantised.step,
        planes,
        amendments: (!amendments.is_empty()).then(|| AmendmentLayout {
            step: amendments.step,
            planes: correction_planes,
            marked: !amendments.marks.is_empty(),
            kept: bits(&amendments.kept),
            literals: amendments.literals.len(),
        }),
    })
    .expect("a header is plain data");

    let mut options = XzOptions::with_preset(6);
    // LZMA's contexts are off, since neither the previous byte nor the position predicts a byte well.
    (
        options.lzma_options.lc,
        options.lzma_options.lp,
        options.lzma_options.pb,
    ) = (0, 0, 0);
    let mut writer = XzWriter::new(
        [
            MAGIC,
            &version.to_le_bytes()[..],
            &(layout.len() as u32).to_le_bytes(),
            &layout,
        ]
        .concat(),
        options,
    )?;
    writer.write_all(&to_planes(&numbers, planes))?;
    writer.write_all(&to_planes(&corrections, correction_planes))?;
    writer.write_all(&amendments.marks)?;
    writer.write_all(&to_planes(&bits(&amendments.literals), 8))?;
    let mut bytes = writer.finish()?;
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    Ok(bytes)
}

pub(crate) fn decode(bytes: &[u8]) -> Result<(Header, Encoded)> {
    let damaged = |cause: &str| Error::Format(format!("the compressed file is damaged: {cause}"));
    if !bytes.starts_with(&MAGIC[..bytes.len().min(8)]) {
        return Err(Error::Format(
            "this is not a file that modefold compressed".into(),
        ));
    }
    let (body, checksum) = bytes
        .split_last_chunk()
        .filter(|(body, _)| body.len() >= 16)
        .ok_or_else(|| damaged("it is cut short"))?;
    if crc32fast::hash(body) != u32::from_le_bytes(*checksum) {
        return Err(damaged(
            "its checksum does not match, so it was cut short or changed",
        ));
    }
    let [version, layout_len] =
        [8, 12].map(|at| u32::from_le_bytes([body[at], body[at + 1], body[at + 2], body[at + 3]]));
    if !(1..=VERSION).contains(&version) {
        return Err(Error::Format(format!(
            "the file has format version {version}, and this release reads up to {VERSION}; upgrade modefold"
        )));
    }
    let (layout, stream) = body[16..]
        .split_at_checked(layout_len as usize)
        .ok_or_else(|| damaged("its header is too long"))?;
    let Layout {
        header,
        ranks,
        step,
        planes,
        amendments,
    } = serde_json::from_slice(layout).map_err(|error| damaged(&error.to_string()))?;
    let (shape, amended) = (&header.shape, amendments.unwrap_or_default());
    let cells: f64 = shape.iter().map(|&size| size as f64).product();
    if shape.is_empty()
        || ranks.len() != shape.len()
        || !(1..=8).contains(&planes)
        || amended.planes > 8
        || amended.literals as f64 > cells
        || ranks
            .iter()
            .zip(shape)
            .any(|(rank, size)| !(1..=*size).contains(rank))
    {
        return Err(damaged("its shapes disagree"));
    }
    let factor_entries = ranks
        .iter()
        .zip(shape)
        .map(|(&rank, &size)| rank as f64 * (size as f64 + 1.0))
        .sum::<f64>();
    admit_bytes(
        || format!("an array of {}", format_shape(shape)),
        24.0 * (cells + factor_entries) + 9.0 * cells * amended.planes.min(1) as f64,
    )?;

    let count = ranks.iter().product::<usize>() + factor_entries as usize;
    let lengths = [
        count * planes,
        cells as usize * amended.planes,
        cells as usize * usize::from(amended.marked),
        amended.literals * 8,
    ];
    let (mut stored, length) = (Vec::new(), lengths.iter().sum::<usize>());
    XzReader::new(stream, false)
        .take(length as u64 + 1)
        .read_to_end(&mut stored)
        .map_err(|error| damaged(&error.to_string()))?;
    if stored.len() != length {
        return Err(damaged("it has the wrong amount of data"));
    }
    let mut rest = &stored[..];
    let [numbers, corrections, marks, literals] =
        lengths.map(|length| rest.split_off(..length).expect("the length was checked"));
    let amendments = Amendments {
        corrections: from_planes(corrections, amended.planes)
            .map(from_zigzag)
            .collect(),
        step: amended.step,
        marks: marks.to_vec(),
        kept: amended.kept.into_iter().map(f64::from_bits).collect(),
        literals: from_planes(literals, 8).map(f64::from_bits).collect(),
    };
    if !amendments.is_consistent() {
        return Err(damaged("its marks name values that it lacks"));
    }
    let mut numbers = from_planes(numbers, planes).map(from_zigzag);
    let mut take = |count: usize| numbers.by_ref().take(count).collect::<Vec<i64>>();
    let factor = |(&rank, &size): (&usize, &usize)| {
        let exponents = take(rank);
        (
            Array2::from_shape_vec((rank, size), take(rank * size)).expect("the count was checked"),
            exponents,
        )
    };
    let factors = ranks.iter().zip(shape).map(factor).collect();
    let core = ArrayD::from_shape_vec(ranks, take(usize::MAX)).expect("the count was checked");
    let quantised = Quantised {
        step,
        core,
        factors,
    };
    Ok((
        header,
        Encoded {
            quantised,
            amendments,
        },
    ))
}
