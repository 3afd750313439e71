//! A Parquet value as text, and back.

use jiff::civil::{Date, DateTime, Time};
use jiff::{SignedDuration, Timestamp};
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type as Physical};
use parquet::data_type::{ByteArray, Int96};
use parquet::schema::types::Type;

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
const DAY: i128 = 86_400_000_000_000;
/// The Julian day of the epoch, by which the 96-bit timestamps of Spark and Impala count.
const JULIAN_EPOCH: i128 = 2_440_588;

/// A value as it is stored.
#[derive(Clone, Debug)]
pub enum Value {
    Boolean(bool),
    Int32(i32),
    Int64(i64),
    Int96(Int96),
    Float(f32),
    Double(f64),
    Bytes(ByteArray),
}

/// What a column's stored values stand for. A tick is in nanoseconds.
#[derive(Clone, Copy)]
enum Meaning {
    Plain,
    Integer { bits: u32, is_signed: bool },
    Decimal { scale: usize, digits: u32 },
    Half,
    Date,
    Time { tick: i128 },
    Moment { tick: i128, is_utc: bool },
}

fn nanoseconds(unit: &TimeUnit) -> i128 {
    match unit {
        TimeUnit::MILLIS => 1_000_000,
        TimeUnit::MICROS => 1_000,
        TimeUnit::NANOS => 1,
    }
}

impl Meaning {
    fn of(field: &Type) -> Self {
        use ConvertedType as Old;
        let integer = |bits, is_signed| Self::Integer { bits, is_signed };
        let moment = |tick, is_utc| Self::Moment { tick, is_utc };
        let info = field.get_basic_info();
        // The older annotation is set wherever it can say what the newer does.
        match (info.logical_type_ref(), info.converted_type()) {
            (Some(LogicalType::Timestamp(it)), _) => {
                moment(nanoseconds(&it.unit), it.is_adjusted_to_u_t_c)
            }
            (Some(LogicalType::Time(it)), _) => Self::Time {
                tick: nanoseconds(&it.unit),
            },
            (Some(LogicalType::Float16), _) => Self::Half,
            (Some(LogicalType::Unknown), _) => integer(0, false),
            (_, Old::TIMESTAMP_MILLIS) => moment(1_000_000, true),
            (_, Old::TIMESTAMP_MICROS) => moment(1_000, true),
            (_, Old::DATE) => Self::Date,
            (_, Old::DECIMAL) => Self::Decimal {
                scale: field.get_scale().clamp(0, 76) as usize,
                digits: field.get_precision().clamp(1, 38) as u32,
            },
            (_, Old::INT_8) => integer(8, true),
            (_, Old::INT_16) => integer(16, true),
            (_, Old::UINT_8) => integer(8, false),
            (_, Old::UINT_16) => integer(16, false),
            (_, Old::UINT_32) => integer(32, false),
            (_, Old::UINT_64) => integer(64, false),
            _ => match field.get_physical_type() {
                Physical::INT32 => integer(32, true),
                Physical::INT64 => integer(64, true),
                Physical::INT96 => moment(1, false),
                _ => Self::Plain,
            },
        }
    }
}

/// How the values of one column are spelled.
pub struct Spelling {
    meaning: Meaning,
    physical: Physical,
    /// The bytes of a value, where that is fixed.
    length: usize,
}

impl Spelling {
    pub fn of(field: &Type) -> Self {
        let length = match field {
            Type::PrimitiveType { type_length, .. } => usize::try_from(*type_length).unwrap_or(0),
            Type::GroupType { .. } => 0,
        };
        Self {
            meaning: Meaning::of(field),
            physical: field.get_physical_type(),
            length,
        }
    }

    /// NaN is blank.
    pub fn spell(&self, value: &Value) -> String {
        let spelled = match (value, self.meaning) {
            (Value::Boolean(value), _) => value.to_string(),
            (Value::Float(value), _) if value.is_nan() => String::new(),
            (Value::Double(value), _) if value.is_nan() => String::new(),
            (Value::Float(value), _) => format!("{value:?}"),
            (Value::Double(value), _) => format!("{value:?}"),
            (
                &Value::Int32(value),
                Meaning::Integer {
                    is_signed: false, ..
                },
            ) => value.cast_unsigned().to_string(),
            (
                &Value::Int64(value),
                Meaning::Integer {
                    is_signed: false, ..
                },
            ) => value.cast_unsigned().to_string(),
            (&Value::Int32(value), _) => self.spell_integer(value.into()),
            (&Value::Int64(value), _) => self.spell_integer(value.into()),
            (Value::Int96(value), _) => {
                let [low, high, day] = [0, 1, 2].map(|at| i128::from(value.data()[at]));
                self.spell_integer((day - JULIAN_EPOCH) * DAY + (high << 32) + low)
            }
            (Value::Bytes(bytes), meaning) => match (bytes.data(), meaning) {
                (&[low, high], Meaning::Half) => {
                    self.spell(&Value::Float(half::f16::from_le_bytes([low, high]).into()))
                }
                (&[first, ref rest @ ..], Meaning::Decimal { .. }) => {
                    let shifted =
                        |sum: i128, &byte: &u8| Some(sum.checked_mul(256)? + i128::from(byte));
                    let whole = rest.iter().try_fold(first.cast_signed().into(), shifted);
                    whole.map_or_else(
                        || hexadecimal(bytes.data()),
                        |whole| self.spell_integer(whole),
                    )
                }
                (bytes, _) => match str::from_utf8(bytes) {
                    Ok(text) if !text.contains('\0') => return text.to_owned(),
                    _ => hexadecimal(bytes),
                },
            },
        };
        spelled
            .strip_suffix(".0")
            .map_or_else(|| spelled.clone(), String::from)
    }

    fn spell_integer(&self, count: i128) -> String {
        let after_epoch = |tick: i128| {
            let span = SignedDuration::try_from_nanos_i128(count.checked_mul(tick)?)?;
            EPOCH.checked_add(span).ok()
        };
        let spelled = match self.meaning {
            Meaning::Decimal { scale, .. } if scale > 0 => {
                let mut digits = format!("{:01$}", count.unsigned_abs(), scale + 1);
                digits.insert(digits.len() - scale, '.');
                Some(if count < 0 {
                    format!("-{digits}")
                } else {
                    digits
                })
            }
            Meaning::Date => after_epoch(DAY).map(|moment| moment.date().to_string()),
            Meaning::Time { tick } => after_epoch(tick).map(|moment| moment.time().to_string()),
            Meaning::Moment { tick, is_utc } => {
                after_epoch(tick).map(|moment| format!("{moment}{}", if is_utc { "Z" } else { "" }))
            }
            _ => None,
        };
        spelled.unwrap_or_else(|| count.to_string())
    }

    /// `None` if the column's type cannot hold it. A decimal is rounded to its scale.
    pub fn parse(&self, text: &str) -> Option<Value> {
        let since_epoch = |moment: DateTime| moment.duration_since(EPOCH).as_nanos();
        let count = match self.meaning {
            Meaning::Plain => {
                return Some(match self.physical {
                    Physical::BOOLEAN => Value::Boolean(text.to_ascii_lowercase().parse().ok()?),
                    Physical::FLOAT => Value::Float(text.parse().ok()?),
                    Physical::DOUBLE => Value::Double(text.parse().ok()?),
                    Physical::BYTE_ARRAY => Value::Bytes(text.into()),
                    _ => return None,
                });
            }
            Meaning::Half => {
                let half = half::f16::from_f32(text.parse().ok()?);
                return Some(Value::Bytes(half.to_le_bytes().to_vec().into()));
            }
            Meaning::Integer { bits, is_signed } => {
                let least = if is_signed { -(1 << (bits - 1)) } else { 0 };
                text.parse()
                    .ok()
                    .filter(|count| (least..least + (1i128 << bits)).contains(count))?
            }
            Meaning::Decimal { scale, digits } => {
                let rounded = format!("{:.scale$}", text.parse::<f64>().ok()?).replace('.', "");
                rounded
                    .parse()
                    .ok()
                    .filter(|count: &i128| count.abs() < 10i128.pow(digits))?
            }
            Meaning::Date => since_epoch(text.parse::<Date>().ok()?.into()) / DAY,
            Meaning::Time { tick } => {
                text.parse::<Time>()
                    .ok()?
                    .duration_since(Time::midnight())
                    .as_nanos()
                    / tick
            }
            Meaning::Moment { tick, .. } => {
                let instant = text.parse().map(Timestamp::as_nanosecond);
                instant.or_else(|_| text.parse().map(since_epoch)).ok()? / tick
            }
        };
        Some(match self.physical {
            // An unsigned integer is stored in the same bits.
            Physical::INT32 => Value::Int32(count as i32),
            Physical::INT64 => Value::Int64(count as i64),
            Physical::INT96 => {
                let (day, rest) = (count.div_euclid(DAY) + JULIAN_EPOCH, count.rem_euclid(DAY));
                Value::Int96(
                    [rest, rest >> 32, day]
                        .map(|word| word as u32)
                        .to_vec()
                        .into(),
                )
            }
            _ => {
                let places = (0..if self.length > 0 { self.length } else { 16 }).rev();
                let bytes = places.map(|place| (count >> (8 * place).min(127)) as u8);
                Value::Bytes(Vec::from_iter(bytes).into())
            }
        })
    }
}

fn hexadecimal(bytes: &[u8]) -> String {
    let digits = bytes.iter().map(|byte| format!("{byte:02x}"));
    ["0x".to_owned()].into_iter().chain(digits).collect()
}
