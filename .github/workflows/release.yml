# Builds a wheel and a binary for Linux and macOS, and keeps them as artifacts of the run. It publishes nothing.
# It has never been run: it has only been checked with actionlint.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  build:
    name: ${{ matrix.target }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          # The Linux binaries need the glibc of their runner, or a later one.
          - { runner: ubuntu-22.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"

      - name: Build the binary, and run an example with it
        run: |
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
          # A folder of its own, since on Linux the wheel is built in a container with another glibc.
          cargo build --release --locked --bin tfp --target-dir "$RUNNER_TEMP/target"
          "$RUNNER_TEMP/target/release/tfp" examples/recommender.tfp
          mkdir dist
          tar -czf "dist/tfp-$TARGET.tar.gz" LICENSE README.md -C "$RUNNER_TEMP/target/release" tfp

      # The module uses Python's stable ABI, so one wheel serves 3.11 and later.
      - name: Build the wheel
        uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          rust-toolchain: ${{ env.RUSTUP_TOOLCHAIN }}
          manylinux: "2_28"
          args: --release --out dist

      - name: Install the wheel in an empty environment, and run an example with it
        run: |
          python -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install dist/*.whl
          "$RUNNER_TEMP/venv/bin/tfp" examples/recommender.tfp
          "$RUNNER_TEMP/venv/bin/python" -c 'import tfpipe; assert list(tfpipe.load("examples/recommender.tfp"))'

      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist
          if-no-files-found: error
