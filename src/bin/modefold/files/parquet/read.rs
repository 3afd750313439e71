//! Reads the flat columns of a Parquet file.

use std::fs::File;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use modefold::internal::quoted;
use parquet::basic::{Compression, Repetition, Type as Physical};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use super::super::table_file::{MAX_CELLS, MAX_TABLE_BYTES};
use super::value::{Spelling, Value};

/// Rows are decoded in batches of about this many cells.
const BATCH_CELLS: usize = 1 << 16;

pub struct Source {
    pub file: File,
    reader: SerializedFileReader<File>,
}

/// Whether it has one value in a row, unlike a list, a map or a struct.
pub fn is_flat(field: &Type) -> bool {
    field.is_primitive() && field.get_basic_info().repetition() != Repetition::REPEATED
}

impl Source {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path)?;
        let reader = SerializedFileReader::new(file.try_clone()?)
            .context("it is damaged, or is not Parquet")?;
        Ok(Self { file, reader })
    }

    pub fn metadata(&self) -> &ParquetMetaData {
        self.reader.metadata()
    }

    pub fn schema(&self) -> &SchemaDescriptor {
        self.metadata().file_metadata().schema_descr()
    }

    pub fn fields(&self) -> &[TypePtr] {
        self.schema().root_schema().get_fields()
    }

    /// The stored columns that make up a field. A flat field has one.
    pub fn leaves(&self, field: usize) -> Vec<usize> {
        let all = 0..self.schema().num_columns();
        all.filter(|&leaf| self.schema().get_column_root_idx(leaf) == field)
            .collect()
    }

    pub fn group_sizes(&self) -> Vec<usize> {
        let groups = self.metadata().row_groups().iter();
        groups.map(|group| group.num_rows() as usize).collect()
    }

    /// All the values of a flat field.
    pub fn values(&self, field: usize) -> Result<Vec<Option<Value>>> {
        let (leaf, mut values) = (self.leaves(field)[0], Vec::new());
        for (group, rows) in self.group_sizes().into_iter().enumerate() {
            let mut column = self.reader.get_row_group(group)?.get_column_reader(leaf)?;
            values.extend(next_values(&mut column, rows)?);
        }
        Ok(values)
    }

    /// Calls `visit` with each batch of rows, as the values of each of these `leaves`.
    fn scan(
        &self,
        leaves: &[usize],
        mut visit: impl FnMut(&[Vec<Option<Value>>]) -> Result<()>,
    ) -> Result<()> {
        let batch = BATCH_CELLS.div_ceil(leaves.len().max(1));
        for (group, rows) in self.group_sizes().into_iter().enumerate() {
            let group = self.reader.get_row_group(group)?;
            let columns = leaves.iter().map(|&leaf| group.get_column_reader(leaf));
            let mut columns = columns.collect::<Result<Vec<_>, _>>()?;
            for first in (0..rows).step_by(batch) {
                let values = columns
                    .iter_mut()
                    .map(|column| next_values(column, batch.min(rows - first)));
                visit(&values.collect::<Result<Vec<_>>>()?)?;
            }
        }
        Ok(())
    }

    /// Refuses a file that unpacks past the limits, before it is unpacked.
    fn check_size(&self, leaves: &[usize]) -> Result<()> {
        let rows: f64 = self.group_sizes().iter().map(|&rows| rows as f64).sum();
        ensure!(
            rows * leaves.len() as f64 <= MAX_CELLS as f64,
            "it has {rows} rows of {} columns, and the limit is {MAX_CELLS} cells",
            leaves.len()
        );
        let chunks = self
            .metadata()
            .row_groups()
            .iter()
            .flat_map(|group| group.columns());
        ensure!(
            !chunks.clone().any(|chunk| matches!(
                chunk.compression(),
                Compression::BROTLI(_) | Compression::LZO
            )),
            "it is compressed by Brotli or LZO; save it with snappy, zstd, gzip or lz4"
        );
        check_bytes(chunks.map(|chunk| chunk.uncompressed_size() as f64).sum())?;
        // A dictionary stores each text once, so the metadata does not give their whole length.
        let is_text = |&leaf: &usize| {
            let stored = self.schema().column(leaf).physical_type();
            [Physical::BYTE_ARRAY, Physical::FIXED_LEN_BYTE_ARRAY].contains(&stored)
        };
        let mut length = 0.0;
        self.scan(
            &Vec::from_iter(leaves.iter().copied().filter(is_text)),
            |columns| {
                for value in columns.iter().flatten() {
                    if let Some(Value::Bytes(bytes)) = value {
                        length += bytes.len() as f64;
                    }
                }
                check_bytes(length)
            },
        )
    }

    fn as_csv(&self) -> Result<Vec<u8>> {
        let is_flat_leaf = |&leaf: &usize| is_flat(self.schema().get_column_root(leaf));
        let leaves = Vec::from_iter((0..self.schema().num_columns()).filter(is_flat_leaf));
        ensure!(!leaves.is_empty(), "it has no flat column");
        self.check_size(&leaves)?;
        let fields = leaves
            .iter()
            .map(|&leaf| self.schema().get_column_root(leaf));
        let spellings = Vec::from_iter(fields.clone().map(Spelling::of));
        let mut header = csv::Writer::from_writer(Vec::new());
        header.write_record(
            fields
                .zip(1..)
                .map(|(field, number)| match field.name().trim() {
                    "" => format!("column {number}"),
                    name => name.to_owned(),
                }),
        )?;
        let mut text = header.into_inner()?;
        self.scan(&leaves, |columns| {
            for row in 0..columns[0].len() {
                let cell = |(values, spelling): (&Vec<Option<Value>>, &Spelling)| {
                    let spelled = values[row].as_ref().map(|value| spelling.spell(value));
                    spelled.unwrap_or_default()
                };
                let mut cells = Vec::from_iter(columns.iter().zip(&spellings).map(cell));
                // A lone blank would be an empty line, which is no row.
                if cells == [""] {
                    cells[0] = "NA".into();
                }
                // Quotes at most double a cell.
                let most: usize = cells.iter().map(|cell| 2 * cell.len() + 3).sum();
                text.try_reserve(most)
                    .context("it unpacks to more than the memory")?;
                let mut line = csv::WriterBuilder::new()
                    .buffer_capacity(most)
                    .from_writer(&mut text);
                line.write_record(cells)?;
                line.flush()?;
            }
            check_bytes(text.len() as f64)
        })?;
        Ok(text)
    }
}

fn check_bytes(bytes: f64) -> Result<()> {
    ensure!(
        bytes <= MAX_TABLE_BYTES as f64,
        "it unpacks to over the limit of {MAX_TABLE_BYTES} bytes for a table"
    );
    Ok(())
}

fn next_values(column: &mut ColumnReader, rows: usize) -> Result<Vec<Option<Value>>> {
    fn typed<T: DataType>(
        column: &mut ColumnReaderImpl<T>,
        rows: usize,
        wrap: fn(T::T) -> Value,
    ) -> Result<Vec<Option<Value>>> {
        let (mut levels, mut values) = (Vec::new(), Vec::new());
        let (read, ..) = column.read_records(rows, Some(&mut levels), None, &mut values)?;
        ensure!(read == rows, "it is damaged: a column ends early");
        // A column that allows no nulls has no levels.
        levels.resize(rows, 1);
        let mut values = values.into_iter().map(wrap);
        Ok(levels
            .iter()
            .map(|&level| (level > 0).then(|| values.next())?)
            .collect())
    }
    match column {
        ColumnReader::BoolColumnReader(it) => typed(it, rows, Value::Boolean),
        ColumnReader::Int32ColumnReader(it) => typed(it, rows, Value::Int32),
        ColumnReader::Int64ColumnReader(it) => typed(it, rows, Value::Int64),
        ColumnReader::Int96ColumnReader(it) => typed(it, rows, Value::Int96),
        ColumnReader::FloatColumnReader(it) => typed(it, rows, Value::Float),
        ColumnReader::DoubleColumnReader(it) => typed(it, rows, Value::Double),
        ColumnReader::ByteArrayColumnReader(it) => typed(it, rows, Value::Bytes),
        ColumnReader::FixedLenByteArrayColumnReader(it) => {
            typed(it, rows, |bytes| Value::Bytes(bytes.into()))
        }
    }
}

/// Nested columns are left out.
pub fn as_csv(path: &Path) -> Result<Vec<u8>> {
    // The parquet crate panics on some damaged files.
    let hook = panic::take_hook();
    panic::set_hook(Box::new(|_| {}));
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| Source::open(path)?.as_csv()));
    panic::set_hook(hook);
    outcome.unwrap_or_else(|_| Err(anyhow!("it is damaged")))
}

/// Fails if the file has a column that only an exact copy could give back.
pub fn refuse_nested(path: &Path) -> Result<()> {
    match Source::open(path)?
        .fields()
        .iter()
        .find(|field| !is_flat(field))
    {
        Some(field) => bail!(
            "the column {} is nested, so it can only come back in a .parquet file with the same rows",
            quoted(field.name())
        ),
        None => Ok(()),
    }
}
