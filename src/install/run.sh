#!/usr/bin/env bash
# Tests and times Lockstep on this node, into one results file; see share/lockstep/docs/kit.md.
# It uses the PyTorch of python3, or of LOCKSTEP_PYTHON.
set -euo pipefail
kit=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)

unset LOCKSTEP_SLOW LOCKSTEP_TEST_DATA LOCKSTEP_CUDA_BUILD
export LOCKSTEP_BUILD=$kit/bin PYTHONPATH=$kit/share/lockstep/tests${PYTHONPATH:+:$PYTHONPATH}
exec "$kit/share/lockstep/launch/env.sh" "${LOCKSTEP_PYTHON:-python3}" -m kit.run "$@"
