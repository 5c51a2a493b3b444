"""The command line: the only package that prints.

Modules here import onnx and NumPy inside functions, so that `--help` loads neither.
"""


def main() -> None:
    from padcli._cli.app import run

    run()
