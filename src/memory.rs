//! How much memory this process may use, and how much of that is left.

use std::path::Path;
use std::sync::OnceLock;

use crate::allocator;

pub const HOLD_LESS: &str = "hold less at once: use smaller tensors, batches and buffers, or a cache in a file";

/// The least of the machine's memory, that of each container around the process, and the process's own limits.
pub fn total() -> u64 {
    resident_limit().min(address_limit().unwrap_or(u64::MAX))
}

/// How much one stage may hold of what it could put on a disk. A machine's ranks each take this.
pub fn budget() -> u64 {
    if cfg!(test) { 2 << 10 } else { total() / 16 }
}

/// Whether `bytes` more could be allocated and filled just now.
pub fn has_room(bytes: u64) -> bool {
    let resident = number_after(Path::new("/proc/self/status"), "RssAnon:").map_or(0, |kib| kib << 10);
    resident.saturating_add(bytes) <= resident_limit() && (address_limit().is_none() || allocator::could_give(bytes))
}

/// Past this the system kills the process.
fn resident_limit() -> u64 {
    const ASSUMED: u64 = 64 << 30;
    static LIMIT: OnceLock<u64> = OnceLock::new();
    *LIMIT.get_or_init(|| {
        let machine = number_after(Path::new("/proc/meminfo"), "MemTotal:").map(|kib| kib << 10);
        let groups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        machine.into_iter().chain(cgroup_limit(&groups, Path::new("/sys/fs/cgroup"))).min().unwrap_or(ASSUMED)
    })
}

/// Past this an allocation fails. A host may change it at any time.
fn address_limit() -> Option<u64> {
    #[cfg(target_os = "linux")]
    {
        use rustix::process::{Resource, getrlimit};
        [Resource::As, Resource::Data].into_iter().filter_map(|resource| getrlimit(resource).current).min()
    }
    #[cfg(not(target_os = "linux"))]
    None
}

/// The least limit of the `groups` in `/proc/self/cgroup` and of all that they are nested in.
fn cgroup_limit(groups: &str, mount: &Path) -> Option<u64> {
    let limits = groups.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (root, file) = match controllers {
            "" => (mount.to_owned(), "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => (mount.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        let group = Path::new(group.trim_start_matches('/'));
        group.ancestors().filter_map(|group| number_after(&root.join(group).join(file), "")).min()
    });
    limits.min()
}

fn number_after(file: &Path, key: &str) -> Option<u64> {
    std::fs::read_to_string(file).ok()?.split_once(key)?.1.split_whitespace().next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_of_nested_cgroups_is_the_limit() {
        let mount = tempfile::tempdir().unwrap();
        let files = [
            ("slurm/memory.max", "9000"),
            ("slurm/job/memory.max", "4000"),
            ("slurm/job/step/memory.max", "max"),
            ("memory/pod/memory.limit_in_bytes", "700"),
        ];
        for (name, limit) in files {
            let path = mount.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, limit).unwrap();
        }
        assert_eq!(cgroup_limit("0::/slurm/job/step\n", mount.path()), Some(4000));
        assert_eq!(cgroup_limit("5:cpu:/slurm\n4:memory:/pod/box\n", mount.path()), Some(700));
        assert_eq!(cgroup_limit("0::/\n", mount.path()), None);
    }
}
