"""A script for each runtime, which runs as the child process and imports nothing of padcli."""
