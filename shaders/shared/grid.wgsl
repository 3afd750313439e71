// The host may cut a kernel's `params.workgroups` into several dispatches, each from its first workgroup on.

struct Place {
    @builtin(workgroup_id) workgroup: vec3u,
    @builtin(local_invocation_index) thread: u32,
}

fn workgroup_of(place: Place) -> u32 {
    return params.first_workgroup + place.workgroup.x;
}

// The thread's number among all, for workgroups of 256.
fn thread_of(place: Place) -> u32 {
    return workgroup_of(place) * 256u + place.thread;
}
