// The factors of a CP model, and each observation's rows in the other modes.
//
// stack: [rows, width], a row being `rank` loadings and perhaps an effect    partners: [others, count]

@group(0) @binding(1) var<storage, read> stack: array<f32>;
@group(0) @binding(2) var<storage, read> partners: array<u32>;

// The offset in `stack` of an observation's row in one of the other modes.
fn partner_start(cell: u32, other: u32) -> u32 {
    return partners[other * params.count + cell] * params.width;
}
