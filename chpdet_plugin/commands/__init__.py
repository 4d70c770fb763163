"""The work behind each `chpdet` command. `cli` only parses arguments and prints."""
