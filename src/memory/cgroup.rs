//! The limits on memory and CPU time of Linux's control groups, by which containers are confined.

use std::fs::read_to_string;
use std::path::{Path, PathBuf};

/// Where one version of the interface keeps a group's figures.
struct Version {
    /// What `/proc/self/cgroup` has before the group's path.
    marker: &'static str,
    mount: &'static str,
    /// Past the one a process is killed, and past any other it all but stops.
    limit_files: &'static [&'static str],
    /// The entry of `memory.stat` for the pages that, unlike cached files, cannot be dropped.
    usage_entry: &'static str,
}

const VERSIONS: [Version; 2] = [
    Version {
        marker: ":memory:/",
        mount: "sys/fs/cgroup/memory",
        limit_files: &["memory.limit_in_bytes"],
        usage_entry: "total_rss ",
    },
    Version {
        marker: "0::/",
        mount: "sys/fs/cgroup",
        limit_files: &["memory.max", "memory.high"],
        usage_entry: "anon ",
    },
];

/// The least that this process's group, or any above it, has left. Files are read under `root`.
pub(super) fn bytes_left(root: &Path) -> Option<usize> {
    let groups = read_to_string(root.join("proc/self/cgroup")).ok()?;
    let left = |version: &Version| {
        let (_, own) = groups.lines().find_map(|line| line.split_once(version.marker))?;
        let folders = Path::new(own).ancestors().map(|group| root.join(version.mount).join(group));
        folders.filter_map(|folder| version.bytes_left(&folder)).min()
    };
    VERSIONS.iter().filter_map(left).min()
}

/// The cores that the least CPU quota of this process's group, or of any above it, keeps busy.
pub(super) fn cores(root: &Path) -> Option<usize> {
    let groups = read_to_string(root.join("proc/self/cgroup")).ok()?;
    let quota = |folder: PathBuf| {
        let (quota, period): (usize, usize) = match read_to_string(folder.join("cpu.max")) {
            Ok(text) => {
                let (quota, period) = text.trim().split_once(' ')?;
                (quota.parse().ok()?, period.parse().ok()?)
            }
            Err(_) => (
                number(&folder.join("cpu.cfs_quota_us"))?,
                number(&folder.join("cpu.cfs_period_us"))?,
            ),
        };
        Some(quota.div_ceil(period.max(1)).max(1))
    };
    let least = |line: &str| {
        let (controllers, own) = line.split_once(':')?.1.split_once(":/")?;
        let is_cpu = controllers.split(',').any(|name| name == "cpu");
        let mount = root.join(if is_cpu { "sys/fs/cgroup/cpu" } else { "sys/fs/cgroup" });
        let folders = Path::new(own).ancestors().map(|group| mount.join(group));
        folders.filter(|_| is_cpu || controllers.is_empty()).filter_map(quota).min()
    };
    groups.lines().filter_map(least).min()
}

/// A file's one whole number.
fn number(file: &Path) -> Option<usize> {
    read_to_string(file).ok()?.trim().parse().ok()
}

impl Version {
    fn bytes_left(&self, group: &Path) -> Option<usize> {
        // Without a limit, the file says "max" or holds a number near 2⁶³.
        let limit = self.limit_files.iter().filter_map(|file| number(&group.join(file))).min()?;
        let statistics = read_to_string(group.join("memory.stat")).unwrap_or_default();
        let used = statistics.lines().find_map(|line| line.strip_prefix(self.usage_entry));
        Some(limit.saturating_sub(used.and_then(|used| used.parse().ok()).unwrap_or(0)))
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{create_dir_all, remove_dir_all, write};

    use super::*;

    fn left_given(name: &str, files: &[(&str, &str)]) -> Option<usize> {
        found(bytes_left, name, files)
    }

    fn found(
        read: fn(&Path) -> Option<usize>,
        name: &str,
        files: &[(&str, &str)],
    ) -> Option<usize> {
        let root = std::env::temp_dir().join(format!("apg_rs-{name}-{}", std::process::id()));
        for (path, text) in files {
            create_dir_all(root.join(path).parent().unwrap()).unwrap();
            write(root.join(path), text).unwrap();
        }
        let left = read(&root);
        remove_dir_all(root).unwrap();
        left
    }

    #[test]
    fn the_limit_of_a_group_above_counts_less_what_it_uses() {
        let files = [
            ("proc/self/cgroup", "0::/pod/app\n"),
            ("sys/fs/cgroup/pod/app/memory.max", "max\n"),
            ("sys/fs/cgroup/pod/memory.max", "1000\n"),
            ("sys/fs/cgroup/pod/memory.stat", "anon 300\nfile 600\nanon_thp 0\n"),
        ];
        assert_eq!(left_given("nested", &files), Some(700));
        assert_eq!(left_given("free", &files[..2]), None);
    }

    #[test]
    fn the_limit_at_which_a_group_is_throttled_counts() {
        let files = [
            ("proc/self/cgroup", "0::/app\n"),
            ("sys/fs/cgroup/app/memory.max", "max\n"),
            ("sys/fs/cgroup/app/memory.high", "600\n"),
        ];
        assert_eq!(left_given("high", &files), Some(600));
    }

    #[test]
    fn the_cpu_quota_of_a_nested_group_counts_in_both_versions() {
        let files = [
            ("proc/self/cgroup", "0::/pod/app\n"),
            ("sys/fs/cgroup/pod/app/cpu.max", "max 100000\n"),
            ("sys/fs/cgroup/pod/cpu.max", "250000 100000\n"),
        ];
        assert_eq!(found(cores, "quota", &files), Some(3));
        assert_eq!(found(cores, "no-quota", &files[..2]), None);
        let files = [
            ("proc/self/cgroup", "4:cpu,cpuacct:/job/step\n"),
            ("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n"),
            ("sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "50000\n"),
            ("sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "100000\n"),
        ];
        assert_eq!(found(cores, "older-quota", &files), Some(1));
    }

    #[test]
    fn an_older_container_sees_its_own_group_at_the_top() {
        let files = [
            ("proc/self/cgroup", "5:cpu:/docker/a1\n4:memory:/docker/a1\n"),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "1000\n"),
            ("sys/fs/cgroup/memory/memory.stat", "rss 1\ntotal_rss 100\n"),
        ];
        assert_eq!(left_given("older", &files), Some(900));
    }
}
