//! Writes a table as Parquet. What came from a Parquet file keeps its types and its stored values.

use std::collections::HashMap;
use std::io::Write;
use std::sync::Arc;

use anyhow::{Context, Result};
use modefold::internal::LongIntegers;
use parquet::basic::{Compression, LogicalType, Repetition, Type as Physical};
use parquet::column::writer::{ColumnCloseResult, ColumnWriter, ColumnWriterImpl};
use parquet::data_type::DataType;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{Type, TypePtr};

use super::super::table::Table;
use super::super::table_file::Origins;
use super::metadata;
use super::read::{Source, is_flat, refuse_nested};
use super::value::{Spelling, Value};

const GROUP_ROWS: usize = 1 << 20;

/// A row of the output.
#[derive(Clone, Copy)]
struct Row {
    /// Its row in the table, unless it is an empty one, which tables pass over.
    written: Option<usize>,
    /// The row of the source's table that it repeats.
    given: Option<usize>,
    /// The same row in the source's file, which counts the empty ones too.
    stored: Option<usize>,
}

enum Content {
    /// The source's stored columns, byte for byte.
    Copied(Vec<usize>),
    Values(Vec<Option<Value>>),
}

struct Column {
    field: TypePtr,
    content: Content,
    /// The source's field whose type it has.
    kept: Option<usize>,
}

/// The table's rows, with the empty rows of the `source` back in their places.
fn rows(table: &Table, source: Option<&Table>, origins: &Origins) -> Vec<Row> {
    let empty = source.map_or(&[][..], |source| &source.empty_rows);
    let empty_row = |at: usize| Row {
        written: None,
        given: None,
        stored: Some(empty[at] + at),
    };
    let (mut rows, mut done) = (Vec::new(), 0);
    for row in 0..table.rows() {
        let given = origins.get(row).copied().flatten();
        let above = given.map_or(0, |given| empty.partition_point(|&above| above <= given));
        rows.extend((done..above).map(empty_row));
        done = done.max(above);
        rows.push(Row {
            written: Some(row),
            given,
            stored: given.map(|given| given + above),
        });
    }
    rows.extend((done..empty.len()).map(empty_row));
    rows
}

/// A column of the narrowest plain type that holds its cells.
fn inferred(table: &Table, column: usize, rows: &[Row]) -> Result<Column> {
    let is_number = table.is_numeric(column) && !table.is_padded(column);
    let cell = |row: usize| {
        let is_gap = is_number && table.is_missing(row, column);
        Some(table.cell(row, column)).filter(|cell| !cell.is_empty() && !is_gap)
    };
    let all = |holds: fn(&str) -> bool| (0..table.rows()).filter_map(cell).all(holds);
    // A plus, as a phone number has, or an integer that a double would round, must stay text.
    let is_exact = |cell: &str| {
        let is_integer = cell
            .trim_start_matches(['+', '-'])
            .bytes()
            .all(|byte| byte.is_ascii_digit());
        !is_integer
            || (!cell.starts_with('+')
                && cell
                    .parse()
                    .is_ok_and(|value| !LongIntegers::is_long(value)))
    };
    let (physical, logical) =
        if is_number && all(|cell| cell.parse::<i64>().is_ok() && !cell.starts_with('+')) {
            (Physical::INT64, None)
        } else if is_number && all(is_exact) {
            (Physical::DOUBLE, None)
        } else if all(|cell| cell.to_ascii_lowercase().parse::<bool>().is_ok()) {
            (Physical::BOOLEAN, None)
        } else {
            (Physical::BYTE_ARRAY, Some(LogicalType::String))
        };
    let field = Type::primitive_type_builder(table.name(column), physical)
        .with_logical_type(logical)
        .build()?;
    let spelling = Spelling::of(&field);
    let numbers = (physical == Physical::DOUBLE)
        .then(|| table.numbers(column))
        .transpose()?;
    let value = |row: &Row| match (cell(row.written?)?, &numbers) {
        (_, Some(numbers)) => Some(Value::Double(numbers[row.written?])),
        (text, None) => spelling.parse(text),
    };
    Ok(Column {
        field: field.into(),
        content: Content::Values(rows.iter().map(value).collect()),
        kept: None,
    })
}

/// A Parquet file, and the table that was read from it.
struct Given<'a> {
    source: Source,
    table: &'a Table,
    /// Whether the output has its rows, in their order.
    has_same_rows: bool,
}

impl<'a> Given<'a> {
    fn open(table: &'a Table, rows: &[Row]) -> Result<Self> {
        let source = Source::open(&table.path)?;
        let stored = (0..source.group_sizes().iter().sum()).map(Some);
        let has_same_rows = rows.iter().map(|row| row.stored).eq(stored);
        Ok(Self {
            source,
            table,
            has_same_rows,
        })
    }

    /// The output's `column` in the type of this `field`, which is the given table's column `old`.
    /// `None` if that type cannot hold a new cell.
    fn retyped(
        &self,
        [field, old]: [usize; 2],
        table: &Table,
        column: usize,
        rows: &[Row],
    ) -> Result<Option<Column>> {
        let text = |row: &Row| row.written.map_or("", |row| table.cell(row, column));
        let is_unchanged = |row: &Row| {
            row.written.is_none()
                || row
                    .given
                    .is_some_and(|given| self.table.cell(given, old) == text(row))
        };
        let mut kind = Type::clone(&self.source.fields()[field]);
        if self.has_same_rows && rows.iter().all(is_unchanged) {
            let content = Content::Copied(self.source.leaves(field));
            return Ok(Some(Column {
                field: kind.into(),
                content,
                kept: Some(field),
            }));
        }
        let (stored, spelling) = (self.source.values(field)?, Spelling::of(&kind));
        // A label that the column has already is stored as it was there.
        let labels = stored
            .iter()
            .flatten()
            .filter(|value| matches!(value, Value::Bytes(_)));
        let labels: HashMap<_, _> = labels
            .map(|value| (spelling.spell(value).trim().to_owned(), value))
            .collect();
        let value = |row: &Row| match (row.stored.filter(|_| is_unchanged(row)), text(row)) {
            (Some(row), _) => stored.get(row).cloned(),
            (None, "") => Some(None),
            (None, text) => labels
                .get(text)
                .copied()
                .cloned()
                .or_else(|| spelling.parse(text))
                .map(Some),
        };
        let Some(values) = rows.iter().map(value).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        if values.iter().any(Option::is_none) {
            kind = nullable(&kind)?;
        }
        Ok(Some(Column {
            field: kind.into(),
            content: Content::Values(values),
            kept: Some(field),
        }))
    }

    /// The table's columns, in the source's types where they have its names, and the source's nested ones.
    fn columns(&self, table: &Table, rows: &[Row]) -> Result<Vec<Column>> {
        let fields = self.source.fields();
        let (flat, nested): (Vec<_>, Vec<_>) =
            (0..fields.len()).partition(|&field| is_flat(&fields[field]));
        let mut columns = Vec::new();
        for column in 0..table.width() {
            // Two columns may have one name, so the same place is tried first.
            let mut places = [column].into_iter().chain(0..flat.len());
            let old =
                places.find(|&old| old < flat.len() && self.table.name(old) == table.name(column));
            let kept = old.map(|old| self.retyped([flat[old], old], table, column, rows));
            columns.push(match kept.transpose()?.flatten() {
                Some(kept) => kept,
                None => inferred(table, column, rows)?,
            });
        }
        if !self.has_same_rows {
            refuse_nested(&self.table.path)?;
        }
        for field in nested {
            let content = Content::Copied(self.source.leaves(field));
            columns.insert(
                field.min(columns.len()),
                Column {
                    field: fields[field].clone(),
                    kept: Some(field),
                    content,
                },
            );
        }
        Ok(columns)
    }
}

fn nullable(field: &Type) -> Result<Type> {
    let Type::PrimitiveType {
        basic_info: info,
        physical_type,
        type_length,
        scale,
        precision,
    } = field
    else {
        return Ok(field.clone());
    };
    let builder = Type::primitive_type_builder(info.name(), *physical_type)
        .with_repetition(Repetition::OPTIONAL)
        .with_logical_type(info.logical_type_ref().cloned())
        .with_converted_type(info.converted_type())
        .with_id(info.has_id().then(|| info.id()));
    Ok(builder
        .with_length(*type_length)
        .with_scale(*scale)
        .with_precision(*precision)
        .build()?)
}

fn write_values(writer: &mut ColumnWriter, values: &[Option<Value>]) -> Result<()> {
    fn typed<T: DataType>(
        writer: &mut ColumnWriterImpl<T>,
        values: &[Option<Value>],
        unwrap: fn(Value) -> Option<T::T>,
    ) -> Result<()> {
        let levels = Vec::from_iter(values.iter().map(|value| i16::from(value.is_some())));
        let present: Option<Vec<_>> = values.iter().flatten().cloned().map(unwrap).collect();
        writer.write_batch(
            &present.context("a value is of another type")?,
            Some(&levels),
            None,
        )?;
        Ok(())
    }
    macro_rules! by_type {
        ($($writer:ident: $value:ident),*) => {
            match writer {$(
                #[allow(clippy::useless_conversion, reason = "bytes of a fixed length have their own type")]
                ColumnWriter::$writer(writer) => typed(writer, values, |value| match value {
                    Value::$value(value) => Some(value.into()),
                    _ => None,
                }),
            )*}
        };
    }
    by_type!(
        BoolColumnWriter: Boolean, Int32ColumnWriter: Int32, Int64ColumnWriter: Int64, Int96ColumnWriter: Int96,
        FloatColumnWriter: Float, DoubleColumnWriter: Double, ByteArrayColumnWriter: Bytes,
        FixedLenByteArrayColumnWriter: Bytes
    )
}

/// `source` is the table of a Parquet file, whose rows the `origins` name.
pub fn write(
    out: impl Write + Send,
    table: &Table,
    source: Option<&Table>,
    origins: &Origins,
) -> Result<()> {
    let rows = rows(table, source, origins);
    let given = source.map(|table| Given::open(table, &rows)).transpose()?;
    let columns = match &given {
        Some(given) => given.columns(table, &rows)?,
        None => (0..table.width())
            .map(|column| inferred(table, column, &rows))
            .collect::<Result<_>>()?,
    };

    let fields = Vec::from_iter(columns.iter().map(|column| column.field.clone()));
    let metadata = given.as_ref().and_then(|Given { source, .. }| {
        let pairs = source.metadata().file_metadata().key_value_metadata()?;
        let kept = Vec::from_iter(columns.iter().map(|column| column.kept));
        Some(metadata::carried(pairs, source.fields(), &fields, &kept))
    });
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_key_value_metadata(metadata);
    let schema = Type::group_type_builder("schema")
        .with_fields(fields)
        .build()?;
    let mut writer =
        SerializedFileWriter::new(out, Arc::new(schema), Arc::new(properties.build()))?;

    let copied = given
        .as_ref()
        .filter(|given| given.has_same_rows)
        .map(|given| &given.source);
    let sizes = copied.map_or_else(
        || rows.chunks(GROUP_ROWS).map(<[Row]>::len).collect(),
        Source::group_sizes,
    );
    let mut first = 0;
    for (at, size) in sizes.into_iter().enumerate() {
        let mut group = writer.next_row_group()?;
        for column in &columns {
            match &column.content {
                Content::Values(values) => {
                    let mut column = group
                        .next_column()?
                        .context("the schema has every column")?;
                    write_values(column.untyped(), &values[first..first + size])?;
                    column.close()?;
                }
                Content::Copied(leaves) => {
                    let source = copied.context("only the same rows are copied")?;
                    for &leaf in leaves {
                        let metadata = source.metadata().row_group(at).column(leaf).clone();
                        let chunk = ColumnCloseResult {
                            bytes_written: metadata.compressed_size() as u64,
                            rows_written: size as u64,
                            metadata,
                            bloom_filter: None,
                            column_index: None,
                            offset_index: None,
                        };
                        group.append_column(&source.file, chunk)?;
                    }
                }
            }
        }
        group.close()?;
        first += size;
    }
    writer.close()?;
    Ok(())
}
