// The finaliser of MurmurHash3.
fn scramble(seed: u32) -> u32 {
    var bits = (seed ^ (seed >> 16u)) * 0x85ebca6bu;
    bits = (bits ^ (bits >> 13u)) * 0xc2b2ae35u;
    return bits ^ (bits >> 16u);
}
