//! The header of a `.npy` file, checked against the file's size before anything is allocated.

use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use modefold::Element;
use npyz::{DType, NpyHeader, Order};

use super::npy_type;

/// The header of a plain array is shorter than this, even at NumPy's limit of 64 modes.
const MAX_HEADER_BYTES: usize = 4096;
/// No disk holds this many cells, and their count in bytes still fits 64 bits.
const MAX_CLAIMED_CELLS: f64 = 1e17;
const STRUCTURED: &str = "it holds a structured array; save a plain array of numbers";

pub struct Header {
    pub shape: Vec<usize>,
    pub element: Element,
    /// The bytes in a stored number. A long double has 16, although it is read as f64.
    pub width: usize,
    pub big_endian: bool,
    pub fortran_order: bool,
}

impl Header {
    /// Leaves `source` at the first value.
    pub fn read(source: &mut impl Read, file_bytes: u64) -> Result<Self> {
        let raw = read_raw(source)?;
        let header = NpyHeader::from_reader(raw.as_slice()).context("its header is damaged")?;
        let DType::Plain(stored) = header.dtype() else {
            bail!(STRUCTURED)
        };
        let stored = stored.to_string();
        let element = npy_type::from_code(&stored[1..]).with_context(|| {
            format!("its dtype is '{stored}', but only real and boolean types are read")
        })?;
        let width = stored[2..].parse()?;
        let (claimed, held) = (
            header.len() * width as u64,
            file_bytes.saturating_sub(raw.len() as u64),
        );
        ensure!(
            claimed <= held,
            "its header claims shape {:?}, which is {claimed} bytes ({:.1} GB), but only {held} \
             bytes follow; the file is cut short or damaged",
            header.shape(),
            claimed as f64 / 1e9
        );
        Ok(Self {
            shape: header
                .shape()
                .iter()
                .map(|&length| length.try_into())
                .collect::<Result<_, _>>()?,
            element,
            width,
            big_endian: stored.starts_with('>'),
            fortran_order: header.order() == Order::Fortran,
        })
    }
}

/// The header's bytes. npyz trusts its length, its nesting and the product of its shape, so
/// those are checked here.
fn read_raw(source: &mut impl Read) -> Result<Vec<u8>> {
    let mut raw = Vec::new();
    source.take(12).read_to_end(&mut raw)?;
    let (text_start, text_bytes) = match *raw.as_slice() {
        [0x93, b'N', b'U', b'M', b'P', b'Y', 1, _, a, b, _, _] => {
            (10, u16::from_le_bytes([a, b]).into())
        }
        [0x93, b'N', b'U', b'M', b'P', b'Y', _, _, a, b, c, d] => {
            (12, u32::from_le_bytes([a, b, c, d]) as usize)
        }
        [b'P', b'K', ..] => bail!("it is an .npz archive; save one array with numpy.save"),
        _ => bail!("it is not a NumPy .npy file"),
    };
    ensure!(
        (2..=MAX_HEADER_BYTES).contains(&text_bytes),
        "its header claims {text_bytes} bytes, and the limit is {MAX_HEADER_BYTES}"
    );
    raw.resize(text_start + text_bytes, 0);
    source
        .read_exact(&mut raw[12..])
        .context("its header is cut short")?;

    // Python 2 wrote a long integer as `2L`.
    for at in text_start + 1..raw.len() {
        if raw[at] == b'L' && raw[at - 1].is_ascii_digit() {
            raw[at] = b' ';
        }
    }
    let text = String::from_utf8_lossy(&raw[text_start..]);
    ensure!(text.matches(['(', '[', '{']).count() <= 2, STRUCTURED);
    let shape = text.split_once(['(', '[']).map_or("", |(_, shape)| shape);
    let shape = shape.split([')', ']']).next().unwrap_or_default();
    let mut cells = 1.0;
    for length in shape
        .split(',')
        .map(str::trim)
        .filter(|length| !length.is_empty())
    {
        let length: u64 = length
            .parse()
            .with_context(|| format!("its shape ({shape}) is damaged"))?;
        cells *= length.max(1) as f64;
    }
    ensure!(
        cells <= MAX_CLAIMED_CELLS,
        "its header claims shape ({shape}), which is {cells:.1e} cells"
    );
    Ok(raw)
}

/// A file of format `version` around the given header fields and data.
#[cfg(test)]
pub fn sample(version: u8, descr: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let text = format!("{{'descr': {descr}, 'fortran_order': {fortran}, 'shape': ({shape}), }}\n");
    let length = (text.len() as u32).to_le_bytes();
    let length = &length[..if version == 1 { 2 } else { 4 }];
    [
        b"\x93NUMPY",
        &[version, 0][..],
        length,
        text.as_bytes(),
        data,
    ]
    .concat()
}

#[cfg(test)]
mod tests {
    use super::super::testing::assert_fails;
    use super::*;

    fn read(descr: &str, shape: &str) -> Result<Header> {
        let bytes = sample(1, descr, "False", shape, &[0; 16]);
        Header::read(&mut bytes.as_slice(), bytes.len() as u64)
    }

    #[test]
    fn a_claim_beyond_the_file_gives_its_size() {
        assert_fails(
            read("'<f4'", "100000, 100000, 100"),
            "(4000.0 GB), but only 16 bytes",
        );
        assert_fails(read("'<f4'", "4294967296, 4294967296"), "1.8e19 cells");
    }

    #[test]
    fn other_types_are_named() {
        assert_fails(read("'<c8'", "2,"), "'<c8'");
        assert_fails(read("'|O'", "2,"), "'|O'");
        assert_fails(read("[('a', '<f4')]", "2,"), "structured");
    }
}
