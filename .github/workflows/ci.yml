name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - run: cargo fmt --all --check
      - run: cargo clippy --workspace --all-targets -- -D warnings
      - name: Install the programs that the sandbox's tests run
        if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install -y nodejs python3-httpx python3-requests python3-venv
      - run: cargo test --workspace
      - name: Build the release archive, and use it
        run: .ci/smoke
      - uses: actions/upload-artifact@v4
        with:
          name: zmcp-${{ runner.os }}
          path: target/archive/*.tar.gz
          if-no-files-found: error
