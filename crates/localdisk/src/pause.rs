//! Points at which a test can hold a call, to kill or disturb the plugin there.

/// Waits for as long as `$LOCALDISK_PAUSES/POINT` exists, having made `POINT.reached` beside it.
#[cfg(feature = "crash-points")]
pub fn at(point: &str) {
    let Some(directory) = std::env::var_os("LOCALDISK_PAUSES") else { return };
    let path = std::path::Path::new(&directory).join(point);
    if path.exists() && std::fs::write(path.with_extension("reached"), "").is_ok() {
        while path.exists() {
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
    }
}

#[cfg(not(feature = "crash-points"))]
pub fn at(_point: &str) {}
