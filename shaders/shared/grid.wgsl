// Workgroups are numbered along a 2-D grid, since one dimension holds only 65,535.
// The grid may be a little larger than `params.workgroups`: kernels skip the excess.
// Its width is a parameter because on DirectX `num_workgroups` is right only in the entry point.

struct Place {
    @builtin(workgroup_id) workgroup: vec3u,
    @builtin(local_invocation_index) thread: u32,
}

fn workgroup_of(place: Place) -> u32 {
    return place.workgroup.y * params.grid_width + place.workgroup.x;
}

// The thread's number among all, for workgroups of 256.
fn thread_of(place: Place) -> u32 {
    return workgroup_of(place) * 256u + place.thread;
}
