//! Has the kernel take everything from this process but its memory and its standard input and output.
//!
//! seccomp allows a short list of system calls, none of which opens, starts or signals anything. Landlock denies every
//! path and port as well, so that a mistake in that list opens nothing.

/// It holds for the calling thread and for good, so call it while there is no other. Fails with what is not in force.
#[cfg(target_os = "linux")]
pub fn confine() -> Result<(), String> {
    let named = |part, outcome: linux::Outcome| outcome.map_err(|cause| format!("{part}: {cause}"));
    // Each is tried, since the operator may have chosen to go on without another.
    let limits = named("resource limits", linux::limit_resources());
    let landlock = named("Landlock", linux::deny_paths_and_ports());
    limits.and(landlock).and(named("seccomp", linux::deny_system_calls()))
}

/// Always fails, since the sandbox needs Linux.
#[cfg(not(target_os = "linux"))]
pub fn confine() -> Result<(), String> {
    Err("it needs Linux".to_owned())
}

#[cfg(target_os = "linux")]
mod linux {
    use std::collections::BTreeMap;

    use landlock::{ABI, Access, AccessFs, AccessNet, Ruleset, RulesetAttr, RulesetStatus, Scope};
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    use seccompiler::{
        BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
    };

    pub(super) type Outcome = Result<(), Box<dyn std::error::Error>>;

    /// The allocator reserves 1 GiB before it is used.
    const MAX_ADDRESS_SPACE: u64 = 2 << 30;

    const ALWAYS_ALLOWED: [libc::c_long; 13] = [
        libc::SYS_brk,
        libc::SYS_clock_gettime,
        libc::SYS_exit,
        libc::SYS_exit_group,
        libc::SYS_futex,
        libc::SYS_getrandom,
        libc::SYS_madvise,
        libc::SYS_mremap,
        libc::SYS_munmap,
        libc::SYS_restart_syscall,
        libc::SYS_rt_sigreturn,
        libc::SYS_sched_yield,
        libc::SYS_sigaltstack,
    ];

    /// A core dump would put a user's rows on the disk.
    pub(super) fn limit_resources() -> Outcome {
        for (resource, most) in [(Resource::Core, 0), (Resource::As, MAX_ADDRESS_SPACE)] {
            let most = Some(getrlimit(resource).maximum.unwrap_or(most).min(most));
            setrlimit(resource, Rlimit { current: most, maximum: most })?;
        }
        Ok(())
    }

    /// The first version will do, since seccomp refuses sockets and signals where Landlock cannot.
    pub(super) fn deny_paths_and_ports() -> Outcome {
        const NEWEST: ABI = ABI::V10;
        let ruleset = Ruleset::default().handle_access(AccessFs::from_all(NEWEST))?;
        let ruleset = ruleset.handle_access(AccessNet::from_all(NEWEST))?.scope(Scope::from_all(NEWEST))?;
        match ruleset.create()?.restrict_self()?.ruleset {
            RulesetStatus::NotEnforced => Err("this kernel lacks it, or has it turned off".into()),
            RulesetStatus::PartiallyEnforced | RulesetStatus::FullyEnforced => Ok(()),
        }
    }

    /// A descriptor that the service's own launcher left open is inherited, so only the channel's may be used.
    pub(super) fn deny_system_calls() -> Outcome {
        let argument =
            |index, test, value: i32| SeccompCondition::new(index, SeccompCmpArgLen::Dword, test, value as u64);
        let on = |descriptor| argument(0, SeccompCmpOp::Eq, descriptor);
        let is_data = || argument(2, SeccompCmpOp::MaskedEq(libc::PROT_EXEC as u64), 0);
        let has_no_file = argument(3, SeccompCmpOp::MaskedEq(libc::MAP_ANONYMOUS as u64), libc::MAP_ANONYMOUS)?;
        let mut rules: BTreeMap<_, _> = ALWAYS_ALLOWED.into_iter().map(|call| (call, Vec::new())).collect();
        for (call, conditions) in [
            (libc::SYS_read, vec![on(libc::STDIN_FILENO)?]),
            (libc::SYS_write, vec![on(libc::STDOUT_FILENO)?]),
            (libc::SYS_writev, vec![on(libc::STDOUT_FILENO)?]),
            (libc::SYS_mmap, vec![is_data()?, has_no_file]),
            (libc::SYS_mprotect, vec![is_data()?]),
        ] {
            rules.insert(call, vec![SeccompRule::new(conditions)?]);
        }
        let (refuse, architecture) = (SeccompAction::Errno(libc::EPERM as u32), std::env::consts::ARCH.try_into()?);
        let program: BpfProgram = SeccompFilter::new(rules, refuse, SeccompAction::Allow, architecture)?.try_into()?;
        Ok(seccompiler::apply_filter(&program)?)
    }
}
