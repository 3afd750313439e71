// What the stages of `patches_groups.wgsl` share. The tensor is [frames, rows, columns, channels].

@group(0) @binding(2) var<storage, read> references: array<u32>;
@group(0) @binding(3) var<storage, read> guide: array<f32>;
@group(0) @binding(4) var<storage, read> estimate: array<f32>;

const THREADS = 256u;

// An offset from a patch's corner, and a value there. During the search they are those of the
// reference's places in the guide. After it they are those of each cell, with the group's mean.
var<workgroup> offsets: array<u32, MOST_CELLS>;
var<workgroup> centre: array<f32, MOST_CELLS>;
// Each neighbour's first cell, and the root of its weight.
var<workgroup> firsts: array<u32, NEIGHBOURS>;
var<workgroup> roots: array<f32, NEIGHBOURS>;
// Each thread's part of a sum.
var<workgroup> partials: array<f32, THREADS>;

var<private> thread: u32;

fn place_at(frame: u32, row: u32, column: u32) -> u32 {
    return (frame * params.rows + row) * params.columns + column;
}

// From a patch's corner to its place of this number.
fn place_offset(number: u32) -> u32 {
    let line = number / params.patch_columns;
    return place_at(line / params.patch_rows, line % params.patch_rows, number % params.patch_columns);
}

// A neighbour's weighted deviation from the group's mean.
fn spread(cell: u32, neighbour: u32) -> f32 {
    return (estimate[firsts[neighbour] + offsets[cell]] - centre[cell]) * roots[neighbour];
}
