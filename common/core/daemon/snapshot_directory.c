#include "common/core/daemon/snapshot_directory.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>

static int remove_entry(const char *path, const struct stat *, int, struct FTW *)
{
    return remove(path);
}

bool directory_remove_tree(const char *path, struct error *error)
{
    enum { MAX_DESCRIPTORS = 8 };
    return nftw(path, remove_entry, MAX_DESCRIPTORS, FTW_DEPTH | FTW_PHYS) == 0 || errno == ENOENT ||
           error_set(error, "cannot remove %s: %m", path);
}
