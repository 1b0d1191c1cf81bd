//! Copies the owner, group, ACL and mode of a file to its replacement.

use std::{
    fs::File,
    io::{Error, Result},
    os::unix::fs::{MetadataExt, fchown},
    path::Path,
};

/// Fails if a group other than that of `original` would gain or lose access.
pub fn copy_access(original: &Path, replacement: &File) -> Result<()> {
    let expected = original.metadata()?;
    // Some file systems reject every `chown`, so the result is checked and not the call.
    _ = fchown(replacement, None, Some(expected.gid()));
    let has_acl = copy_acl(original, replacement)?;
    let group_affects_access = has_acl || (expected.mode() >> 3) & 0o7 != expected.mode() & 0o7;
    if group_affects_access && replacement.metadata()?.gid() != expected.gid() {
        return Err(Error::other(format!(
            "cannot set the group of the replacement file to {}; run as a member of that group, or delete the file first",
            expected.gid()
        )));
    }

    replacement.set_permissions(expected.permissions())?;
    // Only a privileged process can change the owner, so a failure is ignored.
    _ = fchown(replacement, Some(expected.uid()), None);
    Ok(())
}

/// Copies the ACL, and returns whether `original` has a POSIX ACL.
#[cfg(target_os = "linux")]
fn copy_acl(original: &Path, replacement: &File) -> Result<bool> {
    use rustix::{
        fs::{XattrFlags, fremovexattr, fsetxattr, getxattr},
        io::Errno,
    };

    const POSIX_ACL: &str = "system.posix_acl_access";
    const NFS_ACL: &str = "system.nfs4_acl";
    const MAX_ATTRIBUTE_BYTES: usize = 64 << 10;

    let mut acl = vec![0; MAX_ATTRIBUTE_BYTES];
    for attribute in [POSIX_ACL, NFS_ACL] {
        match getxattr(original, attribute, &mut acl[..]) {
            Ok(length) => {
                fsetxattr(replacement, attribute, &acl[..length], XattrFlags::empty())?;
                return Ok(attribute == POSIX_ACL);
            }
            // The replacement may have inherited the directory's default ACL.
            Err(Errno::NODATA) => match fremovexattr(replacement, attribute) {
                Ok(()) | Err(Errno::NODATA) => {}
                Err(error) => return Err(error.into()),
            },
            Err(Errno::NOTSUP) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(false)
}

/// macOS does not expose ACLs as extended attributes.
#[cfg(not(target_os = "linux"))]
fn copy_acl(_: &Path, _: &File) -> Result<bool> {
    Ok(false)
}
