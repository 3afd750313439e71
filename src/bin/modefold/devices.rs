//! `modefold devices`.

use modefold::Device;
use serde_json::json;

use crate::common::Common;
use crate::summary;

pub fn run(common: &Common) -> anyhow::Result<()> {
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
