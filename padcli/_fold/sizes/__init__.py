"""Rewrites of what a model computes from its free sizes, under --simplify."""

from padcli._fold.sizes.driver import simplify_sizes

__all__ = ["simplify_sizes"]
