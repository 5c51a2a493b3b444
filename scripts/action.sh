#!/usr/bin/env bash
# The body of action.yml: install padcli in an environment of its own, and run prepare.
set -euo pipefail

venv="$RUNNER_TEMP/padcli-venv"
"$PYTHON" -m venv "$venv"
bin="$venv/bin"
[ -d "$bin" ] || bin="$venv/Scripts"
"$bin/python" -m pip install -q -c "$GITHUB_ACTION_PATH/constraints.txt" "$GITHUB_ACTION_PATH"

arguments=(--markdown "$GITHUB_STEP_SUMMARY")
[ -z "$OPSET" ] || arguments+=(--opset "$OPSET")
[ -z "$OUT_DIR" ] || arguments+=(--out-dir "$OUT_DIR")
[ -z "$JUNIT" ] || arguments+=(--junit "$JUNIT")
[ "$CHECK" != true ] || arguments+=(--check)
set -f # padcli expands globs itself
for word in $ARGS; do arguments+=("$word"); done
arguments+=(--)
while IFS= read -r model; do
  [ -z "$model" ] || arguments+=("$model")
done <<<"$MODELS"

exec "$bin/padcli" prepare "${arguments[@]}"
