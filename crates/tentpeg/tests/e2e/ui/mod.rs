//! The web UI, in a real headless Chromium. Each story ends by checking the browser's console and
//! the addresses that it asked for.

mod actions;
mod browser;
mod live;
mod pages;
mod safety;
