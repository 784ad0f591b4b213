//! What the server does with a job: placement, deployments, schedules, services and versions.

mod deployments;
mod schedules;
mod scheduling;
mod services;
mod traefik;
mod versions;
