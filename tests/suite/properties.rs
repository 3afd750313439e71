//! What holds for any input, on a few seeded ones.

use modefold::ndarray::{ArrayD, Axis};
use modefold::ops::{self, Spectral};
use modefold::{
    Completion, Compression, Device, Element, Model, MultiTask, Penalty, Precision, Regularizer,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::support::*;

fn gappy(shape: &[usize], seed: u64) -> ArrayD<f64> {
    let mut random = Random::new(seed);
    let tensor = random.low_rank(shape, 2) + 0.1 * random.normal(shape);
    random.thin(&tensor, 0.75)
}

fn study(seed: u64) -> Study {
    let mut random = Random::new(seed);
    let truth = random.normal((6, 3));
    random.study(&truth, 7, 0.3)
}

fn models() -> impl Strategy<Value = MultiTask> {
    use Regularizer::*;
    select(vec![Ridge, Pooled, L21, Trace, Multilinear, Latent]).prop_map(|model| {
        MultiTask::new()
            .regularizer(model)
            .lambda(0.05)
            .tol(1e-8)
            .device(&Device::cpu())
    })
}

fn predictions(model: &Model, study: &Study) -> Vec<f64> {
    model
        .predict(&study.grid())
        .unwrap()
        .scores()
        .iter()
        .copied()
        .collect()
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn fold_undoes_unfold(shape in vec(1usize..20, 1..5), mode: Index, seed: u64) {
        let (tensor, mode) = (Random::new(seed).normal(shape.clone()).mapv(|value| value as f32), mode.index(shape.len()));
        for device in devices() {
            let unfolded = ops::unfold(&device, tensor.view(), mode)?;
            prop_assert_eq!(&ops::fold(&device, unfolded.view(), mode, &shape)?, &tensor);
        }
    }

    #[test]
    fn a_prox_never_expands_distances(rows in 1usize..12, cols in 1usize..12, threshold in 0.01..5.0, alpha in 0.1..20.0, seed: u64) {
        let mut random = Random::new(seed);
        let a = random.normal((rows, cols));
        let b = &a + 0.3 * random.normal((rows, cols));
        for penalty in [Spectral::Trace, Spectral::Envelope(alpha)] {
            let [near, far] = [&a, &b].map(|matrix| ops::prox(&Device::cpu(), matrix.view(), penalty, threshold).unwrap().point);
            prop_assert!(rmse(&near, &far) <= rmse(&a, &b) + 1e-9);
        }
    }

    #[test]
    fn completion_follows_modes_and_units(
        shape in vec(3usize..7, 3usize),
        order in Just(vec![0usize, 1, 2]).prop_shuffle(),
        penalty in select(vec![Penalty::Trace, Penalty::Latent]),
        scale in 1e-6..1e6f64,
        seed: u64,
    ) {
        let seen = gappy(&shape, seed);
        let builder = Completion::new().penalty(penalty).precision(Precision::F64).tol(1e-8).max_iter(5000);
        let plain = builder.clone().lambda(0.3).fit(seen.view())?.into_array();
        let moved = builder.lambda(0.3 * scale).fit(((seen + 5.0) * scale).permuted_axes(order.clone()).view())?.into_array();
        prop_assert!(distance(&(moved / scale - 5.0), &plain.permuted_axes(order)) < 1e-4);
    }

    #[test]
    fn models_follow_rows_tasks_and_units(builder in models(), rows in Just((0..42).collect::<Vec<usize>>()).prop_shuffle(), scale in 1e-6..1e6f64, seed: u64) {
        let plain = study(seed);
        let moved = Study {
            x: (plain.x.select(Axis(0), &rows) + 3.0) * scale,
            y: plain.y.select(Axis(0), &rows),
            task: rows.iter().map(|&row| 5 - plain.task[row]).collect(),
        };
        let [plain, moved] = [plain, moved].map(|study| predictions(&builder.fit(&study.grid()).unwrap(), &study));
        prop_assert!(distance(rows.iter().map(|&row| &plain[row]), &moved) < 1e-5);
    }

    #[test]
    fn a_saved_model_predicts_the_same(builder in models(), seed: u64) {
        let (study, folder) = (study(seed), Folder::new());
        let model = builder.fit(&study.grid())?;
        model.save(folder.path("model"))?;
        prop_assert_eq!(predictions(&Model::load(folder.path("model"))?, &study), predictions(&model, &study));
    }
}

proptest! {
    #![proptest_config(seeded(6))]

    #[test]
    fn the_backends_agree(shape in vec(2usize..7, 2..6), builder in models(), seed: u64) {
        let Some(gpu) = gpu() else { return Ok(()) };
        let (seen, study) = (gappy(&shape, seed), study(seed));
        let [on_cpu, on_gpu] = [&Device::cpu(), &gpu].map(|device| {
            let completion = Completion::new().penalty(Penalty::Trace).lambda(0.3).device(device);
            let model = builder.clone().tol(1e-4).device(device).fit(&study.grid()).unwrap();
            [completion.fit(seen.view()).unwrap().into_array().into_iter().collect(), predictions(&model, &study)].concat()
        });
        prop_assert!(distance(&on_cpu, &on_gpu) < 1e-2);
    }
}

/// Each reader's sample, and a command that reads it as `in` with the sample's extension.
const READERS: [(&str, &str); 8] = [
    (
        "completion/gaps.npy",
        "complete in.npy -o out.npy --penalty trace --lambda 0",
    ),
    (
        "completion/repeats.csv",
        "complete in.csv --index i0,i1,i2 --value y -o out.csv --penalty trace --lambda 1",
    ),
    (
        "formats/examples.csv",
        "fit in.csv --task site,year --target y --model ridge --lambda 1 -o model",
    ),
    ("formats/v1-tucker.safetensors", "show in.safetensors"),
    ("formats/v1-completion.safetensors", "show in.safetensors"),
    ("formats/v1.mfz", "decompress in.mfz -o out.npy"),
    ("formats/picture.png", "compress in.png -o out --psnr 20"),
    ("formats/clip.y4m", "compress in.y4m -o out --psnr 20"),
];

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn no_bytes_make_a_reader_panic((sample, line) in select(&READERS[..]), edits in vec((any::<Index>(), any::<u8>(), any::<bool>()), 1..4), cut: Option<Index>) {
        let (folder, mut bytes) = (Folder::new(), std::fs::read(fixture(sample))?);
        for (at, byte, in_header) in edits {
            let at = at.index(if in_header { bytes.len().min(90) } else { bytes.len() });
            bytes[at] = byte;
        }
        bytes.truncate(cut.map_or(usize::MAX, |cut| cut.index(2 * bytes.len())));
        folder.write(line.split(' ').nth(1).unwrap(), bytes);
        let output = folder.command(line).output()?;
        prop_assert!(matches!(output.status.code(), Some(0..=2)), "{}", String::from_utf8_lossy(&output.stderr));
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn no_decoded_entry_is_past_the_bound(
        shape in vec(1usize..9, 1..5),
        seed in any::<u64>(),
        element in select(Element::ALL),
        scale in select(&[1e-30, 1e-3, 1.0, 40.0, 1e6][..]),
        offset in select(&[0.0, 100.0, -1e4, 1.7e9][..]),
        share in select(&[0.0, 1e-9, 1e-4, 0.01, 0.3, 50.0][..]),
        missing in select(&[0.0, 0.1, 0.9][..]),
    ) {
        let mut random = Random::new(seed);
        let mut array = scale * (random.low_rank(&shape, 2) + 0.1 * random.normal(&shape[..])) + offset;
        array.mapv_inplace(|value| match (element, element.integer_range()) {
            (_, Some([low, high])) => value.round().clamp(low, high),
            (Element::F16, _) => half::f16::from_f64(value.clamp(-6e4, 6e4)).into(),
            (Element::F32, _) => f64::from(value as f32),
            _ => value,
        });
        if element.integer_range().is_none() {
            array = random.thin(&array, 1.0 - missing);
        }
        let bound = share * scale;
        let packed = Compression::max_error(bound).element(element).compress(array.view()).unwrap();
        let back = modefold::decompress(packed.bytes()).unwrap().into_array();
        for (given, back) in array.iter().zip(&back) {
            prop_assert!((given - back).abs() <= bound || (given.is_nan() && back.is_nan()), "{given} became {back}");
        }
    }
}
