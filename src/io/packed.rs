//! The bytes of a compressed array. `docs/formats.md` describes them.

use std::io::{Read, Write};

use lzma_rust2::{XzOptions, XzReader, XzWriter};
use ndarray::{Array2, ArrayD};
use serde::{Deserialize, Serialize};

use crate::backend::admit_bytes;
use crate::data::spell;
use crate::error::{Error, Result};
use crate::model::quantised::Quantised;

const MAGIC: &[u8; 8] = b"MODEFOLD";
const VERSION: u32 = 1;

/// What a compressed array says about itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Header {
    pub shape: Vec<usize>,
    pub element: crate::Element,
    #[serde(default, skip_serializing_if = "std::collections::BTreeMap::is_empty")]
    pub notes: std::collections::BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
struct Layout {
    #[serde(flatten)]
    header: Header,
    ranks: Vec<usize>,
    step: f64,
    /// The bytes of each number, which are stored in planes.
    planes: usize,
}

pub(crate) fn encode(header: Header, quantised: &Quantised) -> Result<Vec<u8>> {
    let factors = quantised
        .factors
        .iter()
        .flat_map(|(entries, exponents)| exponents.iter().chain(entries));
    // The zigzag puts the sign in the lowest bit, so that small numbers leave the high planes empty.
    let numbers: Vec<u64> = factors
        .chain(&quantised.core)
        .map(|&number| ((number << 1) ^ (number >> 63)) as u64)
        .collect();
    let planes = numbers
        .iter()
        .max()
        .map_or(1, |&largest| (largest | 1).ilog2() as usize / 8 + 1);
    let layout = serde_json::to_vec(&Layout {
        header,
        ranks: quantised.core.shape().to_vec(),
        step: quantised.step,
        planes,
    })
    .expect("a header is plain data");

    let mut options = XzOptions::with_preset(6);
    // The previous byte says little about the next, and position nothing.
    (
        options.lzma_options.lc,
        options.lzma_options.lp,
        options.lzma_options.pb,
    ) = (0, 0, 0);
    let mut writer = XzWriter::new(
        [
            MAGIC,
            &VERSION.to_le_bytes()[..],
            &(layout.len() as u32).to_le_bytes(),
            &layout,
        ]
        .concat(),
        options,
    )?;
    for plane in 0..planes {
        writer.write_all(
            &numbers
                .iter()
                .map(|number| (number >> (8 * plane)) as u8)
                .collect::<Vec<u8>>(),
        )?;
    }
    let mut bytes = writer.finish()?;
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    Ok(bytes)
}

pub(crate) fn decode(bytes: &[u8]) -> Result<(Header, Quantised)> {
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
    if version != VERSION {
        return Err(Error::Format(format!(
            "the file has format version {version}, and this release reads {VERSION}; upgrade modefold"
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
    } = serde_json::from_slice(layout).map_err(|error| damaged(&error.to_string()))?;
    let shape = &header.shape;
    if shape.is_empty()
        || ranks.len() != shape.len()
        || !(1..=8).contains(&planes)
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
        || format!("an array of {}", spell(shape)),
        24.0 * (shape.iter().map(|&size| size as f64).product::<f64>() + factor_entries),
    )?;

    let count = ranks.iter().product::<usize>() + factor_entries as usize;
    let mut stored = Vec::new();
    XzReader::new(stream, false)
        .take((count * planes + 1) as u64)
        .read_to_end(&mut stored)
        .map_err(|error| damaged(&error.to_string()))?;
    if stored.len() != count * planes {
        return Err(damaged("it has the wrong amount of data"));
    }
    let zigzags = (0..count).map(|at| {
        (0..planes).fold(0u64, |number, plane| {
            number | u64::from(stored[plane * count + at]) << (8 * plane)
        })
    });
    let mut numbers = zigzags.map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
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
    Ok((
        header,
        Quantised {
            step,
            core,
            factors,
        },
    ))
}
