//! `modefold devices`.

use modefold::Device;
use serde_json::json;

use crate::common::Common;
use crate::summary;

#[derive(clap::Args)]
pub struct Arguments {
    /// Run every kernel on each adapter, or on the one named by --adapter, and compare with the CPU
    #[arg(long)]
    check: bool,
}

pub fn run(arguments: &Arguments, common: &Common) -> anyhow::Result<()> {
    if arguments.check {
        check(common)
    } else {
        list(common)
    }
}

fn check(common: &Common) -> anyhow::Result<()> {
    // This fails, with the reason, if no adapter matches.
    let wanted = common.adapter.as_deref().unwrap_or_default().to_lowercase();
    Device::named(&wanted)?;
    let (mut results, mut text, mut failed) = (Vec::new(), Vec::new(), Vec::new());
    for (at, adapter) in Device::adapters().into_iter().enumerate() {
        let place = format!("gpu:{at}");
        if wanted != place && !adapter.name.to_lowercase().contains(&wanted) {
            continue;
        }
        let checks = Device::named(&place)?.check();
        let mut rows = vec![
            ["check", "result", "difference from the CPU"]
                .map(String::from)
                .to_vec(),
        ];
        for check in &checks {
            let difference = check
                .difference
                .map(|difference| format!("{difference:.0e}"));
            let failure = check
                .failure
                .as_ref()
                .map(|text| text.split_whitespace().collect::<Vec<_>>().join(" "));
            let result = if check.passed { "ok" } else { "FAILED" };
            rows.push(vec![
                check.name.into(),
                result.into(),
                difference.or(failure).unwrap_or_default(),
            ]);
        }
        let passed = checks.iter().all(|check| check.passed);
        let verdict = if passed { "agrees" } else { "does not agree" };
        text.push(format!(
            "{}\n{} {verdict} with the CPU, on {} with {}",
            summary::table(&rows),
            adapter.name,
            adapter.interface,
            adapter.driver
        ));
        failed.extend((!passed).then(|| adapter.name.clone()));
        results.push(json!({"adapter": adapter, "passed": passed, "checks": checks}));
    }
    common.print(&json!({"results": results}), &text.join("\n\n"))?;
    anyhow::ensure!(
        failed.is_empty(),
        "{} failed the check; use --device cpu, or another driver",
        failed.join(" and ")
    );
    Ok(())
}

fn list(common: &Common) -> anyhow::Result<()> {
    let (adapters, threads) = (Device::adapters(), rayon::current_num_threads());
    let hardware = adapters.iter().find(|adapter| !adapter.software);
    let mut rows = vec![
        ["name", "kind", "interface", "driver", "binding limit"]
            .map(String::from)
            .to_vec(),
    ];
    rows.push(vec![
        format!("CPU, {threads} threads"),
        "cpu".into(),
        String::new(),
        String::new(),
        String::new(),
    ]);
    for adapter in &adapters {
        let kind = if adapter.software { "software" } else { "gpu" };
        let limit = format!("{} MiB", adapter.binding_limit >> 20);
        rows.push(vec![
            adapter.name.clone(),
            kind.into(),
            adapter.interface.clone(),
            adapter.driver.clone(),
            limit,
        ]);
    }
    let choice = match hardware {
        Some(adapter) => format!(
            "auto picks {} for large jobs, and the CPU for small ones",
            adapter.name
        ),
        None => "auto picks the CPU, since there is no hardware GPU".into(),
    };
    let auto = match hardware {
        Some(adapter) => json!({"kind": "gpu", "name": adapter.name}),
        None => json!({"kind": "cpu", "name": rows[1][0]}),
    };
    common.print(
        &json!({"threads": threads, "adapters": adapters, "auto": auto}),
        &format!("{}\n{choice}", summary::table(&rows)),
    )
}
