// A bit for each cell, from the lowest of the first word, which is set where it was observed.

@group(0) @binding(1) var<storage, read> observed: array<u32>;

fn is_observed(cell: u32) -> bool {
    return ((observed[cell / 32u] >> (cell % 32u)) & 1u) == 1u;
}
