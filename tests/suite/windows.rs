//! Streams of frames.

use modefold::ndarray::{ArrayD, Axis, Slice, stack};
use modefold::{Completion, Device, Frame, Penalty, Windows};

use crate::support::*;

fn exact() -> Completion {
    Completion::new()
        .penalty(Penalty::Trace)
        .lambda(0.0)
        .device(&Device::cpu())
}

/// The finished frames, and the most that were ever held back.
fn stream(seen: &ArrayD<f64>, length: usize) -> (ArrayD<f64>, usize) {
    let mut windows = Windows::new(exact(), &seen.shape()[1..], Some(length)).unwrap();
    let (mut done, mut held): (Vec<Frame<f64>>, _) = (Vec::new(), 0);
    for (frame, pushed) in seen.outer_iter().zip(1..) {
        let observed = frame.mapv(|value| !value.is_nan());
        done.extend(windows.push(frame.to_owned(), observed).unwrap());
        held = held.max(pushed - done.len());
    }
    done.extend(windows.finish().unwrap().0);
    let frames: Vec<_> = done.iter().map(|frame| frame.completed.view()).collect();
    (stack(Axis(0), &frames).unwrap(), held)
}

#[test]
fn windows_overlap_and_fade_into_each_other() {
    let mut random = Random::new(1);
    let noise = random.normal(vec![25, 5, 4]);
    let seen = random.thin(&noise, 0.6);
    let (found, held) = stream(&seen, 12);
    assert!(held < 12);

    // The last window is short of new frames, so it reaches back for context.
    let starts = [0, 10, 13];
    let alone = starts.map(|start| {
        let window = seen.slice_axis(Axis(0), Slice::from(start..start + 12));
        exact().fit(window).unwrap().into_array()
    });
    let of =
        |window: usize, frame: usize| alone[window].index_axis(Axis(0), frame - starts[window]);
    for (frame, found) in found.outer_iter().enumerate() {
        let fade = |window: usize, share: f64| {
            &of(window, frame) * (1.0 - share) + &of(window + 1, frame) * share
        };
        let expected = match frame {
            0..10 => of(0, frame).to_owned(),
            10..12 => fade(0, (frame - 9) as f64 / 3.0),
            12..20 => of(1, frame).to_owned(),
            20..22 => fade(1, (frame - 19) as f64 / 3.0),
            _ => of(2, frame).to_owned(),
        };
        assert_close(distance(found, &expected), 0.0, 1e-12, frame);
    }
    assert_eq!(
        stream(&seen, 48).0,
        exact().fit(seen.view()).unwrap().array()
    );
}

#[test]
fn a_bad_stream_is_refused() {
    assert_fails(Windows::<f32>::new(exact(), &[3], Some(1)), &["window"]);
    let mut windows = Windows::new(exact(), &[3], None).unwrap();
    let pushed = windows.push(
        ArrayD::<f32>::zeros(vec![4]),
        ArrayD::from_elem(vec![4], true),
    );
    assert_fails(pushed, &["of shape 4", "of shape 3"]);
    assert_fails(windows.finish(), &["no frames"]);
}

#[test]
fn a_stream_goes_on_after_a_frame_that_failed() {
    let mut windows = Windows::new(exact(), &[3], Some(2)).unwrap();
    let mut push = |value: f32, observed: bool| {
        windows.push(
            ArrayD::from_elem(vec![3], value),
            ArrayD::from_elem(vec![3], observed),
        )
    };
    assert!(push(1.0, false).unwrap().is_empty());
    assert_fails(push(f32::INFINITY, true), &["infinite"]);
    assert_fails(push(2.0, false), &["nothing is observed"]);
    let given: Vec<f32> = push(3.0, true)
        .unwrap()
        .iter()
        .map(|frame| frame.given[0])
        .collect();
    assert_eq!(given, [1.0, 3.0]);
}
