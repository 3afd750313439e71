//! Files with checksums. A mutation would only ever fail those, so each input is also sealed anew.

use std::collections::{BTreeMap, HashMap};
use std::io::Write;

use lzma_rust2::{XzOptions, XzWriter};
use modefold::ndarray::Array2;
use modefold::table::Wide;
use modefold::{ColumnSchema, Control, CpModel, Device, Factored, Imputer, Model, TableModel};
use safetensors::Dtype;
use safetensors::tensor::TensorView;

fn split(bytes: &[u8]) -> (&[u8], &[u8]) {
    let end = bytes.iter().position(|&byte| byte == b'\n');
    end.map_or((bytes, &[]), |end| (&bytes[..end], &bytes[end + 1..]))
}

/// A whole file but for its checksum; or a line of JSON, then the stream before xz.
pub fn compressed(bytes: &[u8]) {
    let mut file = bytes.to_vec();
    if bytes.starts_with(b"{") {
        let (header, stream) = split(bytes);
        let head = [
            &b"MODEFOLD\x02\0\0\0"[..],
            &(header.len() as u32).to_le_bytes(),
            header,
        ];
        let mut options = XzOptions::with_preset(0);
        options.lzma_options.dict_size = 4096;
        let mut writer = XzWriter::new(head.concat(), options).unwrap();
        writer.write_all(stream).unwrap();
        file = writer.finish().unwrap();
    }
    file.extend(crc32fast::hash(&file).to_le_bytes());
    modefold::decompress(&file).ok();
}

/// A whole file; or lines of a format, its header, and each array's name and sizes.
pub fn model(bytes: &[u8]) {
    Model::from_bytes(bytes).ok();
    let text = String::from_utf8_lossy(bytes);
    let mut lines = text.lines();
    let (Some(format), Some(header)) = (lines.next(), lines.next()) else {
        return;
    };
    let array = |line| {
        let mut words = str::split(line, ' ');
        let name = words.next()?;
        let shape: Vec<usize> = words.map(|size| size.parse().ok()).collect::<Option<_>>()?;
        let len = shape.iter().try_fold(1_usize, |len, &size| {
            len.checked_mul(size).filter(|&len| len < 1 << 14)
        })?;
        let values = (0..len).flat_map(|at| (1.0 + (at % 7) as f64).recip().to_le_bytes());
        Some((name, (shape, values.collect::<Vec<u8>>())))
    };
    let arrays: BTreeMap<_, _> = lines.filter_map(array).collect();
    let mut checksum = crc32fast::Hasher::new();
    checksum.update(header.as_bytes());
    arrays.values().for_each(|array| checksum.update(&array.1));
    let metadata = [
        ("format", format),
        ("version", "1"),
        ("header", header),
        ("checksum", &format!("{:08x}", checksum.finalize())),
    ];
    let metadata = HashMap::from(metadata.map(|(key, value)| (key.into(), value.into())));
    let views = arrays.iter().flat_map(|(name, (shape, bytes))| {
        TensorView::new(Dtype::F64, shape.clone(), bytes).map(|view| (name, view))
    });
    if let Ok(file) = safetensors::serialize(views, Some(metadata)) {
        open_and_use(format, &file);
    }
}

fn open_and_use(format: &str, file: &[u8]) {
    if let Ok(model) = Model::from_bytes(file) {
        model.tasks();
        model.to_bytes();
    }
    if let Ok(imputer) = Imputer::from_bytes(file) {
        let entry = |(row, column)| if row == column { f64::NAN } else { 1.0 };
        let rows = Array2::from_shape_fn((2, imputer.width()), entry);
        imputer.fill(&Device::cpu(), rows.view()).ok();
    }
    if let Ok(model) = TableModel::from_bytes(file) {
        let add = |table: Wide<'static>, column: &ColumnSchema| {
            table.numbers(&column.name, [1.0, f64::NAN, 3.0])
        };
        let mut control = Control::default();
        control.device = Device::cpu();
        model
            .fill(
                &control,
                &model.schema().columns.iter().fold(Wide::new(), add),
                None,
            )
            .ok();
    }
    if format.ends_with("completion") || format.ends_with("cp") {
        let mut saved = tempfile::NamedTempFile::new().unwrap();
        saved.write_all(file).unwrap();
        if let Ok(model) = Factored::load(saved.path()) {
            let first = Array2::zeros((1, model.tucker().factors().len()));
            model.predict(first.view()).ok();
        }
        if let Ok(model) = CpModel::load(saved.path()) {
            let first = Array2::zeros((1, model.shape().len()));
            model.predict_interval(first.view(), 0.9).ok();
        }
    }
}
