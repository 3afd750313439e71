// Finds the codes of refitted patches: the weights on the neighbours that best give their observations.
//
// With X the group's spread at a patch's observed cells, less the patch's own column r, its code is
// X' (X X' + ridge)^-1 r, or with more cells than neighbours (X' X + ridge)^-1 X' r.
//
// A square team of threads keeps the system in registers, a 4 x 4 block each, and solves it through
// L D L'. Four teams of 8 x 8 take four systems of orders up to 32 at once. For larger
// ones the workgroup is one team of 16 x 16.

const SMALL_ORDER = 32u;
// A refit's flags take this many words. Bit b of word w is set if cell WORDS * b + w was observed.
const WORDS = THREADS / REFITS;
const LANES = vec4u(0u, 1u, 2u, 3u);

var<workgroup> flags: array<u32, THREADS>;
// Each refit's observations.
var<workgroup> counts: array<u32, REFITS>;
// The observed cells of the refits in hand, SMALL_ORDER apart.
var<workgroup> seen: array<u32, MOST_CELLS>;
// What threads pass to each other.
var<workgroup> staged: array<vec4f, THREADS>;

// The columns of this thread's block, and for its rows the right side and one over the pivots.
var<private> block: mat4x4f;
var<private> right: vec4f;
var<private> gains: vec4f;

struct Team {
    number: u32,
    side: u32,
    // This thread's block, down and across.
    down: u32,
    across: u32,
    refit: u32,
    count: u32,
}

fn team_of(side: u32, first_refit: u32) -> Team {
    let number = thread / (side * side);
    let count = counts[first_refit + number];
    // A patch without gaps needs no code.
    return Team(number, side, thread % side, thread / side % side, first_refit + number, select(0u, count, count < params.cells));
}

fn list_seen(team: Team) {
    let word = thread % (team.side * team.side);
    if word < WORDS && team.count > 0u {
        var next = team.number * SMALL_ORDER;
        for (var other = 0u; other < word; other++) {
            next += countOneBits(flags[team.refit * WORDS + other]);
        }
        for (var bits = flags[team.refit * WORDS + word]; bits != 0u; bits &= bits - 1u) {
            seen[next] = firstTrailingBit(bits) * WORDS + word;
            next++;
        }
    }
}

// The spread at the team's observation of this number, or 0 past the last.
fn seen_spread(team: Team, observation: u32, neighbour: u32) -> f32 {
    if observation >= team.count {
        return 0.0;
    }
    return spread(seen[team.number * SMALL_ORDER + observation], neighbour);
}

// Sums X X' and r, or X' X and X' r. In each step a thread loads four rows of one term.
fn form_system(team: Team, terms: u32) {
    let first_thread = team.number * team.side * team.side;
    let rows = 4u * team.down + LANES;
    block = mat4x4f();
    right = vec4f();
    for (var first = 0u; first < terms; first += team.side) {
        let term = first + team.across;
        let by_cells = terms == NEIGHBOURS;
        let observations = select(vec4u(term), rows, by_cells);
        let neighbours = select(rows, vec4u(term), by_cells);
        let values = vec4f(
            seen_spread(team, observations.x, neighbours.x),
            seen_spread(team, observations.y, neighbours.y),
            seen_spread(team, observations.z, neighbours.z),
            seen_spread(team, observations.w, neighbours.w),
        );
        let others = select(values, vec4f(), neighbours == vec4u(team.refit));
        if by_cells {
            right += values - others;
        } else {
            right += others * seen_spread(team, term, team.refit);
        }
        staged[thread] = others;
        workgroupBarrier();
        if team.across <= team.down && 4u * team.down < team.count {
            for (var at = first_thread; at < first_thread + team.side * team.side; at += team.side) {
                let x = staged[at + team.down];
                let y = staged[at + team.across];
                block += mat4x4f(x * y.x, x * y.y, x * y.z, x * y.w);
            }
        }
        workgroupBarrier();
    }
    staged[thread] = right;
    workgroupBarrier();
    right = vec4f();
    for (var part = 0u; part < team.side; part++) {
        right += staged[first_thread + part * team.side + team.down];
    }
    workgroupBarrier();
}

// Takes column k = 4 * quad + lane out of the later ones, and leaves it as that of L D. This thread has
// `entries` of it if its block is in that quad. Steps alternate between the halves of `staged`, which saves
// a barrier.
fn eliminate(team: Team, quad: u32, lane: u32, entries: vec4f, ridge: f32) {
    let column = lane % 2u * (THREADS / 2u) + team.number * SMALL_ORDER;
    let pivot_side = column + team.side;
    if team.across == quad {
        staged[column + team.down] = entries;
        if team.down == quad {
            staged[pivot_side] = right;
        }
    }
    workgroupBarrier();
    if quad <= team.across && team.across <= team.down {
        let k = vec4u(4u * quad + lane);
        let gain = 1.0 / (max(staged[column + quad][lane], 0.0) + ridge);
        let factors = select(vec4f(), gain * staged[column + team.down], 4u * team.down + LANES > k);
        let row = select(vec4f(), staged[column + team.across], 4u * team.across + LANES > k);
        block -= mat4x4f(factors * row.x, factors * row.y, factors * row.z, factors * row.w);
        right -= factors * staged[pivot_side][lane];
        gains = select(gains, vec4f(gain), 4u * team.down + LANES == k);
    }
}

// Solves with D L' for the first `quads` of rows, into `staged` from `solution` on. If there are any, it
// ends in a barrier.
fn substitute_back(team: Team, quads: u32, solution: u32) {
    if team.down == team.across {
        staged[solution + team.down] = right;
    }
    for (var left = quads; left > 0u; left--) {
        let quad = left - 1u;
        if team.down == quad && team.across == quad {
            var x = staged[solution + quad];
            x.w = gains.w * x.w;
            x.z = gains.z * (x.z - block[2].w * x.w);
            x.y = gains.y * (x.y - dot(block[1].zw, x.zw));
            x.x = gains.x * (x.x - dot(block[0].yzw, x.yzw));
            staged[solution + quad] = x;
        }
        workgroupBarrier();
        if team.down == quad && team.across < quad {
            staged[solution + team.across] -= staged[solution + quad] * block;
        }
        workgroupBarrier();
    }
}

// The entry of the team's code for neighbour `thread % NEIGHBOURS`, if it is `wanted`. No team has more
// than `most` observations, which is uniform.
fn solve(team: Team, most: u32, ridge: f32, wanted: bool) -> f32 {
    list_seen(team);
    workgroupBarrier();
    form_system(team, max(most, NEIGHBOURS));
    gains = vec4f();
    let quads = (min(most, NEIGHBOURS) + 3u) / 4u;
    for (var quad = 0u; quad < quads; quad++) {
        eliminate(team, quad, 0u, block[0], ridge);
        eliminate(team, quad, 1u, block[1], ridge);
        eliminate(team, quad, 2u, block[2], ridge);
        eliminate(team, quad, 3u, block[3], ridge);
    }
    // The last step read only the second half of `staged`.
    let solution = team.number * SMALL_ORDER;
    substitute_back(team, quads, solution);
    let neighbour = thread % NEIGHBOURS;
    var entry = 0.0;
    if team.count > NEIGHBOURS {
        entry = staged[solution + neighbour / 4u][neighbour % 4u];
    } else if wanted {
        for (var row = 0u; row < team.count; row++) {
            entry += staged[solution + row / 4u][row % 4u] * seen_spread(team, row, neighbour);
        }
    }
    workgroupBarrier();
    // The -1 takes away the patch as it is, which leaves its step.
    return select(entry, -1.0, neighbour == team.refit);
}

// The observations of a refit that has gaps, or else 0. It is uniform.
fn count_to_solve(refit: u32) -> u32 {
    let count = workgroupUniformLoad(&counts[refit]);
    return select(0u, count, count < params.cells);
}

// Returns the entry for neighbour `thread % NEIGHBOURS` in the code of refit `first + thread / NEIGHBOURS`.
fn solve_four(first: u32, ridge: f32) -> f32 {
    var sizes = vec4u(count_to_solve(first), count_to_solve(first + 1u), count_to_solve(first + 2u), count_to_solve(first + 3u));
    let most = max(max(sizes.x, sizes.y), max(sizes.z, sizes.w));
    let at_once = most <= SMALL_ORDER;
    var entry = 0.0;
    for (var turn = 0u; turn < select(4u, 1u, at_once); turn++) {
        let wanted = at_once || turn == thread / NEIGHBOURS;
        let found = solve(team_of(select(16u, 8u, at_once), first + turn), select(sizes.x, most, at_once), ridge, wanted);
        entry = select(entry, found, wanted);
        sizes = sizes.yzwx;
    }
    return entry;
}
