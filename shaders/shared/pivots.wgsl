// A large matrix as blocks of 16, which meet in pairs as the pivots of a round.

// The blocks of 16 in a matrix of order n, padded to an even number.
fn blocks_in(n: u32) -> u32 {
    return (n + 31u) / 32u * 2u;
}

// The two blocks that make up a pivot in this dispatch's round.
fn pivot_blocks(n: u32, pair: u32) -> vec2u {
    return pairing(blocks_in(n), params.round % (blocks_in(n) - 1u), pair);
}

// The matrix index of a pivot's index. Those from n on are padding, and read as zero.
fn index_in(blocks: vec2u, local: u32) -> u32 {
    return 16u * select(blocks.x, blocks.y, local >= 16u) + local % 16u;
}
