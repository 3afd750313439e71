//! NumPy's `.npy` arrays, converted in chunks so that there is never a second copy.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use half::f16;
use modefold::Element;
use ndarray::{ArrayD, ArrayViewD, IxDyn, ShapeBuilder};
use npyz::{DType, WriteOptions, WriterBuilder};

use super::atomic;
use super::npy_header::Header;
use super::npy_type::{self, long_double_to_f64};

const CHUNK_CELLS: usize = 1 << 14;

/// An array, as f32 if that holds its type exactly. A file in Fortran order keeps that layout.
#[derive(Debug, PartialEq)]
pub enum Values {
    F32(ArrayD<f32>),
    F64(ArrayD<f64>),
}

/// The array, and the type in which the file stores it.
pub fn read(path: &Path) -> Result<(Values, Element)> {
    with_file(path, |file, header| {
        let values = if is_exact_in_f32(header.element) {
            Values::F32(read_cells(file, header, |value| value as f32)?)
        } else {
            Values::F64(read_cells(file, header, |value| value)?)
        };
        Ok((values, header.element))
    })
}

/// Reads an array of 64-bit integers exactly.
pub fn read_integers(path: &Path) -> Result<ArrayD<i128>> {
    with_file(path, |file, header| {
        let signed = header.element == Element::I64;
        read_chunks(file, header, |chunk, cells| {
            let widen = |&bytes| {
                if signed {
                    i64::from_le_bytes(bytes).into()
                } else {
                    i128::from(u64::from_le_bytes(bytes))
                }
            };
            cells.extend(chunk.as_chunks().0.iter().map(widen));
            Ok(())
        })
    })
}

fn is_exact_in_f32(element: Element) -> bool {
    element.bytes() <= 2 || element == Element::F32
}

/// Reads a mask that is true where the file's value is neither zero nor NaN.
pub fn read_mask(path: &Path) -> Result<ArrayD<bool>> {
    with_file(path, |file, header| {
        read_cells(file, header, |value| value.abs() > 0.0)
    })
}

fn with_file<T>(path: &Path, body: impl FnOnce(&mut File, &Header) -> Result<T>) -> Result<T> {
    let attempt = || {
        let mut file = File::open(path)?;
        let bytes = file.metadata()?.len();
        let header = Header::read(&mut file, bytes)?;
        body(&mut file, &header)
    };
    attempt().with_context(|| format!("cannot read {}", path.display()))
}

/// `append` takes little-endian bytes.
fn read_chunks<T>(
    file: &mut File,
    header: &Header,
    append: impl Fn(&[u8], &mut Vec<T>) -> Result<()>,
) -> Result<ArrayD<T>> {
    let count: usize = header.shape.iter().product();
    let mut cells = Vec::new();
    cells.try_reserve_exact(count).with_context(|| {
        format!(
            "its {count} cells need {:.1} GB",
            count as f64 * size_of::<T>() as f64 / 1e9
        )
    })?;
    let width = header.width;
    let mut buffer = vec![0; CHUNK_CELLS * width];
    while cells.len() < count {
        let chunk = &mut buffer[..CHUNK_CELLS.min(count - cells.len()) * width];
        file.read_exact(chunk)?;
        if header.big_endian {
            chunk.chunks_exact_mut(width).for_each(<[u8]>::reverse);
        }
        append(chunk, &mut cells)?;
    }
    Ok(ArrayD::from_shape_vec(
        IxDyn(&header.shape).set_f(header.fortran_order),
        cells,
    )?)
}

fn read_cells<T>(
    file: &mut File,
    header: &Header,
    convert: impl Fn(f64) -> T,
) -> Result<ArrayD<T>> {
    let width = header.width;
    read_chunks(file, header, |chunk, cells| {
        macro_rules! decode {
            ($from_bytes:expr) => {
                cells.extend(
                    chunk
                        .as_chunks()
                        .0
                        .iter()
                        .map(|&bytes| convert($from_bytes(bytes) as f64)),
                )
            };
        }
        match header.element {
            Element::Bool | Element::U8 => decode!(u8::from_le_bytes),
            Element::U16 => decode!(u16::from_le_bytes),
            Element::U32 => decode!(u32::from_le_bytes),
            Element::U64 => decode!(u64::from_le_bytes),
            Element::I8 => decode!(i8::from_le_bytes),
            Element::I16 => decode!(i16::from_le_bytes),
            Element::I32 => decode!(i32::from_le_bytes),
            Element::I64 => decode!(i64::from_le_bytes),
            Element::F16 => decode!(|bytes| f16::from_le_bytes(bytes).to_f32()),
            Element::F32 => decode!(f32::from_le_bytes),
            Element::F64 if width == 8 => decode!(f64::from_le_bytes),
            Element::F64 => {
                // Other processors give this dtype another format. Only x86 stores the leading 1.
                let is_x86 = |cell: &[u8]| cell[7] >= 0x80 || (cell[8] == 0 && cell[9] & 0x7f == 0);
                ensure!(
                    chunk.chunks_exact(width).all(is_x86),
                    "its long doubles are not x86's; save it as float64"
                );
                decode!(long_double_to_f64)
            }
            other => bail!("{other} cannot be read"),
        }
        Ok(())
    })
}

/// Writes `array` in C order as `element`. Integers are rounded and saturated, with NaN as 0.
pub fn write<T: Copy + Into<f64>>(
    path: &Path,
    array: ArrayViewD<T>,
    element: Element,
) -> Result<()> {
    atomic::write(path, |out| {
        write_header(out, array.shape(), element)?;
        macro_rules! encode {
            ($narrow:expr) => {
                array
                    .iter()
                    .try_for_each(|&value| out.write_all(&$narrow(value.into()).to_le_bytes()))?
            };
        }
        match element {
            Element::Bool => encode!(|value: f64| u8::from(value >= 0.5)),
            Element::U8 => encode!(|value: f64| value.round() as u8),
            Element::U16 => encode!(|value: f64| value.round() as u16),
            Element::U32 => encode!(|value: f64| value.round() as u32),
            Element::U64 => encode!(|value: f64| value.round() as u64),
            Element::I8 => encode!(|value: f64| value.round() as i8),
            Element::I16 => encode!(|value: f64| value.round() as i16),
            Element::I32 => encode!(|value: f64| value.round() as i32),
            Element::I64 => encode!(|value: f64| value.round() as i64),
            Element::F16 => encode!(f16::from_f64),
            Element::F32 => encode!(|value: f64| value as f32),
            Element::F64 => encode!(|value: f64| value),
            other => bail!("{other} cannot be written"),
        }
        Ok(())
    })
}

/// Writes int64, or uint64 if a value is too large for int64.
pub fn write_integers(path: &Path, array: ArrayViewD<i128>) -> Result<()> {
    let unsigned = array.iter().any(|&value| value > i64::MAX.into());
    let (element, low, high) = match unsigned {
        true => (Element::U64, 0, u64::MAX.into()),
        false => (Element::I64, i64::MIN.into(), i64::MAX.into()),
    };
    atomic::write(path, |out| {
        write_header(out, array.shape(), element)?;
        Ok(array
            .iter()
            .try_for_each(|&value| out.write_all(&value.clamp(low, high).to_le_bytes()[..8]))?)
    })
}

fn write_header(out: &mut dyn Write, shape: &[usize], element: Element) -> Result<()> {
    let byte_order = if element.bytes() == 1 { '|' } else { '<' };
    let dtype = DType::Plain(format!("{byte_order}{}", npy_type::code(element)).parse()?);
    let shape: Vec<u64> = shape.iter().map(|&length| length as u64).collect();
    WriteOptions::new_header_only()
        .dtype(dtype)
        .shape(&shape)
        .writer(out)
        .write_header_only()?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use ndarray::array;
    use proptest::prelude::*;

    use super::super::npy_header::sample;
    use super::super::testing::{Scratch, seeded};
    use super::*;

    #[test]
    fn every_type_round_trips() {
        let scratch = Scratch::new();
        let path = scratch.path("a.npy");
        let array =
            ArrayD::from_shape_fn(vec![3, CHUNK_CELLS / 2], |at| f32::from(at[1] % 3 == at[0]));
        for &element in Element::ALL {
            write(&path, array.t(), element).unwrap();
            let expected = match is_exact_in_f32(element) {
                true => Values::F32(array.t().to_owned()),
                false => Values::F64(array.t().mapv(f64::from)),
            };
            assert_eq!(read(&path).unwrap().0, expected, "{element:?}");
        }
    }

    #[test]
    fn big_endian_fortran_order_in_every_version() {
        let scratch = Scratch::new();
        for version in 1..=3 {
            let bytes = sample(
                version,
                "'>i2'",
                "True",
                "2, 2",
                &[0, 1, 1, 0, 0, 0, 255, 254],
            );
            let path = scratch.file("a.npy", bytes);
            let expected = Values::F32(array![[1.0, 0.0], [256.0, -2.0]].into_dyn());
            assert_eq!(read(&path).unwrap(), (expected, Element::I16));
            assert_eq!(
                read_mask(&path).unwrap(),
                array![[true, false], [true, true]].into_dyn()
            );
        }
    }

    #[test]
    fn integers_are_rounded_and_saturated() {
        let scratch = Scratch::new();
        let path = scratch.path("a.npy");
        write(
            &path,
            array![-4.0, 1.6, 300.0].into_dyn().view(),
            Element::U8,
        )
        .unwrap();
        assert_eq!(
            read(&path).unwrap().0,
            Values::F32(array![0.0, 2.0, 255.0].into_dyn())
        );
    }

    proptest! {
        #![proptest_config(seeded())]
        #[test]
        fn no_bytes_panic(
            descr in "'[<>|][biufcUO](1|2|4|8|16)'",
            shape in "([0-9]{1,12}, ){0,3}|([0-3], ){0,4}",
            data in prop::collection::vec(any::<u8>(), 0..200),
            damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 0..3),
        ) {
            let mut bytes = sample(1, &descr, "False", &shape, &data);
            for (place, byte) in damage {
                *place.get_mut(&mut bytes) = byte;
            }
            read(&Scratch::new().file("a.npy", bytes)).ok();
        }
    }
}
