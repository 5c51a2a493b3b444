"""The version of padcli."""

VERSION = "0.1.0"
