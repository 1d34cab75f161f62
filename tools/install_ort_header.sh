#!/bin/sh
# Puts ONNX Runtime's C header under the given folder, for tests/engine/test_ort_api.py. The runtime's
# Python package has none, so it comes from the system or from conda-forge.
set -eu

folder=$1
has_header() {
    [ -n "$(find "$@" -name onnxruntime_c_api.h 2>/dev/null)" ]
}
if has_header "$folder" /usr/include/onnxruntime /usr/local/include/onnxruntime; then
    exit 0
fi

for client in micromamba mamba conda; do
    command -v $client >/dev/null || continue
    rm -rf "$folder.unfinished"
    $client create --quiet --yes --no-deps --override-channels --channel conda-forge \
        --prefix "$(realpath -m "$folder.unfinished")" 'onnxruntime-cpp=1.24.2=*cpu' >/dev/null
    mkdir -p "$folder"
    cp -RL "$folder.unfinished/include" "$folder"
    rm -rf "$folder.unfinished"
    exit 0
done
echo "Without micromamba, conda or libonnxruntime-dev, the test of ONNX Runtime's header is skipped." >&2
