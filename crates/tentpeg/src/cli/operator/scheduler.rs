//! `tentpeg operator scheduler`.

use anyhow::ensure;
use api::SchedulerConfiguration;
use api::client::routes;

use crate::cli::flags::Switch;
use crate::cli::format::Fields;
use crate::cli::options::{Connection, Style};
use crate::cli::{Outcome, output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the scheduler's settings
    #[command(after_help = "Example:\n  tentpeg operator scheduler get-config -json")]
    GetConfig {
        #[command(flatten)]
        style: Style,
        #[command(flatten)]
        connection: Connection,
    },
    /// Change some of the scheduler's settings
    #[command(
        after_help = "Example:\n  tentpeg operator scheduler set-config -preempt-service-scheduler=true"
    )]
    SetConfig(SetArgs),
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::GetConfig { style, connection } => {
                let route = routes::scheduler_configuration();
                style.show(&connection.client()?, &route, |it| Ok(fields(&it.scheduler_config)))
            }
            Self::SetConfig(args) => args.run(),
        }
    }
}

fn fields(config: &SchedulerConfiguration) -> String {
    let preemption = &config.preemption_config;
    Fields::default()
        .and("Scheduler Algorithm", &config.scheduler_algorithm)
        .and("Memory Oversubscription", config.memory_oversubscription_enabled)
        .and("Reject Job Registration", config.reject_job_registration)
        .and("Pause Eval Broker", config.pause_eval_broker)
        .and("Preemption System Scheduler", preemption.system)
        .and("Preemption Service Scheduler", preemption.service)
        .and("Preemption Batch Scheduler", preemption.batch)
        .and("Preemption SysBatch Scheduler", preemption.sysbatch)
        .and("Modify Index", config.modify_index)
        .render()
}

#[derive(clap::Args)]
pub struct SetArgs {
    /// Change nothing unless this is the settings' Modify Index
    #[arg(long, value_name = "INDEX")]
    check_index: Option<u64>,
    /// Prefer full nodes, or empty ones
    #[arg(long, value_parser = ["binpack", "spread"])]
    scheduler_algorithm: Option<String>,
    /// Let batch jobs preempt others
    #[arg(long, switch())]
    preempt_batch_scheduler: Option<bool>,
    /// Let service jobs preempt others
    #[arg(long, switch())]
    preempt_service_scheduler: Option<bool>,
    /// Let sysbatch jobs preempt others
    #[arg(long, switch())]
    preempt_sysbatch_scheduler: Option<bool>,
    /// Let system jobs preempt others
    #[arg(long, switch())]
    preempt_system_scheduler: Option<bool>,
    // Nomad takes these three. Each can only be given the value that it always has here.
    #[arg(long, switch(), hide = true)]
    memory_oversubscription: Option<bool>,
    #[arg(long, switch(), hide = true)]
    reject_job_registration: Option<bool>,
    #[arg(long, switch(), hide = true)]
    pause_eval_broker: Option<bool>,
    #[command(flatten)]
    connection: Connection,
}

impl SetArgs {
    fn run(self) -> Outcome {
        ensure!(
            self.memory_oversubscription != Some(false),
            "memory oversubscription cannot be turned off: memory_max is always honoured"
        );
        let client = self.connection.client()?;
        let mut config = client.get(&routes::scheduler_configuration())?.scheduler_config;
        let preemption = &mut config.preemption_config;
        for (setting, given) in [
            (&mut preemption.batch, self.preempt_batch_scheduler),
            (&mut preemption.service, self.preempt_service_scheduler),
            (&mut preemption.sysbatch, self.preempt_sysbatch_scheduler),
            (&mut preemption.system, self.preempt_system_scheduler),
            (&mut config.reject_job_registration, self.reject_job_registration),
            (&mut config.pause_eval_broker, self.pause_eval_broker),
        ] {
            *setting = given.unwrap_or(*setting);
        }
        if let Some(algorithm) = self.scheduler_algorithm {
            config.scheduler_algorithm = algorithm;
        }
        // The settings that were only read must not undo somebody else's change.
        let index = self.check_index.unwrap_or(config.modify_index);
        let answer = client.put(&routes::configure_scheduler().with("cas", index), &config)?;
        ensure!(
            answer.updated,
            "nothing was changed, as the settings' Modify Index is {}, not {index}",
            answer.index
        );
        output::done("Scheduler configuration updated!")
    }
}
