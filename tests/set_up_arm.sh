#!/usr/bin/env bash
# Puts an ARM64 Python with PyTorch into a folder, and a script `python` there that emulates it.
# It needs Debian 12, with its packages qemu-user-static, gcc-aarch64-linux-gnu and libc6-dev-arm64-cross.
set -euo pipefail
python=$1 folder=$(realpath -m "$2")

mkdir -p "$folder"/apt/{lists,archives}/partial
apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures::=arm64 -o Debug::NoLocking=1
  -o Dir::State="$folder/apt" -o Dir::Cache="$folder/apt" -o Dir::State::status=/dev/null)
"${apt[@]}" update
"${apt[@]}" install --download-only --no-install-recommends python3 libstdc++6
for package in "$folder"/apt/archives/*.deb; do dpkg -x "$package" "$folder/root"; done

pip=("$python" -m pip install --quiet --upgrade --target "$folder/packages" --only-binary :all:
  --python-version 3.11 --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64)
"${pip[@]}" --no-deps torch==2.9.1 # pip would add x86's CUDA libraries
"${pip[@]}" --constraint constraints.txt expecttest filelock fsspec jinja2 networkx numpy setuptools sympy transformers

cat >"$folder/python" <<END
#!/bin/sh
PYTHONPATH="$folder/packages:$PWD/src" exec qemu-aarch64-static -L "$folder/root" "$folder/root/usr/bin/python3.11" "\$@"
END
chmod +x "$folder/python"
