//! The element types that a compressed array can restore.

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
    pub(crate) fn bits(self) -> i32 {
        match self {
            Self::Bool | Self::U8 | Self::I8 => 8,
            Self::U16 | Self::I16 | Self::F16 => 16,
            Self::U32 | Self::I32 | Self::F32 => 32,
            Self::U64 | Self::I64 | Self::F64 => 64,
        }
    }

    pub(crate) fn integer_range(self) -> Option<[f64; 2]> {
        let span = 2f64.powi(self.bits());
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
