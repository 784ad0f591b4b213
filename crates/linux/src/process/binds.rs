//! Giving a new process its volumes. All but [`Binds::prepare`] runs between fork and `exec`, under
//! the rules of [`super::child`]; it is there, where a kill can reach it, that a volume may hang.

use std::cell::{Cell, OnceCell};
use std::ffi::{CStr, CString};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path};

use model::Propagation;
use rustix::fs::{self, CWD, FileType, Mode, OFlags};
use rustix::io::Errno;
use rustix::mount::{MountFlags, MountPropagationFlags as Flags, mount, mount_change};
use rustix::process::umask;
use rustix::thread::UnshareFlags;

use super::child::{Failure, Step};
use super::destination::{Destination, Owner, give_if_new, private_device};
use super::spawn::c_string;
use super::{Bind, Mounts, Namespace, SpawnError, Subpath, Way, unshare};
use crate::mount::{PLACE, Tree, detach_all, is_mounted_on, with_path_of};
use crate::vault::{CompartmentMount, attach_compartment};

pub(super) struct Binds<'a> {
    base: CString,
    mount_root: CString,
    is_plugin: bool,
    has_own_proc: bool,
    resolver: Option<CString>,
    secrets: Option<(Tree, CString)>,
    /// Parents before children.
    items: Vec<Item<'a>>,
}

struct Item<'a> {
    bind: &'a Bind,
    /// Its place in [`Mounts::binds`].
    index: u8,
    source: CString,
    subpath: Option<Way>,
    /// The source with its subpath.
    shown: CString,
    /// The source's directory, and its name there.
    source_entry: [CString; 2],
    destination: Destination,
    /// The child fills these two, since it cannot allocate.
    copy: Cell<Option<Tree>>,
    attached: OnceCell<OwnedFd>,
}

impl<'a> Binds<'a> {
    pub fn prepare(mounts: &'a Mounts) -> Result<Self, SpawnError> {
        if mounts.binds.len() > Mounts::MAX_BINDS {
            return Err(SpawnError::TooManyMounts);
        }
        let items = (0..).zip(&mounts.binds).map(|(index, bind)| Item::prepare(index, bind));
        let mut items = items.collect::<Result<Vec<_>, _>>()?;
        items.sort_by_key(|item| &item.bind.destination);
        for (outer, inner) in items.iter().zip(items.iter().skip(1)).map(|(a, b)| (a.bind, b.bind))
        {
            if outer.destination == inner.destination {
                return Err(misplaced(inner, "another volume is mounted there"));
            }
            // The inner mount would spread to the host, and outlive the process there.
            if inner.destination.starts_with(&outer.destination)
                && outer.propagation == Propagation::Bidirectional
            {
                return Err(misplaced(inner, "it is inside a bidirectional mount"));
            }
        }
        let (base, mount_root) = (c_path(&mounts.base)?, c_path(&mounts.mount_root)?);
        let resolver = mounts.resolver.as_deref().map(c_path).transpose()?;
        let secrets = mounts.secrets.as_ref().map(take_secrets).transpose()?;
        let Mounts { is_plugin, has_own_proc, .. } = *mounts;
        Ok(Self { base, mount_root, is_plugin, has_own_proc, resolver, secrets, items })
    }

    /// Moves into a new namespace with the binds in it, and sends that to `parent`.
    pub fn mount(&self, owner: Option<Owner>, parent: BorrowedFd<'_>) -> Result<(), Failure> {
        let failed = |errno| Failure::new(Step::Namespace, errno);
        unshare(UnshareFlags::NEWNS).map_err(failed)?;
        // Only a copy made before the namespace becomes a slave can propagate back to the host.
        self.items.iter().try_for_each(|item| item.copy_source(owner))?;
        self.part_from_host().and_then(|()| self.replace_proc()).map_err(failed)?;
        if let Some((tree, target)) = &self.secrets {
            attach_compartment(tree, target.as_c_str()).map_err(failed)?;
        }
        self.replace_resolver().map_err(|errno| Failure::new(Step::Resolver, errno))?;
        let inherited = umask(Mode::WGRP | Mode::WOTH);
        self.items.iter().try_for_each(|item| self.attach(item, owner))?;
        umask(inherited);
        let roots = self.items.iter().filter_map(|item| item.attached.get());
        Namespace::send(parent, roots.map(AsFd::as_fd)).map_err(failed)
    }

    /// What stands in for [`Self::mount`] without root.
    pub fn link(&self) -> Result<(), Failure> {
        self.items.iter().try_for_each(|item| {
            item.open_source(None)?;
            let linked = self.base().and_then(|base| item.destination.link(base, &item.shown));
            linked.map_err(item.failed(Step::Destination))
        })
    }

    fn base(&self) -> Result<OwnedFd, Errno> {
        fs::open(&*self.base, PLACE | OFlags::DIRECTORY, Mode::empty())
    }

    fn part_from_host(&self) -> Result<(), Errno> {
        let mount_root = || fs::open(&*self.mount_root, PLACE, Mode::empty());
        let kept = self.is_plugin.then(|| Tree::copy(mount_root()?.as_fd(), false)).transpose()?;
        mount_change(c"/", Flags::DOWNSTREAM | Flags::REC)?;
        detach_all(CWD, &self.mount_root)?;
        kept.map_or(Ok(()), |tree| tree.attach(mount_root()?.as_fd()).map(drop))
    }

    fn replace_proc(&self) -> Result<(), Errno> {
        let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
        if self.has_own_proc { mount(c"proc", c"/proc", c"proc", flags, c"") } else { Ok(()) }
    }

    fn replace_resolver(&self) -> Result<(), Errno> {
        let Some(resolver) = &self.resolver else { return Ok(()) };
        let open = |path: &CStr| fs::open(path, PLACE, Mode::empty());
        let copy = Tree::copy(open(resolver)?.as_fd(), true)?;
        copy.attach(open(c"/etc/resolv.conf")?.as_fd()).map(drop)
    }

    fn attach(&self, item: &Item<'_>, owner: Option<Owner>) -> Result<(), Failure> {
        let Bind { read_only, propagation, is_claimed, .. } = *item.bind;
        let mut tree = item.copy.take().ok_or(Errno::BADF).map_err(item.failed(Step::Source))?;
        let source = fs::fstat(&tree).map_err(item.failed(Step::Source))?;
        let kind = FileType::from_raw_mode(source.st_mode);
        let base = self.base().map_err(item.failed(Step::Destination))?;
        let heir = owner.filter(|owner| is_claimed && !owner.0.is_root());
        if let Some(heir) = heir.filter(|_| kind == FileType::BlockDevice) {
            tree = private_device(base.as_fd(), source.st_rdev, heir, read_only)
                .map_err(item.failed(Step::Ownership))?;
        }
        let place = item.destination.make(base, kind.is_dir(), owner);
        let root = place
            .and_then(|place| tree.attach(place.as_fd()))
            .map_err(item.failed(Step::Destination))?;
        self.confine(root.as_fd(), &item.shown, propagation)
            .map_err(|errno| Failure::new(Step::Namespace, errno))?;
        if let Some(heir) = heir.filter(|_| kind.is_dir() && !read_only) {
            give_if_new(root.as_fd(), heir).map_err(item.failed(Step::Ownership))?;
        }
        let _ = item.attached.set(root);
        Ok(())
    }

    /// Cuts the ties to the host that a bind should not have. It starts as a peer of its source.
    fn confine(&self, root: BorrowedFd<'_>, source: &CStr, mode: Propagation) -> Result<(), Errno> {
        let flags = match mode {
            Propagation::Private => Flags::PRIVATE,
            Propagation::HostToTask => Flags::DOWNSTREAM,
            Propagation::Bidirectional => return Ok(()),
        };
        with_path_of(root, |path| mount_change(path, flags | Flags::REC))?;
        // A source such as `/` has brought a second copy of the mount root along.
        let (mut outer, mut inner) = ([0; PATH_BYTES], [0; PATH_BYTES]);
        let outer = real_path(source, &mut outer).map(CStr::to_bytes);
        let inner = real_path(&self.mount_root, &mut inner).map(CStr::to_bytes_with_nul);
        let below = outer.zip(inner).and_then(|(outer, inner)| {
            inner.strip_prefix(outer.strip_suffix(b"/").unwrap_or(outer))?.strip_prefix(b"/")
        });
        let below = below.and_then(|below| CStr::from_bytes_with_nul(below).ok());
        below.map_or(Ok(()), |below| detach_all(root, below))
    }
}

impl<'a> Item<'a> {
    fn prepare(index: u8, bind: &'a Bind) -> Result<Self, SpawnError> {
        let names = bind.destination.components().map(|component| match component {
            Component::Normal(name) => c_path(Path::new(name)),
            _ => Err(misplaced(bind, "it leads out of its directory")),
        });
        let destination = Destination::new(names.collect::<Result<_, _>>()?);
        let directory = bind.source.parent().unwrap_or(&bind.source);
        let name = bind.source.file_name().map_or(Path::new("."), Path::new);
        let shown = bind.subpath.as_ref().map(|subpath| subpath.under(&bind.source));
        Ok(Self {
            bind,
            index,
            source: c_path(&bind.source)?,
            subpath: bind.subpath.as_ref().map(Subpath::way).transpose()?,
            shown: c_path(shown.as_ref().unwrap_or(&bind.source))?,
            source_entry: [c_path(directory)?, c_path(name)?],
            destination: destination.ok_or_else(|| misplaced(bind, "it is empty"))?,
            copy: None.into(),
            attached: OnceCell::new(),
        })
    }

    fn open_source(&self, owner: Option<Owner>) -> Result<OwnedFd, Failure> {
        let volume = fs::open(&*self.source, PLACE, Mode::empty());
        let volume = volume.map_err(self.failed(Step::Source))?;
        let Some(subpath) = &self.subpath else { return Ok(volume) };
        let writer = owner.filter(|(uid, _)| !uid.is_root() && !self.bind.read_only);
        subpath.open(volume, writer).map_err(self.failed(Step::Subpath))
    }

    fn copy_source(&self, owner: Option<Owner>) -> Result<(), Failure> {
        self.require_mount()?;
        let copy = Tree::copy(self.open_source(owner)?.as_fd(), self.bind.read_only);
        self.copy.set(Some(copy.map_err(self.failed(Step::Source))?));
        // Or an unmount just before the copy would have left us the bare mount point.
        self.require_mount()
    }

    fn require_mount(&self) -> Result<(), Failure> {
        if !self.bind.is_claimed {
            return Ok(());
        }
        let [directory, name] = self.source_entry.each_ref().map(CString::as_c_str);
        match fs::open(directory, PLACE, Mode::empty()).and_then(|it| is_mounted_on(it, name)) {
            Ok(true) => Ok(()),
            Ok(false) | Err(Errno::NOENT) => Err(self.failed(Step::NotMounted)(Errno::NOENT)),
            Err(errno) => Err(self.failed(Step::Source)(errno)),
        }
    }

    fn failed(&self, step: Step) -> impl Fn(Errno) -> Failure {
        move |errno| Failure { step, errno, bind: self.index }
    }
}

const PATH_BYTES: usize = libc::PATH_MAX as usize + 1;

/// `path` with no symlink in it, if it is in sight. `buffer` starts as zeros.
fn real_path<'a>(path: &CStr, buffer: &'a mut [u8; PATH_BYTES]) -> Option<&'a CStr> {
    let place = fs::open(path, PLACE, Mode::empty()).ok()?;
    with_path_of(place.as_fd(), |link| fs::readlinkat_raw(CWD, link, &mut buffer[..])).ok()?;
    CStr::from_bytes_until_nul(buffer).ok()
}

fn take_secrets(mount: &CompartmentMount) -> Result<(Tree, CString), SpawnError> {
    let failed = |error: crate::Error| SpawnError::Setup {
        action: "mount the task's secrets",
        cause: error.into(),
    };
    Ok((mount.compartment.copy().map_err(failed)?, c_path(&mount.target)?))
}

fn misplaced(bind: &Bind, why: &'static str) -> SpawnError {
    SpawnError::Misplaced { destination: bind.destination.clone(), why }
}

fn c_path(path: &Path) -> Result<CString, SpawnError> {
    c_string(path.as_os_str().as_bytes(), "the path of a volume")
}
