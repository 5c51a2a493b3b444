"""What the tests cannot ask of the old onnx and ONNX Runtime in `make test-oldest`.

With the newest versions in constraints.txt, nothing here applies and no test is skipped.
"""

import re
from importlib import metadata

from tests.support import ROOT


def _numbers(version):
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def is_before(package, version):
    return _numbers(metadata.version(package)) < _numbers(version)


_PINNED = dict(re.findall(r"(?m)^(\S+)==([\d.]+);.*>=", (ROOT / "constraints.txt").read_text()))
_OLD = [package for package in ("onnx", "onnxruntime") if is_before(package, _PINNED[package])]

# Errors by which an old release says that a test's model is too new for it.
_TOO_NEW = {
    "onnx": r"the installed onnx knows opsets up to",
    "onnxruntime": r"official support for domain|Unsupported model IR version"
    r"|NOT_IMPLEMENTED : Could not find an implementation",
}

# Tests whose oracle is wrong or missing in an old release: the fault, and a pattern of ids.
_FAULTS = {
    "onnx": {
        "has no NumPy types for narrow or complex tensors": (
            r"test_typed_fields_hold.*\[(1[4-9]|2\d)-|test_codes_and_names_are_those_of_onnx"
            r"|test_int4_weights_become_bytes"
        ),
        "parses no quoted size": "test_no_declaration_names_a_pinned_size",
        "lets GlobalLpPool-2 take bfloat16": "test_harmless_steps_take_no_type_away",
    },
    "onnxruntime": {
        "wraps wrongly past the start of an axis": r"wrap_far|test_matches_the_runtime\[wrap",
        "fails on noop_with_empty_axes": r"_sizes\[reduce_[A-Z]",
        "gives 0 for an empty int8 reduction": "test_empty_reduction_gives_the_limit",
        "truncates in QuantizeLinear on float16": r"_sizes\[float16_scale",
        "divides wrongly in AveragePool-19 with count_include_pad": (
            r"symbolic_sizes\[pool_ceil|rank_that_axes_need\[2-True-AveragePool"
        ),
        "does not tell overloads apart": "test_overloads_and_defaults_go_with_the_ir_version",
        "breaks ties in Resize another way": r"test_half_pixel_for_nn\[round_prefer_ceil",
        "does not split an empty axis": "test_equal_split_of_an_empty_axis",
        "has no GatherBlockQuantized on uint8": r"real_sizes.*GatherBlockQuantized",
        "misshapes empty reductions": r"real_sizes.*Reduce\w+<(keepdims=0>\(x, \[-1|noop)",
        "crashes on an empty Einsum": r"real_sizes.*Einsum.*ij,ij->ji",
        "takes no negative axes in Resize": r"real_sizes.*Resize<axes=\[-1",
        "crashes on an empty ConvTranspose": r"test_random_windows\[ConvTranspose",
        "cannot cast int4": "test_the_benchmark_runs_and_its_contenders_agree",
        "does not load opset 23": (
            r"test_a_shift_or_scale_that_an_operator_ignores|known_to_be_wrong\[Attention"
            r"|show_it\[another version of a quantiser"
        ),
    },
}


def reason_to_skip(test_id):
    for package in _OLD:
        for fault, pattern in _FAULTS[package].items():
            if re.search(pattern, test_id):
                return f"an old {package} {fault}"
    return None


def too_new_for(error):
    """The old package that refused a test's model, if that is what the error says."""
    return next((package for package in _OLD if re.search(_TOO_NEW[package], str(error))), None)
