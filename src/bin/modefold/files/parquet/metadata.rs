//! The schemas that Arrow and pandas keep in a file's metadata. They hold what Parquet's types cannot
//! say: time zones, durations, dictionaries and an index.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use parquet::basic::{Repetition, Type as Physical};
use parquet::file::metadata::KeyValue;
use parquet::schema::types::{Type, TypePtr};
use polars_arrow_format::ipc::planus::{Builder, ReadAsRoot};
use polars_arrow_format::ipc::{self, Field, Message, MessageHeader, MessageRef};

/// An Arrow message starts with this, and then its length.
const MARKER: [u8; 4] = [0xff; 4];

/// The `pairs` of a file with the `given` fields, for one with these `fields`. For each of those, `kept`
/// has the given field whose type it has.
pub fn carried(
    pairs: &[KeyValue],
    given: &[TypePtr],
    fields: &[TypePtr],
    kept: &[Option<usize>],
) -> Vec<KeyValue> {
    let carry = |pair: &KeyValue| match pair.key.as_str() {
        _ if given == fields => Some(pair.clone()),
        "ARROW:schema" => {
            let schema = arrow_schema(pair.value.as_ref()?, fields, kept, keeps_all(given, kept))?;
            Some(KeyValue::new(pair.key.clone(), schema))
        }
        "pandas" if !keeps_all(given, kept) => None,
        _ => Some(pair.clone()),
    };
    pairs.iter().filter_map(carry).collect()
}

/// pandas passes over new columns, but fails on one whose type has changed.
fn keeps_all(given: &[TypePtr], kept: &[Option<usize>]) -> bool {
    kept.iter().flatten().count() == given.len()
}

/// `None` if the given schema is damaged.
fn arrow_schema(
    encoded: &str,
    fields: &[TypePtr],
    kept: &[Option<usize>],
    keeps_pandas: bool,
) -> Option<String> {
    let bytes = STANDARD.decode(encoded).ok()?;
    let body = bytes.strip_prefix(&MARKER).unwrap_or(&bytes).get(4..)?;
    let mut message = Message::try_from(MessageRef::read_as_root(body).ok()?).ok()?;
    let Some(MessageHeader::Schema(schema)) = &mut message.header else {
        return None;
    };
    let given = schema.fields.take()?;
    let describe = |(field, kept): (&TypePtr, &Option<usize>)| {
        let mut described = match kept {
            Some(at) => given.get(*at)?.clone(),
            None => plain_field(field),
        };
        described.nullable |= field.get_basic_info().repetition() == Repetition::OPTIONAL;
        Some(described)
    };
    schema.fields = Some(
        fields
            .iter()
            .zip(kept)
            .map(describe)
            .collect::<Option<_>>()?,
    );
    if let Some(pairs) = &mut schema.custom_metadata {
        pairs.retain(|pair| keeps_pandas || pair.key.as_deref() != Some("pandas"));
    }
    let mut body = Builder::new().finish(&message, None).to_vec();
    body.resize(body.len().next_multiple_of(8), 0);
    let length = u32::try_from(body.len()).ok()?.to_le_bytes();
    Some(STANDARD.encode([&MARKER[..], &length, &body].concat()))
}

fn plain_field(field: &Type) -> Field {
    let kind = match field.get_physical_type() {
        Physical::BOOLEAN => ipc::Type::Bool(Box::default()),
        Physical::INT64 => ipc::Type::Int(Box::new(ipc::Int {
            bit_width: 64,
            is_signed: true,
        })),
        Physical::DOUBLE => ipc::Type::FloatingPoint(Box::new(ipc::FloatingPoint {
            precision: ipc::Precision::Double,
        })),
        _ => ipc::Type::Utf8(Box::default()),
    };
    Field {
        name: Some(field.name().into()),
        type_: Some(kind),
        children: Some(Vec::new()),
        ..Field::default()
    }
}
