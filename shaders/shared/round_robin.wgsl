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
