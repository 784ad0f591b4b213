//! An image in an OCI layout, built a layer at a time.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{add_busybox, new_directory, run};

const TAG: &str = "built";

pub struct Image {
    umoci: PathBuf,
    skopeo: PathBuf,
    directory: PathBuf,
}

impl Image {
    /// It has no layer. Without `umoci` or `skopeo`, the test is reported as skipped.
    pub fn empty() -> Option<Self> {
        let image = Self {
            umoci: testkit::program("umoci")?,
            skopeo: testkit::program("skopeo")?,
            directory: new_directory("image"),
        };
        run(Command::new(&image.umoci).args(["init", "--layout"]).arg(image.layout()));
        run(&mut image.umoci("new"));
        run(image.umoci("unpack").arg(image.bundle()));
        Some(image)
    }

    /// One layer of [`add_busybox`], whose command is `sh`.
    pub fn busybox() -> Option<Self> {
        let image = Self::empty()?;
        add_busybox(&image.root())?;
        Some(image.layer(|_| ()).config(&["--config.cmd=sh", "--config.env=PATH=/bin"]))
    }

    /// Adds a layer with whatever `change` does to the image's root, removals included.
    #[must_use]
    pub fn layer(self, change: impl FnOnce(&Path)) -> Self {
        change(&self.root());
        // A repack builds on the image as the bundle last saw it, so the two must be in step.
        run(self.umoci("repack").arg("--refresh-bundle").arg(self.bundle()));
        self
    }

    /// Takes the flags of `umoci config`, such as `--config.user=app`.
    #[must_use]
    pub fn config(self, flags: &[&str]) -> Self {
        run(self.umoci("config").args(flags));
        std::fs::remove_dir_all(self.bundle()).unwrap();
        run(self.umoci("unpack").arg(self.bundle()));
        self
    }

    /// Runs `skopeo copy` from it, to such as `docker-archive:PATH:NAME:TAG`.
    pub fn copy_to(&self, destination: &str, flags: &[&str]) {
        let source = format!("oci:{}", self.reference());
        let mut skopeo = Command::new(&self.skopeo);
        // It would otherwise keep a cache of blobs' whereabouts under /var/lib.
        skopeo.env("_CONTAINERS_ROOTLESS_UID", "1").env("XDG_DATA_HOME", &self.directory);
        skopeo.args(["--insecure-policy", "--tmpdir"]).arg(&self.directory);
        run(skopeo.args(["copy", "--quiet"]).args(flags).args([&source, destination]));
    }

    /// The directory of its OCI layout.
    pub fn layout(&self) -> PathBuf {
        self.directory.join("layout")
    }

    /// Its files as `umoci` unpacks them.
    pub fn root(&self) -> PathBuf {
        self.bundle().join("rootfs")
    }

    fn bundle(&self) -> PathBuf {
        self.directory.join("bundle")
    }

    fn reference(&self) -> String {
        format!("{}:{TAG}", self.layout().display())
    }

    fn umoci(&self, verb: &str) -> Command {
        let mut umoci = Command::new(&self.umoci);
        umoci.args([verb, "--image", &self.reference()]);
        umoci
    }
}
