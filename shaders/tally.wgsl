// Adds a submission's ticket to the first word of the status. If it CARRIES, it adds 1 more where
// another stream's is not as expected. Adding the shortfall itself would double it at each reuse, until
// it wrapped to nothing.
//
// earlier, status: [4]. One thread does it.

@group(0) @binding(1) var<storage, read> earlier: array<u32>;
@group(0) @binding(2) var<storage, read_write> status: array<u32>;

@compute @workgroup_size(1)
fn main() {
    status[0] += params.ticket + CARRIES * u32(earlier[0] != params.expected);
}
