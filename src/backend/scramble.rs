//! Random bits from a counter, as in `shaders/shared/scramble.wgsl`.

/// The finaliser of MurmurHash3.
#[inline(always)]
pub(crate) fn scramble(seed: u32) -> u32 {
    let bits = (seed ^ (seed >> 16)).wrapping_mul(0x85eb_ca6b);
    let bits = (bits ^ (bits >> 13)).wrapping_mul(0xc2b2_ae35);
    bits ^ (bits >> 16)
}
