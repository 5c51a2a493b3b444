"""The child process: `serve.py`, and a file with a `Worker` class for each runtime.

These files run in the user's environment, on Python 3.8 or later with NumPy and the runtime
alone. They import nothing of padcli, and no worker imports another file of this folder.
"""
