//! `modefold bench`: the CPU against each adapter, on this machine.

use std::path::PathBuf;

use anyhow::Result;
use modefold::bench::{Case, Measurement};
use modefold::{Device, Observations};
use ndarray::ArrayD;
use serde_json::json;

use crate::common::{Common, DeviceChoice, draw};
use crate::files::npy::{self, Values};
use crate::summary::{self, number};

/// A case is run at its next size only if the last run took fewer seconds than this.
const MAX_SECONDS: f64 = 0.7;
/// This fraction of the entries is kept if the input tensor has no gaps.
const KEPT: f64 = 0.1;

#[derive(clap::Args)]
pub struct Arguments {
    /// Time a solve of this .npy tensor; if it has no NaN, a tenth of it is kept
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,
    /// Only the cases whose name or size contains one of these
    #[arg(long, value_name = "TEXT", value_delimiter = ',')]
    only: Vec<String>,
    /// Run every size, however long it takes
    #[arg(long)]
    full: bool,
}

fn read_input(path: &std::path::Path, seed: u64) -> Result<ArrayD<f32>> {
    let mut values = match npy::read(path)?.0 {
        Values::F32(values) => values,
        Values::F64(values) => values.mapv(|value| value as f32),
    };
    if !values.iter().any(|value| value.is_nan()) {
        let kept = draw(seed, 0, KEPT, values.len());
        values
            .iter_mut()
            .zip(kept)
            .filter(|(_, kept)| !kept)
            .for_each(|(value, _)| *value = f32::NAN);
    }
    Ok(values)
}

/// Returns the name, whether it is a software adapter, and the device of each adapter to time.
fn adapters(common: &Common) -> Result<Vec<(String, bool, Device)>> {
    // This fails, as in the other subcommands, if a GPU was asked for and there is none.
    common.device()?;
    let wanted = common.adapter.as_deref().unwrap_or_default().to_lowercase();
    let all = if common.device == DeviceChoice::Cpu {
        Vec::new()
    } else {
        Device::adapters()
    };
    let chosen = all
        .into_iter()
        .filter(|adapter| adapter.name.to_lowercase().contains(&wanted));
    chosen
        .map(|adapter| {
            Ok((
                adapter.name.clone(),
                adapter.software,
                Device::named(&adapter.name)?,
            ))
        })
        .collect()
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    let input = arguments
        .input
        .as_ref()
        .map(|path| read_input(path, common.seed))
        .transpose()?;
    let mut cases = input.as_ref().map_or_else(Case::standard, |values| {
        vec![Case::solve(Observations::from_array(values.view()))]
    });
    cases.retain(|case| {
        arguments.only.is_empty()
            || arguments
                .only
                .iter()
                .any(|text| format!("{} {}", case.name(), case.size()).contains(text))
    });
    let mut devices = adapters(common)?;
    devices.insert(
        0,
        (
            format!("CPU, {} threads", rayon::current_num_threads()),
            false,
            Device::cpu(),
        ),
    );

    let bar = if common.quiet {
        indicatif::ProgressBar::hidden()
    } else {
        indicatif::ProgressBar::new(cases.len() as u64)
    };
    let mut rows = vec![
        [
            "case",
            "size",
            "device",
            "warm-up ms",
            "prepare ms",
            "transfer ms",
            "steady ms",
            "rate",
            "speed-up",
            "difference",
        ]
        .map(String::from)
        .to_vec(),
    ];
    let (mut results, mut warnings, mut slow) = (Vec::new(), Vec::new(), Vec::new());
    for case in bar.wrap_iter(cases.iter()) {
        let mut on_cpu = None::<Measurement>;
        for (at, (name, software, device)) in devices.iter().enumerate() {
            if slow.contains(&(case.name(), at)) {
                continue;
            }
            let measured = match case.measure(device) {
                Ok(measured) => measured,
                Err(error) => {
                    warnings.push(format!(
                        "{} {} on {name}: {error}",
                        case.name(),
                        case.size()
                    ));
                    continue;
                }
            };
            if !arguments.full
                && measured.seconds
                    > if *software {
                        MAX_SECONDS / 10.0
                    } else {
                        MAX_SECONDS
                    }
            {
                slow.push((case.name(), at));
            }
            let speed_up = on_cpu.as_ref().map(|cpu| cpu.seconds / measured.seconds);
            let difference = on_cpu.as_ref().map(|cpu| cpu.difference(&measured));
            let label = if *software {
                format!("{name} (software: says nothing of speed)")
            } else {
                name.clone()
            };
            let [setup, prepare, transfer, steady] = [
                measured.setup_seconds,
                measured.prepare_seconds,
                measured.transfer_seconds,
                measured.seconds,
            ]
            .map(|seconds| number(1e3 * seconds));
            let rate = format!("{} {}", number(measured.rate), measured.unit);
            let compared = [
                speed_up.map(number),
                difference.map(|difference| format!("{difference:.0e}")),
            ]
            .map(Option::unwrap_or_default);
            rows.push(
                [
                    case.name().into(),
                    case.size(),
                    label,
                    setup,
                    prepare,
                    transfer,
                    steady,
                    rate,
                ]
                .into_iter()
                .chain(compared)
                .collect(),
            );
            let mut result = serde_json::to_value(&measured)?;
            let context = json!({"case": case.name(), "size": case.size(), "device": name, "software": software, "speed_up": speed_up, "difference": difference});
            context
                .as_object()
                .into_iter()
                .flatten()
                .for_each(|(key, value)| result[key] = value.clone());
            results.push(result);
            if at == 0 {
                on_cpu = Some(measured);
            }
        }
    }
    bar.finish_and_clear();
    common.print(
        &json!({"results": results, "warnings": warnings}),
        &summary::table(&rows),
    )
}
