//! Catches wgpu's errors, so that none reaches a handler that panics.

pub(super) fn guarded<R>(device: &wgpu::Device, work: impl FnOnce() -> R) -> (R, Option<String>) {
    use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
    let scopes = [Internal, Validation, OutOfMemory].map(|filter| device.push_error_scope(filter));
    let result = work();
    let mut failure = None;
    for scope in scopes.into_iter().rev() {
        let error = pollster::block_on(scope.pop());
        failure = failure.or(error.map(|error| match error {
            wgpu::Error::OutOfMemory { .. } => "the job does not fit in its memory".into(),
            other => other.to_string(),
        }));
    }
    (result, failure)
}
