//! NumPy's dtype codes for the library's element types, and for long doubles.

use modefold::Element;

/// x86's 80-bit float, padded to 16 bytes. It is read as f64.
pub const LONG_DOUBLE: &str = "f16";

/// Returns the dtype code without its byte order, such as `u1`.
pub fn code(element: Element) -> String {
    // NumPy's names begin with the letter of their code.
    format!("{}{}", &element.to_string()[..1], element.bytes())
}

pub fn from_code(wanted: &str) -> Option<Element> {
    let found = Element::ALL
        .iter()
        .copied()
        .find(|&element| code(element) == wanted);
    found.or((wanted == LONG_DOUBLE).then_some(Element::F64))
}

/// A little-endian x86 long double: 64 bits of significand, 15 of exponent, a sign and padding.
pub fn long_double_to_f64(bytes: [u8; 16]) -> f64 {
    let bits = u128::from_le_bytes(bytes);
    let (significand, exponent) = (bits as u64, (bits >> 64) as i32 & 0x7fff);
    let magnitude = match exponent {
        0x7fff if significand << 1 == 0 => f64::INFINITY,
        0x7fff => f64::NAN,
        _ => {
            // The scaling takes two steps, since 2^power can lie outside f64 when the value does not.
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
    fn long_doubles_ignore_their_padding() {
        let value = |bits: u128| long_double_to_f64((bits | 0xdead << 96).to_le_bytes());
        assert_eq!(value(0xc001_c000_0000_0000_0000), -6.0);
        assert_eq!(value(0x3c01_8000_0000_0000_0000), f64::MIN_POSITIVE);
        assert_eq!(value(0x7fff_8000_0000_0000_0000), f64::INFINITY);
        assert_eq!(value(0), 0.0);
        assert!(value(0x7fff_c000_0000_0000_0000).is_nan());
    }
}
