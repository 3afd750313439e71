//! Which numbers are black and white, when an array is written as a picture or a video.

use std::path::Path;

use modefold::Element;

/// Floats count as being on a scale of 0 to 1 if they overshoot it by at most this much.
const OVERSHOOT: f64 = 0.5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Levels {
    pub black: f64,
    pub white: f64,
}

impl Levels {
    pub const BYTE: Self = Self::to(255.0);

    const fn to(white: f64) -> Self {
        Self { black: 0.0, white }
    }

    /// Chooses the levels from the data's type and range, ignoring NaN.
    pub fn of(element: Element, values: impl IntoIterator<Item = f64>) -> Self {
        let widen = |(low, high): (f64, f64), value| (low.min(value), high.max(value));
        let (low, high) = values.into_iter().fold((0.0, 0.0), widen);
        let is_integer = element.integer_range().is_some();
        match element {
            Element::Bool => Self::to(1.0),
            Element::U16 => Self::to(65535.0),
            Element::I16 if low < 0.0 => Self {
                black: -32768.0,
                white: 32767.0,
            },
            Element::I16 if high > 255.0 => Self::to(32767.0),
            _ if is_integer && high > 255.0 => Self::to(65535.0),
            _ if !is_integer && low >= -OVERSHOOT && high <= 1.0 + OVERSHOOT => Self::to(1.0),
            _ => Self::BYTE,
        }
    }

    pub fn needs_16_bits(self) -> bool {
        self.white > 255.0
    }

    /// Returns the levels for absolute differences, in which 0 is black.
    pub fn for_differences(self) -> Self {
        Self::to(self.white - self.black)
    }

    /// Maps black to 0 and white to `top`, without rounding or clipping.
    pub fn scale(self, value: f64, top: f64) -> f64 {
        (value - self.black) * (top / (self.white - self.black))
    }

    pub fn byte(self, value: f64) -> u8 {
        (self.scale(value, 255.0) + 0.5) as u8
    }

    /// Returns a warning if a depth of `bits` would clip or round the `given` values.
    pub fn loss(
        self,
        given: impl IntoIterator<Item = f64>,
        bits: i32,
        path: &Path,
    ) -> Option<String> {
        let (top, path) = (2f64.powi(bits) - 1.0, path.display());
        let (mut clipped, mut is_rounded) = (0, false);
        for level in given.into_iter().map(|value| self.scale(value, top)) {
            clipped += usize::from(level < -0.5 || level > top + 0.5);
            is_rounded |= (level - f64::from((level + 0.5) as i32)).abs() > 1e-3;
        }
        if clipped > 0 {
            let Self { black, white } = self;
            return Some(format!(
                "{clipped} values outside {black} to {white} are clipped in {path}; a .npy keeps them"
            ));
        }
        let is_lost = is_rounded && !(self.needs_16_bits() && bits == 16);
        is_lost.then(|| lost_depth(bits, path))
    }
}

pub fn lost_depth(bits: i32, path: impl std::fmt::Display) -> String {
    format!("{path} has a depth of {bits} bits, which is less than the input's; a .npy keeps it")
}
