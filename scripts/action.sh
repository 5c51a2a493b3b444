#!/usr/bin/env bash
# The body of action.yml: install padcli in an environment of its own, and run prepare.
set -euo pipefail

# In YAML, True and TRUE mean true as well. Anything else must not turn the check off unseen.
case "$CHECK" in
  true | True | TRUE) CHECK=true ;;
  false | False | FALSE | "") ;;
  *)
    echo "::error title=padcli::The input check takes true or false."
    exit 2
    ;;
esac

# With update-environment off, setup-python does not tell the loader where its libpython is. A
# runner whose tool cache is not in the usual place needs that.
if [ "$(uname)" = Linux ]; then
  export LD_LIBRARY_PATH="${PYTHON%/*/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
fi

venv="$RUNNER_TEMP/padcli-venv"
"$PYTHON" -m venv "$venv"
bin="$venv/bin"
[ -d "$bin" ] || bin="$venv/Scripts"
"$bin/python" -m pip install -q -c "$GITHUB_ACTION_PATH/constraints.txt" "$GITHUB_ACTION_PATH"

arguments=(--markdown "$GITHUB_STEP_SUMMARY")
[ -z "$OPSET" ] || arguments+=(--opset "$OPSET")
[ -z "${TARGET:-}" ] || arguments+=(--target "$TARGET")
[ -z "${RUNTIME_PYTHON:-}" ] || arguments+=(--runtime-python "$RUNTIME_PYTHON")
[ -z "$OUT_DIR" ] || arguments+=(--out-dir "$OUT_DIR")
[ -z "$JUNIT" ] || arguments+=(--junit "$JUNIT")
[ "$CHECK" != true ] || arguments+=(--check)
set -f # padcli expands globs itself
for word in $ARGS; do arguments+=("$word"); done
arguments+=(--)
while read -r model; do # without the blanks around it
  [ -z "$model" ] || arguments+=("$model")
done <<<"${MODELS//$'\r'/}"

exec "$bin/padcli" prepare "${arguments[@]}"
