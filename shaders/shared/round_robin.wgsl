// Round-robin order: in `players - 1` rounds, each of an even number of players meets every other.

// The two players of a pair in a round, the lower first. `round` is below `players - 1`.
fn pairing(players: u32, round: u32, pair: u32) -> vec2u {
    let ring = players - 1u;
    let ahead = round + pair;
    let behind = round + ring - pair;
    let one = select(ahead, ahead - ring, ahead >= ring);
    let other = select(select(behind, behind - ring, behind >= ring), ring, pair == 0u);
    return vec2u(min(one, other), max(one, other));
}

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
