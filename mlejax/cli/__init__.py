"""The `mlejax` command, and the files that it reads."""
