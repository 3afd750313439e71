//! The types in which files store numbers.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    Bool,
    U8,
    U16,
    U32,
    U64,
    I8,
    I16,
    I32,
    I64,
    F16,
    F32,
    F64,
    /// x86's 80-bit float, padded to 16 bytes.
    LongDouble,
}

impl Element {
    pub const ALL: [Self; 13] = [
        Self::Bool,
        Self::U8,
        Self::U16,
        Self::U32,
        Self::U64,
        Self::I8,
        Self::I16,
        Self::I32,
        Self::I64,
        Self::F16,
        Self::F32,
        Self::F64,
        Self::LongDouble,
    ];

    /// NumPy's type code without its byte order, such as `u1`.
    pub fn code(self) -> &'static str {
        match self {
            Self::Bool => "b1",
            Self::U8 => "u1",
            Self::U16 => "u2",
            Self::U32 => "u4",
            Self::U64 => "u8",
            Self::I8 => "i1",
            Self::I16 => "i2",
            Self::I32 => "i4",
            Self::I64 => "i8",
            Self::F16 => "f2",
            Self::F32 => "f4",
            Self::F64 => "f8",
            Self::LongDouble => "f16",
        }
    }

    pub fn from_code(code: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|element| element.code() == code)
    }

    pub fn bytes(self) -> usize {
        match self {
            Self::Bool | Self::U8 | Self::I8 => 1,
            Self::U16 | Self::I16 | Self::F16 => 2,
            Self::U32 | Self::I32 | Self::F32 => 4,
            Self::U64 | Self::I64 | Self::F64 => 8,
            Self::LongDouble => 16,
        }
    }

    /// The least and greatest value, or `None` for a float.
    pub fn integer_range(self) -> Option<(f64, f64)> {
        let count = 2f64.powi(8 * self.bytes() as i32);
        match self {
            Self::Bool => Some((0.0, 1.0)),
            Self::U8 | Self::U16 | Self::U32 | Self::U64 => Some((0.0, count - 1.0)),
            Self::I8 | Self::I16 | Self::I32 | Self::I64 => Some((-count / 2.0, count / 2.0 - 1.0)),
            Self::F16 | Self::F32 | Self::F64 | Self::LongDouble => None,
        }
    }

    pub(super) fn is_exact_in_f32(self) -> bool {
        self.bytes() <= 2 || self == Self::F32
    }
}

/// A little-endian x86 long double: 64 bits of significand, 15 of exponent, a sign and padding.
pub(super) fn long_double_to_f64(bytes: [u8; 16]) -> f64 {
    let bits = u128::from_le_bytes(bytes);
    let (significand, exponent) = (bits as u64, (bits >> 64) as i32 & 0x7fff);
    let magnitude = match exponent {
        0x7fff if significand << 1 == 0 => f64::INFINITY,
        0x7fff => f64::NAN,
        _ => {
            // In two steps, since the whole power of two can lie outside f64 when the value does not.
            let power = (exponent - 16383 - 63).clamp(-2000, 2000);
            significand as f64 * 2f64.powi(power / 2) * 2f64.powi(power - power / 2)
        }
    };
    if bits >> 79 & 1 == 1 {
        -magnitude
    } else {
        magnitude
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integer_ranges() {
        assert_eq!(Element::U8.integer_range(), Some((0.0, 255.0)));
        assert_eq!(Element::I16.integer_range(), Some((-32768.0, 32767.0)));
        assert_eq!(Element::F16.integer_range(), None);
    }

    #[test]
    fn long_doubles_ignore_their_padding() {
        let value = |bits: u128| long_double_to_f64((bits | 0xdead << 96).to_le_bytes());
        assert_eq!(value(0xc001_c000_0000_0000_0000), -6.0);
        assert_eq!(value(0x3c01_8000_0000_0000_0000), f64::MIN_POSITIVE);
        assert_eq!(value(0x7fff_8000_0000_0000_0000), f64::INFINITY);
        assert_eq!(value(0), 0.0);
        assert!(value(0x7fff_c000_0000_0000_0000).is_nan());
    }
}
