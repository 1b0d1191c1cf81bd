//! The memory budget of a job.

use std::{path::Path, str::FromStr, sync::OnceLock};

/// The default budget on a system whose memory size cannot be read.
const FALLBACK_BYTES: usize = 2 << 30;

/// The directory of each cgroup version's memory controller, and the name of its limit file.
const CGROUP_LIMIT_FILES: [(&str, &str); 2] =
    [("sys/fs/cgroup", "memory.max"), ("sys/fs/cgroup/memory", "memory.limit_in_bytes")];

/// A memory budget in bytes. Keys, groups and rows spill to disk to stay within it.
///
/// The default is half of the machine's or container's memory, or 2 GiB if that is unknown.
/// When a size is parsed, its unit is a power of 1,024.
///
/// ```
/// use rowgate::MemoryLimit;
///
/// assert_eq!("256MB".parse(), Ok(MemoryLimit(256 << 20)));
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct MemoryLimit(pub usize);

impl Default for MemoryLimit {
    fn default() -> Self {
        static DEFAULT_BYTES: OnceLock<usize> = OnceLock::new();
        let bytes = DEFAULT_BYTES.get_or_init(|| {
            read_memory_limit(Path::new("/")).map_or(FALLBACK_BYTES, |bytes| bytes / 2)
        });
        Self(*bytes)
    }
}

impl FromStr for MemoryLimit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let unit = unit.to_ascii_uppercase();
        let unit_index = ["K", "M", "G", "T"].iter().position(|prefix| {
            unit.strip_prefix(prefix).is_some_and(|suffix| matches!(suffix, "" | "B" | "IB"))
        });

        match (number.trim().parse::<f64>(), unit_index) {
            (Ok(number), Some(unit_index)) if number > 0.0 => {
                Ok(Self((number * 1024f64.powi(unit_index as i32 + 1)) as usize))
            }
            _ => Err(format!("expected a size such as 256MB or 2GB, not `{text}`")),
        }
    }
}

/// Returns the minimum of physical memory and the limits of this process's cgroups and their
/// ancestors. `root` is the root of the file system.
fn read_memory_limit(root: &Path) -> Option<usize> {
    let mut limits = Vec::new();
    if let Some(kibibytes) = read_first_number(&root.join("proc/meminfo")) {
        limits.push(kibibytes << 10);
    }

    let cgroups = std::fs::read_to_string(root.join("proc/self/cgroup")).unwrap_or_default();
    for line in cgroups.lines() {
        let Some((controllers, cgroup)) = line.split_once(":/") else { continue };
        // The unified hierarchy of cgroup v2 lists no controllers.
        if !controllers.ends_with(':') && !controllers.ends_with("memory") {
            continue;
        }
        for ancestor in Path::new(cgroup).ancestors() {
            for (directory, file_name) in CGROUP_LIMIT_FILES {
                let path = root.join(directory).join(ancestor).join(file_name);
                limits.extend(read_first_number(&path));
            }
        }
    }
    limits.into_iter().min()
}

fn read_first_number(path: &Path) -> Option<usize> {
    let text = std::fs::read_to_string(path).ok()?;
    text.split_whitespace().find_map(|token| token.parse().ok())
}

#[cfg(test)]
mod tests {
    #[test]
    fn memory_limit_is_minimum_of_meminfo_and_cgroup_limits() {
        let root = tempfile::tempdir().unwrap();
        for (file, text, expected) in [
            ("proc/meminfo", "MemTotal: 9 kB\nMemFree: 1 kB", 9_216),
            ("proc/self/cgroup", "3:cpu:/other\n2:memory:/docker/7\n0::/jobs/etl", 9_216),
            ("sys/fs/cgroup/jobs/etl/memory.max", "max", 9_216),
            ("sys/fs/cgroup/other/memory.max", "1", 9_216),
            ("sys/fs/cgroup/jobs/memory.max", "800", 800),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "70", 70),
        ] {
            let path = root.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
            assert_eq!(super::read_memory_limit(root.path()), Some(expected), "{file}");
        }
    }
}
