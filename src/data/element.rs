//! The types in which arrays and files hold numbers.

super::choice! {
    /// The type that an array's numbers had before they were handed over as floats.
    Element as "element" {
        /// 0 or 1.
        Bool = "bool",
        /// An unsigned integer of 8 bits.
        U8 = "uint8",
        /// An unsigned integer of 16 bits.
        U16 = "uint16",
        /// An unsigned integer of 32 bits.
        U32 = "uint32",
        /// An unsigned integer of 64 bits.
        U64 = "uint64",
        /// A signed integer of 8 bits.
        I8 = "int8",
        /// A signed integer of 16 bits.
        I16 = "int16",
        /// A signed integer of 32 bits.
        I32 = "int32",
        /// A signed integer of 64 bits.
        I64 = "int64",
        /// Half precision.
        F16 = "float16",
        /// Single precision.
        F32 = "float32",
        /// Double precision.
        F64 = "float64",
    }
}

impl Element {
    /// The size of one number.
    pub fn bytes(self) -> usize {
        match self {
            Self::Bool | Self::U8 | Self::I8 => 1,
            Self::U16 | Self::I16 | Self::F16 => 2,
            Self::U32 | Self::I32 | Self::F32 => 4,
            Self::U64 | Self::I64 | Self::F64 => 8,
        }
    }

    /// The least and greatest value, or `None` for a float. At 64 bits the greatest is rounded up.
    pub fn integer_range(self) -> Option<[f64; 2]> {
        let span = 2f64.powi(8 * self.bytes() as i32);
        match self {
            Self::Bool => Some([0.0, 1.0]),
            Self::U8 | Self::U16 | Self::U32 | Self::U64 => Some([0.0, span - 1.0]),
            Self::I8 | Self::I16 | Self::I32 | Self::I64 => Some([-span / 2.0, span / 2.0 - 1.0]),
            Self::F16 | Self::F32 | Self::F64 => None,
        }
    }

    /// Replaces each value by the nearest that this type holds.
    pub(crate) fn round(self, values: &mut [f64]) {
        match (self.integer_range(), self) {
            (Some([low, high]), _) => values
                .iter_mut()
                .for_each(|value| *value = value.round().clamp(low, high)),
            (_, Self::F16) => values.iter_mut().for_each(|value| {
                *value = half::f16::from_f64(value.clamp(-65504.0, 65504.0)).into()
            }),
            (_, Self::F32) => values
                .iter_mut()
                .for_each(|value| *value = (*value as f32).clamp(f32::MIN, f32::MAX).into()),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integer_ranges() {
        assert_eq!(Element::U8.integer_range(), Some([0.0, 255.0]));
        assert_eq!(Element::I16.integer_range(), Some([-32768.0, 32767.0]));
        assert_eq!(Element::F16.integer_range(), None);
    }
}
