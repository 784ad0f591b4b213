//! System calls by what a task needs to make them. A runtime passes over a name that the machine
//! lacks, so one list serves every architecture.

/// What acts only on the task itself, or on what the kernel already lets it reach.
pub const ALLOWED: &[&str] = &[
    // Descriptors and their data.
    "read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek close \
     close_range dup dup2 dup3 fcntl ioctl flock pipe pipe2 sendfile splice tee vmsplice \
     copy_file_range readahead fadvise64 fallocate ftruncate fsync fdatasync sync syncfs \
     sync_file_range cachestat io_setup io_destroy io_submit io_cancel io_getevents io_pgetevents",
    // Names.
    "open openat openat2 creat mkdir mkdirat rmdir mknod mknodat link linkat symlink symlinkat \
     readlink readlinkat unlink unlinkat rename renameat renameat2 truncate getdents getdents64 \
     getcwd chdir fchdir name_to_handle_at statmount listmount",
    // Attributes.
    "stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2 umask chmod \
     fchmod fchmodat fchmodat2 chown lchown fchown fchownat utime utimes futimesat utimensat \
     getxattr lgetxattr fgetxattr getxattrat setxattr lsetxattr fsetxattr setxattrat listxattr \
     llistxattr flistxattr listxattrat removexattr lremovexattr fremovexattr removexattrat",
    // Waiting for events.
    "select pselect6 poll ppoll epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait \
     epoll_pwait2 eventfd eventfd2 inotify_init inotify_init1 inotify_add_watch inotify_rm_watch \
     fanotify_mark",
    // Memory.
    "brk mmap mremap munmap mprotect madvise mincore msync mlock mlock2 munlock mlockall munlockall \
     mseal membarrier memfd_create memfd_secret remap_file_pages pkey_alloc pkey_free pkey_mprotect \
     map_shadow_stack",
    // Processes and threads.
    "fork vfork execve execveat exit exit_group wait4 waitid getpid getppid gettid getpgid setpgid \
     getpgrp getsid setsid pidfd_open process_mrelease prctl set_tid_address rseq set_robust_list \
     get_robust_list futex futex_wait futex_waitv futex_wake futex_requeue restart_syscall",
    // Debugging, which the kernel allows only of the user's own processes.
    "ptrace process_vm_readv process_vm_writev",
    // Scheduling and limits.
    "sched_yield sched_getaffinity sched_setaffinity sched_getattr sched_setattr sched_getparam \
     sched_setparam sched_getscheduler sched_setscheduler sched_get_priority_min \
     sched_get_priority_max sched_rr_get_interval getpriority setpriority ioprio_get ioprio_set \
     getcpu getrlimit setrlimit prlimit64 getrusage times",
    // Credentials, and further confinement.
    "getuid geteuid getresuid setuid setreuid setresuid setfsuid getgid getegid getresgid setgid \
     setregid setresgid setfsgid getgroups setgroups capget capset seccomp \
     landlock_create_ruleset landlock_add_rule landlock_restrict_self",
    // Signals.
    "kill tkill tgkill pidfd_send_signal rt_sigaction rt_sigprocmask rt_sigpending rt_sigsuspend \
     rt_sigtimedwait rt_sigqueueinfo rt_tgsigqueueinfo rt_sigreturn sigaltstack signalfd signalfd4 \
     pause",
    // Time. Two of these can also set the clock, for which the kernel asks for `sys_time`.
    "time gettimeofday clock_gettime clock_getres adjtimex clock_adjtime nanosleep clock_nanosleep \
     alarm getitimer setitimer timer_create timer_delete timer_gettime timer_settime \
     timer_getoverrun timerfd_create timerfd_gettime timerfd_settime",
    // Sockets. Making one has rules of its own.
    "socketpair bind listen accept accept4 connect shutdown getsockname getpeername getsockopt \
     setsockopt sendto sendmsg sendmmsg recvfrom recvmsg recvmmsg",
    // System V and POSIX IPC.
    "shmget shmat shmdt shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl mq_open \
     mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr",
    // The machine.
    "uname sysinfo getrandom riscv_hwprobe riscv_flush_icache",
    // x86 alone.
    "arch_prctl modify_ldt get_thread_area set_thread_area uretprobe",
    // 32-bit ARM alone.
    "arm_fadvise64_64 arm_sync_file_range sync_file_range2 breakpoint cacheflush set_tls",
    // The forms of the above that 32-bit programs use.
    "_llseek _newselect mmap2 fcntl64 sendfile64 fadvise64_64 truncate64 ftruncate64 stat64 lstat64 \
     fstat64 fstatat64 statfs64 fstatfs64 chown32 lchown32 fchown32 getuid32 geteuid32 getresuid32 \
     setuid32 setreuid32 setresuid32 setfsuid32 getgid32 getegid32 getresgid32 setgid32 setregid32 \
     setresgid32 setfsgid32 getgroups32 setgroups32 ugetrlimit waitpid sigprocmask sigreturn ipc \
     socketcall send recv clock_gettime64 clock_getres_time64 clock_adjtime64 \
     clock_nanosleep_time64 timer_gettime64 timer_settime64 timerfd_gettime64 timerfd_settime64 \
     utimensat_time64 futex_time64 pselect6_time64 ppoll_time64 io_pgetevents_time64 \
     recvmmsg_time64 mq_timedsend_time64 mq_timedreceive_time64 semtimedop_time64 \
     rt_sigtimedwait_time64 sched_rr_get_interval_time64",
];

/// Allowed to a task with any of the capabilities, and refused to the rest.
pub const GATED: &[(&[&str], &str)] = &[
    (
        &["sys_admin"],
        "unshare setns mount umount umount2 pivot_root mount_setattr open_tree open_tree_attr \
         move_mount fsopen fsconfig fsmount fspick quotactl quotactl_fd sethostname setdomainname \
         fanotify_init lsm_get_self_attr lsm_set_self_attr lsm_list_modules",
    ),
    (&["sys_admin", "bpf"], "bpf"),
    (&["sys_admin", "perfmon"], "perf_event_open"),
    (&["sys_admin", "syslog"], "syslog"),
    (&["dac_read_search"], "open_by_handle_at"),
    (&["sys_boot"], "reboot"),
    (&["sys_chroot"], "chroot"),
    (&["sys_module"], "init_module finit_module delete_module"),
    (&["sys_nice"], "mbind get_mempolicy set_mempolicy set_mempolicy_home_node"),
    (&["sys_pacct"], "acct"),
    (&["sys_ptrace"], "kcmp pidfd_getfd process_madvise"),
    (&["sys_rawio"], "iopl ioperm"),
    (&["sys_time"], "settimeofday stime clock_settime clock_settime64"),
    (&["sys_tty_config"], "vhangup"),
    // No namespace holds what these reach, or they have often been a way into the kernel.
    (
        &[],
        "add_key request_key keyctl kexec_load kexec_file_load swapon swapoff userfaultfd \
         move_pages migrate_pages",
    ),
];
