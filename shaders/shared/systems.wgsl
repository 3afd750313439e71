// Finds a system in `table`, whose entries are its first matrix entry, its order and its first row.
// If all have one order, that is `params.common_order`, and nothing need be searched.

const BY_ENTRY = 0u;
const BY_ROW = 2u;

// The system that has this matrix entry, or this row. Empty ones share the start of the next.
fn system_with(key: u32, index: u32) -> vec4u {
    if params.common_order > 0u {
        let n = params.common_order;
        let number = index / select(n, n * n, key == BY_ENTRY);
        return vec4u(number * n * n, n, number * n, 0u);
    }
    var low = 0u;
    var high = params.systems;
    while high - low > 1u {
        let middle = (low + high) / 2u;
        if table[middle][key] <= index {
            low = middle;
        } else {
            high = middle;
        }
    }
    return table[low];
}
