"""The upgrade test's parts: a build of the previous release, the installation that it stores, and snapshots of that."""
