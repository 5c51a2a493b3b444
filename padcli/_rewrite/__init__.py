"""The means of every rewrite: the Rewriter, rules, dead code, inlining and declarations."""
