// Some rows of a matrix of `depth` columns, in compressed rows. A line is one of the `batch` rows of a
// member, which `order` lists if they are BATCHED.

@group(0) @binding(1) var<storage, read> order: array<u32>;
@group(0) @binding(2) var<storage, read> starts: array<u32>;
@group(0) @binding(3) var<storage, read> columns: array<u32>;
@group(0) @binding(4) var<storage, read> values: array<f32>;

fn row_of(line: u32) -> u32 {
    if BATCHED == 1u {
        return order[line / params.batch * params.stride + params.first + line % params.batch];
    }
    return line;
}

// An entry's value after dropout.
fn value_of(line: u32, entry: u32) -> f32 {
    let column = columns[entry];
    if BATCHED == 1u && column >= params.first_dropped {
        return values[entry] * dropout(line / params.batch, line % params.batch * params.depth + column);
    }
    return values[entry];
}
