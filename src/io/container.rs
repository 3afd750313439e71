//! A model file: safetensors of f64 arrays, whose metadata has a format name, a version, a JSON
//! header and a checksum. `docs/formats.md` describes it.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use ndarray::{Array, Array2, ArrayD, Dimension};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::model::tucker::Tucker;

/// The newest version. A file is written in the oldest that can hold it: version 2 allows the header
/// to be stored as an array, and each later version adds a model, a loss or a way to read columns.
const VERSION: u32 = WITH_NETWORKS;
const LONG_HEADER: u32 = 2;
pub(crate) const WITH_HIERARCHIES: u32 = 3;
pub(crate) const WITH_CP: u32 = 4;
pub(crate) const WITH_KINDS: u32 = 5;
pub(crate) const WITH_NETWORKS: u32 = 6;
/// safetensors allows 100 MB of metadata, in which quoting may double a header.
const LONGEST_IN_METADATA: usize = 45_000_000;
const HEADER: &str = "header";
const FORMAT_PREFIX: &str = "modefold-";

#[derive(Default)]
pub(crate) struct Container {
    arrays: BTreeMap<String, ArrayD<f64>>,
    /// The shape and the bytes of each array that is to be written as f32.
    narrow: BTreeMap<String, (Vec<usize>, Vec<u8>)>,
    pub least_version: u32,
}

pub(crate) fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::Format(format!("the model file is damaged: {cause}"))
}

/// The CRC-32 of the header, followed by each array's bytes in the order of their names.
fn checksum<'a>(header: &[u8], arrays: impl Iterator<Item = &'a [u8]>) -> String {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(header);
    arrays.for_each(|bytes| hasher.update(bytes));
    format!("{:08x}", hasher.finalize())
}

impl Container {
    pub fn put<D: Dimension>(&mut self, name: &str, array: &Array<f64, D>) {
        self.arrays.insert(name.into(), array.clone().into_dyn());
    }

    /// As [`Self::put`], in f32 if that loses nothing.
    pub fn put_narrow<D: Dimension>(&mut self, name: &str, array: &Array<f64, D>) {
        if array.iter().any(|&value| f64::from(value as f32) != value) {
            return self.put(name, array);
        }
        let bytes = Vec::from_iter(array.iter().map(|&value| (value as f32).to_le_bytes()));
        self.narrow.insert(
            name.into(),
            (array.shape().to_vec(), bytes.into_flattened()),
        );
        self.least_version = self.least_version.max(WITH_NETWORKS);
    }

    pub fn take_optional<D: Dimension>(&mut self, name: &str) -> Result<Option<Array<f64, D>>> {
        let shaped = |array: ArrayD<f64>| {
            array
                .into_dimensionality()
                .map_err(|_| damaged(format!("{name} has the wrong number of axes")))
        };
        self.arrays.remove(name).map(shaped).transpose()
    }

    pub fn take<D: Dimension>(&mut self, name: &str) -> Result<Array<f64, D>> {
        self.take_optional(name)?
            .ok_or_else(|| damaged(format!("it has no {name}")))
    }

    /// The arrays whose names have this `ending`, by the rest of their names.
    pub fn take_ending(&mut self, ending: &str) -> BTreeMap<String, ArrayD<f64>> {
        let taken = self.arrays.extract_if(.., |name, _| name.ends_with(ending));
        taken
            .map(|(name, array)| (name[..name.len() - ending.len()].into(), array))
            .collect()
    }

    pub fn put_tucker(&mut self, model: &Tucker<f64>) {
        self.put("core", &model.core);
        model
            .factors
            .iter()
            .enumerate()
            .for_each(|(mode, factor)| self.put(&format!("factor_{mode}"), factor));
    }

    pub fn take_tucker(&mut self) -> Result<Option<Tucker<f64>>> {
        let Some::<ArrayD<f64>>(core) = self.take_optional("core")? else {
            return Ok(None);
        };
        let factors: Vec<Array2<f64>> = (0..core.ndim())
            .map(|mode| self.take(&format!("factor_{mode}")))
            .collect::<Result<_>>()?;
        if core.is_empty()
            || !factors
                .iter()
                .map(|factor| factor.ncols())
                .eq(core.shape().iter().copied())
        {
            return Err(damaged("its core and factors disagree in shape"));
        }
        Ok(Some(Tucker { core, factors }))
    }

    pub fn encode(&self, format: &str, header: &impl Serialize) -> Vec<u8> {
        let header = serde_json::to_string(header).expect("a header is plain data");
        let wide = self.arrays.iter().map(|(name, array)| {
            let bytes = Vec::from_iter(array.iter().map(|value| value.to_le_bytes()));
            (
                name,
                (
                    Dtype::F64,
                    array.shape(),
                    Cow::Owned(bytes.into_flattened()),
                ),
            )
        });
        let narrow = self.narrow.iter().map(|(name, (shape, bytes))| {
            (name, (Dtype::F32, &shape[..], Cow::Borrowed(&bytes[..])))
        });
        let arrays = BTreeMap::from_iter(wide.chain(narrow));
        let is_long = header.len() > LONGEST_IN_METADATA;
        let metadata = [
            ("format", format!("{FORMAT_PREFIX}{format}")),
            (
                "version",
                self.least_version
                    .max(if is_long { LONG_HEADER } else { 1 })
                    .to_string(),
            ),
            (
                "checksum",
                checksum(header.as_bytes(), arrays.values().map(|array| &array.2[..])),
            ),
        ];
        let metadata = metadata
            .into_iter()
            .chain((!is_long).then(|| (HEADER, header.clone())));
        let views = arrays
            .iter()
            .map(|(name, (kind, shape, bytes))| (name.as_str(), *kind, shape.to_vec(), &bytes[..]))
            .chain(is_long.then(|| (HEADER, Dtype::U8, vec![header.len()], header.as_bytes())))
            .map(|(name, kind, shape, bytes)| {
                (
                    name,
                    TensorView::new(kind, shape, bytes).expect("the shape is the array's"),
                )
            });
        let metadata: HashMap<String, String> =
            metadata.map(|(key, value)| (key.into(), value)).collect();
        safetensors::serialize(views, Some(metadata)).expect("the views are valid")
    }

    pub fn decode<H: DeserializeOwned>(bytes: &[u8], format: &str) -> Result<(H, Self)> {
        let unreadable = |error| {
            Error::Format(format!(
                "this is not a modefold model, or it is cut short ({error})"
            ))
        };
        let metadata = SafeTensors::read_metadata(bytes).map_err(unreadable)?.1;
        let field = |key: &str| {
            metadata
                .metadata()
                .as_ref()
                .and_then(|fields| fields.get(key))
                .map_or("", String::as_str)
        };
        match field("format").strip_prefix(FORMAT_PREFIX) {
            None => {
                return Err(Error::Format(
                    "this safetensors file is not a modefold model".into(),
                ));
            }
            Some(found) if found != format => {
                return Err(Error::Format(format!(
                    "this is a {found} model, where a {format} model is needed"
                )));
            }
            Some(_) => {}
        }
        if !field("version")
            .parse()
            .is_ok_and(|version| (1..=VERSION).contains(&version))
        {
            return Err(Error::Format(format!(
                "the model has format version {}, and this release reads up to {VERSION}; upgrade modefold",
                field("version")
            )));
        }
        let mut tensors: BTreeMap<String, TensorView> = SafeTensors::deserialize(bytes)
            .map_err(unreadable)?
            .tensors()
            .into_iter()
            .collect();
        let header = tensors
            .remove(HEADER)
            .map_or(field(HEADER).as_bytes(), |view| view.data());
        if checksum(header, tensors.values().map(TensorView::data)) != field("checksum") {
            return Err(damaged("its checksum does not match"));
        }
        let array = |(name, view): (String, TensorView)| {
            let values = match view.dtype() {
                Dtype::F64 => Vec::from_iter(
                    view.data()
                        .as_chunks()
                        .0
                        .iter()
                        .map(|&bytes| f64::from_le_bytes(bytes)),
                ),
                Dtype::F32 => Vec::from_iter(
                    view.data()
                        .as_chunks()
                        .0
                        .iter()
                        .map(|&bytes| f64::from(f32::from_le_bytes(bytes))),
                ),
                _ => vec![f64::NAN],
            };
            match ArrayD::from_shape_vec(view.shape(), values) {
                Ok(array) if array.iter().all(|value| value.is_finite()) => Ok((name, array)),
                _ => Err(damaged(format!("{name} is not an array of finite floats"))),
            }
        };
        let arrays = tensors.into_iter().map(array).collect::<Result<_>>()?;
        Ok((
            serde_json::from_slice(header).map_err(|error| {
                Error::Format(format!(
                    "the model is from a later release; upgrade modefold ({error})"
                ))
            })?,
            Self {
                arrays,
                ..Self::default()
            },
        ))
    }
}
