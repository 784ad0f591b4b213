#!/bin/busybox sh
# shellcheck shell=sh
# The guest's first process: a host with cgroup v2 alone, and a shell on the second serial line.
set -e
/bin/busybox --install -s /bin
export PATH=/bin
# A container's runtime cannot pivot away from the kernel's first root, so it is covered by a bind.
if mkdir /bound 2>/dev/null; then
    mount --bind / /bound
    cd /bound
    mount --move . /
    exec chroot . /init
fi
mkdir -p /proc /sys /dev /tmp /run /disk
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount -t devtmpfs devtmpfs /dev
mkdir /dev/pts
mount -t devpts devpts /dev/pts
ln -s /proc/self/fd /dev/fd
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
mount -t tmpfs tmpfs /tmp
mount -t tmpfs -o mode=755 tmpfs /run
ip link set lo up
hostname guest
for module in /*.ko; do [ ! -e "$module" ] || insmod "$module"; done

# With no background writeback, only what was synced survives a power cut.
echo 0 >/proc/sys/vm/dirty_writeback_centisecs
until [ -b /dev/nvme0n1 ]; do sleep 0.1; done
mount -t ext4 -o commit=3600,noinit_itable,noauto_da_alloc /dev/nvme0n1 /disk

exec </dev/ttyS1 >/dev/ttyS1 2>&1
stty raw -echo
set +e
echo "@exit 0"
while read -r command; do
    sh -c "$command" </dev/null
    printf '\n@exit %s\n' "$?"
done
