//! The `server` block's `default_scheduler_config`, which replaces the whole of an earlier one.

use jobspec::Diagnostics;
use jobspec::hcl1::Body;
use model::{Algorithm, Preemption, SchedulerConfig};

use super::reading::{NOT_YET, Unhonoured, parsed, set};

pub(super) fn read(
    mut block: Body,
    unhonoured: &mut Unhonoured,
) -> Result<SchedulerConfig, Diagnostics> {
    let mut config = SchedulerConfig::default();
    let named = |name: &str| Algorithm::named(name).ok_or(r#"must be "binpack" or "spread""#);
    set::<Algorithm>(&mut config.algorithm, parsed(&mut block, "scheduler_algorithm", named)?);
    if let Some(mut kinds) = block.block("preemption_config")? {
        let Preemption { service, batch, system, sysbatch } = &mut config.preemption;
        for (key, setting) in [
            ("service_scheduler_enabled", service),
            ("batch_scheduler_enabled", batch),
            ("system_scheduler_enabled", system),
            ("sysbatch_scheduler_enabled", sysbatch),
        ] {
            set::<bool>(setting, kinds.bool(key)?);
        }
        kinds.finish()?;
    }
    let key = "memory_oversubscription_enabled";
    if block.bool(key)? == Some(false) {
        unhonoured.ignore_path(block.path_of(key), "memory_max is always honoured");
    }
    unhonoured.refuse(&mut block, &["reject_job_registration", "pause_eval_broker"], NOT_YET);
    block.finish()?;
    Ok(config)
}
